"""What the trials saw at each dose, before any model."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from mbdsl.data.arithmetic import Array
from mbdsl.figures.marks import segments
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import DOT, LIGHT, Style, series
from mbdsl.figures.ticks import span
from mbdsl.figures.wording import capital
from mbdsl.ir.problems import counted, error
from mbdsl.plan import Plan
from mbdsl.plan.blocks import Block
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.rewrites import as_totals


class Observed(NamedTuple):
    arm: Array  # of each point
    cut: Array  # which cut-off each point is for; 0 unless the outcome is ordinal
    values: Array
    axis: str
    notes: list[str]


def _outcomes(plan: Plan, block: Block) -> Observed:
    inputs, axis, notes = block.unweighted.inputs, plan.scale.observed, []
    if published := int(plan.gives_contrasts.sum()):
        notes.append(f"Not shown, as they give only contrasts: {counted(published, 'trial')}.")
    if len(set(inputs.get("followup", ()))) > 1:
        notes.append("The trials differ in follow-up.")
    if plan.outcome.cutoffs:
        return Observed(block.arm, inputs["cut"], inputs["events"] / inputs["total"], axis, notes)
    values = block.family.shown(inputs)
    if "unit" in inputs:
        values, axis = values / inputs["unit"], f"{axis}, in SDs"
    return Observed(block.arm, np.zeros_like(block.arm), values, axis, notes)


def _against_placebo(plan: Plan) -> Observed:
    """For data that are all published contrasts."""
    trials, crude = plan.trials, Evidence(plan).crude
    controls = np.flatnonzero([trials.treatments[t].dose == 0 for t in trials.treatment])
    if not len(controls):
        hint = "give the outcome of each arm, or draw the fitted curves"
        raise error("the data are all contrasts, and none is against placebo", hint=hint)
    placebo = np.full(len(trials.studies), np.nan)
    placebo[trials.study[controls[::-1]]] = crude[controls[::-1]]  # Of two placebo arms, the first is kept.
    effects, notes = crude - placebo[trials.study], []
    if uncontrolled := int(np.isnan(placebo).sum()):
        notes.append(f"Not shown, for want of a placebo arm: {counted(uncontrolled, 'trial')}.")
    arms, axis = (
        np.flatnonzero(np.isfinite(effects)),
        f"{capital(plan.scale.on_link)} against {trials.placebo.label}",
    )
    return Observed(arms, np.zeros_like(arms), effects[arms], axis, notes)


def observed_figure(plan: Plan) -> Figure:
    plan, trials, cutoffs = as_totals(plan), plan.trials, plan.outcome.cutoffs
    alone = {t.agent: trials.doses[t.agent] for t in trials.parts if t.dose and t in trials.place}
    if trials.doses and not alone:
        raise error("no trial gave a dose of one agent alone", hint="draw the fitted curves")
    if plan.level.prefix:
        raise error("each arm of this model has several times", hint="see observed_times()")
    if not trials.doses:
        raise error(
            "this model has no doses", hint="give the data a dose column, and do not use 'dose lumped'"
        )
    block = next((block for block in plan.blocks if block.versus is None), None)
    arms, cut, values, axis, notes = _outcomes(plan, block) if block else _against_placebo(plan)
    agent = np.array([t.agent for t in trials.treatments])[trials.treatment[arms]]
    dose = np.array([t.dose for t in trials.treatments], float)[trials.treatment[arms]]
    study = trials.study[arms]
    styles: list[Style] = [
        DOT | {k: series(i)[k] for k in ("color", "marker")} for i in range(len(cutoffs) or 1)
    ]
    notes = [
        "Each point is an arm. Lines join the arms of one trial, whose placebo arm is at dose 0.",
        *notes,
    ]
    if any(treatment.combines for treatment in trials.treatments):
        notes.append("The arms with several components are not shown.")
    sheet = Sheet(
        "Observed outcomes by dose", "", notes, list(zip(cutoffs, styles, strict=False)), "Dose", axis
    )
    for axes, (name, doses) in zip(sheet.panels(list(alone)), alone.items(), strict=True):
        shown = np.flatnonzero((agent == name) | (dose == 0) & np.isin(study, study[agent == name]))
        shown = shown[np.lexsort((dose[shown], cut[shown], study[shown]))]
        pairs = np.array([shown[:-1], shown[1:]])
        pairs = pairs[:, (np.diff(study[shown]) == 0) & (np.diff(cut[shown]) == 0)]
        segments(axes, list(dose[pairs]), list(values[pairs]), {"color": LIGHT, "lw": 0.6})
        for i, style in enumerate(styles):
            axes.plot(dose[shown[cut[shown] == i]], values[shown[cut[shown] == i]], **style)
        span(axes, "x", [0, doses])
        span(axes, "y", [values])
    return sheet.figure
