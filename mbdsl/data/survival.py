"""The rows of survival tables to arms, each with the follow-up of its patients."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.arms import Arm, Reading
from mbdsl.data.follow_up import FollowUp
from mbdsl.data.reconstruction import from_curve, from_intervals
from mbdsl.ir.problems import error

MOST_RISE = 0.02  # of a digitised curve, which a hand that is not quite steady explains
MOST_GAP = 0.05  # between the points and the curve of the patients that are made from them


def followed(arm: Arm, rows: list[Arm], reading: Reading) -> Arm:
    holds, points = reading.layouts[arm.table].holds, None
    if arm.individual:
        patients = FollowUp.of(*follow_up(arm.individual.outcomes))
    elif holds == "intervals":
        patients = _of_intervals(sorted(rows, key=lambda row: row.values["start"]))
    else:
        patients, points = _of_curve(rows, reading)
    exposure = float(((patients.time + patients.after) / 2 - patients.entry).sum())
    if not exposure:
        raise error(f"study {arm.study}: nobody on {arm} was followed", arm.origin, "check the times")
    values = {"events": float(patients.event.sum()), "n": float(len(patients.time)), "exposure": exposure}
    return replace(arm, values=values, n=values["n"], sound=True, patients=patients, digitised=points)


def follow_up(outcomes: Mapping[str, Array]) -> FollowUp:
    """From the roles of patient rows, in their order."""
    time, event = outcomes["time"], outcomes["status"] > 0
    after = np.where(event, np.fmin(outcomes.get("event_after", time), time), time)
    return FollowUp(time, event, np.nan_to_num(outcomes.get("entry", 0 * time)), after)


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
