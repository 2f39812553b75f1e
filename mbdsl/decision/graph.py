"""The formulas of a decision that change with time, as a graph that works each part out as seldom as it can.

Values are (times in a state, options, draws), and an axis is 1 where a value does not vary along it.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

import numpy as np

from mbdsl.data.arithmetic import Array


@dataclass(eq=False)
class Node:
    """A constant has its `values`, and so has whatever needs no draws. The rest have a `function`, but for
    the shares of the cohort, which the trace supplies."""

    changes: Array  # at each cycle boundary, whether it differs from what it was
    settles: int = 0  # the cycles in a state after which it changes no more
    options: int = 1
    draws: int = 1
    of_cohort: bool = False  # whether it depends on the shares
    values: Array | None = None  # (boundaries or 1, times in a state, options, draws)
    function: Callable[..., Array] | None = None
    operands: tuple["Node", ...] = ()
    accumulates: bool = False  # whether it is the sum of its operand over the earlier boundaries

    @property
    def timed(self) -> bool:
        return bool(self.changes[1:].any())


class Graph:
    def __init__(self, boundaries: int) -> None:
        self.boundaries = boundaries
        self.nodes: dict[Hashable, Node] = {}  # each after its operands

    def known(self, key: Hashable, values: Array) -> Node:
        """`values` is (boundaries or 1, times in a state, options, draws)."""
        if key not in self.nodes:
            changes = np.arange(self.boundaries) == 0
            changes[1 : len(values)] = (values[1:] != values[:-1]).any(axis=(1, 2, 3))
            steps = np.flatnonzero((values[:, 1:] != values[:, :-1]).any(axis=(0, 2, 3)))
            settles = int(steps[-1]) + 1 if len(steps) else 0
            values = values[: None if changes[1:].any() else 1, : None if settles else 1]
            self.nodes[key] = Node(changes, settles, values.shape[2], values.shape[3], values=values)
        return self.nodes[key]

    def number(self, value: float) -> Node:
        return self.known(value, np.full((1, 1, 1, 1), float(value)))

    def share(self, key: Hashable) -> Node:
        return self.nodes.setdefault(key, Node(np.ones(self.boundaries, bool), of_cohort=True))

    def apply(self, function: Callable[..., Array], *operands: Node, options: int = 0) -> Node:
        """`function` must treat options and draws as its last two axes. It gives so many `options`, if
        those are not its operands'."""
        key = function, operands
        if key in self.nodes:
            return self.nodes[key]
        node = Node(
            np.logical_or.reduce([each.changes for each in operands]),
            max(each.settles for each in operands),
            options or max(each.options for each in operands),
            max(each.draws for each in operands),
            any(each.of_cohort for each in operands),
            function=function,
            operands=operands,
        )
        values = [each.values for each in operands if each.values is not None]
        # Every time by every time in a state would be too much to hold.
        if len(values) == len(operands) and node.draws == 1 and not (node.timed and node.settles):
            return self.known(key, function(*values))
        return self.nodes.setdefault(key, node)

    def accumulated(self, each: Node) -> Node:
        node = Node(
            np.ones(self.boundaries, bool), 0, each.options, each.draws, operands=(each,), accumulates=True
        )
        return self.nodes.setdefault(("accumulated", each), node)

    def needed(self, roots: Iterable[Node]) -> list[Node]:
        """The roots and all that they are worked out from, each after its operands."""
        wanted = set(roots)
        for node in reversed(self.nodes.values()):
            if node in wanted:
                wanted.update(node.operands)
        return [node for node in self.nodes.values() if node in wanted]


class Values(dict[Node, Array]):
    """The value of each node for some of the draws, at the boundary that it was last brought up to."""

    def __init__(self, draws: slice, longest: int) -> None:
        self.draws, self.times = draws, slice(longest + 1)
        self.sums: dict[Node, Array] = {}  # what each node that accumulates will be at the next boundary

    def bring_up(self, nodes: Iterable[Node], boundary: int) -> None:
        for node in nodes:
            if node.values is not None:
                value = node.values[boundary % len(node.values), self.times]
                self[node] = value[..., self.draws] if node.draws > 1 else value
            elif node.accumulates:
                added = self[node.operands[0]]
                self[node] = self.sums[node] if boundary else np.zeros(added.shape)
                self.sums[node] = self[node] + added
            elif node.function:
                self[node] = node.function(*(self[operand] for operand in node.operands))


def by_boundary(nodes: list[Node], boundaries: int) -> list[list[Node]]:
    """For each boundary, the nodes that change at it."""
    changing: list[list[Node]] = [[] for _ in range(boundaries)]
    for node in nodes:
        for boundary in np.flatnonzero(node.changes).tolist():
            changing[boundary].append(node)
    return changing
