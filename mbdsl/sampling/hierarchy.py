"""A plan in the form that most networks have, for the samplers that need no gradient.

An arm's predictor is its study's level, plus its mean effect, plus a random effect, and its likelihood is
log-concave in that. Arrays here are (arms or studies, draws).
"""

from functools import cached_property

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.blocks import Block
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.priors import log_density
from mbdsl.plan.rewrites import regrouped
from mbdsl.plan.variables import Variable

LEAST_FITTED, MOST_PROBABILITY = 1e-250, 1 - 1e-12


class PoorProposals(Exception):
    """They may miss part of the posterior, so another sampler must take over."""


def is_hierarchy(plan: Plan) -> bool:
    baselines = [prior for v in plan.variables if v.role == "baseline" for prior in v.priors]
    return (
        len(plan.predictors) == 1
        and plan.level.risk is None
        and all(prior.family == "normal" and not prior.symbols for prior in baselines)
        and all(_is_log_concave(plan, block) for block in plan.blocks)
        and len(plan.omitted) < len(plan.trials.studies)
    )


def _is_log_concave(plan: Plan, block: Block) -> bool:
    """Counts are under each of their links. Means are if the link is a straight line."""
    if block.limits or block.symbols or block.units:
        return False
    if not block.family.variance:
        return True
    low, middle, high = (
        block.fitted({plan.level.name: np.full(len(block.arm), x)}) for x in (-1.0, 0.0, 1.0)
    )
    return bool(np.allclose(low + high, 2 * middle, atol=0, rtol=1e-9))


def within_support(support: Array, start: Array, x: Array) -> tuple[Array, Array]:
    """The value at an unbounded coordinate x, which is 0 at `start`, and the log of its slope by x."""
    low, high = support
    above = (start - low) * np.exp(x)
    if np.isinf(high).all():
        return low + above, np.log(above)
    share = above / (above + high - start)
    return low + (high - low) * share, np.log((high - low) * share * (high - start) / (above + high - start))


def sd_at(variable: Variable, element: int, x: Array) -> tuple[Array, Array]:
    """An SD at an unbounded coordinate x, which is 0 at its typical value, and the log prior density of x."""
    prior, power = variable.priors[element], 2 if variable.on_variance else 1
    value, log_slope = within_support(np.array(prior.support), variable.typical[element] ** power, power * x)
    return value ** (1 / power), log_density(prior, value) + log_slope


class Totals:
    """Adds up rows by their sorted groups. It takes every group's first row at once, then every second."""

    def __init__(self, group: Array, size: int) -> None:
        turn = np.arange(len(group)) - np.searchsorted(group, group)
        self.size = size
        self.turns = [(np.flatnonzero(turn == k), group[turn == k]) for k in range(turn.max() + 1)]
        self.unchanged = size == len(group) and len(self.turns) == 1

    def __call__(self, values: Array) -> Array:
        if self.unchanged:
            return values
        totals = np.zeros((self.size, *values.shape[1:]))
        for rows, groups in self.turns:
            totals[slice(None) if len(groups) == self.size else groups] += values[rows]
        return totals


class Hierarchy:
    """`plan` has only the studies that are fitted, and `arms` says where its arms stand in the `whole`."""

    def __init__(self, whole: Plan) -> None:
        self.whole, self.arms = whole, np.flatnonzero(~whole.omitted_arms)
        starts = np.flatnonzero(np.diff(whole.trials.study[self.arms])) + 1
        self.plan = plan = regrouped(whole, np.split(self.arms, starts)) if whole.omitted else whole
        self.study, self.by_study = plan.trials.study, Totals(plan.trials.study, len(plan.trials.studies))
        self.by_arm = [Totals(block.arm, len(self.study)) for block in plan.blocks]
        heterogeneity = plan.level.heterogeneity
        self.arm_sds = heterogeneity.arm_sds(plan.trials) if heterogeneity else np.zeros(len(self.study))

    @cached_property
    def baseline_priors(self) -> tuple[Array, Array]:
        """The mean and the precision for each study. The precision is 0 in one that has no baseline."""
        mean, precision = np.zeros((2, len(self.plan.trials.studies), 1))
        if baselines := self.plan.level.baselines:
            means, sds = np.transpose(
                [prior.numbers for prior in self.plan.variable[baselines.symbol].priors]
            )
            mean[baselines.studies, 0], precision[baselines.studies, 0] = means, sds**-2
        return mean, precision

    @cached_property
    def first_arm_priors(self) -> tuple[Array, Array]:
        """The same by arm, as if each prior were on its study's first arm."""
        first = np.isin(np.arange(len(self.study)), self.plan.trials.baseline)[:, None]
        mean, precision = self.baseline_priors
        return np.where(first, mean[self.study], 0), np.where(first, precision[self.study], 0)

    @cached_property
    def _anchor(self) -> Array | None:
        baselines = self.plan.level.baselines
        return (
            baselines.weights(self.plan.trials)[:, None] if baselines and baselines.averaged.any() else None
        )

    @cached_property
    def _crude(self) -> Array:
        return Evidence(self.whole).crude

    def every_arm(self, eta: Array) -> Array:
        """(draws, the whole plan's arms), from (draws, arms). Those that are left out keep their crude
        values."""
        if not self.whole.omitted:
            return eta
        every = np.tile(self._crude, (len(eta), 1))
        every[:, self.arms] = eta
        return every

    def log_likelihood(self, eta: Array) -> Array:
        """Of each arm, up to a constant. That of a contrast goes with the later of its arms."""
        parts = []
        for block, by_arm in zip(self.plan.blocks, self.by_arm, strict=True):
            rows = eta.T if by_arm.unchanged and block.versus is None else block.at_rows(eta.T)
            parts.append(by_arm(block.deviance(block.fitted({self.plan.level.name: rows})).T))
        return np.asarray(-0.5 * sum(parts[1:], parts[0]))

    def is_accurate(self, eta: Array) -> bool:
        """Whether `log_likelihood` is, over the range of these draws. It goes through the fitted values, so
        it is not where one of them rounds to 0 or 1 against the data."""
        ends = np.array([eta.min(axis=1), eta.max(axis=1)])
        for block in self.plan.blocks:
            if block.family.variance:
                continue
            fitted = block.fitted({self.plan.level.name: block.at_rows(ends)})
            observed = block.family.observed(block.inputs)
            if ((fitted < LEAST_FITTED) & (observed > 0)).any():
                return False
            if block.family.size and ((fitted > MOST_PROBABILITY) & (observed < 1)).any():
                return False
        return True

    def baseline_log_prior(self, eta: Array) -> Array:
        """Of each study, up to a constant."""
        mean, precision = self.baseline_priors
        mu = eta[self.plan.trials.baseline] if self._anchor is None else self.by_study(self._anchor * eta)
        return np.asarray(-0.5 * precision * (mu - mean) ** 2)
