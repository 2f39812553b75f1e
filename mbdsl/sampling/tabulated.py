"""A distribution on the real line, from its log density at some points."""

from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array

TAIL_RATE = 0.4  # at which the log density falls beyond the last points
FLOOR = 300  # below the greatest log density


class Tabulated(NamedTuple):
    """Between two points, and beyond the ends, the log density is a straight line."""

    x: Array  # ascending
    log_density: Array  # up to a constant

    @property
    def median(self) -> float:
        return float(self.quantiles(np.array([0.5]))[0][0])

    def at(self, x: Array) -> Array:
        """The log density, less its greatest value."""
        heights = np.maximum(self.log_density - self.log_density.max(), -FLOOR)
        return np.asarray(
            np.interp(x, self.x, heights) - TAIL_RATE * np.abs(x - x.clip(self.x[0], self.x[-1]))
        )

    def quantiles(self, shares: Array) -> tuple[Array, Array]:
        """And the log density at each, less its greatest value."""
        if len(self.x) == 1:
            return np.full(len(shares), self.x[0]), np.zeros(len(shares))
        heights = np.maximum(self.log_density - self.log_density.max(), -FLOOR)
        # The first segment runs from the first point towards minus infinity.
        start, height = np.r_[self.x[0], self.x], np.r_[heights[0], heights]
        length = np.r_[-np.inf, np.diff(self.x), np.inf]
        slope = np.r_[TAIL_RATE, np.diff(heights) / length[1:-1], -TAIL_RATE]
        slope[np.abs(slope) < 1e-9] = 1e-9
        growth = np.expm1(slope * length)
        mass = np.exp(height) * np.abs(growth / slope)
        ends = np.cumsum(mass)
        i = np.minimum(np.searchsorted(ends, shares * ends[-1]), len(ends) - 1)
        within = np.clip(1 - (ends[i] - shares * ends[-1]) / mass[i], 1e-12, 1 - 1e-12)
        step = np.log1p(np.where(i == 0, 1 - within, within) * growth[i]) / slope[i]
        return start[i] + step, height[i] + slope[i] * step
