"""What each family of priors is called in NumPyro, and how to draw from it without JAX."""

import math
from collections.abc import Callable
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.ir.priors import Distribution

DRAWS = 20_000


class Implementation(NamedTuple):
    numpyro: str  # takes the family's usual arguments, in their order
    draw: Callable[..., Array]
    kernel: Callable[..., Array]  # the log density, up to a constant


IMPLEMENTATIONS = {
    "normal": Implementation(
        "Normal",
        lambda rng, n, mean, sd: rng.normal(mean, sd, n),
        lambda x, mean, sd: -(((x - mean) / sd) ** 2) / 2,
    ),
    "halfnormal": Implementation(
        "HalfNormal", lambda rng, n, sd: abs(rng.normal(0, sd, n)), lambda x, sd: -((x / sd) ** 2) / 2
    ),
    "halfcauchy": Implementation(
        "HalfCauchy",
        lambda rng, n, scale: scale * abs(rng.standard_cauchy(n)),
        lambda x, scale: -np.log1p((x / scale) ** 2),
    ),
    "student_t": Implementation(
        "StudentT",
        lambda rng, n, df, mean, sd: mean + sd * rng.standard_t(df, n),
        lambda x, df, mean, sd: -(df + 1) / 2 * np.log1p(((x - mean) / sd) ** 2 / df),
    ),
    "uniform": Implementation("Uniform", lambda rng, n, a, b: rng.uniform(a, b, n), lambda x, a, b: 0 * x),
    "lognormal": Implementation(
        "LogNormal",
        lambda rng, n, mean, sd: rng.lognormal(mean, sd, n),
        lambda x, mean, sd: -np.log(x) - ((np.log(x) - mean) / sd) ** 2 / 2,
    ),
    "exponential": Implementation(
        "Exponential", lambda rng, n, rate: rng.exponential(1 / rate, n), lambda x, rate: -rate * x
    ),
    "gamma": Implementation(
        "Gamma",
        lambda rng, n, shape, rate: rng.gamma(shape, 1 / rate, n),
        lambda x, shape, rate: (shape - 1) * np.log(x) - rate * x,
    ),
    "beta": Implementation(
        "Beta",
        lambda rng, n, a, b: rng.beta(a, b, n),
        lambda x, a, b: (a - 1) * np.log(x) + (b - 1) * np.log1p(-x),
    ),
}


def draw(distribution: Distribution, rng: np.random.Generator, size: int) -> Array:
    return IMPLEMENTATIONS[distribution.family].draw(rng, size, *distribution.arguments)


@lru_cache(maxsize=128)
def prior_draws(distribution: Distribution) -> Array:
    """A fixed, sorted sample. It serves for starting values and warnings, never for results."""
    return np.sort(np.clip(draw(distribution, np.random.default_rng(0), DRAWS), -1e150, 1e150))


def quantile(distribution: Distribution, probability: float) -> float:
    if distribution.family == "normal":
        return NormalDist(*distribution.arguments).inv_cdf(probability)
    if distribution.family == "lognormal":
        return math.exp(min(max(NormalDist(*distribution.arguments).inv_cdf(probability), -345), 345))
    return float(prior_draws(distribution)[int(probability * DRAWS)])


def log_density(distribution: Distribution, x: Array) -> Array:
    """Up to a constant."""
    (low, high), arguments = distribution.support, distribution.arguments
    with np.errstate(all="ignore"):
        return np.where(
            (low < x) & (x < high), IMPLEMENTATIONS[distribution.family].kernel(x, *arguments), -np.inf
        )


def middle(distribution: Distribution) -> float:
    return quantile(distribution, 0.5)


def within(prior: Distribution, value: float) -> float:
    """The value, unless the prior all but rules it out."""
    if quantile(prior, 0.001) < value < quantile(prior, 0.999):
        return value
    return min(max(value, quantile(prior, 0.05)), quantile(prior, 0.95))


def as_normal(distribution: Distribution) -> tuple[float, float]:
    """The mean and SD of a normal distribution that is like this one."""
    if distribution.family == "normal":
        return distribution.arguments[0], distribution.arguments[1]
    spread = (quantile(distribution, 0.84) - quantile(distribution, 0.16)) / 2
    return quantile(distribution, 0.5), max(spread, 1e-6)
