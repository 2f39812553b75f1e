"""Time courses: the posterior in closed form, the data as users give them, and answers at a time."""

import runpy

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, command, problems, spec
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, stats
from test_jags import needs_jags, rjags, run_script  # noqa: F401

import mbdsl

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")

PLATEAUS = {"placebo": 0.0, "a": -1.0, "b": -2.0}
# Made-up trials: the arms, and the times of each.
DESIGN = {
    "s1": (["placebo", "a", "b"], [0, 2, 4, 12]),
    "s2": (["placebo", "a"], [0, 1, 4, 8]),
    "s3": (["placebo", "b"], [0, 2, 8]),
    "s4": (["a", "b"], [0, 4, 12]),
    "s5": (["placebo", "a"], [0, 4]),
}
NORMAL, FIXED, AR1 = "likelihood normal\nreference placebo", "effects fixed", "correlation ar1(4)"
# With exact data and equal onsets, the default's SD of the onsets would be all but 0, which is slow to
# sample.
UNRELATED_ONSETS = "prior onset.mu ~ normal(-2, 1.5)"


def table(seed=0):
    rng = np.random.default_rng(seed)
    rows = [
        (study, treatment, time, 8 + i / 4 + (PLATEAUS[treatment] - 1 - i / 5) * time / (3 + time), se)
        for i, (study, (arms, times)) in enumerate(DESIGN.items())
        for treatment, se in zip(arms, (0.1, 0.15, 0.12), strict=False)
        for time in times
    ]
    data = pd.DataFrame(rows, columns=["study", "treatment", "time", "mean", "se"])
    return data.assign(mean=(data["mean"] + data.se * rng.normal(size=len(data)) * 0.8).round(3))


DATA = table()


def run(*lines, data=DATA, **options):
    return mbdsl.run(spec(NORMAL, *lines), data, **options)["main"]


def effects(found, treatments=("a", "b")):
    return found.contrasts(list(treatments), versus="placebo").droplevel("versus")


def refusal(*lines, data=DATA):
    return problems(lambda: mbdsl.compile(spec(NORMAL, *lines), data))


def least_squares(data, shape, correlation, tau=0.0):
    """Generalised least squares, where the mean is a study's start plus an arm's coefficient times `shape`.
    Gives the effects of a and b, their SDs, and the Mahalanobis distance."""
    studies = pd.get_dummies(data.study).to_numpy(float)
    effects = np.stack([data.treatment == name for name in "ab"], axis=1)
    g, time, se = shape(data.time.to_numpy(float)), data.time.to_numpy(), data.se.to_numpy()
    x = np.hstack([effects * g[:, None], studies, studies * g[:, None]])
    arm = (data.study + data.treatment).to_numpy()
    gaps = np.abs(time[:, None] - time)
    within = np.where(gaps == 0, 1, correlation(gaps)) * np.outer(se, se) + tau**2 / 2 * np.outer(g, g)
    weights = linalg.inv((arm[:, None] == arm) * within)
    covariance = linalg.inv(x.T @ weights @ x)
    estimate = covariance @ x.T @ weights @ data["mean"]
    residual = data["mean"].to_numpy() - x @ estimate
    return estimate[:2], np.sqrt(np.diag(covariance)[:2]), residual @ weights @ residual


def agrees(rows, mean, sd):
    assert rows["mean"].to_numpy() == pytest.approx(mean, abs=0.13 * np.max(sd))
    assert rows["sd"].to_numpy() == pytest.approx(sd, rel=0.1)


CORRELATIONS = {
    "correlation none": lambda gaps: 0 * gaps,
    "correlation exchangeable\nfix rho = 0.6": lambda gaps: 0.6 + 0 * gaps,
    "correlation ar1(4)\nfix rho = 0.6": lambda gaps: 0.6 ** (gaps / 4),
}
CURVES = {
    "time linear": lambda t: t,
    "time loglinear": np.log1p,
    "time emax\nfix et50 = 3": lambda t: t / (3 + t),
    "time sigmoid_emax\nfix et50 = 3\nfix steepness = 2": lambda t: t**2 / (9 + t**2),
    "time exponential\nfix onset = 0.3": lambda t: 1 - np.exp(-0.3 * t),
    "time fractional(0.5)": np.sqrt,
    "curve mine(t, height) = height * t / (1 + t)\ntime mine": lambda t: t / (1 + t),
}


