"""Priors with all their numbers worked out, and what NumPy and NumPyro each call their families."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.ir.priors import FAMILIES

DRAWS = 20_000
FLAT_AT_END = (
    "halfnormal",
    "halfcauchy",
    "exponential",
    "uniform",
)  # whose density is finite, and not 0, there
EFFECT_SD = 10.0  # of a vague prior on an effect or a baseline, in the predictor's units


class Parent(NamedTuple):
    """An argument of a prior that is itself unknown, as the mean of a class is."""

    symbol: str
    element: int = 0


class Shift(NamedTuple):
    """A weighted sum of a variable's elements."""

    symbol: str
    weights: tuple[float, ...]


class Prior(NamedTuple):
    """The prior on one element of a variable."""

    family: str
    arguments: tuple[float | Parent, ...]  # the family's usual ones, in their order
    stated: bool = False  # by the user
    # Normal priors of one group are on contrasts against a common arm, and have correlation 1/2.
    # Then the contrast of any two of them has the same prior again.
    group: int | None = None
    shift: Shift | None = None  # added to the mean, which makes a normal prior a regression

    @property
    def parents(self) -> list[Parent]:
        return [argument for argument in self.arguments if isinstance(argument, Parent)]

    @property
    def symbols(self) -> list[str]:
        """Of all the variables that it depends on."""
        return [part.symbol for part in (*self.parents, self.shift) if part]

    @property
    def is_vague(self) -> bool:
        """Whether it is a default normal prior that depends on no other variable."""
        return self.family == "normal" and not (self.stated or self.symbols)

    @property
    def numbers(self) -> tuple[float, ...]:
        """The arguments of a prior that has no parents."""
        assert not self.parents
        return tuple(argument for argument in self.arguments if not isinstance(argument, Parent))

    @property
    def support(self) -> tuple[float, float]:
        family = FAMILIES[self.family]
        low, high = (
            self.numbers[family.arguments.index(end)] if isinstance(end, str) else end
            for end in family.support
        )
        return low, high

    @property
    def symmetric(self) -> bool:
        """About 0."""
        low, high = self.support
        named = dict(zip(FAMILIES[self.family].arguments, self.arguments, strict=True))
        return low == -high and named.get("mean", 0) == 0

    def given(self, draws: Mapping[str, Array]) -> list[Array]:
        """The arguments, with each parent's draws in its place."""
        arguments = [
            draws[argument.symbol][..., argument.element]
            if isinstance(argument, Parent)
            else np.asarray(argument)
            for argument in self.arguments
        ]
        if self.shift:
            arguments[0] = arguments[0] + draws[self.shift.symbol] @ self.shift.weights
        return arguments

    def __str__(self) -> str:
        return f"{self.family}({', '.join(f'{value:.4g}' for value in self.numbers)})"


class Implementation(NamedTuple):
    numpyro: str  # ARGUMENTS stands for the family's usual ones, in their order
    draw: Callable[..., Array]
    log_density: Callable[..., Array]  # within the support


def _log_normal(x: Array, mean: Array, sd: Array) -> Array:
    return np.asarray(-(((x - mean) / sd) ** 2) / 2 - np.log(sd * math.sqrt(2 * math.pi)))


log_gamma = np.vectorize(math.lgamma, [float])


def _log_beta(a: Array, b: Array | float) -> Array:
    return np.asarray(log_gamma(a) + log_gamma(b) - log_gamma(a + b))


def _log_student(x: Array, df: Array, mean: Array, sd: Array) -> Array:
    kernel = -(df + 1) / 2 * np.log1p(((x - mean) / sd) ** 2 / df)
    return np.asarray(kernel - np.log(sd * np.sqrt(df)) - _log_beta(df / 2, 0.5))


