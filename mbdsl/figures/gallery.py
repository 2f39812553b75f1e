"""Every figure that a report shows, as SVG with a caption."""

import gc
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from matplotlib.figure import Figure

from mbdsl.analysis import Fit
from mbdsl.figures import overlay
from mbdsl.figures.methods import DecisionPlots, FitPlots, ResultsPlots
from mbdsl.figures.svg import as_svg
from mbdsl.ir.problems import InputError, Origin, choose, listing
from mbdsl.results import Results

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
    "deviance": "A point that is fitted well adds about 1. Look for a group of points that lies higher.",
    "leverage": "A point outside the outer parabola adds more than 3 to the DIC. Some do so by chance.",
    "ume": "A point far below the line is fitted better when each comparison has an effect of its own.",
    "nodesplit": "Direct and indirect estimates should agree. Wide intervals can hide a real difference.",
    "influence": "How far an effect moves when each study is left out, in SDs of its posterior.",
    "predictive": "At least about 19 in 20 outcomes should lie within the bars of their replicates.",
    "priors": "A posterior that follows its prior, or is cut off by it, owes much to that prior.",
    "traces": "The chains of the parameters that mixed worst. They should overlap and show no drift.",
    "plane": "Options on the frontier give the most for their cost. The slope between two is an ICER.",
    "acceptability": "The probability that each option has the greatest net benefit. "
    "The frontier marks the one to choose on expected net benefit.",
    "information": "What it is worth, for one patient, to remove all uncertainty or one source of it.",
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


def _evidence(results: Results) -> Iterator[Wanted]:
    datasets: dict[str, list[Fit]] = {}
    for fit in results.values():
        datasets.setdefault(fit.lowered.network.fingerprint, []).append(fit)
    for fits in datasets.values():
        # A lumped model has lost the doses.
        fit = max(fits, key=lambda f: (len(f.lowered.network.doses), len(f.lowered.network.treatments)))
        plots, several = FitPlots(fit), len(datasets) > 1
        owner = fit.model.name * several
        remark = f"These are the data of {listing(own.model.name for own in fits)}." * several
        yield Wanted("evidence", owner, "network", plots.network, remark)
        if any(doses[1:] for doses in fit.lowered.network.doses.values()):
            yield Wanted("evidence", owner, "network-doses", partial(plots.network, "dose"))
        yield Wanted("evidence", owner, "observed", plots.observed)


def _wanted(results: Results, featured: Sequence[str]) -> Iterator[Wanted]:
    yield from _evidence(results)
    curves = ResultsPlots(results).curves
    for group in overlay.groups(results, featured):
        names = [fit.model.name for fit in group]
        if names[1:] or names[0] not in featured:
            shown, rest = names[: overlay.MOST], names[overlay.MOST :]
            remark = f"Not shown: {listing(rest)}." * bool(rest)
            yield Wanted("comparison", "", "overlay", partial(curves, shown), remark)
    for name in dict.fromkeys([*featured, *results]):
        plots = FitPlots(results[name])
        if name in featured:
            yield Wanted("effects", name, "curves", partial(curves, [name]))
            if results[name].model.baseline:
                yield Wanted("effects", name, "outcomes", partial(curves, [name], absolute=True))
            yield from (Wanted("effects", name, k, getattr(plots, k)) for k in ("forest", "league", "ranks"))
        for kind in (kind for kind in CHECKS if name in featured or kind in results[name].checks):
            yield Wanted("checks", name, kind, getattr(plots, kind))
    for name, appraisal in results.decisions.items():
        own = DecisionPlots(appraisal)
        for kind in ("plane", "acceptability", "information") * appraisal.decision.economic:
            yield Wanted("decisions", name, kind, getattr(own, kind))


@contextmanager
def _uncollected() -> Iterator[None]:
    """Figures are made of many small objects, each of which brings on a search of the whole heap."""
    thresholds = gc.get_threshold()
    gc.set_threshold(500_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@_uncollected()
def exhibits(results: Results, featured: Sequence[str]) -> list[Exhibit]:
    """The figures of the data, the `featured` models, the other models' checks and the decisions."""
    for name in featured:
        choose(name, results, "model", Origin())
    found: dict[str, Exhibit] = {}
    for section, owner, kind, draw, remark in _wanted(results, featured):
        name = stem = re.sub(r"[^a-z0-9_]+", "-", f"{owner} {kind}".lower()).strip("-")
        if name in found:
            name = f"{stem}-{len(found)}"
        # A figure that does not apply says so in this way.
        with suppress(InputError):
            svg = as_svg(draw(), f"fig-{name}-id")
            found[name] = Exhibit(section, owner, name, f"{CAPTIONS[kind]} {remark}".strip(), svg)
    return list(found.values())
