"""The statements of a decision that follow a cohort over time."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from mbdsl.ir.expression import NAME, Expression, Operand, number_text, per_option
from mbdsl.ir.problems import Problems, choose, listing
from mbdsl.ir.record import Record

MAX_CYCLES, MAX_STATES, MAX_TRANSITIONS = 10_000, 100, 1000
TIME, TIME_IN_STATE = "t", "time_in_state"
LEEWAY = 0.01  # how far whole cycles may miss the horizon, as a share of it
# In sixteenths of a day, each unit is a whole number. So 24 months is exactly 2 years, as `t < 2` needs.
UNITS = {"day": 16, "week": 112, "month": 487, "year": 5844}


class Span(Record):
    """A length of time."""

    length: Annotated[float, Field(gt=0, le=1e12)]
    unit: str

    @field_validator("unit")
    @classmethod
    def _singular(cls, unit: str) -> str:
        return unit.removesuffix("s") if unit.removesuffix("s") in UNITS else unit

    @model_validator(mode="after")
    def _known(self) -> Self:
        if self.unit not in UNITS:
            choose(self.unit, [f"{unit}s" for unit in UNITS], "unit of time", self.origin.of("unit"))
        return self

    def in_years(self, count: int = 1) -> float:
        """The length of so many of these."""
        # Rounded once, so that 4 months is the same number as 4 / 12, and 3 cycles of 0.1 years as 0.3.
        return float(count * Fraction(str(self.length)) * UNITS[self.unit] / UNITS["year"])

    def __str__(self) -> str:
        return f"{number_text(self.length)} {self.unit if self.length == 1 else self.unit + 's'}"


def _from_words(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not (words := re.fullmatch(r"\s*([0-9]+\.?[0-9]*|\.[0-9]+)\s*(\w+)\s*", value)):
        raise ValueError('give a number and a unit, as in "30 years"')
    return Span(length=float(words[1]), unit=words[2])


# From Python, "30 years" will do for a span.
StatedSpan = Annotated[Span, BeforeValidator(_from_words)]
Formula = Annotated[Operand, BeforeValidator(per_option)]


class Transition(Record):
    """`rate source -> target = value`, for a year, or `chance source -> target = value`, for one cycle."""

    kind: Literal["rate", "chance"]
    source: str
    target: str
    value: Formula

    @property
    def label(self) -> str:
        return f"{self.kind} {self.source} -> {self.target}"


class Start(Record):
    """The share of the cohort that starts in a state."""

    state: str
    value: Formula


class Population(Record):
    """Those whom the decision affects: so many `patients` in all or, with `years`, so many in each year."""

    patients: Annotated[float, Field(gt=0, le=1e12)]
    years: Annotated[int, Field(ge=1, le=200)] | None = None

    def discounted(self, rate: float) -> float:
        """Their number. The first year's patients are not discounted."""
        return sum(self.patients * (1 + rate) ** -year for year in range(self.years or 1))

    def __str__(self) -> str:
        if self.years is None:
            return number_text(self.patients)
        return f"{number_text(self.patients)} a year for {Span(length=self.years, unit='year')}"


