"""Cost and benefit in parts: by the state in which they are gathered, and by the names that they add up."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import OPERATIONS, Array
from mbdsl.decision.cohort import ByState, boundary_weights
from mbdsl.decision.working import Working
from mbdsl.ir.decision import ECONOMIC, Decision
from mbdsl.ir.expression import Binary, Expression, Name, Table, Unary
from mbdsl.ir.terms import Total

OTHER, NO_STATE = "(other)", "(no state)"


class Part(NamedTuple):
    quantity: str  # cost, benefit, or the undiscounted years in a state
    by: str  # state or part
    label: str
    means: Array  # for each option


class Summand(NamedTuple):
    label: str
    sign: int
    value: Expression


def _summands(node: Expression, names: list[str], sign: int = 1) -> Iterator[Summand]:
    match node:
        case Binary(operator="+" | "-"):
            yield from _summands(node.left, names, sign)
            yield from _summands(node.right, names, sign if node.operator == "+" else -sign)
        case Unary(operator="-"):
            yield from _summands(node.operand, names, -sign)
        case Total():
            for inner in _summands(node.value, names, sign):
                yield inner._replace(value=node.replace(value=inner.value))
        case _:
            yield Summand(node.name if isinstance(node, Name) and node.name in names else OTHER, sign, node)


def named_parts(decision: Decision) -> dict[str, list[Summand]]:
    """Of cost and of benefit, if it is a sum with a named quantity among its terms."""
    parts = {}
    for name in ECONOMIC if decision.economic else ():
        summands = list(_summands(decision[name].value, decision.names))
        if len({summand.label for summand in summands}) > 1:
            parts[name] = sorted(summands, key=lambda summand: summand.label == OTHER)
    return parts


def breakdown(working: Working, summands: dict[str, list[Summand]]) -> Iterator[Part]:
    decision, cohort = working.decision, working.cohort
    options = range(len(decision.options))
    for name, terms in summands.items():
        means: dict[str, Array] = {}
        for label, sign, value in terms:
            means[label] = means.get(label, 0) + sign * np.array(
                [working.column(value, i).mean() for i in options]
            )
        yield from (Part(name, "part", label, values) for label, values in means.items())
    if not (cohort and decision.states):
        return
    years = cohort.length * boundary_weights(cohort.cycles, decision.count) @ cohort.trace.transpose(1, 0, 2)
    for state, values in zip(decision.states, years, strict=True):
        yield Part("years", "state", state, np.broadcast_to(values, len(options)))
    found: dict[str, list[dict[int | None, float]]] = {name: [] for name in ECONOMIC if decision.economic}
    for i in options if found else ():
        split = _Split(working, i)
        for name, rows in found.items():
            rows.append({state: float(part.mean()) for state, part in split.of(Name(name=name)).items()})
    for name, rows in found.items():
        if any(state is not None for row in rows for state in row):
            for place, label in (*enumerate(decision.states), (None, NO_STATE)):
                values = np.array([row.get(place, 0.0) for row in rows])
                if place is not None or values.any():
                    yield Part(name, "state", label, values)


class _Split:
    """Follows each total's parts through sums and multiples, for one option."""

    def __init__(self, working: Working, option: int) -> None:
        self.working, self.option = working, option
        self.named: dict[str, ByState] = {}
        for quantity in working.decision.in_order():
            if quantity.name in working.values and not quantity.uncertain:
                self.named[quantity.name] = self.of(quantity.value)

    def of(self, node: Expression) -> ByState:
        match node:
            case Name() if node.name in self.named:
                return self.named[node.name]
            case Total():
                return self.working.by_state(node, self.option)
            case Table():
                return self.of(self.working.entry(node, self.option))
            case Unary(operator="-"):
                return {state: -part for state, part in self.of(node.operand).items()}
            case Binary(operator="+" | "-" | "*" | "/"):
                left, right, operation = self.of(node.left), self.of(node.right), OPERATIONS[node.operator]
                if node.operator in "+-":
                    return {key: operation(left.get(key, 0), right.get(key, 0)) for key in left | right}
                if list(right) == [None]:
                    return {state: operation(part, right[None]) for state, part in left.items()}
                if list(left) == [None] and node.operator == "*":
                    return {state: left[None] * part for state, part in right.items()}
        return {None: self.working.column(node, self.option)}
