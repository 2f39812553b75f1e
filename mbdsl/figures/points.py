"""How well each data point is fitted. The points of a trial that the fit leaves out are not drawn."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mbdsl.analysis import Fitted
from mbdsl.analysis.deviance import OUTLYING
from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Treatment, Trials
from mbdsl.diagnostics.predictive import LEVEL
from mbdsl.figures.marks import dots, intervals, limits
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import DOT, FONT, GREY, ODD, RULE, WIDE
from mbdsl.figures.ticks import span
from mbdsl.figures.wording import check_rows, distrust, numbered, subject
from mbdsl.ir.problems import error

NAMED = 5
OUTLIERS = [("Data point", DOT), (f"Outlying: deviance plus leverage is above {OUTLYING}", ODD)]


class Panel(NamedTuple):
    title: str
    points: Array
    dose: Array | None


def _by_dose(trials: Trials, treatments: Sequence[Treatment], points: Array) -> list[Panel]:
    """A panel for each agent that has doses, and one for the rest. `points` are indices into `treatments`."""
    chosen = [treatments[point] for point in points]
    agent, dose = (
        np.array([t.agent if t.dose else "" for t in chosen], str),
        np.array([t.dose or 0 for t in chosen]),
    )
    panels = [Panel(name, points[agent == name], dose[agent == name]) for name in trials.doses]
    rest = "Placebo" if all(t.dose is not None for t in chosen) else "No dose"
    panels.append(Panel(f"{rest}, in order" if trials.doses else "", points[agent == ""], None))
    return [panel for panel in panels if len(panel.points)]


def _across(axes: Axes, panel: Panel, order: Array) -> Array:
    """Each point's x. Without doses, points follow `order`. Those at one dose stay in the order of their
    studies, since sorting them would look like a trend."""
    if panel.dose is None:
        span(axes, "x", [-0.5, len(order) - 0.5])
        axes.set_xticks([])
        return np.argsort(np.argsort(order, kind="stable"))
    doses, x = np.unique(panel.dose), panel.dose.astype(float)
    room = min(0.7 * np.diff(doses, prepend=0).min(), 0.16 * doses[-1])
    for dose in doses:
        same = np.flatnonzero(panel.dose == dose)
        steps = np.arange(len(same)) - (len(same) - 1) / 2
        x[same] += steps * min(room / len(same), 0.025 * doses[-1])
    span(axes, "x", [0, x])
    return x


def _worst(studies: Array, labels: Array, misfit: Array, flagged: Array) -> tuple[list[int], str]:
    """The flagged points that fit worst, and a note that names them."""
    worst = [int(i) for i in np.argsort(-misfit, kind="stable") if flagged[i]][:NAMED]
    return worst, numbered(f"{labels[i]} in {studies[i]}" for i in worst)


def _scatter(
    axes: Axes, x: Array, y: Array, flagged: Array, worst: Sequence[int], points: Array | None = None
) -> None:
    dots(axes, x, y, flagged)
    for number, point in enumerate(worst, 1):
        for i in [point] if points is None else np.flatnonzero(points == point):
            shift = (4, 2) if number % 2 else (-8, 2)
            axes.annotate(str(number), (x[i], y[i]), shift, textcoords="offset points", size=FONT - 1)


def _columns(fit: Fitted, *names: str) -> list[Array]:
    if fit.plan.has_patients:
        hint = "see kaplan_meier()" if fit.plan.survival else "the table deviance() has each arm's"
        raise error("the deviance of an arm of patient rows has no ideal size", hint=hint)
    return [np.array([getattr(point, name) for point in fit.points if point.used]) for name in names]


def deviance_figure(fit: Fitted) -> Figure:
    plan, trials = fit.plan, fit.plan.trials
    studies, labels, deviance, outlying = _columns(fit, "study", "label", "deviance", "outlying")
    arms = plan.row_arms[[point.row for point in plan.points if point.used]]
    panels = _by_dose(trials, [trials.treatments[t] for t in trials.treatment[arms]], np.arange(len(arms)))
    worst, names = _worst(studies, labels, deviance, outlying)
    notes = ["A point that is fitted well has a deviance of about 1, which the line marks.", names]
    x = "Dose (points at one dose stand side by side)" if trials.doses else "Data points, in order of study"
    sheet = Sheet(
        f"Residual deviance: {subject(fit)}", distrust(fit), notes, OUTLIERS, x, "Residual deviance"
    )
    for axes, panel in zip(sheet.panels([panel.title for panel in panels]), panels, strict=True):
        points = panel.points
        _scatter(axes, _across(axes, panel, points), deviance[points], outlying[points], worst, points)
        axes.axhline(1, **RULE)
        span(axes, "y", [0, 1, 1.05 * deviance])
    return sheet.figure


def leverage_figure(fit: Fitted) -> Figure:
    studies, labels, residual, leverage, outlying = _columns(
        fit, "study", "label", "residual", "leverage", "outlying"
    )
    worst, names = _worst(studies, labels, residual**2 + leverage, outlying)
    notes = [
        "The parabolas join the points that add 1, 2 and 3 to the DIC.",
        "Up to about 1 point in 12 lies outside the outer one by chance.",
        names,
    ]
    x = "Root of the residual deviance, negative if the model expects more than was seen"
    sheet = Sheet(f"Leverage: {subject(fit)}", distrust(fit), notes, OUTLIERS, x, "Leverage")
    axes, grid = sheet.panel(), np.linspace(-1, 1, 41)
    for level in range(1, OUTLYING + 1):
        axes.plot(grid * level**0.5, level * (1 - grid**2), **RULE, ls="-" if level == OUTLYING else "--")
        axes.text(0, level + 0.03, str(level), ha="center", va="bottom", color=GREY)
    _scatter(axes, residual, leverage, outlying, worst)
    span(axes, "x", [-2, 2, residual, -residual])
    span(axes, "y", [0, OUTLYING + 0.1, leverage])
    return sheet.figure


def ume_figure(fit: Fitted) -> Figure:
    """Against the model that the check's verdict rests on."""
    if not (ume := fit.further.get("interaction") or fit.further.get("ume")):
        hint = "add 'diagnose ume' to a model that assumes consistency"
        raise error(f"model '{fit.name}' has no unrelated mean effects fit", hint=hint)
    if all(each.converged for each in (fit, *fit.further.values())):
        check_rows(fit, "ume")  # A prior on d that favours one sign voids the check, and so the figure.
    studies, labels, consistent = _columns(fit, "study", "label", "deviance")
    (unrelated,) = _columns(ume, "deviance")
    improved = consistent - unrelated > 1
    worst, names = _worst(studies, labels, consistent - unrelated, improved)
    causes = "inconsistency"
    if "split" in fit.further:
        causes += ", or to a curve or class that fits badly"
    notes = [f"Points far below the line of equality may point to {causes}.", names]
    keys = [("Data point", DOT), ("Deviance falls by more than 1", ODD)]
    freer = "design-by-treatment interaction" if "interaction" in fit.further else "unrelated mean effects"
    x, y = "Residual deviance in this model", f"Residual deviance in the {freer} model"
    sheet = Sheet(
        f"Deviance against that of the {freer} model: {subject(fit)}", distrust(fit, ume), notes, keys, x, y
    )
    axes = sheet.panel(3.1, 3.1)
    axes.axline((0, 0), (1, 1), **RULE)
    _scatter(axes, consistent, unrelated, improved, worst)
    span(axes, "x", [0, consistent, unrelated])
    span(axes, "y", [0, consistent, unrelated])
    return sheet.figure


