"""A planned trial in a time course. It has one visit, at the time of the model's answers, and its reference
follows the curve of one of the real trials."""

from dataclasses import replace

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.analysis.parameters import examined
from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Treatment
from mbdsl.plan import Plan, prediction
from mbdsl.plan.blocks import Block
from mbdsl.plan.course import TIME
from mbdsl.plan.linearity import is_on_link_scale
from mbdsl.plan.predictors import LEVEL, Baselines, Predictor
from mbdsl.plan.rewrites import with_variables
from mbdsl.plan.variables import Draws


def _has(predictor: Predictor, study: int) -> bool:
    return predictor.baselines is not None and study in predictor.baselines.studies


def _shows_reference(plan: Plan, study: int) -> bool:
    """At the time of the visit: by a visit then, or by enough others to give its own curve."""
    block = plan.blocks[0]
    times = block.inputs[TIME][block.arm == plan.trials.baseline[study]]
    return plan.time in times or len(times) >= sum(_has(each, study) for each in plan.predictors)


def like_studies(plan: Plan) -> list[int]:
    """The real trials that it may be like: the study of the baseline, or else those with a reference arm.
    All of them give levels, or all give changes."""
    known = np.flatnonzero(plan.trials.has_reference).tolist()
    known = [s for s in known if s not in plan.omitted and all(_has(each, s) for each in examined(plan))]
    if not is_on_link_scale(plan.blocks[0]):  # Then the trial's precision depends on the reference's value.
        known = [study for study in known if _shows_reference(plan, study)]
    if plan.baseline_study in known:
        return [plan.baseline_study]
    return [study for study in known if _has(plan.predictors[-1], study)] or known


def _own_predictors(plan: Plan) -> list[Predictor]:
    """Those that it has a baseline of. Without a curve, it has none at other times."""
    like = like_studies(plan)[:1]
    return [each for each in (*examined(plan), plan.predictors[-1]) if like and _has(each, like[0])]


def reference_values(fit: Fitted) -> Array:
    """Those that the reference could have at the visit, on the link scale."""
    plan, (draws, etas) = fit.plan, fit.with_arms
    first = plan.trials.baseline[like_studies(plan)]
    by_predictor = zip(plan.predictors, np.hsplit(etas, len(plan.predictors)), strict=True)
    arms = {predictor.name: eta[:, first] for predictor, eta in by_predictor}
    return prediction.at_times(plan, draws, arms, LEVEL, np.array([plan.time])).ravel()


def with_baselines(plan: Plan, real: Plan, name: str) -> Plan:
    """Of its last study, under the priors that a real trial has."""
    own, predictors, variables = {each.name for each in _own_predictors(real)}, [], []
    for predictor in plan.predictors:
        if before := predictor.baselines:
            baselines = replace(before, averaged=np.append(before.averaged, False))
            if predictor.name in own:
                mu, like = plan.variable[before.symbol], like_studies(real)
                first, *_ = places = np.searchsorted(before.studies, like)
                prior = mu.priors[first]
                if prior.is_vague and not predictor.treated:  # It must cover the start of any of them.
                    centre, sd = prior.numbers
                    prior = prior._replace(arguments=(centre, sd + float(np.ptp(mu.typical[places]))))
                elements = np.append(np.arange(mu.size), first)
                mu = replace(mu, typical=mu.typical[elements], spread=mu.spread[elements])
                variables.append(replace(mu, labels=(*mu.labels, name), priors=(*mu.priors, prior)))
                studies = np.append(before.studies, len(before.averaged))
                baselines = Baselines(
                    mu.symbol, studies, np.append(before.averaged, before.averaged[like[0]])
                )
            predictor = replace(predictor, baselines=baselines)
        predictors.append(predictor)
    return replace(with_variables(plan, variables), predictors=tuple(predictors))


def with_true_baselines(real: Plan, truth: Draws, first: Treatment, rng: np.random.Generator) -> Draws:
    """The truth with the baselines of its `first` arm."""
    study, values, own = rng.choice(like_studies(real)), dict(truth), _own_predictors(real)
    for each in own:
        assert each.baselines
        values[each.named("baseline")] = truth[each.baselines.symbol][:, each.baselines.studies == study]
    arms = prediction.new_arms(real, values, [first], real.questions.population)
    for each in own:
        assert each.baselines
        values[each.baselines.symbol] = np.hstack([truth[each.baselines.symbol], arms[each.name][:, 1:]])
    return values


def with_visit(real: Plan, rows: Block, arms: int) -> Plan:
    """`rows` are those of so many new arms, as an ordinary model would have them."""
    assert real.course
    block, times = real.blocks[0], np.full(len(rows.arm), real.time)
    inputs, serial = {**rows.inputs, TIME: times}, block.serial
    if serial:
        runs = rows.correlations or (np.ones((1, 1)),) * arms
        serial = replace(serial, base=serial.base + runs, times=(*serial.times, *np.split(times, len(runs))))
    block = replace(
        block,
        arm=np.append(block.arm, rows.arm),
        versus=None if rows.versus is None else np.r_[block.versus, rows.versus],
        labels=block.labels + (f"time {real.time:g}",) * len(times),
        inputs={name: np.append(values, inputs[name]) for name, values in block.inputs.items()},
        serial=serial,
        correlations=serial.typical if serial else (),
    )
    course = replace(real.course, followup=np.append(real.course.followup, np.full(arms, real.time)))
    return replace(real, blocks=(block, *real.blocks[1:]), course=course)


def as_ordinary(plan: Plan, rows: Block) -> Plan:
    """With only the planned trial's `rows`, which take any outcomes that have been drawn for it."""
    drawn = {name: values[-len(rows.arm) :] for name, values in plan.blocks[0].inputs.items()}
    level = replace(plan.level, name=LEVEL, prefix="", unit=1.0)
    return replace(
        plan, predictors=(level,), blocks=(replace(rows, inputs={**rows.inputs, **drawn}),), course=None
    )
