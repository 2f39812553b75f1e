"""Covariates of patients: their definitions in a data block, and the populations that answers are for."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from mbdsl.ir.expression import (
    Expression,
    Name,
    Operand,
    Random,
    Text,
    check_by_row,
    check_logic,
    check_plain,
    operand,
)
from mbdsl.ir.priors import Distribution
from mbdsl.ir.problems import Problem, Problems, choose, error, suggest
from mbdsl.ir.record import Label, Record

if TYPE_CHECKING:
    from mbdsl.ir.model import Model

MAX_COVARIATES, MAX_POPULATIONS = 50, 50
SPREADS = ("normal", "lognormal", "gamma", "beta", "bernoulli")  # of a covariate among patients
# Unnamed, these would be taken for a mean and an SD. A lognormal so mistaken is far off, and is caught later.
MISTAKEN = {"gamma": "shape and rate", "beta": "a and b"}
POPULATION = "population"  # In `predict with`, this names one.
ALL_TRIALS = "all trials"  # the population that the patients of every trial make together


def _from_python(value: Any) -> Any:
    """A string stands for a column, and a tuple such as ("normal", 60, 8) for a distribution. A mapping at
    its end holds named arguments, as in ("gamma", {"mean": 60, "sd": 8})."""
    if isinstance(value, Distribution):
        value = value.family, value.named
    if isinstance(value, tuple) and value:
        family, *unnamed = value
        named = unnamed.pop() if unnamed and isinstance(unnamed[-1], Mapping) else {}
        arguments = tuple(map(_from_python, (*unnamed, *named.values())))
        return Random(family=family, arguments=arguments, keywords=tuple(named))
    if isinstance(value, str):
        return Name(name=value)
    return operand(float(value)) if isinstance(value, Real) else value


class Covariate(Record):
    """`NAME = EXPRESSION`, or `NAME ~ DISTRIBUTION` for how it is spread among some patients."""

    name: Label
    value: Annotated[Operand, BeforeValidator(_from_python)]

    @property
    def is_spread(self) -> bool:
        return isinstance(self.value, Random)

    @property
    def parts(self) -> tuple[Expression, ...]:
        """What is worked out from a row."""
        return self.value.operands if self.is_spread else (self.value,)

    @model_validator(mode="after")
    def _computable(self) -> Self:
        if isinstance(self.value, Random):
            choose(self.value.family, SPREADS, "distribution of a covariate", self.value.origin.of("family"))
            if {"lower", "upper"} & set(self.value.keywords):
                cause = "published limits may be a range, quartiles or an interval of the mean"
                raise error(cause, self.value.origin, "give the mean and the SD among the patients")
            if (family := self.value.family) in MISTAKEN and not self.value.keywords:
                cause = (
                    f"unnamed arguments of {family} would be its {MISTAKEN[family]}, and not a mean and an SD"
                )
                hint = f"name the mean and the SD, as in {family}(mean = ..., sd = ...)"
                raise error(cause, self.value.origin, hint)
        for part in self.parts:
            check_plain(part)
            check_by_row(part)
            check_logic(part)
        return self


def _listed(value: Any) -> Any:
    if isinstance(value, Mapping):
        value = [Covariate(name=name, value=stated) for name, stated in value.items()]
    if not (isinstance(value, list | tuple) and all(isinstance(each, Covariate) for each in value)):
        return value
    for i, each in enumerate(value):
        if each.name.casefold() in (other.name.casefold() for other in value[:i]):
            raise error(f"the covariate '{each.name}' is given twice", each.origin, "remove one of them")
    return sorted(value, key=lambda each: each.name)


Covariates = Annotated[tuple[Covariate, ...], Field(max_length=MAX_COVARIATES), BeforeValidator(_listed)]


class TargetPopulation(Record):
    """`population NAME { ... }`. `covariates` may be a mapping, such as `{"age": ("normal", 60, 8)}`."""

    name: Annotated[Label, Field(min_length=1, max_length=200)]
    covariates: Covariates = ()

    @model_validator(mode="after")
    def _constant(self) -> Self:
        if self.name == ALL_TRIALS:
            raise error(f"'{ALL_TRIALS}' is a population already", self.origin, "give this one another name")
        for each in self.covariates:
            if names := each.value.names():
                hint = 'give numbers, as in age ~ normal(60, 8), or a category in quotes, as in sex = "F"'
                raise error("a population has no table, so it cannot use a column", names[0].origin, hint)
            if not isinstance(each.value, Text) and any(isinstance(n, Text) for n in each.value.walk()):
                raise error("a number is needed here", each.value.origin)
        return self


def check_patients(model: "Model", problems: Problems) -> None:
    for data in model.data:
        if data.holds == "patients" and (model.time or model.nearest_time):
            cause = "patient rows are read at one time, and this model follows its arms over time"
            problems.add(cause, data.origin, "give each arm's mean at each time, or keep one with 'where'")
        elif (
            data.holds == "patients" and model.likelihood == "binomial" and model.link in ("log", "identity")
        ):
            cause = f"under 'link {model.link}' some patients would have a risk below 0 or above 1"
            hint = (
                "use 'link logit' and a 'baseline'; the absolute effects include risk ratios and differences"
            )
            problems.add(cause, model.origin.of("link"), hint)
    regressed = {regression.column.casefold() for regression in model.regress}
    for i, each in enumerate(model.adjust):
        if each.latent or each.centre is not None or each.slopes != "shared" or each.on:
            problems.add("'adjust' takes a covariate of patients, and nothing else", each.origin)
        if each.column.casefold() in (other.column.casefold() for other in model.adjust[:i]):
            problems.add(f"the model adjusts for {each.column} twice", each.origin, "keep one")
        elif each.column.casefold() in regressed - {regression.column for regression in model.regress}:
            problems.add(f"{each.column} is spelt in two ways", each.origin, "spell it as in 'regress'")
    for i, population in enumerate(model.populations):
        if population.name in (other.name for other in model.populations[:i]):
            problems.add(f"two populations are called '{population.name}'", population.origin, "rename one")


def unused_covariates(models: Sequence["Model"]) -> list[Problem]:
    """A population may be inherited by a model that has no use for it, but some model must have."""
    problems = Problems()
    used = dict.fromkeys(each.column for model in models for each in model.covariates)
    for population in dict.fromkeys(each for model in models for each in model.populations):
        if not any(model.has_patients and model.covariates for model in models):
            hint = "a population needs 'data patients', and a covariate in 'regress' or 'adjust'"
            problems.add("no model has covariates of patients", population.origin, hint)
            continue
        for each in (each for each in population.covariates if each.name not in used):
            problems.add(f"no model depends on '{each.name}'", each.origin, suggest(each.name, used))
    return problems
