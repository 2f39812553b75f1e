"""All the walkers, and where they start."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.emit.approximations import Approximations
from mbdsl.plan.variables import Draws
from mbdsl.sampling.ensemble.least_squares import Layout, LeastSquares
from mbdsl.sampling.ensemble.unknowns import Unknowns
from mbdsl.sampling.ensemble.walkers import Settings, Walkers
from mbdsl.sampling.ensemble.warp import Warp
from mbdsl.sampling.hierarchy import Hierarchy
from mbdsl.sampling.jobs import Worker
from mbdsl.sampling.posterior import CHAINS, WALKERS
from mbdsl.sampling.studies import Working

T = TypeVar("T")
THREADED = 1200  # arms. With fewer, threads spend more on waiting for each other than they gain
LOWEST, HIGHEST = -3.0, 2.0  # where walkers start, around a typical value, on the scale of a log


class Ensemble:
    """The walkers are in one group or, if threads are of use, in a group for each chain."""

    def __init__(self, model: Hierarchy, rng: np.random.Generator, worker: Worker) -> None:
        self.model, self.worker, self.rng = model, worker, rng
        self.unknowns = unknowns = Unknowns(model.plan)
        count, x = CHAINS if len(model.study) >= THREADED else 1, _starts(unknowns, rng)
        crude = Approximations(model.plan).working_values()
        y, v = crude["y"].values[:, None], crude["v"].values[:, None]
        self.settings = Settings(
            Working(y, v, np.zeros((len(model.plan.trials.studies), 1))),
            LeastSquares(Layout(model, unknowns), len(x) // count, y, v),
            tangent=None,
            shapes=Warp.like(x, 1),
            linear=None,
            blocks=max(math.ceil(unknowns.shapes / 4), 1),
        )
        z = np.hstack([self.settings.shapes.inverse(x), rng.standard_normal((len(x), unknowns.linear.size))])
        self.groups = [
            Walkers(self.settings, *own) for own in zip(np.split(z, count), rng.spawn(count), strict=True)
        ]

    @property
    def z(self) -> Array:
        return np.concatenate([walkers.z for walkers in self.groups])

    def each(self, work: Callable[[Walkers], T]) -> list[T]:
        def quietly(walkers: Walkers) -> T:
            with np.errstate(all="ignore"):
                return work(walkers)

        return list((self.worker.pool.map if len(self.groups) > 1 else map)(quietly, self.groups))

    def adopt(self, z: Array, **settings: Any) -> None:
        self.worker.watch("warming up", 0)
        self.settings = replace(self.settings, **settings)
        for walkers, own in zip(self.groups, np.split(z, len(self.groups)), strict=True):
            walkers.settings, walkers.z, walkers.state = self.settings, own, None

    def approximate_draws(self) -> Draws:
        """Each walker's shapes, with fresh linear parameters from their normal approximation."""

        def drawn(walkers: Walkers) -> Draws:
            z = walkers.z.copy()
            z[:, self.unknowns.shapes :] = walkers.rng.standard_normal((len(z), self.unknowns.linear.size))
            return walkers.completed(walkers.approximate(z), z)[0]

        parts = self.each(drawn)
        return {symbol: np.concatenate([part[symbol] for part in parts]) for symbol in parts[0]}

    def tau_of(self, draws: Draws) -> Array:
        tau = self.model.plan.tau
        return draws[tau.symbol][:, 0] if tau else np.zeros(CHAINS * WALKERS)


def _starts(unknowns: Unknowns, rng: np.random.Generator) -> Array:
    """A posterior can have a mode at each extreme of an SD or an ED50, so the walkers start far apart. Those
    of one chain share a quarter of each range, so that R-hat shows if they have not forgotten it."""
    quarter = rng.permuted(np.tile(np.arange(CHAINS), (unknowns.shapes, 1)), axis=1).T.repeat(WALKERS, axis=0)
    x = LOWEST + (quarter + rng.random(quarter.shape)) * (HIGHEST - LOWEST) / CHAINS
    for part in unknowns.free.parts:
        x[:, part.columns] = part.spread_out(x[:, part.columns])
    values = dict(unknowns.free.at(x)[0])
    for part in unknowns.bending.parts:
        own, (mean, sd) = x[:, unknowns.free.size :][:, part.columns], part.given(values)
        if part.variable.exchangeable:
            own[:] = (own - (LOWEST + HIGHEST) / 2) / 1.5  # Its class is far from typical already.
        elif part.family == "lognormal":
            own[:] = (np.log(part.start) + own - mean) / sd
        else:
            own[:] = (part.start + part.stride * own - mean) / sd
        part.store(values, part.from_normal_scale(mean + sd * own))
    return np.asarray(x)
