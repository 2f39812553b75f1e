"""Blocks on a terminal, or down a pipe."""

from collections.abc import Iterable, Iterator, Sequence

from rich import box, table, text
from rich.cells import cell_len
from rich.console import Console, JustifyMethod, RenderableType

from mbdsl.ir.problems import printable
from mbdsl.report.layout import GAP, Block, Facts, Table, Text

STYLES = {"heading": "bold", "aside": "dim", "warning": "yellow", "failure": "bold red"}
LONG_LABEL = 24
# For an encoding that lacks these signs, such as a Windows code page.
SPELT_OUT = {"Δ": "delta ", "∞": "inf"}


def show(blocks: Iterable[Block], stderr: bool = False) -> None:
    console = Console(stderr=stderr, highlight=False)
    with console.capture() as captured:
        for block in blocks:
            parts = _fitted(block, console.width, console.encoding) if isinstance(block, Table) else [block]
            for part in parts:
                console.print(_rendered(part, console.encoding, console.width))
    # Rich pads its tables with spaces, which would clutter a saved copy.
    print(*(line.rstrip() for line in captured.get().splitlines()), sep="\n", file=console.file)


def _fitted(whole: Table, width: int, encoding: str) -> Iterator[Block]:
    """A table that is too wide goes on below, with its labels again, so that no name or number is broken."""
    cells = zip(whole.headings, *whole.rows, strict=True)
    columns = [[_encodable(printable(cell), encoding) for cell in column] for column in cells]
    least = [_least_width(column, i < whole.labels) + 2 for i, column in enumerate(columns)]
    room, parts = width + 2 - sum(least[: whole.labels]), [list[int]()]
    for i in range(whole.labels, len(columns)):
        if parts[-1] and sum(least[j] for j in (*parts[-1], i)) > room:
            parts.append([])
        parts[-1].append(i)
    for part in parts:
        headings, *rows = zip(*(columns[i] for i in (*range(whole.labels), *part)), strict=True)
        if part is not parts[0]:
            yield GAP
        yield Table(headings, tuple(rows), whole.labels)


def _least_width(column: Sequence[str], is_label: bool) -> int:
    """A heading may wrap between its words, and so may a long label."""
    widest = max(map(cell_len, column[1:]), default=0)
    words = max((cell_len(word) for cell in column for word in cell.split()), default=0)
    return max(words, min(widest, LONG_LABEL) if is_label else widest)


def _widths(columns: Sequence[Sequence[str]], labels: int, width: int) -> list[int]:
    """Each column has its least width, and what is left goes to those that would wrap, from the left."""
    widths = [_least_width(column, i < labels) for i, column in enumerate(columns)]
    spare = max(0, width + 2 - sum(widths) - 2 * len(widths))
    for i, column in enumerate(columns):
        extra = min(spare, max(map(cell_len, column)) - widths[i])
        widths[i], spare = widths[i] + extra, spare - extra
    return widths


def _encodable(words: str, encoding: str) -> str:
    """Characters that the encoding lacks are escaped before the layout, so that columns still line up."""
    for sign, spelling in SPELT_OUT.items():
        if sign in words and not sign.encode(encoding, "ignore"):
            words = words.replace(sign, spelling)
    return words.encode(encoding, "backslashreplace").decode(encoding)


def _rendered(block: Block, encoding: str, width: int) -> RenderableType:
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
        columns = list(zip(block.headings, *block.rows, strict=True))
        for i, (column, wide) in enumerate(zip(columns, _widths(columns, block.labels, width), strict=True)):
            justify: JustifyMethod = "left" if i < block.labels else "right"
            grid.add_column(plain(column[0]), justify=justify, overflow="fold", width=wide)
    for row in block.rows:
        grid.add_row(*map(plain, row))
    return grid
