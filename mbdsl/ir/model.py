"""One complete model: everything that it says or inherits."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from numbers import Real
from os import PathLike
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from mbdsl.ir import treated
from mbdsl.ir.checks import DIAGNOSTICS, LINKS, WITHIN_CLASS, check_model
from mbdsl.ir.components import (
    COMPONENT,
    INTERACTION,
    MAX_COMPONENTS,
    MAX_INTERACTIONS,
    Components,
    as_components,
)
from mbdsl.ir.covariates import MAX_COVARIATES, MAX_POPULATIONS, POPULATION, TargetPopulation
from mbdsl.ir.curves import NO_CURVE, Curve, canonical, find_curve
from mbdsl.ir.data import Data
from mbdsl.ir.expression import Expression, Operand, number_text
from mbdsl.ir.priors import Distribution, Prior
from mbdsl.ir.record import Label, Record
from mbdsl.ir.statements import Baseline, Bias, Constant, Fix, Regression, Value, Weight
from mbdsl.ir.treated import On

MAX_CURVES = 100
MAX_ORDERED, MAX_TARGETS, MAX_TITLE = 2000, 20, 200
MAX_PREDICTED = 200  # doses of one agent
Dose = Annotated[float, Field(ge=1e-12, le=1e12)]
Doses = Annotated[tuple[Annotated[float, Field(ge=0, le=1e12)], ...], Field(max_length=MAX_PREDICTED)]


class Sharing(NamedTuple):
    kind: str  # independent, exchangeable or common
    by_class: bool = False


class Model(Record):
    """A network meta-analysis. The fields are the language's statements; see docs/python.md."""

    name: str = "main"
    data: tuple[Data, ...] = ()
    where: tuple[Operand, ...] = ()
    likelihood: str = ""
    link: str | None = None
    effects: str = ""
    reference: Label | None = None
    better: str | None = None
    curves: Annotated[tuple[Curve, ...], Field(max_length=MAX_CURVES)] = ()
    dose: str = "split"
    dose_for: tuple[tuple[Label, str], ...] = ()
    hazard: str | None = None  # the family of a survival model
    time: str | None = None  # the curve over time
    correlation: str | None = None  # between an arm's times
    treats: tuple[str, ...] = ()
    on: tuple[On, ...] = ()
    time_unit: str | None = None
    nearest_time: tuple[Dose, Annotated[float, Field(ge=0, le=1e12)]] | None = None  # a time, and a window
    predict_at_time: Annotated[tuple[Dose, ...], Field(max_length=MAX_PREDICTED)] = ()
    target_time: Annotated[tuple[Constant, ...], Field(max_length=MAX_TARGETS)] = ()  # effects to reach
    common_dose: Dose | tuple[tuple[Label, Dose], ...] | None = None
    components: Annotated[Components | None, BeforeValidator(as_components)] = None
    inactive: Annotated[tuple[Label, ...], Field(max_length=MAX_COMPONENTS)] = ()
    interactions: Annotated[tuple[Label, ...], Field(max_length=MAX_INTERACTIONS)] = ()
    component_classes: tuple[tuple[Label, Label], ...] = ()  # each component, with its class
    exchangeable: tuple[str, ...] = ()
    common: tuple[str, ...] = ()
    fix: tuple[Fix, ...] = ()
    regress: Annotated[tuple[Regression, ...], Field(max_length=MAX_COVARIATES)] = ()
    adjust: Annotated[tuple[Regression, ...], Field(max_length=MAX_COVARIATES)] = ()
    populations: Annotated[tuple[TargetPopulation, ...], Field(max_length=MAX_POPULATIONS)] = ()
    weights: Annotated[tuple[Weight, ...], Field(max_length=MAX_COVARIATES)] = ()
    bias: Annotated[tuple[Bias, ...], Field(max_length=MAX_COVARIATES)] = ()
    consistency: str = "assumed"
    priors: tuple[Prior, ...] = ()
    baseline: Baseline | None = None
    predict_at: Doses = ()
    predict_at_for: tuple[tuple[Label, Doses], ...] = ()
    predict_combinations: Annotated[tuple[Label, ...], Field(max_length=MAX_PREDICTED)] = ()
    predict_with: tuple[tuple[Label, Value], ...] = ()
    diagnose: tuple[str, ...] = ()
    splits: tuple[tuple[Label, Label], ...] = ()  # `diagnose nodesplit(B vs A)`
    outcome: Annotated[Label, Field(min_length=1, max_length=MAX_TITLE)] | None = None  # a title
    base_case: bool = False
    order: Annotated[tuple[Label, ...], Field(max_length=MAX_ORDERED)] = ()
    chronology: Annotated[tuple[Label, ...], Field(max_length=MAX_ORDERED)] = ()  # the oldest first
    focus: Label | None = None
    target_dose: Annotated[tuple[Constant, ...], Field(max_length=MAX_TARGETS)] = ()  # effects to reach
    equivalent_dose: Annotated[tuple[Label, ...], Field(max_length=MAX_TARGETS)] = ()
    describe: Annotated[tuple[Label, ...], Field(max_length=MAX_COVARIATES)] = ()  # columns, not in the fit
    risk_of_bias: Label | None = None  # a column
    ess: Annotated[int, Field(ge=100, le=100_000)] = 1000
    seed: Annotated[int, Field(ge=0, lt=2**53)] = 1

    @field_validator(
        "data",
        "where",
        "curves",
        "inactive",
        "interactions",
        "predict_combinations",
        "exchangeable",
        "common",
        "fix",
        "regress",
        "adjust",
        "populations",
        "weights",
        "treats",
        "on",
        "predict_at_time",
        "target_time",
        "bias",
        "predict_at",
        "diagnose",
        "order",
        "chronology",
        "target_dose",
        "equivalent_dose",
        "describe",
        mode="before",
    )
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | PathLike | Record | Real) else value

    @field_validator("data", mode="before")
    @classmethod
    def _from_paths(cls, value: Any) -> Any:
        paths = [value] if isinstance(value, str | PathLike) else value
        if not isinstance(paths, list | tuple):
            return paths
        return [Data(path=str(path)) if isinstance(path, str | PathLike) else path for path in paths]

    @field_validator("regress", "adjust", mode="before")
    @classmethod
    def _from_columns(cls, value: Any) -> Any:
        columns = [value] if isinstance(value, str | Expression) else value
        if not isinstance(columns, list | tuple):
            return columns
        columns = [Regression(formula=each) if isinstance(each, Expression) else each for each in columns]
        return [Regression(column=column) if isinstance(column, str) else column for column in columns]

    @field_validator("reference", mode="before")
    @classmethod
    def _from_number(cls, value: Any) -> Any:
        return number_text(float(value)) if isinstance(value, Real) else value

    @field_validator("baseline", mode="before")
    @classmethod
    def _from_source(cls, value: Any) -> Any:
        if isinstance(value, str) and value in ("pooled", "pooled predictive"):
            return Baseline(pooled=True, predictive=value != "pooled")
        if isinstance(value, Distribution | tuple):
            return Baseline.model_validate({"distribution": value})
        return Baseline.model_validate({"value": value}) if isinstance(value, Real) else value

    @field_validator("order", "chronology", "target_dose", "equivalent_dose", "describe")
    @classmethod
    def _each_once(cls, items: tuple[Any, ...]) -> tuple[Any, ...]:
        if repeated := [item for item, count in Counter(items).items() if count > 1]:
            raise ValueError(f"{repeated[0]} is listed twice")
        return items

    @field_validator("effects")
    @classmethod
    def _synonym(cls, value: str) -> str:
        return "fixed" if value == "common" else value

    @field_validator(
        "exchangeable",
        "common",
        "diagnose",
        "predict_at",
        "splits",
        "inactive",
        "interactions",
        "predict_combinations",
    )
    @classmethod
    def _as_set(cls, items: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(sorted(set(items)))

    @field_validator("treats", "predict_at_time", "target_time")
    @classmethod
    def _in_order(cls, items: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(sorted(set(items)))

    @field_validator("on")
    @classmethod
    def _by_parameter(cls, stated: tuple[On, ...]) -> tuple[On, ...]:
        if len({on.parameter for on in stated}) < len(stated):
            raise ValueError("give each parameter only once")
        return tuple(sorted(stated, key=lambda on: on.parameter))

    @field_validator("hazard", "time", "correlation")
    @classmethod
    def _canonical_if_given(cls, form: str | None) -> str | None:
        return form and canonical(form)

    @field_validator("weights")
    @classmethod
    def _by_condition(cls, weights: tuple[Weight, ...]) -> tuple[Weight, ...]:
        return tuple(sorted(weights, key=lambda weight: weight.subject))

    @field_validator("curves", "regress", "adjust", "populations", "bias")
    @classmethod
    def _by_name(cls, items: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(
            sorted(items, key=lambda item: item.column if isinstance(item, Regression) else item.name)
        )

    @field_validator("dose")
    @classmethod
    def _canonical(cls, form: str) -> str:
        return canonical(form)

    @field_validator("dose_for", "predict_at_for", "predict_with", "component_classes", mode="wrap")
    @classmethod
    def _table(cls, value: Any, validate: Any, info: Any) -> Any:
        pairs = validate(list(value.items()) if isinstance(value, Mapping) else value)
        if len(dict(pairs)) < len(pairs):
            raise ValueError("give each name only once")
        tidy: Any = {"dose_for": canonical, "predict_at_for": cls._as_set}.get(info.field_name, lambda v: v)
        return tuple(sorted((name, tidy(item)) for name, item in pairs if item != ()))

    @field_validator("common_dose", mode="wrap")
    @classmethod
    def _dose_table(cls, value: Any, validate: Any) -> Any:
        try:
            value = validate(list(value.items()) if isinstance(value, Mapping) else value)
        except ValueError:
            raise ValueError("give a number above 0, or one for each agent but placebo") from None
        if isinstance(value, tuple) and not 0 < len(dict(value)) == len(value):
            raise ValueError("give each agent exactly once")
        return tuple(sorted(value)) if isinstance(value, tuple) else value

    @field_validator("priors", "fix", mode="wrap")
    @classmethod
    def _by_subject(cls, value: Any, validate: Any, info: Any) -> Any:
        if isinstance(value, Mapping):
            field = "value" if info.field_name == "fix" else "distribution"
            record: Any = Fix if info.field_name == "fix" else Prior
            value = [record(parameter=name, **{field: stated}) for name, stated in value.items()]
        value = [value] if isinstance(value, Record) else value
        return tuple(sorted(validate(value), key=lambda item: item.subject))

    @model_validator(mode="after")
    def _valid(self) -> Self:
        check_model(self)
        return self

    @property
    def link_name(self) -> str:
        return self.link or LINKS[self.likelihood][0]

    @property
    def forms(self) -> list[str]:
        """What the `dose` statements say, the unqualified one first."""
        stated = treated.dose_statements(self)
        return list(dict.fromkeys(form for usual, by_agent in stated for form in (usual, *by_agent.values())))

    @property
    def has_times(self) -> bool:
        """Whether it follows its arms over time."""
        return self.time is not None or self.hazard is not None

    @property
    def covariates(self) -> list[Regression]:
        """Those of `regress` that the data give, and then the others of `adjust`."""
        regressed = {each.column: each for each in self.regress if not each.latent}
        return [*regressed.values(), *(each for each in self.adjust if each.column not in regressed)]

    @property
    def row_values(self) -> list[Expression]:
        """What it works out from a row besides the outcome: covariates, weights and conditions of bias."""
        weights = (part for weight in self.weights for part in (weight.value, weight.where) if part)
        return [*(each.value for each in self.covariates), *weights, *(bias.where for bias in self.bias)]

    @property
    def has_patients(self) -> bool:
        """Whether it reads confidential rows. So does a survival model, whatever its tables hold."""
        return self.hazard is not None or any(data.holds for data in self.data)

    def form_of(self, agent: str) -> str:
        """Of several treated parameters, the form that keeps most apart."""
        return treated.finest(
            [by_agent.get(agent, usual) for usual, by_agent in treated.dose_statements(self)]
        )

    def curve_of(self, agent: str) -> Curve | None:
        return find_curve(self.form_of(agent), self.curves)

    @property
    def used_curves(self) -> list[Curve]:
        return [curve for form in self.forms if (curve := find_curve(form, self.curves))]

    @property
    def effect_parameters(self) -> tuple[str, ...]:
        names = [name for curve in self.used_curves for name in curve.parameters]
        if self.components:
            names += [COMPONENT, INTERACTION] if self.interactions else [COMPONENT]
        elif any(form in NO_CURVE for form in self.forms):
            names.append("d")
        return tuple(dict.fromkeys(names))

    @property
    def positive(self) -> set[str]:
        return {name for curve in self.used_curves for name in curve.positive}

    def sharing(self, name: str) -> Sharing:
        for kind in ("exchangeable", "common"):
            if {name, name + WITHIN_CLASS} & set(getattr(self, kind)):
                return Sharing(kind, name not in getattr(self, kind))
        return Sharing("independent")

    @property
    def needs_classes(self) -> bool:
        shared = [*self.exchangeable, *self.common]
        shared += [text for on in self.on for text in (*on.exchangeable, *on.common)]
        by_class = any(text.endswith(WITHIN_CLASS) for text in shared)
        return (by_class and self.consistency == "assumed") or any(r.slopes == "class" for r in self.regress)

    def class_parameters(self, name: str) -> tuple[str, str]:
        """The names of the mean and SD of an exchangeable parameter."""
        scale = f"log_{name}" if name in self.positive else name
        return f"{scale}.mean", f"{scale}.sd"

    def free_parameters(self) -> list[str]:
        """The names that take a prior when this model is fitted."""
        model = self.as_fitted()
        names = ["prognostic"] if model.has_patients and model.covariates else []
        if treated.is_prefixed(model):
            return [*treated.free_parameters(model), *names]
        names += ["mu", "tau"] if model.effects == "random" else ["mu"]
        names += treated.untreated(model)
        if model.likelihood == "ordinal":
            names.append("gap")
        if any(r.latent for r in model.regress) and not any(prior.name == "mu" for prior in model.priors):
            names += ["mu.mean", "mu.sd", "mu.shift"]
        for name in model.effect_parameters:
            if model.sharing(name).kind == "exchangeable":
                names += model.class_parameters(name)
            elif (name, False, "") not in (fix.subject for fix in model.fix):
                names.append(name)
        for regression in model.regress:
            names += ["beta.mean", "beta.sd"] if regression.slopes == "exchangeable" else ["beta"]
        for bias in model.bias:
            names += ["bias.mean", "bias.sd"] if bias.exchangeable else ["bias"]
        if model.baseline and model.baseline.pooled:
            names += ["baseline.mean", "baseline.sd"]
            if not all(regression.latent for regression in model.regress):
                names.append("baseline.beta")
        return list(dict.fromkeys(names))

    def used_priors(self) -> list[Prior]:
        """The stated priors that apply to this model or to a fit that checks it."""
        free = {name for fit in (self, *self.diagnostics().values()) for name in fit.free_parameters()}
        # The term of a node-split has the prior of an effect.
        effects = ["d", *(f"{name}.d" for name in treated.treated(self))]
        splitting = [(name, False, "") for name in effects] if "nodesplit" in self.checks else []
        return [prior for prior in self.priors if prior.name in free or prior.subject in splitting]

    @property
    def checks(self) -> list[str]:
        asked = {*self.diagnose, "nodesplit"} if self.splits else set(self.diagnose)
        needs = {"additivity": self.components, "proportional": self.hazard}
        every = {word for word in DIAGNOSTICS if needs.get(word, True)}
        return [word for word in DIAGNOSTICS if word in asked or ("all" in asked and word in every)]

    def unshaped(self, **changes: Any) -> Self:
        """With each curve split into its doses, no components or classes, and nothing to predict."""
        plain = defaultdict(lambda: "split", {form: form for form in NO_CURVE})
        on = [
            On(
                parameter=each.parameter,
                effects=each.effects,
                dose=each.dose and plain[each.dose],
                dose_for=tuple((agent, plain[form]) for agent, form in each.dose_for),
            )
            for each in self.on
        ]
        # A combination has no class of its own.
        slopes = [
            r.replace(slopes="agent") if self.components and r.slopes == "class" else r for r in self.regress
        ]
        dropped = ["exchangeable", "common", "predict_at", "predict_at_for", "splits"]
        own = {POPULATION, *(each.column for each in self.covariates)} if self.has_patients else set()
        return self.replace(
            dose=plain[self.dose],
            dose_for=[(agent, plain[form]) for agent, form in self.dose_for],
            components=None,
            regress=slopes,
            on=on,
            fix=[fix for fix in self.fix if fix.parameter in treated.untreated(self)],
            predict_with=[pair for pair in self.predict_with if pair[0] in own],
            predict_at_time=(),
            target_time=(),
            baseline=None,
            better=None,
            **dict.fromkeys(dropped, ()),
            **changes,
        )

    def as_fitted(self) -> Self:
        return self if self.consistency == "assumed" else self.unshaped()

    def diagnostics(self) -> dict[str, Self]:
        """The models that `diagnose ume` and `additivity` add. The split one tells a wrong curve, class or
        sum from inconsistency."""
        if self.consistency != "assumed":
            return {}
        models, checks = {}, self.checks
        shaped = bool(self.used_curves or self.components or self.exchangeable or self.common)
        shaped = shaped or any(fix.parameter in self.effect_parameters for fix in self.fix)
        shaped = shaped or any(on.exchangeable or on.common or on.fix for on in self.on)
        if (shaped and "ume" in checks) or (self.components and "additivity" in checks):
            models["split"] = self.unshaped(diagnose=())
        if "ume" in checks:
            models["ume"] = self.replace(consistency="unrelated", diagnose=(), splits=())
        return models
