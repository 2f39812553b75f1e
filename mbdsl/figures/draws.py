"""The draws themselves: against their priors, and chain by chain."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from mbdsl.analysis import Fitted
from mbdsl.analysis.estimates import named
from mbdsl.analysis.labelled import DEVIANCE
from mbdsl.data.arithmetic import Array
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import RED, SKY, Style, series, vary
from mbdsl.figures.ticks import span
from mbdsl.figures.wording import MARKS, among, distrust, subject, with_marks
from mbdsl.ir.problems import Origin, choose
from mbdsl.plan.priors import prior_draws
from mbdsl.plan.variables import Variable

MOST_PRIORS, MOST_TRACES = 9, 4
BINS, STEPS = 36, 200
PRIOR: Style = {"color": RED, "ls": "--", "lw": 1.3}


class Unknown(NamedTuple):
    variable: Variable
    element: int
    draws: Array


class Trace(NamedTuple):
    chains: Array  # (chains, draws)
    rhat: float
    shortfall: float


def _parameters(fit: Fitted) -> Iterator[tuple[Fitted, Variable]]:
    """The fit's, then those that only its pooled baseline has. Each comes with the fit that sampled it."""
    yield from ((fit, variable) for variable in fit.plan.parameters)
    if pooled := fit.baseline:
        yield from ((pooled, v) for v in pooled.plan.parameters if v.symbol not in fit.plan.variable)


def _unknowns(fit: Fitted) -> dict[str, Unknown]:
    """Those with a fixed prior. That of a member of a class depends on other parameters."""
    return {
        key: Unknown(variable, element, sampled.draws[variable.symbol][:, element])
        for sampled, variable in _parameters(fit)
        for element, key in enumerate(variable.keys)
        if not variable.priors[element].parents
    }


def _chosen(asked: Sequence[str] | None, ranked: Sequence[str], most: int) -> Sequence[str]:
    if asked is None:
        return ranked[:most]
    keys = named(asked)
    for key in keys:
        choose(key, ranked, "parameter", Origin())
    return keys


def priors_figure(fit: Fitted, asked: Sequence[str] | None) -> Figure:
    unknowns, unidentified = _unknowns(fit), fit.unidentified
    ranked = sorted(unknowns, key=lambda key: (unknowns[key].variable.role != "sd", key not in unidentified))
    keys = _chosen(asked, ranked, MOST_PRIORS)
    notes = [
        "A posterior that follows its prior, or is cut off by it, owes much to that prior.",
        "Within a panel both densities have one scale, so a vague prior lies flat along the axis.",
    ]
    if unidentified & set(keys):
        notes.append(MARKS["*"])
    if asked is None:
        notes.append(among(len(keys), len(ranked), "that come first: SDs, then any not identified"))
    legend = [("Posterior", {"color": SKY, "lw": 7}), ("Prior", PRIOR)]
    sheet = Sheet(f"Priors and posteriors: {subject(fit)}", distrust(fit), notes, legend, "Value", "Density")
    panels = sheet.panels([with_marks(key, key in unidentified) for key in keys])
    for axes, key in zip(panels, keys, strict=True):
        variable, element, posterior = unknowns[key]
        prior = prior_draws(variable.priors[element])
        if variable.on_variance:
            prior = np.sqrt(prior)
        on_log_scale = variable.positive and variable.role != "sd"
        if on_log_scale:
            posterior, prior = (np.log(np.maximum(draws, 1e-300)) for draws in (posterior, prior))
        low, high = np.quantile(posterior, [0.002, 0.998])
        margin = 0.25 * (high - low) or 1
        # The bins stop where the prior does, so that none lies across the end of its support.
        low, high = max(low - margin, min(low, prior[0])), min(high + margin, max(high, prior[-1]))
        edges = np.linspace(low, high, BINS + 1)
        after, before = (
            np.histogram(draws, edges)[0] / len(draws) / (edges[1] - edges[0]) for draws in (posterior, prior)
        )
        if on_log_scale:
            edges = np.exp(edges)
        axes.fill_between(edges, np.r_[after, after[-1]], step="post", color=SKY, lw=0)
        axes.plot((edges[1:] + edges[:-1]) / 2, before, **PRIOR, clip_on=False, zorder=3)
        span(axes, "x", [edges], on_log_scale)
        axes.set(ylim=(0, None), yticks=[])
    return sheet.figure


def _traces(fit: Fitted) -> dict[str, Trace]:
    posterior = fit.posterior
    columns = map(Trace, np.moveaxis(posterior.draws, 2, 0), posterior.convergence.rhat, posterior.shortfall)
    traces = dict(zip([*fit.plan.keys, DEVIANCE], columns, strict=True))
    if pooled := fit.baseline:
        traces = _traces(pooled) | traces
    return traces


def traces_figure(fit: Fitted, asked: Sequence[str] | None) -> Figure:
    traces = _traces(fit)
    keys = _chosen(asked, sorted(traces, key=lambda key: -traces[key].shortfall), MOST_TRACES)
    styles = [vary(series(i), marker="", lw=0.6) for i in range(len(fit.posterior.draws))]
    notes = [f"The chains should overlap and show no drift. Each is thinned to {STEPS} draws."]
    if asked is None:
        notes.append(among(len(keys), len(traces), "that mixed worst"))
    legend = [(f"Chain {i}", style | {"lw": 1.2}) for i, style in enumerate(styles, 1)]
    sheet = Sheet(f"Traces: {subject(fit)}", distrust(fit), notes, legend, "Draw, after warm-up")
    titles = [f"{key} (R-hat {traces[key].rhat:.3f})" for key in keys]
    for axes, key in zip(sheet.panels(titles, separate_y=True), keys, strict=True):
        chains = traces[key].chains
        kept = np.unique(np.linspace(0, chains.shape[1] - 1, STEPS).astype(int))
        for chain, style in zip(chains, styles, strict=False):
            axes.plot(kept + 1, chain[kept], **style)
    return sheet.figure
