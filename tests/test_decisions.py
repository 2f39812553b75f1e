"""Decisions: their language, their arithmetic, and whole analyses against closed forms."""

import json

import numpy as np
import pytest
from conftest import DOSES, ROOT, command, frame, problems, spec
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import mbdsl
from mbdsl.decision.economics import choose_at, incremental
from mbdsl.report.as_json import results_json

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
OVARIAN = ROOT / "examples/ovarian/ovarian.mbn"


def block(*lines):
    return "decision d {\n" + "\n".join(lines).replace("; ", "\n") + "\n}"


def alone(*lines, seed=None):
    return mbdsl.run(mbdsl.parse(block(*lines)), seed=seed).decisions["d"]


def steps(*points):
    benefit, cost = (np.tile(values, (40, 1)) for values in np.array(points, float).T)
    return [(step.status, step.icer) for step in incremental(cost, benefit)]


def test_the_optimal_option_need_not_be_the_likeliest():
    choice = choose_at(1, np.zeros((100, 2)), np.array([[0, -1]] * 90 + [[0, 20]] * 10))
    assert (choice.optimal, *choice.p_optimal, choice.evpi) == pytest.approx((1, 0.9, 0.1, 0.9))
    found = alone(
        "options A, B; u ~ uniform(0, 1); cost = 0; benefit = { A: 0, B: 21 * (u > 0.9) - 1 }; threshold 1"
    )
    assert found.optimal == "B"
    assert found.acceptability([1]).optimal.tolist() == [False, True]
    assert found.value_of_information().value.tolist() == pytest.approx([0.9, 0.9], abs=0.03)


def test_dominance_and_icers():
    extended = "extendedly_dominated", None
    assert steps((0, 0), (1, 250), (2, 550), (3, 600)) == [
        ("frontier", None),
        extended,
        extended,
        ("frontier", 200),
    ]
    assert steps((2, 5), (1, 9), (2, 6)) == [("frontier", None), ("dominated", None), ("dominated", None)]
    assert steps((0.3, 5), (0.1 + 0.2, 5)) == [("frontier", None)] * 2
    assert steps((2, 20), (0, 0), (1, 10)) == [("frontier", 10), ("frontier", None), ("frontier", 10)]


@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(-9, 9)), min_size=1, max_size=7), st.floats(0.01, 30)
)
def test_the_option_with_most_net_benefit_is_on_the_frontier_with_the_last_affordable_icer(points, threshold):
    found, net = steps(*points), [threshold * benefit - cost for benefit, cost in points]
    affordable = [
        i for i, (status, icer) in enumerate(found) if status == "frontier" and (icer or 0) <= threshold
    ]
    assert net[max(affordable, key=lambda i: points[i])] == pytest.approx(max(net))


def test_options_that_tie_share_the_probability():
    found = alone("options A, B; benefit ~ normal(1, 1); cost = 5; threshold 10")
    assert found.net_benefit().p_optimal.tolist() == [0.5, 0.5]
    assert found.incremental().icer.isna().all()


def loss(mean, sd):
    """The value of knowing a normal incremental net benefit."""
    return sd * (stats.norm.pdf(mean / sd) - abs(mean / sd) * stats.norm.sf(abs(mean / sd)))


@pytest.mark.slow
def test_evpi_and_evppi_have_their_closed_forms():
    table = "study,treatment,diff,se\n1,A,,\n1,B,0.5,0.4"
    lines = "options A, B; x ~ normal(1, 3); y ~ normal(0, 1); idle ~ gamma(2, 1); benefit = effect(main) + { A: 0, B: y / 5 }"
    text = spec(
        "likelihood normal\neffects fixed\nreference A\nprior d ~ normal(0, 1e4)",
        block(lines, "cost = { A: 0, B: 3 + x }; threshold 10"),
    )
    found = mbdsl.run(text, frame(table), ess=30_000).decisions["d"].value_of_information().loc[10]
    exact = {"everything": 29**0.5, "x": 3, "y": 2, "model main": 4}
    for name, sd in exact.items():
        assert found.value[name] == pytest.approx(loss(1, sd), abs=4 * found.mcse[name])
        assert found.mcse[name] < 0.025
    assert found.value["idle"] < 0.002


