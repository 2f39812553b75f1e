"""A time course: on the link scale, an arm's value at time t is its study's start plus a curve g(t)."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mbdsl.data import Network
from mbdsl.data.arithmetic import Array
from mbdsl.ir import Curve, Model
from mbdsl.ir.curves import TOP_DOSE
from mbdsl.ir.expression import number_text
from mbdsl.ir.problems import error, listing
from mbdsl.ir.times import correlation_gap, find_time_curve, knots_of
from mbdsl.ir.treated import RHO, START, treated
from mbdsl.plan import Plan
from mbdsl.plan.blocks import Block
from mbdsl.plan.course import TIME, Course
from mbdsl.plan.formulas import Apply, Equation, Formula, combined, evaluate, formula, substituted
from mbdsl.plan.predictors import LEVEL
from mbdsl.plan.priors import EFFECT_SD, Prior, as_normal
from mbdsl.plan.questions import UsedPrior
from mbdsl.plan.serial import TYPICAL_RHO, Serial
from mbdsl.resolve.curves import HILL_SDLOG, SDLOG, as_formula
from mbdsl.resolve.declarations import Declarations, Element, normal, stated_prior, users_symbol
from mbdsl.resolve.likelihoods import Likelihood
from mbdsl.resolve.treated import (
    Parameter,
    in_leading_order,
    random_effects,
    study_predictor,
    treated_predictor,
)

MOST_SPLIT = 30  # times
LOG_EFFECT_SD, LOG_TAU_SCALE = 1.0, 0.5  # for a positive parameter: one SD makes an onset 2.7 times as fast
CURVE = "g"


class Sizes(NamedTuple):
    """Of the data, on the link scale. The default priors follow them, and so are free of units."""

    effect: float  # the largest difference between two arms of a study at one time
    change: float  # the largest distance of an arm from its start, or `effect` if that is larger
    starts: Array  # each study's mean at its first time


def resolve_time_course(declared: Declarations, network: Network, likelihood: Likelihood, plan: Plan) -> Plan:
    """`plan` has the trials alone. This gives it predictors, blocks and a course."""
    model = declared.model
    blocks = _rows(model, network, likelihood)
    times = np.concatenate([block.inputs[TIME] for block in blocks])
    arms = np.concatenate([*(b.arm for b in blocks), *(b.versus for b in blocks if b.versus is not None)])
    followup = np.zeros(len(network.study))
    np.maximum.at(followup, arms, np.r_[times, blocks[-1].inputs[TIME] if network.contrasts else []])
    if not followup.any():
        raise error("every time is 0, which is before treatment", model.origin.of("time"), "check the column")

    sizes, curve = _sizes(network, likelihood, blocks), find_time_curve(model.time or "", model.curves)
    shared = None
    if curve:
        parameters, whole, symbols = _on_curve(declared, network, curve, times, sizes)
    else:
        parameters, whole, symbols = *_split(model, network, blocks, sizes), ()
        shared = random_effects(declared, sizes.effect) if model.effects == "random" else None
    compared = np.ones(len(network.studies), bool)
    predictors = [
        treated_predictor(declared, network, each, plan.nodes, compared, shared) for each in parameters
    ]

    for time in () if curve else parameters:
        # All the times have the same priors, so those are listed once, as a spec would state them.
        prefix = f"{time.name}."
        for symbol in (symbol for symbol in declared.used if symbol.startswith(f"{time.symbol}_")):
            declared.used[symbol] = [
                UsedPrior(name.removeprefix(prefix), prior.replace(prefix, ""), default)
                for name, prior, default in declared.used[symbol]
            ]

    unchanged = _unchanged(model, network)
    start = Parameter(START, START, unchanged, sizes.starts[unchanged], EFFECT_SD * sizes.change)
    bends = bool(curve and not set(treated(model)) <= set(curve.linear(_fixed(model))))
    equations = (
        Equation(CURVE, whole, "The curve over time, which is 0 at time 0."),
        Equation(LEVEL, formula("start + g")),
        *likelihood.equations,
    )
    rho = _rho(declared, blocks)
    finished = [_finished(model, block, equations, parameters, symbols, rho, bends) for block in blocks]
    return replace(
        plan,
        predictors=(*in_leading_order(model, predictors), study_predictor(declared, network, start)),
        variables=tuple(declared.variables.values()),
        blocks=tuple(finished),
        course=Course(
            equations,
            effect=CURVE,
            outcome=likelihood.outcome,
            needs_baseline=bends,
            followup=followup,
            unit=model.time_unit,
            only=() if curve else tuple(np.unique(times[times > 0]).tolist()),
        ),
    )


def _fixed(model: Model) -> dict[str, float]:
    return {fix.parameter: fix.value for fix in model.fix}


def _rows(model: Model, network: Network, likelihood: Likelihood) -> list[Block]:
    """The blocks with their data, and with their correlations at one time."""
    blocks, gap = [], correlation_gap(model.correlation or "none")
    if network.arm_studies:
        points = network.observations
        inputs = {name: values for name, values in points.values.items() if name != "change"}
        block = Block("arm", likelihood.outcomes.family, points.arm, (), inputs, (), {})
        runs = np.split(inputs[TIME], np.flatnonzero(np.diff(points.arm)) + 1)
        if model.correlation not in (None, "none") and len(runs) < len(points.arm):
            bases = tuple(np.ones((len(run), len(run))) for run in runs)
            block = replace(block, serial=Serial(0.0, bases, gap, tuple(runs)))
        blocks.append(block)
    if network.contrasts:
        timed = [study.timed for study in network.contrasts if study.timed is not None]
        arm, versus, time = np.concatenate(timed).T
        errors = [np.sqrt(study.covariance.diagonal()) for study in network.contrasts]
        bases = tuple(
            s.covariance / np.outer(se, se) for s, se in zip(network.contrasts, errors, strict=True)
        )
        estimates = np.concatenate([study.estimates for study in network.contrasts])
        inputs = {"mean": estimates, "se": np.concatenate(errors), TIME: time}
        serial = Serial(0.0, bases, gap, tuple(each[:, 2] for each in timed))
        blocks.append(
            Block(
                "contrast",
                "normal",
                arm.astype(int),
                (),
                inputs,
                (),
                {},
                (),
                versus.astype(int),
                serial=serial,
            )
        )
    return blocks


def _rho(declared: Declarations, blocks: list[Block]) -> str | float:
    model = declared.model
    repeated = any(np.ptp(times) for block in blocks if block.serial for times in block.serial.times)
    if model.correlation in (None, "none") or not repeated:
        declared.reachable[RHO] = {None: None}
        return 0.0
    if RHO in _fixed(model):
        return _fixed(model)[RHO]
    uniform = Element(None, Prior("uniform", (0.0, 1.0)), typical=TYPICAL_RHO)
    return declared.declare(RHO, RHO, "nonlinear", "study", [uniform]).symbol


def _finished(
    model: Model,
    block: Block,
    equations: tuple[Equation, ...],
    parameters: list[Parameter],
    symbols: tuple[str, ...],
    rho: str | float,
    bends: bool,
) -> Block:
    if block.versus is not None:
        if bends:
            cause = (
                f"with 'treats {listing(treated(model))}' a difference depends on each arm's own curve, "
                "which published contrasts do not show"
            )
            raise error(cause, model.origin.of("treats"), "give the arms, or remove 'treats'")
        # The curve is linear in what is treated, so its other terms are the same in both arms.
        curve = equations[0].formula
        untreated = substituted(curve, {parameter.symbol: 0.0 for parameter in parameters})
        if model.treats or model.curves or model.fix:
            curve = formula("curve - untreated", curve=curve, untreated=untreated)
        equations = (Equation("theta", curve, "The difference between the two arms' curves."),)
    serial = block.serial and replace(block.serial, rho=rho)
    return replace(
        block,
        labels=tuple(f"time {time:g}" for time in block.inputs[TIME].tolist()),
        equations=equations,
        crude={parameter.symbol: float(np.mean(parameter.centres)) for parameter in parameters},
        symbols=(*symbols, serial.symbol) if serial and serial.symbol else symbols,
        serial=serial,
        correlations=serial.typical if serial else (),
    )


def _unchanged(model: Model, network: Network) -> Array:
    """The studies that give arms' own values, and not their changes from baseline."""
    points = network.observations
    changed = network.study[points.arm[points.values["change"] > 0]] if network.arm_studies else np.zeros(0)
    if len(changed) and (model.likelihood != "normal" or model.link_name == "log"):
        cause = (
            f"study {network.studies[changed[0]]} gives changes from baseline, which have no "
            f"{model.link_name}"
        )
        raise error(cause, model.origin.of("time"), "give the outcome itself at each time")
    return np.setdiff1d(np.arange(network.arm_studies), changed)


