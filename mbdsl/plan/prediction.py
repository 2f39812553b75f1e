"""Queries: the plan's own equations, evaluated on the arms of a study that was never run."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Treatment, Trials
from mbdsl.plan.adjustment import slopes
from mbdsl.plan.course import TIME
from mbdsl.plan.equations import Equations
from mbdsl.plan.formulas import Formula, Solved, evaluate
from mbdsl.plan.plan import Plan
from mbdsl.plan.population import covariate_values, values_at, values_of
from mbdsl.plan.predictors import Baselines, Predictor
from mbdsl.plan.questions import At
from mbdsl.plan.rewrites import anchored_at_first_arms
from mbdsl.plan.survival import CUMULATIVE
from mbdsl.plan.variables import Draws


def new_study(plan: Plan, treatments: Sequence[Treatment], at: At) -> Plan:
    """The plan of one study with the covariates `at`. Its first arm has the reference, and anchors it."""
    every, arms = [plan.trials.treatments[0], *treatments], np.arange(len(treatments) + 1)
    trials = Trials(("new",), tuple(every), np.zeros_like(arms), arms, tuple(t.label for t in every))
    # Where a parameter has an agent's doses lumped, a dose that no trial had is like any other.
    doses, place = plan.trials.doses, dict(plan.trials.place)
    for treatment in (t for t in treatments if t.dose and t.agent in doses and plan.level.prefix):
        place.setdefault(treatment, place[Treatment(treatment.agent, doses[treatment.agent][0])])
    predictors, at = [], values_at(plan, at)
    for predictor in plan.predictors:
        modifiers = [
            replace(
                modifier,
                covariate=replace(modifier.covariate, values=np.array([value])),
                index=modifier.slopes_of(every, plan.trials),
            )
            for modifier, value in zip(
                predictor.modifiers, covariate_values(predictor.modifiers, at), strict=True
            )
        ]
        anchored = Baselines(predictor.named("mu"), np.zeros(1, int), np.zeros(1, bool))
        predictors.append(
            replace(
                predictor,
                baselines=None if plan.absolute else anchored,
                effects=predictor.effects.for_treatments(every, place, arms),
                modifiers=tuple(modifiers),
            )
        )
    return replace(plan, trials=trials, predictors=tuple(predictors), blocks=(), omitted=frozenset())


def effects(
    plan: Plan,
    draws: Draws,
    treatments: Sequence[Treatment],
    at: At,
    risk: Array | None = None,
    u: Array | None = None,
) -> Array:
    """(draws, treatments), against the reference and on the link scale. One row serves if none can vary.

    `risk` is the reference's value on that scale, if `at` does not give it. `u` holds a standard normal
    deviate for the reference and each treatment; without it the study is a typical one.
    """
    level = plan.level
    if level.prefix:
        assert plan.course and u is None
        arms = new_arms(plan, draws, treatments, at)
        values = at_times(plan, draws, arms, plan.course.effect, np.array([at.get(TIME, plan.time)]))[0]
        return np.asarray(values[:, 1:] - values[:, :1])
    if risk is None:
        risk = np.array(covariate_values([level.risk], at) if level.risk else [0.0])
    given = {**draws, level.named("mu"): risk}
    if u is not None:
        given[level.named("u")] = u
    delta = Equations(new_study(plan, treatments, at)).solved(given)[level.named("delta")]
    return np.atleast_2d(delta)[:, 1:]


def new_arms(plan: Plan, draws: Draws, treatments: Sequence[Treatment], at: At) -> dict[str, Array]:
    """By its name, each predictor in the reference and then the treatments, as (draws or 1, arms).

    `draws` holds the reference's values, as one column, if the plan has a baseline, and they are 0 if it has
    none. It may also hold deviates for a new study.
    """
    given = {p.named("mu"): draws.get(p.named("baseline"), np.zeros((1, 1))) for p in plan.predictors}
    solved = Equations(new_study(plan, treatments, at)).solved({**draws, **given})
    return {p.name: np.atleast_2d(solved[p.named("eta")]) for p in plan.predictors}


def at_times(plan: Plan, draws: Draws, arms: Draws, whole: Formula, times: Array) -> Array:
    """(times, draws or 1, arms): a formula of the plan's course, from `new_arms`. `times` may also be shaped
    (times, draws, arms)."""
    assert plan.course
    times = times.reshape(-1, 1, 1) if times.ndim == 1 else times
    values = evaluate(whole, Solved(plan.course.equations, {**draws, **arms, TIME: times}))
    return np.broadcast_to(
        values, np.broadcast_shapes(values.shape, times.shape, *map(np.shape, arms.values()))
    )


def cumulative_hazard(plan: Plan, values: Draws, times: Array) -> Array:
    """(draws, times), in the one arm whose predictors `values` holds beside the plan's variables."""
    assert plan.course and plan.survival
    started = times > 0  # At time 0 a formula may have no value.
    given = {**values, TIME: np.where(started, times, plan.survival.centre)}
    return np.asarray(started * Solved(plan.course.equations, given)[CUMULATIVE])


