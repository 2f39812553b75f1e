"""Fitted dose-response curves, over the estimates of each dose by itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mbdsl.analysis import Fitted, averaging
from mbdsl.analysis.estimates import stretched
from mbdsl.analysis.populations import for_figures
from mbdsl.analysis.summaries import summarise
from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Treatment
from mbdsl.figures.marks import intervals, limits
from mbdsl.figures.overlay import basis, has_curves, split_for
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import BLACK, FAINT, GREY, RULE, Style, series, vary
from mbdsl.figures.ticks import span
from mbdsl.figures.wording import MARKS, capital, distrust, effect_axis, with_marks
from mbdsl.ir.problems import error, listing
from mbdsl.plan import prediction
from mbdsl.plan.comparable import comparable
from mbdsl.plan.course import TIME
from mbdsl.plan.questions import At
from mbdsl.results.wording import conditions

SPLIT: Style = {"color": BLACK, "lw": 0.9, "marker": "o", "ms": 3.2, "zorder": 4}
UNIDENTIFIED: Style = SPLIT | {"mfc": "white", "mew": 0.8}
BEYOND: Style = {"ls": (0, (1, 1.6)), "marker": ""}
REACH = 1.25  # of the top dose


@dataclass(frozen=True)
class View:
    """What the y axis shows: effects against one reference, or absolute outcomes."""

    lead: Fitted  # whose reference is the comparator, and whose population the split estimates are for
    absolute: bool
    given: At | None

    @property
    def reference(self) -> Treatment:
        return self.lead.plan.trials.treatments[0]

    def at(self, fit: Fitted) -> At:
        return fit.estimates.population(self.given) if self.absolute else fit.estimates.effects_at(self.given)

    def effects(
        self, fit: Fitted, treatments: Sequence[Treatment], at: At, risk: Array | None = None
    ) -> Array:
        """At exactly `at`, whatever the fit's `predict with` says."""
        effects = prediction.effects(fit.plan, fit.draws, [self.reference, *treatments], at, risk)
        return np.broadcast_to(effects[:, 1:] - effects[:, :1], (fit.estimates.size, len(treatments)))

    def fitted(self, fit: Fitted, treatments: Sequence[Treatment]) -> Array:
        if self.absolute:
            return limits(summarise(for_figures(fit.estimates).outcomes(treatments, self.given)[:, :, 0]))
        return fit.plan.scale.natural(limits(summarise(self.effects(fit, treatments, self.at(fit)))))

    def split(self, split: Fitted, treatments: Sequence[Treatment]) -> Array:
        at = self.at(self.lead)
        if not self.absolute:
            return split.plan.scale.natural(limits(summarise(self.effects(split, treatments, at))))
        baseline = stretched(for_figures(self.lead.estimates).baseline(self.given), split.estimates.size)
        predictors = baseline + self.effects(split, treatments, at, baseline)
        if split.plan.adjustment:
            among = averaging.spread(for_figures(split.estimates).plan, split.draws, treatments, at)
            return limits(
                summarise(averaging.outcomes(split.plan, split.draws, predictors, among, at)[:, :, 0])
            )
        return limits(summarise(prediction.outcomes(split.plan, split.draws, predictors, at)[:, :, 0]))

    def extrapolates(self, fit: Fitted) -> bool:
        course = fit.plan.course
        too_late = course and float(self.at(fit).get(TIME, 0)) > course.followup.max()
        return bool(too_late) or fit.estimates.beyond(self.given, self.absolute)

    def label(self, fit: Fitted, name: str) -> str:
        label = f"{name} {conditions(fit.plan, self.at(fit), self.absolute)}".rstrip()
        return with_marks(label, extrapolated=self.extrapolates(fit))

    @property
    def axis(self) -> str:
        plan = self.lead.plan
        if not self.absolute:
            return effect_axis(self.lead, self.reference.label)
        if plan.outcome.cutoffs:
            return f"{capital(plan.scale.outcome)} of reaching {plan.outcome.cutoffs[0]}"
        return capital(plan.scale.outcome)


def _check_comparable(fits: Sequence[Fitted]) -> None:
    lead = fits[0]
    for fit in fits:
        if not has_curves(fit):
            raise error(f"model '{fit.name}' has no dose-response curve", hint="add one, as in 'dose emax'")
        if basis(fit) != basis(lead) or lead.plan.trials.treatments[0] not in fit.plan.trials.place:
            cause = f"models '{lead.name}' and '{fit.name}' differ in data, link or reference"
            raise error(cause, hint="draw their curves apart")


def _curve(axes: Axes, view: View, fit: Fitted, agent: str, end: float, style: Style) -> Array:
    """Draws one, and gives its values within the trialled doses."""
    trials, estimates = fit.plan.trials, fit.estimates
    trialled = trials.doses[agent]
    # A curve with an intercept jumps at 0, and one in log(dose) has no limit there.
    start = 0 if estimates.vanishes(agent) else trialled[0] / 2
    grid = start + (end - start) * np.linspace(0, 1, 22) ** 2
    treatments = sorted({trials.dose_of(agent, x) for x in (*grid, *trialled)}, key=lambda t: t.dose or 0)
    dose, values = np.array([t.dose for t in treatments]), view.fitted(fit, treatments)
    low = trialled[0] if estimates.beyond_doses(Treatment(agent, trialled[0] / 2)) else 0
    inside = (low <= dose) & (dose <= trialled[-1])
    axes.plot(dose[inside], values[0, inside], **style, label=fit.name)
    # The band has an edge, so that it still shows for an agent with only one dose.
    axes.fill_between(dose[inside], *values[1:, inside], color=style["color"], alpha=0.14, lw=0.8)
    x, y = [], []
    for part in (dose <= low, dose >= trialled[-1]):
        x.append(np.r_[dose[part], np.nan])
        y.append(np.c_[values[:, part], np.full(3, np.nan)])
    beyond, (median, *ends) = np.concatenate(x), np.hstack(y)
    axes.plot(beyond, median, **style | BEYOND)
    axes.plot(np.tile(beyond, 2), np.concatenate(ends), **vary(style | BEYOND, lw=0.6))
    return values[:, inside]


