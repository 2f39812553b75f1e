"""Relative effects: every pair of treatments, and the league table."""

from collections.abc import Iterator, Sequence

import numpy as np

from mbdsl.analysis.estimates import Estimates
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import SUMMARY, estimate, summarise
from mbdsl.data.trials import Treatment
from mbdsl.ir.problems import Origin, choose
from mbdsl.plan.questions import At, Scale


def measure(scale: Scale, which: str) -> str:
    choose(which, ("link", "natural"), "scale", Origin())
    return scale.on_link if which == "link" else scale.effect


def contrasts(
    estimates: Estimates,
    treatments: Sequence[Treatment],
    scale: str = "link",
    at: At | None = None,
    new_study: bool = False,
    against_first: bool = False,
) -> Iterator[Row]:
    """Each treatment against each that comes before it, or only against the first."""
    name, outside = measure(estimates.plan.scale, scale), estimates.beyond(at)
    beyond = [outside or estimates.extrapolated(treatment) for treatment in treatments]
    labels, effects = [t.label for t in treatments], estimates.effects(treatments, at, new_study)
    for a in range(1 if against_first else len(treatments)):
        differences = effects[:, a + 1 :] - effects[:, [a]]
        if scale == "natural":
            differences = estimates.plan.scale.natural(differences)
        for b, summary in enumerate(summarise(differences), a + 1):
            extrapolated = beyond[a] or beyond[b]
            yield {
                "treatment": labels[b],
                "versus": labels[a],
                **summary,
                "measure": name,
                "extrapolated": extrapolated,
            }


def league_text(rows: Sequence[Row], labels: Sequence[str], exponentiate: bool) -> list[list[str]]:
    """Cell [i][j] is treatment i against treatment j, from rows of contrasts on the link scale."""
    cells = {}
    for row in rows:
        reverse = {"median": -row["median"], "lower": -row["upper"], "upper": -row["lower"]}
        cells[row["treatment"], row["versus"]] = estimate(row, exponentiate)
        cells[row["versus"], row["treatment"]] = estimate(reverse, exponentiate)
    return [[cells.get((row, column), "") for column in labels] for row in labels]


def league_numbers(
    estimates: Estimates,
    treatments: Sequence[Treatment],
    scale: str,
    statistic: str,
    at: At | None,
    new_study: bool,
) -> list[list[float]]:
    choose(statistic, SUMMARY, "statistic", Origin())
    effects = estimates.effects(treatments, at, new_study)
    shown = estimates.plan.scale.natural if scale == "natural" else np.asarray
    return [
        [cell[statistic] for cell in summarise(shown(effects[:, [row]] - effects))]
        for row in range(len(treatments))
    ]
