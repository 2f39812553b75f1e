"""Each trial's own result against a covariate, with a panel for each comparison."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mbdsl.analysis import Fitted
from mbdsl.analysis.direct.results import comparison_name
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import summarise
from mbdsl.data.arithmetic import Array
from mbdsl.data.characteristics import Characteristic
from mbdsl.figures.direct import Labels, comparisons_among, most_trialled, trial_rows
from mbdsl.figures.marks import intervals, limits
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import BLUE, GREY, INTERVAL, RULE, Style
from mbdsl.figures.text import wrapped
from mbdsl.figures.ticks import span
from mbdsl.figures.wording import among, distrust, effect_axis, subject
from mbdsl.ir.problems import Origin, choose, counted, error, printable
from mbdsl.plan import Plan

MOST_PANELS, MOST_LEVELS, GRID = 12, 8, 15
LARGEST, SMALLEST = 260, 5  # areas of a bubble, in square points
BUBBLE: Style = {"ls": "", "marker": "o", "ms": 6, "color": GREY, "alpha": 0.5}


class Bubbles(NamedTuple):
    x: Array
    estimate: Array
    precision: Array


def covariates(plan: Plan) -> dict[str, Characteristic]:
    """Those that can be drawn, by column."""
    by_column = {
        each.column: each for each in plan.characteristics.columns if len(each.levels) <= MOST_LEVELS
    }
    if risk := plan.level.risk:
        by_column[risk.covariate.column] = Characteristic(
            risk.covariate.column, (), risk.covariate.values[:, None]
        )
    return by_column


def _places(covariate: Characteristic) -> Array:
    """Of each study on the x axis. One whose arms differ in a category has none."""
    if not covariate.levels:
        return covariate.values[:, 0]
    return np.where((covariate.values == 1).any(axis=1), covariate.values.argmax(axis=1), np.nan)


def _bubbles(fit: Fitted, covariate: Characteristic) -> dict[tuple[str, str], Bubbles]:
    place, bubbles = dict(zip(fit.plan.trials.studies, _places(covariate).tolist(), strict=True)), {}
    for pair, rows in trial_rows(fit).items():
        known = [row for row in rows if row["estimate"] is not None and not np.isnan(place[row["study"]])]
        if known:
            cells = [(place[row["study"]], row["estimate"], row["se"] ** -2) for row in known]
            bubbles[pair] = Bubbles(*np.transpose(cells))
    return bubbles


def bubble_figure(fit: Fitted, column: str | None, treatments: Labels) -> Figure:
    plan, known = fit.plan, covariates(fit.plan)
    if not known:
        hint = f"name a column with 'describe' or 'regress'; text may have up to {MOST_LEVELS} categories"
        raise error(f"model '{fit.name}' has no covariate to draw", hint=hint)
    column = next(iter(known)) if column is None else column
    choose(column, known, "covariate", Origin())
    covariate, bubbles = known[column], _bubbles(fit, known[column])
    every = [
        row | {"trials": len(bubbles[pair].x)}
        for row in comparisons_among(fit, treatments)
        if (pair := (row["treatment"], row["versus"])) in bubbles
    ]
    if not every:
        raise error(f"no trial of these comparisons has both a result and a value of {column}")
    rows = most_trialled(every, MOST_PANELS)
    shown = [bubbles[row["treatment"], row["versus"]] for row in rows]

    regressed = plan.consistent and any(m.covariate.column == column for m in plan.level.regressions)
    notes = [
        *_notes(fit, covariate, regressed),
        among(len(rows), len(every), "comparisons with the most trials"),
    ]
    keys = [("A trial", BUBBLE), *([("The network", {"color": BLUE, "lw": 1.4})] if plan.consistent else [])]
    is_risk = plan.level.risk is not None and column == plan.level.risk.covariate.column
    x = f"Observed outcome under {plan.trials.treatments[0].label}, on the link scale" if is_risk else column
    x = "" if covariate.levels else x  # The title names it, and the categories may need two lines.
    title = f"The trials' results by {'baseline risk' if is_risk else column}: {subject(fit)}"
    sheet = Sheet(title, distrust(fit), notes, keys, x, effect_axis(fit))

    grid = np.linspace(np.nanmin(_places(covariate)), np.nanmax(_places(covariate)), GRID)
    grid = np.arange(len(covariate.levels)) if covariate.levels else grid
    lines = _fitted(fit, covariate, grid, rows, regressed) if plan.consistent else []
    heights = [np.zeros(1), *(each.estimate for each in shown), *(line[0] for line in lines)]
    most = max(each.precision.max() for each in shown)
    for i, (axes, each) in enumerate(zip(sheet.panels(list(map(comparison_name, rows))), shown, strict=True)):
        _frame(axes, covariate, grid)
        span(axes, "y", map(plan.scale.natural, _with_room(heights)), plan.scale.is_ratio)
        axes.axhline(float(plan.scale.is_ratio), **RULE)
        areas = np.maximum(LARGEST * each.precision / most, SMALLEST)
        axes.scatter(each.x, plan.scale.natural(each.estimate), areas, GREY, alpha=0.5, lw=0, zorder=3)
        if lines:
            _draw_fitted(axes, grid, plan.scale.natural(lines[i]), bool(covariate.levels))
    return sheet.figure


def _with_room(heights: list[Array]) -> list[Array]:
    low, high = min(each.min() for each in heights), max(each.max() for each in heights)
    return [np.array([low - (high - low) / 20, high + (high - low) / 20])]


def _notes(fit: Fitted, covariate: Characteristic, regressed: bool) -> list[str]:
    plan, notes = fit.plan, ["Each bubble is a trial's own result, and its area is its precision."]
    if regressed:
        notes.append("The network's estimate has its 95% credible interval.")
        if len({modifier.covariate.column for modifier in plan.level.modifiers}) > 1:
            notes.append("It is adjusted for the model's other terms, and the bubbles are not.")
    elif plan.consistent:
        notes.append(
            f"The model does not regress on {covariate.column}, so its estimate and 95% credible "
            "interval are level."
        )
    if plan.level.risk and covariate.column == plan.level.risk.covariate.column:
        notes.append(
            "Chance in the reference arm moves a bubble along both axes, which makes a slope of its own. The "
            "model allows for that, so its line may be the flatter."
        )
    if missing := int(np.isnan(_places(covariate)).sum()):
        notes.append(f"Not shown, for want of a single value: {counted(missing, 'trial')}.")
    return notes


def _fitted(
    fit: Fitted, covariate: Characteristic, grid: Array, rows: list[Row], regressed: bool
) -> list[Array]:
    """For each comparison, (3, grid) on the link scale."""
    if not regressed:
        ends = ("network", "network_lower", "network_upper")
        return [np.outer([row[end] for end in ends], np.ones(len(grid))) for row in rows]
    treatments = fit.estimates.treatments([row[side] for row in rows for side in ("versus", "treatment")])
    by_value = []
    for value in covariate.levels or grid.tolist():
        effects = fit.estimates.effects(treatments, {covariate.column: value})
        by_value.append(limits(summarise(effects[:, 1::2] - effects[:, ::2])))
    return list(np.transpose(by_value))


def _frame(axes: Axes, covariate: Characteristic, grid: Array) -> None:
    if not covariate.levels:
        span(axes, "x", _with_room([grid]))
        if 1000 <= grid[0] <= grid[-1] < 10_000:
            axes.xaxis.set_major_formatter("{x:g}")  # A year takes no comma.
        return
    room = axes.bbox.width / axes.figure.dpi / len(grid)
    labels = [wrapped(printable(level), room) for level in covariate.levels]
    axes.set(xlim=(-0.5, len(grid) - 0.5), xticks=grid, xticklabels=labels)


def _draw_fitted(axes: Axes, grid: Array, values: Array, by_level: bool) -> None:
    if by_level:
        intervals(axes, grid + 0.25, values, INTERVAL, upright=True)
        return
    axes.fill_between(grid, values[1], values[2], color=BLUE, alpha=0.15, lw=0)
    axes.plot(grid, values[0], color=BLUE, lw=1.4)
