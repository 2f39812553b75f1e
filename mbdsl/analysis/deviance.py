"""Residual deviance, and DIC with the plug-in pD (Spiegelhalter et al. 2002; NICE DSU TSD 2)."""

from typing import NamedTuple

import numpy as np

from mbdsl.compiler.lower import Lowered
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


def goodness(lowered: Lowered, posterior: Posterior) -> Goodness:
    # The Monte Carlo error comes from a jackknife over batches of successive draws. That allows for
    # autocorrelation, and for the error in the plug-in deviance. Row 0 leaves out no batch.
    sums = posterior.batches.sum(axis=0) - np.pad(posterior.batches, ((1, 0), (0, 0)))
    means = sums[:, 1:] / sums[:, :1]
    plug_in = lowered.evidence.deviance(means[:, 1:]).sum(axis=1)
    pd = means[:, 0] - plug_in
    dic = means[:, 0] + pd
    sizes, rest = posterior.batches[:, 0], sums[1:, 0]
    variance = ((rest * (dic[1:] - dic[0])) ** 2 / sizes).sum() / (len(sizes) - 1) / posterior.size
    return Goodness(means.shape[1] - 1, float(means[0, 0]), float(pd[0]), float(dic[0]), float(variance**0.5))


def point_deviances(lowered: Lowered, posterior: Posterior) -> list[PointDeviance]:
    means, evidence = posterior.point_deviance / posterior.size, lowered.evidence
    fitted = posterior.batches[:, 2:].sum(axis=0) / posterior.size
    leverage = means - evidence.deviance(fitted[None])[0]
    residual = np.sign(evidence.observed - fitted) * np.sqrt(np.maximum(means, 0))
    columns = (values.tolist() for values in (means, leverage, residual, means + leverage > OUTLYING))
    return [PointDeviance(*point, *own) for point, *own in zip(lowered.network.points, *columns, strict=True)]
