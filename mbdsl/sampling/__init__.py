"""Plans to draws. JAX is imported only when a plan needs Hamiltonian Monte Carlo."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from mbdsl.plan import Plan
from mbdsl.sampling import ensemble, independence
from mbdsl.sampling.identity import identity
from mbdsl.sampling.jobs import Progress, run_all
from mbdsl.sampling.posterior import ENSEMBLE, INDEPENDENCE, Posterior, Tuning, share_lost
from mbdsl.sampling.startup import start_jax
from mbdsl.sampling.stopping import further_batches
from mbdsl.sampling.worker import Task, Worker

__all__ = ["Posterior", "Progress", "Task", "Worker", "extend_all", "run_all", "sample", "sample_all"]


def sample(plan: Plan, worker: Worker, start: Tuning | None = None) -> Posterior:
    """`start` is from a fit of the same structure and nearly the same posterior. It shortens any warm-up."""
    # Once glibc has freed one large array, it keeps the memory of smaller ones for reuse. Otherwise it takes
    # fresh pages from the system at every step.
    np.empty(4_000_000)
    quick = independence.sample(plan, worker) or ensemble.sample(plan, worker)
    return quick if quick and quick.converged else _hamiltonian(plan, worker, start, quick)


def _hamiltonian(plan: Plan, worker: Worker, start: Tuning | None, failed: Posterior | None) -> Posterior:
    """It must cover the draws of a `failed` attempt, as a hundred walkers can find a mode that four chains
    miss."""
    start_jax()
    from mbdsl.sampling.hamiltonian import attempts

    posterior = attempts.sample(plan, worker, start)
    lost = share_lost(posterior.draws, failed.draws if failed else None)
    return replace(posterior, lost=np.maximum(posterior.lost, lost))


def extend(plan: Plan, posterior: Posterior, factor: float, worker: Worker) -> Posterior:
    """Draw on, to `factor` times the draws if the limits allow."""
    count = further_batches(plan, posterior, factor)
    if count < 1 or not posterior.converged:
        return posterior
    if quick := {INDEPENDENCE: independence.extend, ENSEMBLE: ensemble.extend}.get(posterior.method):
        longer = quick(plan, posterior, count, worker)
        if longer and longer.converged:
            return longer
        # More draws have shown the proposals to be poor, so the first draws cannot be trusted either.
        fresh = _hamiltonian(plan, worker, None, longer)
        return extend(plan, fresh, factor * posterior.size / fresh.size, worker)
    from mbdsl.sampling.hamiltonian import attempts

    return attempts.extend(plan, posterior, count, worker)


def sample_all(plans: Mapping[str, Plan], progress: Progress | None = None) -> dict[str, Posterior]:
    """Fit plans side by side on every core. Identical fits are run once."""
    first: dict[object, str] = {}
    twin = {}
    for name, plan in plans.items():
        sizes = [quantity.size for quantity in plan.reported]
        kept = sizes, plan.questions.predicted, plan.keeps_arms, plan.baseline_study, plan.time
        twin[name] = first.setdefault(repr((identity(plan), plan.ess, plan.seed, kept)), name)
    posteriors = run_all({name: partial(sample, plans[name]) for name in first.values()}, progress)
    return {name: posteriors[twin[name]] for name in plans}


def extend_all(
    fits: Mapping[str, tuple[Plan, Posterior, float]], progress: Progress | None = None
) -> dict[str, Posterior]:
    """Draw on, to some multiple of each posterior's size. Those that were one fit stay one."""
    most: dict[Posterior, str] = {}
    for name in sorted(fits, key=lambda name: -fits[name][2]):
        most.setdefault(fits[name][1], name)
    posteriors = run_all({name: partial(extend, *fits[name]) for name in most.values()}, progress)
    return {name: posteriors[most[posterior]] for name, (_, posterior, _) in fits.items()}
