"""What each kind of outcome needs from a row, and which values are impossible."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

# By role, without the blanks. The columns of an ordinal list are "counts:0", "counts:1", ...
Values = Mapping[str, float]
Fault = tuple[str, str]  # cause, remedy
LARGEST = 1e12


@dataclass(frozen=True)
class Outcome:
    forms: tuple[tuple[str, ...], ...]  # each is a set of roles that is enough, the preferred first
    faults: Callable[[Values], Iterator[Fault]]
    optional: tuple[str, ...] = ()  # roles that are read where they are not blank


def check_count(value: float, name: str, least: int) -> Iterator[Fault]:
    if value < least or value > 1e10:
        yield f"{name} is {value:g}, which is not a possible count", f"enter a whole number, {least} or more"
    # The slack is for floating point, as in n * 0.35.
    elif abs(value - round(value)) > 1e-9 * max(value, 1):
        yield f"{name} is {value:g}, which is not a whole number", "enter a count, not a rate or a percentage"


def check_sizes(values: Values, *positive: str) -> Iterator[Fault]:
    for role, value in values.items():
        if role in positive and value <= 0:
            yield f"{role} is {value:g}", "it must be above 0"
        elif abs(value) > LARGEST or (role in positive and value < 1 / LARGEST):
            yield f"{role} is {value:g}, which is beyond what can be computed with", "change its unit"


def _binomial(values: Values) -> Iterator[Fault]:
    yield from check_count(values["events"], "events", 0)
    yield from check_count(values["n"], "n", 1)
    yield from check_sizes(values, "followup")
    if values["events"] > values["n"] * (1 + 1e-12) > 0:
        cause = f"there are {values['events']:g} events in {values['n']:g} patients"
        yield cause, "events cannot exceed n; check that the two are not swapped"


def _poisson(values: Values) -> Iterator[Fault]:
    yield from check_count(values["events"], "events", 0)
    yield from check_sizes(values, "exposure")


def _normal(values: Values) -> Iterator[Fault]:
    yield from check_sizes(values, "se", "sd")
    yield from check_count(values.get("n", 1), "n", 1)


def _log_normal(values: Values) -> Iterator[Fault]:
    yield from _normal(values)
    if values["mean"] <= 0:
        yield (
            f"the mean is {values['mean']:g}",
            "a ratio of means needs means above 0; use link identity or smd",
        )


def _standardised(values: Values) -> Iterator[Fault]:
    yield from check_sizes(values, "se", "sd")
    yield from check_count(values["n"], "n", 2)


def at_least(values: Values) -> dict[int, float]:
    """The patients at or above each reported cut-off, ascending."""
    counts = {int(role.partition(":")[2]): value for role, value in values.items() if ":" in role}
    if any(role.startswith("counts:") for role in values):
        return {cut: sum(count for other, count in counts.items() if other >= cut) for cut in counts}
    return counts


def _ordinal(values: Values) -> Iterator[Fault]:
    yield from check_count(values["n"], "n", 1)
    for role in (role for role in values if ":" in role):
        yield from check_count(values[role], f"the count at cut-off {int(role.partition(':')[2]) + 1}", 0)
    reached = list(at_least(values).values())
    if not reached:
        yield "every count is blank", "give at least one, or leave the row out with 'where'"
    elif any(later > earlier + 1e-6 for earlier, later in pairwise(reached)) and min(values.values()) >= 0:
        yield "more patients reach a higher cut-off than a lower one", "for exclusive counts, use 'counts'"
    elif reached[0] > values["n"] + 1e-6:
        cause = f"the counts come to {reached[0]:g} patients, but n is {values['n']:g}"
        yield cause, "for cumulative counts, as trials publish them, use 'at_least'"


def _contrast(values: Values) -> Iterator[Fault]:
    yield from check_sizes(values, "se", *(("ratio", "lower", "upper") if "ratio" in values else ()))
    estimate = values.get("diff", values.get("ratio"))
    if estimate is not None and "lower" in values:
        lower, upper = values["lower"], values["upper"]
        if not lower <= estimate <= upper or lower == upper:
            cause = f"the limits {lower:g} and {upper:g} do not bracket the estimate {estimate:g}"
            yield cause, "give the 95% limits on the estimate's own scale, the lower first"
        elif (
            "se" in values
            and min(values["se"], values.get("ratio", 1), lower if "ratio" in values else 1) > 0
        ):
            implied = on_link_scale({role: value for role, value in values.items() if role != "se"})[1]
            if not 1 / 1.5 < values["se"] / implied < 1.5:
                cause = f"se is {values['se']:g}, but the limits imply {implied:.3g}"
                yield (
                    cause,
                    "se is on the link scale, so for a ratio it is that of the log; mend or remove one",
                )


def on_link_scale(values: Values) -> tuple[float, float]:
    """A contrast's estimate and its standard error."""
    scale: Callable[[float], float] = math.log if "ratio" in values else float
    estimate = scale(values["ratio"] if "ratio" in values else values["diff"])
    if "se" in values:
        return estimate, values["se"]
    return estimate, (scale(values["upper"]) - scale(values["lower"])) / (2 * 1.959964)


MEAN_FORMS = (("mean", "se"), ("mean", "sd", "n"))
# By likelihood, or by likelihood and link.
OUTCOMES = {
    "binomial": Outcome((("events", "n"),), _binomial),
    "binomial cloglog": Outcome((("events", "n", "followup"), ("events", "n")), _binomial),
    "poisson": Outcome((("events", "exposure"),), _poisson),
    "normal": Outcome(MEAN_FORMS, _normal),
    "normal log": Outcome(MEAN_FORMS, _log_normal),
    "normal smd": Outcome(
        (("mean", "se", "sd", "n"), ("mean", "sd", "n"), ("mean", "se", "n")), _standardised
    ),
    "ordinal": Outcome((("counts", "n"), ("at_least", "n")), _ordinal),
}
PRECISIONS = (("se", "lower", "upper"), ("se",), ("lower", "upper"))
CONTRAST = Outcome(
    tuple((estimate, *rest) for estimate in ("diff", "ratio") for rest in PRECISIONS), _contrast
)
