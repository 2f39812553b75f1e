"""What a patient's row needs under each likelihood but survival, and which values are impossible."""

from collections.abc import Iterator
from dataclasses import dataclass

from mbdsl.data.arithmetic import Array
from mbdsl.data.outcomes import OUTCOMES, Fault, Outcome, Values, check_sizes

FEWEST_PATIENTS = 3  # The mean and the SD of two would give both away.


@dataclass(frozen=True, eq=False)
class PatientRows:
    """Those of one arm, in an order that that of the rows cannot change. They are confidential."""

    outcomes: dict[str, Array]  # by role. A blank is NaN
    covariates: dict[str, Array]  # numbers or text


def _yes_or_no(values: Values) -> Iterator[Fault]:
    for role, value in values.items():
        if role != "followup" and value not in (0, 1):
            name = role.partition(":")[0]
            test = "[COLUMN >= 2, COLUMN >= 3]" if ":" in role else "COLUMN == 1"
            yield f"{name} is {value:g}, but a patient's must be 1 or 0", f"write as in {{ {name} = {test} }}"


def _binomial(values: Values) -> Iterator[Fault]:
    yield from _yes_or_no(values)
    yield from check_sizes(values, "followup")


def _ordinal(values: Values) -> Iterator[Fault]:
    yield from list(_yes_or_no(values)) or OUTCOMES["ordinal"].faults({**values, "n": 1})


# By likelihood, or by likelihood and link.
PATIENT_OUTCOMES = {
    "binomial": Outcome((("events",),), _binomial),
    "binomial cloglog": Outcome((("events", "followup"), ("events",)), _binomial),
    "poisson": OUTCOMES["poisson"],
    "normal": Outcome((("mean",),), check_sizes),
    "ordinal": Outcome((("counts",), ("at_least",)), _ordinal),
}
