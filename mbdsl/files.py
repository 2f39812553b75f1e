"""The files that commands write: examples, programs and specs."""

import hashlib
import shutil
import tempfile
from collections.abc import Mapping
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from mbdsl.ir.problems import Origin, choose, error, listing

_PACKAGE = Path(__file__).parent
# A wheel holds the examples inside the package, and a checkout beside it.
EXAMPLES = _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parent / "examples"
# Data that may not be shipped with an example: its file name, its address and its SHA-256.
DOWNLOADS = {
    "triptans": (
        "triptans.rda",
        "https://raw.githubusercontent.com/hugaped/MBNMAdose/cc415a218fc119db71e857fd11a525852af76a89/data/triptans.rda",
        "3c5748fe772ec2ee4d6b9cb8e53b2c367fc9c424bb92d34eaded05dca2686f87",
    )
}
MAX_DOWNLOAD = 10**6


def examples() -> dict[str, str]:
    """Each example's name, and the comment on the first line of its spec."""
    specs = sorted(EXAMPLES.glob("*/*.mbn"))
    return {spec.stem: spec.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ") for spec in specs}


def example_files(name: str, folder: Path) -> dict[str, bytes]:
    """The files that `folder` needs for the example."""
    choose(name, examples(), "example", Origin())
    paths = sorted((EXAMPLES / name).glob(f"{name}*"))
    files = {path.name: path.read_bytes() for path in paths if path.suffix in (".mbn", ".csv")}
    if name in DOWNLOADS:
        file, address, checksum = DOWNLOADS[name]
        files[file] = _download(address, checksum, folder / file)
    return files


def _download(address: str, checksum: str, destination: Path) -> bytes:
    remedy = f"try again when online, or save {address} as {destination} yourself and repeat this command"
    try:
        with destination.open("rb") if destination.is_file() else urlopen(address, timeout=20) as source:
            content: bytes = source.read(MAX_DOWNLOAD)
    except (OSError, HTTPException) as failure:
        cause = f"cannot download {destination.name}: {getattr(failure, 'reason', failure)}"
        raise error(cause, hint=f"{remedy}; the other examples work offline") from None
    if hashlib.sha256(content).hexdigest() != checksum:
        if destination.is_file():
            raise error("this is not the published file", Origin(str(destination)), "move it, then try again")
        raise error(f"the download of {destination.name} does not match its checksum", hint=remedy)
    return content


def write_new(folder: Path, files: Mapping[str, bytes]) -> list[Path]:
    """Write the files, unless that would change one that is already there."""
    paths = {folder / name: content for name, content in files.items()}
    try:
        taken = [
            path.name for path, content in paths.items() if path.exists() and path.read_bytes() != content
        ]
        if taken:
            cause = f"nothing was written, as that would overwrite {listing(taken)}"
            raise error(
                cause, Origin(str(folder)), "choose another folder, or remove what you no longer need"
            )
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in paths.items():
            if not path.exists():
                path.write_bytes(content)
    except OSError as failure:
        raise error(
            f"cannot write here: {failure.strerror}", Origin(str(folder)), "choose another folder"
        ) from None
    return list(paths)


def replace_text(path: Path, text: str) -> None:
    """Change a file in one step, so that a full disk cannot leave half of it."""
    try:
        place = path.resolve()
        place.open("ab").close()  # A read-only file stays as it is.
        with tempfile.TemporaryDirectory(prefix=".mbdsl-", dir=place.parent) as scratch:
            (new := Path(scratch, "new")).write_bytes(text.encode())
            shutil.copymode(place, new)
            new.replace(place)
    except OSError as failure:
        raise error(f"cannot change this file: {failure.strerror}", Origin(str(path))) from None
