"""Default priors must not choose the shape of a time course. All the trials here are simulated."""

import numpy as np
import pandas as pd
import pytest
from conftest import command, spec
from matplotlib.text import Text
from test_jags import assert_agrees, needs_jags, rjags  # noqa: F401

import mbdsl
from mbdsl.plan.vagueness import vagueness

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")

MODEL = "likelihood normal\nreference placebo\neffects fixed\ncorrelation ar1(4)\npredict with time = 2"


def trials(placebo, times, studies=20, drugs=1, seed=0, rho=0.5, se=0.15, effect=-0.5, share=None):
    """By default et50 is 3 and each drug's plateau is -0.5, so its effect at time 2 is -0.2."""
    rng, times, rows = np.random.default_rng(seed), np.array(times, float), []
    shares = share(times) if share else times / (3 + times)
    root = se * np.linalg.cholesky(rho ** (np.abs(times[:, None] - times) / 4))
    for study in range(studies):
        start = rng.normal(6, 0.5)
        for treatment, plateau in (("placebo", placebo), (f"drug{study % drugs}", placebo + effect)):
            means = start + plateau * shares + root @ rng.normal(size=len(times))
            rows += [(f"s{study}", treatment, *each, se) for each in zip(times, means, strict=True)]
    return pd.DataFrame(rows, columns=["study", "treatment", "time", "mean", "se"])


@pytest.mark.parametrize("first", [[0], []], ids=["with time 0", "without"])
@pytest.mark.parametrize("placebo", [0, -1, -2])
def test_et50_and_the_early_effect_are_recovered(placebo, first):
    data = trials(placebo, [*first, 2, 4, 8, 12])
    fit = mbdsl.run(spec(MODEL, "time emax", "fix rho = 0.5"), data)["main"]
    low, median, high = np.quantile(fit.draws.posterior["et50"], [0.025, 0.5, 0.975])
    assert low < 3 < high and 1.5 < median < 6
    assert fit.contrasts(["drug0"], versus="placebo")["mean"].item() == pytest.approx(-0.2, abs=0.06)


def test_many_studies_do_not_bend_the_curve_when_rho_is_estimated():
    data = trials(0, [0, 2, 4, 8, 12], studies=150, rho=0.1)
    fit = mbdsl.run(spec(MODEL, "time emax"), data)["main"]
    low, high = np.quantile(fit.draws.posterior["et50"], [0.025, 0.975])
    assert low < 3 < high < 6


def test_many_treatments_do_not_flatten_the_curve():
    data = trials(0, [0, 2, 4, 8, 12], drugs=20)
    fit = mbdsl.run(spec(MODEL, "time emax", "fix rho = 0.5"), data)["main"]
    assert 1.5 < np.median(fit.draws.posterior["et50"]) < 6


def test_noise_in_many_trials_is_no_evidence_on_the_shape():
    """With no effect and no placebo response, et50 must keep about its prior, lognormal(log 6, 1.5)."""
    data = trials(0, [0, 2, 4, 8, 12], studies=150, effect=0, seed=1)
    logs = np.log(mbdsl.run(spec(MODEL, "time emax", "fix rho = 0.5"), data)["main"].draws.posterior["et50"])
    assert abs(logs.mean() - np.log(6)) < 0.6 and logs.std() > 1.2


def test_one_long_trial_does_not_stand_for_the_visits_of_short_ones():
    short = trials(0, [0, 1, 2, 3], studies=30, drugs=30, effect=-1)
    long = trials(0, [0, 200], studies=1, se=0.01).assign(study="long")
    fit = mbdsl.run(spec(MODEL, "time emax", "fix rho = 0.5"), pd.concat([short, long]))["main"]
    low, high = np.quantile(fit.draws.posterior["et50"], [0.025, 0.975])
    assert low < 3 < high < 40


