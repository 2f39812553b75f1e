"""The checks count their tests rightly and have their nominal error rates, and simulated risks are
possible."""

from types import SimpleNamespace

import numpy as np
import pytest
from conftest import fit, frame, problems, program, spec
from scipy import stats

import mbdsl
from mbdsl.diagnostics import nodesplit, predictive
from mbdsl.diagnostics.reach import Reach
from mbdsl.diagnostics.ume import extra_effects
from mbdsl.plan.design import each
from mbdsl.plan.prediction import redrawn_arms
from mbdsl.resolve import resolve
from mbdsl.simulation.datasets import redrawn

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
HEADER = "study,treatment,events,n"


def network(designs):
    """A design in lower case is a trial with no events. A digit after it is its covariate."""
    rows = [
        f"{study},{t.upper()},{(10 + study + k) * t.isupper()},100,{design[-1] if design[-1].isdigit() else 0}"
        for study, design in enumerate(designs.split())
        for k, t in enumerate(filter(str.isalpha, design))
    ]
    return "\n".join([f"{HEADER},x", *rows])


@pytest.mark.parametrize(
    ("designs", "lines", "splits", "tests"),
    [
        ("AB AC BC", "", 3, 1),
        ("AB AB BC CD AD", "", 4, 1),
        ("AB AC BC AD AE DE", "", 6, 2),
        ("AB AC BC AD CD", "", 5, 3),
        ("AB AC BC ABC", "", 3, 3),
        ("ABC ABD ACD BCD", "", 6, 6),
        ("ABD AC BC", "", 3, 1),
        ("ABB AC BC", "", 3, 1),
        ("AB AC BC abc", "", 3, 1),
        ("AB0 AB1 AC0 AC2 BC0 BC1", "regress x", 3, 1),
    ],
)
def test_splits_are_one_test_only_if_they_coincide(designs, lines, splits, tests):
    for names in ("ABCDE", "ECADB"):
        renamed = designs.translate(str.maketrans("ABCDEabcde", names + names.lower()))
        plan = program(network(renamed), "effects fixed", f"reference {names[0]}", lines).plan
        reach = Reach(plan, each)
        pairs = [pair for pair in sorted(plan.trials.comparisons) if nodesplit._can_split(reach, pair)]
        assert (len(pairs), nodesplit._distinct(reach, pairs)) == (splits, tests)


@pytest.mark.parametrize(
    ("designs", "lines", "extra"),
    [
        ("AB AC BC", "", 1),
        ("AB AC bc", "", 0),
        ("AB AC bc", "prior mu ~ normal(0, 100)", 0),
        ("AB AC BC AD cd", "", 1),
        ("AB AC abc", "", 0),
        ("AB AC BC ABC", "", 3),
        ("AB AC BC abc", "", 1),
        ("AB AC BC", "exchangeable d", 1),
        ("AB0 BC0 AC1", "regress x", 0),
        ("AB0 AB1 BC0 AC1", "regress x", 1),
    ],
)
def test_only_effects_that_can_be_estimated_test_consistency(read, designs, lines, extra):
    lines = ("effects fixed", "reference A", "diagnose ume", lines)
    resolved = resolve(spec('data "t.csv"', *lines)["main"], read(network(designs), *lines))
    further = resolved.further
    assert (
        extra_effects(further.get("split", resolved.plan), further.get("interaction", further["ume"]))
        == extra
    )


@pytest.mark.slow
def test_a_loop_through_a_trial_with_no_events_is_untestable():
    check = fit(network("AB AC bc"), "effects fixed\ndiagnose ume", ess=200).checks["ume"]
    assert check.facts["consistency"] == "untestable"
    assert "no sign" not in check.verdict


@pytest.mark.slow
def test_arms_and_contrasts_show_the_same_misfit():
    differences = 1 + 2.5 * stats.norm.ppf((np.arange(30) + 0.5) / 30)
    arms = [f"{i},A,0,0.6\n{i},B,{y},0.8" for i, y in enumerate(differences * 0.7)]
    contrasts = [f"{i},B,A,{y},1" for i, y in enumerate(differences * 0.7)]
    of_arms, of_contrasts = (
        fit("\n".join(rows), "likelihood normal\neffects fixed\ndiagnose predictive").checks["predictive"]
        for rows in (["study,treatment,mean,se", *arms], ["study,treatment,versus,diff,se", *contrasts])
    )
    assert not of_arms.facts["reproduces"] and not of_contrasts.facts["reproduces"]
    p = {row["study"]: row["p"] for row in of_contrasts.rows}
    assert [row["p"] for row in of_arms.rows] == pytest.approx(
        [p[row["study"]] for row in of_arms.rows], abs=0.1
    )


