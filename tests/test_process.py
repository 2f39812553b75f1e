"""The command in a failing environment: streams, disks, signals, clusters, and other systems' files."""

import json
import logging
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import PureWindowsPath

import pytest
from conftest import ROOT, command, problems

from mbdsl.archive import folder as archive
from mbdsl.report.console import show
from mbdsl.report.layout import Facts
from mbdsl.sampling import jobs

SMOKING = ROOT / "examples/smoking/smoking.mbn"
FIXED = [SMOKING, "--model", "fixed", "--ess", "100"]
SIMULATE = ["simulate", *FIXED, "--datasets", "2"]
# As they are saved: text, tables with a byte-order mark and CRLF, and binary files.
FILES = {
    "spec.mbn": b'data "t.csv"\neffects fixed\n',
    "data/t.csv": b'\xef\xbb\xbfstudy,note\r\n1,"two\nlines, ""quoted"""\r\n',
    "tables/t.csv": b"\xef\xbb\xbfa,b\r\n1,2\r\n",
    "draws/main.nc": b"\x89HDF\r\n\x1a\n\x00",
}


def launch(*arguments, cwd, encoding="utf-8", **options):
    """The command with its output buffered, as users have it, and in bytes."""
    environment = os.environ | {"PYTHONIOENCODING": encoding, "PYTHONUNBUFFERED": ""}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(
        [sys.executable, "-m", "mbdsl", *map(str, arguments)], cwd=cwd, env=environment, **options
    )


def without_output(kind, *arguments, cwd):
    if kind == "closed":
        return launch(*arguments, cwd=cwd, preexec_fn=lambda: os.close(1))
    if not os.access("/dev/full", os.W_OK):
        pytest.skip("this system has no full device")
    with os.fdopen(os.open("/dev/full", os.O_WRONLY), "w") as full:
        return launch(*arguments, cwd=cwd, stdout=full)


@pytest.mark.parametrize(("kind", "reason"), [("full", b"No space left"), ("closed", b"is closed")])
@pytest.mark.parametrize(
    "arguments",
    [
        ["--help"],
        ["example"],
        ["check", SMOKING],
        ["compile", SMOKING],
        ["init", SMOKING.with_suffix(".csv")],
    ],
)
def test_output_that_cannot_be_written_gets_a_message(tmp_path, kind, reason, arguments):
    done = without_output(kind, *arguments, cwd=tmp_path)
    assert done.returncode == 1
    assert b"error: cannot write the output" in done.stderr and reason in done.stderr
    assert b"Traceback" not in done.stderr


def test_an_error_does_not_go_to_the_output_when_standard_error_is_closed(tmp_path):
    done = launch("check", "missing.mbn", cwd=tmp_path, preexec_fn=lambda: os.close(2))
    assert (done.returncode, done.stdout) == (2, b"")


@pytest.mark.slow
def test_results_are_saved_without_output_and_report_names_the_files_that_changed(tmp_path):
    done = without_output("full", "run", *FIXED, "--json", "--out", "results", cwd=tmp_path)
    assert (done.returncode, b"Traceback" in done.stderr) == (1, False)
    (tmp_path / "results/results.json").write_text("{}")
    (tmp_path / "results/programs/fixed_program.py").unlink()
    done = command("report", "results", cwd=tmp_path)
    assert done.returncode == 0
    assert done.stderr.splitlines()[:2] == [
        "results: warning: programs/fixed_program.py is missing",
        "results: warning: results.json has changed since these results were saved",
    ]


@pytest.mark.slow
def test_a_checkpoint_is_kept_until_the_output_is_printed(tmp_path):
    assert without_output("full", *SIMULATE, cwd=tmp_path).returncode == 1
    (checkpoint,) = tmp_path.iterdir()
    assert len(checkpoint.read_text().splitlines()) == 3
    assert command(*SIMULATE, cwd=tmp_path).returncode == 0
    assert not checkpoint.exists()


