"""The log density of one study's means over time in each draw, which is exact."""

from dataclasses import replace

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.rewrites import regrouped
from mbdsl.plan.variables import Draws
from mbdsl.sampling.ensemble.gaussian import Gaussian, is_gaussian, linear_predictors


def is_all_gaussian(plan: Plan) -> bool:
    """Whether everything that belongs to a study can be integrated out."""
    return is_gaussian(plan) and len(linear_predictors(plan)) == len(plan.predictors)


def gaussian_density(plan: Plan, draws: Draws, arms: Array) -> Array:
    """(draws,): of some arms of one study, as if they were a study of their own."""
    own = regrouped(replace(plan, omitted=frozenset()), [arms])
    model, size = Gaussian(own), max(map(len, draws.values()))
    reduced = model.reduced(*model.squares(draws, size), model.spreads(draws))
    constant = model.block.family.saturated(model.block.inputs).sum()
    return np.asarray(model.log_densities(reduced, draws)[0] + constant)
