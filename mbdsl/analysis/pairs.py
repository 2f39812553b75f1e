"""The effects that a report leads with: chosen pairs of treatments, taken from a fit's reported tables."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mbdsl.analysis.contrasts import contrasts, reverse
from mbdsl.analysis.fitted import Fitted
from mbdsl.analysis.rows import Row
from mbdsl.data.trials import Treatment
from mbdsl.plan import Plan
from mbdsl.plan.timing import linked_at


class Pair(NamedTuple):
    treatment: Treatment
    versus: Treatment


def anchor(plan: Plan) -> Treatment:
    """The treatment that is in every leading pair."""
    return plan.questions.focus or plan.trials.treatments[0]


def leading_pairs(plan: Plan, treatments: Iterable[Treatment] | None = None) -> list[Pair]:
    """The focus against each other treatment or, without one, each against the reference."""
    fixed = anchor(plan)
    others = [other for other in (plan.shown if treatments is None else treatments) if other != fixed]
    return [Pair(fixed, other) if plan.questions.focus else Pair(other, fixed) for other in others]


def in_shown_order(plan: Plan, rows: Iterable[Row]) -> list[Row]:
    """Rows that each compare two treatments, sorted as the spec's `order` asks."""
    place = {treatment.label: i for i, treatment in enumerate(plan.shown)}
    return sorted(rows, key=lambda row: sorted([place[row["treatment"]], place[row["versus"]]]))


def pair_effects(fit: Fitted, pairs: Sequence[Pair]) -> list[Row | None]:
    """On the link scale, with the flag `unidentified`. None for a pair that the fit cannot estimate."""
    if not fit.plan.has_effects:
        return [None] * len(pairs)
    reported = {(row["treatment"], row["versus"]): row for row in fit.contrasts}
    rows: list[Row | None] = []
    for pair in pairs:
        treatment, versus = (_counterpart(fit.plan, each) for each in pair)
        if treatment is None or versus is None or treatment == versus:
            rows.append(None)
            continue
        labels = treatment.label, versus.label
        if labels in reported:
            row = reported[labels]
        elif labels[::-1] in reported:
            row = reverse(reported[labels[::-1]])
        elif estimated := list(contrasts(fit.estimates, [versus, treatment])):
            (row,) = estimated
        else:
            rows.append(None)
            continue
        rows.append(row | {"unidentified": _is_unidentified(fit, row, treatment, versus)})
    return rows


def _is_unidentified(fit: Fitted, row: Row, *pair: Treatment) -> bool:
    plan = fit.plan
    # Without a curve, two treatments may be compared at a time when neither is compared with the reference.
    is_apart = plan.course and plan.course.only and linked_at(plan, plan.time).isdisjoint(pair)
    if is_apart and not row["extrapolated"]:
        return False
    return any(f"d[{treatment.label}]" in fit.unidentified for treatment in pair)


def _counterpart(plan: Plan, treatment: Treatment) -> Treatment | None:
    """What another model's treatment is in this one, where its doses may be lumped."""
    if treatment in plan.trials.place or treatment in (*plan.questions.predicted, plan.questions.focus):
        return treatment
    if treatment.dose == 0 and plan.trials.placebo in plan.trials.place:
        return plan.trials.placebo
    lumped = tuple(Treatment(part.agent) for part in treatment.parts)
    # Only one of the two models may have split its labels into components.
    same = (t for t in plan.tabulated if t.label == treatment.label or t.parts in (treatment.parts, lumped))
    return next(same, None)
