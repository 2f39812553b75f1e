"""How each arm gets its mean effect: by treatment, by comparison, or from a dose curve."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from mbdsl.compiler.curve_parameters import curve_quantities, curve_value
from mbdsl.compiler.parameters import EFFECT_SD, Element, Parameter, normal
from mbdsl.compiler.sharing import Draws, Members, Quantity, share
from mbdsl.data.arithmetic import Array
from mbdsl.data.network import Network, Treatment
from mbdsl.ir.curves import Curve
from mbdsl.ir.model import Model
from mbdsl.ir.problems import Problems, error, listing, suggest


@dataclass(frozen=True)
class Term:
    """Rows that each add to one node's mean effect: a curve's value or, without a curve, a `d`."""

    curve: Curve | None
    node: Array
    index: Mapping[str, Array]  # for each name in the formula, which of its values each row takes
    dose: Array = field(default_factory=lambda: np.zeros(0))  # as the curve sees it
    top: Array = field(default_factory=lambda: np.zeros(0))

    def value(self, values: Mapping[str, Array]) -> Array:
        own = {name: values[name][..., index] for name, index in self.index.items()}
        return (
            curve_value(self.curve, self.dose, self.top, own)
            if self.curve
            else sum(own.values(), np.zeros(1))
        )


@dataclass(frozen=True)
class Dosing:
    """One agent's curve."""

    curve: Curve
    unit: float  # the dose that the curve sees as 1
    steps: tuple[Treatment, ...]  # its trialled doses, ascending

    @cached_property
    def trialled(self) -> Array:
        return np.array([treatment.dose for treatment in self.steps])

    def rows(self, dose: Array) -> Iterator[tuple[str, Array]]:
        """The curve is a sum over these: whose parameters to take, and the x to give the formula."""
        if not self.curve.stepped:
            yield self.steps[0].agent, dose / self.unit
            return
        for step, low, high in zip(self.steps, [0, *self.trialled], self.trialled, strict=False):
            yield step.label, np.clip((dose - low) / (high - low), 0, 1)


@dataclass(frozen=True)
class Effects:
    """Each arm has a node, and each node a mean effect. With consistency, the nodes are the treatments."""

    node: Array  # of each arm
    nodes: int
    quantities: Mapping[str, Quantity] = field(default_factory=dict)
    terms: tuple[Term, ...] = ()
    dosing: Mapping[str, Dosing] = field(default_factory=dict)  # of each agent that has a curve

    @property
    def parameters(self) -> list[Parameter]:
        return [quantity.parameter for quantity in self.quantities.values() if quantity.parameter]

    @property
    def typical(self) -> Draws:
        return {parameter.symbol: parameter.typical[None] for parameter in self.parameters}

    def of_nodes(self, draws: Draws) -> Array:
        """(1, nodes): the mean effects, for one draw of the parameters."""
        values = {name: quantity.values(draws)[0] for name, quantity in self.quantities.items()}
        parts = (
            np.bincount(t.node, np.broadcast_to(t.value(values), t.node.shape), self.nodes)
            for t in self.terms
        )
        return sum(parts, np.zeros((1, self.nodes)))

    def curve_at(self, agent: str, dose: Array, draws: Draws) -> Array:
        """An agent's effect against placebo. `dose`, in the data's units, broadcasts against (draws, 1)."""
        dosing, total = self.dosing[agent], np.zeros(1)
        quantities = {name: self.quantities[name] for name in dosing.curve.parameters}
        for owner, x in dosing.rows(dose):
            own = {name: q.of(owner, draws) for name, q in quantities.items()}
            total = total + curve_value(dosing.curve, x, dosing.trialled[-1] / dosing.unit, own)
        return np.where(dose > 0, total, 0.0)


