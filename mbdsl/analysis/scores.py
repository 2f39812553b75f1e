"""The log density of one study's data in each draw, with its baseline and random effects integrated out.

By arm, eta = level + mean effect + sd * u. Given the level the arms are independent, so the integral is one
over the level of a product of integrals over each u. Both are centred where a normal approximation peaks.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mbdsl.analysis.gaussian_scores import gaussian_density, is_all_gaussian
from mbdsl.data.arithmetic import Array
from mbdsl.emit.approximations import Approximations
from mbdsl.plan import Plan
from mbdsl.plan.equations import Datum, Equations
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.predictors import Predictor
from mbdsl.plan.priors import Prior, as_normal, log_density
from mbdsl.plan.rewrites import anchored_at_first_arms, regrouped
from mbdsl.plan.variables import Draws

LEVEL_NODES, WIDE_NODES, ARM_NODES = 15, 61, 7


def log_sum_exp(values: Array, axis: int = 0) -> Array:
    top = np.maximum(values.max(axis=axis, keepdims=True), -1e300)
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis))


def can_score(plan: Plan) -> bool:
    if plan.has_patients:
        return False
    return is_all_gaussian(plan) or (
        len(plan.predictors) == 1 and not plan.absolute and not (plan.solves_risk and plan.tau)
    )


class Densities(NamedTuple):
    """Each is a log density, in each draw."""

    whole: Array  # of all the study's data
    first: Array  # of its first arm's alone
    given: Array  # of the arm that is taken as given: the first if the prior is on that, or else each in turn


class GaussianScorer(NamedTuple):
    plan: Plan

    def densities(self, draws: Draws, study: int) -> Densities:
        plan, arms = self.plan, np.flatnonzero(self.plan.trials.study == study)
        if plan.gives_contrasts[study]:
            whole = gaussian_density(plan, draws, arms)
            return Densities(whole, np.zeros(len(whole)), np.zeros(len(whole)))
        averaged = any(each.baselines and each.baselines.averaged[study] for each in plan.treated)
        each = [gaussian_density(plan, draws, arm[None]) for arm in (arms if averaged else arms[:1])]
        return Densities(gaussian_density(plan, draws, arms), each[0], np.mean(each, axis=0))


def scorer_of(plan: Plan, draws: Draws) -> "Scorer | GaussianScorer":
    return GaussianScorer(plan) if is_all_gaussian(plan) else Scorer(plan, draws)


class Scorer:
    """It can score the draws of any refit of the plan, also on a study that the refit left out."""

    def __init__(self, plan: Plan, draws: Draws) -> None:
        self.plan = replace(plan, omitted=frozenset())
        medians = {symbol: np.median(values, axis=0, keepdims=True) for symbol, values in draws.items()}
        approximations = Approximations(self.plan, medians)
        self.crude, self.bounded = approximations.evidence.crude, np.array(approximations.evidence.bounded)
        self.working = approximations.working_values()
        for _ in range(2):
            self.working = approximations.working_values(self._mode(approximations.evidence, medians))

    def _mode(self, evidence: Evidence, medians: Draws) -> Array:
        """About where each arm's predictor lies, given the medians of the parameters."""
        plan, trials = self.plan, self.plan.trials
        y, v = working_values(self.working, plan, medians)
        variance = (arm_sds(plan, medians) ** 2)[0]
        mu = self.crude[trials.baseline][None]
        residual = y[0] - mean_effects(plan, medians, mu)[0]
        weight = 1 / (v + variance)
        residual -= (trials.by_study(weight * residual) / trials.by_study(weight))[trials.study]
        # It is kept near the crude value, and inside any limits.
        low, high = np.clip(
            (np.array(evidence.limits) - self.crude) / 2, -5 * plan.level.unit, 5 * plan.level.unit
        )
        return np.asarray(self.crude + np.clip(y[0] - v * weight * residual - self.crude, low, high))

    def densities(self, draws: Draws, study: int) -> Densities:
        arms = np.flatnonzero(self.plan.trials.study == study)
        alone = regrouped(self.plan, [arms])
        if self.plan.gives_contrasts[study]:
            return _of_contrasts(alone, draws)
        working = {name: datum._replace(values=datum.values[arms]) for name, datum in self.working.items()}
        return _Study(alone, draws, working, self.crude[arms], self.bounded[:, arms]).densities()

    def with_effects(self, draws: Draws) -> Draws:
        """The draws with the effect of every node, which all the studies share."""
        return {**draws, "effect": np.atleast_2d(Equations(self.plan).solved(draws)["effect"])}


