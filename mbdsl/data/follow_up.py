"""The follow-up of one arm's patients, and its Kaplan-Meier curve."""

from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array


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
    def is_exact(self) -> bool:
        return bool((self.after == self.time).all())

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
