"""Compiled programs, and the parser's tables, on disk. The cache can only save time: whatever goes wrong
with it, we compile."""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

MAX_BYTES = 256 * 2**20
PREFIX = "mbdsl-kernel-"  # Only these files are ever deleted: the folder may hold others.


def folder() -> Path:
    return Path(os.environ.get("MBDSL_CACHE_DIR") or user_cache_path("mbdsl"))


def _seal(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def read(key: str) -> bytes | None:
    path = folder() / f"{PREFIX}{key}"
    try:
        with path.open("rb") as file:
            # An entry is machine code, so in a shared folder another user's is not to be run.
            if hasattr(os, "geteuid") and os.fstat(file.fileno()).st_uid != os.geteuid():
                return None
            seal, payload = file.read(32), file.read()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)
    return payload if seal == _seal(key, payload) else None


def write(key: str, payload: bytes) -> None:
    with suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        # Renaming is atomic, so a concurrent run sees the whole entry or none.
        with tempfile.NamedTemporaryFile(dir=folder(), prefix=PREFIX, delete=False) as file:
            file.write(_seal(key, payload) + payload)
        Path(file.name).replace(folder() / f"{PREFIX}{key}")
    _trim()


def _trim() -> None:
    """Delete the entries that were used longest ago, down to the size limit."""
    entries = []
    for path in folder().glob(f"{PREFIX}*"):
        with suppress(OSError):
            entries.append((path.stat(), path))
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > MAX_BYTES:
            with suppress(OSError):
                path.unlink()