def predictive_figure(fit: Fitted) -> Figure:
    (every, warning), plan = check_rows(fit, "predictive"), fit.plan
    # Folders saved by version 0.2 hold rows for baseline arms, which that version's check did not test.
    rows = [row for row in every if not row.get("baseline_arm")]
    method = "Each arm is replicated given the other arms of its trial."
    if len(rows) < len(every):
        method = "Each trial is replicated at its own baseline, so its baseline arm is not shown."
    studies, labels, observed, p, is_contrast = (
        np.array([row[name] for row in rows]) for name in ("study", "label", "observed", "p", "contrast")
    )
    replicates, surprising = limits(rows), p < LEVEL
    worst, names = _worst(studies, labels, -p, surprising)

    outcome = plan.scale.observed
    if plan.outcome.cutoffs:
        outcome += ", of those who reach the one before"
    if plan.survival:
        outcome, method = "Events", "Each arm's events are replicated in up to three periods of its trial."
    measures = {False: outcome, True: f"Contrast ({plan.scale.on_link})"}
    mixed = len(set(is_contrast)) > 1
    treatments = [Treatment(row["agent"], row["dose"]) for row in rows]
    panels, titles = [], []
    for contrast, measure in measures.items():
        for panel in _by_dose(plan.trials, treatments, np.flatnonzero(is_contrast == contrast)):
            panels.append((panel, is_contrast == contrast))
            titles.append(": ".join(filter(None, [panel.title, measure])) if mixed else panel.title)

    keys = [
        ("95% interval of the replicates", WIDE),
        ("Observed", DOT),
        (f"Observed, with p below {LEVEL}", ODD),
    ]
    notes = [method, "At least about 19 in 20 outcomes should lie within their bars.", names]
    x = "Arms, in order of their replicates' median"
    if plan.trials.doses:
        x = "Dose (arms at one dose stand side by side)"
    y = "" if mixed else measures[bool(is_contrast.any())]
    sheet = Sheet(f"Predictive check: {subject(fit)}", warning, notes, keys, x, y)
    for axes, (panel, same_scale) in zip(sheet.panels(titles, separate_y=mixed), panels, strict=True):
        points = panel.points
        span(axes, "y", [observed[same_scale], replicates[:, same_scale]])
        across = _across(axes, panel, replicates[0, points])
        width = np.clip(axes.bbox.width / 3 / len(points), 0.5, 3)
        intervals(axes, across, replicates[:, points], WIDE | {"lw": width}, upright=True)
        _scatter(axes, across, observed[points], surprising[points], worst, points)
    return sheet.figure
