"""Which of an arm's predictors its time course is linear in, and a plan's rows as normal ones on that
scale."""

from dataclasses import replace

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan.blocks import Block
from mbdsl.plan.evidence import by_row
from mbdsl.plan.formulas import OPERATIONS, Equation, degree, evaluate
from mbdsl.plan.plan import Plan
from mbdsl.plan.predictors import LEVEL, Predictor
from mbdsl.plan.variables import Draws

STEP = 1e-5
# The largest SE on the link scale at which a row is nearly normal there: that of a count of 4, and of the log
# of a mean that is 5 SEs from 0. Beyond these its likelihood has a long tail.
WIDEST = {"binomial": 0.52, "poisson": 0.52, "normal": 0.2}


def linear_predictors(plan: Plan) -> list[Predictor]:
    """Those that an arm's value on the link scale is jointly linear in. The treated ones come first."""
    assert plan.course
    found, equations = list[Predictor](), {each.name: each.formula for each in plan.course.equations}
    for predictor in plan.predictors:
        if degree(LEVEL, [each.name for each in (*found, predictor)], equations) <= 1:
            found.append(predictor)
    return found


def is_on_link_scale(block: Block) -> bool:
    """Whether its rows are normal, with a mean that is linear in the arm's value on the link scale."""
    later = {each.name: each.formula for each in block.equations if each.name != LEVEL}
    return block.family_name == "normal" and degree(block.family.parameter, [LEVEL], later) <= 1


def crude_levels(plan: Plan) -> Array:
    """Each row of the first block on the link scale. A count is moved by a half, so that this is finite."""
    block = plan.blocks[0]
    moved = {
        name: block.inputs[name] + by for name, by in (("events", 0.5), ("n", 1)) if name in block.inputs
    }
    outcome = block.family.observed({**block.inputs, **moved})
    return evaluate(plan.outcome.link, {**block.inputs, "outcome": outcome})


def linearised(plan: Plan, levels: Array) -> Plan:
    """With each row of the first block as the normal observation of Fisher scoring, about these values on the
    link scale."""
    block = plan.blocks[0]
    with np.errstate(all="ignore"):
        fitted, above, below = (block.fitted({LEVEL: levels + step}) for step in (0, STEP, -STEP))
        slope = (above - below) / (2 * STEP)
        mean = levels + (block.family.observed(block.inputs) - fitted) / slope
        se = block.family.precision(block.inputs, fitted) ** -0.5 / slope
    names, sound = [each.name for each in block.equations], np.isfinite(mean + se)
    normal = replace(
        block,
        family_name="normal",
        inputs={**block.inputs, "mean": np.where(sound, mean, 0), "se": np.where(sound, se, np.inf)},
        equations=(*block.equations[: names.index(LEVEL) + 1], Equation("theta", LEVEL)),
    )
    return replace(plan, blocks=(normal, *plan.blocks[1:]))


def skewed_rows(plan: Plan, near: Plan) -> Array:
    """Whether each fitted row of the first block is far from its normal one in the `near` plan."""
    block = plan.blocks[0]
    return np.asarray(
        (near.blocks[0].inputs["se"] > WIDEST[block.family_name]) & ~plan.omitted_arms[block.arm]
    )


def log_likelihood_ratios(plan: Plan, near: Plan, values: Draws) -> Array:
    """(draws, studies): of the plan's rows over their `near` normal ones, but for a constant. `values` holds
    each predictor's `eta`, and the blocks' variables."""
    exact, normal = (
        block.deviance(block.fitted(by_row(plan, block, values)), values)
        for block in (plan.fitted_blocks[0], near.fitted_blocks[0])
    )
    study = plan.trials.study[plan.blocks[0].arm]
    return OPERATIONS["sum_by"].numpy((normal - exact) / 2, study, len(plan.trials.studies))
