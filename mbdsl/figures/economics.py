"""The figures of a cost-effectiveness analysis."""

import numpy as np
from matplotlib.figure import Figure

from mbdsl.decision import Appraised
from mbdsl.figures.marks import boxes, segments
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import BLACK, BLUE, FONT, GREY, LIGHT, RULE, SKY, Style, series, vary
from mbdsl.figures.text import LINE, lines_of, width_of, wrapped
from mbdsl.figures.ticks import number, span
from mbdsl.figures.wording import among, distrust

CLOUD = 1800  # draws, of all the options together
MOST_CURVES, MOST_SOURCES, MOST_NOTES = 10, 12, 4
THRESHOLD = "Threshold: the most paid for a unit of benefit"
STATED: Style = RULE | {"ls": "--"}


def decision_sheet(
    appraised: Appraised, title: str, notes: list[str], keys: list[tuple[str, Style]], x: str, y: str
) -> Sheet:
    # An option may rest on an extrapolation, or on an effect that the data do not identify.
    notes = notes + appraised.cautions[:MOST_NOTES]
    if len(appraised.cautions) > MOST_NOTES:
        notes.append("The decision's output has more notes.")
    return Sheet(f"{title}: {appraised.decision.name}", distrust(*appraised.fits.values()), notes, keys, x, y)


def rounded(value: float) -> str:
    return number(round(value) if abs(value) >= 100 else float(f"{value:.3g}"))