@pytest.mark.parametrize(
    ("curve", "correlation"), list(zip(CURVES, [*CORRELATIONS] * 3, strict=False)), ids=lambda s: s[:24]
)
def test_each_curve_and_correlation_is_generalised_least_squares(curve, correlation):
    found = run(FIXED, curve, correlation, "predict with time = 6", "predict at time 6")
    shape = CURVES[curve]
    mean, sd, distance = least_squares(DATA, shape, CORRELATIONS[correlation])
    agrees(effects(found), mean * shape(6.0), sd * shape(6.0))
    grid = np.linspace(0, 6, 6001)
    area = np.trapezoid(shape(grid), grid)
    agrees(found.times().loc["areas"], mean * area, sd * area)
    assert found.goodness.residual_deviance == pytest.approx(distance + 12, abs=0.7)
    assert found.goodness.pd == pytest.approx(12, abs=0.7)


def test_random_effects_act_on_the_coefficient(each_route):
    correlation = "correlation ar1(4)\nfix rho = 0.6"
    found = run(
        "time emax\nfix et50 = 3\nprior plateau.tau ~ lognormal(-0.9163, 0.01)",
        correlation,
        "predict with time = 3",
    )
    mean, sd, _ = least_squares(DATA, lambda t: t / (3 + t), CORRELATIONS[correlation], 0.4)
    agrees(effects(found), mean / 2, sd / 2)


@pytest.mark.parametrize(
    "curve", ["polynomial(2)", "linear_spline(4)", "natural_spline(4)", "fractional(0.5, 1)"]
)
def test_a_curve_of_two_coefficients_passes_through_two_times(curve):
    data = DATA[(DATA.study == "s1") & (DATA.time != 2) & (DATA.treatment != "b")]
    found = run(FIXED, f"time {curve}", "correlation none", "predict at time 4, 12", data=data)
    means = data.pivot(index="time", columns="treatment", values="mean")
    agrees(
        found.times().loc["effects"],
        (means.a - means.placebo).to_numpy()[1:],
        np.full(2, np.hypot(0.1, 0.15)),
    )


def test_without_a_curve_or_a_correlation_each_time_is_its_own_network():
    found = run(FIXED, "time split", "correlation none", "better lower", "predict with time = 4")
    alone = effects(run(FIXED, data=DATA[DATA.time == 4].drop(columns="time")))
    agrees(effects(found), alone["mean"].to_numpy(), alone["sd"].to_numpy())
    assert set(found.ranks(at={"time": 1}).index) == {"placebo", "a"}
    assert "no effects at time 5" in problems(lambda: found.contrasts(at={"time": 5}))


def test_contrasts_at_several_times_give_what_their_arms_give():
    later = DATA[DATA.time > 0].assign(change=1)
    base = later.groupby(["study", "time"]).transform("first")
    first = later.treatment == base.treatment
    contrasts = later.assign(
        diff=(later["mean"] - base["mean"]).mask(first),
        se=np.where(first, later.se, np.hypot(later.se, base.se)),
    ).drop(columns=["mean", "change"])
    # With one time curve for all of a study's arms, its baseline drops out only if the SEs are in proportion.
    lines = FIXED, "time emax\nfix et50 = 3", "correlation exchangeable\nfix rho = 0.5"
    from_arms = effects(run(*lines, data=later))
    agrees(effects(run(*lines, data=contrasts)), from_arms["mean"].to_numpy(), from_arms["sd"].to_numpy())


