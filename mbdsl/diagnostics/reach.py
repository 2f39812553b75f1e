"""What can still be estimated when some arms are taken away."""

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import reached
from mbdsl.plan import Plan
from mbdsl.plan.design import Counting, Design, hidden
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.timing import arms_at, is_repeated


class Reach:
    def __init__(self, plan: Plan, counting: Counting) -> None:
        self.plan, self.design, self.bounding_pairs = plan, Design(plan), Evidence(plan).bounding_pairs
        if plan.course and plan.course.only:  # Without a curve, other times link nothing.
            self.bounding_pairs = self.bounding_pairs[
                arms_at(plan, plan.time)[self.bounding_pairs].all(axis=1)
            ]
        self.shaped = _has_shape(plan)
        if self.shaped or plan.level.modifiers:
            self.matrix, unknowns = self.design.matrix(counting)
            self.by_node = self.design.at_centres(self.matrix, unknowns)

    def _chained(self, kept: Array, pairs: Array) -> Array:
        """By studies that bound the difference both ways, which those with no events do not."""
        effects, edges = self.plan.level.effects, self.bounding_pairs
        edges, piece = (
            np.unique(effects.node[edges[kept[edges].all(axis=1)]], axis=0),
            np.full(effects.nodes, -1),
        )
        for node in np.unique(pairs[:, 0]).tolist():
            if piece[node] < 0:
                out, back = (next(reached(way.tolist(), [node])) for way in (edges, edges[:, ::-1]))
                piece[list(out & back)] = node
        return np.asarray(piece[pairs[:, 0]] == piece[pairs[:, 1]])

    def _seen(self, kept: Array, combinations: Array) -> Array:
        return ~hidden(combinations, self.design.blind_spots(self.matrix, self.informative(kept)))

    def informative(self, kept: Array) -> Array:
        """Those of the `kept` arms that say something of their difference from another of them."""
        return np.unique(self.bounding_pairs[kept[self.bounding_pairs].all(axis=1)])

    def linked(self, kept: Array, pairs: Array) -> Array:
        """Whether the `kept` arms can estimate the difference between each pair of nodes."""
        chained = self._chained(kept, pairs)
        if self.plan.level.modifiers or (self.shaped and not chained.all()):
            return np.asarray(
                (chained | self.shaped) & self._seen(kept, np.diff(self.by_node[pairs], axis=1)[:, 0])
            )
        return chained

    def largest_piece(self, kept: Array) -> Array:
        """Whether each node is in the largest group whose differences the `kept` arms can all estimate."""
        nodes = np.arange(self.plan.level.effects.nodes)
        largest, left = np.zeros(len(nodes), bool), np.ones(len(nodes), bool)
        while left.sum() > largest.sum():
            hub = left.argmax()
            piece = self.linked(kept, np.column_stack([np.full(len(nodes), hub), nodes])) | (nodes == hub)
            largest, left = max(largest, piece, key=np.sum), left & ~piece
            if not self.plan.consistent:
                break  # Each comparison is an effect against node 0.
        return largest

    def predictable(self, study: int) -> bool:
        """Whether the other studies can estimate all of one study's contrasts."""
        if self.plan.course and self.plan.course.only:
            return is_repeated(self.plan, study)
        own = self.plan.trials.study == study
        nodes = self.plan.level.effects.node[own]
        pairs = np.column_stack([np.full(len(nodes), nodes[0]), nodes])
        if not self.plan.level.modifiers:
            return bool(self.linked(~own, pairs).all())
        chained = self.shaped | self._chained(~own, pairs)
        rows = self.matrix[np.flatnonzero(own)]
        return bool((chained & self._seen(~own, rows - rows[0])).all())


def estimable(plan: Plan, counting: Counting) -> int:
    """How many independent combinations of the unknowns the studies that bound a difference can estimate."""
    design = Design(plan)
    matrix, unknowns = design.matrix(counting)
    return len(unknowns) - len(design.blind_spots(matrix, np.unique(Evidence(plan).bounding_pairs)))


def _has_shape(plan: Plan) -> bool:
    """False if each node has an effect of its own, so that only a chain of studies can link two."""
    if plan.level.effects.symbols != [plan.level.named("d")] or plan.level.effects.dosing:
        return True
    exchangeable = plan.variable[plan.level.named("d")].exchangeable
    return bool(exchangeable and plan.variable[exchangeable[0]].dimension)
