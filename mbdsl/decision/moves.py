"""One cycle of a cohort. Shares are (states, ..., options, draws), and any axis but the first may be 1."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array

Flows = Mapping[tuple[int, int], Array]  # by source and target: a chance, or a rate for one cycle
TOLERANCE = 1e-9  # the last term of the series for the matrix exponential, as a share of its sum
MOST_FOR_SERIES = 8  # above this rate for one cycle, squaring a matrix is quicker
# A state that is left faster is left at this rate. Any higher, and rounding would lose the slow rates.
FASTEST = 1e6


class Matrix(NamedTuple):
    """A sparse matrix for each option and draw."""

    diagonal: Array  # (states, options, draws)
    rest: Flows

    def __call__(self, shares: Array) -> Array:
        diagonal = self.diagonal if shares.ndim == 3 else self.diagonal[:, None]
        after, flow = diagonal * shares, np.empty(shares.shape[1:])
        sources, targets = list(shares), list(after)
        for (source, target), value in self.rest.items():
            np.add(targets[target], np.multiply(value, sources[source], flow), targets[target])
        return np.asarray(after)


class Cycle:
    """The first `states` rows of the shares are states. Each later row is a counter: it gains what flows to
    it, but takes nothing from the source."""

    def __init__(self, flows: Flows, states: int, shape: tuple[int, ...], rates: bool, repeats: int) -> None:
        """It is to be used `repeats` times, on shares of this `shape`."""
        self.shape, self.terms, leaving = shape, 0, np.zeros(shape)
        for (source, target), value in flows.items():
            if target < states:
                leaving[source] += value
        if not rates:
            self.matrix = Matrix(np.maximum(1 - leaving, 0), flows)
            return
        if leaving.max() > FASTEST:
            slowed = FASTEST / np.maximum(leaving, FASTEST)
            flows = {edge: value * slowed[edge[0]] for edge, value in flows.items()}
            leaving *= slowed
        # Uniformisation: exp(Q) = exp(-top) * exp(Q + top * I), whose series has no negative term.
        top = float(leaving.max())
        halvings = math.ceil(math.log2(top)) if top > MOST_FOR_SERIES else 0
        scale = 0.5**halvings
        if halvings:
            flows = {edge: value * scale for edge, value in flows.items()}
        self.matrix = Matrix((top - leaving) * scale, flows)
        term = self.sum = 1.0
        while term > TOLERANCE * self.sum:
            self.terms += 1
            term *= top * scale / self.terms
            self.sum += term
        if halvings or repeats > 2 * states:
            self.matrix, self.terms = self._exponential(halvings), 0

    def __call__(self, shares: Array) -> Array:
        if not self.terms:
            return self.matrix(shares)
        after = shares
        for n in range(self.terms, 0, -1):
            after = self.matrix(after)
            after *= 1 / n
            after += shares
        # The series' own sum stands for exp(top), so that nobody is lost with its tail.
        after *= 1 / self.sum
        return after

    def _exponential(self, halvings: int) -> Matrix:
        rows = range(self.shape[0])
        # (targets, sources, options, draws)
        whole = self(np.broadcast_to(np.eye(len(rows))[:, :, None, None], (len(rows), *self.shape)))
        for _ in range(halvings):
            whole = np.einsum("ikod,kjod->ijod", whole, whole)
        rest = {(i, j): whole[j, i] for i, j in np.argwhere(whole.any(axis=(2, 3)).T).tolist() if i != j}
        return Matrix(whole[rows, rows], rest)


class Tunnel:
    """Those in one state, by the whole cycles that they have spent there, up to `longest` or more.

    Those who started in it are kept apart, since only their time of entry is known exactly.
    """

    def __init__(self, starters: Array, longest: int, cycles: int, rates: bool) -> None:
        self.starters, self.longest, self.rates, self.cycle = starters, longest, rates, 0
        # Each cycle's entrants are put in front of the others, so that nobody has to be moved along.
        self.entrants = np.zeros((cycles + 1, *starters.shape))
        self.front = cycles

    @property
    def by_time(self) -> Array:
        return self.entrants[self.front : self.front + min(self.cycle, self.longest + 1)]

    def _at(self, value: Array, cycles: int) -> Array:
        return np.asarray(value[min(cycles, self.longest, len(value) - 1)])

    def summed(self, value: Array) -> Array:
        """Of each share times its value, which is (times or 1, options, draws)."""
        shares = self.by_time
        total = self._at(value, self.cycle) * self.starters
        return np.asarray(
            total + np.einsum("aod,aod->od", value[: len(shares)], shares) if len(shares) else total
        )

    def set_exits(self, exits: Mapping[int, Array]) -> None:
        """By target, each chance or rate for one cycle as (times or 1, options, draws)."""
        self.exits = exits
        times = np.arange(self.longest + 1)
        if self.rates:
            # Entry is at any moment of a cycle. So on average, half of each later cycle is spent at the
            # rate of one time, and half at that of the next.
            later = np.minimum(times + 1, self.longest)
            exits = {to: (v[times] + v[later]) / 2 if len(v) > 1 else v for to, v in exits.items()}
        self.staying, self.moving = self._chances(exits)

    def _chances(self, exits: Mapping[int, Array]) -> tuple[Array, Mapping[int, Array]]:
        total = sum(exits.values(), np.zeros((1, 1)))
        if not self.rates:
            return np.maximum(1 - total, 0), exits
        left = -np.expm1(-total)
        per_rate = left / np.maximum(total, 1e-300)
        return 1 - left, {target: value * per_rate for target, value in exits.items()}

    def leave(self, present: Array) -> dict[int, Array]:
        """Take out this cycle's leavers. It gives the chances or rates, the same for all those `present`,
        under which just as many would leave for each target."""
        staying, moving = self._chances({to: self._at(value, self.cycle) for to, value in self.exits.items()})
        flows = {target: chance * self.starters for target, chance in moving.items()}
        self.starters, shares = self.starters * staying, self.by_time
        if len(shares) and flows:
            for target, chance in self.moving.items():
                flows[target] += np.einsum("aod,aod->od", chance[: len(shares)], shares)
            shares *= self.staying[: len(shares)]
        chances = {target: flow / np.maximum(present, 1e-300) for target, flow in flows.items()}
        if not self.rates:
            return chances
        left = np.clip(sum(chances.values()), 1e-300, 1 - 1e-15)
        per_chance = -np.log1p(-left) / left
        return {target: chance * per_chance for target, chance in chances.items()}

    def enter(self, entrants: Array) -> None:
        self.front -= 1
        self.entrants[self.front] = entrants
        self.cycle += 1
        if self.cycle > self.longest + 1:
            self.entrants[self.front + self.longest] += self.entrants[self.front + self.longest + 1]
