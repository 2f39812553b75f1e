"""A model's variables, each under its stated priors or its default ones. docs/methods.md gives the
reasons."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from mbdsl import ir
from mbdsl.ir.problems import error
from mbdsl.plan.priors import Parent, Prior, as_normal, plausible, quantile
from mbdsl.plan.questions import UsedPrior
from mbdsl.plan.variables import Role, Variable

T = TypeVar("T")


class Element(NamedTuple):
    """One value of a variable, before its prior is settled."""

    label: str | None  # None if it is the only one
    default: Prior | None  # None if a prior must be stated
    aliases: tuple[str, ...] = ()  # broader labels that a `for` can reach it by, the narrowest first
    typical: float | None = None  # where to look first, if not in the middle of its default prior

    def first_of(self, stated: Mapping[str | None, T]) -> T | None:
        """`for` beats the unqualified form."""
        return next((stated[label] for label in (self.label, *self.aliases, None) if label in stated), None)

    def under(self, *columns: str) -> "Element":
        """The same as a slope on a covariate, which goes by the names in `columns`."""
        if not columns:
            return self
        labels = [self.label] if self.label else []
        return self._replace(label=", ".join([columns[0], *labels]), aliases=(*labels, *columns))


def normal(mean: float, sd: float, group: int | None = None) -> Prior:
    return Prior("normal", (float(mean) if abs(mean) > 1e-30 else 0.0, float(sd)), group=group)


def halfnormal(sd: float | Parent) -> Prior:
    return Prior("halfnormal", (sd,))


def stated_prior(distribution: ir.Distribution) -> Prior:
    return Prior(distribution.family, distribution.arguments, stated=True)


def users_symbol(name: str) -> str:
    """For a name in a user's curve. No keyword, and no name of the program's own, ends in an underscore."""
    return re.sub(r"[^A-Za-z0-9_]", lambda letter: f"u{ord(letter[0]):04x}", name) + "_"


class Declarations:
    """Gathers the variables of one fit, and what there is to say of their priors."""

    def __init__(self, model: ir.Model) -> None:
        self.model = model
        self.variables: dict[str, Variable] = {}
        self.used: dict[str, list[UsedPrior]] = {}  # by symbol
        self.cautions: dict[str, str] = {}
        self.reachable: dict[str, dict[str | None, None]] = {}  # by name, the labels that `for` can take

    def stated(self, name: str) -> dict[str | None, ir.Prior]:
        return {prior.label: prior for prior in self.model.priors if prior.name == name}

    def declare(
        self,
        name: str,
        symbol: str,
        role: Role,
        dimension: str,
        elements: Sequence[Element],
        positive: bool = False,
        heading: str = "",
        default_text: str = "",
    ) -> Variable:
        """In the table of priors, `heading` stands for its name, and `default_text` for its default
        priors."""
        stated = self.stated(name)
        chosen = [element.first_of(stated) for element in elements]
        priors = []
        for element, statement in zip(elements, chosen, strict=True):
            prior = stated_prior(statement.distribution) if statement else element.default
            priors.append(prior or self._refuse(name, role, positive, element))
            self._check_sd(name, element.default, priors[-1])
            self.reachable.setdefault(name, {}).update(dict.fromkeys([None, element.label, *element.aliases]))
        on_variance = bool(chosen[0] and chosen[0].on_variance)
        variable = self.add(name, symbol, role, dimension, elements, priors, positive, on_variance)
        texts = [(default_text if default_text and not p.stated else str(p), not p.stated) for p in priors]
        if len(set(texts)) == 1:
            subject = f"{name}^2" if on_variance else name
            self.used[symbol] = [UsedPrior(subject + heading, *texts[0])]
        else:
            self.used[symbol] = [
                UsedPrior(key, *text) for key, text in zip(variable.keys, texts, strict=True)
            ]
        return variable

    def add(
        self,
        name: str,
        symbol: str,
        role: Role,
        dimension: str,
        elements: Sequence[Element],
        priors: Sequence[Prior],
        positive: bool = False,
        on_variance: bool = False,
        reported: bool = True,
    ) -> Variable:
        """A variable whose priors are settled already."""
        labels = tuple(element.label for element in elements if element.label is not None)
        starts = [
            self._start(element, prior, on_variance) for element, prior in zip(elements, priors, strict=True)
        ]
        typical, spread = np.transpose(starts)
        self.variables[symbol] = Variable(
            name,
            symbol,
            dimension if labels else None,
            labels,
            role,
            tuple(priors),
            typical,
            spread,
            positive,
            on_variance,
            reported and role != "baseline",
        )
        return self.variables[symbol]

    def standard_deviation(
        self, name: str, symbol: str, scale: float | None, *columns: str, heading: str = ""
    ) -> Variable:
        element = Element(None, halfnormal(scale), typical=0.3 * scale) if scale else Element(None, None)
        return self.declare(name, symbol, "sd", "covariate", [element.under(*columns)], True, heading)

    def _start(self, element: Element, prior: Prior, on_variance: bool) -> tuple[float, float]:
        """A typical value, and about the SD of the prior."""
        if prior.parents:
            first = prior.parents[0]
            parent = self.variables[first.symbol]
            typical = parent.typical[first.element]
            return np.exp(typical) if prior.family == "lognormal" else typical, parent.spread[first.element]
        power = 2 if on_variance else 1
        if element.typical is not None:
            value = element.typical**power
        else:
            value = quantile(
                element.default if element.default and not element.default.parents else prior, 0.5
            )
        return plausible(prior, value) ** (1 / power), as_normal(prior)[1]

    def _check_sd(self, name: str, default: Prior | None, prior: Prior) -> None:
        """A very small SD was probably meant as a precision, which is what BUGS takes."""
        if default and prior.stated and prior.family == default.family == "normal" and not default.parents:
            mean, sd = prior.numbers
            if mean == 0 and sd <= default.numbers[1] / 1000:
                self.cautions[name] = (
                    f"The prior {name} ~ {prior} all but fixes it at 0: {sd:g} is an SD. "
                    f"For a precision, as in BUGS, write normal(0, precision = {sd:g})."
                )

    def _refuse(self, name: str, role: Role, positive: bool, element: Element) -> Prior:
        model = self.model
        curve, plain = next(
            (curve, parameter)
            for curve in model.used_curves
            for parameter in curve.parameters
            if name in (parameter, *model.class_parameters(parameter))
        )
        whose = f" for {element.label}" if self.stated(name) else ""
        if role == "sd":
            family = "halfnormal(...)"
        else:
            family = "lognormal(..., ...)" if positive else "normal(..., ...)"
        why = f"{plain} must be above 0" if positive else f"{curve.name} is not linear in {plain}"
        cause = f"{why}, so {name} has no default prior{whose} in model '{model.name}'"
        raise error(cause, curve.origin, f"state one, as in: prior {name} ~ {family}")