def lower_effects(model: Model, network: Network, scale: float) -> Effects:
    _check_agents(model, network)
    default = normal(0, EFFECT_SD * scale)
    if model.consistency != "assumed":
        node, elements = _comparisons(network, Element(None, default))
        d = share(model, network, Members("d", "d", "linear", elements, str))
        index = np.arange(len(elements))
        return Effects(node, len(index) + 1, {"d": d}, (Term(None, index + 1, {"d": index}),))

    curves = {agent: curve for agent in network.doses if (curve := model.curve_of(agent))}
    unit = _common_doses(model, network, curves)
    quantities = curve_quantities(model, network, curves, unit, scale)
    dosing = {
        agent: Dosing(curve, unit[agent], tuple(Treatment(agent, dose) for dose in network.doses[agent]))
        for agent, curve in curves.items()
    }
    terms = [curve_term(curve, dosing, quantities, network) for curve in dict.fromkeys(curves.values())]
    # Beside a curve, effects are counted from placebo. Without one, they are counted from the reference.
    free = [
        t
        for i, t in enumerate(network.treatments)
        if (t.dose != 0 and t.agent not in curves if curves else i)
    ]
    # Placebo is no agent, so it shares nothing with them.
    alone = [t for t in free if t.dose == 0 and model.sharing("d").kind != "independent"]
    plain = not (curves or model.fix or model.common or alone)
    for name, own in (("d", [t for t in free if t not in alone]), ("d_placebo", alone)):
        if by_label := {t.label: t for t in own}:
            elements = [Element(t.label, default, (t.agent,)) for t in own]
            class_of = partial(_class_of, network, by_label)
            members = Members(
                "d", "d_basic" if name == "d" and not plain else name, "linear", elements, class_of
            )
            quantities[name] = d = share(model, network, members, apart=name != "d")
            nodes = np.array([network.place[t] for t in own])
            terms.append(Term(None, nodes, {name: np.array([d.index[label] for label in by_label])}))
    effects = Effects(network.treatment, len(network.treatments), quantities, tuple(terms), dosing)
    for agent in dosing:
        check_finite(model, effects, agent, dosing[agent].trialled)
    return effects


def _class_of(network: Network, by_label: Mapping[str, Treatment], element: Element) -> str:
    return network.classes[by_label[element.label or ""]]


def _comparisons(network: Network, blank: Element) -> tuple[Array, list[Element]]:
    """A node for each pair (baseline arm, other arm). Node 0 serves the baseline arms."""
    baseline = network.treatment[network.baseline][network.study]
    arms = list(zip(baseline.tolist(), network.treatment.tolist(), strict=True))
    pairs, elements = sorted({(a, b) for a, b in arms if a != b}), []
    for a, b in pairs:
        other = network.treatments[b]
        # A prior `for` a treatment is about its effect against the reference.
        aliases = (other.label, other.agent) if a == 0 else ()
        elements.append(
            blank._replace(label=f"{other.label} vs {network.treatments[a].label}", aliases=aliases)
        )
    nodes = {pair: i for i, pair in enumerate(pairs, 1)}
    return np.array([nodes.get(arm, 0) for arm in arms]), elements


def curve_term(
    curve: Curve, dosing: Mapping[str, Dosing], quantities: Mapping[str, Quantity], network: Network
) -> Term:
    rows = [
        (node, owner, x, own.trialled[-1] / own.unit)
        for node, (agent, dose) in enumerate(network.treatments)
        if dose and (own := dosing.get(agent)) and own.curve == curve
        for owner, x in own.rows(np.array(dose))
        if x
    ]
    nodes, owners, doses, tops = zip(*rows, strict=True)
    index = {name: np.array([quantities[name].index[owner] for owner in owners]) for name in curve.parameters}
    return Term(curve, np.array(nodes), index, np.array(doses), np.array(tops))


def check_finite(model: Model, effects: Effects, agent: str, doses: Array) -> None:
    if not (finite := np.isfinite(effects.curve_at(agent, doses, effects.typical)[0])).all():
        curve = effects.dosing[agent].curve
        cause = (
            f"the curve {curve.name} is not a finite number at {Treatment(agent, doses[~finite][0]).label}"
        )
        hint = "check its formula, and that its priors suit the unit of dose"
        cause += ", with its parameters in the middle of their priors"
        raise error(cause, curve.origin if curve.origin.file else model.origin, hint)


def _check_agents(model: Model, network: Network) -> None:
    problems = Problems()
    for name in ("dose_for", "predict_at_for"):
        for agent in dict(getattr(model, name)).keys() - network.names:
            origin = model.origin.of((name, agent)).of("label")
            problems.add(f"the data have no agent '{agent}'", origin, suggest(agent, sorted(network.names)))
    for agent in (
        dict(model.dose_for).keys()
        & {t.agent for t in network.treatments if t.dose == 0} - network.doses.keys()
    ):
        problems.add(
            f"{agent} has only dose 0", model.origin.of(("dose_for", agent)).of("label"), "remove it here"
        )
    problems.check()


def _common_doses(model: Model, network: Network, curves: Mapping[str, Curve]) -> dict[str, float]:
    """The dose of each agent that a curve sees as 1."""
    if not isinstance(model.common_dose, tuple):
        return dict.fromkeys(curves, model.common_dose or 1.0)
    stated, origin, problems = dict(model.common_dose), model.origin.of("common_dose"), Problems()
    for agent in stated.keys() - network.names if curves else ():
        problems.add(f"the data have no agent '{agent}'", origin, suggest(agent, network.doses))
    if not problems and (missing := [agent for agent in curves if agent not in stated]):
        problems.add(f"common_dose leaves out {listing(missing)}", origin, "give every agent's usual dose")
    problems.check()
    return stated
