"""The lines of a `decision` block."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mbdsl.ir.cohort import Population, Span, Start, Transition
from mbdsl.ir.decision import Decision, Quantity, Solve
from mbdsl.ir.priors import INPUTS
from mbdsl.ir.problems import Origin, choose, error, listing
from mbdsl.syntax.parser import Source
from mbdsl.syntax.statements import Said, Sayings
from mbdsl.syntax.terms import SEVERAL, TERMS
from mbdsl.syntax.values import build_expression, build_label, build_number, check_thousands, unquote


def read_line(tree: Any, source: Source) -> Iterator[Said]:
    parts: list[Any] = tree.children
    origin = source.origin(tree)
    check_thousands(tree, source, tree.data)

    def with_places(**places: Any) -> Origin:
        return source.origin(tree, **{name: source.origin(part) for name, part in places.items()})

    match tree.data:
        case "options":
            pairs = [option.children for option in parts]
            places: dict[object, Origin] = {
                build_label(name): source.origin(drug or name) for name, drug in pairs
            }
            yield Said(
                "options", None, [build_label(name) for name, _ in pairs], replace(origin, parts=places)
            )
            yield Said(
                "treatments", None, [tuple(map(build_label, pair)) for pair in pairs if pair[1]], origin
            )
        case "threshold":
            yield Said("thresholds", None, [build_number(part, source) for part in parts], origin)
        case "span":
            word, length, unit = parts
            yield Said(
                str(word),
                None,
                Span(length=float(length), unit=str(unit), origin=with_places(unit=unit)),
                origin,
            )
        case "discount":
            yield Said("discount", None, build_number(parts[0], source), origin)
        case "count":
            yield Said("count", None, str(parts[0]), source.origin(parts[0]))
        case "states":
            yield Said(
                "states", None, list(map(str, parts)), with_places(**{str(state): state for state in parts})
            )
        case "start":
            share = Start(state=str(parts[0]), value=build_expression(parts[1], source), origin=origin)
            yield Said("start", share.state, share, origin)
        case "transition":
            kind, start, end, value = parts
            move = Transition(
                kind=kind.value,
                source=str(start),
                target=str(end),
                value=build_expression(value, source),
                origin=with_places(source=start, target=end),
            )
            yield Said("transitions", (move.source, move.target), move, origin)
        case "solve":
            name, option = parts
            solve = Solve(
                quantity=str(name),
                option=build_label(option),
                origin=with_places(quantity=name, option=option),
            )
            yield Said("solve", (solve.quantity, solve.option), solve, origin)
        case "target":
            yield Said("target", None, unquote(parts[0]), source.origin(parts[0]))
        case "affected":
            years: Any = None if parts[1] is None else float(parts[1])
            yield Said(
                "population", None, Population(patients=float(parts[0]), years=years, origin=origin), origin
            )
        case _:
            quantity = _quantity(parts, source)
            yield from (Said("quantities", name, quantity, quantity.origin) for name in quantity.names)


def _quantity(parts: list[Any], source: Source) -> Quantity:
    name, *others, sign, value = parts
    if (
        sign == "~"
        and value.data == "call"
        and value.children[0] not in ("dnorm", "effect", "response", "survival", *TERMS)
    ):
        choose(value.children[0], [*INPUTS, *SEVERAL], "distribution", source.origin(value.children[0]))
    quantity = Quantity(
        name=str(name),
        companions=tuple(map(str, others)),
        value=build_expression(value, source),
        origin=source.origin(name),
    )
    if quantity.uncertain != (sign == "~"):
        if quantity.uncertain:
            raise error("a distribution needs a ~ before it", source.origin(sign), "write ~ here")
        raise error("a ~ needs a distribution after it", source.origin(sign), "write = here")
    return quantity


def check_new_cycle(inherited: Sayings, own: Sayings) -> None:
    """Chances are for one cycle, so a scenario with another cycle must do something to adapt each one."""
    old, new = (sayings.get(("cycle", None)) for sayings in (inherited, own))
    if not (old and new) or old.value.in_years() == new.value.in_years():
        return
    kept = [said for key, said in inherited.items() if key not in own]
    uses = {
        said.item: {node.name for node in said.value.value.names()}
        for said in kept
        if said.field == "quantities"
    }
    changed = {said.item for said in own.values() if said.field == "quantities"}
    while more := {name for name, used in uses.items() if name not in changed and used & changed}:
        changed |= more
    stale = [
        move.label
        for move in (said.value for said in kept if said.field == "transitions")
        if move.kind == "chance" and changed.isdisjoint(node.name for node in move.value.names())
    ]
    if stale:
        cause = f"the inherited chances are for a cycle of {old.value}, not {new.value}"
        raise error(cause, new.origin, f"state {listing(stale)} again, or use rates, which suit any cycle")


def without_idle_solves(inherited: Sayings, own: Sayings) -> Sayings:
    """A scenario inherits no `solve` for an option that it leaves out, or a price that it makes uncertain."""
    options = own.get(("options", None))
    drawn = {said.item for said in own.values() if said.field == "quantities" and said.value.uncertain}

    def idle(solve: Solve) -> bool:
        return solve.quantity in drawn or bool(options and solve.option not in options.value)

    return {key: said for key, said in inherited.items() if not (said.field == "solve" and idle(said.value))}


def build_decision(name: str, sayings: Sayings, origin: Origin) -> Decision:
    settings = {said.field: said for said in sayings.values() if said.item is None}
    places: dict[object, Origin] = {
        key: said.origin for field, said in settings.items() for key in (field, field[:-1])
    }
    fields = {field: said.value for field, said in settings.items()}
    # A line that draws several inputs is said once for each of them.
    for said in {id(said.value): said for said in sayings.values() if said.item is not None}.values():
        fields.setdefault(said.field, []).append(said.value)
    return Decision(name=name, origin=replace(origin, parts={"name": origin, **places}), **fields)
