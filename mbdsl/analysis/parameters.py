"""One treated parameter of a fit, as an ordinary network of published contrasts.

Each study's contrasts are its own estimates of the differences in that parameter. All else is as the network
has it: the shape of the curve, the correlation, and the other parameters' mean effects and tau. So whatever
shows direct evidence for an ordinary model shows it for each treated parameter.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mbdsl.analysis.direct.scoring import medians
from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.blocks import WEIGHT, Block
from mbdsl.plan.course import TIME
from mbdsl.plan.equations import Equations
from mbdsl.plan.formulas import Equation, formula
from mbdsl.plan.plan import Derived
from mbdsl.plan.predictors import LEVEL, Predictor
from mbdsl.plan.priors import as_normal
from mbdsl.plan.questions import Scale
from mbdsl.plan.renaming import renamed_predictor, renamed_variable
from mbdsl.plan.rewrites import unweighted, with_contrasts
from mbdsl.plan.variables import Draws
from mbdsl.sampling import Posterior
from mbdsl.sampling.convergence import Convergence

FLAT = 100.0  # the SD that stands for no prior, in a predictor's units
MOST_STEPS, SETTLED = 50, 1e-6


def examined(plan: Plan) -> list[Predictor]:
    """The parameters that are checked one by one. Without a curve, that of the time of the answers."""
    if not plan.level.prefix:
        return []
    if plan.course and plan.course.only:
        return [plan.treated[plan.course.only.index(plan.time) if plan.time else -1]]
    return plan.treated


def parameter_scale(plan: Plan, predictor: Predictor) -> Scale:
    if plan.course and plan.course.only:
        time = plan.course.only[plan.treated.index(predictor)]
        return replace(plan.scale, effect=f"{plan.scale.effect} at time {time:g}")
    effect = f"ratio of {predictor.prefix}" if predictor.positive else f"difference in {predictor.prefix}"
    return replace(plan.scale, effect=effect, is_ratio=predictor.positive)


def alone(
    plan: Plan, posterior: Posterior, predictor: Predictor, with_data: bool = True
) -> tuple[Plan, Posterior]:
    """Its plan, with its names as an ordinary model has them, and its draws."""

    def symbol(own: str) -> str:
        return own.removeprefix(predictor.named(""))

    def name(own: str) -> str:
        return own.removeprefix(predictor.key(""))

    needed = {*predictor.symbols, *([predictor.heterogeneity.symbol] if predictor.heterogeneity else [])}
    needed |= {parent for own in needed for prior in plan.variable[own].priors for parent in prior.symbols}
    variables = [variable for variable in plan.variables if variable.symbol in needed]
    derived = [each for each in plan.derived if each.symbol == predictor.named("d")]
    places = plan.by_symbol(np.arange(posterior.draws.shape[-1]))
    kept = [each.symbol for each in (*(variable for variable in variables if variable.reported), *derived)]
    columns = np.concatenate([*(places[each] for each in kept), [-1]])

    # Its effects rank the treatments only if nothing else is treated.
    better = (
        plan.questions.better if len(examined(plan)) == 1 and _rises(plan, posterior, predictor) else None
    )
    at = {column: value for column, value in plan.questions.effects_at.items() if column != TIME}
    level = replace(renamed_predictor(predictor, symbol), name=LEVEL, prefix="", baselines=None)
    draws = medians(plan.by_symbol(np.concatenate(posterior.draws)))
    own = replace(
        plan,
        variables=tuple(renamed_variable(variable, name, symbol) for variable in variables),
        predictors=(level,),
        blocks=(_own_contrasts(plan, draws, predictor),) if with_data else (),
        derived=tuple(
            Derived("d", "d", d.dimension, d.labels, formula("against_first(effect)")) for d in derived
        ),
        scale=parameter_scale(plan, predictor),
        course=None,
        questions=replace(
            plan.questions,
            better=better,
            baseline=None,
            predicted=(),
            population=at,
            effects_at=at,
            order=tuple(t for t in plan.questions.order if t in plan.trials.place),
            times=(),
            timed_effects=(),
        ),
    )
    convergence = Convergence(*(values[columns] for values in posterior.convergence))
    return own, replace(
        posterior, draws=posterior.draws[..., columns], convergence=convergence, lost=posterior.lost[columns]
    )


def _rises(plan: Plan, posterior: Posterior, predictor: Predictor) -> bool:
    """Whether the effects at a time rise with the parameter's."""
    if not plan.has_effects:
        return False
    draws, solved = (
        plan.by_symbol(posterior.draws[0]),
        Equations(plan).solved(plan.by_symbol(posterior.draws[0])),
    )
    own = solved[predictor.named("effect")]
    return bool((draws["d"] * (own[..., 1:] - own[..., :1])).sum() > 0)


