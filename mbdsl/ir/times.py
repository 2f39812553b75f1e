"""Curves over time, and the correlation between an arm's times. Each formula is for times above 0."""

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from itertools import pairwise
from operator import add

from mbdsl.ir import curves
from mbdsl.ir.curves import MAX_PARAMETERS, TOP_DOSE, Curve, form_parts
from mbdsl.ir.expression import Expression, Name, Number, call
from mbdsl.ir.problems import Origin, choose, error, listing

SPLIT = "split"
CORRELATIONS = ("none", "exchangeable", "ar1")
IN_YEARS = {"days": 1 / 365.25, "weeks": 7 / 365.25, "months": 1 / 12, "years": 1.0}
POSITIVE = ("et50", "onset", "steepness")

t, last, trend, plateau, et50, onset, steepness = (
    Name(name=name) for name in ("t", TOP_DOSE, "trend", "plateau", *POSITIVE)
)
one = Number(value=1)
FORMULAS: dict[str, Expression] = {
    "linear": trend * t,
    "loglinear": trend * call("log", one + t),
    "emax": plateau * t / (et50 + t),
    "sigmoid_emax": plateau * call("expit", -call("log", et50 / t) * steepness),
    "exponential": plateau * (one - call("exp", -onset * t)),
}


def _knots(given: Sequence[str]) -> list[float]:
    knots = list(map(float, given))
    if not 0 < len(knots) < MAX_PARAMETERS or not all(a < b for a, b in pairwise([0, *knots, 1e12])):
        raise ValueError
    return knots


def _past(knot: Expression | float) -> Expression:
    return call("max", t - knot, 0) if knot else t


def _natural_spline(*given: str) -> list[Expression]:
    """As for doses. It is linear beyond the last time in the data."""
    *knots, inner = 0, *_knots(given)
    cubics = [
        _past(k) ** 3 - (_past(inner) ** 3 * (last - k) - _past(last) ** 3 * (inner - k)) / (last - inner)
        for k in knots
    ]
    return [t, *(cubic / last**2 for cubic in cubics)]


KNOTS = "its knots as rising times above 0, in the data's units"
# Name: the terms from its arguments, what those are, and an example.
FAMILIES: dict[str, tuple[Callable[..., list[Expression]], str, str]] = {
    "polynomial": (lambda *given: curves.polynomial_terms(t, given), *curves.FAMILIES["polynomial"][1:]),
    "fractional": (lambda *given: curves.fractional_terms(t, given), *curves.FAMILIES["fractional"][1:]),
    "natural_spline": (_natural_spline, KNOTS, "4, 12"),
    "linear_spline": (lambda *given: [t, *map(_past, _knots(given))], KNOTS, "4, 12"),
}
DESCRIBED = {
    "sigmoid_emax": "g = plateau \u00d7 t^{{steepness}} / (et50^{{steepness}} + t^{{steepness}})",
    "natural_spline": "a natural cubic spline, with inner knots at {}",
    "linear_spline": "a linear spline, with knots at {}",
}
BUILT_IN = (*FORMULAS, *FAMILIES, SPLIT)


@lru_cache(maxsize=64)
def _built_in(form: str) -> Curve:
    name, arguments = form_parts(form)
    if name in FAMILIES:
        terms = FAMILIES[name][0](*arguments)
        formula: Expression = reduce(add, (Name(name=f"c{i}") * term for i, term in enumerate(terms, 1)))
    else:
        formula = FORMULAS[name]
    names = tuple(dict.fromkeys(node.name for node in formula.names() if node not in (t, last)))
    return Curve(
        name=form,
        dose=t.name,
        parameters=names,
        positive=frozenset(names) & set(POSITIVE),
        formula=formula,
        described=DESCRIBED.get(name, "").format(listing(arguments)),
    )


def find_time_curve(form: str, own: Sequence[Curve] = (), origin: Origin | None = None) -> Curve | None:
    """The curve that `time FORM` names. `split` has none."""
    name, arguments = form_parts(form)
    users = {curve.name: curve for curve in own}
    choose(name, [*BUILT_IN, *users], "time", origin or Origin())
    if arguments and name not in FAMILIES:
        raise error(f"{name} takes no arguments", origin, "to set a parameter, write as in 'fix et50 = 2'")
    try:
        return None if name == SPLIT else users.get(name) or _built_in(form)
    except ValueError:
        _, wanted, example = FAMILIES[name]
        raise error(f"{name} takes {wanted}", origin, f"as in {name}({example})") from None


def knots_of(form: str) -> list[float]:
    name, arguments = form_parts(form)
    return _knots(arguments) if name in ("natural_spline", "linear_spline") else []


def correlation_gap(form: str, origin: Origin | None = None) -> float | None:
    """The gap at which `ar1(GAP)` has correlation rho. The other forms have none."""
    name, arguments = form_parts(form)
    choose(name, CORRELATIONS, "correlation", origin or Origin())
    if name != "ar1":
        if arguments:
            raise error(f"{name} takes no arguments", origin, "to set rho, write as in 'fix rho = 0.5'")
        return None
    try:
        (gap,) = map(float, arguments)
    except ValueError:
        gap = 0.0
    if not 1e-12 <= gap <= 1e12:
        cause = "ar1 takes the gap between two times at which their correlation is rho"
        raise error(cause, origin, "give it in the data's units, as in ar1(4)")
    return gap
