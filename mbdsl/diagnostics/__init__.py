"""The checks of `diagnose`. Most rewrite the plan, and read the fits that result."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from mbdsl.analysis import Fitted
from mbdsl.analysis.check import Check
from mbdsl.diagnostics import (
    additivity,
    comparator,
    contributions,
    funnel,
    influence,
    loo,
    nodesplit,
    predictive,
    priors,
    survival,
    thresholds,
    ume,
)
from mbdsl.diagnostics.by_parameter import of_each
from mbdsl.diagnostics.refits import NotApplicable, Procedure
from mbdsl.sampling import Progress, Task, run_all

CHECKS: dict[str, Callable[[Fitted], Procedure]] = {
    "ume": ume.prepare,
    "additivity": additivity.prepare,
    "proportional": survival.prepare_proportional,
    "nodesplit": nodesplit.prepare,
    "common_comparator": comparator.prepare,
    "influence": influence.prepare,
    "loo": loo.prepare,
    "predictive": predictive.prepare,
    "priors": priors.prepare,
    "contributions": partial(of_each, contributions.prepare),
    "funnel": partial(of_each, funnel.prepare),
    "thresholds": thresholds.prepare,
}
UNADJUSTED = (
    "This check works from one result for each comparison in a trial, and here the model is fitted to each "
    "patient. Make it in a model of the arms' totals."
)
NOT_OF_PATIENTS = dict.fromkeys(
    ("common_comparator", "contributions", "funnel", "thresholds"), UNADJUSTED
) | {
    "loo": (
        "A study of patient rows cannot be scored as a whole. Compare by DIC, and use 'diagnose influence'."
    ),
    "predictive": "Patients are not simulated. The deviance of each arm of summaries shows how well it fits.",
}


def diagnose_all(
    fits: Mapping[str, Fitted], progress: Progress | None = None, scheduler: str | None = None
) -> dict[str, Fitted]:
    """The fits with their checks. All the refits run side by side, and two checks can share one."""
    procedures = {
        name: {word: _prepare(fit, word) for word in fit.plan.questions.checks} for name, fit in fits.items()
    }
    tasks: dict[tuple[str, Hashable], Task[Any]] = {
        (name, key): task
        for name, by_word in procedures.items()
        for procedure in by_word.values()
        for key, task in procedure.tasks.items()
    }
    done = run_all(tasks, progress, "refits", scheduler)

    def finished(name: str, procedure: Procedure) -> Check:
        refits = {key: done[name, key] for key in procedure.tasks}
        failures = [refit.failure for refit in refits.values() if refit.failure]
        check = replace(procedure.finish(refits), failures=failures)
        if failures and len(failures) == len(refits) and "elpd" not in check.facts:
            return replace(check, verdict="No refit could be trusted, so this check is void.")
        return check

    checked = dict(fits)
    for name, by_word in procedures.items():
        if by_word:
            checked[name] = replace(
                fits[name], checks={word: finished(name, each) for word, each in by_word.items()}
            )
    return checked


def _prepare(fit: Fitted, word: str) -> Procedure:
    try:
        if not fit.converged and word != "ume":
            raise NotApplicable("The model's own fit is not trustworthy, so this check was not made.")
        survival.check_applies(fit.plan, word)
        if fit.plan.blocks[0].units and word in NOT_OF_PATIENTS:
            raise NotApplicable(NOT_OF_PATIENTS[word])
        return survival.prepare_loo(fit) if fit.plan.survival and word == "loo" else CHECKS[word](fit)
    except NotApplicable as reason:
        return Procedure({}, partial(_instead, str(reason)))


def _instead(reason: str, _: object) -> Check:
    return Check(reason)
