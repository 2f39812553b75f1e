"""Normal approximations to a simple plan's posterior, one for each value of tau on a grid.

They only choose what is proposed. Each arm counts as one normal observation `y` with variance `v`.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.emit.approximations import Approximations
from mbdsl.plan.evidence import Evidence
from mbdsl.sampling.independence.linear import Linear
from mbdsl.sampling.studies import LOOSE_SD, SILENT, Nodes
from mbdsl.sampling.tabulated import TAIL_RATE, Tabulated

COARSE = np.arange(-16.0, 13.0)  # on the scale of log tau, around a typical value
QUANTILES = np.array([NormalDist().cdf(z) for z in np.linspace(-3.6, 3.6, 25)])
MOST_REFINEMENTS = 4
NEGLIGIBLE = 20  # below the greatest log density
VALUES_AT_ONCE = 2_000_000


class Grid(NamedTuple):
    """The first axis of each runs over the values of tau."""

    x: Array  # the coordinate of tau, ascending
    log_density: Array  # of x, approximately and up to a constant
    y: Array  # (grid, arms)
    v: Array
    skew: Array  # (grid, studies): of each study's level, given all else
    mean: Array  # (grid, unknowns)
    root: Array  # (grid, unknowns, unknowns): the unknowns are mean + root @ z, for standard normal z

    def nearest(self, x: Array) -> Array:
        return np.searchsorted((self.x[1:] + self.x[:-1]) / 2, x)

    def merged(self, other: "Grid") -> "Grid":
        _, order = np.unique(np.r_[self.x, other.x].round(9), return_index=True)
        return Grid(*(np.concatenate(parts)[order] for parts in zip(self, other, strict=True)))


class Approximation(NamedTuple):
    grid: Grid
    one_sided: dict[int, Tabulated]  # the elements of z that are nothing like normal, and what they are like


class Normal:
    """The posterior of the normal model, at several values of tau. Arrays are (arms or studies, grid)."""

    def __init__(self, model: Linear, tau: Array, y: Array, v: Array) -> None:
        study, by_study = model.study, model.by_study
        between = (model.arm_sds[:, None] * tau) ** 2
        self.weight = weight = 1 / (v + between)
        # A study's level is a weighted mean of its arms, unless the model is of the arms' own values.
        self.total = total = by_study(weight) + (np.inf if model.plan.absolute else 0)
        means = by_study(weight[..., None] * model.design[:, None]) / total[..., None]
        design = model.design - means.transpose(1, 0, 2)[:, study]  # (grid, arms, unknowns)
        weighted = design.transpose(0, 2, 1) * weight.T[:, None]
        self.root = np.linalg.inv(np.linalg.cholesky(model.prior_precision + weighted @ design)).transpose(
            0, 2, 1
        )
        score = (
            weighted @ (y - model.offset).T[..., None] + (model.prior_precision @ model.prior_mean)[:, None]
        )
        self.mean = (self.root @ (self.root.transpose(0, 2, 1) @ score))[..., 0]
        self.residual = y - model.offset - model.design @ self.mean.T
        self.residual -= (by_study(weight * self.residual) / total)[study]
        self.kept = kept = v * weight  # the share of a change in its mean that an arm follows
        self.loading = design @ self.root  # (grid, arms, unknowns): how z moves each arm's mean
        self.eta = y - kept * self.residual
        self.variance = kept * between + kept**2 * (1 / total[study] + (self.loading**2).sum(axis=2).T)


def approximate(model: Linear) -> Approximation | None:
    """None if the grid cannot be shown to cover the posterior of tau."""
    working = Approximations(model.plan).working_values()
    y, v = working["y"].values, working["v"].values
    loose = _loose_arms(model, y, v)
    x = COARSE if model.plan.tau else np.zeros(1)
    y, v = (np.tile(each, (len(x), 1)) for each in (y, np.where(loose, SILENT, v)))
    coarse = _fitted(model, loose, x, y, v, 4)
    grid = _refined(model, loose, coarse) if model.plan.tau else coarse
    if grid is None:
        return None
    return Approximation(grid, _one_sided(model, grid, loose) if loose.any() else {})


def _refined(model: Linear, loose: Array, grid: Grid) -> Grid | None:
    def fitted(grid: Grid, x: Array) -> Grid:
        near = grid.nearest(x)
        return _fitted(model, loose, x, grid.y[near], grid.v[near], 2)

    ends, inner = grid.log_density[[0, -1]], grid.log_density[[1, -2]]
    if not ((ends < grid.log_density.max() - 8) & (inner - ends > TAIL_RATE)).all():
        return None
    for _ in range(MOST_REFINEMENTS):
        if len(x := _around_unclear_modes(grid)):
            grid = grid.merged(fitted(grid, x))
    if len(_around_unclear_modes(grid)):
        return None
    while len(x := _beside_sharp_mode(grid)):
        grid = grid.merged(fitted(grid, x))
    for _ in range(MOST_REFINEMENTS):
        x, expected = Tabulated(grid.x, grid.log_density).quantiles(QUANTILES)
        finer, top = fitted(grid, x), grid.log_density.max()
        grid = grid.merged(finer)
        if np.abs(finer.log_density - top - expected)[4:-4].max() < 1:
            return None if _falls_too_fast(model, grid) else grid
    return None


def _falls_too_fast(model: Linear, grid: Grid) -> bool:
    """Whether some approximation has failed, as beside an arm with no events, and would cut off a tail of
    tau.

    The normal density of k random effects, times tau^k, rises with tau. So the likelihood times tau^k does.
    """
    tau, log_prior = model.tau(grid.x)
    plan = model.plan
    rest = (len(model.study) - (0 if plan.absolute else len(plan.trials.studies))) * np.log(tau) - log_prior
    least = np.fmax.accumulate(grid.log_density + rest) - rest
    return bool(((least > grid.log_density + 1) & (least > grid.log_density.max() - NEGLIGIBLE)).any())


def _around_unclear_modes(grid: Grid) -> Array:
    """More points for the grid, if tau has several modes. A narrow one can hide between two points, and
    the weights cannot warn of a mode that is never proposed."""
    x, height = grid.x, grid.log_density
    widths, slopes = np.diff(x), np.diff(height) / np.diff(x)
    peaks = np.flatnonzero((slopes[:-1] > 0) & (slopes[1:] <= 0)) + 1
    if len(peaks) < 2:
        return np.zeros(0)
    # A concave peak stays below the straight lines that run on from its two sides.
    rise = np.maximum(slopes[peaks - 1] * widths[peaks], -slopes[peaks] * widths[peaks - 1])
    unclear = peaks[(rise > 1) & (height[peaks] + rise > height.max() - NEGLIGIBLE)]
    return np.linspace(x[unclear - 1], x[unclear + 1], 9).ravel()


def _beside_sharp_mode(grid: Grid) -> Array:
    """Points halfway to the highest point's neighbours, if those are far below it, as with many studies."""
    top = int(grid.log_density.argmax())
    sides = np.array([top - 1, top + 1])
    far = (grid.log_density[sides] < grid.log_density[top] - 4) & (np.abs(grid.x[sides] - grid.x[top]) > 1e-4)
    return np.asarray((grid.x[sides[far]] + grid.x[top]) / 2)


