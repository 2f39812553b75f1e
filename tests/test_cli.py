import json
import os
import pty
import runpy
import signal
import subprocess
import sys
import tomllib

import pytest
from conftest import DOSES, ROOT, SHARED, command, needs_shared

import mbdsl
from mbdsl.emit import emit

SMOKING = ROOT / "examples/smoking/smoking.mbn"
HEAD = 'data "t.csv"\nlikelihood binomial\neffects random\n'


def written(folder, statements, table=DOSES):
    (folder / "t.csv").write_text(table, encoding="utf-8")
    (folder / "m.mbn").write_text(HEAD + statements, encoding="utf-8")
    return folder / "m.mbn"


@pytest.mark.parametrize(
    ("verb", "statements", "status"),
    [
        ("--help", "", 0),
        ("run", "dose emx", 2),
        ("run", "reference x", 2),
        ("check", "", 0),
        ("compile", "", 0),
    ],
)
def test_only_sampling_imports_jax(tmp_path, verb, statements, status):
    done = command(verb, written(tmp_path, statements), PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == status
    assert "typer" in done.stderr
    assert "jaxlib" not in done.stderr
    assert (done.stdout == "") == (status == 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "nowhere.mbn"], "cannot read this spec"),
        (["run", SMOKING, "--model", "randon"], "did you mean 'random'?"),
        (["run", SMOKING, "--ess", "5"], "--ess"),
        (["check", SMOKING.with_suffix(".csv")], "this is a data file"),
        (["example", "smokin"], "did you mean 'smoking'?"),
    ],
)
def test_a_wrong_command_gets_a_message_and_status_2(arguments, message):
    done = command(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_check_describes_the_network():
    words = " ".join(command("check", SMOKING).stdout.split())
    assert "24 studies, 50 arms, 16,740 patients, 4 treatments, 6 direct comparisons" in words
    assert "Reference No contact" in words


def test_check_reports_the_spec_the_data_and_the_network_in_one_pass(tmp_path):
    table = "study,treatment,events,n\n1,A,5,4\n1,B,1,9\n2,C,1,9\n2,D,x,9\n3,A,1,9\n"
    done = command("check", written(tmp_path, "prior tau = uniform(0, 4)\ndiagnose umee", table))
    assert done.returncode == 2
    for expected in (
        "m.mbn:4:11",
        "m.mbn:5:10",
        "t.csv:2:",
        "t.csv:5:",
        "t.csv:6:",
        "{A and B} and {C and D}",
    ):
        assert expected in done.stderr
    assert done.stderr.count("error:") == 6


@pytest.mark.slow
def test_several_models_print_the_two_tables_and_labels_stay_text(tmp_path):
    table = DOSES.replace(",a,", ",[red]\x1b<b>,")
    models = "dose emax\ncommon_dose 1\nexchangeable ed50\nmodel a {}\nmodel b { prior tau ~ halfnormal(2) }"
    done = command("run", written(tmp_path, models, table))
    assert done.returncode == 0
    for expected in (
        "Model fit (13 data points)",
        "ΔDIC",
        "Class means and SDs",
        "[default]",
        r"[red]\x1b<b>@4",
    ):
        assert expected in done.stdout
    assert "\x1b" not in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 80


@pytest.mark.slow
def test_a_fit_that_fails_says_why_and_exits_with_3(tmp_path):
    priors = "dose emax\nprior emax ~ normal(0, 1e6)\nprior ed50 ~ lognormal(0, 300)"
    done = command("run", written(tmp_path, priors), "--json")
    assert done.returncode == 3
    sampler = json.loads(done.stdout)["models"]["main"]["sampler"]
    assert (sampler["converged"], sampler["retried"]) == (False, True)
    message = " ".join(done.stderr.split())
    for expected in ("NOT TRUSTWORTHY", sampler["failure"]["parameters"][0], "likely cause", "exchangeable"):
        assert expected in message


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dose", "stage"), [("emax", b"compiling"), ("emax", b"sampling"), ("lumped", b"sampling")]
)
def test_progress_shows_on_a_terminal_and_ctrl_c_stops_the_run(tmp_path, dose, stage):
    def listen():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's background jobs ignore it.

    ours, theirs = pty.openpty()
    arguments = [sys.executable, "-m", "mbdsl", "run", written(tmp_path, f"dose {dose}"), "--ess", "100000"]
    environment = os.environ | {"MBDSL_CACHE_DIR": str(tmp_path), "TERM": "xterm"}
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=theirs, env=environment, preexec_fn=listen
    ) as process:
        os.close(theirs)
        shown = b""
        while stage not in shown:
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == (b"", 130)
    os.close(ours)


