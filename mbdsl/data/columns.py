"""Expressions over a table's columns, with the reason wherever a row has no value."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array, evaluate
from mbdsl.data.numbers import BLANKS, NumberReader, Unreadable
from mbdsl.data.table import UNSAVED, UNSAVED_FAULT, Table, clean
from mbdsl.ir.data import LABEL_ROLES, ROLES
from mbdsl.ir.expression import Binary, Call, Expression, Membership, Name, Number, Text, number_text
from mbdsl.ir.expression_text import expression_text, quoted
from mbdsl.ir.problems import error, suggest

Faults = dict[int, tuple[str, str]]  # row index: cause, remedy


class Numbers(NamedTuple):
    values: Array
    faults: Faults

    def is_blank(self, row: int) -> bool:
        return row in self.faults and self.faults[row][0].endswith("is blank")


class Columns:
    """Names mean roles first, then columns. A role's own expression sees the columns alone."""

    def __init__(self, table: Table, roles: Mapping[str, Expression] | None = None) -> None:
        self.table, self.roles = table, roles or {}
        self.plain = Columns(table) if roles else self
        self.reader = NumberReader(table)
        self.size = len(table.rows)
        self.summaries: dict[Expression, Numbers] = {}  # of whole studies, which `where` works out
        # For each label that is tested for: the subject, the constant, its text, and the subject's labels.
        self.tested: list[tuple[Expression, Expression, str, set[str]]] = self.plain.tested if roles else []

    def has(self, node: Name) -> bool:
        return node.name in self.roles or node.name.casefold() in map(str.casefold, self.table.header)

    def find(self, node: Name) -> int:
        header = self.table.header
        places = [i for i, name in enumerate(header) if name == node.name]
        places = places or [i for i, name in enumerate(header) if name.casefold() == node.name.casefold()]
        if not places:
            hint = suggest(node.name, filter(None, [*self.roles, *header]))
            if any(node.name in column for column in self.table.columns):
                hint = f"if you mean the label, put it in quotes: {quoted(node.name)}"
            elif node.name == "treatment" and "agent" in self.roles:
                hint = "this network has doses: test agent and dose"
            raise error(f"{self.table.file} has no column '{node.name}'", node.origin, hint)
        if len(places) > 1:
            cause = f"{self.table.file} has {len(places)} columns called '{node.name}'"
            raise error(cause, node.origin, "rename all but one")
        return places[0]

    def labels(self, node: Expression) -> list[str]:
        """The text in each row, which is empty for a blank."""
        if isinstance(node, Name) and node.name in self.roles:
            return self.plain.labels(self.roles[node.name])
        if isinstance(node, Name):
            return self.table.columns[self.find(node)]
        if isinstance(node, Text):
            return [clean(node.value)] * self.size
        return ["" if np.isnan(value) else number_text(value) for value in self.numbers(node).values]

    def numbers(self, node: Expression) -> Numbers:
        """The number in each row, or NaN and the reason."""
        faults: Faults = {}
        values = np.broadcast_to(evaluate(node, lambda part: self._known(part, faults)), self.size)
        undefined = (f"{expression_text(node)} is not a finite number", "check the cells that it uses")
        bad = ~np.isfinite(values)
        reasons = {int(row): faults.get(int(row), undefined) for row in np.flatnonzero(bad)}
        return Numbers(np.where(bad, np.nan, values), reasons)

    def _known(self, node: Expression, faults: Faults) -> Array | None:
        match node:
            case Name() if node.name in self.roles:
                values, reasons = self.plain.numbers(self.roles[node.name])
                faults.update(reasons)
                return values
            case Name():
                return self._read(node, faults)
            case Call() if node in self.summaries:
                faults.update(self.summaries[node].faults)
                return self.summaries[node].values
            case Call(function="missing", arguments=(Name() as name,)):
                return self.blank(name).astype(float)
            case Binary(operator="==" | "!=", left=left, right=right):
                item, choice = (right, left) if isinstance(left, Text | Number) else (left, right)
                return self._among(item, (choice,), node.operator == "!=", faults)
            case Membership():
                return self._among(node.item, node.choices, node.negated, faults)
        return None

    def _read(self, node: Name, faults: Faults) -> Array:
        """Each distinct cell is read once."""
        column, numbers, reasons = self.find(node), {}, {}
        cells = self.table.columns[column]
        for cell, row in dict(zip(cells, range(self.size), strict=True)).items():
            try:
                numbers[cell] = self.reader.read(column, row)
            except Unreadable as fault:
                numbers[cell], reasons[cell] = np.nan, (f"{node.name} {fault.args[0]}", fault.args[1])
        for row in (row for row in range(self.size) if cells[row] in reasons) if reasons else ():
            faults.setdefault(row, reasons[cells[row]])
        return np.array([numbers[cell] for cell in cells], float)

    def blank(self, node: Expression) -> Array:
        # R writes a blank as NA, but a study or a treatment may really be called that.
        blanks = ("",) if self.is_label_role(node) else BLANKS
        return np.array([label in blanks for label in self.labels(node)])

    def is_label_role(self, node: Expression) -> bool:
        roles = [role for role in LABEL_ROLES if role in self.roles]
        return any(node in (Name(name=role), self.roles[role]) for role in roles)

    def _among(
        self, item: Expression, choices: tuple[Expression, ...], negated: bool, faults: Faults
    ) -> Array | None:
        """Compare as labels, if that is what they are."""
        parts = (item, *choices)
        if not any(isinstance(part, Text) or self.holds_labels(part) for part in parts):
            return None
        labels = self.labels(item)
        constants = [choice for choice in choices if isinstance(choice, Text | Number)]
        stated = {clean(c.value) if isinstance(c, Text) else c.spelling: c for c in constants}
        present = set(labels)
        self.tested += [(item, constant, label, present) for label, constant in stated.items()]
        matches = np.array([label in stated for label in labels])
        unknown = ~matches & self.blank(item)
        for choice in (c for c in choices if not isinstance(c, Text | Number)):
            others = self.labels(choice)
            matches |= np.array([label == other != "" for label, other in zip(labels, others, strict=True)])
            unknown |= self.blank(choice)
        for row in np.flatnonzero(unknown).tolist():
            faults.setdefault(row, (f"{expression_text(item)} is blank", ""))
        for row in np.flatnonzero([label == UNSAVED for label in labels]).tolist():
            unknown[row], faults[row] = (
                True,
                (f"{expression_text(item)} {UNSAVED_FAULT[0]}", UNSAVED_FAULT[1]),
            )
        return np.where(unknown, np.nan, matches != negated)

    def holds_labels(self, node: Expression) -> bool:
        if not isinstance(node, Name):
            return False
        if node.name in self.roles and node.name not in ROLES and ":" not in node.name:  # a covariate
            return isinstance(self.roles[node.name], Text) or self.plain.holds_labels(self.roles[node.name])
        if node.name in self.roles or self.is_label_role(node):
            return self.is_label_role(node)
        column = self.find(node)
        for row in range(self.size):
            with suppress(Unreadable):
                self.reader.read(column, row)
                return False
        return True
