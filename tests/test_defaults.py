"""Defaults that are worked out from the data, on simulated designs that could mislead them."""

import numpy as np
import pandas as pd
import pytest
from conftest import fit, frame, problems, spec
from scipy import special

import mbdsl

slow = pytest.mark.slow
pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
ENDS = ["median", "lower", "upper"]


def plan_of(table, *lines):
    return mbdsl.compile(spec(*lines), frame(table))["main"].plan


def two_populations(drugs):
    """Half of the trials are of sicker patients. The true slope is 0, and every true effect is -0.5."""
    rng, rows = np.random.default_rng(1), []
    for study in range(80):
        mu = (-2.0, 0.0)[study % 2] + 0.2 * rng.standard_normal()
        for treatment, effect in (("A", 0), (drugs[study % 2], -0.5)):
            rows.append((study, treatment, rng.binomial(80, special.expit(mu + effect)), 80, study % 2))
    return pd.DataFrame(rows, columns=["study", "treatment", "events", "n", "severe"]).to_csv(index=False)


@slow
@pytest.mark.parametrize(("drugs", "statement"), [("BC", ""), ("BB", "regress severe")])
def test_baselines_that_differ_by_design_do_not_bias_the_slope(drugs, statement):
    found = fit(two_populations(drugs), "reference A", "regress baseline_risk", statement, ess=400)
    table = found.parameters()
    assert found.converged
    for key in table.index[table.index.str.startswith(("beta", "d["))]:
        assert table.loc[key, "lower"] < (-0.5 if key.startswith("d[") else 0) < table.loc[key, "upper"]
    assert table.loc["mu.sd", "median"] == pytest.approx(0.2, abs=0.1)


def test_the_mean_of_the_baselines_can_follow_the_design_and_nothing_else():
    plan = plan_of(two_populations("BC"), "reference A", "regress baseline_risk")
    weights = np.array([prior.shift.weights for prior in plan.variable["mu"].priors])
    sicker = np.array([int(study) % 2 for study in plan.trials.studies])
    assert abs(np.corrcoef(weights[:, 0], sicker)[0, 1]) == pytest.approx(1)
    assert weights.shape == (80, 1) and weights.mean() == pytest.approx(0)
    assert "mu_shift" not in plan_of(two_populations("BB"), "reference A", "regress baseline_risk").variable


def test_a_study_without_the_reference_keeps_its_vague_prior():
    plan = plan_of(two_populations("BC") + "x,B,9,80,0\nx,C,9,80,0\n", "reference A", "regress baseline_risk")
    (text,) = (used.prior for used in plan.description.priors if used.parameter == "mu")
    assert text.endswith("mu.sd), or without the reference normal(the study's crude value, 10)")


@slow
def test_a_monotone_curve_finds_a_plateau():
    rows = "study,agent,dose,events,n\n1,placebo,0,15,100\n" + "".join(
        f"1,a,{x},40,100\n" for x in range(1, 9)
    )
    found = fit(rows, "effects fixed", "dose monotone(increasing)")
    ratios = found.contrasts(["placebo", "a@1", "a@8"], scale="natural")["median"]
    assert ratios["a@1", "placebo"] > 2.8  # The observed odds ratio is 3.8 at every dose.
    assert ratios["a@8", "a@1"] < 1.25


AGES = "study,treatment,events,n,age\n" + "".join(
    f"{i},A,{20 + 9 * i},100,{40 + 5 * i}\n{i},B,{25 + 4 * i},100,{40 + 5 * i}\n" for i in range(4)
)
EMPTY = "".join(f"e{i},A,0,20,25\ne{i},B,0,20,25\n" for i in range(8))


@pytest.mark.parametrize("column", ["age", "baseline_risk"])
def test_trials_with_no_events_move_no_centre_or_range(column):
    before, after = (plan_of(rows, "reference A", f"regress {column}") for rows in (AGES, AGES + EMPTY))
    one, other = (plan.level.modifiers[0].covariate for plan in (before, after))
    assert (one.centre, one.limits) == (other.centre, other.limits)
    assert before.variable["beta_1"].priors == after.variable["beta_1"].priors


def test_under_a_stated_prior_they_count_as_they_do_in_published_analyses():
    plan = plan_of(AGES + EMPTY, "reference A", "regress age", "prior mu ~ normal(0, 100)")
    assert plan.level.modifiers[0].covariate.centre == pytest.approx((40 + 45 + 50 + 55 + 8 * 25) / 12)


DOSES = "study,agent,dose,events,n\n" + "".join(
    f"{i},placebo,0,20,100\n{i},a,{dose},{30 + i},100\n" for i, dose in enumerate([2, 5, 10, 20])
)
HUGE_DOSE = "e,placebo,0,0,6\ne,a,200,0,6\n"


