"""Fetching an example's data, from a server on this machine."""

import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from conftest import SHARED, needs_shared, problems
from typer.testing import CliRunner

import mbdsl
from mbdsl import files
from mbdsl.cli import app

CONTENT = b"stands in for the trials"
PUBLISHED_CHECKSUM = files.DOWNLOADS["triptans"][2]


@pytest.fixture
def serve(tmp_path, monkeypatch):
    (served := tmp_path / "served").mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def stop():
        server.shutdown()
        server.server_close()

    def offer(content, checksum=None):
        if content:
            (served / "t.rda").write_bytes(content)
        entry = (
            "triptans.rda",
            f"http://127.0.0.1:{server.server_port}/t.rda",
            checksum or hashlib.sha256(CONTENT).hexdigest(),
        )
        monkeypatch.setitem(files.DOWNLOADS, "triptans", entry)
        return stop

    yield offer
    stop()


def fetch(folder):
    CliRunner().invoke(app, ["example", "triptans", str(folder)], catch_exceptions=False)


def test_the_data_arrive_and_are_not_fetched_twice(serve, tmp_path):
    stop = serve(CONTENT)
    fetch(tmp_path / "out")
    stop()
    fetch(tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["triptans.mbn", "triptans.rda"]
    assert (tmp_path / "out/triptans.rda").read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("content", "online", "message"),
    [
        (b"altered", True, "does not match its checksum"),
        (None, True, "cannot download"),
        (CONTENT, False, "when online"),
    ],
)
def test_a_failed_download_says_why_and_writes_nothing(serve, tmp_path, content, online, message):
    stop = serve(content)
    if not online:
        stop()
    assert message in problems(lambda: fetch(tmp_path / "out"))
    assert not (tmp_path / "out").exists()


@needs_shared
def test_the_published_file_passes_and_fits_the_example(serve, tmp_path):
    serve((SHARED / "data/triptans.rda").read_bytes(), PUBLISHED_CHECKSUM)
    fetch(tmp_path / "out")
    assert len(mbdsl.compile(tmp_path / "out/triptans.mbn")["emax"].plan.points) == 182
