"""Contributions, the funnel and thresholds."""

import json
from dataclasses import replace

import numpy as np
import pytest
from conftest import DOSES, ROOT, command, fit, frame, program, spec
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import mbdsl
from mbdsl.analysis.direct.pairs import Pairs
from mbdsl.diagnostics.contributions import shares
from mbdsl.diagnostics.funnel import funnel
from mbdsl.diagnostics.thresholds import smallest

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
COUNTS = "study,treatment,events,n\n"
SMOKING = (ROOT / "examples/smoking/smoking.csv").read_text(encoding="utf-8")
# Made-up trials, of two, three and four arms.
MEANS = """study,treatment,mean,sd,n,rob,age,class
s1,A,0.0,2.0,40,low,50,a
s1,B,1.1,2.2,42,low,50,b
s2,A,0.3,1.8,120,high,61,a
s2,B,0.5,1.9,118,high,61,b
s2,C,1.4,2.1,60,high,61,b
s3,A,-0.2,2.5,25,low,44,a
s3,B,1.9,2.4,27,low,44,b
s4,B,0.8,2.0,75,,58,b
s4,D,1.5,2.0,80,,58,b
s5,A,0.1,1.5,55,low,52,a
s5,C,0.9,1.7,50,low,52,b
s5,D,1.8,1.6,30,low,52,b
s5,E,0.4,1.9,90,low,52,e
s6,C,1.0,2.3,200,high,66,b
s6,E,0.6,2.1,190,high,66,e
s7,A,0.2,2.0,64,low,70,a
s7,B,0.1,2.0,66,low,70,b
"""
NORMAL, FIXED = "likelihood normal\nreference A", "effects fixed"
KNOWN_TAU = "prior tau ~ uniform(0.499999, 0.500001)"


def contributions(table, *lines):
    rows = fit(table, *lines, "diagnose contributions", ess=200).checks["contributions"].rows
    return {(row["treatment"], row["versus"]): row for row in rows}


# netcontrib(method = "randomwalk") of netmeta 3.2.0, with a common effect and with tau.preset = 0.5. The
# columns
# are AB, AC, AD, AE, BC, BD, CD, CE and DE.
NETMETA = {
    FIXED: {
        ("B", "A"): [0.79212, 0.04450, 0.02870, 0.01846, 0.04634, 0.04531, 0.00611, 0.00796, 0.01050],
        ("E", "B"): [0.24714, 0.08261, 0.00130, 0.16322, 0.11021, 0.09190, 0.01760, 0.21042, 0.07560],
        ("D", "C"): [0.06880, 0.12113, 0.08143, 0.02910, 0.08924, 0.15804, 0.19309, 0.14414, 0.11504],
    },
    KNOWN_TAU: {
        ("B", "A"): [0.78051, 0.05082, 0.03249, 0.01536, 0.04996, 0.04872, 0.00678, 0.00592, 0.00945],
        ("E", "B"): [0.22544, 0.07486, 0.00786, 0.14272, 0.11676, 0.10728, 0.01833, 0.20995, 0.09680],
        ("D", "C"): [0.04985, 0.12005, 0.08476, 0.01457, 0.09317, 0.14302, 0.26180, 0.12367, 0.10910],
    },
}


@pytest.mark.parametrize("effects", NETMETA)
def test_contributions_agree_with_netmeta(effects):
    rows = contributions(MEANS, NORMAL, effects, "risk_of_bias rob")
    for pair, expected in NETMETA[effects].items():
        assert list(rows[pair]["comparison"].values()) == pytest.approx(expected, abs=6e-6)
    for row in rows.values():
        study = row["study"]
        assert sum(study.values()) == pytest.approx(1)
        high = study["s2"] + study["s6"]
        expected = {"low": 1 - high - study["s4"], "high": high, "not reported": study["s4"]}
        assert row["risk_of_bias"] == pytest.approx(expected, abs=1e-7)