def population_value(plan: Plan, draws: Draws, at: At, u: Array | None = None) -> Array:
    """(draws, 1): the predictor of a plan whose effects are absolute, as a pooled baseline's are."""
    given = dict(draws) if u is None else {**draws, plan.level.named("u"): u}
    return Equations(new_study(plan, [], at)).solved(given)[plan.level.named("eta")]


def outcome_rows(plan: Plan, values: Draws, at: At) -> Solved:
    """The equations of one new arm's rows, with settings such as the followup taken from `at`."""
    settings = {name: np.array(at[name]) for name in plan.outcome.settings if name in at}
    return plan.outcome.block.solved({**values, **settings})


def on_link_scale(plan: Plan, draws: Draws, outcome: Array, at: At) -> Array:
    """(draws, 1): the predictor of an arm that has this outcome."""
    return linked(plan, draws, outcome[:, None, None], at)[:, :, 0]


def linked(plan: Plan, draws: Draws, outcomes: Array, at: At) -> Array:
    """The reverse of `outcomes`: the predictor at which each row of each arm would have its outcome."""
    # A draw from a beta or a gamma can round to the end of its support.
    (low, high), given = plan.outcome.support, {s: draws[s][:, None] for s in plan.outcome.block.symbols}
    given["outcome"] = np.clip(outcomes, low + 1e-300, high - 1e-16)
    return evaluate(plan.outcome.link, outcome_rows(plan, given, at))


def outcomes(plan: Plan, draws: Draws, eta: Array, at: At) -> Array:
    """(draws, arms, rows of an arm), from the arms' predictors."""
    block = plan.outcome.block
    values = {plan.level.name: eta[:, :, None]} | {symbol: draws[symbol][:, None] for symbol in block.symbols}
    return block.family.fitted(outcome_rows(plan, values, at)[block.family.parameter])


def redrawn_arms(plan: Plan, draws: Draws, first_arms: Array, rng: np.random.Generator) -> Array:
    """(draws, arms): the predictor in the plan's own trials, with new random effects. `first_arms` holds that
    of each study's first arm."""
    equations, baselines = Equations(anchored_at_first_arms(plan)), plan.level.baselines
    given = {**draws, **equations.fresh_deviates(rng, len(first_arms))}
    if baselines:
        given[baselines.symbol] = first_arms[:, baselines.studies]
    return np.broadcast_to(
        equations.solved(given)[plan.level.named("eta")], (len(first_arms), len(plan.trials.study))
    )


def redrawn_predictors(plan: Plan, draws: Draws, rng: np.random.Generator) -> dict[str, Array]:
    """Each predictor's `eta` in the plan's own trials, with new random effects, from one draw in which the
    baselines are those of the first arms."""
    equations = Equations(anchored_at_first_arms(plan))
    solved = equations.solved({**draws, **equations.fresh_deviates(rng, 1)})
    return {p.named("eta"): np.atleast_2d(solved[p.named("eta")]) for p in plan.predictors}


