"""Who was compared with whom: studies, treatments and arms, without their outcomes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.numbers import rounded
from mbdsl.data.studies import natural
from mbdsl.ir.expression import number_text


class Treatment(NamedTuple):
    agent: str
    dose: float | None = None  # None without doses, and for a lumped agent. 0 is placebo.
    combines: tuple["Treatment", ...] = ()  # two or more components, in order. Then `agent` is its label

    @property
    def parts(self) -> tuple["Treatment", ...]:
        return self.combines or (self,)

    @property
    def label(self) -> str:
        return f"{self.agent}@{number_text(self.dose)}" if self.dose else self.agent


def treatment_order(treatment: Treatment) -> tuple[object, float]:
    return natural(treatment.agent), treatment.dose or 0


def reached(edges: Iterable[Iterable[int]], starts: Iterable[int]) -> Iterator[set[int]]:
    """For each start that no earlier one has led to, the new nodes that directed edges lead to from it."""
    onward: dict[int, set[int]] = {}
    for a, b in edges:
        onward.setdefault(a, set()).add(b)
    seen: set[int] = set()
    for start in starts:
        piece, frontier = set(), {start} - seen
        while frontier:
            piece.add(node := frontier.pop())
            seen.add(node)
            frontier |= onward.get(node, set()) - seen
        if piece:
            yield piece


@dataclass(frozen=True)
class Trials:
    """Arms are sorted by study, then by treatment, so a study's first arm is its baseline arm."""

    studies: tuple[str, ...]
    treatments: tuple[Treatment, ...]  # the reference first
    study: Array  # of each arm
    treatment: Array  # of each arm
    arm_labels: tuple[str, ...]  # with their doses, even if those are lumped

    @cached_property
    def baseline(self) -> Array:
        """The baseline arm of each study."""
        return np.searchsorted(self.study, np.arange(len(self.studies)))

    @property
    def has_reference(self) -> Array:
        return np.asarray(self.treatment[self.baseline] == 0)

    @cached_property
    def place(self) -> dict[Treatment, int]:
        return {treatment: i for i, treatment in enumerate(self.treatments)}

    @cached_property
    def placebo(self) -> Treatment:
        return next((t for t in self.treatments if t.dose == 0), Treatment("placebo", 0.0))

    def dose_of(self, agent: str, dose: float) -> Treatment:
        return Treatment(agent, rounded(dose)) if dose else self.placebo

    @cached_property
    def pairs(self) -> Array:
        """(pairs, 2): every two arms of one study."""
        ends = [*self.baseline[1:], len(self.study)]
        spans = zip(self.baseline, ends, strict=True)
        pairs = [(i, j) for start, end in spans for j in range(start, end) for i in range(start, j)]
        return np.array(pairs, int).reshape(-1, 2)

    @cached_property
    def comparisons(self) -> Counter[tuple[int, int]]:
        """How many studies compare each two treatments."""
        compared = zip(
            self.study[self.pairs[:, 0]].tolist(), *self.treatment[self.pairs].T.tolist(), strict=True
        )
        return Counter((a, b) for _, a, b in set(compared) if a != b)

    @cached_property
    def parts(self) -> list[Treatment]:
        """Of all the treatments, in order."""
        return sorted(
            {part for treatment in self.treatments for part in treatment.parts}, key=treatment_order
        )

    @cached_property
    def doses(self) -> dict[str, list[float]]:
        """The trialled doses of each agent but placebo, ascending."""
        doses: dict[str, list[float]] = {}
        for part in self.parts:
            if part.dose:
                doses.setdefault(part.agent, []).append(part.dose)
        return doses

    def pieces(self) -> list[list[int]]:
        """The groups of treatments that studies connect, the reference's first."""
        edges = [*self.comparisons, *((b, a) for a, b in self.comparisons)]
        return [sorted(piece) for piece in reached(edges, range(len(self.treatments)))]

    def by_study(self, values: Array) -> Array:
        """Add up the arms' values, which run along the last axis."""
        return np.add.reduceat(values, self.baseline, axis=-1)