def test_standardised_means_do_not_depend_on_a_studys_scale():
    data = DATA.assign(sd=DATA.se * 10, n=100).drop(columns="se")
    stretch = np.where(data.study == "s2", 10, 1)
    lines = FIXED, "link smd", "time emax\nfix et50 = 3", "correlation none"
    plain = effects(run(*lines, data=data))
    stretched = run(*lines, data=data.assign(mean=data["mean"] * stretch, sd=data.sd * stretch))
    agrees(effects(stretched), plain["mean"].to_numpy(), plain["sd"].to_numpy())


@pytest.mark.slow
def test_on_the_log_link_the_curve_is_of_the_log_mean():
    data = DATA.assign(mean=np.exp(DATA["mean"] / 10), se=np.exp(DATA["mean"] / 10) * DATA.se / 10)
    found = run(
        FIXED, "link log", "time emax\nfix et50 = 3", "correlation none", "predict with time = 3", data=data
    )
    mean, sd, _ = least_squares(DATA, lambda t: t / (3 + t), lambda gaps: 0 * gaps)
    agrees(found.parameters().loc[["plateau.d[a]", "plateau.d[b]"]], mean / 10, sd / 10)


def test_rho_and_et50_have_their_posterior_by_quadrature(each_route):
    found = run(FIXED, "time emax", AR1, "prior et50 ~ lognormal(1, 1)", ess=2000).parameters()
    rhos, et50s = np.linspace(0.0125, 0.9875, 40), np.linspace(1, 8, 50)
    studies, time, se = pd.get_dummies(DATA.study).to_numpy(float), DATA.time.to_numpy(), DATA.se.to_numpy()
    effects = np.stack([DATA.treatment == name for name in "ab"], axis=1)
    arm, y = (DATA.study + DATA.treatment).to_numpy(), DATA["mean"].to_numpy()

    def log_likelihood(rho, et50):
        g = (time / (et50 + time))[:, None]
        x = np.hstack([effects * g, studies, studies * g])
        root = linalg.cholesky(
            (arm[:, None] == arm) * np.outer(se, se) * rho ** (abs(time[:, None] - time) / 4)
        ).T
        _, r = np.linalg.qr(linalg.solve_triangular(root, np.c_[x, y], lower=True))
        volume = np.log(abs(np.diag(r)[:-1])).sum()
        return -np.log(np.diag(root)).sum() - volume - r[-1, -1] ** 2 / 2, volume

    logs = np.array([[log_likelihood(rho, et50)[0] for et50 in et50s] for rho in rhos])
    # The default priors are all but Jeffreys' for the coefficients, at the likeliest rho.
    likeliest = rhos[logs.max(axis=1).argmax()]
    density = np.exp(logs + np.array([log_likelihood(likeliest, et50)[1] for et50 in et50s]))
    density *= stats.lognorm.pdf(et50s, 1, scale=np.e)
    for name, grid, mass in (("rho", rhos, density.sum(axis=1)), ("et50", et50s, density.sum(axis=0))):
        mean = np.average(grid, weights=mass)
        agrees(found.loc[[name]], [mean], [np.sqrt(np.average((grid - mean) ** 2, weights=mass))])


@pytest.mark.slow
@pytest.mark.parametrize("lines", [["time emax", AR1], ["time linear", "correlation exchangeable"]])
def test_the_two_samplers_agree(lines, request):
    exact = run(*lines, ess=2000).parameters()
    request.getfixturevalue("hamiltonian")
    other = run(*lines, ess=2000).parameters()
    width = exact.upper - exact.lower
    assert not exact.equals(other)
    assert ((exact["median"] - other["median"]).abs() < 0.05 * width).all()
    assert (other.upper - other.lower).to_numpy() == pytest.approx(width.to_numpy(), rel=0.25)


