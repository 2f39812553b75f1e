"""Saved folders, the page, and notebooks."""

import csv
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import arviz
import pytest
from conftest import DOSES, command, frame, problems

import mbdsl
from mbdsl.archive import writing
from mbdsl.report.as_json import results_json
from mbdsl.report.spreadsheets import tables

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")]
SCRIPT, FORMULA = "<script>document.title='run'</script>", "=1+1"
TABLE = frame(DOSES).replace({"a": SCRIPT, "b": FORMULA, "s1": "@SUM(A1)"})
SPEC = f"""# A comment </pre><b>
data "trials.csv"
likelihood binomial
effects random
reference placebo
better higher
model line {{
  dose linear
  baseline pooled
  diagnose ume, predictive
}}
decision buy {{
  options placebo, "{FORMULA}"@10
  price ~ gamma(mean = 10, sd = 1)
  cost = {{ placebo: 0, "{FORMULA}"@10: price }}
  benefit = response(line)
  threshold 50
}}
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The results, and their folder."""
    folder = tmp_path_factory.mktemp("report")
    TABLE.to_csv(folder / "trials.csv", index=False)
    (folder / "review.mbn").write_text(SPEC)
    results = mbdsl.run(folder / "review.mbn", ess=200)
    results.save(folder / "out")
    (folder / "trials.csv").unlink()
    return results, folder / "out"


@pytest.fixture
def copy(saved, tmp_path):
    return shutil.copytree(saved[1], tmp_path / "out")


def numbers(results):
    return json.loads(results_json(results.record))


def test_the_folder_opens_whole_without_its_sources(saved):
    results, folder = saved
    opened = mbdsl.open(folder)
    assert numbers(opened) == numbers(results)
    assert opened.decisions["buy"].draws().equals(results.decisions["buy"].draws())
    assert (
        opened["line"]
        .predictions([f"{FORMULA}@7"], new_study=True)
        .equals(results["line"].predictions([f"{FORMULA}@7"], new_study=True))
    )
    run = opened.record
    assert (run.inputs.typed, run.models["line"].plan.ess, run.versions) == (
        SPEC,
        200,
        results.record.versions,
    )


def test_the_saved_spec_repeats_the_run_and_is_tidy(saved):
    results, folder = saved
    # The saved copy numbers the arms, since one study repeats a treatment.
    again = results_json(mbdsl.run(folder / "spec.mbn").record).replace('"arm": "arm", ', "")
    assert json.loads(again) == numbers(results)
    assert command("fmt", "--check", folder / "spec.mbn").returncode == 0
    assert str(folder.parent) not in (folder / "results.json").read_text(encoding="utf-8")
    assert "their own spec" in command("run", folder / "spec.mbn", "--out", folder).stderr


def test_a_decision_alone_keeps_its_seed_and_a_private_folder_stays_private(tmp_path):
    (folder := tmp_path / "out").mkdir(mode=0o700)
    mbdsl.run(mbdsl.parse("decision d {\noptions A, B\nx ~ normal(0, 1)\n}"), seed=7).save(folder)
    assert json.loads((folder / "manifest.json").read_text())["seeds"] == {"d": 7}
    assert "--seed 7" in (folder / "spec.mbn").read_text()
    assert folder.stat().st_mode & 0o777 == 0o700


def test_the_tables_of_an_untrustworthy_fit_say_so(saved):
    fit = saved[0]["line"].record
    failed = replace(fit, posterior=replace(fit.posterior, divergences=500))
    run = replace(saved[0].record, models={"line": failed}, decisions={})
    assert {owner for owner, name, _ in tables(run) if name == "contrasts"} >= {"line.UNTRUSTWORTHY"}


def test_arviz_opens_the_draws(saved):
    results, folder = saved
    table = arviz.summary(arviz.from_netcdf(folder / "draws/line.nc"), var_names=["slope"], round_to=8)
    assert table.loc[f"slope[{FORMULA}]", "mean"] == pytest.approx(
        results["line"].parameters().loc[f"slope[{FORMULA}]", "mean"]
    )
    assert {path.stem for path in (folder / "draws").iterdir()} == {
        "line",
        "line.split",
        "line.ume",
        "line.baseline",
    }


