"""What the rows say of each arm, before any model of the effects: crude values, and the likelihood's
shape."""

from functools import cached_property

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan.blocks import WEIGHT, Block
from mbdsl.plan.equations import Equations
from mbdsl.plan.plan import Plan
from mbdsl.plan.variables import Draws

FAR = 30  # from an arm's crude value, on the link scale
NEWTON_STEPS = 4


def fitted_values(plan: Plan, values: Draws, blocks: tuple[Block, ...] | None = None) -> list[Array]:
    """For each block, (draws, rows). `values` holds each predictor's `eta` by arm, and the blocks'
    variables."""
    return [block.fitted(by_row(plan, block, values)) for block in blocks or plan.fitted_blocks]


def by_row(plan: Plan, block: Block, values: Draws) -> dict[str, Array]:
    """What a block's equations start from."""
    predictors = {p.name: block.at_rows(values[p.named("eta")]) for p in plan.predictors}
    return predictors | {symbol: values[symbol] for symbol in block.symbols}


def coefficient_values(plan: Plan, values: Draws) -> list[Array]:
    """Each is (draws, rows). Only the first block can have any. Their sums are kept after those of the fitted
    values."""
    block = plan.blocks[0]
    solved = block.solved(by_row(plan, block, values)) if block.coefficients else {}
    return [solved[name] for name in block.coefficients]


def mean_coefficients(plan: Plan, means: Array) -> dict[str, Array]:
    """By name, from the means of what was summed."""
    names = plan.blocks[0].coefficients
    return dict(zip(names, np.split(means[..., len(plan.row_arms) :], len(names), axis=-1), strict=True))


def plugged_in(plan: Plan, means: Array, variables: Draws) -> Array:
    """The fitted values of the plug-in deviance, from the means of what was summed, which are (sets,
    columns), and of the blocks' variables."""
    block = plan.fitted_blocks[0]
    if not block.coefficients:
        return means
    others = means[..., len(block.arm) : len(plan.row_arms)]
    return np.concatenate([block.fitted({**variables, **mean_coefficients(plan, means)}), others], axis=-1)


def split_rows(plan: Plan, values: Array) -> list[tuple[Block, Array]]:
    """Each block as it is fitted, with its part of values that run over the rows of all."""
    ends = np.cumsum([len(block.arm) for block in plan.blocks])
    return list(zip(plan.fitted_blocks, np.split(values, ends[:-1], axis=-1), strict=True))


def deviance(plan: Plan, fitted: Array, variables: Draws | None = None) -> Array:
    """`variables` gives any correlation that is estimated, in each draw."""
    parts = [block.deviance(part, variables) for block, part in split_rows(plan, fitted)]
    return np.concatenate(parts, axis=-1)


def _shared_variance(covariance: Array) -> float:
    """The part of their variance that a study's contrasts share, which is that of its first arm.

    Two arms alone cannot show it, and then each is given half.
    """
    count = len(covariance)
    most = 1 / np.linalg.solve(covariance, np.ones(count)).sum()
    natural = (covariance.sum() - covariance.trace()) / (count * (count - 1)) if count > 1 else most / 2
    return float(np.clip(natural, 0.001 * most, 0.999 * most))


