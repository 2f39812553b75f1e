"""A likelihood that is summed over what lies within an arm: its patients, or its summaries."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan.formulas import Equation, Formula, substituted

# Of the units that have covariates of their own, and of those that are averaged over typical patients.
PATIENT, SUMMARY = "patient", "summary"
SLOPES, SHIFT = "slopes", "shift"  # The shift is what a patient's covariates add to the arm's predictor.

SQUARES = "squares"  # of the residuals of each arm's patients, if their outcome is normal


class Units(NamedTuple):
    """They are in the order of their rows, and are confidential. Their inputs have a first axis that runs
    over them, and names that start with `name`."""

    name: str
    row: Array  # of the block, that each belongs to
    inputs: Mapping[str, Array]

    @property
    def arrays(self) -> dict[str, Array]:
        return {**self.inputs, f"{self.name}_row": self.row}

    def of_rows(self, rows: Array) -> "Units":
        starts, ends = np.searchsorted(self.row, rows), np.searchsorted(self.row, rows, side="right")
        taken = np.concatenate(list(map(np.arange, starts, ends)))
        inputs = {name: values[taken] for name, values in self.inputs.items()}
        return Units(self.name, np.repeat(np.arange(len(rows)), ends - starts), inputs)


def prefixed(
    name: str, equations: Sequence[Equation], inputs: Mapping[str, Array], others: Mapping[str, Formula]
) -> tuple[list[Equation], dict[str, Array]]:
    """Equations and inputs under the name of some units. `others` takes the place of further names."""
    names = {own: f"{name}_{own}" for own in (*inputs, *(equation.name for equation in equations))}
    renamed = [
        Equation(names[each.name], substituted(each.formula, {**others, **names}), each.meaning)
        for each in equations
    ]
    return renamed, {names[own]: values for own, values in inputs.items()}
