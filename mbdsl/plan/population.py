"""The values of the covariates that an answer is for."""

from collections.abc import Sequence
from numbers import Real

from mbdsl.ir.problems import Origin, choose, error
from mbdsl.plan.predictors import Modifier
from mbdsl.plan.questions import At


def covariate_values(modifiers: Sequence[Modifier], at: At, origin: Origin | None = None) -> list[float]:
    """The value of each modifier's covariate. One that `at` does not name stays at its centre."""
    values = []
    for covariate in (modifier.covariate for modifier in modifiers):
        column = covariate.column
        if column not in at:
            values.append(covariate.centre)
            continue
        value, place = at[column], (origin or Origin()).of(("predict_with", column))
        if covariate.level is not None:
            choose(str(value), covariate.levels, f"value of {column}", place)
            values.append(float(value == covariate.level))
        elif isinstance(value, Real) and abs(float(value)) <= 1e30:
            values.append(float(value))
        else:
            raise error(f"{column} takes a number, not '{value}'", place)
    return values


def extrapolations(modifiers: Sequence[Modifier], at: At, origin: Origin | None = None) -> list[str]:
    """A note for each covariate that is taken beyond what the studies had."""
    notes = []
    for modifier, value in zip(modifiers, covariate_values(modifiers, at, origin), strict=True):
        covariate = modifier.covariate
        low, high = covariate.limits
        margin = 1e-9 * (high - low)
        if covariate.level is None and not low - margin <= value <= high + margin:
            notes.append(
                f"{covariate.label} = {value:g} is an extrapolation: the studies span {low:.4g} "
                f"to {high:.4g}."
            )
    return notes
