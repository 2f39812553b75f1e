"""The follow-up of one arm's patients, and its Kaplan-Meier curve."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array

MOST_TURNS = 500


class FollowUp(NamedTuple):
    """Each has a value for each patient. These are confidential, and are never saved."""

    time: Array  # of the event, or of censoring
    event: Array  # whether it was the event
    entry: Array  # when the patient came under observation
    after: Array  # The event was after this. It equals `time`, unless the event's time is not known exactly.

    @classmethod
    def of(
        cls, time: Array, event: Array, entry: Array | None = None, after: Array | None = None
    ) -> "FollowUp":
        """In an order that that of the rows cannot change."""
        entry, after = 0.0 * time if entry is None else entry, time if after is None else after
        order = np.lexsort([after, entry, event, time])
        return cls(time[order], event[order] > 0, entry[order], after[order])

    @property
    def log_rate(self) -> float:
        """Of events, roughly, and finite even if there are none."""
        return float(np.log((self.event.sum() + 0.5) / ((self.time + self.after) / 2 - self.entry).sum()))

    def at_risk(self, times: Array) -> Array:
        """How many were under observation just before each time."""
        return np.asarray(np.searchsorted(np.sort(self.entry), times) - np.searchsorted(self.time, times))

    def events_at(self, times: Array) -> Array:
        ended = self.time[self.event]
        return np.asarray(np.searchsorted(ended, times, "right") - np.searchsorted(ended, times))

    def kaplan_meier(self, times: Array) -> Array:
        """An event that is known only to lie in an interval counts at the interval's end."""
        steps = np.unique(self.time[self.event])
        heights = np.cumprod(1 - self.events_at(steps) / self.at_risk(steps))
        return np.asarray(np.r_[1.0, heights][np.searchsorted(steps, times, "right")])


def cox_exposures(arms: Sequence[FollowUp]) -> Array:
    """For each arm of one trial, the cumulative baseline hazard of a Cox model, summed over its patients.
    The arms' events over these are in the ratios that the model estimates. Tied events are taken to be
    spread over their instant."""
    times = np.unique(np.concatenate([arm.time[arm.event] for arm in arms]))
    events, at_risk = np.array([[arm.events_at(times), arm.at_risk(times)] for arm in arms]).swapaxes(0, 1)
    deaths, rates, exposures = events.sum(axis=0), np.ones(len(arms)), np.ones(len(arms))
    at_risk = at_risk - events * (deaths - 1) / (2 * deaths)
    for _ in range(MOST_TURNS if len(times) else 0):
        exposures = np.maximum(at_risk @ (deaths / np.maximum(rates @ at_risk, 1e-100)), 1e-12)
        before, rates = rates, events.sum(axis=1) / exposures
        if np.allclose(before, rates, rtol=1e-10, atol=0):
            break
    return exposures
