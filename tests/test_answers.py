"""Contrasts, predictions, ranks and doses. Most are checked on draws that are made up, so exactly."""

import json

import numpy as np
import pytest
from conftest import DOSES, fit, flagged, frame, problems, program, spec
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special, stats
from test_posterior import agrees

import mbdsl
from mbdsl.analysis import Fitted
from mbdsl.analysis.summaries import summarise
from mbdsl.emit import emit
from mbdsl.report.as_json import results_json

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
PAIR = "study,treatment,events,n,followup,age\n1,A,4,30,2,20\n1,B,11,28,2,20\n2,A,4,20,3,40\n2,B,9,28,3,40"


def made_up(table, statements, **draws):
    """A fixed-effect fit whose draws are given, as (draws, elements). Under a curve, d is worked out."""
    plan = program(table, "effects fixed", statements).plan
    draws = {name: np.array(values, float) for name, values in draws.items()}
    effects = plan.level.effects
    if "d" not in draws:
        draws["d"] = np.hstack(
            [effects.curve_at(agent, np.array(on.trialled), draws) for agent, on in effects.dosing.items()]
        )
    record = Fitted(plan, posterior=None)
    record.restore({"draws": draws})
    return mbdsl.Fit(record)


@pytest.fixture(scope="module")
def results():
    statements = "dose emax\nbetter higher\nbaseline pooled\npredict at 3, 30\npredict at 0.5 for b"
    return mbdsl.run(spec(statements), frame(DOSES))


@pytest.mark.slow
def test_predicted_doses_are_reported_and_marked(results):
    found = json.loads(results_json(results.record))["models"]["main"]
    assert list(found["predictions"]) == [
        "placebo",
        "a@1",
        "a@2",
        "a@3",
        "a@4",
        "a@30",
        "b@0.5",
        "b@5",
        "b@10",
        "b@20",
    ]
    assert found["extrapolated"] == ["a@30"]
    assert found["parameters"]["d[a@30]"]["ess_bulk"] >= 1000
    assert set(found["ranks"]) == set(found["predictions"]) - {"a@3", "a@30", "b@0.5"}
    assert found["doses"]["b"]["ED50"]["median"] == pytest.approx(
        found["parameters"]["ed50[b]"]["median"], rel=0.01
    )
    assert results["main"].predictions().extrapolated.sum() == 1


@pytest.mark.slow
def test_an_answer_is_the_same_alone_or_in_any_grid(results):
    found = results["main"]
    alone, among = (
        found.predictions(labels, new_study=True) for labels in (["a@5"], ["b@7", "a@1e3", "a@5.0"])
    )
    assert alone.loc["a@5"].equals(among.loc["a@5"])
    assert found.contrasts(["placebo", "a@3"])["mean"].item() == pytest.approx(
        found.parameters().loc["d[a@3]", "mean"]
    )


@pytest.mark.slow
def test_the_league_table_says_how_it_reads_and_is_antisymmetric(results):
    table = results["main"].league(scale="link", statistic="median", new_study=True)
    assert (table.index.name, table.columns.name) == ("log odds ratio of the row", "against the column")
    assert table.to_numpy() == pytest.approx(-table.to_numpy().T)
    assert table.loc["a@4", "placebo"] > 0
    text = results["main"].league()
    assert text.loc["a@1", "a@1"] == ""
    assert "a@30 (extrapolated)" in text.index


@pytest.mark.slow
def test_the_baseline_never_feeds_back(results):
    assert program(DOSES, "dose emax").content == emit(results["main"].record.plan).content


@pytest.mark.slow
@pytest.mark.usefixtures("each_route")
def test_the_pooled_baseline_matches_quadrature():
    arms = [(0, 30), (10, 100), (14, 90), (40, 150), (3, 60)]
    table = "study,treatment,events,n\n" + "".join(
        f"{i},A,{r},{n}\n{i},B,9,40\n" for i, (r, n) in enumerate(arms)
    )
    found = fit(
        table, "reference A\nbaseline pooled predictive\nprior baseline.mean ~ normal(-1, 2)", ess=5000
    )
    mean, sd = np.linspace(-7, 2, 451), np.arange(0.005, 5, 0.01)
    z, weight = np.polynomial.hermite_e.hermegauss(80)
    joint = np.outer(stats.norm.pdf(mean, -1, 2), stats.halfnorm.pdf(sd))
    p = special.expit(mean[:, None, None] + sd[:, None] * z)
    for r, n in arms:
        joint *= (p**r * (1 - p) ** (n - r)) @ weight
    agrees(found.parameters().loc["baseline.mean"], mean, joint.sum(axis=1))
    agrees(found.parameters().loc["baseline.sd"], sd, joint.sum(axis=0))
    new_study = np.average(p @ weight / weight.sum(), weights=joint)
    assert found.predictions().loc["A", "mean"] == pytest.approx(new_study, abs=0.005)


