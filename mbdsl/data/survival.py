"""The rows of survival tables to arms, each with the follow-up of its patients."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.arms import Arm, Reading
from mbdsl.data.follow_up import FollowUp
from mbdsl.data.reconstruction import from_curve, from_intervals
from mbdsl.ir.data import Data
from mbdsl.ir.problems import Problems, error

MAX_PATIENTS = 500_000  # of one model, with those that are reconstructed
MOST_RISE = 0.02  # of a digitised curve, which a hand that is not quite steady explains
MOST_GAP = 0.05  # between the points and the curve of the patients that are made from them


def gather_patients(tables: list[Data], reading: Reading, problems: Problems) -> None:
    """Afterwards a row of the reading is one arm, as in any other table."""
    groups: dict[object, list[Arm]] = defaultdict(list)
    arms, total = [row for row in reading.rows if not tables[row.table].holds], 0.0
    for row in (row for row in reading.rows if tables[row.table].holds):
        groups[row.table, row.study, row.name, row.dose, row.tag].append(row)
    for place, data in enumerate(tables):
        if data.holds == "patients":
            _check_status([row for row in reading.rows if row.table == place and row.selected], reading)
    for every in groups.values():
        rows = [row for row in every if row.selected]
        arm = replace((rows or every)[0], values={}, time=None, sound=False)
        if rows and all(row.sound for row in rows):
            with problems.gather():
                arm = _followed(arm, rows, tables[arm.table].holds or "", reading)
        if (total := total + (arm.n or 0)) > MAX_PATIENTS:
            raise error(
                f"a model can have {MAX_PATIENTS:,} patients", arm.origin, "check the numbers at risk"
            )
        arms.append(arm)
    reading.rows = arms


def _check_status(rows: list[Arm], reading: Reading) -> None:
    codes = {row.values["status"]: row for row in reversed(rows) if row.values}
    if not (others := sorted(codes.keys() - {0, 1})):
        return
    column = reading.layouts[rows[0].table].roles.described()["status"]
    if codes.keys() <= {1, 2}:
        cause = "the status is coded 1 and 2, so which of them is the event?"
        hint = f"in R's survival it is 2: if so, write {{ status = {column} == 2 }} in the data block"
    else:
        cause = f"the status is {others[0]:g} here, but it must be 1 for an event and 0 for a censored time"
        hint = f"say which code is the event, as in {{ status = {column} == 1 }}"
    raise error(cause, codes[others[0]].origin, hint)


def _followed(arm: Arm, rows: list[Arm], holds: str, reading: Reading) -> Arm:
    for row in rows:
        own, first = ({"class": each.group, **each.described, **each.covariates} for each in (row, rows[0]))
        if own != first:
            column = next(column for column in own if own[column] != first[column])
            cause = f"study {arm.study}: {column} differs between the rows of {arm}"
            hint = "a model cannot use a value for each patient; give the arm's mean on every row"
            raise error(cause, row.origin, hint)
    points = None
    if holds == "patients":
        time, event = _column(rows, "time"), _column(rows, "status")
        after = np.where(event > 0, np.fmin(_column(rows, "event_after"), time), time)
        patients = FollowUp.of(time, event, np.nan_to_num(_column(rows, "entry")), after)
    elif holds == "intervals":
        patients = _of_intervals(sorted(rows, key=lambda row: row.values["start"]))
    else:
        patients, points = _of_curve(rows, reading)
    exposure = float(((patients.time + patients.after) / 2 - patients.entry).sum())
    if not exposure:
        raise error(f"study {arm.study}: nobody on {arm} was followed", arm.origin, "check the times")
    values = {"events": float(patients.event.sum()), "n": float(len(patients.time)), "exposure": exposure}
    return replace(arm, values=values, n=values["n"], sound=True, patients=patients, digitised=points)


def _column(rows: list[Arm], role: str) -> Array:
    return np.array([row.values.get(role, np.nan) for row in rows])


def _of_intervals(rows: list[Arm]) -> FollowUp:
    for earlier, row in pairwise(rows):
        subject, before = f"study {row.study}, {row}", earlier.values
        if not np.isclose(row.values["start"], before["time"], rtol=1e-9, atol=0):
            cause = f"{subject}: this interval does not start where that in row {earlier.origin.line} ends"
            raise error(cause, row.origin, "give each arm's intervals once, with no gaps")
        if row.values["at_risk"] > (left := before["at_risk"] - before["events"]):
            cause = f"{subject}: {row.values['at_risk']:g} are at risk, but the last interval left {left:g}"
            raise error(cause, row.origin, "give the number at risk at the start of each interval")
    start, end, at_risk, events = (_column(rows, role) for role in ("start", "time", "at_risk", "events"))
    return from_intervals(start, end, at_risk.round(), events.round())


def _of_curve(rows: list[Arm], reading: Reading) -> tuple[FollowUp, Array]:
    """The patients, and the points as they were read from the figure."""
    subject, place = f"study {rows[0].study}, {rows[0]}", rows[0].origin
    rows = sorted(rows, key=lambda row: (row.values["time"], -row.values.get("survival", 0)))
    dots, counted = ([row for row in rows if role in row.values] for role in ("survival", "at_risk"))
    if not (counted and counted[0].values["time"] == 0 < counted[0].values["at_risk"]):
        hint = "add a row with time 0, and the arm's number of patients as at_risk"
        raise error(f"{subject}: the number at risk at time 0 is not given", place, hint)
    for earlier, row in pairwise(counted):
        rise = row.values["at_risk"] - earlier.values["at_risk"]
        if rise > 0 or (rise and row.values["time"] == earlier.values["time"]):
            cause = (
                f"{subject}: the number at risk here does not follow from that in row {earlier.origin.line}"
            )
            raise error(cause, row.origin, "give one number for each time; it cannot rise")
    read = np.column_stack([_column(dots, "time"), _column(dots, "survival")])
    if not (read[:, 0] > 0).any():
        raise error(f"{subject}: the curve has no points after time 0", place, "give survival at each step")
    heights = np.minimum.accumulate(read[:, 1].clip(0, 1))
    if len(rises := np.flatnonzero(read[:, 1] - heights > MOST_RISE + 1e-9)):
        hint = "check the point; for a curve of cumulative incidence, write { survival = 1 - COLUMN }"
        raise error(f"{subject}: survival rises here", dots[rises[0]].origin, hint)
    # A running minimum alone would turn an unsteady hand into events.
    heights = (heights + np.maximum.accumulate(read[::-1, 1].clip(0, 1))[::-1]) / 2
    if len(totals := {row.values["events"] for row in rows if "events" in row.values}) > 1:
        hint = "for a curve, events is the arm's total, if the paper gives it"
        raise error(f"{subject}: its rows differ in events", place, hint)
    table = np.unique(
        np.column_stack([_column(counted, "time"), _column(counted, "at_risk").round()]), axis=0
    )
    points = np.column_stack([read[:, 0], heights])[read[:, 0] > 0]
    # A figure's table runs on to the end of its axis, after the arm's last patient has gone.
    table = table[(table[:, 1] > 0) | (table[:, 0] <= points[-1, 0])]
    total = round(totals.pop()) if totals else None
    patients = from_curve(points, table, total)
    _note_mismatch(f"{rows[0]} in {rows[0].study}", patients, points, table, total, reading)
    return patients, read


def _note_mismatch(
    name: str, patients: FollowUp, points: Array, table: Array, total: int | None, reading: Reading
) -> None:
    lowest = points[np.r_[np.diff(points[:, 0]) > 0, True]]  # Both corners of a step may have been read.
    well_seen = lowest[patients.at_risk(lowest[:, 0]) >= 1 / MOST_GAP]
    gap = np.abs(patients.kaplan_meier(well_seen[:, 0]) - well_seen[:, 1]).max(initial=0)
    missed = np.abs(patients.at_risk(table[1:, 0]) - table[1:, 1]).max(initial=0)
    if total is not None:
        missed = max(missed, abs(patients.event.sum() - total))
    if gap > MOST_GAP or missed > max(2, 0.02 * table[0, 1]):
        heading = (
            "No patients match both the curve and its counts closely. A sudden drop, as at a scan, needs a "
            "point at each of its corners. Check how they were read, for"
        )
        reading.listed.setdefault(heading, []).append(name)
    if len(table) == 1 and total is None:
        heading = (
            "With no later numbers at risk and no total of events, nobody is taken to be censored before the "
            "curve ends. If some were, the intervals are too narrow. This is so of"
        )
        reading.listed.setdefault(heading, []).append(name)
