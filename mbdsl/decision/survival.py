"""`survival(m)` with an effect that wanes, or a floor on the hazard. Both act on the hazard of each cycle, so
the curve is built up from cycle to cycle."""

from dataclasses import dataclass

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.decision.graph import Graph, Node


@dataclass(frozen=True)
class Cycles:
    """Its functions give the hazard that accumulates over the cycle which starts `now`."""

    length: float  # in years

    def end(self, now: Array) -> Array:
        return now + self.length

    def lost(self, at_start: Array, at_end: Array) -> Array:
        """From the cumulative hazard, which can overflow long after the last survivor."""
        return np.where(at_start < 1e100, np.clip(at_end - at_start, 0, 1e100), 1e100)

    def waned(self, now: Array, own: Array, other: Array, wanes: Array, gone: Array) -> Array:
        """The log hazard ratio falls in a straight line to 0. A sudden end takes its share of its cycle."""
        width = np.maximum(gone - wanes, self.length)
        kept = np.clip(((wanes + gone) / 2 - (now + self.length / 2)) / width + 0.5, 0, 1)
        return np.where(gone < wanes, np.nan, own**kept * other ** (1 - kept))

    def floored(self, lost: Array, floor: Array) -> Array:
        return np.maximum(lost, floor * self.length)


def surviving(graph: Graph, lost: Node) -> Node:
    return graph.apply(np.exp, graph.apply(np.negative, graph.accumulated(lost)))
