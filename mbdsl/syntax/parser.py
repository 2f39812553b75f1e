"""Text to a parse tree, or to messages about its syntax."""

import hashlib
import re
import sys
from collections.abc import Iterator
from functools import cache
from io import BytesIO
from pathlib import Path

import lark
from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken
from lark.lark import PostLex

from mbdsl import cache as disk
from mbdsl.ir.problems import InputError, Origin, Problem, error, listing, suggest
from mbdsl.syntax.hints import syntax_hint

MAX_CHARACTERS = 200_000
MAX_SYNTAX_ERRORS = 10
Node = Tree[Token]
_PACKAGE = Path(__file__).parents[1]
# A wheel holds the grammar inside the package, and a checkout beside it.
GRAMMAR = _PACKAGE / "mbn.lark" if (_PACKAGE / "mbn.lark").is_file() else _PACKAGE.parent / "grammar/mbn.lark"

TERMINALS = {
    "NAME": "a name",
    "NUMBER": "a number",
    "TEXT": '"quoted text"',
    "_NL": "the end of the line",
    "COMPARE": "an operator",
}
DECISION_WORDS = (
    "options",
    "threshold",
    "horizon",
    "cycle",
    "discount",
    "count",
    "states",
    "start",
    "rate",
    "chance",
    "solve",
)
UNMENTIONED = {"COLUMN", "NOT", "MINUS", "PLUS", "POWER", "TIMES", "DIVIDE", "OR", "AND", "_IN", "COMMENT"}


class Source:
    def __init__(self, file: str, text: str) -> None:
        if not isinstance(text, str):
            raise error(f"text is needed, not a {type(text).__name__}", hint="to read a file, use mbdsl.load")
        if len(text) > MAX_CHARACTERS:
            cause = f"this spec has more than {MAX_CHARACTERS:,} characters"
            raise error(cause, Origin(file), "check that it is a .mbn file; split it if it is")
        self.file = file
        self.lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff"))

    def at(self, line: int, column: int, width: int) -> Origin:
        return Origin(self.file, line, column, width, self.lines[line - 1])

    def origin(self, node: Node | Token, /, **parts: Origin) -> Origin:
        span = node if isinstance(node, Token) else node.meta
        line, column = span.line or 1, span.column or 1
        end = span.end_column if span.end_line == line else None
        text = self.lines[line - 1]
        return Origin(self.file, line, column, (end or len(text) + 1) - column, text, dict(parts.items()))


class LineEnds(PostLex):
    """Keeps only the line ends that end a statement."""

    always_accept = ("_NL",)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        depth, previous = 0, "_NL"
        for token in stream:
            depth += (token.type in ("LPAR", "LSQB")) - (token.type in ("RPAR", "RSQB"))
            if token.type != "_NL" or not (depth or previous in ("COMMA", "_NL")):
                previous = token.type
                yield token


@cache
def _parser(all_tokens: bool) -> Lark:
    grammar = GRAMMAR.read_text(encoding="utf-8")
    # Building the tables takes ten times as long as loading them.
    recipe = grammar, Path(__file__).read_bytes(), all_tokens, lark.__version__, sys.version
    if saved := disk.read(key := hashlib.sha256(repr(recipe).encode()).hexdigest()):
        return Lark.load(BytesIO(saved))
    options = {"propagate_positions": True, "keep_all_tokens": all_tokens}
    parser = Lark(grammar, parser="lalr", start=["spec", "expression"], postlex=LineEnds(), **options)
    parser.save(content := BytesIO())
    disk.write(key, content.getvalue())
    return parser


