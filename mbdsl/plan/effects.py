"""Mean effects. Each arm has a node, and each node's effect is a sum of terms: curves, or free effects.

With consistency the nodes are the treatments. In an unrelated mean effects model they are comparisons.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Treatment
from mbdsl.ir.components import COMPONENT, INTERACTION
from mbdsl.plan.components import Components
from mbdsl.plan.formulas import Formula, evaluate
from mbdsl.plan.variables import Draws, Source

# In a curve's formula. No parameter can have these names, as no name of a user's starts with _.
DOSE, TOP_DOSE = "_dose", "_top_dose"


@dataclass(frozen=True)
class Curve:
    name: str  # as a `dose` statement gives it
    formula: Formula
    parameters: tuple[str, ...]
    linear: tuple[str, ...]  # the parameters that it is jointly linear in
    stepped: bool  # whether it is a sum of steps between the trialled doses, as a monotone curve is

    @property
    def bends(self) -> bool:
        """Whether some parameter changes its shape, and not only its height."""
        return self.linear != self.parameters

    def value(self, dose: Array, top: Array | float, parameters: Mapping[str, Array]) -> Array:
        return evaluate(self.formula, {**parameters, DOSE: dose, TOP_DOSE: np.asarray(top)})


@dataclass(frozen=True)
class Dosing:
    """One agent's curve."""

    agent: str
    curve: Curve
    unit: float  # the dose that the curve sees as 1
    trialled: tuple[float, ...]  # ascending, in the data's units

    @property
    def top(self) -> float:
        return self.trialled[-1]

    @property
    def treatments(self) -> list[Treatment]:
        return [Treatment(self.agent, dose) for dose in self.trialled]

    def parts(self, dose: Array) -> Iterator[tuple[str, Array]]:
        """The effect at a dose is a sum over these: whose parameters to take, and the formula's dose."""
        if not self.curve.stepped:
            yield self.agent, dose / self.unit
            return
        for step, low, high in zip(self.treatments, [0, *self.trialled], self.trialled, strict=False):
            yield step.label, np.clip((dose - low) / (high - low), 0, 1)


@dataclass(frozen=True, eq=False)
class Term:
    """Rows that each add to one node's effect: the value of a curve or, without one, a free effect."""

    curve: Curve | None
    node: Array
    index: Mapping[str, Array]  # for each source, which of its values each row takes
    dose: Array  # as the curve sees it; empty without a curve
    top: Array

    @classmethod
    def free(cls, source: str, node: Sequence[int] | Array, index: Sequence[int] | Array) -> "Term":
        return cls(None, np.asarray(node, int), {source: np.asarray(index, int)}, np.zeros(0), np.zeros(0))

    def value(self, sources: Mapping[str, Array]) -> Array:
        taken = {name: sources[name][..., index] for name, index in self.index.items()}
        if self.curve:
            return self.curve.value(self.dose, self.top, taken)
        (effect,) = taken.values()
        return effect


@dataclass(frozen=True, eq=False)
class Effects:
    node: Array  # of each arm
    nodes: int
    sources: Mapping[str, Source]  # by the name that a curve, or a term of free effects, gives them
    terms: tuple[Term, ...]
    dosing: Mapping[str, Dosing]  # of each agent that has a curve
    components: Components | None = None  # if a treatment's effect is the sum of its parts'

    @property
    def symbols(self) -> list[str]:
        return [source.symbol for source in self.sources.values() if source.symbol]

    def curve_at(self, agent: str, dose: Array, draws: Draws) -> Array:
        """An agent's effect against placebo. `dose`, in the data's units, broadcasts against (draws, 1)."""
        dosing, total = self.dosing[agent], np.zeros(1)
        for owner, seen in dosing.parts(dose):
            parameters = {name: self.sources[name].of(owner, draws) for name in dosing.curve.parameters}
            total = total + dosing.curve.value(seen, dosing.top / dosing.unit, parameters)
        return np.where(dose > 0, total, 0.0)

    def for_treatments(
        self, treatments: Sequence[Treatment], place: Mapping[Treatment, int], node: Array
    ) -> "Effects":
        """The same effects with other treatments as the nodes. `place` gives the trialled ones' old nodes."""
        terms = curve_terms(self.dosing, self.sources, treatments)
        terms += self._part_terms(treatments) if self.components else self._own_terms(treatments, place)
        return replace(self, node=node, nodes=len(treatments), terms=tuple(terms))

    def _part_terms(self, treatments: Sequence[Treatment]) -> Iterator[Term]:
        """A row for each part that has no curve, and for each interaction."""
        assert self.components
        rows: dict[str, list[tuple[int, str]]] = {COMPONENT: [], INTERACTION: []}
        for node, treatment in enumerate(treatments):
            for part in (part for part in self.components.active(treatment) if part.agent not in self.dosing):
                is_lumped = part.label not in self.sources[COMPONENT].index
                rows[COMPONENT].append((node, part.agent if is_lumped else part.label))
            rows[INTERACTION] += [(node, label) for label in self.components.interactions_of(treatment)]
        for name in (name for name in rows if rows[name]):
            nodes, labels = zip(*rows[name], strict=True)
            yield Term.free(name, nodes, [self.sources[name].index[label] for label in labels])

    def _own_terms(self, treatments: Sequence[Treatment], place: Mapping[Treatment, int]) -> Iterator[Term]:
        for term in (term for term in self.terms if term.curve is None):
            ((source, index),) = term.index.items()
            taken = dict(zip(term.node.tolist(), index.tolist(), strict=True))
            rows = [(i, taken[place[t]]) for i, t in enumerate(treatments) if place.get(t) in taken]
            if rows:
                yield Term.free(source, *np.transpose(rows))


def curve_terms(
    dosing: Mapping[str, Dosing], sources: Mapping[str, Source], treatments: Sequence[Treatment]
) -> list[Term]:
    """A term for each kind of curve that the treatments are on."""
    rows: dict[str, list[tuple[int, str, Array, float]]] = {}
    for node, (agent, dose, _) in ((node, part) for node, t in enumerate(treatments) for part in t.parts):
        if dose and (on := dosing.get(agent)):
            parts = [
                (node, owner, seen, on.top / on.unit) for owner, seen in on.parts(np.array(dose)) if seen
            ]
            rows.setdefault(on.curve.name, []).extend(parts)
    terms = []
    for curve in {on.curve.name: on.curve for on in dosing.values() if on.curve.name in rows}.values():
        nodes, owners, doses, tops = zip(*rows[curve.name], strict=True)
        index = {
            name: np.array([sources[name].index[owner] for owner in owners]) for name in curve.parameters
        }
        terms.append(Term(curve, np.array(nodes), index, np.array(doses), np.array(tops)))
    return terms
