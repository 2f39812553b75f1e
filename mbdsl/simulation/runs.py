"""Drawing each dataset and refitting it. A dataset depends on the seed and its own number alone."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.analysis.components import out_of_reach
from mbdsl.analysis.rows import Row
from mbdsl.data.arithmetic import Array
from mbdsl.ir.problems import InputError, Origin, choose, error
from mbdsl.plan import Plan
from mbdsl.plan.variables import Draws, Quantity
from mbdsl.sampling import Progress, Worker, sample
from mbdsl.sampling.identity import identity
from mbdsl.sampling.jobs import run_each
from mbdsl.simulation.datasets import redrawn
from mbdsl.simulation.journal import Journal, discard
from mbdsl.simulation.performance import Simulated
from mbdsl.simulation.trial import Planned, Trial, add_trial, check_trial
from mbdsl.simulation.truth import Truth, check_prior, posterior_values, stated_values, unstated

MOST_DATASETS = 100_000
MOST_TRUTHS = 100  # for one dataset


@dataclass(frozen=True)
class Settings:
    datasets: int
    source: str
    true: Mapping[str, float]
    trial: Trial | None

    def check(self, plan: Plan) -> None:
        choose(self.source, ("posterior", "prior"), "source", Origin())
        if not (isinstance(self.datasets, int) and 2 <= self.datasets <= MOST_DATASETS):
            raise error(f"the number of datasets must be from 2 to {MOST_DATASETS:,}")
        stated = stated_values(plan, self.true)
        if self.trial and self.source == "prior":
            cause = "a planned trial adds to the real ones, so it is drawn from their posterior"
            raise error(cause, hint="drop the prior")
        if self.trial:
            check_trial(plan, self.trial)
        elif self.source == "prior":
            check_prior(plan, stated)

    def key(self, plan: Plan) -> str:
        """Stands for everything that decides a dataset's result."""
        model = (
            identity(plan),
            plan.keys,
            plan.ess,
            plan.seed,
            plan.questions,
            plan.description.priors,
        )
        settings = self.source, sorted(self.true.items()), self.trial
        return hashlib.sha256(repr((version("mbdsl"), model, settings)).encode()).hexdigest()


def run_simulation(
    plan: Plan,
    fitted: Callable[[], Fitted],
    settings: Settings,
    checkpoint: Path | None,
    progress: Progress | None,
    scheduler: str | None,
) -> Simulated:
    """`fitted` gives the fit to the real data, if that is needed. A checkpoint in a folder is deleted at the
    end."""
    settings.check(plan)
    key, temporary = settings.key(plan), None
    if checkpoint and checkpoint.is_dir():
        checkpoint = temporary = checkpoint / f"mbdsl-simulation-{key[:12]}.jsonl"
    journal, stated = Journal(checkpoint, key), stated_values(plan, settings.true)
    # The data give no crude values of a study's shapes.
    is_short = plan.survival or unstated(plan, stated)
    needs_fit = settings.trial or (settings.source == "posterior" and is_short)
    fit = fitted() if needs_fit else None
    truth = Truth(plan, stated, settings.source == "prior", posterior_values(fit) if fit else None)
    planned = add_trial(fit, settings.trial) if fit and settings.trial else None

    numbers = [number for number in range(settings.datasets) if number not in journal.done]
    tasks = {number: partial(_one, truth, planned, number) for number in numbers}
    for number, result in run_each(tasks, progress, "datasets", scheduler):
        journal.add(number, result)
    if temporary:
        discard(temporary)

    source = "prior" if truth.prior else "posterior" if fit else "stated"
    keys, now = _measured(truth, planned, fit.draws if fit else truth.draw(np.random.default_rng(0)))
    extrapolated = []
    if fit and planned:
        control, *others = map(fit.estimates.extrapolated, planned.treatments)
        outside = control or fit.estimates.beyond(plan.questions.population)
        extrapolated = [name for name, beyond in zip(keys, others, strict=False) if outside or beyond]
    results = [journal.done[number] for number in range(settings.datasets)]
    return Simulated(
        plan,
        source,
        dict(settings.true),
        keys,
        results,
        now if planned else None,
        extrapolated,
        settings.trial,
    )


def _measured(truth: Truth, planned: Planned | None, draws: Draws) -> tuple[list[str], Array]:
    """What is followed over the datasets, and its (draws, columns)."""
    plan = truth.plan
    if planned is None:
        scored: list[Quantity] = [
            q for q in (*plan.parameters, *plan.derived) if q.symbol not in truth.bypassed
        ]
        if plan.level.prefix and plan.has_effects and not (plan.course and plan.course.needs_baseline):
            scored += [each for each in plan.reported if each.symbol == "d"]
        columns = {key: draws[each.symbol][:, i] for each in scored for i, key in enumerate(each.keys)}
        for treatment in out_of_reach(plan):
            columns.pop(f"d[{treatment.label}]", None)
    else:
        (control, *others), (of_control, *of_others) = planned.treatments, planned.effects(draws).T
        columns = {
            f"{t.label} vs {control.label}": d - of_control for t, d in zip(others, of_others, strict=True)
        }
        if plan.tau:
            columns[plan.tau.name] = draws[plan.tau.symbol][:, 0]
    return list(columns), np.column_stack(list(columns.values()))


def _dataset(source: Truth, planned: Planned | None, rng: np.random.Generator) -> tuple[Draws, Plan | None]:
    """A truth, and data drawn from it unless its values overflow. A truth that gives an arm an impossible
    risk is drawn again, as the model rules it out."""
    stated = not all(np.isnan(values).all() for values in source.stated.values())
    for _ in range(MOST_TRUTHS):
        truth: Draws = source.draw(rng)
        if planned:
            truth = planned.with_baseline(truth, rng)
        if not all((np.abs(values) < 1e30).all() for values in truth.values()):
            return truth, None
        try:
            if planned:
                return truth, redrawn(planned.plan, truth, rng, [planned.study], stated)
            return truth, redrawn(source.plan, truth, rng, range(len(source.plan.trials.studies)), stated)
        except InputError as impossible:
            last = impossible
    raise last


def _one(source: Truth, planned: Planned | None, number: int, worker: Worker) -> Row:
    rng = np.random.default_rng([source.plan.seed, number, 2])
    with np.errstate(all="ignore"):
        truth, plan = _dataset(source, planned, rng)
        if plan is None:
            return {"converged": False}
        result: Row = {"success": planned.successes(plan, truth)} if planned else {}
    posterior = sample(plan, worker)
    if not posterior.converged:
        return result | {"converged": False}
    (true,), draws = (_measured(source, planned, each)[1] for each in (truth, Fitted(plan, posterior).draws))
    rank = (draws < true).mean(axis=0) + rng.random(len(true)) * (draws == true).mean(axis=0)
    columns = (
        true,
        *np.quantile(draws, [0.5, 0.025, 0.975], axis=0),
        draws.mean(axis=0),
        draws.std(axis=0),
        rank,
    )
    return result | {"converged": True, "values": np.array(columns).tolist()}
