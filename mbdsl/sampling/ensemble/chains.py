"""The walkers' draws as four chains, each of which holds its walkers one after another."""

from collections.abc import Callable, Iterator

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.linearity import is_on_link_scale
from mbdsl.sampling.ensemble import studywise
from mbdsl.sampling.ensemble.corrected import CorrectedWalkers
from mbdsl.sampling.ensemble.exact import ExactWalkers
from mbdsl.sampling.ensemble.moves import Movers
from mbdsl.sampling.ensemble.start import spread_out, started
from mbdsl.sampling.ensemble.warmup import warm_up, warm_up_exact
from mbdsl.sampling.hierarchy import Hierarchy, is_hierarchy
from mbdsl.sampling.identity import random_stream
from mbdsl.sampling.posterior import BATCH, CHAINS, ENSEMBLE, WALKERS, Batch, Stretch, continued
from mbdsl.sampling.worker import Worker

VALUES_AT_ONCE = 2_000_000  # of one chain


class Chains:
    method, tuning = ENSEMBLE, None

    def __init__(self, plan: Plan, worker: Worker, drawn: int = 0) -> None:
        self.plan, self.watch = plan, worker.watch
        rng = random_stream(plan, drawn)
        self.watch("warming up", 0)
        self.walkers: Movers | studywise.StudyWalkers
        if studywise.suits(plan):
            self.walkers = studywise.StudyWalkers(plan, rng)
        elif is_hierarchy(plan):
            self.walkers = started(Hierarchy(plan), rng)
            warm_up(self.walkers)
        else:
            kind = ExactWalkers if is_on_link_scale(plan.blocks[0]) else CorrectedWalkers
            self.walkers = walkers = kind(plan, rng)
            spread_out(walkers)
            warm_up_exact(walkers)
            walkers.settle()
        self.cost = self.walkers.cost

    def advance(
        self, count: int, reduce: Callable[[Iterator[Batch]], Stretch], tick: Callable[[], None]
    ) -> list[Stretch]:
        at_once = max(1, VALUES_AT_ONCE // (BATCH * len(self.plan.predictors) * len(self.plan.trials.study)))
        pieces = [
            [reduce(self._batches(*chain)) for chain in self._draw(min(at_once, count - start), tick)]
            for start in range(0, count, at_once)
        ]
        return list(map(_joined, zip(*pieces, strict=True)))

    def _draw(self, count: int, tick: Callable[[], None]) -> Iterator[tuple[Array, Array]]:
        """The parameters and the predictors of each chain, as (draws, columns)."""
        walkers, draws = self.walkers, []
        for _ in range(count * BATCH // WALKERS):
            for _ in range(CHAINS * WALKERS // BATCH):
                tick()
            walkers.sweep()
            draws.append(walkers.drawn())
        parameters, eta = (np.stack(parts, axis=1) for parts in zip(*draws, strict=True))
        eta = walkers.completed_arms(eta.reshape(-1, eta.shape[-1]))
        return zip(*(part.reshape(CHAINS, count * BATCH, -1) for part in (parameters, eta)), strict=True)

    def _batches(self, parameters: Array, eta: Array) -> Iterator[Batch]:
        for start in range(0, len(eta), BATCH):
            rows = slice(start, start + BATCH)
            yield Batch(np.zeros(0), parameters[rows], eta[rows], 0, BATCH * self.cost)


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
