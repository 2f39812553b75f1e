"""Forest plots of the direct evidence beside the network's estimates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mbdsl.analysis import Fitted
from mbdsl.analysis.direct.results import comparison_name, direct_column, ends_of
from mbdsl.analysis.direct.wording import (
    correction_note,
    interval_texts,
    own_results_method,
    pooling_method,
    with_correction,
)
from mbdsl.analysis.rows import Row
from mbdsl.data.arithmetic import Array
from mbdsl.figures.marks import intervals, limits, table
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import BLACK, BLUE, FONT, GREY, RED, RULE, Style
from mbdsl.figures.ticks import span
from mbdsl.figures.wording import among, capital, distrust, effect_axis, population, subject
from mbdsl.ir.problems import counted, error
from mbdsl.plan.questions import Scale

MOST_COMPARISONS, LINES_OF_A_PAGE = 30, 48
STYLES: dict[str, Style] = {
    "Trial": {"color": GREY, "lw": 0.9, "marker": "s", "ms": 3},
    "Pairwise": {"color": RED, "lw": 1.4, "marker": "D", "ms": 4},
    "Network": {"color": BLUE, "lw": 1.4, "marker": "o", "ms": 4},
}
Labels = Sequence[str] | None


def comparisons_among(fit: Fitted, treatments: Labels) -> list[Row]:
    """The rows of `pairwise` that have the one treatment that is named, or two of several."""
    rows = fit.pairwise
    if treatments is not None:
        labels = {fit.plan.treatment(label).label for label in treatments}
        rows = [row for row in rows if len(labels & {row["treatment"], row["versus"]}) >= min(len(labels), 2)]
    if not rows:
        raise error("no trial compares these treatments", hint="see pairwise() for the direct comparisons")
    return rows


def most_trialled(rows: list[Row], most: int) -> list[Row]:
    """In the order that they had."""
    chosen = sorted(range(len(rows)), key=lambda i: -rows[i]["trials"])[:most]
    return [rows[i] for i in sorted(chosen)]


def trial_rows(fit: Fitted) -> dict[tuple[str, str], list[Row]]:
    """By treatment and comparator."""
    rows: dict[tuple[str, str], list[Row]] = {}
    for row in fit.trial_results:
        rows.setdefault((row["treatment"], row["versus"]), []).append(row)
    return rows


def values_of(rows: Sequence[Row], name: str) -> Array:
    """(3, rows) on the link scale, with NaN where there is no estimate."""
    return limits(ends_of(row, name) for row in rows).astype(float)


def effect_span(axes: Axes, values: Array, scale: Scale) -> None:
    """Every estimate shows, but a few very wide intervals must not squeeze the rest."""
    ends = np.nanquantile(np.append(values[1], 0), 0.1), np.nanquantile(np.append(values[2], 0), 0.9)
    reach = (ends[1] - ends[0]) / 3
    shown = [np.zeros(1), values[0], values[1:].clip(ends[0] - reach, ends[1] + reach)]
    span(axes, "x", map(scale.natural, shown), scale.is_ratio)
    axes.axvline(float(scale.is_ratio), **RULE)


def pairwise_figure(fit: Fitted, treatments: Labels) -> Figure:
    plan, every = fit.plan, comparisons_among(fit, treatments)
    rows = most_trialled(every, MOST_COMPARISONS)
    parts = {"Pairwise": direct_column(plan)} | ({"Network": "network"} if plan.consistent else {})
    columns = {"Trials": [str(row["trials"]) for row in rows]}
    columns |= {heading: interval_texts(rows, name, plan.scale) for heading, name in parts.items()}
    columns["Pairwise"] = list(map(with_correction, columns["Pairwise"], rows))
    columns["I²"] = ["" if row["i_squared"] is None else f"{row['i_squared']:.0%}" for row in rows]
    notes = [
        pooling_method(plan),
        population(fit),
        correction_note(rows),
        among(len(rows), len(every), "comparisons with the most trials"),
    ]
    keys = [(heading, STYLES[heading]) for heading in parts]
    sheet = Sheet(f"Each direct comparison: {subject(fit)}", distrust(fit), notes, keys, effect_axis(fit))
    axes = table(sheet, list(map(comparison_name, rows)), columns, 2.2, 0.26)
    values = [values_of(rows, name) for name in parts.values()]
    # The random-effects interval of two trials would squeeze the rest, so the common effect's sets the axis.
    spanned = np.where([row["trials"] == 2 for row in rows], values_of(rows, "common"), values[0])
    effect_span(axes, np.hstack([spanned, values[0][[0, 0, 0]], *values[1:]]), plan.scale)
    for shift, own, (_, style) in zip((-0.18, 0.18), values, keys, strict=False):
        intervals(axes, np.arange(len(rows)) + shift, plan.scale.natural(own), style)
    return sheet.figure


class Line(NamedTuple):
    kind: str  # a key of STYLES, or "" for the heading of a comparison
    label: str
    row: Row  # with the columns of `estimate`, and `corrected`


def _line(kind: str, label: str, row: Row, name: str) -> Line:
    ends = {"estimate" + end: row.get(name + end) for end in ("", "_lower", "_upper")}
    return Line(kind, label, ends | {"corrected": kind != "Network" and row.get("corrected", False)})


def pages(fit: Fitted, treatments: Labels = None) -> list[list[Line]]:
    """A comparison stays on one page if it can."""
    plan, by_comparison = fit.plan, trial_rows(fit)
    filled: list[list[Line]] = [[]]
    for row in comparisons_among(fit, treatments):
        heading = _line("", comparison_name(row), {}, "")
        lines = [
            _line("Trial", t["study"], t, "estimate") for t in by_comparison[row["treatment"], row["versus"]]
        ]
        if row["i_squared"] is not None:
            lines.append(
                _line("Pairwise", f"Pairwise, I² = {row['i_squared']:.0%}", row, direct_column(plan))
            )
        if plan.consistent:
            lines.append(_line("Network", "Network", row, "network"))
        for start in range(0, len(lines), LINES_OF_A_PAGE - 1):
            part = [heading, *lines[start : start + LINES_OF_A_PAGE - 1]]
            if len(filled[-1]) + len(part) > LINES_OF_A_PAGE:
                filled.append([])
            filled[-1] += part
    return filled


def trials_figure(fit: Fitted, treatments: Labels, page: int) -> Figure:
    plan, every = fit.plan, pages(fit, treatments)
    if page not in range(1, len(every) + 1):
        raise error(f"this figure has {counted(len(every), 'page')}, so there is no page {page}")
    lines = every[page - 1]
    rows, kinds = [line.row for line in lines], np.array([line.kind for line in lines])
    texts = map(with_correction, interval_texts(rows, "estimate", plan.scale), rows)
    column = [text if line.kind else "" for line, text in zip(lines, texts, strict=True)]
    notes = [own_results_method(plan), pooling_method(plan), population(fit), correction_note(rows)]
    keys = [(kind, style) for kind, style in STYLES.items() if kind in kinds]
    part = f", part {page} of {len(every)}" if every[1:] else ""
    title = f"Each trial's own result{part}: {subject(fit)}"
    sheet = Sheet(title, distrust(fit), notes, keys, effect_axis(fit))
    axes = table(sheet, [line.label for line in lines], {capital(plan.scale.effect): column})
    for text, line in zip(axes.texts, lines, strict=False):
        text.set(color=STYLES[line.kind]["color"] if line.kind in ("Pairwise", "Network") else BLACK)
        text.set(weight="normal" if line.kind else "bold", size=FONT if line.kind else FONT - 1)
    values = values_of(rows, "estimate")
    effect_span(axes, values, plan.scale)
    for kind, style in keys:
        intervals(axes, np.flatnonzero(kinds == kind), plan.scale.natural(values[:, kinds == kind]), style)
    return sheet.figure
