"""Effects in each population, and each population's covariates beside those of the patient rows."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mbdsl.analysis import Fitted
from mbdsl.analysis.populations import CONDITIONAL, MARGINAL
from mbdsl.figures.marks import intervals, limits, rows_of
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import INTERVAL, RULE, SKY, Style, series
from mbdsl.figures.text import width_of, wrapped
from mbdsl.figures.ticks import span
from mbdsl.figures.wording import among, direction, distrust, effect_axis, subject, with_marks
from mbdsl.ir.covariates import POPULATION
from mbdsl.ir.problems import error

MOST_PANELS, MOST_ROWS, COLUMNS = 12, 20, 3
STYLES: dict[str, Style] = {
    CONDITIONAL: INTERVAL | {"ms": 4},
    MARGINAL: INTERVAL | {"color": series(1)["color"], "marker": "D", "ms": 3.5},
}


def _names(fit: Fitted) -> tuple[list[str], list[str]]:
    """The populations that are drawn, and the labels of their rows."""
    if not fit.populations:
        hint = "it needs 'data patients', and a covariate in 'regress' or 'adjust'"
        raise error(f"model '{fit.name}' has no populations", hint=hint)
    names = list(dict.fromkeys(row[POPULATION] for row in fit.populations))[:MOST_ROWS]
    beyond = {row[POPULATION] for row in fit.populations if row["extrapolated"]}
    return names, [wrapped(with_marks(name, False, name in beyond), 1.6) for name in names]


def _panels(sheet: Sheet, titles: list[str], labels: list[str]) -> list[Axes]:
    columns, left = min(len(titles), COLUMNS), width_of(labels) + 0.15
    size = (
        min((6.6 - left) / columns - 0.25, 4),
        (0.24 + 0.14 * max(label.count("\n") for label in labels)) * len(labels),
    )
    panels = sheet.lay_out(titles, size, columns, gap=0.25, left=left, bottom=0.35)
    for i, axes in enumerate(panels):
        rows_of(axes, [""] * len(labels) if i % columns else labels)
    return panels


def populations_figure(fit: Fitted) -> Figure:
    plan, (names, labels) = fit.plan, _names(fit)
    first, scale = next(iter(plan.outcome.cutoffs), None), plan.scale
    # Under accelerated times, the marginal effect is a hazard ratio and the conditional one is not.
    answers = [CONDITIONAL] if plan.survival and scale.effect != "hazard ratio" else list(STYLES)
    rows = [
        row
        for row in fit.populations
        if row["answer"] in answers and row[POPULATION] in names and row.get("cutoff", first) == first
    ]
    every = [each.label for each in plan.shown if any(row["treatment"] == each.label for row in rows)]
    keys = [
        ("Conditional: for a patient with the population's mean covariates", STYLES[CONDITIONAL]),
        ("Marginal: between the averages over its patients", STYLES[MARGINAL]),
    ]
    notes = [
        "Medians and 95% credible intervals.",
        direction(fit),
        "† Far from the patient rows, or beyond the trials." if any("†" in label for label in labels) else "",
        among(min(len(every), MOST_PANELS), len(every), "first treatments"),
    ]
    axis = effect_axis(fit, plan.trials.treatments[0].label)
    sheet = Sheet(
        f"Effects in each population: {subject(fit)}", distrust(fit), notes, keys[: len(answers)], axis
    )
    for axes, treatment in zip(_panels(sheet, every[:MOST_PANELS], labels), every, strict=False):
        own = [row for row in rows if row["treatment"] == treatment]
        span(axes, "x", [float(scale.is_ratio), scale.natural(limits(rows))], scale.is_ratio)
        axes.axvline(float(scale.is_ratio), **RULE)
        for answer, offset in zip(answers, (-0.16, 0.16), strict=False):
            chosen = [row for row in own if row["answer"] == answer]
            places = [names.index(row[POPULATION]) + offset for row in chosen]
            intervals(axes, np.array(places), scale.natural(limits(chosen)), STYLES[answer])
    return sheet.figure


def overlap_figure(fit: Fitted) -> Figure:
    (names, labels), adjustment = _names(fit), fit.plan.adjustment
    assert adjustment
    keys = [
        ("Mean, and one SD on each side", INTERVAL),
        ("Range of the patient rows", {"color": SKY, "lw": 8, "alpha": 0.3}),
    ]
    notes = [
        "The upright line is the mean of the patient rows. Their range is rounded, and stops at 3 SDs. A "
        "covariate of 0 and 1 has only its share.",
        among(min(len(adjustment.covariates), MOST_PANELS), len(adjustment.covariates), "first covariates"),
    ]
    sheet = Sheet(f"Covariates of each population: {subject(fit)}", "", notes, keys)
    covariates = adjustment.covariates[:MOST_PANELS]
    sizes, means = zip(
        *((each.size, [m.mean for m in each.margins]) for each in adjustment.samples if each), strict=True
    )
    panels = _panels(sheet, [each.label for each in covariates], labels)
    for axes, covariate, middle, i in zip(
        panels, covariates, np.average(means, 0, sizes), range(len(panels)), strict=False
    ):
        mean, sd = np.transpose(
            [(adjustment.by_name[n].means[i], adjustment.by_name[n].sds[i]) for n in names]
        )
        is_binary = next(filter(None, adjustment.samples)).margins[i].family == "bernoulli"
        values = mean + np.outer([0, -1, 1], 0 * sd if is_binary else sd)
        span(axes, "x", [covariate.limits, values])
        axes.axvspan(*covariate.limits, color=SKY, alpha=0.3, lw=0)
        axes.axvline(middle, **RULE)
        intervals(axes, np.arange(len(names)), values, INTERVAL)
    return sheet.figure
