"""Patients from what papers publish: counts by interval, or the points of a Kaplan-Meier curve."""

from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.follow_up import FollowUp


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


def _through(before: Progress, points: Array, start: float, end: float, lost: int) -> Progress:
    """One interval of the table of numbers at risk, with `lost` patients censored evenly over it."""
    leaving = start + (end - start) * np.arange(1, lost + 1) / (lost + 1)
    at_risk, height, events, gone = before.at_risk, before.height, list[float](), 0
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
        earlier = time
    now = min(lost - gone, at_risk)
    censored = tuple(leaving[: gone + now].tolist())
    return Progress(at_risk - now, height, earlier, before.events + tuple(events), before.censored + censored)


def _matched(
    before: Progress, points: Array, start: float, end: float, wanted: int, of_events: bool
) -> Progress:
    """With the number censored that comes nearest to the `wanted` number at risk at the end, or to the
    `wanted` total of events. More censoring lowers each, so the number is found by bisection."""
    tried: dict[int, Progress] = {}

    def excess(lost: int) -> int:
        tried[lost] = after = tried.get(lost) or _through(before, points, start, end, lost)
        return (len(after.events) if of_events else after.at_risk) - wanted

    low, high = 0, before.at_risk
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if excess(middle) > 0 else (low, middle)
    return tried[min((low, high), key=lambda lost: abs(excess(lost)))]


def from_curve(points: Array, table: Array, total_events: int | None = None) -> FollowUp:
    """By the method of Guyot et al. (2012, BMC Med Res Methodol 12:9).

    `points` holds times and heights that do not rise, and `table` times from 0 and the numbers at risk.
    """
    so_far, last = Progress(int(table[0, 1]), 1.0), float(max(points[-1, 0], table[-1, 0]))
    # Each time of the table gets a point, which ends its interval. Where the curve is seen to step down at
    # that very time, the step belongs to the next interval, as its patients are still at risk.
    lacking = np.setdiff1d(table[1:, 0], points[:, 0])
    added = np.column_stack([lacking, np.interp(lacking, np.r_[0, points[:, 0]], np.r_[1, points[:, 1]])])
    points = np.insert(points, np.searchsorted(points[:, 0], lacking), added, axis=0)
    pieces = np.split(points, np.searchsorted(points[:, 0], table[1:, 0]) + 1)
    for piece, (start, _), (end, at_risk) in zip(pieces, table.tolist(), table[1:].tolist(), strict=False):
        so_far = _matched(so_far, piece, start, end, int(at_risk), of_events=False)
    start = float(table[-1, 0])
    if total_events is not None:
        so_far = _matched(so_far, pieces[-1], start, last, total_events, of_events=True)
    else:
        # Nothing says how many were censored after the table ends, so it goes on at its average pace.
        lost = round(len(so_far.censored) * (last - start) / start) if start else 0
        so_far = _through(so_far, pieces[-1], start, last, min(lost, max(so_far.at_risk - 1, 0)))
    time = np.r_[so_far.events, so_far.censored, np.full(so_far.at_risk, last)]
    return FollowUp.of(time, np.arange(len(time)) < len(so_far.events))
