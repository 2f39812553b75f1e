"""Drawing until the precision is reached. The rule is the same for every sampler."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.sampling.posterior import BATCH, CHAINS, Batch, Posterior, Stretch, Tuning, record
from mbdsl.sampling.worker import Watcher

# Limits on drawing on for a decision, at an ESS of 1000: about ten seconds on two cores.
MOST_DRAWS, MOST_WORK, MOST_VALUES = 200_000, 1e8, 2e7
OVERHEAD = 50  # of a gradient, in arms


class Sampler(Protocol):
    """Four chains that are ready to draw."""

    method: str
    plan: Plan
    watch: Watcher

    @property
    def tuning(self) -> Tuning | None: ...

    def advance(
        self, count: int, reduce: Callable[[Iterator[Batch]], Stretch], tick: Callable[[], None]
    ) -> list[Stretch]: ...


def draw(chains: Sampler, most_draws: int, most_gradients: int, failed: Array | None = None) -> Posterior:
    """The limits are multiples of the ESS that is wanted. `failed` holds the draws of an earlier attempt,
    and then this one is the last."""
    plan, final = chains.plan, failed is not None
    budget = max(plan.ess, 1000)  # R-hat and the count of divergences need draws, however low the ESS
    posterior, wanted, drawn = None, max(2.0 * plan.ess, 4000 if final else 1000), 0

    def tick() -> None:
        nonlocal drawn
        chains.watch("sampling", min(drawn / wanted, 1))
        drawn += BATCH

    while True:
        count = math.ceil((wanted - (posterior.size if posterior else 0)) / (CHAINS * BATCH))
        stretches = chains.advance(count, partial(record, plan), tick)
        posterior = Posterior.join(plan, posterior, stretches, chains.method, plan.ess, failed, chains.tuning)
        shortfall, size = float(posterior.shortfall.max()), posterior.size
        limit = budget * min(most_draws, most_gradients * size / posterior.gradients)
        # Giving up needs stronger evidence when there is no retry to come.
        out_of_reach = size * shortfall > 2 * limit and (not final or size > limit / 3)
        if shortfall <= 1 or size >= 0.9 * limit or out_of_reach or (posterior.diverged and not final):
            return posterior
        wanted = min(size * min(max(shortfall, 1.15), 3), limit)


def further_batches(plan: Plan, posterior: Posterior, factor: float) -> int:
    """How many each chain should add, for `factor` times the draws if the limits allow."""
    patients = sum(block.width for block in plan.blocks if block.units)  # Each costs about what an arm does.
    work = posterior.gradients / posterior.size * (len(plan.trials.study) + patients + OVERHEAD)
    most = min(
        MOST_DRAWS, MOST_WORK / work * max(posterior.ess / 1000, 1), MOST_VALUES / posterior.draws.shape[-1]
    )
    return math.floor((min(factor * posterior.size, most) - posterior.size) / (CHAINS * BATCH))


def draw_on(chains: Sampler, posterior: Posterior, count: int) -> Posterior:
    ticks = itertools.count()
    stretches = chains.advance(
        count,
        partial(record, chains.plan),
        lambda: chains.watch("drawing more", next(ticks) / count / CHAINS),
    )
    return Posterior.join(
        chains.plan, posterior, stretches, chains.method, posterior.ess, posterior.failed, chains.tuning
    )
