"""Marks that several figures share. Each draws any number of them as one or two artists."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.transforms import ScaledTranslation, Transform
from numpy.typing import ArrayLike

from mbdsl.data.arithmetic import Array
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import DOT, FAINT, ODD, Style, vary
from mbdsl.figures.text import LINE, lines_of, width_of, wrapped


def limits(rows: Iterable[Mapping[str, Any]]) -> Array:
    """(3, rows): the medians, and the lower and upper ends of the intervals."""
    return np.array([[row["median"], row["lower"], row["upper"]] for row in rows]).reshape(-1, 3).T


def segments(axes: Axes, x: Sequence[ArrayLike], y: Sequence[ArrayLike], style: Style) -> None:
    """From each (x[0], y[0]) to its (x[1], y[1])."""
    x0, x1, y0, y1, gap = np.broadcast_arrays(*x, *y, np.nan)
    axes.plot(np.c_[x0, x1, gap].ravel(), np.c_[y0, y1, gap].ravel(), **vary(style, marker=""))


def intervals(axes: Axes, at: ArrayLike, values: Array, style: Style, upright: bool = False) -> None:
    """Each median with its interval. An arrowhead shows where one runs off the axis, which must be set."""
    low, high = axes.get_ylim() if upright else axes.get_xlim()
    at, order = np.asarray(at), slice(None, None, 1 if upright else -1)
    x, y = [list(ends) for ends in (np.array([at, at]), values[1:].clip(low, high))][order]
    segments(axes, x, y, style | {"ls": "-"})
    if "marker" in style:
        axes.plot(*(at, values[0])[order], **vary(style, ls=""))
    for end, off, heads in ((low, values[1] < low, "<v"), (high, values[2] > high, ">^")):
        if off.any():
            head: Style = {
                "ls": "",
                "marker": heads[upright],
                "ms": 4,
                "mfc": style.get("mfc"),
                "clip_on": False,
            }
            axes.plot(*(at[off], np.full(off.sum(), end))[order], color=style["color"], **head)


def dots(axes: Axes, x: Array, y: Array, flagged: Array) -> None:
    for chosen, style in ((~flagged, DOT), (flagged, ODD)):
        if chosen.any():
            axes.plot(x[chosen], y[chosen], **style)


def boxes(axes: Axes, x: ArrayLike, y: ArrayLike, width: ArrayLike, height: ArrayLike, colour: str) -> None:
    """Rectangles, by their centres."""
    x, y, width, height = (values.reshape(-1, 1) for values in np.broadcast_arrays(x, y, width, height))
    corners = np.dstack([x + width * np.array([-1, 1, 1, -1]) / 2, y + height * np.array([-1, -1, 1, 1]) / 2])
    axes.add_artist(PathPatch(Path.make_compound_path_from_polys(corners), fc=colour, lw=0, zorder=0.5))


def table(
    sheet: Sheet,
    labels: Sequence[str],
    columns: Mapping[str, Sequence[str]],
    width: float = 3,
    pitch: float = 0,
) -> Axes:
    """A panel whose y is the row, from 0 at the top. Labels stand on its left, and columns on its right."""
    labels = [wrapped(label, 3.2 if len(labels) < 25 else 5) for label in labels]
    texts = [[wrapped(cell, 2.4) for cell in (heading, *cells)] for heading, cells in columns.items()]
    starts = np.cumsum([0.15, *(width_of(column) * 1.05 + 0.2 for column in texts)])
    lines = lines_of([*labels, *(cell for column in texts for cell in column[1:])])
    pitch = max(pitch, LINE * lines + 0.04, min(0.35, 1.4 / len(labels)))
    top = LINE * lines_of(column[0] for column in texts)
    axes = sheet.panel(width, pitch * len(labels), left=width_of(labels) + 0.1, right=starts[-1], top=top)
    rows_of(axes, labels)
    for start, (heading, *cells) in zip(starts, texts, strict=False):
        axes.text(1, -0.5, heading, transform=_beside(axes, start, 0.03), va="bottom", style="italic")
        place = _beside(axes, start)
        for row, cell in enumerate(cells):
            axes.text(1, row, cell, transform=place, va="center_baseline")
    return axes


def rows_of(axes: Axes, labels: Sequence[str]) -> None:
    """Make y the row, from 0 at the top, with a label on the left of each, and a stripe under every other."""
    axes.set(ylim=(len(labels) - 0.5, -0.5), yticks=[])
    axes.spines["left"].set_visible(False)
    boxes(axes, 0.5, np.arange(0, len(labels), 2), 1, 1, FAINT)
    axes.patches[-1].set(transform=axes.get_yaxis_transform(), zorder=0)
    place = _beside(axes, -0.08)
    for row, label in enumerate(labels):
        if label:
            axes.text(0, row, label, transform=place, ha="right", va="center_baseline")


def _beside(axes: Axes, right: float, up: float = 0) -> Transform:
    """x is a share of the panel's width and y a row, and then both move by so many inches."""
    return axes.get_yaxis_transform() + ScaledTranslation(right, up, axes.figure.dpi_scale_trans)