def likeliest_arms(plan: Plan, draws: Draws, free: Predictor | None = None) -> tuple[Array, list[Array]]:
    """(predictors, arms), given one draw of the parameters; and each study's covariance of the `free`
    predictor in its arms, which then owes nothing to the mean effects.

    It is by Fisher scoring on each study's own rows. The unknowns are each predictor's baseline, and how far
    each arm's predictors depart from their mean effects.
    """
    chosen = free or plan.level
    real, trials = unweighted(plan), plan.trials
    blocks = [block.given(draws) for block in real.blocks]
    centres = {
        each.symbol: np.column_stack([prior.given(draws)[0] for prior in each.priors])
        for each in plan.variables
        if each.role == "baseline" and all(prior.parents for prior in each.priors)
    }
    solved = Equations(plan).solved({**plan.typical, **centres, **draws})
    start = np.array([np.ravel(solved[predictor.named("eta")]) for predictor in plan.predictors])
    arms = np.split(np.arange(len(trials.study)), trials.baseline[1:])
    priors = [_prior_roots(plan, draws, free, study, len(own)) for study, own in enumerate(arms)]
    eta, place = start.copy(), plan.predictors.index(chosen)
    longest = np.array([1.0 if each.positive else np.inf for each in plan.predictors])[:, None]
    for _ in range(MOST_STEPS):
        target, covariances = eta.copy(), []
        for own, root, (design, residual) in zip(
            arms, priors, _linearised(plan, blocks, draws, eta, arms), strict=True
        ):
            # The departure from `start` is root times standard normal unknowns.
            scaled, size = design @ root, root.shape[1]
            residual = residual + design @ (eta - start)[:, own].ravel()
            covariance = root @ np.linalg.inv(scaled.T @ scaled + np.eye(size))
            target[:, own] = start[:, own] + (covariance @ scaled.T @ residual).reshape(-1, len(own))
            rows = slice(place * len(own), (place + 1) * len(own))
            covariances.append(covariance[rows] @ root[rows].T)
        step = np.clip(target - eta, -longest, longest)
        if blocks[0].family.variance is None:
            step *= min(1.0, 2 / max(np.abs(step[-1]).max(), np.abs(step[place] / chosen.unit).max(), 1e-9))
        eta = eta + step
        if (np.abs(step[place]) < SETTLED * chosen.unit).all():
            break
    return eta, covariances


def _own_contrasts(plan: Plan, draws: Draws, chosen: Predictor) -> Block:
    trials, place, studies = plan.trials, plan.predictors.index(chosen), []
    arms = np.split(np.arange(len(trials.study)), trials.baseline[1:])
    eta, covariances = likeliest_arms(plan, draws, chosen)
    for own, covariance in zip(arms, covariances, strict=True):
        signs = np.eye(len(own))[1:] - np.eye(len(own))[0]
        studies.append((own, signs @ eta[place, own], signs @ covariance @ signs.T))
    empty = Block(
        "contrast", "normal", np.zeros(0, int), (), {}, (Equation("theta", LEVEL),), {LEVEL: "mean"}
    )
    block, weight = with_contrasts(empty, studies), np.ones(len(trials.study))
    for each in (each for each in plan.blocks if WEIGHT in each.inputs):
        weight[each.arm] = each.inputs[WEIGHT]
    return block.weighted(weight[block.arm]) if (weight < 1).any() else block


