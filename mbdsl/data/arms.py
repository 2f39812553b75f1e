"""The rows of a table to trial arms, with the checks on single cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.cells import RowCells, with_truths
from mbdsl.data.columns import Columns, Numbers
from mbdsl.data.follow_up import FollowUp
from mbdsl.data.layout import Layout, find_layout
from mbdsl.data.margins import Margin
from mbdsl.data.numbers import rounded
from mbdsl.data.outcomes import CONTRAST, Fault
from mbdsl.data.patient_rows import PatientRows
from mbdsl.data.patient_table import PatientTable
from mbdsl.data.remarks import remarks
from mbdsl.data.selection import check_tested_labels, select
from mbdsl.data.study_values import StudyValues
from mbdsl.data.table import UNSAVED, UNSAVED_FAULT, Table
from mbdsl.ir.data import LABEL_ROLES, LIST_ROLES, Data
from mbdsl.ir.expression import Name
from mbdsl.ir.model import Model
from mbdsl.ir.problems import Origin, Problems, counted, error, listing


@dataclass(frozen=True, eq=False)
class Arm:
    study: str
    name: str  # of its treatment, or of its agent if it has a dose
    dose: float | None
    tag: str
    values: dict[str, float]  # the outcome's roles, without the blanks
    n: float | None  # if the table gives it, whether or not the outcome needs it
    origin: Origin
    selected: bool
    sound: bool
    contrast: bool = False
    versus: "Arm | None" = None  # in a table with one comparison a row
    group: str | None = None  # its class; None if the table cannot say
    covariates: dict[str, float | str] = field(default_factory=dict)  # with any weight and biases
    described: dict[str, float | str | None] = field(default_factory=dict)  # None if it is not reported
    relative_variance: float | None = None  # the role `arm_variance`
    table: int = 0  # which of the model's tables it is in
    index: int = 0  # its place in that table, once that has one arm or one comparison a row
    time: float | None = None  # if the model reads it
    change: bool = False  # whether its mean is a change from baseline
    series: "tuple[Arm, ...]" = ()  # in a time course, the rows that it stands for, in order of time
    is_unchanged: bool = False  # whether it only says that a change is 0 at time 0
    patients: FollowUp | None = None  # in a survival model
    digitised: Array | None = None  # (points, 2): the times and heights that they were reconstructed from
    individual: PatientRows | None = None  # the rows of all its patients
    margins: dict[str, Margin] = field(default_factory=dict)  # of its patients' covariates

    @property
    def treatment(self) -> tuple[str, float]:
        """Dose 0 of any agent is the same placebo."""
        return ("", 0) if self.dose == 0 else (self.name, self.dose or 0)

    @property
    def identity(self) -> tuple[object, ...]:
        """Sorts a study's arms whatever the order of the rows. It is equal for an arm entered twice."""
        return self.treatment, sorted(self.values.items()), self.n or 0, self.tag

    def __str__(self) -> str:
        return f"{self.name}@{self.dose:g}" if self.dose else self.name


@dataclass
class Reading:
    """What a model's tables hold, the arms that `where` leaves out included."""

    rows: list[Arm] = field(default_factory=list)
    dropped: list[Arm] = field(default_factory=list)  # for being at another time than the one wanted
    roles: dict[str, dict[str, str]] = field(default_factory=dict)  # file: role: expression
    cutoffs: tuple[str, ...] = ()
    tables: tuple[Table, ...] = ()
    layouts: list[Layout] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    listed: dict[str, list[str]] = field(default_factory=dict)  # notes that name studies or rows, by heading

    @property
    def arms(self) -> list[Arm]:
        return [arm for row in self.rows for arm in (row, row.versus) if arm]

    @property
    def all_notes(self) -> tuple[str, ...]:
        lists = (f"{heading}: {listing(names, most=len(names))}." for heading, names in self.listed.items())
        return (*self.notes, *lists)


def read_arms(model: Model, tables: list[tuple[Data, Table]], problems: Problems) -> Reading:
    """Faults in cells go to `problems`, and reading goes on. Faults that stop it are raised."""
    reading, fatal = Reading(), Problems()
    for place, (data, table) in enumerate(tables):
        with fatal.gather():
            reading.layouts.append(layout := find_layout(model, data, table, problems))
            reading.rows += _rows(model, reading, place, problems)
    fatal.check()
    for layout in reading.layouts:
        roles = layout.roles
        reading.roles[roles.table.file] = roles.described()
        reading.notes += remarks(model, layout)
        if reading.cutoffs and roles.cutoffs and len(roles.cutoffs) != len(reading.cutoffs):
            raise error("the tables have different numbers of cut-offs", roles.place, "list the same in each")
        reading.cutoffs = reading.cutoffs or roles.cutoffs
    for condition in model.where if not problems else ():
        if not any(condition in layout.where for layout in reading.layouts):
            problems.add("no table has the columns of this 'where'", condition.origin, "check their names")
    separator = model.components.separator if model.components else None
    check_tested_labels([layout.columns for layout in reading.layouts], problems, separator)
    return reading


