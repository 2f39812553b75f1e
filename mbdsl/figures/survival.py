"""Fitted survival curves over Kaplan-Meier curves, log cumulative hazards, and the families'
extrapolations."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mbdsl.analysis import Fitted, averaging
from mbdsl.data.arithmetic import Array
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import BLACK, LIGHT, RULE, Style, series
from mbdsl.figures.ticks import span
from mbdsl.figures.times import MOST_PANELS, thinned, time_axis
from mbdsl.figures.wording import among, distrust, subject
from mbdsl.ir.covariates import POPULATION
from mbdsl.ir.problems import error
from mbdsl.plan import Plan
from mbdsl.plan.course import TIME, Course
from mbdsl.plan.evidence import mean_coefficients
from mbdsl.plan.formulas import Solved, evaluate
from mbdsl.plan.survival import Survival
from mbdsl.plan.timing import followup

STEPS = 50
BEYOND = 3  # An extrapolation runs to this multiple of the follow-up, unless a later time is asked for.
SHARE = "Share without an event"
STEPPED: Style = {"lw": 0.7, "drawstyle": "steps-post"}
FITTED: Style = {"lw": 1.3, "ls": (0, (4, 1.5))}
DIGITISED: Style = {"ls": "", "marker": "o", "ms": 2.5, "mfc": "none", "mew": 0.4}


def _parts(plan: Plan) -> tuple[Course, Survival]:
    if not (plan.course and plan.survival):
        raise error(f"model '{plan.name}' is not a survival model", hint="this needs 'likelihood survival'")
    return plan.course, plan.survival


def _observed(plan: Plan, arm: int) -> tuple[Array, Array]:
    course, survival = _parts(plan)
    return np.linspace(0, course.followup[arm], survival.observed.shape[1]), survival.observed[arm]


def _fitted(fit: Fitted) -> tuple[Array, Array]:
    """Times and shares, each (steps, arms of patients), at the posterior means of each arm's parameters."""
    course, survival = _parts(fit.plan)
    means = mean_coefficients(fit.plan, fit.posterior.sums[:, 2:].sum(axis=0) / fit.posterior.size)
    times = np.outer(np.linspace(0.01, 1, STEPS) ** 2, course.followup[: len(survival.observed)])
    if not fit.plan.adjustment:
        return times, evaluate(course.outcome, Solved(course.equations, {**means, TIME: times}))
    plan, trials = replace(fit.plan, adjustment=fit.plan.adjustment.with_stand_ins), fit.plan.trials
    slopes = {symbol: values.mean(axis=0, keepdims=True) for symbol, values in fit.draws.items()}
    spreads = [
        averaging.spread(plan, slopes, [trials.treatments[treatment]], {POPULATION: trials.studies[study]})
        for study, treatment in zip(trials.study.tolist(), trials.treatment.tolist(), strict=True)
    ]
    among = averaging.Spread(*(np.concatenate(part, axis=-1) for part in zip(*spreads, strict=True)))
    return times, averaging.in_population(plan, {**means, TIME: times}, among, course.outcome)


def _by_study(fit: Fitted, sheet: Sheet) -> list[tuple[Axes, int, str]]:
    """Each arm's panel and colour. The sheet gains their keys."""
    trials, arms = fit.plan.trials, range(len(_parts(fit.plan)[1].observed))
    studies = [study for study in dict.fromkeys(trials.study[arms].tolist()) if study not in fit.plan.omitted]
    shown = [arm for arm in arms if trials.study[arm] in studies[:MOST_PANELS]]
    labels = dict.fromkeys(trials.arm_labels[arm] for arm in sorted(shown, key=trials.treatment.__getitem__))
    colours = {label: series(i)["color"] for i, label in enumerate(labels)}
    sheet.keys = [*((label, {"color": colour, "lw": 2.5}) for label, colour in colours.items()), *sheet.keys]
    sheet.notes = [*sheet.notes, among(MOST_PANELS, len(studies), "first studies")]
    panels = dict(
        zip(studies, sheet.panels([trials.studies[i] for i in studies[:MOST_PANELS]]), strict=False)
    )
    return [(panels[trials.study[arm]], arm, colours[trials.arm_labels[arm]]) for arm in shown]


