"""Ranks with their uncertainty (Salanti et al. 2011, J Clin Epidemiol 64:163). Rank 1 is the best."""

from collections.abc import Iterator, Sequence

import numpy as np

from mbdsl.analysis.estimates import Estimates
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import LEVEL, quantile_points
from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Treatment
from mbdsl.ir.problems import error
from mbdsl.plan import Plan
from mbdsl.plan.comparable import check_comparable, within_reach
from mbdsl.plan.course import TIME
from mbdsl.plan.questions import At
from mbdsl.plan.timing import check_time, linked_at
from mbdsl.sampling.convergence import tied_ranks


def ranked(plan: Plan, at: At | None = None) -> list[Treatment]:
    """By default: the trialled treatments and the combinations of `predict at`, if the trials can compare
    them with the reference."""
    untrialled = [treatment for treatment in plan.questions.predicted if treatment.dose is None]
    treatments = within_reach(plan, [*plan.trials.treatments, *untrialled])
    if plan.course and plan.course.only:
        # Without a curve, the others have only their prior at that time.
        linked = linked_at(plan, check_time(plan, (at or {}).get(TIME, plan.time)))
        return [treatment for treatment in treatments if treatment in linked]
    return treatments


def rank_probabilities(
    estimates: Estimates, treatments: Sequence[Treatment], at: At | None = None, scores: Array | None = None
) -> Array:
    """(treatments, ranks), by their effects or by `scores` in place of those. Treatments that tie, as under
    `common d`, share their ranks equally."""
    better, count = estimates.plan.questions.better, len(treatments)
    if better is None:
        hint = "add 'better higher' or 'better lower'"
        raise error(
            f"model '{estimates.plan.name}' does not say which way is better, so it has no ranks", hint=hint
        )
    if not 1 < len(set(treatments)) == count:
        raise error("ranks need two or more different treatments")
    check_comparable(estimates.plan, treatments)
    scores = estimates.effects(treatments, at) if scores is None else scores
    first, last = tied_ranks(scores * (1 if better == "lower" else -1))
    start, share = np.arange(count) * (count + 1), (1 / (last - first + 1) / len(first)).ravel()
    rises, falls = (
        np.bincount((start + end).ravel(), share, count * (count + 1)) for end in (first, last + 1)
    )
    return np.asarray(np.clip((rises - falls).reshape(count, -1).cumsum(axis=1)[:, :-1], 0, 1).round(12))


def ranks(
    estimates: Estimates,
    treatments: Sequence[Treatment],
    at: At | None = None,
    level: float = LEVEL,
    scores: Array | None = None,
) -> Iterator[Row]:
    probabilities = rank_probabilities(estimates, treatments, at, scores)
    plan, places = estimates.plan, np.arange(1, len(treatments) + 1)
    for treatment, p in zip(treatments, probabilities, strict=True):
        mean = float(np.clip(p @ places, 1, len(places)))
        median, lower, upper = places[
            np.searchsorted(p.cumsum(), quantile_points(level)).clip(0, len(p) - 1)
        ].tolist()
        marks = {"untrialled": treatment not in plan.trials.place} if plan.level.effects.components else {}
        yield {
            "treatment": treatment.label,
            "sucra": (len(places) - mean) / (len(places) - 1),
            "p_best": float(p[0]),
            "mean_rank": mean,
            "median_rank": median,
            "lower": lower,
            "upper": upper,
            "probabilities": p.tolist(),
            **marks,
        }
