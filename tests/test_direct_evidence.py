"""Each trial's own result, the pairwise meta-analyses, and the table of studies."""

import json
import math

import numpy as np
import pytest
from conftest import DOSES, ROOT, command, fit, frame, problems, program, spec
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import mbdsl
from mbdsl.analysis.direct.pairs import Pairs
from mbdsl.analysis.direct.pooling import chi_squared_tail, pool, t_limit
from mbdsl.analysis.direct.results import pairwise, trial_results

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
COUNTS = "study,treatment,events,n\n"
SMOKING = (ROOT / "examples/smoking/smoking.csv").read_text(encoding="utf-8")
# Made-up trials.
MEANS = """study,treatment,mean,sd,n
s1,A,0.0,2.0,40
s1,B,1.1,2.2,42
s2,A,0.3,1.8,120
s2,B,0.5,1.9,118
s2,C,1.4,2.1,60
s3,A,-0.2,2.5,25
s3,B,1.9,2.4,27
s7,A,0.2,2.0,64
s7,B,0.1,2.0,66
"""
DESCRIBED = """study,treatment,events,n,age,setting,rob,secret
s1,A,10,100,50,ward,Low,x
s1,B,40,300,54,ward,Low,x
s2,A,12,90,NR,clinic,High,x
s2,B,22,95,,clinic,,x
s3,A,9,80,61,ward,Some concerns,x
s3,B,15,80,61,ward,Some concerns,x
s3,C,19,80,61,ward,Some concerns,x
s4,B,20,110,70,,NA,x
s4,C,28,110,70,,NA,x
"""


def pairs_of(table, *lines):
    plan = program(table, "reference A", *lines).plan
    return Pairs(plan, plan.typical)


def own(table, *lines):
    return list(trial_results(pairs_of(table, *lines)))


def pooled(table, *lines):
    return list(pairwise(pairs_of(table, *lines), None))


@pytest.mark.parametrize(
    ("table", "lines", "estimate", "variance"),
    [
        (COUNTS + "s,A,10,50\ns,B,20,60", "", math.log(2), 1 / 10 + 1 / 40 + 1 / 20 + 1 / 40),
        (COUNTS + "s,A,10,50\ns,B,20,60", "link log", math.log(5 / 3), 1 / 10 - 1 / 50 + 1 / 20 - 1 / 60),
        (COUNTS + "s,A,10,50\ns,B,30,60", "link identity", 0.3, 0.16 / 50 + 0.25 / 60),
        (COUNTS + "s,A,0,50\ns,B,3,50", "", math.log(3.5 / 47.5 * 101), 2 + 1 / 50.5 + 1 / 3.5 + 1 / 47.5),
        # Two arms of one treatment are added up.
        (COUNTS + "s,A,10,50\ns,B,8,25\ns,B,12,35", "", math.log(2), 1 / 10 + 1 / 40 + 1 / 20 + 1 / 40),
        ("study,treatment,events,exposure\ns,A,8,100\ns,B,6,25", "likelihood poisson", math.log(3), 7 / 24),
        ("study,treatment,mean,se\ns,A,2,0.3\ns,B,5,0.4", "likelihood normal", 3, 0.25),
        ("study,treatment,mean,se\ns,A,2,0.2\ns,B,4,0.8", "likelihood normal\nlink log", math.log(2), 0.05),
    ],
)
def test_a_trials_result_has_its_closed_form(table, lines, estimate, variance):
    (row,) = own(table, lines)
    assert (row["estimate"], row["se"] ** 2) == pytest.approx((estimate, variance), rel=1e-5)
    assert row["corrected"] == (",0,50" in table)
    (alone,) = pooled(table, lines)
    assert alone["random_upper"] == alone["common_upper"] == row["estimate_upper"]
    assert alone["tau"] is alone["i_squared"] is None


def test_empty_trials_give_no_ratio_but_a_risk_difference_of_zero():
    table = COUNTS + "s,A,0,40\ns,B,0,400\nt,A,10,50\nt,B,20,60"
    assert [row["estimate"] for row in own(table)] == [None, pytest.approx(math.log(2))]
    assert [(row["trials"], row["empty_trials"]) for row in pooled(table)] == [(1, 1)]
    empty, _ = own(table, "link identity", "prior mu ~ normal(0, 1)")
    assert empty["estimate"] == pytest.approx(0, abs=1e-9)
    assert empty["se"] > 0.01


