"""Where the walkers start."""

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.emit.approximations import Approximations
from mbdsl.sampling.ensemble.least_squares import Layout, LeastSquares
from mbdsl.sampling.ensemble.moves import Movers, Moves
from mbdsl.sampling.ensemble.unknowns import Unknowns
from mbdsl.sampling.ensemble.walkers import Settings, Walkers
from mbdsl.sampling.ensemble.warp import Warp
from mbdsl.sampling.hierarchy import Hierarchy
from mbdsl.sampling.posterior import CHAINS, WALKERS
from mbdsl.sampling.studies import Working

# Offsets from a typical value, on the scale of a log.
LOWEST, HIGHEST = -3.0, 2.0
SCANNED = np.linspace(-9, 9, CHAINS * WALKERS)


def started(model: Hierarchy, rng: np.random.Generator) -> Walkers:
    unknowns, crude = Unknowns(model.plan), Approximations(model.plan).working_values()
    y, v, count = crude["y"].values[:, None], crude["v"].values[:, None], CHAINS * WALKERS
    settings = Settings(
        working=Working(y, v, np.zeros((len(model.plan.trials.studies), 1))),
        least_squares=LeastSquares(Layout(model, unknowns), count, y, v),
        **vars(Moves.first(unknowns)),
    )
    walkers = Walkers(settings, rng)
    spread_out(walkers)
    return walkers


def spread_out(walkers: Movers) -> None:
    """A posterior can have a mode at each extreme of an SD or an ED50, so the walkers start far apart. Those
    of one chain share a quarter of each range, so that R-hat shows if they have not forgotten it."""
    unknowns, rng = walkers.unknowns, walkers.rng
    quarter = rng.permuted(np.tile(np.arange(CHAINS), (unknowns.shapes, 1)), axis=1).T.repeat(WALKERS, axis=0)
    offsets = LOWEST + (quarter + rng.random(quarter.shape)) * (HIGHEST - LOWEST) / CHAINS
    for shapes in _scans(unknowns):
        # A narrow prior that the data contradict can make a mode beyond that range. One chain starts there.
        for peak in _peaks(walkers, shapes):
            if not LOWEST < peak < HIGHEST:
                chain = quarter[:, shapes[0]] == (0 if peak < 0 else CHAINS - 1)
                jitter = rng.uniform(-0.5, 0.5, (WALKERS, len(shapes))) * (SCANNED[1] - SCANNED[0])
                offsets[np.ix_(chain, shapes)] = peak + jitter
    x = _coordinates(unknowns, offsets)
    walkers.adopt(shapes=Warp.like(x, 1))
    walkers.z[:, : unknowns.shapes] = walkers.settings.shapes.inverse(x)


def _scans(unknowns: Unknowns) -> list[Array]:
    """Each coordinate alone, and then all those of a parameter, such as every agent's ED50, together."""
    coordinates = np.arange(unknowns.shapes)
    together = [coordinates[part.columns] for part in unknowns.free.parts]
    together += [coordinates[unknowns.free.size :][part.columns] for part in unknowns.bending.parts]
    return [*coordinates[:, None], *(shapes for shapes in together if len(shapes) > 1)]


def _peaks(walkers: Movers, shapes: Array) -> Array:
    """Of the approximate posterior along some coordinates, with the others typical. The highest comes
    last."""
    warp, offsets = walkers.settings.shapes, np.zeros((len(SCANNED), walkers.unknowns.shapes))
    offsets[:, shapes] = SCANNED[:, None]
    x = _coordinates(walkers.unknowns, offsets)
    z = warp.inverse(x)
    height = walkers.weight(z) - (z**2).sum(axis=1) / 2 - warp(z)[1]
    height += np.log(np.gradient(x[:, shapes], axis=0)).sum(axis=1)
    peaks = 1 + np.flatnonzero((height[1:-1] > height[:-2] + 1e-6) & (height[1:-1] > height[2:] + 1e-6))
    return SCANNED[peaks[np.argsort(height[peaks])]]


def _coordinates(unknowns: Unknowns, offsets: Array) -> Array:
    x = offsets.copy()
    for part in unknowns.free.parts:
        x[:, part.columns] = part.spread_out(x[:, part.columns])
    values = dict(unknowns.free.at(x)[0])
    for part in unknowns.bending.parts:
        own, (mean, sd) = x[:, unknowns.free.size :][:, part.columns], part.given(values)
        if part.variable.exchangeable:
            own /= 1.5  # SDs from the mean of its class
        elif part.family == "lognormal":
            own[:] = (np.log(part.start) + own - mean) / sd
        else:
            own[:] = (part.start + part.stride * own - mean) / sd
        part.store(values, part.from_normal_scale(mean + sd * own))
    return np.asarray(x)
