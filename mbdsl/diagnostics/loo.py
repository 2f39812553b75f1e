"""Leave-one-study-out predictive accuracy, by Pareto-smoothed importance sampling over whole studies.

A study whose weights are too uneven (Vehtari et al. 2017, Stat Comput 27:1413) is refitted.
"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.analysis.check import Check
from mbdsl.analysis.rows import Row
from mbdsl.analysis.scores import can_score
from mbdsl.diagnostics.influence import leave_out
from mbdsl.diagnostics.reach import Reach
from mbdsl.diagnostics.refits import NotApplicable, Procedure, Refit, trusted
from mbdsl.ir.problems import counted, listing
from mbdsl.plan import Plan
from mbdsl.plan.design import pooled
from mbdsl.plan.rewrites import anchored_at_first_arms

METHOD = (
    "Leave-one-study-out predictive accuracy was estimated by Pareto-smoothed importance sampling, with each "
    "study's own effects integrated out, and by refitting where that was unreliable."
)


def prepare(fit: Fitted) -> Procedure:
    plan, reach = fit.plan, Reach(fit.plan, pooled)
    if len(plan.predictors) > 1 and not can_score(plan):
        raise NotApplicable(
            "A study's own parameters can be integrated out only if the curve is linear in all of them, "
            "their priors are normal, and no arm has very few events or, on the log link, a mean near 0. "
            "Compare these models by DIC, and use 'diagnose influence'."
        )
    if not can_score(plan):
        raise NotApplicable(
            "Studies without the reference cannot be scored when baseline risk has several slopes and "
            "effects are random."
        )
    fitted = (study for study in range(len(plan.trials.studies)) if study not in plan.omitted)
    studies = [study for study in fitted if reach.predictable(study)]
    if len(studies) < 2:
        raise NotApplicable(
            "Too few studies can be predicted from the others: each holds an effect that no other does."
        )
    return Procedure(leave_out(fit, reach, studies), partial(_finish, fit.plan))


def _finish(plan: Plan, refits: Mapping[tuple[str, int], Refit]) -> Check:
    names, left = plan.trials.studies, {study for _, study in refits} | plan.omitted
    unscored = [name for study, name in enumerate(names) if study not in left]
    rows = {
        study: {"study": names[study], **refit.row["score"], "refitted": refit.row["refitted"]}
        for (_, study), refit in refits.items()
        if not refit.failure
    }
    refitted = sum(refit.row["refitted"] for refit in refits.values())
    elpd, se = total([row["elpd"] for row in rows.values()])
    sentences = [
        f"The expected log predictive density (elpd) of {counted(len(rows), 'study', 'studies')} is "
        f"{elpd:.1f} (SE {se:.1f}), with {counted(refitted, 'refit')}. Higher is better, and only a "
        "difference between models means anything."
    ]
    if unscored:
        sentences.append(
            f"Not scored, as no other study estimates their contrasts: {listing(unscored, most=8)}."
        )
    facts = {
        "elpd": elpd,
        "se": se,
        "basis": _basis(plan),
        "first_arms": _basis(anchored_at_first_arms(plan)),
    }
    return Check(
        " ".join([*sentences, *trusted(refits)[1]]), list(rows.values()), ("study",), facts, method=METHOD
    )


def _basis(plan: Plan) -> str:
    """Equal for models whose scores can be compared: they have the same data, and take the same arms as
    given."""
    given: list[object] = []
    for block in (block for block in plan.blocks if block.versus is None):
        averaged = np.any([each.baselines.averaged for each in plan.treated if each.baselines], axis=0)
        first = np.isin(block.arm, plan.trials.baseline) & ~averaged[plan.trials.study[block.arm]]
        given.append(block.family.shown(block.inputs)[first].tolist())
    return hashlib.sha256(
        repr((plan.description.fingerprint, plan.trials.studies, given)).encode()
    ).hexdigest()[:16]


def total(scores: Sequence[float]) -> tuple[float, float]:
    """A sum over studies, and its standard error."""
    se = float(np.std(scores, ddof=1) * math.sqrt(len(scores))) if len(scores) > 1 else math.nan
    return math.fsum(scores), se


def compare(checks: Mapping[str, Check]) -> list[Row]:
    """Each model against the best of those with the same data, on the studies that all of them score."""
    scored = {name: check for name, check in checks.items() if check.rows}
    groups: dict[str, dict[str, dict[str, float]]] = {}
    for name, check in scored.items():
        # Models that take different arms as given can still be compared, with the first arm given in each.
        rivals = [
            other for other in scored.values() if other.facts["first_arms"] == check.facts["first_arms"]
        ]
        alike = all(other.facts["basis"] == check.facts["basis"] for other in rivals)
        group, column = ("basis", "elpd") if alike else ("first_arms", "given_first")
        groups.setdefault(check.facts[group], {})[name] = {row["study"]: row[column] for row in check.rows}
    rows = []
    for number, models in enumerate(groups.values(), 1):
        shared = sorted(set.intersection(*map(set, models.values())))
        scores = {name: np.array([by_study[study] for study in shared]) for name, by_study in models.items()}
        # A survival model has totals of groups of its patients, which match if its studies do.
        if all("group_totals" in scored[name].facts and len(models[name]) == len(shared) for name in models):
            scores = {name: np.array(scored[name].facts["group_totals"]) for name in models}
        order = sorted(scores, key=lambda name: -scores[name].sum())
        for name in order:
            values = (*total(scores[name].tolist()), *total((scores[name] - scores[order[0]]).tolist()))
            named = dict(zip(("elpd", "se", "difference", "difference_se"), values, strict=True))
            rows.append({"model": name, "group": number, "studies": len(shared), **named})
    return rows
