"""How the arms' mean effects depend on the unknowns, and so what the trials' design can identify."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mbdsl.compiler.effects import Effects
from mbdsl.compiler.parameters import Parameter
from mbdsl.compiler.regression import Modifier
from mbdsl.data.arithmetic import Array
from mbdsl.data.network import Network

STEP, TOLERANCE = 1e-5, 1e-7
ROWS_AT_ONCE = 2000


class Entries(NamedTuple):
    """The derivatives of some rows' mean effects by elements of one parameter."""

    parameter: Parameter
    row: Array
    element: Array
    slope: Array


@dataclass(frozen=True)
class Design:
    """A row is a node or, if there are modifiers, an arm."""

    network: Network
    effects: Effects
    modifiers: Sequence[Modifier] = ()
    around: Mapping[str, Array] = field(default_factory=dict)  # by symbol, in place of the priors' middle

    @property
    def row(self) -> Array:
        """Of each arm."""
        return np.arange(len(self.network.study)) if self.modifiers else self.effects.node

    @property
    def rows(self) -> int:
        return len(self.network.study) if self.modifiers else self.effects.nodes

    @cached_property
    def entries(self) -> list[Entries]:
        found = [self._by_arm(entries) if self.modifiers else entries for entries in self._by_node()]
        for modifier in self.modifiers:
            arms = np.flatnonzero(modifier.index < len(modifier.parameter.elements))
            x = modifier.x[self.network.study[arms]]
            found.append(Entries(modifier.parameter, arms, modifier.index[arms], x))
        return found

    def _by_node(self) -> Iterator[Entries]:
        """Near the priors' middle, but not at it: there a linear parameter is 0, and hides the others."""
        rng, quantities = np.random.default_rng(0), self.effects.quantities
        point = {}
        for name, quantity in quantities.items():
            free = self.around.get(p.symbol, p.typical) if (p := quantity.parameter) else np.zeros(0)
            spread = quantity.parameter.spread / 10 if quantity.parameter else 1
            nearby = np.where(free, free, spread) * rng.uniform(0.7, 1.4, len(free))
            point[name] = np.append(nearby, quantity.constants)
        for term in self.effects.terms:
            for name, index in term.index.items():
                if parameter := quantities[name].parameter:
                    up, down = (term.value(point | {name: point[name] * (1 + h)}) for h in (STEP, -STEP))
                    rows = index < len(parameter.elements)
                    slope = np.nan_to_num(up - down)[rows] / (2 * STEP * point[name][index[rows]])
                    yield Entries(parameter, term.node[rows], index[rows], slope)

    def _by_arm(self, entries: Entries) -> Entries:
        arms = [self._arms_of[node] for node in entries.row]
        counts = list(map(len, arms))
        return Entries(entries.parameter, np.concatenate(arms), *(np.repeat(a, counts) for a in entries[2:]))

    @cached_property
    def _arms_of(self) -> list[Array]:
        counts = np.bincount(self.effects.node, minlength=self.effects.nodes)
        return np.split(np.argsort(self.effects.node), np.cumsum(counts)[:-1])

    def matrix(self, unknown: Callable[[Parameter, int], Hashable]) -> tuple[Array, list[Hashable]]:
        """(rows, unknowns), with columns of like size. `unknown` names an element's column; None drops it."""
        columns: dict[Hashable, Array] = {}
        for parameter, row, element, slope in self.entries:
            for i in np.unique(element).tolist():
                if (key := unknown(parameter, i)) is not None:
                    np.add.at(
                        columns.setdefault(key, np.zeros(self.rows)), row[element == i], slope[element == i]
                    )
        matrix = np.transpose(np.reshape([*columns.values()], (-1, self.rows)))
        return matrix / np.maximum(np.abs(matrix).max(axis=0), 1e-300), list(columns)

    def at_centres(self, matrix: Array, keys: list[Hashable]) -> Array:
        """(nodes, unknowns). There a node's effect is that of any of its arms, without the slopes."""
        slopes = {
            key for m in self.modifiers for p in (m.parameter, *(m.parameter.pool or ())) for key in p.keys
        }
        _, arms = np.unique(self.effects.node, return_index=True)
        return matrix[arms] * [key not in slopes for key in keys] if self.modifiers else matrix

    def blind_spots(self, matrix: Array, arms: Array | None = None) -> Array:
        """(directions, unknowns): the changes that alter no contrast between a study's arms, or those
        given."""
        network = self.network
        arms = np.arange(len(network.study)) if arms is None else arms
        first = arms[np.searchsorted(network.study[arms], network.study[arms])]
        pairs = np.unique(self.row[np.column_stack([first, arms])], axis=0)
        triangle = np.zeros((matrix.shape[1],) * 2)
        if not triangle.size:
            return triangle
        for start in range(0, len(pairs), ROWS_AT_ONCE):
            a, b = pairs[start : start + ROWS_AT_ONCE].T
            triangle = np.asarray(np.linalg.qr(np.vstack([triangle, matrix[b] - matrix[a]]), mode="r"))
        _, sizes, directions = np.linalg.svd(triangle)
        return directions[sizes < TOLERANCE]


def own(parameter: Parameter, element: int) -> Hashable:
    """Only the elements that no class holds."""
    return None if parameter.pool else parameter.keys[element]


def each(parameter: Parameter, element: int) -> Hashable:
    return parameter.keys[element]


def pooled(parameter: Parameter, element: int) -> Hashable:
    """Exchangeable elements count as their class's mean."""
    return parameter.pool[0].keys[parameter.classes[element]] if parameter.pool else parameter.keys[element]


def hidden(combinations: Array, blind_spots: Array) -> Array:
    """Whether each linear combination of the unknowns is beyond the reach of the data."""
    return np.asarray(np.linalg.norm(combinations @ blind_spots.T, axis=-1) > 1e-4)
