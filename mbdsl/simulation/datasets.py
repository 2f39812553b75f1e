"""New outcomes on a plan's own design."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.ir.problems import InputError, error
from mbdsl.plan import Plan
from mbdsl.plan.evidence import Evidence, fitted_values
from mbdsl.plan.prediction import redrawn_arms, redrawn_predictors
from mbdsl.plan.rewrites import without_empty_studies
from mbdsl.plan.variables import Draws
from mbdsl.simulation.patients import with_new_patients

MOST_TRIES = 1000


def redrawn(
    plan: Plan, truth: Draws, rng: np.random.Generator, studies: Collection[int], stated: bool = True
) -> Plan:
    """The plan with simulated outcomes in some studies. In `truth`, a baseline is that of a study's first
    arm. It raises an `InputError` if the truth gives one of their arms an impossible risk.

    If any of the truth is `stated`, the mean effects must be possible themselves, or the data would not show
    them. A truth that the model drew may rely on its random effects, as the posterior does.
    """
    trials, baselines = plan.trials, plan.level.baselines
    first_arms = np.zeros((1, len(trials.studies)))
    if baselines:
        first_arms[:, baselines.studies] = truth[baselines.symbol]
    chosen, blocks = np.isin(trials.study, list(studies)), []
    if plan.predictors[1:] or plan.survival:
        etas = redrawn_predictors(plan, truth, rng)
    else:
        etas = {"eta": _possible_arms(plan, truth, first_arms, chosen, stated, rng)}
    # A planned trial gives a hazard ratio, so either every arm's patients are drawn again, or none.
    if plan.survival and chosen[0]:
        plan = with_new_patients(plan, {**truth, **etas}, rng)
    for block, fitted in zip(plan.blocks, fitted_values(plan, {**truth, **etas}, plan.blocks), strict=True):
        drawn = {} if block.coefficients else block.given(truth).simulated(fitted[0], rng)
        changed = {
            name: np.where(chosen[block.arm], values, block.inputs[name]) for name, values in drawn.items()
        }
        blocks.append(replace(block, inputs={**block.inputs, **changed}))
    return without_empty_studies(replace(plan, blocks=tuple(blocks), omitted=frozenset()))


def _possible_arms(
    plan: Plan, truth: Draws, first_arms: Array, chosen: Array, stated: bool, rng: np.random.Generator
) -> Array:
    """(1, arms): the predictor with new random effects, which keep the `chosen` arms within their limits."""
    eta = redrawn_arms(plan, truth, first_arms, rng)
    if not any(block.limits for block in plan.blocks):
        return eta
    study, (low, high) = plan.trials.study, Evidence(plan).limits

    def outside(values: Array) -> Array:
        return np.flatnonzero(chosen & ((values[0] < low) | (values[0] > high)))

    means, heterogeneity = eta, plan.level.heterogeneity
    if heterogeneity:
        means = redrawn_arms(plan, {**truth, heterogeneity.symbol: np.zeros((1, 1))}, first_arms, rng)
    if (stated or not heterogeneity) and len(arms := outside(means)):
        raise _impossible(plan, arms[0], means[0, arms[0]] < low[arms[0]])
    for _ in range(MOST_TRIES):
        if not len(arms := outside(eta)):
            return eta
        eta = np.where(np.isin(study, study[arms]), redrawn_arms(plan, truth, first_arms, rng), eta)
    raise error(
        f"under the true values, {MOST_TRIES:,} draws of the random effects all gave an arm of study "
        f"'{plan.trials.studies[study[arms[0]]]}' a risk outside 0 to 1",
        hint="state a smaller true effect or tau, or use 'link logit'",
    )


def _impossible(plan: Plan, arm: int, too_low: bool) -> InputError:
    trials, risk = plan.trials, "below 0" if too_low else "above 1"
    return error(
        f"the true values give {trials.arm_labels[arm]} a risk {risk} in study "
        f"'{trials.studies[trials.study[arm]]}', so its outcomes cannot be simulated",
        hint="state a smaller true effect or another baseline for that study, or use 'link logit'",
    )