@pytest.mark.parametrize("curve", ["linear", "emax", "exponential", "polynomial(2)", "natural_spline({})"])
def test_days_give_the_answer_of_weeks(curve):
    def answer(unit):
        lines = (
            f"time {curve.format(4 * unit)}",
            f"correlation ar1({4 * unit})",
            f"predict with time = {6 * unit}",
        )
        return effects(run(*lines, data=DATA.assign(time=DATA.time * unit)))

    weeks, days = answer(1), answer(7)
    for end in ("median", "lower", "upper"):
        assert days[end].to_numpy() == pytest.approx(
            weeks[end].to_numpy(), abs=0.08 * (weeks.upper - weeks.lower).max()
        )


@settings(max_examples=8)
@given(st.permutations(range(len(DATA))), st.integers(0, 99))
def test_rows_may_come_in_any_order_and_arms_at_different_times(order, seed):
    data = table(seed)
    data.loc[(data.treatment == "a") & (data.time > 0), "time"] += 1
    correlation = "correlation ar1(4)\nfix rho = 0.6"
    found = run(FIXED, "time linear", correlation, "predict with time = 1", data=data.iloc[order])
    agrees(effects(found), *least_squares(data, lambda t: t, CORRELATIONS[correlation])[:2])


def test_a_study_with_one_time_adds_its_difference():
    data = DATA[(DATA.study != "s5") | (DATA.time == 4)]
    found = run(FIXED, "time linear", "correlation none", "predict with time = 1", data=data)
    mean, sd, _ = least_squares(
        DATA.assign(se=DATA.se.where(DATA.index.isin(data.index), 30)), lambda t: t, np.zeros_like
    )
    agrees(effects(found), mean, sd)


def test_an_arm_and_time_entered_twice_names_both_rows(read):
    text = pd.concat([DATA, DATA.iloc[[2]]]).to_csv(index=False)
    message = problems(lambda: read(text, NORMAL, "time emax", AR1))
    assert f"t.csv:{len(DATA) + 2}" in message and "at time 4 is also in row 4" in message


def test_a_change_of_0_at_time_0_is_left_out_and_listed(tmp_path):
    start = DATA.groupby(["study", "treatment"])["mean"].transform("first")
    data = DATA.assign(mean=(DATA["mean"] - start).round(3), se=DATA.se * (DATA.time > 0), change=1)
    data.to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "t.mbn").write_text(
        spec('data "t.csv"', NORMAL, FIXED, "time linear", "correlation none").to_mbn()
    )
    done = command("run", "t.mbn", cwd=tmp_path)
    assert done.returncode == 0 and "0 at time 0, so that row is left out" in done.stdout
    assert run(FIXED, "time linear", "correlation none", data=data).goodness.points == (DATA.time > 0).sum()


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["time emax"], "correlation"),
        ([], "nearest time"),
        (["time emax", AR1, "treats height"], "plateau"),
        (["time emax", AR1, "effects fixed on et50", "effects random"], "treats"),
        (["time emax", AR1, "treats plateau, et50", "predict at time 4"], "needs a baseline"),
        (["time emax", AR1, "predict at time 0"], "predict at time 0"),
        (["time emax", AR1, "fix rho = 1"], "rho"),
        (["time split", AR1, "predict at time 5"], "no effects at time 5"),
        (["time emax", AR1, "baseline pooled"], "baseline from"),
    ],
)
def test_mistakes(lines, words):
    assert words in refusal(*lines)


def test_counts_at_several_times_of_one_arm_are_refused():
    counts = DATA.assign(events=DATA.time + 3, n=50).drop(columns=["mean", "se"])
    message = problems(lambda: mbdsl.compile(spec("time linear", "correlation none"), counts))
    assert "nearest time" in message


@pytest.mark.slow
def test_counts_at_one_time_for_each_arm_follow_the_curve():
    last = DATA.groupby(["study", "treatment"]).tail(1)
    log_odds = -1 + last.treatment.map(PLATEAUS) * last.time / 10
    counts = last.assign(events=(1e5 / (1 + np.exp(-log_odds))).round(), n=100_000).drop(
        columns=["mean", "se"]
    )
    found = mbdsl.run(spec(FIXED, "reference placebo", "time linear"), counts)["main"].parameters()
    assert found["median"][["trend.d[a]", "trend.d[b]"]].tolist() == pytest.approx([-0.1, -0.2], abs=0.001)


