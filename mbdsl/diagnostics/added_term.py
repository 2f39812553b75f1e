"""One more term in a model, and the chance that it has the other sign. Node-splits and departures from
additivity are both such terms."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.predictors import Covariate, Modifier
from mbdsl.plan.priors import EFFECT_SD, Prior, as_normal, quantile
from mbdsl.plan.rewrites import with_variables
from mbdsl.plan.variables import Source, Variable

FEW_DRAWS = 10  # in a tail: too few to measure it


def with_constant(plan: Plan, name: str, arms: Array) -> Plan:
    """One more unknown, with the prior of an effect, is added to the mean effect of the arms that are
    marked. Each treated parameter has its own."""
    for place in range(len(plan.treated)):
        plan = _with_constant(plan, place, name, arms)
    return plan


def _with_constant(plan: Plan, place: int, name: str, arms: Array) -> Plan:
    level, prior = plan.predictors[place], plan.questions.direct_prior
    assert prior
    if level.prefix:
        # One prior cannot serve parameters with different units.
        own = plan.variable[level.named("d")].priors[0] if level.named("d") in plan.variable else prior
        usable = own.stated and own.symmetric and own is not prior
        prior = own if usable else Prior("normal", (0.0, EFFECT_SD * level.unit))
    added = Variable(
        level.key(name),
        level.named(name),
        None,
        (),
        "linear",
        (prior,),
        np.array([quantile(prior, 0.5)]),
        np.array([as_normal(prior)[1]]),
    )
    constant = Covariate("", None, (), np.ones(len(plan.trials.studies)), 0.0)
    modifier = Modifier(constant, Source(added.symbol, 1, (0.0,), {}), np.where(arms, 0, 1))
    predictors = list(plan.predictors)
    predictors[place] = replace(level, modifiers=(*level.modifiers, modifier))
    return replace(with_variables(plan, [added]), predictors=tuple(predictors))


def tail_probability(difference: Array) -> float:
    """Of the less likely sign."""
    tail = float(min(np.mean(difference > 0), np.mean(difference < 0)))
    if tail * len(difference) <= FEW_DRAWS:
        tail = max(tail, NormalDist().cdf(-abs(difference.mean()) / difference.std()))
    return float(tail)
