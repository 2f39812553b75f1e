"""Treated parameters: which of an arm's parameters depend on treatment, and what is said of each.

Each is a network meta-analysis of its own, so each has an ordinary model, its `part`.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from pydantic import BeforeValidator, field_validator

from mbdsl.ir.components import COMPONENT, INTERACTION
from mbdsl.ir.curves import NO_CURVE, canonical, find_curve
from mbdsl.ir.hazards import SHAPE, SMOOTHING, SPLINE, find_hazard, stands_for
from mbdsl.ir.problems import Problems, choose, listing
from mbdsl.ir.record import Label, Record
from mbdsl.ir.statements import Fix
from mbdsl.ir.times import IN_YEARS, SPLIT, correlation_gap, find_time_curve

if TYPE_CHECKING:
    from mbdsl.ir.model import Model

LEVEL, START, RHO, TIME = "level", "start", "rho", "time"
WITHIN_CLASS = " within class"
SHARINGS = ("exchangeable", "common")
# The links of each likelihood under which a curve over time can be added to a study's start.
TIME_LINKS = {"normal": None, "binomial": ("logit", "probit"), "poisson": None}
# A part has none of these statements.
ABOUT_TIME: dict[str, Any] = dict.fromkeys(("time", "hazard", "correlation", "time_unit", "baseline"))
ABOUT_TIME |= dict.fromkeys(("treats", "on", "predict_at_time", "target_time"), ())

Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class On(Record):
    """The statements that end in `on PARAMETER`. Each replaces the model's own, for that parameter."""

    parameter: str
    effects: str | None = None
    dose: str | None = None
    dose_for: tuple[tuple[Label, str], ...] = ()
    exchangeable: Names = ()
    common: Names = ()
    independent: Names = ()
    fix: tuple[Fix, ...] = ()

    @field_validator("dose")
    @classmethod
    def _canonical(cls, form: str | None) -> str | None:
        return form and canonical(form)

    @field_validator("dose_for", mode="before")
    @classmethod
    def _table(cls, value: Any) -> Any:
        return sorted((agent, canonical(form)) for agent, form in dict(value).items())

    @field_validator("exchangeable", "common", "independent")
    @classmethod
    def _as_set(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(set(names)))

    @field_validator("fix")
    @classmethod
    def _by_subject(cls, fixes: tuple[Fix, ...]) -> tuple[Fix, ...]:
        return tuple(sorted(fixes, key=lambda fix: fix.subject))


class ArmParameters(NamedTuple):
    """What an arm of a model has."""

    names: tuple[str, ...] = (LEVEL,)  # that `treats` may choose among
    usual: tuple[str, ...] = (LEVEL,)  # that are treated without that statement
    positive: frozenset[str] = frozenset()
    others: tuple[str, ...] = ()  # that take a prior, and are never treated


def arm_parameters(model: "Model") -> ArmParameters:
    """A new kind of model says here what its arms have."""
    if model.hazard is not None:
        form, smoothing = find_hazard(model.hazard), (SMOOTHING, f"{SHAPE}.{SMOOTHING}")
        others = smoothing[: 1 + (SHAPE in model.treats)] if form.name == SPLINE else ()
        return ArmParameters((LEVEL, *form.shapes), (LEVEL,), form.positive, others)
    if model.time is None:
        return ArmParameters()
    others = (START, RHO) if model.correlation not in (None, "none") else (START,)
    if not (curve := find_time_curve(model.time, model.curves)):
        return ArmParameters((), (), others=others)  # The data's times are its parameters.
    fixed = {fix.parameter for fix in model.fix}
    return ArmParameters(curve.parameters, curve.linear(fixed), curve.positive, others)


def treated(model: "Model") -> tuple[str, ...]:
    """In the order of the curve's own parameters."""
    has = arm_parameters(model)
    return tuple(
        name for name in has.names if any(stands_for(word, name) for word in model.treats or has.usual)
    )


def is_prefixed(model: "Model") -> bool:
    """Whether names say which parameter they belong to, as plateau.tau does."""
    return model.time is not None or treated(model) != (LEVEL,)


def untreated(model: "Model") -> tuple[str, ...]:
    """The arm's parameters that go by their own names in `prior` and `fix`."""
    has, chosen = arm_parameters(model), treated(model)
    return (*(name for name in has.names if name not in chosen), *has.others)


