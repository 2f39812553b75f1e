"""A decision as plain data: what its results need to know of it, once it has been evaluated."""

from dataclasses import dataclass
from typing import NamedTuple

from mbdsl.ir.decision import Decision
from mbdsl.ir.expression import FromModel
from mbdsl.ir.printing import expression_text
from mbdsl.ir.problems import suggest


class Line(NamedTuple):
    name: str
    definition: str
    uncertain: bool  # whether it is drawn from a distribution
    from_model: bool  # whether it is simply a model's effect or outcome


@dataclass(frozen=True)
class Outline:
    name: str
    options: tuple[str, ...]
    thresholds: tuple[float, ...]
    economic: bool  # whether it has a cost and a benefit
    quantities: tuple[Line, ...]
    uses: tuple[tuple[str, str], ...]  # each model, with each treatment that is looked up in it
    leaves: tuple[str, ...]  # the quantities that no other uses, but for cost and benefit
    notes: tuple[str, ...]

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(model for model, _ in self.uses))


def outline(decision: Decision) -> Outline:
    lines = [
        Line(q.name, expression_text(q.value), q.uncertain, isinstance(q.value, FromModel))
        for q in decision.quantities
    ]
    uses = (
        (node.model, label) for node, option in decision.uses() for label in (option, node.versus) if label
    )
    notes = []
    for name in decision.leaves() if decision.economic else ():
        near = suggest(name, sorted({*(line.name for line in lines), "threshold"} - {name}))
        if near.startswith("did"):
            notes.append(f"{name} enters neither cost nor benefit; {near}")
    return Outline(
        decision.name,
        decision.options,
        decision.thresholds,
        decision.economic,
        tuple(lines),
        tuple(dict.fromkeys(uses)),
        tuple(decision.leaves()),
        tuple(notes),
    )
