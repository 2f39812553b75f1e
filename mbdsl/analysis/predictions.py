"""Absolute outcomes, and the risk ratios, differences and numbers needed to treat that follow from them."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mbdsl.analysis.estimates import Estimates
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import LEVEL, Summary, summarise
from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Treatment
from mbdsl.plan.comparable import check_comparable, within_reach
from mbdsl.plan.questions import At


def _rows(
    estimates: Estimates, treatments: Sequence[Treatment], at: At | None, values: Array, level: float
) -> Iterator[Row]:
    cutoffs = [{"cutoff": name} for name in estimates.plan.outcome.cutoffs] or [{}]
    summaries = iter(summarise(values.reshape(len(values), -1), level))
    outside = estimates.beyond(at, absolute=True)
    for treatment in treatments:
        beyond = outside or estimates.extrapolated(treatment, at, absolute=True)
        for cutoff in cutoffs:
            yield {"treatment": treatment.label, **cutoff, **next(summaries), "extrapolated": beyond}


def predictions(
    estimates: Estimates,
    treatments: Sequence[Treatment],
    at: At | None = None,
    new_study: bool = False,
    level: float = LEVEL,
) -> list[Row]:
    """A treatment that the trials cannot compare with the reference has no row."""
    treatments = within_reach(estimates.plan, treatments)
    return list(_rows(estimates, treatments, at, estimates.outcomes(treatments, at, new_study), level))


def absolute_effects(
    estimates: Estimates,
    treatments: Sequence[Treatment],
    versus: Treatment,
    at: At | None = None,
    new_study: bool = False,
    level: float = LEVEL,
) -> Iterator[Row]:
    check_comparable(estimates.plan, [estimates.plan.trials.treatments[0], versus])
    treatments = [treatment for treatment in within_reach(estimates.plan, treatments) if treatment != versus]
    control, outcomes = np.split(estimates.outcomes([versus, *treatments], at, new_study), [1], axis=1)
    scale, sign = estimates.plan.scale, -1 if estimates.plan.questions.better == "lower" else 1
    risk, survival = scale.outcome == "probability", estimates.plan.survival is not None
    measures = {}
    with np.errstate(all="ignore"):
        if survival:  # Its outcome is the share without an event, while `better` is about the events.
            measures["risk ratio"], sign = (1 - outcomes) / (1 - control), -sign
        elif risk or scale.is_ratio:
            measures["risk ratio" if risk else scale.effect] = outcomes / control
    measures["risk difference" if risk else "difference"] = outcomes - control
    for rows in zip(
        *(_rows(estimates, treatments, at, values, level) for values in measures.values()), strict=True
    ):
        by_measure = dict(zip(measures, rows, strict=True))
        if risk or survival:
            by_measure["NNT"] = rows[-1] | number_needed(rows[-1], sign)
        for name, row in by_measure.items():
            beyond = row["extrapolated"] or estimates.extrapolated(versus, at)
            yield {"versus": versus.label, "measure": name, **row, "extrapolated": beyond}


def number_needed(difference: Summary, sign: int) -> Summary:
    """1 / the risk difference; negative for harm. It has no mean, and an interval that holds no effect
    runs from `lower` up through infinity to `upper` (Altman 1998, BMJ 317:1309)."""
    low, median, high = sorted(sign * difference[name] for name in ("lower", "median", "upper"))
    inverses = (1 / value if value else math.inf for value in (median, high, low))
    return {"mean": math.nan, "sd": math.nan} | dict(zip(("median", "lower", "upper"), inverses, strict=True))