def truth_of(plan, first_arms, count=1, **values):
    truth = {symbol: np.repeat(typical, count, axis=0) for symbol, typical in plan.typical.items()}
    for parameter in plan.parameters:
        if parameter.name in values:
            truth[parameter.symbol] = np.full((count, len(parameter.keys)), values[parameter.name])
    return truth | {"mu": np.tile(first_arms, (count, 1))}


def checked_at_the_truth(lines, columns, cells, baseline, designs, values, unmodelled=1.0):
    """The predictive check of 300 simulated trials, with the true values in place of a posterior."""
    rng, studies = np.random.default_rng(0), range(300)
    rows = [f"{i},{t},{cells.format(i % 7)}" for i in studies for t in designs[i % len(designs)]]
    # These counts only hold the design, and are too few for the default prior under an identity link.
    prior = "prior mu ~ normal(0, 10)" * (lines.count("link identity"))
    plan = program("\n".join([f"study,treatment,{columns}", *rows]), "reference A", lines, prior).plan
    first_arms = rng.uniform(*baseline, len(studies))
    actual = values | {"tau": values.get("tau", 0) * unmodelled}
    plan = redrawn(plan, truth_of(plan, first_arms, **actual), rng, studies)
    draws = truth_of(plan, first_arms, 500, **values)
    eta = redrawn_arms(plan, draws, draws["mu"], rng)
    return predictive._finish(SimpleNamespace(plan=plan, with_arms=(draws, eta)))


ORDINAL = 'likelihood ordinal\ndata "t.csv" { at_least = [r1, r2] }'
# The lines, the columns, each arm's cells, the range of the baselines, and the true effect and tau.
OUTCOMES = {
    "normal": ("likelihood normal", "mean,se", "0,1", (-3, 3), 1, 1),
    "ratio of means": ("likelihood normal\nlink log", "mean,se", "9,1", (1.5, 3), 0.2, 0.1),
    "logit": ("", "events,n", "9,200", (-2, 1), 0.5, 0.3),
    "cloglog": ("link cloglog", "events,n", "9,200", (-2, 0), 0.3, 0.2),
    "log": ("link log", "events,n", "9,200", (-2, -0.3), 0.2, 0.1),
    "identity": ("link identity", "events,n", "9,200", (0.08, 0.6), -0.05, 0.04),
    "poisson": ("likelihood poisson", "events,exposure", "9,100", (-2, 0), 0.5, 0.2),
    "ordinal": (ORDINAL, "n,r1,r2", "200,90,50", (-0.5, 1), 0.4, 0.15),
    "sparse logit": ("", "events,n", "1,50", (-5, -2.5), -0.5, 0.4),
    "sparse log": ("link log", "events,n", "1,50", (-5, -2.5), -0.5, 0.4),
    "sparse identity": ("link identity", "events,n", "1,50", (0.02, 0.06), -0.015, 0.01),
    "sparse poisson": ("likelihood poisson", "events,exposure", "1,50", (-5, -2.5), 0.5, 0.4),
}


@pytest.mark.parametrize("designs", [["AB"], ["ABC", "ABCD", "BCD"]], ids=["two arms", "more arms"])
@pytest.mark.parametrize("effects", ["fixed", "random"])
@pytest.mark.parametrize("outcome", OUTCOMES)
def test_the_true_model_covers_at_the_nominal_rate(outcome, effects, designs):
    lines, columns, cells, baseline, d, tau = OUTCOMES[outcome]
    check = checked_at_the_truth(
        f"{lines}\neffects {effects}", columns, cells, baseline, designs, {"d": d, "tau": tau}
    )
    # These are 3 SEs from 95%. Small counts cannot reach as far into the tails.
    assert 0.912 < check.facts["coverage_95"] <= (1 if "sparse" in outcome else 0.988)


