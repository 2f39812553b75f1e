"""How agents come by their values of a parameter: their own, their class's, one for all, or a constant."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mbdsl.data import Network
from mbdsl.data.studies import natural
from mbdsl.ir.model import Model, Sharing
from mbdsl.ir.problems import Problems, error, listing, suggest
from mbdsl.plan.priors import Parent, Prior
from mbdsl.plan.questions import UsedPrior
from mbdsl.plan.variables import Role, Source, Variable
from mbdsl.resolve.declarations import Declarations, Element


@dataclass(frozen=True)
class Members:
    """The agents or treatments that have a parameter, each as an element with its own default prior."""

    name: str
    symbol: str
    role: Role
    dimension: str
    elements: Sequence[Element]
    class_of: Callable[[str], str]
    positive: bool = False
    default_text: str = ""  # for the table of priors, if their numbers would not say it


def share(declared: Declarations, network: Network, members: Members, sharing: Sharing) -> Source:
    fixed = fixed_values(declared.model, network, members)
    free = [element for element in members.elements if element.label not in fixed]
    variable, index = group(declared, replace(members, elements=free), sharing) if free else (None, {})
    size = variable.size if variable else 0
    index |= {label: size + i for i, label in enumerate(fixed)}
    return Source(variable.symbol if variable else None, size, tuple(fixed.values()), index)


def fixed_values(model: Model, network: Network, members: Members) -> dict[str, float]:
    stated = {fix.label: fix for fix in model.fix if fix.parameter == members.name}
    known = [label for e in members.elements for label in (e.label, *e.aliases) if label]
    # Placebo's d and the agents' may be two variables.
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
    chosen = {element.label or "": element.first_of(stated) for element in members.elements}
    return {label: fix.value for label, fix in chosen.items() if fix}


def group(
    declared: Declarations, members: Members, sharing: Sharing, columns: Sequence[str] = ()
) -> tuple[Variable, dict[str, int]]:
    """The variable, and which element each member has. A slope's labels start with its covariate's name,
    the first of `columns`, as in beta[age, AGENT]."""
    name, symbol, role, positive = members.name, members.symbol, members.role, members.positive
    owners = [element.label or "" for element in members.elements]
    heading = f"[{columns[0]}]" if columns else ""
    of_members, of_classes = ("covariate",) * 2 if columns else (members.dimension, "class")
    elements = [element.under(*columns) for element in members.elements]
    itself = {owner: i for i, owner in enumerate(owners)}
    if sharing.kind == "independent":
        text = members.default_text
        return declared.declare(name, symbol, role, of_members, elements, positive, heading, text), itself

    class_of = [members.class_of(owner) if sharing.by_class else None for owner in owners]
    names = sorted(set(class_of), key=lambda label: natural(label or ""))
    classes = [
        _median_member(label, [e for e, of in zip(members.elements, class_of, strict=True) if of == label])
        for label in names
    ]
    place = {owner: names.index(label) for owner, label in zip(owners, class_of, strict=True)}
    if sharing.kind == "common":
        shared = [element.under(*columns) for element in classes]
        return declared.declare(name, symbol, role, of_classes, shared, positive, heading), place

    # A class mean has the default prior of a typical member: normal, on the log scale if that is positive.
    log, family = ("log_", "lognormal") if positive else ("", "normal")
    means = [
        Element(e.label, e.default and e.default._replace(family="normal")).under(*columns) for e in classes
    ]
    mean = declared.declare(
        f"{log}{name}.mean", f"{log}{symbol}_mean", role, of_classes, means, heading=heading
    )
    overall = _median_member(None, members.elements).default
    spread = 1.0 if positive else overall and overall.numbers[1] / 10
    sd = declared.standard_deviation(
        f"{log}{name}.sd", f"{log}{symbol}_sd", spread, *columns, heading=heading
    )
    priors = [Prior(family, (Parent(mean.symbol, place[owner]), Parent(sd.symbol))) for owner in owners]
    declared.used[symbol] = [UsedPrior(name + heading, f"{family}({mean.name}, {sd.name})", False)]
    return declared.add(name, symbol, role, of_members, elements, priors, positive), itself


def _median_member(label: str | None, members: Sequence[Element]) -> Element:
    """An element whose default prior has the median arguments of the members'."""
    defaults = [member.default for member in members if member.default]
    if len(defaults) < len(members):
        return Element(label, None)
    arguments = np.median([default.numbers for default in defaults], axis=0)
    return Element(label, Prior(defaults[0].family, tuple(arguments.tolist())))


def agent_class(model: Model, network: Network, agent: str) -> str:
    classes = sorted({name for treatment, name in network.classes.items() if treatment.agent == agent})
    if len(classes) > 1:
        cause = f"the doses of {agent} are in different classes: {listing(classes)}"
        raise error(cause, model.data[0].origin if model.data else model.origin, "give each agent one class")
    return classes[0]
