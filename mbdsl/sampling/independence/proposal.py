"""Independent proposals for a simple plan, each with the log of its importance weight.

A proposal holds tau, the linear unknowns, and two mirror images of each study's level and random effects.
Averaging a study's two weights cancels most of their noise, and choosing one image in proportion to its
weight keeps the posterior exact (Andrieu and Roberts 2009, Ann Stat 37:697).
"""

import math
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.sampling.independence.approximation import Approximation, Grid
from mbdsl.sampling.independence.hierarchy import Hierarchy
from mbdsl.sampling.independence.tabulated import Tabulated

# A share of the linear unknowns' draws come from a t, whose tails outlast the posterior's.
WIDE_SHARE, WIDE_DF = 0.05, 3
MOST_SKEW = 0.5  # below 1, so that the stretch of a level is one to one
MEAN_HYPERBOLA = 1.355  # of sqrt(1 + z^2) for standard normal z, so that the stretch keeps the mean
VALUES_AT_ONCE = 30_000  # so that the work stays in the cache


class Proposals(NamedTuple):
    log_weight: Array  # (draws,)
    parameters: Array  # (draws, elements of the plan's parameters)
    eta: Array  # (draws, arms)


def propose(
    model: Hierarchy, approximation: Approximation, count: int, rng: np.random.Generator
) -> Proposals:
    grid, one_sided = approximation
    x, log_proposal = Tabulated(grid.x, grid.log_density).quantiles(rng.random(count))
    (tau, log_prior), cell = model.tau(x), grid.nearest(x)
    z = np.empty((grid.mean.shape[1], count))
    normal = [j for j in range(len(z)) if j not in one_sided]
    z[normal], log_z = _wide_normal(len(normal), count, rng)
    for j, shape in one_sided.items():
        z[j], log_density = shape.quantiles(rng.random(count))
        log_z += log_density
    unknowns = grid.mean[cell].T
    for i in np.unique(cell).tolist():
        unknowns[:, cell == i] += grid.root[i] @ z[:, cell == i]
    log_root = np.log(np.diagonal(grid.root, axis1=1, axis2=2)).sum(axis=1)
    log_weight = log_prior - log_proposal + model.linear_log_prior(unknowns) - log_z + log_root[cell]
    eta, step = np.empty((len(model.study), count)), max(16, VALUES_AT_ONCE // len(model.study))
    for some in (slice(start, start + step) for start in range(0, count, step)):
        of_studies, eta[:, some] = studies(model, grid, cell[some], tau[some], unknowns[:, some], rng)
        log_weight[some] += of_studies.sum(axis=0)
    return Proposals(log_weight, model.parameters(tau, unknowns), eta.T)


def _wide_normal(size: int, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draws that are mostly standard normal, and their log density."""
    z = rng.standard_normal((size, count))
    z /= np.where(rng.random(count) < WIDE_SHARE, np.sqrt(rng.chisquare(WIDE_DF, count) / WIDE_DF), 1)
    squares, half = (z**2).sum(axis=0), (WIDE_DF + size) / 2
    constant = math.lgamma(half) - math.lgamma(WIDE_DF / 2) - size / 2 * math.log(WIDE_DF / 2)
    wide = math.log(WIDE_SHARE) + constant - half * np.log1p(squares / WIDE_DF)
    return z, np.logaddexp(math.log1p(-WIDE_SHARE) - squares / 2, wide)


def studies(
    model: Hierarchy, grid: Grid, cell: Array, tau: Array, unknowns: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """For each study and draw, the log of an unbiased estimate of the study's likelihood, with its level and
    random effects integrated out. Also each arm's predictor."""
    plan, study, by_study = model.plan, model.study, model.by_study
    y, v = np.take(grid.y.T, cell, axis=1), np.take(grid.v.T, cell, axis=1)
    between = model.arm_sds[:, None] ** 2 * tau**2
    weight = 1 / (v + between)
    residual, kept = y - model.offset - model.design @ unknowns, v * weight
    if not plan.absolute:
        total = by_study(weight)
        residual -= (by_study(weight * residual) / total)[study]
        z = rng.standard_normal(total.shape)
        skew = np.clip(np.take(grid.skew.T, cell, axis=1) / 2, -MOST_SKEW, MOST_SKEW)
        hyperbola = np.sqrt(1 + z**2)
    # The integral is known for the normal approximation. The rest is the true density's departure from it.
    normal = by_study(np.log(kept) - weight * residual**2) / 2 - (0 if plan.absolute else np.log(total) / 2)
    shrinkage = kept * residual
    own = np.sqrt(kept * between) * rng.standard_normal(y.shape) if plan.tau else 0.0
    images, departures = [], []
    for sign in (1, -1):
        error, departure = shrinkage + sign * own, np.zeros(normal.shape)  # y less eta
        if not plan.absolute:
            # With few events a level has a long tail on one side, so its draws are stretched that way.
            level = sign * z + skew * (hyperbola - MEAN_HYPERBOLA)
            error = error - kept * (level / np.sqrt(total))[study]
            departure = np.log1p(skew * sign * z / hyperbola) + (z**2 - level**2) / 2
        images.append(eta := y - error)
        if plan.gives_contrasts.any():
            # Contrasts do not see the level.
            error = error - (by_study(error / v) / by_study(1 / v) * plan.gives_contrasts[:, None])[study]
        departure += by_study(model.log_likelihood(eta) + error**2 / (2 * v))
        departures.append(departure + model.baseline_log_prior(eta))
    both = np.logaddexp(*departures)
    takes_first = rng.random(both.shape) < np.exp(departures[0] - both)
    return normal + both, np.where(takes_first[study], *images)
