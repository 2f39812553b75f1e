"""Every figure that a report shows, as SVG with a caption."""

import gc
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from matplotlib.figure import Figure

from mbdsl.analysis import Fitted
from mbdsl.figures import overlay
from mbdsl.figures.decision_plots import DECISION_CAPTIONS, DecisionPlots
from mbdsl.figures.methods import FitPlots, ResultsPlots
from mbdsl.figures.svg import as_svg
from mbdsl.figures.wording import not_shown
from mbdsl.ir.problems import InputError, Origin, choose, listing
from mbdsl.results import Run

CAPTIONS = {
    "network": "A line joins two treatments that a trial compares, and is wider for more trials.",
    "network-doses": "The same network with a node for each dose. A line is wider for more trials.",
    "observed": "Each point is an observed arm. Compare along a line, which joins one trial's arms.",
    "overlay": "Each curve and its 95% band should pass near any split estimates, which assume no curve.",
    "curves": "The fitted effect at each dose, with its 95% band. Dotted lines are extrapolations.",
    "outcomes": "The outcome predicted at each dose from the model's baseline, with its 95% band. "
    "Dotted lines are extrapolations.",
    "forest": "Each effect's median and 95% credible interval. The upright line is no effect.",
    "league": "Each cell is its row against its column. A triangle marks a 95% interval clear of the null.",
    "ranks": "A larger box is a likelier rank, and 1 is the best. Ranks hide how much treatments differ.",
    "deviance": "A point that is fitted well has a deviance of about 1. Look for groups that lie higher.",
    "leverage": "A point outside the outer parabola adds more than 3 to the DIC. "
    "Up to about 1 in 12 do so by chance.",
    "ume": "A point far below the line is fitted better when each comparison has an effect of its own.",
    "nodesplit": "Direct and indirect estimates should agree. Wide intervals can hide a real difference.",
    "influence": "How far an effect moves when each study is left out, in SDs of its posterior.",
    "predictive": "At least about 19 in 20 outcomes should lie within the bars of their replicates.",
    "priors": "A posterior that follows its prior, or is cut off by it, owes much to that prior.",
    "traces": "The chains of the parameters that mixed worst. They should overlap and show no drift.",
    **DECISION_CAPTIONS,
}
CHECKS = ("deviance", "leverage", "ume", "nodesplit", "influence", "predictive", "priors", "traces")


class Exhibit(NamedTuple):
    section: str  # evidence, comparison, effects, checks or decisions
    owner: str  # the model or decision, if it has one
    name: str  # unique, and fit for a file
    caption: str
    svg: str


class Wanted(NamedTuple):
    section: str
    owner: str
    kind: str
    draw: Callable[[], Figure]
    remark: str = ""


def _evidence(run: Run) -> Iterator[Wanted]:
    datasets: dict[str, list[Fitted]] = {}
    for fit in run.models.values():
        datasets.setdefault(fit.plan.description.fingerprint, []).append(fit)
    for fits in datasets.values():
        # A lumped model has lost the doses.
        fullest = max(fits, key=lambda fit: (len(fit.plan.trials.doses), len(fit.plan.trials.treatments)))
        plots, owner, remark = FitPlots(fullest), "", ""
        if len(datasets) > 1:
            owner, remark = fullest.name, f"These are the data of {listing(fit.name for fit in fits)}."
        yield Wanted("evidence", owner, "network", plots.network, remark)
        if any(len(doses) > 1 for doses in fullest.plan.trials.doses.values()):
            yield Wanted("evidence", owner, "network-doses", partial(plots.network, "dose"))
        yield Wanted("evidence", owner, "observed", plots.observed)


def _wanted(run: Run, featured: Sequence[str]) -> Iterator[Wanted]:
    yield from _evidence(run)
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
            yield from (Wanted("effects", name, k, getattr(plots, k)) for k in ("forest", "league", "ranks"))
        for kind in (kind for kind in CHECKS if name in featured or kind in run.models[name].checks):
            yield Wanted("checks", name, kind, getattr(plots, kind))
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


@_uncollected()
def exhibits(run: Run, featured: Sequence[str]) -> list[Exhibit]:
    """The figures of the data, the `featured` models, the other models' checks and the decisions."""
    for name in featured:
        choose(name, run.models, "model", Origin())
    by_name: dict[str, Exhibit] = {}
    for section, owner, kind, draw, remark in _wanted(run, featured):
        name = stem = re.sub(r"[^a-z0-9_]+", "-", f"{owner} {kind}".lower()).strip("-")
        if name in by_name:
            name = f"{stem}-{len(by_name)}"
        # A figure that does not apply to a model raises this error, and is skipped.
        with suppress(InputError):
            svg = as_svg(draw(), f"fig-{name}-id")
            by_name[name] = Exhibit(section, owner, name, f"{CAPTIONS[kind]} {remark}".strip(), svg)
    return list(by_name.values())
