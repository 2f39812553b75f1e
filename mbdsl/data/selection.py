"""`where`: which rows a model keeps."""

from collections.abc import Iterator, Sequence

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.columns import Columns
from mbdsl.data.whole_study import study_calls, summarise_studies
from mbdsl.ir.expression import Binary, Expression
from mbdsl.ir.expression_text import expression_text
from mbdsl.ir.problems import Problems, listing, suggest


def select(
    where: Sequence[Expression], sides: list[Columns], studies: list[str], problems: Problems
) -> Array:
    """A table of comparisons has two `sides`, and a row stays only if both of its arms would.

    Tests of whole studies come last, and see the rows that the others keep.
    """
    conditions = [part for condition in where for part in _parts(condition)]
    of_rows = [condition for condition in conditions if not study_calls(condition)]
    of_studies = [condition for condition in conditions if study_calls(condition)]
    kept = np.ones(len(studies), bool)
    kept = np.all([_passing(of_rows, side, kept, studies, problems) for side in sides], axis=0)
    for call in (call for condition in of_studies for call in study_calls(condition)):
        summary = summarise_studies(call, sides, studies, kept)
        for side in sides:
            side.summaries[call] = summary
    return np.asarray(np.all([_passing(of_studies, side, kept, studies, problems) for side in sides], axis=0))


def _parts(condition: Expression) -> Iterator[Expression]:
    """`a and b` means what two lines would, also if only one of them tests whole studies."""
    if isinstance(condition, Binary) and condition.operator == "and" and study_calls(condition):
        yield from _parts(condition.left)
        yield from _parts(condition.right)
    else:
        yield condition


def _passing(
    conditions: list[Expression], columns: Columns, kept: Array, studies: list[str], problems: Problems
) -> Array:
    """A row that one condition leaves out need not answer the others."""
    results = [(condition, *columns.numbers(condition)) for condition in conditions]
    dropped = ~kept
    for condition, values, _ in results:
        dropped |= values == 0
        if not np.isin(values[~np.isnan(values)], (0, 1)).all():
            cause = "this gives a number, not a yes or no"
            problems.add(cause, condition.origin, "compare it with something")
    for condition, _, faults in results:
        for row, (cause, hint) in faults.items():
            if not dropped[row]:
                if cause.endswith("is blank"):
                    hint = "fill it in, or say what a blank means with missing(COLUMN)"
                test = f"'where {expression_text(condition)}' cannot be tested"
                problems.add(f"study {studies[row]}: {test}: {cause}", columns.table.at(row), hint)
    return ~dropped


def check_tested_labels(tables: list[Columns], problems: Problems, separator: str | None) -> None:
    """A label that is tested for must be in one of the tables, and be spelt only one way there. With the
    `separator` of components, its parts in another order are another spelling."""

    def meaning(label: str) -> frozenset[str]:
        return frozenset(
            part.strip().casefold() for part in (label.split(separator) if separator else [label])
        )

    present: dict[tuple[Expression, Expression, str], set[str]] = {}
    for item, choice, label, labels in (test for table in tables for test in table.tested):
        present.setdefault((item, choice, label), set()).update(labels)
    for (item, choice, label), labels in present.items():
        name = expression_text(item)
        asked = {other for same, _, other in present if same == item}
        variants = sorted(other for other in labels - asked if meaning(other) == meaning(label))
        if label not in labels:
            hint = suggest(label, sorted(labels - {""}))
            problems.add(f"{name} is never '{label}' in the data", choice.origin, hint)
        elif variants:
            cause = f"{name} is also spelt {listing(map(repr, variants))} in the data"
            problems.add(cause, choice.origin, "spell them alike, or list each with in [...]")
