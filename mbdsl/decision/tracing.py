"""A cohort's trace, and the totals over it. A few thousand draws are followed at a time, so that they stay
in the processor's cache, and only the mean of the trace is kept."""

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.decision.cohort import ByState, Cohort
from mbdsl.decision.graph import Values
from mbdsl.decision.moves import Cycle, Flows, Tunnel
from mbdsl.decision.timeline import Share
from mbdsl.ir.problems import InputError

AT_ONCE = 15_000  # options times draws
MOST_IN_TUNNELS, MOST_HELD = 2_000_000, 20_000_000  # values that are in use at once, and that have room


def follow(cohort: Cohort) -> list[ByState]:
    """Each of its totals."""
    at_once = AT_ONCE
    if cohort.longest:
        held = len(cohort.longest) * len(cohort.times)
        at_once = min(at_once, MOST_IN_TUNNELS // sum(cohort.longest.values()), MOST_HELD // held)
    batches = min(-(-cohort.draws * cohort.widest // at_once), cohort.draws)
    ends = (np.arange(batches + 1) * cohort.draws // batches).tolist()
    sums = [_Batch(cohort, draws).summed() for draws in map(slice, ends, ends[1:])]
    if cohort.faults.errors:
        raise InputError(*cohort.faults.problems())
    totals: list[ByState] = [{} for _ in range(cohort.count)]
    for term, parts in zip(cohort.terms, zip(*sums, strict=True), strict=True):
        drawn = term.coefficient.draws > 1 or term.weight.draws > 1
        drawn |= cohort.shape[1] > 1 and bool(term.share or term.coefficient.of_cohort)
        part = np.concatenate(parts, axis=1) if drawn else parts[0]
        state = term.share.state if term.share else None
        totals[term.total][state] = totals[term.total].get(state, 0) + part
    return totals


class _Batch:
    """Some of the draws, from the first cycle boundary to the last."""

    def __init__(self, cohort: Cohort, draws: slice) -> None:
        self.cohort, self.size, self.states = cohort, draws.stop - draws.start, len(cohort.place)
        cohort.faults.draws = draws
        self.values = Values(draws, max(cohort.longest.values(), default=0))
        self.values.bring_up(cohort.before[0], 0)
        self.shares = self._starting()
        columns = self.shares.shape[2]
        self.part = np.full(columns, self.size / columns / cohort.draws)  # each one's, in the mean trace
        self.tunnels = {
            state: Tunnel(self.shares[state].copy(), longest, cohort.cycles, cohort.rates)
            for state, longest in cohort.longest.items()
        }
        self.entered: Array | None = None  # the yearly rates of entry in the last cycle
        self.years = {
            term.weight: np.zeros(()) for term in cohort.terms if term.steady
        }  # discounted, by state
        self.sums = {i: np.zeros((1, 1)) for i, term in enumerate(cohort.terms) if not term.steady}

    def summed(self) -> list[Array]:
        """Each term. Once there is an error, the rest is only checked."""
        cohort, values = self.cohort, self.values
        for boundary in range(cohort.cycles + 1):
            if boundary:
                values.bring_up(cohort.before[boundary], boundary)
            self._check(boundary)
            if not cohort.faults.errors:
                self._pass(boundary)
        if cohort.faults.errors:
            return []
        return [
            values[term.coefficient][0] * self.years[term.weight][term.share.state]
            if term.steady and term.share
            else self.sums[i]
            for i, term in enumerate(cohort.terms)
        ]

    def _pass(self, boundary: int) -> None:
        """Move the cohort on, and count it at this boundary. The entries of the next cycle count here too."""
        cohort, values, shares = self.cohort, self.values, self.shares
        moving = [(i, cohort.terms[i]) for i in self.sums]
        in_tunnels = {
            i: self.tunnels[term.share.state].summed(values[term.coefficient])
            for i, term in moving
            if term.share and term.coefficient.settles
        }
        if boundary < cohort.cycles and (cohort.exits or self.tunnels):
            self.shares = self._through_tunnels(boundary) if self.tunnels else self._moved(boundary)
        present = self._entering(boundary)
        if moving or cohort.leaves:
            present |= {Share(state): shares[state] for state in range(self.states)}
        values.update({node: present[share][None] for share, node in cohort.leaves.items()})
        values.bring_up(cohort.after[boundary], boundary)
        for weight, so_far in self.years.items():
            self.years[weight] = _added(so_far, values[weight][0] * shares[: self.states])
        for i, term in moving:
            weight_now = values[term.weight][0]
            if not weight_now.any():
                continue
            if i in in_tunnels:
                more = weight_now * in_tunnels[i]
            else:
                more = weight_now * values[term.coefficient][0] * (present[term.share] if term.share else 1)
            self.sums[i] = _added(self.sums[i], more)
        cohort.trace[boundary] += shares[: self.states] @ self.part

    def _entering(self, boundary: int) -> dict[Share, Array]:
        """The yearly rates of entry at a boundary, from those of the cycles on its two sides. The weights of
        the boundaries then count each entry once. It empties the counters."""
        cohort = self.cohort
        if not cohort.counters:
            return {}
        after = self.shares[cohort.living :] / cohort.length
        self.shares[cohort.living :] = 0
        before, self.entered = after if self.entered is None else self.entered, after
        if boundary == cohort.cycles or cohort.decision.count == "end":
            rates = before
        else:
            rates = after if cohort.decision.count == "start" else (before + after) / 2
        return {Share(state, True): rates[row - cohort.living] for state, row in cohort.counters.items()}

    def _starting(self) -> Array:
        cohort, place = self.cohort, self.cohort.place
        options, draws = cohort.shape
        shares = np.zeros((cohort.living + len(cohort.counters), options, self.size if draws > 1 else 1))
        stated = {share: self.values[node] for share, node in cohort.start.items()}
        for share, value in stated.items():
            shares[place[share.state]] = value[0]
        if stated:
            cohort.faults.check_start(stated, any(place[share.state] == 0 for share in stated))
        if place:
            shares[0] = np.maximum(1 - shares[1:].sum(axis=0), 0)
        return shares

    def _check(self, boundary: int) -> None:
        cohort = self.cohort
        for source, exits in cohort.exits.items() if boundary in cohort.spells else ():
            if source in cohort.longest or any(node.changes[boundary] for node in exits.values()):
                # Only the times in a state that can be reached before the next change.
                values = [self.values[node][: boundary + cohort.spells[boundary]] for node in exits.values()]
                moves = [cohort.decision.transitions[line] for line in cohort.lines[source]]
                cohort.faults.check_exits(moves, values, boundary)
        for difference in cohort.differences:
            cohort.faults.check_crossing(difference, self.values, boundary)

    def _flows(self) -> dict[tuple[int, int], Array]:
        return {
            (source, target): self.values[node][0]
            for source, exits in self.cohort.exits.items()
            for target, node in exits.items()
        }

    def _cycle(self, flows: Flows, repeats: int) -> Cycle:
        cohort, counters = self.cohort, self.cohort.counters
        counted = {(source, counters[to]): value for (source, to), value in flows.items() if to in counters}
        return Cycle({**flows, **counted}, cohort.living, self.shares.shape, cohort.rates, repeats)

    def _moved(self, boundary: int) -> Array:
        if boundary in self.cohort.spells:
            self.cycle = self._cycle(self._flows(), self.cohort.spells[boundary])
        return self.cycle(self.shares)

    def _through_tunnels(self, boundary: int) -> Array:
        """For one cycle, those who are already in a tunnel stand in its pool, and its own row takes the
        entrants. Then leavers can move on again within the cycle, as anyone can."""
        flows, split, pools = self._flows(), self.shares.copy(), self.cohort.pools
        for state, tunnel in self.tunnels.items():
            exits = self.cohort.exits.get(state, {})
            if not boundary or any(node.changes[boundary] for node in exits.values()):
                tunnel.set_exits({target: self.values[node] for target, node in exits.items()})
            flows |= {(pools[state], to): value for to, value in tunnel.leave(self.shares[state]).items()}
            split[pools[state]], split[state] = self.shares[state], 0
        after = self._cycle(flows, 1)(split)
        for state, tunnel in self.tunnels.items():
            tunnel.enter(after[state])
            after[state] += after[pools[state]]
            after[pools[state]] = 0
        return after


def _added(total: Array, more: Array) -> Array:
    """In place, once the total has grown to its shape."""
    return np.asarray(np.add(total, more, out=total if total.shape == more.shape else None))
