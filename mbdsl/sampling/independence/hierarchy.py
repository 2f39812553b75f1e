"""A plan in the simple form that most networks have, for sampling without a gradient.

An arm's predictor is its study's level, plus a linear function of some normal unknowns, plus a random effect.
Given tau the posterior is then log-concave, so it has one mode, and a normal distribution is close to it.
Arrays here are (arms or studies, draws).
"""

from functools import cached_property

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.blocks import Block
from mbdsl.plan.equations import Equations
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.priors import Prior, log_density
from mbdsl.plan.rewrites import regrouped

MOST_WORK = 1e8  # arms times the square of the linear unknowns: the cost of one normal approximation
FEW_EVENTS, MOST_SPARSE = 2, 0.25
LEAST_FITTED, MOST_PROBABILITY = 1e-250, 1 - 1e-12


def is_simple(plan: Plan) -> bool:
    others = [variable for variable in plan.variables if variable is not plan.tau]
    unknowns = sum(variable.size for variable in others if variable.role == "linear")
    return (
        len(plan.predictors) == 1
        and plan.level.risk is None
        and all(variable.role in ("linear", "baseline") for variable in others)
        and all(prior.family == "normal" for variable in others for prior in variable.priors)
        and not any(prior.parents for variable in plan.variables for prior in variable.priors)
        and all(_is_log_concave(plan, block) for block in plan.blocks)
        and len(plan.omitted) < len(plan.trials.studies)
        # The level of a study with no events runs over half of its prior, which is nothing like a normal.
        and (plan.absolute or plan.omitted.issuperset(Evidence(plan).empty_studies.tolist()))
        and _sparse_share(plan) <= MOST_SPARSE
        and 0 < len(plan.trials.study) * unknowns**2 <= MOST_WORK
    )


def _sparse_share(plan: Plan) -> float:
    """Of the fitted studies, those with very few events or non-events. The level of such a study has a long
    tail that is too seldom proposed for the weights to show it."""
    block = plan.blocks[0]
    if block.family.variance:
        return 0.0
    study, events = plan.trials.study[block.arm], block.inputs["events"]
    counts = [events, block.inputs[size] - events] if (size := block.family.size) else [events]
    fewest = np.min([np.bincount(study, count) for count in counts], axis=0)
    fitted = np.setdiff1d(study, list(plan.omitted))
    return float(np.sum(fewest[fitted] <= FEW_EVENTS) / max(len(fitted), 1))


def _is_log_concave(plan: Plan, block: Block) -> bool:
    """Counts are under each of their links. Means are if the link is a straight line."""
    if block.limits or not block.family.variance:
        return not block.limits
    low, middle, high = (
        block.fitted({plan.level.name: np.full(len(block.arm), x)}) for x in (-1.0, 0.0, 1.0)
    )
    return bool(np.allclose(low + high, 2 * middle, atol=0, rtol=1e-9))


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
    """`plan` has only the studies that are fitted, and `arms` says where its arms stand in the whole."""

    def __init__(self, whole: Plan) -> None:
        self.arms = np.flatnonzero(~whole.omitted_arms)
        starts = np.flatnonzero(np.diff(whole.trials.study[self.arms])) + 1
        self.plan = plan = regrouped(whole, np.split(self.arms, starts)) if whole.omitted else whole
        self.study, self.by_study = plan.trials.study, Totals(plan.trials.study, len(plan.trials.studies))
        self.by_arm = [Totals(block.arm, len(self.study)) for block in plan.blocks]
        self.linear = [variable for variable in plan.variables if variable.role == "linear"]
        heterogeneity = plan.level.heterogeneity
        self.arm_sds = heterogeneity.arm_sds(plan.trials) if heterogeneity else np.zeros(len(self.study))

        # The mean effects at 0 and at each unit vector give the design matrix.
        ends = np.cumsum([variable.size for variable in self.linear])
        probes = np.split(np.eye(ends[-1] + 1, ends[-1], -1), ends[:-1], axis=1)
        given = {variable.symbol: probe for variable, probe in zip(self.linear, probes, strict=True)}
        effects = Equations(plan).solved(given)["mean_effect"].T
        self.offset, self.design = effects[:, :1], np.ascontiguousarray(effects[:, 1:] - effects[:, :1])
        self.prior_mean = np.array(
            [prior.numbers[0] for variable in self.linear for prior in variable.priors]
        )
        self.prior_precision = np.zeros((ends[-1], ends[-1]))
        for variable, end in zip(self.linear, ends, strict=True):
            own = slice(end - variable.size, end)
            self.prior_precision[own, own] = _precision(variable.priors)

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
    def _anchor(self) -> Array | None:
        baselines = self.plan.level.baselines
        return (
            baselines.weights(self.plan.trials)[:, None] if baselines and baselines.averaged.any() else None
        )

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

    def linear_log_prior(self, unknowns: Array) -> Array:
        departure = unknowns - self.prior_mean[:, None]
        return np.asarray(-0.5 * (departure * (self.prior_precision @ departure)).sum(axis=0))

    def parameters(self, tau: Array, unknowns: Array) -> Array:
        """(draws, elements), in the plan's order."""
        rows = np.split(unknowns, np.cumsum([variable.size for variable in self.linear])[:-1])
        values = dict(zip(self.linear, rows, strict=True))
        return np.vstack([values.get(variable, tau) for variable in self.plan.parameters]).T

    def tau(self, x: Array) -> tuple[Array, Array]:
        """Its value at an unbounded coordinate x, which is 0 at a typical one, and the log prior density of
        x."""
        if not (variable := self.plan.tau):
            return 0 * x, 0 * x
        (prior,), power = variable.priors, 2 if variable.on_variance else 1
        (low, high), start = prior.support, variable.typical[0] ** power
        above = (start - low) * np.exp(power * x)
        value, slope = low + above, above
        if high < np.inf:
            share = above / (above + high - start)
            value, slope = low + (high - low) * share, share * (high - start) / (above + high - start)
        return value ** (1 / power), log_density(prior, value) + np.log(slope)


def _precision(priors: tuple[Prior, ...]) -> Array:
    """Of normal priors, of which those of one group have correlation 1/2."""
    sd = np.array([prior.numbers[1] for prior in priors])
    group = np.array([-1 - i if prior.group is None else prior.group for i, prior in enumerate(priors)])
    same = np.equal.outer(group, group)
    return np.asarray(2 * (np.eye(len(sd)) - same / (same.sum(axis=1) + 1)) / np.outer(sd, sd))
