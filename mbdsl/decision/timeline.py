"""Expressions to nodes of a graph over time. What a total sums is split into a value for each state."""

from collections.abc import Callable
from functools import cache, partial, reduce
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import OPERATIONS, Array, evaluate
from mbdsl.decision.graph import Graph, Node
from mbdsl.decision.inputs import Inputs
from mbdsl.decision.survival import Cycles, surviving
from mbdsl.ir.cohort import TIME, TIME_IN_STATE
from mbdsl.ir.decision import Decision
from mbdsl.ir.dependence import changes_with_time
from mbdsl.ir.expression import COMPARISONS, Binary, Call, Expression, FromModel, Name, Table, Text, Unary
from mbdsl.ir.problems import error
from mbdsl.ir.terms import Entering, Lookup


def _compared(operator: str, left: Array, right: Array) -> Array:
    """Values that only rounding tells apart are equal. Otherwise `t < 4 / 12` could last five months."""
    return OPERATIONS[operator](np.where(np.isclose(left, right, rtol=1e-11, atol=0), right, left), right)


COMPARED = {operator: partial(_compared, operator) for operator in COMPARISONS}


class Share(NamedTuple):
    """The share of the cohort in a state, or the yearly rate at which the cohort enters it."""

    state: int
    entering: bool = False


# A sum of shares, each times its coefficient. The coefficient of None is multiplied by nothing.
Form = dict[Share | None, Node]
# Gives (draws or 1,), for the option in that place.
Column = Callable[[Expression, int], Array]


class Difference(NamedTuple):
    """Of two values that both change with time, as two survival curves do."""

    expression: Binary
    node: Node
    left: Node
    right: Node
    option: int | None  # if it is for one option alone


