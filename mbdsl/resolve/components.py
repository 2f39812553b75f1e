"""The effects of a model with components: one for each part that has no curve, and the interactions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from mbdsl.data import Network
from mbdsl.data.parts import joined, split_label
from mbdsl.data.studies import natural
from mbdsl.data.trials import Treatment
from mbdsl.ir.components import (
    COMPONENT,
    INTERACTION,
    MAX_COMPONENTS,
    MAX_INTERACTIONS,
    PAIRS,
    inactive_parts,
)
from mbdsl.ir.model import Model
from mbdsl.ir.problems import Problems, error, suggest
from mbdsl.plan import Plan
from mbdsl.plan.components import Components
from mbdsl.plan.effects import Dosing, Effects
from mbdsl.plan.priors import EFFECT_SD
from mbdsl.plan.variables import Source
from mbdsl.resolve.declarations import Declarations, Element, normal
from mbdsl.resolve.sharing import Members, share


def component_effects(
    declared: Declarations,
    network: Network,
    unit: float,
    dosing: Mapping[str, Dosing],
    curves: Mapping[str, Source],
) -> Effects:
    """Every effect is counted from no treatment at all, so the priors take no notice of the reference."""
    model, sources = declared.model, dict(curves)
    components = _components(model, network)
    parts = [part for part in network.parts if components.active(part)]
    if not 0 < len(parts) <= MAX_COMPONENTS:
        cause = (
            f"a model needs 1 to {MAX_COMPONENTS} active components, and '{model.name}' has {len(parts):,}"
        )
        raise error(cause, model.origin.of("components"), "check the labels, and 'inactive'")
    default = normal(0, EFFECT_SD * unit)
    # One treated parameter may lump the doses that another keeps apart.
    free = {
        part.agent if model.form_of(part.agent) == "lumped" else part.label: part
        for part in parts
        if part.agent not in dosing
    }
    classes = {label: network.classes.get(part, "") for label, part in free.items()}
    elements = {
        COMPONENT: [Element(label, default, (part.agent,)) for label, part in free.items()],
        INTERACTION: [Element(label, default) for label in components.interactions],
    }
    for name in (name for name in elements if elements[name]):
        members = Members(name, name, "linear", f"{name}_name", elements[name], classes.__getitem__)
        sources[name] = share(declared, network, members, model.sharing(name))
    effects = Effects(network.treatment, 0, sources, (), dosing, components)
    return effects.for_treatments(network.treatments, network.place, network.treatment)


def _components(model: Model, network: Network) -> Components:
    assert model.components
    separator, inactive = model.components.separator, tuple(sorted(inactive_parts(model)))
    additive = Components(separator, inactive, {}, PAIRS in model.interactions)
    given = {additive.agents(treatment) for treatment in network.treatments}
    labels: dict[frozenset[str], str] = {}
    problems = Problems()
    for label in (label for label in model.interactions if label != PAIRS):
        with problems.gather():
            agents, origin = (
                _interacting(model, network, additive, label),
                model.origin.of(("interactions", label)),
            )
            if agents in labels:
                raise error(f"this is the interaction '{labels[agents]}' again", origin, "remove one of them")
            if any(agents <= together for together in given):
                labels[agents] = label
            elif not network.left_out:
                cause = f"no trial gave {label} together, so nothing can be learnt of their interaction"
                raise error(cause, origin, "remove it")
    problems.check()
    if additive.every_pair:
        # A pair that only a prediction has is drawn from the others, if they are exchangeable.
        for label in model.predict_combinations:
            parts = split_label(label, separator, model.origin.of(("predict_combinations", label)))
            given.add(frozenset(part.agent for part in parts) & frozenset().union(*given))
        for pair in (pair for agents in given for pair in combinations(sorted(agents, key=natural), 2)):
            labels.setdefault(frozenset(pair), joined(map(Treatment, pair), separator))
    if len(labels) > MAX_INTERACTIONS:
        cause = (
            f"model '{model.name}' has {len(labels):,} interactions, and the limit is {MAX_INTERACTIONS:,}"
        )
        raise error(cause, model.origin.of("interactions"), "name those that matter")
    ordered = sorted(labels, key=lambda agents: natural(labels[agents]))
    return replace(additive, interactions={labels[agents]: tuple(sorted(agents)) for agents in ordered})


def _interacting(model: Model, network: Network, components: Components, label: str) -> frozenset[str]:
    origin = model.origin.of(("interactions", label))
    parts = split_label(label, components.separator, origin)
    if len(parts) < 2:
        hint = (
            f'join them in quotes, as in interaction "A {components.separator.strip()} B", or write {PAIRS}'
        )
        raise error("an interaction is between two or more components", origin, hint)
    for part in parts:
        if part.agent not in network.names:
            hint = suggest(part.agent, dict.fromkeys(each.agent for each in network.parts))
            raise error(f"the data have no component '{part.agent}'", origin, hint)
        if part.dose:
            raise error("an interaction is the same at every dose", origin, f"write {part.agent} alone")
        if part.agent in components.inactive:
            raise error(f"{part.agent} is inactive, so it cannot interact", origin, "remove one of the two")
    return frozenset(part.agent for part in parts)


def predicted_combinations(model: Model, network: Network, plan: Plan) -> Sequence[Treatment]:
    """Those of `predict at`, but for any with a part that `where` has removed."""
    if not (components := plan.level.effects.components):
        return []
    asked: dict[tuple[Treatment, ...], Treatment] = {}
    problems = Problems()
    for label in model.predict_combinations:
        origin = model.origin.of(("predict_combinations", label))
        with problems.gather():
            if network.left_out.isdisjoint(p.agent for p in split_label(label, components.separator, origin)):
                treatment = plan.treatment(label, origin)
                asked.setdefault(treatment.parts, treatment)
    problems.check()
    return list(asked.values())
