"""The one expression language of column roles, `where`, curves and decisions."""

import math
import re
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Annotated, Any, Literal, Self

from pydantic import Field, InstanceOf, SerializeAsAny, model_validator

from mbdsl.ir.priors import WRITTEN, Distribution, usual_form
from mbdsl.ir.problems import choose, counted, error
from mbdsl.ir.record import Label, Record

MAX_DEPTH = 100
NAME = re.compile(r"[^\W\d][\w.]*")
WORD = re.compile(r"[^\W\d]\w*")

# Name: how many arguments it takes. None is two or more.
FUNCTIONS = {
    "exp": 1,
    "log": 1,
    "sqrt": 1,
    "abs": 1,
    "min": None,
    "max": None,
    "logit": 1,
    "expit": 1,
    "missing": 1,
}
# For `where` alone. Each takes one argument, and gives one value for all the arms of a study.
STUDY_FUNCTIONS = ("study_sum", "study_min", "study_max", "study_count", "study_any", "study_all")
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


def number_text(value: float) -> str:
    """The shortest form that reads back as the same number."""
    return repr(float(value) + 0.0).removesuffix(".0")


class Expression(Record):
    """A node of an expression. Arithmetic on nodes builds larger ones."""

    @property
    def operands(self) -> tuple["Expression", ...]:
        return ()

    def walk(self) -> Iterator["Expression"]:
        pending = [self]
        while pending:
            node = pending.pop()
            pending.extend(reversed(node.operands))
            yield node

    def names(self) -> list["Name"]:
        return [node for node in self.walk() if isinstance(node, Name)]

    @model_validator(mode="after")
    def _shallow(self) -> Self:
        level = self.operands
        for _ in range(MAX_DEPTH):
            level = tuple(operand for node in level for operand in node.operands)
            if not level:
                return self
        hint = "split it, or test a list with 'in [a, b, c]'"
        raise error(f"this expression is nested more than {MAX_DEPTH} deep", self.origin, hint)

    def _with(self, operator: str, right: "Expression | float") -> "Binary":
        return Binary.model_validate({"operator": operator, "left": self, "right": operand(right)})

    def __neg__(self) -> "Unary":
        return Unary(operator="-", operand=self)

    def __pow__(self, right: "Expression | float") -> "Binary":
        return self._with("^", right)

    def __add__(self, right: "Expression | float") -> "Binary":
        return self._with("+", right)

    def __sub__(self, right: "Expression | float") -> "Binary":
        return self._with("-", right)

    def __mul__(self, right: "Expression | float") -> "Binary":
        return self._with("*", right)

    def __truediv__(self, right: "Expression | float") -> "Binary":
        return self._with("/", right)


Operand = SerializeAsAny[InstanceOf[Expression]]


class Number(Expression):
    value: Annotated[float, Field(ge=0)]  # As in a file, a minus sign is an operator.
    # As it was typed, which matters beside a label: study 1.10 is not study 1.1.
    spelling: Annotated[str, Field(pattern=r"^([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$")] = "0"

    @model_validator(mode="before")
    @classmethod
    def _spelt(cls, fields: Any) -> Any:
        return {"spelling": number_text(fields["value"]), **fields}

    @model_validator(mode="after")
    def _spelt_right(self) -> Self:
        if float(self.spelling) != self.value:
            raise error(f"{self.spelling} does not spell {self.value}", self.origin)
        return self


class Text(Expression):
    value: Label


class Name(Expression):
    name: Annotated[Label, Field(min_length=1)]


class Unary(Expression):
    operator: Literal["-", "not"]
    operand: Operand

    @property
    def operands(self) -> tuple[Expression, ...]:
        return (self.operand,)


class Binary(Expression):
    operator: Literal["+", "-", "*", "/", "^", "==", "!=", "<", "<=", ">", ">=", "and", "or"]
    left: Operand
    right: Operand

    @property
    def operands(self) -> tuple[Expression, ...]:
        return (self.left, self.right)


class Membership(Expression):
    item: Operand
    choices: Annotated[tuple[Operand, ...], Field(min_length=1)]
    negated: bool = False

    @property
    def operands(self) -> tuple[Expression, ...]:
        return (self.item, *self.choices)


class Call(Expression):
    function: str
    arguments: tuple[Operand, ...]

    @property
    def operands(self) -> tuple[Expression, ...]:
        return self.arguments

    @model_validator(mode="after")
    def _known(self) -> Self:
        if self.function.startswith("study"):
            choose(self.function, STUDY_FUNCTIONS, "function", self.origin.of("function"))
        elif self.function in ("sum", "count", "any", "all"):
            hint = f"in 'where', study_{self.function} works over the arms of a study"
            raise error(f"unknown function '{self.function}'", self.origin.of("function"), hint)
        else:
            choose(self.function, FUNCTIONS, "function", self.origin.of("function"))
        wanted, given = FUNCTIONS.get(self.function, 1), len(self.arguments)
        fits = given >= 2 if wanted is None else given == wanted
        if not fits:
            takes = counted(wanted, "argument") if wanted else "two or more arguments"
            raise error(f"{self.function} takes {takes}, not {given}", self.origin)
        return self