def test_three_arm_contrasts_give_every_pair_its_own_variance():
    rows = own("study,treatment,diff,se\ns,A,,0.05\ns,B,1,0.3\ns,C,3,0.2", "likelihood normal")
    assert [row["estimate"] for row in rows] == pytest.approx([1, 3, 2])
    assert [row["se"] ** 2 for row in rows] == pytest.approx([0.09, 0.04, 0.09 + 0.04 - 2 * 0.0025])


def test_an_ordinal_trial_uses_all_its_cut_offs():
    """With the true gap, counts that are exactly proportional odds give the true effect."""
    rows = ["study,treatment,n,some,much", "s,A,1000,500,200", "s,B,1000,800,500"]
    model = mbdsl.parse('data "t" { at_least = [some, much] }\nlikelihood ordinal\nlink logit\neffects fixed')
    plan = mbdsl.compile(model, frame("\n".join(rows)))["main"].plan
    (row,) = trial_results(Pairs(plan, {"gap": np.array([[math.log(4)]])}))
    assert row["estimate"] == pytest.approx(math.log(4))
    assert row["se"] ** 2 < 1 / 500 + 1 / 500 + 1 / 800 + 1 / 200  # which one cut-off alone would give


def test_normal_data_agree_with_metafor():
    """rma of metafor 4.8.0, with the methods EE and REML."""
    row = pooled(MEANS, "likelihood normal")[0]
    errors = [(row["common_upper"] - row["common"]) / 1.959964]
    errors.append(pool(pairs_of(MEANS, "likelihood normal"), random=True).variance[0] ** 0.5)
    assert [row["common"], row["random"], *errors] == pytest.approx(
        [0.3810194, 0.6879311, 0.1759797, 0.443416]
    )
    assert [row[name] for name in ("tau", "q", "p", "i_squared")] == pytest.approx(
        [0.7731049, 11.227621, 0.01055662, 0.7328018]
    )


@pytest.mark.parametrize("means", [(0, 1, 5), (1, 1.01, 1.02), (0, 3)])
def test_equally_precise_trials_have_the_t_interval_but_none_narrower_than_their_errors_allow(means):
    rows = [f"s{i},A,0,0.3\ns{i},B,{mean},0.4" for i, mean in enumerate(means)]
    (row,) = pooled("study,treatment,mean,se\n" + "\n".join(rows), "likelihood normal")
    se = max(np.std(means, ddof=1), 0.5) / len(means) ** 0.5
    expected = stats.t.interval(0.95, len(means) - 1, np.mean(means), se)
    assert (row["random_lower"], row["random_upper"]) == pytest.approx(expected, rel=1e-5)


def pairwise_coverage(comparisons, trials, tau=0.5):
    """The share of simulated binary comparisons whose random-effects interval holds the true value, 0."""
    rng, rows = np.random.default_rng(1), []
    for c in range(comparisons):
        for s, n in enumerate(rng.integers(30, 151, trials)):
            risks = special.expit(special.logit(0.3) + rng.normal(0, tau / 2**0.5, 2))
            rows += [
                f"{c}-{s},{name},{rng.binomial(n, p)},{n}"
                for name, p in zip(("A", f"T{c}"), risks, strict=True)
            ]
    return np.mean(
        [row["random_lower"] < 0 < row["random_upper"] for row in pooled(COUNTS + "\n".join(rows))]
    )


def test_three_heterogeneous_trials_give_an_interval_that_covers():
    assert pairwise_coverage(300, 3) > 0.94


@given(st.integers(1, 20_000))
def test_the_limit_of_t_is_scipys(freedom):
    assert t_limit(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-6)


def test_common_comparators_are_judged_against_the_same_results():
    """With an empty cell, two arms of one treatment, and two arms without events."""
    table = COUNTS + (
        "s,A,0,40\ns,B,6,42\nt,A,9,80\nt,C,7,40\nt,C,12,45\nu,B,20,90\nu,C,25,90\nv,A,0,30\nv,B,0,30\nv,C,4,30"
    )
    found = fit(table, "effects fixed", "reference A", "diagnose common_comparator")
    own = {(r["study"], r["treatment"], r["versus"]): r for r in found.record.trial_results}
    rows = [row for row in found.checks["common_comparator"].rows if row["comparator"] == "A"]
    assert [row["study"] for row in rows] == ["s", "t", "u", "v", "v"]
    for row in rows:
        assert row["trial"]["upper"] == own[row["study"], row["treatment"], row["versus"]]["estimate_upper"]
    assert rows[0]["trial"]["median"] == pytest.approx(math.log(6.5 / 36.5 / (0.5 / 40.5)))


