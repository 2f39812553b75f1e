"""Importance weights: whether they can be trusted, and their Pareto smoothing.

The methods are those of Vehtari et al. (2024, J Mach Learn Res 25:72). ArviZ has them too, and the tests hold
ours to its values. Importing it takes longer than a fit.
"""

from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array

MOST_PARETO_K, HARMLESS_WEIGHT = 0.7, 10.0


def efficiency(log_weights: Array) -> float:
    """The effective share of the draws. It is 0 if any weight is not a number."""
    weights = np.exp(log_weights - log_weights.max())
    return float(np.nan_to_num(weights.mean() ** 2 / (weights**2).mean()))


def are_sound(log_weights: Array, least_efficiency: float) -> bool:
    if efficiency(log_weights) < least_efficiency:
        return False
    # The shape of the tail means nothing while even the largest weight is ordinary.
    weights = np.exp(log_weights - log_weights.max())
    return bool(1 / weights.mean() < HARMLESS_WEIGHT) or smoothed(log_weights).k <= MOST_PARETO_K


class Smoothed(NamedTuple):
    log_weights: Array  # The weights add up to 1.
    k: float  # the shape of their upper tail. It is infinite if that cannot be estimated


@np.errstate(all="ignore")
def smoothed(log_weights: Array) -> Smoothed:
    """The largest weights give way to the quantiles of a generalised Pareto distribution that is fitted to
    them."""
    weights, k = np.exp(log_weights - log_weights.max()), 0.0
    count = int(min(len(weights) / 5, 3 * np.sqrt(len(weights))))
    last, *tail = np.argsort(weights)[-count - 1 :]
    if not weights[last] > 1 - 1e-6:
        k, scale = _generalised_pareto(weights[tail] - weights[last])
        quantiles = scale * np.expm1(-k * np.log1p(-(np.arange(count) + 0.5) / count)) / k
        if np.isfinite(quantiles).all():
            weights[tail] = np.minimum(weights[last] + quantiles, 1)
        else:
            k = np.inf
    return Smoothed(np.log(weights / weights.sum()), k)


def _generalised_pareto(excess: Array) -> tuple[float, float]:
    """The shape and the scale of ascending values (Zhang and Stephens 2009, Technometrics 51:316)."""
    count = len(excess)
    points, quartile = 30 + int(np.sqrt(count)), excess[int(count / 4 + 0.5) - 1]
    rates = 1 / excess[-1] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    log_likelihood = count * (np.log(-rates / shapes) - shapes - 1)
    rate = np.average(rates, weights=np.exp(log_likelihood - log_likelihood.max()))
    shape = np.log1p(-rate * excess).mean()
    # A weak prior, worth ten weights, pulls the shape towards 0.5.
    return float((count * shape + 5) / (count + 10)), float(-shape / rate)
