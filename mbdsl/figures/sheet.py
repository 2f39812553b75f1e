"""The page that a figure is drawn on. Its margins, in inches, are worked out from the text they hold."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D, offset_copy

from mbdsl.data.arithmetic import Array
from mbdsl.figures.style import BLACK, FONT, GREY, Style, styled, vary
from mbdsl.figures.svg import CAPTION, as_svg
from mbdsl.figures.text import LINE, lines_of, width_of, wrapped
from mbdsl.figures.ticks import Numbers
from mbdsl.ir.problems import counted, error, printable

EDGE, TICKS, KEY = 0.12, 0.5, 0.42
NARROWEST = 6.0
WARNING = "#B03A00"


# The user's own axes, if the figure is to be drawn in those.
_GIVEN: ContextVar[list[Axes] | None] = ContextVar("given", default=None)
Target: TypeAlias = "Axes | Sequence[Axes] | Array | None"


@contextmanager
def drawing(ax: Target) -> Iterator[None]:
    """Under our settings, and in the user's axes if there are any."""
    given = None if ax is None else np.ravel(np.array(ax, object)).tolist()
    if given is not None and not all(isinstance(axes, Axes) for axes in given):
        raise error("ax takes a matplotlib Axes, or one for each panel", hint="make them with plt.subplots()")
    token = _GIVEN.set(given)
    try:
        with styled():
            yield
    finally:
        _GIVEN.reset(token)


class Picture(Figure):
    """A report cuts the title and the notes off, and makes them the caption."""

    caption: str
    caption_texts: list[Text]
    body: tuple[float, float]  # what lies between them, in inches from the top

    def _repr_svg_(self) -> str:
        """Notebooks show no other figure until pyplot is imported."""
        return as_svg(self, f"figure{id(self)}")


