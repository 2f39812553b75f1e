"""Residual deviance, and DIC with the plug-in pD (Spiegelhalter et al. 2002; NICE DSU TSD 2)."""

from typing import NamedTuple

import numpy as np

from mbdsl.plan import Plan
from mbdsl.plan.evidence import deviance, split_rows
from mbdsl.sampling import Posterior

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


def goodness(plan: Plan, posterior: Posterior) -> Goodness:
    # The Monte Carlo error comes from a jackknife over runs of successive draws. That allows for
    # autocorrelation, and for the error in the plug-in deviance. Row 0 leaves out no run.
    sums = posterior.sums.sum(axis=0) - np.pad(posterior.sums, ((1, 0), (0, 0)))
    means = sums[:, 1:] / sums[:, :1]
    pd = means[:, 0] - deviance(plan, means[:, 1:]).sum(axis=1)
    dic = means[:, 0] + pd
    sizes, rest = posterior.sums[:, 0], sums[1:, 0]
    variance = ((rest * (dic[1:] - dic[0])) ** 2 / sizes).sum() / (len(sizes) - 1) / posterior.size
    points = sum(point.used for point in plan.points)
    return Goodness(points, float(means[0, 0]), float(pd[0]), float(dic[0]), float(variance**0.5))


def point_deviances(plan: Plan, posterior: Posterior) -> list[PointDeviance]:
    means = posterior.row_deviance / posterior.size
    fitted = posterior.sums[:, 2:].sum(axis=0) / posterior.size
    leverage = means - deviance(plan, fitted)
    sign = np.sign(np.concatenate([block.residuals(part) for block, part in split_rows(plan, fitted)]))
    residual = sign * np.sqrt(np.maximum(means, 0)) + 0.0
    points = []
    for study, label, row, used in plan.points:
        mean, part = float(means[row]), float(leverage[row])
        points.append(
            PointDeviance(study, label, mean, part, float(residual[row]), mean + part > OUTLYING, used)
        )
    return points
