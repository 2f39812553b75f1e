"""How the effects' posterior means move with the data, in the normal approximation to a linear model."""

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.analysis.direct.scoring import medians
from mbdsl.analysis.direct.weights import within_studies
from mbdsl.analysis.parameters import study_precisions
from mbdsl.analysis.scores import mean_effects
from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan, prediction
from mbdsl.plan.equations import Equations
from mbdsl.plan.priors import as_normal
from mbdsl.plan.variables import Draws, Variable


def unknowns_of(plan: Plan) -> list[Variable]:
    """The variables of the mean effects, and the means of their classes."""
    own = [
        plan.variable[symbol] for symbol in dict.fromkeys(s for each in plan.treated for s in each.symbols)
    ]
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


def _probes(plan: Plan, point: Draws) -> tuple[Draws, Array]:
    """As draws, every unknown at 0 and then each at 1 in its turn. Also their prior precision."""
    unknowns = unknowns_of(plan)
    ends = np.cumsum([0, *(variable.size for variable in unknowns)]).tolist()
    place = {v.symbol: slice(*span) for v, *span in zip(unknowns, ends, ends[1:], strict=False)}
    unit_moves = np.eye(ends[-1] + 1, ends[-1], -1)
    draws = {symbol: np.repeat(values, len(unit_moves), axis=0) for symbol, values in point.items()}
    draws |= {symbol: unit_moves[:, own] for symbol, own in place.items()}
    return draws, _prior_precision(unknowns, place, point)


def influence(fit: Fitted, weight: Array) -> Array:
    """(treatments, arms): how each effect's posterior mean moves with each arm's value."""
    plan, (draws, prior) = fit.plan, _probes(fit.plan, fit.pairs.variables)
    arms = mean_effects(plan, draws, np.zeros((1, len(plan.trials.studies))))
    effects = prediction.effects(plan, draws, plan.trials.treatments, plan.questions.effects_at)
    design = within_studies(plan, arms[1:] - arms[0], weight)
    precision = (design * weight) @ design.T + prior
    return np.asarray(np.linalg.solve(precision, effects[1:] - effects[0]).T @ (design * weight))


def influence_over_time(fit: Fitted) -> dict[str, Array]:
    """For each parameter of a time course, (treatments, arms): how each effect at the time of the answers
    moves, if an arm's rows move as they would with its value of that parameter."""
    plan, point = fit.plan, medians(fit.draws)
    draws, precision = _probes(plan, point)
    solved = Equations(plan).solved({**plan.typical, **draws})
    etas = np.stack(np.broadcast_arrays(*(solved[each.named("eta")] for each in plan.predictors)), axis=1)
    design = etas[1:] - etas[0]  # (unknowns, predictors, arms)
    by_study = zip(
        np.split(design, plan.trials.baseline[1:], axis=2), study_precisions(plan, point), strict=True
    )
    scores = np.concatenate(
        [(own.reshape(len(own), -1) @ h).reshape(own.shape) for own, h in by_study], axis=2
    )
    precision += np.tensordot(scores, design, ((1, 2), (1, 2)))
    effects = prediction.effects(plan, draws, plan.trials.treatments, plan.questions.effects_at)
    moves = np.tensordot(np.linalg.solve(precision, effects[1:] - effects[0]), scores, (0, 0))
    return {each.prefix: moves[:, k] for k, each in enumerate(plan.predictors)}
