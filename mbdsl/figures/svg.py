"""A figure as SVG that can stand alone or be inlined beside others."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO

from matplotlib.figure import Figure

from mbdsl.figures.style import styled

CAPTION = "caption"  # marks the title and the notes
DECIMALS = re.compile(r'(?<=\.\d\d)\d+(?=[\s"])')


@contextmanager
def ignoring_missing_glyphs() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


@styled()
def as_svg(figure: Figure, prefix: str) -> str:
    """Every id starts with `prefix`, and the same figure gives the same text."""
    out = StringIO()
    with ignoring_missing_glyphs():  # The reader's own fonts draw the text.
        figure.savefig(out, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    # The DOCTYPE names an address, and the style sheet would apply to the whole of a page.
    text = re.sub(r"<defs>\s*<style.*?</defs>", "", out.getvalue().partition("<svg ")[2], count=1, flags=re.S)
    text = text.replace(f'<g id="{CAPTION}"', f'<g class="{CAPTION}"')
    text = re.sub(r'<g id="[^"]*"', "<g", text)  # Nothing refers to a group.
    ids: dict[str, int] = {}

    def renamed(reference: re.Match[str]) -> str:
        return f"{reference[1]}{prefix}-{ids.setdefault(reference[2], len(ids))}"

    def tidied(element: re.Match[str]) -> str:
        tag = DECIMALS.sub("", element[0]) if element[1] in ("path", "use") else element[0]
        return re.sub(r'( id="|href="#|url\(#)([^")]+)', renamed, " ".join(tag.split()))

    # Only tags are rewritten: a label may look like an attribute, but its < is escaped.
    text = re.sub(r"<(\w+)[^>]*>", tidied, re.sub(r"\n\s*<", "\n<", text))
    return f'<svg stroke-linejoin="round" {text}'


def without_caption(svg: str, top: float, bottom: float) -> str:
    """Only what lies between so many inches from the top."""
    start, height = 72 * top, 72 * (bottom - top)
    cropped = f' height="{height:.1f}pt" viewBox="0 {start:.1f} \\1 {height:.1f}"'
    svg = re.sub(r' height="[^"]*" viewBox="0 0 (\S+) [^"]*"', cropped, svg, count=1)
    return re.sub(f'<g class="{CAPTION}">.*?</g>', "", svg, flags=re.S)
