"""The log density of a study's other arms given its baseline arm, with its own effects integrated out.

By arm, eta = level + mean effect + sd * u. Given the level the arms are independent, so the integral is one
over the level of a product of integrals over each u. Both are centred where the sampler's coordinates are.
"""

import math
from collections.abc import Mapping

import numpy as np

from mbdsl.analysis import Fit
from mbdsl.analysis.arms import arm_means
from mbdsl.analysis.estimates import stretched
from mbdsl.compiler.distributions import as_normal, log_density
from mbdsl.compiler.evidence import cutoffs
from mbdsl.compiler.lower import Lowered
from mbdsl.compiler.sharing import Draws
from mbdsl.data.arithmetic import Array

MOST_DRAWS = 2000
LEVEL_NODES, WIDE_NODES, ARM_NODES = 15, 61, 7


def log_sum_exp(values: Array, axis: int = 0) -> Array:
    top = np.maximum(values.max(axis=axis, keepdims=True), -1e300)
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis))


def thinned(fit: Fit) -> Draws:
    size = min(fit.posterior.size, max(MOST_DRAWS, 2 * fit.model.ess))
    return {name: stretched(values, size) for name, values in fit.pooled.items()}


def held_out_score(fit: Fit, study: int, working: Mapping[str, Array]) -> float:
    """From a fit that left the study out."""
    whole, baseline = log_densities(fit.lowered, thinned(fit), study, working)
    return float(log_sum_exp(whole) - log_sum_exp(baseline))


def log_densities(
    lowered: Lowered, draws: Draws, study: int, working: Mapping[str, Array]
) -> tuple[Array, Array]:
    """In each draw, of all the study's data, and of its baseline arm's alone."""
    network = lowered.network
    arms = np.flatnonzero(network.study == study)
    tau = draws.get("tau", np.zeros((len(draws["d"]), 1)))
    sd = tau * (
        np.arange(len(arms)) > 0 if lowered.heterogeneity == "uncorrelated" else np.full(len(arms), 0.5**0.5)
    )
    if study < network.arm_studies:
        return _Study(lowered, draws, arms, sd, working).log_densities()
    own, variance = network.contrasts[study - network.arm_studies], sd[:, :, None] ** 2
    covariance = own.covariance + variance[:, :1] + variance[:, 1:] * np.eye(len(own.estimates))
    residual = own.estimates - arm_means(lowered, draws, arms[1:])
    distance = (residual * np.linalg.solve(covariance, residual[..., None])[..., 0]).sum(axis=1)
    return -(distance + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2, np.zeros(len(tau))


def _stretched_grid(count: int, scale: Array | float, reach: Array | float) -> tuple[Array, Array]:
    """Nodes that are dense near 0 and sparse far out, with their log weights, each (nodes, draws or 1)."""
    end = np.arcsinh(np.atleast_1d(reach / scale))
    t = np.linspace(-1, 1, count)[:, None] * end
    return scale * np.sinh(t), np.log(scale * np.cosh(t) * 2 * end / (count - 1))


class _Study:
    def __init__(
        self, lowered: Lowered, draws: Draws, arms: Array, sd: Array, working: Mapping[str, Array]
    ) -> None:
        assert lowered.mu
        self.lowered, self.draws, self.arms, self.sd = lowered, draws, arms, sd
        self.prior = lowered.mu.priors[lowered.network.study[arms[0]]]
        self.gap = draws.get("gap", sd[:, :0])
        self.y = working["y"][arms] + (self.gap @ working["y_slope"][arms].T if lowered.gap else 0)
        self.y, self.v = np.broadcast_to(self.y, sd.shape), working["v"][arms]
        self.bounded = np.array(lowered.evidence.bounded)[:, arms]

    def log_likelihood(self, k: int, eta: Array) -> Array:
        """Of arm k, at eta shaped (..., draws). The prior on mu goes with the baseline arm."""
        points, likelihood = self.lowered.network.observations, self.lowered.evidence.likelihood
        assert likelihood
        data = {role: values[points.arm == self.arms[k]] for role, values in points.values.items()}
        cutoff = cutoffs(self.gap if eta.shape[-1] > 1 else self.gap[:1])
        deviance = likelihood.deviance(data, likelihood.fitted(data, eta[..., None], cutoff))
        found = likelihood.family.saturated(data).sum() - deviance.sum(axis=-1) / 2
        return np.asarray(found + log_density(self.prior, eta) if k == 0 else found)

    def nodes(self, k: int, centre: Array) -> tuple[Array, Array]:
        """Gauss-Hermite nodes for arm k's eta around `centre`, and each one's term of the integral."""
        sd, v = self.sd[:, k], self.v[k]
        count = 1 if not sd.any() else ARM_NODES if self.bounded[:, k].all() else 3 * ARM_NODES
        z, weight = (x.reshape(-1, *[1] * centre.ndim) for x in np.polynomial.hermite_e.hermegauss(count))
        spread = np.sqrt(v / (v + sd**2))
        u = sd * (self.y[:, k] - centre) / (v + sd**2) + spread * z
        eta = centre + sd * u
        return eta, np.log(weight * spread / math.sqrt(2 * math.pi)) + (
            z**2 - u**2
        ) / 2 + self.log_likelihood(k, eta)

    def grid(self, count: int, centre: Array, spread: Array | float) -> tuple[Array, Array]:
        """For the level that the first `count` arms inform. Without events it spreads over half of its
        prior."""
        mean, sd = as_normal(self.prior)
        if self.bounded[:, :count].all() and self.prior.support[0] == -np.inf:
            nodes, log_weights = _stretched_grid(LEVEL_NODES, 4 * spread, 6.5 * spread)
        elif self.bounded[:, :count].any(axis=1).all():
            nodes, log_weights = _stretched_grid(WIDE_NODES, spread, 30 * spread)
        else:
            centre = self.lowered.evidence.crude[self.arms[:1]]
            nodes, log_weights = _stretched_grid(2 * WIDE_NODES, min(sd, 1.0), 8 * sd + abs(mean - centre))
        return centre + nodes, log_weights

    def log_densities(self) -> tuple[Array, Array]:
        lowered, draws, arms = self.lowered, self.draws, self.arms
        means, weight = arm_means(lowered, draws, arms, self.y[:, :1]), 1 / (self.v + self.sd**2)
        total = weight.sum(axis=1)
        levels, log_weights = self.grid(
            len(arms), (weight * (self.y - means)).sum(axis=1) / total, total**-0.5
        )
        levels = np.broadcast_to(levels, (len(levels), len(total)))
        mu, terms = self.nodes(0, levels)
        if any(modifier.latent for modifier in lowered.modifiers):
            # Baseline risk makes the other arms' means depend on each node of the baseline arm.
            each = [arm_means(lowered, draws, arms, value[:, None]) for value in mu.reshape(-1, len(total))]
            means = np.reshape(each, (*mu.shape, -1))
        others = sum(log_sum_exp(self.nodes(k, levels + means[..., k])[1]) for k in range(1, len(arms)))
        whole = log_sum_exp(log_sum_exp(terms + others) + log_weights)

        # Only the gaps of an ordinal outcome make the baseline arm's own density depend on the draw.
        nodes, log_weights = self.grid(1, self.y[: None if lowered.gap else 1, 0], self.v[0] ** 0.5)
        return whole, np.broadcast_to(log_sum_exp(self.log_likelihood(0, nodes) + log_weights), whole.shape)
