"""New outcomes on a model's own design."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from mbdsl.analysis.arms import drawn_contrasts
from mbdsl.compiler.evidence import Evidence, cutoffs
from mbdsl.compiler.lower import Lowered
from mbdsl.compiler.sharing import Draws
from mbdsl.data.observations import Observations


def with_every_cutoff(lowered: Lowered) -> Lowered:
    """Simulated patients can reach the cut-offs that an ordinal arm reported and no real patient came
    near."""
    points = lowered.network.observations
    if not points.unreached:
        return lowered
    arm, cut = np.transpose(points.unreached)
    place = np.searchsorted(points.arm, arm, side="right")
    new = {"events": 0, "n": 0, "total": points.values["total"][place - 1], "cut": cut, "later": 1}
    values = {role: np.insert(own, place, new[role]) for role, own in points.values.items()}
    network = replace(
        lowered.network, observations=Observations(np.insert(points.arm, place, arm), values, points.cutoffs)
    )
    return replace(lowered, network=network, evidence=Evidence(network, lowered.evidence.likelihood))


def redrawn(lowered: Lowered, truth: Draws, rng: np.random.Generator, studies: Collection[int]) -> Lowered:
    """The model with simulated outcomes in some studies. It keeps its resolved priors."""
    network, likelihood, points = lowered.network, lowered.evidence.likelihood, lowered.network.observations
    mu = np.pad(truth.get("mu", np.zeros((1, 0))), ((0, 0), (0, len(network.contrasts))))[:, network.study]
    delta, chosen = drawn_contrasts(lowered, truth, mu, rng)[0], np.isin(network.study, list(studies))
    if likelihood:
        values = dict(points.values)
        fitted = likelihood.fitted(
            values, (mu[0] + delta)[points.arm], cutoffs(truth.get("gap", mu[:, :0]))[0]
        )
        # Those who reach one ordinal cut-off are at risk of the next, so each is drawn in its turn.
        turn = np.arange(len(points.arm)) - np.searchsorted(points.arm, points.arm)
        for now in (chosen[points.arm] & (turn == i) for i in range(turn.max() + 1)):
            if "later" in values:
                values["n"] = np.where(now & (turn > 0), np.roll(values["events"], 1), values["n"])
            drawn = likelihood.family.replicate(values, fitted, rng)
            values |= {role: np.where(now, new, values[role]) for role, new in drawn.items()}
        points = replace(points, values=values)
    contrasts = tuple(
        replace(
            study,
            estimates=rng.multivariate_normal(delta[study.arms[1:]], study.covariance, method="cholesky"),
        )
        if chosen[study.arms[0]]
        else study
        for study in network.contrasts
    )
    network = replace(network, observations=points, contrasts=contrasts)
    return replace(lowered, network=network, evidence=Evidence(network, likelihood))
