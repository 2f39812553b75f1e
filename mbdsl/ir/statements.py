"""The statements of a model that have several parts: `fix`, `regress` and `baseline`."""

import math
from numbers import Real
from typing import Annotated, Any, Literal, Self, cast

from pydantic import BeforeValidator, Field, model_validator

from mbdsl.ir.priors import Stated, only_for_tau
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
