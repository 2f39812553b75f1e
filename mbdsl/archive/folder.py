"""A results folder on disk. It appears whole or not at all, and only ever replaces an untouched earlier
one."""

import hashlib
import json
import os
import re
import shutil
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from mbdsl.files import scratch_folder
from mbdsl.ir.problems import Origin, error, listing

FORMAT = 1
MANIFEST = "manifest.json"
LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}  # File browsers leave these behind.
# Windows takes these names for devices, whatever suffixes follow them.
DEVICE = re.compile(r"^(con|prn|aux|nul|(com|lpt)[0-9¹²³])(?=\.|$)", re.IGNORECASE)


class FileNames:
    """Gives file names that every system allows, and that differ even on a disk that ignores case."""

    def __init__(self) -> None:
        self.taken: set[str] = set()

    def __call__(self, folder: str, stem: str, suffix: str) -> str:
        """A new name, as `folder/stem.suffix`. The folder may be empty."""
        stem = re.sub(r"[^\w.-]+", "_", stem.encode()[-150:].decode(errors="ignore")).strip(".") or "table"
        stem = DEVICE.sub(r"\1_", stem)
        if folder:
            stem = f"{folder}/{stem}"
        name, numbers = stem + suffix, count(2)
        while (folded := unicodedata.normalize("NFD", name).casefold()) in self.taken:
            name = f"{stem}_{next(numbers)}{suffix}"
        self.taken.add(folded)
        return name


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        raise error(
            f"cannot write here: {failure.strerror}", Origin(str(folder)), "choose another folder"
        ) from None


def read_manifest(folder: Path) -> dict[str, Any] | None:
    with suppress(OSError, ValueError, RecursionError):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if (
            isinstance(manifest, dict)
            and isinstance(manifest.get("mbdsl_format"), int)
            and isinstance(manifest.get("files"), dict)
        ):
            return manifest
    return None


def saved_content(folder: Path, manifest: Mapping[str, Any], name: str) -> bytes | None:
    """A file's content as it was saved, or None if it is missing or changed. Other line ends, such as git
    gives on Windows, are no change. A file that cannot be read raises OSError."""
    path, recorded = folder / name, manifest["files"].get(name)
    if not path.is_file():
        return None
    candidates = _with_each_line_end(path.read_bytes())
    return next((content for content in candidates if checksum(content) == recorded), None)


def _with_each_line_end(content: bytes) -> Iterator[bytes]:
    yield content
    unix = content.replace(b"\r\n", b"\n")
    yield unix
    yield unix.replace(b"\n", b"\r\n")
    # The rows of a saved table end in CRLF, but a quoted cell may hold a plain LF.
    parts = unix.split(b'"')
    parts[::2] = [unquoted.replace(b"\n", b"\r\n") for unquoted in parts[::2]]
    yield b'"'.join(parts)


def changed_files(folder: Path) -> list[str]:
    """The files that are missing or no longer match the manifest. Without a manifest there are none."""
    if not (manifest := read_manifest(folder)):
        return []
    try:
        return [name for name in manifest["files"] if saved_content(folder, manifest, name) is None]
    except OSError as failure:
        place = Origin(str(failure.filename or folder))
        raise error(f"cannot read these results: {failure.strerror}", place) from None


def _untouched(folder: Path, manifest: Mapping[str, Any], name: str) -> bool:
    return not (folder / name).is_symlink() and saved_content(folder, manifest, name) is not None


def check_source(folder: Path, spec: Path) -> None:
    if spec.is_file() and spec.resolve().is_relative_to(folder.resolve()) and read_manifest(folder):
        raise error(
            "results cannot replace the folder of their own spec", Origin(str(folder)), "name a new folder"
        )


def check_destination(folder: Path) -> None:
    """Raise unless results can go here without anything else being lost."""
    with _writing(folder):
        place = folder.resolve()
        if Path.cwd().is_relative_to(place):
            raise error(
                "results need a folder of their own", Origin(str(folder)), "name a new one, such as results"
            )
        nearest = next(parent for parent in place.parents if parent.exists())
        tempfile.TemporaryFile(dir=nearest).close()
        if place.exists() and not place.is_dir():
            raise error("this is a file, and is left as it is", Origin(str(folder)), "name a folder")
        manifest = read_manifest(place)
        names = (
            path.relative_to(place) for path in place.rglob("*") if path.is_symlink() or not path.is_dir()
        )
        for name in names:
            if name.name in LITTER or name.match("__pycache__/*.pyc"):
                continue
            if not manifest:
                raise error(
                    "this folder is not an earlier result, and is left as it is",
                    Origin(str(folder)),
                    "name a new folder",
                )
            if name != Path(MANIFEST) and not _untouched(place, manifest, name.as_posix()):
                cause = (
                    f"{name} was added or changed since these results were saved, "
                    "so they are left as they are"
                )
                raise error(cause, Origin(str(folder)), "move that file out, or name a new folder")


def _manifest_bytes(manifest: Mapping[str, Any]) -> bytes:
    return json.dumps(manifest, indent=1, ensure_ascii=False).encode() + b"\n"


def write_folder(folder: Path, files: Iterable[tuple[str, bytes]], facts: Mapping[str, Any]) -> None:
    check_destination(folder)
    place = folder.resolve()
    with _writing(folder):
        place.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(place.parent) as scratch:
            new, old, recorded = scratch / "new", scratch / "old", {}
            for name, content in files:
                (new / name).parent.mkdir(parents=True, exist_ok=True)
                (new / name).write_bytes(content)
                recorded[name] = checksum(content)
            (new / MANIFEST).write_bytes(
                _manifest_bytes({"mbdsl_format": FORMAT, **facts, "files": recorded})
            )
            check_destination(folder)  # It may have changed while the files were written.
            try:
                if place.exists():
                    shutil.copymode(place, new)
                    place.rename(old)
                new.rename(place)
            finally:
                if old.exists() and not place.exists():
                    old.rename(place)


def rewrite_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write some files of a saved folder again, unless the user has changed one."""
    manifest = read_manifest(folder)
    assert manifest
    with _writing(folder):
        taken = [
            name
            for name in files
            if os.path.lexists(folder / name) and not _untouched(folder, manifest, name)
        ]
        if taken:
            cause = f"nothing was written, as {listing(taken)} changed since these results were saved"
            raise error(cause, Origin(str(folder)), "move what you want to keep out of the folder")
        manifest["files"] |= {name: checksum(content) for name, content in files.items()}
        with scratch_folder(folder) as scratch:
            for name, content in (*files.items(), (MANIFEST, _manifest_bytes(manifest))):
                (folder / name).parent.mkdir(exist_ok=True)
                (scratch / "new").write_bytes(content)
                (scratch / "new").replace(folder / name)
