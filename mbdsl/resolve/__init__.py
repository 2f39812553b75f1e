"""A model and its network to plans. This is the last stage that reads the spec."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from mbdsl.data import Network
from mbdsl.ir import Model, Prior
from mbdsl.ir.problems import Problem, Problems, suggest
from mbdsl.ir.treated import parts
from mbdsl.plan import Plan
from mbdsl.resolve.ambiguity import check_unambiguous
from mbdsl.resolve.connectivity import check_connected
from mbdsl.resolve.directions import directed
from mbdsl.resolve.effects import resolve_effects, study_designs
from mbdsl.resolve.model import Resolver

__all__ = ["Resolved", "check_shape", "resolve", "unmatched_priors"]


class Resolved(NamedTuple):
    plan: Plan
    further: Mapping[str, Plan]  # the fits that it asks for, such as "ume" and "baseline"
    reached: Mapping[Prior, list[str | None]]  # for each prior that they use, the labels that it could have


def resolve(model: Model, network: Network) -> Resolved:
    check_unambiguous(model, network)
    for part in parts(model):
        check_unambiguous(part, network)
    resolvers = {"": Resolver(model, network)}
    plan, further = directed(model, resolvers[""].plan()), {}
    for word, rewritten in model.diagnostics().items():
        resolvers[word] = Resolver(rewritten, network)
        further[word] = resolvers[word].plan(connected=False)
    # The UME model cannot see a loop that passes between the later arms of a multi-arm trial, and which
    # arms are later depends on their names. The model with an effect for each design sees every loop.
    by_design = sum(len(design) - 1 for design in set(study_designs(network)))
    if "ume" in further and by_design > further["ume"].level.effects.nodes - 1:
        further["interaction"] = Resolver(resolvers["ume"].model, network, "designs").plan()
    if plan.questions.baseline and plan.questions.baseline.pooled:
        further["baseline"] = resolvers[""].pooled_baseline(plan)

    reached: dict[Prior, list[str | None]] = {}
    for prior in model.priors:
        for resolver in resolvers.values():
            if labels := resolver.declared.reachable.get(prior.name):
                reached.setdefault(prior, []).extend([*labels, *network.left_out])
        if prior.name.rpartition(".")[2] == "d" and "nodesplit" in model.checks:
            reached.setdefault(prior, []).append(None)
    return Resolved(plan, further, reached)


def check_shape(model: Model, network: Network) -> None:
    """Find the mistakes that need no outcomes to be seen."""
    resolver = Resolver(model, network)
    if not (model.curves or model.on):  # A user's curve needs its priors.
        effects = resolve_effects(
            resolver.declared, network, 1.0, resolver.nodes, np.ones(len(network.studies), bool)
        )
        check_connected(resolver.model, resolver.outline(effects))


def unmatched_priors(models: Iterable[Model], resolved: Iterable[Resolved]) -> list[Problem]:
    """The models' priors that, given the data, reach no parameter in any fit that has that prior."""
    labels: dict[Prior, dict[str | None, None]] = {}
    for prior, reached in (item for each in resolved for item in each.reached.items()):
        labels.setdefault(prior, {}).update(dict.fromkeys(reached))
    problems = Problems()
    for prior in (prior for model in models for prior in model.used_priors()):
        if prior not in labels:
            reasons = {"mu": "published contrasts have no mu", "gap": "a single cut-off has no gap"}
            hint = f"remove it: {reasons.get(prior.name, 'no agent in the data has a free one')}"
            problems.add(f"no model uses this prior on '{prior.name}'", prior.origin, hint)
        elif prior.label not in labels[prior]:
            cause = f"no model with this prior has a free {prior.name} for '{prior.label}'"
            hint = suggest(prior.label or "", filter(None, labels[prior]))
            problems.add(cause, prior.origin.of("label"), hint)
    return problems