def working_values(working: dict[str, Datum], plan: Plan, draws: Draws) -> tuple[Array, Array]:
    """Each arm as a normal observation, (draws or 1, arms), and its variance."""
    y = working["y"].values[None]
    if own := [draws[symbol] for block in plan.blocks for symbol in block.symbols]:
        y = y + np.hstack(own) @ working["y_slope"].values.T
    return y, working["v"].values


def arm_sds(plan: Plan, draws: Draws) -> Array:
    """(draws, arms): of the random effects."""
    if heterogeneity := plan.level.heterogeneity:
        return np.asarray(draws[heterogeneity.symbol] * heterogeneity.arm_sds(plan.trials))
    return np.zeros((len(draws["d"]), len(plan.trials.study)))


def mean_effects(plan: Plan, draws: Draws, first_arms: Array) -> Array:
    """(..., draws, arms): each arm against its study's first, whose value matters if baseline risk does."""
    plan, given = anchored_at_first_arms(plan), dict(draws)
    if baselines := plan.level.baselines:
        given[baselines.symbol] = first_arms[..., baselines.studies]
    effects = np.atleast_2d(Equations(plan).solved(given)["delta" if baselines else "eta"])
    return np.asarray(effects - effects[..., plan.trials.baseline[plan.trials.study]])


