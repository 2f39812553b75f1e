"""Whether small trials differ from large ones, and how much bias would change the best treatment."""

import numpy as np
from matplotlib.figure import Figure

from mbdsl.analysis import Fitted
from mbdsl.analysis.direct.results import Z, comparison_name
from mbdsl.analysis.rows import Row
from mbdsl.diagnostics.thresholds import invariant_texts, margin, result_name
from mbdsl.figures.direct import effect_span, values_of
from mbdsl.figures.marks import intervals, segments, table
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import BLACK, DOT, GREY, LIGHT, RED, RULE, SKY, Style, series
from mbdsl.figures.ticks import span
from mbdsl.figures.wording import among, check_rows, effect_axis, population, subject
from mbdsl.ir.problems import Origin, choose, error, listing

MOST_KEYS, MOST_ROWS = 6, 30
INVARIANT: Style = {"color": SKY, "lw": 7, "alpha": 0.55}
STEADY: Style = {"color": BLACK, "lw": 1, "marker": "o", "ms": 3.5}
SENSITIVE: Style = {"color": RED, "lw": 1.4, "marker": "D", "ms": 4}


def funnel_figure(fit: Fitted) -> Figure:
    (rows, warning), test = check_rows(fit, "funnel"), fit.checks["funnel"].facts
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(comparison_name(row), []).append(row)
    named = sorted(groups, key=lambda name: -len(groups[name]))[:MOST_KEYS]
    drawn: list[tuple[str, Style, list[Row]]] = [
        (name, DOT | {"alpha": 0.8, "ms": 4.5} | {k: series(i)[k] for k in ("color", "marker")}, groups[name])
        for i, name in enumerate(named)
    ]
    if rest := [row for row in rows if comparison_name(row) not in named]:
        drawn.insert(0, ("Other comparisons", DOT | {"color": LIGHT, "alpha": 1}, rest))
    keys = [(name, style) for name, style, _ in drawn]
    turned = (
        "Each comparison is turned so that its pooled effect is positive, so a trial on the right shows a "
        "larger effect than the rest."
    )
    if fit.plan.questions.chronology:
        turned = "Each comparison is of the newer treatment against the older, where their order is stated."
        if better := fit.plan.questions.better:
            turned += f" A trial on the {'right' if better == 'higher' else 'left'} favours the newer."
    notes = [
        turned,
        "Without heterogeneity or bias, 95% of trials would lie between the dotted lines.",
        "A comparison with one trial is not shown.",
    ]
    if any(block.family.variance is None for block in fit.plan.blocks):
        notes.append("Results and standard errors are from the score at the pooled effect.")
    if "p" in test:
        keys.append(("Regression", {"color": BLACK, "lw": 1}))
        notes.append(
            "The test of asymmetry gives p " + ("< 0.001." if test["p"] < 0.001 else f"= {test['p']:.2g}.")
        )
    x = f"The trial's {fit.plan.scale.on_link} less its comparison's common effect"
    sheet = Sheet(
        f"Comparison-adjusted funnel plot: {subject(fit)}", warning, notes, keys, x, "Standard error"
    )
    axes = sheet.panel()
    residual, se = np.array([(row["residual"], row["se"]) for row in rows]).T
    span(axes, "x", [residual, -residual, -Z * se, Z * se])
    foot = 1.05 * se.max()
    axes.set(ylim=(foot, 0))
    axes.axvline(0, **RULE)
    segments(axes, [0, [-Z * foot, Z * foot]], [0, foot], {"color": GREY, "lw": 0.8, "ls": ":"})
    if "p" in test:
        ends = np.array([0, foot])
        axes.plot(test["intercept"] + test["slope"] * ends, ends, **keys[-1][1])
    for _, style, own in drawn:
        axes.plot([row["residual"] for row in own], [row["se"] for row in own], **style)
    return sheet.figure


def thresholds_figure(fit: Fitted, by: str) -> Figure:
    choose(by, ("comparison", "study"), "kind of threshold", Origin())
    (checked, warning), scale = check_rows(fit, "thresholds"), fit.plan.scale
    every = [row for row in checked if row["by"] == by and row["estimate"] is not None]
    if not every:
        raise error(f"no {by} of model '{fit.name}' has a result of its own to draw")
    rows = sorted(every, key=margin)[:MOST_ROWS]
    columns = {
        "Best if lower": [row["best_after_fall"] or "" for row in rows],
        "Invariant interval": invariant_texts(rows, scale),
        "Best if higher": [row["best_after_rise"] or "" for row in rows],
    }
    what = "pairwise meta-analysis" if by == "comparison" else "trial's own result"
    notes = [
        f"The best mean effect is that of {listing(fit.checks['thresholds'].facts['best'])}, and "
        "stays so while "
        f"any one {what} moves within its invariant interval.",
        population(fit),
        among(len(rows), len(every), "results that are nearest to a threshold"),
    ]
    keys = [
        ("Invariant interval", INVARIANT),
        ("Result and 95% interval", STEADY),
        ("The same, if it crosses a threshold", SENSITIVE),
    ]
    sheet = Sheet(f"Thresholds by {by}: {subject(fit)}", warning, notes, keys, effect_axis(fit))
    axes = table(sheet, list(map(result_name, rows)), columns, 2.2)
    values, y = values_of(rows, "estimate"), np.arange(len(rows))
    effect_span(axes, values, scale)
    moves = np.array([(row["fall"] or np.inf, row["rise"] or np.inf) for row in rows]).T
    ends = scale.natural(values[0] + moves * np.array([[-1], [1]])).clip(*axes.get_xlim())
    segments(axes, list(ends), [y, y], INVARIANT)
    crossing = np.array([row["sensitive"] for row in rows])
    for chosen, style in ((~crossing, STEADY), (crossing, SENSITIVE)):
        intervals(axes, y[chosen], scale.natural(values[:, chosen]), style)
    return sheet.figure