@pytest.mark.slow
def test_the_printed_program_is_the_one_that_runs_and_needs_no_mbdsl(tmp_path):
    found = mbdsl.run(SMOKING, models=["fixed"])["fixed"]
    source = emit(found.record.plan).source
    assert command("compile", SMOKING, "--model", "fixed").stdout == source
    assert command("compile", SMOKING, "--model", "fixed", "--out", tmp_path).returncode == 0
    assert (tmp_path / "fixed_program.py").read_text(encoding="utf-8") == source

    launch = (
        "import runpy, sys; sys.modules['mbdsl'] = None; runpy.run_path('fixed_program.py', {}, '__main__')"
    )
    alone = subprocess.run(
        [sys.executable, "-c", launch], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    medians = {
        row[-1]: float(row[0]) for row in (line.split("\t") for line in alone.stdout.splitlines()[1:-1])
    }
    assert medians == pytest.approx(found.parameters()["median"].to_dict(), abs=0.025)


@pytest.mark.slow
def test_examples_are_listed_and_copied_but_never_over_an_edit(tmp_path):
    listed = [line.split()[0] for line in command("example").stdout.splitlines() if line[0] != " "]
    assert listed == [
        "copd",
        "depression",
        "diabetes",
        "eczema",
        "lung",
        "migraine",
        "neuropathy",
        "ovarian",
        "quitting",
        "smoking",
        "therapies",
        "triptans",
    ]
    assert [command("example", "migraine", tmp_path).returncode for _ in range(2)] == [0, 0]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["migraine.csv", "migraine.mbn"]
    assert len([name for name in mbdsl.compile(tmp_path / "migraine.mbn") if "." not in name]) == 9
    (tmp_path / "migraine.mbn").write_text("edited")
    assert command("example", "migraine", tmp_path).returncode == 2
    assert (tmp_path / "migraine.mbn").read_text() == "edited"


@pytest.mark.slow
def test_the_migraine_data_are_their_simulation_and_the_fit_recovers_its_values():
    simulation = runpy.run_path(str(ROOT / "examples/migraine/simulate.py"))
    assert simulation["simulate"]() == (ROOT / "examples/migraine/migraine.csv").read_text()
    model = mbdsl.load(ROOT / "examples/migraine/migraine.mbn")["both_exchangeable"]
    results = mbdsl.run(model.replace(diagnose=()))
    classes, tau = results.classes().loc["both_exchangeable"], results[model.name].parameters().loc["tau"]
    assert tau["lower"] < simulation["TAU"] < tau["upper"]
    for key, name in (
        (("emax", "sd"), "EMAX_SD"),
        (("ed50", "mean"), "ED50"),
        (("ed50", "sd_factor"), "ED50_FACTOR"),
    ):
        assert classes.lower[key] < simulation[name] < classes.upper[key]


def test_the_triptans_example_has_the_same_analyses_as_migraine():
    real, simulated = (mbdsl.load(ROOT / f"examples/{name}/{name}.mbn") for name in ("triptans", "migraine"))
    for_the_decision = {"better": None, "reference": None, "baseline": None}
    assert [m.replace(data=(), common_dose=1, **for_the_decision) for m in simulated.models] == [
        m.replace(data=(), **for_the_decision) for m in real.models
    ]


@pytest.mark.slow
@needs_shared
@pytest.mark.parametrize(
    "case",
    [
        "triptans",
        "triptans_published_ume",
        "blocker",
        "blocker_probit",
        "dietary_fat",
        "diabetes",
        "parkinsons",
        "psoriasis_ordinal",
        "osteopain_links",
        "triptans_predictions",
        "alogliptin",
        "ssri",
        "gout",
        "osteopain_classes",
        "social_anxiety",
        "bcg_vaccine",
        "ovarian",
        "smoking",
        "thrombolytics",
        "alogliptin_nodesplit",
        "splits",
        "blocker_measures",
        "hiv_markov",
        "osteopain_time",
        "alogliptin_dose_time",
        "depression_components",
        "factorial_doses",
        "myeloma",
        "myeloma_decision",
    ],
)
def test_reference_case(case):
    checker = [sys.executable, SHARED / "check_cases.py", case, "--command", f"{sys.executable} -m mbdsl"]
    done = subprocess.run(checker, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_every_example_goes_into_the_wheel():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    included = project["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    for path in ROOT.glob("examples/*/*.mbn"):
        assert {f"examples/{path.stem}", f"examples/{path.stem}/{path.name}"} & included.keys(), path.name
