"""Each study's level and random effects, given the mean effects and tau.

Each arm counts as one normal observation `y` with variance `v`. That only chooses what is proposed: the true
density's departure from it is worked out exactly. Arrays are (arms or studies, draws).
"""

from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.sampling.hierarchy import Hierarchy

LOOSE_SD = 3.0  # on the link scale
SILENT = 1e8  # the variance of an arm that the approximation leaves out
MOST_SKEW = 0.5  # below 1, so that the stretch of a level is one to one
MEAN_HYPERBOLA = 1.355  # of sqrt(1 + z^2) for standard normal z, so that the stretch keeps the mean


class Working(NamedTuple):
    y: Array
    v: Array
    skew: Array  # of each study's level, given all else


class Nodes:
    """Each arm's log likelihood over the range that the posterior gives it.

    A normal observation that is fitted over this range (Opper and Archambeau 2009, Neural Comput 21:786) is
    not shifted by a skewed likelihood, however many studies there are. Three Gauss-Hermite nodes give the
    average height, slope and curvature. The prior on a study's baseline counts as part of its first arm's.
    """

    def __init__(self, model: Hierarchy, eta: Array, variance: Array) -> None:
        self.model, self.eta = model, eta
        self.reach = np.sqrt(3 * np.minimum(variance, (2 * model.plan.level.unit) ** 2))
        self.below, self.at, self.above = self._heights(-1, 0, 1)

    def _heights(self, *steps: float) -> list[Array]:
        eta = np.hstack([self.eta + step * self.reach for step in steps])
        mean, precision = self.model.first_arm_priors
        return np.hsplit(self.model.log_likelihood(eta) - precision * (eta - mean) ** 2 / 2, len(steps))

    def observations(self) -> tuple[Array, Array]:
        curvature = (2 * self.at - self.above - self.below) / self.reach**2
        information = np.maximum(curvature, 1e-6 / self.model.plan.level.unit**2)
        return self.eta + (self.above - self.below) / (2 * self.reach) / information, 1 / information

    def excess(self, y: Array, v: Array) -> Array:
        """The average log likelihood, less that of the normal observations."""
        height = (self.below + 4 * self.at + self.above) / 6
        return np.asarray(height + ((y - self.eta) ** 2 + self.reach**2 / 3) / (2 * v))

    def third_derivative(self) -> Array:
        lower, higher = self._heights(-0.5, 0.5)
        return np.asarray((self.above - self.below - 2 * (higher - lower)) * 4 / self.reach**3)


class Studies:
    """Two arrays z set every arm's predictor: one for the studies' levels, and one for the random effects.
    The log density of a study's z and its data is that of standard normal z, plus `normal`, plus the
    departure."""

    def __init__(self, model: Hierarchy, working: Working, tau: Array, mean_effect: Array) -> None:
        self.model, self.working = model, working
        (y, v, _), study, by_study = working, model.study, model.by_study
        between = model.arm_sds[:, None] ** 2 * tau**2
        weight = 1 / (v + between)
        residual, self.kept = y - mean_effect, v * weight
        self.normal: Array = np.zeros(1)
        if not model.plan.absolute:
            self.total = by_study(weight)
            residual -= (by_study(weight * residual) / self.total)[study]
            self.normal = -np.log(self.total) / 2
        self.normal = self.normal + by_study(np.log(self.kept) - weight * residual**2) / 2
        self.shrinkage, self.own_sd = self.kept * residual, np.sqrt(self.kept * between)

    def moments(self) -> tuple[Array, Array]:
        """The mean and the variance of each arm's predictor, if the observations were normal."""
        variance = self.own_sd**2
        if not self.model.plan.absolute:
            variance = variance + self.kept**2 / self.total[self.model.study]
        return self.working.y - self.shrinkage, variance

    def at(self, z: Array, z_arms: Array | float) -> tuple[Array, Array]:
        """Each arm's predictor, and each study's departure."""
        model, (y, v, skew) = self.model, self.working
        plan, study, by_study = model.plan, model.study, model.by_study
        error, departure = self.shrinkage + self.own_sd * z_arms, np.zeros(1)  # y less eta
        if not plan.absolute:
            # With few events a level has a long tail on one side, so its draws are stretched that way.
            skew, hyperbola = np.clip(skew / 2, -MOST_SKEW, MOST_SKEW), np.sqrt(1 + z**2)
            level = z + skew * (hyperbola - MEAN_HYPERBOLA)
            error -= self.kept * (level / np.sqrt(self.total))[study]
            departure = np.log1p(skew * z / hyperbola) + (z**2 - level**2) / 2
        eta = y - error
        if plan.gives_contrasts.any():
            # Contrasts do not see the level.
            error -= (by_study(error / v) / by_study(1 / v) * plan.gives_contrasts[:, None])[study]
        departure = departure + by_study(model.log_likelihood(eta) + error**2 / (2 * v))
        return eta, departure + model.baseline_log_prior(eta)
