"""The log density of one study's rows over time in each draw, with its own unknowns integrated out.

It is exact for normal rows on the link scale. For others, the normal approximation is corrected by importance
sampling.
"""

from dataclasses import replace

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.linearity import (
    crude_levels,
    is_on_link_scale,
    linear_predictors,
    linearised,
    log_likelihood_ratios,
    skewed_rows,
)
from mbdsl.plan.rewrites import regrouped
from mbdsl.plan.variables import Draws
from mbdsl.sampling.ensemble.gaussian import Gaussian, is_gaussian

SAMPLES = 16  # of a study's own unknowns, in each draw


def _normal(plan: Plan) -> Plan:
    return plan if is_on_link_scale(plan.blocks[0]) else linearised(plan, crude_levels(plan))


def is_all_gaussian(plan: Plan) -> bool:
    """Whether everything that belongs to a study can be integrated out."""
    if not (is_gaussian(plan) and len(linear_predictors(plan)) == len(plan.predictors)):
        return False
    return (near := _normal(plan)) is plan or not skewed_rows(plan, near).any()


def gaussian_density(plan: Plan, draws: Draws, arms: Array) -> Array:
    """(draws,): of some arms of one study, as if they were a study of their own."""
    own = regrouped(replace(plan, omitted=frozenset()), [arms])
    (block,), near = own.blocks, _normal(own)
    model = Gaussian(near)
    reduced = model.reduced(draws, max(map(len, draws.values())))
    density = model.log_density(reduced, draws) + block.family.saturated(block.inputs).sum()
    if near is own:
        return np.asarray(density)
    rng = np.random.default_rng(plan.seed)
    samples = ({**draws, **model.predictors(reduced, draws, rng)} for _ in range(SAMPLES))
    ratios = [log_likelihood_ratios(own, near, values)[:, 0] for values in samples]
    return np.asarray(density + np.logaddexp.reduce(ratios) - np.log(SAMPLES))