@pytest.mark.slow
def test_the_monte_carlo_errors_are_the_spread_over_seeds_and_the_icer_is_good_to_one_percent():
    runs = [
        alone(
            "options A, B; gain ~ normal(1, 2); benefit = { A: 0, B: gain }; cost = { A: 0, B: 50 }; threshold 60",
            seed=seed,
        )
        for seed in range(1, 41)
    ]
    icers, errors = np.array([(run.record.steps[1].icer, run.record.steps[1].icer_mcse) for run in runs]).T
    assert 0.7 < icers.std(ddof=1) / errors.mean() < 1.35
    assert errors.max() < 0.0125 * 50 < 2 * 50 / 100  # 10,000 draws would give 2%
    evpi, errors = np.array([run.record.choices[0][3:] for run in runs]).T
    assert 0.7 < np.sqrt(np.mean(((evpi - loss(10, 120)) / errors) ** 2)) < 1.35


def test_an_icer_that_cannot_be_made_precise_says_so():
    found = alone("options A, B; gain ~ normal(0.02, 1); benefit = { A: 0, B: gain }; cost = { A: 0, B: 50 }")
    assert "At the cap of 200,000 draws" in found.notes[-1]


def test_inputs_are_shared_unless_a_table_gives_each_its_own():
    draws = (
        alone(
            "options A, B, C; level = 100; shared ~ gamma(mean = level, sd = level / 10)",
            "own ~ { A: beta(2, 2), B: beta(2, 2), C: 0.5 }; rate ~ hazard(median = 10, events = 25); child ~ normal(shared, 1)",
        )
        .draws()
        .unstack()
    )
    assert draws.shared.A.equals(draws.shared.B)
    assert (draws.shared.A.mean(), draws.shared.A.std()) == pytest.approx((100, 10), rel=0.03)
    assert abs(draws.own.A.corr(draws.own.B)) < 0.04
    assert (draws.own.C == 0.5).all()
    assert (np.log(draws.rate.A).mean(), np.log(draws.rate.A).std()) == pytest.approx(
        (np.log(np.log(2) / 10), 0.2), abs=0.01
    )
    assert (draws.child.A - draws.shared.A).std() == pytest.approx(1, abs=0.03)


def test_what_is_only_sometimes_negative_is_said():
    found = alone("options A; os ~ normal(10, 1); pfs = 9; weeks = 2 * (os - pfs); loss = -pfs")
    assert found.record.evaluation.negative.keys() == {"os - pfs", "weeks"}
    assert found.quantities().p_negative["weeks", "A"] == pytest.approx(stats.norm.cdf(-1), abs=0.015)
    assert "os - pfs is negative in 16% of draws." in found.notes