@pytest.mark.parametrize(
    ("curve", "share", "truth"),
    [
        ("exponential", lambda t: 1 - np.exp(-0.3 * t), {"onset": 0.3}),
        ("sigmoid_emax", lambda t: t**2 / (9 + t**2), {"et50": 3, "steepness": 2}),
    ],
)
def test_onset_and_steepness_are_recovered(curve, share, truth):
    data = trials(0, [0, 1, 2, 4, 8, 12], share=share)
    posterior = mbdsl.run(spec(MODEL, f"time {curve}", "fix rho = 0.5"), data)["main"].draws.posterior
    for name, value in truth.items():
        low, high = np.quantile(posterior[name], [0.025, 0.975])
        assert value / 3 < low < value < high < value * 3


TREATED = "time exponential\ntreats plateau, onset\nfix rho = 0.5\nbaseline from s0"


def test_priors_on_the_studies_onsets_do_not_add_up_to_a_difference_in_onset():
    """Placebo does nothing, so its onset is unknown. The drug's is six times that of the prior."""
    data = trials(0, [0, 2, 4, 8, 12], studies=12, share=lambda t: 1 - 2**-t)
    fit = mbdsl.run(spec(MODEL, TREATED), data)["main"]
    table = fit.parameters()
    assert table.lower["onset.d[drug0]"] < 0 < table.upper["onset.d[drug0]"]
    assert table["median"]["plateau.d[drug0]"] == pytest.approx(-0.5, abs=0.12)
    assert fit.contrasts(["drug0"], versus="placebo")["mean"].item() == pytest.approx(-0.375, abs=0.1)


def test_with_a_treated_onset_the_factor_has_each_arms_own_curve():
    time = np.array([0.0, 2, 4, 12])
    text = spec(MODEL, TREATED, "prior plateau.d ~ normal(0, 1)\nprior onset.mu.sd ~ halfnormal(0.5)")
    plan = mbdsl.compile(text, trials(-1, time, studies=1))["main"].plan
    plateau, _, start = (plan.variable[p.baselines.symbol].priors[0].arguments[1] for p in plan.predictors)
    covariance = np.kron(np.eye(2), 0.15**2 * 0.5 ** (abs(time[:, None] - time) / 4)) + start**2
    g = plateau * (1 - np.exp(-np.outer(np.exp([-2.5, -1.5]), time))).ravel()
    found = vagueness(plan).log_density({"onset_mu": np.array([[-2.0]]), "onset_d": np.array([[1.0]])})
    assert found == pytest.approx([np.log1p(g @ np.linalg.solve(covariance, g)) / 2])


def test_the_factor_is_free_of_units_names_order_and_the_reference():
    def slopes(data, reference, gap):
        lines = f"likelihood normal\nreference {reference}\ntime emax\ncorrelation ar1({gap})"
        plan = mbdsl.compile(spec(lines), data)["main"].plan
        return np.diff(vagueness(plan).log_density({"et50": gap * np.array([[0.1], [1.0], [10.0]])}))

    data = trials(-0.3, [0, 2, 4, 8, 12], studies=6, drugs=3).query("time < 12 or treatment != 'drug1'")
    other = data.assign(time=7 * data.time, mean=40 * data["mean"] + 3, se=40 * data.se)
    other = other.replace({"treatment": {"drug0": "z"}, "study": {"s0": "x"}})[::-1]
    assert slopes(other, "z", 28) == pytest.approx(slopes(data, "placebo", 4))


def test_simulate_draws_rho_from_its_default_prior():
    priors = [f"prior {name} ~ normal(0, 1)" for name in ("start", "mu", "d")]
    text = spec(MODEL, "time linear", *priors)
    assert len(
        mbdsl.simulate(text, trials(0, [0, 2, 4], studies=2), source="prior", datasets=2).performance()
    )


@pytest.mark.slow
@needs_jags
def test_jags_gives_our_posterior_with_a_treated_onset(tmp_path):
    text = spec(MODEL.removesuffix("predict with time = 2"), TREATED.removesuffix("baseline from s0"))
    assert_agrees(mbdsl.compile(text, trials(-1, [0, 2, 8], studies=2))["main"].plan, tmp_path)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["time emax"], True),
        (["time emax", "prior mu ~ normal(0, 10)"], True),
        (["time emax", "prior mu ~ normal(0, 10)", "prior d ~ normal(0, 10)"], False),
        (["time emax", "fix et50 = 3"], False),
        (["time linear"], False),
    ],
)
def test_only_a_default_prior_under_an_estimated_shape_has_the_factor(lines, expected):
    program = mbdsl.compile(spec(MODEL, *lines), trials(0, [0, 2, 4], studies=3))["main"]
    assert ("vague_penalty" in program.source) == expected