def _sizes(network: Network, likelihood: Likelihood, blocks: list[Block]) -> Sizes:
    at_once: dict[tuple[int, float], list[float]] = defaultdict(list)
    starts, changes, errors = np.zeros(len(network.studies)), [0.0], [0.0]
    for block in blocks:
        study, time, values = network.study[block.arm], block.inputs[TIME], block.inputs.get("mean", 0)
        if block.versus is None:
            values = evaluate(
                substituted(likelihood.link, {"outcome": likelihood.outcomes.crude}), block.inputs
            )
        for key, value in zip(zip(study.tolist(), time.tolist(), strict=True), np.ravel(values), strict=True):
            at_once[key] += [value] if block.versus is None else [value, 0.0]
        if "se" in block.inputs:
            errors.append(np.median(block.inputs["se"]) * (2**0.5 if block.versus is None else 1))
        if block.versus is None:
            for (own, _), seen in sorted(at_once.items(), reverse=True):
                starts[own] = np.mean(seen)
            is_change = network.observations.values["change"] > 0
            changes.append(np.abs(values - np.where(is_change, 0, starts[study])).max())
    effect = float(max(*map(np.ptp, at_once.values()), *errors)) if likelihood.in_own_units else 1.0
    return Sizes(effect, max(effect, *changes), starts)


