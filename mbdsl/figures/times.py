"""What the trials saw over time, the fitted curves over time, and the surface of dose and time."""

from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mbdsl.analysis import Fitted
from mbdsl.analysis.estimates import Estimates, stretched
from mbdsl.analysis.populations import for_figures
from mbdsl.analysis.summaries import summarise
from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Treatment
from mbdsl.figures.curves import BEYOND, SPLIT
from mbdsl.figures.marks import intervals, limits, segments
from mbdsl.figures.overlay import basis
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import BLACK, BLUE, GREY, LIGHT, RULE, Style
from mbdsl.figures.ticks import span
from mbdsl.figures.wording import MARKS, among, capital, distrust, effect_axis, subject, with_marks
from mbdsl.ir.problems import counted, error
from mbdsl.plan import Plan
from mbdsl.plan.comparable import within_reach
from mbdsl.plan.course import TIME, Course
from mbdsl.plan.questions import At
from mbdsl.plan.timing import followup, linked_at
from mbdsl.results.wording import conditions

MOST_PANELS = 32
MOST_DRAWS = 1000  # A line needs no more.
STEPS = 30


def _course(plan: Plan) -> Course:
    if not plan.course:
        raise error(f"model '{plan.name}' does not follow its arms over time", hint="add as in 'time emax'")
    return plan.course


def time_axis(plan: Plan) -> str:
    return f"Time, in {unit}" if (unit := _course(plan).unit) else "Time"


def thinned(fit: Fitted) -> Estimates:
    size = min(fit.posterior.size, MOST_DRAWS)
    draws = {symbol: stretched(values, size) for symbol, values in fit.estimates.draws.items()}
    return for_figures(Estimates(fit.plan, draws, fit.estimates.pooled))


def _times(estimates: Estimates, end: float, least: float, count: int) -> Array:
    """They are closest early on, where a curve changes fastest. One with a pole starts at the first visit."""
    start = estimates.earliest
    return start + (end - start) * np.linspace(0 if start else least, 1, count) ** 2


def _changes(plan: Plan) -> Array:
    """Whether each study gives changes from baseline, and so has no start."""
    starts = [each.baselines.studies for each in plan.predictors if each.baselines and not each.treated]
    has_start = np.isin(np.arange(len(plan.trials.studies)), starts)
    return np.asarray(~has_start & ~plan.gives_contrasts & (not plan.survival))


def observed_times_figure(plan: Plan) -> Figure:
    """A panel for each agent, in which the other arms of its trials are grey if they have the reference."""
    _course(plan)
    trials, block = plan.trials, plan.blocks[0].unweighted
    if block.versus is not None or plan.survival or not plan.level.prefix:
        raise error(f"model '{plan.name}' has no arm's mean or count at each time", hint="see over_time()")
    time, values, axis = block.inputs[TIME], block.family.shown(block.inputs), plan.scale.observed
    if "unit" in block.inputs:
        values, axis = values / block.inputs["unit"], f"{axis}, in SDs"
    agent = np.array([t.agent for t in trials.treatments])[trials.treatment[block.arm]]
    study, is_reference = trials.study[block.arm], trials.treatment[block.arm] == 0
    every = list(dict.fromkeys(t.agent for t in plan.shown if (~is_reference & (agent == t.agent)).any()))
    own: Style = {"color": BLUE, "lw": 0.8, "marker": "o", "ms": 2.2}
    keys = [("An arm", own), (f"{trials.treatments[0].label}, in the same trials", own | {"color": LIGHT})]
    notes = [among(MOST_PANELS, len(every), "first")]
    if changes := int(_changes(plan).sum()):
        notes.append(f"Shown as changes from baseline: {counted(changes, 'trial')}.")
    if published := int(plan.gives_contrasts.sum()):
        notes.append(f"Not shown, as they give only contrasts: {counted(published, 'trial')}.")
    sheet = Sheet("Observed outcomes over time", "", notes, keys, time_axis(plan), axis)
    for axes, name in zip(sheet.panels(every[:MOST_PANELS]), every, strict=False):
        treated = (agent == name) & ~is_reference
        for chosen, (_, style) in zip(
            (is_reference & np.isin(study, study[treated]), treated), keys[::-1], strict=True
        ):
            rows = np.flatnonzero(chosen)
            pairs = np.array([rows[:-1], rows[1:]])[:, np.diff(block.arm[rows]) == 0]
            segments(axes, list(time[pairs]), list(values[pairs]), style)
            axes.plot(time[rows], values[rows], **style, ls="")
        span(axes, "x", [0, time])
        span(axes, "y", [values])
    return sheet.figure


