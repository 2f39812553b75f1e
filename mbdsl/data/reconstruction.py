"""Patients from what papers publish: counts by interval, or the points of a Kaplan-Meier curve."""

from bisect import bisect_left
from functools import cache
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.follow_up import FollowUp

MOST_TRIED = 9  # of the numbers censored that match a count equally well
CLIFF = 0.15  # A step that takes this share of a curve's height may be one event among the last few patients.
LATELY = 0.2  # The hazard before a cliff is measured over this share of the time so far.


def from_intervals(start: Array, end: Array, at_risk: Array, events: Array) -> FollowUp:
    """The intervals follow one another. Those who are lost in one are censored in its middle, as in a life
    table."""
    staying = np.r_[at_risk[1:], at_risk[-1] - events[-1]]
    counts = np.r_[events, at_risk - events - staying, staying[-1]].astype(int)
    middle, count = (start + end) / 2, len(start)
    time, event, after = (
        np.r_[end, middle, end[-1]],
        np.arange(2 * count + 1) < count,
        np.r_[start, middle, end[-1]],
    )
    entry = np.full(counts.sum(), start[0])
    return FollowUp.of(time.repeat(counts), event.repeat(counts), entry, after.repeat(counts))


class Progress(NamedTuple):
    """Of the reconstruction, at some time."""

    at_risk: int
    height: float  # of the curve of the patients so far
    time: float = 0.0  # of the last point
    events: tuple[float, ...] = ()
    censored: tuple[float, ...] = ()
    misfit: float = 0.0  # the sum of the squared gaps between that curve and the last interval's points


class Interval(NamedTuple):
    """Between two times of the table of numbers at risk, or after the last."""

    points: Array
    start: float
    end: float
    staying: int = 0  # how many are at risk at its end, if the table says


def _through(before: Progress, interval: Interval, lost: int) -> Progress:
    """With `lost` patients censored evenly over the interval."""
    points, start, end, _ = interval
    leaving = start + (end - start) * np.arange(1, lost + 1) / (lost + 1)
    at_risk, height, events, gone, misfit = before.at_risk, before.height, list[float](), 0, 0.0
    # Those who leave in the first half of the gap before a point are not at risk of its events.
    earlier, middles = before.time, (np.r_[before.time, points[:, 0]][:-1] + points[:, 0]) / 2
    for (time, seen), due in zip(points.tolist(), np.searchsorted(leaving, middles).tolist(), strict=True):
        now = min(due - gone, at_risk)
        at_risk, gone = at_risk - now, gone + now
        if at_risk and (count := round(at_risk * (1 - seen / height))) > 0:
            # Points may be far apart, and then the events that make a drop were not all at its end.
            spread = earlier + (time - earlier) * (np.arange(count) + 0.5) / count
            events += spread.tolist() if count > 1 else [time]
            at_risk, height = at_risk - count, height * (1 - count / at_risk)
        earlier, misfit = time, misfit + (height - seen) ** 2
    now = min(lost - gone, at_risk)
    censored = before.censored + tuple(leaving[: gone + now].tolist())
    return Progress(at_risk - now, height, earlier, before.events + tuple(events), censored, misfit)


def _matched(
    before: Progress, interval: Interval, total_events: int | None = None, usual: int = 0
) -> Progress:
    """With the number censored that comes nearest to the number at risk at the end, or else to the total of
    events. More censoring lowers each, so the number is found by bisection. Several may match, and the least
    of them would add events. So the one that fits the points best is taken, and then that nearest `usual`."""

    @cache
    def after(lost: int) -> Progress:
        return _through(before, interval, lost)

    def shortfall(lost: int) -> int:
        if total_events is None:
            return interval.staying - after(lost).at_risk
        return total_events - len(after(lost).events)

    first, beyond = (bisect_left(range(before.at_risk), least, key=shortfall) for least in (0, 1))
    tried = {*np.linspace(max(first - 1, 0), beyond, MOST_TRIED).round().astype(int).tolist(), first, usual}
    return after(min(tried, key=lambda lost: (abs(shortfall(lost)), after(lost).misfit, abs(lost - usual))))


