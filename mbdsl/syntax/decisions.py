"""The lines of a `decision` block."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mbdsl.ir.decision import Decision, Quantity
from mbdsl.ir.priors import INPUTS
from mbdsl.ir.problems import Origin, choose, error
from mbdsl.syntax.parser import Source
from mbdsl.syntax.statements import Said, Sayings
from mbdsl.syntax.values import build_expression, build_label, build_number, check_thousands


def read_line(tree: Any, source: Source) -> Iterator[Said]:
    parts, origin = tree.children, source.origin(tree)
    check_thousands(tree, source, tree.data)
    if tree.data == "options":
        places: dict[object, Origin] = {build_label(label): source.origin(label) for label in parts}
        yield Said("options", None, list(map(build_label, parts)), replace(origin, parts=places))
    elif tree.data == "threshold":
        yield Said("thresholds", None, [build_number(part, source) for part in parts], origin)
    else:
        name, sign, value = parts
        if sign == "~" and value.data == "call" and value.children[0] not in ("dnorm", "effect", "response"):
            choose(value.children[0], INPUTS, "distribution", source.origin(value.children[0]))
        quantity = Quantity(name=str(name), value=build_expression(value, source), origin=source.origin(name))
        if quantity.uncertain != (sign == "~"):
            if quantity.uncertain:
                raise error("a distribution needs a ~ before it", source.origin(sign), "write ~ here")
            raise error("a ~ needs a distribution after it", source.origin(sign), "write = here")
        yield Said("quantities", str(name), quantity, quantity.origin)


def build_decision(name: str, sayings: Sayings, origin: Origin) -> Decision:
    settings = {said.field: said for said in sayings.values() if said.item is None}
    places: dict[object, Origin] = {
        key: said.origin for field, said in settings.items() for key in (field, field[:-1])
    }
    return Decision(
        name=name,
        quantities=tuple(said.value for said in sayings.values() if said.item),
        origin=replace(origin, parts={"name": origin, **places}),
        **{field: said.value for field, said in settings.items()},
    )
