"""The predictive check: each trial replicated at its own baseline, with fresh random effects."""

import math
from collections.abc import Iterator

import numpy as np

from mbdsl.analysis import Fit
from mbdsl.analysis.arms import drawn_contrasts
from mbdsl.analysis.check import Check
from mbdsl.analysis.contrasts import Row
from mbdsl.compiler.evidence import cutoffs
from mbdsl.data.arithmetic import Array
from mbdsl.diagnostics.refits import Plan
from mbdsl.ir.problems import counted, listing

LEVEL = 0.05


def plan(fit: Fit) -> Plan:
    return Plan({}, lambda _: _finish(fit))


def _replicates(fit: Fit) -> Iterator[tuple[Array, Array, Array]]:
    """For the observations and then each study of contrasts: their arms, their values, and (draws,
    points)."""
    lowered, network, (draws, levels) = fit.lowered, fit.lowered.network, fit.with_levels
    rng = np.random.default_rng([fit.model.seed, int.from_bytes(fit.program.content), 1])
    mu = levels[:, network.study]
    delta = drawn_contrasts(lowered, draws, mu, rng)
    if likelihood := lowered.evidence.likelihood:
        points = network.observations
        fitted = likelihood.fitted(
            points.values, (mu + delta)[:, points.arm], cutoffs(draws.get("gap", mu[:, :0]))
        )
        again = {**points.values, **likelihood.family.replicate(points.values, fitted, rng)}
        observed, replicates = (
            likelihood.family.observed(d) / d.get("exposure", 1) for d in (points.values, again)
        )
        yield points.arm, observed, replicates
    for study in network.contrasts:
        error = rng.standard_normal((len(mu), len(study.estimates))) * np.sqrt(study.covariance.diagonal())
        yield study.arms[1:], study.estimates, delta[:, study.arms[1:]] + error


def _finish(fit: Fit) -> Check:
    network = fit.lowered.network
    arms, observed, again = (np.hstack(part) for part in zip(*_replicates(fit), strict=True))
    # A count can equal its replicate, and half of such ties count as below.
    below = (again < observed).mean(axis=0) + (again == observed).mean(axis=0) / 2
    limits = np.quantile(again, [0.5, 0.025, 0.975], axis=0).T.tolist()
    rows: list[Row] = []
    for i, (study, label) in enumerate(network.points):
        agent, dose = network.treatments[network.treatment[arms[i]]]
        row = {"study": study, "label": label, "agent": agent, "dose": dose, "observed": float(observed[i])}
        row |= dict(zip(("median", "lower", "upper"), limits[i], strict=True))
        role = {
            "baseline_arm": bool(arms[i] in network.baseline),
            "contrast": i >= len(network.observations.arm),
        }
        rows.append(row | {"p": float(2 * min(below[i], 1 - below[i]))} | role)
    tested = sorted((row for row in rows if not row["baseline_arm"]), key=lambda row: row["p"])
    missed, count = [row for row in tested if row["p"] < LEVEL], len(tested)
    coverage, half = 1 - len(missed) / count, float(np.mean([row["p"] >= 0.5 for row in tested]))
    verdict = (
        f"Of {counted(count, 'outcome')} beyond the baseline arms, {coverage:.0%} lie within the 95% "
        f"interval of their replicates, and {half:.0%} within the 50%. "
    )
    if _too_many(len(missed), count):
        verdict += "More lie outside than chance explains, so the model does not reproduce the trials."
    else:
        verdict += (
            "No more lie outside than chance explains; but the same data were "
            "fitted, which flatters the model."
        )
    if far := ["{label} in study {study}".format_map(row) for row in missed if row["p"] < 2 * LEVEL / count]:
        verdict += f" Far outside: {listing(far, most=6)}."
    return Check(verdict, rows, ("study", "label"), {"coverage_95": coverage, "coverage_50": half})


def _too_many(missed: int, count: int) -> bool:
    """By a one-sided binomial test."""
    log_p = (
        math.lgamma(count + 1)
        - math.lgamma(k + 1)
        - math.lgamma(count - k + 1)
        + k * math.log(LEVEL)
        + (count - k) * math.log1p(-LEVEL)
        for k in range(missed, count + 1)
    )
    return sum(map(math.exp, log_p)) < LEVEL
