"""Rewrites of a compiled model, for the fits that check it. Each keeps its parent's resolved priors."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from mbdsl.compiler.lower import Lowered
from mbdsl.compiler.parameters import EFFECT_SD, Element, Parameter, normal
from mbdsl.compiler.pilot import working_values
from mbdsl.compiler.program import Program
from mbdsl.compiler.regression import Modifier
from mbdsl.compiler.sharing import Quantity
from mbdsl.data.arithmetic import Array
from mbdsl.data.network import Network
from mbdsl.ir.priors import Distribution, Prior

SPLIT = "split"


def without(program: Program, studies: Collection[int]) -> Program:
    """Some studies' data become data that say nothing. The shapes stay, so one executable serves every such
    fit."""
    lowered = replace(program.lowered, omitted=frozenset(studies))
    evidence, arrays, gone = lowered.evidence, dict(program.arrays), lowered.omitted_arms
    for role, blank in evidence.likelihood.family.blank.items() if evidence.likelihood else ():
        arrays[role] = np.where(gone[arrays["arm"]], blank, arrays[role])
    if "contrast_weight" in arrays:
        arrays["contrast_weight"] = arrays["contrast_weight"] * ~gone[arrays["contrast_arm"]]
    if "cliff_side" in arrays:
        arrays["cliff_side"] = arrays["cliff_side"] * ~gone[lowered.network.baseline]
    return replace(
        program,
        lowered=lowered,
        arrays=arrays | working_values(lowered, evidence.crude, evidence.typical_gap),
    )


def direct_arms(network: Network, a: int, b: int) -> Array:
    """Whether each arm is one of treatment b, in a study that also has a."""
    return np.asarray(
        (network.treatment == b) & np.isin(network.study, network.study[network.treatment == a])
    )


def split_node(lowered: Lowered, a: int, b: int) -> Lowered:
    """Give those arms a free extra term. It has the prior on d, unless that favours one sign."""
    stated = next(
        (p for p in lowered.model.priors if p.subject == ("d", False, "") and p.distribution.symmetric), None
    )
    element = Element(None, normal(0, EFFECT_SD * lowered.scale))
    term = Quantity(
        Parameter("difference", SPLIT, "linear", (element,), (stated,), scalar=True), np.zeros(1), {}
    )
    modifier = Modifier(term, 1 - direct_arms(lowered.network, a, b), np.ones(len(lowered.network.studies)))
    return replace(lowered, modifiers=(*lowered.modifiers, modifier), predicted=())


def with_priors(lowered: Lowered, name: str, change: Callable[[Distribution], Distribution]) -> Lowered:
    """Change the prior on each element of the parameters of one name."""

    def rewritten(p: Parameter) -> Parameter:
        if p.pool:
            return replace(p, pool=(rewritten(p.pool[0]), rewritten(p.pool[1])))
        subject = name + "^2" * p.on_variance
        return (
            replace(p, stated=tuple(Prior(parameter=subject, distribution=change(d)) for d in p.priors))
            if p.name == name
            else p
        )

    def within(quantity: Quantity) -> Quantity:
        return replace(quantity, parameter=rewritten(quantity.parameter)) if quantity.parameter else quantity

    mu, gap, tau = (rewritten(p) if p else None for p in (lowered.mu, lowered.gap, lowered.tau))
    effects = replace(
        lowered.effects, quantities={k: within(q) for k, q in lowered.effects.quantities.items()}
    )
    modifiers = tuple(replace(modifier, slope=within(modifier.slope)) for modifier in lowered.modifiers)
    return replace(lowered, mu=mu, gap=gap, tau=tau, effects=effects, modifiers=modifiers)
