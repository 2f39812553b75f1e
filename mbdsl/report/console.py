"""Blocks on a terminal, or down a pipe."""

from collections.abc import Iterable

from rich import box, table, text
from rich.console import Console, RenderableType

from mbdsl.ir.problems import printable
from mbdsl.report.layout import Block, Facts, Text

STYLES = {"heading": "bold", "aside": "dim", "warning": "yellow", "failure": "bold red"}
# For an encoding that lacks these signs, such as a Windows code page.
SPELT_OUT = {"Δ": "delta ", "∞": "inf"}


def show(blocks: Iterable[Block], stderr: bool = False) -> None:
    console = Console(stderr=stderr, highlight=False)
    with console.capture() as captured:
        for block in blocks:
            console.print(_rendered(block, console.encoding))
    # Rich pads its tables with spaces, which would clutter a saved copy.
    print(*(line.rstrip() for line in captured.get().splitlines()), sep="\n", file=console.file)


def _encodable(words: str, encoding: str) -> str:
    """Characters that the encoding lacks are escaped before the layout, so that columns still line up."""
    for sign, spelling in SPELT_OUT.items():
        if sign in words and not sign.encode(encoding, "ignore"):
            words = words.replace(sign, spelling)
    return words.encode(encoding, "backslashreplace").decode(encoding)


def _rendered(block: Block, encoding: str) -> RenderableType:
    def plain(words: str, style: str = "") -> text.Text:
        return text.Text(_encodable(printable(words), encoding), STYLES.get(style, ""))

    if isinstance(block, Text):
        if block.lead:
            return text.Text.assemble(plain(f"{block.lead} ", block.style), plain(block.words))
        return plain(block.words, block.style)
    if isinstance(block, Facts):
        grid = table.Table.grid(padding=(0, 2))
        grid.add_column(style="dim", no_wrap=True)
        grid.add_column(overflow="fold")
    else:
        grid = table.Table(
            box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1), header_style=""
        )
        for i, heading in enumerate(block.headings):
            grid.add_column(plain(heading), justify="left" if i < block.labels else "right", overflow="fold")
    for row in block.rows:
        grid.add_row(*map(plain, row))
    return grid
