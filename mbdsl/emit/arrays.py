"""The arrays that a program takes. All its numbers travel this way, so an edit needs no new executable."""

import ast

import numpy as np
from numpy.typing import ArrayLike

from mbdsl.data.arithmetic import Array
from mbdsl.emit import python


class Arrays:
    """The fields of one of the program's named tuples."""

    def __init__(self, holder: str) -> None:
        self.holder = holder  # what the program's functions call it
        self.values: dict[str, Array] = {}
        self.dimensions: dict[str, str | None] = {}
        self.meanings: dict[str, str] = {}

    def add(self, name: str, value: ArrayLike, dimension: str | None, meaning: str) -> ast.expr:
        """Register an array, and return the expression that reads it."""
        array = np.asarray(value)
        self.values[name] = array.astype(np.uint32 if array.dtype.kind in "iu" else np.float64, order="C")
        self.dimensions[name], self.meanings[name] = dimension if array.ndim else None, meaning
        return ast.Attribute(ast.Name(self.holder), python.variable(name).id)

    def definition(self, title: str, docstring: str) -> list[ast.stmt]:
        body = []
        for name, array in self.values.items():
            by = f", by {dimension}" if (dimension := self.dimensions[name]) else ""
            body.append(python.annotation(name, f"{array.shape}{by}: {self.meanings[name]}"))
        return python.definition(f"class {title}(NamedTuple)", docstring, body)
