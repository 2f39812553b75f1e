"""Rows or a DataFrame to columns of text that remember their rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePath
from typing import TYPE_CHECKING

import numpy as np

from mbdsl.ir.problems import Origin, Problems, counted, error

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS = 100_000
MAX_COLUMNS = 2000
MAX_CELLS = 5_000_000
HEADER_SEARCH = 30
UNSAVED = "#NO SAVED VALUE!"  # stands for a spreadsheet's formula that was never worked out
UNSAVED_FAULT = ("is a formula with no saved value", "open the workbook in Excel, and save it again")
Row = tuple[int, list[str]]  # its number in the user's editor, and its cells


@dataclass(frozen=True)
class Table:
    file: str
    header: list[str]
    header_row: int
    rows: list[int]
    columns: list[list[str]]
    delimiter: str = ""
    arms: list[int] | None = None  # the number of each arm, if the table was wide

    @property
    def name(self) -> str:
        """Without its folder, for the notes that go into results."""
        return PurePath(self.file).name

    def at(self, index: int) -> Origin:
        return Origin(self.file, self.rows[index])

    def column(self, name: str) -> list[str]:
        """The first with exactly this name."""
        return self.columns[self.header.index(name)]

    def named(self, words: str) -> str | None:
        """The one column with this name, in any letter case, and with dots, _ or spaces between its words."""
        names = [name for name in self.header if re.sub(r"[._]", " ", name).casefold() == words.casefold()]
        names = [name for name in names if name == words] or names
        return names[0] if len(names) == 1 else None


def clean(cell: str) -> str:
    """Drop the differences that cannot be seen in a spreadsheet."""
    if cell.isascii() and cell.isprintable():
        return cell.strip()
    cell = re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFC", cell))
    return re.sub(r"\s*[\r\n]\s*|[\u00a0\u202f]", " ", cell).strip()


def frame_table(frame: "pd.DataFrame", file: str = "<DataFrame>") -> Table:
    """Rows are numbered from 1. A named index counts as columns."""
    if not hasattr(frame, "columns") or not hasattr(frame, "index"):
        hint = "for a file, give the model data=mbdsl.Data(path=...)"
        raise error(f"the data must be a pandas DataFrame, not a {type(frame).__name__}", hint=hint)
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    check_size(*frame.shape, file)
    columns = [
        ["" if blank else cell_text(value) for value, blank in zip(column.array, column.isna(), strict=True)]
        for _, column in frame.items()
    ]
    rows = enumerate(map(list, zip(*columns, strict=True)), 1)
    return assemble(file, (0, [clean(str(name)) for name in frame.columns]), rows, "")


def cell_text(value: object) -> str:
    text = clean(str(value))
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    return text if isinstance(value, str) else text.removesuffix(".0")


def likeness(cells: list[str], expected: Collection[str]) -> tuple[int, int]:
    """How much a row looks like the header."""
    names = {clean(cell).casefold() for cell in cells}
    # A row of data can hold one such word by chance, but it also holds numbers.
    return len(names.intersection(expected)) - sum(map(str.isdigit, names)), sum(map(bool, cells))


def rows_table(
    file: str, records: Iterator[Row], expected: Collection[str], delimiter: str = "", ragged: bool = False
) -> Table:
    rows = list(islice((row for row in records if any(row[1])), MAX_ROWS + HEADER_SEARCH + 1))
    if not rows:
        raise error("this file is empty", Origin(file), "it needs a header row, then one row for each arm")
    top = max(range(min(len(rows), HEADER_SEARCH)), key=lambda i: likeness(rows[i][1], expected))
    check_size(len(rows) - top - 1, len(rows[top][1]), file)
    # A title may stand above the header. Anything as wide as the table may be data, and is not skipped.
    for number, cells in rows[:top]:
        if sum(map(bool, cells)) >= sum(map(bool, rows[top][1])) and any(map(str.isdigit, cells)):
            cause = f"this row looks like data, but stands above the header in row {rows[top][0]}"
            raise error(cause, Origin(file, number), "move the header to the top, or remove this row")
    if rows[top + 1 :]:
        _check_widths(file, rows[top][1], rows[top + 1 :], delimiter, ragged)
    return assemble(file, rows[top], rows[top + 1 :], delimiter)


def assemble(file: str, header: Row, rows: Iterable[Row], delimiter: str) -> Table:
    top, names = header
    rows = [row for row in rows if any(row[1])]
    if not rows:
        raise error("this table has no rows below its header", Origin(file, top), "add a row for each arm")
    columns = [[cells[i] if i < len(cells) else "" for _, cells in rows] for i in range(len(names))]
    return Table(file, names, top, [number for number, _ in rows], columns, delimiter)


def _check_widths(file: str, names: list[str], rows: list[Row], delimiter: str, ragged: bool) -> None:
    """A cell too many or too few moves the cells after it into the wrong columns."""
    usual = Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    # Some programs leave out blank cells at the end of a row, so a short row can be sound.
    ends_filled = usual == len(names) and all(cells[-1] for _, cells in rows if len(cells) == usual)
    problems = Problems()
    for number, cells in rows:
        long = any(cells[len(names) :]) or len(cells) > max(usual, len(names))
        if long or (ends_filled and not ragged and len(cells) < usual):
            cause = f"this row has {counted(len(cells), 'cell')}, but the header has {len(names)}"
            hint = f"put quotes around any cell with a '{delimiter}' in it"
            if usual == len(names) + 1:
                hint += "; from R, write the table with row.names = FALSE"
            if not long:
                hint = "add the missing cells, even if they are blank; remove any notes from the table"
            problems.add(cause, Origin(file, number), hint)
    problems.check()


def check_size(rows: int, columns: int, file: str) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        limits = f"{MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells"
        cause = f"this table is past the limit of {limits}"
        raise error(
            cause, Origin(file), "give one row for each arm, or split the patients among files by trial"
        )
