"""Independent proposals for any plan whose parameters rest on many patients.

Given its SDs, the posterior of such a plan is nearly normal. So a proposal draws the SDs from their marginal
posterior under a quadratic log likelihood, and then the rest from the normal distribution that goes with
them. As in `proposal.py`, each study's own unknowns are drawn as mirror images, of which one is kept. If the
posterior is not nearly normal, the weights show it.
"""

from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.priors import Parent
from mbdsl.plan.variables import Variable
from mbdsl.sampling import wide_normal
from mbdsl.sampling.hierarchy import PoorProposals
from mbdsl.sampling.identity import random_stream
from mbdsl.sampling.independence.chains import Proposals
from mbdsl.sampling.independence.density import Density
from mbdsl.sampling.independence.expansion import Expander, Normal, SharedPrior
from mbdsl.sampling.independence.tabulated import Tabulated

MOST_UNKNOWNS = 1200
MOST_STEPS, SETTLED = 40, 0.02  # Newton's method stops when the log density gains no more than this.
SCANNED = np.arange(-10, 6.1, 1.0)  # the coordinates of an SD that are tried first
FINER, DROP = 24, 12.0  # This many more are tried where the log density is within DROP of its greatest.
FLATTER = 0.85  # the power to which an SD's density is raised, so that its tails outlast the posterior's
WIDE_SHARE, WIDE_STUDIES = 0.1, 0.25  # from a t: that share of draws, but no more studies than this in one
PILOT, PILOT_PAIRS = 50, 4  # draws that are discarded, and their pairs of mirror images
NOISE, MOST_PAIRS = 0.1, 12  # There are enough pairs if they add this to the variance of a weight of 1.
VALUES_AT_ONCE = 300_000


def is_nearly_normal(plan: Plan) -> bool:
    """The skew of a generalised gamma can have a long curved ridge, which proposals might never see."""
    return plan.survival is not None and plan.survival.family != "gengamma" and is_linear_given_sds(plan)


def is_linear_given_sds(plan: Plan) -> bool:
    """Whether `Laplace` can take the plan. The blocks' equations, and their own variables, may be anything
    that is smooth."""
    own = {symbol for block in plan.blocks for symbol in block.symbols}
    deviates = len(plan.trials.study) * sum(bool(each.heterogeneity) for each in plan.predictors)
    return (
        all(variable.role != "nonlinear" or variable.symbol in own for variable in plan.variables)
        and all(_has_plain_priors(plan, variable) for variable in plan.variables)
        and any(variable.role == "linear" for variable in plan.variables)
        and not any(predictor.risk for predictor in plan.predictors)
        and (plan.course is None or plan.survival is not None)
        and sum(variable.size for variable in plan.variables) + deviates <= MOST_UNKNOWNS
    )


def _has_plain_priors(plan: Plan, variable: Variable) -> bool:
    """One that depends on other variables must be normal, and only its SD may be one of the plan's SDs."""
    return all(
        variable.role != "sd"
        and prior.family == "normal"
        and all(
            (plan.variable[argument.symbol].role == "sd") == is_sd
            for argument, is_sd in zip(prior.arguments, (False, True), strict=True)
            if isinstance(argument, Parent)
        )
        for prior in variable.priors
        if prior.symbols
    )


class Images(NamedTuple):
    points: Array  # (images, draws, unknowns). The second half mirrors the first
    log_weights: Array  # (images, draws, studies)
    sds: dict[str, Array]
    shared_log_weight: Array  # (draws,)