def test_a_chain_shares_equally_and_a_comparison_by_weight():
    table = "study,treatment,mean,se\na,A,0,1\na,B,1,1\nb,A,0,0.5\nb,B,1,0.5\nc,B,0,3\nc,C,1,3"
    row = contributions(table, NORMAL, FIXED)["C", "A"]
    assert row["direct"] == 0
    assert row["study"] == pytest.approx({"a": 0.1, "b": 0.4, "c": 0.5})
    weighted = contributions(table, NORMAL, FIXED, 'weight 0.25 where study == "b"')["C", "A"]
    assert weighted["study"] == pytest.approx({"a": 0.25, "b": 0.25, "c": 0.5})


def test_a_trial_with_no_events_contributes_nothing():
    rows = contributions(COUNTS + "a,A,5,50\na,B,9,50\nb,A,0,50\nb,B,0,50\nc,B,7,50\nc,C,9,50", FIXED)
    assert {row["study"]["b"] for row in rows.values()} == {0}


@given(st.lists(st.floats(0.01, 100), min_size=10, max_size=10))
def test_shares_are_those_of_every_path_taken_one_by_one(weights):
    edges, weights = np.transpose(np.triu_indices(5, 1)), np.array(weights)
    incidence = np.eye(5)[edges[:, 0]] - np.eye(5)[edges[:, 1]]
    potential = np.linalg.pinv(incidence.T * weights @ incidence, rtol=1e-9) @ [1, 0, 0, 0, -1]
    flow, expected = weights * (incidence @ potential), np.zeros(10)

    def walk(node, path, chance):
        if node == 4:
            expected[path] += chance / len(path)
        out = flow * incidence[:, node]
        for edge in np.flatnonzero(out > 1e-12):
            walk(edges[edge].sum() - node, [*path, edge], chance * out[edge] / out[out > 1e-12].sum())

    walk(0, [], 1)
    assert shares(edges, weights, potential, 0, 4) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("table", "lines", "word", "reason"),
    [
        (DOSES, "dose linear", "contributions", "a dose-response curve"),
        (MEANS, f"{NORMAL}\nregress age", "contributions", "the slope of a covariate"),
        (MEANS, f"{NORMAL}\ncommon d within class", "contributions", "common or fixed"),
        (MEANS, f"{NORMAL}\nconsistency unrelated", "thresholds", "assumes no consistency"),
        (MEANS, NORMAL, "thresholds", "Add 'better higher'"),
        (DOSES, "", "funnel", "two or more trials"),
    ],
)
def test_a_check_says_why_it_does_not_apply(table, lines, word, reason):
    check = fit(table, FIXED, lines, f"diagnose {word}", ess=200).checks[word]
    assert reason in check.verdict
    assert not check.rows


def lead(found, best, rival):
    effects = found.record.estimates.effects(found.record.estimates.treatments([best, rival])).mean(axis=0)
    return effects[0] - effects[1]


def moved(data, row, move, tau):
    """A study's arm moves alone. A comparison's two arms move apart in each trial, about their weighted
    mean."""
    data = data.copy()
    for study, arms in data.groupby("study"):
        rising, falling = (arms.index[arms.treatment == row[side]] for side in ("treatment", "versus"))
        if study == row["study"]:
            data.loc[rising, "mean"] += move
        elif row["by"] == "comparison" and len(rising) and len(falling):
            variance = arms.sd**2 / arms.n + tau**2 / 2
            share = variance[rising].item() / (variance[rising].item() + variance[falling].item())
            data.loc[rising, "mean"] += move * share
            data.loc[falling, "mean"] -= move * (1 - share)
    return data


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lines", "tau"),
    [
        (f"{FIXED}\nbetter higher", 0),
        (f"{KNOWN_TAU}\nbetter lower", 0.5),
        (f"{FIXED}\nbetter higher\nbias where age < 55", 0),
        (f"{FIXED}\nbetter lower\nregress age\npredict with age = 68\nprior d ~ normal(0, 0.5)", 0),
        (f"{FIXED}\nbetter higher\nexchangeable d within class\nprior d.sd ~ uniform(0.29999, 0.30001)", 0),
    ],
)
def test_moving_the_data_by_a_threshold_brings_the_rival_level(lines, tau):
    def refit(data, *more):
        return mbdsl.run(spec(NORMAL, lines, *more), data, ess=8000)["main"]

    whole = refit(frame(MEANS), "diagnose thresholds")
    check = whole.checks["thresholds"]
    (best,) = check.facts["best"]
    for by in ("study", "comparison"):
        for row in sorted((row for row in check.rows if row["by"] == by), key=smallest)[:3]:
            size, side = smallest(row)
            rival, after = (
                row[f"best_after_{side}"],
                moved(frame(MEANS), row, size if side == "rise" else -size, tau),
            )
            assert lead(refit(after), best, rival) == pytest.approx(0, abs=0.025)
            assert abs(lead(whole, best, rival)) > 0.1


