"""What no cohort can do, such as leave a state with a chance above 1: how often it happens, and when."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.decision.graph import Node
from mbdsl.decision.timeline import Difference
from mbdsl.ir.cohort import Start, Transition
from mbdsl.ir.expression_text import expression_text
from mbdsl.ir.problems import Origin, Problem, listing, percent

ROUNDING = 1e-9
HUGE = 1e150
NOT_FINITE = "look for a division by 0, or the log or root of a negative number"


@dataclass
class Fault:
    origin: Origin
    hint: str
    where: Array  # (options, draws)
    first: int  # the cycle boundary, or -1 for the starting shares


class Faults:
    """They are gathered over all the draws before any is told."""

    def __init__(self, options: Sequence[str], size: int) -> None:
        self.options, self.size = options, size
        self.errors: dict[str, Fault] = {}
        self.crossings: dict[str, Fault] = {}
        self.draws = slice(None)  # those that the values are for

    def _add(
        self, found: dict[str, Fault], what: str, origin: Origin, hint: str, bad: Array, boundary: int
    ) -> None:
        """`bad` is (times in a state, options, draws). Nobody has been in a state for longer than t."""
        if not bad.any():
            return
        first = max(boundary, int(bad.any(axis=(1, 2)).argmax())) if len(bad) > 1 else boundary
        if what not in found:
            found[what] = Fault(origin, hint, np.zeros((len(self.options), self.size), bool), first)
        found[what].where[:, self.draws] |= bad.any(axis=0)
        found[what].first = min(found[what].first, first)

    def _check_range(self, what: str, origin: Origin, hint: str, value: Array, boundary: int) -> None:
        if not (value.min() >= -ROUNDING and value.max() < HUGE):
            self._add(self.errors, f"{what} is negative", origin, hint, value < -ROUNDING, boundary)
            self._add(
                self.errors,
                f"{what} is not a finite number",
                origin,
                "look for a division by 0, or the log of 0, as when a life table ends with a risk of 1",
                ~(np.abs(value) < HUGE),
                boundary,
            )

    def check_start(self, shares: Mapping[Start, Array], whole: bool) -> None:
        """Unless the shares are the `whole` cohort, the first state takes the rest."""
        for share, value in shares.items():
            self._check_range(
                f"the share that starts in {share.state}", share.origin, "check its formula", value, -1
            )
        total, origin = np.asarray(sum(shares.values())), next(iter(shares)).origin
        hint = "leave out the line of the first state, which then takes the rest"
        self._add(
            self.errors, "the starting shares add up to more than 1", origin, hint, total > 1 + ROUNDING, -1
        )
        if whole:
            self._add(
                self.errors,
                "the starting shares add up to less than 1",
                origin,
                hint,
                total < 1 - ROUNDING,
                -1,
            )

    def check_exits(self, moves: Sequence[Transition], values: Sequence[Array], boundary: int) -> None:
        """Of one state."""
        for move, value in zip(moves, values, strict=True):
            hint = "draw it from a distribution that cannot be negative, or check its formula"
            self._check_range(f"the {move.label}", move.origin, hint, value, boundary)
        if moves[0].kind == "chance" and (total := np.asarray(sum(values))).max() > 1 + ROUNDING:
            largest = moves[int(np.argmax([value.max() for value in values]))]
            what = f"the chances out of {largest.source} add up to more than 1"
            hint = "draw them together from a dirichlet, use a shorter cycle, or state rates"
            self._add(self.errors, what, largest.origin, hint, total > 1 + ROUNDING, boundary)

    def check_crossing(self, difference: Difference, values: Mapping[Node, Array], boundary: int) -> None:
        """One share less another is a share too, as overall less progression-free survival is."""
        value = values[difference.node]
        if value.min() < -ROUNDING:
            bad = (value < -ROUNDING) & (values[difference.left] >= 0) & (values[difference.right] <= 1)
            if difference.option is not None:
                bad = bad & (np.arange(len(self.options)) == difference.option)[:, None]
            self._add(
                self.crossings,
                f"{expression_text(difference.expression)} is negative",
                Origin(),
                "",
                bad,
                boundary,
            )

    def _how_often(self, fault: Fault) -> str:
        affected = [option for option, bad in zip(self.options, fault.where, strict=True) if bad.any()]
        text = f" for {listing(affected)}" if len(affected) < len(self.options) else ""
        share = float(fault.where.any(axis=0).mean())
        return f"{text} in {percent(share)} of the draws" if share < 1 else f"{text} in every draw"

    def problems(self) -> Iterator[Problem]:
        for what, fault in self.errors.items():
            when = f", first in cycle {fault.first + 1}" if fault.first >= 0 else ""
            yield Problem(what + self._how_often(fault) + when, fault.origin, fault.hint)

    def notes(self, times: Array) -> Iterator[str]:
        for what, fault in self.crossings.items():
            yield (
                f"{what}{self._how_often(fault)}, first at t = {times[fault.first]:.3g} years. If it is a "
                "share of the cohort, cap the second curve at the first with min(...)."
            )
