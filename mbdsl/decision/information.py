"""The expected value of partial perfect information, by regression (Strong et al. 2014, Med Decis Making
34:311).

Each draw is given the option that a regression fitted to other draws prefers, and scores that option's own
net benefit. So overfitting cannot inflate the value, which never exceeds the EVPI.
"""

from itertools import combinations

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.decision.economics import Choice, monte_carlo_error

FOLDS = 4  # one for each chain
MOST_CROSSED = 8
MOST_CELLS = 5_000_000  # of a design matrix; past this, the fit uses some of the draws


def _design(source: Array, rows: slice) -> Array:
    """A linear spline in each column and, if there are few, their products."""
    z = (source - source.mean(axis=0)) / source.std(axis=0)
    count = max(2, min(round(len(z) ** (1 / 3) / z.shape[1]), 30))
    # The outer knots lie close to the ends, since a decision often turns in a tail.
    shares = (1 - np.cos(np.linspace(0, np.pi, count + 2)[1:-1])) / 2
    knots, z = np.quantile(z[:: max(1, len(z) // 5000)], shares, axis=0), z[rows]
    products = [a * b for a, b in combinations(z.T, 2)] if z.shape[1] <= MOST_CROSSED else []
    return np.column_stack(
        [np.ones(len(z)), z, np.maximum(z[:, None] - knots, 0).reshape(len(z), -1), *products]
    )


def partial_values(
    source: Array, costs: Array, benefits: Array, choices: list[Choice]
) -> list[tuple[float, float]]:
    """The EVPPI of `source`, which is (draws, columns), and its Monte Carlo error, at each threshold."""
    source = source[:, np.ptp(source, axis=0) > 1e-12 * np.abs(source).max(axis=0)]
    if not source.size:
        return [(0.0, 0.0)] * len(choices)
    rows = slice(None, None, 1 + len(source) * (30 + 3 * source.shape[1]) // MOST_CELLS)
    costs, benefits = costs[rows], benefits[rows]
    outcomes = np.hstack([costs - costs[:, :1], benefits - benefits[:, :1]])
    folds = [np.array_split(part, FOLDS) for part in (_design(source, rows), outcomes)]
    grams, moments = (np.array([x.T @ y for x, y in zip(folds[0], part, strict=True)]) for part in folds)
    fitted = [
        x @ np.linalg.lstsq(grams.sum(axis=0) - gram, moments.sum(axis=0) - moment, rcond=1e-12)[0]
        for x, gram, moment in zip(folds[0], grams, moments, strict=True)
    ]
    cost, benefit = np.hsplit(np.vstack(fitted), 2)
    found = []
    for choice in choices:
        net, informed = (
            choice.threshold * benefits - costs,
            (choice.threshold * benefit - cost).argmax(axis=1),
        )
        gain = net[np.arange(len(net)), informed] - net[:, choice.optimal]
        found.append((float(np.clip(gain.mean(), 0, choice.evpi)), monte_carlo_error(gain)))
    return found
