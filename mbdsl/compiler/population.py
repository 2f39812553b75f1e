"""The covariate values that an answer is for."""

from collections.abc import Mapping, Sequence
from numbers import Real

from mbdsl.compiler.regression import Modifier
from mbdsl.ir.model import Model
from mbdsl.ir.problems import Origin, choose, error


def offsets(modifiers: Sequence[Modifier], at: Mapping[str, float | str], origin: Origin) -> list[float]:
    """How far from its centre each modifier's covariate is. One that `at` does not name stays there."""
    found = []
    for covariate in (modifier.covariate for modifier in modifiers):
        if covariate is None or covariate.regression.column not in at:
            found.append(0.0)
            continue
        column = covariate.regression.column
        value, place = at[column], origin.of(("predict_with", column))
        if covariate.level is not None:
            choose(str(value), covariate.levels, f"value of {column}", place)
            found.append((value == covariate.level) - covariate.centre)
        elif isinstance(value, Real) and abs(float(value)) <= 1e30:
            found.append(float(value) - covariate.centre)
        else:
            raise error(f"{column} takes a number, not '{value}'", place)
    return found


def outside(modifiers: Sequence[Modifier], shifts: Sequence[float]) -> list[str]:
    """A note for each covariate that is taken beyond what the studies had."""
    notes = []
    for modifier, shift in zip(modifiers, shifts, strict=True):
        if (covariate := modifier.covariate) and covariate.level is None:
            (low, high), value = covariate.limits, covariate.centre + shift
            if not low - 1e-9 * (high - low) <= value <= high + 1e-9 * (high - low):
                notes.append(
                    f"{covariate.label} = {value:g} is an extrapolation: the studies "
                    f"span {low:.4g} to {high:.4g}."
                )
    return notes


def check_population(model: Model, modifiers: Sequence[Modifier]) -> list[str]:
    shifts = offsets(modifiers, dict(model.predict_with), model.origin)
    return list(dict.fromkeys(outside(modifiers, [0.0] * len(shifts)) + outside(modifiers, shifts)))