def test_the_nearest_time_within_a_window_is_an_ordinary_network():
    found = effects(run(FIXED, "nearest time 10 within 3"))
    rows = DATA[DATA.time >= 8].drop(columns="time")
    assert found["mean"].tolist() == pytest.approx(effects(run(FIXED, data=rows))["mean"].tolist(), abs=0.01)


@pytest.fixture(scope="module")
def known():
    lines = FIXED, "time emax\nfix et50 = 3", "correlation none", "baseline from s1", "better lower"
    return mbdsl.run(spec(NORMAL, *lines, "time_unit weeks", "predict at time 3, 20", "target_time -1"), DATA)


def test_answers_at_a_time_follow_from_the_draws(known):
    found = known["main"]
    plateau = found.parameters()["median"]["plateau.d[b]"]
    times = found.times()
    assert times["median"]["effects", 3, "b"] == pytest.approx(plateau / 2)
    assert times["mean"]["predictions", 3, "b"] - times["mean"]["predictions", 3, "placebo"] == pytest.approx(
        times["mean"]["effects", 3, "b"]
    )
    assert times.extrapolated["effects"].to_dict() == {
        (3, "a"): False,
        (3, "b"): False,
        (20, "a"): True,
        (20, "b"): True,
    }
    assert found.target_times(-1)["median"]["b"] == pytest.approx(3 / (-plateau - 1), rel=0.01)
    assert found.target_times(-1.5)["median"]["a"] == np.inf
    assert found.ranks(at={"time": 1}).p_best["b"] > 0.99


def test_saved_results_answer_at_any_time(known, tmp_path):
    known.save(tmp_path / "out")
    again = mbdsl.open(tmp_path / "out")["main"]
    pd.testing.assert_frame_equal(again.times(7), known["main"].times(7))
    pd.testing.assert_frame_equal(again.times(), known["main"].times())


def test_the_statements_survive_printing():
    written = spec(
        NORMAL, "time natural_spline(4, 8)", AR1, "treats c1, c2", "effects fixed on c2\neffects random",
        "prior c1.tau ~ halfnormal(1)", "predict at time 4, 12", "predict with time = 6", "target_time -1",
        "time_unit weeks", "regress age on c1", "dose emax on c1", "exchangeable emax on c1",
    )  # fmt: skip
    assert mbdsl.parse(written.to_mbn()) == written


DECISION = """decision choice {
  options placebo, b
  horizon 1 year
  cycle 1 week
  discount 0
  cost = 0
  benefit = total(-effect(main))
  threshold 1
}"""


def test_a_decision_in_years_reads_a_curve_in_months():
    lines = FIXED, "time linear", "correlation none", DECISION
    results = mbdsl.run(spec(NORMAL, *lines, "time_unit months"), DATA)
    trend = results["main"].parameters()["mean"]["trend.d[b]"]
    benefit = results.decisions["choice"].incremental().benefit["b"]
    assert benefit == pytest.approx(-trend * 12 / 2, rel=0.01)
    assert "time_unit" in problems(lambda: mbdsl.run(spec(NORMAL, *lines), DATA))


def test_an_onset_that_is_over_by_the_first_visit_is_said_to_be_unknown():
    data = DATA.assign(mean=8 + (DATA.treatment.map(PLATEAUS) - 1) * (DATA.time > 0))
    with pytest.warns(mbdsl.FitWarning, match="onset"):
        run(FIXED, "time exponential", "correlation none", data=data)


