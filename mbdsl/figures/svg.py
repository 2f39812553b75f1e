"""A figure as SVG that can stand alone or be inlined beside others."""

import re
import warnings
from io import StringIO

from matplotlib.figure import Figure

from mbdsl.figures.style import styled

DECIMALS = re.compile(r'(?<=\.\d\d)\d+(?=[\s"])')


@styled()
def as_svg(figure: Figure, prefix: str) -> str:
    """Every id starts with `prefix`, and the same figure gives the same text."""
    out = StringIO()
    with warnings.catch_warnings():
        # The reader's own fonts draw the text, so it does not matter what ours lack.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure.savefig(out, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    # The DOCTYPE names an address, and the style sheet would apply to the whole of a page.
    text = re.sub(r"<defs>\s*<style.*?</defs>", "", out.getvalue().partition("<svg ")[2], count=1, flags=re.S)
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
