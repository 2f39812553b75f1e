"""The parameters of a model's curves, with their default priors. docs/methods.md gives the reasons."""

import math
import statistics
from collections.abc import Iterator, Mapping

import numpy as np

from mbdsl.compiler.parameters import EFFECT_SD, Element, normal
from mbdsl.compiler.python import users_symbol
from mbdsl.compiler.sharing import Members, Quantity, agent_class, share
from mbdsl.data.arithmetic import Array, evaluate
from mbdsl.data.network import Network, Treatment
from mbdsl.ir.curves import TOP_DOSE, Curve
from mbdsl.ir.expression import Name
from mbdsl.ir.model import Model
from mbdsl.ir.priors import Distribution

SDLOG, HILL_SDLOG = 1.5, 0.75


def curve_value(curve: Curve, dose: Array, top: Array | float, parameters: Mapping[str, Array]) -> Array:
    values = {TOP_DOSE: np.asarray(top), **parameters, curve.dose: dose}
    return evaluate(curve.formula, lambda node: values[node.name] if isinstance(node, Name) else None)


def curve_quantities(
    model: Model, network: Network, curves: Mapping[str, Curve], unit: Mapping[str, float], scale: float
) -> dict[str, Quantity]:
    """`curves` holds the curve of each agent that has one."""
    distinct = list(dict.fromkeys(curves.values()))
    fixed = {fix.parameter for fix in model.fix if fix.label is None}
    names = list(dict.fromkeys(name for curve in distinct for name in curve.parameters))
    bent = {name for curve in distinct for name in curve.parameters if name not in curve.linear(fixed)}
    found: dict[str, Quantity] = {}

    def elements(name: str) -> Iterator[Element]:
        for agent, curve in ((agent, curve) for agent, curve in curves.items() if name in curve.parameters):
            doses = np.array(network.doses[agent]) / unit[agent]
            if curve.stepped:
                default = Distribution(family="halfnormal", arguments=(EFFECT_SD * scale,))
                yield from (
                    Element(Treatment(agent, x).label, default, (agent,)) for x in network.doses[agent]
                )
            elif name in bent and (curve in model.curves or name in curve.positive):
                yield Element(agent, None if curve in model.curves else _shape_prior(name, doses))
            elif name == "emax" and curve not in model.curves:
                yield Element(agent, normal(0, EFFECT_SD * scale))
            else:
                given = {
                    k: q.typical[q.index[agent]] for k, q in found.items() if k in bent and agent in q.index
                }
                yield Element(agent, normal(0, EFFECT_SD * scale / _term(curve, name, doses, given)))

    # The size of a linear parameter's term depends on the others, so those come first.
    for name in sorted(names, key=lambda name: name not in bent):
        own = any(name in curve.parameters for curve in distinct if curve in model.curves)
        members = Members(
            name,
            users_symbol(name) if own else name,
            "nonlinear" if name in bent else "linear",
            list(elements(name)),
            lambda element: agent_class(model, network, element.label or ""),
            name in bent and name in model.positive,
        )
        found[name] = share(model, network, members)
    return {name: found[name] for name in names}


def _shape_prior(name: str, doses: Array) -> Distribution:
    """Half of the greatest effect is expected at the median dose."""
    middle = statistics.median(doses.tolist())
    median = {"ed50": middle, "rate": math.log(2) / middle, "hill": 1.0}[name]
    return normal(math.log(median), HILL_SDLOG if name == "hill" else SDLOG, "lognormal")


def _term(curve: Curve, name: str, doses: Array, given: Mapping[str, Array]) -> float:
    """What a coefficient multiplies at the top dose. If that vanishes, as log(1) does, at its largest."""
    values = dict.fromkeys(curve.parameters, np.zeros(1)) | dict(given)
    with_it, without = (
        curve_value(curve, doses, doses[-1], values | {name: np.array(v)}) for v in (1.0, 0.0)
    )
    sizes = np.abs(np.broadcast_to(with_it - without, doses.shape))
    size = sizes[-1] if sizes[-1] > 0.01 * sizes.max() else sizes.max()
    return float(np.clip(size, 1e-15, 1e15)) if 0 < size < np.inf else 1.0
