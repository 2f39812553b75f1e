"""Leave-one-study-out predictive accuracy, by Pareto-smoothed importance sampling over whole studies.

A study whose weights are too uneven (Vehtari et al. 2017, Stat Comput 27:1413) is refitted.
"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from mbdsl.analysis import Fit
from mbdsl.analysis.check import Check
from mbdsl.analysis.contrasts import Row
from mbdsl.compiler.design import pooled
from mbdsl.diagnostics.influence import leave_out
from mbdsl.diagnostics.reach import Reach
from mbdsl.diagnostics.refits import NotApplicable, Plan, Refit, trusted
from mbdsl.diagnostics.scores import log_densities, log_sum_exp, thinned
from mbdsl.ir.problems import counted, listing

MOST_PARETO_K = 0.7


def plan(fit: Fit) -> Plan:
    from arviz_stats.base import array_stats

    lowered, reach, draws = fit.lowered, Reach(fit.lowered, pooled), thinned(fit)
    if lowered.infers_risk and lowered.tau:
        raise NotApplicable(
            "Studies without the reference cannot be scored when baseline risk has "
            "several slopes and effects are random."
        )
    rows: dict[int, Row] = {}
    for study in filter(reach.predictable, range(len(lowered.network.studies))):
        whole, baseline = log_densities(lowered, draws, study, fit.posterior.tuning.arrays)
        log_weights, k = array_stats.psislw(whole) if np.ptp(whole) > 1e-6 else (0 * whole, 0)
        score = log_sum_exp(log_weights + whole) - log_sum_exp(log_weights + baseline)
        rows[study] = {
            "study": lowered.network.studies[study],
            "elpd": float(score),
            "pareto_k": float(k),
            "refitted": False,
        }
    if len(rows) < 2:
        raise NotApplicable(
            "Too few studies can be predicted from the others: each holds an effect that no other does."
        )
    # If `influence` makes every refit anyway, each is used.
    exact = [
        s
        for s, row in rows.items()
        if not row["pareto_k"] <= MOST_PARETO_K or "influence" in fit.model.checks
    ]
    return Plan(leave_out(fit, reach, exact), partial(_finish, fit, rows))


def _finish(fit: Fit, rows: dict[int, Row], refits: Mapping[tuple[str, int], Refit]) -> Check:
    network = fit.lowered.network
    unscored = [name for study, name in enumerate(network.studies) if study not in rows]
    for (_, study), found in refits.items():
        rows[study] |= {"elpd": found.row["score"], "refitted": True}
        if found.failure:
            del rows[study]
    elpd, se = total([row["elpd"] for row in rows.values()])
    verdict = (
        "The expected log predictive density (elpd) of "
        f"{counted(len(rows), 'study', 'studies')} is {elpd:.1f} "
        f"(SE {se:.1f}), with {counted(len(refits), 'refit')}. Higher is better, and only a "
        "difference between models means anything."
    )
    verdict += (
        f" Not scored, as no other study estimates their contrasts: {listing(unscored, most=8)}."
        * bool(unscored)
    )
    # Scores are conditional on the baseline arms, so they compare only if those are the same.
    first = np.isin(network.observations.arm, network.baseline)
    given = [
        network.observations.values[role][first].tolist()
        for role in ("events", "n", "mean")
        if role in network.observations.values
    ]
    basis = hashlib.sha256(repr((network.fingerprint, network.studies, given)).encode()).hexdigest()[:16]
    return Check(
        verdict + trusted(refits)[1],
        list(rows.values()),
        ("study",),
        {"elpd": elpd, "se": se, "basis": basis},
    )


def total(scores: Sequence[float]) -> tuple[float, float]:
    """A sum over studies, and its standard error."""
    return math.fsum(scores), float(np.std(scores, ddof=1) * math.sqrt(len(scores))) if len(
        scores
    ) > 1 else math.nan


def compare(checks: Mapping[str, Check]) -> list[Row]:
    """Each model against the best of those with the same data, on the studies that all of them score."""
    groups: dict[str, dict[str, dict[str, float]]] = {}
    for name, check in checks.items():
        if check.rows:
            groups.setdefault(check.facts["basis"], {})[name] = {
                row["study"]: row["elpd"] for row in check.rows
            }
    rows = []
    for number, models in enumerate(groups.values(), 1):
        shared = sorted(set.intersection(*map(set, models.values())))
        scores = {name: np.array([own[study] for study in shared]) for name, own in models.items()}
        order = sorted(scores, key=lambda name: -scores[name].sum())
        for name in order:
            values = (*total(scores[name].tolist()), *total((scores[name] - scores[order[0]]).tolist()))
            named = dict(zip(("elpd", "se", "difference", "difference_se"), values, strict=True))
            rows.append({"model": name, "group": number, "studies": len(shared), **named})
    return rows
