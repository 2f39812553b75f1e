"""Fits whose averages over covariates are made accurate, with no choice left to the user."""

from collections.abc import Mapping
from dataclasses import replace

from mbdsl.analysis import Fitted, patients
from mbdsl.api.compiling import Prepared
from mbdsl.plan import Plan
from mbdsl.resolve import Resolved
from mbdsl.sampling import Posterior, Progress, sample_all


def sample_accurately(prepared: Prepared, tell: Progress | None) -> tuple[Prepared, dict[str, Posterior]]:
    """A fit whose error of integration could matter is made again with more points. The plans that come back
    are those that were fitted, each with its error."""
    plans = pending = prepared.plans
    posteriors: dict[str, Posterior] = {}
    while pending:
        posteriors |= sample_all(pending, tell)
        checked = {name: _checked(plan, posteriors[name]) for name, plan in pending.items()}
        plans |= {name: plan for name, (plan, _) in checked.items()}
        pending = {name: plan for name, (plan, again) in checked.items() if again}
    return _with_plans(prepared, plans), posteriors


def _checked(plan: Plan, posterior: Posterior) -> tuple[Plan, bool]:
    """The plan, and whether it has more points than were fitted."""
    if not (plan.adjustment and any(plan.adjustment.margins) and posterior.converged):
        return plan, False
    errors, points = (
        patients.integration_errors(plan, *Fitted(plan, posterior).with_arms),
        plan.adjustment.points,
    )
    enough = min((count for count in errors if errors[count] <= patients.most_error(plan)), default=None)
    wanted = min(enough or patients.GROWTH * max(errors), patients.most_points(plan))
    if wanted > points:
        return patients.with_points(plan, wanted), True
    return replace(plan, adjustment=replace(plan.adjustment, error=errors[points])), False


def _with_plans(prepared: Prepared, plans: Mapping[str, Plan]) -> Prepared:
    resolved = {
        name: Resolved(plans[name], {word: plans[f"{name}.{word}"] for word in further}, reached)
        for name, (_, further, reached) in prepared.resolved.items()
    }
    return replace(prepared, resolved=resolved)
