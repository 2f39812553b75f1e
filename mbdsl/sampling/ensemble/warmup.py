"""Warm-up: the proposals are fitted to where the walkers settle. Nothing adapts after it."""

import math
from collections.abc import Callable

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.sampling.ensemble.exact import ExactWalkers
from mbdsl.sampling.ensemble.moves import Movers
from mbdsl.sampling.ensemble.observations import fit_observations, silence_loose_arms
from mbdsl.sampling.ensemble.tangent import Tangent
from mbdsl.sampling.ensemble.walkers import Walkers
from mbdsl.sampling.ensemble.warp import Warp
from mbdsl.sampling.hierarchy import PoorProposals

LEAST_TURNS, MOST_TURNS = 10, 30  # of two sweeps each
MOST_DRIFT = 0.5  # of a quartile over the later half of those, in interquartile ranges
ACCEPTANCE = 0.65  # that the size of the blocks aims at
LEAST_SCREENED = 0.72  # the acceptance by the exact density below which the approximation does not screen
HOPELESS = 25  # a log density so far below the others' that the place can hold none of the posterior
TRIAL_SWEEPS, MOST_REPEATS = 5, 8


def warm_up(walkers: Walkers) -> None:
    unknowns, loose = walkers.unknowns, silence_loose_arms(walkers)

    def change_coordinates(turn: int, x: Array) -> None:
        if turn in (1, 2, 4, 6) and unknowns.bending.size and unknowns.parents:
            _fit_tangent(walkers, x)

    def refit(turn: int) -> None:
        if turn in (2, 5):
            fit_observations(walkers, loose)

    if unknowns.shapes:
        _adapt(walkers, change_coordinates, refit)
    for _ in range(1 if unknowns.shapes else 3):
        fit_observations(walkers, loose)
    if np.mean([walkers.sweep() for _ in range(2)]) < LEAST_SCREENED:
        walkers.adopt(linear=Warp.plain(unknowns.linear.size))
        _adapt(walkers)
    _choose_repeats(walkers)


def warm_up_exact(walkers: ExactWalkers) -> None:
    """For walkers whose weights need no correction."""

    def change_coordinates(turn: int, x: Array) -> None:
        if turn % 2 == 0:
            walkers.recentre(x)

    if walkers.unknowns.shapes:
        _adapt(walkers, change_coordinates)
        _choose_repeats(walkers)


def _adapt(
    walkers: Movers,
    change_coordinates: Callable[[int, Array], None] = lambda turn, x: None,
    refit: Callable[[int], None] = lambda turn: None,
) -> None:
    """On the approximate posterior or, once the linear parameters have a warp, on the exact one. The two
    functions improve the approximation in some turns."""
    exact, history = walkers.settings.linear is not None, list[Array]()
    for turn in range(1, MOST_TURNS + 1):
        accepted = np.mean([walkers.sweep() for _ in range(2)]) if exact else _move_shapes(walkers, turn >= 3)
        history = [*history, _unwarped(walkers)][-math.ceil(turn / 2) :]
        x = np.concatenate(history)
        change_coordinates(turn, x)
        history = np.split(x, len(history))
        _fit_warps(walkers, x, float(accepted))
        refit(turn)
        before, after = (np.quantile(each, [0.25, 0.75], axis=0) for each in (history[0], history[-1]))
        if turn >= LEAST_TURNS and (np.abs(after - before) < MOST_DRIFT * (after[1] - after[0])).all():
            return


def _move_shapes(walkers: Movers, gather: bool) -> float:
    walkers.z, weight, first = walkers.move_shapes(walkers.z, walkers.weight(walkers.z))
    walkers.z, weight, second = walkers.move_shapes(walkers.z, weight)
    if gather:
        _gather(walkers, weight)
    return (first + second) / 2


def _gather(walkers: Movers, weight: Array) -> None:
    """A walker that is still far from the posterior joins one that is not."""
    z, shapes = walkers.z, walkers.unknowns.shapes
    heights = weight - (z[:, :shapes] ** 2).sum(axis=1) / 2
    lost = ~(heights > np.median(heights) - HOPELESS - shapes / 2)
    if lost.all():
        raise PoorProposals
    z[lost] = z[walkers.rng.choice(np.flatnonzero(~lost), lost.sum())]
    walkers.adopt()


def _unwarped(walkers: Movers) -> Array:
    """Of the coordinates that have a warp."""
    settings, (shapes, linear) = walkers.settings, np.hsplit(walkers.z, [walkers.unknowns.shapes])
    x = settings.shapes(shapes)[0]
    return np.hstack([x, settings.linear(linear)[0]]) if settings.linear else x


def _fit_tangent(walkers: Walkers, x: Array) -> None:
    """Also changes x to the new coordinates."""
    before, free = walkers.settings.tangent, walkers.unknowns.free
    tangent = Tangent(walkers.settings.least_squares, *walkers.approximate_draws())
    values, bending = free.at(x)[0], x[:, free.size :]
    standard = before.given(values, len(x)).at(bending) if before else bending
    bending[:] = tangent.given(values, len(x)).standardised(standard)
    walkers.adopt(tangent=tangent)


def _fit_warps(walkers: Movers, x: Array, accepted: float) -> None:
    """The last rows of x are where the walkers are now."""
    if not np.isfinite(x).all():
        raise PoorProposals
    z, settings, size = walkers.z, walkers.settings, walkers.unknowns.shapes
    effective, now = math.sqrt(len(x) * len(z)), x[-len(z) :]
    shapes, linear = Warp.like(x[:, :size], effective), None
    z[:, :size] = shapes.inverse(now[:, :size])
    if settings.linear:
        linear = Warp.like(x[:, size:], effective)
        z[:, size:] = linear.inverse(now[:, size:])
    # The log of the acceptance goes about as the root of the size of a block.
    growth = np.clip(math.log(max(accepted, 0.01)) / math.log(ACCEPTANCE), 0.8, 1.25) ** 2
    blocks = min(max(round(settings.blocks * growth), 1), x.shape[1])
    walkers.adopt(shapes=shapes, linear=linear, blocks=blocks)


def _choose_repeats(walkers: Movers) -> None:
    """So that between two draws even the slowest coordinate mostly forgets where it was, and how far out."""
    visited = []
    for _ in range(TRIAL_SWEEPS):
        walkers.sweep()
        visited.append(np.hstack([walkers.z, np.abs(walkers.z)]))
    forgotten = (np.diff(visited, axis=0) ** 2).mean(axis=(0, 1)) / (2 * np.var(visited, axis=(0, 1)))
    walkers.adopt(repeats=round(1 / max(1 / MOST_REPEATS, min(forgotten.min(), 1))))
    for _ in range(2):
        walkers.sweep()
