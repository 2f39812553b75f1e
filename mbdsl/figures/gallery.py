"""Every figure that a report shows, with its caption."""

import gc
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, cast

from matplotlib.figure import Figure

from mbdsl.analysis import Fitted
from mbdsl.figures import evidence_plots, overlay
from mbdsl.figures.decision_plots import DECISION_CAPTIONS, DecisionPlots
from mbdsl.figures.methods import FitPlots, ResultsPlots
from mbdsl.figures.raster import Raster, rasters
from mbdsl.figures.sheet import Picture
from mbdsl.figures.style import styled
from mbdsl.figures.svg import as_svg, without_caption
from mbdsl.figures.wording import not_shown
from mbdsl.ir.problems import InputError, Origin, choose, listing
from mbdsl.results import Run

# What a caption says beside the figure's own title and notes, by the kind of figure.
CAPTIONS = {
    **DECISION_CAPTIONS,
}
CHECKS = ("deviance", "leverage", "ume", "nodesplit", "influence", "predictive", "priors", "traces")


class Exhibit(NamedTuple):
    section: str  # evidence, outcomes, effects, trials, comparison, checks or decisions
    owner: str  # the model or decision, if it has one
    name: str  # unique, and fit for a file
    caption: str
    svg: str  # whole, to stand alone
    kind: str
    body: str  # the SVG without its title and notes, which are in the caption
    rasters: tuple[Raster, ...]  # the same as PNG


class Wanted(NamedTuple):
    section: str
    owner: str
    kind: str
    draw: Callable[[], Figure]
    remark: str = ""


def _evidence(run: Run, featured: Sequence[str]) -> Iterator[Wanted]:
    datasets: dict[str, list[Fitted]] = {}
    for fit in run.models.values():
        datasets.setdefault(fit.plan.description.fingerprint, []).append(fit)
    datasets = {key: fits for key, fits in datasets.items() if any(fit.name in featured for fit in fits)}
    for fits in datasets.values():
        # A lumped model has lost the doses.
        fullest = max(fits, key=lambda fit: (len(fit.plan.trials.doses), len(fit.plan.trials.treatments)))
        plots, owner, remark = FitPlots(fullest), "", ""
        if len(datasets) > 1:
            owner, remark = fullest.name, f"These are the data of {listing(fit.name for fit in fits)}."
        yield Wanted("evidence", owner, "network", plots.network, remark)
        if max(Counter(treatment.agent for treatment in fullest.plan.trials.treatments).values()) > 1:
            yield Wanted("evidence", owner, "network-doses", partial(plots.network, "dose"))
        if combined := [fit for fit in fits if fit.plan.level.effects.components]:
            yield Wanted("evidence", owner, "together", FitPlots(combined[0]).together)
        yield Wanted("evidence", owner, "observed", plots.observed)
        yield Wanted("evidence", owner, "observed-times", plots.observed_times)
        yield Wanted("evidence", owner, "cumulative-hazards", plots.cumulative_hazards)


def _effects(run: Run, name: str) -> Iterator[Wanted]:
    plan, plots = run.models[name].plan, FitPlots(run.models[name])
    yield Wanted("effects", name, "over-time", partial(ResultsPlots(run).over_time, name))
    yield Wanted("effects", name, "outcomes-over-time", partial(plots.over_time, absolute=True))
    yield Wanted("effects", name, "surface", plots.surface)
    yield Wanted("effects", name, "forest", plots.forest)
    if plan.consistent and plan.questions.focus:
        yield Wanted(
            "effects", name, "forest-reference", partial(plots.forest, versus=plan.tabulated[0].label)
        )
    if plan.level.effects.components:
        yield Wanted("effects", name, "components", plots.components)
    yield Wanted("effects", name, "ranks", plots.ranks)
    yield Wanted("effects", name, "populations", plots.populations)
    yield Wanted("effects", name, "overlap", plots.overlap)
    if any(name == outcome.base_case for outcome in run.outcomes):
        yield Wanted("effects", name, "extrapolation", partial(ResultsPlots(run).extrapolation, name))
        yield Wanted("effects", name, "sensitivity", partial(ResultsPlots(run).sensitivity, name))


def _wanted(run: Run, featured: Sequence[str]) -> Iterator[Wanted]:
    yield from _evidence(run, featured)
    yield Wanted("outcomes", "", "side-by-side", ResultsPlots(run).outcomes)
    curves = ResultsPlots(run).curves
    for group in overlay.groups(run, featured):
        names = [fit.name for fit in group]
        if len(names) > 1 or names[0] not in featured:
            shown, rest = names[: overlay.MOST], names[overlay.MOST :]
            yield Wanted("comparison", "", "overlay", partial(curves, shown), not_shown(rest))
    for name in dict.fromkeys([*featured, *run.models]):
        plots = FitPlots(run.models[name])
        if name in featured:
            yield Wanted("effects", name, "curves", partial(curves, [name]))
            if run.models[name].plan.questions.baseline:
                yield Wanted("effects", name, "outcomes", partial(curves, [name], absolute=True))
            yield from _effects(run, name)
        yield Wanted("checks", name, "kaplan-meier", plots.kaplan_meier)
        for kind in (kind for kind in CHECKS if name in featured or kind in run.models[name].checks):
            yield Wanted("checks", name, kind, getattr(plots, kind))
        for parameter in list(run.models[name].views)[1:]:
            yield Wanted(
                "checks", name, f"nodesplit-{parameter}", partial(plots.nodesplit, parameter=parameter)
            )
        is_base_case = any(name == outcome.base_case for outcome in run.outcomes)
        for section, kind, draw in evidence_plots.for_report(run.models[name], is_base_case):
            yield Wanted(section, name, kind, draw)
    for name, appraised in run.decisions.items():
        for kind in DECISION_CAPTIONS:
            yield Wanted("decisions", name, kind, getattr(DecisionPlots(appraised), kind))


@contextmanager
def _uncollected() -> Iterator[None]:
    """Collect garbage rarely. A figure is many small objects, and each collection searches the whole heap."""
    thresholds = gc.get_threshold()
    gc.set_threshold(500_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _exhibit(named: tuple[str, Wanted]) -> Exhibit | None:
    name, (section, owner, kind, draw, remark) = named
    try:
        figure = cast(Picture, draw())
    except InputError:  # The figure does not apply to its model.
        return None
    caption = " ".join(filter(None, [figure.caption, CAPTIONS.get(kind), remark]))
    svg = as_svg(figure, f"fig-{name}-id")
    return Exhibit(
        section, owner, name, caption, svg, kind, without_caption(svg, *figure.body), rasters(figure)
    )


@_uncollected()
@styled()
def exhibits(run: Run, featured: Sequence[str]) -> list[Exhibit]:
    """The figures of the data, the `featured` models, the other models' checks and the decisions."""
    for name in featured:
        choose(name, run.models, "model", Origin())
    by_name: dict[str, Wanted] = {}
    for wanted in _wanted(run, featured):
        name = re.sub(r"[^a-z0-9_]+", "-", f"{wanted.owner} {wanted.kind}".lower()).strip("-")
        by_name[f"{name}-{len(by_name)}" if name in by_name else name] = wanted
    return list(filter(None, map(_exhibit, by_name.items())))
