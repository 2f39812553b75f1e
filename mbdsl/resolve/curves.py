"""Each agent's curve, and the curves' parameters with their default priors."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from mbdsl import ir
from mbdsl.data import Network
from mbdsl.data.arithmetic import Array, evaluate
from mbdsl.data.trials import Treatment
from mbdsl.ir import curves as written
from mbdsl.ir.expression import Binary, Call, Expression, Membership, Name, Unary
from mbdsl.ir.problems import Problems, listing, suggest
from mbdsl.plan.effects import DOSE, TOP_DOSE, Curve, Dosing
from mbdsl.plan.formulas import Apply, Formula, combined
from mbdsl.plan.priors import EFFECT_SD, Parent, Prior
from mbdsl.plan.variables import Source
from mbdsl.resolve.declarations import Declarations, Element, halfnormal, normal, users_symbol
from mbdsl.resolve.sharing import Members, agent_class, fixed_values, share

SDLOG, HILL_SDLOG, STEP_SDLOG = 1.5, 0.75, 2.5


def agents_dosing(model: ir.Model, network: Network, compared: Array) -> dict[str, Dosing]:
    """A dose counts as trialled if it is in a study that has `compared` its arms, unless none of its agent's
    is."""
    arms = network.treatment[compared[network.study]].tolist()
    seen = {part for i in arms for part in network.treatments[i].parts}
    curves = {agent: curve for agent in network.doses if (curve := model.curve_of(agent))}
    units = _common_doses(model, network, list(curves))
    resolved = {curve.name: _resolved(curve) for curve in set(curves.values())}
    dosing = {}
    for agent, curve in curves.items():
        doses = [dose for dose in network.doses[agent] if Treatment(agent, dose) in seen]
        dosing[agent] = Dosing(
            agent, resolved[curve.name], units[agent], tuple(doses or network.doses[agent])
        )
    return dosing


def _resolved(curve: ir.Curve) -> Curve:
    names = {written.TOP_DOSE: TOP_DOSE} | {name: name for name in curve.parameters} | {curve.dose: DOSE}
    return Curve(
        curve.name, as_formula(curve.formula, names), curve.parameters, curve.linear(), curve.stepped
    )


def as_formula(node: Expression, names: Mapping[str, Formula]) -> Formula:
    if not node.names():
        return float(evaluate(node, lambda _: None))
    operands = [as_formula(operand, names) for operand in node.operands]
    match node:
        case Name():
            return names[node.name]
        case Unary(operator="-"):
            return Apply("negative", (operands[0],))
        case Unary():
            return Apply("==", (operands[0], 0.0))
        case Membership():
            matches = combined("+", [Apply("==", (operands[0], choice)) for choice in operands[1:]])
            return Apply("==" if node.negated else ">", (matches, 0.0))
        case Binary(operator=operation) | Call(function="min" | "max" as operation):
            return combined(operation, operands)
        case Call():
            return Apply(node.function, tuple(operands))
    raise TypeError(node)


def _common_doses(model: ir.Model, network: Network, agents: list[str]) -> dict[str, float]:
    """The dose of each agent that a curve sees as 1."""
    if not isinstance(model.common_dose, tuple):
        return dict.fromkeys(agents, model.common_dose or 1.0)
    stated, origin, problems = dict(model.common_dose), model.origin.of("common_dose"), Problems()
    for agent in stated.keys() - network.names if agents else ():
        problems.add(f"the data have no agent '{agent}'", origin, suggest(agent, network.doses))
    if not problems and (missing := [agent for agent in agents if agent not in stated]):
        problems.add(f"common_dose leaves out {listing(missing)}", origin, "give every agent's usual dose")
    problems.check()
    return stated


def curve_sources(
    declared: Declarations, network: Network, dosing: Mapping[str, Dosing], unit: float
) -> dict[str, Source]:
    model = declared.model
    curves = [curve for curve in dict.fromkeys(map(model.curve_of, dosing)) if curve]
    fixed = {fix.parameter for fix in model.fix if fix.label is None}
    names = list(dict.fromkeys(name for curve in curves for name in curve.parameters))
    shapes = {name for curve in curves for name in curve.parameters if name not in curve.linear(fixed)}
    users = {curve.name: curve for curve in model.curves}
    sources: dict[str, Source] = {}

    def default(name: str, on: Dosing) -> Prior | None:
        doses = np.array(on.trialled) / on.unit
        if name in shapes and on.curve.name in users:
            return None
        if name in shapes and name in model.positive:
            return _shape_prior(name, doses)
        if name == "emax" and on.curve.name not in users:
            return normal(0, EFFECT_SD * unit)
        typical = {symbol: variable.typical[None] for symbol, variable in declared.variables.items()}
        given = {
            k: sources[k].of(on.agent, typical)[0] for k in on.curve.parameters if k in shapes & set(sources)
        }
        return normal(0, EFFECT_SD * unit / _multiplied(on.curve, name, doses, given))

    # What a linear parameter multiplies depends on the others, so those come first.
    for name in sorted(names, key=lambda name: name not in shapes):
        owners = [on for on in dosing.values() if name in on.curve.parameters]
        members = Members(
            name,
            users_symbol(name) if any(on.curve.name in users for on in owners) else name,
            "nonlinear" if name in shapes else "linear",
            "agent",
            [],
            partial(agent_class, model, network),
            name in shapes and name in model.positive,
        )
        if owners[0].curve.stepped:
            members = _steps(declared, network, members, owners, unit)
        else:
            members = replace(members, elements=[Element(on.agent, default(name, on)) for on in owners])
        sources[name] = share(declared, network, members, model.sharing(name))
    return {name: sources[name] for name in names}


def _steps(
    declared: Declarations, network: Network, members: Members, owners: list[Dosing], unit: float
) -> Members:
    """The steps of a monotone curve are all of one sign, so vague priors on them would add up to a sure
    effect.

    By default each has a scale of its own, which is usually small but has a long tail. So any one step can
    carry the whole effect, as on a plateau, and the prior on their sum hardly depends on their number.
    """
    steps = [Element(step.label, None, (on.agent,)) for on in owners for step in on.treatments]
    members = replace(members, elements=steps)
    stated, fixed = declared.stated(members.name), fixed_values(declared.model, network, members)
    free = [step for step in steps if step.label not in fixed and not step.first_of(stated)]
    if not free:
        return members
    counts = Counter(step.aliases for step in free)
    medians = [unit / counts[step.aliases] ** 2 for step in free]
    scales = [step._replace(typical=0.3 * unit / counts[step.aliases]) for step in free]
    priors = [Prior("lognormal", (math.log(median), STEP_SDLOG)) for median in medians]
    scale = declared.add(
        members.name, "step_scale", "sd", "treatment", scales, priors, positive=True, reported=False
    )
    defaults = {step.label: halfnormal(Parent(scale.symbol, i)) for i, step in enumerate(free)}
    return replace(
        members,
        elements=[step._replace(default=defaults.get(step.label)) for step in steps],
        default_text=(
            f"halfnormal(its own scale), which is lognormal(log({unit:.4g} / the agent's steps^2), "
            f"{STEP_SDLOG})"
        ),
    )


def _shape_prior(name: str, doses: Array) -> Prior:
    """Half of the greatest effect is expected at the median dose."""
    middle = statistics.median(doses.tolist())
    median = {"ed50": middle, "rate": math.log(2) / middle, "hill": 1.0}[name]
    return normal(math.log(median), HILL_SDLOG if name == "hill" else SDLOG)._replace(family="lognormal")


def _multiplied(curve: Curve, name: str, doses: Array, given: Mapping[str, Array]) -> float:
    """What a coefficient multiplies at the top dose. If that vanishes, as log(1) does, at its largest."""
    values = dict.fromkeys(curve.parameters, np.zeros(1)) | dict(given)
    with_it, without = (curve.value(doses, doses[-1], values | {name: np.array(v)}) for v in (1.0, 0.0))
    sizes = np.abs(np.broadcast_to(with_it - without, doses.shape))
    size = sizes[-1] if sizes[-1] > 0.01 * sizes.max() else sizes.max()
    return float(np.clip(size, 1e-15, 1e15)) if 0 < size < np.inf else 1.0