@pytest.mark.slow
def test_a_checkpoint_that_ends_in_a_slash_is_a_folder(tmp_path):
    assert command(*SIMULATE, "--checkpoint", "ck/", cwd=tmp_path).returncode == 0
    assert (tmp_path / "ck").is_dir()


@pytest.mark.slow
def test_a_legacy_code_page_loses_nothing_of_json_or_of_a_program(tmp_path):
    label = "β-blocker é 😀"
    table = SMOKING.with_suffix(".csv").read_text(encoding="utf-8").replace("No contact", label)
    (tmp_path / "t.csv").write_text(table, encoding="utf-8")
    text = (
        f'data "t.csv"\nlikelihood binomial\neffects fixed\nreference "{label}"\nmodel é {{}}\nmodel β {{}}'
    )
    (tmp_path / "m.mbn").write_text(text, encoding="utf-8")

    def printed(*arguments):
        done = launch(*arguments, "m.mbn", cwd=tmp_path, encoding="cp1252")
        assert done.returncode == 0
        return done.stdout

    results = json.loads(printed("run", "--ess", "100", "--json").decode("ascii"))
    assert any(label in pair for pair in results["models"]["β"]["contrasts"])
    assert printed("compile").decode() == command("compile", "m.mbn", cwd=tmp_path).stdout
    assert "delta DIC" in printed("run", "--ess", "100").decode("cp1252")


def test_columns_line_up_in_a_legacy_code_page(tmp_path, monkeypatch):
    with (tmp_path / "out").open("w", encoding="cp1252") as out:
        monkeypatch.setattr(sys, "stdout", out)
        show([Facts([("β", "1"), ("é", "2")])])
    assert (tmp_path / "out").read_text(encoding="cp1252").splitlines() == [r"\u03b2  1", "é       2"]


