"""Counts with thousands separators. 1,200 is a doubtful number, but not a doubtful count."""

import re
from collections.abc import Iterator

from mbdsl.data.arrange.arranged import Arranged
from mbdsl.data.layout import Layout
from mbdsl.data.numbers import decimal_marks
from mbdsl.data.outcomes import CONTRAST
from mbdsl.ir.data import LIST_ROLES
from mbdsl.ir.expression import Binary, Expression, Name

COUNT_ROLES = ("events", "n", "versus_n", *LIST_ROLES)
# In threes, or as in India: 12,34,567.
GROUPED = re.compile(r"[1-9][0-9]{0,2}([,.'\u2019 \u2009])(?:[0-9]{3}\1|[0-9]{2},)*[0-9]{3}")


def plain_counts(arranged: Arranged, layout: Layout) -> Arranged:
    table = arranged.table
    counts = (value for role, value in layout.roles.assigned.items() if role.partition(":")[0] in COUNT_ROLES)
    places = {layout.columns.plain.find(name) for count in counts for name in _terms(count)}
    if layout.outcome is CONTRAST and (cases := table.named("cases")):  # which dosresmeta's tables have
        places.add(table.header.index(cases))
    for place in sorted(places):
        cells = table.columns[place]
        marks = {match[1] for cell in set(cells) if (match := GROUPED.fullmatch(cell))}
        if len(marks) == 1 and _separates_thousands(mark := marks.pop(), cells, layout):
            plain = [cell.replace(mark, "") if GROUPED.fullmatch(cell) else cell for cell in cells]
            arranged = arranged.with_columns({table.header[place]: plain})
            if mark == ".":
                column = f"{table.header[place]} of {table.name}"
                arranged = arranged.noting(f"A point in the column {column} is taken to separate thousands.")
    return arranged


def _terms(count: Expression) -> Iterator[Name]:
    """What is added to a count, or taken from it, is a count too. A factor may be a share."""
    if isinstance(count, Name):
        yield count
    elif isinstance(count, Binary) and count.operator in ("+", "-"):
        yield from _terms(count.left)
        yield from _terms(count.right)


def _separates_thousands(mark: str, cells: list[str], layout: Layout) -> bool:
    """Not if it may be a decimal mark: in 45.678, an effective sample size, or in a column of 12.000s."""
    delimiter = layout.columns.table.delimiter
    if mark not in ",." or (mark == "," and delimiter == ","):
        return True
    is_typed = not delimiter  # The cells of a workbook or a DataFrame were numbers, written with a point.
    if (
        mark in decimal_marks(cells)
        or mark in layout.columns.reader.table_marks
        or (is_typed and mark == ".")
    ):
        return all(cell.count(mark) > 1 for cell in cells if mark in cell)
    long_and_plain = any(cell.isdigit() and len(cell) > 3 for cell in cells)
    all_fixed = all(cell.endswith(f"{mark}000") for cell in cells if cell[:1].isdigit())
    return not (long_and_plain or all_fixed)
