"""The limits and ticks of an axis."""

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, Formatter, MaxNLocator, NullLocator
from numpy.typing import ArrayLike


def number(value: float) -> str:
    """In full, never as an offset from a number in the corner."""
    size = abs(value)
    digits = f"{size:,.8g}" if size == 0 or 1e-4 <= size < 1e7 else f"{size:.4g}"
    return f"\N{MINUS SIGN}{digits}" if value < 0 else digits


class Numbers(Formatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return number(x)

    def format_ticks(self, values: list[float]) -> list[str]:
        # Rounding error leaves 1e-17 for 0 on a linear axis.
        tiny = 1e-12 * max(map(abs, values), default=0) if min(values, default=0) <= 0 else 0
        return [number(value if abs(value) > tiny else 0) for value in values]


def span(axes: Axes, which: Literal["x", "y"], values: Iterable[ArrayLike], log: bool = False) -> None:
    """Make an axis just hold some values. A `log` one is ticked at round ratios."""
    points = np.concatenate([np.ravel(group) for group in values]).astype(float)
    if log:
        points = np.log10(np.clip(points, 1e-100, 1e100))
    points = points[np.isfinite(points)]
    low, high = points.min(), points.max()
    margin = 0.05 * (high - low) or 0.1 * abs(high) or 1
    low, high = low - margin, high + margin
    if not log:
        axes.set(**{f"{which}lim": (low, high)})
        return
    axis = axes.xaxis if which == "x" else axes.yaxis
    axes.set(**{f"{which}scale": "log"})
    axes.set(**{f"{which}lim": (10**low, 10**high)})
    inches = (axes.bbox.width if which == "x" else axes.bbox.height) / axes.figure.dpi
    axis.set_major_locator(
        FixedLocator(_ratios(low, high, max(3, int(inches / (0.45 if which == "x" else 0.25)))))
    )
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(Numbers())


def _ratios(low: float, high: float, most: int) -> list[float]:
    """At most so many round ticks between 10^low and 10^high."""
    if high - low < 0.75:
        return list(MaxNLocator(min(most, 5), steps=[1, 2, 5, 10]).tick_values(10**low, 10**high))
    powers = range(math.floor(low), math.ceil(high) + 1)
    for steps in ((1, 2, 5), (1, 3), (1,)):
        ticks = [s * 10.0**p for p in powers for s in steps if low <= p + math.log10(s) <= high]
        if len(ticks) <= most:
            return ticks
    return [10.0**p for p in powers if p % math.ceil((high - low) / most) == 0]
