"""Blocks to complete models and decisions: defaults, `extends` and overriding."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, cast

from lark import Token, Tree

from mbdsl.ir.model import Model
from mbdsl.ir.problems import InputError, Origin, Problems, choose, error, suggest
from mbdsl.ir.spec import Spec, rival_base_cases, unused_predictions, unused_priors
from mbdsl.ir.statements import Fix
from mbdsl.ir.treated import On, untreated
from mbdsl.syntax.data import mistyped_roles
from mbdsl.syntax.decisions import build_decision, check_new_cycle, read_line, without_idle_solves
from mbdsl.syntax.parser import Node, Source
from mbdsl.syntax.statements import CLEAR, SHARING, Said, Sayings, read_statement

MAX_BLOCKS = 200
Reader = Callable[[Any, Source], Iterator[Said]]


@dataclass
class Block:
    origin: Origin
    parent: Token | None = None
    said: Sayings = field(default_factory=dict)


class SpecError(InputError):
    """A spec has mistakes. `readable` is enough of its models to look for mistakes in their data."""

    readable: tuple[Model, ...] = ()


def build_spec(tree: Node, source: Source, problems: Problems) -> Spec:
    items = [child for child in tree.children if isinstance(child, Tree)]
    loose = [item for item in items if item.data not in ("model", "decision")]
    defaults = _read_block(loose, read_statement, source, problems)
    blocks = _blocks(items, "model", read_statement, source, problems)
    choices = _blocks(items, "decision", read_line, source, problems)
    if not blocks and (loose or not choices):
        blocks = {"main": Block(Origin(source.file), said=defaults)}
        defaults = {}
    elif stray := defaults.get(("base_case", None)):
        problems.add("'base_case' is not inherited", stray.origin, "move it into the model that is to lead")
    # A statement that could not be read leaves a gap, and the gap is not a further mistake.
    whole = not problems
    models, merges = [], {}
    for name, block in blocks.items():
        found = Problems()
        with found.gather():
            merges[name] = reduce(_override, _lineage(name, blocks, "model", source), defaults)
            models.append(_model(name, merges[name], block.origin))
        problems.extend(p for p in found if whole or p.origin.parts.get("name") is None)
    unread = {f"unknown dose '{curve.children[0]}'" for curve in tree.find_data("curve") if not whole}
    problems[:] = [problem for problem in problems if problem.cause not in unread]
    sound, decisions = not problems, []
    for name, block in choices.items() if whole else ():
        with problems.gather():
            *ancestors, own = _lineage(name, choices, "decision", source)
            inherited: Sayings = reduce(_scenario, ancestors, {})
            check_new_cycle(inherited, own)
            merged = _scenario(inherited, own)
            decisions.append(build_decision(name, merged, block.origin))
            if sound:
                decisions[-1].check_models({model.name: model for model in models}, problems)
    if sound:
        every = [defaults, *(block.said for block in blocks.values())]
        stated = [said for sayings in every for said in sayings.values()]
        problems.extend(unused_priors(models, (said.value for said in stated if said.field == "priors")))
        problems.extend(unused_predictions(models))
        problems.extend(mistyped_roles(models))
        problems.extend(rival_base_cases(models))
        known = dict.fromkeys(
            name for model in models for name in (*model.effect_parameters, *untreated(model))
        )
        for said in stated:
            if said.field == SHARING and isinstance(said.item, str) and said.item not in known:
                hint = suggest(str(said.item), known)
                problems.add(f"no model has a parameter '{said.item}'", said.origin, hint)
    if problems:
        failure = SpecError(*problems)
        failure.readable = tuple(
            m for name in merges for m in _readable(name, merges[name], blocks[name].origin)
        )
        raise failure
    whole_text = Origin(text="\n".join(source.lines))
    return Spec(
        models=tuple(models),
        decisions=tuple(decisions),
        origin=Origin(source.file, parts={"text": whole_text}),
    )


def _readable(name: str, sayings: Sayings, origin: Origin) -> Iterator[Model]:
    """The statements that bear on the data and the network, or failing that on the data alone."""
    data = ("data", "where", "likelihood", "hazard", "time", "correlation", "nearest_time", "components")
    whole = (
        *data,
        "link",
        "curves",
        "dose",
        "dose_for",
        "regress",
        "adjust",
        "reference",
        "consistency",
        "inactive",
    )
    for fields, consistency in ((whole, "assumed"), ((*data, "link"), "unrelated"), (data, "unrelated")):
        stand_ins = {"effects": "fixed", "consistency": consistency}
        kept: Sayings = {(field, None): Said(field, None, word, origin) for field, word in stand_ins.items()}
        kept |= {key: said for key, said in sayings.items() if said.field in fields}
        with suppress(InputError):
            model = _model(name, kept, origin)
            yield from [model] * bool(model.data)
            return


def _blocks(
    items: list[Any], kind: str, read: Reader, source: Source, problems: Problems
) -> dict[str, Block]:
    trees = [item for item in items if item.data == kind]
    if len(trees) > MAX_BLOCKS:
        cause = f"this spec has more than {MAX_BLOCKS} {kind}s"
        raise error(cause, source.origin(trees[MAX_BLOCKS].children[0]), "split it into several files")
    blocks: dict[str, Block] = {}
    for name, parent, *statements in (tree.children for tree in trees):
        block = Block(source.origin(name), parent, _read_block(statements, read, source, problems))
        if blocks.setdefault(str(name), block) is not block:
            cause = f"a {kind} called '{name}' already stands on line {blocks[name].origin.line}"
            problems.add(cause, block.origin, "rename one of them")
    return blocks


def _read_block(statements: list[Any], read: Reader, source: Source, problems: Problems) -> Sayings:
    sayings: Sayings = {}
    for statement in statements:
        with problems.gather():
            for said in read(statement, source):
                earlier = sayings.setdefault((said.field, said.item), said)
                if earlier is not said:
                    cause = f"{_subject(said)} is already stated in this block, on line {earlier.origin.line}"
                    kind = "model" if read is read_statement else "decision"
                    problems.add(cause, said.origin, f"remove one, or move it to a {kind} of its own")
    return sayings


def _subject(said: Said) -> str:
    if said.field == "priors":
        return f"the prior on {said.value.name}" + (f" for {said.value.label}" if said.value.label else "")
    if said.field in ("populations", "target"):
        return "this population"
    if said.field == "weights":
        return "the weight of these studies"
    if said.field in ("start", "transitions"):
        return f"'start {said.item}'" if said.field == "start" else f"'{said.value.label}'"
    if said.field == "quantities":
        return str(said.item)
    if said.field == SHARING:
        return f"how agents share {said.item}" if isinstance(said.item, str) else "this value"
    words = said.field.replace("_at", " at").replace("_with", " with").replace("_for", " ... for")
    if (
        said.field in ("dose_for", "predict_at_for", "predict_with", "regress", "adjust")
        and said.item != CLEAR
    ):
        return f"'{words} {said.item}'"
    return f"'{words}'" if said.item is None else "this"


def _lineage(name: str, blocks: dict[str, Block], kind: str, source: Source) -> list[Sayings]:
    """What a block and its ancestors say, the furthest first."""
    names = [name]
    while (parent := blocks[names[-1]].parent) is not None:
        choose(
            parent,
            (other for other in blocks if other != names[-1] or other == parent),
            kind,
            source.origin(parent),
        )
        if parent in names:
            circle = names[names.index(parent) :]
            first = blocks[min(circle)]
            cause = f"{kind} '{min(circle)}' extends itself" + (", through others" if circle[1:] else "")
            raise error(cause, source.origin(first.parent or parent), "remove one 'extends'")
        names.append(str(parent))
    return [blocks[ancestor].said for ancestor in reversed(names)]


def _override(inherited: Sayings, own: Sayings) -> Sayings:
    cleared = {name for name, item in own if item == CLEAR or name == "data"} | {"base_case"}
    freed = {said.item for said in own.values() if said.field == SHARING and said.value is None}
    # A general statement replaces what was inherited about one parameter, if that says the same kind of
    # thing.
    inherited = {
        key: said for key, said in inherited.items() if said.field != "on" or said.value[:2] not in own
    }
    return {
        key: said
        for key, said in inherited.items()
        if said.field not in cleared and not (isinstance(said.value, tuple) and _fixes(said.value[1], freed))
    } | own


def _scenario(inherited: Sayings, own: Sayings) -> Sayings:
    return _override(without_idle_solves(inherited, own), own)


def _fixes(value: object, names: set[object]) -> bool:
    return isinstance(value, Fix) and value.parameter in names


def _model(name: str, sayings: Sayings, origin: Origin) -> Model:
    by_parameter: dict[str, list[Said]] = {}
    for said in (said for said in sayings.values() if said.field == "on"):
        by_parameter.setdefault(cast(tuple[str], said.item)[0], []).append(said)
    on = []
    for parameter, scoped in by_parameter.items():
        own = {said.value[:2]: said.value for said in scoped}
        freed = [said.item for said in own.values() if said.field == SHARING and said.value is None]
        on.append(
            On(parameter=parameter, independent=tuple(map(str, freed)), **_fields(own, scoped[0].origin))
        )
    general = {key: said for key, said in sayings.items() if said.field != "on"}
    return Model(name=name, on=tuple(on), **_fields(general, origin))


def _fields(sayings: Sayings, origin: Origin) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    parts: dict[object, Origin] = {"name": origin}
    for key, said in sayings.items():
        parts[said.field if said.item is None else key] = said.origin
        if said.item is None:
            fields[said.field] = said.value
        elif said.field == SHARING and said.value:
            fields.setdefault(said.value[0], []).append(said.value[1])
            parts[said.value] = said.origin
        elif said.item != CLEAR and said.field != SHARING:
            fields.setdefault(said.field, []).append(said.value)
            parts.setdefault(said.field, said.origin)
    return {**fields, "origin": replace(origin, parts=parts)}
