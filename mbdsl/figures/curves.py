"""Fitted dose-response curves, over the estimates of each dose by itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mbdsl.analysis import Fit
from mbdsl.analysis.estimates import At, stretched
from mbdsl.analysis.scales import scale_of
from mbdsl.analysis.summaries import summarise
from mbdsl.data.arithmetic import Array
from mbdsl.data.network import Treatment
from mbdsl.figures.marks import intervals, limits
from mbdsl.figures.overlay import basis, has_curves, split_for
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import BLACK, FAINT, GREY, RULE, Style, series, vary
from mbdsl.figures.ticks import span
from mbdsl.figures.wording import MARKS, capital, conditions, distrust, effect_axis, name_of
from mbdsl.ir.problems import error, listing

SPLIT: Style = {"color": BLACK, "lw": 0.9, "marker": "o", "ms": 3.2, "zorder": 4}
WEAK: Style = SPLIT | {"mfc": "white", "mew": 0.8}
BEYOND: Style = {"ls": (0, (1, 1.6)), "marker": ""}
REACH = 1.25  # of the top dose


@dataclass(frozen=True)
class View:
    """What the curves are curves of."""

    lead: Fit  # whose reference is the comparator, and whose baseline the split estimates take
    absolute: bool
    given: At | None

    def at(self, fit: Fit) -> At:
        return fit.estimates.population(self.given) if self.absolute else fit.estimates.checked(self.given)

    def effects(self, fit: Fit, treatments: Sequence[Treatment], at: At, risk: Array | None = None) -> Array:
        found = fit.estimates.effects([self.lead.lowered.network.treatments[0], *treatments], at, risk=risk)
        return found[:, 1:] - found[:, :1]

    def fitted(self, fit: Fit, treatments: Sequence[Treatment]) -> Array:
        if self.absolute:
            return limits(summarise(fit.estimates.outcomes(treatments, self.at(fit))[:, :, 0]))
        return scale_of(fit.lowered).natural(limits(summarise(self.effects(fit, treatments, self.at(fit)))))

    def split(self, split: Fit, treatments: Sequence[Treatment]) -> Array:
        if not self.absolute:
            return self.fitted(split, treatments)
        estimates, at = self.lead.estimates, self.at(self.lead)
        baseline = stretched(estimates.baseline(), split.estimates.size)
        predictor = baseline + self.effects(split, treatments, at, baseline) + np.log(estimates.followup(at))
        return limits(summarise(scale_of(split.lowered).inverse(predictor)))

    def label(self, fit: Fit, name: str) -> str:
        beyond = fit.estimates.beyond(self.at(fit), self.absolute)
        return f"{name} {conditions(fit, self.at(fit), self.absolute)}".rstrip() + " †" * beyond


def _check(fits: Sequence[Fit]) -> None:
    for fit in fits:
        if not has_curves(fit):
            raise error(
                f"model '{fit.model.name}' has no dose-response curve", hint="add one, as in 'dose emax'"
            )
        if (
            basis(fit) != basis(fits[0])
            or fits[0].lowered.network.treatments[0] not in fit.lowered.network.place
        ):
            cause = f"models '{name_of(fits[0])}' and '{name_of(fit)}' differ in data, link or reference"
            raise error(cause, hint="draw their curves apart")


def _curve(axes: Axes, view: View, fit: Fit, agent: str, end: float, style: Style) -> Array:
    """Draws one, and gives its values within the trialled doses."""
    network, estimates = fit.lowered.network, fit.estimates
    trialled = network.doses[agent]
    # A curve with an intercept jumps at 0, and one in log(dose) has no limit there.
    start = 0 if estimates.vanishes(agent) else trialled[0] / 2
    grid = start + (end - start) * np.linspace(0, 1, 22) ** 2
    treatments = sorted({network.dose_of(agent, x) for x in (*grid, *trialled)}, key=lambda t: t.dose or 0)
    dose, values = np.array([t.dose for t in treatments]), view.fitted(fit, treatments)
    low = trialled[0] * estimates.extrapolated(Treatment(agent, trialled[0] / 2))
    inside = (low <= dose) & (dose <= trialled[-1])
    axes.plot(dose[inside], values[0, inside], **style, label=name_of(fit))
    # The edge shows the interval of an agent that has only one dose.
    axes.fill_between(dose[inside], *values[1:, inside], color=style["color"], alpha=0.14, lw=0.8)
    x, y = [], []
    for part in (dose <= low, dose >= trialled[-1]):
        x.append(np.r_[dose[part], np.nan])
        y.append(np.c_[values[:, part], np.full(3, np.nan)])
    beyond, (median, *ends) = np.concatenate(x), np.hstack(y)
    axes.plot(beyond, median, **style | BEYOND)
    axes.plot(np.tile(beyond, 2), np.concatenate(ends), **vary(style | BEYOND, lw=0.6))
    return values[:, inside]


def _weak(fit: Fit, agent: str) -> bool:
    labels = [agent, *(t.label for t in fit.lowered.effects.dosing[agent].steps)]
    return any(key.endswith(f"[{label}]") for key in fit.unidentified for label in labels)


def curves_figure(
    fits: Sequence[Fit],
    others: Sequence[Fit] = (),
    absolute: bool = False,
    at: At | None = None,
    note: str = "",
) -> Figure:
    """The split estimates may come from one of the `others`."""
    _check(fits)
    lead, view = fits[0], View(fits[0], absolute, at)
    network, scale = lead.lowered.network, scale_of(lead.lowered)
    split = split_for(lead, [*others, *(own for fit in fits for own in fit.diagnostics.values())])
    curved = {
        agent: [f for f in fits if agent in f.lowered.effects.dosing]
        for f in fits
        for agent in f.lowered.effects.dosing
    }
    weak = {agent: [fit for fit in own if _weak(fit, agent)] for agent, own in curved.items()}
    styles = {fit: series(i) | {"marker": ""} for i, fit in enumerate(fits)}
    keys = [(view.label(fit, name_of(fit)), style) for fit, style in styles.items()]
    notes = ["Medians with 95% credible intervals. Grey ground lies above the top trialled dose.", note]
    free: list[Treatment] = []
    if split:
        # Where only a curve joins the network, the split model has no estimate against the reference.
        own = split.lowered.network
        linked = next(piece for piece in own.pieces() if own.place[network.treatments[0]] in piece)
        free = [t for t in own.treatments if t.dose and t.agent in curved and own.place[t] in linked]
        if len(linked) < len(own.treatments):
            notes.append("A dose that trials do not link to the reference has no split estimate.")
    keys += [(view.label(lead, "split estimates"), SPLIT | {"ls": ""})] * bool(free)
    vague = np.array([split is not None and f"d[{t.label}]" in split.unidentified for t in free], bool)
    keys += [("not identified", WEAK | {"ls": ""})] * bool(vague.any())
    keys.append(("extrapolation", BEYOND | {"color": GREY}))
    notes += [f"The split estimates take the baseline of {name_of(lead)}."] * bool(
        absolute and free and fits[1:]
    )
    if names := [name_of(fit) for fit in fits if any(fit in own for own in weak.values())]:
        notes.append(f"* The data do not identify all of this curve's parameters in {listing(names)}.")
    notes += [MARKS["†"]] * any(label.endswith("†") for label, _ in keys)
    cutoff = "".join(f" of reaching {name}" for name in network.observations.cutoffs[:1])
    y = capital(scale.outcome) + cutoff if absolute else effect_axis(lead, network.treatments[0].label)
    title = f"{'Predicted outcomes' if absolute else 'Effects'} by dose" + f": {name_of(lead)}" * (
        not fits[1:]
    )
    sheet = Sheet(title, distrust(*fits, *([split] if split else [])), notes, keys, "Dose", y)

    panels, null = sheet.panels([agent + " *" * bool(weak[agent]) for agent in curved]), float(scale.is_ratio)
    points = view.split(split, free) if split and free else np.zeros((3, 0))
    seen = [points[:, ~vague], np.array([] if absolute else [null])]
    for axes, (agent, own_fits) in zip(panels, curved.items(), strict=True):
        top = own_fits[0].lowered.network.doses[agent][-1]
        end = max(
            [REACH * top, *(t.dose or 0 for f in fits for t in f.lowered.predicted if t.agent == agent)]
        )
        seen += [_curve(axes, view, fit, agent, end, styles[fit]) for fit in own_fits]
        axes.axvspan(top, end, color=FAINT, lw=0, zorder=0)
        axes.set_xlim(-0.02 * end, end)
        if not absolute:
            axes.axhline(null, **RULE)
    for axes, agent in zip(panels, curved, strict=True):
        span(axes, "y", seen, scale.is_ratio and not absolute)
        for style, kind in ((SPLIT, ~vague), (WEAK, vague)):
            if shown := [i for i, t in enumerate(free) if t.agent == agent and kind[i]]:
                intervals(axes, [free[i].dose or 0 for i in shown], points[:, shown], style, upright=True)
    return sheet.figure
