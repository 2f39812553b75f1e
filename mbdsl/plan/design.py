"""How the arms' mean effects depend on the unknowns, and so what the trials' design can identify."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan.plan import Plan
from mbdsl.plan.predictors import Modifier
from mbdsl.plan.priors import Parent
from mbdsl.plan.variables import Draws, Variable

STEP, TOLERANCE = 1e-5, 1e-7
HIDDEN = 1e-4  # how far a combination of the unknowns must move with a change that the data cannot show
ROWS_AT_ONCE = 2000
# Which unknown an element of a variable counts as. None leaves it out.
Counting = Callable[[Variable, int], Parent | None]


class Entries(NamedTuple):
    """The derivatives of some rows' mean effects by elements of one variable."""

    variable: Variable
    row: Array
    element: Array
    slope: Array


@dataclass(frozen=True)
class Design:
    """Of the plan's `level`. A row is a node or, if there are modifiers, an arm."""

    plan: Plan
    around: Draws = field(default_factory=dict)  # one draw, in place of the typical values

    @property
    def row(self) -> Array:
        """Of each arm."""
        level = self.plan.level
        return np.arange(len(self.plan.trials.study)) if level.modifiers else level.effects.node

    @property
    def rows(self) -> int:
        level = self.plan.level
        arms = len(self.plan.trials.study)
        return arms * (1 + len(self._of_patients)) if level.modifiers else level.effects.nodes

    @property
    def _of_patients(self) -> list[Modifier]:
        """Each has a further row for each arm, which is its slope among that arm's patients."""
        return [modifier for modifier in self.plan.level.modifiers if modifier.covariate.of_patients]

    @cached_property
    def entries(self) -> list[Entries]:
        plan, modifiers = self.plan, self.plan.level.modifiers
        entries = [self._by_arm(by_node) if modifiers else by_node for by_node in self._by_node()]
        for modifier in modifiers:
            column, arms = np.nonzero(modifier.columns < modifier.slope.size)
            x = modifier.covariate.centred[plan.trials.study[arms]]
            entries.append(Entries(plan.variable[modifier.symbol], arms, modifier.columns[column, arms], x))
            if modifier in self._of_patients:
                rows = arms + len(plan.trials.study) * (1 + self._of_patients.index(modifier))
                entries.append(
                    entries[-1]._replace(
                        row=rows, slope=np.full(len(rows), np.ptp(modifier.covariate.limits))
                    )
                )
        return entries

    def _by_node(self) -> Iterator[Entries]:
        """Near the typical values, but not at them: there a linear variable is 0, and hides the others."""
        plan, effects, rng = self.plan, self.plan.level.effects, np.random.default_rng(0)
        nearby = {}
        for symbol in effects.symbols:
            values = self.around.get(symbol, plan.typical[symbol])
            values = np.where(values, values, plan.variable[symbol].spread / 10)
            nearby[symbol] = values * rng.uniform(0.7, 1.4, values.shape)
        point = {name: source.values(nearby)[0] for name, source in effects.sources.items()}
        for term in effects.terms:
            for name, index in term.index.items():
                source = effects.sources[name]
                if source.symbol:
                    up, down = (term.value(point | {name: point[name] * (1 + h)}) for h in (STEP, -STEP))
                    free = index < source.size
                    slope = np.nan_to_num(up - down)[free] / (2 * STEP * point[name][index[free]])
                    yield Entries(plan.variable[source.symbol], term.node[free], index[free], slope)

    def _by_arm(self, entries: Entries) -> Entries:
        arms = [self._arms_of[node] for node in entries.row]
        counts = list(map(len, arms))
        element, slope = np.repeat(entries.element, counts), np.repeat(entries.slope, counts)
        return Entries(entries.variable, np.concatenate([np.zeros(0, int), *arms]), element, slope)

    @cached_property
    def _arms_of(self) -> list[Array]:
        effects = self.plan.level.effects
        counts = np.bincount(effects.node, minlength=effects.nodes)
        return np.split(np.argsort(effects.node), np.cumsum(counts)[:-1])

    def matrix(self, counting: Counting) -> tuple[Array, list[Parent]]:
        """(rows, unknowns), with columns of like size, and the unknown of each column."""
        columns: dict[Parent, Array] = {}
        for variable, row, element, slope in self.entries:
            for i in np.unique(element).tolist():
                if unknown := counting(variable, i):
                    column = columns.setdefault(unknown, np.zeros(self.rows))
                    np.add.at(column, row[element == i], slope[element == i])
        matrix = np.transpose(np.reshape([*columns.values()], (-1, self.rows)))
        return matrix / np.maximum(np.abs(matrix).max(axis=0), 1e-300), list(columns)

    def at_centres(self, matrix: Array, unknowns: list[Parent]) -> Array:
        """(nodes, unknowns). There a node's effect is that of any of its arms, without the slopes."""
        level = self.plan.level
        if not level.modifiers:
            return matrix
        slopes = [self.plan.variable[modifier.symbol] for modifier in level.modifiers]
        symbols = {symbol for slope in slopes for symbol in (slope.symbol, *(slope.exchangeable or ()))}
        _, arms = np.unique(level.effects.node, return_index=True)
        return np.where([unknown.symbol in symbols for unknown in unknowns], 0, matrix[arms])

    def blind_spots(self, matrix: Array, arms: Array | None = None) -> Array:
        """(directions, unknowns): the changes that alter nothing that these arms, or all, can show."""
        study = self.plan.trials.study
        arms = np.arange(len(study)) if arms is None else arms
        first = arms[np.searchsorted(study[arms], study[arms])]
        pairs = np.unique(self.row[np.column_stack([first, arms])], axis=0)
        # The prognostic slope is the same in every study, so any two arms of patient rows show a difference.
        for turn, modifier in enumerate(self._of_patients, 1):
            rows = turn * len(study) + arms[np.asarray(modifier.covariate.seen)[study[arms]]]
            pairs = np.vstack([pairs, np.column_stack([rows[:-1], rows[1:]])])
        triangle = np.zeros((matrix.shape[1],) * 2)
        if not triangle.size:
            return triangle
        for start in range(0, len(pairs), ROWS_AT_ONCE):
            a, b = pairs[start : start + ROWS_AT_ONCE].T
            shown = matrix[b] if self.plan.absolute else matrix[b] - matrix[a]
            triangle = np.asarray(np.linalg.qr(np.vstack([triangle, shown]), mode="r"))
        return blind_directions(triangle)


def blind_directions(shown: Array) -> Array:
    """(directions, unknowns): the changes that alter none of some linear combinations."""
    _, sizes, directions = np.linalg.svd(
        np.vstack([shown, np.zeros((shown.shape[1],) * 2)]), full_matrices=False
    )
    return np.asarray(directions[sizes < TOLERANCE])


def unpooled(variable: Variable, element: int) -> Parent | None:
    """Only the elements that no class holds."""
    return None if variable.exchangeable else Parent(variable.symbol, element)


def each(variable: Variable, element: int) -> Parent:
    return Parent(variable.symbol, element)


def pooled(variable: Variable, element: int) -> Parent:
    """An exchangeable element counts as its class's mean."""
    return variable.priors[element].parents[0] if variable.exchangeable else Parent(variable.symbol, element)


def hidden(combinations: Array, blind_spots: Array) -> Array:
    """Whether each linear combination of the unknowns is beyond the reach of the data."""
    return np.asarray(np.linalg.norm(combinations @ blind_spots.T, axis=-1) > HIDDEN)
