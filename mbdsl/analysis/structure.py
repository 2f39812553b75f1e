"""What the trials cannot tell, by their design or their empty cells, whatever the priors."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mbdsl.compiler.design import Design, hidden, own
from mbdsl.compiler.lower import Lowered
from mbdsl.compiler.sharing import Draws
from mbdsl.data.network import reached


class Rank(NamedTuple):
    """Of the elements that no class holds."""

    size: int  # how many independent things they can fit
    confounded: set[str]
    effects: set[int]  # the nodes whose effects against the reference are confounded with them


class Structure:
    def __init__(self, lowered: Lowered, draws: Draws) -> None:
        self.lowered, self.draws = lowered, draws

    @cached_property
    def _bounded(self) -> tuple[set[int], set[int]]:
        """The nodes whose likelihood falls off both ways against the reference, and against any other.

        An effect is bounded both ways only if chains of bounding pairs lead from the reference to it, and
        back.
        """
        lowered, network = self.lowered, self.lowered.network
        edges = lowered.effects.node[lowered.bounding_pairs]
        root = network.place.get(network.placebo, 0) if lowered.effects.dosing else 0
        out, back = (next(reached(way.tolist(), [root])) for way in (edges, edges[:, ::-1]))
        found = set(map(tuple, edges.tolist()))
        paired = {a for a, b in found if a != b and (b, a) in found}
        # A curve or a class joins the pieces that no study links to the root's.
        near = (
            next(set(piece) for piece in network.pieces() if root in piece) if lowered.consistent else paired
        )
        return (out & back) - ({root} - paired) | (paired - near), paired

    @cached_property
    def users(self) -> dict[str, set[int]]:
        """The nodes that each element of a curve parameter, or of d, serves."""
        effects = self.lowered.effects
        found: dict[str, set[int]] = {}
        for term in effects.terms:
            for name, index in term.index.items():
                keys = parameter.keys if (parameter := effects.quantities[name].parameter) else []
                for node, i in zip(term.node.tolist(), index.tolist(), strict=True):
                    if i < len(keys):
                        found.setdefault(keys[i], set()).add(node)
        return found

    @cached_property
    def unbounded(self) -> set[str]:
        linked, paired = self._bounded if self.users else (set(), set())
        return {
            key
            for key, nodes in self.users.items()
            if not nodes & (linked if self._lifts(key) else linked | paired)
        }

    def _lifts(self, key: str) -> bool:
        """Whether an element can raise all of an agent's doses together, unseen by comparisons between
        them."""
        agent, dose = (
            self.lowered.network.treatments[min(self.users[key])] if self.lowered.consistent else ("", 0)
        )
        if not (dosing := self.lowered.effects.dosing.get(agent)):
            return True
        if dosing.curve.stepped:
            return bool(dose == dosing.trialled[0])
        return key.startswith("intercept") or dosing.curve.linear() != dosing.curve.parameters

    @cached_property
    def rank(self) -> Rank:
        lowered, parameters = self.lowered, self.lowered.effect_parameters
        if [parameter.symbol for parameter in parameters] == ["d"]:
            return Rank(0 if parameters[0].pool else len(parameters[0].elements), set(), set())
        found = _rank(lowered.design)
        if found.confounded and any(parameter.kind == "nonlinear" for parameter in parameters):
            # A curve with a corner can be flat in a parameter in the middle of its prior, and not where it
            # ends up.
            medians = {p.symbol: np.median(self.draws[p.symbol], axis=0) for p in parameters}
            return max(found, _rank(replace(lowered.design, around=medians)), key=lambda rank: rank.size)
        return found

    @property
    def unreplicated(self) -> bool:
        """Whether the mean effects can fit every contrast exactly, which leaves nothing to estimate tau."""
        network = self.lowered.network
        if not self.lowered.compares:
            return len(network.study) == 2
        return len(network.study) - len(network.studies) <= self.rank.size

    def underdosed(self, agent: str) -> bool:
        """Whether an agent has fewer trialled doses than parameters of its own."""
        effects = self.lowered.effects
        if agent not in effects.dosing:
            return False
        dosing = effects.dosing[agent]
        parameters = [effects.quantities[name].parameter for name in dosing.curve.parameters]
        return len(dosing.steps) < sum(f"{p.name}[{agent}]" in p.keys for p in parameters if p and not p.pool)


def _rank(design: Design) -> Rank:
    matrix, keys = design.matrix(own)
    blind = design.blind_spots(matrix)
    effects = design.at_centres(matrix, keys)
    lost = {str(key) for key, is_lost in zip(keys, hidden(np.eye(len(keys)), blind), strict=True) if is_lost}
    return Rank(
        len(keys) - len(blind), lost, set(np.flatnonzero(hidden(effects - effects[0], blind)).tolist())
    )


def loops_tested(ume: Lowered) -> int:
    """How many more effects a UME model has than one that assumes consistency and nothing else."""
    return ume.effects.nodes - 1 - (len(ume.network.treatments) - len(ume.network.pieces()))
