"""The terms of an expression that sum over time, read a file, or draw several inputs together."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import model_validator

from mbdsl.ir.data import Data
from mbdsl.ir.expression import Expression, Operand
from mbdsl.ir.problems import counted, error
from mbdsl.ir.record import Label, Line, Record

MAX_KEYS = 4
MVNORMAL_FORMS = ({"mean", "covariance"}, {"mean", "sd", "correlation"})


class Total(Expression):
    """The discounted sum of a value over the horizon. Without a `discount`, it takes the decision's."""

    value: Operand
    discount: Operand | None = None

    @property
    def operands(self) -> tuple[Expression, ...]:
        return (self.value,) if self.discount is None else (self.value, self.discount)


class Entering(Expression):
    """The yearly rate at which the cohort enters a state."""

    state: str


class FromFile(Expression):
    path: Line
    sheet: Label | None = None
    encoding: Line | None = None

    @property
    def data(self) -> Data:
        return Data(path=self.path, sheet=self.sheet, encoding=self.encoding, origin=self.origin)

    @property
    def file(self) -> tuple[Path, str | None]:
        """The same for every term that reads one table."""
        return Path(self.origin.file).parent / self.path, self.sheet


class Lookup(FromFile):
    """The `column` of the row that is chosen `by` some keys. A key is a column, with a text or a formula to
    look for."""

    column: Label
    by: tuple[tuple[Label, Operand], ...]

    @property
    def operands(self) -> tuple[Expression, ...]:
        return tuple(value for _, value in self.by)

    @model_validator(mode="after")
    def _has_keys(self) -> Self:
        if not 0 < len(self.by) <= MAX_KEYS:
            hint = 'write lookup("FILE", COLUMN, age = 60 + t)'
            raise error(f"lookup needs 1 to {MAX_KEYS} columns to choose a row by", self.origin, hint)
        return self


class FileDraws(FromFile):
    """A row of a file for each draw. Without `columns`, they have the names of the quantities."""

    columns: tuple[Label, ...] = ()


class Vector(Expression):
    """A list, which is an argument of `mvnormal`."""

    items: tuple[Operand, ...]

    @property
    def operands(self) -> tuple[Expression, ...]:
        return self.items


class Joint(Expression):
    """A draw of several inputs. Every argument of `mvnormal` has a keyword, and none of `dirichlet` has."""

    family: Literal["dirichlet", "mvnormal"]
    arguments: tuple[Operand, ...]
    keywords: tuple[str, ...] = ()

    @property
    def operands(self) -> tuple[Expression, ...]:
        return self.arguments

    @property
    def named(self) -> dict[str, Expression]:
        return dict(zip(self.keywords, self.arguments, strict=False))

    @property
    def size(self) -> int:
        """How many inputs it draws."""
        return len(self.arguments if self.family == "dirichlet" else self.named["mean"].operands)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.family == "dirichlet":
            if self.keywords or len(self.arguments) < 2 or any(map(_is_list, self.arguments)):
                hint = "write a, b, c ~ dirichlet(120, 30, 8)"
                raise error("dirichlet takes two or more counts", self.origin, hint)
            return self
        if (
            set(self.keywords) not in MVNORMAL_FORMS
            or len(self.keywords) != len(self.arguments)
            or not _is_row(self.named["mean"])
        ):
            hint = (
                "write mvnormal(mean = [1, 2], covariance = [[4, 1], [1, 9]]) "
                "or mvnormal(mean = [1, 2], sd = [2, 3], correlation = 0.5)"
            )
            raise error("these arguments do not fit mvnormal", self.origin, hint)
        for name, value in self.named.items():
            if name == "sd" and not (_is_row(value) and len(value.operands) == self.size):
                raise error(f"sd needs a list of {counted(self.size, 'number')}", value.origin)
            if name == "covariance" or (name == "correlation" and _is_list(value)):
                self._check_matrix(name, value)
        return self

    def _check_matrix(self, name: str, matrix: Expression) -> None:
        lengths = [len(row.operands) if _is_row(row) else 0 for row in matrix.operands]
        if not _is_list(matrix) or lengths not in ([self.size] * self.size, list(range(1, self.size + 1))):
            hint = "give whole rows, as in [[4, 1], [1, 9]], or the lower triangle, as in [[4], [1, 9]]"
            raise error(f"{name} needs a row and a column for each of {self.size} means", matrix.origin, hint)


def _is_list(node: Expression) -> bool:
    return isinstance(node, Vector)


def _is_row(node: Expression) -> bool:
    return _is_list(node) and bool(node.operands) and not any(map(_is_list, node.operands))


def outside_totals(root: Expression) -> Iterator[Expression]:
    """Its nodes, with each outermost total but nothing inside one."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, Total):
            pending.extend(reversed(node.operands))


def with_files(value: Any, change: Callable[[FromFile], FromFile]) -> Any:
    """A decision, or any part of one, with each term that reads a file changed."""
    if isinstance(value, tuple):
        return tuple(with_files(item, change) for item in value)
    if not isinstance(value, Record):
        return value
    changed = value.model_copy(update={name: with_files(field, change) for name, field in value})
    return change(changed) if isinstance(changed, FromFile) else changed
