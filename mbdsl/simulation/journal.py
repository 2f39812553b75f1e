"""Finished fits on disk, one line each, so that an interrupted simulation can go on."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from mbdsl.ir.problems import Origin, error

_to_delete: ContextVar[list[Path]] = ContextVar("checkpoints to delete")


def checkpoint_path(given: str | Path) -> Path:
    """A name that ends in a slash is a folder, which is made if it is missing."""
    if str(given).endswith(("/", os.sep)):
        with _writing(Path(given)):
            Path(given).mkdir(parents=True, exist_ok=True)
    return Path(given)


@contextmanager
def keeping_checkpoints() -> Iterator[None]:
    """Put off `discard` until this block has ended well, as when it has printed the results."""
    paths: list[Path] = []
    token = _to_delete.set(paths)
    try:
        yield
    finally:
        _to_delete.reset(token)
    for path in paths:
        discard(path)


def discard(checkpoint: Path) -> None:
    """Delete a checkpoint that is no longer needed."""
    if (later := _to_delete.get(None)) is None:
        with suppress(OSError):
            checkpoint.unlink()
    else:
        later.append(checkpoint)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        cause = f"cannot keep a checkpoint here: {failure.strerror}"
        raise error(cause, Origin(str(path)), "name another place with --checkpoint") from None


class Journal:
    """`key` stands for everything that decides a fit's result. Without a path nothing is kept."""

    def __init__(self, path: Path | None, key: str) -> None:
        self.path, self.done = path, dict[int, Any]()
        header = json.dumps({"mbdsl_simulation": key}).encode()
        if path is None:
            return
        with _writing(path):
            first, *lines = path.read_bytes().splitlines() or [b""] if path.exists() else [b""]
            if (first or lines) and first != header:
                cause = (
                    "this is not a checkpoint of the same model, data, settings and "
                    "version, and is left as it is"
                )
                raise error(cause, Origin(str(path)), "name another file")
            if not first:
                path.write_bytes(header)
        for line in lines:
            with suppress(ValueError, TypeError):  # A line that was cut short is fitted again.
                number, result = json.loads(line)
                self.done[number] = result

    def add(self, number: int, result: Any) -> None:
        self.done[number] = result
        if self.path:
            with _writing(self.path), self.path.open("a", encoding="utf-8") as file:
                file.write("\n" + json.dumps([number, result]))
