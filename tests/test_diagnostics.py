"""The checks find what is planted in simulated networks, and little in clean ones."""

import json
from dataclasses import replace

import numpy as np
import pytest
from conftest import DOSES, fit, frame, problems, program, spec
from scipy import integrate, special, stats

import mbdsl
from mbdsl.analysis.scores import Scorer
from mbdsl.diagnostics import refits, reweighting
from mbdsl.diagnostics.priors import widened
from mbdsl.emit import emit
from mbdsl.ir.priors import FAMILIES
from mbdsl.plan.priors import Prior, log_density
from mbdsl.plan.rewrites import without
from mbdsl.report.as_json import results_json

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
HEADER = "study,treatment,events,n\n"
LOOP = [("A", "B"), ("A", "C"), ("B", "C"), ("A", "D"), ("C", "D")] * 3


def simulated(seed, shift=None, tau=0.0):
    """Fifteen trials of four treatments. `shift` adds to the second arm of some."""
    rng, d, rows = np.random.default_rng(seed), {"A": 0, "B": 0.3, "C": 0.6, "D": 1.0}, []
    for study, pair in enumerate(LOOP):
        eta = (
            rng.normal(-1, 0.4)
            + np.array([d[t] for t in pair])
            + [0, rng.normal(0, tau) + (shift or {}).get(study, 0)]
        )
        rows += [
            f"{study},{t},{r},300" for t, r in zip(pair, rng.binomial(300, special.expit(eta)), strict=True)
        ]
    return HEADER + "\n".join(rows)


def dosed(seed, curve):
    rng, rows = np.random.default_rng(seed), ["study,agent,dose,events,n"]
    for study, doses in enumerate([(0, 1), (0, 2), (0, 4), (1, 4), (0, 8), (2, 8)] * 2):
        level = rng.normal(-1, 0.3)
        rows += [f"{study},a,{x},{rng.binomial(300, special.expit(level + curve(x)))},300" for x in doses]
    return "\n".join(rows)


@pytest.mark.slow
def test_a_planted_inconsistency_is_found_and_placed():
    found = fit(simulated(0, dict.fromkeys([2, 7, 12], 0.8)), "effects fixed\ndiagnose ume, nodesplit")
    assert "That points to inconsistency" in found.checks["ume"].verdict
    assert "The deviance falls most in studies" in found.checks["ume"].verdict
    splits = found.check("nodesplit")
    assert splits.difference_lower["C", "B"] < 0.8 < splits.difference_upper["C", "B"]
    assert "C vs B" in found.checks["nodesplit"].verdict.partition("disagree on")[2]
    assert splits.p["D", "A"] > splits.p["C", "B"]
    tests = found.checks["nodesplit"].facts["tests"]
    assert tests > 1
    assert splits.p_adjusted.tolist() == [min(1, p * tests) for p in splits.p]


@pytest.mark.slow
def test_a_planted_outlier_is_found_by_each_check():
    found = fit(simulated(1, {5: 1.5}), "effects fixed\nbetter higher\ndiagnose influence, loo, predictive")
    assert found.deviance().set_index("study").deviance.idxmax() == "5"
    assert found.deviance().query("study == '5'").outlying.all()
    assert found.check("influence")["shift"].abs().idxmax() == "5"
    assert found.check("loo").elpd.idxmin() == "5"
    far = found.checks["predictive"].verdict.partition("Far outside: ")[2]
    assert sorted(far.rstrip(".").split(" and ")) == ["A in study 5", "B in study 5"]
    assert found.deviance().leverage.sum() == pytest.approx(found.goodness.pd)


@pytest.mark.slow
def test_a_wrong_curve_is_told_from_inconsistency():
    verdict = (
        fit(dosed(2, lambda x: 1.5 * x / (0.5 + x)), "effects fixed\ndose linear\ndiagnose ume")
        .checks["ume"]
        .verdict
    )
    assert "That points to a curve that fits badly" in verdict
    assert "no sign of inconsistency" in verdict


@pytest.mark.slow
def test_clean_data_raise_false_alarms_at_about_the_nominal_rate():
    fits = [
        fit(simulated(seed), "effects fixed\ndiagnose ume, nodesplit, predictive", ess=200)
        for seed in range(100, 150)
    ]
    p = np.concatenate([found.check("nodesplit").p for found in fits])
    assert 0.015 < np.mean(p < 0.05) < 0.1
    assert np.mean(p < 0.5) == pytest.approx(0.5, abs=0.12)
    for word, alarm in (("nodesplit", "disagree"), ("ume", "points to"), ("predictive", "More lie outside")):
        assert (
            sum(alarm in found.checks[word].verdict for found in fits) <= 6
        )  # the 99% point of binomial(50, 0.05) is 7
    assert np.mean([point.outlying for found in fits for point in found.record.points]) < 0.08
    curves = [
        fit(dosed(seed, lambda x: x / 5), "effects fixed\ndose linear\ndiagnose ume", ess=200)
        for seed in range(30)
    ]
    assert sum("points to a curve" in found.checks["ume"].verdict for found in curves) <= 4