def test_thresholds_of_a_chain_are_the_gaps_between_the_effects():
    table = "study,treatment,mean,se\na,A,0,0.01\na,B,1,0.01\nb,B,0,0.3\nb,C,0.4,0.3"
    rows = fit(table, NORMAL, FIXED, "better higher", "diagnose thresholds", ess=8000).check("thresholds")
    rows = rows.loc["comparison"]
    assert rows["fall"].tolist() == pytest.approx([1.4, 0.4], abs=0.03)
    assert rows["best_after_fall"].tolist() == ["A", "B"]
    assert rows["rise"].isna().all()
    assert rows["sensitive"].tolist() == [False, True]


def test_a_threshold_holds_for_counts():
    def table(events):
        return (
            COUNTS
            + f"a,A,200,1000\na,B,300,1000\nb,A,190,1000\nb,C,{events},1000\nc,B,310,1000\nc,C,330,1000"
        )

    lines = FIXED, "reference A", "better higher", "diagnose thresholds"
    whole = fit(table(320), *lines, ess=8000)
    fall = whole.check("thresholds").loc[("study", "b"), "fall"].item()
    after = fit(table(round(1000 * special.expit(special.logit(0.32) - fall))), *lines, ess=8000)
    assert abs(lead(after, "C", "B")) < 0.1 * lead(whole, "C", "B")


def test_the_reference_changes_no_share_and_no_threshold():
    def found(reference):
        lines = f"likelihood normal\nreference {reference}\nbetter higher\ndiagnose contributions, thresholds"
        checks = fit(MEANS, FIXED, lines, ess=4000).checks
        return (
            {
                frozenset((r["treatment"], r["versus"])): r["study"]["s5"]
                for r in checks["contributions"].rows
            },
            sorted(smallest(row)[0] for row in checks["thresholds"].rows)[:10],
        )

    (one_shares, one_thresholds), (other_shares, other_thresholds) = found("A"), found("E")
    assert one_shares == pytest.approx(other_shares, abs=1e-7)
    assert one_thresholds == pytest.approx(other_thresholds, rel=0.05)


def test_a_trial_of_one_treatment_has_no_threshold():
    table = COUNTS + "a,A,5,50\na,B,12,50\nb,B,7,50\nb,B,9,50"
    rows = fit(table, FIXED, "better higher", "diagnose thresholds", ess=200).checks["thresholds"].rows
    assert [row["study"] for row in rows] == [None, "a"]


def funnel_of(table, *lines):
    return funnel(Pairs(program(table, *lines).plan, {}))


def test_one_comparison_of_normal_data_gives_eggers_test():
    se = np.linspace(0.1, 0.6, 12)
    y = 1 + 0.5 * se + 0.6 * se * np.random.default_rng(0).standard_normal(12)
    rows = [
        f"s{i},A,0,{s / 2**0.5}\ns{i},B,{m},{s / 2**0.5}" for i, (m, s) in enumerate(zip(y, se, strict=True))
    ]
    facts = funnel_of("study,treatment,mean,se\n" + "\n".join(rows), NORMAL).facts
    egger = stats.linregress(1 / se, y / se)
    assert facts["slope"] == pytest.approx(egger.intercept)
    assert facts["p"] == pytest.approx(2 * stats.t.sf(abs(egger.intercept) / egger.intercept_stderr, 10))


