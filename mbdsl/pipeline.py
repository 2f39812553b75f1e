"""The whole pipeline: spec, network, program, draws, results."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mbdsl.analysis import Fit, Results
from mbdsl.compiler import Program, check_shape, compile_model, unmatched_priors
from mbdsl.data import DataError, Networks
from mbdsl.ir import InputError, Model, Spec
from mbdsl.ir.problems import Problems, error, listing
from mbdsl.report.progress import progress_display
from mbdsl.sampling import sample_all
from mbdsl.syntax import SpecError, load

if TYPE_CHECKING:
    import pandas as pd


class FitWarning(UserWarning):
    """A fit is not trustworthy, or the data do not identify one of its parameters."""


def run(
    spec: str | Path | Spec | Model,
    data: "pd.DataFrame | None" = None,
    *,
    models: Sequence[str] | None = None,
    seed: int | None = None,
    ess: int | None = None,
    progress: bool = True,
) -> Results:
    """Fit and check a spec's models, or those named. A DataFrame takes the place of their data file."""
    spec = _as_spec(spec, data)
    changes = {name: value for name, value in (("seed", seed), ("ess", ess)) if value is not None}
    spec = spec.replace(models=[model.replace(**changes) for model in spec.models])
    programs = compile(spec, data, models=models)
    with progress_display(progress) as tell:
        posteriors = sample_all(programs, tell)

    def fitted(name: str) -> Fit:
        own = {key.partition(".")[2]: key for key in programs if key.startswith(f"{name}.")}
        further = {word: Fit(programs[key], posteriors[key]) for word, key in own.items()}
        return Fit(programs[name], posteriors[name], further)

    results = Results({name: fitted(name) for name in programs if "." not in name})
    for name, each in results.fits.items():
        if each.failure:
            warnings.warn(f"'{name}' is not trustworthy. {each.failure}", FitWarning, stacklevel=2)
        for finding in each.warnings:
            warnings.warn(f"In '{name}': {finding}", FitWarning, stacklevel=2)
    return results


def fit(
    model: Model,
    data: "pd.DataFrame | None" = None,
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
    data: "pd.DataFrame | None" = None,
    *,
    models: Sequence[str] | None = None,
) -> dict[str, Program]:
    """The programs that `run` would execute, by name; `emax.ume` checks `emax`. Finds every input error."""
    spec = _as_spec(spec, data)
    chosen = [spec[name] for name in ([models] if isinstance(models, str) else models or ())] or spec.models
    if data is not None and len(paths := {file.path for model in chosen for file in model.data}) > 1:
        cause = f"one DataFrame cannot stand for {len(paths)} files: {listing(sorted(paths))}"
        raise error(cause, hint="fit each model to its own DataFrame")
    networks, problems = Networks(data), Problems()
    programs = _programs(chosen, networks, problems)
    problems.check()
    if unmatched := unmatched_priors(chosen, programs.values()):
        # The label may belong to a model that was not chosen.
        unmatched = unmatched_priors(chosen, _programs(spec.models, networks, Problems()).values())
    Problems(unmatched).check()
    return dict(programs)


def _as_spec(given: str | Path | Spec | Model, data: "pd.DataFrame | None") -> Spec:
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
