"""How much room text takes, in inches, without the cost of laying it out."""

import textwrap
import unicodedata
from collections.abc import Iterable
from functools import cache

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from mbdsl.figures.style import FONT
from mbdsl.ir.problems import printable

LINE = 0.145


@cache
def _advance(character: str) -> float:
    if ord(character) > 0x24F:  # The font may lack it.
        return FONT / 72 * (1 if unicodedata.east_asian_width(character) in "WF" else 0.75)
    font = FontProperties(family=["DejaVu Sans"], size=FONT, weight="normal")
    both, bars = (
        text_to_path.get_text_width_height_descent(s, font, False)[0] for s in (f"|{character}|", "||")
    )
    return float(both - bars) / 72


def width_of(texts: Iterable[str]) -> float:
    return max((sum(map(_advance, line)) for text in texts for line in text.split("\n")), default=0)


def lines_of(texts: Iterable[str]) -> int:
    return max((text.count("\n") + 1 for text in texts if text), default=0)


def wrapped(text: str, width: float) -> str:
    """A long name is never cut short, as two names may differ only at their ends."""
    text = printable(text)
    lines, count = text, int(len(text) * width / max(width_of([text]), 0.01)) + 3
    while width_of([lines]) > width and count > 1:
        lines, count = textwrap.fill(text, count, break_on_hyphens=False), count - 1
    return lines
