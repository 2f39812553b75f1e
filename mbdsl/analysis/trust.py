"""Why a fit cannot be trusted, and what to do."""

import numpy as np

from mbdsl.analysis.identification import Finding
from mbdsl.analysis.patients import most_error
from mbdsl.ir.problems import counted, listing
from mbdsl.plan import Plan
from mbdsl.sampling.posterior import MAX_LOST, MAX_RHAT, Posterior

APART = 1.2  # an R-hat that means different answers, more than slow mixing


def is_sound(plan: Plan, posterior: Posterior) -> bool:
    return posterior.converged and not (plan.adjustment and plan.adjustment.error > most_error(plan))


def failure(plan: Plan, posterior: Posterior, uninformed: list[Finding]) -> Finding:
    """Of a fit that is not sound."""
    if posterior.converged and plan.adjustment:
        cause = (
            f"Even with {plan.adjustment.points:,} points, the averages over covariates could move an "
            f"estimate by {plan.adjustment.error:.2g} of its SD. The likely cause: a covariate with a long "
            "tail and a steep slope."
        )
        return Finding((), cause, "Use the log of that covariate, or fewer covariates.")
    worst = int(posterior.shortfall.argmax())
    key = [*plan.keys, "the residual deviance"][worst]
    rhat, bulk, tail = (values[worst] for values in posterior.convergence)
    facts = []
    if posterior.lost[worst] > MAX_LOST:
        facts.append(
            f"The retry missed values of {key} that {posterior.lost[worst]:.0%} of the first run's draws had."
        )
    elif posterior.shortfall[worst] > 1:
        others = int((posterior.shortfall > 1).sum()) - 1
        facts.append(
            f"After {posterior.size:,} draws, {key} has R-hat {rhat:.3f} and ESS {min(bulk, tail):.0f}, "
            f"where at most {MAX_RHAT} and at least {posterior.ess} are needed"
            + (f" ({counted(others, 'other value')} also fell short)." if others else ".")
        )
    if posterior.diverged:
        facts.append(
            f"Even with smaller steps, {posterior.divergences:,} of {posterior.size:,} paths diverged, "
            f"so part of the posterior may be missing; {key} mixed worst."
        )
    cause, remedy = _diagnosis(plan, key, uninformed)
    if rhat > APART or posterior.lost[worst] > MAX_LOST:
        medians = listing(f"{median:.3g}" for median in np.median(posterior.draws[..., worst], axis=1))
        facts.append(f"The chains' medians are {medians}.")
        if not any(key in finding.parameters for finding in uninformed):
            cause = "two distinct explanations of the data, as when a curve or prior conflicts with them."
            remedy = "Try the default priors and 'dose split', and see which assumption the trials resist."
    return Finding((key,), f"{' '.join(facts)} The likely cause: {cause}", remedy)


def _diagnosis(plan: Plan, key: str, uninformed: list[Finding]) -> tuple[str, str]:
    if uninformed := [finding for finding in uninformed if finding.parameters]:
        finding = next((finding for finding in uninformed if key in finding.parameters), uninformed[0])
        name = key if key in finding.parameters else finding.parameters[0]
        return f"the data do not identify {name}, so its posterior has long flat stretches.", finding.remedy
    parameter = next((p for p in plan.parameters if key in p.keys), None)
    if parameter and parameter.role == "sd":
        cause = f"{key} is poorly estimated, and the posterior's shape changes sharply with it."
        return cause, f"Give {key} a prior that rules out implausible values, such as a halfnormal."
    of_curves = map(plan.variable.__getitem__, plan.level.effects.symbols)
    if nonlinear := [p.name for p in of_curves if p.role == "nonlinear" and not p.exchangeable]:
        cause = "the trialled doses leave the shape of the curve open, so its parameters trade off."
        return cause, f"Narrow the prior on {nonlinear[0]} to plausible values, or use a simpler curve."
    cause = "very vague priors on sparse data, or a prior that contradicts the data."
    return cause, "Try the default priors, and check the counts of the studies with the largest deviance."