def test_classes_covariates_and_components_act_on_the_treated_parameter():
    age = DATA.study.map({"s1": -1, "s2": 0, "s3": 1, "s4": 2, "s5": 3})
    shape = DATA.time / (3 + DATA.time)
    exact = 8 + shape * (DATA.treatment.map(PLATEAUS) + 0.2 * age * (DATA.treatment != "placebo"))
    data = DATA.assign(age=age, mean=exact, se=0.01)
    lines = FIXED, "time emax", "correlation none", "regress age", "predict with age = 0, time = 3"
    found = run(*lines, data=data)
    assert effects(found)["median"].tolist() == pytest.approx([-0.5, -1], abs=0.01)
    # Each component has the slope, so the combination has it twice.
    twice = exact + shape * 0.2 * age * (DATA.treatment == "b")
    combined = data.assign(mean=twice).replace({"treatment": {"b": "a + c"}})
    parts = run(*lines, 'components "+"', "inactive placebo", data=combined)
    assert parts.contrasts(["a + c"], versus="a")["median"].item() == pytest.approx(-0.5, abs=0.01)
    pooled = effects(run(*lines, "common d on plateau", data=data))["median"]
    assert pooled["a"] == pooled["b"]


@pytest.mark.slow
def test_checks_find_a_disagreement_in_the_parameter_that_has_it():
    odd = (DATA.study == "s3") & (DATA.treatment == "b")
    bent = DATA.assign(mean=8 + DATA.treatment.map(PLATEAUS) * DATA.time / 10 + odd * DATA.time**2 / 10)
    found = run(FIXED, "time polynomial(2)", "correlation none", "diagnose all", "better lower", data=bent)
    splits = found.check("nodesplit").reset_index()
    assert set(splits.parameter) == {"c1", "c2"}
    assert splits.query("parameter == 'c2'").p.min() < 0.01


@pytest.mark.slow
def test_the_example_is_its_simulation_and_chooses_a_dose_and_a_duration():
    folder = ROOT / "examples/neuropathy"
    assert (
        runpy.run_path(str(folder / "simulate.py"))["simulate"]() == (folder / "neuropathy.csv").read_text()
    )
    results = mbdsl.run(folder / "neuropathy.mbn")
    found = results["dose_and_time"].parameters()
    truth = {"et50": 3, "rho": 0.7, "plateau.emax[alfazine]": -2, "plateau.ed50[alfazine]": 40}
    assert all(found.lower[name] < value < found.upper[name] for name, value in truth.items())
    assert results.decisions["regimen"].optimal == "low_long"


def test_init_drafts_a_time_course(tmp_path):
    DATA.rename(columns={"time": "week"}).to_csv(tmp_path / "t.csv", index=False)
    assert command("init", "t.csv", cwd=tmp_path).returncode == 0
    assert any(model.time for model in mbdsl.load(tmp_path / "t.mbn").models)
    assert mbdsl.compile(tmp_path / "t.mbn")


def test_a_weight_of_a_quarter_doubles_a_studys_errors():
    correlation = "correlation ar1(4)\nfix rho = 0.6"
    found = run(FIXED, "time linear", correlation, 'weight 0.25 where study == "s1"', "predict with time = 1")
    wider = DATA.assign(se=DATA.se * np.where(DATA.study == "s1", 2, 1))
    agrees(effects(found), *least_squares(wider, lambda t: t, CORRELATIONS[correlation])[:2])


def test_a_treated_onset_gives_effects_on_the_references_own_curve():
    onset = DATA.treatment.map({"placebo": 0.1, "a": 0.4, "b": 0.2})
    data = DATA.assign(
        mean=8 + (DATA.treatment.map(PLATEAUS) - 1) * (1 - np.exp(-onset * DATA.time)), se=0.002
    )
    lines = FIXED, "time exponential", "treats plateau, onset", "correlation none", UNRELATED_ONSETS
    found = run(*lines, "baseline from s1", "predict with time = 3", data=data)
    assert found.parameters()["median"]["onset.d[a]"] == pytest.approx(np.log(4), abs=0.02)
    truth = -np.array([2, 3]) * (1 - np.exp(-3 * np.array([0.4, 0.2]))) + (1 - np.exp(-0.3))
    assert effects(found)["median"].to_numpy() == pytest.approx(truth, abs=0.01)


