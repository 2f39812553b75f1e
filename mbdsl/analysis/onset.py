"""Whether the trials' visits fall where a time course changes, without which they say little of its shape."""

from collections.abc import Iterator

import numpy as np

from mbdsl.analysis.direct.scoring import medians
from mbdsl.analysis.parameters import likeliest_arms
from mbdsl.data.arithmetic import Array
from mbdsl.ir.problems import listing
from mbdsl.plan import Plan, prediction
from mbdsl.plan.course import TIME
from mbdsl.plan.formulas import names_in
from mbdsl.plan.linearity import linear_predictors
from mbdsl.plan.predictors import Predictor
from mbdsl.plan.variables import Draws

NEARLY_OVER, BARELY_BEGUN = 0.9, 0.5  # as shares of the plateau
FAR = np.array([1e9, 1e18])  # times a visit: the curve has a plateau if it is the same at both
STATED = (
    " A wide stated prior on the studies' baselines can itself flatten the curve in this way, so compare "
    "with the default prior."
)
Unseen = tuple[tuple[str, ...], str, str]  # the parameters, a cause and a remedy


def unseen_shapes(plan: Plan, draws: Draws) -> Iterator[Unseen]:
    """It applies to a curve with a plateau."""
    if not (plan.course and plan.level.prefix) or plan.survival or plan.course.only:
        return
    if plan.course.needs_baseline:
        yield from _of_each_treatment(plan, draws)
        return
    in_curve = {name for equation in plan.course.equations for name in names_in(equation.formula)}
    if shapes := tuple(variable.name for variable in plan.variables if variable.symbol in in_curve):
        # One warning serves for the shape, whichever coefficient shows it.
        found = (unseen for each in plan.treated for unseen in _of_network(plan, draws, each, shapes))
        yield from {unseen[0]: unseen for unseen in found}.values()


def _of_network(
    plan: Plan, draws: Draws, coefficient: Predictor, shapes: tuple[str, ...]
) -> Iterator[Unseen]:
    """All arms have one shape, which this coefficient multiplies."""
    assert plan.course
    times = np.concatenate([each.inputs[TIME] for each in plan.blocks])
    first, last = times[times > 0].min(), times.max()
    arms = {each.name: np.array([[0.0, each is coefficient]]) for each in plan.predictors}
    values = prediction.at_times(plan, draws, arms, plan.course.effect, np.r_[first, last, last * FAR])
    with np.errstate(all="ignore"):
        effects = values[..., 1] - values[..., 0]
        at_first, at_last, far, _ = np.median(effects / effects[-1], axis=1)
    # A term that is the same in every draw, such as a step at time 0, has no shape to estimate.
    if not abs(far - 1) < 0.01 or not np.ptp(effects.round(12), axis=1).any():
        return
    baselines = coefficient.baselines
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
            f"At the last visit, at time {last:g}, the effect is only {at_last:.0%} of its plateau. So the "
            f"data cannot tell {listing(shapes)} from {coefficient.prefix}.",
            f"The plateau, and effects after time {last:g}, rest on the curve and its prior: do not report "
            "them as findings. 'time linear' may fit as well." + (STATED if is_stated else ""),
        )


def _shares_of_plateau(plan: Plan, draws: Draws) -> Array:
    """(4, arms): of each arm's likeliest curve, at its first visit, at its last, and at two far times."""
    assert plan.course
    typical, (block,), last = medians(draws), plan.blocks, plan.course.followup
    first, times = last.copy(), block.inputs[TIME]
    np.minimum.at(first, block.arm[times > 0], times[times > 0])
    arms = {
        p.name: eta[None] for p, eta in zip(plan.predictors, likeliest_arms(plan, typical)[0], strict=True)
    }
    at = np.vstack([first, last, np.outer(FAR, last)])[:, None]
    values = prediction.at_times(plan, typical, arms, plan.course.effect, at)[:, 0]
    with np.errstate(all="ignore"):
        return np.asarray(values / values[-1])


def _of_each_treatment(plan: Plan, draws: Draws) -> Iterator[Unseen]:
    """Each arm has a shape of its own. A treatment's is unseen if it is so in all of its arms."""
    trials, linear = plan.trials, linear_predictors(plan)
    at_first, at_last, far, _ = _shares_of_plateau(plan, draws)
    bending = [each for each in plan.treated if each not in linear]
    names, has_plateau = listing(each.prefix for each in bending), np.abs(far - 1) < 0.01
    for is_unseen, parameters, cause, remedy in (
        (
            at_first > NEARLY_OVER,
            bending,
            "Under {}, the onset is all but over by the first visit. So the data say little of {} there.",
            "Effects before that visit rest on the curve and its prior: do not report them as findings.",
        ),
        (
            at_last < BARELY_BEGUN,
            plan.treated,
            "Under {}, less than half of the change has come by the last visit. So the data cannot tell {} "
            "from the plateau there.",
            "Effects after that visit rest on the curve and its prior: do not report them as findings.",
        ),
    ):
        seen = set(trials.treatment[~(is_unseen & has_plateau)].tolist())
        if not (labels := [t.label for i, t in enumerate(trials.treatments) if i not in seen]):
            continue
        # Every effect is against the reference.
        affected = labels if 0 in seen else [t.label for t in trials.treatments[1:]]
        keys = (f"{each.key('d')}[{label}]" for each in parameters for label in affected)
        yield tuple(key for key in keys if key in plan.keys), cause.format(listing(labels), names), remedy
