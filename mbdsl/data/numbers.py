"""Cells to numbers. Where a comma or a point could mean two things, nothing is guessed."""

import math
import re
from collections.abc import Iterable
from functools import cached_property

from mbdsl.data.table import UNSAVED, UNSAVED_FAULT, Table

BLANKS = ("", "NA")
# What people and spreadsheets write for "not known", where a class or a category should be.
MISSING = re.compile(r"(?i)|n/?a|n\.a\.?|nan|nr|null|[-?.\u2013\u2014]+|#.*[!?a]")
NUMBER = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?")
# 1,234 and 1.234: a decimal in one country, and thousands in another.
TWO_READINGS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")


class Unreadable(Exception):
    """Why a cell is not a number, and the remedy."""


def rounded(dose: float) -> float:
    """Keeps 0.1 * 3 and 0.3 one dose."""
    return float(f"{dose:.12g}")


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that the cells are sure to use."""
    decimals = (cell for cell in set(cells) if NUMBER.fullmatch(cell) and not TWO_READINGS.fullmatch(cell))
    return {mark for cell in decimals for mark in ",." if mark in cell}


class NumberReader:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.column_marks: dict[int, set[str]] = {}
        self.longest_integer: dict[int, int] = {}

    @cached_property
    def table_marks(self) -> set[str]:
        return decimal_marks(cell for column in self.table.columns for cell in column)

    def read(self, column: int, row: int) -> float:
        typed = self.table.columns[column][row]
        cell = typed.replace("\u2212", "-")
        if cell in BLANKS:
            raise Unreadable("is blank", "fill it in, or leave the row out with 'where'")
        if cell == UNSAVED:
            raise Unreadable(*UNSAVED_FAULT)
        if not NUMBER.fullmatch(cell) or math.isinf(value := float(cell.replace(",", "."))):
            raise Unreadable(f"is '{typed[:40]}', which is not a number", "enter the number alone")
        if TWO_READINGS.fullmatch(cell) and not self._is_decimal(cell, column):
            cause = f"is '{typed}', which could mean {value:g} or {value * 1000:.0f}"
            raise Unreadable(cause, "write thousands with no separator, and decimals with one more digit")
        return value

    def _is_decimal(self, cell: str, column: int) -> bool:
        mark = "," if "," in cell else "."
        if column not in self.column_marks:
            integers = filter(str.isdigit, self.table.columns[column])
            self.longest_integer[column] = max(map(len, integers), default=0)
            self.column_marks[column] = decimal_marks(self.table.columns[column])
        if self.column_marks[column]:
            return self.column_marks[column] == {mark}
        # Whatever wrote 950 without decimals would not write 1.2 as 1.200.
        if cell.endswith("0") and self.longest_integer[column] > 1:
            return False
        if self.table.delimiter in (",", ""):
            return mark == "."
        marks = self.table_marks or ({"."} if self.table.delimiter == "\t" else set())
        return marks == {mark} and self.longest_integer[column] < 3
