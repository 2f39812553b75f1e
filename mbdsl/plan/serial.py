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
        rho = np.clip(np.nan_to_num(rho), 0, 1 - 1e-9)[:, None, None, None]
        whitened, logs = np.array(errors, float), np.zeros((len(errors), len(rho)))
        between = (None,) * (errors.ndim - 2)
        for rows, pattern, base, lags in self.by_length:
            # (length, length, runs, draws)
            root = np.linalg.cholesky(base * rho**lags).transpose(2, 3, 1, 0)[:, :, pattern]
            own = whitened[rows]
            for j in range(len(rows)):
                own[j] /= root[(j, j, slice(None), *between)]
                own[j + 1 :] -= root[(slice(j + 1, None), j, slice(None), *between)] * own[j]
                logs[rows[j]] = 2 * np.log(root[j, j])
            whitened[rows] = own
        return whitened, logs
