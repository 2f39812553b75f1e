"""A table with one patient a row. It may have a hundred thousand, so it is read by columns, and only the rows
that stand for an arm or have a mistake are read one by one."""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import chain, islice
from statistics import fmean

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.cells import Cells, RowCells
from mbdsl.data.columns import Faults, Numbers
from mbdsl.data.layout import Layout
from mbdsl.data.numbers import NUMBER, rounded
from mbdsl.data.patient_rows import PatientRows
from mbdsl.ir.expression import Expression, Name
from mbdsl.ir.expression_text import column_text, expression_text, quoted
from mbdsl.ir.problems import Origin, Problems, counted, error, listing
from mbdsl.ir.statements import Regression

PATIENT_ID = re.compile(r"(?i)(u?subj(ect)?|pat(ient)?|participant|pt)[ ._]?(id|no\.?|number)?|p?id")
STACKED = re.compile(r"(?i)param(cd)?|end[ ._]?point|outcome|a?visit")
MISSING_CODES = (9, 99, 999, 9999, 99999, -1, -9, -99, -999, -9999)
FEWEST_OTHERS = 20  # patients, to show that such a value is out of place
MOST_FAULTY = 60  # rows of one table that are reported


def _groups(columns: Sequence[Sequence[Hashable]]) -> list[list[int]]:
    """The rows that agree in all of some columns."""
    groups: dict[Hashable, list[int]] = {}
    for row, key in enumerate(zip(*columns, strict=True)):
        groups.setdefault(key, []).append(row)
    return list(groups.values())


