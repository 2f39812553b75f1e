"""A normal approximation to the posterior of any plan whose parameters rest on many patients, given its SDs.

It needs only that NumPy can evaluate the plan. It is what the independence and the blocked sampler propose
from, and never gives a result itself.
"""

from mbdsl.plan import Plan
from mbdsl.plan.priors import Parent
from mbdsl.plan.variables import Variable
from mbdsl.sampling.laplace.approximation import Laplace

__all__ = ["Laplace", "is_linear_given_sds", "is_nearly_normal"]

MOST_UNKNOWNS, MOST_LINEAR = 1200, 150  # Each walker keeps dense matrices of about these sizes.


def is_nearly_normal(plan: Plan) -> bool:
    return plan.has_patients and is_linear_given_sds(plan)


def is_linear_given_sds(plan: Plan) -> bool:
    """Whether `Laplace` can take the plan. The blocks' equations, and their own variables, may be anything
    that is smooth."""
    own = {symbol for block in plan.blocks for symbol in block.symbols}
    own |= {parent for symbol in own for parent in plan.variable[symbol].exchangeable or ()}
    deviates = len(plan.trials.study) * sum(bool(each.heterogeneity) for each in plan.predictors)
    return (
        all(variable.role != "nonlinear" or variable.symbol in own for variable in plan.variables)
        and all(_has_plain_priors(plan, variable) for variable in plan.variables)
        and 0 < sum(variable.size for variable in plan.variables if variable.role == "linear") <= MOST_LINEAR
        and not any(predictor.risk for predictor in plan.predictors)
        and (plan.course is None or plan.survival is not None)
        and sum(variable.size for variable in plan.variables) + deviates <= MOST_UNKNOWNS
    )


def _has_plain_priors(plan: Plan, variable: Variable) -> bool:
    """One that depends on other variables must be normal, and only its SD may be one of the plan's SDs."""
    return all(
        variable.role != "sd"
        and prior.family == "normal"
        and all(
            (plan.variable[argument.symbol].role == "sd") == is_sd
            for argument, is_sd in zip(prior.arguments, (False, True), strict=True)
            if isinstance(argument, Parent)
        )
        for prior in variable.priors
        if prior.symbols
    )
