"""A decision as plain data: what its results need to know of it, once it has been evaluated."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import NamedTuple

from mbdsl.ir.decision import Decision
from mbdsl.ir.expression import FromModel
from mbdsl.ir.printing import decision_formulas
from mbdsl.ir.problems import suggest
from mbdsl.ir.terms import with_files


class Line(NamedTuple):
    name: str
    uncertain: bool  # whether it is drawn from a distribution
    from_model: bool  # whether it is simply a model's effect or outcome
    source: str  # its own name, or that of the group which it is drawn with


class Clock(NamedTuple):
    horizon: str
    cycle: str
    cycles: int
    years: float  # of those cycles
    discount: float
    counted: str  # where in a cycle: middle, start or end


@dataclass(frozen=True)
class Outline:
    name: str
    options: tuple[str, ...]
    thresholds: tuple[float, ...]
    economic: bool  # whether it has a cost and a benefit
    quantities: tuple[Line, ...]  # but for those that change with time
    uses: tuple[tuple[str, str], ...]  # each model, with each treatment that is looked up in it
    leaves: tuple[str, ...]  # the quantities that no other uses, but for cost and benefit
    notes: tuple[str, ...]
    formulas: tuple[tuple[str, ...], ...] = ()  # every line, as its left side, its sign and its right side
    clock: Clock | None = None
    states: tuple[str, ...] = ()
    rates: bool = False  # or chances
    patients: float | None = None  # whom the decision affects, discounted
    imported: bool = False  # whether another program made the draws

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(model for model, _ in self.uses))


def _settings(decision: Decision) -> Iterator[tuple[str, str, str]]:
    """What a reader of the formulas needs to know beside them."""
    yield from ((f"option {option}", "=", treatment) for option, treatment in decision.treatments)
    if decision.population:
        yield "population", "=", str(decision.population)


def outline(decision: Decision) -> Outline:
    timed, clock = decision.timed(), None
    lines = [
        Line(name, q.uncertain, isinstance(q.value, FromModel), ", ".join(q.names))
        for q in decision.quantities
        for name in q.names
        if name not in timed
    ]
    uses = (
        (node.model, label)
        for node, option in decision.uses()
        for label in (decision.treatment(node, option), node.versus)
        if label
    )
    if decision.horizon and decision.cycle:
        spans, years = (str(decision.horizon), str(decision.cycle)), decision.cycle.in_years(decision.cycles)
        clock = Clock(*spans, decision.cycles, years, decision.discount or 0, decision.count)
    # Results are shared, so they name no folder.
    shown = with_files(decision, lambda node: node.replace(path=PureWindowsPath(node.path).name))
    notes = []
    for name in decision.leaves() if decision.economic else ():
        near = suggest(name, sorted({*decision.names, "threshold"} - {name}))
        if near.startswith("did"):
            notes.append(f"{name} enters neither cost nor benefit; {near}")
    for name in (name for name in decision.leaves() if name in timed):
        notes.append(f"{name} changes with time, and no total or transition uses it, so it is not reported.")
    return Outline(
        decision.name,
        decision.options,
        decision.thresholds,
        decision.economic,
        tuple(lines),
        tuple(dict.fromkeys(uses)),
        tuple(decision.leaves()),
        tuple(notes),
        (*_settings(decision), *decision_formulas(shown)),
        clock,
        decision.states,
        any(move.kind == "rate" for move in decision.transitions),
        decision.population.discounted(decision.discount or 0) if decision.population else None,
    )
