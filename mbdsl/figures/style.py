"""Colours, dashes and markers, and the settings under which figures are made."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib

Style = dict[str, Any]  # the properties of a Line2D

# Okabe and Ito's colours, but for the yellow, which is too faint for a line.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED, _, _, _, SKY, BLACK = COLOURS
GREY, LIGHT, FAINT = "#555555", "#BBBBBB", "#F0F0F0"
DASHES = (
    "-",
    (0, (4, 1.5)),
    (0, (5, 1.2, 1, 1.2)),
    (0, (9, 2)),
    (0, (4, 1, 1, 1, 1, 1)),
    (0, (8, 1.5, 3, 1.5)),
)
MARKERS = "os^Dv<>P"
FONT = 8

DOT: Style = {"ls": "", "marker": "o", "ms": 3.5, "color": BLUE, "mew": 0, "alpha": 0.65}
ODD: Style = {"ls": "", "marker": "D", "ms": 4, "color": RED, "mec": BLACK, "mew": 0.5}
RULE: Style = {"color": GREY, "lw": 0.7, "zorder": 1}
INTERVAL: Style = {"color": BLUE, "lw": 1.4, "marker": "o", "ms": 4}
WIDE: Style = {"color": LIGHT, "lw": 4.5}

SETTINGS: dict[Any, Any] = {
    "font.size": FONT,
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "text.hinting": "no_hinting",  # It is slow, and gains nothing at the resolution of print.
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.7,
    "axes.titley": 1.0,  # Any other value has every title measured against the ticks.
    "lines.solid_capstyle": "butt",
    "svg.fonttype": "none",
    "svg.hashsalt": "mbdsl",
}


def vary(style: Style, **changes: Any) -> Style:
    return style | changes


def series(index: int) -> Style:
    """The three cycles differ in length, so 168 series all look different."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "ls": DASHES[index % len(DASHES)],
        "marker": MARKERS[index % len(MARKERS)],
        "ms": 4,
        "lw": 1.3,
    }


@contextmanager
def styled() -> Iterator[None]:
    """The user's settings, such as TeX for all text, are set aside and then put back."""
    if matplotlib.rcParams["svg.hashsalt"] == SETTINGS["svg.hashsalt"]:  # Ours are in force already.
        yield
        return
    defaults: dict[Any, Any] = {
        name: value for name, value in matplotlib.rcParamsDefault.items() if name != "backend"
    }
    with matplotlib.rc_context(defaults | SETTINGS):
        yield