@pytest.fixture(scope="module")
def dosed():
    models = "reference placebo\nmodel relief { dose emax }\nmodel harm {\ndose linear\nbaseline ~ beta(20, 180)\n}"
    lines = (
        "options placebo, a@2, a@3, b@40; gain = effect(relief); over_a = effect(relief, versus = a@2); go = gain > 1",
        "harmed = response(harm); episode ~ gamma(mean = 400, sd = 40); benefit = gain / 10",
        "cost = { placebo: 0, a@2: 20, a@3: 30, b@40: 90 } + episode * harmed; threshold 5000",
    )
    other = frame(DOSES).assign(events=lambda t: t.events // 2)
    return mbdsl.run(spec(models, block(*lines)), {"relief": frame(DOSES), "harm": other})


@pytest.mark.slow
def test_options_are_doses_and_keep_their_correlation(dosed):
    found, relief = dosed.decisions["d"], dosed["relief"]
    contrast = relief.contrasts(["a@2", "a@3"]).iloc[0]
    draws = found.draws().unstack()
    assert (draws.gain["a@3"] - draws.gain["a@2"]).std() == pytest.approx(contrast["sd"], rel=0.03)
    assert draws.over_a["a@3"].mean() == pytest.approx(contrast["mean"], rel=0.01)
    assert draws.go["a@2"].mean() == pytest.approx(
        float((relief.draws["posterior"]["d"].sel(treatment="a@2") > 1).mean()), abs=0.01
    )
    assert "b@40 is beyond the doses trialled in model 'relief'." in found.notes


@pytest.mark.slow
def test_costs_follow_a_synthesised_adverse_event_rate(dosed):
    baseline = special.logit(stats.beta(20, 180).ppf((np.arange(200) + 0.5) / 200))
    risk = special.expit(baseline + 3 * dosed["harm"].record.draws["slope"][:, :1]).mean()
    assert dosed.decisions["d"].incremental().cost["a@3"] == pytest.approx(30 + 400 * risk, rel=0.01)
    assert {"episode", "model harm", "model relief"} < set(
        dosed.decisions["d"].value_of_information().loc[5000].index
    )


@pytest.mark.slow
def test_json_has_the_agreed_keys(dosed):
    found = json.loads(results_json(dosed.record))["decisions"]["d"]
    assert {"cost", "benefit", "status", "icer", "p_optimal"} <= found["options"]["a@2"].keys()
    assert found["quantities"]["gain"]["placebo"]["upper"] == 0
    (stated,) = (point for point in found["ceac"] if point["threshold"] == 5000)
    assert (stated["optimal"], stated["evpi"]) == (found["optimal"], found["evpi"])


@pytest.mark.parametrize(
    ("lines", "line", "cause"),
    [
        ("options placebo, z; x = effect(m)", 6, "model 'm' has no treatment 'z'"),
        ("options a@3; x = effect(m)", 6, "only the trialled doses are known"),
        ("options A; x = y + 1; y = 2 * x", 7, "x needs y needs x"),
        ("options A; x = 1; y = xx", 8, "did you mean 'x'?"),
        ("options A, B; x = 1 / { A: 1, B: 0 }", 7, "x is not a finite number for B"),
        ("options A; x ~ normal(1, 1); y = log(x)", 8, "y is not a finite number, in 1"),
        ("options A, B; x = { A: 1, b: 2 }", 7, "this table leaves out B"),
        ("options A; x = normal(0, 1)", 7, "a distribution needs a ~"),
        ("options A; x ~ 2 * normal(0, 1)", 7, "cannot be part of a formula"),
        ("options A; x ~ beta(mean = 0.5, sd = 0.6)", 7, "no beta distribution has this"),
        ("options A; x = effect(n)", 7, "unknown model 'n'"),
        ("options a@1; x = response(m)", 7, "has no baseline"),
        ("options a@1; x = effect(m); y = effect(other)", 8, "has the reference a@2, but 'm' has placebo"),
        ("options a@1; x = effect(bare)", 7, "does not state its reference"),
        ("options A; cost = 1", 5, "has no benefit"),
        ("options A; cost = 1; benefit = 1; threshold 30,000", 9, "could be one number or two"),
        ("options A; cost = 1; benefit = 1; threshold = 30000", 9, "leave out the = sign"),
    ],
)
def test_a_mistake_is_an_error_at_its_line(lines, line, cause):
    text = (
        "likelihood binomial\neffects fixed\nmodel m { reference placebo }\nmodel other { reference a@2 }\n"
        + block(lines)
        + "\nmodel bare {}"
    )
    message = problems(lambda: mbdsl.compile(mbdsl.parse(text), frame(DOSES)))
    assert cause in message
    assert message.startswith(f"<spec>:{line}:")


def test_a_decision_built_in_python_is_the_same_and_round_trips():
    quantities = {
        "options": mbdsl.Distribution.of("gamma", 2, 1),
        "cost": {"A": -3, "t-PA": mbdsl.expression("options * 2")},
        "benefit": {"A": ("beta", 1, 2), "t-PA": mbdsl.expression("hazard(median = 2, events = 9)")},
    }
    built = mbdsl.Spec(
        decisions=[mbdsl.Decision(name="d", options=["A", "t-PA"], quantities=quantities, thresholds=5)]
    )
    assert mbdsl.parse(built.to_mbn()) == built
    assert "options ~ gamma(2, 1)" in built.to_mbn()
    assert mbdsl.parse(mbdsl.load(OVARIAN).to_mbn()) == mbdsl.load(OVARIAN)


@pytest.mark.slow
def test_the_ovarian_example_has_the_closed_form_icers_and_flags_the_common_comparator():
    """The hazard ratios are jointly normal, so mean survival is the mean of a lognormal."""
    done = command("run", OVARIAN, "--json")
    found = json.loads(done.stdout)

    def mean_weeks(file, median, events, trials):
        table = frame((OVARIAN.parent / file).read_text())[:trials]
        x = np.array([[-1, 0], [0, -1], [1, -1]])[:trials]
        weight = (2 * 1.959964 / np.log(table.upper / table.lower).to_numpy()) ** 2
        covariance = np.linalg.inv(x.T * weight @ x + np.eye(2) / 1000)
        mean = covariance @ (x.T * weight) @ np.log(table.hr)
        return median / np.log(2) * np.exp(-mean + covariance.diagonal() / 2 + 1 / events / 2)

    for name, trials in (("network", 3), ("common_comparator", 2)):
        qalys = (
            0.29 * mean_weeks("ovarian_pfs.csv", 17, 222, 2)
            + 0.34 * mean_weeks("ovarian_os.csv", 59.7, 205, trials)
        ) / 52
        option = found["decisions"][name]["options"]["PLDH"]
        assert option["icer"] == pytest.approx((7714 - 6354) / np.diff(qalys)[0], abs=4 * option["icer_mcse"])
        assert option["icer_mcse"] < 0.011 * option["icer"]
    rows = found["models"]["os"]["checks"]["common_comparator"]["rows"]
    (row,) = (row for row in rows if row["comparator"] == "topotecan" and row["outside"])
    assert (row["study"], row["network_outside"]) == ("C", False)
    assert np.exp(-row["alone"]["median"]) == pytest.approx(1.33, abs=0.03)  # as in the paper
    assert np.exp([-row["trial"]["upper"], -row["trial"]["lower"]]) == pytest.approx(
        [0.702, 1.234], abs=0.002
    )


@pytest.mark.slow
def test_monte_carlo_error_never_decides_in_silence():
    for seed in range(1, 7):
        found = alone(
            "options A, B; g ~ normal(0.002, 0.5); benefit = { A: 0, B: g }; cost = { A: 0, B: 20 }; threshold 30000",
            seed=seed,
        )
        assert found.record.evaluation.size == 200_000
        assert any("At the cap" in note for note in found.notes)


@pytest.mark.parametrize(
    ("line", "cause"), [("threshold = 5", "leave out the = sign"), ("Benefit = 2", "only in case")]
)
def test_an_override_that_would_do_nothing_is_an_error(line, cause):
    parent = block("options A; cost = 1; benefit = 1; threshold 3")
    assert cause in problems(lambda: mbdsl.parse(f"{parent}\ndecision e extends d {{ {line} }}"))


@pytest.mark.slow
def test_the_baselines_of_two_models_on_the_same_trials_are_independent():
    models = "reference placebo\nmodel low { baseline ~ beta(2, 9) }\nmodel high { baseline ~ beta(2, 9) }"
    found = mbdsl.run(
        spec(models, block("options placebo; l = response(low); h = response(high)")), frame(DOSES)
    )
    assert abs(found.decisions["d"].draws().corr().l.h) < 0.08
