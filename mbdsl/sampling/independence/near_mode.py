"""Independent proposals from the normal approximation of `laplace`, with some from a t distribution.

As in `proposal.py`, each study's own unknowns are drawn as two mirror images, of which one is kept.
"""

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
PILOT, LEAST_EFFICIENCY, LEAST_WITHOUT_RIDGE = 200, 0.88, 0.65
VALUES_AT_ONCE = 500_000


class ModeProposer:
    def __init__(self, plan: Plan) -> None:
        self.laplace, self.signs = Laplace(plan), (1, -1) if plan.adjustment else (1,)
        least = LEAST_EFFICIENCY if plan.survival else LEAST_WITHOUT_RIDGE
        if efficiency(self.propose(PILOT, random_stream(plan, 1)).log_weight) < least:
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
        # With many slopes, most of the skew is in the shared unknowns, so those are mirrored too.
        images = [self._image(given, sign * z, z_own, rng) for sign in self.signs]
        points, log_densities = (np.array(part) for part in zip(*images, strict=True))
        kept = (log_densities + rng.gumbel(size=log_densities.shape)).argmax(axis=0)
        log_density = given.log_prior + np.logaddexp.reduce(log_densities)
        log_proposal = laplace.log_density_of_sds(x) + log_z + log_z_own.sum(axis=1) - given.normal.log_size
        return Proposals(
            log_density - log_proposal, *density.drawn(points[kept, np.arange(count)], given.sds)
        )

    def _image(self, given: Given, z: Array, z_own: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The points that are kept, and the log density summed over each study's two images."""
        density, (sds, _, normal) = self.laplace.density, given
        first, second = (density.of_studies(normal.points(z, image), sds) for image in (z_own, -z_own))
        both = np.logaddexp(first, second)
        takes_first = rng.random(both.shape) < np.exp(first - both)
        points = normal.points(z, np.where(takes_first[..., None], z_own, -z_own))
        return points, density.of_shared(points, sds) + both.sum(axis=1)

    def every_arm(self, eta: Array) -> Array:
        return eta


def _wide(shape: tuple[int, ...], size: int, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draws shaped (*shape, size), and their log densities."""
    z = wide_normal.draw(size, int(np.prod(shape)), share, rng).T.reshape(*shape, size)
    return z, wide_normal.log_density((z**2).sum(axis=-1), size, share)
