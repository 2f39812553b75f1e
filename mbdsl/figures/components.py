"""The forest plot of components, and which of them were trialled together."""

import numpy as np
from matplotlib.figure import Figure

from mbdsl.analysis import Fitted
from mbdsl.analysis.components import component_rows, trialled_together
from mbdsl.analysis.summaries import LEVEL, estimate_column, level_text
from mbdsl.figures.marks import boxes, intervals, limits, table
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import FAINT, FONT, INTERVAL, LIGHT, RULE, SKY
from mbdsl.figures.text import width_of
from mbdsl.figures.ticks import span
from mbdsl.figures.wording import (
    MARKS,
    among,
    direction,
    distrust,
    effect_axis,
    population,
    subject,
    with_marks,
)
from mbdsl.results.wording import component_name

MOST_IN_GRID = 50
CELL, GRID = 0.26, 5.2  # inches: the largest cell, and the largest grid


def components_figure(fit: Fitted, level: float) -> Figure:
    rows = fit.components if level == LEVEL else []
    rows = rows or list(component_rows(fit.estimates, fit.unidentified, level))
    scale, percent = fit.plan.scale, level_text(level)
    estimable, doubtful = (np.array([row[flag] for row in rows]) for flag in ("estimable", "unidentified"))
    texts = iter(estimate_column([row for row in rows if row["estimable"]], scale.is_ratio))
    columns = {
        "Studies": [f"{row['studies']:,}" for row in rows],
        f"Median ({percent} CrI)": [next(texts) if row["estimable"] else "beyond the data" for row in rows],
    }
    notes = ["Each row is what a component adds to whatever it is given with. The upright line is no effect."]
    notes += [direction(fit), population(fit), MARKS["*"] if doubtful.any() else ""]
    keys = [(f"Median and {percent} credible interval", INTERVAL)]
    sheet = Sheet(f"Effects of components: {subject(fit)}", distrust(fit), notes, keys, effect_axis(fit))
    axes = table(sheet, [with_marks(component_name(row), row["unidentified"]) for row in rows], columns)
    values, null = scale.natural(limits(rows)), float(scale.is_ratio)
    # The axis need not hold an interval that is mostly its prior, which would squeeze all the others.
    span(axes, "x", [null, values[:, estimable & (~doubtful | doubtful.all())]], scale.is_ratio)
    axes.axvline(null, **RULE)
    for chosen, style in ((~doubtful, INTERVAL), (estimable & doubtful, INTERVAL | {"mfc": "white"})):
        intervals(axes, np.flatnonzero(chosen), values[:, chosen], style)
    return sheet.figure


def together_figure(fit: Fitted) -> Figure:
    agents, counts = trialled_together(fit.plan)
    shown = sorted(sorted(range(len(agents)), key=lambda i: -counts[i, i])[:MOST_IN_GRID])
    size, cell = len(shown), min(CELL, GRID / len(shown))
    grid = np.array([[counts[b, a] for b in shown] for a in shown])
    notes = [
        "Each cell counts the trials that gave the components of its row and its column in one arm. "
        "The diagonal counts all the trials of a component. A combination with an empty cell is untrialled.",
        among(size, len(agents), "components with the most trials"),
    ]
    sheet = Sheet("Components that were trialled together", "", notes)
    labels = [f"{agents[agent]}  ({number})" for number, agent in enumerate(shown, 1)]
    axes = sheet.panel(cell * size, cell * size, left=width_of(labels) + 0.1, right=0, bottom=0.2)
    axes.set(xlim=(-0.5, size - 0.5), ylim=(size - 0.5, -0.5))
    axes.set_axis_off()
    below, font = np.tri(size, k=-1, dtype=bool), min(FONT, 48 * cell)
    for chosen, tint in (
        (below & (grid == 0), FAINT),
        (below & (grid > 0), SKY),
        (np.eye(size, dtype=bool), LIGHT),
    ):
        y, x = np.nonzero(chosen)
        boxes(axes, x, y, 0.92, 0.92, tint)
    for row, column in np.argwhere(grid).tolist():
        axes.text(column, row, str(grid[row, column]), ha="center", va="center_baseline", size=font)
    for i, label in enumerate(labels):
        axes.text(-0.5 - 0.05 / cell, i, label, ha="right", va="center_baseline", size=min(FONT, 60 * cell))
        axes.text(i, size - 0.5 + 0.04 / cell, str(i + 1), ha="center", va="top", size=font)
    return sheet.figure
