"""A meta-analysis of each comparison on its own, all worked out together.

Each trial keeps its own baseline and the model's likelihood, so no cell needs a correction. With a common
effect this is maximum likelihood. With random effects it is penalised quasi-likelihood, with tau by REML
(Breslow and Clayton 1993, JASA 88:9). For normal data, both are the usual inverse-variance analyses.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from mbdsl.analysis.direct.pairs import Pairs, Results
from mbdsl.analysis.direct.scoring import MOST_STEPS, SETTLED, Scoring
from mbdsl.data.arithmetic import Array

TAUS = np.r_[0, np.geomspace(1e-3, 1, 25)]  # as shares of the range of a comparison's results


class Pooled(NamedTuple):
    """Of each comparison, but for the last two. NaN stands for no estimate."""

    estimate: Array
    variance: Array
    tau: Array
    q: Array  # the weighted sum of squared residuals, which is Cochran's if the effect is common
    working: Results  # of each pair, at the fitted values
    side_variances: Array  # (pairs, 2), likewise


def trial_counts(pairs: Pairs) -> Array:
    return pairs.by_comparison(pairs.informative).astype(int)


def needs_correction(pairs: Pairs) -> Array:
    """Whether a comparison has no finite estimate, as when one treatment has no events in any trial."""
    below, above = (pairs.by_comparison(bound) > 0 for bound in pairs.bounds)
    return np.asarray(below != above)


def pool(pairs: Pairs, random: bool) -> Pooled:
    sides = pairs.corrected(needs_correction(pairs)[pairs.comparison] & pairs.zero_cell)
    with np.errstate(divide="ignore", invalid="ignore"):
        pooled = _fitted(pairs, sides, random)
    # One trial is its own meta-analysis.
    alone = np.flatnonzero(pairs.informative & (trial_counts(pairs) == 1)[pairs.comparison])
    pooled.estimate[pairs.comparison[alone]] = pairs.own.estimate[alone]
    pooled.variance[pairs.comparison[alone]] = pairs.own.variance[alone]
    return pooled


def _fitted(pairs: Pairs, sides: Scoring, random: bool) -> Pooled:
    of, eta = pairs.comparison, pairs.own_values
    moving = np.repeat(pairs.informative & ~pairs.published, 2)
    tau_squared = _highest_peak(pairs) if random else np.zeros(len(pairs.compared))
    pace, last = np.ones(len(tau_squared)), np.zeros(len(tau_squared))
    stride, last_move = np.ones(len(eta)), np.zeros(len(eta))
    for steps in range(MOST_STEPS):
        values, variances = sides.working_values(eta)
        y, v = working = pairs.differences(values, variances)
        weight = pairs.informative / (v + tau_squared[of])
        variance = 1 / pairs.by_comparison(weight)
        estimate = pairs.by_comparison(weight * y) * variance
        pull = np.nan_to_num(weight * (y - estimate[of]))
        # Each side takes its share of the trial's residual.
        target = values + variances * np.column_stack([pull, -pull]).ravel()
        move = np.where(moving, sides.towards(eta, target) - eta, 0)
        if steps > MOST_STEPS // 10:
            # Near a limit of the risk, full steps can swing for ever. Each side then finds its own stride.
            stride = np.where(move * last_move < 0, stride / 2, np.minimum(1.2 * stride, 1))
        eta, last_move = eta + stride * move, move
        change = pairs.by_comparison(np.abs(move).reshape(-1, 2).sum(axis=1) / np.sqrt(v))
        if random:
            step = np.maximum(_reml_step(pairs, weight, pull), -tau_squared)
            pace = np.where(step * last < -0.5 * last**2, pace / 2, pace)  # if it is swinging to and fro
            tau_squared, last = tau_squared + pace * step, step
            change += np.nan_to_num(np.abs(step) / variance)
        if (change < 10 * SETTLED).all():
            break
    estimate = np.where(change < 1e-2, estimate, np.nan)
    q = pairs.by_comparison(np.nan_to_num(pull * (y - estimate[of])))
    tau = np.where(np.isnan(estimate), np.nan, np.sqrt(tau_squared))
    return Pooled(estimate, variance, tau, q, working, variances.reshape(-1, 2))


def _highest_peak(pairs: Pairs) -> Array:
    """A start for tau squared, from the trials' own results. The restricted likelihood can have two peaks."""
    of, y, v = pairs.comparison, np.nan_to_num(pairs.own.estimate), pairs.own.variance
    starts = np.searchsorted(of, np.arange(len(pairs.compared)))
    grid = np.outer(np.maximum.reduceat(y, starts) - np.minimum.reduceat(y, starts), TAUS) ** 2
    weight = pairs.informative[:, None] / (v[:, None] + grid[of])
    total = np.add.reduceat(weight, starts)
    residual = y[:, None] - (np.add.reduceat(weight * y[:, None], starts) / total)[of]
    by_pair = weight * residual**2 + pairs.informative[:, None] * np.log(v[:, None] + grid[of])
    best = np.nan_to_num(np.add.reduceat(by_pair, starts) + np.log(total)).argmin(axis=1)
    return np.asarray(np.where(trial_counts(pairs) > 1, grid[np.arange(len(grid)), best], 0))


def _reml_step(pairs: Pairs, weight: Array, pull: Array) -> Array:
    """Of Fisher scoring for tau squared."""
    first, second, third = (pairs.by_comparison(weight**power) for power in (1, 2, 3))
    score = pairs.by_comparison(pull**2) - first + second / first
    information = second - 2 * third / first + (second / first) ** 2
    return np.asarray(np.where(trial_counts(pairs) > 1, np.nan_to_num(score / information), 0))


def chi_squared_tail(q: float, freedom: int) -> float:
    """By its finite series, as a run must not wait for SciPy."""
    if q <= 0:
        return 1.0
    half, odd = q / 2, freedom % 2
    powers = (i + odd / 2 for i in range(freedom // 2))
    series = sum(math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers)
    return min(1.0, series + (math.erfc(math.sqrt(half)) if odd else 0))


@cache
def t_limit(freedom: int) -> float:
    """The 97.5% point of Student's t, also without SciPy. With t = sqrt(freedom) tan(angle), the angle's
    density is a power of its cosine, which is summed on a grid."""
    angles = np.linspace(0, min(math.pi / 2, 12 / math.sqrt(freedom)), 20_001)
    density = np.cos(angles) ** (freedom - 1)
    area = np.r_[0, np.cumsum(density[1:] + density[:-1])]
    return math.sqrt(freedom) * math.tan(np.interp(0.95 * area[-1], area, angles))
