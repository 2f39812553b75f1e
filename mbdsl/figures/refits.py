"""What the refits of node-splitting and of leaving out each study found."""

import math

import numpy as np
from matplotlib.figure import Figure

from mbdsl.analysis import Fitted
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import estimate_column, summarise
from mbdsl.diagnostics.influence import MARKED
from mbdsl.figures.marks import dots, intervals, limits, segments, table
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import ODD, RULE, series
from mbdsl.figures.ticks import span
from mbdsl.figures.wording import among, check_rows, effect_axis, population, subject
from mbdsl.ir.problems import listing

MOST = 30  # rows


def _p(value: float) -> str:
    if value < 0.001:
        return "< 0.001"
    return f"{value:.3f}"


def nodesplit_figure(fit: Fitted) -> Figure:
    (every, warning), scale = check_rows(fit, "nodesplit"), fit.plan.scale
    rows = sorted(every, key=lambda row: row["p"])[:MOST]
    pairs = (fit.estimates.treatments([row["versus"], row["treatment"]]) for row in rows)
    parts = {
        "Direct": [row["direct"] for row in rows],
        "Indirect": [row["indirect"] for row in rows],
        "Whole network": summarise(np.hstack([np.diff(fit.estimates.effects(pair)) for pair in pairs])),
    }
    keys = [
        (name, series(colour) | {"ls": "-", "marker": marker})
        for name, colour, marker in zip(parts, (0, 1, 6), "osD", strict=True)
    ]
    columns = {name: estimate_column(parts[name], scale.is_ratio) for name in ("Direct", "Indirect")}
    columns |= {"p": [_p(row["p"]) for row in rows], "Adjusted": [_p(row["p_adjusted"]) for row in rows]}
    notes = [
        "Medians with 95% credible intervals. The adjusted p allows for the number of splits.",
        "A large p is not proof of consistency.",
        population(fit),
        among(len(rows), len(every), "splits with the smallest p"),
    ]
    sheet = Sheet(f"Direct and indirect evidence: {subject(fit)}", warning, notes, keys, effect_axis(fit))
    axes = table(sheet, ["{treatment} vs {versus}".format_map(row) for row in rows], columns, 2.6, 0.4)
    values, null = [scale.natural(limits(summaries)) for summaries in parts.values()], float(scale.is_ratio)
    span(axes, "x", [null, *values], scale.is_ratio)
    axes.axvline(null, **RULE)
    for shift, estimates, (_, style) in zip((-0.26, 0, 0.26), values, keys, strict=True):
        intervals(axes, np.arange(len(rows)) + shift, estimates, style)
    return sheet.figure


def _changes(row: Row) -> str:
    changes = []
    if row.get("best_changes"):
        changes.append(f"{row['best']} becomes the best")
    if row["lost"]:
        changes.append(f"no estimate of {listing(row['lost'], most=2)}")
    return "; ".join(changes)


def influence_figure(fit: Fitted) -> Figure:
    every, warning = check_rows(fit, "influence")
    rows = sorted(every, key=lambda row: (not row.get("best_changes"), -abs(row["shift"])))[:MOST]
    columns = {"Effect that moves most": [row["moves_most"] or "" for row in rows]}
    if "tau" in rows[0]:
        tau = fit.summaries[fit.plan.tau.name if fit.plan.tau else "tau"]["median"]
        decimals = max(2, 1 - math.floor(math.log10(tau)))
        columns[f"tau ({tau:.{decimals}f} with all)"] = [f"{r['tau']:.{decimals}f}" for r in rows]
    if any(changes := list(map(_changes, rows))):
        columns["Also"] = changes
    notes = [
        "Monte Carlo error alone gives about 0.1.",
        among(len(rows), len(every), "studies that matter most"),
    ]
    keys = [(f"Moves by over {MARKED} SDs", ODD)]
    x = "Shift of the effect's mean without the study, in posterior SDs"
    sheet = Sheet(f"Leaving out each study: {subject(fit)}", warning, notes, keys, x)
    axes = table(sheet, [f"Without {row['study']}" for row in rows], columns)
    shift, y = np.array([row["shift"] for row in rows]), np.arange(len(rows))
    span(axes, "x", [shift, -shift, -MARKED, MARKED])
    for level in (-MARKED, 0, MARKED):
        axes.axvline(level, **RULE, ls=":" if level else "-")
    segments(axes, [0, shift], [y, y], RULE)
    dots(axes, shift, y, np.abs(shift) > MARKED)
    return sheet.figure
