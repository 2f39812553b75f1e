"""A cohort model laid out for tracing: its transitions and the terms of its totals, as nodes of a graph."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.decision.faults import Faults
from mbdsl.decision.graph import Node, by_boundary
from mbdsl.decision.timeline import Form, Share, Timeline
from mbdsl.ir.cohort import TIME_IN_STATE
from mbdsl.ir.problems import error
from mbdsl.ir.terms import Total

SERIES = 7  # about how many steps' work it is to use new rates
MOST_WORK = 20_000_000  # for one draw; with 10,000 it takes a few minutes

# A total by the state in which it is gathered, or by None. Each part is (options or 1, draws or 1).
ByState = dict[int | None, Array]


class Term(NamedTuple):
    total: int
    share: Share | None
    coefficient: Node
    weight: Node  # of a boundary: its part of a year, discounted

    @property
    def steady(self) -> bool:
        """Whether the shares can be summed first, and multiplied once."""
        varies = self.coefficient.timed or self.coefficient.settles
        return bool(self.share and not self.share.entering and not varies)


def boundary_weights(cycles: int, count: str) -> Array:
    """In cycles."""
    weights = np.ones(cycles + 1)
    weights[[0, -1]] = {"middle": (0.5, 0.5), "start": (1, 0), "end": (0, 1)}[count]
    return weights


class Cohort:
    """The rows of its shares are the states, then a pool for each tunnel, and then a counter for each state
    whose entrants are asked for."""

    def __init__(self, timeline: Timeline, totals: Sequence[tuple[Total, int | None]]) -> None:
        """Each total is for one option, or for all."""
        self.timeline, self.decision = timeline, timeline.decision
        decision, graph, self.times = self.decision, timeline.graph, timeline.times
        self.cycles, self.length, self.count = len(self.times) - 1, self.times[1], len(totals)
        self.place = place = {state: i for i, state in enumerate(decision.states)}
        self.rates = any(move.kind == "rate" for move in decision.transitions)
        self.start = {share: timeline.node(share.value) for share in decision.start}
        self.exits: dict[int, dict[int, Node]] = {}
        self.lines: dict[int, list[int]] = {}
        for line, move in enumerate(decision.transitions):
            node = graph.apply(
                np.multiply, timeline.node(move.value), graph.number(self.length if self.rates else 1)
            )
            self.exits.setdefault(place[move.source], {})[place[move.target]] = node
            self.lines.setdefault(place[move.source], []).append(line)
        self.terms = [term for i, total in enumerate(totals) for term in self._terms(i, *total)]
        moves = [node for exits in self.exits.values() for node in exits.values()]
        self.differences = [
            each for each in timeline.differences if not (each.node.of_cohort or each.node.settles)
        ]
        roots = [*self.start.values(), *moves]
        self.shape = (
            max((node.options for node in roots), default=1),
            max((node.draws for node in roots), default=1),
        )
        roots += [node for term in self.terms for node in (term.coefficient, term.weight)]
        roots += [node for each in self.differences for node in (each.node, each.left, each.right)]
        nodes = graph.needed(roots)
        self.widest = max((node.options for node in nodes), default=1)
        self.draws = max((node.draws for node in nodes), default=1)
        self.leaves = {key: node for key, node in graph.nodes.items() if isinstance(key, Share)}
        self.before = by_boundary([node for node in nodes if not node.of_cohort], len(self.times))
        self.after = by_boundary([node for node in nodes if node.of_cohort], len(self.times))
        changes = np.logical_or.reduce([np.arange(len(self.times)) == 0, *(node.changes for node in moves)])
        turns = [*np.flatnonzero(changes[:-1]).tolist(), self.cycles]
        self.spells = dict(zip(turns, np.diff(turns).tolist(), strict=False))  # of cycles that are alike
        self._lay_out()
        # Tracing fills these in.
        self.faults = Faults(decision.options, self.draws)
        self.trace = np.zeros((len(self.times), len(place), self.shape[0]))

    def _terms(self, i: int, total: Total, option: int | None) -> list[Term]:
        timeline, graph = self.timeline, self.timeline.graph
        discount = graph.number(self.decision.discount or 0)
        if total.discount is not None:
            discount = timeline.node(total.discount, option)
            assert discount.values is not None
            if not (discount.values.min() > -0.5 and discount.values.max() < 0.5):
                raise error(
                    "this discount is not between -0.5 and 0.5",
                    total.discount.origin,
                    "give a share, such as 0.035",
                )
        years = self.length * boundary_weights(self.cycles, self.decision.count)
        weights = graph.known("weights", years.reshape(-1, 1, 1, 1))
        weight = graph.apply(_discounted, weights, discount, timeline.now)
        form: Form = timeline.by_state(total.value, option)
        return [Term(i, share, coefficient, weight) for share, coefficient in form.items()]

    def _lay_out(self) -> None:
        longest = {
            source: max(node.settles for node in exits.values()) for source, exits in self.exits.items()
        }
        for term in (term for term in self.terms if term.share):
            assert term.share
            longest[term.share.state] = max(longest.get(term.share.state, 0), term.coefficient.settles)
        self.longest = {state: cycles for state, cycles in longest.items() if cycles}
        shares = [*(term.share for term in self.terms if term.share), *self.leaves]
        entered = dict.fromkeys(share.state for share in shares if share.entering)
        self.pools = {state: len(self.place) + i for i, state in enumerate(self.longest)}
        self.living = len(self.place) + len(self.pools)
        self.counters = {state: self.living + i for i, state in enumerate(entered)}
        rows = self.living + len(self.decision.transitions) + len(self.terms) + sum(self.longest.values())
        self.work = self.cycles * self.widest * rows
        if self.rates:
            series = self.cycles if self.longest else len(self.spells)
            self.work += SERIES * series * self.widest * (self.living + len(self.decision.transitions))
        if self.work > MOST_WORK:
            hint = "use a longer cycle, or fewer options"
            if self.longest:
                hint += f"; or let the time in a state stop mattering, as in min({TIME_IN_STATE}, 5)"
            raise error(
                "this decision is too large to follow over time", self.decision.origin.of("cycle"), hint
            )


def _discounted(weight: Array, discount: Array, years: Array) -> Array:
    return np.asarray(weight * (1 + discount) ** -years)