@pytest.mark.parametrize("placebo", [-1, 0.25], ids=["a strong signal", "less than chance"])
def test_the_factor_of_two_coefficients_is_a_determinant_less_the_gain_from_chance(placebo):
    lines = (
        "curve mine(t, height, slope, half) = height * t / (half + t) + slope * t\ntime mine",
        "prior half ~ lognormal(1, 1)\nprior d ~ normal(0, 1)\nfix rho = 0.5",
    )
    time = np.array([1.0, 2, 4, 12])
    data = trials(placebo, time, studies=1, seed=1)
    plan = mbdsl.compile(spec(MODEL, *lines), data)["main"].plan
    height, slope, start = (plan.variable[p.baselines.symbol].priors[0].numbers[1] for p in plan.predictors)
    covariance = 0.15**2 / 2 * 0.5 ** (abs(time[:, None] - time) / 4) + start**2
    g = np.c_[height * time / (3 + time), slope * time]
    expected = np.linalg.slogdet(covariance + g @ g.T)[1] - np.linalg.slogdet(covariance)[1]
    y = data.groupby("time")["mean"].mean().to_numpy()
    y = y - y[0]
    q = y @ (np.linalg.inv(covariance) - np.linalg.inv(covariance + g @ g.T)) @ y
    assert (q > 2) == (placebo == -1)
    # Zellner's marginal likelihood, at its best scale, takes the place of exp(q / 2).
    scale = np.r_[0, np.logspace(-3, 4, 20_000)]
    expected += np.max(q * scale / (1 + scale) - 2 * np.log1p(scale)) - q + 2
    assert vagueness(plan).log_density({"half_": np.array([[3.0]])}) == pytest.approx([expected / 2])


def drawn_text(figure):
    return " ".join(" ".join(each.get_text() for each in figure.findobj(Text)).split())


def test_a_curve_with_a_pole_is_drawn_from_the_first_visit_and_changes_are_called_so():
    data = trials(-1, [2, 4, 8], studies=2).assign(change=1)
    lines = 'data "" { change = change }\ntime fractional(-1)\nfix rho = 0.5\nbaseline from s1'
    plot = mbdsl.run(spec(MODEL, lines), data)["main"].plot
    figure = plot.over_time(absolute=True)
    assert min(min(line.get_xdata()) for line in figure.axes[0].lines if len(line.get_xdata())) == 2
    assert "changes from baseline in the patients of study s1" in drawn_text(figure)
    assert "changes from baseline: 2 trials" in drawn_text(plot.observed_times())


def test_without_a_curve_no_mark_doubts_the_times_that_are_drawn():
    data = trials(-1, [0, 2, 4], studies=2, drugs=2).query("time != 2 or study == 's0'")
    fit = mbdsl.run(spec(MODEL, "time split\nfix rho = 0.5"), data)["main"]
    assert "d[drug1]" in fit.record.unidentified and "*" not in drawn_text(fit.plot.over_time())


def test_without_a_curve_no_baseline_is_printed_for_a_time_that_its_study_lacks(tmp_path):
    trials(-1, [0, 2, 4], studies=2).query("time != 4 or study == 's0'").to_csv(
        tmp_path / "t.csv", index=False
    )
    (tmp_path / "m.mbn").write_text(f'data "t.csv"\n{MODEL}\ntime split\nfix rho = 0.5\nbaseline from s1')
    printed = command("run", tmp_path / "m.mbn").stdout
    assert "t2.baseline[s1]" in printed and "t4.baseline" not in printed
    names = mbdsl.run(tmp_path / "m.mbn")["main"].parameters(level=0.9).index
    assert "t2.baseline[s1]" in names and "t4.baseline[s1]" not in names