def _study_baselines(plan: Plan, predictor: Predictor, draws: Draws, eta: Array) -> Array:
    """(draws, the plan's `baseline_studies`): the reference's value, given `eta` in their `reference_arms`.
    If a study has no reference arm, this is what is expected of one."""
    groups, named = list(map(plan.reference_arms, plan.baseline_studies)), predictor.named
    arms = np.concatenate(groups)
    if predictor.treated and (is_other := plan.trials.treatment[arms] != 0).any():
        solved = Equations(plan).solved(draws)
        at_means = solved[named("effect")][..., :1]
        eta = eta - is_other * (solved[named("mean_effect")][..., arms] - at_means)
    means = [each.mean(axis=1) for each in np.hsplit(eta, np.cumsum(list(map(len, groups)))[:-1])]
    # A fit without a study says nothing of it, and is never asked.
    return np.where([plan.omitted_arms[group[0]] for group in groups], 0, np.column_stack(means))


def patient_slopes(plan: Plan, draws: Draws, treatments: Sequence[Treatment]) -> Array:
    """(draws, treatments, the covariates of patients)"""
    assert plan.adjustment
    modifiers = [modifier for modifier in plan.level.modifiers if modifier.covariate.of_patients]
    index = [modifier.slopes_of(list(treatments), plan.trials) for modifier in modifiers]
    whole, inputs = slopes(plan.adjustment.covariates, modifiers, index, len(treatments))
    return evaluate(whole, {**draws, **inputs})


def prognosis(plan: Plan, draws: Draws, start: Array, at: At) -> Array:
    """(draws, 1): how the reference's predictor changes from the covariates `start` to the means of `at`."""
    assert plan.adjustment
    means = values_of(plan.adjustment.covariates, values_at(plan, at))
    return np.asarray(patient_slopes(plan, draws, plan.trials.treatments[:1]) @ (means - start))


def reference_value(plan: Plan, draws: Draws, predictor: Predictor, study: int, at: At) -> Array:
    """(draws, 1): a study's fitted value under the reference, carried to any patients' covariates of `at`."""
    fitted = draws[predictor.named("baseline")][:, [plan.baseline_studies.index(study)]]
    if not (plan.adjustment and predictor is plan.level):
        return fitted
    return np.asarray(fitted + prognosis(plan, draws, plan.adjustment.study_means[study], at))


def with_derived(plan: Plan, parameters: Array, eta: Array | None = None) -> Array:
    """(draws, keys), from the draws of the plan's parameters and of `eta` in its `baseline_columns`. Without
    `eta`, the studies' baselines are left off the end."""
    draws, columns, baselines = plan.by_symbol(parameters), [], {}
    if eta is not None and plan.baseline_studies:
        for predictor, own in zip(plan.predictors, np.hsplit(eta, len(plan.predictors)), strict=True):
            baselines[predictor.named("baseline")] = _study_baselines(plan, predictor, draws, own)
    if baselines and plan.baseline_study is not None:
        study = plan.baseline_study
        draws |= {
            each.named("baseline"): reference_value(plan, draws | baselines, each, study, {})
            for each in plan.predictors
        }
    if plan.derived:
        solved = Equations(plan).solved(draws)
        columns += [evaluate(quantity.formula, solved) for quantity in plan.derived]
    if plan.level.prefix and plan.has_effects:
        columns.append(effects(plan, draws, plan.trials.treatments[1:], {}))
    if plan.questions.predicted:
        columns.append(effects(plan, draws, plan.questions.predicted, {}))
    columns += baselines.values()
    return np.hstack([parameters, *(np.broadcast_to(c, (len(parameters), c.shape[-1])) for c in columns)])
