"""Relative effects: every pair of treatments, and the league table."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mbdsl.analysis.estimates import At, Estimates
from mbdsl.analysis.scales import scale_of
from mbdsl.analysis.summaries import SUMMARY, Summary, estimate, summarise
from mbdsl.data.network import Treatment
from mbdsl.ir.problems import Origin, choose

Row = dict[str, Any]


def measure(estimates: Estimates, scale: str) -> str:
    choose(scale, ("link", "natural"), "scale", Origin())
    found = scale_of(estimates.lowered)
    return found.on_link if scale == "link" else found.effect


def compared(
    estimates: Estimates,
    treatments: Sequence[Treatment],
    scale: str,
    at: At,
    new_study: bool,
    both_ways: bool,
) -> Iterator[tuple[int, int, Summary]]:
    """Each treatment against each that comes before it, or against each other."""
    effects = estimates.effects(treatments, at, new_study)
    for versus in range(len(treatments)):
        others = [i for i in range(len(treatments)) if i > versus or both_ways]
        known = {} if at or new_study else estimates.summarised.setdefault((scale, treatments[versus]), {})
        if new := [i for i in others if treatments[i] not in known]:
            found = effects[:, new] - effects[:, [versus]]
            found = scale_of(estimates.lowered).natural(found) if scale == "natural" else found
            known.update(zip((treatments[i] for i in new), summarise(found), strict=True))
        yield from ((i, versus, known[treatments[i]]) for i in others)


def contrasts(
    estimates: Estimates,
    treatments: Sequence[Treatment],
    scale: str = "link",
    at: At | None = None,
    new_study: bool = False,
) -> Iterator[Row]:
    at, name = estimates.checked(at), measure(estimates, scale)
    beyond = [estimates.beyond(at) or estimates.extrapolated(treatment) for treatment in treatments]
    labels = [treatment.label for treatment in treatments]
    for b, a, summary in compared(estimates, treatments, scale, at, new_study, both_ways=False):
        yield {
            "treatment": labels[b],
            "versus": labels[a],
            **summary,
            "measure": name,
            "extrapolated": beyond[a] or beyond[b],
        }


def league(
    estimates: Estimates,
    treatments: Sequence[Treatment],
    scale: str,
    statistic: str | None,
    at: At,
    new_study: bool,
) -> list[list[Any]]:
    """Cell [i][j] is treatment i against treatment j: one statistic, or the median and interval as text."""
    if statistic is not None:
        choose(statistic, SUMMARY, "statistic", Origin())
    cells = np.full((len(treatments),) * 2, "", object)
    for row, column, summary in compared(estimates, treatments, scale, at, new_study, both_ways=True):
        cells[row, column] = summary[statistic] if statistic else estimate(summary) * (row != column)
    return list(cells.tolist())
