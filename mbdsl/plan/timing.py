"""The times at which a plan can answer, and those at which the trials speak for a treatment."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Treatment, reached
from mbdsl.ir.expression import number_text
from mbdsl.ir.problems import Origin, error, listing
from mbdsl.plan.course import TIME
from mbdsl.plan.plan import Plan

NEEDS_BASELINE = (
    "in model '{}' an effect at a time depends on the reference's own curve, so it needs a baseline"
)


def check_time(plan: Plan, time: object, origin: Origin | None = None) -> float:
    if not plan.course:
        raise error(
            f"model '{plan.name}' does not follow its arms over time", origin, "add as in 'time emax'"
        )
    if isinstance(time, bool) or not (isinstance(time, Real) and 0 < float(time) <= 1e12):
        raise error("the time must be a number above 0", origin, "give it in the data's unit of time")
    if plan.course.only and time not in plan.course.only:
        hint = (
            f"without a curve, only the data's times are known: {listing(map(number_text, plan.course.only))}"
        )
        raise error(f"model '{plan.name}' has no effects at time {number_text(float(time))}", origin, hint)
    return float(time)


def followup(plan: Plan, treatment: Treatment) -> float:
    """The last time of any arm that had it. One that no trial had takes that of its agents."""
    assert plan.course
    trials = plan.trials
    if treatment in trials.place:
        return float(plan.course.followup[trials.treatment == trials.place[treatment]].max(initial=0))
    lasts = []
    for part in treatment.parts:
        having = [i for i, t in enumerate(trials.treatments) if part.agent in (p.agent for p in t.parts)]
        lasts.append(plan.course.followup[np.isin(trials.treatment, having)].max(initial=0))
    return float(min(lasts))


def arms_at(plan: Plan, time: float) -> Array:
    """Whether each arm has a fitted row at that time."""
    there = np.zeros(len(plan.trials.study), bool)
    for block in plan.blocks:
        for arms in (block.arm, block.arm if block.versus is None else block.versus):
            there[arms[block.inputs[TIME] == time]] = True
    return there & ~plan.omitted_arms


def pieces_at(plan: Plan, time: float) -> list[set[Treatment]]:
    """The sets of treatments that the rows of one time link. The first has the reference."""
    trials, there = plan.trials, arms_at(plan, time)
    pairs = trials.treatment[trials.pairs[there[trials.pairs].all(axis=1)]].tolist()
    pieces = reached([*pairs, *(pair[::-1] for pair in pairs)], range(len(trials.treatments)))
    return [{trials.treatments[i] for i in piece} for piece in pieces]


def groups_at(plan: Plan, treatments: Sequence[Treatment], time: float) -> Array:
    """Which of those sets each treatment is in. It is NaN for one that no trial had."""
    place = {treatment: i for i, piece in enumerate(pieces_at(plan, time)) for treatment in piece}
    return np.array([place.get(treatment, np.nan) for treatment in treatments])


def linked_at(plan: Plan, time: float) -> set[Treatment]:
    """The treatments that the rows of one time link to the reference."""
    return pieces_at(plan, time)[0]


def is_repeated(plan: Plan, study: int) -> bool:
    """Whether, at each of a study's times, the other studies link the treatments that it compares then."""
    others, trials = replace(plan, omitted=plan.omitted | {study}), plan.trials
    alone = replace(plan, omitted=frozenset(range(len(trials.studies))) - {study})
    times = np.concatenate([block.inputs[TIME] for block in plan.blocks])[
        trials.study[plan.row_arms] == study
    ]
    for time in set(times.tolist()) - {0}:
        pieces = pieces_at(others, time)
        if not all(any(own <= piece for piece in pieces) for own in pieces_at(alone, time)):
            return False
    return True


def is_beyond(plan: Plan, treatment: Treatment, time: float) -> bool:
    """Whether an answer at that time is an extrapolation."""
    assert plan.course
    if plan.course.only:
        return treatment not in linked_at(plan, time)
    return time > followup(plan, treatment) * (1 + 1e-9)
