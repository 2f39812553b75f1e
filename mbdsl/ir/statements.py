"""The statements of a model that have several parts: `fix`, `regress`, `weight`, `bias` and `baseline`."""

import math
from numbers import Real
from typing import Annotated, Any, Literal, Self, cast

from pydantic import BeforeValidator, Field, model_validator

from mbdsl.ir.data import ROLES
from mbdsl.ir.expression import Expression, Name, Number, Operand, check_logic, check_plain, operand
from mbdsl.ir.expression_text import expression_text
from mbdsl.ir.priors import Stated, only_for_tau
from mbdsl.ir.problems import error
from mbdsl.ir.record import Label, Record

BASELINE_RISK = "baseline_risk"
LEAST_WEIGHT = 0.001
Constant = Annotated[float, Field(ge=-1e30, le=1e30)]


def _number_or_text(value: Any) -> Any:
    if not isinstance(value, str) and not (isinstance(value, Real) and -1e30 <= cast(float, value) <= 1e30):
        raise ValueError("give text, or a number of ordinary size")
    return value if isinstance(value, str) else float(value)


# The value of a covariate: a number, or one of a text column's levels.
Value = Annotated[float | Label, BeforeValidator(_number_or_text)]


def check_condition(condition: Expression) -> None:
    """Of `where`, alone or in another statement."""
    check_plain(condition)
    if not condition.names():
        hint = "quotes mean a constant; a column with an awkward name goes in `backticks`"
        raise error("this condition is a constant: it tests no column", condition.origin, hint)
    if isinstance(condition, Name):
        hint = f"compare it with something, as in 'where {condition.name} == 1'"
        raise error("a column alone is not a condition", condition.origin, hint)
    check_logic(condition)


class Fix(Record):
    """`fix parameter = value [for label]`."""

    parameter: str
    value: Constant
    label: Label | None = None

    @property
    def subject(self) -> tuple[str, bool, str]:
        return self.parameter, self.label is not None, self.label or ""


class Regression(Record):
    """`regress column [= formula] [centred at centre]`, with one slope, one by agent or class, or
    exchangeable ones. With a `formula`, `column` is the covariate's name, which by default is the formula's
    text."""

    column: Label = ""
    centre: Value | None = None
    slopes: Literal["shared", "agent", "class", "exchangeable"] = "shared"
    formula: Operand | None = None
    # The treated parameters whose effects it modifies, if not all of them.
    on: Annotated[tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = ()

    @model_validator(mode="before")
    @classmethod
    def _named(cls, fields: Any) -> Any:
        formula = fields.get("formula")
        if isinstance(formula, Name) and fields.get("column", formula.name) == formula.name:
            return {**fields, "column": formula.name, "formula": None}
        return {"column": expression_text(formula), **fields} if isinstance(formula, Expression) else fields

    @model_validator(mode="after")
    def _computable(self) -> Self:
        if not self.column:
            raise error("this covariate has no name", self.origin, "give a column, or a formula")
        if self.formula is None:
            return self
        check_plain(self.formula)
        if not self.formula.names():
            raise error(
                "this covariate is a constant: it uses no column", self.formula.origin, "remove the quotes"
            )
        if self.column.casefold() in {*ROLES, BASELINE_RISK} - {"time", "change"}:
            raise error(
                f"'{self.column}' already means something else",
                self.origin,
                "give the covariate another name",
            )
        for name in (name for name in self.formula.names() if name.name == BASELINE_RISK):
            cause = "baseline risk is estimated with the model, so it cannot stand in an expression"
            raise error(cause, name.origin, "write 'regress baseline_risk'")
        return self

    @property
    def value(self) -> Expression:
        return self.formula or Name(name=self.column, origin=self.origin)

    @property
    def latent(self) -> bool:
        return self.column == BASELINE_RISK


class Weight(Record):
    """`weight value [where condition]`: the power to which a study's likelihood is raised."""

    value: Annotated[Operand, BeforeValidator(lambda v: operand(float(v)) if isinstance(v, Real) else v)]
    where: Operand | None = None

    @model_validator(mode="after")
    def _computable(self) -> Self:
        check_plain(self.value)
        if self.where:
            check_condition(self.where)
        if isinstance(self.value, Number) and not LEAST_WEIGHT <= self.value.value <= 1:
            hint = "it is the share of a study that counts; to leave one out, use 'where'"
            raise error(f"a weight is from {LEAST_WEIGHT} to 1, not {self.value.spelling}", self.origin, hint)
        return self

    @property
    def subject(self) -> str:
        """A model holds one weight for each."""
        return expression_text(self.where) if self.where else ""


class Bias(Record):
    """`bias [name] where condition [against controls] [exchangeable]`. By default its name is the condition's
    text, and its control is the reference."""

    where: Operand
    name: Annotated[Label, Field(min_length=1)] = "bias"
    against: Annotated[tuple[Label, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = ()
    exchangeable: bool = False

    @model_validator(mode="before")
    @classmethod
    def _named(cls, fields: Any) -> Any:
        where = fields.get("where")
        return {"name": expression_text(where), **fields} if isinstance(where, Expression) else fields

    @model_validator(mode="after")
    def _computable(self) -> Self:
        check_condition(self.where)
        return self


class Baseline(Record):
    """The reference's absolute outcome: pooled from its arms, fitted in one study, or stated."""

    pooled: bool = False
    predictive: bool = False
    value: Constant | None = None
    distribution: Stated | None = None
    on_link_scale: bool = False
    study: Label | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if [self.pooled or None, self.study, self.value, self.distribution].count(None) != 3:
            raise error(
                "a baseline is pooled, from a study, a value or a distribution",
                self.origin,
                "give exactly one",
            )
        if self.distribution and self.distribution.published:
            raise only_for_tau(self.distribution)
        if self.predictive and not self.pooled:
            raise error("only a pooled baseline can be predictive", self.origin, "remove 'predictive'")
        if self.on_link_scale and self.estimated:
            which = "a pooled baseline" if self.pooled else "a study's baseline"
            raise error(f"{which} has no scale to state", self.origin, "remove 'on link scale'")
        return self

    @property
    def estimated(self) -> bool:
        """Whether it comes from the trials."""
        return self.pooled or self.study is not None

    def check_support(self, likelihood: str, link: str) -> None:
        if self.pooled and link == "smd":
            hint = "state one in SDs, or use the identity link"
            raise error("means on different scales cannot be pooled into a baseline", self.origin, hint)
        is_risk = likelihood == "binomial" or link not in ("identity", "smd", "log")
        if self.estimated or self.on_link_scale or not (is_risk or link == "log"):
            return
        most, what = (1, "is a probability, between 0 and 1") if is_risk else (math.inf, "is above 0")
        if self.distribution:
            low, high = self.distribution.support
            possible, given = low >= 0 and high <= most, f"{self.distribution} goes outside that"
        else:
            possible, given = 0 < (self.value or 0) < most, f"{self.value:g} is not"
        if not possible:
            if not self.distribution:
                remedy = "correct it"
            elif not is_risk:
                remedy = "use lognormal or gamma"
            else:
                remedy = "use beta"
            hint = f"{remedy}, or add 'on link scale' if it is a {link}"
            raise error(f"under the {link} link the baseline {what}, and {given}", self.origin, hint)
