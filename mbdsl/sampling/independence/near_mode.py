"""Independent proposals from the normal approximation of `laplace`, with some from a t distribution.

As in `proposal.py`, unknowns are drawn as two mirror images, of which one is kept in proportion to its
weight.
"""

from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.sampling import wide_normal
from mbdsl.sampling.hierarchy import PoorProposals
from mbdsl.sampling.identity import random_stream
from mbdsl.sampling.independence.chains import Proposals
from mbdsl.sampling.laplace import Laplace
from mbdsl.sampling.laplace.approximation import Given
from mbdsl.sampling.weights import efficiency

WIDE_SHARE = 0.05  # of the shared unknowns' draws, and of those of all the studies together
# Unless the weights of a pilot, which is discarded, are this good, the blocked sampler is quicker and safer.
# Other outcomes have no ridge to miss, and each of their patients makes that sampler's many moves dearer.
PILOT, ENOUGH, LEAST_WITHOUT_RIDGE = 200, 0.88, 0.65
VALUES_AT_ONCE = 500_000


class Mirrors(NamedTuple):
    """The signs that a proposal takes. Each pair of them costs one pass over the patients."""

    whole: tuple[int, ...]
    own: tuple[int, ...]  # of each study's own unknowns, which are chosen between study by study


# With slopes, most of the skew is in the shared unknowns, unless there are many studies. The cheaper is
# first.
WITH_SLOPES = Mirrors((1, -1), (1,)), Mirrors((1, -1), (1, -1))
WITHOUT_SLOPES = (Mirrors((1,), (1, -1)),)


class ModeProposer:
    def __init__(self, plan: Plan) -> None:
        self.laplace = Laplace(plan)
        for mirrors in WITH_SLOPES if plan.adjustment else WITHOUT_SLOPES:
            self.mirrors = mirrors
            if (found := efficiency(self.propose(PILOT, random_stream(plan, 1)).log_weight)) >= ENOUGH:
                return
        if plan.survival or found < LEAST_WITHOUT_RIDGE:
            raise PoorProposals

    def propose(self, count: int, rng: np.random.Generator) -> Proposals:
        density = self.laplace.density
        values = density.size * (density.shared_size + density.own_size if density.sds else 2)
        parts = np.array_split(np.arange(count), min(count, 1 + count * values // VALUES_AT_ONCE))
        drawn = (self._propose(len(part), rng) for part in parts)
        return Proposals(*map(np.concatenate, zip(*drawn, strict=True)))

    def _propose(self, count: int, rng: np.random.Generator) -> Proposals:
        laplace, density = self.laplace, self.laplace.density
        x = laplace.draw_sds(count, rng)
        given = laplace.given(x)
        z, log_z = _wide((count,), density.shared_size, WIDE_SHARE, rng)
        z_own, log_z_own = _wide(
            (count, density.studies), density.own_size, WIDE_SHARE / density.studies, rng
        )
        images = [self._image(given, sign * z, sign * z_own, rng) for sign in self.mirrors.whole]
        points, fitted, log_densities = (np.array(part) for part in zip(*images, strict=True))
        kept = _chosen(log_densities, rng), np.arange(count)
        log_density = given.log_prior + np.logaddexp.reduce(log_densities)
        log_proposal = laplace.log_density_of_sds(x) + log_z + log_z_own.sum(axis=1) - given.normal.log_size
        return Proposals(log_density - log_proposal, *density.drawn(points[kept], given.sds), fitted[kept])

    def _image(self, given: Given, z: Array, z_own: Array, rng: np.random.Generator) -> tuple[Array, ...]:
        """The points that are kept, their fitted values, and the log density summed over each study's
        images."""
        density, (sds, _, normal), signs = self.laplace.density, given, np.array(self.mirrors.own)
        tried = [normal.points(z, sign * z_own) for sign in signs]
        fitted = [density.fitted(points, sds) for points in tried]
        each = np.array(
            [density.of_studies(points, sds, own) for points, own in zip(tried, fitted, strict=True)]
        )
        kept = _chosen(each, rng)
        points = normal.points(z, signs[kept, None] * z_own)
        log_density = density.of_shared(points, sds) + np.logaddexp.reduce(each).sum(axis=1)
        return points, np.choose(kept[:, density.row_studies], fitted), log_density

    def every_arm(self, eta: Array) -> Array:
        return eta


def _chosen(log_weights: Array, rng: np.random.Generator) -> Array:
    """Places along the first axis, in proportion to the weights."""
    return np.asarray((log_weights + rng.gumbel(size=log_weights.shape)).argmax(axis=0))


def _wide(shape: tuple[int, ...], size: int, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draws shaped (*shape, size), and their log densities."""
    z = wide_normal.draw(size, int(np.prod(shape)), share, rng).T.reshape(*shape, size)
    return z, wide_normal.log_density((z**2).sum(axis=-1), size, share)
