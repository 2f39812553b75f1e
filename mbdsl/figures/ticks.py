"""The limits and ticks of an axis."""

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, Formatter, MaxNLocator, NullLocator
from numpy.typing import ArrayLike


def number(value: float) -> str:
    """In full, never as an offset from a number in the corner."""
    text = f"{value:z,.8g}" if value == 0 or 1e-4 <= abs(value) < 1e7 else f"{value:.4g}"
    return text.replace("-", "\N{MINUS SIGN}", int(value < 0))


class Numbers(Formatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return number(x)

    def format_ticks(self, values: list[float]) -> list[str]:
        # Rounding error leaves 1e-17 for 0 on a linear axis.
        tiny = 1e-12 * max(map(abs, values), default=0) * (min(values, default=0) <= 0)
        return [number(value if abs(value) > tiny else 0) for value in values]


def span(axes: Axes, which: Literal["x", "y"], values: Iterable[ArrayLike], log: bool = False) -> None:
    """Make an axis just hold some values. A `log` one is ticked at round ratios."""
    found = np.concatenate([np.ravel(own) for own in values]).astype(float)
    found = np.log10(np.clip(found, 1e-100, 1e100)) if log else found
    low, high = found[np.isfinite(found)].min(), found[np.isfinite(found)].max()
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
    if high - low < 0.75:
        return list(MaxNLocator(min(most, 5), steps=[1, 2, 5, 10]).tick_values(10**low, 10**high))
    powers = range(math.floor(low), math.ceil(high) + 1)
    for steps in ((1, 2, 5), (1, 3), (1,)):
        ticks = [s * 10.0**p for p in powers for s in steps if low <= p + math.log10(s) <= high]
        if len(ticks) <= most:
            return ticks
    return [10.0**p for p in powers if p % math.ceil((high - low) / most) == 0]


class Stamp(Artist):
    """Draws all the ticks of an axis by moving one along it."""

    def __init__(self, axis: Axis) -> None:
        super().__init__()
        self.axis = axis

    def draw(self, renderer: RendererBase) -> None:
        low, high = sorted(self.axis.get_view_interval())
        places = [x for x in self.axis.get_majorticklocs() if low <= x <= high]
        (tick,) = self.axis.get_major_ticks(1)
        for place, label in zip(places, self.axis.get_major_formatter().format_ticks(places), strict=True):
            tick.update_position(place)
            tick.label1.set_text(label)
            tick.draw(renderer)


def with_stamped_ticks(figure: Figure) -> Figure:
    """Making ticks is a third of a figure's cost. This is only for one that nobody will go on to edit."""
    for axes in (axes for axes in figure.axes if axes.axison):
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_visible(False)
            axes.add_artist(Stamp(axis))
    return figure
