"""The mode, the curvature there, and the approximate marginal posterior of each SD."""

from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.sampling.hierarchy import PoorProposals
from mbdsl.sampling.laplace.density import Density
from mbdsl.sampling.laplace.expansion import Expander, Normal, SharedPrior
from mbdsl.sampling.tabulated import Tabulated

MOST_STEPS, SETTLED = 60, 0.02  # Newton's method stops when the log density gains no more than this.
LENGTHS = np.r_[0, 0.5 ** np.arange(15)]  # that are tried, as shares of its step
NEAR = 5.0  # a gain below which the quadratic is good enough to say where the SDs are
SCANNED = np.arange(-10, 6.1, 1.0)  # the coordinates of an SD that are tried first
FINER, DROP = 24, 12.0  # This many more are tried where the log density is within DROP of its greatest.
FLATTER = 0.85  # the power to which an SD's density is raised, so that its tails outlast the posterior's


class Given(NamedTuple):
    """What follows from each row of the SDs' coordinates."""

    sds: dict[str, Array]
    log_prior: Array  # of the coordinates
    normal: Normal


class Laplace:
    def __init__(self, plan: Plan) -> None:
        """Newton's method. Once it is near the mode, each step first moves the SDs to their medians."""
        self.density = density = Density(plan)
        self.prior, expander, self.marginals = SharedPrior(density), Expander(density), list[Tabulated]()
        x, is_near = np.zeros(density.sd_count), not density.sds
        point = density.typical * density.scales(density.sds_at(x[None])[0])[0]
        for _ in range(MOST_STEPS):
            self.likelihood, self.marginals = expander.about(point), []
            for i in range(len(x) * is_near):
                self.marginals.append(self._scan(x, i))
                x[i] = self.marginals[i].median
            point, gain = self._step(point, x)
            if is_near and gain < SETTLED:
                return
            is_near |= gain < NEAR
        raise PoorProposals

    def given(self, x: Array) -> Given:
        sds, log_prior = self.density.sds_at(x)
        return Given(sds, log_prior, Normal(self.density, self.prior, self.likelihood, sds))

    def draw_sds(self, count: int, rng: np.random.Generator) -> Array:
        """Their coordinates, (count, SDs)."""
        x = [marginal.quantiles(rng.random(count))[0] for marginal in self.marginals]
        return np.reshape(x, (-1, count)).T if x else np.zeros((count, 0))

    def log_density_of_sds(self, x: Array) -> Array:
        """As they are drawn, up to a constant."""
        parts = (marginal.at(column) for marginal, column in zip(self.marginals, x.T, strict=True))
        return sum(parts, np.zeros(len(x)))

    def _step(self, point: Array, x: Array) -> tuple[Array, float]:
        """The best point on the way to the normal distribution's mean, and its gain in log density."""
        density, zeros = self.density, np.zeros((1, self.density.size))
        mean = self.given(x[None]).normal.points(zeros[:, : density.shared_size], density.own(zeros))
        tried, sds = (
            point + LENGTHS[:, None] * (mean - point),
            density.sds_at(np.tile(x, (len(LENGTHS), 1)))[0],
        )
        heights = density.of_shared(tried, sds) + density.of_studies(tried, sds).sum(axis=1)
        return tried[heights.argmax()], float(heights.max() - heights[0])

    def _scan(self, x: Array, i: int) -> Tabulated:
        """The approximate posterior of one SD's coordinate, with the others where they are."""

        def heights(at: Array) -> Array:
            _, log_prior, normal = self.given(np.where(np.arange(len(x)) == i, at[:, None], x))
            return np.asarray(np.fmax(normal.log_marginal + log_prior, -np.inf))

        coarse = heights(SCANNED)
        high = SCANNED[coarse >= coarse.max() - DROP]
        finer = np.linspace(high[0] - 0.9, high[-1] + 0.9, FINER)
        at, order = np.unique(np.r_[SCANNED, finer], return_index=True)
        return Tabulated(at, FLATTER * np.r_[coarse, heights(finer)][order])