def test_the_funnel_is_the_same_whatever_the_names_and_the_reference():
    renamed = SMOKING.replace("No contact", "Z").replace("Group counselling", "Y").replace("Self-help", "A")
    one, other = funnel_of(SMOKING, 'reference "No contact"'), funnel_of(renamed, "reference Y")
    assert one.facts == pytest.approx(other.facts, rel=1e-5)
    assert sorted(row["residual"] for row in one.rows) == pytest.approx(
        sorted(row["residual"] for row in other.rows), abs=1e-5
    )


def sponsored_trials():
    """Made-up trials. The new drug is the worse in one comparison, and small trials flatter it in both."""
    se, noise = np.linspace(0.1, 0.6, 8), np.array([1, -1, -1, 1, 1, -1, -1, 1]) / 20
    rows = [
        f"{old}{i},{old},0,{s / 2**0.5}\n{old}{i},M,{effect + 2 * s + e},{s / 2**0.5}"
        for old, effect in (("A", 2), ("Z", -3))
        for i, (s, e) in enumerate(zip(se, noise, strict=True))
    ]
    return "study,treatment,mean,se\n" + "\n".join(rows)


def test_a_chronology_finds_a_bias_towards_the_newer_that_the_pooled_effects_hide():
    table = sponsored_trials()
    assert funnel_of(table, NORMAL).facts["p"] > 0.5
    check = funnel_of(table, NORMAL, "chronology A, Z, M", "better higher")
    assert check.facts["slope"] == pytest.approx(2, abs=0.2)
    assert "favour the newer treatment" in check.verdict
    assert {row["treatment"] for row in check.rows} == {"M"}
    assert "favour the older" in funnel_of(table, NORMAL, "chronology A, Z, M", "better lower").verdict
    backwards = funnel_of(table, "likelihood normal", "reference Z", "chronology M, A, Z")
    assert backwards.facts["slope"] == pytest.approx(-check.facts["slope"])


def test_a_chronology_leaves_out_what_it_does_not_order_and_is_saved(tmp_path):
    lines = NORMAL, FIXED, "chronology Z, M", "diagnose funnel"
    fit(sponsored_trials(), *lines).save(tmp_path / "out")
    opened = mbdsl.open(tmp_path / "out")["main"]
    assert {row["versus"] for row in opened.checks["funnel"].rows} == {"Z"}
    assert "newer treatment against the older" in opened.plot.funnel().caption
    assert "chronology Z, M" in (tmp_path / "out/spec.mbn").read_text(encoding="utf-8")
    with pytest.raises(mbdsl.InputError, match="no model has a treatment 'Q'"):
        fit(sponsored_trials(), NORMAL, "chronology A, Q")


def test_too_few_trials_give_a_funnel_but_no_test():
    check = funnel_of(MEANS, NORMAL)
    assert "needs 10" in check.verdict
    assert check.rows
    assert "p" not in check.facts


def funnel_alarms(datasets, trials=40, risk=0.15, effect=-1, tau=0.7, ratio=1, bias=0, seed=1):
    """The share of simulated networks in which the test fires. One trial in ten has three arms, and the first
    arm has no random effect, which is the hard case. With `bias`, small trials exaggerate."""
    rng, fired = np.random.default_rng(seed), []
    for dataset in range(datasets):
        if not dataset % 50:
            rows = []
            for i, n in enumerate(np.exp(rng.uniform(np.log(20), np.log(500), trials)).astype(int)):
                names = ["A", rng.choice(["B", "C", "D"])] if i % 5 else "ABC" if i % 10 else "CD"
                rows += [f"s{i},{name},{5 + i % 3},{n if name == 'A' else n * ratio}" for name in names]
            plan = program(COUNTS + "\n".join(rows), FIXED, "reference A").plan
            (block,), study, treatment = plan.blocks, plan.trials.study, plan.trials.treatment
        n, u = block.inputs["n"], rng.normal(0, tau / 2**0.5, len(study))
        eta = special.logit(risk) + rng.normal(0, 0.5, trials)[study] + u - u[plan.trials.baseline][study]
        eta += effect * np.array([0, 1, 0.8, 0.5])[treatment] - bias * (treatment > 0) / np.sqrt(n)
        events = rng.binomial(n.astype(int), special.expit(eta)).astype(float)
        drawn = replace(plan, blocks=(replace(block, inputs={"events": events, "n": n}),))
        fired.append(funnel(Pairs(drawn, {})).facts.get("p", 1) < 0.05)
    return np.mean(fired)


