"""The tables that decisions read: life tables and the like, and draws that were made elsewhere."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.files import read_table
from mbdsl.data.numbers import NUMBER, NumberReader, Unreadable
from mbdsl.data.table import Table
from mbdsl.ir.decision import Decision
from mbdsl.ir.problems import InputError, Origin, Problems, error, listing, suggest
from mbdsl.ir.terms import FileDraws, FromFile, Lookup


class Sheet:
    """One table, which remembers the cells that were read from it."""

    def __init__(self, table: Table) -> None:
        self.table, self.reader = table, NumberReader(table)
        self.used: dict[int, dict[int, float | str]] = {}  # by column, and then by row

    def _place(self, name: str, origin: Origin) -> int:
        header = self.table.header
        places = [i for i, each in enumerate(header) if each == name]
        places = places or [i for i, each in enumerate(header) if each.casefold() == name.casefold()]
        if not places:
            raise error(
                f"{self.table.name} has no column '{name}'", origin, suggest(name, filter(None, header))
            )
        if len(places) > 1:
            cause = f"{len(places)} columns are called '{name}'"
            raise error(cause, Origin(self.table.file, self.table.header_row), "give each its own name")
        return places[0]

    def rows_with(self, name: str, text: str, rows: Iterable[int], origin: Origin) -> list[int]:
        place = self._place(name, origin)
        cells = {row: self.table.columns[place][row] for row in rows}
        chosen = [row for row, cell in cells.items() if cell == text]
        if not chosen:
            raise error(
                f"no row of {self.table.name} has the {name} '{text}'",
                origin,
                suggest(text, filter(None, cells.values())),
            )
        for row, cell in cells.items():
            if cell != text and cell.casefold() == text.casefold():
                raise error(
                    f"'{cell}' differs from '{text}' only in case", self.table.at(row), "spell them alike"
                )
        self.used.setdefault(place, {}).update(dict.fromkeys(chosen, text))
        return chosen

    def numbers(self, name: str, rows: Iterable[int], origin: Origin) -> Array:
        place, problems = self._place(name, origin), Problems()
        known, rows = self.used.setdefault(place, {}), list(rows)
        for row in (row for row in rows if row not in known):
            try:
                known[row] = self.reader.read(place, row)
            except Unreadable as fault:
                cause, hint = fault.args
                hint = "fill it in, or remove the row" if cause == "is blank" else hint
                problems.add(f"{name} {cause}", self.table.at(row), hint)
        problems.check()
        return np.array([known[row] for row in rows], float)

    def skipped(self, name: str, steps: Array, origin: Origin) -> list[float]:
        """The values in a column that lie between some steps, but are not among them."""
        cells = set(self.table.columns[self._place(name, origin)])
        values = {float(cell.replace(",", ".")) for cell in cells if NUMBER.fullmatch(cell)}
        return sorted(value for value in values - set(steps.tolist()) if steps[0] < value < steps[-1])

    def as_used(self) -> list[list[float | str]]:
        """The header and the rows of a copy that holds no other cells."""
        places = sorted(self.used)
        rows = sorted({row for cells in self.used.values() for row in cells})
        header: list[float | str] = [self.table.header[place] for place in places]
        return [header, *([self.used[place].get(row, "") for place in places] for row in rows)]


class Sheets:
    """Each file is read once."""

    def __init__(self, decisions: Iterable[Decision]) -> None:
        self.expected = {name.casefold() for decision in decisions for name in _columns(decision)}
        self.read: dict[tuple[Path, str | None], Sheet] = {}

    def of(self, node: FromFile) -> Sheet:
        if node.file not in self.read:
            try:
                self.read[node.file] = Sheet(read_table(node.data, self.expected))
            except InputError as failure:
                # The reader's advice about a row for each arm is for tables of trials.
                problems = (replace(p, hint="") if " arm" in p.hint else p for p in failure.problems)
                raise InputError(*problems) from None
        return self.read[node.file]


def _columns(decision: Decision) -> Iterable[str]:
    for quantity in decision.quantities:
        for node in quantity.value.walk():
            if isinstance(node, FileDraws):
                yield from node.columns or quantity.names
    for node in decision.files:
        if isinstance(node, Lookup):
            yield from (node.column, *dict(node.by))


class Grid:
    """A column by one or more numeric keys. A row holds from its own key up to the next row's."""

    def __init__(self, sheet: Sheet, node: Lookup, texts: dict[str, str]) -> None:
        table, self.node, self.name = sheet.table, node, sheet.table.name
        rows = list(range(len(table.rows)))
        for name, text in texts.items():
            rows = sheet.rows_with(name, text, rows, node.origin)
        self.keys = [name for name, _ in node.by if name not in texts]
        problems, columns = Problems(), []
        for name in (*self.keys, node.column):
            with problems.gather():
                columns.append(sheet.numbers(name, rows, node.origin))
        problems.check()
        *keys, values = columns
        self.steps = [np.unique(key) for key in keys]
        places = [np.searchsorted(steps, key) for steps, key in zip(self.steps, keys, strict=True)]
        first: dict[tuple[int, ...], int] = {}
        for i, row in enumerate(rows):
            if (earlier := first.setdefault(tuple(int(place[i]) for place in places), row)) != row:
                cause = f"this row has the same {listing(dict(node.by))} as row {table.rows[earlier]}"
                hint = 'remove one, or choose by another column too, as in lookup(..., sex = "female")'
                raise error(cause, table.at(row), hint)
        if len(rows) < np.prod([float(len(steps)) for steps in self.steps]):
            cause = f"{self.name} lacks some combinations of {listing(self.keys)}"
            raise error(cause, node.origin, "give a row for each")
        self.values = np.zeros([len(steps) for steps in self.steps])
        self.values[tuple(places)] = values if places else values[0]
        self.notes: dict[str, None] = {}
        # A mistyped label would otherwise drop its row in silence.
        for name, steps in zip(self.keys, self.steps, strict=True):
            if skipped := sheet.skipped(name, steps, node.origin):
                gaps, chosen = listing(f"{value:g}" for value in skipped), listing(texts.values())
                self.notes[
                    f"{self.name} has no row for {chosen} at {name} {gaps}, so the row before is used."
                ] = None

    def __call__(self, *wanted: Array) -> Array:
        places = []
        for name, steps, values in zip(self.keys, self.steps, wanted, strict=True):
            # Rounding error must not keep 60.99999999999 from being 61.
            nudged = values + 1e-9 * np.abs(values)
            if not nudged.min() >= steps[0]:
                cause = (
                    f"{self.name} starts at {name} {steps[0]:g}, but {name} {values.min():.4g} is looked up"
                )
                raise error(cause, self.node.origin, "extend the table, or limit the value with max(...)")
            if len(steps) > 1 and values.max() > 2 * steps[-1] - steps[-2] + 1e-9:
                self.notes[
                    f"{self.name} ends at {name} {steps[-1]:g}, and its last row is used beyond that."
                ] = None
            places.append(np.searchsorted(steps, nudged, side="right") - 1)
        return np.asarray(self.values[tuple(places)])
