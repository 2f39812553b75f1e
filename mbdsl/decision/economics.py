"""Incremental analysis and net benefit. Costs and benefits are (draws, options)."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array

BATCHES = 40


def batches(size: int) -> Array:
    """Where each batch of successive draws starts."""
    return np.arange(BATCHES) * size // BATCHES


def batch_means(values: Array) -> Array:
    """Along the first axis."""
    starts = batches(len(values))
    return np.asarray(
        (np.add.reduceat(values - values[0], starts).T / np.diff(starts, append=len(values))).T + values[0]
    )


def monte_carlo_error(values: Array) -> float:
    """Of the mean, by batch means, which allow for autocorrelation and for posterior draws used twice."""
    return float(batch_means(values - values[0]).std(ddof=1) / np.sqrt(BATCHES))


def margin(difference: Array) -> float:
    """Its mean, in Monte Carlo errors. An exact tie is as certain as can be."""
    mean, error = float(difference.mean()), monte_carlo_error(difference)
    return mean / error if error > 1e-13 else np.inf if mean > -1e-13 else -np.inf


def _levelled(means: Array) -> Array:
    """Make equal the values that only rounding tells apart."""
    close = np.isclose(means[:, None], means, rtol=1e-11, atol=0)
    return np.asarray(means[close.argmax(axis=1)])


class Step(NamedTuple):
    """An option's place in the incremental analysis."""

    status: str  # frontier, dominated or extendedly_dominated
    versus: int | None = None  # the option before it on the frontier, or one that dominates it
    icer: float | None = None
    icer_mcse: float | None = None


def incremental(costs: Array, benefits: Array) -> list[Step]:
    cost, benefit = (_levelled(values.mean(axis=0)) for values in (costs, benefits))
    twin = ((cost[:, None] == cost) & (benefit[:, None] == benefit)).argmax(axis=1)

    def icer(low: int, high: int) -> float:
        return float((cost[high] - cost[low]) / (benefit[high] - benefit[low]))

    steps: dict[int, Step] = {}
    frontier: list[int] = []
    for i in sorted(set(twin.tolist()), key=lambda i: (cost[i], -benefit[i])):
        if frontier and benefit[i] <= benefit[frontier[-1]]:
            steps[i] = Step("dominated", frontier[-1])
            continue
        while len(frontier) > 1 and icer(*frontier[-2:]) > icer(frontier[-1], i) * (1 + 1e-9):
            steps[frontier.pop()] = Step("extendedly_dominated")
        frontier.append(i)
    steps[frontier[0]] = Step("frontier")
    for low, high in pairwise(frontier):
        # The delta method: the ICER is where the mean incremental net benefit is 0.
        net = costs[:, high] - costs[:, low] - icer(low, high) * (benefits[:, high] - benefits[:, low])
        steps[high] = Step(
            "frontier", low, icer(low, high), monte_carlo_error(net) / float(benefit[high] - benefit[low])
        )
    return [steps[i] for i in twin.tolist()]


class Choice(NamedTuple):
    """What is best at one threshold."""

    threshold: float
    optimal: int  # has the greatest expected net benefit
    p_optimal: Array
    evpi: float
    evpi_mcse: float


def choose_at(threshold: float, costs: Array, benefits: Array) -> Choice:
    net = np.ascontiguousarray((threshold * benefits - costs).T)
    optimal, best = int(_levelled(net.mean(axis=1)).argmax()), net.max(axis=0)
    winners = net >= best - 1e-11 * np.abs(best)  # Those that tie share the draw.
    loss = best - net[optimal]
    p_optimal = winners @ (1 / winners.sum(axis=0)) / len(best)
    return Choice(threshold, optimal, p_optimal, float(loss.mean()), monte_carlo_error(loss))
