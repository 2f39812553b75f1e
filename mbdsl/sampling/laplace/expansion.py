"""A plan's log likelihood as a quadratic about the mode, and the normal posterior that it gives for any
SDs."""

from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan.formulas import OPERATIONS
from mbdsl.plan.priors import EFFECT_SD, Parent, as_normal, correlation_precision
from mbdsl.plan.variables import Draws
from mbdsl.sampling.laplace.density import Density, turns

STEP = 1e-3  # of a finite difference, as a share of an ordinary effect


class Quadratic(NamedTuple):
    """The log likelihood of a point c is about slope'c - c'(curvature)c / 2."""

    slope: Array
    curvature: Array


class Expander:
    """It takes differences in what the likelihood starts from, which are its *inputs*: each arm's predictors,
    and the blocks' own variables. Arms are independent, so one evaluation moves them all. Published contrasts
    join the arms of a study, and then the *units* that move together are studies."""

    def __init__(self, density: Density) -> None:
        self.density, plan = density, density.plan
        self.unit = plan.trials.study if plan.gives_contrasts.any() else np.arange(len(plan.trials.study))
        self.units, turn = int(self.unit.max()) + 1, turns(self.unit)
        # By name: which of a unit's inputs each element is, and the step that it takes.
        self.slots, steps = dict[str, Array](), list[float]()
        for predictor in plan.predictors:
            self.slots[predictor.named("eta")] = len(steps) + turn
            steps += [STEP * predictor.unit] * (turn.max() + 1)
        own = {symbol for block in plan.blocks for symbol in block.symbols}
        for variable in (variable for variable in density.shared if variable.symbol in own):
            self.slots[variable.symbol] = len(steps) + np.arange(variable.size)
            steps += (STEP * np.minimum(variable.spread / EFFECT_SD, 1)).tolist()
        self.steps = np.array(steps)

        probes = self._inputs(np.eye(density.size + 1, density.size, -1))
        self.design = np.zeros((self.units, len(steps), density.size))  # the slope of each input
        for name, slots in self.slots.items():
            self.design[slice(None) if name in own else self.unit, slots] = (
                probes[name][1:] - probes[name][0]
            ).T

    def _unit_sds(self, count: int) -> dict[str, Array]:
        """With SDs of 1, a centred unknown is the plan's own."""
        return {variable.symbol: np.ones((count, variable.size)) for variable in self.density.sds}

    def _inputs(self, points: Array) -> dict[str, Array]:
        values = self.density.by_symbol(points) | self._unit_sds(len(points))
        return values | self.density.etas(values)

    def about(self, point: Array) -> Quadratic:
        size, inputs = len(self.steps), self._inputs(point[None])
        first, second = np.triu_indices(size, 1)
        axes = np.diag(self.steps)
        moves = np.vstack([axes, axes[first] + axes[second]])
        moves = np.vstack([np.zeros(size), moves, -moves])
        moved = {name: inputs[name] + moves[:, slots] for name, slots in self.slots.items()}
        rows = self.density.row_log_likelihoods(moved | self._unit_sds(len(moves)))
        heights = OPERATIONS["sum_by"].numpy(rows, self.unit[self.density.plan.row_arms], self.units).T
        up, down = np.hsplit(heights[:, 1:] - heights[:, :1], 2)
        along, across = np.hsplit(-up - down, [size])
        curvature = along[:, None] * np.eye(size)
        curvature[:, second, first] = (across - along[:, first] - along[:, second]) / 2
        # A unit's likelihood may bend upwards in some direction, which a normal distribution cannot.
        sizes, directions = np.linalg.eigh(curvature)  # It reads the lower triangle.
        design = self.design / self.steps[:, None]
        root = (np.sqrt(np.maximum(sizes, 0))[..., None] * directions.mT @ design).reshape(-1, len(point))
        slope, whole = np.tensordot((up - down)[:, :size] / 2, design), root.T @ root
        return Quadratic(slope + whole @ point, whole)


