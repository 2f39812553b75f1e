"""Residual deviance, and DIC with the plug-in pD (Spiegelhalter et al. 2002; NICE DSU TSD 2)."""

from typing import NamedTuple

import numpy as np

from mbdsl.plan import Plan
from mbdsl.plan.evidence import deviance, plugged_in, split_rows
from mbdsl.plan.variables import Draws
from mbdsl.sampling import Posterior

QUANTILES = 200  # of rho, which stand for its draws
OUTLYING = 3  # a point's part of DIC: the outermost parabola of the leverage plot in TSD 2


class Goodness(NamedTuple):
    points: int
    residual_deviance: float
    pd: float
    dic: float
    dic_mcse: float


class PointDeviance(NamedTuple):
    study: str
    label: str
    deviance: float
    leverage: float  # its part of pD
    residual: float  # the root of its deviance, negative if the model expects more than was seen
    outlying: bool
    used: bool  # False in a trial that the fit leaves out


def _mean_variables(plan: Plan, posterior: Posterior) -> Draws:
    """As one draw. The plug-in deviance takes the posterior mean of an estimated rho, and of the variables
    that act on each patient."""
    draws = plan.by_symbol(posterior.draws)
    symbols = [block.serial.symbol for block in plan.blocks if block.serial]
    symbols += [symbol for block in plan.blocks if block.units for symbol in block.symbols]
    return {symbol: draws[symbol].mean(axis=(0, 1))[None] for symbol in symbols if symbol}


def log_determinant(plan: Plan, draws: Draws) -> float:
    """The posterior mean of the log determinants of the correlations over time. The deviance leaves those
    out, so they are added before models with different correlations are compared."""
    total = 0.0
    for block in plan.blocks:
        if serial := block.serial:
            points = (np.arange(QUANTILES) + 0.5) / QUANTILES
            rho = {serial.symbol: np.quantile(draws[serial.symbol], points)} if serial.symbol else {}
            logs = serial.whitened(np.zeros((len(block.arm), QUANTILES)), rho)[1]
            total += float(plan.row_weights(block) @ logs.mean(axis=1))
    return total


def goodness(plan: Plan, posterior: Posterior) -> Goodness:
    # The Monte Carlo error comes from a jackknife over runs of successive draws. That allows for
    # autocorrelation, and for the error in the plug-in deviance. Row 0 leaves out no run.
    sums = posterior.sums.sum(axis=0) - np.pad(posterior.sums, ((1, 0), (0, 0)))
    means = sums[:, 1:] / sums[:, :1]
    variables = _mean_variables(plan, posterior)
    pd = means[:, 0] - deviance(plan, plugged_in(plan, means[:, 1:], variables), variables).sum(axis=1)
    dic = means[:, 0] + pd
    sizes, rest = posterior.sums[:, 0], sums[1:, 0]
    variance = ((rest * (dic[1:] - dic[0])) ** 2 / sizes).sum() / (len(sizes) - 1) / posterior.size
    points = sum(point.used for point in plan.points)
    if plan.has_patients:  # Each patient is a point.
        points += round((plan.blocks[0].inputs["n"] - 1)[~plan.omitted_arms[plan.blocks[0].arm]].sum())
    return Goodness(points, float(means[0, 0]), float(pd[0]), float(dic[0]), float(variance**0.5))


def point_deviances(plan: Plan, posterior: Posterior) -> list[PointDeviance]:
    means = posterior.row_deviance / posterior.size
    fitted, rho = posterior.sums[:, 2:].sum(axis=0) / posterior.size, _mean_variables(plan, posterior)
    (fitted,) = plugged_in(plan, fitted[None], rho)
    leverage = means - deviance(plan, fitted, rho)
    sign = np.sign(np.concatenate([block.residuals(part, rho) for block, part in split_rows(plan, fitted)]))
    residual = sign * np.sqrt(np.maximum(means, 0)) + 0.0
    points = []
    for study, label, row, used in plan.points:
        mean, part = float(means[row]), float(leverage[row])
        point = PointDeviance(study, label, mean, part, float(residual[row]), mean + part > OUTLYING, used)
        if plan.has_patients and row < len(plan.blocks[0].arm):  # An arm's deviance has no ideal size.
            point = point._replace(residual=np.nan, outlying=False)
        points.append(point)
    return points