def study_precisions(plan: Plan, draws: Draws) -> list[Array]:
    """For each study, the information in its rows on the mean effects of its arms, with its own unknowns
    integrated out. It runs over each predictor's arms in turn, and is at one draw of the parameters."""
    arms = np.split(np.arange(len(plan.trials.study)), plan.trials.baseline[1:])
    blocks, found = [block.given(draws) for block in plan.blocks], []
    for study, (design, _) in enumerate(
        _linearised(plan, blocks, draws, likeliest_arms(plan, draws)[0], arms)
    ):
        own = design @ _prior_roots(plan, draws, None, study, len(arms[study]))
        information = design.T @ np.linalg.solve(own @ own.T + np.eye(len(own)), design)
        found.append(information * (study not in plan.omitted))
    return found


def _prior_roots(plan: Plan, draws: Draws, chosen: Predictor | None, study: int, arms: int) -> Array:
    """(predictors * arms, unknowns). The chosen parameter's arms are all but free."""
    root = np.zeros((len(plan.predictors), arms, len(plan.predictors), arms + 1))
    for k, predictor in enumerate(plan.predictors):
        baselines, heterogeneity = predictor.baselines, predictor.heterogeneity
        if baselines and study in baselines.studies:
            prior = plan.variable[baselines.symbol].priors[np.searchsorted(baselines.studies, study)]
            root[k, :, k, -1] = prior.given(draws)[1].item() if prior.parents else as_normal(prior)[1]
        if predictor is chosen:
            root[k, :, k, :-1] = FLAT * predictor.unit * (np.eye(arms) - 1 / arms)
        elif heterogeneity:
            root[k, :, k, :-1] = draws[heterogeneity.symbol].item() / 2**0.5 * np.eye(arms)
    return root.reshape(len(plan.predictors) * arms, -1)


def _linearised(
    plan: Plan, blocks: list[Block], draws: Draws, eta: Array, arms: list[Array]
) -> Iterator[tuple[Array, Array]]:
    """For each study, its rows as independent standard normals: their slopes by each predictor of each arm,
    and their residuals."""
    steps = np.array([1e-5 * predictor.unit for predictor in plan.predictors])
    parts = []
    for block in blocks:
        moved = block.at_rows(eta)[:, None] + (np.eye(len(steps), len(steps) + 1) * steps[:, None])[..., None]
        given = {predictor.name: values for predictor, values in zip(plan.predictors, moved, strict=True)}
        fitted = block.fitted(given | {symbol: draws[symbol] for symbol in block.symbols})
        root = np.sqrt(block.family.precision(block.inputs, fitted[-1]))
        slopes = (fitted[:-1] - fitted[-1]) / steps[:, None] * root
        # An arm is known by its place in its study, so that all the studies are whitened at once.
        place = np.arange(len(plan.trials.study)) - plan.trials.baseline[plan.trials.study]
        signs = block.at_rows(1.0 * np.equal.outer(np.arange(place.max() + 1), place))
        columns = (slopes[:, None] * signs).reshape(-1, len(block.arm))
        columns = np.vstack([columns, (block.family.observed(block.inputs) - fitted[-1]) * root])
        parts.append(block.whitening.times(columns) if block.correlations else columns)
    columns = np.hstack(parts)
    ends = np.searchsorted(plan.trials.study[plan.row_arms], np.arange(1, len(arms)))
    for own, rows in zip(arms, np.hsplit(columns, ends), strict=True):
        design = rows[:-1].reshape(len(steps), -1, rows.shape[1])[:, : len(own)]
        yield design.reshape(-1, rows.shape[1]).T, rows[-1]