def parse_tree(source: Source, start: str, problems: list[Problem], all_tokens: bool = False) -> Node:
    """Lines that cannot be parsed go to `problems`, and the tree is of the rest."""
    lines = list(source.lines)
    while True:
        try:
            return _parser(all_tokens).parse("\n".join(lines), start=start)
        except (UnexpectedCharacters, UnexpectedToken) as unexpected:
            problems.append(_explain(unexpected, source, lines))
            # Go on without a line that stands alone. Past any other, further messages would mislead.
            row = problems[-1].origin.line - 1
            alone = not _unclosed([lines[row]], "([{") and not _unclosed(lines[:row], "([")
            alone &= lines[row].count("}") == lines[row].count("{") and bool(lines[row].strip())
            alone &= not any(
                _code(line).endswith((",", " and", " or")) for line in lines[max(0, row - 1) : row + 1]
            )
            if not alone or start != "spec" or len(problems) == MAX_SYNTAX_ERRORS:
                raise InputError(*problems) from None
            lines[row] = ""


def _code(line: str) -> str:
    """The line with its quoted text blanked and its comment removed."""
    return re.sub(r'"[^"]*"|`[^`]*`', lambda quoted: "_" * len(quoted[0]), line).partition("#")[0].rstrip()


def _unclosed(lines: list[str], kinds: str) -> tuple[int, int] | None:
    """The line and column of the last bracket that is left open."""
    opened = []
    for row, line in enumerate(lines, 1):
        for column, character in enumerate(_code(line), 1):
            if character in kinds:
                opened.append((row, column))
            elif opened and character in kinds.translate(str.maketrans("([{", ")]}")):
                opened.pop()
    return opened[-1] if opened else None


def _spelling(terminal: str) -> str:
    pattern = _parser(False).get_terminal(terminal).pattern.value.partition("(?!")[0]
    return pattern.removesuffix(r"\b").replace("(red|ered)", "red").replace("s?", "s")


def _explain(unexpected: UnexpectedCharacters | UnexpectedToken, source: Source, lines: list[str]) -> Problem:
    expected = unexpected.interactive_parser.accepts() - {"$END"}  # type: ignore[no-untyped-call]
    ended = isinstance(unexpected, UnexpectedToken) and unexpected.token.type == "$END"
    line, column = max(unexpected.line, 1), max(unexpected.column, 1)
    opened = _unclosed(lines, "([{")
    if opened and (ended or (opened[0] < line and _unclosed(lines[: line - 1], "(["))):
        return Problem("this bracket is never closed", source.at(*opened, 1), "add the closing bracket")
    if ended:
        column = len(_code(lines[line - 1])) + 1
    before, rest = lines[line - 1][: column - 1], lines[line - 1][column - 1 :]
    found = re.match(r'[\w.]+|"[^"]*"|[=!<>]=|.?', rest)
    word = found[0] if found else ""
    origin = source.at(line, column, len(word))

    hint = syntax_hint(before, rest)
    keywords = sorted(filter(str.isidentifier, map(_spelling, expected - set(TERMINALS))))
    if "_DATA" in expected and word[:1].isalpha() and not hint:
        if word in ("model", "decision"):
            inside = "another" if word == "model" else "a model"
            return Problem(f"a {word} cannot stand inside {inside}", origin, "close the one above with }")
        if word in DECISION_WORDS:
            return Problem(f"'{word}' belongs in a decision", origin, "put it in decision NAME { ... }")
        return Problem(f"unknown statement '{word}'", origin, suggest(word, keywords))

    if {"EQUAL", "TILDE"} <= expected and (meant := suggest(before.strip(), DECISION_WORDS)).startswith(
        "did"
    ):
        hint = hint or meant
    mentioned = expected - UNMENTIONED - ({"LPAR"} if "COMPARE" in expected else set())
    mentioned -= {"LBRACE", "LSQB"} if "LPAR" in mentioned else set()  # They are rare among expressions.
    wanted = sorted({TERMINALS.get(name) or f"'{_spelling(name)}'" for name in mentioned})
    wanted = ["a statement"] if expected & {"_DATA", "_OPTIONS"} else wanted
    got = f"'{word}'" if word else "the end of the line"
    if not hint and suggest(word, keywords).startswith("did"):
        hint = suggest(word, keywords)
    return Problem(f"expected {listing(wanted, 'or')}, but found {got}", origin, hint)