@pytest.mark.slow
@pytest.mark.usefixtures("each_route")
def test_a_split_of_a_triangle_has_the_closed_form():
    table = "study,treatment,versus,diff,se\n1,B,A,1,0.3\n2,C,A,3,0.4\n3,C,B,1,0.2"
    found = fit(
        table,
        "likelihood normal\neffects fixed\nprior d ~ normal(0, 1e3)\ndiagnose nodesplit(B vs C)",
        ess=10_000,
    )
    (row,) = found.checks["nodesplit"].rows
    assert (row["treatment"], row["versus"]) == ("C", "B")
    for part, mean, sd in (("direct", 1, 0.2), ("indirect", 2, 0.5), ("difference", -1, 0.29**0.5)):
        assert (row[part]["mean"], row[part]["sd"]) == pytest.approx((mean, sd), abs=0.02)
    assert row["p"] == pytest.approx(2 * stats.norm.cdf(-1 / 0.29**0.5), abs=0.012)
    assert "unknown treatment 'E'" in problems(
        lambda: program(table, "likelihood normal\ndiagnose nodesplit(E vs C)")
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "table",
    [
        "1,A,10,50\n1,B,15,50\n1,B,17,50\n2,A,9,50\n2,C,20,50",
        "1,A,10,50\n1,B,15,50\n1,C,17,50\n2,A,9,50\n2,B,20,50\n2,C,20,50",
    ],
    ids=["a star", "three-arm trials only"],
)
def test_where_nothing_can_be_tested_the_checks_say_so_and_the_run_goes_on(table):
    found = fit(HEADER + table, "effects fixed\ndiagnose all", ess=200)
    assert "none can be split" in found.checks["nodesplit"].verdict
    assert "consistency cannot be tested" in found.checks["ume"].verdict
    assert "already the common-comparator analysis" in found.checks["common_comparator"].verdict
    assert len(found.check("influence")) == 2


