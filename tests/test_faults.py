"""Defaults and definitions that once gave a plausible wrong number. Each test holds the right one."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, SHARED, command, fit, flagged, frame, needs_shared, problems, spec
from scipy import integrate, special, stats

import mbdsl

FAULTS = ROOT / "tests/fixtures/faults"
slow = pytest.mark.slow
pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")


def run(name, **options):
    return mbdsl.run(FAULTS / name / "spec.mbn", **options)


def table(name):
    return (FAULTS / name / "data.csv").read_text()


def interval(row):
    return row[["median", "lower", "upper"]].to_numpy(float)


@slow
def test_trials_with_no_events_move_nothing_under_either_reference():
    results = run("double_zero", ess=4000)
    for name, sign in (("default_ref", 1), ("ref_B", -1), ("without_empty", 1)):
        assert np.sort(sign * interval(results[name].contrasts().iloc[0])) == pytest.approx(
            [-1.481, 0, 1.481], abs=0.12
        )  # by quadrature
    kept, dropped = results["default_ref"], results["without_empty"]
    assert kept.goodness.points == dropped.goodness.points == kept.deviance().used.sum()
    assert kept.deviance().study.nunique() == dropped.deviance().study.nunique() + 60
    assert "leave out 60 trials" in " ".join(kept.record.plan.description.notes)


EMPTY = {
    "no events": ("", "0,100", "0,300"),
    "nothing but events": ("link probit", "100,100", "300,300"),
    "a rate": ('likelihood poisson\ndata "" { exposure = n }', "0,100", "0,300"),
    "a risk ratio": ("link log", "0,100", "0,300"),
    "ordinal": ('likelihood ordinal\ndata "" { at_least = [events] }', "0,100", "0,300"),
}


@slow
@pytest.mark.parametrize("case", EMPTY)
def test_an_empty_trial_does_not_even_pull_an_effect_towards_0(case):
    statements, first, second = EMPTY[case]
    rows = "study,treatment,events,n\n" + "".join(f"{i},A,3,50\n{i},B,9,50\n" for i in range(3))
    more = "".join(f"e{i},A,{first}\ne{i},B,{second}\n" for i in range(40))
    without, with_them = (fit(text, statements, ess=4000).parameters() for text in (rows, rows + more))
    for key in ("d[B]", "tau"):
        assert with_them.loc[key, "median"] == pytest.approx(
            without.loc[key, "median"], abs=0.08 * without.sd[key]
        )


@slow
def test_an_empty_trial_still_counts_where_it_is_evidence():
    """It shows that a risk difference is small, and that the baseline is low."""
    rows = "study,treatment,events,n\n1,A,3,50\n1,B,9,50\n2,A,4,50\n2,B,8,50\n"
    more = rows + "".join(f"e{i},A,0,100\ne{i},B,0,100\n" for i in range(5))
    difference = fit(more, "link identity", "effects fixed", "prior mu ~ normal(0, 1)")
    assert difference.converged and difference.goodness.points == 14
    assert difference.parameters().loc["d[B]", "upper"] < 0.02
    before, after = (
        fit(text, "reference A", "baseline pooled").predictions()["median"]["A"] for text in (rows, more)
    )
    assert after < before / 4


@slow
@pytest.mark.parametrize("link", ["log", "identity"])
def test_risks_stay_between_0_and_1(link):
    """Against a grid over the two risks, of which one has no events to keep it from 0."""
    low, high = (-14, 0) if link == "log" else (0, 1)
    a, b = np.meshgrid(*[np.linspace(low, high, 1402)[1:-1]] * 2)
    risk = np.exp if link == "log" else np.asarray
    density = stats.binom.pmf(0, 8, risk(a)) * stats.binom.pmf(12, 20, risk(b))
    density *= stats.norm.pdf(a, -1, 2) * stats.norm.pdf(b - a, 0, 2)
    mean = np.average(b - a, weights=density)
    sd = math.sqrt(np.average((b - a - mean) ** 2, weights=density))
    lines = f"link {link}", "effects fixed", "prior mu ~ normal(-1, 2)", "prior d ~ normal(0, 2)"
    found = fit("study,treatment,events,n\n1,A,0,8\n1,B,12,20", *lines, ess=4000)
    assert found.converged
    assert found.parameters().loc["d[B]", ["mean", "sd"]].tolist() == pytest.approx([mean, sd], abs=0.06 * sd)


@slow
def test_a_risk_ratio_that_gives_an_impossible_risk_is_said_to():
    rows = "study,treatment,events,n\n1,A,20,200\n1,B,60,200"
    found = fit(rows, "link log", "effects fixed", "reference A", "baseline 0.5")
    assert found.predictions().upper.max() <= 1
    assert any("impossible outcome for B" in warning.cause for warning in found.warnings)


@slow
def test_a_treatment_with_no_events_has_the_same_prior_whichever_is_the_reference():
    rows = "study,treatment,events,n\n1,A,20,100\n1,B,25,100\n2,B,0,50\n2,C,0,50"
    for reference in "ABC":
        found = fit(rows, "effects fixed", f"reference {reference}", ess=4000)
        # Given B against A, whose prior has correlation 1/2 with it.
        assert found.contrasts(["B", "C"]).sd.item() == pytest.approx(10 * math.sqrt(3 / 4), rel=0.05)
        assert flagged(found)


@slow
def test_a_node_split_is_the_same_under_any_reference():
    """The three-arm trial gives the direct estimate and nothing else, so each side has a closed form."""
    log_odds, variance = special.logit([0.2, 0.34]), 1 / np.array([80, 112.2])
    indirect, spread = log_odds[1] - log_odds[0], math.sqrt(3 * variance[0] + variance[1])
    for name, sign in (("from_a", 1), ("from_b", -1)):
        (row,) = run("split_reference", models=[name], ess=4000)[name].checks["nodesplit"].rows
        assert sign * row["direct"]["mean"] == pytest.approx(0, abs=0.012)
        assert row["direct"]["sd"] == pytest.approx(math.sqrt(2 * variance[0]), rel=0.05)
        assert sign * row["indirect"]["mean"] == pytest.approx(indirect, abs=0.018)
        assert row["indirect"]["sd"] == pytest.approx(spread, rel=0.05)
        assert row["p"] == row["p_adjusted"] == pytest.approx(0.007, abs=0.005)


@slow
def test_a_drug_in_one_trial_gets_no_indirect_evidence_from_its_own_arm():
    rows = "study,treatment,events,n\n1,A,9,50\n1,B,12,50\n1,C,20,50\n2,A,10,50\n2,B,15,50"
    assert "none can be split" in fit(rows, "effects fixed", "diagnose nodesplit").checks["nodesplit"].verdict


@slow
def test_the_verdict_on_consistency_is_the_same_under_any_reference():
    model = mbdsl.load(FAULTS / "ume_reference/spec.mbn")["default_ref"].replace(diagnose=["ume"])
    fits = [mbdsl.fit(model.replace(reference=reference)) for reference in "AB"]
    assert [each.interaction is not None for each in fits] == [False, True]
    assert all("points to inconsistency" in each.checks["ume"].verdict for each in fits)


@slow
def test_chance_in_the_reference_arms_does_not_pass_for_a_slope():
    slope = run("baseline_risk_bias", models=["default"])["default"].parameters().loc["beta[baseline_risk]"]
    assert slope["lower"] < 0 < slope["upper"] and abs(slope["median"]) < 0.07


@slow
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_baseline_risk_converges_with_an_empty_reference_arm_under_vague_priors(seed):
    found = run("baseline_risk_diverges", seed=seed)["main"]
    assert found.converged
    assert found.parameters().loc["beta[baseline_risk]", "median"] == pytest.approx(-0.96, abs=0.04)


@slow
def test_baseline_risk_with_an_empty_reference_arm_matches_quadrature():
    """Under vague priors, that arm's baseline has a tail as long as its prior's where the slope is near
    -1."""
    rows = [(0, 45, 16, 51), (21, 115, 58, 160), (6, 66, 25, 70)]
    text = "study,treatment,events,n\n" + "".join(
        f"{i},P,{a},{b}\n{i},A,{c},{d}\n" for i, (a, b, c, d) in enumerate(rows)
    )
    lines = "effects fixed", "reference P", "regress baseline_risk centred at -2", "prior mu ~ normal(0, 20)"
    found = fit(text, *lines, "prior d ~ normal(0, 5)", "prior beta ~ normal(0, 1)", ess=5000)
    beta, d = np.linspace(-1.7, 0.6, 231)[:, None, None], np.linspace(0.3, 3, 91)[:, None]
    mu = -2 + np.sinh(np.linspace(-5.2, 1.5, 400))
    density = stats.norm.pdf(beta, 0, 1)[..., 0] * stats.norm.pdf(d, 0, 5)[..., 0]
    for a, b, c, n in rows:
        both = stats.binom.pmf(a, b, special.expit(mu)) * stats.binom.pmf(
            c, n, special.expit(mu + d + beta * (mu + 2))
        )
        density = density * integrate.trapezoid(both * stats.norm.pdf(mu, 0, 20), mu)
    weights, beta = density.sum(axis=1), beta.ravel()
    mean = np.average(beta, weights=weights)
    sd = math.sqrt(np.average((beta - mean) ** 2, weights=weights))
    assert found.converged
    assert found.parameters().loc["beta[baseline_risk]", ["mean", "sd"]].tolist() == pytest.approx(
        [mean, sd], abs=0.08 * sd
    )


@slow
def test_a_monotone_curve_finds_no_effect_in_null_data():
    done = command("run", FAULTS / "monotone/spec.mbn", "--json")
    model = json.loads(done.stdout)["models"]["main"]
    assert done.returncode == 0
    assert math.exp(model["parameters"]["d[many@8]"]["median"]) < 1.25
    assert any("cannot show that there is an effect" in note for note in model["notes"])


@pytest.mark.parametrize(
    "statement",
    [
        "baseline 0.2",
        "baseline pooled",
        "regress age",
        "regress age exchangeable",
        "regress baseline_risk",
        "common d",
        "exchangeable d",
        "fix d = 0 for Newdrug",
        "prior d ~ normal(-0.5, 1)",
        "prior d ~ normal(0, 1) for Newdrug",
    ],
)
def test_the_reference_must_be_stated_where_it_changes_the_models_meaning(statement):
    trials = frame(table("default_reference")).assign(events=lambda rows: rows.events + rows.index)
    assert "does not state its reference" in problems(lambda: mbdsl.compile(spec(statement), trials))
    assert mbdsl.compile(spec(statement, "reference Placebo"), trials)
    doses = trials.assign(agent=trials.treatment, dose=1 * (trials.treatment != "Placebo")).drop(
        columns="treatment"
    )
    assert mbdsl.compile(spec(statement), doses)["main"].plan.trials.treatments[0].label == "Placebo"


@pytest.mark.parametrize(
    "statement", ["", "regress age by agent", "prior d ~ normal(0, 100)", "diagnose all"]
)
def test_elsewhere_the_reference_may_be_left_out(statement):
    assert mbdsl.compile(spec(statement), frame(table("default_reference")))


@slow
def test_effects_and_a_pooled_baseline_are_those_of_the_population_that_is_asked_for():
    # Made-up: the drug halves the odds in hospital, where the risk is 0.4, and does nothing at home, at 0.1.
    rows = [(f"h{i}", t, r, 1000, "hospital") for i in range(4) for t, r in (("P", 400), ("X", 250))]
    rows += [(f"c{i}", t, 100, 1000, "home") for i in range(4) for t in "PX"]
    text = pd.DataFrame(rows, columns=["study", "treatment", "events", "n", "setting"]).to_csv(index=False)
    lines = "effects fixed", "reference P", "better lower", "regress setting", "baseline pooled"
    for setting, ratio, risk, other in (("hospital", 0.5, 0.4, "home"), ("home", 1.0, 0.1, "hospital")):
        found = fit(text, *lines, f'predict with setting = "{setting}"')
        assert found.contrasts(scale="natural")["median"].item() == pytest.approx(ratio, abs=0.015)
        assert found.league(statistic="median").loc["X", "P"] == pytest.approx(ratio, abs=0.015)
        assert found.ranks().p_best["X"] == pytest.approx(1 if ratio < 1 else 0.5, abs=0.05)
        assert found.predictions()["median"]["P"] == pytest.approx(risk, abs=0.005)
        assert found.predictions(at={"setting": other})["median"]["P"] == pytest.approx(0.5 - risk, abs=0.005)


@slow
@needs_shared
def test_the_statin_subgroups_have_their_own_effects_and_risks():
    results = mbdsl.run(SHARED / "faults/subgroup/spec.mbn")
    assert results["primary"].contrasts(scale="natural")["median"].item() == pytest.approx(0.90, abs=0.02)
    risks = [results[name].predictions()["median"]["Placebo"] for name in ("primary", "secondary")]
    assert risks == pytest.approx([0.012, 0.026], abs=0.002)


@slow
def test_a_target_that_needs_an_absurd_dose_is_not_reached():
    """On a straight line the dose is the target over the slope, so its share of none follows from the
    slope."""
    rows = "study,agent,dose,events,n\n1,placebo,0,30,100\n1,a,10,31,100"
    found = fit(rows, "effects fixed", "dose linear")
    slope = found.draws.posterior["slope"].values.ravel()
    for up_to, row in ((10, found.target_doses(1.5).iloc[0]), (2, found.target_doses(1.5, up_to=2).iloc[0])):
        assert row.searched_to == 10 * up_to
        assert row.p_none == pytest.approx(np.mean(slope * 10 * up_to < math.log(1.5)))
        assert row.upper == math.inf


def test_a_baseline_for_ratios_must_be_said_to_be_a_risk_or_a_rate():
    assert "a risk or a rate" in problems(lambda: mbdsl.compile(FAULTS / "ratio_baseline/spec.mbn"))


@slow
@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("likelihood normal\nlink cloglog", [0.45, 0.85]),
        ("likelihood poisson", [0.35, 1.12]),
        ("likelihood binomial\nlink log", [0.35, 1.0]),
    ],
)
def test_each_way_to_say_so_gives_its_own_predictions(statements, expected):
    found = fit(table("ratio_baseline"), statements, "effects fixed", "reference Old", "baseline 0.7")
    assert found.predictions()["median"][["New", "Worse"]].tolist() == pytest.approx(expected, abs=0.015)


def test_hazard_ratios_are_not_taken_for_odds_ratios_by_default():
    trials = frame(table("ratio_baseline"))
    assert "would be taken as odds ratios" in problems(lambda: mbdsl.compile(spec(), trials))
    assert mbdsl.compile(spec("link cloglog"), trials)["main"].plan.scale.effect == "hazard ratio"


@slow
def test_consistency_is_not_cleared_by_a_fit_that_lacks_the_models_slopes():
    trials = frame(table("default_reference")).assign(events=lambda rows: rows.events + 3 * rows.index)
    lines = "effects fixed", "reference Placebo", "regress baseline_risk by agent", "diagnose ume"
    assert "void" in fit(trials.to_csv(index=False), *lines, ess=100).checks["ume"].verdict
