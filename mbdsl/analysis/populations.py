"""Answers in each population, and how far it lies from the patient rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mbdsl.analysis import ranks
from mbdsl.analysis.estimates import Estimates
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import LEVEL, summarise
from mbdsl.analysis.times import RESTRICTED_MEAN, course_of, integral
from mbdsl.data.arithmetic import Array
from mbdsl.ir.covariates import POPULATION
from mbdsl.plan import Plan, prediction
from mbdsl.plan.adjustment import Population
from mbdsl.plan.comparable import studies_out_of_reach, within_reach
from mbdsl.plan.survival import LOG_HAZARD

CONDITIONAL, MARGINAL, OUTCOME = "effects", "marginal_effects", "predictions"
MOST_ANSWERS = 1000  # populations times treatments. Above this, a study's are given only on request


def reported(plan: Plan) -> list[Population]:
    """A study that the fit leaves out, or cannot link to the reference, has no answers."""
    if not (plan.adjustment and plan.consistent):
        return []
    every, own = plan.adjustment.populations, plan.questions.population[POPULATION]
    lost = {*plan.omitted, *(studies_out_of_reach(plan) if plan.level.effects.components else ())}
    is_large = len(every) * len(plan.tabulated) * (10 if plan.survival else 1) > MOST_ANSWERS
    return [p for p in every if p.study is None or p.name == own or not (is_large or p.study in lost)]


def _draws(estimates: Estimates, population: Population) -> dict[str, Array]:
    """Each is (draws, the treatments within reach, cut-offs)."""
    plan, at = estimates.plan, {POPULATION: population.name}
    treatments, draws = within_reach(plan, plan.tabulated), {}
    if estimates.has_baseline(at) or not (plan.level.prefix and plan.course and plan.course.needs_baseline):
        draws[CONDITIONAL] = estimates.effects(treatments, at)[..., None]
    if not estimates.has_baseline(at):
        return draws
    draws[OUTCOME] = estimates.outcomes(treatments, at)
    if plan.survival:
        linked = course_of(estimates, LOG_HAZARD, treatments, at)(plan.time)[..., None]
        draws[RESTRICTED_MEAN] = integral(estimates, treatments, plan.time, at, absolute=True)[..., None]
    else:
        linked = prediction.linked(plan, estimates.draws, draws[OUTCOME], estimates.population(at))
    return draws | {MARGINAL: linked - linked[:, :1]}


def answers(
    estimates: Estimates, populations: Sequence[Population], level: float = LEVEL
) -> tuple[list[Row], list[Row]]:
    """The effects and outcomes in each, and the ranks."""
    plan, rows, ranked = estimates.plan, list[Row](), list[Row]()
    treatments, chosen = within_reach(plan, plan.tabulated), ranks.ranked(plan)
    for population in populations:
        at, draws = {POPULATION: population.name}, _draws(estimates, population)
        outside = estimates.beyond(at, absolute=True)
        for answer, values in draws.items():
            summaries = iter(summarise(values.reshape(len(values), -1), level))
            is_absolute = answer in (OUTCOME, RESTRICTED_MEAN)
            cutoffs = [{"cutoff": name} for name in plan.outcome.cutoffs if answer != CONDITIONAL] or [{}]
            for treatment in treatments:
                beyond = outside or estimates.extrapolated(treatment, at, absolute=answer != CONDITIONAL)
                names = {POPULATION: population.name, "answer": answer, "treatment": treatment.label}
                own = [{**names, **cutoff, **next(summaries), "extrapolated": beyond} for cutoff in cutoffs]
                rows += own if is_absolute or treatment != treatments[0] else []
        for answer in (CONDITIONAL, MARGINAL) if plan.questions.better and chosen[1:] else ():
            if answer in draws:
                # One hazard ratio is a poor guide when hazards cross, so survival is ranked by the time
                # gained.
                values = -draws[RESTRICTED_MEAN] if plan.survival and answer == MARGINAL else draws[answer]
                scores = values[:, list(map(treatments.index, chosen)), 0]
                names = {POPULATION: population.name, "by": answer}
                ranked += [names | row for row in ranks.ranks(estimates, chosen, None, level, scores)]
    return rows, ranked


def overlap(plan: Plan, populations: Sequence[Population]) -> Iterator[Row]:
    """For each covariate, its distance from the patient rows in their SDs, and the share of the population
    that lies outside their range."""
    adjustment = plan.adjustment
    if not (adjustment and adjustment.rows):
        return
    rows = adjustment.all_rows
    means, sds, (low, high) = (
        rows.mean(axis=0),
        rows.std(axis=0),
        np.transpose([c.limits for c in adjustment.covariates]),
    )
    # Typical patients are shifted a little to have exactly their means, which takes a 0 or a 1 off its end.
    margin = np.where(np.isin(rows, (0, 1)).all(axis=0), 0.02, 0)
    for population in populations:
        points, weights = adjustment.patients(population)
        outside = weights @ (
            (points + population.means < low - margin) | (points + population.means > high + margin)
        )
        for i, covariate in enumerate(adjustment.covariates):
            yield {
                POPULATION: population.name,
                "covariate": covariate.label,
                "mean": float(population.means[i]),
                "sd": float(population.sds[i]),
                "difference": float((population.means[i] - means[i]) / sds[i]),
                "outside": round(float(outside[i]), 3),
                "effective_size": population.effective_size,
                "patient_rows": len(rows),
            }


def for_figures(estimates: Estimates) -> Estimates:
    """Saved results hold no patient rows, so a figure that is drawn from them takes typical patients
    instead."""
    plan = estimates.plan
    return (
        replace(estimates, plan=replace(plan, adjustment=plan.adjustment.with_stand_ins))
        if plan.adjustment
        else estimates
    )
