"""Every two treatments of every trial, and what that trial alone says of their difference."""

from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from mbdsl.analysis.direct.scoring import Scoring
from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.blocks import Block
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.rewrites import as_rates, unweighted
from mbdsl.plan.variables import Draws


class Results(NamedTuple):
    """Of the second treatment against the first, on the link scale. NaN stands for no estimate."""

    estimate: Array
    variance: Array


class Pairs:
    """A *group* is the arms of one trial that have one treatment, and is usually one arm. A pair is two
    groups of one trial. Pairs are sorted by comparison, and the sides of pair i are the sets 2i and 2i +
    1."""

    def __init__(self, plan: Plan, variables: Draws) -> None:
        """`variables` is one draw, which gives any ordinal cut-offs. No study is down-weighted here."""
        self.plan, self.variables = unweighted(as_rates(plan)), variables
        self.evidence = Evidence(self.plan, variables)
        trials = plan.trials
        keys, self.group = np.unique(
            np.column_stack([trials.study, trials.treatment]), axis=0, return_inverse=True
        )
        self.group_study, self.group_treatment = keys.T
        starts = np.searchsorted(self.group_study, np.arange(len(trials.studies) + 1)).tolist()
        groups = np.array([p for span in map(range, starts, starts[1:]) for p in combinations(span, 2)])
        shown = np.array([trials.place[treatment] for treatment in plan.shown if treatment in trials.place])
        places, comparison = np.unique(
            np.argsort(shown)[self.group_treatment[groups]], axis=0, return_inverse=True
        )
        self.compared = shown[places]  # (comparisons, 2), in the order in which the treatments are shown
        order = np.argsort(comparison, kind="stable")
        self.groups, self.comparison = groups[order], comparison[order]  # (pairs, 2) and (pairs,)
        self.study = self.group_study[self.groups[:, 0]]
        self.published = plan.gives_contrasts[self.study]

    def by_comparison(self, by_pair: Array) -> Array:
        return np.bincount(self.comparison, by_pair, len(self.compared))

    def by_group(self, by_arm: Array) -> Array:
        return np.bincount(self.group, by_arm)

    @cached_property
    def sides(self) -> Scoring:
        """With the data as they are."""
        groups, blocks = self.groups.ravel(), []
        for block in self.evidence.of_arms:
            starts, ends = (
                np.searchsorted(self.group[block.arm], groups, side) for side in ("left", "right")
            )
            rows = np.concatenate(list(map(np.arange, starts, ends)))
            blocks.append(block.rows(rows, np.repeat(np.arange(len(groups)), ends - starts)))
        crude = self.by_group(self.evidence.crude) / np.bincount(self.group)
        return Scoring(self.plan, blocks, self.variables, crude[groups])

    @cached_property
    def _seen(self) -> tuple[Array, Array]:
        """Whether each side has events, and whether it has non-events, as (pairs, 2). A mean has both."""
        events, others = np.ones((2, self.groups.size), bool)
        for block in (block for block in self.sides.blocks if "events" in block.inputs):
            events[block.arm] = self.sides.total(block, block.inputs["events"])[block.arm] > 0
            if "n" in block.inputs:
                spared = block.inputs["n"] - block.inputs["events"]
                others[block.arm] = self.sides.total(block, spared)[block.arm] > 0
        return events.reshape(-1, 2), others.reshape(-1, 2)

    @cached_property
    def zero_cell(self) -> Array:
        events, others = self._seen
        return np.asarray(~(events & others).all(axis=1))

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """Whether each pair rules out a very low effect, and a very high one."""
        low, high = self.plan.outcome.block.limits or (-np.inf, np.inf)
        below, above = self._seen[0] | np.isfinite(low), self._seen[1] | np.isfinite(high)
        return below[:, 1] & above[:, 0], below[:, 0] & above[:, 1]

    @cached_property
    def informative(self) -> Array:
        """False if neither side has events, or neither has non-events, and so a ratio could be anything."""
        return np.asarray(np.logical_or(*self.bounds))

    def corrected(self, chosen: Array) -> Scoring:
        """With 0.5 added to each cell of the chosen pairs."""
        blocks = []
        for block in self.sides.blocks:
            inputs = dict(block.inputs)
            if "events" in inputs:
                # An ordinal arm has its cells at the first cut-off, and the arms of a group share theirs.
                first = 1 - inputs.get("later", np.zeros(len(block.arm)))
                added = chosen[block.arm // 2] * first / (2 * self.sides.total(block, first)[block.arm])
                inputs["events"] = inputs["events"] + added
                if "n" in inputs:
                    inputs["n"] = inputs["n"] + 2 * added
            blocks.append(replace(block, inputs=inputs))
        return replace(self.sides, blocks=blocks)

    def differences(self, values: Array, variances: Array) -> Results:
        """From the working values of the sides. A published contrast is as it was given."""
        return Results(
            np.where(self.published, self._published.estimate, values[1::2] - values[::2]),
            np.where(self.published, self._published.variance, variances[1::2] + variances[::2]),
        )

    @cached_property
    def own_values(self) -> Array:
        """Of each side."""
        return self.corrected(self.zero_cell).own_values()

    @cached_property
    def own(self) -> Results:
        """The maximum likelihood estimates, with 0.5 added to each cell of a pair that has an empty one."""
        values, variances = self.corrected(self.zero_cell).working_values(self.own_values)
        if np.isfinite(self.plan.outcome.block.limits or np.inf).all():
            values, _ = self.sides.working_values(self.own_values)  # A risk difference needs no correction.
        return self.differences(values, variances)

    @cached_property
    def _published(self) -> Results:
        estimate, variance = np.zeros((2, len(self.study)))
        studies = self._studies_of_contrasts()
        for pair in np.flatnonzero(self.published).tolist():
            block, run, covariance = studies[self.study[pair]]
            first, second = self.groups[pair]
            arms = block.arm[run]
            weights = self._shares[arms] * (1.0 * (self.group[arms] == second) - (self.group[arms] == first))
            estimate[pair], variance[pair] = (
                weights @ block.inputs["mean"][run],
                weights @ covariance @ weights,
            )
        return Results(estimate, variance)

    @cached_property
    def _shares(self) -> Array:
        """Each arm's weight within its group, in a study of contrasts."""
        precision = 1 / np.maximum(self.evidence.contrast_variance, 1e-100)
        return np.asarray(precision / self.by_group(precision)[self.group])

    def _studies_of_contrasts(self) -> dict[int, tuple[Block, slice, Array]]:
        return {
            self.plan.trials.study[block.arm[run.start]]: (block, run, covariance)
            for block in self.evidence.of_contrasts
            for run, covariance in zip(block.runs, block.covariances, strict=True)
        }