def test_counts_agree_with_logistic_regression():
    """R's glm with a term for each trial, and its Pearson statistic. One of these trials has an empty
    cell."""
    plan = program(SMOKING, 'reference "No contact"').plan
    (row,) = (row for row in pairwise(Pairs(plan, {}), None) if row["trials"] == 15)
    se = (row["common_upper"] - row["common"]) / 1.959964
    assert (row["common"], se, row["q"]) == pytest.approx((0.777262, 0.0592536, 203.25466))
    assert not row["corrected"]


def test_a_risk_ratio_settles_where_trials_disagree_at_the_limit_of_the_risk():
    """The value is the maximum of the likelihood, found by SciPy's SLSQP with every risk at most 1."""
    (row,) = pooled(
        COUNTS + "s,A,45,45\ns,B,3,7\nt,A,12,71\nt,B,136,144", "link log", "prior mu ~ normal(0, 1)"
    )
    assert row["common"] == pytest.approx(0.62627, abs=1e-4)


def test_a_treatment_with_no_events_at_all_is_marked_as_corrected():
    (row,) = pooled(COUNTS + "s,A,4,50\ns,B,0,50\nt,A,4,50\nt,B,0,50")
    assert row["corrected"]
    assert row["common"] == pytest.approx(math.log(0.5 / 50.5 / (4.5 / 46.5)))


def test_rare_events_in_unequal_arms_are_pooled_without_bias():
    """Simulated null trials, where adding 0.5 to empty cells makes the larger arm look the safer."""
    rng = np.random.default_rng(0)
    rows = [
        f"{c}-{s},{name},{rng.binomial(n, 0.02)},{n}"
        for c in range(150)
        for s in range(8)
        for name, n in (("A", 60), (f"T{c}", 180))
    ]
    pairs = pairs_of(COUNTS + "\n".join(rows))
    weight = pairs.informative / pairs.own.variance
    assert weight @ pairs.own.estimate / weight.sum() < -0.15
    assert abs(np.median(pool(pairs, random=True).estimate)) < 0.08


ARM = st.integers(1, 60).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


@settings(max_examples=40)
@given(st.lists(st.tuples(ARM, ARM), min_size=1, max_size=5), st.sampled_from(["logit", "probit", "cloglog"]))
def test_swapping_the_treatments_changes_only_the_sign(trials, link):
    def table(first, second):
        arms = [((5, 20), (9, 20)), *trials]
        return COUNTS + "\n".join(
            f"s{i},{name},{events},{n}"
            for i, both in enumerate(arms)
            for name, (events, n) in zip((first, second), both, strict=True)
        )

    (one,), (other,) = pooled(table("A", "B"), f"link {link}"), pooled(table("B", "A"), f"link {link}")
    assert (one["common"], one["random"]) == pytest.approx((-other["common"], -other["random"]), abs=1e-3)
    assert (one["tau"], one["q"]) == pytest.approx((other["tau"], other["q"]), abs=1e-3)


@given(st.floats(0, 3000), st.integers(1, 2000))
def test_the_chi_squared_tail_is_scipys(q, freedom):
    assert chi_squared_tail(q, freedom) == pytest.approx(stats.chi2.sf(q, freedom), abs=1e-9)


def test_a_down_weighted_study_keeps_its_own_result():
    weighted = fit(DESCRIBED, "effects fixed", 'weight 0.1 where study == "s1"', ess=200)
    plain = fit(DESCRIBED, "effects fixed", ess=200)
    assert weighted.record.studies == plain.record.studies
    assert weighted.trial_results()["se"].tolist() == pytest.approx(plain.trial_results()["se"].tolist())


def test_each_dose_is_compared_unless_the_doses_are_lumped():
    split, lumped = (fit(DOSES, "effects fixed", f"dose {form}", ess=200) for form in ("linear", "lumped"))
    assert len(split.pairwise()) == len(split.record.plan.trials.comparisons)
    row = lumped.trial_results(scale="natural").loc["a", "placebo", "s1"]
    assert row["estimate"] == pytest.approx(53 / 148 / (10 / 90))
    whole = split.contrasts().loc["a@4", "placebo"]
    assert split.pairwise().loc[("a@4", "placebo"), "network_upper"] == whole["upper"]


