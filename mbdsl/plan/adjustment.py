"""Covariates that act on each patient, and the populations that answers are averaged over."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.margins import Margin
from mbdsl.ir.problems import error
from mbdsl.plan.copula import typical_patients, with_covariance
from mbdsl.plan.formulas import Apply, Formula, combined, formula
from mbdsl.plan.predictors import Covariate, Modifier

PROGNOSTIC = "prognostic"
POINTS = 4096  # that stand for a group of patients in an answer


class Group(NamedTuple):
    """Patients of whom only summaries are known."""

    size: float
    margins: tuple[Margin, ...]


@dataclass(frozen=True, eq=False)
class Population:
    """Some groups, and the patient rows of some studies. Arrays run over the covariates of patients."""

    name: str
    groups: tuple[Group, ...]
    with_rows: tuple[int, ...]  # those studies
    means: Array
    sds: Array
    study: int | None  # that it is the population of
    at: Mapping[str, float | str]  # its values of any covariates that describe whole studies
    fixed: tuple[int, ...] = ()  # the covariates that every patient has at its mean
    effective_size: int = 0  # of the patient rows, once they are weighted to have its means
    is_far: bool = False  # whether that is so small that its answers are extrapolations


@dataclass(frozen=True, eq=False)
class Adjustment:
    """A patient's predictor is the arm's, plus a slope times each covariate less its mean in the study. So an
    arm's own is at those means, and the effects and modifiers are those of any other meta-regression."""

    covariates: tuple[Covariate, ...]
    correlation: Array  # of their normal scores
    margins: tuple[tuple[Margin, ...], ...]  # of each arm, which has none if it has rows
    points: int  # that such an arm's outcome is averaged over
    samples: tuple[Group | None, ...]  # of each study, what a paper might say of any patient rows
    populations: tuple[Population, ...]  # the stated ones, then the studies, then all trials
    rows: Mapping[int, Array] | None = None  # by study, (patients, covariates). They are never saved
    error: float = 0.0  # of those averages, in posterior SDs, once a fit has shown it

    @cached_property
    def by_name(self) -> dict[str, Population]:
        return {population.name: population for population in self.populations}

    @cached_property
    def study_means(self) -> Array:
        """(studies, covariates)"""
        return np.column_stack([covariate.values for covariate in self.covariates])

    @property
    def all_rows(self) -> Array:
        """(patients, covariates). Only a plan that has not been saved has them."""
        assert self.rows
        return np.vstack([*self.rows.values()])

    def of_studies(self, studies: Array) -> "Adjustment":
        """For a plan whose studies are parts of these. It gives effects in a population, but no outcomes."""
        return replace(self, covariates=tuple(each.of_studies(studies) for each in self.covariates))

    @cached_property
    def _points(self) -> dict[tuple[Margin, ...], Array]:
        return {}

    def _typical(self, margins: tuple[Margin, ...]) -> Array:
        if margins not in self._points:
            self._points[margins] = typical_patients(margins, self.correlation, POINTS)
        return self._points[margins]

    def _few(self, margins: tuple[Margin, ...]) -> Array:
        points = typical_patients(margins, self.correlation, self.points)
        return with_covariance(points, self._typical(margins)) if self.points < POINTS else points

    def averaged_over(self, arms: Array, studies: Array) -> Array:
        """(arms, points, covariates): the typical patients of some arms, less their studies' means."""
        own = {arm: self._few(self.margins[arm]) for arm in set(arms.tolist())}
        return np.asarray(np.array([own[arm] for arm in arms.tolist()]) - self.study_means[studies, None])

    def patients(self, population: Population) -> tuple[Array, Array]:
        """(points, covariates), less the population's means; and weights that add up to 1."""
        if population.with_rows and self.rows is None:
            cause = f"saved results hold no patient rows, and an average over {population.name} needs them"
            raise error(cause, hint="use the saved table of populations, or run the spec again")
        rows = self.rows or {}
        sizes = {study: sample.size for study, sample in enumerate(self.samples) if sample}
        parts = [(rows[study], sizes[study]) for study in population.with_rows]
        parts += [(self._typical(margins), size) for size, margins in population.groups]
        points = np.vstack([points for points, _ in parts]) - population.means
        points[:, list(population.fixed)] = 0
        weights = np.concatenate([np.full(len(points), size / len(points)) for points, size in parts])
        return points, weights / weights.sum()

    def within_studies(self, shares: Mapping[str, float]) -> tuple[Array, Array]:
        """As `patients`, for a mixture of some studies' typical patients, each less its own study's means."""
        points, weights = [], []
        for name, share in shares.items():
            study = self.by_name[name]
            groups = [*study.groups, *filter(None, (self.samples[each] for each in study.with_rows))]
            for size, margins in groups:
                points.append(self._typical(margins) - study.means)
                weights.append(np.full(POINTS, share * size / sum(each.size for each in groups) / POINTS))
        return np.vstack(points), np.concatenate(weights)

    @cached_property
    def with_stand_ins(self) -> "Adjustment":
        """Rows that were not saved give way to typical patients with their means and SDs. That is close
        enough for a figure, but not for a table."""
        if self.rows is not None:
            return self
        rows = {study: self._typical(each.margins) for study, each in enumerate(self.samples) if each}
        return replace(self, rows=rows)


def slopes(
    covariates: Sequence[Covariate], modifiers: Sequence[Modifier], index: Sequence[Array], arms: int
) -> tuple[Formula, dict[str, Array]]:
    """(..., arms, covariates): each covariate's prognostic slope, plus any that the arm's treatment adds.
    `index` says, for each modifier, which of its slopes each arm takes. Also the inputs of that formula."""
    inputs, columns = {}, []
    by_label = {m.covariate.label: (m, own) for m, own in zip(modifiers, index, strict=True)}
    for place, covariate in enumerate(covariates):
        inputs[own := f"{PROGNOSTIC}_{place + 1}_of_row"] = np.full(arms, place)
        terms = [formula("slopes[place]", slopes=PROGNOSTIC, place=own)]
        if covariate.label in by_label:
            modifier, taken = by_label[covariate.label]
            for part, column in enumerate(np.atleast_2d(taken.T), 1):
                inputs[name := f"{modifier.symbol}_{part}_of_row"] = column
                terms.append(formula("join(slopes, 0.0)[index]", slopes=modifier.symbol, index=name))
        columns.append(combined("+", terms))
    return Apply("stack", tuple(columns)), inputs