MIXED = {
    "binomial": (DOSES, "dose linear"),
    "poisson": (DOSES.replace(",n\n", ",exposure\n"), "likelihood poisson\ndose linear\neffects fixed"),
    "normal": (
        frame(DOSES).assign(mean=lambda t: 1 + t.events / t.n, se=0.05).to_csv(index=False),
        "likelihood normal\nlink log\ndose linear",
    ),
    "contrasts": (
        "study,treatment,diff,se\ns1,A,,0.1\ns1,B,1,0.3\ns1,C,2,0.2\ns2,B,,\ns2,C,2,0.4\ns3,A,,\ns3,C,1,0.3\ns4,A,,\ns4,B,0,0.3",
        "likelihood normal\nreference A",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", MIXED)
def test_leaving_a_study_out_in_place_is_the_same_as_removing_its_rows(case):
    table, statements = MIXED[case]
    statements += "\nprior mu ~ normal(0, 100)" * (case != "contrasts") + "\nprior tau ~ halfnormal(0.5)" * (
        case != "poisson"
    )
    statements += "\nprior d ~ normal(0, 5)" if case == "contrasts" else "\nprior slope ~ normal(0, 1)"
    whole, fewer = (
        fit(table, statements, "diagnose influence", ess=4000),
        fit(table, statements, 'where study != "s1"', ess=4000),
    )
    assert emit(without(whole.record.plan, [0])).structure == emit(whole.record.plan).structure
    row = whole.checks["influence"].rows[0]
    shared = [label for label in row["effects"] if f"d[{label}]" in fewer.record.summaries]
    assert len(shared) >= 2
    for label, summary in ((label, fewer.record.summaries[f"d[{label}]"]) for label in shared):
        assert row["effects"][label] == pytest.approx(summary["median"], abs=0.1 * summary["sd"])
    if "tau" in row:
        assert row["tau"] == pytest.approx(
            fewer.record.summaries["tau"]["median"], abs=0.1 * fewer.record.summaries["tau"]["sd"]
        )


@pytest.mark.slow
def test_the_studies_that_hold_the_network_together_are_named():
    found = fit(
        simulated(3) + "\nbridge,D,50,100\nbridge,E,60,100\nfar,E,30,90\nfar,F,70,90",
        "effects fixed\nbetter higher\ndiagnose influence, loo",
        ess=400,
    )
    table = found.check("influence")
    assert table.lost[table.lost != ""].to_dict() == {"bridge": "E; F", "far": "F"}
    assert (table.best["bridge"], table.best.isna()["far"], table.best_changes.any()) == ("F", True, False)
    assert "their contrasts: bridge and far" in found.checks["loo"].verdict


@pytest.mark.parametrize(("first", "second"), [((7, 40), (19, 42)), ((0, 30), (6, 30)), ((0, 30), (0, 25))])
@pytest.mark.parametrize("risk", [0, -0.4])
def test_a_studys_score_is_its_double_integral(first, second, risk):
    table = HEADER + "1,A,{},{}\n1,B,{},{}\n2,A,9,50\n2,B,12,50".format(*first, *second)
    regression = "regress baseline_risk centred at -2" if risk else ""
    compiled = program(table, "reference A\nprior mu ~ normal(0, 10)", regression)
    draws = {"d": np.array([[0.8], [0.1]]), "tau": np.array([[0.5], [0.1]]), "beta_1": np.full((2, 1), risk)}
    whole, baseline, _ = Scorer(compiled.plan, draws).densities(draws, 0)

    mu, (z, weight) = np.linspace(-60, 10, 7001), np.polynomial.hermite_e.hermegauss(60)
    given = stats.norm.pdf(mu, 0, 10) * stats.binom.pmf(*first, special.expit(mu))
    for i, (d, tau) in enumerate([(0.8, 0.5), (0.1, 0.1)]):
        other = (
            stats.binom.pmf(*second, special.expit((mu + d + risk * (mu + 2))[:, None] + tau * z))
            @ weight
            / weight.sum()
        )
        assert whole[i] - baseline[i] == pytest.approx(np.log(given @ other / given.sum()), abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    "statements", ["", "effects fixed\nprior d ~ normal(0, 0.4)", "prior tau^2 ~ gamma(4, 20)"]
)
def test_reweighting_agrees_with_true_refits(monkeypatch, statements):
    lines = statements, "better higher\ndiagnose influence, priors"
    quick = fit(simulated(4, tau=0.4), *lines, ess=3000)
    monkeypatch.setattr(reweighting, "LEAST_EFFICIENCY", 2)
    exact = fit(simulated(4, tau=0.4), *lines, ess=3000)
    for word in ("influence", "priors"):
        ours, theirs = quick.check(word), exact.check(word)
        assert theirs.refitted.all()
        assert not ours.refitted.all()
        assert ours["shift"].abs().to_numpy() == pytest.approx(theirs["shift"].abs().to_numpy(), abs=0.08)
        widths = [np.abs(np.log(table.width_ratio.to_numpy())) for table in (ours, theirs)]
        assert widths[0] == pytest.approx(widths[1], abs=0.09)
        if "tau" in ours:
            assert ours.tau.to_numpy() == pytest.approx(theirs.tau.to_numpy(), abs=0.03)


def test_what_the_draws_cannot_show_is_refitted():
    """An outlier keeps tau from the values that it has without it, and so does the end of a uniform prior."""
    found = fit(simulated(1, {5: 3.0}), "prior tau ~ uniform(0, 2)\ndiagnose influence, priors")
    influence = found.check("influence")
    assert influence.refitted["5"]
    assert influence.tau["5"] < influence.tau.drop("5").min() / 2
    assert found.check("priors").refitted["tau"].tolist() == [False, True]


def test_a_model_with_too_many_unknowns_is_refused():
    rows = "".join(f"{i},{t},{3 + i % 5},40,{i % 7}\n" for i in range(1200) for t in ("A", f"T{i % 600}"))
    assert "1,201 unknowns" in problems(
        lambda: program(HEADER.strip() + ",x\n" + rows, "reference A\nregress x by agent")
    )


@pytest.mark.slow
def test_importance_sampling_agrees_with_true_refits_and_models_are_compared(monkeypatch):
    monkeypatch.setattr(reweighting, "LEAST_EFFICIENCY", 2)  # so that `influence` refits every study
    models = (
        "model quick { diagnose loo }\nmodel exact { diagnose loo, influence }\nmodel fixed {\neffects "
        "fixed\ndiagnose loo\n}"
    )
    results = mbdsl.run(spec("effects random", models), frame(simulated(4, tau=0.6)))
    quick, exact = (results[name].check("loo") for name in ("quick", "exact"))
    assert exact.refitted.all()
    assert quick.refitted.sum() <= 3
    assert (quick.elpd - exact.elpd).abs().max() < 0.25
    table = results.loo()
    assert table.index[-1] == "fixed"
    assert table.difference["fixed"] < -table.difference_se["fixed"] < 0
    assert json.loads(results_json(results.record))["loo"]["fixed"]["studies"] == 15


@pytest.mark.slow
def test_the_prior_on_tau_matters_with_two_studies_and_not_with_many():
    few = fit(HEADER + "1,A,100,500\n1,B,150,500\n2,A,100,500\n2,B,170,500", "diagnose priors")
    assert "depend on the prior on tau (" in few.checks["priors"].verdict
    assert few.check("priors").prior["tau"].tolist() == ["halfnormal(0.5)", "halfnormal(2)"]
    assert (
        "moves no effect" in fit(simulated(5, tau=0.3), "diagnose priors", ess=2000).checks["priors"].verdict
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_widens_and_has_its_density(family):
    from test_program import REFERENCE

    arguments, reference = REFERENCE[family]
    prior, x = Prior(family, tuple(arguments)), np.array([0.3, 0.7])
    assert np.diff(log_density(prior, x)) == pytest.approx(np.diff(reference.logpdf(x)))

    def middle_half(distribution):
        grid = np.linspace(-100, 100, 400_001)
        cdf = integrate.cumulative_trapezoid(np.exp(log_density(distribution, grid)), grid, initial=0)
        return np.ptp(np.interp([0.25, 0.75], cdf / cdf[-1], grid))

    assert 0.35 < middle_half(widened(prior, 0.5)) / middle_half(prior) < 0.7


@pytest.mark.slow
@pytest.mark.usefixtures("each_route")
def test_one_seed_fixes_every_refit_and_a_failed_refit_shows(monkeypatch):
    monkeypatch.setattr(reweighting, "LEAST_EFFICIENCY", 2)  # so that every study is refitted

    def run():
        return mbdsl.run(spec("effects fixed\ndiagnose nodesplit, influence"), frame(simulated(6)), ess=200)

    assert results_json(run().record) == results_json(run().record)
    sample = refits.sample

    def failing(plan, worker, start):
        posterior = sample(plan, worker, start)
        return replace(posterior, divergences=99) if plan.omitted == {3} else posterior

    monkeypatch.setattr(refits, "sample", failing)
    results = run()
    assert not results.converged
    assert "The refit without study 3" in dict(results.record.failures)["main.influence"]
    assert "leaves out 1 refit" in results["main"].checks["influence"].verdict


def contrasts(*rows):
    return "\n".join(["study,treatment,versus,diff,se,x", *(f"{i},{row}" for i, row in enumerate(rows, 1))])


@pytest.mark.slow
def test_influence_sees_a_comparison_that_the_reference_is_far_from():
    table = contrasts("B,A,1,2,0", "B,A,1,2,0", "C,B,0.6,0.1,0", "C,B,0.1,0.1,0", "C,B,0.1,0.1,0")
    row = (
        fit(table, "likelihood normal\neffects fixed\nreference A\ndiagnose influence")
        .check("influence")
        .loc["3"]
    )
    assert (row["moves_most"], row["shift"]) == (
        "C vs B",
        pytest.approx(-(0.5 / 3) / (0.1 / 3**0.5), abs=0.25),
    )


@pytest.mark.slow
def test_a_loop_that_a_covariate_uses_up_cannot_be_split_and_a_lone_loop_is_one_test():
    table, plain = (
        contrasts("B,A,1,0.2,0", "C,B,1,0.2,0", "C,A,2.85,0.2,1"),
        "likelihood normal\neffects fixed\ndiagnose nodesplit",
    )
    assert "none can be split" in fit(table, plain, "reference A\nregress x").checks["nodesplit"].verdict
    assert "disagree. The splits amount to 1 different test." in fit(table, plain).checks["nodesplit"].verdict


@pytest.mark.slow
def test_a_study_with_no_events_holds_nothing_together():
    table = HEADER + "1,A,9,50\n1,B,12,50\n2,A,8,50\n2,B,14,50\n3,A,0,50\n3,C,0,50\n4,B,10,50\n4,C,20,50"
    assert (
        fit(table, "effects fixed\nreference A\ndiagnose influence", ess=200).check("influence").lost["4"]
        == "C"
    )


def test_a_uniform_prior_keeps_its_end_nearest_zero():
    for given, halved in (((0.001, 5), (0.001, 2.5005)), ((-4, 0), (-2, 0)), ((-2, 6), (-1, 3))):
        assert widened(Prior("uniform", given), 0.5).arguments == pytest.approx(halved)
