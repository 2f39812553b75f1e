"""The calls that only a decision has, from their arguments without a name and those with one."""

from collections.abc import Callable
from functools import partial
from typing import Any

from mbdsl.ir.data import FILE_SETTINGS
from mbdsl.ir.expression import Expression, Name, Text
from mbdsl.ir.problems import Origin, error
from mbdsl.ir.terms import Entering, FileDraws, Joint, Lookup, Total

Values = list[Expression]
Named = dict[str, Expression]


def _total(values: Values, named: Named, origin: Origin) -> Total:
    if len(values) != 1 or set(named) - {"discount"}:
        raise error("total takes one formula", origin, "write total(x) or total(x, discount = 0)")
    return Total(value=values[0], discount=named.get("discount"), origin=origin)


def _entering(values: Values, named: Named, origin: Origin) -> Entering:
    if named or len(values) != 1 or not isinstance(values[0], Name):
        raise error(
            "entering takes the name of a state", origin, "write it as in: total(2000 * entering(ill))"
        )
    return Entering(state=values[0].name, origin=origin)


def _file(
    values: Values, named: Named, origin: Origin, usage: str
) -> tuple[dict[str, Any], list[str], Named]:
    """The fields that name a file, the columns that follow its path, and the other named arguments."""
    stated = {"path": values[0] if values else None, **{k: v for k, v in named.items() if k in FILE_SETTINGS}}
    fields = {name: value.value for name, value in stated.items() if isinstance(value, Text)}
    columns = [value.name for value in values[1:] if isinstance(value, Name)]
    if len(fields) < len(stated) or len(columns) < len(values) - 1:
        hint = f"write {usage}; an awkward column name goes in `backticks`"
        raise error("the file goes in quotes, and its columns do not", origin, hint)
    return {**fields, "origin": origin}, columns, {k: v for k, v in named.items() if k not in stated}


def _lookup(values: Values, named: Named, origin: Origin) -> Lookup:
    usage = 'lookup("FILE", COLUMN, age = 60 + t)'
    fields, columns, keys = _file(values, named, origin, usage)
    if len(columns) != 1:
        raise error("lookup gives one column", origin, f"write {usage}")
    return Lookup(column=columns[0], by=tuple(keys.items()), **fields)


def _draws(values: Values, named: Named, origin: Origin) -> FileDraws:
    usage = 'draws("FILE") or draws("FILE", COLUMN, ...)'
    fields, columns, others = _file(values, named, origin, usage)
    if others:
        raise error(f"draws takes no '{next(iter(others))}'", origin, f"write {usage}")
    return FileDraws(columns=tuple(columns), **fields)


def _joint(family: Any, values: Values, named: Named, origin: Origin) -> Joint:
    return Joint(family=family, arguments=(*values, *named.values()), keywords=tuple(named), origin=origin)


Builder = Callable[[Values, Named, Origin], Expression]
# These draw inputs.
SEVERAL: dict[str, Builder] = {
    "dirichlet": partial(_joint, "dirichlet"),
    "mvnormal": partial(_joint, "mvnormal"),
    "draws": _draws,
}
TERMS: dict[str, Builder] = {"total": _total, "entering": _entering, "lookup": _lookup, **SEVERAL}
