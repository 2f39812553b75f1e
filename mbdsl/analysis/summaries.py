"""Posterior summaries of parameters and classes."""

import math
from collections.abc import Mapping

import numpy as np

from mbdsl.compiler.lower import Lowered
from mbdsl.data.arithmetic import Array
from mbdsl.sampling import Posterior

Summary = dict[str, float]
SUMMARY = ("mean", "sd", "median", "lower", "upper")


def summarise(draws: Array) -> list[Summary]:
    """One summary for each column of (draws, columns). The interval is the central 95%."""
    ordered = np.sort(np.ascontiguousarray(draws.T), axis=1)
    with np.errstate(all="ignore"):
        # As np.quantile gives them, without its search of rows that are already in order.
        place = np.array([0.5, 0.025, 0.975]) * (len(draws) - 1)
        below, above = ordered[:, np.floor(place).astype(int)], ordered[:, np.ceil(place).astype(int)]
        quantiles = np.where(np.isnan(ordered[:, -1:]), np.nan, below + (above - below) * (place % 1))
        rows = np.column_stack([ordered.mean(axis=1), ordered.std(axis=1, ddof=1), quantiles])
    return [dict(zip(SUMMARY, row, strict=True)) for row in rows.tolist()]


def pooled_draws(lowered: Lowered, posterior: Posterior) -> dict[str, Array]:
    """Each reported parameter as (draws, elements), the chains run together."""
    return lowered.by_name(posterior.draws.reshape(posterior.size, -1)[:, :-1])


def parameter_summaries(lowered: Lowered, posterior: Posterior) -> dict[str, Summary]:
    summaries = summarise(posterior.draws.reshape(posterior.size, -1))
    for name, values in posterior.convergence._asdict().items():
        for summary, value in zip(summaries, values.tolist(), strict=True):
            summary[name] = value
    return dict(zip(lowered.keys, summaries[:-1], strict=True))


def class_summaries(lowered: Lowered, posterior: Posterior) -> dict[str, dict[str, Summary]]:
    """Class means and SDs. For a positive parameter both are exponentiated: its median, and a factor."""
    draws, found = pooled_draws(lowered, posterior), {}
    for parameter in lowered.parameters:
        if parameter.pool:
            values = np.hstack([draws[p.symbol] for p in parameter.pool])
            with np.errstate(over="ignore"):
                *means, sd = summarise(np.exp(values) if parameter.positive else values)
            for key, mean in zip(parameter.pool[0].keys, means, strict=True):
                name = parameter.name + key.removeprefix(parameter.pool[0].name)
                found[name] = {"mean": mean, "sd_factor" if parameter.positive else "sd": sd}
    return found


def estimate(summary: Mapping[str, float], exponentiate: bool = False) -> str:
    """The median and its 95% interval, to the decimals that the interval's width supports."""
    values = [summary[name] for name in ("median", "lower", "upper")]
    if exponentiate:
        values = [math.exp(min(value, 700)) for value in values]
    width, size = values[2] - values[1], max(map(abs, values))
    if not width:
        return f"{values[0]:.4g}"
    if not (0 < width < math.inf and 1e-4 < size < 1e6) or 0 < values[1] < 1e-3 * width > 0.01:
        return "{:.3g} ({:.3g}, {:.3g})".format(*values)
    decimals = max(0 if width > 1000 else 2, 1 - math.floor(math.log10(width)))
    return "{} ({}, {})".format(*(f"{value:z.{decimals}f}" for value in values))
