"""What a row says besides its labels and its outcome: covariates, their summaries, weights and biases."""

import re
from typing import Any, NamedTuple

import numpy as np

from mbdsl.data.characteristics import UNREPORTED
from mbdsl.data.columns import Faults, Numbers
from mbdsl.data.layout import SUMMARIES, Layout
from mbdsl.data.margins import Margin
from mbdsl.data.numbers import MISSING
from mbdsl.data.outcomes import Fault
from mbdsl.data.study_values import WEIGHT, StudyValues, bias_column
from mbdsl.ir.covariates import Covariate
from mbdsl.ir.expression import Expression, Name
from mbdsl.ir.expression_text import expression_text
from mbdsl.ir.model import Model
from mbdsl.ir.problems import InputError

# Categories that start with a digit: 18-54, 65+, 2nd line, 3b. Others, such as "52.5 (8.1)", are numbers
# gone wrong.
CATEGORY = re.compile(r"[0-9.]+\s*((-|\u2013|to)\s*[0-9.]+|\+)[^-0-9]*|[0-9](st|nd|rd|th|[abL])\b.*")
TRUTHS = ("TRUE", "FALSE")
Cells = tuple[list[Any], Faults]  # a value for each row


def with_truths(column: Numbers, labels: list[str], role: str) -> Numbers:
    """R, Excel and pandas may write a patient's outcome as TRUE or FALSE."""
    truths = {row: labels[row].upper() == "TRUE" for row in column.faults if labels[row].upper() in TRUTHS}
    values = column.values.copy()
    values[list(truths)] = list(truths.values())
    hint = f'give 1 or 0, or write as in {{ {role} = COLUMN == "yes" }}'
    if role == "status":
        hint = 'give 1 for an event and 0 for a censored time, or write as in { status = COLUMN == "dead" }'
    faults = {row: (cause, hint) for row, (cause, _) in column.faults.items() if row not in truths}
    return Numbers(values, faults)


class RowCells(NamedTuple):
    """Each is by name."""

    covariates: dict[str, Cells]
    trust: dict[str, Cells]  # the weight, and the condition of each bias
    described: dict[str, Cells]
    margins: dict[str, Cells]

    @classmethod
    def of(cls, model: Model, layout: Layout, values: StudyValues) -> "RowCells":
        margins = {each.name: _margins(layout, each) for each in layout.margins}
        if layout.outcome is SUMMARIES:
            return cls(_covariates(layout, values), {}, {}, margins)
        return cls(_covariates(layout, values), _trust(model, values), _descriptions(model, values), margins)

    def faults(self, row: int) -> list[Fault]:
        return [faults[row] for part in self for _, faults in part.values() if row in faults]

    def fields(self, row: int) -> dict[str, Any]:
        """Of the row's `Arm`."""
        covariates, trust, described, margins = (
            {name: cells[row] for name, (cells, _) in part.items()} for part in self
        )
        margins = {name: margin for name, margin in margins.items() if margin}
        means = {name: margin.mean for name, margin in margins.items()}
        return {"covariates": covariates | means | trust, "described": described, "margins": margins}


def _covariates(layout: Layout, values: StudyValues) -> dict[str, Cells]:
    by_name = {each.column: _covariate(values, each.value) for each in layout.covariates}
    for name, (cells, faults) in by_name.items() if layout.holds == "patients" else ():
        if all(row in faults or str(cell).upper() in TRUTHS for row, cell in enumerate(cells)):
            by_name[name] = [float(str(cell).upper() == "TRUE") for cell in cells], faults
    return by_name


def _trust(model: Model, values: StudyValues) -> dict[str, Cells]:
    trust = {bias_column(bias): values.condition(bias.where) for bias in model.bias}
    if model.weights:
        trust[WEIGHT] = values.weights(model)
    return {name: (numbers.tolist(), faults) for name, (numbers, faults) in trust.items()}


def _descriptions(model: Model, values: StudyValues) -> dict[str, Cells]:
    described = {column: _described(values, Name(name=column)) for column in model.describe}
    if judged := model.risk_of_bias:
        described[judged] = list(map(_judgement, values.sides[0].labels(Name(name=judged)))), {}
    return described


def _margins(layout: Layout, covariate: Covariate) -> Cells:
    """Where an arm has many rows, those that leave its summaries blank have None."""
    parts = [layout.columns.numbers(part) for part in covariate.parts]
    faults = {row: fault for part in parts for row, fault in part.faults.items()}
    margins: dict[tuple[float, ...], Margin] = {}
    cells: list[Margin | None] = [None] * layout.columns.size
    for row, numbers in enumerate(zip(*(part.values.tolist() for part in parts), strict=True)):
        if row in faults:
            continue
        try:
            margins[numbers] = cells[row] = margins.get(numbers) or Margin.stated(covariate, numbers)
        except InputError as mistake:
            (problem, *_) = mistake.problems
            cause = (
                problem.cause if covariate.name in problem.cause else f"for {covariate.name}, {problem.cause}"
            )
            faults[row] = cause, problem.hint or "check the cells, and their units"
    if layout.holds:
        faults = {row: fault for row, fault in faults.items() if not fault[0].endswith(" is blank")}
    return cells, faults


def _covariate(of_studies: StudyValues, node: Expression) -> Cells:
    """A column is text only if it has no number in it: one stray word must not turn ages into categories."""
    columns = of_studies.sides[0]
    if not (isinstance(node, Name) and columns.holds_labels(node)):
        values, faults = columns.numbers(node) if isinstance(node, Name) else of_studies.numbers(node)
        large = (f"{expression_text(node)} is too large", "check the cell")
        return values.tolist(), faults | dict.fromkeys(np.flatnonzero(np.abs(values) > 1e15).tolist(), large)
    labels, reasons = columns.labels(node), {}
    for label in set(labels):
        if MISSING.fullmatch(label):
            reasons[label] = f"{node.name} is blank", "fill it in, or leave the row out with 'where'"
        elif re.match(r"[-+.]?[0-9]", label) and not CATEGORY.fullmatch(label):
            hint = "enter the number alone; if these are categories, start each with a letter"
            reasons[label] = f"{node.name} is '{label[:40]}', which is neither a number nor a category", hint
    return labels, {row: reasons[label] for row, label in enumerate(labels) if label in reasons}


def _described(of_studies: StudyValues, node: Name) -> Cells:
    """As a covariate, but it may be missing."""
    (cells, faults), labels = _covariate(of_studies, node), of_studies.sides[0].labels(node)
    missing = [MISSING.fullmatch(label) or label.casefold() == UNREPORTED for label in labels]
    known = [None if lacking else cell for lacking, cell in zip(missing, cells, strict=True)]
    return known, {row: fault for row, fault in faults.items() if not missing[row]}


def _judgement(label: str) -> str | None:
    """Cochrane's signs for high and unclear risk are not blanks."""
    missing = MISSING.fullmatch(label) and label not in ("-", "\u2013", "?")
    return None if missing or label.casefold() == UNREPORTED else label
