"""The pieces that terminal output is made of. Users' text goes through them as text, never as markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from mbdsl.ir.problems import printable


def text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> Table:
    """The first `labels` columns hold words, which fold if they must. The rest hold numbers."""
    result = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1), header_style=""
    )
    for i, heading in enumerate(headings):
        result.add_column(text(heading), justify="left" if i < labels else "right", overflow="fold")
    for row in rows:
        result.add_row(*map(text, row))
    return result


def facts(rows: Iterable[tuple[str, str]]) -> Table:
    """Short headings, each with a sentence that wraps beside it."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for heading, words in rows:
        grid.add_row(text(heading), text(words))
    return grid
