"""The checks of `diagnose`. Each rewrites the model or its data, and reads the fits that result."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from mbdsl.analysis import Fit
from mbdsl.analysis.check import Check
from mbdsl.diagnostics import comparator, influence, loo, nodesplit, predictive, priors, ume
from mbdsl.diagnostics.refits import NotApplicable, Plan, Planner
from mbdsl.sampling import Progress, Task, run_all

PLANNERS: dict[str, Planner] = {
    "ume": ume.plan,
    "nodesplit": nodesplit.plan,
    "common_comparator": comparator.plan,
    "influence": influence.plan,
    "loo": loo.plan,
    "predictive": predictive.plan,
    "priors": priors.plan,
}


def diagnose_all(
    fits: Mapping[str, Fit], progress: Progress | None = None, scheduler: str | None = None
) -> dict[str, Fit]:
    """The fits with their checks. All the refits run side by side, and two checks can share one."""
    plans = {name: {word: _plan(fit, word) for word in fit.model.checks} for name, fit in fits.items()}
    tasks: dict[tuple[str, Hashable], Task[Any]] = {
        (name, key): task
        for name, own in plans.items()
        for plan in own.values()
        for key, task in plan.tasks.items()
    }
    found = run_all(tasks, progress, "refits", scheduler)

    def finished(name: str, plan: Plan) -> Check:
        refits = {key: found[name, key] for key in plan.tasks}
        check, failures = plan.finish(refits), [refit.failure for refit in refits.values() if refit.failure]
        void = failures and len(failures) == len(refits) and "elpd" not in check.facts
        return replace(
            check,
            failures=failures,
            verdict="No refit could be trusted, so this check is void." if void else check.verdict,
        )

    return {
        name: replace(fit, checks={word: finished(name, plan) for word, plan in plans[name].items()})
        if plans[name]
        else fit
        for name, fit in fits.items()
    }


def _plan(fit: Fit, word: str) -> Plan:
    try:
        if not fit.converged and word != "ume":
            raise NotApplicable("The model's own fit is not trustworthy, so this check was not made.")
        return PLANNERS[word](fit)
    except NotApplicable as reason:
        return Plan({}, partial(_instead, str(reason)))


def _instead(reason: str, _: object) -> Check:
    return Check(reason)
