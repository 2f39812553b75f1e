"""How agents come by their values of a parameter: their own, their class's, one for all, or a constant."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mbdsl.compiler.parameters import Element, Kind, Parameter, declare, normal, standard_deviation
from mbdsl.data.arithmetic import Array
from mbdsl.data.network import Network
from mbdsl.data.studies import natural
from mbdsl.ir.model import Model, Sharing
from mbdsl.ir.problems import Problems, error, listing, suggest

Draws = Mapping[str, Array]  # by symbol, each (draws, elements)


@dataclass(frozen=True)
class Quantity:
    """A name in a formula. Its values are the elements of a parameter, then some constants."""

    parameter: Parameter | None
    constants: Array
    index: Mapping[str, int]  # into those values, for each agent or treatment

    def values(self, draws: Draws) -> Array:
        if self.parameter is None:
            return self.constants[None]
        free = draws[self.parameter.symbol]
        return np.hstack([free, np.broadcast_to(self.constants, (len(free), len(self.constants)))])

    def of(self, owner: str, draws: Draws) -> Array:
        """(draws or 1, 1)"""
        i, free = self.index[owner], len(self.parameter.elements) if self.parameter else 0
        return (
            draws[self.parameter.symbol][:, [i]]
            if self.parameter and i < free
            else self.constants[None, [i - free]]
        )

    @cached_property
    def typical(self) -> Array:
        return np.append(self.parameter.typical if self.parameter else [], self.constants)


@dataclass(frozen=True)
class Members:
    """The agents or treatments that have a parameter, each as an element with its own default prior."""

    name: str
    symbol: str
    kind: Kind
    elements: Sequence[Element]
    class_of: Callable[[Element], str]
    positive: bool = False


def share(model: Model, network: Network, members: Members, apart: bool = False) -> Quantity:
    fixed = _fixed(model, network, members)
    free = [element for element in members.elements if element.label not in fixed]
    parameter, index = group(
        model,
        replace(members, elements=free),
        Sharing("independent") if apart else model.sharing(members.name),
    )
    size = len(parameter.elements) if parameter else 0
    index |= {label: size + i for i, label in enumerate(fixed)}
    return Quantity(parameter, np.array([*fixed.values()]), index)


def _fixed(model: Model, network: Network, members: Members) -> dict[str, float]:
    stated = {fix.label: fix for fix in model.fix if fix.parameter == members.name}
    known = [label for e in members.elements for label in (e.label, *e.aliases) if label]
    # Placebo's d and the agents' may be two parameters.
    others = [
        label
        for t in network.treatments[1:]
        for label in (t.label, t.agent)
        if members.name == "d" and model.curve_of(t.agent) is None
    ]
    problems = Problems()
    for label in stated.keys() - {None, *known, *network.left_out, *others}:
        cause = f"model '{model.name}' has no {members.name} for '{label}' to fix"
        problems.add(cause, stated[label].origin.of("label"), suggest(label or "", known))
    problems.check()
    chosen = {e.label or "": e.first_of(stated) for e in members.elements}
    return {label: fix.value for label, fix in chosen.items() if fix}


def group(
    model: Model, members: Members, sharing: Sharing, prefix: Sequence[str] = ()
) -> tuple[Parameter | None, dict[str, int]]:
    """The parameter, and which element each member has. `prefix` starts every label: beta[age, AGENT]."""
    if not members.elements:
        return None, {}

    def labelled(elements: Sequence[Element]) -> list[Element]:
        return [e.under(*prefix) for e in elements]

    name, symbol, kind, positive = members.name, members.symbol, members.kind, members.positive
    own = {e.label or "": i for i, e in enumerate(members.elements)}
    if sharing.kind == "independent":
        return declare(model, name, kind, labelled(members.elements), positive, symbol), own
    of = {e.label or "": members.class_of(e) if sharing.by_class else None for e in members.elements}
    names = sorted(set(of.values()), key=lambda name: natural(name or ""))
    classes = [_typical(name, [e for e in members.elements if of[e.label or ""] == name]) for name in names]
    place = {label: names.index(name) for label, name in of.items()}

    if sharing.kind == "common":
        return declare(model, name, kind, labelled(classes), positive, symbol, None in names), place

    # A class mean has the default prior of a typical member: normal, on the log scale if that is positive.
    log = "log_" * positive
    centres = [e.default and normal(e.default.arguments[0], e.default.arguments[1]) for e in classes]
    means = [Element(e.label, centre) for e, centre in zip(classes, centres, strict=True)]
    mean = declare(
        model, f"{log}{name}.mean", kind, labelled(means), False, f"{log}{symbol}.mean", None in names
    )
    whole = _typical(None, members.elements).default
    spread = 1.0 if positive else whole.arguments[1] / 10 if whole else None
    sd = standard_deviation(model, f"{log}{name}.sd", spread, f"{log}{symbol}.sd", *prefix)
    elements, unstated = tuple(labelled(members.elements)), (None,) * len(own)
    return Parameter(
        name, symbol, kind, elements, unstated, False, positive, (mean, sd), tuple(place.values())
    ), own


def _typical(label: str | None, members: Sequence[Element]) -> Element:
    """An element whose default prior has the median arguments of the members'."""
    defaults = [member.default for member in members if member.default]
    if len(defaults) < len(members):
        return Element(label, None)
    centre, spread = np.median([default.arguments for default in defaults], axis=0)
    return Element(label, normal(centre, spread, defaults[0].family))


def agent_class(model: Model, network: Network, agent: str) -> str:
    found = sorted({name for treatment, name in network.classes.items() if treatment.agent == agent})
    if len(found) > 1:
        cause = f"the doses of {agent} are in different classes: {listing(found)}"
        raise error(cause, model.data[0].origin if model.data else model.origin, "give each agent one class")
    return found[0]