class Laplace:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.density = plan, Density(plan)
        self.prior = SharedPrior(self.density)
        self._find_mode()
        self.pairs = self._pairs_needed(random_stream(plan, 1))

    def _normal(self, x: Array) -> tuple[Normal, dict[str, Array], Array]:
        """At some coordinates of the SDs. Also those SDs, and the log prior of the coordinates."""
        sds, log_prior = self.density.sds_at(x)
        return Normal(self.density, self.prior, self.likelihood, sds), sds, log_prior

    def _find_mode(self) -> None:
        """Newton's method, in which each step first moves the SDs to their medians."""
        density, expander = self.density, Expander(self.density)
        x, lengths = np.zeros(density.sd_count), np.r_[0, 0.5 ** np.arange(12)]
        point = density.typical * density.scales(density.sds_at(x[None])[0])[0]
        for _ in range(MOST_STEPS):
            self.likelihood, self.marginals = expander.about(point), list[Tabulated]()
            for i in range(len(x)):
                self.marginals.append(self._scan(x, i))
                x[i] = self.marginals[i].quantiles(np.array([0.5]))[0].item()
            normal, sds, _ = self._normal(np.tile(x, (len(lengths), 1)))
            zeros = np.zeros((1, density.size))
            mean = normal.points(zeros[:, : density.shared_size], density.own(zeros))
            tried = point + lengths[:, None] * (mean - point)
            heights = density.of_shared(tried, sds) + density.of_studies(tried, sds).sum(axis=1)
            if heights.max() - heights[0] < SETTLED:
                return
            point = tried[heights.argmax()]
        raise PoorProposals

    def _scan(self, x: Array, i: int) -> Tabulated:
        """The approximate posterior of one SD's coordinate, with the others where they are."""

        def heights(at: Array) -> Array:
            normal, _, log_prior = self._normal(np.where(np.arange(len(x)) == i, at[:, None], x))
            return np.asarray(np.fmax(normal.log_marginal + log_prior, -np.inf))

        coarse = heights(SCANNED)
        high = SCANNED[coarse >= coarse.max() - DROP]
        finer = np.linspace(high[0] - 0.9, high[-1] + 0.9, FINER)
        at, order = np.unique(np.r_[SCANNED, finer], return_index=True)
        return Tabulated(at, FLATTER * np.r_[coarse, heights(finer)][order])

    def _pairs_needed(self, rng: np.random.Generator) -> int:
        """So that the studies' estimates add little noise to a weight."""
        _, weights, _, _ = self._images(PILOT, PILOT_PAIRS, rng)
        of_pairs = np.logaddexp(*np.split(weights, 2))
        relative = PILOT_PAIRS * np.exp(of_pairs - np.logaddexp.reduce(of_pairs))
        variance = np.nan_to_num(relative.var(axis=0, ddof=1), nan=1).sum(axis=1).mean()
        if variance > 2 * NOISE * MOST_PAIRS:
            raise PoorProposals
        return int(np.clip(np.ceil(variance / NOISE), 1, MOST_PAIRS))

    def propose(self, count: int, rng: np.random.Generator) -> Proposals:
        density = self.density
        width = max(density.shared_size + density.own_size if density.sds else 0, 2 * self.pairs)
        parts = min(count, 1 + count * density.size * width // VALUES_AT_ONCE)
        drawn = (self._propose(len(part), rng) for part in np.array_split(np.arange(count), parts))
        return Proposals(*map(np.concatenate, zip(*drawn, strict=True)))

    def _propose(self, count: int, rng: np.random.Generator) -> Proposals:
        density = self.density
        points, weights, sds, log_weight = self._images(count, self.pairs, rng)
        # Gumbel noise picks each image in proportion to its weight.
        kept = (weights + rng.gumbel(size=weights.shape)).argmax(axis=0)
        own = np.take_along_axis(density.own(points), kept[None, ..., None], axis=0)
        chosen = np.hstack([points[0, :, : density.shared_size], own.reshape(count, -1)])
        values = density.by_symbol(chosen / density.scales(sds)) | sds
        return Proposals(
            log_weight + np.logaddexp.reduce(weights).sum(axis=1),
            np.hstack([values[variable.symbol] for variable in self.plan.parameters]),
            np.hstack(list(density.etas(values).values())),
        )

    def _images(self, count: int, pairs: int, rng: np.random.Generator) -> Images:
        density = self.density
        x, log_proposal = self._draw_sds(count, rng)
        normal, sds, log_prior = self._normal(x)
        z, log_z = _wide((count,), density.shared_size, WIDE_SHARE, rng)
        share = min(WIDE_SHARE, WIDE_STUDIES / density.studies)
        z_own, log_z_own = _wide((pairs, count, density.studies), density.own_size, share, rng)
        points = normal.points(z, np.concatenate([z_own, -z_own]))
        repeated = {symbol: np.tile(values, (2 * pairs, 1)) for symbol, values in sds.items()}
        of_studies = density.of_studies(points.reshape(-1, density.size), repeated).reshape(
            2 * pairs, count, -1
        )
        shared = log_prior + density.of_shared(points[0], sds) + normal.log_size - log_proposal - log_z
        return Images(points, of_studies - np.concatenate([log_z_own, log_z_own]), sds, shared)

    def _draw_sds(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Their coordinates, and the log density of those."""
        x, log_proposal = np.empty((count, len(self.marginals))), np.zeros(count)
        for i, marginal in enumerate(self.marginals):
            x[:, i], log_density = marginal.quantiles(rng.random(count))
            log_proposal += log_density
        return x, log_proposal

    def every_arm(self, eta: Array) -> Array:
        return eta


def _wide(shape: tuple[int, ...], size: int, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draws shaped (*shape, size), and their log densities."""
    z = wide_normal.draw(size, int(np.prod(shape)), share, rng).T.reshape(*shape, size)
    return z, wide_normal.log_density((z**2).sum(axis=-1), size, share)
