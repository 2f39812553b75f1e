"""A first attempt, and a more careful retry if that fails."""

from mbdsl.emit import emit
from mbdsl.plan import Plan
from mbdsl.sampling.hamiltonian.chains import Care, Chains
from mbdsl.sampling.hamiltonian.warmup import settle, warm_up
from mbdsl.sampling.posterior import Posterior, Tuning
from mbdsl.sampling.stopping import draw, draw_on
from mbdsl.sampling.worker import Worker

USUAL = Care(0.9, 3.0, most_steps=64, warmup=(1, 2, 1), most_draws=20, most_gradients=400)
CAREFUL = Care(0.98, 4.0, most_steps=256, warmup=(2, 3, 6, 2), most_draws=40, most_gradients=2000)


def sample(plan: Plan, worker: Worker, start: Tuning | None) -> Posterior:
    chains = Chains(emit(plan), USUAL, worker)
    if start:
        chains.resume(start)
        settle(chains)
    else:
        warm_up(chains)
    first = draw(chains, USUAL.most_draws, USUAL.most_gradients)
    if first.converged:
        return first
    # The same chains go on, so that a mode which one of them has found is not forgotten.
    chains.care, chains.watch = CAREFUL, lambda task, done: worker.watch(f"retry: {task}", done)
    warm_up(chains)
    return draw(chains, CAREFUL.most_draws, CAREFUL.most_gradients, first.draws)


def extend(plan: Plan, posterior: Posterior, count: int, worker: Worker) -> Posterior:
    assert posterior.tuning
    chains = Chains(emit(plan), CAREFUL if posterior.retried else USUAL, worker, posterior.size)
    chains.resume(posterior.tuning)
    return draw_on(chains, posterior, count)
