"""Drawing each dataset and refitting it. A dataset depends on the seed and its own number alone."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from mbdsl.analysis import Fit
from mbdsl.analysis.contrasts import Row
from mbdsl.compiler import Program
from mbdsl.compiler.lower import Lowered
from mbdsl.compiler.program import emit
from mbdsl.compiler.sharing import Draws
from mbdsl.data.arithmetic import Array
from mbdsl.ir import Spec
from mbdsl.ir.problems import Origin, choose, error
from mbdsl.sampling import Progress, Worker, sample
from mbdsl.sampling.jobs import run_each
from mbdsl.simulation.datasets import redrawn, with_every_cutoff
from mbdsl.simulation.journal import Journal, discard
from mbdsl.simulation.performance import Simulation
from mbdsl.simulation.trial import Planned, Trial, check_trial, plan
from mbdsl.simulation.truth import Truth, check_prior, posterior_values, stated_values, unstated

MOST_DATASETS = 100_000


@dataclass(frozen=True)
class Settings:
    datasets: int
    source: str
    true: Mapping[str, float]
    trial: Trial | None

    def check(self, lowered: Lowered) -> None:
        choose(self.source, ("posterior", "prior"), "source", Origin())
        if not (isinstance(self.datasets, int) and 2 <= self.datasets <= MOST_DATASETS):
            raise error(f"the number of datasets must be from 2 to {MOST_DATASETS:,}")
        stated = stated_values(lowered, self.true)
        if self.trial and self.source == "prior":
            raise error(
                "a planned trial adds to the real ones, so it is drawn from their posterior",
                hint="drop the prior",
            )
        if self.trial:
            check_trial(lowered, self.trial)
        elif self.source == "prior":
            check_prior(lowered, stated)


def run_simulation(
    program: Program,
    fitted: Callable[[], Fit],
    settings: Settings,
    checkpoint: Path | None,
    progress: Progress | None,
    scheduler: str | None,
) -> Simulation:
    """`fitted` gives the fit to the real data, if that is needed. A checkpoint in a folder is deleted at
    the end."""
    lowered, model = program.lowered, program.lowered.model
    settings.check(lowered)
    identity = (
        version("mbdsl"),
        program.structure,
        program.content,
        lowered.keys,
        Spec.trimmed([model]).to_mbn(),
    )
    key = hashlib.sha256(
        repr((identity, settings.source, sorted(settings.true.items()), settings.trial)).encode()
    ).hexdigest()
    own = checkpoint / f"mbdsl-simulation-{key[:12]}.jsonl" if checkpoint and checkpoint.is_dir() else None
    journal, stated = Journal(own or checkpoint, key), stated_values(lowered, settings.true)

    fit = (
        fitted() if settings.trial or (settings.source == "posterior" and unstated(lowered, stated)) else None
    )
    truth = Truth(
        lowered if settings.trial else with_every_cutoff(lowered),
        stated,
        settings.source == "prior",
        posterior_values(fit) if fit else None,
    )
    planned = plan(fit, settings.trial) if fit and settings.trial else None
    tasks = {}
    for number in (number for number in range(settings.datasets) if number not in journal.done):
        tasks[number] = partial(_one, truth, planned, number)
    for number, result in run_each(tasks, progress, "datasets", scheduler):
        journal.add(number, result)
    if own:
        discard(own)
    source = "prior" if truth.prior else "posterior" if fit else "stated"
    keys, now = _measured(truth, planned, fit.pooled if fit else truth.draw(np.random.default_rng(0)))
    results = [journal.done[number] for number in range(settings.datasets)]
    return Simulation(model, source, dict(settings.true), keys, results, now if planned else None, fit)


def _measured(truth: Truth, planned: Planned | None, draws: Draws) -> tuple[list[str], Array]:
    """What is followed over the datasets, and its (draws, columns)."""
    lowered = truth.lowered
    if planned is None:
        scored = {name: keys for name, keys in lowered.recorded.items() if name not in truth.bypassed}
        columns = {key: draws[name][:, i] for name, keys in scored.items() for i, key in enumerate(keys)}
    else:
        control, *others = planned.treatments
        effects = planned.effects(lowered, draws).T
        columns = {
            f"{t.label} vs {control.label}": d - effects[0] for t, d in zip(others, effects[1:], strict=True)
        }
        columns |= {"tau": draws["tau"][:, 0]} if lowered.tau else {}
    return list(columns), np.column_stack(list(columns.values()))


def _one(source: Truth, planned: Planned | None, number: int, worker: Worker) -> Row:
    rng = np.random.default_rng([source.lowered.model.seed, number, 2])
    truth: Draws = source.draw(rng)
    if planned:
        truth = planned.baseline(truth, rng)
    design = planned.lowered if planned else source.lowered
    with np.errstate(all="ignore"):
        if not all((np.abs(values) < 1e30).all() for values in truth.values()):
            return {"converged": False}
        lowered = redrawn(
            design, truth, rng, [planned.study] if planned else range(len(design.network.studies))
        )
        found: Row = {"success": planned.successes(lowered, truth)} if planned else {}
        program = emit(lowered)
    posterior = sample(program, worker)
    if not posterior.converged:
        return found | {"converged": False}
    (_, (true,)), (_, draws) = (
        _measured(source, planned, each) for each in (truth, Fit(program, posterior).pooled)
    )
    below = (draws < true).mean(axis=0) + rng.random(len(true)) * (draws == true).mean(axis=0)
    columns = (
        true,
        *np.quantile(draws, [0.5, 0.025, 0.975], axis=0),
        draws.mean(axis=0),
        draws.std(axis=0),
        below,
    )
    return found | {"converged": True, "values": np.array(columns).tolist()}