@pytest.mark.slow
@needs_jags
def test_jags_draws_the_same_posterior(tmp_path):
    lines = "time emax", AR1, "prior tau ~ lognormal(-1.5, 0.4)", 'weight 0.2 where study == "s1"'
    lines += ("prior rho ~ beta(3, 2)", "predict at time 2")
    for name, content in (
        mbdsl.compile(spec(NORMAL, *lines, "sampler ess = 400"), DATA, to="jags")["main"]
        .files("main")
        .items()
    ):
        (tmp_path / name).write_bytes(content)
    summary, deviance = run_script(tmp_path, "main")
    found = run(*lines, ess=4000)
    early = found.times().loc["effects", 2].rename(lambda label: f"d[{label}] at time 2")
    ours = pd.concat([found.parameters(), early]).loc[summary.index, summary.columns]
    assert {"et50", "rho", "plateau.tau", "plateau.d[a]", "d[b]", "d[a] at time 2"} <= set(summary.index)
    assert (ours - summary).abs().div(ours.upper - ours.lower, axis=0).max(axis=None) < 0.08
    assert deviance == pytest.approx(found.goodness.residual_deviance, abs=0.6)


def test_a_curve_with_a_pole_reaches_no_target_before_the_first_visit():
    found = run(FIXED, "time fractional(0, 1)", AR1, "fix rho = 0.5")
    # b lowers the outcome at every visit, but a log of time makes it raise the outcome without limit near 0.
    assert found.target_times(0.5)["median"]["b"] == np.inf
    assert 2 < found.target_times(-1)["median"]["b"] < 4
    times = found.times([0.2, 1], ["b"])
    assert times.extrapolated.to_dict() == {("effects", 0.2, "b"): True, ("effects", 1, "b"): False}


SHORT_PLACEBO = DATA[(DATA.treatment != "placebo") | (DATA.time <= 4)]


def test_a_target_time_after_the_comparators_followup_is_marked():
    found = run(FIXED, "time emax\nfix et50 = 3", "correlation none", data=SHORT_PLACEBO)
    late, early = (found.target_times(effect).loc["b"] for effect in (-1.4, -0.5))
    assert early["median"] < 4 < late["median"] < 12
    assert late.extrapolated and not early.extrapolated


def decision_notes(choice, *lines, data=DATA):
    written = spec(NORMAL, FIXED, "time linear", "correlation none", "time_unit months", *lines, choice)
    return " ".join(mbdsl.run(written, data).decisions["choice"].notes)


def test_a_decision_says_when_the_comparator_or_the_baseline_is_carried_on():
    assert "follow-up" not in decision_notes(DECISION)
    actives = DECISION.replace("placebo, b", "a, b")
    assert "follow-up of placebo (4 months)" in decision_notes(actives, data=SHORT_PLACEBO)
    absolute = DECISION.replace("-effect", "response")
    assert "follow-up" not in decision_notes(absolute, "baseline from s1")
    assert "the baseline's study s5 (4 months)" in decision_notes(absolute, "baseline from s5")


def test_a_decision_does_not_call_a_late_time_a_high_dose():
    at_once = "decision choice {\n options placebo, b\n cost = 0\n benefit = -effect(main)\n threshold 1\n}"
    notes = decision_notes(at_once, "predict with time = 20")
    assert "do not give b at time 20" in notes and "doses" not in notes


def test_without_a_curve_the_baselines_study_needs_no_time_0():
    data = DATA[(DATA.study == "s1") & (DATA.time > 0)]
    found = run(FIXED, "time split", "correlation none", "baseline from s1", data=data)
    placebo = data[data.treatment == "placebo"]
    predicted = found.times().loc["predictions"].xs("placebo", level="treatment")
    agrees(predicted, placebo["mean"].to_numpy(), placebo.se.to_numpy())


def test_standardised_changes_among_levels_have_a_note():
    def notes(change):
        data = DATA[DATA.time > 0].assign(sd=1.0, n=100, change=change).drop(columns="se")
        written = spec(NORMAL, FIXED, "link smd", "time linear", "correlation none")
        return " ".join(mbdsl.run(written, data)["main"].record.plan.description.notes)

    assert "baseline of s2 are standardised by the SD of a change" in notes((DATA.study == "s2") * 1)
    assert "SD of a change" not in notes(1) + notes(0)