def kaplan_meier_figure(fit: Fitted) -> Figure:
    plan, (times, shares) = fit.plan, _fitted(fit)
    course, survival = _parts(plan)
    keys = [("Kaplan-Meier", STEPPED | {"color": BLACK}), ("fitted", FITTED | {"color": BLACK})]
    notes = ["A fitted curve is at the posterior means of its arm's parameters."]
    if plan.adjustment:
        notes.append("It is averaged over the covariates of the study's patients.")
    if len(survival.digitised):
        keys.append(("digitised", DIGITISED | {"color": BLACK}))
        notes.append("Where there are points, the Kaplan-Meier curve is that of the reconstructed patients.")
    title = f"Fitted and Kaplan-Meier curves: {subject(fit)}"
    sheet = Sheet(title, distrust(fit), notes, keys, time_axis(plan), SHARE)
    for axes, arm, colour in _by_study(fit, sheet):
        axes.plot(*survival.digitised[survival.digitised[:, 0] == arm, 1:].T, color=colour, **DIGITISED)
        axes.plot(*_observed(plan, arm), color=colour, **STEPPED)
        axes.plot(times[:, arm], shares[:, arm], color=colour, **FITTED)
        axes.set(xlim=(0, course.followup[plan.trials.study == plan.trials.study[arm]].max()), ylim=(0, 1.02))
    return sheet.figure


def cumulative_hazards_figure(fit: Fitted) -> Figure:
    plan = fit.plan
    note = (
        "From the Kaplan-Meier curves. Proportional hazards give parallel lines, and Weibull times "
        "straight ones."
    )
    sheet = Sheet("Log cumulative hazards", "", [note], (), time_axis(plan), "Cumulative hazard")
    lines = []
    for axes, arm, colour in _by_study(fit, sheet):
        times, shares = _observed(plan, arm)
        seen = (shares > 0) & (shares < 1)
        lines.append((axes, times[seen], -np.log(shares[seen])))
        axes.plot(*lines[-1][1:], color=colour, lw=1.1)
    panels, times_seen, hazards = zip(*lines, strict=True)
    if not any(map(len, hazards)):
        raise error("no Kaplan-Meier curve lies between 0 and 1")
    for axes in dict.fromkeys(panels):
        span(axes, "x", times_seen, log=True)
        span(axes, "y", hazards, log=True)
    return sheet.figure


def rivals(fit: Fitted, fits: Sequence[Fitted]) -> list[Fitted]:
    """The survival models that give curves for the same treatments in the same study, by DIC."""

    def setting(other: Fitted) -> object:
        plan = other.plan
        return plan.description.fingerprint, plan.trials.treatments, plan.trials.studies, plan.baseline_study

    _parts(fit.plan)
    if fit.plan.baseline_study is None:
        raise error(
            f"model '{fit.name}' has no baseline, so it gives no curves", hint="add 'baseline from STUDY'"
        )
    alike = (other for other in fits if other.plan.survival and setting(other) == setting(fit))
    return sorted(alike, key=lambda other: other.goodness.dic)


def extrapolation_figure(fits: Sequence[Fitted], until: float | None = None) -> Figure:
    """`fits` are `rivals`."""
    plan, study = fits[0].plan, fits[0].plan.baseline_study
    assert study is not None
    own = np.flatnonzero(plan.trials.study == study)
    last = float(_parts(plan)[0].followup[own].max())
    if until is not None and not 0 < until < np.inf:
        raise error("until must be a time above 0", hint="give it in the data's unit of time")
    end = until or max(BEYOND * last, *(time for fit in fits for time in (0, *fit.plan.questions.times)))
    every = [treatment for treatment in plan.shown if treatment in plan.trials.place]
    treatments, times = every[:MOST_PANELS], end * np.linspace(0.01, 1, STEPS) ** 2
    seen: Style = STEPPED | {"color": LIGHT, "lw": 3}
    lowest = fits[0].goodness.dic
    keys: list[tuple[str, Style]] = [
        (f"{fit.name} (ΔDIC {fit.goodness.dic - lowest:.0f})", series(i) | {"marker": "", "lw": 1.1})
        for i, fit in enumerate(fits)
    ]
    notes = [
        f"Posterior medians, for the patients of {plan.trials.studies[study]}. The upright line marks the "
        "end of its follow-up, or of the treatment's if that is sooner. DIC judges a curve only up to "
        "there, so choose among them by outside evidence too.",
        among(len(treatments), len(every), "first"),
    ]
    keys_shown = [*keys, ("Kaplan-Meier, in that study", seen)]
    sheet = Sheet("Extrapolation by each model", distrust(*fits), notes, keys_shown, time_axis(plan), SHARE)
    panels = sheet.panels([treatment.label for treatment in treatments])
    for axes, treatment in zip(panels, treatments, strict=True):
        for arm in own[plan.trials.treatment[own] == plan.trials.place[treatment]].tolist():
            axes.plot(*_observed(plan, arm), **seen)
        axes.axvline(min(last, followup(plan, treatment)), **RULE)
        axes.set(xlim=(0, end), ylim=(0, 1.02))
    for fit, (_, style) in zip(fits, keys, strict=True):
        curve = thinned(fit).in_population(plan.trials.studies[study]).over_time(treatments, absolute=True)
        for axes, shares in zip(
            panels, np.transpose([np.median(curve(t), axis=0) for t in times]), strict=True
        ):
            axes.plot(times, shares, **style)
    return sheet.figure