def test_no_cell_of_any_table_is_a_formula(saved):
    cells = [
        cell
        for path in saved[1].rglob("*.csv")
        for row in csv.reader(path.read_text(encoding="utf-8-sig").splitlines())
        for cell in row
    ]
    assert {f"'{FORMULA}@10", "'@SUM(A1)"} <= set(cells)
    assert [cell for cell in cells if re.match(r"[=+@]|-(?![0-9.]+(e[-+]\d+)?$|inf$)", cell)] == []


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.ids, self.text = set(), [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href", "xlink:href")]
        self.ids += [value for name, value in attributes if name == "id"]

    def handle_data(self, data):
        self.text += data


def test_the_page_is_self_contained_and_labels_stay_text(saved):
    results, folder = saved
    page = Tags((folder / "report.html").read_text(encoding="utf-8"))
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert len(page.ids) == len(set(page.ids))
    shown = [
        page,
        *(Tags(each._repr_html_()) for each in (results, results["line"])),
        Tags((folder / "figures/line-forest.svg").read_text(encoding="utf-8")),
    ]
    for each in shown:
        assert SCRIPT in each.text
        assert not {"script", "b"} & each.tags
    assert FORMULA in Tags(results.decisions["buy"]._repr_html_()).text
    assert "dose linear" in Tags(mbdsl.parse(SPEC)._repr_html_()).text
    assert all(prior in page.text for prior in results["line"].priors().prior)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_page_in_chromium(saved, tmp_path):
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync"
    )
    browser = [
        "chromium",
        *flags.split(),
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
        f"--user-data-dir={tmp_path}",
    ]
    address = (saved[1] / "report.html").as_uri()
    dom = subprocess.run(
        [*browser, "--dump-dom", address], capture_output=True, encoding="utf-8", timeout=90, check=True
    ).stdout
    assert re.findall(r"<h2>(.*?)</h2>", dom) == [
        "Findings",
        "Evidence",
        "Methods",
        "Effects",
        "Trials",
        "Model comparison",
        "Checks",
        "Decisions",
        "Spec",
    ]
    assert "<title>Network meta-analysis: review</title>" in dom
    assert "<script" not in dom
    assert dom.count("<figure") == len(list((saved[1] / "figures").iterdir())) > 10
    subprocess.run(
        [*browser, f"--print-to-pdf={tmp_path / 'report.pdf'}", address],
        capture_output=True,
        timeout=90,
        check=True,
    )
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "report.pdf").read_bytes())) > 5


def test_report_needs_no_sampler_and_mends_a_missing_page(copy):
    (copy / "report.html").unlink()
    done = command("report", copy, PYTHONPROFILEIMPORTTIME="1")
    assert (done.returncode, "Decision" in done.stdout, re.search(r"\| +jax\b", done.stderr)) == (
        0,
        True,
        None,
    )
    (copy / "report.html").write_text("my own notes")
    assert command("report", copy).returncode == 2
    assert (copy / "report.html").read_text() == "my own notes"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("notes.txt", "notes.txt was added or changed"),
        ("tables/comparison.csv", "was added or changed"),
        ("manifest.json", "not an earlier result"),
    ],
)
def test_only_an_untouched_earlier_result_is_replaced(saved, copy, name, cause):
    (copy / name).write_text("mine")
    assert cause in problems(lambda: saved[0].save(copy))
    assert (copy / name).read_text() == "mine"


def test_a_folder_appears_whole_or_not_at_all(saved, copy, monkeypatch):
    def contents():
        return {path: path.read_bytes() for path in copy.parent.rglob("*") if path.is_file()}

    monkeypatch.setattr(writing, "_views", lambda *_: {"report.html": b"new"})
    before, rename = contents(), Path.rename

    def failing(path, target):
        if path.name == "new":
            raise OSError(28, "No space left on device")
        return rename(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", failing)
        assert "No space left" in problems(lambda: saved[0].save(copy))
    assert contents() == before
    saved[0].save(copy)
    assert (copy / "report.html").read_bytes() == b"new"
    assert list(copy.parent.iterdir()) == [copy]


def test_a_taken_folder_is_refused_before_any_sampling(tmp_path):
    (tmp_path / "thesis.docx").write_text("mine")
    done = command("run", "missing.mbn", "--out", tmp_path)
    assert (done.returncode, "not an earlier result" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("spec.mbn", "random", "fixed", "not as it was saved"),
        ("manifest.json", '"mbdsl_format": 2', '"mbdsl_format": 9', "upgrade mbdsl"),
    ],
)
def test_a_changed_or_newer_folder_is_not_misread(copy, name, old, new, cause):
    (copy / name).write_text((copy / name).read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    assert cause in problems(lambda: mbdsl.open(copy))


def test_fmt_changes_a_file_only_when_asked(tmp_path):
    (path := tmp_path / "m.mbn").write_bytes("dose   emax # é\r\n".encode())
    assert (command("fmt", "--check", path).returncode, path.read_bytes()) == (
        1,
        "dose   emax # é\r\n".encode(),
    )
    assert (command("fmt", path).returncode, path.read_bytes()) == (0, "dose emax    # é\r\n".encode())
    assert command("fmt", "--check", path).returncode == 0
