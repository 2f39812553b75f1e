"""How well each data point is fitted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mbdsl.analysis import Fit
from mbdsl.analysis.deviance import OUTLYING
from mbdsl.analysis.scales import scale_of
from mbdsl.data.arithmetic import Array
from mbdsl.data.network import Network
from mbdsl.diagnostics.predictive import LEVEL
from mbdsl.figures.marks import dots, intervals, limits
from mbdsl.figures.observed import outcome_name
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import DOT, FONT, GREY, ODD, RULE, WIDE
from mbdsl.figures.ticks import span
from mbdsl.figures.wording import check_rows, distrust, name_of, numbered
from mbdsl.ir.problems import error

NAMED = 5
OUTLIERS = [("Data point", DOT), (f"Outlying: deviance plus leverage is above {OUTLYING}", ODD)]


class Panel(NamedTuple):
    points: Array
    dose: Array | None


def _by_dose(network: Network, points: Array) -> dict[str, Panel]:
    """A panel for each agent that has doses, and one for the other points."""
    treatments = [network.treatments[t] for t in network.treatment[network.point_arms[points]]]
    agent = np.array([t.agent if t.dose else "" for t in treatments])
    dose, found = np.array([t.dose or 0 for t in treatments]), {}
    for name in network.doses:
        found[name] = Panel(points[agent == name], dose[agent == name])
    rest = "Placebo" if all(t.dose is not None for t in treatments) else "No dose"
    found[f"{rest}, in order" * bool(network.doses)] = Panel(points[agent == ""], None)
    return {name: panel for name, panel in found.items() if len(panel.points)}


def _across(axes: Axes, panel: Panel, order: Array) -> Array:
    """Each point's x, in the given order if there is no dose. At one dose any order but the studies' would
    pass for a slope."""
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


def _worst(fit: Fit, badness: Array, odd: Array) -> tuple[list[int], str]:
    worst = [int(i) for i in np.argsort(-badness, kind="stable") if odd[i]][:NAMED]
    return worst, numbered("{1} in {0}".format(*fit.lowered.network.points[i]) for i in worst)


def _scatter(
    axes: Axes, x: Array, y: Array, odd: Array, worst: Sequence[int], points: Array | None = None
) -> None:
    dots(axes, x, y, odd)
    for number, point in enumerate(worst, 1):
        for i in [point] if points is None else np.flatnonzero(points == point):
            shift = (4, 2) if number % 2 else (-8, 2)
            axes.annotate(str(number), (x[i], y[i]), shift, textcoords="offset points", size=FONT - 1)


def _columns(fit: Fit, *names: str) -> list[Array]:
    return [np.array([getattr(point, name) for point in fit.points]) for name in names]


def deviance_figure(fit: Fit) -> Figure:
    network, (deviance, odd) = fit.lowered.network, _columns(fit, "deviance", "outlying")
    panels, (worst, names) = _by_dose(network, np.arange(len(odd))), _worst(fit, deviance, odd)
    notes = ["A point that is fitted well adds about 1, the line.", names]
    x = "Dose (points at one dose stand side by side)" if network.doses else "Data points, in order of study"
    sheet = Sheet(
        f"Residual deviance: {name_of(fit)}", distrust(fit), notes, OUTLIERS, x, "Residual deviance"
    )
    for axes, panel in zip(sheet.panels(list(panels)), panels.values(), strict=True):
        own = panel.points
        _scatter(axes, _across(axes, panel, own), deviance[own], odd[own], worst, own)
        axes.axhline(1, **RULE)
        span(axes, "y", [0, 1, 1.05 * deviance])
    return sheet.figure


def leverage_figure(fit: Fit) -> Figure:
    residual, leverage, odd = _columns(fit, "residual", "leverage", "outlying")
    worst, names = _worst(fit, residual**2 + leverage, odd)
    notes = ["The parabolas join the points that add 1, 2 and 3 to the DIC.", names]
    x = "Root of the residual deviance, negative if the model expects more than was seen"
    sheet = Sheet(f"Leverage: {name_of(fit)}", distrust(fit), notes, OUTLIERS, x, "Leverage")
    axes, grid = sheet.panel(), np.linspace(-1, 1, 41)
    for level in range(1, OUTLYING + 1):
        axes.plot(grid * level**0.5, level * (1 - grid**2), **RULE, ls="-" if level == OUTLYING else "--")
        axes.text(0, level + 0.03, str(level), ha="center", va="bottom", color=GREY)
    _scatter(axes, residual, leverage, odd, worst)
    span(axes, "x", [-2, 2, residual, -residual])
    span(axes, "y", [0, OUTLYING + 0.1, leverage])
    return sheet.figure


def ume_figure(fit: Fit) -> Figure:
    if fit.ume is None:
        hint = "add 'diagnose ume' to a model that assumes consistency"
        raise error(f"model '{fit.model.name}' has no unrelated mean effects fit", hint=hint)
    if all(own.converged for own in (fit, *fit.diagnostics.values())):
        check_rows(fit, "ume")  # A lopsided prior voids the check, and so the figure.
    (own,), (free,) = _columns(fit, "deviance"), _columns(fit.ume, "deviance")
    odd = own - free > 1
    worst, names = _worst(fit, own - free, odd)
    suspect = ", or to a curve or class that fits badly" * ("split" in fit.diagnostics)
    notes = [f"Points far below the line of equality may point to inconsistency{suspect}.", names]
    keys = [("Data point", DOT), ("Deviance falls by more than 1", ODD)]
    title, y = (
        f"Deviance against the UME model's: {name_of(fit)}",
        "Residual deviance with unrelated mean effects",
    )
    sheet = Sheet(title, distrust(fit, fit.ume), notes, keys, "Residual deviance in this model", y)
    axes = sheet.panel(3.8, 3.8)
    axes.axline((0, 0), (1, 1), **RULE)
    _scatter(axes, own, free, odd, worst)
    span(axes, "x", [0, own, free])
    span(axes, "y", [0, own, free])
    return sheet.figure


def predictive_figure(fit: Fit) -> Figure:
    (rows, warning), network = check_rows(fit, "predictive"), fit.lowered.network
    observed, p, first, contrast = (
        np.array([row[name] for row in rows]) for name in ("observed", "p", "baseline_arm", "contrast")
    )
    again, odd = limits(rows), (p < LEVEL) & ~first
    worst, names = _worst(fit, -p, odd)
    outcome = outcome_name(fit.lowered) + ", of those who reach the one before" * bool(
        network.observations.cutoffs
    )
    measures = {False: outcome, True: f"Contrast ({scale_of(fit.lowered).on_link})"}
    mixed = len(set(contrast[~first])) > 1
    panels = [
        (": ".join(filter(None, [name, measure * mixed])), panel, contrast == kind)
        for kind, measure in measures.items()
        for name, panel in _by_dose(network, np.flatnonzero(~first & (contrast == kind))).items()
    ]
    keys = [
        ("95% interval of the replicates", WIDE),
        ("Observed", DOT),
        (f"Observed, with p below {LEVEL}", ODD),
    ]
    notes = ["Each trial is replicated at its own baseline, so its baseline arm is not shown.", names]
    x = (
        "Dose (arms at one dose stand side by side)"
        if network.doses
        else "Arms, in order of their replicates' median"
    )
    y = "" if mixed else measures[bool(contrast.any())]
    sheet = Sheet(f"Predictive check: {name_of(fit)}", warning, notes, keys, x, y)
    for axes, (_, panel, alike) in zip(sheet.panels([own[0] for own in panels], mixed), panels, strict=True):
        own = panel.points
        span(axes, "y", [observed[alike & ~first], again[:, alike & ~first]])
        across = _across(axes, panel, again[0, own])
        width = np.clip(axes.bbox.width / 3 / len(own), 0.5, 3)
        intervals(axes, across, again[:, own], WIDE | {"lw": width}, upright=True)
        _scatter(axes, across, observed[own], odd[own], worst, own)
    return sheet.figure