def test_a_curve_that_comes_out_straight_is_not_vouched_for():
    straight = DATA.assign(mean=8 + (DATA.treatment.map(PLATEAUS) - 1) * DATA.time / 12)
    with pytest.warns(mbdsl.FitWarning, match="cannot tell et50 from plateau"):
        run(FIXED, "time emax", "correlation none", data=straight)


def test_a_decision_refuses_a_curve_near_its_pole():
    lines = NORMAL, FIXED, "time fractional(0, 1)", "correlation none", "time_unit months"
    message = problems(lambda: mbdsl.run(spec(*lines, DECISION), DATA))
    assert "pole at time 0" in message and "effect(main, time = max(t, 0.083333))" in message
    held = DECISION.replace("effect(main)", "effect(main, time = max(t, 0.083333))")
    assert 1 < mbdsl.run(spec(*lines, held), DATA).decisions["choice"].incremental().benefit["b"] < 2


def test_an_arm_that_is_seen_only_at_time_0_links_nothing():
    more = pd.DataFrame(
        [
            ("s1", "c", 0, 8, 0.1),
            ("s6", "placebo", 0, 8, 0.1),
            ("s6", "placebo", 4, 7, 0.1),
            ("s6", "e", 0, 8, 0.1),
        ],
        columns=DATA.columns,
    )
    lines = FIXED, "time linear", "correlation none", "better lower"
    found = run(*lines, data=pd.concat([DATA, more]))
    pd.testing.assert_frame_equal(found.ranks(), run(*lines).ranks())
    assert "after time 0: c of study s1 and all of study s6" in " ".join(found.record.plan.description.notes)


def test_without_a_curve_a_contrast_that_a_trial_shows_is_no_extrapolation():
    data = DATA[(DATA.study != "s1") | (DATA.time < 12)]
    found = run(FIXED, "time split", "correlation none", "predict with time = 12", data=data)
    marks = found.contrasts().extrapolated
    assert not marks["b", "a"] and marks["a", "placebo"] and marks["b", "placebo"]
    assert [prior.parameter for prior in found.record.priors] == ["mu", "d", "start"]
    assert "state a prior on d from" in str(found.record.warnings[0])


def test_an_unseen_onset_is_found_for_one_treatment_and_beside_another_coefficient():
    onset = DATA.treatment.map({"placebo": 0.2, "a": 0.3, "b": 30})
    data = DATA.assign(
        mean=8 + (DATA.treatment.map(PLATEAUS) - 1) * (1 - np.exp(-onset * DATA.time)), se=0.02
    )
    lines = FIXED, "time exponential", "treats plateau, onset", "correlation none"
    found = run(*lines, data=data)
    (warning,) = found.record.warnings
    assert warning.parameters == ("onset.d[b]",) and "Under b, the onset is all but over" in warning.cause
    lines = "curve two(t, top, drift, rate) = top * (1 - exp(-rate * t)) + drift * t", "time two"
    at_once = DATA.assign(mean=8 + (DATA.treatment.map(PLATEAUS) - 1) * (DATA.time > 0))
    with pytest.warns(mbdsl.FitWarning, match="say little of rate"):
        run(FIXED, *lines, "prior rate ~ lognormal(0, 1)", "correlation none", data=at_once)


def test_without_a_curve_each_prior_is_listed_once_whatever_the_times_are_called():
    data = DATA.assign(time=DATA.time.astype(float).replace({4: 2.5}))
    plan = mbdsl.compile(spec(NORMAL, FIXED, "time split", "correlation none", "exchangeable d"), data)[
        "main"
    ].plan
    priors = set(plan.description.priors)
    assert sorted(prior.parameter for prior in priors) == ["d", "d.mean", "d.sd", "mu", "start"]