@pytest.fixture(scope="module")
def described():
    return mbdsl.run(
        spec("reference A", "describe age, setting", "risk_of_bias rob"), frame(DESCRIBED), ess=200
    )


def test_the_table_of_studies(described):
    first, second, _, last = described["main"].record.studies
    assert first == {
        "study": "s1",
        "arms": ["A: 10/100", "B: 40/300"],
        "patients": 400,
        "age": 53,
        "setting": "ward",
        "rob": "Low",
        "used": True,
    }
    assert (second["age"], second["rob"], last["setting"], last["rob"]) == (None, "High", None, None)


def test_covariates_by_comparison(described):
    table = described["main"].covariates()
    columns = ["studies", "reporting", "mean", "least", "most"]
    assert table.loc["age", columns].iloc[0].tolist() == [3, 2, 57, 53, 61]
    assert table.loc["age", columns].iloc[-1].tolist() == pytest.approx([4, 3, 184 / 3, 53, 70])
    assert table.loc["rob", "level"].iloc[:3].tolist() == ["Low", "Some concerns", "High"]


def test_describing_the_studies_changes_no_estimate(described):
    assert fit(DESCRIBED, "reference A", ess=200).record.summaries == described["main"].record.summaries


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("", "", "describe agee", "has no column 'agee'"),
        ("", "", "describe study", "the table of studies always shows the study"),
        ("", "", 'describe age, "setting"', "write the column without quotes"),
        ("", "", "describe mean age", "in `backticks` if it has spaces"),
        ("", "", "risk of bias rob", "write risk_of_bias, as one word"),
        ("300,54", "300,54 (8)", "describe age", "study s1: age"),
        ("54,ward,Low", "54,ward,High", "risk_of_bias rob", "rob is 'High' here, but 'Low' in row 1"),
        ("clinic,High", "clinic,low", "risk_of_bias rob", "values of rob"),
    ],
)
def test_mistakes_in_described_columns(old, new, line, message):
    assert message in problems(lambda: program(DESCRIBED.replace(old, new), line))


def test_cochranes_signs_are_judgements_and_not_blanks():
    table = DESCRIBED.replace("Low", "+").replace("High", "-").replace("Some concerns", "?")
    assert program(table, "risk_of_bias rob").plan.characteristics.risk_of_bias.levels == ("+", "?", "-")


@pytest.mark.slow
def test_the_evidence_is_saved_and_can_be_run_again(described, tmp_path):
    described.save(tmp_path / "out")
    before, opened = described["main"], mbdsl.open(tmp_path / "out")["main"]
    again = json.loads(command("run", tmp_path / "out/spec.mbn", "--json").stdout)["models"]["main"]
    for name in ("studies", "covariates", "trial_results", "pairwise"):
        assert getattr(opened, name)().equals(getattr(before, name)())
        assert again[name] == getattr(before.record, name)
        assert (tmp_path / f"out/tables/main.{name}.csv").exists()
    assert opened.plot.bubbles("setting").axes
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "57.0 (53.0 to 61.0), NR (1)" in page
    assert "results by age" in page
    assert "secret" not in next((tmp_path / "out/data").iterdir()).read_text(encoding="utf-8")
    assert "Pairwise meta-analyses" in command("run", tmp_path / "out/spec.mbn", "--detail").stdout


def test_the_forest_plot_has_every_trial_once():
    found = fit(SMOKING, ess=200)
    texts = [text.get_text() for text in found.plot.trials().axes[0].texts]
    assert texts.count("Cottraux et al. 1983") == 3
    assert texts.count("Network") == 6
    assert "no page 2" in problems(lambda: found.plot.trials(page=2))
    assert "no covariate to draw" in problems(found.plot.bubbles)


def test_a_bubble_plots_line_is_the_models_own():
    found = fit(
        DESCRIBED.replace("NR", "58").replace("95,,", "95,58,"), "reference A", "regress age", ess=200
    )
    (axes,) = found.plot.bubbles("age", ["A", "B"]).axes
    assert axes.collections[0].get_offsets()[:, 0].tolist() == [53, 58, 61]
    x, y = axes.lines[-1].get_data()
    expected = found.contrasts(["A", "B"], scale="natural", at={"age": x[0]})["median"].item()
    assert y[0] == pytest.approx(expected, rel=1e-4)
