import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import DOSES, command, fit

from mbdsl import cache
from mbdsl.sampling import startup
from mbdsl.sampling.hamiltonian import executable


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MBDSL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("damage", [lambda b: b[:-1], lambda b: b"", lambda b: b[:40] + b"!" + b[41:]])
def test_a_damaged_entry_is_a_miss(folder, damage):
    cache.write("k", b"x" * 99)
    assert cache.read("k") == b"x" * 99
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.read("k") is None


def test_the_least_recently_used_entries_go_and_nothing_else(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 2500)
    for age, key in enumerate("ab"):
        cache.write(key, bytes(1000))
        os.utime(folder / f"{cache.PREFIX}{key}", (age, age))
    (folder / "notes.txt").write_bytes(bytes(9000))
    cache.read("a")
    cache.write("c", bytes(1000))
    assert [cache.read(key) is not None for key in "abc"] == [True, False, True]
    assert (folder / "notes.txt").exists()


def test_a_folder_that_cannot_be_written_is_no_error(folder):
    folder.write_text("a file stands here")
    cache.write("k", b"x")
    assert cache.read("k") is None


def test_the_key_tells_processors_apart_but_not_their_clock_speeds(tmp_path, monkeypatch):
    def key(model="Zen 3", flags="avx2", speed=2400):
        (tmp_path / "cpuinfo").write_text(
            f"model name\t: {model}\ncpu MHz\t\t: {speed}\nflags\t\t: {flags}\n"
        )
        return executable._environment.__wrapped__()

    monkeypatch.setattr(executable, "CPU_INFO", tmp_path / "cpuinfo")
    assert key() == key(speed=3100)
    assert len({key(), key(model="Zen 4"), key(flags="avx2 bmi2")}) == 3


@pytest.mark.slow
@pytest.mark.usefixtures("hamiltonian")
def test_an_option_that_jax_does_not_know_is_no_error(folder, monkeypatch):
    monkeypatch.setitem(executable.OPTIONS, "xla_cpu_no_such_option", True)
    executable._slot.cache_clear()
    assert fit(DOSES, "effects fixed", "dose lumped", ess=100).converged


@pytest.mark.slow
@pytest.mark.parametrize(("newest", "quick"), [((99, 0), "True"), ((0, 1), "False")])
def test_start_up_options_go_only_to_a_known_jax_which_ignores_those_that_it_lacks(newest, quick):
    assert all(option.startswith("xla_") for option in startup.QUICK.split(","))
    script = (
        "from mbdsl.sampling import startup\n"
        f"startup.QUICK += ',xla_cpu_no_such_option'; startup.NEWEST_JAXLIB = {newest}; startup.start_jax()\n"
        "import jax; print(startup.started_quick(), jax.jit(lambda x: x + 1)(1))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == [quick, "2"]


@pytest.mark.slow
def test_concurrent_cached_and_damaged_runs_all_give_the_same_numbers(folder, tmp_path):
    (tmp_path / "t.csv").write_text(DOSES)
    (tmp_path / "m.mbn").write_text(
        'data "t.csv"\nlikelihood binomial\neffects fixed\nprior mu ~ uniform(-9, 9)\n'
    )

    def run(_=None):
        done = command("run", tmp_path / "m.mbn", "--json", PYTHONPROFILEIMPORTTIME="1")
        assert done.returncode == 0
        return done.stdout, "numpyro" in done.stderr

    first, second = ThreadPoolExecutor(2).map(run, range(2))
    assert first[0] == second[0]
    assert run() == (first[0], False)  # NumPyro is imported only to compile.
    # The parser, and the program.
    _, entry = sorted(folder.iterdir(), key=lambda path: path.stat().st_size)
    entry.write_bytes(entry.read_bytes()[:5000])
    assert run() == (first[0], True)
    assert entry.stat().st_size > 5000