@pytest.mark.slow
def test_a_baseline_from_one_study_is_named():
    assert "baseline.sd" in flagged(
        fit(PAIR, "effects fixed\nreference A\nbaseline pooled\nwhere study == 1")
    )


@pytest.mark.parametrize(
    ("statements", "at", "expected"),
    [
        ("baseline 0.2", None, [0.2, 1 / 3]),
        ("baseline logit(0.2) on link scale", None, [0.2, 1 / 3]),
        ("link probit\nbaseline 0.5", None, [0.5, stats.norm.cdf(np.log(2))]),
        ("link cloglog\nbaseline 0.2\npredict with followup = 3", None, [0.2, 1 - 0.8**2]),
        ("link cloglog\nbaseline 0.2\npredict with followup = 3", {"followup": 6}, [1 - 0.8**2, 1 - 0.8**4]),
        (
            "link cloglog\nbaseline log(0.1) on link scale\npredict with followup = 3",
            None,
            -np.expm1([-0.3, -0.6]),
        ),
        ("link log\nbaseline 0.2", None, [0.2, 0.4]),
        ("link identity\nbaseline 0.2", None, [0.2, 0.2 + np.log(2)]),
        ("regress age\nbaseline 0.2\npredict with age = 35", None, [0.2, special.expit(np.log(0.5) + 0.5)]),
        (
            "regress baseline_risk centred at 0\nbaseline 0.2",
            None,
            [0.2, special.expit(np.log(0.5) + 0.1 * np.log(0.25))],
        ),
    ],
)
def test_predictions_by_hand(statements, at, expected):
    found = made_up(PAIR, f"reference A\n{statements}", d=[[np.log(2)]] * 2, beta_1=[[0.1]] * 2)
    assert found.predictions(at=at)["median"].tolist() == pytest.approx(list(expected))


def test_an_ordinal_prediction_is_for_each_cut_off():
    table = "study,treatment,n,a,b\n1,A,20,5,2\n1,B,20,4,9"
    statements = 'likelihood ordinal\ndata "" { counts = [a, b] }\nreference A\nbaseline 0.5'
    found = made_up(table, statements, d=[[1]] * 2, gap=[[0.4]] * 2).predictions()
    assert found["median"].to_dict() == pytest.approx(
        dict(
            zip(
                [("A", "a"), ("A", "b"), ("B", "a"), ("B", "b")],
                stats.norm.cdf([0, -0.4, 1, 0.6]),
                strict=True,
            )
        )
    )


def test_a_stated_distribution_gives_the_baseline():
    found = (
        made_up(PAIR, "reference A\nbaseline ~ beta(4, 16)", d=np.zeros((20_000, 1))).predictions().loc["A"]
    )
    assert [found["lower"], found["upper"]] == pytest.approx(stats.beta(4, 16).interval(0.95), abs=0.006)


def test_risk_ratio_difference_and_number_needed_to_treat():
    risks = np.linspace(0.05, 0.45, 41)
    answers = made_up(
        PAIR, "reference A\nbaseline 0.2\nbetter lower", d=special.logit(risks)[:, None] - special.logit(0.2)
    )
    found = answers.absolute_effects().loc["B", "A"][["median", "lower", "upper"]]
    assert found.loc["risk ratio"].tolist() == pytest.approx([1.25, 0.3, 2.2])
    assert found.loc["risk difference"].tolist() == pytest.approx([0.05, -0.14, 0.24])
    assert found.loc["NNT"].tolist() == pytest.approx([-20, 1 / 0.14, -1 / 0.24])


@pytest.mark.slow
@given(arrays(float, (5, 6), elements=st.sampled_from([-1, 0, 0.5, 2])))
def test_ranks_are_probabilities_whatever_the_ties(d):
    found = made_up(DOSES, "better lower", d=d)
    table, probabilities = found.ranks(), found.rank_probabilities().to_numpy()
    assert table.sucra.between(0, 1).all()
    assert table.sucra.sum() == pytest.approx(7 / 2)
    assert np.r_[probabilities.sum(axis=0), probabilities.sum(axis=1)] == pytest.approx(1)
    assert table.mean_rank.to_numpy() == pytest.approx(
        stats.rankdata(np.pad(d, ((0, 0), (1, 0))), axis=1).mean(axis=0)
    )


def test_effective_doses_are_in_the_datas_units():
    scale = "common_dose { a: 2, b: 10 }"
    sigmoid = made_up(DOSES, f"dose sigmoid_emax\n{scale}", emax=[[1, -2]], ed50=[[3, 0.5]], hill=[[1, 2]])
    assert sigmoid.effective_doses()["median"].tolist() == pytest.approx([6, 54, 5, 15])
    assert sigmoid.effective_doses().extrapolated.tolist() == [True, True, False, False]
    within = sigmoid.effective_doses("a", percents=[50], within_trials=True)
    assert within["median"].item() == pytest.approx(1.5)  # Half of 4 / (6 + 4) is reached at 1.5.
    rising = made_up(DOSES, "dose exponential", emax=[[1, 1]], rate=[[0.5, 2]]).effective_doses("a")
    assert rising["median"].tolist() == pytest.approx(2 * np.log([2, 10]))
    straight = made_up(DOSES, "dose loglinear", slope=[[1, 1]]).effective_doses("a").iloc[0]
    assert (straight["median"], straight["of"]) == (
        pytest.approx(5**0.5 - 1),
        "largest effect in the trialled range",
    )


