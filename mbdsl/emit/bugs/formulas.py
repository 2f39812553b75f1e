"""A plan's formulas in BUGS. They are over whole arrays, and BUGS defines one element at a time."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mbdsl.emit.bugs.links import LINKS
from mbdsl.emit.bugs.text import (
    ARMS,
    STUDIES,
    Given,
    Loops,
    Statement,
    by_study_and_arm,
    cannot_express,
    number,
)
from mbdsl.plan import Plan
from mbdsl.plan.equations import Datum
from mbdsl.plan.formulas import Apply, Formula

SUM, PRODUCT, SIGN, ATOM = range(4)
OPERATORS = {"+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT}
# The operations that work element by element, with {0}, {1} and {2} for their operands.
FUNCTIONS = {
    **{name: name + "({0})" for name in ("exp", "log", "sqrt", "abs", "logit", "probit", "phi", "icloglog")},
    **{test: f"({{0}} {test} {{1}})" for test in ("==", "!=", "<", "<=", ">", ">=")},
    "expit": "ilogit({0})",
    "log_gamma": "loggam({0})",
    "expm1": "(exp({0}) - 1)",
    "log1p": "log(1 + {0})",
    "^": "pow({0}, {1})",
    "and": "({0} != 0 && {1} != 0)",
    "or": "({0} != 0 || {1} != 0)",
    "min": "min({0}, {1})",
    "max": "max({0}, {1})",
    "clip": "min(max({0}, {1}), {2})",
}


class Shape(NamedTuple):
    """Arms are indexed by study and arm, studies by study, and any other vector by its place."""

    kind: int
    size: int = 1


SCALAR, VECTOR, BY_STUDY, BY_ARM = range(4)  # Of several operands, the last of these sets the shape.


class Printer:
    """Names are the plan's, until they are printed. `given` afterwards holds the data that were used."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.trials = plan, plan.trials
        self.shapes: dict[str, Shape] = {}
        self.data: dict[str, Datum] = {}
        self.renamed: dict[str, str] = {}
        self.inlined: dict[str, Formula] = {}
        self.given: dict[str, Given] = {}
        self._helpers: dict[Formula, str] = {}
        self._pending: list[tuple[str, Formula]] = []

    def name(self, name: str) -> str:
        return self.renamed.get(name, name)

    def give(self, name: str, values: ArrayLike, meaning: str) -> str:
        self.given[name] = Given(np.asarray(values, float), meaning)
        return name

    def know(self, name: str, datum: Datum) -> str:
        """Data that formulas may use."""
        kind = {"arm": BY_ARM, "study": BY_STUDY}.get(datum.dimension or "", VECTOR)
        self.data[name] = datum
        self.shapes[name] = Shape(kind if datum.values.ndim else SCALAR, datum.values.size)
        return name

    def shape(self, whole: Formula) -> Shape:
        match whole:
            case str():
                return self.shape(self.inlined[whole]) if whole in self.inlined else self.shapes[whole]
            case Apply("index", (_, index)):
                return self.shape(index)
            case Apply("sum_by", (_, group, int() | float() as size)):
                return Shape(BY_STUDY if group == "study" else VECTOR, int(size))
            case Apply("join", parts):
                return Shape(VECTOR, sum(self.shape(part).size for part in parts))
            case Apply("against_first", (values,)):
                return Shape(VECTOR, self.shape(values).size - 1)
            case Apply(_, operands):
                return max(map(self.shape, operands))
        return Shape(SCALAR)

    def over(self, shape: Shape) -> tuple[Loops, str]:
        """The loops that run over a shape, and the index within them."""
        if shape.kind == BY_ARM:
            studies = self.trials.study[shape.size - 1] + 1
            return (ARMS if studies == len(self.trials.studies) else (f"i in 1:{studies}", ARMS[1])), "i,k"
        if shape.kind == BY_STUDY:
            return STUDIES, "i"
        return ((f"j in 1:{shape.size}",), "j") if shape.kind == VECTOR else ((), "")

    def define(
        self, name: str, whole: Formula, comment: str = "", link: bool = False, shape: Shape | None = None
    ) -> list[Statement]:
        """With `link`, the inverse of a link function becomes that function on the left."""
        self.shapes[name] = shape = shape or self.shape(whole)
        if isinstance(whole, Apply) and whole.operation == "join":
            first, *rest = self._joined(name, whole.operands)
            return [first._replace(comment=comment), *rest]
        loops, at = self.over(shape)
        left = self.element(name, at)
        if link and isinstance(whole, Apply) and whole.operation in LINKS:
            left, (whole,) = f"{LINKS[whole.operation]}({left})", whole.operands
        return [Statement(loops, f"{left} <- {self.element(whole, at)}", comment)]

    def _joined(self, name: str, parts: tuple[Formula, ...]) -> Iterator[Statement]:
        start = 0
        for part in parts:
            if (size := self.shape(part).size) == 1:
                yield Statement((), f"{self.name(name)}[{start + 1}] <- {self.element(part, '1')}")
            else:
                place = f"j + {start}" if start else "j"
                yield Statement(
                    (f"j in 1:{size}",), f"{self.name(name)}[{place}] <- {self.element(part, 'j')}"
                )
            start += size

    def helpers(self) -> Iterator[Statement]:
        """Define the arrays that the statements so far have needed, since BUGS can index only a name."""
        while self._pending:
            name, whole = self._pending.pop(0)
            yield from self.define(name, whole, shape=self.shapes[name])

    def _named(self, whole: Formula, shape: Shape | None = None) -> str:
        shape = shape or self.shape(whole)
        if isinstance(whole, str) and self.shapes.get(whole) == shape:
            return whole
        if whole not in self._helpers or self.shapes[self._helpers[whole]] != shape:
            first = whole.operands[0] if isinstance(whole, Apply) and whole.operation == "join" else None
            stem = f"{self.name(first)}_all" if isinstance(first, str) else "term"
            names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
            self._helpers[whole] = name = next(name for name in names if name not in self.shapes)
            self.shapes[name] = shape
            self._pending.append((name, whole))
        return self._helpers[whole]

    def element(self, whole: Formula, at: str, at_least: int = SUM) -> str:
        """One element, in brackets if it binds less tightly than its place needs."""
        binding = ATOM
        match whole:
            case str() if whole in self.inlined:
                return self.element(self.inlined[whole], at, at_least)
            case str():
                name = self._read(whole) if whole in self.data else self.name(whole)
                text = name if self.shapes[whole].kind == SCALAR else f"{name}[{at}]"
            case int() | float():
                text, binding = number(whole), ATOM if whole >= 0 else SUM
            case Apply(operation, (left, right)) if operation in OPERATORS:
                binding = OPERATORS[operation]
                text = f"{self.element(left, at, binding)} {operation} {self.element(right, at, binding + 1)}"
            case Apply("negative", (x,)):
                text, binding = f"-{self.element(x, at, ATOM)}", SIGN
            case Apply(operation, operands) if operation in FUNCTIONS:
                text = FUNCTIONS[operation].format(*(self.element(operand, at) for operand in operands))
            case Apply("index", (values, _)) if self.shape(values).kind == SCALAR:
                return self.element(values, "", at_least)
            case Apply("index", (values, str() as index)):
                return self.element(values, self._place(index, self.shape(values), at), at_least)
            case Apply("join", _):
                return self.element(self._named(whole), at)
            case Apply("cumsum", (values,)):
                is_one = self.shape(values).kind == SCALAR
                text = (
                    self.element(values, at, ATOM)
                    if is_one
                    else f"sum({self.element(self._named(values), f'1:{at}')})"
                )
            case Apply("previous", (values,)):
                before = np.roll(np.arange(self.shape(values).size), 1) + 1
                return self.element(
                    values, f"{self.give('before', before, 'the row before each row')}[{at}]", at_least
                )
            case Apply("sum_by", (values, str() as group, _)):
                text = self._total(self._named(values, self.shape(group)), group, self.shape(whole).size, at)
            case _:
                raise cannot_express(self.plan.name, f"the operation '{whole.operation}' in its equations")
        return text if binding >= at_least else f"({text})"

    def _read(self, name: str, first: int = 0) -> str:
        """`first` is 1 for an index, as BUGS counts from there."""
        values, _, meaning = self.data[name]
        is_by_arm = self.shapes[name].kind == BY_ARM
        return self.give(
            self.name(name), (by_study_and_arm(self.trials, values) if is_by_arm else values) + first, meaning
        )

    def _place(self, index: str, within: Shape, at: str) -> str:
        """The index of the element that an array of places points to."""
        if index == "study":
            return at.partition(",")[0]
        if index == "first_arm":
            return f"{at},1"
        places, _, meaning = self.data[index]
        if within.kind == BY_ARM:
            study = self.trials.study[places]
            arm = places - self.trials.baseline[study]
            name = self.name(index)
            row = self.give(f"{name}_study", study + 1, f"the study of {meaning}")
            column = (
                f"{self.give(name, arm + 1, f'the place in its study of {meaning}')}[{at}]"
                if arm.any()
                else "1"
            )
            return f"{row}[{at}],{column}"
        return str(places.item() + 1) if places.size == 1 else f"{self._read(index, 1)}[{at}]"

    def _total(self, values: str, group: str, size: int, at: str) -> str:
        if group == "study":
            return f"sum({self.element(values, f'{at},1:na[{at}]')})"
        members = np.equal.outer(np.arange(size), self.data[group].values)
        matrix = self.give(
            group, members, f"1 in the row of {self.data[group].meaning}".replace("each row", "each column")
        )
        return f"inprod({matrix}[{at},], {self.element(values, '')})"
