"""How far the data would have to move to change the best treatment (Phillippo et al. 2018, JRSS A 181:843).

Given the SDs, the posterior means of the effects are linear in the arms' values on the link scale: exactly so
for normal data, and nearly so for counts. So no refit is needed.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.analysis.check import Check
from mbdsl.analysis.direct.pairs import Pairs
from mbdsl.analysis.direct.pooling import pool
from mbdsl.analysis.direct.results import (
    comparison_name,
    interval,
    named_comparisons,
)
from mbdsl.analysis.direct.weights import arm_weights
from mbdsl.analysis.rows import Row
from mbdsl.data.arithmetic import Array
from mbdsl.diagnostics.arm_influence import influence, influence_over_time, is_linear, unknowns_of
from mbdsl.diagnostics.by_parameter import together
from mbdsl.diagnostics.refits import NotApplicable, Procedure, needs_consistency
from mbdsl.ir.problems import counted, listing
from mbdsl.plan import Plan
from mbdsl.plan.questions import Scale

BEYOND_BELIEF = 5  # a move, in the predictor's units. A larger threshold is reported as none
MOST_UNKNOWNS = 1000
OTHER_ARMS = "the other arms"
METHOD = (
    "Threshold analysis (Phillippo et al. 2018) found how far the result of each study, and of each direct "
    "comparison, would have to move before another treatment had the best posterior mean effect. It used a "
    "normal approximation, with any standard deviations held at their posterior medians. Likewise, the "
    "interval of each pairwise estimate took its own between-study SD as known."
)


def prepare(fit: Fitted) -> Procedure:
    needs_consistency(fit)
    plan = fit.plan
    if not plan.questions.better:
        raise NotApplicable("Thresholds need a best treatment. Add 'better higher' or 'better lower'.")
    unknowns = unknowns_of(plan)
    bends = plan.level.prefix and plan.course and plan.course.needs_baseline
    if plan.level.risk or bends or not all(map(is_linear, unknowns)):
        cause = (
            "baseline risk" if plan.level.risk else "a curve that bends, or an effect confined to one sign"
        )
        if bends:
            cause = "a treated parameter that the curve is not linear in"
        raise NotApplicable(
            f"With {cause}, the estimates are not linear in the data, so thresholds would mislead. "
            "Ask for them in a model without that."
        )
    if sum(variable.size for variable in unknowns) > MOST_UNKNOWNS:
        raise NotApplicable(f"Thresholds are limited to models with {MOST_UNKNOWNS:,} effects and slopes.")
    known = [i for i, t in enumerate(plan.trials.treatments) if f"d[{t.label}]" not in fit.unidentified]
    if len(known) < 2:
        raise NotApplicable("The data identify no effect, so there is no best treatment to change.")
    return Procedure({}, lambda _: _of_parameters(fit, known) if fit.views else _check(fit, fit, known))


def _of_parameters(fit: Fitted, known: list[int]) -> Check:
    """A move in any treated parameter may change the best treatment at the time of the answers."""
    moves = influence_over_time(fit)
    check = together({name: _check(fit, view, known, moves[name]) for name, view in fit.views.items()})
    shapes = "The shape of the curve, and any correlation over time, were held at their medians too."
    return replace(check, method=f"{check.method} {shapes}")


class Moves(NamedTuple):
    """Results that could be wrong, and what a unit rise in each does to each effect."""

    rows: list[Row]
    effects: Array  # (treatments, rows)


def _of_comparisons(fit: Fitted, by_group: Array, weight: Array) -> Moves:
    """Every trial of a comparison moves by the same amount. In a multi-arm trial the two arms move apart
    about their weighted mean, which leaves the other arms where they were."""
    pairs = fit.pairs
    first, second = pairs.groups.T
    weights = pairs.by_group(weight)[pairs.groups]
    rise = weights[:, 0] / np.maximum(weights.sum(axis=1), 1e-300)
    by_pair = by_group[:, second] * rise - by_group[:, first] * (1 - rise)
    # The interval holds tau fixed, as the thresholds do. One that allowed for its error would be so wide with
    # two trials that every such comparison seemed sensitive.
    pooled = pool(pairs, random=bool(fit.plan.tau))
    rows = [
        {"by": "comparison", "study": None, **names, **interval("estimate", float(value), variance)}
        for names, value, variance in zip(
            named_comparisons(pairs), pooled.estimate, pooled.variance, strict=True
        )
    ]
    return Moves(rows, np.array([pairs.by_comparison(each) for each in by_pair]))


def _of_studies(pairs: Pairs, by_group: Array) -> Moves:
    """A two-arm trial has one result. In a larger one each arm has its own, against the mean of the
    others."""
    plan, (estimate, variance) = pairs.plan, pairs.own
    groups, count, studies = pairs.groups.ravel(), len(pairs.group_study), len(plan.trials.studies)
    # A trial whose arms all have one treatment has no pair, and is left out below.
    others = np.maximum(np.bincount(pairs.group_study)[pairs.group_study] - 1, 1)
    lead = np.bincount(groups, np.column_stack([-estimate, estimate]).ravel(), count) / others
    # The variance of a contrast follows from those of the differences between every two arms.
    touching = np.bincount(groups, np.repeat(variance, 2), count)
    apart = np.bincount(pairs.study, variance, studies)[pairs.group_study] - touching
    spread = touching / others - apart / others**2
    labels = [plan.trials.treatments[treatment].label for treatment in pairs.group_treatment.tolist()]
    is_first = np.diff(pairs.group_study, prepend=-1) > 0
    used = np.bincount(pairs.study, pairs.informative, studies)[pairs.group_study] > 0
    moved = np.flatnonzero(used & ((others > 1) | ~is_first))
    rows = [
        {
            "by": "study",
            "study": plan.trials.studies[pairs.group_study[group]],
            "treatment": labels[group],
            "versus": OTHER_ARMS if others[group] > 1 else labels[group - 1],
            **interval("estimate", float(lead[group]), spread[group]),
        }
        for group in moved.tolist()
    ]
    return Moves(rows, by_group[:, moved])


def _thresholds(moves: Moves, benefit: Array, labels: list[str], sign: int, limit: float) -> Iterator[Row]:
    best = benefit.argmax()
    gain = sign * (moves.effects - moves.effects[best])  # of each treatment on the best
    with np.errstate(divide="ignore", invalid="ignore"):
        needed = (benefit[best] - benefit)[:, None] / gain
    for row, column in zip(moves.rows, needed.T, strict=True):
        for side, direction in (("fall", -1), ("rise", 1)):
            sizes = np.where(direction * column > 0, direction * column, np.inf)
            rival = int(sizes.argmin())
            within = sizes[rival] < limit
            row |= {side: float(sizes[rival]) if within else None}
            row |= {f"best_after_{side}": labels[rival] if within else None}
        yield row | {"sensitive": margin(row) < 1}


def margin(row: Row) -> float:
    """The smaller threshold, over the half-width of the result's own 95% interval."""
    if row["estimate"] is None:
        return np.inf
    return float(smallest(row)[0] / (row["estimate_upper"] - row["estimate"]))


