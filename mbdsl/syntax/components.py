"""The statements about components, to the things that they say."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mbdsl.ir.components import Components
from mbdsl.ir.problems import Origin, error
from mbdsl.syntax.parser import Source
from mbdsl.syntax.values import build_label, unquote


def build_components(parts: list[Any], source: Source) -> Components | None:
    columns = [part.children for part in parts]
    first, origin = columns[0][0], source.origin(columns[0][0])
    if len(columns) == 1 and not columns[0][1]:
        if first == "none":
            return None
        if first.type == "TEXT":
            return Components(separator=unquote(first), origin=origin)
    for name in (name for name, _ in columns if name.type == "TEXT"):
        hint = f"for the column, write `{unquote(name)}` in backticks"
        raise error("quotes give the one text at which labels are split", source.origin(name), hint)
    places: dict[object, Origin] = {unquote(name): source.origin(name) for name, _ in columns}
    return Components(
        columns=tuple(unquote(name) for name, _ in columns),
        doses=tuple(unquote(name) for name, as_dose in columns if as_dose),
        origin=replace(origin, parts=places),
    )


def listed_labels(parts: list[Any], source: Source) -> Iterator[tuple[str | None, Origin]]:
    """The word `none`, alone and without quotes, is None."""
    if len(parts) == 1 and parts[0].children == ["none", None]:
        yield None, source.origin(parts[0])
    else:
        yield from ((build_label(label), source.origin(label)) for label in parts)
