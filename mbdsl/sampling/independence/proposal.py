"""Independent proposals for a simple plan, each with the log of its importance weight.

A proposal holds tau, the linear unknowns, and two mirror images of each study's level and random effects.
Averaging a study's two weights cancels most of their noise, and choosing one image in proportion to its
weight keeps the posterior exact (Andrieu and Roberts 2009, Ann Stat 37:697).
"""

from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.sampling import wide_normal
from mbdsl.sampling.hierarchy import PoorProposals
from mbdsl.sampling.independence.approximation import Approximation, Grid
from mbdsl.sampling.independence.chains import Proposals
from mbdsl.sampling.independence.linear import Linear
from mbdsl.sampling.studies import Studies, Working
from mbdsl.sampling.tabulated import Tabulated

WIDE_SHARE = 0.05  # of the linear unknowns' draws
VALUES_AT_ONCE = 30_000  # so that the work stays in the cache


class GridProposer(NamedTuple):
    model: Linear
    approximation: Approximation

    def propose(self, count: int, rng: np.random.Generator) -> Proposals:
        return propose(self.model, self.approximation, count, rng)

    def every_arm(self, eta: Array) -> Array:
        if not self.model.is_accurate(eta.T):
            raise PoorProposals
        return self.model.every_arm(eta)


def propose(model: Linear, approximation: Approximation, count: int, rng: np.random.Generator) -> Proposals:
    grid, one_sided = approximation
    x, log_proposal = Tabulated(grid.x, grid.log_density).quantiles(rng.random(count))
    (tau, log_prior), cell = model.tau(x), grid.nearest(x)
    z = np.empty((grid.mean.shape[1], count))
    normal = [j for j in range(len(z)) if j not in one_sided]
    z[normal] = wide_normal.draw(len(normal), count, WIDE_SHARE, rng)
    log_z = wide_normal.log_density((z[normal] ** 2).sum(axis=0), len(normal), WIDE_SHARE)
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
    return Proposals(log_weight, model.parameters(tau, unknowns), eta.T, np.zeros((len(tau), 0)))


def studies(
    model: Linear, grid: Grid, cell: Array, tau: Array, unknowns: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """For each study and draw, the log of an unbiased estimate of the study's likelihood, with its level and
    random effects integrated out. Also each arm's predictor."""
    working = Working(*(np.take(part.T, cell, axis=1) for part in (grid.y, grid.v, grid.skew)))
    given = Studies(model, working, tau, model.offset + model.design @ unknowns)
    z = rng.standard_normal(given.normal.shape)
    z_arms = rng.standard_normal(working.y.shape) if model.plan.tau else 0.0
    (eta, departure), (mirrored, other) = given.at(z, z_arms), given.at(-z, -z_arms)
    both = np.logaddexp(departure, other)
    takes_first = rng.random(both.shape) < np.exp(departure - both)
    return given.normal + both, np.where(takes_first[model.study], eta, mirrored)