@pytest.mark.parametrize("slope", [-0.6, 0.8])
def test_coverage_is_nominal_with_a_slope_on_baseline_risk(slope):
    lines, values = "effects fixed\nregress baseline_risk centred at -0.5", {"d": 0.3, "beta": slope}
    check = checked_at_the_truth(lines, "events,n", "7{},200", (-1.5, 0.5), ["AB", "ABC"], values)
    assert 0.912 < check.facts["coverage_95"] < 0.988
    assert check.facts["coverage_50"] == pytest.approx(0.5, abs=0.075)


@pytest.mark.parametrize("outcome", [name for name in OUTCOMES if "sparse" not in name])
def test_heterogeneity_that_the_model_lacks_is_found(outcome):
    lines, columns, cells, baseline, d, tau = OUTCOMES[outcome]
    values = {"d": d, "tau": tau / 1000}
    check = checked_at_the_truth(lines, columns, cells, baseline, ["AB", "ABC"], values, unmodelled=1500)
    assert not check.facts["reproduces"]


RISKS = "\n".join([HEADER, *(f"r{i},{t},{r},200" for i, r in enumerate((60, 10, 16, 80)) for t in "AB")])


@pytest.mark.parametrize("effects", ["fixed", "random"])
@pytest.mark.parametrize(
    ("link", "d", "words"),
    [("identity", -0.15, "B a risk below 0 in study 'r1'"), ("log", 1.0, "B a risk above 1 in study 'r3'")],
)
def test_a_truth_with_an_impossible_risk_is_refused(effects, link, d, words):
    model = spec(f"link {link}\neffects {effects}\nreference A")
    true = {"d": d} | ({"tau": 0.01} if effects == "random" else {})
    assert words in problems(lambda: mbdsl.simulate(model, frame(RISKS), true=true, datasets=2, ess=100))


@pytest.mark.parametrize(("link", "baseline", "end"), [("identity", 0.05, 0), ("log", np.log(0.95), 1)])
def test_random_effects_are_drawn_again_until_the_risks_are_possible(link, baseline, end):
    size, studies = 10**8, range(400)
    rows = [f"{i},{t},500,{size}" for i in studies for t in "AB"]
    plan = program("\n".join([HEADER, *rows]), f"link {link}\nreference A").plan
    truth = truth_of(plan, np.full(len(studies), baseline), d=0.0, tau=0.1)
    (block,) = redrawn(plan, truth, np.random.default_rng(0), studies).blocks
    risk = block.inputs["events"][1::2] / size
    assert not (risk == end).any()
    low, high = (np.array(block.limits) - baseline) / 0.1
    eta = np.log(risk) if link == "log" else risk
    assert stats.kstest(eta, stats.truncnorm(low, high, baseline, 0.1).cdf).pvalue > 0.01


def test_only_the_simulated_studies_need_possible_risks_and_tries_are_limited():
    plan, rng = program(RISKS, "link identity\nreference A").plan, np.random.default_rng(0)
    first_arms = np.array([0.3, 0.05, 0.08, 0.4])
    (block,) = redrawn(plan, truth_of(plan, first_arms, d=-0.15, tau=0.01), rng, [0, 3]).blocks
    assert block.inputs["events"][2:6].tolist() == [10, 10, 16, 16]
    huge = truth_of(plan, first_arms, d=0.0, tau=1e9)
    assert "study 'r3' a risk outside 0 to 1" in problems(lambda: redrawn(plan, huge, rng, [3]))


def test_a_truth_that_the_model_drew_may_rely_on_its_random_effects():
    plan, rng = program(RISKS, "link identity\nreference A").plan, np.random.default_rng(0)
    truth = truth_of(plan, np.full(4, 0.05), d=-0.1, tau=0.3)
    assert "below 0 in study 'r0'" in problems(lambda: redrawn(plan, truth, rng, range(4)))
    (block,) = redrawn(plan, truth, rng, range(4), stated=False).blocks
    assert block.inputs["events"][1::2].min() > 0


@pytest.mark.parametrize(("events", "shape"), [("0,9", "untestable"), ("3,9", "no sign")])
def test_a_curve_cannot_be_tested_by_a_dose_that_only_an_empty_trial_gave(events, shape):
    rows = (
        f"study,agent,dose,events,n\n1,placebo,0,10,100\n1,a,1,12,100\n2,placebo,0,{events}\n2,a,2,{events}"
    )
    found = fit(rows, "effects fixed", "dose linear", "diagnose ume")
    assert found.checks["ume"].facts["shape"] == shape
