"""A model's unknowns, and the quantities that are reported."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan.priors import Parent, Prior, correlation_precision, log_density

# The arms' predictors are linear in the `linear` variables, given the `sd` and `nonlinear` ones.
Role = Literal["baseline", "sd", "linear", "nonlinear"]
Draws: TypeAlias = Mapping[str, Array]  # by symbol, each (draws, elements)


@dataclass(frozen=True, eq=False)
class Quantity:
    """A single number, or one for each label of a named dimension."""

    name: str  # in priors and results
    symbol: str  # in formulas and in the program, where it is unique
    dimension: str | None  # such as "agent" or "treatment"; None for a single number
    labels: tuple[str, ...]

    @property
    def size(self) -> int:
        return len(self.labels) if self.dimension else 1

    @cached_property
    def keys(self) -> list[str]:
        """How each element is printed, as in d[B]. A key is never taken apart again."""
        return [f"{self.name}[{label}]" for label in self.labels] if self.dimension else [self.name]


@dataclass(frozen=True, eq=False)
class Variable(Quantity):
    """An unknown with a prior."""

    role: Role
    priors: tuple[Prior, ...]  # of each element
    typical: Array  # a plausible value of each element, where the sampler looks first
    spread: Array  # about the SD of each element's prior
    positive: bool = False
    on_variance: bool = False  # whether the priors are on its square
    reported: bool = True

    @cached_property
    def exchangeable(self) -> tuple[str, str] | None:
        """The symbols of the class mean and SD, if its elements are drawn from those."""
        parents = self.priors[0].parents
        if self.role == "baseline" or len(parents) != 2:
            return None
        return parents[0].symbol, parents[1].symbol

    @cached_property
    def classes(self) -> Array:
        """Which element of the class mean each exchangeable element is drawn around."""
        return np.array([prior.parents[0].element for prior in self.priors])

    def argument(self, place: int) -> list[float | Parent]:
        return [prior.arguments[place] for prior in self.priors]


def joint_log_prior(variable: Variable, draws: Draws) -> Array:
    """Of each draw, up to a constant. It is the density of the variable's square if the priors are on
    that."""
    values = draws[variable.symbol] ** (2 if variable.on_variance else 1)
    total = np.sum(
        [log_density(prior, x, draws) for prior, x in zip(variable.priors, values.T, strict=True)], axis=0
    )
    if grouped := [i for i, prior in enumerate(variable.priors) if prior.group is not None]:
        priors = tuple(variable.priors[i] for i in grouped)
        mean, sd = np.transpose([prior.numbers for prior in priors])
        z = (values[:, grouped] - mean) / sd
        total -= ((z @ correlation_precision(priors) - z) * z).sum(axis=1) / 2
    return np.asarray(total)


@dataclass(frozen=True, eq=False)
class Source:
    """Where a name in a formula gets its values: from the elements of a variable, then from constants."""

    symbol: str | None  # of the variable. None if every value is fixed
    size: int  # of the variable
    constants: tuple[float, ...]
    index: Mapping[str, int]  # into all those values, for each agent or treatment that has one

    def values(self, draws: Draws) -> Array:
        """(draws or 1, values)"""
        if self.symbol is None:
            return np.array([self.constants])
        free = draws[self.symbol]
        return np.hstack([free, np.broadcast_to(self.constants, (len(free), len(self.constants)))])

    def of(self, owner: str, draws: Draws) -> Array:
        """(draws or 1, 1): the value of one agent or treatment."""
        place = self.index[owner]
        if self.symbol and place < self.size:
            return draws[self.symbol][:, [place]]
        return np.array([[self.constants[place - self.size]]])
