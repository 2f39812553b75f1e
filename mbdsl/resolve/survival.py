"""A survival model: each arm has a level, and its study's shapes unless treatment acts on those too."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from mbdsl.data import Network
from mbdsl.data.follow_up import FollowUp, cox_exposures
from mbdsl.ir import Model
from mbdsl.ir.hazards import ACCELERATED, SHAPE, SMOOTHING, SPLINE, HazardForm, find_hazard
from mbdsl.ir.problems import error, listing
from mbdsl.ir.treated import treated
from mbdsl.plan import Plan
from mbdsl.plan.blocks import Block
from mbdsl.plan.course import Course
from mbdsl.plan.formulas import Equation, formula
from mbdsl.plan.predictors import LEVEL, Predictor
from mbdsl.plan.priors import EFFECT_SD
from mbdsl.plan.questions import UsedPrior
from mbdsl.plan.survival import LOG_HAZARD, Survival, arm_terms, likelihood
from mbdsl.resolve.adjustment import resolve_adjustment
from mbdsl.resolve.declarations import Declarations, normal
from mbdsl.resolve.hazards import HAZARDS, TREATED_SMOOTHING, Hazard, Times, rounded_time
from mbdsl.resolve.observations import contrast_blocks
from mbdsl.resolve.survival_patients import with_survival_covariates
from mbdsl.resolve.treated import Parameter, in_leading_order, study_predictor, treated_predictor

STEPS = 120  # of a Kaplan-Meier curve as it is kept
SMOOTHING_SCALE = 1.0  # of the half-normal prior on how far the log hazard wanders over the follow-up
# The treatments' steps of a spline average nothing in each study, as the study has steps of its own.
AVERAGE_STEP_SD = 0.01


def hazard_of(model: Model, network: Network) -> tuple[HazardForm, Times, Hazard]:
    form, arms = find_hazard(model.hazard or ""), network.observations.patients
    if not arms:
        cause = f"model '{model.name}' has only published hazard ratios, so it has no curve to fit"
        raise error(
            cause, model.origin.of("hazard"), "write 'likelihood normal' and 'link log' for those alone"
        )
    time, event = np.concatenate([arm.time for arm in arms]), np.concatenate([arm.event for arm in arms])
    if not event.any():
        raise error(f"no patient of model '{model.name}' has an event", model.origin, "check the status")
    centre, last = rounded_time(np.median(time[time > 0])), rounded_time(time.max(), up=True)
    if form.name == "piecewise" and form.arguments[-1] >= time.max():
        cause = f"the cut point at {form.arguments[-1]:g} is not before the last time in the data, {last:g}"
        raise error(cause, model.origin.of("hazard"), "cut points are in the data's units")
    times = Times(centre, last, time[event], len(treated(model)) > 1)
    return form, times, HAZARDS[form.name](form, times)


def resolve_survival(declared: Declarations, network: Network, plan: Plan) -> Plan:
    """`plan` has the trials alone. This gives it predictors, blocks and a course."""
    model, points = declared.model, network.observations
    form, times, hazard = hazard_of(model, network)
    accelerated = form.name in ACCELERATED
    proportional = not (accelerated or times.treats_shape)
    if network.contrasts and not proportional:
        cause = f"study {network.studies[-1]} gives a hazard ratio, and this model's ratios change with time"
        hint = "use a model with proportional hazards, or leave such studies out with 'where'"
        raise error(cause, model.origin.of("treats" if times.treats_shape else "hazard"), hint)

    crude = np.array([arm.log_rate for arm in points.patients]) + hazard.offset
    study, studies = network.study[points.arm], np.arange(network.arm_studies)
    centres = np.bincount(study, crude) / np.bincount(study)
    compared = np.ones(len(network.studies), bool)
    compared[studies] = np.bincount(study, points.values["events"]) > 0
    level = Parameter(LEVEL, LEVEL, studies, centres, EFFECT_SD)
    predictors = [treated_predictor(declared, network, level, plan.nodes, compared)]
    adjustment = resolve_adjustment(declared, network, 1.0, compared)
    of_shapes = _without_patient_covariates(model, network)
    before = set(declared.variables)
    for name, spread in zip(form.shapes, hazard.spreads, strict=True):
        shape = Parameter(name, name, studies, 0.0, spread, spread, spread / 4, name in form.positive)
        if form.name == SPLINE:
            own = name.replace(SHAPE, "bend")
            predictors.append(study_predictor(declared, network, shape._replace(name=own, symbol=own)))
            shape = shape._replace(spread=AVERAGE_STEP_SD)
        if name in treated(model):
            predictors.append(treated_predictor(declared, of_shapes, shape, plan.nodes, compared))
            _start_near(declared, predictors[-1], spread)
        elif form.name != SPLINE:
            predictors.append(_study_shape(declared, network, shape))
            _start_near(declared, predictors[-1], spread)
    steps = [symbol for symbol in declared.variables if symbol not in before and form.name == SPLINE]
    symbols = _smoothing(declared, steps, times.treats_shape) if steps else ()

    of_studies = (np.flatnonzero(study == each) for each in studies)
    exposures = np.concatenate([cox_exposures([points.patients[arm] for arm in arms]) for arms in of_studies])
    inputs, equations = likelihood(hazard.equations, arm_terms(points.patients, hazard.breaks))
    block = Block(
        "arm",
        "survival",
        points.arm,
        ("",) * len(points.arm),
        {
            "events": points.values["events"],
            "n": points.values["n"],
            "crude": crude,
            "exposure": exposures,
            **inputs,
        },
        equations,
        {predictor.name: formula("0 * crude") for predictor in predictors} | {LEVEL: "crude"},
        symbols,
        coefficients=hazard.coefficients or tuple(predictor.name for predictor in predictors),
    )
    followup = np.full(len(network.study), times.last)  # A published hazard ratio does not say.
    followup[points.arm] = [rounded_time(arm.time.max(), up=True) for arm in points.patients]
    digitised = [np.c_[np.full(len(dots), arm), dots] for arm, dots in points.digitised.items()]
    survival = Survival(
        model.hazard or "",
        times.centre,
        proportional,
        (*steps, *symbols),
        np.array(
            [
                arm.kaplan_meier(np.linspace(0, end, STEPS + 1))
                for arm, end in zip(points.patients, followup, strict=False)
            ]
        ),
        np.concatenate([np.zeros((0, 3)), *digitised]),
        points.patients,
        hazard.breaks,
    )
    leading = in_leading_order(model, [each for each in predictors if each.treated])
    if leading[0].name != LEVEL:
        cause = "a dose curve on a shape needs one on the level too"
        raise error(cause, model.origin.of("dose"), "remove 'on' from the dose statement")
    is_acceleration = accelerated and not times.treats_shape
    plan = replace(
        plan,
        adjustment=adjustment,
        predictors=(*leading, *(each for each in predictors if not each.treated)),
        variables=tuple(declared.variables.values()),
        blocks=(block, *contrast_blocks(network)),
        scale=replace(plan.scale, effect="acceleration factor") if is_acceleration else plan.scale,
        course=Course(
            (*hazard.equations, Equation("survival", formula("exp(-cumulative_hazard)"))),
            effect=LEVEL if proportional else LOG_HAZARD,
            outcome="survival",
            needs_baseline=not (proportional or hazard.is_linear),
            followup=followup,
            unit=model.time_unit,
            survival=survival,
        ),
    )
    return with_survival_covariates(plan, network, hazard.equations)


def _without_patient_covariates(model: Model, network: Network) -> Network:
    """Those act on the level alone."""
    own = network.case_mix.covariates if network.case_mix else {}
    for each in (each for each in model.regress if each.column in own and set(each.on) - {LEVEL}):
        cause = f"{each.column} differs between patients, so it can act only on the level"
        raise error(cause, each.origin, "remove 'on' and what follows it")
    return replace(network, covariates={k: v for k, v in network.covariates.items() if k not in own})


def _study_shape(declared: Declarations, network: Network, shape: Parameter) -> Predictor:
    """A positive shape has a log-normal prior, and the variable is its log."""
    predictor = study_predictor(declared, network, shape)
    if not shape.positive:
        return predictor
    assert predictor.baselines and shape.spread
    symbol, stated = predictor.baselines.symbol, declared.stated(shape.name)
    for statement in stated.values():
        if statement.distribution.family != "lognormal" or statement.label is not None:
            cause = f"the prior on {shape.name} must be lognormal, and the same for every study"
            raise error(cause, statement.origin, f"as in: prior {shape.name} ~ lognormal(0, 0.5)")
    mean, sd = stated[None].distribution.arguments if stated else (0.0, shape.spread)
    variable, prior = declared.variables[symbol], normal(mean, sd)._replace(stated=bool(stated))
    declared.variables[symbol] = replace(
        variable, priors=(prior,) * variable.size, typical=np.full(variable.size, mean)
    )
    declared.used[symbol] = [UsedPrior(shape.name, str(prior._replace(family="lognormal")), not stated)]
    return predictor


def _start_near(declared: Declarations, predictor: Predictor, spread: float) -> None:
    """Far from a constant hazard the likelihood overflows, so the sampler's first steps must be short."""
    for symbol in [*predictor.symbols, *([predictor.baselines.symbol] if predictor.baselines else [])]:
        variable = declared.variables[symbol]
        declared.variables[symbol] = replace(variable, spread=np.minimum(variable.spread, spread / 10))


