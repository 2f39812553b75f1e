"""The figures that show how an economic model behaves: its trace, and its one-way analysis."""

import numpy as np
from matplotlib.figure import Figure

from mbdsl.decision import Appraised
from mbdsl.decision.tornado import with_effect
from mbdsl.figures.economics import STATED, decision_sheet, rounded
from mbdsl.figures.marks import boxes, table
from mbdsl.figures.style import BLUE, GREY, LIGHT, RED, RULE, Style, series, vary
from mbdsl.figures.ticks import number, span
from mbdsl.figures.wording import among
from mbdsl.ir.problems import error

MOST_BARS, MOST_LINES, MOST_PANELS = 15, 10, 16


def trace_figure(appraised: Appraised) -> Figure:
    decision, trace = appraised.decision, appraised.evaluation.trace
    if trace is None:
        raise error(
            f"decision '{decision.name}' has no states", hint="add a line such as: states well, ill, dead"
        )
    options = decision.options
    rest: Style = {"color": LIGHT, "lw": 0.6, "zorder": 1}
    styles = [vary(series(i), marker="") if i < MOST_LINES else rest for i in range(len(options))]
    keys = list(zip(options[:MOST_LINES], styles, strict=False))
    if len(options) > MOST_LINES:
        keys.append(("The other options", rest))
    shown = np.sort(np.argsort(-trace.shares.max(axis=(0, 2)), kind="stable")[:MOST_PANELS]).tolist()
    notes = ["Each line is a mean over the draws.", among(len(shown), len(decision.states), "fullest states")]
    sheet = decision_sheet(appraised, "The cohort's trace", notes, keys, "Years", "Share of the cohort")
    for state, axes in zip(
        shown, sheet.panels([decision.states[i] for i in shown], separate_y=True), strict=True
    ):
        for option, shares, style in zip(options, trace.shares[:, state].T, styles, strict=True):
            axes.plot(trace.times, shares, **style, label=option)
        axes.set(xlim=(0, trace.times[-1]), ylim=(0, 1.04 * trace.shares[:, state].max() or 1))
    return sheet.figure


def tornado_figure(appraised: Appraised, option: str | None, versus: str | None) -> Figure:
    usual = option is None and versus is None and appraised.usual_tornado
    every = with_effect(appraised.usual_tornado if usual else appraised.tornado_rows(option, versus))
    if not every:
        raise error(
            f"decision '{appraised.decision.name}' has no uncertain input that bears on this",
            hint="draw some with ~",
        )
    rows, pair = every[:MOST_BARS], (every[0]["option"], every[0]["versus"])
    net = {row["option"]: row["net_benefit"] for row in appraised.deterministic_rows}
    base = net[pair[0]] - net[pair[1]]
    ends = np.array([[row["net_benefit_low"], row["net_benefit_high"]] for row in rows]).T
    single = np.array([row["low"] is not None for row in rows])
    bars = [("At its lower limit", BLUE, 0, single), ("At its upper limit", RED, 1, single)]
    bars += [("95% of the draws of several values", GREY, end, ~single) for end in (0, 1)]
    keys: dict[str, Style] = {
        label: {"color": colour, "lw": 6} for label, colour, _, chosen in bars if chosen.any()
    }
    keys |= {f"Base case, {rounded(base)}": RULE, "No gain": STATED}
    threshold = number(appraised.decision.thresholds[0])
    x = f"Net benefit of {pair[0]} above that of {pair[1]}, at a threshold of {threshold}"
    notes = [among(len(rows), len(every), "sources that matter most")]
    sheet = decision_sheet(appraised, "One-way sensitivity", notes, list(keys.items()), x, "")
    limits = [
        "" if row["low"] is None else f"{rounded(row['low'])} to {rounded(row['high'])}" for row in rows
    ]
    axes = table(
        sheet, [row["source"] for row in rows], {"95% interval": limits} if single.any() else {}, 3.8, 0.24
    )
    span(axes, "x", [ends, [0, base]])
    y = np.arange(len(rows))
    # If both ends fall on one side of the base case, each bar has half the row.
    shared = (ends[0] - base) * (ends[1] - base) > 0
    for _, colour, end, chosen in (bar for bar in bars if bar[3].any()):
        level, height = y + shared * (end - 0.5) * 0.3, np.where(shared, 0.3, 0.6)
        boxes(
            axes,
            (ends[end, chosen] + base) / 2,
            level[chosen],
            ends[end, chosen] - base,
            height[chosen],
            colour,
        )
    axes.axvline(base, **RULE)
    axes.axvline(0, **STATED)
    return sheet.figure
