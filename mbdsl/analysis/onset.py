"""Whether the trials' visits fall where a time course changes, without which they say little of its shape."""

from collections.abc import Iterator

import numpy as np

from mbdsl.ir.problems import listing
from mbdsl.plan import Plan, prediction
from mbdsl.plan.course import TIME
from mbdsl.plan.variables import Draws

NEARLY_OVER, BARELY_BEGUN = 0.9, 0.5  # as shares of the plateau
FAR = np.array([1e9, 1e18])  # times the last visit: the curve has a plateau if it is the same at both
STATED = (
    " A wide stated prior on the studies' baselines can itself flatten the curve in this way, so compare "
    "with the default prior."
)


def unseen_shapes(plan: Plan, draws: Draws) -> Iterator[tuple[tuple[str, ...], str, str]]:
    """The parameters, a cause and a remedy. It applies where all arms have one shape, with a plateau."""
    course, block = plan.course, plan.blocks[0]
    rho = block.serial.symbol if block.serial else None
    shapes = tuple(plan.variable[symbol].name for symbol in block.symbols if symbol != rho)
    if not (course and plan.level.prefix and shapes) or course.needs_baseline or plan.treated[1:]:
        return
    times = np.concatenate([each.inputs[TIME] for each in plan.blocks])
    first, last = times[times > 0].min(), times.max()
    arms = {each.name: np.array([[0.0, each is plan.level]]) for each in plan.predictors}
    values = prediction.at_times(plan, draws, arms, course.effect, np.r_[first, last, last * FAR])
    with np.errstate(all="ignore"):
        effects = values[..., 1] - values[..., 0]
        at_first, at_last, far, _ = np.median(effects / effects[-1], axis=1)
    if not abs(far - 1) < 0.01:
        return
    baselines = plan.level.baselines
    is_stated = baselines and any(prior.stated for prior in plan.variable[baselines.symbol].priors)
    if at_first > NEARLY_OVER:
        yield (
            shapes,
            f"The onset is all but over by the first visit, at time {first:g}, where the effect is "
            f"{at_first:.0%} of its plateau. So the data say little of {listing(shapes)}.",
            f"Effects before time {first:g} rest on the curve and its prior: do not report them as findings."
            + (STATED if is_stated else ""),
        )
    elif at_last < BARELY_BEGUN:
        yield (
            shapes,
            f"At the last visit, at time {last:g}, the effect is only {at_last:.0%} of its plateau. "
            "So the data "
            f"cannot tell {listing(shapes)} from {plan.level.prefix}.",
            f"The plateau, and effects after time {last:g}, rest on the curve and its prior: do not report "
            "them as findings. 'time linear' may fit as well." + (STATED if is_stated else ""),
        )
