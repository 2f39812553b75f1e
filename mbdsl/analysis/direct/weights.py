"""The weight that the fitted model gives to each arm, in its normal approximation."""

import numpy as np

from mbdsl.analysis.direct.scoring import MOST_STEPS, SETTLED, Scoring
from mbdsl.analysis.scores import arm_sds, mean_effects
from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.rewrites import as_rates
from mbdsl.plan.variables import Draws


def arm_weights(plan: Plan, point: Draws) -> Array:
    """One over the variance of an arm's value about its mean, from sampling and from its random effect.

    `point` is one draw of the parameters. The variance of a count is that at its fitted value, so an empty
    cell needs no correction. A study that the fit leaves out has no weight.
    """
    plan = as_rates(plan)
    trials, evidence = plan.trials, Evidence(plan, point)
    arms = Scoring(plan, evidence.of_arms, point, evidence.crude)
    mean = mean_effects(plan, point, evidence.crude[None, trials.baseline])[0]
    between, published = arm_sds(plan, point)[0] ** 2, plan.gives_contrasts[trials.study]
    eta = np.clip(evidence.crude, *arms.range)
    for _ in range(MOST_STEPS):
        values, variance = arms.working_values(eta)
        variance = np.where(published, evidence.contrast_variance, variance)
        weight = 1 / (variance + between)
        target = values - variance * weight * within_studies(plan, values - mean, weight)
        before, eta = eta, np.where(published | plan.omitted_arms, eta, arms.towards(eta, target))
        if (np.abs(eta - before) < SETTLED * np.sqrt(variance)).all():
            break
    return np.asarray(np.where(plan.omitted_arms, 0, weight))


def within_studies(plan: Plan, values: Array, weight: Array) -> Array:
    """Each arm's value less the weighted mean of its study's. Arms run along the last axis."""
    trials = plan.trials
    means = trials.by_study(weight * values) / np.maximum(trials.by_study(weight), 1e-300)
    return np.asarray(values - means[..., trials.study])
