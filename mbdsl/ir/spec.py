"""A whole spec: its models and decisions, with defaults and `extends` already applied."""

import html
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Self

from pydantic import model_validator

from mbdsl.ir.components import ABOUT_COMPONENTS, unused_parts
from mbdsl.ir.covariates import POPULATION, unused_covariates
from mbdsl.ir.decision import Decision
from mbdsl.ir.expression_text import column_text
from mbdsl.ir.model import Model
from mbdsl.ir.printing import spec_text
from mbdsl.ir.priors import Prior
from mbdsl.ir.problems import Origin, Problem, Problems, choose, listing, suggest
from mbdsl.ir.record import Record
from mbdsl.ir.treated import check_asked_times

OWNERS = {
    "tau": "effects random",
    "rho": "correlation exchangeable' or 'ar1",
    "start": "time",
    "beta": "regress",
    "prognostic": "data patients', with 'regress' or 'adjust",
    "component": "components",
    "interaction": "components, with an interaction",
    "bias": "bias where ..., without exchangeable",
    "bias.mean": "bias where ... exchangeable",
    "bias.sd": "bias where ... exchangeable",
    "mu.mean": "regress baseline_risk, with no prior on mu",
    "mu.sd": "regress baseline_risk, with no prior on mu",
    "mu.shift": "regress baseline_risk, with no prior on mu",
    "baseline.mean": "baseline pooled",
    "baseline.sd": "baseline pooled",
}


class Spec(Record):
    models: tuple[Model, ...] = ()
    decisions: tuple[Decision, ...] = ()

    @model_validator(mode="after")
    def _valid(self) -> Self:
        problems = Problems(unused_priors(self.models, (p for m in self.models for p in m.priors)))
        problems += unused_predictions(self.models)
        problems += rival_base_cases(self.models)
        for name, count in Counter(model.name for model in self.models).items():
            if count > 1:
                problems.add(f"two models are called '{name}'", self[name].origin, "rename one")
        for i, decision in enumerate(self.decisions):
            if decision.name in (other.name for other in self.decisions[:i]):
                problems.add(f"two decisions are called '{decision.name}'", decision.origin, "rename one")
            decision.check_models({model.name: model for model in self.models}, problems)
        if not (self.models or self.decisions):
            problems.add("a spec needs a model or a decision", self.origin)
        problems.check()
        return self

    def replace(self, **changes: Any) -> Self:
        """A changed spec is no longer the text that it came from."""
        return super().replace(**{"origin": Origin(self.origin.file), **changes})

    def __getitem__(self, name: str) -> Model:
        models = {model.name: model for model in self.models}
        choose(str(name), models, "model", Origin(self.origin.file))
        return models[name]

    def __contains__(self, name: object) -> bool:
        return any(model.name == name for model in self.models)

    @classmethod
    def trimmed(
        cls, models: Sequence[Model], decisions: Sequence[Decision] = (), origin: Origin | None = None
    ) -> Self:
        """Some models of a larger spec, without the statements that only its other models used."""
        known = _depended_on(models)
        about_curves = ("predict_at", "predict_at_for", "target_dose", "equivalent_dose")
        changes: dict[str, Any] = (
            {} if any(m.used_curves for m in models) else dict.fromkeys(about_curves, ())
        )
        if not any(model.components for model in models):
            changes |= dict.fromkeys(ABOUT_COMPONENTS, ())
        if not any(model.has_times for model in models):
            changes |= {"correlation": None, "time_unit": None, "predict_at_time": (), "target_time": ()}
        kept = [
            model.replace(
                priors=model.used_priors(),
                predict_with=[p for p in model.predict_with if p[0] in known],
                populations=[
                    each.replace(covariates=[stated for stated in each.covariates if stated.name in known])
                    for each in model.populations
                    if POPULATION in known
                ],
                **changes,
            )
            for model in models
        ]
        return cls(models=tuple(kept), decisions=tuple(decisions), origin=origin or Origin())

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.to_mbn())}</pre>"

    def to_mbn(self) -> str:
        """The spec as text, which `parse` turns back into an equal spec."""
        return spec_text(self.models, self.decisions)


def unused_priors(models: Iterable[Model], priors: Iterable[Prior]) -> list[Problem]:
    free: dict[str, None] = {}
    used: set[Prior] = set()
    pooled: dict[str, tuple[str, str]] = {}
    fixed: set[str] = set()
    for model in models:
        free.update(dict.fromkeys(model.free_parameters()))
        used.update(model.used_priors())
        shared = (name for name in model.effect_parameters if model.sharing(name).kind == "exchangeable")
        pooled.update({name: model.class_parameters(name) for name in shared})
        pooled.update({"beta": ("beta.mean", "beta.sd")} if "beta.sd" in free else {})
        fixed.update(fix.parameter for fix in model.fix)

    def hint(name: str) -> str:
        if name in free:
            return f"the models that have a free {name} do not inherit it, or replace it; move or remove it"
        if name in pooled:
            return f"{name} is exchangeable, so the priors go on {listing(pooled[name])}"
        if name in fixed:
            return f"{name} is fixed; remove the prior or the 'fix'"
        return f"only '{OWNERS[name]}' has a {name}" if name in OWNERS else suggest(name, free)

    return [
        Problem(f"no model uses this prior on '{prior.name}'", prior.origin, hint(prior.name))
        for prior in priors
        if prior not in used
    ]


def rival_base_cases(models: Iterable[Model]) -> list[Problem]:
    problems, leaders = Problems(), dict[str | None, Model]()
    for model in (model for model in models if model.base_case):
        if (first := leaders.setdefault(model.outcome, model)) is not model:
            cause = f"'{first.name}' and '{model.name}' are both the base case of one outcome"
            hint = 'keep one, or give each its own title, as in: outcome "Response"'
            problems.add(cause, model.origin.of("base_case"), hint)
    return problems


def _depended_on(models: Sequence[Model]) -> list[str]:
    columns = [regression.column for model in models for regression in (*model.regress, *model.adjust)]
    if any(model.has_patients and model.covariates for model in models):
        columns.append(POPULATION)
    if any(model.link_name == "cloglog" for model in models):
        columns.append("followup")
    if any(model.has_times for model in models):
        columns.append("time")
    return columns


def unused_predictions(models: Sequence[Model]) -> list[Problem]:
    """A `predict` may be inherited by a model that has no use for it, but some model must have."""
    problems = unused_parts(models)
    problems += unused_covariates(models)
    check_asked_times(list(models), problems)
    curved = any(model.used_curves for model in models)
    known = _depended_on(models)
    for model in models:
        places: list[object] = [
            field for field in ("predict_at", "target_dose", "equivalent_dose") if getattr(model, field)
        ]
        places += [("predict_at_for", agent) for agent, _ in model.predict_at_for]
        for place in () if curved else places:
            hint = "give a model a curve, such as 'dose emax'"
            problems.add("no model has a curve to predict from", model.origin.of(place), hint)
        for name in (name for name, _ in model.predict_with if name not in known):
            hint = "followup matters under 'link cloglog'" if name == "followup" else suggest(name, known)
            for regression in model.regress:
                if regression.formula and name in (used.name for used in regression.formula.names()):
                    hint = f"give the value of the covariate itself, {column_text(regression.column)}"
            origin = model.origin.of(("predict_with", name))
            problems.add(f"no model depends on '{name}'", origin, hint or f"add 'regress {name}'")
    return problems
