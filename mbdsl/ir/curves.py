"""Dose-response curves. Each formula is stated here once, for doses above 0."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, reduce
from itertools import pairwise
from operator import add
from typing import Annotated, Self

from pydantic import Field, model_validator

from mbdsl.ir.expression import (
    WORD,
    Call,
    Expression,
    Name,
    Number,
    Operand,
    Text,
    call,
    check_by_row,
    check_plain,
    number_text,
)
from mbdsl.ir.formulas import degree, unit_free
from mbdsl.ir.problems import Origin, Problems, choose, error, listing, suggest
from mbdsl.ir.record import Record

MAX_PARAMETERS = 12
TOP_DOSE = "top_dose"  # in a formula, the agent's highest trialled dose
NO_CURVE = ("split", "lumped")


class Curve(Record):
    """`curve name(dose, parameters) = formula`. Those in `positive` are written `rate > 0`."""

    name: str
    dose: str = "x"
    parameters: Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_PARAMETERS)]
    positive: frozenset[str] = frozenset()
    formula: Operand
    # A monotone curve is a sum over the trialled doses, and its x is the share of each step that is taken.
    stepped: bool = False
    described: str = ""  # for the methods, where its formula would be hard to read

    @model_validator(mode="after")
    def _closed(self) -> Self:
        problems, arguments = Problems(), [self.dose, *self.parameters]
        check_plain(self.formula)
        check_by_row(self.formula)
        used = {node.name for node in self.formula.names()}
        for i, name in enumerate(arguments):
            origin = self.origin.of(i)
            if not WORD.fullmatch(name) or name.startswith("_"):
                problems.add(f"'{name}' cannot name an argument", origin, "use letters, then digits and _")
            elif name in arguments[:i]:
                problems.add(f"the curve has two arguments called '{name}'", origin, "rename one")
            elif i and name not in used:
                problems.add(f"the formula does not use '{name}'", origin, "use it, or remove it")
        for name in self.positive - set(self.parameters):
            problems.add(f"'{name}' is not a parameter", self.origin, "the first argument is the dose")
        for node in self.formula.walk():
            if isinstance(node, Name) and node.name not in (*arguments, TOP_DOSE):
                cause = f"'{node.name}' is not an argument of this curve"
                problems.add(cause, node.origin, suggest(node.name, arguments))
            elif isinstance(node, Text) or (isinstance(node, Call) and node.function == "missing"):
                problems.add("a curve works on numbers alone", node.origin, "remove this")
        problems.check()
        return self

    def linear(self, fixed: Collection[str] = ()) -> tuple[str, ...]:
        """The unbounded parameters that the formula is jointly linear in."""
        found: list[str] = []
        for name in self.parameters:
            if name not in (*self.positive, *fixed) and degree(self.formula, {*found, name}) == 1:
                found.append(name)
        return self.parameters if self.stepped else tuple(found)

    @property
    def in_dose_units(self) -> set[str]:
        """The parameters that agents can share only on a common scale of dose."""
        return set(self.parameters) - unit_free(self.formula, self.parameters)


x, top, slope, intercept, emax, ed50, hill, rate, step = (
    Name(name=name) for name in ("x", TOP_DOSE, "slope", "intercept", "emax", "ed50", "hill", "rate", "step")
)
one = Number(value=1)
POSITIVE = ("ed50", "hill", "rate", "step")
FORMULAS: dict[str, Expression] = {
    "linear": slope * x,
    "linear_intercept": intercept + slope * x,
    "loglinear": slope * call("log", one + x),
    "exponential": emax * (one - call("exp", -rate * x)),
    "emax": emax * x / (ed50 + x),
    # emax * x^hill / (ed50^hill + x^hill), in a form that cannot overflow
    "sigmoid_emax": emax * call("expit", -call("log", ed50 / x) * hill),
}


def _series(terms: Sequence[Expression]) -> Expression:
    return reduce(add, (Name(name=f"b{i}") * term for i, term in enumerate(terms, 1)))


def polynomial_terms(x: Expression, given: Sequence[str]) -> list[Expression]:
    (order,) = map(int, given)
    if not 1 <= order <= 4:
        raise ValueError
    return [x, *(x**power for power in range(2, order + 1))]


def fractional_terms(x: Expression, given: Sequence[str]) -> list[Expression]:
    """Royston and Altman (1994): power 0 is log(x), and a repeated power is multiplied by log(x)."""
    powers = list(map(float, given))
    if len(powers) not in (1, 2) or not all(abs(power) <= 4 for power in powers):
        raise ValueError
    terms: list[Expression] = [x**power if power else call("log", x) for power in powers]
    return [terms[0], terms[0] * call("log", x)] if powers[1:] == powers[:1] else terms


def _knots(given: Sequence[str]) -> list[float]:
    knots = list(map(float, given))
    if not 0 < len(knots) < MAX_PARAMETERS or not all(a < b for a, b in pairwise([0, *knots, 1])):
        raise ValueError
    return knots


def _past(knot: float) -> Expression:
    return call("max", x - top * knot, 0) if knot else x


def _natural_spline(*given: str) -> Expression:
    """The restricted cubic spline, in Harrell's basis and scaling. It is linear above the top dose."""
    *knots, last = 0, *_knots(given)
    return _series(
        [x]
        + [
            (
                _past(k) ** 3
                - _past(last) ** 3 * ((1 - k) / (1 - last))
                + _past(1) ** 3 * ((last - k) / (1 - last))
            )
            / top**2
            for k in knots
        ]
    )


