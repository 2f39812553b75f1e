"""Answers at a time: effects, outcomes, ranks and areas there, and the time that an effect takes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from mbdsl.analysis import ranks
from mbdsl.analysis.estimates import Estimates
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import LEVEL, quantile_points, summarise
from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Treatment
from mbdsl.ir.problems import error
from mbdsl.plan.comparable import comparable, within_reach
from mbdsl.plan.course import TIME
from mbdsl.plan.questions import At
from mbdsl.plan.survival import LOG_HAZARD
from mbdsl.plan.timing import check_time, followup, linked_at

PANELS, NODES = 10, 4  # of the integral over time
STEPS, FURTHEST = 120, 2.0  # of the search for a time, which goes to that multiple of the longest follow-up
EFFECT, AREA, OUTCOME = "effects", "areas", "predictions"
HAZARD, RESTRICTED_MEAN = "hazards", "rmst"


def _quadrature(end: float) -> tuple[Array, Array]:
    """Gauss-Legendre nodes and weights in the cube root of time, since a curve changes fastest near 0."""
    nodes, weights = np.polynomial.legendre.leggauss(NODES)
    root = ((np.arange(PANELS)[:, None] + (nodes + 1) / 2) / PANELS).ravel()
    return end * root**3, end * 3 * root**2 * np.tile(weights, PANELS) / (2 * PANELS)


def integral(
    estimates: Estimates,
    treatments: Sequence[Treatment],
    end: float,
    at: At | None = None,
    absolute: bool = False,
) -> Array:
    """(draws, treatments): the area up to a time under the effect, or under the `absolute` outcome."""
    curve = estimates.over_time(treatments, at, absolute=absolute)
    times, weights = _quadrature(end)
    return np.asarray(sum(weight * curve(time) for time, weight in zip(times, weights, strict=True)))


def course_of(
    estimates: Estimates, quantity: str, treatments: Sequence[Treatment], at: At | None = None
) -> Callable[[float], Array]:
    """From a time to (draws, treatments): one of the equations of a hazard, such as the cumulative hazard."""
    plan = estimates.plan
    assert plan.course
    asking = replace(plan, course=replace(plan.course, outcome=quantity))
    return replace(estimates, plan=asking).over_time(treatments, at, absolute=True)


def has_area(estimates: Estimates) -> bool:
    """A curve with a pole at time 0, as some fractional polynomials have, has no area that means anything."""
    assert estimates.plan.course
    return not (estimates.plan.course.only or estimates.plan.survival or estimates.earliest)


def at_times(
    estimates: Estimates,
    treatments: Sequence[Treatment],
    times: Sequence[float],
    at: At | None = None,
    level: float = LEVEL,
) -> Iterator[Row]:
    """Effects and areas are against the reference, and on the link scale."""
    plan, reference = estimates.plan, estimates.plan.trials.treatments[0]
    treatments = within_reach(plan, treatments)
    for time in (check_time(plan, time) for time in times):
        assert plan.course
        now, known = {**estimates.checked(at), TIME: time}, list(treatments)
        if plan.course.only and not plan.level.effects.dosing:
            known = [treatment for treatment in treatments if treatment in linked_at(plan, time)]
        others = [treatment for treatment in known if treatment != reference]
        answers = {EFFECT: (others, estimates.over_time(others, at)(time))}
        if has_area(estimates):
            answers[AREA] = others, integral(estimates, others, time, at)
        if plan.questions.baseline and estimates.knows_reference(time):
            answers[OUTCOME] = known, estimates.over_time(known, at, absolute=True)(time)
        if plan.questions.baseline and plan.survival:
            log_hazard = course_of(estimates, LOG_HAZARD, known, at)(time)
            answers[HAZARD] = known, np.exp(np.minimum(log_hazard, 300))
            answers[RESTRICTED_MEAN] = known, integral(estimates, known, time, at, absolute=True)
        outside = estimates.beyond(now) or estimates.extrapolated(reference, now)
        for answer, (whose, draws) in answers.items():
            for treatment, summary in zip(whose, summarise(draws, level), strict=True):
                beyond = outside or estimates.extrapolated(
                    treatment, now, absolute=answer not in (EFFECT, AREA)
                )
                yield {
                    TIME: time,
                    "answer": answer,
                    "treatment": treatment.label,
                    **summary,
                    "extrapolated": beyond,
                }


def ranks_at_times(estimates: Estimates, times: Sequence[float]) -> Iterator[Row]:
    plan = estimates.plan
    for time in times:
        known = ranks.ranked(plan, {TIME: time})
        if known[1:]:
            yield from ({TIME: time, **row} for row in ranks.ranks(estimates, known, {TIME: time}))


def times_reaching(
    estimates: Estimates,
    treatments: Sequence[Treatment],
    effect: float,
    versus: Treatment,
    at: At | None = None,
    credible: float = LEVEL,
) -> Iterator[Row]:
    """When each treatment's effect against `versus` first reaches one on the link scale. Never counts as
    infinity. A curve with a pole at time 0 passes every target there, so its search starts at the first
    visit."""
    plan = estimates.plan
    check_time(plan, plan.time)
    assert plan.course
    if plan.course.only or not effect:
        cause = "the target is no effect" if effect == 0 else f"model '{plan.name}' has no curve over time"
        raise error(f"{cause}, so there is no time at which it is reached", hint="use a curve, and an effect")
    linked = comparable(plan, [versus, *treatments])[1:] == 0
    treatments = [treatment for treatment in compress(treatments, linked) if treatment != versus]
    curve, end = estimates.over_time([versus, *treatments], at), FURTHEST * plan.course.followup.max()
    found = np.full((estimates.size, len(treatments)), np.inf)
    start = estimates.earliest
    earlier, before = start, np.zeros(found.shape)
    for time in start + (end - start) * np.linspace(0, 1, STEPS + 1)[0 if start else 1 :] ** 2:
        values = curve(time)
        share = (values[:, 1:] - values[:, :1]) / effect
        first = (share >= 1) & np.isinf(found)
        found[first] = earlier + (time - earlier) * (1 - before[first]) / (share[first] - before[first])
        earlier, before = time, share
    points = np.quantile(found, quantile_points(credible), axis=0, method="inverted_cdf").T.tolist()
    for treatment, times, (median, lower, upper) in zip(treatments, found.T, points, strict=True):
        last = min(followup(plan, treatment), followup(plan, versus))
        reached = {TIME: min(median, end) or last}
        yield {
            "treatment": treatment.label,
            "versus": versus.label,
            "median": median,
            "lower": lower,
            "upper": upper,
            "followup": last,
            "p_within_followup": float((times <= last).mean()),
            "searched_to": float(end),
            "extrapolated": estimates.beyond(at)
            or any(estimates.extrapolated(each, reached) for each in (treatment, versus)),
        }