class SharedPrior:
    """The shared unknowns' priors, as normal ones. The mean of one may be linear in the others, and its SD
    may be one of the plan's."""

    def __init__(self, density: Density) -> None:
        size, priors = density.shared_size, [prior for v in density.shared for prior in v.priors]
        probes = density.by_symbol(np.eye(size + 1, density.size, -1))
        means, self.sds = np.zeros((size, size + 1)), list[float | Parent]()
        for i, prior in enumerate(priors):
            if prior.symbols:
                means[i], sd = (
                    prior._replace(arguments=prior.arguments[:1]).given(probes)[0],
                    prior.arguments[1],
                )
            else:
                means[i], sd = as_normal(prior)
            self.sds.append(sd)
        self.mean, self.departures = means[:, 0], np.eye(size) - (means[:, 1:] - means[:, :1])
        self.precision = np.zeros((size, size))  # of the departures, each in its own SDs
        for variable in density.shared:
            place = density.places[variable.symbol]
            self.precision[np.ix_(place, place)] = correlation_precision(variable.priors)

    def given(self, sds: Draws, scales: Array) -> tuple[Quadratic, Array]:
        """For each row of SDs, the log prior of the centred unknowns, and its value where they are 0."""
        columns = (sds[sd.symbol][:, sd.element] if isinstance(sd, Parent) else [sd] for sd in self.sds)
        sd = np.column_stack(np.broadcast_arrays(*columns))
        scores, mean = self.departures / sd[..., None], (self.mean / sd)[..., None]
        weighted = scores.mT @ self.precision
        curvature = weighted @ scores / (scales[:, None] * scales[..., None])
        height = -(mean.mT @ self.precision @ mean)[:, 0, 0] / 2 - np.log(sd * scales).sum(axis=1)
        return Quadratic((weighted @ mean)[..., 0] / scales, curvature), height


def _inverse_root(precision: Array) -> tuple[Array, Array]:
    """The inverse of its Cholesky factor, and the log determinant of that. NumPy has no triangular solver,
    and its general one takes four times as long as this."""
    factor, root = np.linalg.cholesky(precision), np.zeros_like(precision)
    for i in range(precision.shape[-1]):
        root[..., i, i] = 1 / factor[..., i, i]
        root[..., i, :i] = -(factor[..., i, None, :i] @ root[..., :i, :i])[..., 0, :] * root[..., i, i, None]
    return root, np.log(np.diagonal(root, axis1=-2, axis2=-1)).sum(axis=-1)


class Normal:
    """The posterior under a quadratic log likelihood, for each row of SDs. Given the shared unknowns, the
    studies' own are independent. So each study has a small matrix, and the work is in proportion to their
    number."""

    def __init__(self, density: Density, prior: SharedPrior, likelihood: Quadratic, sds: Draws) -> None:
        scales, shared = density.scales(sds), slice(density.shared_size)
        own, (slope, curvature) = density.own(np.arange(density.size)), likelihood
        sd = density.own_sd * density.own(scales)
        within = curvature[own[..., None], own[:, None]] + np.eye(density.own_size) / sd[..., None] ** 2
        self.own_root, own_log_size = _inverse_root(within)
        self.links = self.own_root @ curvature[own, shared]
        self.own_shift = self.own_root @ (slope[own] + density.own_mean / density.own_sd / sd)[..., None]

        (prior_slope, prior_curvature), height = prior.given(sds, scales[:, shared])
        links, shift = (part.reshape(len(part), own.size, -1) for part in (self.links, self.own_shift))
        self.root, log_size = _inverse_root(curvature[shared, shared] + prior_curvature - links.mT @ links)
        self.shift = self.root @ ((slope[shared] + prior_slope)[..., None] - links.mT @ shift)

        self.log_size = log_size + own_log_size.sum(axis=1)  # of the map from standard normals to a point
        gained = ((self.shift**2).sum(axis=(1, 2)) + (shift**2).sum(axis=(1, 2))) / 2
        self.log_marginal = gained + self.log_size + height - np.log(sd).sum(axis=(1, 2))

    def adopt(self, other: "Normal", rows: Array) -> None:
        for name, values in vars(other).items():
            getattr(self, name)[rows] = values[rows]

    def points(self, z: Array, z_own: Array) -> Array:
        """From standard normals, shaped (draws, shared) and (..., draws, studies, own)."""
        shared = self.root.mT @ (self.shift + z[..., None])
        own = self.own_root.mT @ (self.own_shift - self.links @ shared[:, None] + z_own[..., None])
        own = own.reshape(*own.shape[:-3], -1)
        return np.concatenate([np.broadcast_to(shared[..., 0], (*own.shape[:-1], z.shape[1])), own], axis=-1)
