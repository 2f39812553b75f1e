"""A figure as SVG that can stand alone or be inlined beside others."""

import re
from io import StringIO

from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties

from mbdsl.figures.style import FONT, styled
from mbdsl.figures.text import width_of

DECIMALS = re.compile(r'(?<=\.\d\d)\d+(?=[\s"])')


class Renderer(RendererSVG):
    """The reader's own fonts draw the text, so a rough measure of it will do, and is far quicker."""

    def get_text_width_height_descent(
        self, s: str, prop: FontProperties, ismath: object
    ) -> tuple[float, float, float]:
        size = prop.get_size_in_points()
        return width_of([s]) * 72 * size / FONT, 0.97 * size, 0.21 * size

    def open_group(self, s: str, gid: str | None = None) -> None:
        """Groups would only add ids that nothing uses."""

    def close_group(self, s: str) -> None:
        pass


@styled()
def as_svg(figure: Figure, prefix: str) -> str:
    """Every id starts with `prefix`, and the same figure gives the same text."""
    out, dpi = StringIO(), figure.dpi
    (width, height), blank = (
        figure.get_size_inches() * 72,
        dict.fromkeys(("Date", "Creator", "Format", "Type")),
    )
    renderer = Renderer(width, height, out, metadata=blank)  # type: ignore[no-untyped-call]
    figure.set_dpi(72)
    try:
        figure.draw(renderer)
    finally:
        figure.set_dpi(dpi)
    renderer.finalize()  # type: ignore[no-untyped-call]
    # The DOCTYPE names an address, and the style sheet would apply to the whole of a page.
    text = re.sub(r"<defs>\s*<style.*?</defs>", "", out.getvalue().partition("<svg ")[2], count=1, flags=re.S)
    ids: dict[str, int] = {}

    def renamed(found: re.Match[str]) -> str:
        return f"{found[1]}{prefix}-{ids.setdefault(found[2], len(ids))}"

    def tidied(found: re.Match[str]) -> str:
        tag = DECIMALS.sub("", found[0]) if found[1] in ("path", "use") else found[0]
        return re.sub(r'( id="|href="#|url\(#)([^")]+)', renamed, " ".join(tag.split()))

    # Only tags are rewritten: a label may look like an attribute, but its < is escaped.
    text = re.sub(r"<(\w+)[^>]*>", tidied, re.sub(r"\n\s*<", "\n<", text))
    return f'<svg stroke-linejoin="round" {text}'
