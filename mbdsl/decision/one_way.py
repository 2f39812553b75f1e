"""The deterministic base case, and what each source of uncertainty does to it while the others stay put."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.decision.inputs import Evaluate, Inputs, question
from mbdsl.decision.working import Working
from mbdsl.ir.decision import ECONOMIC, Decision, Quantity
from mbdsl.ir.dependence import DRAWN, reached
from mbdsl.ir.expression import Expression, FromModel
from mbdsl.ir.terms import FileDraws

LIMITS = (0.025, 0.975)
# The values of a model, or of a joint distribution, are correlated. So they have no limits to be set to one
# by one, and some of their draws are used instead.
MOST_DRAWS, LEAST_DRAWS, IN_ALL = 1000, 250, 4000


class Swing(NamedTuple):
    """One source's rows of costs and benefits, each (rows, options)."""

    source: str
    limits: tuple[float, ...]  # the two values of a single input; none if the rows are draws of several
    costs: Array
    benefits: Array


class OneWay(NamedTuple):
    cost: Array  # of each option, in the base case
    benefit: Array
    swings: tuple[Swing, ...]


class Varied(NamedTuple):
    source: str
    rows: slice
    values: dict[object, Array]  # by (the name of an input, its option or ""), or as in `Inputs.answers`
    limits: tuple[float, ...] = ()


class _Chosen:
    """The first row is the base case. In each later one, a single source departs from it."""

    def __init__(self, inputs: Inputs, varied: list[Varied]) -> None:
        self.inputs, self.size = inputs, varied[-1].rows.stop if varied else 1
        self.changes = {key: (each.rows, values) for each in varied for key, values in each.values.items()}

    def _with_changes(self, key: object, centre: Array) -> Array:
        column = np.broadcast_to(centre, self.size).copy()
        if key in self.changes:
            rows, values = self.changes[key]
            column[rows] = values
        return column

    def answer(self, node: FromModel, treatment: str) -> Array:
        return self._with_changes((question(node), treatment), self.inputs.answer(node, treatment).mean())

    def draw(self, quantity: Quantity, node: Expression, option: str, evaluate: Evaluate) -> Array:
        centres = self.inputs.centre(quantity, node, evaluate).T
        return np.column_stack(
            [
                self._with_changes((name, option), centre)
                for name, centre in zip(quantity.names, centres, strict=True)
            ]
        )


def _sources(
    decision: Decision, inputs: Inputs, values: Mapping[str, Array]
) -> Iterator[tuple[str, dict[object, Array]]]:
    """Each with its draws. The entries of a table are separate sources, as they are independent. But all
    that is read from one file of draws is joint."""
    files: dict[object, tuple[dict[str, None], dict[object, Array]]] = {}
    for quantity in (quantity for quantity in decision.quantities if quantity.uncertain):
        label = ", ".join(quantity.names)
        options = decision.options if values[quantity.name].shape[1] > 1 else ("",)
        for i, option in enumerate(options):
            draws: dict[object, Array] = {(name, option): values[name][:, i] for name in quantity.names}
            nodes = (node for node, _ in reached(quantity.value, (decision.options[i],)))
            drawn = next((node for node in nodes if isinstance(node, DRAWN)), None)
            if isinstance(drawn, FileDraws):
                labels, columns = files.setdefault(drawn.file, ({}, {}))
                labels[f"{label} for {option}" if option else label] = None
                columns.update(draws)
            elif drawn is not None:
                yield f"{label} for {option}" if option else label, draws
    for labels, columns in files.values():
        yield ", ".join(labels), columns
    for model in decision.models:
        yield f"model {model}", {key: draws for key, draws in inputs.answers.items() if key[0].model == model}


def one_way(decision: Decision, inputs: Inputs, values: Mapping[str, Array]) -> OneWay:
    """`values` are the draws of each quantity."""
    sources = [
        (name, {k: v for k, v in draws.items() if np.ptp(v)})
        for name, draws in _sources(decision, inputs, values)
    ]
    joint = sum(len(draws) > 1 for _, draws in sources)
    count = min(max(IN_ALL // max(joint, 1), LEAST_DRAWS), MOST_DRAWS)
    varied: list[Varied] = []
    for name, draws in ((name, draws) for name, draws in sources if draws):
        start = varied[-1].rows.stop if varied else 1
        if len(draws) == 1:
            ((key, column),) = draws.items()
            limits = np.quantile(column, LIMITS)
            varied.append(Varied(name, slice(start, start + 2), {key: limits}, tuple(limits.tolist())))
        else:
            rows = np.arange(count) * inputs.size // count
            varied.append(
                Varied(name, slice(start, start + count), {key: v[rows] for key, v in draws.items()})
            )
    if varied and varied[-1].rows.stop > 2 * inputs.size:
        varied = []  # With thousands of sources, this would take far longer than all the rest.
    chosen = _Chosen(inputs, varied)
    found = Working(decision, inputs, chosen).values
    costs, benefits = (
        np.broadcast_to(found[name], (chosen.size, len(decision.options))) for name in ECONOMIC
    )
    swings = (Swing(each.source, each.limits, costs[each.rows], benefits[each.rows]) for each in varied)
    return OneWay(costs[0], benefits[0], tuple(swings))
