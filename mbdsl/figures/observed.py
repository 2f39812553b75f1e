"""What the trials saw at each dose, before any model."""

import numpy as np
from matplotlib.figure import Figure

from mbdsl.analysis.scales import scale_of
from mbdsl.compiler.lower import Lowered
from mbdsl.data.arithmetic import Array
from mbdsl.figures.marks import segments
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import DOT, LIGHT, Style, series
from mbdsl.figures.ticks import span
from mbdsl.figures.wording import capital
from mbdsl.ir.problems import counted, error


def outcome_name(lowered: Lowered) -> str:
    names = {"binomial": "Share with the event", "poisson": "Rate of events", "normal": "Mean"}
    return names.get(lowered.model.likelihood, "Share who reach the cut-off")


def _values(lowered: Lowered) -> tuple[Array, Array, str, str]:
    """Each point's arm and value, the name of those values, and a note on them."""
    network, evidence, scale = lowered.network, lowered.evidence, scale_of(lowered)
    arms, values = network.observations.arm, network.observations.values
    if not len(arms):
        controls = np.flatnonzero([network.treatments[t].dose == 0 for t in network.treatment])
        if not len(controls):
            hint = "give the outcome of each arm, or draw the fitted curves"
            raise error("the data are all contrasts, and none is against placebo", hint=hint)
        level = np.full(len(network.studies), np.nan)
        level[network.study[controls[::-1]]] = evidence.crude[controls[::-1]]
        found, lost = evidence.crude - level[network.study], int(np.isnan(level).sum())
        arms = np.flatnonzero(np.isfinite(found))
        note = f"Not shown, for want of a placebo arm: {counted(lost, 'trial')}." * bool(lost)
        return arms, found[arms], f"{capital(scale.on_link)} against {network.placebo.label}", note
    note = f"Not shown, as they give only contrasts: {counted(len(network.contrasts), 'trial')}."
    note *= bool(network.contrasts)
    if "total" in values:
        note += " An arm in which nobody reaches one cut-off is not shown at the later ones."
        return arms, values["events"] / values["total"], outcome_name(lowered), note
    note += " The trials differ in follow-up." * (len(set(values.get("followup", ()))) > 1)
    found = evidence.observed[: len(arms)] / values.get("exposure", values.get("unit", 1))
    return arms, found, outcome_name(lowered) + ", in SDs" * ("unit" in values), note


def observed_figure(lowered: Lowered) -> Figure:
    network = lowered.network
    if not network.doses:
        raise error(
            "this model has no doses", hint="give the data a dose column, and do not use 'dose lumped'"
        )
    arms, values, name, note = _values(lowered)
    agent = np.array([t.agent for t in network.treatments])[network.treatment[arms]]
    dose = np.array([t.dose for t in network.treatments], float)[network.treatment[arms]]
    study, cut = network.study[arms], network.observations.values.get("cut", np.zeros(len(arms), int))
    cutoffs = network.observations.cutoffs
    styles: list[Style] = [
        DOT | {k: series(i)[k] for k in ("color", "marker")} for i in range(len(cutoffs) or 1)
    ]
    notes = ["Each point is an arm. Lines join the arms of one trial, whose placebo arm is at dose 0.", note]
    sheet = Sheet(
        "Observed outcomes by dose", "", notes, list(zip(cutoffs, styles, strict=False)), "Dose", name
    )
    for axes, (own, doses) in zip(sheet.panels(list(network.doses)), network.doses.items(), strict=True):
        shown = np.flatnonzero((agent == own) | (dose == 0) & np.isin(study, study[agent == own]))
        shown = shown[np.lexsort((dose[shown], cut[shown], study[shown]))]
        pairs = np.array([shown[:-1], shown[1:]])
        pairs = pairs[:, (np.diff(study[shown]) == 0) & (np.diff(cut[shown]) == 0)]
        segments(axes, list(dose[pairs]), list(values[pairs]), {"color": LIGHT, "lw": 0.6})
        for i, style in enumerate(styles):
            axes.plot(dose[shown[cut[shown] == i]], values[shown[cut[shown] == i]], **style)
        span(axes, "x", [0, doses])
        span(axes, "y", [values])
    return sheet.figure
