"""The blocks that results are told in. The terminal, the page and the Word file each render them, users'
text as text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Text:
    words: str
    style: str = ""  # heading, aside, warning, failure, equation or code
    lead: str = ""  # if given, only this takes the style


@dataclass(frozen=True)
class Table:
    headings: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    labels: int  # how many of the first columns hold words. The rest hold numbers.
    strong: frozenset[tuple[int, int]] = frozenset()  # the row and column of each cell in bold


@dataclass(frozen=True)
class Facts:
    """Short headings, each with a sentence beside it."""

    rows: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Folded:
    """Blocks that the page shows only once the reader opens them, and the Word file puts in an appendix."""

    summary: str
    blocks: Sequence[Any]


GAP = Text("")
Block = Text | Table | Facts


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> Table:
    return Table(tuple(headings), tuple(map(tuple, rows)), labels)


def facts(rows: Iterable[tuple[str, str]]) -> Facts:
    return Facts(tuple(rows))
