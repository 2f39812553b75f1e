"""How an arm's outcome changes with time, for the answers that are given at a time."""

from dataclasses import dataclass

from mbdsl.data.arithmetic import Array
from mbdsl.plan.formulas import Equation, Formula
from mbdsl.plan.survival import Survival

TIME = "time"


@dataclass(frozen=True, eq=False)
class Course:
    """In its formulas, a predictor's name stands for its value in an arm, and `time` for the time. They may
    use the plan's variables and `equations`, and must work element by element."""

    equations: tuple[Equation, ...]
    effect: Formula  # Its difference between two arms is their effect at that time, on the link scale.
    outcome: Formula  # the absolute outcome
    needs_baseline: bool  # whether that difference depends on the reference's own parameters
    followup: Array  # the last time of each arm
    unit: str | None = None  # of time, if the spec states it
    only: tuple[float, ...] = ()  # If there is no curve between the times of the data, these are those.
    survival: Survival | None = None
