"""The correlation between rows that follow the same patients over time."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan.variables import Draws

TYPICAL_RHO = 0.5


class Runs(NamedTuple):
    """The runs of one length. Most share their matrices with others, and each is kept once."""

    rows: Array  # (length, runs)
    pattern: Array  # which matrices each run has
    base: Array  # (patterns, length, length)
    lags: Array


class Visits(NamedTuple):
    place: Array  # of each row in its run
    lag: Array  # from the row before it, which is infinite for a run's first
    later: list[Array]  # the rows that are second in their runs, then those that are third, and so on


@dataclass(frozen=True, eq=False)
class Serial:
    """Two rows of a run have correlation `base` times rho to the power of their lag. Within an arm `base`
    is 1, and between the contrasts of a study it is their correlation at one time."""

    rho: str | float  # the symbol of a variable, or a fixed value
    base: tuple[Array, ...]
    gap: float | None  # the difference in time that is a lag of 1. Without it, any difference is
    times: tuple[Array, ...]  # of each run's rows

    @property
    def symbol(self) -> str | None:
        return self.rho if isinstance(self.rho, str) else None

    @cached_property
    def lags(self) -> list[Array]:
        apart = (np.abs(np.subtract.outer(times, times)) for times in self.times)
        return [distance / self.gap if self.gap else 1.0 * (distance > 0) for distance in apart]

    def at(self, rho: float) -> tuple[Array, ...]:
        return tuple(base * rho**lags for base, lags in zip(self.base, self.lags, strict=True))

    @property
    def typical(self) -> tuple[Array, ...]:
        return self.at(TYPICAL_RHO if isinstance(self.rho, str) else self.rho)

    @cached_property
    def by_length(self) -> list[Runs]:
        lengths = np.array(list(map(len, self.times)))
        starts, groups = np.cumsum(lengths) - lengths, []
        for length in np.unique(lengths[lengths > 1]).tolist():
            runs = np.flatnonzero(lengths == length)
            both = np.array([[self.base[run], self.lags[run]] for run in runs.tolist()])
            distinct, pattern = np.unique(both, axis=0, return_inverse=True)
            rows = starts[runs] + np.arange(length)[:, None]
            groups.append(Runs(rows, pattern.ravel(), distinct[:, 0], distinct[:, 1]))
        return groups

    def whitened(self, errors: Array, variables: Draws) -> tuple[Array, Array]:
        """Each row's error given the earlier rows of its run, as a standard normal; and the log of the
        share of its variance that those leave, which adds up to the log determinant.

        `errors` are in SEs, and shaped (rows, ..., draws). The logs are (rows, draws or 1).
        """
        rho = np.ravel(variables[self.rho] if isinstance(self.rho, str) else self.rho)
        rho = np.clip(np.nan_to_num(rho), 0, 1 - 1e-9)
        whitened = errors + np.zeros(len(rho))
        between = (slice(None), *(None,) * (errors.ndim - 2))
        if self.of_arms:
            slope, share = self._regressions(rho)
            earlier = np.roll(whitened, 1, axis=0)  # The first row of a run has a slope of 0.
            for rows in () if self.gap else self.of_arms.later[1:]:
                earlier[rows] += earlier[rows - 1]
            earlier *= slope[between]
            whitened -= earlier
            whitened /= np.sqrt(share)[between]
            return whitened, np.log(share)
        logs = np.zeros((len(errors), len(rho)))
        for rows, pattern, base, lags in self.by_length:
            # (length, length, runs, draws)
            root = np.linalg.cholesky(base * rho[:, None, None, None] ** lags).transpose(2, 3, 1, 0)[
                :, :, pattern
            ]
            own = whitened[rows]
            for j in range(len(rows)):
                own[j] /= root[(j, j, *between)]
                own[j + 1 :] -= root[(slice(j + 1, None), j, *between)] * own[j]
                logs[rows[j]] = 2 * np.log(root[j, j])
            whitened[rows] = own
        return whitened, logs

    @cached_property
    def of_arms(self) -> Visits | None:
        """If each run is one series in order of time, whose correlations have a Cholesky factor in closed
        form."""
        if not all((base == 1).all() for base in self.base) or not all(
            (np.diff(t) > 0).all() for t in self.times
        ):
            return None
        place = np.concatenate([np.arange(len(times)) for times in self.times])
        lag = np.concatenate([np.append(np.inf, lags.diagonal(1)) for lags in self.lags])
        return Visits(place, lag, [np.flatnonzero(place == j) for j in range(1, place.max() + 1)])

    def _regressions(self, rho: Array) -> tuple[Array, Array]:
        """(rows, draws): each error's slope on the one before it or, if exchangeable, on the sum of those
        before it; and the share of its variance that is left."""
        assert self.of_arms
        if self.gap:
            lags, which = np.unique(self.of_arms.lag, return_inverse=True)
            slope = rho ** lags[:, None]
            return slope[which], (1 - slope**2)[which]
        count = np.arange(len(self.of_arms.later) + 1)[:, None]
        slope = (count > 0) * rho / (1 + (count - 1) * rho)
        return slope[self.of_arms.place], (1 - count * rho * slope)[self.of_arms.place]
