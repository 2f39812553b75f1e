"""The statements of a BUGS model, with their loops, and the data that they read."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Trials
from mbdsl.ir.problems import InputError, error

WIDTH = 100
Loops = tuple[str, ...]  # from the outermost, each as in "i in 1:ns"
STUDIES: Loops = ("i in 1:ns",)
ARMS: Loops = (*STUDIES, "k in 1:na[i]")


class Statement(NamedTuple):
    loops: Loops
    code: str
    comment: str = ""


class Given(NamedTuple):
    values: Array  # NaN where there is none
    meaning: str


def cannot_express(model: str, what: str) -> InputError:
    cause = f"model '{model}' has {what}, which the BUGS language cannot express"
    return error(
        cause, hint="compile it to NumPyro, which is the default, or choose other models with --model"
    )


def number(value: float) -> str:
    """In a form that JAGS and R both read."""
    return "NA" if np.isnan(value) else f"{value + 0.0:.12g}"


def by_study_and_arm(trials: Trials, by_arm: Array) -> Array:
    """A row for each study and a column for each of its arms, as BUGS models have their data. The values may
    be those of the first studies alone."""
    study = trials.study[: len(by_arm)]
    turn = np.arange(len(study)) - trials.baseline[study]
    matrix = np.full((study[-1] + 1, turn.max() + 1), np.nan)
    matrix[study, turn] = by_arm
    return matrix


def commented(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(text, WIDTH, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")


def lines(statements: Sequence[Statement]) -> Iterator[str]:
    """Successive statements share whatever loops they have in common."""
    opened: list[str] = []
    for loops, code, comment in [*statements, Statement((), "")]:
        while tuple(opened) != loops[: len(opened)]:
            opened.pop()
            yield "  " * (len(opened) + 1) + "}"
        for loop in loops[len(opened) :]:
            opened.append(loop)
            yield "  " * len(opened) + f"for ({loop}) {{"
        indent = "  " * (len(opened) + 1)
        yield from commented(comment, indent)
        yield from textwrap.wrap(
            code,
            WIDTH,
            initial_indent=indent,
            subsequent_indent=indent + "    ",
            break_on_hyphens=False,
            break_long_words=False,
        )
