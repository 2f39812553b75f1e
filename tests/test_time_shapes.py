"""Default priors must not choose the shape of a time course. All the trials here are simulated."""

import numpy as np
import pandas as pd
import pytest
from conftest import spec

import mbdsl
from mbdsl.plan.vagueness import vagueness

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")

MODEL = "likelihood normal\nreference placebo\neffects fixed\ncorrelation ar1(4)\npredict with time = 2"


def trials(placebo, times, studies=20, drugs=1, seed=0, rho=0.5):
    """et50 is 3 and each drug's plateau is -0.5, so its effect at time 2 is -0.2."""
    rng, times, rows = np.random.default_rng(seed), np.array(times, float), []
    root = 0.15 * np.linalg.cholesky(rho ** (np.abs(times[:, None] - times) / 4))
    for study in range(studies):
        start = rng.normal(6, 0.5)
        for treatment, plateau in (("placebo", placebo), (f"drug{study % drugs}", placebo - 0.5)):
            means = start + plateau * times / (3 + times) + root @ rng.normal(size=len(times))
            rows += [(f"s{study}", treatment, *each, 0.15) for each in zip(times, means, strict=True)]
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


def test_the_factor_of_two_coefficients_is_a_determinant():
    lines = (
        "curve mine(t, height, slope, half) = height * t / (half + t) + slope * t\ntime mine",
        "prior half ~ lognormal(1, 1)\nprior d ~ normal(0, 1)\nfix rho = 0.5",
    )
    time = np.array([1.0, 2, 4, 12])
    plan = mbdsl.compile(spec(MODEL, *lines), trials(-1, time, studies=1))["main"].plan
    height, slope, start = (plan.variable[p.baselines.symbol].priors[0].numbers[1] for p in plan.predictors)
    covariance = 0.15**2 / 2 * 0.5 ** (abs(time[:, None] - time) / 4) + start**2
    g = np.c_[height * time / (3 + time), slope * time]
    expected = np.linalg.slogdet(covariance + g @ g.T)[1] - np.linalg.slogdet(covariance)[1]
    assert vagueness(plan).log_density({"half_": np.array([[3.0]])}) == pytest.approx([expected / 2])
