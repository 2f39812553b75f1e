"""Independence Metropolis sampling in NumPy alone, with no gradient and nothing to compile.

It serves the plans whose posterior is close to a known one. It judges its own proposals by their weights,
and gives up if they are poor, so that another sampler can take over.
"""

import numpy as np

from mbdsl.plan import Plan
from mbdsl.sampling.hierarchy import PoorProposals
from mbdsl.sampling.independence.approximation import approximate
from mbdsl.sampling.independence.chains import Chains
from mbdsl.sampling.independence.linear import Linear, is_simple
from mbdsl.sampling.independence.near_mode import ModeProposer
from mbdsl.sampling.independence.proposal import GridProposer
from mbdsl.sampling.laplace import is_nearly_normal
from mbdsl.sampling.posterior import Posterior
from mbdsl.sampling.stopping import draw, draw_on
from mbdsl.sampling.worker import Worker

MOST_DRAWS = 12  # times the ESS that is wanted


def _chains(plan: Plan, worker: Worker, drawn: int = 0) -> Chains:
    if not is_simple(plan):
        return Chains(plan, ModeProposer(plan), worker, drawn)
    model = Linear(plan)
    if (approximation := approximate(model)) is None:
        raise PoorProposals
    return Chains(plan, GridProposer(model, approximation), worker, drawn)


@np.errstate(all="ignore")
def sample(plan: Plan, worker: Worker) -> Posterior | None:
    """None if this sampler cannot be trusted with the plan."""
    if not (is_simple(plan) or is_nearly_normal(plan)):
        return None
    try:
        posterior = draw(_chains(plan, worker), MOST_DRAWS, MOST_DRAWS)
    except (PoorProposals, np.linalg.LinAlgError):
        return None
    return posterior if posterior.converged else None


@np.errstate(all="ignore")
def extend(plan: Plan, posterior: Posterior, count: int, worker: Worker) -> Posterior | None:
    try:
        longer = draw_on(_chains(plan, worker, posterior.size), posterior, count)
    except PoorProposals:
        return None
    return longer if longer.converged else None