@pytest.mark.parametrize("curve", ["natural_spline(0.5)", "emax", "linear", "monotone(increasing)"])
def test_trials_with_no_events_move_no_knot_or_prior_of_a_curve(curve):
    before, after = (plan_of(rows, f"dose {curve}") for rows in (DOSES, DOSES + HUGE_DOSE))
    assert before.level.effects.dosing == after.level.effects.dosing
    for variable in before.parameters:
        assert variable.priors == after.variable[variable.symbol].priors


@slow
@pytest.mark.parametrize("curve", ["natural_spline(0.5)", "monotone(increasing)"])
def test_a_dose_from_such_a_trial_alone_is_an_extrapolation(curve, tmp_path):
    results = mbdsl.run(
        spec("effects fixed", f"dose {curve}", "baseline 0.2", "better higher"),
        frame(DOSES + HUGE_DOSE),
        ess=200,
    )
    flags = results["main"].predictions().extrapolated
    assert flags["a@200"] and not flags["a@20"]


@slow
def test_effects_are_for_the_baseline_risk_that_predictions_are_for():
    lines = "effects fixed", "reference A", "regress baseline_risk", "better lower"
    for risk in (0.1, 0.6):
        found = fit(AGES, *lines, f"baseline {risk}", ess=400)
        predicted = special.logit(found.predictions()["median"])
        assert found.contrasts()["median"].item() == pytest.approx(predicted["B"] - predicted["A"], abs=0.002)


def test_a_pooled_baseline_sets_that_risk_for_the_population_that_is_asked_for():
    rows = AGES + "4,A,25,100,50\n4,B,30,100,50\n"
    plan = plan_of(
        rows,
        "reference A",
        "regress baseline_risk",
        "regress age",
        "baseline pooled",
        "predict with age = 55",
    )
    line = np.polyfit([40, 45, 50, 55, 50], special.logit((np.array([20, 29, 38, 47, 25]) + 0.5) / 101), 1)
    assert plan.questions.effects_at["baseline_risk"] == pytest.approx(np.polyval(line, 55), abs=1e-3)


ONE_AGE = "study,treatment,events,n,age\n1,A,10,100,50\n1,B,8,100,50\n2,A,12,100,50\n2,C,9,100,50\n" + (
    "3,B,9,100,70\n3,C,9,100,70\n"
)


def test_a_baseline_is_not_regressed_on_what_its_arms_share():
    lines = "effects fixed", "reference A", "regress age by agent", "baseline pooled"
    message = problems(lambda: plan_of(ONE_AGE, *lines, "predict with age = 60"))
    assert "every reference arm has age = 50" in message


@slow
def test_without_a_population_it_is_pooled_as_it_stands():
    found = fit(ONE_AGE, "effects fixed", "reference A", "regress age by agent", "baseline pooled", ess=400)
    median, lower, upper = found.predictions().loc["A", ENDS]
    assert median == pytest.approx(0.11, abs=0.02) and 0.02 < lower < upper < 0.4


def test_a_failure_is_explained_although_a_warning_names_no_parameter():
    from mbdsl.analysis.identification import Finding
    from mbdsl.analysis.trust import _diagnosis

    cause, _ = _diagnosis(plan_of(AGES), "tau", [Finding((), "An impossible outcome.", "")])
    assert "tau is poorly estimated" in cause


@pytest.mark.parametrize(("link", "events"), [("identity", 1), ("identity", 98), ("log", 98)])
def test_a_link_is_refused_where_many_risks_are_near_its_limit(link, events):
    def trials(count, events):
        return "study,treatment,events,n\n" + "".join(
            f"{i},A,{events},100\n{i},B,{events + 1},100\n" for i in range(count)
        )

    assert "towards no effect" in problems(lambda: plan_of(trials(20, events), f"link {link}"))
    assert plan_of(trials(2, events), f"link {link}").blocks[0].limits
    assert plan_of(trials(20, 20), f"link {link}").blocks[0].limits
    assert plan_of(trials(20, events), f"link {link}", "prior mu ~ normal(0, 1)").blocks[0].limits


@slow
def test_a_slope_on_baseline_risk_that_rare_events_cannot_show_is_marked():
    counts = np.random.default_rng(0).binomial(100, 0.01, (12, 2))
    rows = "".join(f"{i},A,{a},100\n{i},B,{b},100\n" for i, (a, b) in enumerate(counts))
    found = fit("study,treatment,events,n\n" + rows, "reference A", "regress baseline_risk", ess=400)
    assert any("holds both 0 and -1" in finding.cause for finding in found.warnings)
