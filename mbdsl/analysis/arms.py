"""The trials' arms: what the model expects of each, and what its own data say."""

import numpy as np

from mbdsl.compiler.lower import Lowered
from mbdsl.compiler.pilot import derivatives
from mbdsl.compiler.sharing import Draws
from mbdsl.data.arithmetic import Array

NEWTON_STEPS = 4


def arm_means(
    lowered: Lowered, draws: Draws, arms: Array, mu: Array | None = None, noise: Array | float = 0
) -> Array:
    """(draws, arms): the mean effect of each arm against the baseline arm of its study.

    `mu` is that baseline arm's value, for each arm. Without it, baseline risk is taken at its crude value.
    Where it has to be solved for, `noise` is the baseline arm's random effect against the reference.
    """
    network = lowered.network
    both = np.array([arms, network.baseline[network.study[arms]]])
    effect, study = np.pad(draws["d"], ((0, 0), (1, 0)))[:, lowered.effects.node[both]], network.study[arms]
    for modifier in sorted(lowered.modifiers, key=lambda modifier: modifier.latent):
        slope, x = modifier.slope.values(draws)[:, modifier.index[both]], modifier.x[study]
        if modifier.covariate and modifier.latent and mu is not None:
            x = mu - modifier.covariate.centre
            x = (
                (x - effect[:, 1] - noise) / (1 + slope[:, 1])
                if lowered.consistent
                else x * network.has_reference[study]
            )
        effect = effect + slope * np.atleast_2d(x)[:, None]
    return np.asarray(effect[:, 0] - effect[:, 1])


def drawn_contrasts(lowered: Lowered, draws: Draws, mu: Array, rng: np.random.Generator) -> Array:
    """(draws, arms): each arm against its baseline arm, with new random effects. `mu` is by arm."""
    network = lowered.network
    arms, first = np.arange(len(network.study)), network.baseline[network.study]
    u = rng.standard_normal((2, *mu.shape)) * draws.get("tau", np.zeros(1))
    if lowered.heterogeneity == "uncorrelated":
        return np.asarray(arm_means(lowered, draws, arms, mu) + u[0] * (first != arms))
    own, reference = u / np.sqrt(2)
    noise = (own - reference)[:, first] * ~network.has_reference[network.study]
    return np.asarray(arm_means(lowered, draws, arms, mu, noise) + own - own[:, first])


def own_results(lowered: Lowered, draws: Draws, pairs: Array) -> tuple[Array, Array]:
    """For pairs of arms, the second against the first from their study's data alone, and its SE.

    These are the usual maximum likelihood estimates, with 0.5 added to the cells of an arm that has none.
    """
    evidence, network = lowered.evidence, lowered.network
    eta, gap = evidence.crude, np.median(draws.get("gap", np.zeros((1, 0))), axis=0)
    for _ in range(NEWTON_STEPS):
        slope, information = derivatives(lowered, eta, gap)
        eta = eta + np.logical_and(*evidence.bounded) * np.clip(
            slope / np.maximum(information, 1e-300), -lowered.scale, lowered.scale
        )
    own = 1 / np.maximum(derivatives(lowered, eta, gap)[1], 1e-300)
    variance = own[pairs].sum(axis=1)
    for i in np.flatnonzero(network.study[pairs[:, 0]] >= network.arm_studies):
        study = network.contrasts[network.study[pairs[i, 0]] - network.arm_studies]
        signs = (study.arms[1:] == pairs[i, 1]) * 1.0 - (study.arms[1:] == pairs[i, 0])
        variance[i] = signs @ study.covariance @ signs
    return np.diff(eta[pairs])[:, 0], np.sqrt(variance)
