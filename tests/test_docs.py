"""Every example in the manual runs, and every link leads somewhere."""

import re
import shlex
import shutil

import pytest
from conftest import ROOT, command

import mbdsl

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The examples of these pages sample, and take over a second.
SLOW = {
    "README",
    "answers",
    "checks",
    "eczema",
    "other-tools",
    "ovarian",
    "patients",
    "python",
    "quitting",
    "reports",
    "simulation",
    "time-courses",
}
TIMED_PAGES = [pytest.param(page, marks=pytest.mark.slow) if page.stem in SLOW else page for page in PAGES]


@pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
@pytest.mark.parametrize("page", TIMED_PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in (ROOT / "examples").glob("*/*"):
        if path.suffix in (".csv", ".mbn"):
            shutil.copy(path, tmp_path)
    names, table = {}, None
    for language, text in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8")):
        if language in ("csv", "tsv"):
            table = text
        elif language == "mbn":
            spec = mbdsl.parse(text)
            # A spec that names no example's file is about the table above it.
            if spec.models and not (path := tmp_path / spec.models[0].data[0].path).exists():
                path.write_text(table, encoding="utf-8")
            assert mbdsl.compile(spec) or spec.decisions
        elif language == "output":
            # Some of what the spec above prints, but for Monte Carlo error.
            (tmp_path / "shown.mbn").write_text(spec.to_mbn(), encoding="utf-8")
            printed = command("run", "shown.mbn").stdout.partition(text.partition("\n")[0])[2]
            shown, found = (re.findall(r"\d+\.\d+", each) for each in (text, printed))
            for stated, value in zip(map(float, shown), map(float, found), strict=False):
                assert value == pytest.approx(
                    stated, abs=4 if stated > 1 else 0.4 if stated == 0 or stated > 0.5 else 0.03
                )
            assert len(found) >= len(shown)
        elif language == "python":
            exec(text, names)
        elif language == "sh":
            for line in (line for line in text.splitlines() if line.startswith("mbdsl ")):
                words = shlex.split(line)[1:]
                if words[0] == "init" and not (tmp_path / words[1]).exists():
                    (tmp_path / words[1]).write_text(table, encoding="utf-8")
                done = command(*words)
                assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([\w./-]+\.md)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / target).read_text(encoding="utf-8"))
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