def dose_statements(model: "Model") -> Iterator[tuple[str, dict[str, str]]]:
    """For each treated parameter, the form of every agent, and those of some agents."""
    for name in (treated(model) if model.on else ()) or [LEVEL]:
        yield _doses(model, _stated_on(model, name))


def _stated_on(model: "Model", parameter: str) -> On:
    """Its own name, which sorts last, beats `shape`."""
    stated = [on for on in model.on if stands_for(on.parameter, parameter)]
    return stated[-1] if stated else On(parameter=parameter)


def _doses(model: "Model", on: On | None) -> tuple[str, dict[str, str]]:
    if on and on.dose:
        return on.dose, dict(on.dose_for)
    return model.dose, dict(model.dose_for) | dict(on.dose_for if on else ())


def finest(forms: list[str]) -> str:
    """A curve needs the doses kept apart, and they are lumped only if every parameter lumps them."""
    return min(forms, key=lambda form: NO_CURVE.index(form) if form in NO_CURVE else -1)


def part(model: "Model", parameter: str) -> "Model":
    """The ordinary model of one treated parameter. Its priors go by their names without the prefix."""
    on = _stated_on(model, parameter)
    dose, dose_for = _doses(model, on)
    curves = [find_curve(form, model.curves, on.origin) for form in (dose, *dose_for.values())]
    has = {name for curve in curves for name in (curve.parameters if curve else ["d"])}
    if model.components:
        has = has - {"d"} | {COMPONENT, INTERACTION}
    # A general statement reaches the parameters that have what it names, unless they say otherwise.
    has -= {text.removesuffix(WITHIN_CLASS) for text in (*on.exchangeable, *on.common, *on.independent)}
    has -= {fix.parameter for fix in on.fix if fix.label is None}
    sharing = {
        kind: [
            *(text for text in getattr(model, kind) if text.removesuffix(WITHIN_CLASS) in has),
            *getattr(on, kind),
        ]
        for kind in SHARINGS
    }
    fixes = [*(fix for fix in model.fix if fix.parameter in has), *on.fix]

    prefix, apart = f"{parameter}.", untreated(model)
    priors = [prior for prior in model.priors if prior.name not in apart]
    priors += [
        prior.replace(parameter=prior.parameter.removeprefix(prefix))
        for prior in model.priors
        if prior.name.startswith(prefix)
    ]
    if model.hazard == SPLINE and parameter != LEVEL:
        # These steps are in units of their smoothing SD, which alone has a prior to state.
        priors, on = [], on.replace(effects="fixed")
    origin = replace(model.origin, parts={**model.origin.parts, **on.origin.parts})
    return model.replace(
        **ABOUT_TIME,
        # Rates have the link of a survival model, and need neither a hazard nor patients.
        **({"likelihood": "poisson", "data": ()} if model.hazard else {}),
        **sharing,
        effects=on.effects or model.effects,
        dose=dose,
        dose_for=dose_for,
        fix=list({fix.subject: fix for fix in fixes}.values()),
        priors=list({prior.subject: prior for prior in priors}.values()),
        regress=[
            each.replace(on=())
            for each in model.regress
            if any(stands_for(word, parameter) for word in each.on or [parameter])
        ],
        origin=origin,
    )


def parts(model: "Model") -> "list[Model]":
    """None, unless its names are prefixed. Without a curve over time, one serves for every time."""
    return [part(model, name) for name in treated(model) or [LEVEL]] if is_prefixed(model) else []


def free_parameters(model: "Model") -> list[str]:
    """The names that take a prior in a model whose names are prefixed."""
    fixed = {fix.parameter for fix in model.fix}
    names = [name for name in untreated(model) if name not in fixed]
    for parameter in treated(model):
        alone = part(model, parameter)
        own = alone.free_parameters()
        is_shape = model.time and parameter in arm_parameters(model).positive
        if is_shape and not any(prior.name == "mu" for prior in alone.priors):
            own += ["mu.mean", "mu.sd"]
        names += [*own, *(f"{parameter}.{name}" for name in own)]
    if model.time == SPLIT:
        names += part(model, LEVEL).free_parameters()
    return list(dict.fromkeys(names))


