"""What can still be estimated when some arms are taken away."""

from collections.abc import Callable, Hashable

import numpy as np

from mbdsl.compiler.design import Design, hidden
from mbdsl.compiler.lower import Lowered
from mbdsl.compiler.parameters import Parameter
from mbdsl.data.arithmetic import Array
from mbdsl.data.network import reached


class Reach:
    def __init__(self, lowered: Lowered, unknown: Callable[[Parameter, int], Hashable]) -> None:
        self.lowered, self.design = lowered, Design(lowered.network, lowered.effects)
        model = lowered.model.as_fitted()
        # Otherwise each node has an effect of its own, and only a chain of studies can link two.
        shaped = lowered.effects.dosing or model.common or model.fix or model.sharing("d").by_class
        self.matrix = self.design.matrix(unknown)[0] if shaped else None

    def linked(self, kept: Array, pairs: Array) -> Array:
        """Whether the `kept` arms can estimate the difference between each pair of nodes."""
        network, effects = self.lowered.network, self.lowered.effects
        arms = np.flatnonzero(kept)
        first = arms[np.searchsorted(network.study[arms], network.study[arms])]
        edges = np.unique(effects.node[np.column_stack([first, arms])], axis=0).tolist()
        piece = np.zeros(effects.nodes, int)
        for i, nodes in enumerate(reached([*edges, *(edge[::-1] for edge in edges)], range(effects.nodes))):
            piece[list(nodes)] = i
        found = piece[pairs[:, 0]] == piece[pairs[:, 1]]
        if self.matrix is not None and not found.all():
            differences = self.matrix[pairs[:, 1]] - self.matrix[pairs[:, 0]]
            found |= ~hidden(differences, self.design.blind_spots(self.matrix, arms))
        return np.asarray(found)

    def lost(self, study: int) -> list[int]:
        """The nodes whose effects against node 0 rest on one study."""
        nodes = np.arange(self.lowered.effects.nodes)
        pairs = np.column_stack([0 * nodes, nodes])
        return list(nodes[~self.linked(self.lowered.network.study != study, pairs)].tolist())

    def predictable(self, study: int) -> bool:
        """Whether the other studies can estimate all of one study's contrasts."""
        own = self.lowered.network.study == study
        nodes = self.lowered.effects.node[own]
        return bool(self.linked(~own, np.column_stack([np.full(len(nodes), nodes[0]), nodes])).all())
