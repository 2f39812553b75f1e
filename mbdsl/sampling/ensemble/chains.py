"""The walkers' draws as four chains, each of which holds its walkers one after another."""

from collections.abc import Callable, Iterator

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.sampling.ensemble.start import started
from mbdsl.sampling.ensemble.warmup import warm_up
from mbdsl.sampling.hierarchy import Hierarchy, PoorProposals
from mbdsl.sampling.identity import identity
from mbdsl.sampling.jobs import Worker
from mbdsl.sampling.posterior import BATCH, CHAINS, ENSEMBLE, WALKERS, Batch, Stretch, continued

VALUES_AT_ONCE = 2_000_000  # of one chain


class Chains:
    method, tuning = ENSEMBLE, None

    def __init__(self, plan: Plan, worker: Worker, drawn: int = 0) -> None:
        self.plan, self.watch, self.model = plan, worker.watch, Hierarchy(plan)
        rng = np.random.default_rng([plan.seed, int.from_bytes(identity(plan)), drawn])
        self.watch("warming up", 0)
        self.walkers = started(self.model, rng)
        warm_up(self.walkers)
        settings = self.walkers.settings
        # Of a draw. A move on the approximate density costs about a gradient, and one on the exact density
        # three.
        moves = settings.repeats * (settings.blocks + len(self.walkers.unknowns.alone))
        self.cost = 3 * (moves + settings.repeats) if settings.linear else moves + 6

    def advance(
        self, count: int, reduce: Callable[[Iterator[Batch]], Stretch], tick: Callable[[], None]
    ) -> list[Stretch]:
        at_once = max(1, VALUES_AT_ONCE // (BATCH * len(self.model.study)))
        pieces = [
            [reduce(self._batches(*chain)) for chain in self._draw(min(at_once, count - start), tick)]
            for start in range(0, count, at_once)
        ]
        return list(map(_joined, zip(*pieces, strict=True)))

    def _draw(self, count: int, tick: Callable[[], None]) -> Iterator[tuple[Array, Array]]:
        """The parameters and the predictors of each chain, as (draws, columns)."""
        walkers, shape = self.walkers, (CHAINS * WALKERS, count * BATCH // WALKERS)
        parameters = np.empty((*shape, sum(variable.size for variable in self.plan.parameters)))
        eta = np.empty((*shape, len(self.model.study)))
        for sweep in range(shape[1]):
            for _ in range(CHAINS * WALKERS // BATCH):
                tick()
            walkers.sweep()
            if not (walkers.state and np.isfinite(walkers.state.exact + walkers.state.departure).all()):
                raise PoorProposals
            parameters[:, sweep], eta[:, sweep] = walkers.state.parameters.T, walkers.state.eta.T
        if not self.model.is_accurate(eta.reshape(-1, eta.shape[-1]).T):
            raise PoorProposals
        return zip(*(part.reshape(CHAINS, count * BATCH, -1) for part in (parameters, eta)), strict=True)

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
