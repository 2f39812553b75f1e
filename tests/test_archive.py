"""Saved folders of both formats, pickles, and the draws as ArviZ takes them."""

import dataclasses
import io
import json
import math
import pickle
import re
import runpy
import shutil
import struct
import sys
import zipfile
from functools import cached_property

import arviz
import numpy as np
import pytest
import xarray as xr
from conftest import ROOT, command, frame, problems, spec
from scipy import stats

import mbdsl
from mbdsl.analysis import Fitted
from mbdsl.api.draws import StudyScores
from mbdsl.archive import codecs, decision_schema, schema, writing
from mbdsl.archive.folder import changed_files, checksum
from mbdsl.decision import Appraised
from mbdsl.figures.gallery import exhibits
from mbdsl.plan import families
from mbdsl.plan.adjustment import Adjustment
from mbdsl.plan.blocks import Block
from mbdsl.plan.survival import Survival
from mbdsl.report.as_json import results_json
from mbdsl.report.console import show
from mbdsl.report.spreadsheets import tables
from mbdsl.report.terminal import describe_results
from mbdsl.results import Run
from mbdsl.sampling import Posterior, sample_all

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
FIXTURES = ROOT / "tests/fixtures"
FORMAT_1 = sorted(path.name for path in (FIXTURES / "format_1").iterdir() if path.is_dir())
FORMAT_2 = FIXTURES / "format_2/small"
# In every_feature/trials.csv: what only the unused columns and the rows left out hold.
PLANTED_TEXTS = ("SECRET", "ann@example.org", "withheld")
PLANTED_NUMBERS = (613579, 824681, 135791, 975319, 246813, 864297)


def numbers(results):
    return json.loads(results_json(results.record))


def reported(folder):
    return json.loads((folder / "results.json").read_bytes())


def differences(then, now, path=""):
    """Where `now` lacks or changes anything that `then` has. It may add to it."""
    if isinstance(then, dict) and isinstance(now, dict):
        return [place for key in then for place in differences(then[key], now.get(key, ...), f"{path}/{key}")]
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return differences(dict(enumerate(then)), dict(enumerate(now)), path)
    return [] if then == now else [f"{path}: {then!r} became {now!r}"]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def printed(results, capsys):
    show(describe_results(results.record, detail=True))
    return capsys.readouterr().out


def replace_everywhere(monkeypatch, module, name, value):
    """Also in each module that has imported it."""
    original = getattr(__import__(module, fromlist=[name]), name)
    for each in [each for key, each in sys.modules.items() if key.startswith("mbdsl")]:
        if vars(each).get(name) is original:
            monkeypatch.setattr(each, name, value)


def forbidden(*arguments, **options):
    raise AssertionError("saved results must not need this")


@pytest.fixture
def no_views(monkeypatch):
    """Figures take most of the time of saving."""
    monkeypatch.setattr(writing, "_views", lambda *_: {})


# Format 1.


@pytest.mark.parametrize("name", FORMAT_1)
def test_format_1_keeps_every_number_and_verdict(name, tmp_path, no_views):
    opened = mbdsl.open(folder := FIXTURES / "format_1" / name)
    now = numbers(opened)
    assert differences(reported(folder), now) == []
    assert numbers(pickle.loads(pickle.dumps(opened))) == now
    opened.save(tmp_path / "again")
    assert json.loads((tmp_path / "again/manifest.json").read_bytes())["mbdsl_format"] == 2
    assert numbers(mbdsl.open(tmp_path / "again")) == now


@pytest.mark.parametrize("name", [name for name in FORMAT_1 if name != "fixed"])
def test_format_1_gives_the_answers_that_it_gave(name):
    opened = mbdsl.open(FIXTURES / "format_1" / name)
    questions = {
        "contrasts": lambda fit: fit.contrasts(new_study=True)["median"],
        "predictions": lambda fit: fit.predictions(new_study=True)["median"],
        "effective_doses": lambda fit: fit.effective_doses(percents=[50, 90])["median"],
        "ranks": lambda fit: fit.ranks(at={})["median_rank"],
    }
    answers = json.loads((FIXTURES / "format_1" / f"{name}.answers.json").read_bytes())
    assert answers
    for model, by_question in answers.items():
        for question, medians in by_question.items():
            expected = [math.inf if median is None else median for median in medians]
            assert questions[question](opened[model]).tolist() == pytest.approx(expected), (model, question)


