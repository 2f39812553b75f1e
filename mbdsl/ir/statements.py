"""The statements of a model that have several parts: `fix`, `regress` and `baseline`."""

import math
from numbers import Real
from typing import Annotated, Any, Literal, Self, cast

from pydantic import BeforeValidator, Field, model_validator

from mbdsl.ir.priors import Stated
from mbdsl.ir.problems import error
from mbdsl.ir.record import Label, Record

BASELINE_RISK = "baseline_risk"
Constant = Annotated[float, Field(ge=-1e30, le=1e30)]


def _number_or_text(value: Any) -> Any:
    if not isinstance(value, str) and not (isinstance(value, Real) and -1e30 <= cast(float, value) <= 1e30):
        raise ValueError("give text, or a number of ordinary size")
    return value if isinstance(value, str) else float(value)


# The value of a covariate: a number, or one of a text column's levels.
Value = Annotated[float | Label, BeforeValidator(_number_or_text)]


class Fix(Record):
    """`fix parameter = value [for label]`."""

    parameter: str
    value: Constant
    label: Label | None = None

    @property
    def subject(self) -> tuple[str, bool, str]:
        return self.parameter, self.label is not None, self.label or ""


class Regression(Record):
    """`regress column [centred at centre]`, with one slope, one by agent or class, or exchangeable ones."""

    column: Annotated[Label, Field(min_length=1)]
    centre: Value | None = None
    slopes: Literal["shared", "agent", "class", "exchangeable"] = "shared"

    @property
    def latent(self) -> bool:
        return self.column == BASELINE_RISK


class Baseline(Record):
    """The reference's absolute outcome: pooled from its arms, or a stated value or distribution."""

    pooled: bool = False
    predictive: bool = False
    value: Constant | None = None
    distribution: Stated | None = None
    on_link_scale: bool = False

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if [self.pooled, self.value is not None, self.distribution is not None].count(True) != 1:
            raise error("a baseline is pooled, a value or a distribution", self.origin, "give exactly one")
        if self.predictive and not self.pooled:
            raise error("only a pooled baseline can be predictive", self.origin, "remove 'predictive'")
        if self.on_link_scale and self.pooled:
            raise error("a pooled baseline has no scale to state", self.origin, "remove 'on link scale'")
        return self

    def check_support(self, likelihood: str, link: str) -> None:
        if self.pooled and link == "smd":
            hint = "state one in SDs, or use the identity link"
            raise error("means on different scales cannot be pooled into a baseline", self.origin, hint)
        is_risk = likelihood == "binomial" or link not in ("identity", "smd", "log")
        if self.pooled or self.on_link_scale or not (is_risk or link == "log"):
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
