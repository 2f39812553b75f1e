"""One fit's answers at the times of `predict at time`, and the times of `target_time`."""

import math
from collections.abc import Iterator

from mbdsl.analysis import Fitted
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import estimate_column
from mbdsl.analysis.times import AREA, EFFECT, HAZARD, OUTCOME, RESTRICTED_MEAN
from mbdsl.plan.course import TIME
from mbdsl.report.layout import GAP, Block, Text, table
from mbdsl.report.marks import Marker
from mbdsl.results.wording import conditions, time_words, what_is_better

TIMES_AT_ONCE = 3  # so that a table fits a page


def describe_times(fit: Fitted, marker: Marker) -> Iterator[Block]:
    plan, scale, reference = fit.plan, fit.plan.scale, fit.plan.trials.treatments[0].label
    headings = {
        EFFECT: f"The {'hazard ratio' if plan.survival else scale.effect} against {reference} at each time",
        AREA: f"The area under the curve of the {scale.on_link} against {reference}, up to each time",
        OUTCOME: f"The {scale.outcome} at each time",
        HAZARD: "The hazard at each time",
        RESTRICTED_MEAN: "The restricted mean time without an event, up to each time",
    }
    covariates = conditions(plan, absolute=False, timed=False)
    for answer, heading in headings.items():
        if rows := [row for row in fit.times if row["answer"] == answer]:
            yield Text(", ".join(filter(None, [heading, covariates])) + " (95% CrI)", "heading")
            cells = estimate_column(rows, scale.is_ratio and answer == EFFECT)
            if plan.survival and answer == OUTCOME:
                cells = [
                    "<0.001" if row["upper"] < 5e-4 else cell for row, cell in zip(rows, cells, strict=True)
                ]
            marked = [
                marker.label(cell, False, row["extrapolated"]) for row, cell in zip(rows, cells, strict=True)
            ]
            yield from _by_time(fit, marker, rows, marked, TIMES_AT_ONCE)
    if fit.lifetimes:
        yield from _lifetimes(fit, marker)
    if rows := fit.time_ranks:
        yield Text(f"SUCRA at each time, where {what_is_better(plan)}", "heading")
        yield from _by_time(fit, marker, rows, [f"{row['sucra']:.2f}" for row in rows], 2 * TIMES_AT_ONCE)
    for effect in plan.questions.timed_effects:
        heading = f"The time at which the {scale.effect} against {reference} reaches {effect:g}"
        yield Text(", ".join(filter(None, [heading, covariates])), "heading")
        yield from _reaching([row for row in fit.target_times if row["target"] == effect], marker)


def _lifetimes(fit: Fitted, marker: Marker) -> Iterator[Block]:
    assert fit.plan.course

    def cell(row: Row) -> str:
        ends = (row[end] for end in ("median", "lower", "upper"))
        text = "{} ({}, {})".format(
            *("never" if math.isinf(x) else f"{x:#.3g}".rstrip(".") if x < 999 else f"{x:.4g}" for x in ends)
        )
        return marker.label(text, False, row["extrapolated"])

    cells = {(row["treatment"], row["answer"]): cell(row) for row in fit.lifetimes}
    lines = [
        (
            marker.treatment(t.label, False),
            cells[t.label, "median"],
            cells.get((t.label, "mean"), "not finite"),
            cells[t.label, RESTRICTED_MEAN],
        )
        for t in fit.plan.shown
        if (t.label, "median") in cells
    ]
    unit = f", in {fit.plan.course.unit}" if fit.plan.course.unit else ""
    yield Text(f"The time to the event{unit} (95% CrI)", "heading")
    restricted = f"restricted mean, to {time_words(fit.plan, fit.plan.time)}"
    yield table(("treatment", "median", "mean", restricted), lines)
    if len(cells) < 3 * len(lines):
        yield Text("A curve that may never fall to 0, or not fast enough, has no mean.", "aside")
    if fit.plan.level.prefix and fit.plan.questions.better:
        note = "Ranks are by the hazard at one time, so the first need not be best by these times."
        yield Text(note, "aside")
    yield GAP


def _by_time(fit: Fitted, marker: Marker, rows: list[Row], texts: list[str], most: int) -> Iterator[Block]:
    cells = {(row["treatment"], row[TIME]): text for row, text in zip(rows, texts, strict=True)}
    every = list(dict.fromkeys(row[TIME] for row in rows))

    def named(label: str) -> str:
        # Without a curve, what is unknown at one time may be known at another, and is left blank.
        return label if fit.plan.course and fit.plan.course.only else marker.treatment(label, False)

    for start in range(0, len(every), most):
        times = every[start : start + most]
        lines = ((t.label, [cells.get((t.label, time), "") for time in times]) for t in fit.plan.shown)
        yield table(
            ("treatment", *(time_words(fit.plan, time) for time in times)),
            ((named(label), *line) for label, line in lines if any(line)),
        )
        yield GAP


def _reaching(rows: list[Row], marker: Marker) -> Iterator[Block]:
    def number(row: Row, end: str) -> str:
        return f">{row['searched_to']:g}" if math.isinf(row[end]) else f"{row[end]:.3g}"

    cells = (
        (
            marker.treatment(row["treatment"], row["extrapolated"]),
            "{} ({}, {})".format(*(number(row, end) for end in ("median", "lower", "upper"))),
            f"{row['followup']:g}",
            f"{row['p_within_followup']:.2f}",
        )
        for row in rows
    )
    yield table(("treatment", "time (95% CrI)", "longest follow-up", "P(reached by then)"), cells)
    if any(math.isinf(row["upper"]) for row in rows):
        yield Text("A number after > is the latest time that was searched: it may never be reached.", "aside")
    yield GAP
