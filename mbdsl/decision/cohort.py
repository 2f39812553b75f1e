"""A cohort's trace, and the totals over it. A few thousand draws are followed at a time, so that they stay
in the processor's cache, and only the mean of the trace is kept."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.decision.faults import Faults
from mbdsl.decision.graph import Node, Values, by_boundary
from mbdsl.decision.moves import Cycle, Tunnel
from mbdsl.decision.timeline import Form, Share, Timeline
from mbdsl.ir.cohort import TIME_IN_STATE
from mbdsl.ir.problems import InputError, error
from mbdsl.ir.terms import Total

AT_ONCE = 10_000  # options times draws
MOST_IN_TUNNELS, MOST_HELD = 2_000_000, 20_000_000  # values that are in use at once, and that have room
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

    def __init__(self, timeline: Timeline, totals: Sequence[tuple[Total, int | None]], size: int) -> None:
        """Each total is for one option, or for all."""
        self.timeline, self.decision, self.size = timeline, timeline.decision, size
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

    def run(self) -> list[ByState]:
        at_once = AT_ONCE
        if self.longest:
            held = len(self.longest) * len(self.times)
            at_once = min(at_once, MOST_IN_TUNNELS // sum(self.longest.values()), MOST_HELD // held)
        batches = min(-(-self.draws * self.widest // at_once), self.draws)
        ends = (np.arange(batches + 1) * self.draws // batches).tolist()
        sums: list[list[Array]] = []
        for draws in map(slice, ends, ends[1:]):
            sums.append(self._follow(draws))
        if self.faults.errors:
            raise InputError(*self.faults.problems())
        totals: list[ByState] = [{} for _ in range(self.count)]
        for term, parts in zip(self.terms, zip(*sums, strict=True), strict=True):
            drawn = term.coefficient.draws > 1 or term.weight.draws > 1
            drawn |= self.shape[1] > 1 and bool(term.share or term.coefficient.of_cohort)
            part = np.concatenate(parts, axis=1) if drawn else parts[0]
            state = term.share.state if term.share else None
            totals[term.total][state] = totals[term.total].get(state, 0) + part
        return totals

    def _follow(self, draws: slice) -> list[Array]:
        """The sum of each term, for some of the draws."""
        values = Values(draws, max(self.longest.values(), default=0))
        self.faults.draws, states, number = draws, len(self.place), draws.stop - draws.start
        values.bring_up(self.before[0], 0)
        shares = self._starting(values, number if self.shape[1] > 1 else 1)
        tunnels = {
            state: Tunnel(shares[state].copy(), longest, self.cycles, self.rates)
            for state, longest in self.longest.items()
        }
        steady = {term.weight: np.zeros(()) for term in self.terms if term.steady}
        moving = [(i, term) for i, term in enumerate(self.terms) if not term.steady]
        sums = [np.zeros((1, 1)) for _ in self.terms]
        cycle, entered = None, None
        for boundary in range(self.cycles + 1):
            if boundary:
                values.bring_up(self.before[boundary], boundary)
            self._check(values, boundary)
            if self.faults.errors:
                continue
            in_tunnels = {
                i: tunnels[term.share.state].summed(values[term.coefficient])
                for i, term in moving
                if term.share and term.coefficient.settles
            }
            after, entering = shares, entered
            if boundary < self.cycles and self.exits:
                if tunnels:
                    after = self._through_tunnels(values, shares, tunnels, boundary)
                else:
                    if cycle is None or boundary in self.spells:
                        cycle = self._cycle(self._flows(values), shares, self.spells[boundary])
                    after = cycle(shares)
            if self.counters:
                entering = after[self.living :] / self.length if boundary < self.cycles else entered
                after[self.living :] = 0
            present = (
                {Share(state): shares[state] for state in range(states)} if moving or self.leaves else {}
            )
            for state, row in self.counters.items():
                assert entering is not None
                present[Share(state, True)] = self._entering(entered, entering)[row - self.living]
            values.update({node: present[share][None] for share, node in self.leaves.items()})
            values.bring_up(self.after[boundary], boundary)
            for weight, so_far in steady.items():
                steady[weight] = _added(so_far, values[weight][0] * shares[:states])
            for i, term in moving:
                weight_now, coefficient = values[term.weight][0], values[term.coefficient][0]
                if not weight_now.any():
                    continue
                if i in in_tunnels:
                    sums[i] = _added(sums[i], weight_now * in_tunnels[i])
                else:
                    sums[i] = _added(
                        sums[i], weight_now * coefficient * (present[term.share] if term.share else 1)
                    )
            self.trace[boundary] += shares[:states].sum(axis=2) * (number / shares.shape[2] / self.draws)
            shares, entered = after, entering
        if self.faults.errors:
            return sums
        for i, term in enumerate(self.terms):
            if term.steady and term.share:
                sums[i] = values[term.coefficient][0] * steady[term.weight][term.share.state]
        return sums

    def _entering(self, before: Array | None, after: Array) -> Array:
        """At a boundary, from the rates of the cycles on its two sides. Its weight then counts each entry
        once."""
        if before is None or self.decision.count == "start":
            return after
        return before if self.decision.count == "end" else (before + after) / 2

    def _starting(self, values: Values, draws: int) -> Array:
        shares = np.zeros((self.living + len(self.counters), self.shape[0], draws))
        stated = {share: values[node] for share, node in self.start.items()}
        for share, value in stated.items():
            shares[self.place[share.state]] = value[0]
        if stated:
            self.faults.check_start(stated, any(self.place[share.state] == 0 for share in stated))
        if self.place:
            shares[0] = np.maximum(1 - shares[1:].sum(axis=0), 0)
        return shares

    def _check(self, values: Values, boundary: int) -> None:
        if boundary in self.spells:
            reached = boundary + self.spells[boundary]
            for source, exits in self.exits.items():
                if self.longest or any(node.changes[boundary] for node in exits.values()):
                    moves = [self.decision.transitions[line] for line in self.lines[source]]
                    self.faults.check_exits(
                        moves, [values[node][:reached] for node in exits.values()], boundary
                    )
        for difference in self.differences:
            self.faults.check_crossing(difference, values, boundary)

    def _flows(self, values: Values) -> dict[tuple[int, int], Array]:
        return {
            (source, target): values[node][0]
            for source, exits in self.exits.items()
            for target, node in exits.items()
        }

    def _cycle(self, flows: dict[tuple[int, int], Array], shares: Array, repeats: int) -> Cycle:
        counted = {
            (source, self.counters[to]): value for (source, to), value in flows.items() if to in self.counters
        }
        return Cycle(flows | counted, self.living, shares.shape, self.rates, repeats)

    def _through_tunnels(
        self, values: Values, shares: Array, tunnels: dict[int, Tunnel], boundary: int
    ) -> Array:
        """For one cycle, those who are already in a tunnel stand in its pool, and its own row takes the
        entrants. Then leavers can move on again within the cycle, as anyone can."""
        flows, split = self._flows(values), shares.copy()
        for state, tunnel in tunnels.items():
            exits, pool = self.exits.get(state, {}), self.pools[state]
            if not boundary or any(node.changes[boundary] for node in exits.values()):
                tunnel.set_exits({target: values[node] for target, node in exits.items()})
            flows |= {(pool, target): value for target, value in tunnel.leave(shares[state]).items()}
            split[pool], split[state] = shares[state], 0
        after = self._cycle(flows, shares, 1)(split)
        for state, tunnel in tunnels.items():
            tunnel.enter(after[state])
            after[state] += after[self.pools[state]]
            after[self.pools[state]] = 0
        return after


def _discounted(weight: Array, discount: Array, years: Array) -> Array:
    return np.asarray(weight * (1 + discount) ** -years)


def _added(total: Array, more: Array) -> Array:
    """In place, once the total has grown to its shape."""
    return np.add(total, more, out=total if total.shape == more.shape else None)
