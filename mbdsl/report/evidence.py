"""The evidence itself: the studies, their covariates, their own results and the pairwise meta-analyses."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from mbdsl.analysis import Fitted
from mbdsl.analysis.direct.results import comparison_name, direct_column
from mbdsl.analysis.direct.studies import heading
from mbdsl.analysis.direct.wording import (
    correction_note,
    interval_texts,
    own_results_method,
    pooling_method,
    with_correction,
)
from mbdsl.analysis.rows import Row
from mbdsl.plan.rewrites import as_totals
from mbdsl.report.layout import GAP, Block, Text, table
from mbdsl.results.wording import with_conditions

MOST_ROWS_IN_REPORT = 300  # of each table
OF_PARAMETERS = (
    "A trial's own result uses all its times. It takes from the network the shape of the curve, the "
    "correlation, and the effects on any other treated parameter."
)
COLUMNS_AT_ONCE = 4  # of covariates, so that a table fits a page


def describe_evidence(fit: Fitted) -> Iterator[Block]:
    for describe in (describe_studies, describe_pairwise, describe_trial_results):
        yield from describe(fit, math.inf)


def describe_studies(fit: Fitted, most: float) -> Iterator[Block]:
    """A table of more than `most` rows is left to its CSV file."""
    yield from _studies(fit, most)
    yield from _covariates(fit, most)


def _too_long(rows: Sequence[Row], what: str, file: str) -> Iterator[Block]:
    yield Text(f"The {len(rows):,} {what} are too many to list here. See the saved table '{file}'.", "aside")


def _aside(*sentences: str) -> Iterator[Block]:
    yield from (Text(" ".join(filter(None, sentences)), "aside"), GAP)


def _formatter(values: Sequence[object], averaged: bool = False) -> Callable[[object], str]:
    """One number of decimals for a column: enough to show its range, and none if it needs none."""
    numbers = [value for value in values if isinstance(value, float)]
    spread = (max(numbers) - min(numbers) or abs(numbers[0]) or 1) if numbers else 1
    most = min(max(0, 2 - math.floor(math.log10(spread))), 12)
    exact = (places for places in range(most) if all(round(value, places) == value for value in numbers))
    decimals = most if averaged else next(exact, most)

    def text(value: object) -> str:
        return f"{value:z.{decimals}f}" if isinstance(value, float) else str(value or "NR")

    return text


def _studies(fit: Fitted, most: float) -> Iterator[Block]:
    plan, rows = fit.plan, fit.studies
    yield Text(f"The studies of {fit.name}", "heading")
    if len(rows) > most:
        yield from _too_long(rows, "studies", "studies")
        return
    columns = {"patients": [f"{row['patients']:,}" if row["patients"] else "NR" for row in rows]}
    if not any(row["patients"] for row in rows):
        columns = {}
    for column in map(heading, plan.characteristics.columns):
        values = [row[column] for row in rows]
        columns[column] = list(map(_formatter(values), values))
    notes = ["NR is not reported."] if any("NR" in cells for cells in columns.values()) else []
    if any(block.family.size for block in as_totals(plan).blocks):
        counted = "who reached each cut-off" if plan.outcome.cutoffs else "with the event"
        notes.insert(0, f"Each arm shows the patients {counted}, out of its total.")
    if plan.omitted:
        notes.append("A study marked 'not fitted' has no events, or nothing but events.")
    first = [row["study"] if row["used"] else f"{row['study']} (not fitted)" for row in rows]
    names, arms = list(columns), ["; ".join(row["arms"]) for row in rows]
    beside = names if len(names) < COLUMNS_AT_ONCE else names[:1]
    yield table(("study", "arms", *beside), zip(first, arms, *map(columns.get, beside), strict=True), 2)
    for start in range(len(beside), len(names), COLUMNS_AT_ONCE):
        further = names[start : start + COLUMNS_AT_ONCE]
        yield GAP
        yield table(("study", *further), zip(first, *(columns[each] for each in further), strict=True))
    yield from _aside(*notes) if notes else [GAP]


def _covariates(fit: Fitted, most: float) -> Iterator[Block]:
    if not fit.covariates:
        return
    yield Text(f"Covariates by comparison, for {fit.name}", "heading")
    if len(fit.pairwise) > most:
        yield from _too_long(fit.pairwise, "comparisons", "covariates")
        return
    columns, sets = {}, []
    for column, its_rows in groupby(fit.covariates, lambda row: row["covariate"]):
        sets = [list(rows) for _, rows in groupby(its_rows, lambda row: (row["treatment"], row["versus"]))]
        number = _formatter([rows[0][end] for rows in sets for end in ("least", "most")], averaged=True)
        columns[column] = [_covariate_cell(rows, number) for rows in sets]
    labels = [comparison_name(rows[0]) if rows[0]["treatment"] else "All studies" for rows in sets]
    counts, names = [str(rows[0]["studies"]) for rows in sets], list(columns)
    for start in range(0, len(names), COLUMNS_AT_ONCE - 1):
        shown = names[start : start + COLUMNS_AT_ONCE - 1]
        yield from [GAP] if start else []
        cells = zip(labels, counts, *(columns[each] for each in shown), strict=True)
        yield table(("comparison", "studies", *shown), cells)
    yield from _aside(
        (
            "A number is given as the mean of the studies, with their range, and a category as a "
            "count of studies."
        ),
        "NR counts those that do not report it.",
        "Indirect evidence is sound only if whatever modifies the effects is alike across the comparisons.",
    )


def _covariate_cell(rows: list[Row], number: Callable[[object], str]) -> str:
    """`rows` has one row for a number, and one for each level of a category."""
    first = rows[0]
    if first["level"] is not None:
        parts = [
            f"{row['level']} ({round(row['mean'] * row['reporting'], 1):g})" for row in rows if row["mean"]
        ]
    elif first["least"] != first["most"]:
        parts = [f"{number(first['mean'])} ({number(first['least'])} to {number(first['most'])})"]
    else:
        parts = [number(first["mean"])] if first["reporting"] else []
    if unreported := first["studies"] - first["reporting"]:
        parts.append(f"NR ({unreported})")
    return ", ".join(parts)


def describe_pairwise(fit: Fitted, most: float) -> Iterator[Block]:
    if fit.views:
        yield from (block for name in fit.views for block in describe_pairwise(fit.of_parameter(name), most))
        yield from _aside(OF_PARAMETERS)
        return
    plan, rows = fit.plan, fit.pairwise
    yield Text(f"Pairwise meta-analyses for {fit.name}: the {plan.scale.effect}", "heading")
    if len(rows) > most:
        yield from _too_long(rows, "comparisons", "pairwise")
        return
    direct = interval_texts(rows, direct_column(plan), plan.scale)
    columns = {
        "comparison": list(map(comparison_name, rows)),
        "trials": [str(row["trials"]) for row in rows],
        "pairwise": list(map(with_correction, direct, rows)),
    }
    notes = [pooling_method(plan)]
    if plan.tau and any(row["trials"] > 1 for row in rows):
        common = zip(interval_texts(rows, "common", plan.scale), rows, strict=True)
        columns["common effect"] = [
            with_correction(text, row) if row["trials"] > 1 else "" for text, row in common
        ]
        notes.append("The common effect pools the same trials as if they had no heterogeneity.")
    if plan.consistent:
        columns["network"] = interval_texts(rows, "network", plan.scale)
        notes += [f"{with_conditions('It is', plan).replace(',', '', 1)}."] if plan.level.regressions else []
    if any(row["tau"] is not None for row in rows):
        taus = [row["tau"] for row in rows]
        decimals = max(2, 1 - math.floor(math.log10(max(filter(None, taus), default=1))))
        columns["tau"] = ["" if tau is None else f"{tau:.{decimals}f}" for tau in taus]
        columns["I²"] = ["" if row["p"] is None else f"{row['i_squared']:.0%}" for row in rows]
        columns["p"] = ["" if row["p"] is None else _p(row["p"]) for row in rows]
        notes.append(
            f"tau is the comparison's own between-study SD of the {plan.scale.on_link}, and I² and p are "
            "from Cochran's Q."
        )
    if any(row["empty_trials"] for row in rows):
        notes.append("A trial with no events in either arm, or nothing but events, is not counted.")
    yield table(list(columns), zip(*columns.values(), strict=True))
    yield from _aside(*notes, correction_note(rows))


def _p(value: float) -> str:
    return f"{value:.2f}" if value >= 0.01 else "<0.01"


def describe_trial_results(fit: Fitted, most: float) -> Iterator[Block]:
    if fit.views:
        yield from (
            block for name in fit.views for block in describe_trial_results(fit.of_parameter(name), most)
        )
        return
    plan, rows = fit.plan, fit.trial_results
    yield Text(f"Each trial's own result, for {fit.name}", "heading")
    if len(rows) > most:
        yield from _too_long(rows, "results", "trial_results")
        return
    names = list(map(comparison_name, rows))
    once = ["" if label == before else label for label, before in zip(names, ["", *names], strict=False)]
    results = map(with_correction, interval_texts(rows, "estimate", plan.scale), rows)
    cells = zip(once, (row["study"] for row in rows), results, strict=True)
    yield table(("comparison", "study", plan.scale.effect), cells, 2)
    yield from _aside(own_results_method(plan), correction_note(rows))
