"""The walkers' draws as four chains, each of which holds its walkers one after another."""

from collections.abc import Callable, Iterator

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.sampling.ensemble.groups import Ensemble
from mbdsl.sampling.ensemble.walkers import Walkers
from mbdsl.sampling.ensemble.warmup import warm_up
from mbdsl.sampling.hierarchy import Hierarchy, PoorProposals
from mbdsl.sampling.identity import identity
from mbdsl.sampling.jobs import Worker
from mbdsl.sampling.posterior import BATCH, ENSEMBLE, WALKERS, Batch, Stretch, continued

VALUES_AT_ONCE = 2_000_000  # of one chain


class Chains:
    method, tuning = ENSEMBLE, None

    def __init__(self, plan: Plan, worker: Worker, drawn: int = 0) -> None:
        self.plan, self.watch, self.model = plan, worker.watch, Hierarchy(plan)
        rng = np.random.default_rng([plan.seed, int.from_bytes(identity(plan)), drawn])
        self.ensemble = Ensemble(self.model, rng, worker)
        warm_up(self.ensemble)
        settings = self.ensemble.settings
        # Each counts as a gradient. One on the exact density costs about three on the approximate one.
        moves = settings.repeats * (settings.blocks + len(self.ensemble.unknowns.alone))
        self.cost = 3 * (moves + settings.repeats) if settings.linear else moves + 6

    def advance(
        self, count: int, reduce: Callable[[Iterator[Batch]], Stretch], tick: Callable[[], None]
    ) -> list[Stretch]:
        at_once = max(1, VALUES_AT_ONCE // (BATCH * len(self.model.study)))

        def work(walkers: Walkers) -> list[Stretch]:
            pieces = [
                [
                    reduce(self._batches(*chain))
                    for chain in self._draw(walkers, min(at_once, count - start), tick)
                ]
                for start in range(0, count, at_once)
            ]
            return list(map(_joined, zip(*pieces, strict=True)))

        return [stretch for stretches in self.ensemble.each(work) for stretch in stretches]

    def _draw(self, walkers: Walkers, count: int, tick: Callable[[], None]) -> Iterator[tuple[Array, Array]]:
        """The parameters and the predictors of each of the group's chains, as (draws, columns)."""
        sweeps, size = count * BATCH // WALKERS, len(walkers.z)
        parameters = np.empty((size, sweeps, sum(variable.size for variable in self.plan.parameters)))
        eta = np.empty((size, sweeps, len(self.model.study)))
        for sweep in range(sweeps):
            for _ in range(-sweep * size % BATCH, size, BATCH):
                tick()  # once for each batch of draws
            walkers.sweep()
            assert walkers.state
            parameters[:, sweep], eta[:, sweep] = walkers.state.parameters.T, walkers.state.eta.T
            if not np.isfinite(walkers.state.exact + walkers.state.departure).all():
                raise PoorProposals
        if not self.model.is_accurate(eta.reshape(size * sweeps, -1).T):
            raise PoorProposals
        shape = (size // WALKERS, count * BATCH, -1)
        return zip(parameters.reshape(shape), eta.reshape(shape), strict=True)

    def _batches(self, parameters: Array, eta: Array) -> Iterator[Batch]:
        for start in range(0, len(eta), BATCH):
            rows = slice(start, start + BATCH)
            yield Batch(np.zeros(0), parameters[rows], self.model.every_arm(eta[rows]), 0, BATCH * self.cost)


def _joined(pieces: tuple[Stretch, ...]) -> Stretch:
    draws, row_deviance, sums, arms, _, proposals = zip(*pieces, strict=True)
    return Stretch(
        continued(draws, WALKERS),
        np.sum(row_deviance, axis=0),
        np.concatenate(sums),
        arms[0],
        0,
        sum(proposals),
    )
