"""Each kind of file to a table."""

import csv
import re
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import TypeVar
from zipfile import is_zipfile

from mbdsl.data.bugs_text import bugs_rows, find_header, quote_arrays
from mbdsl.data.table import (
    HEADER_SEARCH,
    UNSAVED,
    Row,
    Table,
    assemble,
    cell_text,
    check_size,
    clean,
    frame_table,
    likeness,
    rows_table,
)
from mbdsl.ir.data import Data
from mbdsl.ir.expression_text import quoted
from mbdsl.ir.problems import InputError, Origin, choose, error, listing

MAX_BYTES = 50_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
R_FILES = (".rda", ".rdata", ".rds")
BUGS_HEADER_SEARCH = 500  # The model and its comments may stand above the data.
T = TypeVar("T")


def read_table(data: Data, expected: Collection[str]) -> Table:
    """Where a header has to be found, it is the row that has most of the `expected` column names."""
    path = Path(data.origin.file).parent / data.path
    file, kind = str(path), path.suffix.lower()
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as failure:
        hint = "the path is relative to the spec's folder" if data.origin.file else "check the path"
        raise error(f"cannot read {path}: {failure.strerror}", data.origin, hint) from None
    if len(content) > MAX_BYTES:
        cause = f"this file is larger than {MAX_BYTES // 10**6} MB"
        raise error(cause, Origin(file), "give one row for each trial arm, not for each patient")
    if data.sheet is not None and kind not in (*WORKBOOKS, *R_FILES):
        raise error(f"{path.name} has no sheets", data.origin.of("sheet"), "remove this line")
    if kind not in (*WORKBOOKS, *R_FILES, ".parquet", ".dta"):
        return _delimited(_decoded(content, data, file), data, file, expected)
    try:
        if kind in WORKBOOKS:
            return _workbook(content, data, file, expected)
        if kind in R_FILES:
            return _r_data(content, data, file)
        return _stata(content, file) if kind == ".dta" else _parquet(content, file)
    except InputError:
        raise
    # These libraries have no one exception for a damaged file.
    except Exception as failure:
        alone = "the data frame alone" if kind in R_FILES else "the table"
        cause = f"this is not a readable {kind} file: {str(failure)[:100] or type(failure).__name__}"
        raise error(cause, Origin(file), f"check its name, or save {alone} in a new one") from None


def _decoded(content: bytes, data: Data, file: str) -> str:
    line = 1
    try:
        text = content.decode(data.encoding or "utf-8")
        if "\0" not in text:
            return text.removeprefix("\ufeff")
    except UnicodeError as failure:
        line += content.count(b"\n", 0, getattr(failure, "start", 0))
    hint = "save it as 'CSV UTF-8', or name its encoding in the data block, as in { encoding = \"cp1252\" }"
    raise error(f"this file is not {data.encoding or 'UTF-8'} text", Origin(file, line), hint)


def _delimited(text: str, data: Data, file: str, expected: Collection[str]) -> Table:
    lines = re.split(r"(?<=\n)|(?<=\r)(?!\n)", text)
    if (top := find_header(lines[:BUGS_HEADER_SEARCH])) is not None:
        header, *rows = bugs_rows(lines, top, file)
        check_size(len(rows), len(header[1]), file)
        return assemble(file, header, rows, "\t")
    lines[:HEADER_SEARCH] = map(quote_arrays, lines[:HEADER_SEARCH])

    def fit(delimiter: str) -> tuple[int, int]:
        starts = (line[:10_000].replace("[,", "[") for line in lines[:HEADER_SEARCH])
        rows = (next(csv.reader([start], delimiter=delimiter), []) for start in starts)
        return max(likeness(row, expected) for row in rows)

    def records(delimiter: str) -> Iterator[Row]:
        reader, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), 1
        try:
            for cells in reader:
                yield start, [clean(cell) for cell in cells]
                start = reader.line_num + 1
        except csv.Error as failure:
            hint = 'look for a quote (") that is not closed, or text after a closing one'
            raise error(f"this row cannot be read: {failure}", Origin(file, start), hint) from None

    delimiter = max(",;\t|", key=fit)
    return rows_table(file, records(delimiter), expected, delimiter, ragged=data.wide)


def _one_of(tables: Mapping[str, T], data: Data, file: str) -> tuple[str, T]:
    """The table that `sheet` names, or the only one, with what messages call it."""
    if not tables:
        raise error("this file holds no table", Origin(file), "save one sheet, or one R data frame, in it")
    if data.sheet is None and len(tables) > 1:
        hint = (
            f"choose one with {{ sheet = {quoted(next(iter(tables)))} }} in the data block, or init's --sheet"
        )
        raise error(f"{file} holds several tables: {listing(tables)}", data.origin, hint)
    name = next(iter(tables)) if data.sheet is None else data.sheet
    choose(name, tables, "sheet", data.origin.of("sheet"))
    return f"{file}[{name}]" if len(tables) > 1 else file, tables[name]


def _workbook(content: bytes, data: Data, file: str, expected: Collection[str]) -> Table:
    from python_calamine import CalamineWorkbook, CellError

    from mbdsl.data.formulas import unsaved_formulas

    book = CalamineWorkbook.from_filelike(BytesIO(content))
    sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names}
    file, sheet = _one_of({clean(name): sheet for name, sheet in sheets.items() if sheet.height}, data, file)
    check_size(sheet.height - HEADER_SEARCH, sheet.total_width, file)
    grid: Sequence[Sequence[object]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    # An error such as #REF! must not pass for a blank, which has a meaning in some columns.
    rows = [[cell_text(c.value if isinstance(c, CellError) else c) for c in cells] for cells in grid]
    for row, column in unsaved_formulas(content, sheet.name) if is_zipfile(BytesIO(content)) else ():
        check_size(row - HEADER_SEARCH, column, file)
        rows += [[] for _ in range(row + 1 - len(rows))]
        rows[row] += [""] * (column + 1 - len(rows[row]))
        rows[row][column] = UNSAVED
    width = max(map(len, rows))
    check_size(len(rows) - HEADER_SEARCH, width, file)
    return rows_table(file, enumerate((cells + [""] * (width - len(cells)) for cells in rows), 1), expected)


def _r_data(content: bytes, data: Data, file: str) -> Table:
    from mbdsl.data.r_frames import read_frames

    file, frame = _one_of(read_frames(content, Path(file), data.encoding or "utf-8"), data, file)
    return frame_table(frame, file)


def _stata(content: bytes, file: str) -> Table:
    import pandas as pd

    # A value that has a label, such as a treatment's number, is read as that label.
    with warnings.catch_warnings(action="ignore"):
        return frame_table(pd.read_stata(BytesIO(content)), file)


def _parquet(content: bytes, file: str) -> Table:
    if find_spec("pyarrow") is None:
        hint = "install it with: pip install 'mbdsl[parquet]'; or save the table as CSV"
        raise error("reading Parquet needs the package pyarrow", Origin(file), hint)
    from pyarrow.parquet import ParquetFile

    parquet = ParquetFile(BytesIO(content))
    check_size(parquet.metadata.num_rows, parquet.metadata.num_columns, file)
    return frame_table(parquet.read().to_pandas(), file)
