"""The `data` statement: a file, and which of its columns plays which role."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from mbdsl.ir.covariates import Covariates
from mbdsl.ir.expression import (
    Binary,
    Expression,
    Name,
    Operand,
    Text,
    check_by_row,
    check_logic,
    check_plain,
)
from mbdsl.ir.problems import choose, error
from mbdsl.ir.record import Label, Line, Record

# Role: the other column names that stand for it.
ROLES = {
    "study": ("studyID", "studlab", "trial"),
    "treatment": ("trt", "treat"),
    "agent": ("drug",),
    "dose": (),
    "class": (),
    "arm": (),
    "events": ("r", "responders"),
    "n": ("sample_size", "sampleSize", "total"),
    "time": ("week", "weeks", "month", "months"),
    "change": (),
    "status": (),
    "entry": (),
    "event_after": (),
    "start": (),
    "at_risk": ("n.risk",),
    "survival": ("surv",),
    "followup": (),
    "exposure": ("E",),
    "mean": ("y",),
    "sd": ("std.dev",),
    "counts": (),
    "at_least": (),
    "diff": ("TE",),
    "ratio": ("hr",),
    "se": ("std.err", "seTE"),
    "lower": (),
    "upper": (),
    "arm_variance": (),
    "versus": ("treat2", "agent2"),
    "versus_dose": ("dose2",),
    "versus_n": ("n2",),
    "versus_class": ("class2",),
}
# Further names, in a table that has one comparison a row.
FIRST_OF_PAIR = {"treatment": "treat1", "agent": "agent1", "dose": "dose1", "n": "n1", "class": "class1"}
LABEL_ROLES = ("study", "treatment", "agent", "class", "arm", "versus", "versus_class")
LIST_ROLES = ("counts", "at_least")
FILE_SETTINGS = ("sheet", "encoding")
MAX_CUTOFFS = 50


class Role(Record):
    name: str
    value: Operand | tuple[Operand, ...]

    @property
    def parts(self) -> tuple[Expression, ...]:
        return self.value if isinstance(self.value, tuple) else (self.value,)

    @field_validator("value", mode="before")
    @classmethod
    def _from_names(cls, value: Any) -> Any:
        """From Python, a plain string stands for the column of that name."""
        if isinstance(value, list | tuple):
            return tuple(Name(name=part) if isinstance(part, str) else part for part in value)
        return Name(name=value) if isinstance(value, str) else value

    @model_validator(mode="after")
    def _known(self) -> Self:
        if self.name not in ROLES:
            choose(self.name, [*ROLES, *FILE_SETTINGS], "role", self.origin)
            raise error(f"{self.name} is a field of Data, not a role", self.origin)
        if isinstance(self.value, tuple) != (self.name in LIST_ROLES):
            wanted = (
                "a list of columns, as in [a, b, c]" if self.name in LIST_ROLES else "one column, not a list"
            )
            raise error(f"{self.name} takes {wanted}", self.origin)
        if not 0 < len(set(self.parts)) == len(self.parts) <= MAX_CUTOFFS:
            raise error(f"{self.name} takes 1 to {MAX_CUTOFFS} different columns", self.origin)
        first = self.parts[0]
        if self.name in ("study", "treatment") and not first.names():
            hint = "name a column"
            if isinstance(first, Text):
                hint = f"quotes mean a constant; for the column, write `{first.value}` in backticks"
            raise error(
                f"this {self.name} is a constant, so every row would have the same one", first.origin, hint
            )
        if self.name in LABEL_ROLES and isinstance(first, Binary) and first.operator == "+":
            hint = "make a column that holds the whole label"
            raise error("+ adds numbers, and does not join labels", first.origin, hint)
        for part in self.parts:
            check_plain(part)
            check_by_row(part)
            check_logic(part)
        return self


class Data(Record):
    """A table of trial results. `roles` may be given as a mapping, such as `{"study": "Study ID"}`, and so
    may `covariates`."""

    path: Line = ""
    wide: bool = False
    holds: Literal["patients", "intervals", "curves"] | None = None  # if its rows are not arms
    sheet: Label | None = None
    encoding: Line | None = None
    roles: tuple[Role, ...] = ()
    covariates: Covariates = ()

    @model_validator(mode="after")
    def _one_layout(self) -> Self:
        if self.wide and self.holds:
            raise error(f"a table of {self.holds} cannot be wide", self.origin)
        for each in (each for each in self.covariates if each.name in (*ROLES, *FILE_SETTINGS)):
            raise error(f"'{each.name}' already means something else", each.origin, "rename the covariate")
        return self

    @field_validator("path", mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return value.__fspath__() if hasattr(value, "__fspath__") else value

    @field_validator("encoding")
    @classmethod
    def _text_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode("utf-8" if name is None else name)
        except (LookupError, ValueError):
            raise ValueError(f'\'{name}\' is not the name of one; try "cp1252" or "utf-16"') from None
        return name

    @field_validator("roles", mode="before")
    @classmethod
    def _from_mapping(cls, value: Any) -> Any:
        if isinstance(value, Mapping):
            return [Role(name=name, value=expression) for name, expression in value.items()]
        return value

    @field_validator("roles")
    @classmethod
    def _once_each(cls, roles: tuple[Role, ...]) -> tuple[Role, ...]:
        seen = set()
        for role in roles:
            if role.name in seen:
                raise error(f"the role '{role.name}' is given twice", role.origin, "remove one of them")
            seen.add(role.name)
        return tuple(sorted(roles, key=lambda role: list(ROLES).index(role.name)))