def _shape_prior(name: str, times: Array) -> Prior:
    """Half of the plateau is expected at the median time."""
    middle = float(np.median(times[times > 0]))
    median = {"et50": middle, "onset": math.log(2) / middle, "steepness": 1.0}[name]
    return normal(math.log(median), HILL_SDLOG if name == "steepness" else SDLOG)._replace(family="lognormal")


def _on_curve(
    declared: Declarations, network: Network, curve: Curve, times: Array, sizes: Sizes
) -> tuple[list[Parameter], Formula, tuple[str, ...]]:
    """The treated parameters, the formula of g, and the symbols of its other variables."""
    model, studies = declared.model, np.arange(network.arm_studies)
    fixed, chosen, is_users = _fixed(model), treated(model), curve in model.curves
    if beyond := [knot for knot in knots_of(curve.name) if knot >= times.max()]:
        cause = f"the knot at {beyond[0]:g} is not before the last time in the data, {times.max():g}"
        raise error(cause, model.origin.of("time"), "knots are in the data's units")
    symbols = {name: users_symbol(name) if is_users else name for name in curve.parameters}
    # At time 0 the curve is 0 whatever its formula, which is kept from a log or a power of 0.
    names: dict[str, Formula] = {TOP_DOSE: float(times.max()), **symbols}
    names[curve.dose] = formula("time + (1 - (time > 0))")
    whole = formula("(time > 0) * curve", curve=as_formula(curve.formula, names))
    whole = substituted(whole, {symbols[name]: fixed[name] for name in symbols if name in fixed})

    linear, parameters, typical = curve.linear(fixed), {}, dict.fromkeys(symbols.values(), np.zeros(1))
    for name in (name for name in curve.parameters if name not in (*linear, *fixed)):
        default, positive = None if is_users else _shape_prior(name, times), name in curve.positive
        if name in chosen:
            stated = declared.stated(f"{name}.mu").get(None) or declared.stated("mu").get(None)
            centre, spread = default.numbers if default else (0.0, None)
            sd, scale = (LOG_EFFECT_SD, LOG_TAU_SCALE) if positive else _stated_sizes(declared, name)
            parameters[name] = Parameter(name, symbols[name], studies, centre, spread, sd, scale, positive)
            middle = stated.distribution.arguments[0] if stated and not default else centre
            typical[symbols[name]] = np.exp([min(middle, 300)]) if positive else np.array([middle])
        else:
            if not default and not declared.stated(name):
                hint = f"state one, as in: prior {name} ~ {'lognormal' if positive else 'normal'}(..., ...)"
                raise error(
                    f"{curve.name} is not linear in {name}, so that has no default prior", curve.origin, hint
                )
            elements = [Element(None, default)]
            typical[symbols[name]] = declared.declare(
                name, symbols[name], "nonlinear", "", elements, positive
            ).typical
    for name in linear:
        size = _multiplied(model, curve, whole, symbols[name], typical | {TIME: times})
        effect, change = sizes.effect / size, sizes.change / size
        if name in chosen:
            parameters[name] = Parameter(
                name, symbols[name], studies, 0.0, EFFECT_SD * change, EFFECT_SD * effect, effect
            )
        else:
            declared.declare(
                name, symbols[name], "nonlinear", "", [Element(None, normal(0, EFFECT_SD * change))]
            )
    logs = {each.symbol: Apply("exp", (each.symbol,)) for each in parameters.values() if each.positive}
    others = tuple(symbols[name] for name in curve.parameters if name not in (*chosen, *fixed))
    # A parameter that the curve is linear in leads, since its effects have the sign of the arms' differences.
    ordered = sorted(chosen, key=lambda name: name not in linear)
    return [parameters[name] for name in ordered], substituted(whole, logs), others