class PatientTable:
    def __init__(
        self, layout: Layout, selected: Array, labels: Mapping[str, list[str]], numbers: Mapping[str, Numbers]
    ) -> None:
        """`labels` and `numbers` hold its roles."""
        self.layout, self.selected, self.numbers, self.studies = layout, selected, numbers, labels["study"]
        self.outcomes = {role: column for role, column in numbers.items() if role != "dose"}
        self.identity: list[Sequence[Hashable]] = [selected.tolist(), *labels.values()]
        if "dose" in numbers:
            self.identity.append(list(map(rounded, np.nan_to_num(numbers["dose"].values, nan=-1).tolist())))
        self.arms = [np.array(rows) for rows in _groups(self.identity) if selected[rows[0]]]
        if "status" in numbers:
            self._check_status(numbers["status"].values)

    def _check_once_each(self, problems: Problems) -> None:
        """Trial databases stack a patient's outcomes or visits in one table. Rows with an `entry` may rightly
        split one patient's follow-up."""
        table, studies = self.layout.columns.table, self.studies
        for name in () if "entry" in self.numbers else filter(PATIENT_ID.fullmatch, table.header):
            cells = table.column(name)
            each = [rows for rows in _groups([self.identity[0], studies, cells]) if self.selected[rows[0]]]
            repeated = [rows for rows in each if rows[1:] and cells[rows[0]]]
            # A column with only a value or two in each arm numbers something else.
            if repeated and len(each) > 2 * len(self.arms):
                first, second = repeated[0][:2]
                cause = f"this patient's {name} is also in row {table.rows[first]}, so a patient counts twice"
                hint = (
                    "keep one outcome and one visit with 'where'; if these are different patients, "
                    "rename that column"
                )
                problems.add(cause, table.at(second), hint)
                return
        for name in filter(STACKED.fullmatch, table.header):
            kinds = sorted(
                {cell for cell, kept in zip(table.column(name), self.selected, strict=True) if kept}
            )
            is_used = any(
                name.casefold() == used.name.casefold()
                for role in self.layout.columns.roles.values()
                for used in role.names()
            )
            if kinds[1:] and not is_used and not any(map(NUMBER.fullmatch, kinds)):
                cause = (
                    f"the column {name} has {listing(kinds, most=4)}, so these rows may be of "
                    "different outcomes"
                )
                hint = (
                    f"keep one, as in: where {column_text(name)} == {quoted(kinds[0])}; or else "
                    "rename that column"
                )
                problems.add(cause, Origin(table.file, table.header_row), hint)

    def _check_status(self, status: Array) -> None:
        codes = set(status[self.selected & ~np.isnan(status)].tolist())
        if not (others := sorted(codes - {0, 1})):
            return
        column = self.layout.roles.described()["status"]
        if codes <= {1, 2}:
            cause = "the status is coded 1 and 2, so which of them is the event?"
            hint = f"in R's survival it is 2: if so, write {{ status = {column} == 2 }} in the data block"
        else:
            cause = (
                f"the status is {others[0]:g} here, but it must be 1 for an event and 0 for a censored time"
            )
            hint = f"say which code is the event, as in {{ status = {column} == 1 }}"
        row = int((self.selected & (status == others[0])).argmax())
        raise error(cause, self.layout.columns.table.at(row), hint)

    def _report_blanks(self, covariate: Regression, faults: Faults, problems: Problems) -> None:
        """They become one problem. Leaving patients out can bias a trial, so that is for the user to
        write."""
        blank = {row: cause for row, (cause, _) in faults.items() if cause.endswith(" is blank")}
        for row in blank:
            del faults[row]
        if not (rows := sorted(row for row in blank if self.selected[row])):
            return
        columns = self.layout.columns
        names = [
            name for used in covariate.value.names() for name in columns.roles.get(used.name, used).names()
        ]
        gaps = list(dict.fromkeys(expression_text(name) for name in names if columns.plain.blank(name).any()))
        cause = (
            f"{listing(gaps or [covariate.column], 'or')} is blank for {counted(len(rows), 'patient')}, "
            "of whom this is the first"
        )
        line = " and ".join(f"not missing({name})" for name in gaps)
        hint = f"fill in the blanks, or leave those patients out with: where {line}"
        problems.add(cause, columns.table.at(rows[0]), hint if gaps else "fill in the blanks")

    def _check_codes(self, name: str, source: Expression, values: Array, problems: Problems) -> None:
        """Trial databases may write 999 or -9 for a missing value, and one such age can flatten a slope."""
        if isinstance(source, Name):
            source = self.layout.columns.roles.get(source.name, source)
        if not isinstance(source, Name) or values.dtype.kind != "f":
            return
        known, column = self.selected & np.isfinite(values), expression_text(source)
        for code in MISSING_CODES:
            rows, others = np.flatnonzero(known & (values == code)), values[known & (values != code)]
            if not len(rows) or len(others) < FEWEST_OTHERS or not (width := np.ptp(others)):
                continue
            if max(code - others.max(), others.min() - code) > width or code < 0 < others.min() - 1:
                cause = (
                    f"{column} is {code} for {counted(len(rows), 'patient')}, far from that of any other, "
                    "so is it a code for a missing value?"
                )
                hint = (
                    f"if so, leave those patients out with: where {column} != {code}; if it is real, "
                    f"write {{ {column_text(name)} = {column} * 1 }} in the data block"
                )
                problems.add(cause, self.layout.columns.table.at(int(rows[0])), hint)

    def _doubtful(self) -> Iterator[int]:
        """The rows whose outcome has a gap or is impossible. Each distinct outcome is checked once."""
        table = np.column_stack([column.values for column in self.outcomes.values()])
        gaps, rows = np.isnan(table).any(axis=1).tolist(), np.flatnonzero(self.selected)
        faulty: dict[tuple[float, ...], bool] = {}
        for row, values in zip(rows.tolist(), map(tuple, table[rows].tolist()), strict=True):
            if not gaps[row] and values not in faulty:
                faulty[values] = any(
                    self.layout.outcome.faults(dict(zip(self.outcomes, values, strict=True)))
                )
            if gaps[row] or faulty[values]:
                yield row

    def gathered(self, cells: RowCells, problems: Problems) -> tuple[list[PatientRows | None], RowCells]:
        """For each selected row, all the patients of its arm; and cells that give the arm's means."""
        self._check_once_each(problems)
        for each in self.layout.covariates:
            self._report_blanks(each, cells.covariates[each.column][1], problems)
        outcomes = {role: column.values for role, column in self.outcomes.items()}
        covariates = {name: np.array(column) for name, (column, _) in cells.covariates.items()}
        for each in self.layout.covariates:
            self._check_codes(each.column, each.value, covariates[each.column], problems)
        if "mean" in outcomes:
            self._check_codes("mean", self.layout.roles.assigned["mean"], outcomes["mean"], problems)
        of_rows = np.full(len(self.selected), None)
        for rows in self.arms:
            rows = rows[np.lexsort([column[rows] for column in (*covariates.values(), *outcomes.values())])]
            of_rows[rows] = PatientRows(
                {role: column[rows] for role, column in outcomes.items()},
                {name: column[rows] for name, column in covariates.items()},
            )
        return list(of_rows), cells._replace(
            covariates={name: self._by_arm(column, True) for name, column in cells.covariates.items()},
            described={name: self._by_arm(column, False) for name, column in cells.described.items()},
        )

    def _by_arm(self, column: Cells, text_too: bool) -> Cells:
        """An arm's first category stands for all. If it has others, its patients' own are what is used."""
        cells, summaries = column[0], np.array(column[0], object)
        for rows in self.arms:
            known = {cell: None for cell in summaries[rows] if cell is not None}
            if all(isinstance(cell, float) for cell in known) and len(known) > 1:
                summaries[rows] = fmean(cells[row] for row in rows.tolist() if cells[row] is not None)
            elif len(known) == 1 or (known and text_too):
                summaries[rows] = min(known)
        return summaries.tolist(), column[1]

    def to_read(
        self, cells: RowCells, classes: list[list[str]], is_faulty: Callable[[int], bool]
    ) -> list[int]:
        """The first row of each arm, any that differ from it in what should not, and some with mistakes."""
        alike = [column for part in (cells.trust, cells.margins) for column, _ in part.values()]
        alike += [
            [cell if isinstance(cell, str) else "" for cell in column]
            for column, _ in cells.described.values()
        ]
        alike += [np.isnan(column.values).tolist() for column in self.outcomes.values()]
        firsts = (rows[0] for rows in _groups([*self.identity, *classes, *alike]))
        unreadable = {row for part in cells for _, faults in part.values() for row in faults}
        if "time" in self.numbers:
            time = self.numbers["time"].values
            unreadable.update(np.flatnonzero((time != 0) & ((time < 1e-12) | (time > 1e12))).tolist())
        mistakes = chain(
            filter(self.selected.__getitem__, sorted(unreadable)), filter(is_faulty, self._doubtful())
        )
        return sorted({*firsts, *islice(mistakes, MOST_FAULTY)})
