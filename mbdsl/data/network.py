"""The validated network: studies, treatments and arms, in an order that the rows' order cannot change."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.arms import Arm
from mbdsl.data.case_mix import CaseMix
from mbdsl.data.characteristics import Characteristics
from mbdsl.data.observations import Contrasts, Observations
from mbdsl.data.table import Table
from mbdsl.data.trials import Treatment, Trials


@dataclass(frozen=True)
class Network(Trials):
    """The trials with their outcomes, and with all else that the tables say of them."""

    observations: Observations
    contrasts: tuple[Contrasts, ...]  # of the last studies
    patients: int | None
    names: frozenset[str]  # every treatment or agent in the tables, selected or not
    left_out: frozenset[str]  # those, and the doses, that `where` removes
    classes: dict[Treatment, str]  # if the model needs them
    covariates: dict[str, dict[str | None, Array]]  # column: level, or None for numbers: each study's value
    trust: dict[str, Array]  # each study's weight, and whether it meets the condition of each bias
    roles: dict[str, dict[str, str]]
    tables: tuple[Table, ...]  # as they were read, one for each `data` statement
    notes: tuple[str, ...]
    studies_left_out: tuple[str, ...] = ()  # by `where`, which may leave a study no arm or only one
    rows: tuple[Arm, ...] = ()  # those that the network is made from, in the tables' order
    cutoffs: tuple[str, ...] = ()  # every one that the spec lists, whether or not a row reports it
    characteristics: Characteristics = field(default_factory=Characteristics)
    case_mix: CaseMix | None = None  # if some trial gives patient rows

    @property
    def arm_studies(self) -> int:
        """How many studies give arms. They come before those that give contrasts."""
        return len(self.studies) - len(self.contrasts)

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
            if study.timed is not None:
                times = study.timed[:, 2]
                sizes = [np.ptp(np.r_[0, study.estimates[times == time]]) for time in np.unique(times)]
                sizes += times.tolist()
            by_study[self.study[study.arms[0]]] = [f"{size:.7g}" for size in sizes]
        # Patient rows and their totals give deviances that cannot be compared. Reconstructed rows do not.
        if self.case_mix and not observed.patients:
            for study in self.case_mix.by_study:
                by_study[study].append("patients")
        content = roles, sorted(sorted(map(repr, points)) for points in by_study.values())
        return hashlib.sha256(repr(content).encode()).hexdigest()[:16]
