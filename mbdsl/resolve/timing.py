"""The times that a model's answers are for, and the notes and errors that go with them."""

import statistics
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mbdsl.ir import Model
from mbdsl.ir.expression import number_text
from mbdsl.ir.problems import error, listing
from mbdsl.plan import Plan
from mbdsl.plan.course import TIME
from mbdsl.plan.timing import NEEDS_BASELINE, check_time


def with_times(model: Model, plan: Plan) -> Plan:
    """By default answers are at the median of the studies' last times."""
    if not (course := plan.course) or not plan.consistent:
        return plan
    questions, stated, place = plan.questions, dict(model.predict_with).get(TIME), model.origin.of
    asked = {
        "predict_at_time": model.predict_at_time,
        ("predict_with", TIME): stated is not None,
        "target_time": model.target_time,
        "predict_at": questions.predicted and not plan.has_effects,
        "target_dose": model.target_dose and not plan.has_effects,
        "equivalent_dose": model.equivalent_dose and not plan.has_effects,
    }
    if course.needs_baseline and not questions.baseline:
        for statement in (statement for statement, is_asked in asked.items() if is_asked):
            raise error(NEEDS_BASELINE.format(plan.name), place(statement), "add 'baseline from STUDY'")
    last = np.maximum.reduceat(course.followup, plan.trials.baseline).tolist()
    usual = statistics.median_high(last) if course.only else statistics.median(last)
    time = check_time(plan, usual if stated is None else stated, place(("predict_with", TIME)))
    for each in model.predict_at_time:
        check_time(plan, each, place("predict_at_time"))
    for effect in model.target_time if plan.scale.is_ratio else ():
        if effect <= 0:
            cause = f"the target {plan.scale.effect} must be above 0, not {effect:g}"
            raise error(cause, place("target_time"), "give the ratio itself, and not its log")
    _check_baseline(model, plan)
    return replace(
        plan,
        questions=replace(
            questions,
            population={**questions.population, TIME: time},
            effects_at={**questions.effects_at, TIME: time} if plan.level.prefix else questions.effects_at,
            times=model.predict_at_time or course.only,
            timed_effects=() if course.only else model.target_time,
        ),
    )


def _check_baseline(model: Model, plan: Plan) -> None:
    if (study := plan.baseline_study) is None or not (model.baseline and plan.course):
        return
    name, origin, another = plan.trials.studies[study], model.baseline.origin, "name another study"
    if plan.course.needs_baseline and not plan.trials.has_reference[study]:
        cause = (
            f"effects need the curve of {plan.trials.treatments[0].label}, and study {name} has no such arm"
        )
        raise error(cause, origin, another)
    # Without a curve, the study is asked only for its own times.
    if model.time is None or plan.course.only:
        return
    block = plan.blocks[0]
    times = np.unique(block.inputs[TIME][plan.trials.study[block.arm] == study])
    own = [p for p in plan.predictors if p.baselines and study in p.baselines.studies]
    if len(times) < len(own):
        cause = (
            f"study {name} has too few times ({listing(map(number_text, times))}) to give its own "
            f"{listing(predictor.prefix for predictor in own)}"
        )
        raise error(cause, origin, another)


def time_remarks(model: Model, plan: Plan) -> Iterator[str]:
    if not (course := plan.course):
        return
    if plan.consistent and course.needs_baseline and not plan.questions.baseline:
        yield (
            f"In model '{plan.name}' an effect at a time depends on the reference's own curve, so answers at "
            "a time are left out. To have them, add 'baseline from STUDY'."
        )
    if model.time and model.link_name == "smd" and plan.blocks[0].versus is None:
        start = plan.predictors[-1].baselines
        of_levels = set(start.studies.tolist() if start else ())
        changed = sorted(set(plan.trials.study[plan.blocks[0].arm].tolist()) - of_levels)
        if of_levels and changed:
            yield (
                f"The changes from baseline of {listing(plan.trials.studies[study] for study in changed)} "
                "are standardised by the SD of a change, and the other studies by the SD of the outcome. "
                "Those agree only if an outcome's correlation with its baseline is near 0.5, so compare a "
                "fit without these studies."
            )
    several = len(np.unique(plan.row_arms)) < len(plan.row_arms)
    if model.correlation == "none" and several:
        yield (
            "'correlation none' counts each time as new patients, or for counts as a period that overlaps no "
            "other. If they are not, the intervals may be too narrow or too wide."
        )
