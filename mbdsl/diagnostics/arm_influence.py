"""How the effects' posterior means move with the data, in the normal approximation to a linear model."""

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.analysis.direct.weights import within_studies
from mbdsl.analysis.scores import mean_effects
from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan, prediction
from mbdsl.plan.priors import as_normal
from mbdsl.plan.variables import Draws, Variable


def unknowns_of(plan: Plan) -> list[Variable]:
    """The variables of the mean effects, and the means of their classes."""
    own = [plan.variable[symbol] for symbol in dict.fromkeys(plan.level.symbols)]
    return [*own, *(plan.variable[variable.exchangeable[0]] for variable in own if variable.exchangeable)]


def is_linear(variable: Variable) -> bool:
    one_sided = any(0 in prior.support for prior in variable.priors)
    return variable.role == "linear" and not variable.positive and not one_sided


def _prior_precision(unknowns: list[Variable], place: dict[str, slice], point: Draws) -> Array:
    size = sum(variable.size for variable in unknowns)
    # Each row of `departure` is an element less any class mean, and those have the matrix `covariance`.
    departure, covariance = np.eye(size), np.zeros((size, size))
    for variable in unknowns:
        own = place[variable.symbol]
        if variable.exchangeable:
            mean, sd = variable.exchangeable
            departure[np.arange(size)[own], place[mean].start + variable.classes] = -1
            sds = np.array([point[sd][0, prior.parents[1].element] for prior in variable.priors])
        else:
            sds = np.array([as_normal(prior)[1] for prior in variable.priors])
        groups = np.array([np.nan if prior.group is None else prior.group for prior in variable.priors])
        correlation = np.maximum(np.eye(variable.size), np.equal.outer(groups, groups) / 2)
        covariance[own, own] = correlation * np.outer(sds, sds)
    return np.asarray(departure.T @ np.linalg.solve(covariance, departure))


def influence(fit: Fitted, weight: Array) -> Array:
    """(treatments, arms): how each effect's posterior mean moves with each arm's value."""
    plan, point, unknowns = fit.plan, fit.pairs.variables, unknowns_of(fit.plan)
    ends = np.cumsum([0, *(variable.size for variable in unknowns)]).tolist()
    place = {v.symbol: slice(*span) for v, *span in zip(unknowns, ends, ends[1:], strict=False)}
    # As draws: every unknown at 0, then each at 1 in its turn.
    unit_moves = np.eye(ends[-1] + 1, ends[-1], -1)
    draws = {symbol: np.repeat(values, len(unit_moves), axis=0) for symbol, values in point.items()}
    draws |= {symbol: unit_moves[:, own] for symbol, own in place.items()}
    arms = mean_effects(plan, draws, np.zeros((1, len(plan.trials.studies))))
    effects = prediction.effects(plan, draws, plan.trials.treatments, plan.questions.effects_at)
    design = within_studies(plan, arms[1:] - arms[0], weight)
    precision = (design * weight) @ design.T + _prior_precision(unknowns, place, point)
    return np.asarray(np.linalg.solve(precision, effects[1:] - effects[0]).T @ (design * weight))
