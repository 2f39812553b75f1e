"""Blocks to complete models: defaults, `extends` and overriding."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from lark import Token, Tree

from mbdsl.ir.model import Model
from mbdsl.ir.problems import InputError, Origin, Problems, choose, error, suggest
from mbdsl.ir.spec import Spec, unused_predictions, unused_priors
from mbdsl.ir.statements import Fix
from mbdsl.syntax.parser import Node, Source
from mbdsl.syntax.statements import CLEAR, SHARING, Said, read_statement

MAX_MODELS = 200
Sayings = dict[tuple[str, object], Said]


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
    defaults = _read_block([item for item in items if item.data != "model"], source, problems)
    blocks = _model_blocks([item for item in items if item.data == "model"], source, problems)
    # A statement that could not be read leaves a gap, and the gap is not a further mistake.
    whole = not problems
    models, merges = [], {}
    for name, block in blocks.items():
        found = Problems()
        with found.gather():
            merged = defaults
            for ancestor in _lineage(name, blocks, source):
                merged = _override(merged, ancestor.said)
            merges[name] = merged
            models.append(_model(name, merged, block.origin))
        problems.extend(p for p in found if whole or p.origin.parts.get("name") is None)
    if not problems:
        every = [defaults, *(block.said for block in blocks.values())]
        stated = [said for sayings in every for said in sayings.values()]
        problems.extend(unused_priors(models, (said.value for said in stated if said.field == "priors")))
        problems.extend(unused_predictions(models))
        known = dict.fromkeys(name for model in models for name in model.effect_parameters)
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
    return Spec(models=tuple(models), origin=Origin(source.file))


def _readable(name: str, sayings: Sayings, origin: Origin) -> Iterator[Model]:
    """The statements that bear on the data and the network, or failing that on the data alone."""
    data = ("data", "where", "likelihood")
    whole = (*data, "link", "curves", "dose", "dose_for", "regress", "reference", "consistency")
    for fields, consistency in ((whole, "assumed"), ((*data, "link"), "unrelated"), (data, "unrelated")):
        stand_ins = {"effects": "fixed", "consistency": consistency}
        kept: Sayings = {(field, None): Said(field, None, word, origin) for field, word in stand_ins.items()}
        kept |= {key: said for key, said in sayings.items() if said.field in fields}
        with suppress(InputError):
            model = _model(name, kept, origin)
            yield from [model] * bool(model.data)
            return


def _model_blocks(trees: list[Any], source: Source, problems: Problems) -> dict[str, Block]:
    if len(trees) > MAX_MODELS:
        cause = f"this spec has more than {MAX_MODELS} models"
        raise error(cause, source.origin(trees[MAX_MODELS].children[0]), "split it into several files")
    blocks: dict[str, Block] = {}
    for name, parent, *statements in (tree.children for tree in trees):
        block = Block(source.origin(name), parent, _read_block(statements, source, problems))
        if blocks.setdefault(str(name), block) is not block:
            cause = f"a model called '{name}' already stands on line {blocks[name].origin.line}"
            problems.add(cause, block.origin, "rename one of them")
    return blocks or {"main": Block(Origin(source.file))}


def _read_block(statements: list[Any], source: Source, problems: Problems) -> Sayings:
    sayings: Sayings = {}
    for statement in statements:
        with problems.gather():
            for said in read_statement(statement, source):
                earlier = sayings.setdefault((said.field, said.item), said)
                if earlier is not said:
                    cause = f"{_subject(said)} is already stated in this block, on line {earlier.origin.line}"
                    problems.add(cause, said.origin, "remove one, or move it to a model of its own")
    return sayings


def _subject(said: Said) -> str:
    if said.field == "priors":
        return f"the prior on {said.value.name}" + (f" for {said.value.label}" if said.value.label else "")
    if said.field == SHARING:
        return f"how agents share {said.item}" if isinstance(said.item, str) else "this value"
    words = said.field.replace("_at", " at").replace("_with", " with").replace("_for", " ... for")
    if said.field in ("dose_for", "predict_at_for", "predict_with", "regress") and said.item != CLEAR:
        return f"'{words} {said.item}'"
    return f"'{words}'" if said.item is None else "this"


def _lineage(name: str, blocks: dict[str, Block], source: Source) -> list[Block]:
    """The blocks that make up a model, its furthest ancestor first."""
    names = [name]
    while (parent := blocks[names[-1]].parent) is not None:
        choose(
            parent,
            (other for other in blocks if other != names[-1] or other == parent),
            "model",
            source.origin(parent),
        )
        if parent in names:
            circle = names[names.index(parent) :]
            first = blocks[min(circle)]
            cause = f"model '{min(circle)}' extends itself" + (", through others" if circle[1:] else "")
            raise error(cause, source.origin(first.parent or parent), "remove one 'extends'")
        names.append(str(parent))
    return [blocks[ancestor] for ancestor in reversed(names)]


def _override(inherited: Sayings, own: Sayings) -> Sayings:
    cleared = {name for name, item in own if item == CLEAR or name == "data"}
    freed = {said.item for said in own.values() if said.field == SHARING and said.value is None}
    return {
        key: said
        for key, said in inherited.items()
        if said.field not in cleared and not (isinstance(said.value, tuple) and _fixes(said.value[1], freed))
    } | own


def _fixes(value: object, names: set[object]) -> bool:
    return isinstance(value, Fix) and value.parameter in names


def _model(name: str, sayings: Sayings, origin: Origin) -> Model:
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
    return Model(name=name, origin=replace(origin, parts=parts), **fields)
