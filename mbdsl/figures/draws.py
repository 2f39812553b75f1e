"""The draws themselves: against their priors, and chain by chain."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from mbdsl.analysis import Fit
from mbdsl.analysis.estimates import named
from mbdsl.compiler.distributions import prior_draws
from mbdsl.compiler.parameters import Parameter
from mbdsl.data.arithmetic import Array
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import RED, SKY, Style, series, vary
from mbdsl.figures.ticks import span
from mbdsl.figures.wording import MARKS, among, distrust, name_of
from mbdsl.ir.problems import Origin, choose

MOST_PRIORS, MOST_TRACES = 9, 4
BINS, STEPS = 36, 200
PRIOR: Style = {"color": RED, "ls": "--", "lw": 1.3}


class Unknown(NamedTuple):
    parameter: Parameter
    element: int
    draws: Array


def _unknowns(fit: Fit) -> Iterator[tuple[str, Unknown]]:
    """Those with a prior of their own, which the members of a class have not."""
    for own in (fit, *([fit.baseline] if fit.baseline else [])):
        for parameter in own.lowered.parameters:
            if not parameter.pool and (own is fit or parameter is not own.lowered.gap):
                for i, key in enumerate(parameter.keys):
                    yield key, Unknown(parameter, i, own.pooled[parameter.symbol][:, i])


def _chosen(asked: Sequence[str] | None, ranked: Sequence[str], most: int) -> Sequence[str]:
    for key in () if asked is None else named(asked):
        choose(key, ranked, "parameter", Origin())
    return ranked[:most] if asked is None else named(asked)


def priors_figure(fit: Fit, asked: Sequence[str] | None) -> Figure:
    unknowns, weak = dict(_unknowns(fit)), fit.unidentified
    ranked = sorted(unknowns, key=lambda key: (unknowns[key].parameter.kind != "sd", key not in weak))
    keys = _chosen(asked, ranked, MOST_PRIORS)
    notes = [
        "Within a panel both densities have one scale, so a vague prior lies flat along the axis.",
        MARKS["*"] * bool(weak & set(keys)),
        among(len(keys), len(ranked), "that come first: SDs, then any not identified") * (asked is None),
    ]
    legend = [("Posterior", {"color": SKY, "lw": 7}), ("Prior", PRIOR)]
    sheet = Sheet(f"Priors and posteriors: {name_of(fit)}", distrust(fit), notes, legend, "Value", "Density")
    for axes, key in zip(sheet.panels([key + " *" * (key in weak) for key in keys]), keys, strict=True):
        parameter, element, draws = unknowns[key]
        prior = prior_draws(parameter.priors[element])
        prior, log = (
            np.sqrt(prior) if parameter.on_variance else prior,
            parameter.positive and parameter.kind != "sd",
        )
        both = [np.log(np.maximum(own, 1e-300)) if log else own for own in (draws, prior)]
        low, high = np.quantile(both[0], [0.002, 0.998])
        margin = 0.25 * (high - low) or 1
        # The bins stop where the prior does, so that none lies across the end of its support.
        low, high = max(low - margin, min(low, both[1][0])), min(high + margin, max(high, both[1][-1]))
        edges = np.linspace(low, high, BINS + 1)
        after, before = (np.histogram(own, edges)[0] / len(own) / (edges[1] - edges[0]) for own in both)
        edges = np.exp(edges) if log else edges
        axes.fill_between(edges, np.r_[after, after[-1]], step="post", color=SKY, lw=0)
        axes.plot((edges[1:] + edges[:-1]) / 2, before, **PRIOR, clip_on=False, zorder=3)
        span(axes, "x", [edges], log)
        axes.set(ylim=(0, None), yticks=[])
    return sheet.figure


def traces_figure(fit: Fit, asked: Sequence[str] | None) -> Figure:
    traces, shortfall = {}, {}
    for own in (*([fit.baseline] if fit.baseline else []), fit):
        for i, key in enumerate([*own.lowered.keys, "residual_deviance"]):
            if own is fit or key.startswith("baseline."):
                traces[key] = own.posterior.draws[..., i], own.posterior.convergence[0][i]
                shortfall[key] = own.posterior.shortfall[i]
    keys = _chosen(asked, sorted(traces, key=lambda key: -shortfall[key]), MOST_TRACES)
    styles = [vary(series(i), marker="", lw=0.6) for i in range(len(fit.posterior.draws))]
    notes = [
        f"The chains should overlap and show no drift. Each is thinned to {STEPS} draws.",
        among(len(keys), len(traces), "that mixed worst") * (asked is None),
    ]
    legend = [(f"Chain {i}", style | {"lw": 1.2}) for i, style in enumerate(styles, 1)]
    sheet = Sheet(f"Traces: {name_of(fit)}", distrust(fit), notes, legend, "Draw, after warm-up")
    titles = [f"{key} (R-hat {traces[key][1]:.3f})" for key in keys]
    for axes, key in zip(sheet.panels(titles, own_y=True), keys, strict=True):
        chains = traces[key][0]
        kept = np.unique(np.linspace(0, chains.shape[1] - 1, STEPS).astype(int))
        for chain, style in zip(chains, styles, strict=False):
            axes.plot(kept + 1, chain[kept], **style)
    return sheet.figure
