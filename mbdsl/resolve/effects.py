"""How each arm gets its mean effect: by treatment, from a dose curve, by comparison, or by design."""

from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np

from mbdsl.data import Network
from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Treatment
from mbdsl.ir.model import Model, Sharing
from mbdsl.ir.problems import Problems, error, suggest
from mbdsl.plan.effects import Dosing, Effects, Term, curve_terms
from mbdsl.plan.plan import Nodes
from mbdsl.plan.priors import EFFECT_SD
from mbdsl.plan.variables import Source
from mbdsl.resolve.components import component_effects
from mbdsl.resolve.curves import agents_dosing, curve_sources
from mbdsl.resolve.declarations import Declarations, Element, normal
from mbdsl.resolve.sharing import Members, share

INDEPENDENT = Sharing("independent")


def resolve_effects(
    declared: Declarations, network: Network, unit: float, nodes: Nodes, compared: Array
) -> Effects:
    _check_agents(declared.model, network)
    if nodes == "treatments":
        return _by_treatment(declared, network, unit, compared)
    node, elements = (_by_design if nodes == "designs" else _by_comparison)(network, EFFECT_SD * unit)
    d = share(declared, network, Members("d", "d", "linear", "comparison", elements, str), INDEPENDENT)
    index = np.arange(len(elements))
    return Effects(node, len(index) + 1, {"d": d}, (Term.free("d", index + 1, index),), {})


def _by_treatment(declared: Declarations, network: Network, unit: float, compared: Array) -> Effects:
    model = declared.model
    dosing = agents_dosing(model, network, compared)
    sources = curve_sources(declared, network, dosing, unit)
    resolved = component_effects if model.components else _whole_treatments
    effects = resolved(declared, network, unit, dosing, sources)
    for agent, on in dosing.items():
        check_finite(declared, effects, agent, np.array(on.trialled))
    return effects


def _whole_treatments(
    declared: Declarations,
    network: Network,
    unit: float,
    dosing: Mapping[str, Dosing],
    curves: Mapping[str, Source],
) -> Effects:
    model, sources = declared.model, dict(curves)
    terms = curve_terms(dosing, sources, network.treatments)
    # Beside a curve, effects are counted from placebo. Without one, they are counted from the reference.
    if dosing:
        free = [t for t in network.treatments if t.dose != 0 and t.agent not in dosing]
    else:
        free = list(network.treatments[1:])
    sharing = model.sharing("d")
    # Placebo is no agent, so it shares nothing with them.
    placebo = [t for t in free if t.dose == 0 and sharing != INDEPENDENT]
    one_each = not (dosing or model.fix or model.common or placebo)
    # With these correlations every contrast has the same prior, whichever treatment is the reference.
    group = 0 if one_each and sharing == INDEPENDENT else None
    agents = [t for t in free if t not in placebo]
    for name, symbol, members, shared in (
        ("d", "d" if one_each else "d_basic", agents, sharing),
        ("d_placebo", "d_placebo", placebo, INDEPENDENT),
    ):
        if members:
            elements = [Element(t.label, normal(0, EFFECT_SD * unit, group), (t.agent,)) for t in members]
            classes = {t.label: network.classes.get(t, "") for t in members}
            d = Members("d", symbol, "linear", "treatment", elements, classes.__getitem__)
            sources[name] = source = share(declared, network, d, shared)
            terms.append(
                Term.free(name, [network.place[t] for t in members], [source.index[k] for k in classes])
            )
    return Effects(network.treatment, len(network.treatments), sources, tuple(terms), dosing)


def _first_and_own(network: Network) -> list[tuple[int, int]]:
    """For each arm, the treatment of its study's first arm, and its own."""
    first = network.treatment[network.baseline][network.study]
    return list(zip(first.tolist(), network.treatment.tolist(), strict=True))


def _nodes(of_arms: Sequence[Hashable], distinct: Sequence[Hashable]) -> Array:
    """Node 0 serves the arms that have the treatment of their study's first arm."""
    number = {key: i for i, key in enumerate(distinct, 1)}
    return np.array([number.get(key, 0) for key in of_arms])


def _versus(treatments: Sequence[Treatment], first: int, other: int, sd: float) -> Element:
    # A prior `for` a treatment is about its effect against the reference.
    aliases = (treatments[other].label, treatments[other].agent) if first == 0 else ()
    return Element(f"{treatments[other].label} vs {treatments[first].label}", normal(0, sd), aliases)


def _by_comparison(network: Network, sd: float) -> tuple[Array, list[Element]]:
    """The unrelated mean effects model: a node for each pair of a first arm and another arm."""
    arms = _first_and_own(network)
    pairs = sorted({(a, b) for a, b in arms if a != b})
    return _nodes(arms, pairs), [_versus(network.treatments, a, b, sd) for a, b in pairs]


def study_designs(network: Network) -> list[tuple[int, ...]]:
    """The treatments that each study compares."""
    return [tuple(sorted(set(arms.tolist()))) for arms in np.split(network.treatment, network.baseline[1:])]


def _by_design(network: Network, sd: float) -> tuple[Array, list[Element]]:
    """The design-by-treatment interaction model (Higgins et al. 2012, Res Synth Methods 3:98): studies
    share their effects only if they compare the same set of treatments."""
    of_study = study_designs(network)
    designs = sorted(set(of_study))

    def elements() -> Iterator[Element]:
        for number, design in enumerate(designs):
            first, *others = design
            for other in others:
                element = _versus(network.treatments, first, other, sd)
                if rest := [network.treatments[t].label for t in others if t != other]:
                    label = f"{element.label}, with {', '.join(rest)}"
                    element = element._replace(label=label, default=normal(0, sd, group=number))
                yield element

    arms = [(of_study[s], t) for s, t in zip(network.study.tolist(), network.treatment.tolist(), strict=True)]
    return _nodes(arms, [(design, t) for design in designs for t in design[1:]]), list(elements())


def check_finite(declared: Declarations, effects: Effects, agent: str, doses: Array) -> None:
    typical = {symbol: variable.typical[None] for symbol, variable in declared.variables.items()}
    finite = np.isfinite(np.atleast_2d(effects.curve_at(agent, doses, typical))[0])
    if not finite.all():
        model, curve = declared.model, declared.model.curve_of(agent)
        assert curve
        cause = (
            f"the curve {curve.name} is not a finite number at {Treatment(agent, doses[~finite][0]).label}, "
            "with its parameters in the middle of their priors"
        )
        hint = "check its formula, and that its priors suit the unit of dose"
        raise error(cause, curve.origin if curve.origin.file else model.origin, hint)


def _check_agents(model: Model, network: Network) -> None:
    problems = Problems()
    for name in ("dose_for", "predict_at_for"):
        for agent in dict(getattr(model, name)).keys() - network.names:
            origin = model.origin.of((name, agent)).of("label")
            problems.add(f"the data have no agent '{agent}'", origin, suggest(agent, sorted(network.names)))
    placebos = {t.agent for t in network.treatments if t.dose == 0} - network.doses.keys()
    for agent in dict(model.dose_for).keys() & placebos:
        origin = model.origin.of(("dose_for", agent)).of("label")
        problems.add(f"{agent} has only dose 0", origin, "remove it here")
    problems.check()