@pytest.mark.parametrize("name", FORMAT_1)
def test_the_plan_of_format_1_is_the_model_that_was_fitted(name, tmp_path):
    """Without the JSON, every table is worked out from the plan and the draws."""
    folder = shutil.copytree(FIXTURES / "format_1" / name, tmp_path / name)
    then = reported(folder)["models"]
    (folder / "results.json").unlink()

    def leaves(value):
        if isinstance(value, dict):
            return {f"{key}/{path}": leaf for key in value for path, leaf in leaves(value[key]).items()}
        return leaves(dict(enumerate(value))) if isinstance(value, list) else {"": value}

    def agree(then, now):
        for part in ("fit", "deviance", "parameters", "contrasts", "predictions", "ranks", "classes"):
            expected, actual = leaves(then.get(part)), leaves(now.get(part))
            assert {key: actual[key] for key in expected} == pytest.approx(expected, abs=1e-6), part
        for point in then.get("baseline", {}).get("deviance", ()):
            # The release had the study and the arm of a pooled baseline the wrong way round.
            study, colon, cutoff = point["label"].partition(":")
            point |= {"study": study, "label": point["study"] + colon + cutoff}
        for word in then.keys() & {"ume", "split", "baseline"}:
            agree(then[word], now[word])

    for model, now in numbers(mbdsl.open(folder))["models"].items():
        agree(then[model], now)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "model"), [("double_zero", "default_ref"), ("curves", "first"), ("classes", "risk")]
)
def test_the_plan_of_format_1_has_the_priors_of_its_time(name, model):
    """Each of these rests on a default that has since changed."""
    fit = mbdsl.open(FIXTURES / "format_1" / name)[model].record
    plan = dataclasses.replace(fit.plan, ess=1000)
    again = Fitted(plan, sample_all({model: plan}, None)[model])
    for key, then in fit.summaries.items():
        noise = 1.25 * then["sd"] * math.sqrt(1 / then["ess_bulk"] + 1 / plan.ess)
        assert again.summaries[key]["median"] == pytest.approx(then["median"], abs=4 * noise), key


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMAT_1)
def test_format_1_can_be_reported(name, tmp_path):
    folder = shutil.copytree(FIXTURES / "format_1" / name, tmp_path / name)
    done = command("report", folder, "--json")
    assert done.returncode == 0, done.stderr
    assert differences(reported(folder), json.loads(done.stdout)) == []
    assert "<h2>Findings</h2>" in (folder / "report.html").read_text(encoding="utf-8")
    assert numbers(mbdsl.open(folder)) == json.loads(done.stdout)


@pytest.mark.parametrize("name", FORMAT_1)
def test_format_1_can_be_printed(name, capsys):
    opened = mbdsl.open(FIXTURES / "format_1" / name)
    text = printed(opened, capsys)
    assert all(f"{fit.goodness.dic:.1f}" in text for fit in opened.values())


def test_format_1_saved_again_sheds_what_was_not_used(tmp_path, no_views):
    assert b'"unused"' in (FIXTURES / "format_1/checks/state/state.json").read_bytes()
    mbdsl.open(FIXTURES / "format_1/checks").save(tmp_path / "again")
    table = frame((tmp_path / "again/data/trials.csv").read_text(encoding="utf-8-sig"))
    assert "unused" not in table and "t8" not in set(table.study)
    assert "Defaults have changed" in (tmp_path / "again/spec.mbn").read_text(encoding="utf-8")