def _curve_unidentified(fit: Fitted, agent: str) -> bool:
    """Whether a warning names a parameter of the agent, or of one of its doses."""
    labels = {agent, *(treatment.label for treatment in fit.plan.level.effects.dosing[agent].treatments)}
    return any(
        label in labels and key in fit.unidentified
        for quantity in fit.plan.reported
        for label, key in zip(quantity.labels, quantity.keys, strict=False)
    )


def _linked(split: Fitted, reference: Treatment) -> list[Treatment]:
    """Where only a curve joins the network, the split model has no estimate against the reference."""
    trials = split.plan.trials
    piece = next(piece for piece in trials.pieces() if trials.place[reference] in piece)
    return [trials.treatments[place] for place in piece]


def curves_figure(
    fits: Sequence[Fitted],
    others: Sequence[Fitted] = (),
    absolute: bool = False,
    at: At | None = None,
    note: str = "",
) -> Figure:
    """The split estimates may come from one of the `others`."""
    _check_comparable(fits)
    lead, view = fits[0], View(fits[0], absolute, at)
    split = split_for(lead, [*others, *(further for fit in fits for further in fit.further.values())])
    if absolute and lead.plan.course:
        split = None  # A split estimate cannot take another model's whole curve as its baseline.
    by_agent: dict[str, list[Fitted]] = {}
    for fit in fits:
        # A component that was only ever added to another may have no effect against the reference on its own.
        tops = [on.treatments[-1] for on in fit.plan.level.effects.dosing.values()]
        for dose in compress(tops, comparable(fit.plan, [view.reference, *tops])[1:] == 0):
            by_agent.setdefault(dose.agent, []).append(fit)
    if not by_agent:
        cause = f"the trials compare no agent alone with {view.reference.label}"
        raise error(cause, hint="draw the components, or make a background treatment 'inactive'")
    doubtful = [
        (agent, fit) for agent in by_agent for fit in by_agent[agent] if _curve_unidentified(fit, agent)
    ]

    styles = {fit: series(i) | {"marker": ""} for i, fit in enumerate(fits)}
    keys = [(view.label(fit, fit.name), style) for fit, style in styles.items()]
    notes = ["Medians with 95% credible intervals. The grey area lies above the top trialled dose.", note]
    if lead.plan.level.effects.components:
        notes.append("Each curve is of a component given alone.")
    doses: list[Treatment] = []  # those that have a split estimate
    points, unidentified = np.zeros((3, 0)), np.zeros(0, bool)
    if split:
        linked = _linked(split, view.reference)
        doses = [treatment for treatment in linked if treatment.dose and treatment.agent in by_agent]
        if len(linked) < len(split.plan.trials.treatments):
            notes.append("A dose that trials do not link to the reference has no split estimate.")
    if split and doses:
        points = view.split(split, doses)
        unidentified = np.array([f"d[{treatment.label}]" in split.unidentified for treatment in doses])
        keys.append((view.label(lead, "split estimates"), SPLIT | {"ls": ""}))
        if unidentified.any():
            keys.append(("not identified", UNIDENTIFIED | {"ls": ""}))
        if absolute and len(fits) > 1:
            notes.append(f"The split estimates take the baseline of {lead.name}.")
    keys.append(("extrapolation", BEYOND | {"color": GREY}))
    if names := dict.fromkeys(fit.name for _, fit in doubtful):
        notes.append(f"* The data do not identify all of this curve's parameters in {listing(names)}.")
    if any(map(view.extrapolates, fits)):
        notes.append(MARKS["†"])
    title = "Predicted outcomes by dose" if absolute else "Effects by dose"
    if len(fits) == 1:
        title += f": {lead.name}"
    sheet = Sheet(title, distrust(*fits, split or lead), notes, keys, "Dose", view.axis)

    starred = {agent for agent, _ in doubtful}
    panels = sheet.panels([with_marks(agent, agent in starred) for agent in by_agent])
    null = float(lead.plan.scale.is_ratio)
    in_view = [points[:, ~unidentified], np.array([] if absolute else [null])]
    for axes, (agent, curved) in zip(panels, by_agent.items(), strict=True):
        top = curved[0].plan.trials.doses[agent][-1]
        asked = (t.dose or 0 for fit in fits for t in fit.plan.questions.predicted if t.agent == agent)
        end = max([REACH * top, *asked])
        in_view += [_curve(axes, view, fit, agent, end, styles[fit]) for fit in curved]
        axes.axvspan(top, end, color=FAINT, lw=0, zorder=0)
        axes.set_xlim(-0.02 * end, end)
        if not absolute:
            axes.axhline(null, **RULE)
    for axes, agent in zip(panels, by_agent, strict=True):
        span(axes, "y", in_view, lead.plan.scale.is_ratio and not absolute)
        for style, chosen in ((SPLIT, ~unidentified), (UNIDENTIFIED, unidentified)):
            if shown := [i for i, treatment in enumerate(doses) if treatment.agent == agent and chosen[i]]:
                intervals(axes, [doses[i].dose or 0 for i in shown], points[:, shown], style, upright=True)
    return sheet.figure
