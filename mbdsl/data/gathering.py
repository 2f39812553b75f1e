"""The rows of tables of patients, intervals and curves, to one row for each arm."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from mbdsl.data.arms import Arm, Reading
from mbdsl.data.layout import SUMMARIES
from mbdsl.data.outcomes import OUTCOMES
from mbdsl.data.patient_rows import FEWEST_PATIENTS
from mbdsl.data.survival import followed
from mbdsl.ir.model import Model
from mbdsl.ir.problems import Problems, error

MAX_PATIENTS = 500_000  # of one model, with those that are reconstructed


def gather_patients(model: Model, reading: Reading, problems: Problems) -> None:
    """Afterwards a row of the reading is one arm, as in any other table."""
    groups: dict[object, list[Arm]] = defaultdict(list)
    summaries: dict[object, list[Arm]] = defaultdict(list)
    arms, total = [], 0.0
    for row in reading.rows:
        layout = reading.layouts[row.table]
        if layout.outcome is SUMMARIES:
            summaries[row.study, row.treatment, row.tag] += [row] * row.selected
        elif layout.holds:
            groups[row.table, row.study, row.name, row.dose, row.tag].append(row)
        else:
            arms.append(row)
    for every in groups.values():
        rows = [row for row in every if row.selected]
        arm = replace((rows or every)[0], values={}, time=None, sound=False)
        described = summaries.pop((arm.study, arm.treatment, arm.tag), [])
        if rows and all(row.sound for row in (*rows, *described)):
            with problems.gather():
                _check_alike(rows)
                _check_size(model, arm)
                arm = _with_margins(arm, [*rows, *described])
                arm = followed(arm, rows, reading) if model.hazard else _totalled(model, arm, rows)
        if (total := total + (arm.n or 0)) > MAX_PATIENTS:
            cause = f"a model can have {MAX_PATIENTS:,} patients"
            raise error(cause, arm.origin, "check the tables, and any numbers at risk")
        arms.append(arm)
    for row in (rows[0] for rows in summaries.values() if rows):
        cause = f"study {row.study}: no table has the patients or the curve of {row}"
        problems.add(cause, row.origin, "spell the study and the treatment as there, or remove this row")
    reading.rows = arms


def _check_alike(rows: list[Arm]) -> None:
    """Cells are compared as text, so that two blanks are alike."""
    for row in rows:
        own, first = ({"class": each.group, **each.described, **each.covariates} for each in (row, rows[0]))
        if column := next((name for name in own if str(own[name]) != str(first.get(name, own[name]))), None):
            cause = f"study {row.study}: {column} differs between the rows of {row}"
            raise error(cause, row.origin, "this is about the whole arm, so give one value on every row")


def _check_size(model: Model, arm: Arm) -> None:
    """Kaplan-Meier curves may be shown, so in a survival model only covariates could be given away."""
    if not arm.individual or (model.hazard and not (arm.individual.covariates or arm.described)):
        return
    if len(next(iter(arm.individual.outcomes.values()))) < FEWEST_PATIENTS:
        cause = (
            f"study {arm.study}, {arm}: with fewer than {FEWEST_PATIENTS} patients, its results would "
            "disclose their rows"
        )
        raise error(cause, arm.origin, "check the labels, or leave the arm out with 'where'")


def _with_margins(arm: Arm, rows: list[Arm]) -> Arm:
    """Any one of an arm's rows may give the summaries of its patients."""
    margins = dict(arm.margins)
    for row in rows:
        for name, margin in row.margins.items():
            if margins.setdefault(name, margin) != margin:
                cause = f"study {row.study}: the rows of {row} give different summaries of {name}"
                raise error(cause, row.origin, "give each arm's once, or the same on every row")
    means = {name: margin.mean for name, margin in margins.items()}
    return replace(arm, margins=margins, covariates=rows[-1].covariates | arm.covariates | means)


def _totalled(model: Model, arm: Arm, rows: list[Arm]) -> Arm:
    """With the outcome that a paper would give for it."""
    assert arm.individual
    subject = f"study {arm.study}, {arm}"
    if other := next((row for row in rows if row.values.keys() != rows[0].values.keys()), None):
        cause = f"{subject}: this patient and the one in row {arm.origin.line} have different outcomes blank"
        raise error(cause, other.origin, "fill in the blanks, or leave such patients out with 'where'")
    outcomes = {role: arm.individual.outcomes[role] for role in rows[0].values}
    n = float(len(next(iter(outcomes.values()))))
    values = {role: float(column.sum()) for role, column in outcomes.items()}
    values |= {role: values[role] / n for role in ("mean", "followup") if role in values}
    if model.likelihood != "poisson":
        values["n"] = n
    if model.likelihood == "normal":
        values["sd"] = float(np.std(outcomes["mean"], ddof=1))
        if not np.ptp(outcomes["mean"]):
            hint = "a table of patients gives each one's own outcome, and not the arm's mean"
            raise error(f"{subject}: every patient has the same outcome", arm.origin, hint)
    totals = OUTCOMES.get(f"{model.likelihood} {model.link_name}") or OUTCOMES[model.likelihood]
    for cause, hint in totals.faults(values):
        raise error(f"{subject}: {cause}", arm.origin, hint)
    return replace(arm, values=values, n=n, sound=True)
