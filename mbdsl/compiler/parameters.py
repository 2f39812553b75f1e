"""A model's unknowns, each with its resolved priors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from mbdsl.compiler.distributions import as_normal, middle, within
from mbdsl.data.arithmetic import Array
from mbdsl.ir.model import Model
from mbdsl.ir.priors import Distribution, Prior
from mbdsl.ir.problems import error

EFFECT_SD = 10.0  # of an effect's default prior; docs/methods.md gives the reasons
T = TypeVar("T")
# How a parameter is sampled. The arms' means are linear in the `linear` ones, given the others.
Kind = Literal["baseline", "sd", "linear", "nonlinear"]


class Element(NamedTuple):
    """One value of a parameter."""

    label: str | None  # None if it is the only one
    default: Distribution | None  # None if a prior must be stated
    aliases: tuple[str, ...] = ()  # broader labels that a `for` can reach it by, the narrowest first
    typical: float | None = None  # where to look first, if not in the middle of its default prior

    def first_of(self, stated: Mapping[str | None, T]) -> T | None:
        """`for` beats the unqualified form."""
        return next((stated[label] for label in (self.label, *self.aliases, None) if label in stated), None)

    def under(self, *columns: str) -> "Element":
        """The same as a slope on a covariate, which goes by the names in `columns`."""
        if not columns:
            return self
        own = [self.label] if self.label else []
        return self._replace(label=", ".join([columns[0], *own]), aliases=(*own, *columns))


class Site(NamedTuple):
    """One `numpyro.sample` statement: the elements of a parameter whose priors are of one family."""

    name: str
    members: list[int]
    priors: list[Distribution]

    @property
    def arguments(self) -> dict[str, Array]:
        """Each is one number if the elements agree on it."""
        columns = np.array([prior.arguments for prior in self.priors]).T
        values = (column[0] if np.ptp(column) == 0 else column for column in columns)
        return dict(zip(self.priors[0].named, values, strict=True))


@dataclass(frozen=True, eq=False)
class Parameter:
    name: str  # in priors and results
    symbol: str  # in the program, where it is unique
    kind: Kind
    elements: tuple[Element, ...]
    stated: tuple[Prior | None, ...]  # for each element
    scalar: bool
    positive: bool = False
    pool: tuple["Parameter", "Parameter"] | None = None  # the mean and SD, if it is exchangeable
    classes: tuple[int, ...] = ()  # which element of that mean each has

    @cached_property
    def keys(self) -> list[str]:
        """What results call each element."""
        return [self.name if e.label is None else f"{self.name}[{e.label}]" for e in self.elements]

    @cached_property
    def priors(self) -> list[Distribution]:
        pairs = zip(self.elements, self.stated, strict=True)
        return [found for e, prior in pairs if (found := prior.distribution if prior else e.default)]

    @cached_property
    def typical(self) -> Array:
        """Plausible values, which the priors allow."""
        if self.pool:
            centres = self.pool[0].typical[list(self.classes)]
            return np.exp(centres) if self.positive else centres
        power, found = 1 + self.on_variance, []
        for element, prior in zip(self.elements, self.priors, strict=True):
            value = middle(element.default or prior) if element.typical is None else element.typical**power
            found.append(within(prior, value) ** (1 / power))
        return np.array(found)

    @property
    def spread(self) -> Array:
        """About the SD of each element's prior."""
        if self.pool:
            return self.pool[0].spread[list(self.classes)]
        return np.array([as_normal(prior)[1] for prior in self.priors])

    @property
    def on_variance(self) -> bool:
        return self.stated[0] is not None and self.stated[0].on_variance

    @property
    def order(self) -> Array:
        """Where each element stands when the sites are put end to end."""
        return np.argsort([i for site in self.sites for i in site.members])

    @cached_property
    def sites(self) -> list[Site]:
        if self.pool:
            return [Site(self.pool[0].symbol.removesuffix(".mean"), list(range(len(self.elements))), [])]
        members: dict[str, list[int]] = {}
        for i, prior in enumerate(self.priors):
            members.setdefault(prior.family, []).append(i)
        name = f"{self.symbol}^2" if self.on_variance else self.symbol
        return [
            Site(name if len(members) == 1 else f"{name}:{family}", own, [self.priors[i] for i in own])
            for family, own in sorted(members.items())
        ]


def declare(
    model: Model,
    name: str,
    kind: Kind,
    elements: Sequence[Element],
    positive: bool = False,
    symbol: str = "",
    scalar: bool = False,
) -> Parameter:
    """A parameter under the model's stated priors."""
    priors = {prior.label: prior for prior in model.priors if prior.name == name}
    stated = tuple(element.first_of(priors) for element in elements)
    for element in (e for e, prior in zip(elements, stated, strict=True) if not (prior or e.default)):
        plain = name.removesuffix(".mean").removesuffix(".sd")
        curve = next(c for c in model.used_curves if {plain, plain.removeprefix("log_")} & set(c.parameters))
        whose = f" for {element.label}" * bool(priors)
        family = (
            "halfnormal(...)" if kind == "sd" else "lognormal(..., ...)" if positive else "normal(..., ...)"
        )
        why = f"{plain} must be above 0" if positive else f"{curve.name} is not linear in {plain}"
        cause = f"{why}, so {name} has no default prior{whose} in model '{model.name}'"
        raise error(cause, curve.origin, f"state one, as in: prior {name} ~ {family}")
    return Parameter(name, symbol or name, kind, tuple(elements), stated, scalar, positive)


def normal(mean: float, sd: float, family: str = "normal") -> Distribution:
    return Distribution(family=family, arguments=(mean if abs(mean) > 1e-30 else 0, sd))


def standard_deviation(
    model: Model, name: str, scale: float | None, symbol: str = "", *columns: str
) -> Parameter:
    element = Element(None, None)
    if scale:
        element = Element(None, Distribution(family="halfnormal", arguments=(scale,)), typical=0.3 * scale)
    return declare(model, name, "sd", [element.under(*columns)], True, symbol, scalar=True)