class Timeline:
    def __init__(
        self, decision: Decision, inputs: Inputs, column: Column, varies: Callable[[Expression], bool]
    ) -> None:
        """`column` and `varies` tell of expressions that do not change with time: the value for one option,
        and whether the options differ."""
        assert decision.cycle
        self.decision, self.inputs, self.column, self.varies = decision, inputs, column, varies
        self.timed = decision.timed()
        self.times = np.array([decision.cycle.in_years(k) for k in range(decision.cycles + 1)])
        self.graph = graph = Graph(len(self.times))
        self.differences: list[Difference] = []
        self.now = graph.known(TIME, self.times.reshape(-1, 1, 1, 1))
        self.forms: dict[str, Form] = {
            TIME: {None: self.now},
            TIME_IN_STATE: {None: graph.known(TIME_IN_STATE, self.times.reshape(1, -1, 1, 1))},
            **{state: {Share(i): graph.number(1)} for i, state in enumerate(decision.states)},
        }

    def define(self, name: str, expression: Expression) -> None:
        self.forms[name] = self.form(expression)

    def node(self, expression: Expression, option: int | None = None) -> Node:
        return self._whole(self.form(expression, option), expression, option)

    def by_state(self, expression: Expression, option: int | None) -> Form:
        """As its form, but what holds for the whole cohort is shared out among the states."""
        form = dict(self.form(expression, option))
        for share, node in form.items():
            if node.settles and share and share.entering:
                raise error(
                    "those who enter a state have spent no time in it",
                    expression.origin,
                    f"remove {TIME_IN_STATE}",
                )
        if None in form and self.decision.states and (form[None].settles or not form[None].of_cohort):
            everyone = form.pop(None)
            return self._sum(form, {Share(i): everyone for i in range(len(self.decision.states))})
        return form

    def form(self, expression: Expression, option: int | None = None) -> Form:
        """For every option, or for one."""
        graph = self.graph
        if not changes_with_time(expression, self.timed):
            return {None: self._constant(expression, option)}
        match expression:
            case Name():
                form = self.forms[expression.name]
                return (
                    form if option is None else {key: self._pick(node, option) for key, node in form.items()}
                )
            case Entering():
                return {Share(self.decision.states.index(expression.state), True): graph.number(1)}
            case Table():
                return self._table(expression, option)
            case FromModel() if expression.is_adjusted:
                return {None: self._adjusted(expression, option)}
            case FromModel(time=Expression() as time):
                curve = self.inputs.curves[expression]
                parts = (self._constant(part, option) for part in curve.parts)
                return {None: graph.apply(curve, self.node(time, option), *parts)}
        operands = [node for node in expression.operands if not isinstance(node, Text)]
        forms = [self.form(operand, option) for operand in operands]
        plain = [list(form) == [None] for form in forms]
        match expression:
            case Unary(operator="-"):
                return self._scaled(forms[0], np.multiply, graph.number(-1))
            case Binary(operator="+"):
                return self._sum(*forms)
            case Binary(operator="-") if not all(plain):
                return self._sum(forms[0], self._scaled(forms[1], np.multiply, graph.number(-1)))
            case Binary(operator="*" | "/") if plain[1]:
                return self._scaled(forms[0], OPERATIONS[expression.operator], forms[1][None])
            case Binary(operator="*") if plain[0]:
                return self._scaled(forms[1], np.multiply, forms[0][None])
        nodes = [self._whole(form, expression, option) for form in forms]
        node = graph.apply(self._function(expression), *nodes)
        if (
            isinstance(expression, Binary)
            and expression.operator == "-"
            and all(each.timed for each in nodes)
        ):
            self.differences.append(Difference(expression, node, nodes[0], nodes[1], option))
        return {None: node}

    def _adjusted(self, term: FromModel, option: int | None) -> Node:
        """A survival curve that wanes, or has a floor."""
        graph, curve, cycles = self.graph, self.inputs.curves[term], Cycles(float(self.times[1]))
        given = {name: self.node(value, option) for name, value in term.settings.items()}
        if any(node.of_cohort or node.settles for node in given.values()):
            raise error("a survival curve cannot depend on the states", term.origin, "use t for the time")
        parts = [self._constant(part, option) for part in curve.parts]

        def lost(parts: list[Node]) -> Node:
            ends = (self.now, graph.apply(cycles.end, self.now))
            return graph.apply(cycles.lost, *(graph.apply(curve, time, *parts) for time in ends))

        node = lost(parts[: curve.own])
        if "wanes" in given:
            other = lost([*parts[: len(curve.variables)], *parts[curve.own :]])
            wanes, gone = given["wanes"], given.get("gone", given["wanes"])
            if wanes.values is not None and gone.values is not None and (gone.values < wanes.values).any():
                raise error("the effect is gone before it starts to wane", term.origin, "give both in years")
            node = graph.apply(cycles.waned, self.now, node, other, wanes, gone)
        if "floor" in given:
            node = graph.apply(cycles.floored, node, given["floor"])
        return surviving(graph, node)

    def _function(self, expression: Expression) -> Callable[..., Array]:
        """From the values of its operands to its own."""
        if isinstance(expression, Lookup):
            return self.inputs.grid(expression)
        if isinstance(expression, Binary) and expression.operator in COMPARED:
            return COMPARED[expression.operator]
        if isinstance(expression, Binary | Call):
            return OPERATIONS[expression.operator if isinstance(expression, Binary) else expression.function]

        def function(*values: Array) -> Array:
            given = dict(zip(map(id, expression.operands), values, strict=True))
            return evaluate(expression, lambda node: given.get(id(node)))

        return function

    def _constant(self, expression: Expression, option: int | None) -> Node:
        count = len(self.decision.options)
        places = [option] if option is not None else range(count if self.varies(expression) else 1)
        rows = np.stack(np.broadcast_arrays(*(self.column(expression, place) for place in places)))
        # Options that agree can share one trace.
        rows = rows[:1] if (rows == rows[:1]).all() else rows
        return self.graph.known((expression, option), rows[None, None])

    def _table(self, table: Table, option: int | None) -> Form:
        entries, options = dict(table.entries), self.decision.options
        if option is not None:
            return self.form(entries[options[option]], option)
        forms = [self.form(entries[label], i) for i, label in enumerate(options)]
        zero = self.graph.number(0)
        return {
            key: self.graph.apply(_side_by_side, *(form.get(key, zero) for form in forms), options=len(forms))
            for key in dict.fromkeys(key for form in forms for key in form)
        }

    def _pick(self, node: Node, option: int) -> Node:
        if node.options == 1 and not node.of_cohort:
            return node
        return self.graph.apply(_picker(option), node, options=1)

    def _sum(self, left: Form, right: Form) -> Form:
        both = {key: self.graph.apply(np.add, left[key], right[key]) for key in left if key in right}
        return left | right | both

    def _scaled(self, form: Form, operation: Callable[..., Array], factor: Node) -> Form:
        one = self.graph.number(1)
        return {
            key: factor
            if node is one and operation is np.multiply
            else self.graph.apply(operation, node, factor)
            for key, node in form.items()
        }

    def _whole(self, form: Form, expression: Expression, option: int | None = None) -> Node:
        """The form's value, for an operation that is not linear in the shares."""
        terms = []
        for share, node in form.items():
            if share is not None:
                if node.settles:
                    hint = f"write a sum of states, each times its value, as in: ill * ({TIME_IN_STATE} < 1)"
                    raise error(
                        f"{TIME_IN_STATE} can only be part of a state's value", expression.origin, hint
                    )
                leaf = self.graph.share(share)
                node = self.graph.apply(
                    np.multiply, node, leaf if option is None else self._pick(leaf, option)
                )
            terms.append(node)
        return reduce(partial(self.graph.apply, np.add), terms)


def _side_by_side(*values: Array) -> Array:
    return np.concatenate(np.broadcast_arrays(*values), axis=-2)


@cache
def _picker(option: int) -> Callable[[Array], Array]:
    return lambda values: values[..., [option % values.shape[-2]], :]
