"""Metropolis sampling by many short chains at once, in NumPy alone, with no gradient and nothing to compile.

It serves curves, classes, rare events, normal time courses and survival. It gives up if its chains mix too
slowly, so that Hamiltonian Monte Carlo can take over.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mbdsl.plan import Plan
from mbdsl.sampling.ensemble import exact, studywise
from mbdsl.sampling.ensemble.chains import Chains
from mbdsl.sampling.ensemble.unknowns import Unknowns
from mbdsl.sampling.hierarchy import PoorProposals, is_hierarchy
from mbdsl.sampling.posterior import CHAINS, WALKERS, Posterior
from mbdsl.sampling.stopping import draw, draw_on
from mbdsl.sampling.worker import Worker

MOST_DRAWS, MOST_MOVES = 25, 400  # times the ESS that is wanted
# One walker of the 100 that is stuck in a tail keeps the tail ESS below this, however long they all run.
LEAST_ESS = 1000
# Beyond these, gradients repay the time that compiling takes.
MOST_ARMS, MOST_SHAPES, MOST_ALONE, MOST_LINEAR = 800, 24, 8, 100
MOST_ESS = 10_000
MOST_DRIFT = 4.5  # standard errors


def suits(plan: Plan) -> bool:
    if exact.suits(plan) or studywise.suits(plan):
        return True
    if (
        len(plan.trials.study) > MOST_ARMS
        or plan.ess > MOST_ESS
        or not (plan.parameters and is_hierarchy(plan))
    ):
        return False
    unknowns = Unknowns(plan)
    return (
        unknowns.shapes <= MOST_SHAPES
        and len(unknowns.alone) <= MOST_ALONE
        and unknowns.linear.size <= MOST_LINEAR
    )


def sample(plan: Plan, worker: Worker) -> Posterior | None:
    """None if this sampler does not suit the plan, or if its walkers never settle. Draws that have not
    converged still show where the posterior may lie."""
    if not suits(plan):
        return None
    strict = replace(plan, ess=max(plan.ess, LEAST_ESS))
    most_draws = studywise.MOST_DRAWS if studywise.suits(plan) else MOST_DRAWS
    return _judged(lambda: draw(Chains(strict, worker), most_draws, MOST_MOVES), plan.ess)


def extend(plan: Plan, posterior: Posterior, count: int, worker: Worker) -> Posterior | None:
    strict = replace(posterior, ess=max(posterior.ess, LEAST_ESS))
    return _judged(lambda: draw_on(Chains(plan, worker, posterior.size), strict, count), posterior.ess)


@np.errstate(all="ignore")
def _judged(drawn: Callable[[], Posterior], ess: int) -> Posterior | None:
    try:
        posterior = drawn()
    except (PoorProposals, np.linalg.LinAlgError):
        return None
    if _drifts(posterior):
        return None
    return replace(posterior, ess=ess) if posterior.converged else posterior


def _drifts(posterior: Posterior) -> bool:
    """Whether the walkers were still on their way together. R-hat hardly sees that, as both halves of a chain
    hold early and late draws."""
    by_walker = posterior.draws.reshape(CHAINS * WALKERS, 2, -1, posterior.draws.shape[-1])
    early, late = by_walker.transpose(1, 0, 2, 3)
    # A sign test, in which the walkers are independent: as many should have risen as fallen.
    signs = np.sign(np.median(late, axis=1) - np.median(early, axis=1))
    return bool((np.abs(signs.sum(axis=0)) > MOST_DRIFT * np.sqrt(np.abs(signs).sum(axis=0))).any())