def plane_figure(appraised: Appraised) -> Figure:
    (costs, benefits), steps, options = appraised.outcomes, appraised.steps, appraised.decision.options
    cost, benefit = costs.mean(axis=0), benefits.mean(axis=0)
    frontier = sorted((i for i, step in enumerate(steps) if step.status == "frontier"), key=lambda i: cost[i])
    base = frontier[0]
    x, y = benefit - benefit[base], cost - cost[base]
    styles = [vary(series(i), ls="", ms=6.5, mec=BLACK, mew=0.7, zorder=4) for i in range(len(steps))]
    keys: list[tuple[str, Style]] = []
    # The options have the numbers of the incremental table, which is in order of cost.
    numbers = {options.index(row["option"]): n for n, row in enumerate(appraised.incremental_rows(), 1)}
    for i in numbers:
        step = steps[i]
        if step.icer is not None:
            status = f"ICER {rounded(step.icer)}"
        else:
            status = "the cheapest" if step.status == "frontier" else step.status.replace("_", " ")
        keys.append((f"{numbers[i]}  {options[i]}: {status}", styles[i]))
    keys.append(("Frontier", {"color": BLACK, "lw": 1.2, "zorder": 3}))
    frontier_style = keys[-1][1]
    keys += [(f"Slope of {number(c.threshold)}, through the optimum", STATED) for c in appraised.choices[:1]]
    kept = np.random.default_rng(0).permutation(len(costs))[: min(400, CLOUD // len(steps))]
    notes = [
        f"Large marks are means, and small ones {len(kept)} joint draws.",
        "Each ICER is against the option before it on the frontier.",
    ]
    names = (f"{name} above that of {options[base]}" for name in ("Benefit", "Cost"))
    sheet = decision_sheet(appraised, "Cost-effectiveness plane", notes, keys, *names)
    axes = sheet.panel(5.8, 4)
    across, up = (draws[kept] - draws[kept][:, [base]] for draws in (benefits, costs))
    for i, style in enumerate(styles):
        if i != base:
            axes.plot(across[:, i], up[:, i], **vary(style, ms=2.2, mew=0, alpha=0.35, zorder=2))
        axes.plot(x[i], y[i], **style)
        axes.annotate(
            str(numbers[i]),
            (x[i], y[i]),
            (-4, 4),
            textcoords="offset points",
            ha="right",
            weight="bold",
            zorder=5,
        )
    axes.plot(x[frontier], y[frontier], **frontier_style, label="frontier")
    span(axes, "x", [x, across])
    span(axes, "y", [y, up])
    for line in (axes.axhline, axes.axvline):
        line(0, color=LIGHT, lw=0.7, zorder=1)
    for choice in appraised.choices[:1]:
        ends = np.array(axes.get_xlim())
        axes.plot(ends, y[choice.optimal] + choice.threshold * (ends - x[choice.optimal]), **STATED)
    return sheet.figure


def acceptability_figure(appraised: Appraised) -> Figure:
    options, stated, curve = appraised.decision.options, appraised.decision.thresholds, appraised.usual_curve
    x, p = np.array([c.threshold for c in curve]), np.array([c.p_optimal for c in curve])
    # The best option changes at an ICER, where two tie, so it is read between the thresholds.
    cost, benefit = (draws.mean(axis=0) for draws in appraised.outcomes)
    best = (np.outer(x[1:] + x[:-1], benefit) / 2 - cost).argmax(axis=1)
    named = sorted({*best.tolist(), *np.argsort(-p.max(axis=0), kind="stable")[:MOST_CURVES].tolist()})
    frontier: Style = {"color": "#F0E442", "lw": 7, "zorder": 1.5, "solid_capstyle": "round"}
    rest: Style = {"color": LIGHT, "lw": 0.6}
    keys = [(options[i], series(i)) for i in named]
    if len(named) < len(options):
        keys.append(("The other options", rest))
    keys.append(("Frontier", frontier))
    if stated:
        keys.append(("Stated threshold", STATED))
    notes = [
        "The frontier follows the greatest expected net benefit, which need not be the likeliest option's."
    ]
    sheet = decision_sheet(
        appraised, "Acceptability", notes, keys, THRESHOLD, "Probability of the greatest net benefit"
    )
    axes, step = sheet.panel(5.8, 3.4), np.arange(len(best))
    segments(axes, [x[:-1], x[1:]], [p[step, best], p[step + 1, best]], frontier)
    for i, option in enumerate(options):
        style = series(i) | {"markevery": (i % 5, 5), "zorder": 3} if i in named else rest
        axes.plot(x, p[:, i], **style, label=option)
    for threshold in stated:
        axes.axvline(threshold, **STATED)
    axes.set(xlim=(x[0], x[-1]), ylim=(-0.02, 1.02))
    return sheet.figure


def information_figure(appraised: Appraised) -> Figure:
    appraised.check_economic()
    stated, curve = appraised.decision.thresholds, appraised.usual_curve
    every = [row for row in appraised.information_rows if row["threshold"] == stated[0]]
    rows = every[:1] + sorted(every[1:], key=lambda row: -row["value"])[:MOST_SOURCES]
    notes = [
        "Values are for one patient, in the units of cost. Those of the sources need not add up to the whole."
        if rows
        else "Values are for one patient. State a threshold for the EVPPI of each source.",
        f"For the population, multiply by {rounded(patients)}."
        if (patients := appraised.decision.patients)
        else "",
        among(len(rows) - 1, len(every) - 1, "sources that are worth most"),
    ]
    keys = [("Stated threshold", STATED)] if stated else []
    sheet = decision_sheet(appraised, "Value of information", notes, keys, "", "")
    labels = [wrapped(row["source"], 1.6) for row in rows]
    high = max(2.6, len(rows) * (LINE * lines_of(labels) + 0.04))
    titles = ["EVPI", *(f"EVPPI at a threshold of {number(threshold)}" for threshold in stated[:1])]
    size, gap = (3 if rows else 5.4, high), width_of(labels) + 0.35
    whole, *parts = sheet.lay_out(titles, size, len(titles), gap, left=0.55, bottom=0.45)
    whole.plot([c.threshold for c in curve], [c.evpi for c in curve], color=BLUE)
    whole.set(xlim=(curve[0].threshold, curve[-1].threshold), ylim=(0, None))
    for threshold in stated:
        whole.axvline(threshold, **STATED)
    for axes, name in zip((whole, *parts), (THRESHOLD, "Expected value of knowing it"), strict=False):
        axes.annotate(name, (0.5, 0), (0, -18), "axes fraction", "offset points", ha="center", va="top")
    for axes in parts:
        values, y = np.array([row["value"] for row in rows]), np.arange(len(rows))
        boxes(axes, values[0] / 2, 0, values[0], 0.6, BLUE)
        boxes(axes, values[1:] / 2, y[1:], values[1:], 0.6, SKY)
        axes.set(
            xlim=(min(0, values.min()), 1.25 * values.max() or 1), ylim=(len(rows) - 0.5, -0.5), yticks=[]
        )
        for row, (label, value) in enumerate(zip(labels, values, strict=True)):
            axes.text(
                -0.02, row, label, transform=axes.get_yaxis_transform(), ha="right", va="center_baseline"
            )
            axes.text(
                max(value, 0), row, f" {rounded(value)}", va="center_baseline", color=GREY, size=FONT - 0.5
            )
    return sheet.figure
