"""Text to lines of tokens, each with the part that the parser gave it. Nothing of the text is lost."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lark import Token

from mbdsl.ir.problems import Problems
from mbdsl.syntax.parser import Node, Source, parse_tree

BLOCKS = ("model", "decision")


class Piece(NamedTuple):
    space: str  # before it
    text: str
    terminal: str
    rule: str  # the innermost one that holds it
    statement: str


class Line(NamedTuple):
    pieces: list[Piece]
    space: str  # after them
    comment: str
    end: str


def read_lines(text: str, file: str) -> list[Line]:
    """A byte-order mark is the one thing that the lines leave out."""
    source, problems = Source(file, text), Problems()
    tree = parse_tree(source, "spec", problems, all_tokens=True)
    problems.check()
    rows: list[list[Piece]] = [[] for _ in source.lines]
    reached = [0] * len(rows)
    for token, rule, statement in _leaves(tree):
        row, start = (token.line or 1) - 1, (token.column or 1) - 1
        rows[row].append(
            Piece(source.lines[row][reached[row] : start], str(token), token.type, rule, statement)
        )
        reached[row] = start + len(token)
    lines = []
    ends = [*re.findall(r"\r\n?|\n", text), ""]
    for pieces, line, column, end in zip(rows, source.lines, reached, ends, strict=True):
        space, mark, comment = line[column:].partition("#")
        lines.append(Line(pieces, space, mark + comment, end))
    return lines


def _leaves(tree: Node) -> Iterator[tuple[Token, str, str]]:
    # Without recursion, as an expression may nest deeper than Python's stack.
    pending: list[tuple[Node | Token | None, str, str]] = [(tree, "spec", "spec")]
    while pending:
        node, rule, statement = pending.pop()
        if isinstance(node, Token):
            if node.type != "_NL":
                yield node, rule, statement
        elif node is not None:
            inner_rule = str(node.data)
            if rule in ("spec", *BLOCKS):
                statement = inner_rule
            pending += [(child, inner_rule, statement) for child in reversed(node.children)]
