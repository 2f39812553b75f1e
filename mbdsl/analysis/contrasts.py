"""Relative effects: every pair of treatments, and the league table."""

from collections.abc import Iterator, Sequence

import numpy as np

from mbdsl.analysis.estimates import Estimates
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import LEVEL, SUMMARY, estimate_column, summarise
from mbdsl.data.trials import Treatment
from mbdsl.ir.problems import Origin, choose
from mbdsl.plan.comparable import comparable
from mbdsl.plan.questions import At, Scale

NO_ESTIMATE = "no estimate"  # in a league table, for a contrast that is beyond the data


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
    level: float = LEVEL,
) -> Iterator[Row]:
    """Each treatment against each that comes before it, or only against the first. A contrast that is
    beyond the data has no row."""
    name = measure(estimates.plan.scale, scale)
    beyond = estimates.extrapolated_pairs(treatments, at) | estimates.beyond(at)
    labels, effects = [t.label for t in treatments], estimates.effects(treatments, at, new_study)
    group = comparable(estimates.plan, treatments)
    for a in range(1 if against_first else len(treatments)):
        differences = effects[:, a + 1 :] - effects[:, [a]]
        if scale == "natural":
            differences = estimates.plan.scale.natural(differences)
        for b, summary in enumerate(summarise(differences, level), a + 1):
            if group[a] != group[b]:
                continue
            yield {
                "treatment": labels[b],
                "versus": labels[a],
                **summary,
                "measure": name,
                "extrapolated": bool(beyond[a, b]),
            }


def reverse(row: Row) -> Row:
    """A contrast on the link scale, the other way round."""
    negated = {"mean": -row["mean"], "median": -row["median"], "lower": -row["upper"], "upper": -row["lower"]}
    return row | negated | {"treatment": row["versus"], "versus": row["treatment"]}


def _both_ways(rows: Sequence[Row], labels: Sequence[str]) -> dict[tuple[str, str], Row]:
    wanted = set(labels)
    chosen = [row for row in rows if row["treatment"] in wanted and row["versus"] in wanted]
    return {(row["treatment"], row["versus"]): row for row in (*chosen, *map(reverse, chosen))}


def league_text(rows: Sequence[Row], labels: Sequence[str], exponentiate: bool) -> list[list[str]]:
    """Cell [i][j] is treatment i against treatment j, from rows of contrasts on the link scale."""
    by_pair = _both_ways(rows, labels)
    cells = dict(zip(by_pair, estimate_column(by_pair.values(), exponentiate), strict=True))
    return [
        [cells.get((row, column), "" if row == column else NO_ESTIMATE) for column in labels]
        for row in labels
    ]


def league_column(estimates: Estimates, treatments: Sequence[Treatment], versus: Treatment) -> list[str]:
    """Each treatment against one of them, as text on the natural scale."""
    rows = list(contrasts(estimates, [versus, *(t for t in treatments if t != versus)], against_first=True))
    texts = estimate_column(rows, estimates.plan.scale.is_ratio)
    cells = {versus.label: ""} | {row["treatment"]: text for row, text in zip(rows, texts, strict=True)}
    return [cells.get(treatment.label, NO_ESTIMATE) for treatment in treatments]


def league_sides(rows: Sequence[Row], labels: Sequence[str]) -> list[list[int]]:
    """[i][j] is 1 if the interval of i against j lies wholly above no effect, -1 if below, and else 0."""
    sides = {
        pair: int(row["lower"] > 0) - int(row["upper"] < 0) for pair, row in _both_ways(rows, labels).items()
    }
    return [[sides.get((row, column), 0) for column in labels] for row in labels]


def league_numbers(
    estimates: Estimates,
    treatments: Sequence[Treatment],
    scale: str,
    statistic: str,
    at: At | None,
    new_study: bool,
    level: float,
) -> list[list[float]]:
    choose(statistic, SUMMARY, "statistic", Origin())
    effects = estimates.effects(treatments, at, new_study)
    shown = estimates.plan.scale.natural if scale == "natural" else np.asarray
    group, table = comparable(estimates.plan, treatments), []
    for row in range(len(treatments)):
        cells = [cell[statistic] for cell in summarise(shown(effects[:, [row]] - effects), level)]
        table.append(np.where(group == group[row], cells, np.nan).tolist())
    return table