def _split_for(fit: Fitted, others: Iterable[Fitted]) -> Fitted | None:
    """A fit with an effect at each time, of the same data and against the same reference."""
    plan = fit.plan

    def alike(other: Fitted) -> bool:
        theirs = other.plan
        same = basis(other) == basis(fit) and theirs.trials.treatments == plan.trials.treatments
        plain = not (theirs.regressions or plan.regressions)
        return bool(theirs.course and theirs.course.only and theirs.has_effects and same and plain)

    return min(filter(alike, others), key=lambda other: (other is not fit, not other.converged), default=None)


def _split_points(split: Fitted, treatments: Sequence[Treatment]) -> list[Array]:
    """For each treatment, (4, times): each time at which trials link it to the reference, and its
    estimate."""
    curve, points = split.estimates.over_time(treatments), [list[list[float]]() for _ in treatments]
    for time in _course(split.plan).only:
        linked, values = linked_at(split.plan, time), split.plan.scale.natural(limits(summarise(curve(time))))
        for treatment, own, value in zip(treatments, points, values.T, strict=True):
            own += [[time, *value]] if treatment in linked else []
    return [np.reshape(own, (-1, 4)).T for own in points]


def _source(plan: Plan) -> str:
    if (study := plan.baseline_study) is None:
        return ""
    what = "changes from baseline" if _changes(plan)[study] else "outcomes"
    return f"They are the {what} in the patients of study {plan.trials.studies[study]}."


def over_time_figure(
    fit: Fitted,
    labels: Sequence[str] | None = None,
    others: Sequence[Fitted] = (),
    absolute: bool = False,
    at: At | None = None,
) -> Figure:
    """The estimates of `time split` may come from one of the `others`."""
    plan, course, estimates = fit.plan, _course(fit.plan), thinned(fit)
    reference = plan.trials.treatments[0]
    every = [
        t
        for t in within_reach(plan, plan.shown if labels is None else estimates.treatments(labels))
        if absolute or t != reference
    ]
    if not every or (absolute and course.only):
        raise error("there is no curve to draw", hint="name a treatment other than the reference, on a curve")
    treatments, split = every[:MOST_PANELS], None if absolute else _split_for(fit, [fit, *others])
    lasts = [min(followup(plan, t), followup(plan, t if absolute else reference)) for t in treatments]
    if absolute:
        lasts = np.minimum(lasts, course.followup[plan.baseline_arms].max(initial=0) or np.inf).tolist()
    end = max([course.followup.max(), *plan.questions.times])
    grid = np.union1d(_times(estimates, end, 0.02, STEPS), [last for last in lasts if last])
    style: Style = {"color": BLUE, "lw": 1.3}
    keys, curves = [], np.zeros((3, len(treatments), 0))
    if not course.only:
        curve = estimates.over_time(treatments, at, absolute=absolute)
        curves = np.stack([limits(summarise(curve(time))) for time in grid], axis=-1)
        curves = curves if absolute else plan.scale.natural(curves)
        keys += [(fit.name, style), ("beyond its follow-up", style | BEYOND)]
    points = _split_points(split, treatments) if split else [np.zeros((4, 0))] * len(treatments)
    keys += [(f"at each time alone ({split.name})", SPLIT | {"ls": ""})] if split else []

    # Without a curve, only the times that the trials inform are drawn.
    doubtful = [not course.only and f"d[{each.label}]" in fit.unidentified for each in treatments]
    covariates = conditions(plan, estimates.effects_at(at), timed=False)
    notes = [
        "Medians with 95% credible intervals.",
        f"They are {covariates}." if covariates else "",
        _source(plan) if absolute else "",
        "The curve has a pole at time 0, so it starts at the first visit." if estimates.earliest else "",
        MARKS["*"] if any(doubtful) else "",
        among(len(treatments), len(every), "first"),
    ]
    title = f"{'Predicted outcomes' if absolute else 'Effects'} over time: {subject(fit)}"
    effect = f"Hazard ratio against {reference.label}" if plan.survival else effect_axis(fit, reference.label)
    axis = capital(plan.scale.outcome) if absolute else effect
    sheet = Sheet(title, distrust(fit, split or fit), notes, keys, time_axis(plan), axis)
    panels = sheet.panels(list(map(with_marks, (treatment.label for treatment in treatments), doubtful)))
    null = float(plan.scale.is_ratio)
    if plan.survival:
        first = 0.0 if absolute else plan.survival.centre / 10
    else:
        first = min(block.inputs[TIME][block.inputs[TIME] > 0].min(initial=end) for block in plan.blocks)
    # Before the first visit a curve may have a pole, and beyond the last it may run away.
    seen = (
        []
        if course.only
        else [
            own[:, (first <= grid) & (grid <= last)]
            for own, last in zip(curves.swapaxes(0, 1), lasts, strict=True)
        ]
    )
    in_view = [*seen, *(own[1:] for own in points), curves[0][:, :1] if absolute else np.array(null)]
    for i, (axes, last) in enumerate(zip(panels, lasts, strict=True)):
        if not course.only:
            (median, *ends), inside, beyond = curves[:, i], grid <= last, grid >= last
            axes.plot(grid[inside], median[inside], **style)
            axes.fill_between(grid[inside], *curves[1:, i, inside], color=BLUE, alpha=0.14, lw=0)
            for line, width in zip((median, *ends), (1.3, 0.6, 0.6), strict=True):
                axes.plot(grid[beyond], line[beyond], color=BLUE, lw=width, **BEYOND)
        span(axes, "x", [0, end])
        span(axes, "y", in_view, plan.scale.is_ratio and not absolute)
        if not absolute:
            axes.axhline(null, **RULE)
        intervals(axes, points[i][0], points[i][1:], SPLIT, upright=True)
    return sheet.figure


