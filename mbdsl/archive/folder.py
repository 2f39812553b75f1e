"""A results folder on disk. It appears whole or not at all, and only ever replaces an untouched earlier
one."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mbdsl.ir.problems import Origin, error, listing

FORMAT = 1
MANIFEST = "manifest.json"
LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}  # that looking at a folder leaves in it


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
        found = json.loads((folder / MANIFEST).read_bytes())
        if (
            isinstance(found, dict)
            and isinstance(found.get("mbdsl_format"), int)
            and isinstance(found.get("files"), dict)
        ):
            return found
    return None


def _untouched(path: Path, recorded: object) -> bool:
    return not path.is_symlink() and path.is_file() and checksum(path.read_bytes()) == recorded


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
        recorded = manifest["files"] if manifest else {}
        names = (
            path.relative_to(place) for path in place.rglob("*") if path.is_symlink() or not path.is_dir()
        )
        for name in (
            name for name in names if name.name not in LITTER and not name.match("__pycache__/*.pyc")
        ):
            if not manifest:
                raise error(
                    "this folder is not an earlier result, and is left as it is",
                    Origin(str(folder)),
                    "name a new folder",
                )
            if name != Path(MANIFEST) and not _untouched(place / name, recorded.get(name.as_posix())):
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
        with tempfile.TemporaryDirectory(prefix=".mbdsl-", dir=place.parent) as scratch:
            new, old, recorded = Path(scratch, "new"), Path(scratch, "old"), {}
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
        paths = {name: folder / name for name in files}
        taken = [
            name
            for name, path in paths.items()
            if os.path.lexists(path) and not _untouched(path, manifest["files"].get(name))
        ]
        if taken:
            cause = f"nothing was written, as {listing(taken)} changed since these results were saved"
            raise error(cause, Origin(str(folder)), "move what you want to keep out of the folder")
        manifest["files"] |= {name: checksum(content) for name, content in files.items()}
        with tempfile.TemporaryDirectory(prefix=".mbdsl-", dir=folder) as scratch:
            for name, content in (*files.items(), (MANIFEST, _manifest_bytes(manifest))):
                (folder / name).parent.mkdir(exist_ok=True)
                Path(scratch, "new").write_bytes(content)
                Path(scratch, "new").replace(folder / name)
