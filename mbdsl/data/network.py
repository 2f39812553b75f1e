"""The validated network: studies, treatments and arms, in an order that the rows' order cannot change."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.arms import Arm
from mbdsl.data.numbers import rounded
from mbdsl.data.observations import Contrasts, Observations
from mbdsl.data.studies import natural
from mbdsl.data.table import Table
from mbdsl.ir.expression import number_text


class Treatment(NamedTuple):
    agent: str
    dose: float | None = None  # None without doses, and for a lumped agent. 0 is placebo.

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
class Network:
    """Arms are sorted by study, then by treatment, so a study's first arm is its baseline."""

    studies: tuple[str, ...]
    treatments: tuple[Treatment, ...]  # the reference first
    study: Array  # of each arm
    treatment: Array  # of each arm
    arm_labels: tuple[str, ...]  # with their doses, even if those are lumped
    observations: Observations
    contrasts: tuple[Contrasts, ...]  # of the last studies
    patients: int | None
    names: frozenset[str]  # every treatment or agent in the tables, selected or not
    left_out: frozenset[str]  # those, and the doses, that `where` removes
    classes: dict[Treatment, str]  # if the model needs them
    covariates: dict[str, dict[str | None, Array]]  # column: level, or None for numbers: each study's value
    roles: dict[str, dict[str, str]]
    tables: tuple[Table, ...]  # as they were read, one for each `data` statement
    notes: tuple[str, ...]
    studies_left_out: tuple[str, ...] = ()  # by `where`, which may leave a study no arm or only one
    rows: tuple[Arm, ...] = ()  # those that the network is made from, in the tables' order
    cutoffs: tuple[str, ...] = ()  # every one that the spec lists, whether or not a row reports it

    @cached_property
    def baseline(self) -> Array:
        """The baseline arm of each study."""
        return np.searchsorted(self.study, np.arange(len(self.studies)))

    @property
    def arm_studies(self) -> int:
        """How many studies give arms. They come before those that give contrasts."""
        return len(self.studies) - len(self.contrasts)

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
        return np.array([(i, j) for start, end in spans for j in range(start, end) for i in range(start, j)])

    @cached_property
    def comparisons(self) -> Counter[tuple[int, int]]:
        """How many studies compare each two treatments."""
        compared = zip(
            self.study[self.pairs[:, 0]].tolist(), *self.treatment[self.pairs].T.tolist(), strict=True
        )
        return Counter((a, b) for _, a, b in set(compared) if a != b)

    @cached_property
    def doses(self) -> dict[str, list[float]]:
        """The trialled doses of each agent but placebo, ascending."""
        doses: dict[str, list[float]] = {}
        for agent, dose in sorted(self.treatments, key=treatment_order):
            if dose:
                doses.setdefault(agent, []).append(dose)
        return doses

    def pieces(self) -> list[list[int]]:
        """The groups of treatments that studies connect, the reference's first."""
        edges = [*self.comparisons, *((b, a) for a, b in self.comparisons)]
        return [sorted(piece) for piece in reached(edges, range(len(self.treatments)))]

    @cached_property
    def points(self) -> list[tuple[str, str]]:
        """The study and label of each data point: first the observations, then the contrasts."""
        observed, labels = self.observations, self.arm_labels
        cuts = [f": {observed.cutoffs[i]}" for i in observed.values.get("cut", ())] or [""] * len(
            observed.arm
        )
        cuts += [f" vs {labels[study.arms[0]]}" for study in self.contrasts for _ in study.estimates]
        arms = self.point_arms.tolist()
        return [
            (self.studies[self.study[arm]], labels[arm] + cut) for arm, cut in zip(arms, cuts, strict=True)
        ]

    @cached_property
    def point_arms(self) -> Array:
        return np.concatenate([self.observations.arm, *(study.arms[1:] for study in self.contrasts)])

    @cached_property
    def fingerprint(self) -> str:
        """Equal for the same data points, however the treatments are named, ordered or lumped."""
        observed = self.observations
        roles = [
            role for role in observed.values if role not in ("followup", "unit")
        ]  # These belong to the link.
        by_study: dict[int, list[object]] = {}
        for study, *point in zip(
            self.study[observed.arm].tolist(), *(observed.values[r].tolist() for r in roles), strict=True
        ):
            by_study.setdefault(study, []).append(point)
        for study in self.contrasts:
            gaps = np.abs(np.subtract.outer(*[np.r_[0, study.estimates]] * 2)).ravel()
            sizes = [*(gaps + gaps.max()), np.linalg.slogdet(study.covariance)[1]]
            by_study[self.study[study.arms[0]]] = [f"{size:.7g}" for size in sizes]
        content = roles, sorted(sorted(map(repr, points)) for points in by_study.values())
        return hashlib.sha256(repr(content).encode()).hexdigest()[:16]
