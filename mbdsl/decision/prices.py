"""The value of a quantity, such as a price, at which an option just meets a threshold."""

from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np

from mbdsl.analysis.rows import Row
from mbdsl.data.arithmetic import Array
from mbdsl.decision.economics import monte_carlo_error
from mbdsl.decision.inputs import Inputs
from mbdsl.decision.working import Working
from mbdsl.ir.decision import ECONOMIC, Decision, Solve
from mbdsl.ir.expression import Table, operand
from mbdsl.ir.problems import InputError, error

MOST_STEPS = 20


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


def solutions(decision: Decision, solve: Solve, inputs: Inputs, values: Mapping[str, Array]) -> Iterator[Row]:
    """At each threshold, the value at which the option's expected net benefit equals that of the best other.

    Every value is tried on the same draws, so the secant method finds it in one step if it enters linearly.
    """
    stated, place = stated_value(decision, solve, values), decision.options.index(solve.option)
    shape = inputs.size, len(decision.options)

    @cache
    def outcomes(value: float) -> list[Array]:
        found = values
        if value != stated:
            found = Working(
                _with_value(decision, solve, value, values[solve.quantity].shape[1] > 1), inputs
            ).values
        return [np.broadcast_to(found[name], shape) for name in ECONOMIC]

    for threshold in decision.thresholds:

        def leads(value: float, threshold: float = threshold) -> Array:
            """(draws, options): the option's net benefit less that of each, and infinite for its own."""
            costs, benefits = outcomes(value)
            net = threshold * benefits - costs
            return np.where(np.arange(shape[1]) == place, np.inf, net[:, [place]] - net)

        row: Row = {
            "quantity": solve.quantity,
            "option": solve.option,
            "threshold": threshold,
            "stated": stated,
        }
        row |= {"value": None, "mcse": None, "versus": None}
        before, value = stated, 0.9 * stated if stated else 0.01
        size = float(np.abs(outcomes(stated)[0]).mean() + threshold * np.abs(outcomes(stated)[1]).mean())
        for _ in range(MOST_STEPS):
            try:
                now = leads(value)
            except InputError:
                # The step went to a value that the model cannot take.
                value = (before + value) / 2
                continue
            rival = int(now.mean(axis=0).argmin())
            lead = float(now[:, rival].mean())
            rise = lead - float(leads(before)[:, rival].mean())
            if not abs(rise) > 1e-13 * size:
                break
            slope = rise / (value - before)
            if abs(lead) <= 1e-9 * size:
                noise = monte_carlo_error(now[:, rival]) / abs(slope)
                row |= {"value": value, "mcse": noise, "versus": decision.options[rival]}
                break
            before, value = value, value - lead / slope
        yield row
