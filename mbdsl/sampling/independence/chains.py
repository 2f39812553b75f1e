"""Four chains that accept or reject independent proposals, and the check of those proposals."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.sampling.hierarchy import PoorProposals
from mbdsl.sampling.identity import random_stream
from mbdsl.sampling.posterior import BATCH, CHAINS, INDEPENDENCE, Batch, Stretch
from mbdsl.sampling.weights import are_sound, efficiency
from mbdsl.sampling.worker import Worker

BURN_IN = 30  # proposals. With good weights, a chain has long forgotten its start by then
VALUES_AT_ONCE = 1_000_000
THREADED = 400  # arms. With fewer, threads spend more on waiting for each other than they gain
THREADED_WIDTH = 2000  # patients, or the like
LEAST_EFFICIENCY = 0.5  # docs/sampler.md gives the reason


class Proposals(NamedTuple):
    log_weight: Array  # (draws,)
    parameters: Array  # (draws, elements of the plan's parameters)
    eta: Array  # (draws, each predictor's arms)
    fitted: Array  # (draws, rows), or no columns if they are cheap to work out again


class Proposer(Protocol):
    def propose(self, count: int, rng: np.random.Generator) -> Proposals: ...

    def every_arm(self, eta: Array) -> Array:
        """The predictors of accepted proposals, for all the plan's arms."""


def visited(log_weights: Array, rng: np.random.Generator) -> list[int]:
    """Where a chain stands after each proposal, if it starts at the first."""
    log_weight, at, places = log_weights.tolist(), 0, []
    for i, hurdle in enumerate((log_weights + rng.exponential(size=len(log_weight))).tolist()):
        if hurdle > log_weight[at]:
            at = i
        places.append(at)
    return places


class Chains:
    method, tuning = INDEPENDENCE, None

    def __init__(self, plan: Plan, proposer: Proposer, worker: Worker, drawn: int = 0) -> None:
        self.plan, self.proposer, (self.pool, self.watch) = plan, proposer, worker
        self.arms = int((~plan.omitted_arms).sum())
        self.rngs = random_stream(plan, drawn).spawn(CHAINS)
        self.states: list[Proposals | None] = [None] * CHAINS
        self.log_weights: list[list[Array]] = [[] for _ in range(CHAINS)]

    def advance(
        self, count: int, reduce: Callable[[Iterator[Batch]], Stretch], tick: Callable[[], None]
    ) -> list[Stretch]:
        def work(chain: int) -> Stretch:
            with np.errstate(all="ignore"):
                return reduce(self._batches(chain, count, tick))

        each = self.pool.map if self.arms >= THREADED or self.plan.blocks[0].width >= THREADED_WIDTH else map
        stretches = list(each(work, range(CHAINS)))
        if not are_sound(
            np.concatenate([part for parts in self.log_weights for part in parts]), LEAST_EFFICIENCY
        ):
            raise PoorProposals
        return stretches

    def _batches(self, chain: int, count: int, tick: Callable[[], None]) -> Iterator[Batch]:
        at_once = max(1, VALUES_AT_ONCE // (BATCH * self.arms * len(self.plan.predictors)))
        for start in range(0, count, at_once):
            draws = self._draw(chain, BATCH * min(at_once, count - start))
            for rows in np.arange(len(draws.eta)).reshape(-1, BATCH):
                tick()
                fitted = draws.fitted[rows] if draws.fitted.size else None
                yield Batch(np.zeros(0), draws.parameters[rows], draws.eta[rows], 0, BATCH, fitted)

    def _draw(self, chain: int, count: int) -> Proposals:
        rng, state = self.rngs[chain], self.states[chain]
        proposals = self.proposer.propose(count if state else count + BURN_IN, rng)
        self.log_weights[chain].append(proposals.log_weight)
        if efficiency(proposals.log_weight) < LEAST_EFFICIENCY / 3:
            raise PoorProposals  # at once, so that little time is lost
        if state:
            proposals = Proposals(*map(np.concatenate, zip(state, proposals, strict=True)))
        taken = visited(proposals.log_weight, rng)
        self.states[chain] = Proposals(*(part[taken[-1:]] for part in proposals))
        draws = Proposals(*(part[taken[-count:]] for part in proposals))
        return draws._replace(eta=self.proposer.every_arm(draws.eta))
