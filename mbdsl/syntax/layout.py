"""The formatter. It changes nothing but white space."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from mbdsl.ir.problems import Origin, error
from mbdsl.syntax.tokens import BLOCKS, Line, Piece, read_lines
from mbdsl.syntax.values import one_number_or_two

INDENT = "  "
BEFORE_COMMENT = "    "
OPENERS = ("(", "[", "{")
CLOSERS = (")", "]", "}")


@dataclass
class Row:
    line: Line
    depth: int
    words: list[str]  # each with the space before it
    run: int | None = None  # rows that are aligned with each other share this

    @property
    def code(self) -> str:
        return INDENT * self.depth + "".join(self.words)


def formatted(text: str, file: str = "<spec>") -> str:
    """The spec in the standard layout. Only its syntax has to be right; messages call it `file`."""
    lines = read_lines(text, file)
    rows = [Row(line, depth, list(_spaced(line.pieces))) for line, depth in _indented(lines)]
    _align_signs(rows)
    body = re.sub(r"\n{3,}", "\n\n", "\n".join(_commented(rows))).strip("\n") + "\n"
    if _content(read_lines(body, file)) != _content(lines):
        raise error("formatting would change what this spec says", Origin(file), "report this as a bug")
    if "\r\n" in text:
        body = body.replace("\n", "\r\n")
    return "\ufeff" + body if text.startswith("\ufeff") else body


def _content(lines: list[Line]) -> list[object]:
    return [
        ([(piece.text, piece.terminal, piece.rule) for piece in line.pieces], line.comment.rstrip())
        for line in lines
        if line.pieces or line.comment
    ]


def _indented(lines: list[Line]) -> Iterator[tuple[Line, int]]:
    # For each open bracket: the depth of its line, and whether it holds statements.
    opened = [(-1, True)]
    continued = False
    for line in lines:
        closes = bool(line.pieces) and line.pieces[0].text in CLOSERS
        depth = opened[-1][0] if closes else opened[-1][0] + 1
        if continued:
            depth += 1
        yield line, depth
        for piece in line.pieces:
            if piece.text in OPENERS:
                opened.append((depth, piece.rule in BLOCKS))
            elif piece.text in CLOSERS:
                opened.pop()
            continued = piece.text == "," and opened[-1][1]


def _spaced(pieces: list[Piece]) -> Iterator[str]:
    yield from (piece.text for piece in pieces[:1])
    for index, (left, right) in enumerate(pairwise(pieces)):
        tight = (
            left.text in ("(", "[", "^", "@")
            or right.text in (")", "]", "^", "@", ",", ":")
            or (left.text, left.rule) == ("-", "unary")
            or (left.terminal, right.text) in (("NAME", "("), ("LBRACE", "}"))
            or (index > 0 and _one_number_or_two(pieces[index - 1], left, right))
        )
        yield right.text if tight else " " + right.text


def _one_number_or_two(first: Piece, comma: Piece, second: Piece) -> bool:
    written = first.text + comma.space + comma.text + second.space + second.text
    # A space would turn 30,000 into two numbers, which only the author may decide.
    return one_number_or_two(written, comma.statement)


def _sign(pieces: list[Piece]) -> tuple[str, int] | None:
    """The kind of line, and which of its pieces lines up with those of its neighbours of that kind."""
    rule = pieces[0].rule if pieces else ""
    outermost = {index: piece.text for index, piece in enumerate(pieces) if piece.rule == rule}
    signs = [index for index, text in outermost.items() if text in ("=", "~", "{")]
    if len(signs) == 1 and (
        rule in ("quantity", "start", "transition", "role", "prior")
        or (rule in BLOCKS and "}" in outermost.values())
    ):
        extends = any(piece.terminal == "_EXTENDS" for piece in pieces)
        return f"{rule} extends" if extends else rule, signs[0]
    return None


def _within_run(row: Row, depth: int) -> bool:
    """A comment, or the rest of a long statement, does not end a run of aligned lines at this depth."""
    if not row.line.pieces:
        return bool(row.line.comment)
    if row.line.pieces[0].text in CLOSERS:
        return row.depth >= depth
    return row.depth > depth


def _align_signs(rows: list[Row]) -> None:
    runs: list[list[tuple[Row, int]]] = []
    kind, depth = None, 0
    for row in rows:
        pieces = row.line.pieces
        if sign := _sign(pieces):
            if (sign[0], row.depth) != (kind, depth):
                kind, depth = sign[0], row.depth
                runs.append([])
            runs[-1].append((row, sign[1]))
            row.run = len(runs)
        elif not _within_run(row, depth):
            kind = None
    for run in runs:
        widths = [sum(map(len, row.words[:index])) for row, index in run]
        widest = max(widths)
        for (row, index), width in zip(run, widths, strict=True):
            row.words[index] = " " * (widest - width) + row.words[index]


def _commented(rows: list[Row]) -> list[str]:
    texts = [(row.code + row.line.comment).rstrip() for row in rows]
    groups: list[list[int]] = []
    for index, row in enumerate(rows):
        if row.words and row.line.comment:
            last = groups[-1][-1] if groups else None
            if last is None or not (last == index - 1 or (row.run and row.run == rows[last].run)):
                groups.append([])
            groups[-1].append(index)
    for group in groups:
        width = max(len(rows[index].code) for index in group)
        for index in group:
            texts[index] = rows[index].code.ljust(width) + BEFORE_COMMENT + rows[index].line.comment.rstrip()
    return texts
