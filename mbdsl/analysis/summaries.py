"""Posterior summaries of parameters and classes."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.variables import Draws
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


def parameter_summaries(plan: Plan, posterior: Posterior) -> dict[str, Summary]:
    summaries = summarise(posterior.draws.reshape(posterior.size, -1))
    for name, values in posterior.convergence._asdict().items():
        for summary, value in zip(summaries, values.tolist(), strict=True):
            summary[name] = value
    return dict(zip(plan.keys, summaries[:-1], strict=True))


def class_summaries(plan: Plan, draws: Draws) -> dict[str, dict[str, Summary]]:
    """Class means and SDs. For a positive parameter both are exponentiated: its median, and a factor."""
    classes = {}
    for variable in plan.parameters:
        if variable.exchangeable:
            values = np.hstack([draws[symbol] for symbol in variable.exchangeable])
            with np.errstate(over="ignore"):
                *means, sd = summarise(np.exp(values) if variable.positive else values)
            keys = replace(plan.variable[variable.exchangeable[0]], name=variable.name).keys
            for key, mean in zip(keys, means, strict=True):
                classes[key] = {"mean": mean, "sd_factor" if variable.positive else "sd": sd}
    return classes


def estimate(summary: Mapping[str, float], exponentiate: bool = False) -> str:
    """The median and its 95% interval, to the decimals that the interval's width supports."""
    values = [summary[name] for name in ("median", "lower", "upper")]
    if exponentiate:
        values = [math.exp(min(value, 700)) for value in values]
    width, size = values[2] - values[1], max(map(abs, values))
    if not width:
        return f"{values[0]:z.4g}"
    if not (0 < width < math.inf and 1e-4 < size < 1e6) or 0 < values[1] < 1e-3 * width > 0.01:
        return "{:.3g} ({:.3g}, {:.3g})".format(*values)
    decimals = max(0 if width > 1000 else 2, 1 - math.floor(math.log10(width)))
    return "{} ({}, {})".format(*(f"{value:z.{decimals}f}" for value in values))