def _rows(model: Model, reading: Reading, place: int, problems: Problems) -> Iterator[Arm]:
    layout = reading.layouts[-1]
    columns, roles = layout.columns, layout.roles.assigned
    wanted = {
        *layout.identity,
        "n",
        "versus_n",
        "se",
        "arm_variance",
        "time",
        "change",
        *layout.outcome.optional,
    }
    wanted |= {role for form in layout.forms for role in form}
    used = [role for role in roles if role.partition(":")[0] in wanted]
    labels = {role: columns.labels(Name(name=role)) for role in used if role in LABEL_ROLES}
    numbers = {role: columns.numbers(Name(name=role)) for role in used if role not in LABEL_ROLES}
    for role in numbers if layout.holds == "patients" else ():
        if (kind := role.partition(":")[0]) in (
            "status",
            "events",
            *LIST_ROLES,
        ) and model.likelihood != "poisson":
            numbers[role] = with_truths(numbers[role], columns.labels(Name(name=role)), kind)
    name_role = "agent" if "dose" in numbers else "treatment"
    sides = [columns]
    if layout.roles.paired:
        seconds = {name_role: "versus", "dose": "versus_dose", "n": "versus_n", "class": "versus_class"}
        mirrored = {first: roles[second] for first, second in seconds.items() if second in roles}
        sides.append(Columns(columns.table, {**columns.roles, **mirrored}))
    selected = select(layout.where, sides, labels["study"], problems)
    of_studies = StudyValues(sides, labels["study"], selected)
    cells = RowCells.of(model, layout, of_studies)
    columns.tested += [test for side in sides[1:] for test in side.tested]

    table, contrast = columns.table, layout.outcome is CONTRAST
    classes = {role: columns.labels(Name(name=role)) for role in ("class", "versus_class") if role in roles}
    rows: Sequence[int] = range(columns.size)
    individuals: Sequence[PatientRows | None] = [None] * columns.size
    if layout.holds == "patients":
        patients = PatientTable(layout, selected, labels, numbers)
        individuals, cells = patients.gathered(cells, problems)
        rows = patients.to_read(
            cells, [*classes.values()], lambda row: bool(_outcome(layout, numbers, row)[1])
        )
        if left_out := int((~selected).sum()):
            reading.notes.append(f"'where' leaves out {counted(left_out, 'patient')} of {table.name}.")
    first_row: dict[str, int] = {}
    for row in rows:
        study = labels["study"][row]
        faults = [fault for role, column in labels.items() for fault in _label_faults(role, column[row])]
        values, number_faults = _outcome(layout, numbers, row)
        name = labels[name_role][row]
        arm = Arm(
            study,
            name,
            _dose(numbers.get("dose"), row, name, number_faults),
            labels["arm"][row] if "arm" in labels else "",
            values,
            _size(numbers.get("n"), row),
            table.at(row),
            selected=bool(selected[row]),
            sound=True,
            contrast=contrast,
            group=classes["class"][row] if "class" in classes else None,
            relative_variance=_variance(numbers.get("arm_variance"), row, number_faults),
            table=place,
            index=row,
            individual=individuals[row],
            **cells.fields(row),
        )
        number_faults += cells.faults(row)
        if layout.roles.paired:
            versus = replace(
                arm,
                name=labels["versus"][row],
                dose=_dose(numbers.get("versus_dose"), row, labels["versus"][row], number_faults),
                values={},
                n=_size(numbers.get("versus_n"), row),
                group=classes["versus_class"][row] if "versus_class" in classes else None,
            )
            arm = replace(arm, versus=versus)
        if "time" in numbers:
            arm = _at_time(arm, numbers, row, number_faults)
        if (study or name) and not arm.is_unchanged:
            faults += number_faults
        # Arms may be given a pair to a row, which is checked later. Contrasts with a baseline arm may not.
        if contrast and table.arms and table.arms[row] == 1 and first_row.setdefault(study, row) != row:
            cause = f"it is also in row {table.rows[first_row[study]]}"
            faults.append((cause, "a wide table has one row for each study, under its own name"))
        for cause, hint in faults if arm.selected else ():
            problems.add(f"{subject(arm, table)}: {cause}" if study else cause, arm.origin, hint)
        yield replace(arm, sound=False) if faults else arm


