"""Every line of a decision, for each option and each row of its inputs."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from mbdsl.data.arithmetic import Array, evaluate
from mbdsl.decision.cohort import ByState, Cohort
from mbdsl.decision.faults import HUGE, NOT_FINITE
from mbdsl.decision.inputs import Evaluate, Inputs
from mbdsl.decision.timeline import Timeline
from mbdsl.decision.tracing import follow
from mbdsl.ir.decision import Decision, Quantity
from mbdsl.ir.dependence import DRAWN, reached
from mbdsl.ir.expression import Binary, Expression, FromModel, Name, Table, Text
from mbdsl.ir.expression_text import expression_text
from mbdsl.ir.problems import error, percent
from mbdsl.ir.terms import Lookup, Total

Totals = dict[tuple[Total, int | None], ByState]  # each for one option, or for all


class Source(Protocol):
    """Where the uncertain values come from: random draws, or the chosen values of a one-way analysis."""

    def answer(self, node: FromModel, treatment: str) -> Array: ...

    def draw(self, quantity: Quantity, node: Expression, option: str, evaluate: Evaluate) -> Array: ...


class Working:
    """Each value is (rows, options), or has one row or one column if it does not vary that way.

    Lines that need a model which `inputs` lacks are left out. The totals in the `further` expressions are
    worked out with the decision's own, so that `column` can give those expressions too. Any `totals`
    that are given are taken as they are.
    """

    def __init__(
        self,
        decision: Decision,
        inputs: Inputs,
        source: Source | None = None,
        further: Sequence[Expression] = (),
        totals: Totals | None = None,
    ) -> None:
        self.decision, self.inputs, self.source = decision, inputs, source or inputs
        self.values: dict[str, Array] = {}
        self.negative: dict[
            str, dict[str, float]
        ] = {}  # for each quantity or difference: by option, how often
        self.totals: Totals = dict(totals or {})
        self.cohort: Cohort | None = None
        self.timeline = Timeline(decision, inputs, self.column, self.varies) if decision.horizon else None
        self._entries: dict[int, tuple[Table, dict[str, Expression]]] = {}
        with np.errstate(all="ignore"):
            pending = self._work_out(decision.in_order())
            # One trace serves all the totals, unless one of them needs another.
            while self._follow([*(quantity.value for quantity in pending), *further]):
                pending = self._work_out(pending)

    def _work_out(self, quantities: list[Quantity]) -> list[Quantity]:
        """It gives those that have to wait."""
        waiting = []
        for quantity in quantities:
            if not self._ready(quantity.value, self.decision.options):
                waiting.append(quantity)
            elif self.timeline and quantity.name in self.timeline.timed:
                self.timeline.define(quantity.name, quantity.value)
            else:
                self._define(quantity)
        return waiting

    def _key(self, total: Total, options: tuple[str, ...]) -> tuple[Total, int | None]:
        every = self.decision.options
        return total, None if options == every else every.index(options[0])

    def _ready(self, root: Expression, options: tuple[str, ...]) -> bool:
        timed = self.timeline.forms if self.timeline else {}
        for node, needing in reached(root, options):
            if isinstance(node, Name) and node.name not in self.values and node.name not in timed:
                return False
            if isinstance(node, FromModel) and node.model not in self.inputs.models:
                return False
            if isinstance(node, Total) and self._key(node, needing) not in self.totals:
                return False
        return True

    def _follow(self, formulas: list[Expression]) -> bool:
        """Whether there was anything to follow the cohort for."""
        decision, options = self.decision, self.decision.options
        moves = decision.movements
        if not (self.timeline and all(self._ready(root, options) for root in moves)):
            return False
        totals = {
            self._key(node, needing): None
            for root in formulas
            for node, needing in reached(root, options)
            if isinstance(node, Total) and all(self._ready(operand, needing) for operand in node.operands)
        }
        new = [key for key in totals if key not in self.totals]
        if (self.cohort or self.totals) and not new:
            return False
        self.cohort = Cohort(self.timeline, new)
        self.totals |= dict(zip(new, follow(self.cohort), strict=True))
        return True

    def varies(self, root: Expression) -> bool:
        """Whether the options may differ in it."""
        for node, needing in reached(root, self.decision.options):
            if isinstance(node, Table) or (isinstance(node, FromModel) and node.of is None):
                return True
            if isinstance(node, Name) and node.name in self.values and self.values[node.name].shape[1] > 1:
                return True
            if isinstance(node, Total) and any(
                len(p) > 1 for p in self.totals[self._key(node, needing)].values()
            ):
                return True
        return False

    def _define(self, quantity: Quantity) -> None:
        varies, options = self.varies(quantity.value), self.decision.options
        columns = [
            self._values(quantity, i, options[i] if varies else "")
            for i in range(len(options) if varies else 1)
        ]
        for place, name in enumerate(quantity.names):
            self.values[name] = np.column_stack(
                np.broadcast_arrays(*(column[:, place] for column in columns))
            )

    def _values(self, quantity: Quantity, i: int, whose: str) -> Array:
        """(rows or 1, the quantity's names), for one option or for all."""

        def watch(node: Binary, value: Array) -> None:
            if node is not quantity.value:
                self._watch(expression_text(node), whose, value)

        def value_of(node: Expression) -> Array:
            return self.column(node, i, watch)

        node = self.entry(quantity.value, i) if isinstance(quantity.value, Table) else quantity.value
        if isinstance(node, DRAWN):
            values = self.source.draw(quantity, node, whose, value_of)
        else:
            values = value_of(node)[:, None]
        if bad := float(np.mean(~(np.abs(values) < HUGE).all(axis=1))):
            where = f" for {whose}" if whose else ""
            if bad < 1:
                where += f", in {percent(bad)} of the draws"
            raise error(f"{quantity.name} is not a finite number{where}", quantity.origin, NOT_FINITE)
        for name, column in zip(quantity.names, values.T, strict=True):
            self._watch(name, whose, column)
        return values

    def _watch(self, name: str, option: str, column: Array) -> None:
        if 0 < (share := float(np.mean(column < 0))) < 1:
            self.negative.setdefault(name, {})[option] = share

    def entry(self, table: Table, i: int) -> Expression:
        if id(table) not in self._entries:
            self._entries[id(table)] = table, dict(table.entries)
        return self._entries[id(table)][1][self.decision.options[i]]

    def by_state(self, total: Total, i: int) -> ByState:
        """Its parts for one option, each (rows or 1,)."""
        parts = self.totals.get((total, None)) or self.totals[total, i]
        return {state: part[i % len(part)] for state, part in parts.items()}

    def column(self, root: Expression, i: int, watch: Callable[[Binary, Array], None] | None = None) -> Array:
        """(rows or 1,): for one option, the value of an expression that does not change with time."""

        def known(node: Expression) -> Array | None:
            match node:
                case Name():
                    return self.values[node.name][:, i % self.values[node.name].shape[1]]
                case Table():
                    return evaluate(self.entry(node, i), known)
                case FromModel(time=Expression() as time):
                    curve = self.inputs.curves[node]
                    return curve(*(evaluate(each, known) for each in (time, *curve.parts)))
                case FromModel():
                    return self.source.answer(node, self.decision.treatment(node, self.decision.options[i]))
                case Total():
                    return np.asarray(sum(self.by_state(node, i).values()))
                case Lookup():
                    keys = (evaluate(key, known) for key in node.operands if not isinstance(key, Text))
                    return self.inputs.grid(node)(*keys)
                case Binary(operator="-") if watch:
                    difference = np.asarray(evaluate(node.left, known) - evaluate(node.right, known))
                    watch(node, difference)
                    return difference
            return None

        with np.errstate(all="ignore"):
            return np.atleast_1d(evaluate(root, known))