def _of_contrasts(alone: Plan, draws: Draws) -> Densities:
    (block,), variance = alone.blocks, arm_sds(alone, draws)[:, :, None] ** 2
    covariance = block.covariances[0] + variance[:, :1] + variance[:, 1:] * np.eye(len(block.arm))
    means = mean_effects(replace(alone, predictors=(_without_risk(alone),)), draws, np.zeros(1))
    residual = np.broadcast_to(block.inputs["mean"] - block.at_rows(means), covariance.shape[:2])
    distance = (residual * np.linalg.solve(covariance, residual[..., None])[..., 0]).sum(axis=1)
    nothing = np.zeros(len(covariance))
    return Densities(-(distance + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2, nothing, nothing)


def _without_risk(alone: Plan) -> Predictor:
    """Baseline risk cancels in a study of contrasts, as its arms must have one slope."""
    return replace(alone.level, modifiers=tuple(m for m in alone.level.modifiers if not m.covariate.latent))


def _stretched_grid(count: int, scale: Array | float, reach: Array | float) -> tuple[Array, Array]:
    """Nodes that are dense near 0 and sparse far out, with their log weights, each (nodes, draws or 1)."""
    end = np.arcsinh(np.atleast_1d(reach / scale))
    t = np.linspace(-1, 1, count)[:, None] * end
    return scale * np.sinh(t), np.log(scale * np.cosh(t) * 2 * end / (count - 1))


class _Study:
    """`alone` is the plan of one study that gives arms."""

    def __init__(
        self, alone: Plan, draws: Draws, working: dict[str, Datum], crude: Array, bounded: Array
    ) -> None:
        assert alone.level.baselines
        self.alone, self.draws, self.crude, self.bounded = alone, draws, crude, bounded
        (self.block,), (self.prior,) = alone.blocks, alone.variable[alone.level.baselines.symbol].priors
        self.averaged, self.sd = bool(alone.level.baselines.averaged[0]), arm_sds(alone, draws)
        self.y, self.v = (
            np.broadcast_to(x, self.sd.shape).copy() for x in working_values(working, alone, draws)
        )
        self.prior_mean: Array | float
        self.prior_sd: Array | float
        self.prior_mean, self.prior_sd = (
            self.prior.given(draws) if self.prior.parents else as_normal(self.prior)
        )
        if alone.level.risk and alone.trials.has_reference[0]:
            # The working values leave out the prior on a baseline that is also a covariate.
            precision = 1 / self.v[:, 0] + 1 / self.prior_sd**2
            self.y[:, 0] = (self.y[:, 0] / self.v[:, 0] + self.prior_mean / self.prior_sd**2) / precision
            self.v[:, 0] = 1 / precision

    def log_likelihood(self, k: int, eta: Array) -> Array:
        """Of arm k, at eta shaped (..., draws)."""
        rows = np.flatnonzero(self.block.arm == k)
        block = self.block.rows(rows, self.block.arm[rows])
        own = {symbol: self.draws[symbol] for symbol in block.symbols}
        total = block.log_likelihood(block.fitted({self.alone.level.name: eta[..., None], **own})).sum(
            axis=-1
        )
        low, high = block.limits or (-np.inf, np.inf)
        return np.where((low < eta) & (eta < high), total, -np.inf)

    def nodes(self, k: int, centre: Array) -> tuple[Array, Array]:
        """Gauss-Hermite nodes for arm k's eta around `centre`, and each one's term of the integral."""
        sd, v = self.sd[:, k], self.v[:, k]
        count = 1 if not sd.any() else ARM_NODES if self._is_regular(k) else 3 * ARM_NODES
        z, weight = (x.reshape(-1, *[1] * centre.ndim) for x in np.polynomial.hermite_e.hermegauss(count))
        spread = np.sqrt(v / (v + sd**2))
        u = sd * (self.y[:, k] - centre) / (v + sd**2) + spread * z
        eta = centre + sd * u
        return eta, np.log(weight * spread / math.sqrt(2 * math.pi)) + (
            z**2 - u**2
        ) / 2 + self.log_likelihood(k, eta)

    def _is_regular(self, arms: int | slice) -> bool:
        return bool(self.bounded[:, arms].all() and not self.block.limits)

    def grid(self, arms: slice, centre: Array, spread: Array) -> tuple[Array, Array]:
        """For the level that some arms inform. Without events it spreads over half of its prior."""
        if self._is_regular(arms) and self.prior.support[0] == -np.inf and not self.alone.level.risk:
            nodes, log_weights = _stretched_grid(LEVEL_NODES, 4 * spread, 6.5 * spread)
        elif self.prior.parents or (self.bounded[:, arms].any(axis=1).all() and not self._risk_is_open()):
            nodes, log_weights = _stretched_grid(WIDE_NODES, spread, 30 * spread)
        else:
            centre, sd = self.crude[arms][:1], float(self.prior_sd)
            nodes, log_weights = _stretched_grid(
                2 * WIDE_NODES, min(sd, 1.0), 8 * sd + abs(self.prior_mean - centre)
            )
        return centre + nodes, log_weights

    def _risk_is_open(self) -> bool:
        """At a slope near -1 the other arms say nothing of a baseline whose own arm has no events."""
        return self.alone.level.risk is not None and not self.bounded[:, 0].all()

    def arm_alone(self, k: int) -> Array:
        """The log density of one arm's data, with the baseline's prior on it."""
        varies = slice(None) if self.block.symbols or self.prior.parents else slice(1)
        nodes, log_weights = self.grid(slice(k, k + 1), self.y[varies, k], np.sqrt(self.v[varies, k]))
        terms = self.log_likelihood(k, nodes) + log_density(self.prior, nodes, self.draws) + log_weights
        return np.broadcast_to(log_sum_exp(terms), len(self.sd))

    def densities(self) -> Densities:
        alone, count = self.alone, self.sd.shape[1]
        means, weight = mean_effects(alone, self.draws, self.y[:, :1]), 1 / (self.v + self.sd**2)
        total = weight.sum(axis=1)
        levels, log_weights = self.grid(
            slice(None), (weight * (self.y - means)).sum(axis=1) / total, total**-0.5
        )
        levels = np.broadcast_to(levels, (len(levels), len(total)))
        first, terms = self.nodes(0, levels)
        if alone.level.risk:
            # Baseline risk makes the other arms' means depend on each node of the first arm.
            means = mean_effects(alone, self.draws, first[..., None])
        if self.averaged:
            # The average of the arms is that of their means, plus that of their random effects.
            variance = np.maximum(
                self.prior_sd**2 - (self.sd**2).sum(axis=1) / count**2, self.prior_sd**2 / 100
            )
            departure = (levels + means.mean(axis=-1) - self.prior_mean) / np.sqrt(variance)
            terms = terms + log_density(Prior("normal", (0.0, 1.0)), departure) - np.log(variance) / 2
        else:
            terms = terms + log_density(self.prior, first, self.draws)
        for k in range(1, count):
            terms = terms + log_sum_exp(self.nodes(k, levels + means[..., k])[1])
        each = [self.arm_alone(k) for k in range(count if self.averaged else 1)]
        return Densities(log_sum_exp(log_sum_exp(terms) + log_weights), each[0], np.mean(each, axis=0))