def surface_figure(fit: Fitted, at: At | None = None) -> Figure:
    """Contours of the median effect over each agent's doses and the times, with a dot for what was
    trialled."""
    plan, course, estimates = fit.plan, _course(fit.plan), thinned(fit)
    dosing, trials = plan.level.effects.dosing, plan.trials
    if course.only or not dosing:
        raise error(f"model '{fit.name}' needs curves over both dose and time", hint="add as in 'dose emax'")
    agents = [top.agent for top in within_reach(plan, [on.treatments[-1] for on in dosing.values()])]
    if not agents:
        cause = f"the trials compare no agent alone with {trials.treatments[0].label}"
        raise error(cause, hint="make a background treatment 'inactive'")
    agents, times = agents[:MOST_PANELS], _times(estimates, course.followup.max(), 0.1, 22)
    doses, surfaces = {}, {}
    for agent in agents:
        least = dosing[agent].top / 100 if estimates.vanishes(agent) else dosing[agent].trialled[0]
        doses[agent] = least + (1.05 * dosing[agent].top - least) * np.linspace(0, 1, 16) ** 2
        curve = estimates.over_time([trials.dose_of(agent, dose) for dose in doses[agent].tolist()], at)
        surfaces[agent] = plan.scale.natural(np.median([curve(time) for time in times], axis=1)).T
    low, high = np.nanquantile(list(surfaces.values()), [0.01, 1])
    levels = np.asarray(MaxNLocator(9).tick_values(low, high))
    dot: Style = {"ls": "", "marker": "o", "ms": 2.5, "color": BLACK}
    covariates = conditions(plan, estimates.effects_at(at), timed=False)
    notes = [
        f"Each line joins the doses and times with one median {plan.scale.effect} against "
        f"{trials.treatments[0].label}{f', {covariates}' if covariates else ''}. It is less sure away "
        "from the dots."
    ]
    when = "the end of its follow-up" if plan.survival else "a time that some trial reported"
    keys = [(f"A dose at {when}", dot)]
    sheet = Sheet(
        f"Effects by dose and time: {subject(fit)}", distrust(fit), notes, keys, time_axis(plan), "Dose"
    )
    null = float(plan.scale.is_ratio)
    for axes, agent in zip(sheet.panels(agents, separate_y=True), agents, strict=True):
        shades = [
            (BLUE, 0.5 * size)
            for size in np.abs(levels[1:] + levels[:-1] - 2 * null) / 2 / np.abs(levels - null).max()
        ]
        axes.tick_params(labelleft=True)  # Each agent has its own doses.
        axes.contourf(times, doses[agent], surfaces[agent], levels, colors=list(map(to_rgba, shades)))
        lines = axes.contour(
            times, doses[agent], surfaces[agent], levels, colors=GREY, linewidths=0.6, linestyles="-"
        )
        axes.clabel(lines, fmt="%g")
        for block in plan.blocks:
            given = [trials.treatments[t] for t in trials.treatment[block.arm].tolist()]
            reported = _course(plan).followup[block.arm] if plan.survival else block.inputs[TIME]
            seen = {
                (time, t.dose)
                for time, t in zip(reported.tolist(), given, strict=True)
                if t.agent == agent and t.dose and time
            }
            axes.plot(*np.reshape(sorted(seen), (-1, 2)).T, **dot, clip_on=False)
        axes.set(xlim=(0, times[-1]), ylim=(0, doses[agent][-1]))
    return sheet.figure
