"""The whole pipeline: spec, network, program, draws, decisions, checks, results."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from mbdsl.analysis import Fit
from mbdsl.analysis.fit import assemble
from mbdsl.compiler import Program, check_shape, compile_model, unmatched_priors
from mbdsl.data import DataError, Networks
from mbdsl.decision import appraise_all, check_decision
from mbdsl.diagnostics import diagnose_all
from mbdsl.ir import Decision, InputError, Model, Spec
from mbdsl.ir.problems import Problems, error, listing
from mbdsl.report.progress import progress_display
from mbdsl.results import Results
from mbdsl.sampling import Progress, extend_all, sample_all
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
) -> Results:
    """Fit and check a spec's models, or those named, and evaluate the decisions that need no others.

    A DataFrame, or one for each model by name, takes the place of their data files.
    """
    spec = _as_spec(spec, data)
    changes = {name: value for name, value in (("seed", seed), ("ess", ess)) if value is not None}
    spec = spec.replace(models=[model.replace(**changes) for model in spec.models])
    programs = compile(spec, data, models=models)
    with progress_display(progress) as tell:
        fits = assemble(programs, sample_all(programs, tell))
        fits, decisions = appraise_all(_decisions(spec, programs), fits, seed or 1, partial(_extended, tell))
        results = Results(diagnose_all(fits, tell), decisions)
    for name, reason in results.failures:
        warnings.warn(f"'{name}' is not trustworthy. {reason}", FitWarning, stacklevel=2)
    for name, each in results.fits.items():
        for finding in each.warnings:
            warnings.warn(f"In '{name}': {finding}", FitWarning, stacklevel=2)
    return results


def _decisions(spec: Spec, programs: Mapping[str, Program]) -> list[Decision]:
    return [decision for decision in spec.decisions if set(decision.models) <= programs.keys()]


def _extended(tell: Progress | None, fits: Mapping[str, Fit], growth: Mapping[str, float]) -> dict[str, Fit]:
    every = dict(fits) | {
        f"{name}.{k}": other for name, fit in fits.items() for k, other in fit.diagnostics.items()
    }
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
        # A model from a spec may hold priors that only the spec's other models use.
        return Spec(models=(given.replace(priors=given.used_priors()) if given.origin.file else given,))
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
