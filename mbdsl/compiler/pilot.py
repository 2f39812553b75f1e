"""The normal approximations that choose the sampler's coordinates. They never change the posterior."""

from collections.abc import Mapping

import numpy as np

from mbdsl.compiler.distributions import as_normal
from mbdsl.compiler.lower import Lowered
from mbdsl.compiler.python import identifier
from mbdsl.data.arithmetic import Array

VAGUE_SD = 4.0


def approximations(lowered: Lowered, eta: Array, draws: Mapping[str, Array]) -> dict[str, Array]:
    """New values for a program's arrays, from a pilot run's draws and its mean linear predictor."""
    tau = {"pilot_tau": np.array(np.median(draws["tau"]))} if lowered.tau else {}
    gap = np.median(draws["gap"], axis=0) if lowered.gap else np.zeros(0)
    found = working_values(lowered, eta, gap) | _class_evidence(lowered, draws) | tau
    for covariate in (modifier.covariate for modifier in lowered.modifiers if modifier.latent):
        assert covariate
        seen = np.isfinite(covariate.values) & ~lowered.omitted_arms[lowered.network.baseline]
        found["risk_guess"] = seen * (eta[lowered.network.baseline] - covariate.centre)
    return found


def is_tuned(name: str) -> bool:
    """Whether an array is one of those."""
    members = name.endswith(("_evidence", "_precision")) and name != "linear_precision"
    return members or name in ("y", "v", "y_slope", "pilot_tau", "risk_guess")


def cliffs(lowered: Lowered) -> dict[str, Array]:
    """Studies with no events (side 1) or nothing else (side -1), where a vague prior on mu meets a cliff."""
    network, evidence = lowered.network, lowered.evidence
    below, above = (np.bincount(network.study, side) > 0 for side in evidence.bounded)
    side, depth = above.astype(float) - below, np.ones(len(below))
    for study in np.flatnonzero(side):
        assert lowered.mu
        prior = lowered.mu.priors[study]
        mean, depth[study] = as_normal(prior)
        vague = depth[study] > max(VAGUE_SD, abs(mean - evidence.crude[network.baseline[study]]))
        side[study] *= vague and prior.support[0] == -np.inf
    return {"cliff_side": side, "cliff_depth": depth, "cliff_edge": evidence.crude} if side.any() else {}


def derivatives(lowered: Lowered, eta: Array, gap: Array) -> tuple[Array, Array]:
    """The slope of each arm's log likelihood, and its information."""
    evidence, points, step = lowered.evidence, lowered.network.observations, 1e-3 * lowered.scale
    below, at, above = (evidence.arm_deviance(eta + shift, gap) / -2 for shift in (-step, 0, step))
    information = (2 * at - above - below) / step**2
    if evidence.likelihood and "mean" in points.values:
        # Far below an observed mean the log link's curvature has the wrong sign, so take the expected one.
        low, high = (
            evidence.likelihood.fitted(points.values, eta[points.arm] + h, gap) for h in (-step, step)
        )
        information = evidence.by_arm(((high - low) / (2 * step * points.values["se"])) ** 2)
    return (above - below) / (2 * step), information


def working_values(lowered: Lowered, eta: Array, gap: Array) -> dict[str, Array]:
    """Each arm as one normal observation `y` with variance `v`, from the likelihood's shape near `eta`."""
    network, evidence, step, gone = (
        lowered.network,
        lowered.evidence,
        1e-3 * lowered.scale,
        lowered.omitted_arms,
    )
    eta = np.where(gone, evidence.crude, eta)
    slope, information = derivatives(lowered, eta, gap)
    # An ordinal arm's y moves with the cut-offs that it reports.
    pulls = [
        (derivatives(lowered, eta, gap + shift)[0] - slope) / step * ~gone
        for shift in step * np.eye(len(gap))
    ]
    silent = gone | (found["cliff_side"][network.study] != 0 if (found := cliffs(lowered)) else False)
    slope, information = np.array([slope, information]) * ~silent
    # Even a floor on the information of an arm that is left out would outweigh a vague prior on its effect.
    information = np.maximum(information, np.where(gone, 1e-14, 1e-6) / lowered.scale**2)
    if lowered.mu:
        # The prior on mu is one more observation of the baseline arm, and anchors a study with no events.
        mean, sd = np.array([as_normal(prior) for prior in lowered.mu.priors]).T
        first = lowered.network.baseline[: len(mean)]
        slope[first] += (mean - eta[first]) / sd**2
        information[first] += 1 / sd**2
    y_slope = np.clip(np.reshape(pulls, (len(gap), len(eta))).T / information[:, None], 0, 1)
    known = (evidence.contrast_variance > 0) & (~gone | np.isin(np.arange(len(gone)), network.baseline))
    return {
        "y": np.where(known, evidence.crude, eta + slope / information - y_slope @ gap),
        "v": np.where(known, evidence.contrast_variance, 1 / information),
        **({"y_slope": y_slope} if len(gap) else {}),
    }


def _class_evidence(lowered: Lowered, draws: Mapping[str, Array]) -> dict[str, Array]:
    """What the data say of each agent's exchangeable non-linear parameters, as normal observations.

    Given its class, an agent's value would then be normal with precision `precision + 1 / sd^2`.
    The precision that makes the pilot's draws most likely is found on a grid.
    """
    found: dict[str, Array] = {}
    for parameter in lowered.parameters:
        if parameter.pool and parameter.kind == "nonlinear":
            x = np.log(draws[parameter.symbol]) if parameter.positive else draws[parameter.symbol]
            mean, sd = (draws[p.symbol] for p in parameter.pool)
            mean = mean[:, parameter.classes]
            # A short pilot can favour very weak evidence for an absurd value, so both are kept in range.
            low, centre, high = np.quantile(x, [0.16, 0.5, 0.84], axis=0)
            spread = np.maximum(high - low, 1e-6) / 2
            grid = np.geomspace(0.1, 1.5, 8)[:, None] / spread**2  # (grid, agents)
            fits, values = [], []
            for precision in grid:
                total = precision + sd**-2.0
                pulled = x * total - mean / sd**2
                value = (pulled / total).sum(axis=0) / (precision / total).sum(axis=0)
                values.append(np.clip(value, centre - 3 * spread, centre + 3 * spread))
                fits.append((np.log(total) - (pulled - precision * values[-1]) ** 2 / total).sum(axis=0))
            best = np.argmax(fits, axis=0), np.arange(x.shape[1])
            name = identifier(parameter.sites[0].name)
            found |= {f"{name}_evidence": np.array(values)[best], f"{name}_precision": grid[best]}
    return found
