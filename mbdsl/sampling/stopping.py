"""Drawing until the precision is reached, with a more careful retry if it is not."""

import itertools
import math
from functools import partial

from mbdsl.data.arithmetic import Array
from mbdsl.emit import Program
from mbdsl.sampling.chains import BATCH, CHAINS, Care, Chains
from mbdsl.sampling.jobs import Worker
from mbdsl.sampling.posterior import Posterior, Tuning, record
from mbdsl.sampling.warmup import settle, warm_up

USUAL = Care(0.9, 3.0, most_steps=64, warmup=(1, 2, 1), most_draws=20, most_gradients=400)
CAREFUL = Care(0.98, 4.0, most_steps=256, warmup=(2, 3, 6, 2), most_draws=40, most_gradients=2000)


# Limits on drawing on for a decision, at an ESS of 1000: about ten seconds on two cores.
MOST_DRAWS, MOST_WORK, MOST_VALUES = 200_000, 1e8, 2e7
OVERHEAD = 50  # of a gradient, in arms


def sample(program: Program, worker: Worker, start: Tuning | None = None) -> Posterior:
    chains = Chains(program, USUAL, worker)
    if start:
        chains.resume(start)
    first = _attempt(chains, None, warm=start is not None)
    if first.converged:
        return first
    # The same chains go on, so that a mode which one of them has found is not forgotten.
    chains.care, chains.watch = CAREFUL, lambda task, done: worker.watch(f"retry: {task}", done)
    return _attempt(chains, first.draws)


def extend(program: Program, posterior: Posterior, factor: float, worker: Worker) -> Posterior:
    """Go on with the same chains, to `factor` times the draws if the limits allow."""
    plan, size = program.plan, posterior.size
    work = posterior.gradients / size * (len(plan.trials.study) + OVERHEAD)
    most = min(
        MOST_DRAWS, MOST_WORK / work * max(posterior.ess / 1000, 1), MOST_VALUES / posterior.draws.shape[-1]
    )
    count = math.floor((min(factor * size, most) - size) / (CHAINS * BATCH))
    if count < 1 or not (posterior.converged and posterior.tuning):
        return posterior
    chains, ticks = Chains(program, CAREFUL if posterior.retried else USUAL, worker, size), itertools.count()
    chains.resume(posterior.tuning)
    stretches = chains.advance(
        count,
        partial(record, plan, count),
        lambda: worker.watch("drawing more", next(ticks) / count / CHAINS),
    )
    return Posterior.join(posterior, stretches, posterior.ess, posterior.failed, chains.tuning)


def _attempt(chains: Chains, failed: Array | None, warm: bool = False) -> Posterior:
    care, plan = chains.care, chains.program.plan
    ess, final = plan.ess, failed is not None
    budget = max(ess, 1000)  # R-hat and the count of divergences need draws, however low the ESS
    posterior, wanted, drawn = None, max(2.0 * ess, 4000 if final else 1000), 0

    def tick() -> None:
        nonlocal drawn
        chains.watch("sampling", min(drawn / wanted, 1))
        drawn += BATCH

    (settle if warm else warm_up)(chains)
    while True:
        count = math.ceil((wanted - (posterior.size if posterior else 0)) / (CHAINS * BATCH))
        stretches = chains.advance(count, partial(record, plan, count), tick)
        posterior = Posterior.join(posterior, stretches, ess, failed, chains.tuning)
        shortfall, size = float(posterior.shortfall.max()), posterior.size
        limit = budget * min(care.most_draws, care.most_gradients * size / posterior.gradients)
        # Giving up needs stronger evidence when there is no retry to come.
        out_of_reach = size * shortfall > 2 * limit and (not final or size > limit / 3)
        if shortfall <= 1 or size >= 0.9 * limit or out_of_reach or (posterior.diverged and not final):
            return posterior
        wanted = min(size * min(max(shortfall, 1.15), 3), limit)
