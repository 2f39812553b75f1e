"""Relative effects: the forest plot, the league table and the ranks.

Unless other treatments or covariate values are asked for, each figure shows the fit's reported table.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from mbdsl.analysis import Fitted
from mbdsl.analysis.components import out_of_reach
from mbdsl.analysis.contrasts import contrasts, league_sides, league_text, reverse
from mbdsl.analysis.pairs import Pair, anchor, pair_effects
from mbdsl.analysis.ranks import ranked, ranks
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import LEVEL, estimate_column, interval_column, level_text, summarise
from mbdsl.data.arithmetic import Array
from mbdsl.figures.marks import boxes, intervals, limits, table
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import BLACK, FAINT, FONT, GREY, INTERVAL, RULE, SKY, WIDE, Style, vary
from mbdsl.figures.text import LINE, lines_of, width_of, wrapped
from mbdsl.figures.ticks import span
from mbdsl.figures.wording import (
    MARKS,
    direction,
    distrust,
    effect_axis,
    marked,
    population,
    subject,
    with_marks,
)
from mbdsl.ir.problems import error, listing
from mbdsl.plan.comparable import check_comparable, comparable
from mbdsl.plan.questions import At

ABOVE, BELOW = "#B5DDF5", "#F6D99A"  # tints of Okabe and Ito's sky blue and orange
Labels = Sequence[str] | None


class Forest(NamedTuple):
    """The rows of a forest plot, on the link scale."""

    axis: str
    labels: list[str]
    effects: list[Row]
    new_study: list[Row]  # empty without random effects
    unidentified: Array
    notes: list[str]


def _against_one(fit: Fitted, labels: Labels, versus: str | None, at: At | None, level: float) -> Forest:
    """Each treatment against `versus`. Without that, the focus against each, or each against the
    reference."""
    plan, estimates = fit.plan, fit.estimates
    fixed = anchor(plan) if versus is None else estimates.treatments([versus])[0]
    others = [t for t in (plan.shown if labels is None else estimates.treatments(labels)) if t != fixed]
    if not others:
        raise error(f"there is nothing to compare with {fixed.label}", hint="name another treatment")
    linked = comparable(plan, [fixed, *others])[1:] == 0
    if not linked.any():
        check_comparable(plan, [fixed, *others])
    beyond = [treatment.label for treatment in compress(others, ~linked)]
    others = list(compress(others, linked))
    chosen = [fixed, *others]
    (name, *names), notes = marked(fit, chosen, at)
    if beyond:
        notes.append(f"Not shown, as the trials cannot compare them with {fixed.label}: {listing(beyond)}.")
    is_reported = labels is None and not at and level == LEVEL
    if is_reported:
        effects = list(filter(None, pair_effects(fit, [Pair(other, fixed) for other in others])))
    else:
        effects = list(contrasts(estimates, chosen, at=at, against_first=True, level=level))
    new_study = []
    if plan.tau and is_reported and fixed == plan.tabulated[0]:
        by_label = {row["treatment"]: row for row in fit.new_study}
        new_study = [by_label[other.label] for other in others]
    elif plan.tau:
        new_study = list(contrasts(estimates, chosen, at=at, new_study=True, against_first=True, level=level))
    doubtful = np.array([f"d[{treatment.label}]" in fit.unidentified for treatment in chosen])
    unidentified = doubtful[1:] | doubtful[0]
    if versus is None and plan.questions.focus:
        effects, new_study = list(map(reverse, effects)), list(map(reverse, new_study))
        axis = effect_axis(fit, "each treatment", name)
        notes.insert(0, f"Each row is {name} against another treatment.")
        return Forest(axis, [f"vs {name}" for name in names], effects, new_study, unidentified, notes)
    notes.insert(0, f"Each row is a treatment against {name}.")
    return Forest(effect_axis(fit, name), names, effects, new_study, unidentified, notes)


def _by_comparison(fit: Fitted, level: float) -> Forest:
    if fit.plan.absolute:
        raise error("a pooled baseline has no relative effects", hint="see parameters()")
    d = fit.plan.variable["d"]
    unidentified = [key in fit.unidentified for key in d.keys]
    notes = ["Each comparison has its own effect: consistency is not assumed."]
    if any(unidentified):
        notes.append(MARKS["*"])
    labels = list(map(with_marks, d.labels, unidentified))
    effects = [fit.summaries[key] for key in d.keys] if level == LEVEL else summarise(fit.draws["d"], level)
    return Forest(effect_axis(fit), labels, effects, [], np.array(unidentified), notes)


def forest_figure(fit: Fitted, labels: Labels, versus: str | None, at: At | None, level: float) -> Figure:
    percent = level_text(level)
    if fit.plan.consistent or fit.plan.level.prefix or labels or versus or at:
        forest = _against_one(fit, labels, versus, at, level)
    else:
        forest = _by_comparison(fit, level)
    scale, unidentified = fit.plan.scale, forest.unidentified
    columns = {f"Median ({percent} CrI)": estimate_column(forest.effects, scale.is_ratio)}
    legend = [(f"Median and {percent} credible interval", INTERVAL)]
    if forest.new_study:
        columns["Prediction interval"] = interval_column(forest.new_study, scale.is_ratio)
        legend.append((f"{percent} prediction interval, for the effect in a new study", WIDE))
    notes = [*forest.notes, "The upright line is no effect.", direction(fit), population(fit, at)]
    sheet = Sheet(f"Relative effects: {subject(fit)}", distrust(fit), notes, legend, forest.axis)
    axes, null = table(sheet, forest.labels, columns), float(scale.is_ratio)
    values, wide = (
        scale.natural(limits(rows)) for rows in (forest.effects, forest.new_study or forest.effects)
    )
    # The axis need not hold an interval that is only its prior, which would squeeze all the others.
    in_view = ~unidentified | unidentified.all()
    span(axes, "x", [null, values[:, in_view], wide[:, in_view]], scale.is_ratio)
    axes.axvline(null, **RULE)
    if forest.new_study:
        intervals(axes, np.arange(len(forest.effects)), wide, WIDE)
    for chosen, style in ((~unidentified, INTERVAL), (unidentified, INTERVAL | {"mfc": "white"})):
        intervals(axes, np.flatnonzero(chosen), values[:, chosen], style)
    return sheet.figure


def league_figure(fit: Fitted, treatments: Labels, at: At | None, level: float) -> Figure:
    estimates, scale, percent = fit.estimates, fit.plan.scale, level_text(level)
    chosen = fit.plan.shown if treatments is None else estimates.treatments(treatments)
    count, names = len(chosen), [treatment.label for treatment in chosen]
    if count < 2:
        raise error("a league table needs two or more treatments")
    labels, marks = marked(fit, chosen, at)
    is_reported = set(chosen) == set(fit.paired) and not at and level == LEVEL
    rows = fit.contrasts if is_reported else list(contrasts(estimates, chosen, at=at, level=level))
    notes = [
        f"Read across: each cell is the {scale.effect} of its row against its column, as a median and "
        f"{percent} credible interval.",
        direction(fit),
        population(fit, at),
        *marks,
    ]
    cells = league_text(rows, names, scale.is_ratio)
    texts = {(i, j): cells[i][j].replace(" (", "\n(") for i in range(count) for j in range(count) if i != j}
    labels = [wrapped(f"{label}  ({i})", 1.8) for i, label in enumerate(labels, 1)]
    wide, high = max(width_of(texts.values()) + 0.1, 0.95), LINE * lines_of([*labels, *texts.values()]) + 0.14
    heads = [wrapped(label, wide - 0.06) for label in labels]
    if lines_of(heads) > 4:
        heads = [f"({i})" for i in range(1, count + 1)]
    corner = 0.5 - 0.08 / wide, 0.5 - 0.08 / high  # from a cell's centre to its triangle

    triangles: dict[int, Style] = {
        side: {"ls": "", "marker": marker, "color": BLACK, "ms": 3.5, "mew": 0}
        for side, marker in ((1, "^"), (-1, "v"))
    }
    null = float(scale.is_ratio)
    keys = [
        (
            f"{percent} interval wholly {word} {null:g}",
            vary(triangles[side], ls="-", lw=9, color=tint, mfc=BLACK),
        )
        for side, word, tint in ((1, "above", ABOVE), (-1, "below", BELOW))
    ]
    sheet = Sheet(f"League table, row against column: {subject(fit)}", distrust(fit), notes, keys)
    margins = {"left": width_of(labels) + 0.1, "top": LINE * lines_of(heads), "right": 0, "bottom": 0}
    axes = sheet.panel(wide * count, high * count, **margins)
    axes.set(xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5))
    axes.set_axis_off()
    sides = np.array(league_sides(rows, names))
    for side, tint in ((0, FAINT), (1, ABOVE), (-1, BELOW)):
        y, x = np.nonzero((sides == side) & ~np.eye(count, dtype=bool))
        boxes(axes, x, y, 1 - 0.02 / wide, 1 - 0.02 / high, tint)
        if side:
            axes.plot(x + corner[0], y - corner[1], **triangles[side])
    axes.plot([-0.5, count - 0.5], [-0.5, count - 0.5], color=GREY, lw=0.4)
    for i, (label, head) in enumerate(zip(labels, heads, strict=True)):
        axes.text(-0.5 - 0.06 / wide, i, label, ha="right", va="center_baseline")
        axes.text(i, -0.5 - 0.03 / high, head, ha="center", va="bottom", size=FONT)
    for (row, column), text in texts.items():
        axes.text(column, row, text, ha="center", va="center", size=FONT - 0.5)
    return sheet.figure


def ranks_figure(fit: Fitted, treatments: Labels, at: At | None) -> Figure:
    estimates, better = fit.estimates, fit.plan.questions.better
    chosen = (
        ranked(fit.plan, estimates.checked(at)) if treatments is None else estimates.treatments(treatments)
    )
    rows = fit.ranks if better and treatments is None and not at else list(ranks(estimates, chosen, at))
    count = len(rows)
    order = sorted(range(count), key=lambda i: rows[i]["mean_rank"])
    rows = [rows[i] for i in order]
    labels, marks = marked(fit, [chosen[i] for i in order], at)
    formats = {
        "Rank (95% CrI)": "{median_rank} ({lower}, {upper})",
        "P(best)": "{p_best:.2f}",
        "SUCRA": "{sucra:.2f}",
    }
    columns = {heading: [text.format_map(row) for row in rows] for heading, text in formats.items()}
    notes = [
        f"A box's area is the probability of that rank. A {better} outcome ranks first.",
        "SUCRA is the surface under the cumulative ranking curve. Ranks hide how much treatments differ.",
        population(fit, at),
        *marks,
    ]
    if treatments is None and (beyond := [treatment.label for treatment in out_of_reach(fit.plan)]):
        notes.append(f"Not ranked, as the trials cannot compare them with these: {listing(beyond)}.")
    median: Style = {"ls": "", "marker": "o", "ms": 2.5, "color": BLACK}
    sheet = Sheet(
        f"Ranks: {subject(fit)}", distrust(fit), notes, [("Median rank", median)], "Rank (1 is the best)"
    )
    axes = table(sheet, labels, columns, width=min(max(0.45 * count, 2), 4.2))
    step = 1 if count <= 15 else 5 * (count // 60 + 1)
    axes.set(xlim=(0.5, count + 0.5), xticks=sorted({1, *range(step, count + 1, step)}))
    probabilities = np.array([row["probabilities"] for row in rows])
    y, x = np.nonzero(probabilities >= 0.001)
    side = np.sqrt(probabilities[y, x])
    boxes(axes, x + 1, y, side, 0.95 * side, SKY)
    axes.plot([row["median_rank"] for row in rows], range(count), **median)
    return sheet.figure
