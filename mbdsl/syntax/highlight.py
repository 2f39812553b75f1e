"""A spec in pieces to colour."""

from mbdsl.ir.problems import InputError
from mbdsl.syntax.tokens import Piece, read_lines

KINDS = {"NUMBER": "number", "TEXT": "string", "COLUMN": ""}


def spans(text: str) -> list[tuple[str, str]]:
    """(kind, text) pieces that join back to the text. Text with a syntax error is one plain piece."""
    try:
        lines = read_lines(text, "<spec>")
    except InputError:
        return [("", text)]
    coloured = [("", "\ufeff")] if text.startswith("\ufeff") else []
    previous = ""
    for line in lines:
        for piece in line.pieces:
            coloured += [("", piece.space), (_kind(piece, previous), piece.text)]
            previous = piece.terminal
        coloured += [("", line.space), ("comment", line.comment), ("", line.end)]
    return [span for span in coloured if span[1]]


def _kind(piece: Piece, previous: str) -> str:
    if piece.terminal in KINDS:
        return KINDS[piece.terminal]
    if piece.terminal == "NAME":
        if previous in ("_MODEL", "_DECISION", "_CURVE"):
            return "name"
        return "function" if piece.rule in ("call", "distribution", "dose") else ""
    if piece.text.isidentifier():
        return "keyword"
    return "" if piece.text in "()[]{},:" else "operator"