@pytest.mark.slow
def test_the_funnel_raises_few_false_alarms_on_counts_and_finds_real_bias():
    assert funnel_alarms(400) < 0.08
    assert funnel_alarms(400, risk=0.03, effect=0, tau=0, ratio=3) < 0.08
    assert funnel_alarms(100, risk=0.3, effect=-0.5, tau=0.2, bias=6) > 0.7


@pytest.mark.slow
def test_the_checks_reach_every_output(tmp_path):
    (tmp_path / "t.csv").write_text(MEANS)
    lines = f'data "t.csv"\n{NORMAL}\n{FIXED}\nbetter higher\nrisk_of_bias rob\n'
    (tmp_path / "t.mbn").write_text(lines + "diagnose contributions, funnel, thresholds")
    shown = command("run", "t.mbn", "--out", "out", cwd=tmp_path).stdout
    saved = json.loads((tmp_path / "out/results.json").read_text())["models"]["main"]["checks"]
    opened = mbdsl.open(tmp_path / "out")["main"]
    for word in ("contributions", "funnel", "thresholds"):
        assert opened.checks[word].verdict in " ".join(shown.split())
        assert opened.checks[word].rows == saved[word]["rows"]
        assert len(opened.check(word)) == len(saved[word]["rows"])
        assert (tmp_path / f"out/tables/main.check_{word}.csv").exists()
        assert (tmp_path / f"out/figures/main-{word}.svg").exists()
    assert opened.plot.contributions("risk_of_bias").axes
    assert opened.plot.thresholds("study").axes


def test_order_sorts_the_rows_of_checks_and_changes_no_number():
    lines = NORMAL, FIXED, "diagnose contributions, nodesplit"
    plain, ordered = (fit(MEANS, *lines, *order).checks for order in ([], ["order E, D, C, B, A"]))
    for word in ("contributions", "nodesplit"):
        pairs = [sorted([row["treatment"], row["versus"]], reverse=True) for row in ordered[word].rows]
        assert pairs == sorted(pairs, reverse=True)
        assert ordered[word].rows != plain[word].rows
        assert len(ordered[word].rows) == len(plain[word].rows)
        assert all(row in plain[word].rows for row in ordered[word].rows)


@pytest.mark.parametrize(("shift", "se", "counts"), [(0.5, 0.15, False), (3, 0.02, True)])
def test_a_fall_in_tau_counts_only_if_it_is_beyond_its_uncertainty(shift, se, counts):
    """In a loop of made-up trials, one side is off by `shift`. The larger one is absorbed by tau."""
    rows = [
        f"{a}{b}{i},{a},0,{se}\n{a}{b}{i},{b},{noise + shift * (a == 'B')},{se}"
        for a, b in ("AB", "AC", "BC")
        for i, noise in enumerate((-0.15, 0, 0.15))
    ]
    found = fit(
        "study,treatment,mean,se\n" + "\n".join(rows),
        NORMAL,
        "prior tau ~ halfnormal(1)",
        "effects random",
        "diagnose ume",
    )
    before, after = (one.summaries["tau"]["median"] for one in (found.record, found.record.further["ume"]))
    assert after < 0.75 * before
    assert (found.checks["ume"].facts["consistency"] == "tau falls") == counts
