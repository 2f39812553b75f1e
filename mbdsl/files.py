"""The files that commands write: examples, programs and specs."""

import hashlib
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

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
# By default these end Python at once, with no clearing up. Windows has no SIGHUP.
STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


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
    # These are slow to import, and every run imports this module.
    from http.client import HTTPException
    from urllib.request import urlopen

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


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder in which to write files before they are moved into place. It may hold a copy of the
    data, so a signal to stop takes effect only once the folder is gone."""
    received: list[int] = []

    def deliver() -> None:
        for number in received:
            signal.raise_signal(number)

    with ExitStack() as stack:
        stack.callback(deliver)
        if threading.current_thread() is threading.main_thread():  # No other may set a handler.
            for number in STOP_SIGNALS:
                if signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, lambda number, _: received.append(number))
                    stack.callback(signal.signal, number, signal.SIG_DFL)
        yield Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=".mbdsl-", dir=parent)))


def write_new(folder: Path, files: Mapping[str, bytes]) -> list[Path]:
    """Write the files, unless that would change one that is already there. A full disk leaves none."""
    try:
        missing = [name for name in files if not os.path.lexists(folder / name)]
        taken = [
            name for name in files if name not in missing and (folder / name).read_bytes() != files[name]
        ]
        if taken:
            cause = f"nothing was written, as that would overwrite {listing(taken)}"
            raise error(
                cause, Origin(str(folder)), "choose another folder, or remove what you no longer need"
            )
        if missing:
            folder.mkdir(parents=True, exist_ok=True)
            with scratch_folder(folder) as scratch:
                for name in missing:
                    (scratch / name).write_bytes(files[name])
                for name in missing:
                    (scratch / name).rename(folder / name)
    except OSError as failure:
        raise error(
            f"cannot write here: {failure.strerror}", Origin(str(folder)), "choose another folder"
        ) from None
    return [folder / name for name in files]


def replace_text(path: Path, text: str) -> None:
    """Change a file in one step, so that a full disk cannot leave half of it."""
    try:
        place = path.resolve()
        place.open("ab").close()  # A read-only file stays as it is.
        with scratch_folder(place.parent) as scratch:
            new = scratch / "new"
            new.write_bytes(text.encode())
            shutil.copymode(place, new)
            new.replace(place)
    except OSError as failure:
        raise error(f"cannot change this file: {failure.strerror}", Origin(str(path))) from None
