"""The first half of the pipeline: from a spec and its tables to plans. It finds every input error."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias, overload

from mbdsl.data import DataError, Network, Networks
from mbdsl.data.lookups import Sheets
from mbdsl.decision import check_decision
from mbdsl.decision.courses import at_each_cycle
from mbdsl.emit import Program, emit
from mbdsl.ir import Decision, InputError, Model, Spec
from mbdsl.ir.problems import Problems, error, listing
from mbdsl.plan import Plan
from mbdsl.resolve import Resolved, check_shape, resolve, unmatched_priors
from mbdsl.resolve.directions import unknown_labels, with_known_labels
from mbdsl.syntax import SpecError, load

if TYPE_CHECKING:
    import pandas as pd

    from mbdsl.emit.bugs import BugsProgram

Given: TypeAlias = str | Path | Spec | Model
Tables: TypeAlias = "pd.DataFrame | Mapping[str, pd.DataFrame] | None"
MAX_UNKNOWNS = 1100


@dataclass(frozen=True)
class Prepared:
    """The models that were chosen, and the decisions that need no others."""

    networks: list[tuple[Model, Network]]
    resolved: Mapping[str, Resolved]
    decisions: list[Decision]
    sheets: Sheets  # the files that they read

    @property
    def plans(self) -> dict[str, Plan]:
        """Each model's, followed by those of its further fits, under names such as `emax.ume`."""
        plans: dict[str, Plan] = {}
        for name, (plan, further, _) in self.resolved.items():
            plans |= {name: plan} | {f"{name}.{word}": other for word, other in further.items()}
        return plans


@overload
def compile(
    spec: Given,
    data: Tables = None,
    *,
    models: Sequence[str] | None = None,
    to: Literal["numpyro"] = "numpyro",
) -> dict[str, Program]: ...
@overload
def compile(
    spec: Given, data: Tables = None, *, models: Sequence[str] | None = None, to: Literal["jags"]
) -> "dict[str, BugsProgram]": ...
@overload
def compile(
    spec: Given, data: Tables = None, *, models: Sequence[str] | None = None, to: str
) -> "Mapping[str, Program | BugsProgram]": ...
def compile(
    spec: Given, data: Tables = None, *, models: Sequence[str] | None = None, to: str = "numpyro"
) -> "Mapping[str, Program | BugsProgram]":
    """The program of each fit that `run` would make; `emax.ume` checks `emax`. Finds every input error."""
    from mbdsl.emit.bugs import emit_bugs  # A run has no need of it.

    if to not in ("numpyro", "jags"):
        raise error(f"there is no language '{to}' to compile to", hint="choose numpyro, or jags for BUGS")
    plans = prepare(as_spec(spec, data), data, models).plans
    return {name: emit_bugs(plan) if to == "jags" else emit(plan) for name, plan in plans.items()}


def prepare(spec: Spec, data: Tables = None, models: Sequence[str] | None = None) -> Prepared:
    chosen = [spec[name] for name in ([models] if isinstance(models, str) else models or ())] or spec.models
    paths = {file.path for model in chosen for file in model.data}
    if isinstance(data, Mapping):
        files = {file.path for model in spec.models for file in model.data}
        for name in (name for name in data if name not in files):
            spec[name]  # which refuses a name that no model has
    elif data is not None and len(paths) > 1:
        cause = f"one DataFrame cannot stand for {len(paths)} files: {listing(sorted(paths))}"
        raise error(cause, hint="give a mapping from each model's name, or each file's, to its DataFrame")
    networks, problems = Networks(data), Problems()
    resolved = _resolved(chosen, networks, problems)
    problems.check()
    if unmatched_priors(chosen, resolved.values()):
        # The label may belong to a model that was not chosen.
        problems += unmatched_priors(chosen, _resolved(spec.models, networks, Problems()).values())

    def known(models: Mapping[str, Resolved]) -> list[tuple[Plan, Network]]:
        return [(each.plan, networks.of(spec[name])) for name, each in models.items()]

    if unknown_labels(chosen, known(resolved)):
        problems += unknown_labels(chosen, known(_resolved(spec.models, networks, Problems())))
    decisions = [decision for decision in spec.decisions if set(decision.models) <= resolved.keys()]
    sheets = Sheets(decisions)
    plans = {name: each.plan for name, each in resolved.items()}
    for i, decision in enumerate(decisions):
        with problems.gather():
            decisions[i] = at_each_cycle(decision, plans)
            check_decision(decisions[i], plans, sheets)
    problems.check()
    used = [
        (with_known_labels(spec[name], each.plan), networks.of(spec[name])) for name, each in resolved.items()
    ]
    return Prepared(used, resolved, decisions, sheets)


def as_spec(given: str | Path | Spec | Model, data: Tables) -> Spec:
    if isinstance(given, Model):
        # A model from a spec may hold statements that only the spec's other models use.
        return Spec.trimmed([given]) if given.origin.file else Spec(models=(given,))
    try:
        return given if isinstance(given, Spec) else load(given)
    except SpecError as failure:
        problems = Problems(failure.problems)
        _resolved(failure.readable, Networks(data), problems)
        raise InputError(*problems) from None


def _resolved(models: Iterable[Model], networks: Networks, problems: Problems) -> dict[str, Resolved]:
    resolved = {}
    for model in models:
        with problems.gather():
            try:
                network = networks.of(model)
            except DataError as failure:
                problems.extend(failure.problems)
                if failure.network:
                    check_shape(model, failure.network)
                continue
            resolved[model.name] = resolve(model, network)
            _check_size(model, resolved[model.name])
    return resolved


def _check_size(model: Model, resolved: Resolved) -> None:
    """Every sampler factorises a matrix with a row for each unknown."""
    for word, plan in {"": resolved.plan, **resolved.further}.items():
        unknowns = sum(variable.size for variable in plan.variables if variable.role != "baseline")
        if unknowns > MAX_UNKNOWNS:
            whose = f"the {word} fit of model '{model.name}'" if word else f"model '{model.name}'"
            cause = (
                f"{whose} has {unknowns:,} unknowns besides its baselines, and the limit is {MAX_UNKNOWNS:,}"
            )
            hint = "drop 'diagnose ume'" if word else "share slopes between agents, or keep fewer treatments"
            raise error(cause, model.origin, hint)
