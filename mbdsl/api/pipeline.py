"""The second half of the pipeline: from plans to draws, decisions, checks and results."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING

from mbdsl.analysis.fitted import Fitted, named_fits
from mbdsl.api.compiling import Prepared, Tables, as_spec, prepare
from mbdsl.api.fit import Fit
from mbdsl.api.integration import sample_accurately
from mbdsl.api.results import Results
from mbdsl.archive.inputs import as_run
from mbdsl.decision import Appraised, appraise_all
from mbdsl.diagnostics import diagnose_all
from mbdsl.ir import Model, Origin, Spec
from mbdsl.ir.problems import error, listing
from mbdsl.plan import Plan
from mbdsl.report.progress import progress_display
from mbdsl.results import Run
from mbdsl.sampling import Posterior, Progress, extend_all, sample_all
from mbdsl.sampling.cluster import cluster

if TYPE_CHECKING:
    from mbdsl.api.simulation import Simulation
    from mbdsl.simulation import Trial


class FitWarning(UserWarning):
    """A fit is not trustworthy, or the data do not identify one of its parameters."""


def run(
    spec: str | Path | Spec | Model,
    data: Tables = None,
    *,
    models: Sequence[str] | None = None,
    seed: int | None = None,
    ess: int | None = None,
    progress: bool = True,
    scheduler: str | None = None,
    send_patients: bool = False,
) -> Results:
    """Fit and check a spec's models, or those named, and evaluate the decisions that need no others.

    A DataFrame, or one for each model by name, takes the place of their data files. `scheduler` is the
    address of a Dask cluster, for the refits of `diagnose`. Patient rows go there only with `send_patients`.
    """
    spec = as_spec(spec, data)
    typed = spec.origin.of("text").text
    prepared = prepare(_with_sampler(spec, seed, ess), data, models)
    _check_private(prepared.plans, None if send_patients else scheduler)
    _check_cluster(scheduler)
    seed = 1 if seed is None else seed
    inputs = as_run(prepared.networks, prepared.decisions, seed, spec.origin.file, typed, prepared.sheets)
    with progress_display(progress) as tell:
        prepared, posteriors = sample_accurately(prepared, tell)
        fits = _assembled(prepared, posteriors)
        fits, decisions = appraise_all(
            prepared.decisions, fits, prepared.sheets, seed, partial(_extended, prepared, tell)
        )
        fits = diagnose_all(fits, tell, scheduler)
    record = Run(inputs, fits, decisions)
    for name, reason in record.failures:
        warnings.warn(f"'{name}' is not trustworthy. {reason}", FitWarning, stacklevel=2)
    for name, each in record.fits.items():
        for finding in each.warnings:
            warnings.warn(f"In '{name}': {finding}", FitWarning, stacklevel=2)
    return Results(record)


def _with_sampler(spec: Spec, seed: int | None, ess: int | None) -> Spec:
    if not (seed is None or (isinstance(seed, Integral) and int(seed) >= 0)):
        raise error("the seed must be a whole number, 0 or above")
    changes = {name: value for name, value in (("seed", seed), ("ess", ess)) if value is not None}
    return spec.replace(models=[model.replace(**changes) for model in spec.models])


def _check_private(plans: Mapping[str, Plan], scheduler: str | None) -> None:
    for name in (name for name, plan in plans.items() if plan.has_patients and scheduler):
        cause = f"model '{name}' has patient rows, which are confidential, and a scheduler would be sent them"
        raise error(cause, hint="run it without one; or, if that cluster may hold them, add --send-patients")


def _check_cluster(scheduler: str | None) -> None:
    """Before any sampling, which a wrong address would waste."""
    if scheduler:
        with cluster(scheduler):
            pass


def _assembled(prepared: Prepared, posteriors: Mapping[str, Posterior]) -> dict[str, Fitted]:
    return {
        name: Fitted(
            plan,
            posteriors[name],
            {word: Fitted(further[word], posteriors[f"{name}.{word}"]) for word in further},
        )
        for name, (plan, further, _) in prepared.resolved.items()
    }


def _extended(
    prepared: Prepared,
    tell: Progress | None,
    fits: Mapping[str, Fitted],
    growth: Mapping[str, float],
) -> dict[str, Fitted]:
    posteriors = {name: fit.posterior for name, fit in named_fits(fits).items()}
    growth = {
        **growth,
        **{f"{name}.baseline": factor for name, factor in growth.items() if fits[name].baseline},
    }
    longer = extend_all(
        {name: (prepared.plans[name], posteriors[name], factor) for name, factor in growth.items()}, tell
    )
    return _assembled(prepared, posteriors | longer)


def fit(
    model: Model,
    data: Tables = None,
    *,
    seed: int | None = None,
    ess: int | None = None,
    progress: bool = True,
) -> Fit:
    """Fit one model, to a DataFrame or to its own data files."""
    if not isinstance(model, Model):
        raise error("fit takes one Model", hint="use mbdsl.run for a whole spec, or pick one with spec[name]")
    return run(model, data, seed=seed, ess=ess, progress=progress)[model.name]


def simulate(
    spec: str | Path | Spec | Model,
    data: Tables = None,
    *,
    model: str | None = None,
    datasets: int = 200,
    source: str = "posterior",
    true: Mapping[str, float] | None = None,
    trial: "Trial | None" = None,
    decision: str | None = None,
    seed: int | None = None,
    ess: int | None = None,
    checkpoint: str | Path | None = None,
    progress: bool = True,
    scheduler: str | None = None,
    send_patients: bool = False,
) -> "Simulation":
    """Draw datasets on one model's design, or with a planned `trial` added to the real ones, and refit each.

    True values are those in `true`, and the rest come from the `source`, "posterior" or "prior". Finished
    fits go to the `checkpoint`, a file or a folder, and the same call later goes on from there. With the
    name of a `decision`, the results also give the trial's expected value to it (EVSI).
    """
    # An ordinary run does not wait for these.
    from mbdsl.api.planning import decision_to_inform, sample_values
    from mbdsl.api.simulation import Simulation
    from mbdsl.simulation import Series, Settings, run_simulation
    from mbdsl.simulation.journal import checkpoint_path, keeping_checkpoints

    spec = _with_sampler(as_spec(spec, data), seed, ess)
    informed = None
    if decision is not None:
        if trial is None or true:
            hint = "give its arms with --arm, and no true values"
            raise error("the value of information is that of a planned trial, under the posterior", hint=hint)
        chosen, model = decision_to_inform(spec, decision, model)
        informed = prepare(spec.replace(decisions=[chosen]), data, chosen.models)
    if model is None and len(spec.models) != 1:
        cause, names = (
            f"a simulation is of one model, and this spec has {len(spec.models)}",
            [m.name for m in spec.models],
        )
        raise error(
            cause, Origin(spec.origin.file), f"choose with --model: {listing(names, 'or')}" if names else ""
        )
    name = model or spec.models[0].name
    plan, further, _ = prepare(spec, data, [name]).resolved[name]
    if plan.blocks[0].units:
        cause = f"model '{name}' has each patient's own covariates or outcome, and those cannot be simulated"
        raise error(cause, spec[name].origin, "to plan a trial, simulate a model of the arms' totals")
    _check_private({name: plan}, None if send_patients else scheduler)
    _check_cluster(scheduler)
    unchecked = replace(plan, questions=replace(plan.questions, checks=()))
    trials, path = trial.at_each_size() if trial else [], checkpoint_path(checkpoint) if checkpoint else None
    common = Settings(datasets, source, true or {}, None)
    settings = [replace(common, trial=each) for each in trials] or [common]
    for each in settings:
        each.check(unchecked)
    if len({each.size for each in trials}) < len(trials):
        raise error("two of the sizes have the same total", hint="simulate each allocation on its own")
    if len(trials) > 1 and path and not path.is_dir():
        raise error("each size needs a checkpoint of its own", hint="name a folder for them, such as ck/")
    with progress_display(progress) as tell, keeping_checkpoints():

        @cache
        def fitted() -> Fitted:
            # Asking for the predictive check is what keeps draws of each study's baseline.
            plans = {name: replace(plan, questions=replace(plan.questions, checks=("predictive",)))}
            if trial and "baseline" in further:
                plans[f"{name}.baseline"] = further["baseline"]
            posteriors = sample_all(plans, tell)
            main, *pooled = (Fitted(plans[key], posteriors[key]) for key in plans)
            real = replace(main, further={"baseline": pooled[0]}) if pooled else main
            if real.failure:
                cause = "the fit to the real trials is not trustworthy, so it cannot supply true values"
                raise error(f"{cause}. {real.failure}")
            return real

        values = list(sample_values(_appraised(informed, tell), fitted(), trials)) if informed else []
        runs = [run_simulation(unchecked, fitted, each, path, tell, scheduler) for each in settings]
        return Simulation(Series(runs, decision, values))


def _appraised(prepared: Prepared, tell: Progress | None) -> Appraised:
    """Its one decision, with no fit that the decision does not need."""
    needed = {
        name: each._replace(further={word: plan for word, plan in each.further.items() if word == "baseline"})
        for name, each in prepared.resolved.items()
    }
    prepared, posteriors = sample_accurately(replace(prepared, resolved=needed), tell)
    fits = _assembled(prepared, posteriors)
    _, decisions = appraise_all(
        prepared.decisions, fits, prepared.sheets, 1, partial(_extended, prepared, tell)
    )
    return decisions[prepared.decisions[0].name]