class Evidence:
    """About the plan's `level`, from all its rows, whether or not their studies are left out of the fit."""

    def __init__(self, plan: Plan, variables: Draws | None = None) -> None:
        """`variables` gives one draw of the blocks' own variables, if not their typical values."""
        self.plan, self.arms = plan, len(plan.trials.study)
        self.variables = {s: (variables or plan.typical)[s] for block in plan.blocks for s in block.symbols}
        self.blocks = [block.totals or block for block in plan.blocks]
        self.of_arms = [block for block in self.blocks if block.versus is None]
        # The shape of the likelihood is that of the patients themselves, while they are at hand.
        self.in_full = [block for block in plan.blocks if block.units] or self.of_arms
        self.of_contrasts = [block for block in plan.blocks if block.versus is not None]

    def _by_arm(self, block: Block, values: Array) -> Array:
        return np.bincount(block.arm, np.ravel(values), self.arms)

    @cached_property
    def crude(self) -> Array:
        """Each arm's own value on the link scale. In a study of contrasts, the first arm's is 0."""
        total, count = np.zeros((2, self.arms))
        for block in self.blocks:
            total += self._by_arm(
                block, block.crude_values(self.plan.level.name, self.variables) * block.is_point
            )
            count += self._by_arm(block, block.is_point)
        return np.asarray(total / np.maximum(count, 1))

    @cached_property
    def contrast_variance(self) -> Array:
        """Each arm's own part of the variance of its study's contrasts; 0 in a study that gives arms."""
        variance = np.zeros(self.arms)
        for block in self.of_contrasts:
            assert block.versus is not None
            for run, covariance in zip(block.runs, block.covariances, strict=True):
                variance[block.versus[run]] = shared = _shared_variance(covariance)
                variance[block.arm[run]] = covariance.diagonal() - shared
        return variance

    @cached_property
    def crude_variance(self) -> Array:
        """Of each arm's crude value, under a link that leaves the outcome as it is."""
        variance = self.contrast_variance.copy()
        for block in self.of_arms:
            if block.family.variance:
                variance[block.arm] = block.family.variance(block.inputs)
            else:
                variance[block.arm] = 1 / self.derivatives(self.crude)[1][block.arm]
        return variance

    @cached_property
    def limits(self) -> tuple[Array, Array]:
        """Between which each arm's predictor must lie."""
        low, high = np.full(self.arms, -np.inf), np.full(self.arms, np.inf)
        for block in self.blocks:
            if block.limits:
                low[block.arm], high[block.arm] = block.limits
        return low, high

    def _fitted(self, block: Block, eta: Array) -> Array:
        others = {name: values[block.arm] for name, values in self._other_predictors.items()}
        return block.fitted({self.plan.level.name: eta[block.arm], **others, **self.variables})

    @cached_property
    def _other_predictors(self) -> dict[str, Array]:
        """By arm, at their typical values."""
        others = self.plan.predictors[1:]
        solved = Equations(self.plan).solved(self.plan.typical) if others else {}
        return {each.name: np.ravel(solved[each.named("eta")]) for each in others}

    def log_likelihood(self, eta: Array, blocks: list[Block] | None = None) -> Array:
        """Of each arm, up to a constant. It is 0 in a study of contrasts."""
        parts = (
            self._by_arm(block, block.deviance(self._fitted(block, eta))) for block in blocks or self.of_arms
        )
        return sum(parts, np.zeros(self.arms)) / -2

    @cached_property
    def _ruled_out(self) -> Array:
        """For each arm, a log likelihood that one event against the odds falls far below, at any weight."""
        least = np.full(self.arms, -0.5)
        for block in self.of_arms:
            least[block.arm] = -0.5 * block.inputs.get(WEIGHT, 1.0)
        return least

    @cached_property
    def bounded(self) -> tuple[Array, Array]:
        """Whether each arm's data rule out very low values (it has events), and very high ones."""
        sure = self.contrast_variance > 0
        for block in self.of_arms:
            if block.family.variance:
                sure[block.arm] = True
        low, high = self.limits
        below, above = (self.log_likelihood(self.crude + far) < self._ruled_out for far in (-FAR, FAR))
        observed = np.isin(np.arange(self.arms), self.plan.row_arms)
        return observed & below | sure | np.isfinite(low), observed & above | sure | np.isfinite(high)

    @cached_property
    def reaches_limits(self) -> list[Array]:
        """Whether each arm's data allow its lower limit, as no events allow a risk of 0; and its upper
        one."""
        ends = (np.where(np.isfinite(limit), limit, self.crude) for limit in self.limits)
        return [
            np.isfinite(limit) & (self.log_likelihood(end) > self._ruled_out)
            for limit, end in zip(self.limits, ends, strict=True)
        ]

    @cached_property
    def empty_studies(self) -> Array:
        """Those with no events in any arm, or nothing but events. They say nothing of any difference."""
        below, above = (self.plan.trials.by_study(side * 1) > 0 for side in self.bounded)
        return np.flatnonzero(~(below & above))

    @cached_property
    def bounding_pairs(self) -> Array:
        """Pairs of a study's arms that bound their difference: the first has events, the second
        non-events."""
        (below, above), pairs = self.bounded, self.plan.trials.pairs
        pairs = np.concatenate([pairs, pairs[:, ::-1]])
        return np.asarray(pairs[below[pairs[:, 0]] & above[pairs[:, 1]]])

    def derivatives(self, eta: Array) -> tuple[Array, Array]:
        """The slope of each arm's log likelihood, and its information."""
        low, high = self.limits
        step = np.minimum(1e-3 * self.plan.level.unit, np.minimum(eta - low, high - eta) / 10)
        below, at, above = (self.log_likelihood(eta + shift, self.in_full) for shift in (-step, 0, step))
        information = (2 * at - above - below) / step**2
        for block in self.in_full:
            if block.family.variance:
                # Far below an observed mean, the curvature under a log link has the wrong sign. The
                # expected information has not.
                rise = (self._fitted(block, eta + step) - self._fitted(block, eta - step)) / (
                    2 * step[block.arm]
                )
                expected = self._by_arm(block, rise**2 / block.family.variance(block.inputs))
                information[block.arm] = expected[block.arm]
        return (above - below) / (2 * step), information

    def own_results(self, pairs: Array) -> tuple[Array, Array]:
        """For pairs of arms, the second against the first from their study's data alone, and its SE.

        These are the usual maximum likelihood estimates, with 0.5 added to the cells of an arm that has none.
        """
        eta, unit, (low, high) = self.crude, self.plan.level.unit, self.limits
        # An arm whose likelihood is greatest at an end keeps its crude value.
        at_limit = np.logical_or(*self.reaches_limits)
        inside = np.logical_and(*self.bounded) & ~at_limit
        for _ in range(NEWTON_STEPS):
            slope, information = self.derivatives(eta)
            step = np.clip(slope / np.maximum(information, 1e-300), -unit, unit)
            eta = eta + inside * np.clip(step, (low - eta) / 2, (high - eta) / 2)
        information = self.derivatives(eta)[1] + np.where(
            at_limit, 0.5 / np.minimum(eta - low, high - eta) ** 2, 0
        )
        variance = (1 / np.maximum(information, 1e-300))[pairs].sum(axis=1)
        for block in self.of_contrasts:
            for i in np.flatnonzero(np.isin(pairs, block.arm).any(axis=1)):
                variance[i] = contrast_covariance(block, pairs[i, 0], pairs[i, 1:]).item()
        return np.diff(eta[pairs])[:, 0], np.sqrt(variance)


def contrast_covariance(block: Block, versus: int, arms: Array) -> Array:
    """Of some arms of one study of contrasts, against any other of its arms."""
    row = np.flatnonzero(np.isin(block.arm, [versus, *arms]))[0]
    number = next(number for number, run in enumerate(block.runs) if row < run.stop)
    published = block.arm[block.runs[number]]
    signs = np.equal.outer(arms, published) * 1.0 - (published == versus)
    return np.asarray(signs @ block.covariances[number] @ signs.T)
