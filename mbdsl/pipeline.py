"""The whole pipeline: spec, network, program, draws, decisions, checks, results."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from mbdsl.analysis import Fit
from mbdsl.analysis.fit import assemble, named_fits
from mbdsl.compiler import Program, check_shape, compile_model, unmatched_priors
from mbdsl.data import DataError, Networks
from mbdsl.decision import appraise_all, check_decision
from mbdsl.diagnostics import diagnose_all
from mbdsl.ir import Decision, InputError, Model, Origin, Spec
from mbdsl.ir.problems import Problems, error, listing
from mbdsl.report.progress import progress_display
from mbdsl.results import Results
from mbdsl.sampling import Progress, extend_all, sample_all
from mbdsl.sampling.jobs import cluster
from mbdsl.simulation import Settings, Simulation, Trial, run_simulation
from mbdsl.syntax import SpecError, load

if TYPE_CHECKING:
    import pandas as pd


class FitWarning(UserWarning):
    """A fit is not trustworthy, or the data do not identify one of its parameters."""


Tables: TypeAlias = "pd.DataFrame | Mapping[str, pd.DataFrame] | None"


def run(
    spec: str | Path | Spec | Model,
    data: Tables = None,
    *,
    models: Sequence[str] | None = None,
    seed: int | None = None,
    ess: int | None = None,
    progress: bool = True,
    scheduler: str | None = None,
) -> Results:
    """Fit and check a spec's models, or those named, and evaluate the decisions that need no others.

    A DataFrame, or one for each model by name, takes the place of their data files. `scheduler` is the
    address of a Dask cluster, for the refits of `diagnose`.
    """
    spec = _as_spec(spec, data)
    typed = spec.origin.of("text").text
    spec = _with_sampler(spec, seed, ess)
    programs = compile(spec, data, models=models)
    _check_cluster(scheduler)
    with progress_display(progress) as tell:
        fits = assemble(programs, sample_all(programs, tell))
        fits, decisions = appraise_all(
            _decisions(spec, programs), fits, 1 if seed is None else seed, partial(_extended, tell)
        )
        fits = diagnose_all(fits, tell, scheduler)
    ran = Spec.trimmed(
        [fit.model for fit in fits.values()],
        [found.decision for found in decisions.values()],
        Origin(spec.origin.file),
    )
    results = Results(ran, fits, decisions, typed)
    for name, reason in results.failures:
        warnings.warn(f"'{name}' is not trustworthy. {reason}", FitWarning, stacklevel=2)
    for name, each in results.fits.items():
        for finding in each.warnings:
            warnings.warn(f"In '{name}': {finding}", FitWarning, stacklevel=2)
    return results


def _with_sampler(spec: Spec, seed: int | None, ess: int | None) -> Spec:
    if not (seed is None or (isinstance(seed, Integral) and int(seed) >= 0)):
        raise error("the seed must be a whole number, 0 or above")
    changes = {name: value for name, value in (("seed", seed), ("ess", ess)) if value is not None}
    return spec.replace(models=[model.replace(**changes) for model in spec.models])


def _check_cluster(scheduler: str | None) -> None:
    """Before any sampling, which a wrong address would waste."""
    if scheduler:
        with cluster(scheduler):
            pass


def _decisions(spec: Spec, programs: Mapping[str, Program]) -> list[Decision]:
    return [decision for decision in spec.decisions if set(decision.models) <= programs.keys()]


def _extended(tell: Progress | None, fits: Mapping[str, Fit], growth: Mapping[str, float]) -> dict[str, Fit]:
    every = named_fits(fits)
    growth = dict(growth) | {
        f"{name}.baseline": factor for name, factor in growth.items() if fits[name].baseline
    }
    longer = extend_all(
        {name: (every[name].program, every[name].posterior, factor) for name, factor in growth.items()}, tell
    )
    return assemble(
        {name: fit.program for name, fit in every.items()},
        {name: fit.posterior for name, fit in every.items()} | longer,
    )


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
    trial: Trial | None = None,
    seed: int | None = None,
    ess: int | None = None,
    checkpoint: str | Path | None = None,
    progress: bool = True,
    scheduler: str | None = None,
) -> Simulation:
    """Draw datasets on one model's design, or with a planned `trial` added to the real ones, and refit each.

    True values are those in `true`, and the rest come from the `source`, "posterior" or "prior". Finished
    fits go to the `checkpoint`, a file or a folder, and the same call later goes on from there.
    """
    spec = _with_sampler(_as_spec(spec, data), seed, ess)
    if model is None and len(spec.models) != 1:
        hint = f"choose with --model: {listing((each.name for each in spec.models), 'or')}" * bool(
            spec.models
        )
        raise error(
            f"a simulation is of one model, and this spec has {len(spec.models)}",
            Origin(spec.origin.file),
            hint,
        )
    name = model or spec.models[0].name
    programs = compile(spec, data, models=[name])
    # The predictive check is what keeps draws of the studies' baselines.
    programs[name] = replace(programs[name], lowered=programs[name].lowered.asking("predictive"))
    needed = {
        key: program
        for key, program in programs.items()
        if key == name or (trial and key.endswith(".baseline"))
    }
    _check_cluster(scheduler)
    with progress_display(progress) as tell:

        def fitted() -> Fit:
            found = assemble(needed, sample_all(needed, tell))[name]
            if found.failure:
                raise error(
                    "the fit to the real trials is not trustworthy, so it cannot supply "
                    f"true values. {found.failure}"
                )
            return found

        plain = replace(programs[name], lowered=programs[name].lowered.asking())
        settings, path = (
            Settings(datasets, source, true or {}, trial),
            Path(checkpoint) if checkpoint else None,
        )
        return run_simulation(plain, fitted, settings, path, tell, scheduler)


def compile(
    spec: str | Path | Spec | Model,
    data: Tables = None,
    *,
    models: Sequence[str] | None = None,
) -> dict[str, Program]:
    """The programs that `run` would execute, by name; `emax.ume` checks `emax`. Finds every input error."""
    spec = _as_spec(spec, data)
    chosen = [spec[name] for name in ([models] if isinstance(models, str) else models or ())] or spec.models
    for name in data if isinstance(data, Mapping) else ():
        spec[name]
    if (
        data is not None
        and not isinstance(data, Mapping)
        and len(paths := {file.path for model in chosen for file in model.data}) > 1
    ):
        cause = f"one DataFrame cannot stand for {len(paths)} files: {listing(sorted(paths))}"
        raise error(cause, hint="give a mapping from each model's name to its own DataFrame")
    networks, problems = Networks(data), Problems()
    programs = _programs(chosen, networks, problems)
    problems.check()
    if unmatched := unmatched_priors(chosen, programs.values()):
        # The label may belong to a model that was not chosen.
        unmatched = unmatched_priors(chosen, _programs(spec.models, networks, Problems()).values())
    problems.extend(unmatched)
    for decision in _decisions(spec, programs):
        with problems.gather():
            check_decision(decision, {name: program.lowered for name, program in programs.items()})
    problems.check()
    return dict(programs)


def _as_spec(given: str | Path | Spec | Model, data: Tables) -> Spec:
    if isinstance(given, Model):
        # A model from a spec may hold statements that only the spec's other models use.
        return Spec.trimmed([given]) if given.origin.file else Spec(models=(given,))
    try:
        return given if isinstance(given, Spec) else load(given)
    except SpecError as failure:
        problems = Problems(failure.problems)
        _programs(failure.readable, Networks(data), problems)
        raise InputError(*problems) from None


def _programs(models: Iterable[Model], networks: Networks, problems: Problems) -> Mapping[str, Program]:
    programs: dict[str, Program] = {}
    for model in models:
        with problems.gather():
            try:
                network = networks.of(model)
            except DataError as failure:
                problems.extend(failure.problems)
                if failure.network:
                    check_shape(model, failure.network)
                continue
            programs |= compile_model(model, network)
    return programs