# Format 2, on models with every feature.


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The results, and their folder. Their spec and tables are gone."""
    home = tmp_path_factory.mktemp("analysts_home")
    sources = shutil.copytree(FIXTURES / "every_feature", home / "sources")
    results = mbdsl.run(sources / "review.mbn")
    results.save(home / "out")
    shutil.rmtree(sources)
    return results, home / "out"


def frames(results):
    """Every kind of table that the API gives, both reported ones and new questions."""
    yield from (results.comparison(), results.loo(), results.classes(), results.incremental())
    for fit in results.values():
        yield from (fit.parameters(), fit.deviance(), fit.priors(), *map(fit.check, fit.checks))
        if fit.record.plan.consistent:
            yield from (fit.contrasts(), fit.contrasts(scale="natural", new_study=True), fit.league())
            yield from (fit.ranks(), fit.rank_probabilities())
        if fit.record.predictions:
            yield from (fit.predictions(), fit.predictions(new_study=True), fit.absolute_effects())
        if fit.record.doses:
            yield from (fit.effective_doses(), fit.target_doses(2), fit.contrasts(["alfa@7", "bravo@12"]))
    yield results["covariates"].contrasts(at={"age": 45, "setting": "home"})
    for each in results.decisions.values():
        yield from (each.quantities(), each.net_benefit(), each.acceptability(), each.acceptability([5]))
        yield from (each.value_of_information(), each.draws())


def assert_same_answers(results, other):
    assert results_json(other.record) == results_json(results.record)
    for one, two in zip(frames(results), frames(other), strict=True):
        assert one.equals(two), one


@pytest.mark.slow
def test_a_round_trip_is_exact(saved, tmp_path, capsys):
    results, folder = saved
    opened = mbdsl.open(folder)
    assert_same_answers(results, opened)
    assert all(opened[name].draws["posterior"].equals(results[name].draws["posterior"]) for name in results)
    assert exhibits(opened.record, list(opened)) == exhibits(results.record, list(results))

    def without_files(text):
        """Only the run itself says in which folder its tables were."""
        return [part.partition("\nRoles")[2] or part for part in text.split("\nFile ")]

    assert without_files(printed(opened, capsys)) == without_files(printed(results, capsys))
    opened.save(tmp_path / "again")
    before, after = contents(folder), contents(tmp_path / "again")
    assert [name for name in {*before, *after} if before.get(name) != after.get(name)] == []


@pytest.mark.slow
def test_opening_and_reporting_compile_nothing(saved, tmp_path, monkeypatch):
    results, folder = saved
    folder = shutil.copytree(folder, tmp_path / "out")
    for name in ("data", "programs", "tables", "figures"):
        shutil.rmtree(folder / name)
    for module, name in (("syntax", "parse"), ("syntax", "load"), ("resolve", "resolve"), ("emit", "emit")):
        replace_everywhere(monkeypatch, f"mbdsl.{module}", name, forbidden)
    for made in ("data.table.Table", "ir.model.Model", "resolve.model.Resolver", "emit.program.Program"):
        monkeypatch.setattr(f"mbdsl.{made}.__init__", forbidden)
    opened = mbdsl.open(folder)
    assert_same_answers(results, opened)
    writing.refresh(opened.record, folder)
    assert {name.partition("/")[0] for name in changed_files(folder)} == {"data", "programs"}


@pytest.mark.slow
def test_no_change_of_formula_or_default_alters_what_was_reported(saved, monkeypatch, capsys):
    results, folder = saved

    def shown(each):
        return (
            results_json(each.record),
            list(tables(each.record)),
            each.record.findings,
            printed(each, capsys),
        )

    before = shown(mbdsl.open(folder))
    for name, family in families.FAMILIES.items():
        changed = dataclasses.replace(family, deviance=lambda inputs, fitted: np.ones_like(fitted))
        monkeypatch.setitem(families.FAMILIES, name, changed)
    for module, name, value in (
        ("diagnostics.ume", "MEANINGFUL", 0.01),
        ("plan.priors", "EFFECT_SD", 0.1),
        ("sampling.posterior", "MAX_RHAT", 1.00001),
        ("analysis.summaries", "summarise", forbidden),
        ("analysis.identification", "uninformed", forbidden),
        ("analysis.ranks", "ranks", forbidden),
        ("decision.economics", "incremental", forbidden),
        ("decision.economics", "choose_at", forbidden),
    ):
        replace_everywhere(monkeypatch, f"mbdsl.{module}", name, value)
    monkeypatch.setattr("mbdsl.analysis.deviance.OUTLYING", 0)
    assert shown(mbdsl.open(folder)) == before
    # The changes do reach a fit whose tables were not saved.
    fresh = dataclasses.replace(results["con"].record)
    assert fresh.goodness.dic != results["con"].goodness.dic
    assert not fresh.posterior.converged


@pytest.mark.slow
def test_the_draws_are_stored_once_and_arviz_opens_them(saved):
    results, folder = saved
    state = b"".join(array.tobytes() for array in np.load(folder / "state/arrays.npz").values())
    assert {path.name for path in (folder / "draws").iterdir()} >= {"con_.nc", "con_.ume.nc", "mixed.nc"}
    for name, fit in results.record.every_fit.items():
        assert struct.pack("<d", fit.posterior.draws[0, 0, -1]) not in state
        path = folder / "draws" / f"{name.replace('con', 'con_')}.nc"
        posterior = arviz.from_netcdf(path)["posterior"]
        expected = mbdsl.Fit(fit).draws["posterior"]
        assert set(posterior.data_vars) == set(expected.data_vars)
        assert all(posterior[variable].equals(expected[variable]) for variable in expected.data_vars)


@pytest.mark.slow
def test_the_saved_spec_gives_the_same_numbers(saved):
    def without_account_of_the_reading(value):
        if not isinstance(value, dict):
            return value
        kept = value.keys() - ({"data", "notes"} if "sampler" in value else set())
        return {key: without_account_of_the_reading(value[key]) for key in kept}

    results, folder = saved
    then, again = (
        without_account_of_the_reading(numbers(each)) for each in (results, mbdsl.run(folder / "spec.mbn"))
    )
    assert differences(then, again) == []


@pytest.mark.slow
@pytest.mark.parametrize("state", ["live", "opened"])
def test_results_can_be_pickled(saved, state):
    results = saved[0] if state == "live" else mbdsl.open(saved[1])
    fit, appraisal = results["con"], results.decisions["choice"]
    scores = fit.draws["log_likelihood"]["outcomes"].values
    assert fit.plot.forest().axes and appraisal.plot.plane().axes and fit.ume.draws
    assert_same_answers(results, pickle.loads(pickle.dumps(results)))
    assert pickle.loads(pickle.dumps(appraisal)).net_benefit().equals(appraisal.net_benefit())
    copy = pickle.loads(pickle.dumps(fit))
    assert copy.predictions(new_study=True).equals(fit.predictions(new_study=True))
    assert np.array_equal(copy.draws["log_likelihood"]["outcomes"], scores)
    assert copy.plot.forest().axes


def traces(content, home):
    """What some bytes give away. In text, a planted number may also be among the digits of another."""
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as packed:
            content = b"".join(map(packed.read, packed.namelist()))
    texts = (*PLANTED_TEXTS, home.name, str(ROOT), sys.prefix)
    found = [text for text in texts for code in ("utf-8", "utf-32-le") if text.encode(code) in content]
    for number in PLANTED_NUMBERS:
        binary = [struct.pack(code, number) for code in ("<q", "<d", ">d")]
        as_text = re.search(rb"(?<![\w.])(%d|%b)\b" % (number, f"{number:,}".encode()), content)
        if as_text or any(form in content for form in binary):
            found.append(number)
    return found


@pytest.mark.slow
def test_nothing_saved_holds_what_was_left_out_or_a_path(saved):
    results, folder = saved
    source = (FIXTURES / "every_feature/trials.csv").read_bytes()
    assert set(traces(source, folder.parent)) == {*PLANTED_TEXTS, *PLANTED_NUMBERS}
    assert results["con"].draws and results["con"].contrasts(new_study=True) is not None
    files = contents(folder) | {"pickle": pickle.dumps(results)}
    assert {name: found for name, content in files.items() if (found := traces(content, folder.parent))} == {}
    assert reported(folder)["models"]["con"]["data"]["left_out"] == ["t8"]
    assert "1 study left out of con" in files["report.html"].decode()


@pytest.mark.slow
def test_a_simulation_can_be_pickled_and_gives_nothing_away(tmp_path):
    (home := tmp_path / "analysts_home").mkdir()
    shutil.copy(FIXTURES / "every_feature/trials.csv", home)
    text = 'data "trials.csv"\nwhere status == "published"\nlikelihood binomial\neffects fixed\nlink cloglog'
    (home / "m.mbn").write_text(text)
    simulation = mbdsl.simulate(home / "m.mbn", datasets=2, ess=100)
    table, content = simulation.performance(), pickle.dumps(simulation)
    assert pickle.loads(content).performance().equals(table)
    assert traces(content, home) == []


@pytest.mark.slow
def test_many_studies_left_out_are_all_named_and_files_of_one_name_give_no_path(tmp_path):
    names = [f"Hidden{number:03}" for number in range(60)]
    rows = [f"{name},{treatment},9,50,0" for name in names for treatment in "AB"]
    for part, lines in (("a", ["1,A,9,50,1", "1,B,15,50,1", *rows]), ("b", ["2,A,9,50,1", "2,B,15,50,1"])):
        (home := tmp_path / "analysts_home" / part).mkdir(parents=True)
        (home / "t.csv").write_text("\n".join(["study,treatment,events,n,keep", *lines]))
    # Under this link, a note names each file that gives no followup.
    text = 'data "a/t.csv"\ndata "b/t.csv"\nwhere keep == 1\nlikelihood binomial\nlink cloglog\neffects fixed'
    (home.parent / "m.mbn").write_text(text)
    mbdsl.run(home.parent / "m.mbn", ess=100).save(folder := tmp_path / "out")
    data, files = reported(folder)["models"]["main"]["data"], contents(folder)
    assert (data["left_out"], list(data["roles"])) == (names, ["a/t.csv", "b/t.csv"])
    assert [name for name in names if name.encode() not in files["report.html"]] == []
    assert [name for name, content in files.items() if traces(content, home.parent)] == []


# The schema, and a folder that stands for those that users hold.


def test_the_schema_lists_every_field_of_every_class(monkeypatch):
    listed, record = [], codecs.record

    def noting(make, /, **fields):
        listed.append((make, set(fields)))
        return record(make, **fields)

    def fields_of(kind):
        return set(getattr(kind, "_fields", None) or (field.name for field in dataclasses.fields(kind)))

    def tables_of(kind):
        return {name for name, value in vars(kind).items() if isinstance(value, cached_property)}

    monkeypatch.setattr(codecs, "record", noting)
    runpy.run_path(schema.__file__)
    runpy.run_path(decision_schema.__file__)
    classes = {make: fields for make, fields in listed if make is not dict}
    assert len(classes) > 30
    assert "patients" not in classes[Survival]  # They are confidential.
    classes[Survival] |= {"patients", "breaks"}  # The breaks serve only to sum over them.
    assert "units" not in classes[Block] and "rows" not in classes[Adjustment]  # So are these.
    classes[Block].add("units")
    classes[Adjustment].add("rows")
    assert classes == {make: fields_of(make) for make in classes}
    # What is taken off is saved elsewhere, or is never reported.
    assert [fields for make, fields in listed if make is dict] == [
        fields_of(Posterior) - {"draws", "arms", "tuning", "failed"},
        tables_of(Fitted) - {"draws", "estimates", "pairs", "views", "unidentified", "_in_populations"},
        tables_of(Run),
        tables_of(Appraised) - {"outcomes", "icer_error", "closest_call"},
    ]


@pytest.fixture
def small(tmp_path):
    return shutil.copytree(FORMAT_2, tmp_path / "results")


def test_format_2_keeps_every_number_and_verdict():
    opened = mbdsl.open(FORMAT_2)
    assert differences(reported(FORMAT_2), numbers(opened)) == []
    # Its plan still means what it did: the same tables come from the draws.
    for fit in opened.record.every_fit.values():
        fresh = dataclasses.replace(fit)
        assert fresh.goodness == pytest.approx(fit.goodness)
        for table in ("contrasts", "new_study", "predictions"):
            medians = [[row["median"] for row in getattr(each, table)] for each in (fresh, fit)]
            assert medians[0] == pytest.approx(medians[1])


@pytest.mark.parametrize("saved_in", [FORMAT_2, FIXTURES / "format_1/fixed"], ids=["format 2", "format 1"])
def test_a_folder_that_git_gave_other_line_ends_opens(saved_in, tmp_path):
    folder = shutil.copytree(saved_in, tmp_path / "results")
    for name, content in contents(folder).items():
        if b"\0" not in content:
            (folder / name).write_bytes(content.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    assert b"\r\n" in (folder / "spec.mbn").read_bytes()
    assert changed_files(folder) == changed_files(saved_in)
    assert numbers(mbdsl.open(folder)) == numbers(mbdsl.open(saved_in))


@pytest.mark.slow
def test_every_changed_or_missing_file_is_named(saved, tmp_path):
    folder = shutil.copytree(saved[1], tmp_path / "results")
    assert changed_files(folder) == []
    names = sorted(contents(folder).keys() - {"manifest.json"})
    for name in names[::2]:
        (folder / name).unlink()
    for name in names[1::2]:
        (folder / name).write_bytes((folder / name).read_bytes() + b" ")
    done = command("report", "results", cwd=tmp_path)
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (2, "", False)
    assert {line for line in done.stderr.splitlines() if "warning" in line} == {
        *(f"results: warning: {name} is missing" for name in names[::2]),
        *(f"results: warning: {name} has changed since these results were saved" for name in names[1::2]),
    }


@pytest.mark.parametrize("name", ["state/state.json", "state/arrays.npz", "draws/main.nc", "spec.mbn"])
def test_a_file_that_opening_needs_is_named_if_it_is_cut_short_or_missing(small, name):
    (small / name).write_bytes((small / name).read_bytes()[:50])
    assert f"{name} is not as it was saved" in problems(lambda: mbdsl.open(small))
    (small / name).unlink()
    assert f"{name} is missing" in problems(lambda: mbdsl.open(small))


@pytest.mark.parametrize("content", [b"", b"[]", b'{"mbdsl_format": 2}', b"\xff{"])
def test_a_damaged_manifest_is_a_clear_error(small, content):
    (small / "manifest.json").write_bytes(content)
    assert "no sound manifest.json" in problems(lambda: mbdsl.open(small))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("state/state.json", lambda content: content[:500]),
        ("state/state.json", lambda content: b"[]"),
        ("state/state.json", lambda content: content.replace(b'"goodness"', b'"fit"')),
        ("state/state.json", lambda content: content.replace(b'"seed": 1', b'"seed": "one"')),
        ("state/arrays.npz", lambda content: content[:500]),
        ("state/arrays.npz", lambda content: b""),
        ("draws/main.nc", lambda content: content[:500]),
    ],
)
def test_damage_that_the_manifest_agrees_with_is_a_clear_error(small, name, damage):
    (small / name).write_bytes(content := damage((small / name).read_bytes()))
    manifest = json.loads((small / "manifest.json").read_bytes())
    manifest["files"][name] = checksum(content)
    (small / "manifest.json").write_text(json.dumps(manifest))
    assert "these results are damaged" in problems(lambda: mbdsl.open(small))


# The draws.


@pytest.fixture(scope="module")
def normal():
    """A fit to normal data, with its table."""
    rng = np.random.default_rng(1)
    arms = [(study, t) for study, design in enumerate(["AB", "AC", "BC", "ABC"] * 3) for t in design]
    rows = [f"s{study},{t},{rng.normal('ABC'.index(t) / 2, 0.4):.2f},0.3" for study, t in arms]
    table = frame("\n".join(["study,treatment,mean,se", *rows]))
    text = spec("likelihood normal\nreference A\nprior mu ~ normal(1, 3)")
    return mbdsl.run(text, table, ess=400)["main"], table


@pytest.mark.slow
def test_the_log_likelihood_of_a_study_has_its_closed_form(normal):
    fit, table = normal
    assert isinstance(fit.draws, xr.DataTree)
    scores, posterior = fit.draws["log_likelihood"]["outcomes"], fit.draws["posterior"]
    assert scores.dims == ("chain", "draw", "study")
    assert set(scores.study.values) == set(table.study)
    for place in ({"chain": 0, "draw": 0}, {"chain": 3, "draw": -1}):
        d = {"A": 0} | posterior["d"][place].to_series().to_dict()
        tau = float(posterior["tau"][place])
        for study, arms in table.groupby("study"):
            effects = np.array([d[t] for t in arms.treatment])
            covariance = 3.0**2 + np.diag(arms.se**2)
            covariance[1:, 1:] += tau**2 * (1 + np.eye(len(arms) - 1)) / 2
            exact = stats.multivariate_normal.logpdf(arms["mean"], 1 + effects - effects[0], covariance)
            assert float(scores[place].sel(study=study)) == pytest.approx(exact, abs=1e-3)


@pytest.mark.slow
def test_the_log_likelihood_is_worked_out_only_when_it_is_read(normal, monkeypatch):
    monkeypatch.setattr(StudyScores, "values", property(forbidden))
    tree = mbdsl.Fit(normal[0].record).draws
    assert "log_likelihood" in repr(tree) and tree["posterior"]["tau"].mean() > 0
    with pytest.raises(AssertionError, match="must not need"):
        tree["log_likelihood"].load()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_summarises_and_cross_validates_the_draws(normal):
    fit = normal[0]
    # Before version 1, ArviZ has a container of its own.
    draws = arviz.from_datatree(fit.draws) if arviz.__version__.startswith("0.") else fit.draws
    means = arviz.summary(draws, var_names=["d", "tau"], round_to=6)["mean"]
    assert means.to_dict() == pytest.approx(fit.parameters()["mean"].to_dict(), abs=1e-5)
    loo, scores = arviz.loo(draws, pointwise=True), fit.draws["log_likelihood"]["outcomes"]
    by_study = loo.loo_i if arviz.__version__.startswith("0.") else loo.elpd_i
    assert by_study.values == pytest.approx(-np.log(np.exp(-scores).mean(["chain", "draw"])).values, abs=0.3)
