"""Blocks on a terminal, or down a pipe."""

from collections.abc import Iterable

from rich import box, table, text
from rich.console import Console, RenderableType

from mbdsl.ir.problems import printable
from mbdsl.report.layout import Block, Facts, Text

STYLES = {"heading": "bold", "aside": "dim", "warning": "yellow", "failure": "bold red"}


def show(blocks: Iterable[Block], stderr: bool = False) -> None:
    console = Console(stderr=stderr, highlight=False)
    with console.capture() as captured:
        for block in blocks:
            console.print(_rendered(block))
    # Rich pads its tables with spaces, which would clutter a saved copy.
    print(*(line.rstrip() for line in captured.get().splitlines()), sep="\n", file=console.file)


def _plain(words: str, style: str = "") -> text.Text:
    return text.Text(printable(words), STYLES.get(style, ""))


def _rendered(block: Block) -> RenderableType:
    if isinstance(block, Text):
        lead = (_plain(f"{block.lead} ", block.style), _plain(block.words))
        return text.Text.assemble(*lead) if block.lead else _plain(block.words, block.style)
    if isinstance(block, Facts):
        grid = table.Table.grid(padding=(0, 2))
        grid.add_column(style="dim", no_wrap=True)
        grid.add_column(overflow="fold")
    else:
        grid = table.Table(
            box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1), header_style=""
        )
        for i, heading in enumerate(block.headings):
            grid.add_column(_plain(heading), justify="left" if i < block.labels else "right", overflow="fold")
    for row in block.rows:
        grid.add_row(*map(_plain, row))
    return grid
