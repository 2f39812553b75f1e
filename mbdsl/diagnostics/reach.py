"""What can still be estimated when some arms are taken away."""

from collections.abc import Callable, Hashable

import numpy as np

from mbdsl.compiler.design import hidden
from mbdsl.compiler.lower import Lowered
from mbdsl.compiler.parameters import Parameter
from mbdsl.data.arithmetic import Array
from mbdsl.data.network import reached


class Reach:
    def __init__(self, lowered: Lowered, unknown: Callable[[Parameter, int], Hashable]) -> None:
        self.lowered, model = lowered, lowered.model.as_fitted()
        # Otherwise each node has an effect of its own, and only a chain of studies can link two.
        self.shaped = bool(lowered.effects.dosing or model.common or model.fix or model.sharing("d").by_class)
        if self.shaped or lowered.modifiers:
            self.matrix, keys = lowered.design.matrix(unknown)
            self.by_node = lowered.design.at_centres(self.matrix, keys)

    def _chained(self, kept: Array, pairs: Array) -> Array:
        """By studies that bound the difference both ways, which those with no events do not."""
        edges, piece = self.lowered.bounding_pairs, np.full(self.lowered.effects.nodes, -1)
        edges = np.unique(self.lowered.effects.node[edges[kept[edges].all(axis=1)]], axis=0)
        for node in np.unique(pairs[:, 0]).tolist():
            if piece[node] < 0:
                out, back = (next(reached(way.tolist(), [node])) for way in (edges, edges[:, ::-1]))
                piece[list(out & back)] = node
        return np.asarray(piece[pairs[:, 0]] == piece[pairs[:, 1]])

    def _seen(self, kept: Array, combinations: Array) -> Array:
        informative = np.isin(np.arange(len(kept)), self.lowered.bounding_pairs)
        return ~hidden(
            combinations, self.lowered.design.blind_spots(self.matrix, np.flatnonzero(kept & informative))
        )

    def linked(self, kept: Array, pairs: Array) -> Array:
        """Whether the `kept` arms can estimate the difference between each pair of nodes."""
        chained = self._chained(kept, pairs)
        if self.lowered.modifiers or (self.shaped and not chained.all()):
            return np.asarray(
                (chained | self.shaped) & self._seen(kept, np.diff(self.by_node[pairs], axis=1)[:, 0])
            )
        return chained

    def predictable(self, study: int) -> bool:
        """Whether the other studies can estimate all of one study's contrasts."""
        own = self.lowered.network.study == study
        nodes = self.lowered.effects.node[own]
        pairs = np.column_stack([np.full(len(nodes), nodes[0]), nodes])
        if not self.lowered.modifiers:
            return bool(self.linked(~own, pairs).all())
        return bool(
            (
                (self.shaped | self._chained(~own, pairs))
                & self._seen(~own, self.matrix[own] - self.matrix[own][0])
            ).all()
        )
