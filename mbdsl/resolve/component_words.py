"""What the output says of a model's components: which were found, what they can compare, and the methods."""

from collections.abc import Iterator, Sequence

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Treatment
from mbdsl.ir.components import PAIRS
from mbdsl.ir.model import Model
from mbdsl.ir.problems import counted, listing
from mbdsl.plan import Plan
from mbdsl.plan.comparable import comparable
from mbdsl.plan.design import each
from mbdsl.plan.questions import Passage


def described_groups(treatments: Sequence[Treatment], first: Array) -> str:
    groups = (
        [treatments[i].label for i in np.flatnonzero(first == place).tolist()] for place in np.unique(first)
    )
    return listing("{" + listing(group) + "}" for group in groups)


def component_notes(model: Model, plan: Plan) -> Iterator[str]:
    components, trials = plan.level.effects.components, plan.trials
    assert components
    agents = dict.fromkeys(part.agent for part in trials.parts)
    active = [agent for agent in agents if agent not in components.inactive]
    yield (
        f"The treatments are made of {counted(len(active), 'component')}: "
        f"{listing(active, most=len(active))}."
    )
    if inactive := [agent for agent in agents if agent in components.inactive]:
        yield f"{listing(inactive)} {'have' if inactive[1:] else 'has'} no effect, being inactive."
    else:
        yield (
            "No part is inactive, so a placebo or usual care has an effect too. If not, name it "
            "with 'inactive'."
        )
    if not any(treatment.combines for treatment in trials.treatments):
        yield f"No label has '{components.separator}' in it, so no trial tests whether effects add up."
    if dropped := [label for label in model.interactions if label not in (PAIRS, *components.interactions)]:
        yield (
            f"No trial of model '{model.name}' gives {listing(dropped)} together, so it has no such "
            "interaction."
        )

    groups = comparable(plan, plan.tabulated)
    if groups.any():
        yield (
            f"The trials of model '{model.name}' can compare treatments only within these groups: "
            f"{described_groups(plan.tabulated, groups)}. A contrast between two groups is beyond the data."
        )
    pieces = trials.pieces()
    if len(set(comparable(plan, trials.treatments, each)[[piece[0] for piece in pieces]].tolist())) < len(
        pieces
    ):
        yield (
            f"No study links the {len(pieces)} pieces of the network. Effects between pieces rest "
            "wholly on the "
            "components' effects adding up."
        )
    if ((unpooled := comparable(plan, plan.tabulated, each)) != groups).any():
        yield (
            f"In model '{model.name}', effects between {described_groups(plan.tabulated, unpooled)} "
            "rest wholly "
            "on the assumption that parameters are exchangeable."
        )


def component_title(plan: Plan) -> Iterator[str]:
    if components := plan.level.effects.components:
        if components.every_pair:
            yield "components that interact in pairs"
        elif components.interactions:
            yield f"components with an interaction of {listing(components.interactions)}"
        else:
            yield "additive components"


def component_methods(plan: Plan) -> Iterator[tuple[Passage, ...]]:
    if not (components := plan.level.effects.components):
        return
    sentences = [
        "The effect f of a treatment was the sum of the effects of its components (Welton et al. 2009)."
    ]
    if inactive := [part.agent for part in plan.trials.parts if part.agent in components.inactive]:
        sentences.append(f"{listing(inactive, most=len(inactive))} had no effect.")
    if labels := components.interactions:
        which = "each two components" if components.every_pair else listing(labels, most=len(labels))
        sentences.append(f"An interaction was added for {which}, in every treatment that had them together.")
    sentences.append("A contrast was reported only if the design of the trials could estimate it.")
    yield (Passage(" ".join(sentences)),)