def _stated_sizes(declared: Declarations, name: str) -> tuple[float, float]:
    """For a parameter whose unit only the user knows: an effect may be as large as its baselines vary."""
    stated = declared.stated(f"{name}.mu").get(None) or declared.stated("mu").get(None)
    spread = as_normal(stated_prior(stated.distribution))[1] if stated else 1.0
    return spread, spread / 2


def _multiplied(model: Model, curve: Curve, whole: Formula, symbol: str, values: dict[str, Array]) -> float:
    """The most that a coefficient is multiplied by, at the times of the data."""
    with_it, without = (evaluate(whole, values | {symbol: np.array([value])}) for value in (1.0, 0.0))
    if not np.isfinite(with_it - without).all():
        time = values[TIME][~np.isfinite(with_it - without)][0]
        cause = f"the curve {curve.name} is not a finite number at time {time:g}"
        hint = "check its formula, and that its priors suit the unit of time"
        raise error(cause, curve.origin if curve.origin.file else model.origin.of("time"), hint)
    return float(np.clip(np.abs(with_it - without).max(), 1e-30, 1e50))


def _split(
    model: Model, network: Network, blocks: list[Block], sizes: Sizes
) -> tuple[list[Parameter], Formula]:
    """Each time after 0 has a parameter of its own."""
    distinct = sorted({time for block in blocks for time in block.inputs[TIME].tolist()} - {0.0})
    if len(distinct) > MOST_SPLIT:
        cause = f"the data have {len(distinct)} different times, and 'time split' takes at most {MOST_SPLIT}"
        raise error(cause, model.origin.of("time"), "make a column that groups them, or use a curve")

    def parameters() -> Iterator[Parameter]:
        for number, time in enumerate(distinct, 1):
            rows = blocks[0].arm[(blocks[0].inputs[TIME] == time) & (blocks[0].versus is None)]
            name, studies = f"t{number_text(time)}", np.unique(network.study[rows])
            yield Parameter(
                name, f"time_{number}", studies, 0.0, EFFECT_SD * sizes.change, EFFECT_SD * sizes.effect
            )

    every = list(parameters())
    terms = [
        Apply("*", (Apply("==", (TIME, time)), parameter.symbol))
        for time, parameter in zip(distinct, every, strict=True)
    ]
    return every, combined("+", list(terms))
