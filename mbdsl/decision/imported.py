"""Draws of cost and benefit that another program made, as an evaluated decision."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.decision.economics import BATCHES
from mbdsl.decision.evaluation import Evaluation
from mbdsl.decision.faults import HUGE
from mbdsl.decision.outline import Line, Outline
from mbdsl.ir.decision import ECONOMIC, Decision
from mbdsl.ir.problems import counted, error, listing


def _numbers(name: str, given: Any) -> Array:
    """(draws, columns)"""
    try:
        values = np.array(given, float)
    except (TypeError, ValueError):
        hint = "give a table of numbers alone, with a row for each draw"
        raise error(f"{name} holds something that is not a number", hint=hint) from None
    if values.ndim not in (1, 2) or not values.size:
        raise error(f"{name} must have a row for each draw, and one or more columns")
    values = values.reshape(len(values), -1)
    if (bad := ~(np.abs(values) < HUGE).all(axis=1)).any():
        cause = (
            f"{name} is missing or not finite in {counted(int(bad.sum()), 'draw')}, first in row "
            f"{bad.argmax() + 1}"
        )
        raise error(cause, hint="find out why, or leave those draws out of every table")
    return values


def _by_name(given: Any) -> dict[str, Any] | None:
    """The columns of a DataFrame or a mapping."""
    if not (isinstance(given, Mapping) or hasattr(given, "columns")):
        return None
    pairs = [(str(name), column) for name, column in given.items()]
    if len(dict(pairs)) < len(pairs):
        raise error("two columns have the same name", hint="give each its own")
    return dict(pairs)


def _outcome(name: str, given: Any, options: Sequence[str]) -> Array:
    if (columns := _by_name(given)) is None:
        values = _numbers(name, given)
        if values.shape[1] != len(options):
            cause = f"{name} has {counted(values.shape[1], 'column')}, for {counted(len(options), 'option')}"
            raise error(cause, hint="give a row for each draw, and a column for each option")
        return values
    if lacking := [option for option in options if option not in columns]:
        raise error(
            f"{name} has no column for {listing(lacking)}", hint=f"its columns are {listing(columns)}"
        )
    return _numbers(name, [_numbers(name, columns[option])[:, 0] for option in options]).T


def imported(
    cost: Any, benefit: Any, inputs: Any, options: Sequence[str] | None, stated: dict[str, Any]
) -> Evaluation:
    """`stated` holds other fields of a `Decision`."""
    if options is None:
        options = list({**(_by_name(cost) or {}), **(_by_name(benefit) or {})})
    if not len(options):
        raise error(
            "the options have no names", hint='give options=["usual", "new"], or tables with named columns'
        )
    fields: dict[str, Any] = {**stated, "options": tuple(options), "quantities": dict.fromkeys(ECONOMIC, 0)}
    decision = Decision(**fields)
    sources = {} if inputs is None else _by_name(inputs)
    if sources is None:
        raise error(
            "the inputs have no names", hint="give a DataFrame, or a mapping from each name to its draws"
        )
    tables = [each for each in (cost, benefit, inputs, *sources.values()) if hasattr(each, "iloc")]
    if any(len(each) == len(tables[0]) and not each.index.equals(tables[0].index) for each in tables):
        hint = "sort them alike, or reset each index if the rows do match"
        raise error("the tables have different indexes, so their rows may not be the same draws", hint=hint)
    values = {
        name: _outcome(name, given, decision.options)
        for name, given in zip(ECONOMIC, (cost, benefit), strict=True)
    }
    lines, size = [Line(name, False, False, name) for name in ECONOMIC], len(values["cost"])
    for source, given in sources.items():
        columns = _numbers(source, given).T
        names = (
            [source]
            if len(columns) == 1
            else [f"{source}[{i}]" for i in _by_name(given) or range(1, len(columns) + 1)]
        )
        for name, column in zip(names, columns, strict=True):
            if name in values:
                raise error(f"the input '{name}' has the name of another column", hint="rename it")
            values[name] = column[:, None]
            lines.append(Line(name, True, False, source))
    for name, draws in values.items():
        if len(draws) != size:
            raise error(
                f"{name} has {counted(len(draws), 'draw')}, but cost has {size:,}",
                hint="give joint draws, row by row",
            )
    if size < BATCHES:
        raise error(
            f"there are only {counted(size, 'draw')}",
            hint=f"give at least {BATCHES}, and preferably thousands",
        )
    # Successive rows are used as batches and folds, which rows that were sorted in a spreadsheet would spoil.
    order = np.random.default_rng(0).permutation(size)
    values = {name: draws[order] for name, draws in values.items()}
    patients = decision.population.discounted(decision.discount or 0) if decision.population else None
    outline = Outline(
        decision.name,
        decision.options,
        decision.thresholds,
        True,
        tuple(lines),
        (),
        (),
        (),
        patients=patients,
        imported=True,
    )
    return Evaluation(outline, size, 0, values, {}, {})
