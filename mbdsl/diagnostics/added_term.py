"""One more term in a model, and the chance that it has the other sign. Node-splits and departures from
additivity are both such terms."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.predictors import Covariate, Modifier
from mbdsl.plan.priors import as_normal, quantile
from mbdsl.plan.rewrites import with_level, with_variables
from mbdsl.plan.variables import Source, Variable

FEW_DRAWS = 10  # in a tail: too few to measure it


def with_constant(plan: Plan, name: str, arms: Array) -> Plan:
    """One more unknown, with the prior of an effect, is added to the mean effect of the arms that are
    marked."""
    level, prior = plan.level, plan.questions.direct_prior
    assert prior
    added = Variable(
        name,
        name,
        None,
        (),
        "linear",
        (prior,),
        np.array([quantile(prior, 0.5)]),
        np.array([as_normal(prior)[1]]),
    )
    constant = Covariate("", None, (), np.ones(len(plan.trials.studies)), 0.0)
    modifier = Modifier(constant, Source(name, 1, (0.0,), {}), np.where(arms, 0, 1))
    return with_level(with_variables(plan, [added]), replace(level, modifiers=(*level.modifiers, modifier)))


def tail_probability(difference: Array) -> float:
    """Of the less likely sign."""
    tail = float(min(np.mean(difference > 0), np.mean(difference < 0)))
    if tail * len(difference) <= FEW_DRAWS:
        tail = max(tail, NormalDist().cdf(-abs(difference.mean()) / difference.std()))
    return float(tail)