def _loose_arms(model: Linear, y: Array, v: Array) -> Array:
    """The arms with no events, or nothing else, whose effects no other arm pins down."""
    one_sided = ~np.logical_and(*Evidence(model.plan).bounded)
    if not one_sided.any():
        return one_sided
    without = Normal(model, np.zeros(1), y[:, None], np.where(one_sided, SILENT, v)[:, None])
    return np.asarray(one_sided & ((without.loading[0] ** 2).sum(axis=1) > LOOSE_SD**2))


def _one_sided(model: Linear, grid: Grid, loose: Array) -> dict[int, Tabulated]:
    """An effect that rests on loose arms has its prior, cut off where they would have had events."""
    cell = [int(grid.log_density.argmax())]
    normal = Normal(model, model.tau(grid.x[cell])[0], grid.y[cell].T, grid.v[cell].T)
    loading, shapes = normal.loading[0], {}
    main = np.abs(loading).argmax(axis=1)
    for j in np.unique(main[loose]).tolist():
        arms, step = loose & (main == j), loading[:, j, None]
        # The points are dense where the arms reach their crude values, for the edge is there.
        edges = (normal.eta - grid.y[cell].T)[arms] / -step[arms]
        offsets = np.linspace(-8, 8, 17) / np.abs(step[arms]).max()
        z = np.unique(np.r_[np.linspace(-6, 6, 25), (edges + offsets).ravel()].round(9))
        # All else that is uncertain softens that edge.
        blur = np.sqrt(np.maximum(normal.variance - step**2, 0)).clip(max=LOOSE_SD) + 0.3
        blurred = [
            model.log_likelihood(normal.eta + step * z + shift * blur)[arms].sum(axis=0) - shift**2 / 2
            for shift in range(-3, 4)
        ]
        shapes[j] = Tabulated(z, np.logaddexp.reduce(blurred) - z**2 / 2)
    return shapes


def _fitted(model: Linear, loose: Array, x: Array, y: Array, v: Array, turns: int) -> Grid:
    step = max(1, VALUES_AT_ONCE // model.design.size)
    parts = [slice(start, start + step) for start in range(0, len(x), step)]
    grids = [_iterated(model, loose, x[part], y[part].T, v[part].T, turns) for part in parts]
    return Grid(*map(np.concatenate, zip(*grids, strict=True)))


def _iterated(model: Linear, loose: Array, x: Array, y: Array, v: Array, turns: int) -> Grid:
    plan, (tau, log_prior) = model.plan, model.tau(x)
    settled = (plan.gives_contrasts[model.study] | loose)[:, None]
    for turn in range(turns + 1):
        normal = Normal(model, tau, y, v)
        nodes = Nodes(model, normal.eta, normal.variance)
        if turn < turns:
            y, v = np.where(settled, [y, v], nodes.observations())

    excess = np.where(settled, 0, nodes.excess(y, v))
    log_density = (
        log_prior
        + (excess + (np.log(normal.kept) - normal.weight * normal.residual**2) / 2).sum(axis=0)
        + model.linear_log_prior(normal.mean.T)
        + np.log(np.diagonal(normal.root, axis1=1, axis2=2)).sum(axis=1)
        - (0 if plan.absolute else np.log(normal.total).sum(axis=0) / 2)
    )
    skew = model.by_study(np.where(settled, 0, nodes.third_derivative()) * normal.kept**3) / normal.total**1.5
    return Grid(x, log_density, y.T, v.T, skew.T, normal.mean, normal.root)
