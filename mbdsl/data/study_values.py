"""What a model works out from each row, to describe the row's study: covariates, its weight, and whether it
is open to each bias."""

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.columns import Columns, Faults, Numbers
from mbdsl.data.whole_study import study_calls, summarise_studies
from mbdsl.ir.expression import Expression
from mbdsl.ir.expression_text import expression_text
from mbdsl.ir.model import Model
from mbdsl.ir.problems import error
from mbdsl.ir.statements import LEAST_WEIGHT, Bias

# These stand beside the names of covariates, in a row's values and in the saved copy of its table.
WEIGHT = "(weight)"


def bias_column(bias: Bias) -> str:
    return f"(bias: {bias.name})"


class StudyValues:
    """A table of comparisons has two `sides`. Functions of whole studies see the `selected` rows."""

    def __init__(self, sides: list[Columns], studies: list[str], selected: Array) -> None:
        self.sides, self.studies, self.selected = sides, studies, selected

    def numbers(self, formula: Expression) -> Numbers:
        for call in study_calls(formula):
            summary = summarise_studies(call, self.sides, self.studies, self.selected)
            for side in self.sides:
                side.summaries[call] = summary
        (values, faults), *others = (side.numbers(formula) for side in self.sides)
        for other in others:
            # Otherwise the value would depend on which arm a row happens to name first.
            cause = f"{expression_text(formula)} differs between the two arms that this row compares"
            hint = "use a function of the whole study, such as study_sum or study_any"
            faults = (
                dict.fromkeys(np.flatnonzero(values != other.values).tolist(), (cause, hint))
                | other.faults
                | faults
            )
        return Numbers(values, faults)

    def condition(self, test: Expression) -> Numbers:
        values, faults = self.numbers(test)
        if not np.isin(values[~np.isnan(values)], (0, 1)).all():
            raise error("this gives a number, not a yes or no", test.origin, "compare it with something")
        hint = "fill it in, or say what a blank means with missing(COLUMN)"
        return Numbers(
            values,
            {
                row: (cause, hint if cause.endswith("is blank") else own)
                for row, (cause, own) in faults.items()
            },
        )

    def weights(self, model: Model) -> Numbers:
        """The product of the weights that apply to each row."""
        product, faults = np.ones(len(self.studies)), Faults()
        for weight in model.weights:
            applies = np.ones(len(product), bool)
            if weight.where:
                chosen, untested = self.condition(weight.where)
                applies, faults = chosen == 1, faults | untested
            values, unknown = self.numbers(weight.value)
            for row in np.flatnonzero(applies & ~((values >= LEAST_WEIGHT) & (values <= 1))).tolist():
                hint = f"give a number from {LEAST_WEIGHT} to 1; to leave a study out, use 'where'"
                faults[row] = unknown.get(row, (f"its weight is {values[row]:g}", hint))
            product *= np.where(applies, values, 1)
        return Numbers(product, faults)
