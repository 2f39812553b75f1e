"""The same effects from several models: an outcome's sensitivity analyses, and the outcomes side by side."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mbdsl.data.arithmetic import Array
from mbdsl.figures.marks import intervals, limits, rows_of, table
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import BLACK, INTERVAL, RULE, Style, series
from mbdsl.figures.text import LINE, lines_of, width_of, wrapped
from mbdsl.figures.ticks import span
from mbdsl.figures.wording import capital, direction, distrust, effect_axis, not_shown
from mbdsl.ir.problems import error, listing
from mbdsl.results import Run
from mbdsl.results.beside import Column, sensitivity, side_by_side
from mbdsl.results.outcomes import Analysis
from mbdsl.results.wording import conditions

ACROSS = 3  # panels, unless there are exactly four


def _values(column: Column) -> tuple[Array, Array, Array]:
    """The rows that have an effect; their medians and limits, on the natural scale; and which of them the
    data identify."""
    effects = {row: effect for row, effect in enumerate(column.effects) if effect}
    identified = np.array([not effect["unidentified"] for effect in effects.values()])
    return np.array(list(effects)), column.fit.plan.scale.natural(limits(effects.values())), identified


def _draw(axes: Axes, columns: Sequence[Column], styles: Sequence[Style], shifts: Sequence[float]) -> None:
    is_ratio, drawn = columns[0].fit.plan.scale.is_ratio, list(map(_values, columns))
    # The axis need not hold an interval that is only its prior, which would squeeze all the others.
    span(axes, "x", [float(is_ratio), *(values[:, identified] for _, values, identified in drawn)], is_ratio)
    axes.axvline(float(is_ratio), **RULE)
    for (rows, values, identified), style, shift in zip(drawn, styles, shifts, strict=True):
        for chosen, fill in ((identified, style["color"]), (~identified, "white")):
            if chosen.any():
                intervals(axes, rows[chosen] + shift, values[:, chosen], style | {"mfc": fill})


def _cautions(columns: Sequence[Column]) -> list[str]:
    notes = [f"In {name}, effects are {at}." for name, fit, _ in columns if (at := conditions(fit.plan))]
    if any(effect and effect["unidentified"] for column in columns for effect in column.effects):
        notes.append("A hollow point is not identified by the data.")
    if beyond := [
        c.heading for c in columns if any(effect and effect["extrapolated"] for effect in c.effects)
    ]:
        notes.append(f"Some effects are beyond the doses or covariates of the trials in {listing(beyond)}.")
    return notes


def sensitivity_figure(run: Run, outcome: Analysis) -> Figure:
    beside, base = sensitivity(run.models, outcome), run.models[outcome.base_case]
    columns = [column for column in beside.columns if column.fit.plan.scale.effect == base.plan.scale.effect]
    if len(columns) < 2:
        cause = f"model '{base.name}' has no sensitivity analysis with effects on its scale"
        raise error(cause, hint="give another model the same 'outcome' title")
    names = [column.heading for column in columns]
    styles = [INTERVAL | {"color": BLACK, "marker": "s"}]
    styles += [series(i) | {"ls": "-", "ms": 3.5, "lw": 1.1} for i in range(len(columns) - 1)]
    notes = [
        f"The {base.plan.scale.effect} of {beside.reading}, as a median and 95% credible interval.",
        "Within a row, the models stand in the order of the key.",
        direction(base),
        *_cautions(columns),
        not_shown([name for name in outcome.models if name not in names]),
    ]
    keys = list(zip(map(outcome.heading, names), styles, strict=True))
    title = f"Sensitivity analyses: {outcome.title or base.name}"
    sheet = Sheet(title, distrust(*(column.fit for column in columns)), notes, keys, effect_axis(base))
    labels = [f"{pair.treatment.label} vs {pair.versus.label}" for pair in beside.pairs]
    axes = table(sheet, labels, {}, 4.2, 0.075 * (len(columns) + 1))
    _draw(axes, columns, styles, np.linspace(-0.5, 0.5, len(columns) + 2)[1:-1].tolist())
    return sheet.figure


def outcomes_figure(run: Run) -> Figure:
    beside = side_by_side(run.models, run.outcomes) if run.outcomes else None
    if not (beside and beside.columns):
        raise error("these results have no two outcomes with effects in common", hint="see 'outcome' titles")
    columns = beside.columns
    notes = [
        f"The effect of {beside.reading} in each base case, as a median and 95% credible interval.",
        "Each panel has its own axis, on the log scale for a ratio.",
        *_cautions(columns),
        not_shown(beside.absent),
    ]
    titles = []
    for heading, fit, _ in columns:
        better = fit.plan.questions.better
        measure = capital(fit.plan.scale.effect)
        titles.append(f"{heading}\n{measure}, {better} is better" if better else f"{heading}\n{measure}")
    sheet = Sheet("The outcomes side by side", distrust(*(column.fit for column in columns)), notes)
    labels = [wrapped(f"vs {label}" if beside.is_focus else label, 1.8) for label in beside.labels]
    across, left, gap = 2 if len(columns) in (2, 4) else ACROSS, width_of(labels) + 0.1, 0.2
    size = (
        (max(6.7 - left, 5.4) + gap) / across - gap,
        max(LINE * lines_of(labels) + 0.03, 0.8 / len(labels)) * len(labels),
    )
    panels = sheet.lay_out(titles, size, across, gap, left=left, right=0.1, bottom=0.4)
    for i, (axes, column) in enumerate(zip(panels, columns, strict=True)):
        rows_of(axes, [""] * len(labels) if i % across else labels)
        _draw(axes, [column], [INTERVAL], [0])
    return sheet.figure
