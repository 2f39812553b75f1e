"""Where things came from, and how a mistake in them is told to the user."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

EXCERPT_WIDTH = 100
PROBLEMS_SHOWN = 50


@dataclass(frozen=True)
class Origin:
    """A place in a spec or a table. All origins are equal, so that they never affect a record's `==`."""

    file: str = field(default="", compare=False)
    line: int = field(default=0, compare=False)
    column: int = field(default=0, compare=False)
    width: int = field(default=1, compare=False)
    text: str = field(default="", compare=False)
    parts: Mapping[object, "Origin"] = field(default_factory=dict, compare=False)

    def of(self, part: object) -> "Origin":
        """The place of one field or item of the record that stands here."""
        return self.parts.get(part, self)

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line, self.column) if part)

    def excerpt(self) -> list[str]:
        if not self.text:
            return []
        skip = max(0, self.column - EXCERPT_WIDTH + 30)
        text = "".join(c if c.isprintable() else " " for c in self.text[skip : skip + EXCERPT_WIDTH])
        start = self.column - 1 - skip
        carets = "^" * max(1, min(self.width, len(text) - start))
        return [f"  {self.line} | {text}".rstrip(), f"  {' ' * len(str(self.line))} | {' ' * start}{carets}"]


@dataclass(frozen=True)
class Problem:
    """One mistake: its cause, its place and what to do about it."""

    cause: str
    origin: Origin = Origin()
    hint: str = ""

    def __str__(self) -> str:
        place = f"{self.origin}: " if str(self.origin) else ""
        hint = [f"  hint: {printable(self.hint)}"] if self.hint else []
        return "\n".join([printable(f"{place}error: {self.cause}"), *self.origin.excerpt(), *hint])


# Not a ValueError, which pydantic would catch inside a validator and wrap in its own.
class InputError(Exception):
    """The spec, the data or the command is wrong. `problems` lists every mistake that was found."""

    def __init__(self, *problems: Problem) -> None:
        distinct = {str(problem): problem for problem in problems}.values()
        files = list(dict.fromkeys(problem.origin.file for problem in distinct))
        self.problems = tuple(sorted(distinct, key=lambda p: (files.index(p.origin.file), p.origin.line)))
        super().__init__(*self.problems)

    def __str__(self) -> str:
        shown = [str(problem) for problem in self.problems[:PROBLEMS_SHOWN]]
        hidden = len(self.problems) - len(shown)
        return "\n\n".join([*shown, f"... and {hidden} more"] if hidden else shown)


def error(cause: str, origin: Origin | None = None, hint: str = "") -> InputError:
    return InputError(Problem(cause, origin or Origin(), hint))


class Problems(list[Problem]):
    """Gathers mistakes, so that the user hears of all of them in one pass."""

    def add(self, cause: str, origin: Origin, hint: str = "") -> None:
        self.append(Problem(cause, origin, hint))

    @contextmanager
    def gather(self) -> Iterator[None]:
        try:
            yield
        except InputError as mistakes:
            self.extend(mistakes.problems)

    def check(self) -> None:
        if self:
            raise InputError(*self)


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would otherwise obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def listing(items: Iterable[object], last: str = "and", most: int = 12) -> str:
    words: Sequence[str] = [str(item) for item in items]
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def percent(share: float) -> str:
    """A share as a percentage, which is never rounded to 0% or 100%."""
    return f"{100 * share:.2g}%" if share < 0.99 else f"{100 - float(f'{100 - 100 * share:.1g}'):.10g}%"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that a word may be a misspelling of."""
    folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold()[:100], folded, n=1)
    return folded[close[0]] if close else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """A hint for an unknown word: the nearest choice if one is close, else all of them."""
    distinct = {choice.casefold(): choice for choice in choices}.values()
    if (close := nearest(word, distinct)) is not None:
        return f"did you mean '{close}'?"
    return f"choose from {listing(distinct, 'or', most=20)}" if distinct else ""


def choose(word: str, choices: Iterable[str], what: str, origin: Origin) -> None:
    """Insist that a word is one of the choices."""
    word, choices = str(word), list(choices)
    if word not in choices:
        raise error(f"unknown {what} '{word}'", origin, suggest(word, choices))
