"""Nothing that is saved, printed, exported, cached or sent holds a patient's row."""

import io
import os
import pickle
import re
import struct
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import command, problems
from patient_trials import run, tables, text

import mbdsl

# The oldest and the youngest patient, one in the middle, and the outcomes of the same three.
AGES, OUTCOMES, NAME = [97.613579, 3.724681, 46.135791], [7.246813, 0.001357, 1.864217], "Zebedee Quux"
LINES = "baseline from own", "better lower", "population UK { age ~ normal(55, 8), male ~ bernoulli(0.5) }"


def planted(likelihood):
    given = tables(likelihood, size=40)
    own = given["own.csv"].assign(name=NAME)
    own.loc[:2, "age"] = AGES
    for column in own.columns.intersection(["mean", "time", "exposure"]):
        own.loc[:2, column] = OUTCOMES
    return given | {"own.csv": own}


def opened(name, content):
    yield name, content
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as packed:
            yield from ((f"{name}/{inner}", packed.read(inner)) for inner in packed.namelist())


def leaks(files, given):
    """Each planted value is looked for as it is, and less its study's mean, as text and as a binary
    number."""
    secrets = np.r_[AGES, AGES - given["own.csv"].age.mean(), OUTCOMES]
    found = []
    for name, content in (each for file in files.items() for each in opened(*file)):
        written = np.array(re.findall(rb"(?<![0-9.])-?[0-9]{1,3}\.[0-9]{5,}", content), float)
        is_written = np.isclose(written[:, None], secrets, rtol=0, atol=2e-7).any()
        # The first bytes hold the last digits, which a sum in another order would change.
        is_packed = any(struct.pack("<d", secret)[2:] in content for secret in secrets)
        found += [name] * bool(is_written or is_packed or NAME.encode() in content)
    return found


def files_in(folder):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_the_search_finds_what_is_planted():
    given = planted("normal")
    plan = mbdsl.compile(mbdsl.parse(text(likelihood="normal")), given)["main"].plan
    np.savez_compressed(packed := io.BytesIO(), *plan.blocks[0].arrays.values())
    files = {
        "plan": pickle.dumps(plan),
        "arrays": packed.getvalue(),
        "csv": given["own.csv"][["age"]].to_csv().encode(),
    }
    assert {name.partition("/")[0] for name in leaks(files, given)} == set(files)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
@pytest.mark.parametrize("likelihood", ["normal", "survival"])
def test_a_saved_folder_holds_no_row_and_still_opens(likelihood, tmp_path, hamiltonian):
    given = planted(likelihood)
    results = run(*LINES, "diagnose ume", likelihood=likelihood, given=given)
    results.save(tmp_path / "saved")
    files = files_in(tmp_path) | files_in(os.environ["MBDSL_CACHE_DIR"]) | {"pickle": pickle.dumps(results)}
    assert not leaks(files, given)
    # No array is as long as the patients are many.
    lengths = {
        length for array in np.load(tmp_path / "saved/state/arrays.npz").values() for length in array.shape
    }
    assert not {80, 160} & lengths

    figures = sorted(path.name for path in (tmp_path / "saved/figures").iterdir())
    assert {"main-populations.svg", "main-overlap.svg"} <= set(figures)
    assert command("report", tmp_path / "saved").returncode == 0
    assert sorted(path.name for path in (tmp_path / "saved/figures").iterdir()) == figures
    for other in (mbdsl.open(tmp_path / "saved")["main"], pickle.loads(files["pickle"])["main"]):
        for table in ("populations", "population_ranks", "overlap", "predictions", "parameters"):
            pd.testing.assert_frame_equal(getattr(other, table)(), getattr(results["main"], table)())
        pd.testing.assert_frame_equal(
            other.populations("UK", level=0.5), results["main"].populations("UK", level=0.5)
        )
        assert "hold no patient rows" in problems(
            lambda other=other: other.predictions(at={"population": "own"})
        )


@pytest.mark.parametrize("likelihood", ["poisson", "survival"])
def test_no_export_holds_a_row(likelihood, tmp_path):
    given = planted(likelihood)
    for name, table in given.items():
        table.to_csv(tmp_path / name, index=False)
    (tmp_path / "s.mbn").write_text(text(*LINES, likelihood=likelihood))
    words = [
        ["compile"],
        ["compile", "--out", "out"],
        ["compile", "--to", "jags", "--out", "out"],
        ["run", "--json"],
    ]
    done = [
        command(first, "s.mbn", *rest, cwd=tmp_path)
        for first, *rest in [*words, ["simulate", "--out", "out"]]
    ]
    assert [each.returncode for each in done] == [0, 2, 2, 0, 2] and not any(
        "Traceback" in each.stderr for each in done
    )
    files = {name: content for name, content in files_in(tmp_path).items() if Path(name).name not in given}
    assert not leaks(files | {str(each.args): (each.stdout + each.stderr).encode() for each in done}, given)


def test_a_scheduler_is_sent_patient_rows_only_when_the_user_says_so(monkeypatch):
    reached = []
    monkeypatch.setattr("mbdsl.api.pipeline._check_cluster", reached.append)
    spec = mbdsl.parse(text())
    assert "--send-patients" in problems(lambda: mbdsl.run(spec, tables(), scheduler="a cluster"))
    assert not reached
    assert mbdsl.run(spec, tables(), scheduler="a cluster", send_patients=True).converged and reached == [
        "a cluster"
    ]
