"""An arm's events in each period of time, and how many a hazard expects of the time that its patients spent
at risk there."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.follow_up import FollowUp
from mbdsl.plan.survival import condensed

PERIODS, LEAST_EVENTS = 3, 10  # A trial has fewer periods if they would have fewer events than this.
SPANS_AT_ONCE = 500


def period_edges(arms: Sequence[FollowUp]) -> list[float]:
    """From 0 to infinity, with about as many of one trial's events in each period. They are rounded, so that
    none is a patient's own time."""
    times = np.concatenate([arm.time[arm.event] for arm in arms])
    count = min(PERIODS, len(times) // LEAST_EVENTS)
    cuts = {float(f"{np.quantile(times, i / count):.2g}") for i in range(1, count)}
    return [0.0, *sorted(cut for cut in cuts if cut < times.max()), np.inf]


def events_by_period(
    patients: FollowUp, cumulative: Callable[[Array], Array], edges: Sequence[float]
) -> tuple[Array, Array]:
    """The events that were seen and those expected, each (draws, periods). `cumulative` gives the cumulative
    hazard at some times, as (draws, times).

    An event that is known only to lie in an interval is shared among the periods, as the hazard has it.
    """
    bounds = cumulative(np.minimum(edges, patients.time.max()))
    periods = list(pairwise(bounds.T[:, :, None]))
    is_span = patients.after < patients.time
    exact = np.searchsorted(patients.time[patients.event & ~is_span], edges, "right")
    seen, expected = np.tile(1.0 * np.diff(exact), (len(bounds), 1)), np.zeros((len(bounds), len(periods)))
    for times, sign in ((patients.after, 1), (patients.entry, -1)):
        points, weights = condensed(times, edges[1:-1])
        reached = cumulative(points)
        for i, (low, high) in enumerate(periods):
            expected[:, i] += sign * (reached.clip(low, high) - low) @ weights
    spans, counts = np.unique(np.c_[patients.after, patients.time][is_span], axis=0, return_counts=True)
    for first in range(0, len(spans), SPANS_AT_ONCE):
        some = slice(first, first + SPANS_AT_ONCE)
        start, end = map(cumulative, spans[some].T)
        end = np.maximum(end, start + 1e-9)
        # On the scale of the cumulative hazard, the event is exponential within its interval.
        chance = -np.expm1(start - end)
        for i, (low, high) in enumerate(periods):
            enters, leaves = low.clip(start, end), high.clip(start, end)
            share = np.exp(start - enters) * -np.expm1(enters - leaves) / chance
            seen[:, i] += share @ counts[some]
            expected[:, i] += (share - (leaves - enters) * np.exp(start - end) / chance) @ counts[some]
    return seen, expected.clip(min=0)
