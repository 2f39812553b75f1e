"""New outcomes on a plan's own design."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from mbdsl.plan import Plan
from mbdsl.plan.evidence import fitted_values
from mbdsl.plan.prediction import redrawn_arms
from mbdsl.plan.rewrites import without_empty_studies
from mbdsl.plan.variables import Draws


def redrawn(plan: Plan, truth: Draws, rng: np.random.Generator, studies: Collection[int]) -> Plan:
    """The plan with simulated outcomes in some studies. In `truth`, a baseline is that of a study's first
    arm."""
    trials, baselines = plan.trials, plan.level.baselines
    first_arms = np.zeros((1, len(trials.studies)))
    if baselines:
        first_arms[:, baselines.studies] = truth[baselines.symbol]
    eta = redrawn_arms(plan, truth, first_arms, rng)
    chosen, blocks = np.isin(trials.study, list(studies)), []
    for block, fitted in zip(
        plan.blocks, fitted_values(plan, {**truth, "eta": eta}, plan.blocks), strict=True
    ):
        drawn = block.simulated(fitted[0], rng)
        changed = {
            name: np.where(chosen[block.arm], values, block.inputs[name]) for name, values in drawn.items()
        }
        blocks.append(replace(block, inputs={**block.inputs, **changed}))
    return without_empty_studies(replace(plan, blocks=tuple(blocks), omitted=frozenset()))
