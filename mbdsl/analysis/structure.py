"""What the trials cannot tell, by their design or their empty cells, whatever the priors."""

from functools import cached_property

import numpy as np

from mbdsl.compiler.design import hidden, own
from mbdsl.compiler.lower import Lowered
from mbdsl.data.network import reached


class Structure:
    def __init__(self, lowered: Lowered) -> None:
        self.lowered = lowered

    @cached_property
    def unbounded_nodes(self) -> set[int]:
        """The treatments or comparisons whose likelihood never falls off on one side.

        An arm with events bounds its mean below, and one with non-events bounds it above. An effect is
        bounded both ways only if chains of such comparisons lead from the reference to it, and back.
        """
        network, effects = self.lowered.network, self.lowered.effects
        below, above = self.lowered.evidence.bounded
        arms = np.concatenate([network.pairs, network.pairs[:, ::-1]])
        edges = effects.node[arms[below[arms[:, 0]] & above[arms[:, 1]]]]
        out, back = (next(reached(way.tolist(), [0])) for way in (edges, edges[:, ::-1]))
        bounded = (out & back) - {0}
        if effects.dosing or (len(network.pieces()) > 1 and self.lowered.consistent):
            # Any comparison that is bounded both ways informs a curve, even between two of its own doses.
            found = set(map(tuple, edges.tolist()))
            bounded |= {a for a, b in found if a != b and (b, a) in found}
        return set(range(effects.nodes)) - bounded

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
        return {key for key, nodes in self.users.items() if nodes <= self.unbounded_nodes}

    @cached_property
    def _rank(self) -> tuple[int, set[str]]:
        """How many independent things the elements that no class holds can fit, and which are confounded."""
        lowered = self.lowered
        parameters = lowered.effect_parameters
        if [parameter.symbol for parameter in parameters] == ["d"]:
            return 0 if parameters[0].pool else len(parameters[0].elements), set()
        matrix, keys = lowered.design.matrix(own)
        blind = lowered.design.blind_spots(matrix)
        lost = hidden(np.eye(len(keys)), blind)
        return len(keys) - len(blind), {str(key) for key, is_lost in zip(keys, lost, strict=True) if is_lost}

    @property
    def confounded(self) -> set[str]:
        return self._rank[1]

    @property
    def unreplicated(self) -> bool:
        """Whether the mean effects can fit every contrast exactly, which leaves nothing to estimate tau
        from."""
        network = self.lowered.network
        if not self.lowered.compares:
            return len(network.study) == 2
        return len(network.study) - len(network.studies) <= self._rank[0]

    def underdosed(self, agent: str) -> bool:
        """Whether an agent has fewer trialled doses than parameters of its own."""
        effects = self.lowered.effects
        if agent not in effects.dosing:
            return False
        dosing = effects.dosing[agent]
        parameters = [effects.quantities[name].parameter for name in dosing.curve.parameters]
        return len(dosing.steps) < sum(f"{p.name}[{agent}]" in p.keys for p in parameters if p and not p.pool)


def loops_tested(ume: Lowered) -> int:
    """How many more effects a UME model has than one that assumes consistency and nothing else."""
    return ume.effects.nodes - 1 - (len(ume.network.treatments) - len(ume.network.pieces()))