def _with_points_at(points: Array, table: Array) -> Array:
    """Each time of the table gets a point, on the line between its neighbours. A drop of one event is a step
    at its own point, so then the line is level."""
    times, at_risk = table[~np.isin(table[:, 0], np.r_[0, points[:, 0]])].T
    places, heights = np.searchsorted(points[:, 0], times), np.r_[1, points[:, 1], points[-1, 1]]
    is_step = at_risk * (heights[places] - heights[places + 1]) < 1.5 * heights[places]
    on_line = np.interp(times, np.r_[0, points[:, 0]], heights[:-1])
    return np.insert(points, places, np.c_[times, np.where(is_step, heights[places], on_line)], axis=0)


def _with_last_patients(points: Array, table: Array) -> tuple[Array, Array]:
    """A curve often ends in cliffs, or falls to 0, because only a few patients are left. Were the table's
    last number still at risk there, a cliff would become a burst of events. So the first cliff after the
    table that is far too deep for the hazard before it counts as one event, and gives the table one more
    row."""
    times, heights, (start, at_risk) = np.r_[0, points[:, 0]], np.r_[1, points[:, 1]], table[-1]
    drops = np.flatnonzero(np.diff(heights) < 0)
    # The first drop has no hazard before it.
    since, places = times[drops[:-1] + 1], drops[1:]
    ends, above = times[places + 1], heights[places]
    shares = 1 - heights[places + 1] / above
    lately = np.log(np.interp(since * (1 - LATELY), times, heights) / above) / LATELY
    usual = -np.expm1(-np.maximum(lately, -np.log(above)) / since * (ends - since))
    left = at_risk * above / max(heights[np.searchsorted(times, start) - 1], 1e-9)
    if not (cliffs := (ends > start) & (shares >= CLIFF) & (left * (shares - 2 * usual) > 3)).any():
        return points, table
    first = cliffs.argmax()
    corner, row = (ends[first], above[first]), (ends[first], round(1 / shares[first]))
    return np.insert(points, places[first], corner, axis=0), np.r_[table, [row]]


def from_curve(points: Array, table: Array, total_events: int | None = None) -> FollowUp:
    """By the method of Guyot et al. (2012, BMC Med Res Methodol 12:9).

    `points` holds times and heights that do not rise, and `table` times from 0 and the numbers at risk.
    """
    readings = [_with_last_patients(points, table) if len(table) > 1 else (points, table)]
    if total_events is None:
        return _patients(*readings[0], None)
    if len(readings[0][1]) > len(table):  # The total shows whether the cliff was a burst of events after all.
        readings.append((points, table))
    made = (_patients(*reading, total_events) for reading in readings)
    return min(made, key=lambda patients: abs(patients.event.sum() - total_events))


def _patients(points: Array, table: Array, total_events: int | None) -> FollowUp:
    so_far, last = Progress(int(table[0, 1]), 1.0), float(max(points[-1, 0], table[-1, 0]))
    points = _with_points_at(points, table)
    # Where the curve is seen to step down at the very time of the table, the step belongs to the next
    # interval, as its patients are still at risk.
    pieces = np.split(points, np.searchsorted(points[:, 0], table[1:, 0]) + 1)
    for piece, (start, _), (end, at_risk) in zip(pieces, table.tolist(), table[1:].tolist(), strict=False):
        so_far = _matched(so_far, Interval(piece, start, end, int(at_risk)))
    # Nothing but a total says how many were censored after the table ends, so it goes on at its average pace.
    tail = Interval(pieces[-1], float(table[-1, 0]), last)
    pace = len(so_far.censored) / tail.start if tail.start else 0
    usual = min(round(pace * (last - tail.start)), max(so_far.at_risk - 1, 0))
    if total_events is None:
        so_far = _through(so_far, tail, usual)
    else:
        so_far = _matched(so_far, tail, total_events, usual)
    time = np.r_[so_far.events, so_far.censored, np.full(so_far.at_risk, last)]
    return FollowUp.of(time, np.arange(len(time)) < len(so_far.events))