def test_a_full_disk_leaves_no_part_of_a_program(tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    done = launch("compile", SMOKING, "--out", ".", cwd=tmp_path, preexec_fn=small_disk)
    assert (done.returncode, b"cannot write here" in done.stderr) == (2, True)
    assert list(tmp_path.iterdir()) == []


def test_a_signal_while_saving_leaves_no_hidden_copy(tmp_path):
    script = """
import pathlib, signal
from mbdsl.archive.folder import write_folder

def files():
    yield "data/t.csv", b"private"
    signal.raise_signal(signal.SIGTERM)
    yield "report.html", b""

write_folder(pathlib.Path("results"), files(), {})
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGTERM
    assert [path.name for path in tmp_path.iterdir()] == ["results"]
    assert archive.changed_files(tmp_path / "results") == []


def with_line_ends(folder, end):
    """As git leaves text files, the manifest among them."""
    for path in folder.rglob("*"):
        if path.is_file() and b"\0" not in (content := path.read_bytes()):
            path.write_bytes(content.replace(b"\r\n", b"\n").replace(b"\n", end))


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_other_line_ends_are_no_change(tmp_path, end):
    archive.write_folder(folder := tmp_path / "results", FILES.items(), {})
    with_line_ends(folder, end)
    manifest = archive.read_manifest(folder)
    assert {name: archive.saved_content(folder, manifest, name) for name in FILES} == FILES
    archive.check_destination(folder)
    archive.rewrite_files(folder, {"tables/t.csv": b"new"})
    assert archive.changed_files(folder) == []

    (folder / "spec.mbn").write_bytes(FILES["spec.mbn"] + end)
    (folder / "draws/main.nc").unlink()
    assert archive.changed_files(folder) == ["spec.mbn", "draws/main.nc"]


def test_a_folder_of_format_1_matches_its_manifest_with_other_line_ends(tmp_path):
    saved = ROOT / "tests/fixtures/format_1/fixed"
    with_line_ends(folder := shutil.copytree(saved, tmp_path / "results"), b"\r\n")
    content = archive.saved_content(folder, archive.read_manifest(folder), "spec.mbn")
    assert (folder / "spec.mbn").read_bytes() != content == (saved / "spec.mbn").read_bytes()
    assert archive.changed_files(folder) == archive.changed_files(saved)


def test_file_names_are_safe_on_windows():
    name = archive.FileNames()
    stems = ["con", "CON", "con_", "nul.ume", "com1", "lpt²", "control", "a:b", "A_b"]
    expected = ["con_", "CON__2", "con__3", "nul_.ume", "com1_", "lpt²_", "control", "a_b", "A_b_2"]
    assert [name("draws", stem, ".nc") for stem in stems] == [f"draws/{stem}.nc" for stem in expected]


def test_compiled_programs_have_names_that_are_safe_on_windows(tmp_path):
    shutil.copy(SMOKING.with_suffix(".csv"), tmp_path)
    models = "model con { diagnose ume }\nmodel a {}\nmodel A {}"
    (tmp_path / "m.mbn").write_text(f'data "smoking.csv"\nlikelihood binomial\neffects fixed\n{models}')
    assert command("compile", "m.mbn", "--out", "out", cwd=tmp_path).returncode == 0
    stems = ["con_program", "con_.ume_program", "con_.interaction_program", "a_program", "A_program_2"]
    assert {PureWindowsPath(path.name) for path in (tmp_path / "out").iterdir()} == {
        PureWindowsPath(stem + suffix) for stem in stems for suffix in (".py", ".json")
    }


@contextmanager
def loopback_cluster(**options):
    distributed = pytest.importorskip("distributed")
    with (
        pytest.importorskip("dask").config.set({"distributed.comm.timeouts.connect": "3s"}),
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            **options,
        ) as cluster,
    ):
        yield cluster


@pytest.mark.slow
@pytest.mark.parametrize(("lost", "cause"), [("worker", "has no workers"), ("scheduler", "is still up")])
def test_a_run_ends_when_the_cluster_is_lost(monkeypatch, caplog, lost, cause):
    monkeypatch.setattr("mbdsl.sampling.cluster.PATIENCE", 2)
    monkeypatch.setattr(logging.getLogger("distributed.client"), "handlers", [caplog.handler])
    with loopback_cluster() as cluster:
        tasks = {"quick": lambda worker: 1, "endless": lambda worker: threading.Event().wait()}
        results = jobs.run_each(tasks, scheduler=cluster.scheduler_address)
        assert next(results) == ("quick", 1)
        if lost == "worker":
            (nanny,) = cluster.workers.values()
            cluster.sync(nanny.close, timeout=1)
        else:
            cluster.sync(cluster.scheduler.close)
        assert cause in problems(lambda: next(results))
    assert not [record for record in caplog.records if record.name == "distributed.client"]


@pytest.mark.slow
@pytest.mark.parametrize(("package", "name"), [("mbdsl", "mbdsl"), ("distributed", "Dask")])
def test_a_cluster_with_other_versions_is_refused_before_any_sampling(tmp_path, package, name):
    (record := tmp_path / f"{package}-0.0.1.dist-info").mkdir()
    (record / "METADATA").write_text(f"Name: {package}\nVersion: 0.0.1\n")
    with loopback_cluster(processes=False, protocol="tcp") as cluster:
        # The command finds that record in its current folder, and so takes itself for that version.
        done = command("run", SMOKING, "--scheduler", cluster.scheduler_address, cwd=tmp_path)
    message, hint = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (2, "")
    assert message.endswith(f"and this machine has {name} 0.0.1")
    assert f"install {name} 0.0.1 on every machine" in hint


@pytest.mark.slow
def test_a_scheduler_that_speaks_an_older_protocol_gets_a_message():
    with loopback_cluster(processes=False, protocol="tcp") as cluster:
        cluster.scheduler.handlers["identity"] = lambda: {}  # as before it took any arguments
        done = command("run", SMOKING, "--scheduler", cluster.scheduler_address)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "does not understand this version of Dask" in done.stderr
