"""Treatments whose effects are sums of their parts' (Welton et al. 2009, Am J Epidemiol 169:1158)."""

from collections.abc import Mapping
from dataclasses import dataclass

from mbdsl.data.trials import Treatment


@dataclass(frozen=True)
class Components:
    separator: str  # between the parts of a label
    inactive: tuple[str, ...]  # the parts that have no effect
    interactions: Mapping[str, tuple[str, ...]]  # by label, the agents that a treatment must all have
    every_pair: bool = False  # whether any two agents that are given together interact

    def active(self, treatment: Treatment) -> tuple[Treatment, ...]:
        return tuple(part for part in treatment.parts if part.dose != 0 and part.agent not in self.inactive)

    def agents(self, treatment: Treatment) -> frozenset[str]:
        """The active ones, at any dose."""
        return frozenset(part.agent for part in self.active(treatment))

    def interactions_of(self, treatment: Treatment) -> list[str]:
        agents = self.agents(treatment)
        return [label for label, needed in self.interactions.items() if agents.issuperset(needed)]
