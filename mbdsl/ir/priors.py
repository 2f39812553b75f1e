"""Distributions, and the statement that makes one a prior."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from mbdsl.ir import limits
from mbdsl.ir.problems import Origin, choose, error, listing
from mbdsl.ir.published import PUBLISHED, look_up
from mbdsl.ir.record import Label, Record


@dataclass(frozen=True)
class Family:
    arguments: tuple[str, ...]
    positive: tuple[str, ...]
    # Each end is a number, or the name of the argument that holds it.
    support: tuple[float | str, float | str]
    # Other ways to state the arguments, each with its conversion to the usual ones.
    forms: Mapping[tuple[str, ...], Callable[..., tuple[float, ...]]] = field(default_factory=dict)


def _lognormal(mean: float, sd: float) -> tuple[float, float]:
    variance = math.log1p((sd / mean) ** 2)
    return math.log(mean) - variance / 2, math.sqrt(variance)


def _gamma(mean: float, sd: float) -> tuple[float, float]:
    return (mean / sd) ** 2, mean / sd**2


def _beta(mean: float, sd: float) -> tuple[float, float]:
    size = mean * (1 - mean) / sd**2 - 1
    if size <= 0:
        raise ValueError
    return mean * size, (1 - mean) * size


REAL, POSITIVE = (-math.inf, math.inf), (0, math.inf)
LIMITS = ("lower", "upper")  # of the central 95%
FAMILIES = {
    "normal": Family(
        ("mean", "sd"),
        ("sd",),
        REAL,
        {
            ("mean", "precision"): lambda mean, precision: (mean, precision**-0.5),
            ("mean", "variance"): lambda mean, variance: (mean, variance**0.5),
            LIMITS: limits.normal,
            ("mean", *LIMITS): limits.normal,
        },
    ),
    "halfnormal": Family(
        ("sd",),
        ("sd",),
        POSITIVE,
        {
            ("precision",): lambda precision: (precision**-0.5,),
            ("variance",): lambda variance: (variance**0.5,),
        },
    ),
    "halfcauchy": Family(("scale",), ("scale",), POSITIVE),
    "student_t": Family(("df", "mean", "sd"), ("df", "sd"), REAL),
    "uniform": Family(("a", "b"), (), ("a", "b")),
    "lognormal": Family(
        ("meanlog", "sdlog"),
        ("sdlog",),
        POSITIVE,
        {("mean", "sd"): _lognormal, LIMITS: limits.lognormal, ("median", *LIMITS): limits.lognormal},
    ),
    "log_student_t": Family(("df", "meanlog", "sdlog"), ("df", "sdlog"), POSITIVE),
    "exponential": Family(("rate",), ("rate",), POSITIVE),
    "gamma": Family(
        ("shape", "rate"),
        ("shape", "rate"),
        POSITIVE,
        {("mean", "sd"): _gamma, LIMITS: limits.gamma, ("mean", *LIMITS): limits.with_mean(_gamma)},
    ),
    "beta": Family(
        ("a", "b"),
        ("a", "b"),
        (0, 1),
        {("mean", "sd"): _beta, LIMITS: limits.beta, ("mean", *LIMITS): limits.with_mean(_beta)},
    ),
}
# In a decision, also the rate of an exponential survival curve, from its median and its number of events.
_HAZARD: dict[tuple[str, ...], Callable[..., tuple[float, ...]]] = {
    ("median", "events"): lambda median, events: (math.log(math.log(2) / median), events**-0.5)
}
INPUTS = FAMILIES | {"hazard": Family(("median", "events"), ("median", "events"), POSITIVE, _HAZARD)}
# What an expression may hold: those, and the spread of a covariate that is 0 or 1.
WRITTEN = INPUTS | {"bernoulli": Family(("p",), (), (0, 1))}


class Distribution(Record):
    """A family with its usual arguments, in order. `Distribution.of` takes the other forms too."""

    family: str
    arguments: tuple[float, ...]
    published: tuple[str, ...] = ()  # "turner" or "rhodes" and then the setting, if it is one of theirs

    @model_validator(mode="after")
    def _proper(self) -> Self:
        choose(self.family, FAMILIES, "distribution", self.origin.of("family"))
        family = FAMILIES[self.family]
        if len(self.arguments) != len(family.arguments):
            raise _misfit(self.family, self.origin)
        _positive(self.family, self.named, family.positive, self.origin)
        if not all(value == 0 or 1e-30 <= abs(value) <= 1e30 for value in self.arguments):
            raise error(f"{self} is beyond what can be computed with", self.origin, "check its arguments")
        low, high = self.support
        if low >= high:
            raise error(f"{self.family} needs its lower limit first, and below the upper", self.origin)
        if self.published:
            name, *setting = self.published
            choose(name, PUBLISHED, "published prior", self.origin)
            if (self.family, self.arguments) != (
                PUBLISHED[name].family,
                look_up(name, setting, self.origin)[1],
            ):
                raise error(
                    f"{self} is not that prior of {PUBLISHED[name].citation}",
                    self.origin,
                    "use Distribution.of",
                )
        return self

    @classmethod
    def of(cls, family: str, /, *values: Any, **named: float) -> "Distribution":
        """As in a spec: `Distribution.of("normal", 0, precision=0.001)`, or `Distribution.of("turner")`."""
        if family in PUBLISHED:
            return cls.from_paper(family, [*values, *named.items()], Origin())
        if not all(isinstance(value, Real) for value in (*values, *named.values())):
            raise error(f"the arguments of {family} must be numbers")
        # As in a file, each named argument has its place.
        return cls.stated(family, values, named, Origin(parts=dict.fromkeys(named, Origin())), INPUTS)

    @classmethod
    def from_paper(cls, name: str, setting: Sequence[Any], origin: Origin) -> "Distribution":
        """A published prior on tau^2."""
        words, arguments = look_up(name, setting, origin)
        return cls(
            family=PUBLISHED[name].family, arguments=arguments, published=(name, *words), origin=origin
        )

    @classmethod
    def stated(
        cls,
        family: str,
        values: Sequence[float],
        named: Mapping[str, float],
        origin: Origin,
        families: Mapping[str, Family] = FAMILIES,
    ) -> "Distribution":
        names, convert = usual_form(family, len(values), list(named), origin, families)
        given = dict(zip(names, (*values, *named.values()), strict=True))
        positive = ["sd", "variance", "precision", "median", "events"]
        if family not in ("normal", "student_t"):
            positive.append("mean")
        _positive(family, given, positive, origin)
        try:
            arguments = convert(**given)
        except (ValueError, ArithmeticError):
            raise error(f"no {family} distribution has this {listing(names)}", origin) from None
        return cls(family="lognormal" if family == "hazard" else family, arguments=arguments, origin=origin)

    @property
    def named(self) -> dict[str, float]:
        return dict(zip(FAMILIES[self.family].arguments, self.arguments, strict=True))

    @property
    def support(self) -> tuple[float, float]:
        low, high = (self.named[e] if isinstance(e, str) else e for e in FAMILIES[self.family].support)
        return low, high

    @property
    def symmetric(self) -> bool:
        """Whether the density is symmetric about 0."""
        low, high = self.support
        return low == -high and self.named.get("mean", 0) == 0

    def __str__(self) -> str:
        return f"{self.family}({', '.join(f'{value:.4g}' for value in self.arguments)})"


def usual_form(
    family: str, unnamed: int, named: Sequence[str], origin: Origin, families: Mapping[str, Family]
) -> tuple[list[str], Callable[..., tuple[float, ...]]]:
    """The name of each argument as it was given, and a function from those to the usual arguments."""
    if family == "dnorm":
        hint = "BUGS's dnorm(0, 0.001) is normal(0, precision = 0.001); normal(0, 10) takes an SD"
        raise error("unknown distribution 'dnorm'", origin.of("family"), hint)
    choose(family, families, "distribution", origin.of("family"))
    entry = families[family]
    names = [*entry.arguments[:unnamed], *named]
    forms = {entry.arguments: lambda **given: tuple(given[name] for name in entry.arguments), **entry.forms}
    for form, convert in forms.items():
        if sorted(form) == sorted(names) and len(names) == unnamed + len(named):
            return names, convert
    raise _misfit(family, origin)


def _misfit(family: str, origin: Origin) -> Exception:
    entry = WRITTEN[family]
    forms = [", ".join(entry.arguments), *(", ".join(f"{n} = ..." for n in form) for form in entry.forms)]
    hint = f"write {listing((f'{family}({form})' for form in forms), 'or')}"
    return error(f"these arguments do not fit {family}", origin, hint)


def _positive(family: str, given: Mapping[str, float], names: Sequence[str], origin: Origin) -> None:
    for name in names:
        if given.get(name, 1) <= 0:
            raise error(f"the {name} of {family} must be above 0, not {given[name]:g}", origin)


def only_for_tau(distribution: Distribution) -> Exception:
    cause = f"{distribution.published[0]} is a prior for the between-study variance of effects"
    return error(cause, distribution.origin, "put it on tau, or state another distribution here")


def _from_tuple(value: Any) -> Any:
    return Distribution.of(*value) if isinstance(value, tuple) and value else value


# From Python, ("uniform", 0, 4) will do for a distribution.
Stated = Annotated[Distribution, BeforeValidator(_from_tuple)]


class Prior(Record):
    """`prior parameter ~ distribution [for label]`. A parameter that ends in `^2` is an SD's variance."""

    parameter: str
    distribution: Stated
    label: Label | None = None

    @model_validator(mode="after")
    def _suits(self) -> Self:
        if self.distribution.published and self.name != "tau":
            raise only_for_tau(self.distribution)
        return self

    @property
    def name(self) -> str:
        return self.parameter.removesuffix("^2")

    @property
    def on_variance(self) -> bool:
        return self.parameter != self.name or bool(self.distribution.published)

    @property
    def subject(self) -> tuple[str, bool, str]:
        """What the prior is on. A model holds one prior for each subject."""
        return self.name, self.label is not None, self.label or ""
