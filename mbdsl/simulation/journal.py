"""Finished fits on disk, one line each, so that an interrupted simulation can go on."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mbdsl.ir.problems import Origin, error


class Journal:
    """`key` stands for everything that decides a fit's result. Without a path nothing is kept."""

    def __init__(self, path: Path | None, key: str) -> None:
        self.path, self.done = path, dict[int, Any]()
        header = json.dumps({"mbdsl_simulation": key}).encode()
        if path is None:
            return
        with self._writing():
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

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as failure:
            cause = f"cannot keep a checkpoint here: {failure.strerror}"
            raise error(cause, Origin(str(self.path)), "name another place with --checkpoint") from None

    def add(self, number: int, result: Any) -> None:
        self.done[number] = result
        if self.path:
            with self._writing(), self.path.open("a", encoding="utf-8") as file:
                file.write("\n" + json.dumps([number, result]))
