"""The predictors of a model whose arms have several parameters.

A treated one is resolved as an ordinary model's `level` is, from its own part of the statements. Then its
variables take its name as a prefix.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mbdsl.data import Network
from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Treatment
from mbdsl.ir import Model
from mbdsl.ir.problems import error
from mbdsl.ir.treated import is_prefixed, part
from mbdsl.plan.effects import Effects
from mbdsl.plan.plan import Nodes
from mbdsl.plan.predictors import Baselines, Heterogeneity, Predictor
from mbdsl.plan.priors import EFFECT_SD, Parent, Prior
from mbdsl.plan.renaming import renamed_predictor, renamed_variable
from mbdsl.resolve.bias import resolve_biases
from mbdsl.resolve.declarations import Declarations, Element, normal
from mbdsl.resolve.effects import resolve_effects
from mbdsl.resolve.regression import resolve_modifiers


class Parameter(NamedTuple):
    """One of an arm's parameters. The sizes are on its own scale, which is the log if it is positive."""

    name: str  # in priors and results
    symbol: str  # in formulas
    studies: Array  # those that have a baseline of it
    centres: Array | float  # of the default priors on those baselines
    spread: float | None  # their SD. None if a prior must be stated
    effect_sd: float = EFFECT_SD  # of the default prior on an effect
    tau_scale: float = 1.0  # of the default half-normal prior on tau
    positive: bool = False


def study_predictor(declared: Declarations, network: Network, parameter: Parameter) -> Predictor:
    """One that treatment does not act on. Each study has its own value, under the parameter's own name."""
    symbol = f"{parameter.symbol}_mu"
    baselines = _baselines(declared, network, parameter, parameter.name, symbol, averaged=False)
    nothing = Effects(np.zeros_like(network.study), 1, {}, (), {})
    unit = parameter.effect_sd / EFFECT_SD
    return Predictor(parameter.symbol, unit, baselines, nothing, (), None, parameter.name, parameter.positive)


def treated_predictor(
    declared: Declarations,
    network: Network,
    parameter: Parameter,
    nodes: Nodes,
    compared: Array,
    shared: Heterogeneity | None = None,
) -> Predictor:
    """`compared` says which studies say anything of a difference. A `shared` tau takes the place of its
    own."""
    whole, unit = declared.model, parameter.effect_sd / EFFECT_SD
    own = Declarations(part(whole, parameter.name))
    model, heterogeneity = own.model, None
    if model.effects == "random" and not shared:
        heterogeneity = random_effects(own, parameter.tau_scale)
    lumped, place = _lumped(model, network)
    effects = resolve_effects(own, lumped, unit, nodes, compared)
    if nodes == "treatments" and lumped is not network:
        effects = effects.for_treatments(network.treatments, place, network.treatment)
    modifiers = resolve_modifiers(own, lumped, np.zeros(len(network.study)), unit, compared)
    modifiers += resolve_biases(own, network, unit, compared)
    if parameter.spread is None and len(parameter.studies) and not own.stated("mu"):
        scale = f"log({parameter.name})" if parameter.positive else parameter.name
        hint = f"state one on each study's {scale}, as in: prior {parameter.name}.mu ~ normal(..., ...)"
        raise error(f"{parameter.name}.mu has no default prior in model '{whole.name}'", whole.origin, hint)
    is_drawn = bool(whole.time and parameter.positive and not own.stated("mu"))
    baselines = _baselines(own, network, parameter, "mu", "mu", not own.stated("mu"), is_drawn)

    prefix = parameter.name if is_prefixed(whole) else ""
    predictor = Predictor(
        parameter.symbol, unit, baselines, effects, modifiers, heterogeneity, prefix, parameter.positive
    )
    _adopt(declared, own, predictor.key, predictor.named)
    predictor = renamed_predictor(predictor, predictor.named)
    return replace(predictor, heterogeneity=shared) if shared else predictor


def random_effects(declared: Declarations, scale: float) -> Heterogeneity:
    tau = declared.standard_deviation("tau", "tau", scale)
    uncorrelated = declared.model.consistency == "unrelated uncorrelated"
    return Heterogeneity(tau.symbol, "uncorrelated" if uncorrelated else "correlated")


