"""Programs to draws. JAX is imported only when something is sampled."""

from collections.abc import Mapping
from functools import partial

from mbdsl.emit import Program
from mbdsl.sampling.jobs import Progress, Task, Worker, run_all
from mbdsl.sampling.posterior import Posterior, Tuning
from mbdsl.sampling.startup import start_jax

__all__ = ["Posterior", "Progress", "Task", "Worker", "extend_all", "run_all", "sample", "sample_all"]


def sample(program: Program, worker: Worker, start: Tuning | None = None) -> Posterior:
    """`start` is from a fit of the same structure and nearly the same posterior. It shortens the warm-up."""
    start_jax()
    from mbdsl.sampling import stopping

    return stopping.sample(program, worker, start)


def sample_all(programs: Mapping[str, Program], progress: Progress | None = None) -> dict[str, Posterior]:
    """Fit programs side by side on every core. Identical fits are run once."""
    first: dict[object, str] = {}
    twin = {}
    for name, program in programs.items():
        plan = program.plan
        kept = plan.questions.predicted, plan.keeps_arms
        twin[name] = first.setdefault((program.structure, program.content, plan.ess, plan.seed, kept), name)
    posteriors = run_all({name: partial(sample, programs[name]) for name in first.values()}, progress)
    return {name: posteriors[twin[name]] for name in programs}


def extend_all(
    fits: Mapping[str, tuple[Program, Posterior, float]], progress: Progress | None = None
) -> dict[str, Posterior]:
    """Draw on, to some multiple of each posterior's size. Those that were one fit stay one."""
    from mbdsl.sampling.stopping import extend

    most: dict[Posterior, str] = {}
    for name in sorted(fits, key=lambda name: -fits[name][2]):
        most.setdefault(fits[name][1], name)
    posteriors = run_all({name: partial(extend, *fits[name]) for name in most.values()}, progress)
    return {name: posteriors[most[posterior]] for name, (_, posterior, _) in fits.items()}
