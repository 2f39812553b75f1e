"""Posterior summaries of parameters and classes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.ir.problems import error
from mbdsl.plan import Plan
from mbdsl.plan.variables import Draws
from mbdsl.sampling import Posterior

Summary = dict[str, float]
LEVEL = 0.95  # of every interval that is reported
SUMMARY = ("mean", "sd", "median", "lower", "upper")


def level_text(level: float) -> str:
    _, lower, upper = quantile_points(level)
    return f"{100 * (upper - lower):.6g}%"


def quantile_points(level: float) -> list[float]:
    """Of the median, and of the ends of the central interval that holds `level` of the posterior."""
    if isinstance(level, bool) or not (isinstance(level, Real) and 0 < float(level) < 1):
        raise error("the level of an interval is a probability, between 0 and 1", hint="as in level=0.9")
    return [0.5, round((1 - level) / 2, 12), round((1 + level) / 2, 12)]


def summarise(draws: Array, level: float = LEVEL) -> list[Summary]:
    """One summary for each column of (draws, columns). The interval is the central one."""
    ordered = np.sort(np.ascontiguousarray(draws.T), axis=1)
    with np.errstate(all="ignore"):
        # As np.quantile gives them, without its search of rows that are already in order.
        place = np.array(quantile_points(level)) * (len(draws) - 1)
        below, above = ordered[:, np.floor(place).astype(int)], ordered[:, np.ceil(place).astype(int)]
        quantiles = np.where(np.isnan(ordered[:, -1:]), np.nan, below + (above - below) * (place % 1))
        rows = np.column_stack([ordered.mean(axis=1), ordered.std(axis=1, ddof=1), quantiles])
    return [dict(zip(SUMMARY, row, strict=True)) for row in rows.tolist()]


def parameter_summaries(plan: Plan, posterior: Posterior, level: float = LEVEL) -> dict[str, Summary]:
    summaries = summarise(posterior.draws.reshape(posterior.size, -1), level)
    for name, values in posterior.convergence._asdict().items():
        for summary, value in zip(summaries, values.tolist(), strict=True):
            summary[name] = value
    by_key = dict(zip(plan.keys, summaries[:-1], strict=True))
    if plan.course and plan.course.only and (study := plan.baseline_study) is not None:
        # Without a curve, the study of the baseline has none at a time that it did not report.
        for each in plan.treated:
            if not (each.baselines and study in each.baselines.studies):
                by_key.pop(f"{each.key('baseline')}[{plan.trials.studies[study]}]", None)
    return by_key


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
    """The median and its interval, to the decimals that the interval's width supports."""
    return estimate_column([summary], exponentiate)[0]


def estimate_column(summaries: Iterable[Mapping[str, float]], exponentiate: bool = False) -> list[str]:
    """All with one number of decimals: enough for two figures of a typical interval's width, and one of the
    narrowest's. An estimate of quite another size than the rest, such as a slope for each day among log odds
    ratios, keeps its own."""
    rows = [[summary[name] for name in ("median", "lower", "upper")] for summary in summaries]
    if exponentiate:
        rows = [[math.exp(min(value, 700)) for value in values] for values in rows]
    needed = list(map(_decimals, rows))
    usual = sorted(decimals for decimals in needed if decimals is not None) or [2]
    typical = usual[(len(usual) - 1) // 2]
    shared = max(typical, *(decimals - 1 for decimals in usual if decimals <= typical + 3))
    cells = []
    for values, own in zip(rows, needed, strict=True):
        if own is not None:
            texts = [_number(value, own if own > shared + 1 else shared, exponentiate) for value in values]
        else:
            texts = [f"{value:z.3g}" for value in values]
        if values[1] != values[2]:
            cells.append("{} ({}, {})".format(*texts))
        elif math.isclose(round(values[0], shared), values[0]):  # a constant
            cells.append(f"{values[0]:z.{shared}f}")
        else:
            cells.append(f"{values[0]:z.4g}")
    return cells


def interval_column(summaries: Iterable[Mapping[str, float]], exponentiate: bool = False) -> list[str]:
    return [cell.partition(" ")[2] for cell in estimate_column(summaries, exponentiate)]


def _decimals(values: Sequence[float]) -> int | None:
    """None if the estimate is too large or too small to be written out."""
    (median, lower, upper), size = values, max(map(abs, values))
    width = upper - lower
    if not (0 < width < math.inf and 1e-4 < size < 1e6):
        return None
    if lower > 0 and width > 10 * median:
        width = 10 * median  # A long upper tail must not round the median away.
    return min(max(0 if width > 1000 else 2, 1 - math.floor(math.log10(width))), 12)


def _number(value: float, decimals: int, is_ratio: bool) -> str:
    if is_ratio and not round(value, decimals):
        return f"<{10**-decimals:.{decimals}f}"
    return f"{value:z.{decimals}f}"