@dataclass
class Sheet:
    """A title and any warning above the panels, and the keys and notes below them."""

    title: str
    warning: str = ""
    notes: Sequence[str] = ()
    keys: Sequence[tuple[str, Style]] = ()
    x: str = ""
    y: str = ""
    figure: Figure = field(init=False)

    def panels(self, titles: Sequence[str], separate_y: bool = False) -> list[Axes]:
        """A grid. Without `separate_y`, the caller gives all one y scale, which is shown on the left."""
        count = len(titles)
        columns = count if count < 4 else 2 if count == 4 else 3 if count in (5, 6, 9) else 4
        gap = TICKS + 0.1 if separate_y else 0.22
        size = (6.6 + gap) / columns - gap, 3.2 if count == 1 else 2.2 if count < 4 else 1.55
        panels = self.lay_out(titles, size, columns, gap=gap)
        for i, axes in enumerate(panels):
            axes.tick_params(labelleft=separate_y or not i % columns)
        return panels

    def panel(self, width: float = 5.4, height: float = 3.6, **margins: float) -> Axes:
        return self.lay_out([""], (width, height), 1, 0, **margins)[0]

    def lay_out(
        self,
        titles: Sequence[str],
        size: tuple[float, float],
        columns: int,
        gap: float = 0,
        left: float = TICKS + 0.25,
        right: float = 0.2,
        top: float = 0,
        bottom: float = 0.27,
    ) -> list[Axes]:
        if (given := _GIVEN.get()) is not None:
            return self._borrow(given, titles)
        wide, high = size
        titles = ["\n".join(wrapped(line, wide) for line in title.split("\n")) for title in titles]
        used = left + columns * (wide + gap) - gap + right
        inner = max(used, NARROWEST)
        left += EDGE + (inner - used) / 2
        title, warning = (wrapped(text, inner / 1.45) for text in (self.title, self.warning))
        notes, x = wrapped(" ".join(filter(None, self.notes)), inner), wrapped(self.x, inner - 0.5)
        labels = [wrapped(label, (inner / 2 if self.keys[8:] else inner) - KEY) for label, _ in self.keys]
        places, key_height = _flow(labels, inner)

        head = EDGE + 1.25 * LINE * (lines_of([title]) + lines_of([warning])) + 0.12
        above = top + LINE * lines_of(titles) + 0.06
        pitch = above + high + bottom
        end = head + math.ceil(len(titles) / columns) * pitch
        foot = end + LINE * lines_of([x]) + 0.1
        width, height = inner + 2 * EDGE, foot + key_height + LINE * lines_of([notes]) + EDGE + 0.04

        self.figure = picture = Picture((width, height))
        picture.caption = printable(" ".join(filter(None, [f"{self.title}.", *self.notes])))
        picture.body = EDGE + 1.25 * LINE * lines_of([title]) - 0.03, foot + key_height + 0.02
        # In fractions of the figure, so that a tight bounding box or a new size moves everything alike.
        self.inches = Affine2D().scale(1 / width, -1 / height).translate(0, 1) + self.figure.transFigure
        self.write(EDGE, EDGE, title, size=FONT + 2, weight="bold", gid=CAPTION)
        self.write(
            EDGE,
            EDGE + 1.25 * LINE * lines_of([title]),
            warning,
            size=FONT + 1.5,
            weight="bold",
            color=WARNING,
        )
        half = min(width_of([x]) / 2 + EDGE, width / 2)
        self.write(min(left + (columns * (wide + gap) - gap) / 2, width - half), end, x, ha="center")
        y = wrapped(self.y, end - head)
        self.write(
            left - TICKS - 0.13, (head + above + end - bottom) / 2, y, ha="center", va="center", rotation=90
        )
        for label, (_, style), (across, down) in zip(labels, self.keys, places, strict=True):
            xs, level = [EDGE + across + step for step in (0, 0.17, 0.34)], foot + down + 0.055
            self.figure.add_artist(
                Line2D(xs, [level] * 3, transform=self.inches, **vary(style, markevery=[1]))
            )
            self.write(EDGE + across + KEY - 0.03, foot + down, label)
        self.write(EDGE, foot + key_height + 0.04, notes, color=GREY, gid=CAPTION)
        picture.caption_texts = [text for text in picture.texts if text.get_gid() == CAPTION]

        panels = []
        for i, name in enumerate(titles):
            row, column = divmod(i, columns)
            across, down = left + column * (wide + gap), head + row * pitch + above
            axes = self.figure.add_axes(
                (across / width, 1 - (down + high) / height, wide / width, high / height)
            )
            axes.set_title(name, size=FONT, pad=4)
            axes.tick_params(labelsize=FONT - 0.5, labelcolor=BLACK, color=GREY, length=2.5, pad=2)
            for axis, bins in ((axes.xaxis, 4 if wide < 3.5 else 6), (axes.yaxis, 5 if high < 3 else 6)):
                axis.set_major_locator(MaxNLocator(bins, steps=[1, 2, 5, 10]))
                axis.set_major_formatter(Numbers())
                # An axis with no fixed place for its label measures all its ticks to find one.
                axis.set_label_coords(0, 0)
            panels.append(axes)
        return panels

    def _borrow(self, given: list[Axes], titles: Sequence[str]) -> list[Axes]:
        """The user's layout stands. The warning heads the first panel, and the keys and notes go below the
        last."""
        if len(given) < len(titles):
            cause = f"this figure has {counted(len(titles), 'panel')}, and ax gives {len(given)}"
            raise error(cause, hint=f"pass them all, as in ax=plt.subplots(1, {len(titles)})[1]")
        panels = given[: len(titles)]
        self.figure = cast(Figure, panels[0].figure)
        for axes, title in zip(panels, titles, strict=True):
            axes.set_xlabel(printable(self.x), size=FONT, parse_math=False)
            axes.set_ylabel(printable(self.y), size=FONT, parse_math=False)
            axes.set_title(title or printable(self.title), size=FONT + 1, pad=16, parse_math=False)
            axes.tick_params(labelsize=FONT - 0.5)
        if self.warning:
            panels[0].annotate(
                self.warning, (0.5, 1), (0, 3), panels[0].title, "offset points", ha="center", color=WARNING
            )
        last, width = panels[-1], max(panels[-1].bbox.width / self.figure.dpi, 3)
        below = offset_copy(last.transAxes, self.figure, y=-0.45)
        handles = [Line2D([], [], **style) for _, style in self.keys]
        legend = last.legend(
            handles,
            [wrapped(label, width - KEY) for label, _ in self.keys],
            loc="upper left",
            bbox_to_anchor=(0, 0),
            bbox_transform=below,
            frameon=False,
            borderaxespad=0,
        )
        notes = wrapped(" ".join(filter(None, self.notes)), width)
        last.annotate(notes, (0, 0), xycoords=legend, va="top", color=GREY)
        return panels

    def write(self, x: float, y: float, text: str, **style: Any) -> None:
        """At so many inches from the top left corner."""
        if text:
            self.figure.text(x, y, text, transform=self.inches, **vary({"va": "top"}, **style))


def _flow(labels: Sequence[str], width: float) -> tuple[list[tuple[float, float]], float]:
    """Where each key goes, and the height of them all. They stand in columns unless one line holds them."""
    widths = [width_of([label]) + KEY + 0.15 for label in labels]
    if sum(widths) > width:
        widths = [min(max(widths), width / 2) if labels[8:] else max(widths)] * len(labels)
    places, x, y, end = [], 0.0, 0.0, 0.0
    for label, key_width in zip(labels, widths, strict=True):
        if x and x + key_width > width + 0.01:
            x, y = 0, end
        places.append((x, y))
        x, end = x + key_width, max(end, y + LINE * lines_of([label]) + 0.03)
    return places, end
