"""Distributions as papers give them: by their 95% limits, with or without the estimate between."""

import math
from collections.abc import Callable
from functools import lru_cache
from statistics import NormalDist

Z = NormalDist().inv_cdf(0.975)
Form = Callable[..., tuple[float, ...]]


def _sd(lower: float, upper: float, estimate: float | None = None) -> float:
    if not (lower < upper and (estimate is None or lower < estimate < upper)):
        raise ValueError
    return (upper - lower) / (2 * Z)


def normal(lower: float, upper: float, mean: float | None = None) -> tuple[float, float]:
    return (lower + upper) / 2 if mean is None else mean, _sd(lower, upper, mean)


def lognormal(lower: float, upper: float, median: float | None = None) -> tuple[float, float]:
    return normal(math.log(lower), math.log(upper), None if median is None else math.log(median))


def with_mean(from_mean_and_sd: Form) -> Form:
    """Keeps the mean, and takes the SD from the width of the interval."""
    return lambda mean, lower, upper: from_mean_and_sd(mean, _sd(lower, upper, mean))


def _root(function: Callable[[float], float]) -> float:
    """Of a function of a positive number. It raises ValueError if there is none."""
    from scipy.optimize import brentq

    return math.exp(brentq(lambda log: function(math.exp(log)), -4, 25))


@lru_cache(maxsize=1024)
def gamma(lower: float, upper: float) -> tuple[float, float]:
    from scipy.special import gammaincinv

    # The ratio of two quantiles depends on the shape alone.
    shape = _root(lambda a: gammaincinv(a, 0.025) / gammaincinv(a, 0.975) - lower / upper)
    if not 0 < lower < upper:
        raise ValueError
    return shape, float(gammaincinv(shape, 0.975)) / upper


@lru_cache(maxsize=1024)
def beta(lower: float, upper: float) -> tuple[float, float]:
    from scipy.special import betainc, btdtrib

    if not 0 < lower < upper < 1:
        raise ValueError
    # For each a, one b gives the upper limit.
    a = _root(lambda a: betainc(a, btdtrib(a, 0.975, upper), lower) - 0.025)
    return a, float(btdtrib(a, 0.975, upper))