class Table(Expression):
    """In a decision, a value for each option."""

    entries: Annotated[tuple[tuple[Label, Operand], ...], Field(min_length=1)]

    @property
    def operands(self) -> tuple[Expression, ...]:
        return tuple(value for _, value in self.entries)

    @model_validator(mode="after")
    def _once_each(self) -> Self:
        seen = set()
        for label, value in self.entries:
            if label in seen:
                raise error(f"this table gives {label} twice", value.origin, "remove one of them")
            seen.add(label)
        return self


class FromModel(Expression):
    """In a decision, the effect or absolute outcome in a model of the option's treatment, or that `of`
    another."""

    function: Literal["effect", "response", "survival"]
    model: str
    versus: Label | None = None
    cutoff: Label | None = None
    of: Label | None = None
    time: Operand | None = None  # in years
    # These are for `survival`. Its hazard moves to that of `versus` between two times, and has a yearly
    # floor.
    wanes: Operand | None = None
    gone: Operand | None = None
    floor: Operand | None = None

    @property
    def settings(self) -> dict[str, Expression]:
        given = {"time": self.time, "wanes": self.wanes, "gone": self.gone, "floor": self.floor}
        return {name: value for name, value in given.items() if value is not None}

    @property
    def operands(self) -> tuple[Expression, ...]:
        return tuple(self.settings.values())

    @property
    def is_adjusted(self) -> bool:
        return bool(self.settings.keys() - {"time"})

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.is_adjusted and self.function != "survival":
            raise error("only survival() can wane, or have a floor", self.origin)
        if self.function == "survival" and self.wanes is None and (self.gone, self.versus) != (None, None):
            hint = f"write as in survival({self.model}, wanes = 3, gone = 5)"
            raise error("gone and versus are about an effect that wanes", self.origin, hint)
        return self


class Random(Expression):
    """In a decision, a draw from a distribution; of a covariate, its spread among patients. `keywords` are
    the names of the last arguments."""

    family: str
    arguments: tuple[Operand, ...]
    keywords: tuple[str, ...] = ()

    @property
    def operands(self) -> tuple[Expression, ...]:
        return self.arguments

    @model_validator(mode="after")
    def _fits(self) -> Self:
        usual_form(self.family, len(self.arguments) - len(self.keywords), self.keywords, self.origin, WRITTEN)
        return self


def operand(value: Expression | float) -> Expression:
    if isinstance(value, Expression):
        return value
    return Number(value=value) if value >= 0 else -Number(value=-value)


def per_option(value: Any) -> Any:
    """From Python, a number will do for an expression, and a mapping for a table by option."""
    if isinstance(value, Mapping):
        return Table(entries=tuple((label, per_option(entry)) for label, entry in value.items()))
    if isinstance(value, tuple) and value:
        value = Distribution.of(*value)
    if isinstance(value, Distribution) and value.family == "lognormal" and "mean" in value.origin.parts:
        # A decision's deterministic base case takes the mean of a lognormal that was stated by its mean.
        meanlog, sdlog = value.arguments
        mean = math.exp(meanlog + sdlog**2 / 2)
        moments = (operand(float(f"{x:.13g}")) for x in (mean, mean * math.sqrt(math.expm1(sdlog**2))))
        return Random(family="lognormal", arguments=tuple(moments), keywords=("mean", "sd"))
    if isinstance(value, Distribution):
        return Random(family=value.family, arguments=tuple(map(operand, value.arguments)))
    return operand(float(value)) if isinstance(value, Real) else value


def call(function: str, *arguments: Expression | float) -> Call:
    return Call(function=function, arguments=tuple(map(operand, arguments)))


CONSTANT = Number | Text | Unary | Binary | Call | Membership


def check_by_row(root: Expression) -> None:
    """Refuse the functions of whole studies, which only `where` may hold."""
    for node in root.walk():
        if isinstance(node, Call) and node.function in STUDY_FUNCTIONS:
            raise error(f"{node.function} can only stand in 'where'", node.origin, "remove it")


def check_plain(root: Expression) -> None:
    """Refuse tables, distributions and model results, which only a decision may hold."""
    for node in root.walk():
        if not isinstance(node, CONSTANT | Name):
            hint = "here, use numbers, names and functions"
            raise error("this can only stand in a decision", node.origin, hint)


def check_logic(root: Expression) -> None:
    """Refuse a constant as a condition: `year == 2005 or 2010` would be true of every row."""
    for node in root.walk():
        if isinstance(node, Binary | Unary) and node.operator in ("and", "or", "not"):
            for part in (part for part in node.operands if all(isinstance(n, CONSTANT) for n in part.walk())):
                hint = "write each comparison in full, or test a list with in [a, b]"
                raise error(f"'{node.operator}' needs a condition here, not a constant", part.origin, hint)
