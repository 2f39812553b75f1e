"""The value of a quantity, such as a price, at which an option just meets a threshold."""

from collections.abc import Iterator, Mapping

import numpy as np

from mbdsl.analysis.rows import Row
from mbdsl.data.arithmetic import Array
from mbdsl.decision.economics import batch_means, batches, monte_carlo_error
from mbdsl.decision.working import Working
from mbdsl.ir.decision import ECONOMIC, Decision, Solve
from mbdsl.ir.dependence import TRACE
from mbdsl.ir.expression import Binary, Expression, Name, Table, Unary, operand
from mbdsl.ir.problems import InputError, error
from mbdsl.ir.terms import Entering, Total

MOST_STEPS = 30


def stated_value(decision: Decision, solve: Solve, values: Mapping[str, Array]) -> float:
    draws = values[solve.quantity]
    column = draws[:, decision.options.index(solve.option) % draws.shape[1]]
    if np.ptp(column):
        cause = f"{solve.quantity} is uncertain, so it has no one value to solve for"
        raise error(cause, solve.origin.of("quantity"), "give the price a line of its own, as a number")
    return float(column[0])


def _with_value(decision: Decision, solve: Solve, value: float, by_option: bool) -> Decision:
    """If the options differ in the quantity, the others keep theirs."""
    old, new = decision[solve.quantity], operand(value)
    if by_option:
        entries = (
            dict(old.value.entries)
            if isinstance(old.value, Table)
            else dict.fromkeys(decision.options, old.value)
        )
        new = Table(entries=tuple((entries | {solve.option: new}).items()))
    return decision.replace(
        quantities=[old.replace(value=new) if q is old else q for q in decision.quantities]
    )


def _degree(node: Expression, degrees: Mapping[str, int]) -> int:
    """0 if it does not depend on the quantity that is solved for, 1 if it is linear in it, and else 2."""
    if isinstance(node, Name | Entering):
        return degrees.get(node.name if isinstance(node, Name) else TRACE, 0)
    parts = [_degree(operand, degrees) for operand in node.operands]
    match node:
        case Total():
            return min(parts[0] + 2 * sum(parts[1:]) + degrees.get(TRACE, 0), 2)
        case Table() | Unary(operator="-") | Binary(operator="+" | "-"):
            return max(parts)
        case Binary(operator="*"):
            return min(sum(parts), 2)
        case Binary(operator="/") if not parts[1]:
            return parts[0]
    return 2 if any(parts) else 0


def _degrees(decision: Decision, name: str) -> dict[str, int]:
    """Of each quantity and state."""
    degrees = {name: 1}
    # The states wait for the transitions, so a second pass carries their degree on.
    for _ in range(2):
        for quantity in (quantity for quantity in decision.in_order() if quantity.name != name):
            degrees |= dict.fromkeys(quantity.names, _degree(quantity.value, degrees))
        if any(_degree(root, degrees) for root in decision.movements):
            degrees |= dict.fromkeys((TRACE, *decision.states), 2)
    return degrees


class _Search:
    """Every value is tried on the same draws, so expected net benefit is a smooth function of it."""

    def __init__(self, working: Working, solve: Solve) -> None:
        decision, values, degrees = (
            working.decision,
            working.values,
            _degrees(working.decision, solve.quantity),
        )
        self.decision, self.solve, self.inputs = decision, solve, working.inputs
        self.stated, self.place = stated_value(decision, solve, values), decision.options.index(solve.option)
        self.by_option = values[solve.quantity].shape[1] > 1
        self.tried = {self.stated: self._outcomes(values)}
        self.linear = all(degrees[name] < 2 for name in ECONOMIC)
        self.unchanged = {key: parts for key, parts in working.totals.items() if not _degree(key[0], degrees)}

    def _outcomes(self, values: Mapping[str, Array]) -> list[Array]:
        shape = self.inputs.size, len(self.decision.options)
        return [batch_means(np.broadcast_to(values[name], shape)) for name in ECONOMIC]

    def leads(self, value: float, threshold: float) -> Array:
        """(batches, options): the option's net benefit less that of each, and infinite for its own."""
        if value not in self.tried and self.linear and len(self.tried) > 1:
            (first, at_first), (second, at_second), *_ = self.tried.items()
            way = (value - first) / (second - first)
            self.tried[value] = [a + way * (b - a) for a, b in zip(at_first, at_second, strict=True)]
        elif value not in self.tried:
            changed = _with_value(self.decision, self.solve, value, self.by_option)
            self.tried[value] = self._outcomes(Working(changed, self.inputs, totals=self.unchanged).values)
        costs, benefits = self.tried[value]
        net = threshold * benefits - costs
        return np.where(np.arange(net.shape[1]) == self.place, np.inf, net[:, [self.place]] - net)

    def mean_leads(self, value: float, threshold: float) -> Array:
        return np.asarray(
            np.diff(batches(self.inputs.size), append=self.inputs.size)
            @ self.leads(value, threshold)
            / self.inputs.size
        )

    def at(self, threshold: float) -> Row:
        """By the secant method, which needs one step if the value enters linearly."""
        costs, benefits = self.tried[self.stated]
        size = float(np.abs(costs).mean() + threshold * np.abs(benefits).mean())
        before, value = self.stated, 0.9 * self.stated if self.stated else 0.01
        for step in range(MOST_STEPS):
            try:
                now, earlier = self.mean_leads(value, threshold), self.mean_leads(before, threshold)
            except InputError:
                # The step went to a value that the model cannot take.
                value = (before + value) / 2
                continue
            # An option that has the same price stays as far behind at any value, so it is never the tie.
            moves = ~np.isclose(now, earlier, rtol=0, atol=1e-13 * size)
            if not moves.any() or (now[~moves] < -1e-9 * size).any():
                break
            rival = int(np.where(moves, now, np.inf).argmin())
            lead, rise = float(now[rival]), float(now[rival] - earlier[rival])
            slope = rise / (value - before)
            if abs(lead) <= 1e-9 * size:
                noise = monte_carlo_error(self.leads(value, threshold)[:, rival]) / abs(slope)
                return {"value": value, "mcse": noise, "versus": self.decision.options[rival]}
            last = earlier[moves].min()
            if step and lead * last < 0 and abs(lead) > 10 * abs(last):
                # It overshot on a steep curve.
                value = (before + value) / 2
            else:
                before, value = value, value - lead / slope
        return {"value": None, "mcse": None, "versus": None}


def solutions(working: Working, solve: Solve) -> Iterator[Row]:
    """At each threshold, the value at which the option's expected net benefit equals that of the best
    other."""
    search = _Search(working, solve)
    for threshold in working.decision.thresholds:
        asked = {"quantity": solve.quantity, "option": solve.option, "threshold": threshold}
        yield asked | {"stated": search.stated} | search.at(threshold)