def test_target_and_equivalent_doses_with_the_chance_that_there_is_none():
    emax = np.column_stack([np.linspace(0.505, 2.495, 200), np.full(200, 2)])
    found = made_up(DOSES, "dose emax", emax=emax, ed50=np.tile([2, 10], (200, 1)))
    target = found.target_doses(np.e)  # an odds ratio, so 1 on the link scale
    assert target.loc["b", "median"] == pytest.approx(10)
    # At 10 times its top dose of 4, a reaches the target only if its Emax is 1.05 or more.
    assert target.loc["a", ["p_none", "p_above_trialled", "searched_to"]].tolist() == [0.275, 0.225, 40]
    further = found.target_doses(np.e, up_to=1000)
    assert further.loc["a", ["p_none", "p_above_trialled", "upper"]].tolist() == [0.25, 0.25, np.inf]
    assert target.loc["a", "median"] == pytest.approx(2 / (1.505 - 1))
    assert found.equivalent_doses("b@10").equals(found.target_doses(1, scale="link"))
    assert found.target_doses(0.5).p_none.tolist() == [1, 1]


def test_the_lowest_dose_is_found_on_a_curve_that_turns():
    found = made_up(DOSES, "dose polynomial(2)", b1=[[4, 4]], b2=[[-1, -1]])
    assert found.target_doses(3, "a", scale="link")["median"].item() == pytest.approx(1)
    assert found.target_doses(5, "a", scale="link").p_none.item() == 1


def test_a_jump_at_dose_zero_makes_low_doses_extrapolations():
    jump = made_up(DOSES, "dose linear_intercept", intercept=[[1, 1]] * 2, slope=[[1, 1]] * 2)
    assert jump.contrasts(["placebo", "b@1", "b@7"]).extrapolated.tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda f: f.ranks(), "add 'better higher'"),
        (lambda f: f.predictions(), "has no baseline"),
        (lambda f: f.effective_doses(), "has no dose curve"),
        (lambda f: f.contrasts(["placebo", "a@3"]), "only the trialled doses are known: 1, 2 and 4"),
        (lambda f: f.contrasts(["placebo", "a"]), "give its dose"),
        (lambda f: f.contrasts(at={"age": 3}), "unknown covariate 'age'"),
        (lambda f: f.league(scale="odds"), "unknown scale 'odds'"),
    ],
)
def test_a_question_that_the_model_cannot_answer_is_refused(ask, cause):
    assert cause in problems(lambda: ask(made_up(DOSES, "", d=np.zeros((2, 6)))))


def test_doses_are_not_sought_in_the_pole_of_a_curve():
    found = made_up(DOSES, "dose fractional(0, 1)", b1=[[1, 1]] * 2, b2=[[0, 0]] * 2).effective_doses("b")
    assert found["median"].tolist() == pytest.approx([5, 20**0.9])


def test_a_baseline_beyond_the_studies_risks_is_an_extrapolation():
    for risk, beyond in ((0.17, False), (0.9, True)):
        found = made_up(
            PAIR, f"reference A\nregress baseline_risk\nbaseline {risk}", d=[[1]] * 2, beta_1=[[0.1]] * 2
        )
        assert found.predictions().extrapolated.all() == beyond
    assert "from 'baseline'" in problems(lambda: found.predictions(at={"baseline_risk": -2}))


@pytest.mark.slow
def test_a_pooled_ordinal_baseline_holds_at_the_cut_off_that_the_reference_reports():
    rows = [
        f"{i},P,400,,20,4\n{i},A,400,,200,90\n{i + 9},A,400,290,200,90\n{i + 9},B,400,300,220,100"
        for i in range(4)
    ]
    statements = (
        'likelihood ordinal\ndata "" { at_least = [a, b, c] }\neffects fixed\nreference P\nbaseline pooled'
    )
    found = fit("\n".join(["study,treatment,n,a,b,c", *rows]), statements).predictions()
    assert found.loc[[("P", "b"), ("A", "b")], "median"].tolist() == pytest.approx([0.05, 0.5], abs=0.03)


@pytest.mark.parametrize("size", [2, 41, 1000])
def test_summaries_have_numpys_quantiles(size):
    draws = np.random.default_rng(size).lognormal(size=(size, 3))
    draws[0, 2] = np.nan
    found = [[row[name] for name in ("median", "lower", "upper")] for row in summarise(draws)]
    np.testing.assert_allclose(found, np.quantile(draws, [0.5, 0.025, 0.975], axis=0).T, rtol=1e-12)
