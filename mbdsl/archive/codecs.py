"""The kinds of value that a schema is made of, and how each goes to JSON and back. Arrays go beside the
JSON."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array

Store = dict[str, Array]


class Codec(NamedTuple):
    """`read` raises KeyError, TypeError or ValueError if what was saved is not of its kind."""

    write: Callable[[Any, Store], Any]
    read: Callable[[Any, Store], Any]


def _checked(saved: Any, kinds: type | tuple[type, ...]) -> Any:
    if not isinstance(saved, kinds):
        raise TypeError(f"{saved!r} is not of the kind {kinds}")
    return saved


def plain(convert: Callable[[Any], Any], *kinds: type) -> Codec:
    return Codec(lambda value, _: convert(value), lambda saved, _: _checked(saved, kinds))


def _put(array: Array, store: Store) -> str:
    store[name := f"array_{len(store)}"] = np.asarray(array)
    return name


TEXT, WHOLE, NUMBER, FLAG = plain(str, str), plain(int, int), plain(float, int, float), plain(bool, bool)
TEXT_OR_NUMBER = plain(lambda value: value, str, int, float)
ROW = plain(dict, dict)  # of a table, as docs/command-line.md describes it
ARRAY = Codec(_put, lambda name, store: store[name])
SMALL_ARRAY = Codec(lambda array, _: array.tolist(), lambda saved, _: np.array(saved, float))  # in the JSON


def optional(inner: Codec) -> Codec:
    return Codec(
        lambda value, store: None if value is None else inner.write(value, store),
        lambda saved, store: None if saved is None else inner.read(saved, store),
    )


def several(inner: Codec, collection: Callable[[Any], Any] = tuple) -> Codec:
    return Codec(
        lambda values, store: [inner.write(value, store) for value in values],
        lambda saved, store: collection(inner.read(item, store) for item in _checked(saved, list)),
    )


def by_name(inner: Codec) -> Codec:
    return Codec(
        lambda values, store: {name: inner.write(value, store) for name, value in values.items()},
        lambda saved, store: {name: inner.read(item, store) for name, item in _checked(saved, dict).items()},
    )


def record(make: Callable[..., Any], /, **fields: Codec) -> Codec:
    """Exactly these attributes are saved, and given to `make` by name."""
    return Codec(
        lambda value, store: {
            name: field.write(getattr(value, name), store) for name, field in fields.items()
        },
        lambda saved, store: make(**{name: field.read(saved[name], store) for name, field in fields.items()}),
    )


def either(kind: type, special: Codec, usual: Codec) -> Codec:
    """A value of that kind is saved as an object, and any other as something else."""
    return Codec(
        lambda value, store: (special if isinstance(value, kind) else usual).write(value, store),
        lambda saved, store: (special if isinstance(saved, dict) else usual).read(saved, store),
    )


def later(find: Callable[[], Codec]) -> Codec:
    """For a kind that holds others of its own kind."""
    return Codec(
        lambda value, store: find().write(value, store), lambda saved, store: find().read(saved, store)
    )