def _baselines(
    declared: Declarations,
    network: Network,
    parameter: Parameter,
    name: str,
    symbol: str,
    averaged: bool,
    is_drawn: bool = False,
) -> Baselines | None:
    if not len(studies := parameter.studies):
        return None
    spread, centres = parameter.spread, np.broadcast_to(parameter.centres, len(studies)).tolist()
    elements = [
        Element(network.studies[study], normal(centre, spread) if spread else None)
        for study, centre in zip(studies.tolist(), centres, strict=True)
    ]
    text = f"normal(the study's crude value, {spread:.4g})" if spread and np.ndim(parameter.centres) else ""
    if is_drawn:
        # Unrelated priors on the studies' onsets would add up, and pass for evidence that the onset is
        # typical.
        overall = [elements[0]._replace(label=None)]
        mean = declared.declare("mu.mean", "mu_mean", "nonlinear", "study", overall)
        sd = declared.standard_deviation("mu.sd", "mu_sd", 1.0)
        drawn = Prior("normal", (Parent(mean.symbol), Parent(sd.symbol)))
        elements = [element._replace(default=drawn, typical=centres[0]) for element in elements]
        text = f"normal({parameter.name}.mu.mean, {parameter.name}.mu.sd)"
    declared.declare(name, symbol, "baseline", "study", elements, default_text=text)
    return Baselines(symbol, studies, np.isin(np.arange(len(network.studies)), studies) & averaged)


def _lumped(model: Model, network: Network) -> tuple[Network, Mapping[Treatment, int]]:
    """The network as one parameter sees it, which may lump doses that another keeps apart. Also the place
    there of each of the whole network's treatments."""
    seen = {
        t: Treatment(t.agent) if t.dose and model.form_of(t.agent) == "lumped" else t
        for t in network.treatments
    }
    # Components lump their own doses, part by part.
    if model.components or all(treatment == lumped for treatment, lumped in seen.items()):
        return network, network.place
    treatments = tuple(dict.fromkeys(seen.values()))
    place = {treatment: treatments.index(lumped) for treatment, lumped in seen.items()}
    return replace(
        network,
        treatments=treatments,
        treatment=np.array(list(place.values()))[network.treatment],
        classes={seen.get(treatment, treatment): name for treatment, name in network.classes.items()},
    ), place


def _adopt(
    declared: Declarations, own: Declarations, key: Callable[[str], str], named: Callable[[str], str]
) -> None:
    for symbol, variable in own.variables.items():
        declared.variables[named(symbol)] = renamed_variable(variable, key, named)
    for symbol, used in own.used.items():
        used = [prior._replace(parameter=key(prior.parameter)) for prior in used]
        for parent in own.variables[symbol].exchangeable or ():
            name = own.variables[parent].name
            used = [prior._replace(prior=prior.prior.replace(name, key(name))) for prior in used]
        declared.used[named(symbol)] = used
    declared.cautions |= {key(name): caution for name, caution in own.cautions.items()}
    for name, labels in own.reachable.items():
        for spelt in (name, key(name)):
            declared.reachable.setdefault(spelt, {}).update(labels)


def in_leading_order(model: Model, predictors: Sequence[Predictor]) -> list[Predictor]:
    """The first is the plan's `level`. It has every dose curve, since it says which doses can be asked
    about."""
    lead, *others = sorted(predictors, key=lambda predictor: -len(predictor.effects.dosing))
    for other in others:
        forms = part(model, other.prefix)
        for agent in {*lead.effects.dosing, *other.effects.dosing}:
            if agent not in lead.effects.dosing or forms.form_of(agent) == "split":
                curved, plain = (lead, other) if agent in lead.effects.dosing else (other, lead)
                cause = f"{agent} has a dose curve on {curved.prefix}, but none on {plain.prefix}"
                hint = f"give it one there too, or write 'dose lumped on {plain.prefix}'"
                raise error(cause, model.origin.of("dose"), hint)
    return [lead, *others]