def subject(arm: Arm, table: Table) -> str:
    """What a message calls an arm's row."""
    return f"study {arm.study}, arm {table.arms[arm.index]}" if table.arms else f"study {arm.study}"


def _label_faults(role: str, label: str) -> Iterator[Fault]:
    if not label and role != "arm":
        yield f"the {role} is blank", "repeat it on every row; remove any notes or totals"
    elif label in ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!"):
        yield f"the {role} is {label}", "mend the spreadsheet's formula"
    elif label == UNSAVED:
        yield f"the {role} {UNSAVED_FAULT[0]}", UNSAVED_FAULT[1]


def _dose(column: Numbers | None, row: int, name: str, faults: list[Fault]) -> float | None:
    if column is None:
        return None
    if row in column.faults:
        cause, hint = column.faults[row]
        faults.append((cause, "placebo has dose 0" if name.casefold() == "placebo" else hint))
    elif not (column.values[row] == 0 or 1e-12 <= column.values[row] <= 1e12):
        faults.append((f"the dose is {column.values[row]:g}", "give a dose above 0, or 0 for placebo"))
        return np.nan
    return rounded(column.values[row])


def _at_time(arm: Arm, numbers: dict[str, Numbers], row: int, faults: list[Fault]) -> Arm:
    time, change = (
        float(numbers[role].values[row]) if role in numbers else 0.0 for role in ("time", "change")
    )
    faults += [
        numbers[r].faults[row] for r in ("time", "change") if r in numbers and row in numbers[r].faults
    ]
    if not (time == 0 or 1e-12 <= time <= 1e12 or np.isnan(time)):
        faults.append((f"the time is {time:g}", "count it from the start of treatment, which is time 0"))
    if change not in (0, 1) and not np.isnan(change):
        faults.append((f"change is {change:g}", "it is 1 if the mean is a change from baseline, and else 0"))
    estimate = next((numbers[role] for role in ("mean", "diff") if role in numbers), None)
    unchanged = bool(estimate and change == 1 and time == 0)
    if estimate and unchanged and not (estimate.values[row] == 0 or estimate.is_blank(row)):
        cause = f"its change from baseline at time 0 is {estimate.values[row]:g}"
        faults.append((cause, "if this row is the baseline itself, leave it out with 'where time > 0'"))
        unchanged = False
    when: dict[str, Any] = {"time": None if np.isnan(time) else rounded(time), "change": change == 1}
    return replace(arm, **when, is_unchanged=unchanged, versus=arm.versus and replace(arm.versus, **when))


def _size(column: Numbers | None, row: int) -> float | None:
    return float(column.values[row]) if column and column.values[row] >= 1 else None


def _variance(column: Numbers | None, row: int, faults: list[Fault]) -> float | None:
    if column is None or column.is_blank(row):
        return None
    if not 1e-12 <= column.values[row] <= 1e12:
        impossible = (f"arm_variance is {column.values[row]:g}", "give a number above 0, of ordinary size")
        faults.append(column.faults.get(row, impossible))
    return float(column.values[row])


def _outcome(layout: Layout, numbers: dict[str, Numbers], row: int) -> tuple[dict[str, float], list[Fault]]:
    """The row's values in the first form that it fills."""
    forms = layout.forms

    def blank(role: str) -> bool:
        return role in numbers and numbers[role].is_blank(row)

    if layout.outcome is CONTRAST and not layout.roles.paired and blank(forms[0][0]):
        forms = [("se",), ()] if "se" in numbers else [()]  # a study's baseline arm
    elif "followup" in numbers:
        forms = forms[:1]
    form = next((form for form in forms if not any(map(blank, form))), forms[0])
    roles = [
        r for r in numbers if r in form or (r.split(":")[0] in set(form) & set(LIST_ROLES) and not blank(r))
    ]
    roles += [role for role in layout.outcome.optional if role in numbers and role not in roles]
    roles = [role for role in roles if not (role in layout.outcome.optional and blank(role))]
    values = {role: float(numbers[role].values[row]) for role in roles}
    if np.isnan(list(values.values())).any():
        return {}, [numbers[role].faults[row] for role in roles if row in numbers[role].faults]
    return values, list(layout.outcome.faults(values))