def _monotone(*given: str) -> Expression:
    (direction,) = given
    return (step * x, -step * x)[("increasing", "decreasing").index(direction)]


KNOTS = "its knots as rising fractions of the top dose, between 0 and 1"
# Name: the formula from its arguments, what those are, and an example.
FAMILIES: dict[str, tuple[Callable[..., Expression], str, str]] = {
    "polynomial": (lambda *given: _series(polynomial_terms(x, given)), "a degree from 1 to 4", "2"),
    "fractional": (
        lambda *given: _series(fractional_terms(x, given)),
        "one or two powers, from -4 to 4",
        "0.5, 1",
    ),
    "natural_spline": (_natural_spline, KNOTS, "0.5"),
    "linear_spline": (lambda *given: _series([x, *map(_past, _knots(given))]), KNOTS, "0.33, 0.67"),
    "monotone": (_monotone, "increasing or decreasing", "increasing"),
}
# An equation, or words. {} stands for the curve's arguments.
DESCRIBED = {
    "sigmoid_emax": "f = emax \u00d7 x^{{hill}} / (ed50^{{hill}} + x^{{hill}})",
    "natural_spline": "a natural cubic spline, with inner knots at {} times the agent's top dose",
    "linear_spline": "a linear spline, with knots at {} times the agent's top dose",
    "monotone": "a curve that was {} by a free step up to each trialled dose",
}
BUILT_IN = (*NO_CURVE, *FORMULAS, *FAMILIES)


def form_parts(form: str) -> tuple[str, list[str]]:
    found = re.fullmatch(r"\s*(\w+)\s*\((.*)\)\s*", form)
    return (found[1], [part.strip() for part in found[2].split(",")]) if found else (form, [])


def canonical(form: str) -> str:
    """One spelling for `polynomial( 2.0 )` and `polynomial(2)`."""

    def spelt(argument: str) -> str:
        try:
            return number_text(float(argument)) if math.isfinite(float(argument)) else argument
        except ValueError:
            return argument

    name, arguments = form_parts(form)
    return f"{name}({', '.join(map(spelt, arguments))})" if arguments else name


@lru_cache(maxsize=64)
def _built_in(form: str) -> Curve:
    name, arguments = form_parts(form)
    formula = FAMILIES[name][0](*arguments) if name in FAMILIES else FORMULAS[name]
    names = tuple(dict.fromkeys(node.name for node in formula.names() if node not in (x, top)))
    positive = frozenset(names) & set(POSITIVE)
    return Curve(
        name=form,
        parameters=names,
        positive=positive,
        formula=formula,
        stepped=name == "monotone",
        described=DESCRIBED.get(name, "").format(listing(arguments)),
    )


def find_curve(form: str, own: Sequence[Curve] = (), origin: Origin | None = None) -> Curve | None:
    """The curve that `dose FORM` names. `split` and `lumped` have none."""
    name, arguments = form_parts(form)
    curves = {curve.name: curve for curve in own}
    choose(name, [*BUILT_IN, *curves], "dose", origin or Origin())
    if arguments and name not in FAMILIES:
        raise error(f"{name} takes no arguments", origin, "to set a parameter, write as in 'fix hill = 2'")
    try:
        return None if name in NO_CURVE else curves.get(name) or _built_in(form)
    except ValueError:
        _, wanted, example = FAMILIES[name]
        raise error(f"{name} takes {wanted}", origin, f"as in {name}({example})") from None