def _smoothing(declared: Declarations, steps: list[str], treats_shape: bool) -> tuple[str, ...]:
    """The SDs of a spline's steps. The table of priors has those in place of the standardised steps."""
    for symbol in steps:
        declared.used.pop(symbol, None)
    names = {SMOOTHING: SMOOTHING} | ({f"{SHAPE}.{SMOOTHING}": TREATED_SMOOTHING} if treats_shape else {})
    return tuple(
        declared.standard_deviation(name, symbol, SMOOTHING_SCALE).symbol for name, symbol in names.items()
    )


def survival_remarks(model: Model, plan: Plan) -> Iterator[str]:
    """What the data do not inform, and a direction that is easily mistaken."""
    if not (survival := plan.survival):
        return
    trials, form = plan.trials, find_hazard(survival.family)
    if model.better == "higher":
        yield (
            f"In model '{model.name}', 'better higher' ranks first the treatment whose events come soonest, "
            "as for a time to recovery. If longer survival is better, write 'better lower'."
        )
    arms = list(zip(trials.study.tolist(), trials.arm_labels, survival.patients, strict=False))
    if empty := [f"{label} in {trials.studies[study]}" for study, label, arm in arms if not arm.event.any()]:
        yield f"Nobody had an event on {listing(empty)}, so the data give only an upper limit to that hazard."
    if form.name == "piecewise":
        by_study: dict[int, list[FollowUp]] = {}
        for study, _, arm in arms:
            by_study.setdefault(study, []).append(arm)
        edges = [0.0, *form.arguments, np.inf]
        lacking = [
            f"{trials.studies[study]} ({f'{start:g} to {end:g}' if end < np.inf else f'after {start:g}'})"
            for study, own in by_study.items()
            for start, end in pairwise(edges)
            if not any((arm.event & (arm.time > start) & (arm.after <= end)).any() for arm in own)
        ]
        if lacking:
            yield (
                f"In model '{model.name}' some intervals have no events, so the study's hazard there rests "
                f"on the prior: {listing(lacking)}."
            )