class OverTime(Record):
    """The fields of a `Decision` that set its clock and its states. `start` may be a mapping from a state
    to its share, and a transition may be a tuple, as in `("rate", "well", "ill", 0.1)`."""

    horizon: StatedSpan | None = None
    cycle: StatedSpan | None = None
    discount: Annotated[float, Field(ge=0)] | None = None
    count: Literal["middle", "start", "end"] = "middle"
    states: Annotated[tuple[str, ...], Field(max_length=MAX_STATES)] = ()
    start: tuple[Start, ...] = ()
    transitions: Annotated[tuple[Transition, ...], Field(max_length=MAX_TRANSITIONS)] = ()

    @field_validator("start", mode="before")
    @classmethod
    def _from_shares(cls, value: Any) -> Any:
        return [Start(state=k, value=v) for k, v in value.items()] if isinstance(value, Mapping) else value

    @field_validator("transitions", mode="before")
    @classmethod
    def _from_tuples(cls, value: Any) -> Any:
        fields = ("kind", "source", "target", "value")
        if not isinstance(value, list | tuple):
            return value
        return [dict(zip(fields, each, strict=True)) if isinstance(each, tuple) else each for each in value]

    @property
    def cycles(self) -> int:
        """The nearest whole number, as weeks do not divide a year."""
        if not (self.horizon and self.cycle):
            return 0
        return round(min(self.horizon.in_years() / max(self.cycle.in_years(), 1e-12), MAX_CYCLES + 1))

    @property
    def movements(self) -> list[Expression]:
        """The formulas of the starting shares and the transitions."""
        return [*(share.value for share in self.start), *(move.value for move in self.transitions)]

    def check_clock(self, problems: Problems) -> None:
        if self.discount is not None and self.discount >= 0.5:
            hint = f"give a share, such as {self.discount / 100:g} for {self.discount:g}%"
            problems.add(
                f"this is a discount of {self.discount:.0%} a year", self.origin.of("discount"), hint
            )
        if not (self.horizon and self.cycle):
            return
        origin, years = self.origin.of("cycle"), self.horizon.in_years()
        if self.cycles > MAX_CYCLES:
            cause = f"{self.horizon} is more than {MAX_CYCLES:,} cycles of {self.cycle}"
            problems.add(cause, origin, "use a longer cycle")
        elif not self.cycles or abs(self.cycle.in_years(self.cycles) - years) > LEEWAY * years:
            cause = f"{self.horizon} is not a whole number of cycles of {self.cycle}"
            problems.add(cause, origin, "change the horizon or the cycle")

    def check_states(self, problems: Problems) -> None:
        before, origin = len(problems), self.origin.of("states")
        for i, state in enumerate(self.states):
            if state in (*self.states[:i], TIME, TIME_IN_STATE) or not NAME.fullmatch(state):
                problems.add(f"'{state}' is not a new name of one word", origin.of(state), "rename it")
        starting = [share.state for share in self.start]
        for i, share in enumerate(self.start):
            with problems.gather():
                choose(share.state, self.states, "state", share.origin)
            if share.state in starting[:i]:
                problems.add(f"{share.state} has two starting shares", share.origin, "remove one of them")
        self._check_transitions(problems)
        if len(problems) > before or not self.states:
            return
        # The first state takes whoever is not placed elsewhere.
        reached = {self.states[0], *starting}
        for _ in self.states:
            reached |= {move.target for move in self.transitions if move.source in reached}
        for state in (state for state in self.states if state not in reached):
            if sources := [move.source for move in self.transitions if move.target == state]:
                cause = (
                    f"nobody starts in {state} or reaches it, since only {listing(sources)} can lead there"
                )
            else:
                cause = f"nobody starts in {state}, and nothing enters it"
            kind = self.transitions[0].kind if self.transitions else "rate"
            problems.add(
                cause, origin.of(state), f"add a line such as: {kind} {self.states[0]} -> {state} = 0.1"
            )

    def _check_transitions(self, problems: Problems) -> None:
        seen = set()
        for move in self.transitions:
            for part, state in (("source", move.source), ("target", move.target)):
                with problems.gather():
                    choose(state, self.states, "state", move.origin.of(part))
            if move.kind != self.transitions[0].kind:
                hint = "a chance p over y years is the rate -log(1 - p) / y, if it is the only way out"
                problems.add("a decision has rates or chances, not both", move.origin, hint)
            elif move.source == move.target:
                problems.add("those who do not move stay, so this needs no line", move.origin, "remove it")
            elif move.label in seen:
                problems.add(f"'{move.label}' is stated twice", move.origin, "remove one of them")
            seen.add(move.label)