def check_times(model: "Model", problems: Problems) -> None:
    place = model.origin.of
    if model.time_unit is not None:
        choose(model.time_unit, IN_YEARS, "unit of time", place("time_unit"))
    if model.correlation is not None:
        correlation_gap(model.correlation, place("correlation"))
    if model.time is None:
        return
    if model.nearest_time:
        hint = "move each into a model of its own"
        problems.add("a model has a curve over time or one time, but not both", place("nearest_time"), hint)
    links = TIME_LINKS.get(model.likelihood, ())
    if model.likelihood and links is not None and model.link not in (None, *links):
        cause = f"a time course cannot have the {model.link} link for counts"
        hint = "use 'link logit'; for events that add up over time, keep each study's last time, with cloglog"
        problems.add(cause, place("link"), hint)
    elif model.likelihood == "ordinal":
        hint = "keep one time for each study, as in 'nearest time 12 within 4'"
        problems.add("an ordinal outcome cannot have a time course", place("time"), hint)
    if model.baseline and model.baseline.study is None:
        cause = "the baseline of a time course is the reference's whole curve, which only a study can give"
        problems.add(cause, model.baseline.origin, "write 'baseline from STUDY'")


def _with_shape(names: tuple[str, ...]) -> list[str]:
    return list(dict.fromkeys([*names, *(SHAPE for name in names if stands_for(SHAPE, name))]))


def check_treated(model: "Model", problems: Problems) -> None:
    has, place, before = arm_parameters(model), model.origin.of, len(problems)
    named = [(name, place("treats")) for name in model.treats]
    if model.time == SPLIT and (model.treats or model.on):
        cause = "under 'time split' the effect at every time is treated alike"
        problems.add(cause, place("treats" if model.treats else "time"), "remove 'treats' and 'on'")
        return
    for name, origin in named:
        with problems.gather():
            choose(name, _with_shape(has.names), f"parameter of model '{model.name}'", origin)
    chosen, apart = treated(model), untreated(model)
    if not chosen and model.time != SPLIT and len(problems) == before:
        hint = f"name those that do, as in 'treats {has.names[0]}'"
        problems.add("no parameter of this curve depends on treatment", place("time"), hint)
    scoped = [(on.parameter, on.origin) for on in model.on]
    for name, origin in [*scoped, *((name, each.origin) for each in model.regress for name in each.on)]:
        if name not in _with_shape(chosen) or not is_prefixed(model):
            hint = f"it treats {listing(chosen)}" if is_prefixed(model) else "remove the 'on' part"
            problems.add(f"model '{model.name}' has no treated parameter '{name}'", origin, hint)
    for fix in (fix for fix in model.fix if fix.parameter in apart):
        if fix.label is not None or fix.parameter == START:
            cause = f"{fix.parameter} cannot be fixed {'for a treatment' if fix.label else 'here'}"
            problems.add(
                cause, fix.origin, "for changes from baseline, write { change = 1 }" * (not fix.label)
            )
        elif fix.parameter == RHO and not 0 <= fix.value <= 0.999:
            problems.add(f"rho is from 0 to 0.999, not {fix.value:g}", fix.origin, "it is a correlation")
        elif fix.parameter in has.positive and fix.value <= 0:
            problems.add(f"{fix.parameter} must be above 0, not {fix.value:g}", fix.origin)
    for prior in (prior for prior in model.priors if prior.name in apart):
        low, high = prior.distribution.support
        if prior.name == RHO and (low < 0 or high > 1):
            problems.add("rho lies between 0 and 1, but this prior goes outside", prior.origin, "use beta")
        elif prior.name in (*has.positive, SMOOTHING, f"{SHAPE}.{SMOOTHING}") and low < 0:
            cause = f"{prior.name} cannot be negative, but this prior allows that"
            problems.add(cause, prior.distribution.origin, "use lognormal")
    if not is_prefixed(model) or len(problems) > before:
        return
    for regression in (regression for regression in model.regress if regression.latent):
        cause = "baseline risk is one number for a study, and here a study has a whole curve"
        problems.add(cause, regression.origin, "regress on a column that holds the baseline severity")
    for name in set(has.names) & {"d", "mu", "tau", "baseline", TIME, *has.others, *model.effect_parameters}:
        problems.add(
            f"'{name}' already means something else in model '{model.name}'", place("time"), "rename it"
        )
    for name in chosen if len(problems) == before else ():
        with problems.gather():
            part(model, name)


def check_asked_times(models: "list[Model]", problems: Problems) -> None:
    """A statement about time may be inherited by a model that has no use for it, but some model must have."""
    if any(model.has_times for model in models):
        return
    for model in models:
        for field in ("correlation", "predict_at_time", "target_time", "time_unit"):
            if getattr(model, field):
                hint = "give a model a curve over time, such as 'time emax'"
                problems.add("no model follows its arms over time", model.origin.of(field), hint)