def smallest(row: Row) -> tuple[float, str]:
    """The smaller threshold, and which way it lies."""
    return min((np.inf if row[side] is None else row[side], side) for side in ("fall", "rise"))


def result_name(row: Row) -> str:
    return f"{row['study']}: {comparison_name(row)}" if row["study"] else comparison_name(row)


def invariant_texts(rows: Sequence[Row], scale: Scale) -> list[str]:
    """On the natural scale, the values of each result that leave the best treatment as it is."""
    widths = [row["estimate_upper"] - row["estimate"] for row in rows if row["estimate"] is not None]
    decimals = max(2, 1 - math.floor(math.log10(np.median(widths or [1]))))

    def end(row: Row, move: float) -> str:
        value = float(scale.natural(row["estimate"] + move))
        if scale.is_ratio and not 10**-decimals <= value < 1e4:
            return f"{value:.1g}"
        return f"{value:z.{decimals}f}"

    texts = []
    for row in rows:
        if row["estimate"] is None or (row["fall"] is None and row["rise"] is None):
            texts.append("no threshold")
        elif row["fall"] is None:
            texts.append(f"below {end(row, row['rise'])}")
        elif row["rise"] is None:
            texts.append(f"above {end(row, -row['fall'])}")
        else:
            texts.append(f"{end(row, -row['fall'])} to {end(row, row['rise'])}")
    return texts


def _check(whole: Fitted, fit: Fitted, known: list[int], by_arm: Array | None = None) -> Check:
    """`fit` has the results that move: it is the `whole` fit, or one of its parameters. Then `by_arm` is
    their influence."""
    plan, pairs = fit.plan, fit.pairs
    sign, weight = 1 if whole.plan.questions.better == "higher" else -1, arm_weights(plan, pairs.variables)
    by_arm = influence(fit, weight) if by_arm is None else by_arm
    treatments = [plan.trials.treatments[i] for i in known]
    labels, draws = [t.label for t in treatments], sign * whole.estimates.effects(treatments)
    benefit = draws.mean(axis=0)
    by_group = np.array([pairs.by_group(each) for each in by_arm[known]])
    rows = [
        row
        for moves in (_of_comparisons(fit, by_group, weight), _of_studies(pairs, by_group))
        for row in _thresholds(moves, benefit, labels, sign, BEYOND_BELIEF * plan.level.unit)
    ]
    best = [label for label, value in zip(labels, benefit, strict=True) if value == benefit.max()]
    when = "" if fit is whole else f" at time {whole.plan.time:g}"
    sentences = [f"{listing(best)} {'have' if best[1:] else 'has'} the best mean effect{when}."]
    if len(known) < len(plan.trials.treatments):
        sentences.append("That is among the treatments whose effects the data identify.")
    leads = draws[:, [benefit.argmax()]] - draws[:, benefit < benefit.max()]
    if (leads.mean(axis=0) < 2 * leads.std(axis=0) / np.sqrt(plan.ess)).any():
        sentences.append("Its lead is within Monte Carlo error, and so are the smallest thresholds.")
    sensitive = {
        by: sum(row["sensitive"] for row in rows if row["by"] == by) for by in ("comparison", "study")
    }
    sentences += _sentences(plan, rows, sensitive)
    facts = {"best": best, "sensitive_comparisons": sensitive["comparison"]}
    facts |= {"sensitive_results": sensitive["study"]}
    return Check(" ".join(sentences), rows, ("by", "study", "treatment", "versus"), facts, method=METHOD)


def _sentences(plan: Plan, rows: list[Row], sensitive: dict[str, int]) -> Iterator[str]:
    nearest = min((row for row in rows if row["by"] == "comparison"), key=smallest)
    size, side = smallest(nearest)
    if np.isfinite(size):
        yield (
            f"Of the comparisons, the smallest change that would alter that is a {side} of {size:.2g} in the "
            f"{plan.scale.on_link} of {comparison_name(nearest)}, which makes "
            f"{nearest[f'best_after_{side}']} the best."
        )
    if not any(sensitive.values()):
        yield "No comparison or study result would alter it by moving within its own 95% interval."
        return
    total = sum(row["by"] == "study" for row in rows)
    yield (
        f"A move within its own 95% interval would be enough for {sensitive['comparison']} of "
        f"{counted(len(rows) - total, 'comparison')}, and for {sensitive['study']} of "
        f"{counted(total, 'study result')}."
    )