IMPLEMENTATIONS = {
    "normal": Implementation(
        "dist.Normal(ARGUMENTS)", lambda rng, n, mean, sd: rng.normal(mean, sd, n), _log_normal
    ),
    "halfnormal": Implementation(
        "dist.HalfNormal(ARGUMENTS)",
        lambda rng, n, sd: abs(rng.normal(0, sd, n)),
        lambda x, sd: math.log(2) + _log_normal(x, 0 * sd, sd),
    ),
    "halfcauchy": Implementation(
        "dist.HalfCauchy(ARGUMENTS)",
        lambda rng, n, scale: scale * abs(rng.standard_cauchy(n)),
        lambda x, scale: math.log(2) + _log_student(x, np.ones(()), 0 * scale, scale),
    ),
    "student_t": Implementation(
        "dist.StudentT(ARGUMENTS)",
        lambda rng, n, df, mean, sd: mean + sd * rng.standard_t(df, n),
        _log_student,
    ),
    "uniform": Implementation(
        "dist.Uniform(ARGUMENTS)",
        lambda rng, n, a, b: rng.uniform(a, b, n),
        lambda x, a, b: 0 * x - np.log(b - a),
    ),
    "lognormal": Implementation(
        "dist.LogNormal(ARGUMENTS)",
        lambda rng, n, mean, sd: rng.lognormal(mean, sd, n),
        lambda x, mean, sd: _log_normal(np.log(x), mean, sd) - np.log(x),
    ),
    "log_student_t": Implementation(
        "dist.TransformedDistribution(dist.StudentT(ARGUMENTS), dist.transforms.ExpTransform())",
        lambda rng, n, df, mean, sd: np.exp(np.clip(mean + sd * rng.standard_t(df, n), -345, 345)),
        lambda x, df, mean, sd: _log_student(np.log(x), df, mean, sd) - np.log(x),
    ),
    "exponential": Implementation(
        "dist.Exponential(ARGUMENTS)",
        lambda rng, n, rate: rng.exponential(1 / rate, n),
        lambda x, rate: np.log(rate) - rate * x,
    ),
    "gamma": Implementation(
        "dist.Gamma(ARGUMENTS)",
        lambda rng, n, shape, rate: rng.gamma(shape, 1 / rate, n),
        lambda x, shape, rate: shape * np.log(rate * x) - np.log(x) - rate * x - log_gamma(shape),
    ),
    "beta": Implementation(
        "dist.Beta(ARGUMENTS)",
        lambda rng, n, a, b: rng.beta(a, b, n),
        lambda x, a, b: (a - 1) * np.log(x) + (b - 1) * np.log1p(-x) - _log_beta(a, b),
    ),
}


def draw(
    prior: Prior, rng: np.random.Generator, size: int, parents: Mapping[str, Array] | None = None
) -> Array:
    return IMPLEMENTATIONS[prior.family].draw(rng, size, *prior.given(parents or {}))


def log_density(prior: Prior, x: Array, parents: Mapping[str, Array] | None = None) -> Array:
    low, high = prior.support
    with np.errstate(all="ignore"):
        inside = IMPLEMENTATIONS[prior.family].log_density(x, *prior.given(parents or {}))
    return np.where((low < x) & (x < high), inside, -np.inf)


@lru_cache(maxsize=128)
def prior_draws(prior: Prior) -> Array:
    """A fixed, sorted sample. It serves for starting values and warnings, never for results."""
    return np.sort(np.clip(draw(prior, np.random.default_rng(0), DRAWS), -1e150, 1e150))


def quantile(prior: Prior, probability: float) -> float:
    if prior.family == "normal":
        return NormalDist(*prior.numbers).inv_cdf(probability)
    if prior.family == "lognormal":
        return math.exp(min(max(NormalDist(*prior.numbers).inv_cdf(probability), -345), 345))
    return float(prior_draws(prior)[int(probability * DRAWS)])


def plausible(prior: Prior, value: float) -> float:
    """The value itself or, if the prior all but rules it out, the nearest one that it does not."""
    if quantile(prior, 0.001) < value < quantile(prior, 0.999):
        return value
    nearest = min(max(value, quantile(prior, 0.05)), quantile(prior, 0.95))
    # A flat prior, as uniform(0, 100000), gives little of its mass to small values but does not rule them
    # out.
    own, other = log_density(prior, np.array([value, nearest]))
    return value if prior.family in FLAT_AT_END and own >= other else nearest


def as_normal(prior: Prior) -> tuple[float, float]:
    """The mean and SD of a normal distribution that is like this one."""
    if prior.family == "normal":
        return prior.numbers[0], prior.numbers[1]
    spread = (quantile(prior, 0.84) - quantile(prior, 0.16)) / 2
    return quantile(prior, 0.5), max(spread, 1e-6)


def correlation_precision(priors: tuple[Prior, ...]) -> Array:
    """The inverse correlation matrix of normal priors, of which those of one group have correlation 1/2."""
    group = np.array([-1 - i if prior.group is None else prior.group for i, prior in enumerate(priors)])
    same = np.equal.outer(group, group)
    return np.asarray(2 * (np.eye(len(group)) - same / (same.sum(axis=1) + 1)))
