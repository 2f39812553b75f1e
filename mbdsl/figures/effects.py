"""Relative effects: the forest plot, the league table and the ranks."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from mbdsl.analysis import Fit, contrasts, ranks
from mbdsl.analysis.estimates import At
from mbdsl.analysis.scales import scale_of
from mbdsl.analysis.summaries import estimate, summarise
from mbdsl.data.network import Treatment
from mbdsl.figures.marks import boxes, intervals, limits, table
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import BLACK, FAINT, FONT, GREY, INTERVAL, RULE, SKY, WIDE, Style
from mbdsl.figures.text import LINE, lines_of, width_of, wrapped
from mbdsl.figures.ticks import span
from mbdsl.figures.wording import (
    MARKS,
    direction,
    distrust,
    effect_axis,
    marked,
    name_of,
    population,
)
from mbdsl.ir.problems import error

MOST_WRITTEN = 12  # treatments, in a league table that has its numbers
ABOVE, BELOW = "#B5DDF5", "#F6D99A"  # tints of Okabe and Ito's sky blue and orange


def forest_figure(fit: Fit, labels: Sequence[str] | None, versus: str | None, given: At | None) -> Figure:
    scale, weak, again = scale_of(fit.lowered), fit.unidentified, []
    if fit.lowered.consistent or labels or versus or given:
        estimates, at = fit.estimates, fit.estimates.checked(given)
        control = estimates.treatments(None if versus is None else [versus])[0]
        chosen = [control, *(t for t in estimates.treatments(labels) if t != control)]
        if not chosen[1:]:
            raise error(f"there is nothing to compare with {control.label}", hint="name another treatment")
        (against, *names), notes = marked(fit, chosen, at)
        vague = np.array([f"d[{t.label}]" in weak for t in chosen[1:]])
        typical, new = (estimates.effects(chosen, at, new_study) for new_study in (False, True))
        rows = summarise(typical[:, 1:] - typical[:, :1])
        again = summarise(new[:, 1:] - new[:, :1]) if fit.lowered.tau else []
    else:
        at, against, keys = {}, "", fit.lowered.reported["d"]
        rows, vague = [fit.summaries[key] for key in keys], np.array([key in weak for key in keys])
        names = [key[2:-1] + " *" * (key in weak) for key in keys]
        notes = [
            "Each comparison has its own effect: consistency is not assumed.",
            MARKS["*"] * bool(vague.any()),
        ]
    columns = {"Median (95% CrI)": [estimate(row, scale.is_ratio) for row in rows]}
    legend = [("Median and 95% credible interval", INTERVAL)]
    if again:
        columns["In a new study"] = [estimate(row, scale.is_ratio).partition(" ")[2] for row in again]
        legend.append(("95% interval in a new study", WIDE))
    notes = [direction(fit), population(fit, at), *notes]
    sheet = Sheet(
        f"Relative effects: {name_of(fit)}", distrust(fit), notes, legend, effect_axis(fit, against)
    )
    axes, null = table(sheet, names, columns), float(scale.is_ratio)
    values, wide = (scale.natural(limits(own)) for own in (rows, again or rows))
    # An interval that is only its prior would squeeze all the others into a line.
    fitting = ~vague | vague.all()
    span(axes, "x", [null, values[:, fitting], wide[:, fitting]], scale.is_ratio)
    axes.axvline(null, **RULE)
    if again:
        intervals(axes, np.arange(len(rows)), wide, WIDE)
    for kind, style in ((~vague, INTERVAL), (vague, INTERVAL | {"mfc": "white"})):
        intervals(axes, np.flatnonzero(kind), values[:, kind], style)
    return sheet.figure


def league_figure(fit: Fit, chosen: Sequence[Treatment], at: At) -> Figure:
    scale, count = scale_of(fit.lowered), len(chosen)
    if count < 2:
        raise error("a league table needs two or more treatments")
    null, written = float(scale.is_ratio), count <= MOST_WRITTEN
    # The upper triangle mirrors the lower, so its numbers are needed only if they are written.
    cells = list(contrasts.compared(fit.estimates, chosen, "natural", at, False, both_ways=written))
    side = np.zeros((count, count))
    for row, column, cell in cells:
        side[row, column] = (cell["lower"] > null) - (cell["upper"] < null)
        side[column, row] = -side[row, column]
    texts = {(r, c): estimate(cell).replace(" (", "\n(") for r, c, cell in cells if written and r != c}
    labels, notes = marked(fit, chosen, at)
    labels = [wrapped(f"{label}  ({i})", 1.8 if written else 4.6) for i, label in enumerate(labels, 1)]
    high = max(LINE * lines_of([*labels, *texts.values()]) + 0.14 * written, 0.17)
    wide = max(width_of(texts.values()) + 0.1, 0.95) if written else 0.19
    signs: dict[int, Style] = {
        sign: {"ls": "", "marker": marker, "color": BLACK, "ms": 3.5, "mew": 0}
        for sign, marker in ((1, "^"), (-1, "v"))
    }
    keys = [
        (
            f"95% interval wholly {word} {null:g}",
            signs[sign] | {"ls": "-", "lw": 9, "color": tint, "mfc": BLACK},
        )
        for sign, word, tint in ((1, "above", ABOVE), (-1, "below", BELOW))
    ]
    reading = f"Read across: each cell is the {scale.effect} of its row against its column"
    reading += ", as a median and 95% credible interval." if written else "."
    notes = [reading, direction(fit), population(fit, at), *notes]
    notes += [f"The numbers are written for up to {MOST_WRITTEN} treatments."] * (not written)
    sheet = Sheet(f"League table, row against column: {name_of(fit)}", distrust(fit), notes, keys)
    heads = [wrapped(label, wide - 0.06) for label in labels]
    if not written or lines_of(heads) > 4:
        heads = [f"({i})" if written else str(i) for i in range(1, count + 1)]
    margins = {"left": width_of(labels) + 0.1, "top": LINE * lines_of(heads), "right": 0, "bottom": 0}
    axes = sheet.panel(wide * count, high * count, **margins)
    axes.set(xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5))
    axes.set_axis_off()
    size = 1 - 0.02 / wide, 1 - 0.02 / high
    for sign, tint in ((0, FAINT), (1, ABOVE), (-1, BELOW)):
        y, x = np.nonzero((side == sign) & ~np.eye(count, dtype=bool))
        boxes(axes, x, y, *size, tint)
        if sign:
            axes.plot(x + (0.5 - 0.08 / wide) * written, y - (0.5 - 0.08 / high) * written, **signs[sign])
    axes.plot([-0.5, count - 0.5], [-0.5, count - 0.5], color=GREY, lw=0.4)
    for i, (label, head) in enumerate(zip(labels, heads, strict=True)):
        axes.text(-0.5 - 0.06 / wide, i, label, ha="right", va="center_baseline")
        axes.text(i, -0.5 - 0.03 / high, head, ha="center", va="bottom", size=FONT if written else FONT - 1)
    for (row, column), text in texts.items():
        axes.text(column, row, text, ha="center", va="center", size=FONT - 0.5)
    return sheet.figure


def ranks_figure(fit: Fit, chosen: Sequence[Treatment], at: At) -> Figure:
    chances = ranks.rank_probabilities(fit.estimates, chosen, at)
    rows = list(ranks.rank_rows(chosen, chances))
    order = sorted(range(len(rows)), key=lambda i: rows[i]["mean_rank"])
    labels, notes = marked(fit, [chosen[i] for i in order], at)
    formats = {
        "Rank (95% CrI)": "{median_rank} ({lower}, {upper})",
        "P(best)": "{p_best:.2f}",
        "SUCRA": "{sucra:.2f}",
    }
    columns = {heading: [text.format_map(rows[i]) for i in order] for heading, text in formats.items()}
    notes = [
        f"A box's area is the probability of that rank. A {fit.model.better} outcome ranks first.",
        population(fit, at),
        *notes,
    ]
    keys: list[tuple[str, Style]] = [("Median rank", {"ls": "", "marker": "o", "ms": 2.5, "color": BLACK})]
    sheet = Sheet(f"Ranks: {name_of(fit)}", distrust(fit), notes, keys, "Rank (1 is the best)")
    count = len(rows)
    axes = table(sheet, labels, columns, width=min(max(0.45 * count, 2), 4.2))
    step = 1 if count <= 15 else 5 * (count // 60 + 1)
    axes.set(xlim=(0.5, count + 0.5), xticks=sorted({1, *range(step, count + 1, step)}))
    y, x = np.nonzero(chances[order] >= 0.001)
    root = np.sqrt(chances[order][y, x])
    boxes(axes, x + 1, y, root, 0.95 * root, SKY)
    axes.plot([rows[i]["median_rank"] for i in order], range(count), **keys[0][1])
    return sheet.figure
