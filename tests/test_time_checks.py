"""Planned trials, thresholds and the prior on rho, for time courses."""

import numpy as np
import pandas as pd
import pytest
from conftest import problems, spec
from scipy import stats
from test_time_courses import AR1, DATA, FIXED, NORMAL, run
from test_time_samplers import as_contrasts

import mbdsl
from mbdsl.analysis import Fitted
from mbdsl.diagnostics import CHECKS
from mbdsl.diagnostics.refits import NotApplicable
from mbdsl.simulation.summaries import trial_summaries
from mbdsl.simulation.trial import add_trial

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
KNOWN = "correlation ar1(4)\nfix rho = 0.6"


def test_a_uniform_prior_on_rho_is_made_to_lean_each_way():
    found = run(FIXED, "time emax\nfix et50 = 3", AR1, "diagnose priors", ess=2000)
    rho, rows = found.record.draws["rho"][:, 0], found.check("priors").loc["rho"]
    for change, weights in (("leaning low", (1 - rho) ** 2), ("leaning high", rho**2)):
        median = np.quantile(rho, 0.5, weights=weights, method="inverted_cdf")
        assert rows.own[change] == pytest.approx(median, abs=0.03)
    narrow = run(FIXED, "time linear", AR1, "prior rho ~ uniform(0.5, 0.9)", "diagnose priors").check(
        "priors"
    )
    assert narrow.prior["rho"].to_dict() == {"halved": "uniform(0.6, 0.8)", "doubled": "uniform(0.3, 1)"}


@pytest.mark.parametrize(
    ("curve", "shapes"),
    [("polynomial(2)", {"c1": DATA.time, "c2": DATA.time**2}), ("linear", {"trend": DATA.time})],
)
def test_at_a_threshold_of_any_parameter_the_best_two_tie(curve, shapes):
    lines = FIXED, f"time {curve}", KNOWN, "better lower", "predict with time = 6"
    data = DATA.assign(mean=DATA["mean"] + (DATA.treatment == "b") * DATA.time / (5 + DATA.time))
    rows = run(*lines, "diagnose thresholds", data=data, ess=4000).check("thresholds").reset_index()
    for name, shape in shapes.items():
        row = rows.query(f"parameter == '{name}' and study == 's4'").iloc[0]
        move = row.rise if row.best_after_rise == "a" else -row.fall
        moved = DATA.assign(
            mean=data["mean"] + move * shape * ((DATA.study == "s4") & (DATA.treatment == "b"))
        )
        tie = run(*lines, data=moved, ess=4000).contrasts().loc["b", "a"]
        assert abs(tie["mean"]) < 0.1 * tie.sd


def test_thresholds_are_refused_where_the_onset_is_treated():
    lines = FIXED, "time exponential", "treats plateau, onset", KNOWN, "better lower", "diagnose thresholds"
    plan = mbdsl.compile(spec(NORMAL, *lines, "baseline from s1"), DATA)["main"].plan
    with pytest.raises(NotApplicable, match="curve is not linear in"):
        CHECKS["thresholds"](Fitted(plan, None))


def planned(*lines, data=DATA, arms=("placebo", "a"), sd=1.0, **options):
    trial = mbdsl.Trial(dict.fromkeys(arms, 50), sd=sd)
    return mbdsl.simulate(spec(*lines, "better lower"), data, trial=trial, ess=100, **options)


@pytest.mark.parametrize("data", [DATA, as_contrasts(DATA)], ids=["arms", "contrasts"])
def test_a_planned_trial_adds_its_difference_at_the_time_of_the_answers(data):
    lines = NORMAL, FIXED, "time linear", KNOWN, "predict with time = 4"
    found = planned(*lines, data=data, sd=0.3, datasets=30, true={"trend.d[a]": -0.03})
    now, with_it = found.precision().iloc[0][["sd_now", "sd"]]
    assert with_it**-2 == pytest.approx(now**-2 + 25 / 0.3**2, rel=0.1)
    assert found.success().p_success.iloc[0] == pytest.approx(stats.norm.cdf(0.12 / 0.06 - 1.96), abs=0.25)


@pytest.mark.parametrize(
    "lines",
    [
        ("time split", AR1, "predict with time = 4"),
        ("time emax", AR1, "baseline from s2"),
    ],
    ids=["split", "emax"],
)
def test_a_planned_trial_of_a_large_effect_succeeds(lines):
    found = planned(NORMAL, *lines, arms=("a", "b"), sd=0.1, datasets=2)
    row = found.precision().iloc[0]
    assert found.success().p_success.iloc[0] == 1 and not found.failed and row.sd < 1.1 * row.sd_now


def test_a_planned_trial_of_counts_has_the_references_risk_at_that_time():
    rows = [
        (f"s{t}", arm, t, -3 + t * slope) for t in (2, 4, 6) for arm, slope in (("placebo", 0.5), ("a", 0.4))
    ]
    data = pd.DataFrame(rows, columns=["study", "treatment", "time", "odds"]).assign(n=20_000)
    data = data.assign(events=(data.n / (1 + np.exp(-data.odds))).round()).drop(columns="odds")
    lines = "likelihood binomial\nreference placebo", FIXED, "time linear", "predict with time = 6"
    fit = mbdsl.run(spec(*lines, "better lower", "diagnose predictive"), data)["main"].record
    trial = add_trial(fit, mbdsl.Trial({"placebo": 400, "a": 400}))
    found = trial_summaries(trial, mbdsl.Trial({"placebo": 400, "a": 400}), fit.estimates, 4000)
    # The risks are 0.5 and 0.354.
    assert found.mean() == pytest.approx(-0.6, abs=0.03)
    assert found.std() == pytest.approx((1 / 100 + 1 / (400 * 0.354 * 0.646)) ** 0.5, rel=0.05)


def test_a_planned_trial_is_refused_where_the_onset_is_treated():
    lines = NORMAL, FIXED, "time exponential", "treats plateau, onset", KNOWN
    assert "has one visit" in problems(lambda: planned(*lines))


def test_without_a_curve_checks_use_only_the_links_at_the_time_of_the_answers():
    lines = FIXED, "time split", KNOWN, "better lower", "predict with time = 12"
    checks = run(*lines, "diagnose influence, nodesplit, priors", ess=200).record.checks
    # Only s1 has placebo at time 12, and only a against b is in two trials then.
    assert {row["study"]: row["lost"] for row in checks["influence"].rows if row["lost"]} == {
        "s1": ["placebo"]
    }
    assert "none can be split" in checks["nodesplit"].verdict
    assert {row["parameter"] for row in checks["priors"].rows} == {"mu", "d", "start"}
