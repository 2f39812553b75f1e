"""The checks that read a survival model's patients: proportional hazards, and leave-one-patient-out
accuracy."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.analysis.check import Check
from mbdsl.analysis.proportional import trend_test
from mbdsl.analysis.rows import Row
from mbdsl.analysis.scores import log_sum_exp
from mbdsl.data.follow_up import FollowUp
from mbdsl.diagnostics.refits import NotApplicable, Procedure
from mbdsl.ir.problems import counted, listing
from mbdsl.plan import Plan
from mbdsl.plan.survival import likelihood, patient_terms
from mbdsl.sampling.weights import MOST_PARETO_K, smoothed

LEVEL = 0.05
PATIENTS_AT_ONCE = 100
MOST_GROUPS, LEAST_IN_GROUP = 200, 5
EVEN = 3.0  # Weights that reach no more than this multiple of their mean need no smoothing.
PROPORTIONAL_METHOD = (
    "Proportional hazards were tested in each trial by the score test of Grambsch and Therneau (1994), "
    "against a trend with the trial's Kaplan-Meier curve."
)
LOO_METHOD = (
    "For survival, predictive accuracy was estimated leaving out one patient at a time, by Pareto-smoothed "
    "importance sampling."
)
# These take each trial's result as one hazard ratio.
OF_TRIAL_RESULTS = ("common_comparator", "contributions", "funnel", "thresholds")


def check_applies(plan: Plan, word: str) -> None:
    if not plan.survival:
        return
    if word in OF_TRIAL_RESULTS and not plan.survival.proportional:
        raise NotApplicable(
            "This check needs one hazard ratio for each comparison, and here it changes with time."
        )
    if word == "nodesplit" and plan.level.prefix:
        raise NotApplicable(
            "A split compares one direct effect with one indirect, and here each is a whole curve. "
            "'diagnose ume' checks the consistency of the curves."
        )


def by_study(plan: Plan) -> Iterator[tuple[str, dict[int, FollowUp]]]:
    """The fitted studies that have patients, with those of each arm."""
    assert plan.survival
    studies: dict[int, dict[int, FollowUp]] = {}
    for arm, patients in enumerate(plan.survival.patients):
        studies.setdefault(int(plan.trials.study[arm]), {})[arm] = patients
    return (
        (plan.trials.studies[study], arms) for study, arms in studies.items() if study not in plan.omitted
    )


def prepare_proportional(fit: Fitted) -> Procedure:
    if not fit.plan.survival:
        raise NotApplicable("Only a survival model has hazards over time.")
    return Procedure({}, lambda _: _proportional(fit.plan))


def _proportional(plan: Plan) -> Check:
    from scipy.special import chdtrc  # Slow to import.

    assert plan.survival
    rows: list[Row] = []
    for study, arms in by_study(plan):
        statistic, df = trend_test(list(arms.values()))
        if df:
            rows.append(
                {"study": study, "chi_squared": statistic, "df": df, "p": float(chdtrc(df, statistic))}
            )
    if not rows:
        return Check("No trial has enough events in two arms to test whether their hazards are proportional.")
    statistic, df = (sum(row[key] for row in rows) for key in ("chi_squared", "df"))
    p = float(chdtrc(df, statistic))
    sentences = [
        f"Over {counted(len(rows), 'trial')}, chi-squared is {statistic:.1f} on {df} df "
        f"(p {'< 0.001' if p < 0.001 else f'= {p:.3f}'})."
    ]
    if p >= LEVEL:
        sentences.append("That is no evidence against proportional hazards, but the test has little power.")
    else:
        worst = min(rows, key=lambda row: row["p"])["study"]
        sentences.append(f"That is evidence against proportional hazards, most of all in {worst}.")
        if plan.survival.proportional:
            sentences.append("This model assumes that they are: compare one with 'treats level, shape'.")
    facts = {"chi_squared": statistic, "df": df, "p": p}
    return Check(" ".join(sentences), rows, ("study",), facts, method=PROPORTIONAL_METHOD)


def prepare_loo(fit: Fitted) -> Procedure:
    """A new study's curve has parameters of its own, so what tells families apart is a new patient."""
    if (fit.plan.blocks[0].inputs["share"] != 1).any():
        raise NotApplicable("The patients of studies that are down-weighted cannot be scored.")
    return Procedure({}, lambda _: _loo(fit))


def _patient_scores(fit: Fitted, arm: int, patients: FollowUp) -> Iterator[tuple[float, float]]:
    """Each one's log predictive density, and the Pareto k of its weights if they are uneven."""
    plan, (draws, etas) = fit.plan, fit.with_arms
    assert plan.course
    by_predictor = np.hsplit(etas, len(plan.predictors))
    values = draws | {p.name: eta[:, [arm]] for p, eta in zip(plan.predictors, by_predictor, strict=True)}
    for start in range(0, len(patients.time), PATIENTS_AT_ONCE):
        some = FollowUp(*(column[start : start + PATIENTS_AT_ONCE] for column in patients))
        inputs, equations = likelihood(plan.course.equations, patient_terms(some))
        densities = replace(plan.blocks[0], inputs=inputs, equations=equations).fitted(values).T
        lowest = densities.min(axis=1)
        means = np.exp(lowest[:, None] - densities).mean(axis=1)
        for density, low, mean in zip(densities, lowest.tolist(), means.tolist(), strict=True):
            if 1 / mean <= EVEN:
                yield low - np.log(mean), 0.0
            else:
                log_weights, k = smoothed(-density)
                yield float(log_sum_exp(log_weights + density)), k


def _loo(fit: Fitted) -> Check:
    rows: list[Row] = []
    doubtful, each_patient = 0, list[float]()
    for study, arms in by_study(fit.plan):
        elpd, k = np.transpose([score for each in arms.items() for score in _patient_scores(fit, *each)])
        rows.append({"study": study, "elpd": float(elpd.sum()), "pareto_k": float(k.max())})
        doubtful += int((k > MOST_PARETO_K).sum())
        each_patient += elpd.tolist()
    total, patients = sum(row["elpd"] for row in rows), len(each_patient)
    sentences = [
        f"Leaving out each of {counted(patients, 'patient')} in turn, the expected log predictive density "
        f"(elpd) is {total:.1f}. Higher is better, and only a difference between models means anything."
    ]
    if doubtful:
        studies = listing(row["study"] for row in rows if row["pareto_k"] > MOST_PARETO_K)
        sentences.append(
            f"It is too high for {counted(doubtful, 'patient')} with uneven weights, in {studies}."
        )
    basis = f"patients of {fit.plan.description.fingerprint}"
    # The SE of a difference between models is that over patients, whose own scores are confidential. Totals
    # of random groups give the same SE, and every model of these patients has the same groups.
    groups = np.random.default_rng(0).permutation(patients) % np.clip(
        patients // LEAST_IN_GROUP, 1, MOST_GROUPS
    )
    facts = {"elpd": total, "basis": basis, "first_arms": basis}
    facts["group_totals"] = np.bincount(groups, each_patient).tolist()
    return Check(" ".join(sentences), rows, ("study",), facts, method=LOO_METHOD)
