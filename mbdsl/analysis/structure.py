"""What the trials cannot tell, by their design or their empty cells, whatever the priors."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mbdsl.analysis.unbounded import Unbounded, unbounded_sums
from mbdsl.data.trials import reached
from mbdsl.plan import Plan
from mbdsl.plan.design import Design, hidden, unpooled
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.priors import Parent
from mbdsl.plan.variables import Draws


class Rank(NamedTuple):
    """Of the elements that no class holds."""

    size: int  # how many independent things they can fit
    confounded: set[Parent]
    effects: set[int]  # the nodes whose effects against the reference are confounded with them


class Structure:
    """A `Parent` here is simply one element of a variable."""

    def __init__(self, plan: Plan, draws: Draws) -> None:
        self.plan, self.draws, self.effects = plan, draws, plan.level.effects
        self.evidence = Evidence(plan)

    @cached_property
    def _bounded(self) -> tuple[set[int], set[int]]:
        """The nodes whose likelihood falls off both ways against the reference, and against any other.

        An effect is bounded both ways only if chains of bounding pairs lead to it from the reference, and
        back.
        """
        plan, trials = self.plan, self.plan.trials
        if plan.absolute:
            nodes = {0} if all(side.any() for side in self.evidence.bounded) else set()
            return nodes, nodes
        edges = self.effects.node[self.evidence.bounding_pairs]
        root = trials.place.get(trials.placebo, 0) if self.effects.dosing else 0
        out, back = (next(reached(way.tolist(), [root])) for way in (edges, edges[:, ::-1]))
        bounds = set(map(tuple, edges.tolist()))
        paired = {a for a, b in bounds if a != b and (b, a) in bounds}
        # A curve or a class joins the pieces that no study links to the root's.
        near = next(set(piece) for piece in trials.pieces() if root in piece) if plan.consistent else paired
        return (out & back) - ({root} - paired) | (paired - near), paired

    @cached_property
    def users(self) -> dict[Parent, set[int]]:
        """The nodes that each element of a curve parameter, or of d, serves."""
        users: dict[Parent, set[int]] = {}
        for term in self.effects.terms:
            for name, index in term.index.items():
                source = self.effects.sources[name]
                for node, i in zip(term.node.tolist(), index.tolist(), strict=True):
                    if source.symbol and i < source.size:
                        users.setdefault(Parent(source.symbol, i), set()).add(node)
        return users

    @cached_property
    def unbounded_sums(self) -> Unbounded:
        """Of a model with components."""
        if not (self.effects.components and self.users):
            return Unbounded(set(), set())
        return unbounded_sums(self.plan, self.evidence.bounding_pairs)

    @cached_property
    def unbounded(self) -> set[Parent]:
        if self.effects.components:
            return self.unbounded_sums.elements
        linked, paired = self._bounded if self.users else (set(), set())
        return {
            element
            for element, nodes in self.users.items()
            if not nodes & (linked if self._lifts(element) else linked | paired)
        }

    def _lifts(self, element: Parent) -> bool:
        """Whether an element can raise all of an agent's doses together, unseen by comparisons between
        them."""
        if not self.plan.consistent:
            return True
        agent, dose, _ = self.plan.trials.treatments[min(self.users[element])]
        if not (dosing := self.effects.dosing.get(agent)):
            return True
        if dosing.curve.stepped:
            return dose == dosing.trialled[0]
        return self.plan.variable[element.symbol].name == "intercept" or dosing.curve.bends

    @cached_property
    def rank(self) -> Rank:
        plan = self.plan
        variables = [plan.variable[symbol] for symbol in plan.level.symbols]
        if plan.level.symbols == ["d"]:
            return Rank(0 if variables[0].exchangeable else variables[0].size, set(), set())
        rank = _rank(Design(plan))
        if rank.confounded and any(variable.role == "nonlinear" for variable in variables):
            # A curve with a corner can be flat in a parameter in the middle of its prior, yet not where the
            # parameter ends up.
            medians = {v.symbol: np.median(self.draws[v.symbol], axis=0, keepdims=True) for v in variables}
            return max(rank, _rank(Design(plan, medians)), key=lambda each: each.size)
        return rank

    @property
    def unreplicated(self) -> bool:
        """Whether the mean effects can fit the data exactly, which leaves nothing to estimate tau."""
        plan = self.plan
        arms, studies = int((~plan.omitted_arms).sum()), len(plan.trials.studies) - len(plan.omitted)
        return (arms if plan.absolute else arms - studies) <= self.rank.size

    def underdosed(self, agent: str) -> bool:
        """Whether an agent has fewer trialled doses than parameters of its own."""
        if not (dosing := self.effects.dosing.get(agent)):
            return False
        symbols = (self.effects.sources[name].symbol for name in dosing.curve.parameters)
        variables = (self.plan.variable[symbol] for symbol in symbols if symbol)
        own = [v for v in variables if v.dimension == "agent" and agent in v.labels and not v.exchangeable]
        return len(dosing.trialled) < len(own)


def _rank(design: Design) -> Rank:
    matrix, unknowns = design.matrix(unpooled)
    blind = design.blind_spots(matrix)
    effects = design.at_centres(matrix, unknowns)
    lost = {
        unknown
        for unknown, is_lost in zip(unknowns, hidden(np.eye(len(unknowns)), blind), strict=True)
        if is_lost
    }
    return Rank(
        len(unknowns) - len(blind), lost, set(np.flatnonzero(hidden(effects - effects[0], blind)).tolist())
    )
