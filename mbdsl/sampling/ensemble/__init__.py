"""Metropolis sampling by many short chains at once, in NumPy alone, with no gradient and nothing to compile.

It serves curves, classes and rare events. It gives up if its chains mix too slowly, so that Hamiltonian Monte
Carlo can take over.
"""

from dataclasses import replace

import numpy as np

from mbdsl.plan import Plan
from mbdsl.sampling.ensemble.chains import Chains
from mbdsl.sampling.ensemble.unknowns import Unknowns
from mbdsl.sampling.hierarchy import PoorProposals, is_hierarchy
from mbdsl.sampling.jobs import Worker
from mbdsl.sampling.posterior import Posterior
from mbdsl.sampling.stopping import draw, draw_on

MOST_DRAWS, MOST_MOVES = 25, 400  # times the ESS that is wanted
# One walker of the 100 that is stuck in a tail keeps the tail ESS below this, however long they all run.
LEAST_ESS = 1000
# Beyond these, gradients repay the time that compiling takes.
MOST_ARMS, MOST_SHAPES, MOST_ALONE, MOST_LINEAR = 800, 24, 8, 100
MOST_ESS = 10_000


def suits(plan: Plan) -> bool:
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


@np.errstate(all="ignore")
def sample(plan: Plan, worker: Worker) -> Posterior | None:
    """None if this sampler does not suit the plan, or fails before it has draws. Those that it has may not
    have converged."""
    if not suits(plan):
        return None
    try:
        posterior = draw(Chains(replace(plan, ess=max(plan.ess, LEAST_ESS)), worker), MOST_DRAWS, MOST_MOVES)
    except (PoorProposals, np.linalg.LinAlgError):
        return None
    return replace(posterior, ess=plan.ess) if posterior.converged else posterior


@np.errstate(all="ignore")
def extend(plan: Plan, posterior: Posterior, count: int, worker: Worker) -> Posterior | None:
    try:
        longer = draw_on(Chains(plan, worker, posterior.size), posterior, count)
    except (PoorProposals, np.linalg.LinAlgError):
        return None
    return longer if longer.converged else None
