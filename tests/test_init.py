import re

import pytest
from conftest import DOSES, command
from reading import size
from tool_files import COCHRANE, DOSRESMETA, REVMAN_5

import mbdsl
from mbdsl.data import read_network
from mbdsl.starter import starter_spec
from mbdsl.syntax.layout import formatted


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (DOSES, {"likelihood": "binomial", "dose": "split"}),
        ("study,agent,dose,r,n\n1,placebo,0,1,9\n1,A,1,2,9\n2,B,1,3,9\n2,B,2,4,9\n", {"dose": "linear"}),
        ("studyn,trtn,trtc,r,n,E\n1,1,A,1,9,20\n1,2,B,2,9,20\n", {"likelihood": "poisson"}),
        ("Study ID;Intervention;Mean change;SD;Patients\n1;A;0,5;2;9\n1;B;1,5;2;9\n", {"link": "identity"}),
        ("study,treatment,versus,hr,lower,upper\n1,A,B,2,1,4\n", {"likelihood": "normal", "link": "log"}),
        ("study,treatment,versus,OR,lower,upper\n1,A,B,2,1,4\n", {"link": "logit"}),
        ("study,id,treatment,stroke,total\nX,1,A,2,40\nX,1,B,5,41\n", {"likelihood": "binomial"}),
        ("study,treatment,y,se\n1,A,,\n1,B,0.3,0.1\n", {"likelihood": "normal"}),
        ("study,treatment,n,ACR20,ACR50\n1,A,20,9,2\n1,B,20,15,9\n", {"likelihood": "ordinal"}),
        ("study,agent1,dose1,r1,n1,agent2,dose2,r2,n2\nX,p,0,1,9,B,5,2,9\n", {"dose": "split"}),
        ("t1,r1,n1,t2,r2,n2\nA,1,9,B,2,9\n", {"likelihood": "binomial"}),
    ],
)
def test_the_spec_suits_the_table_and_compiles_from_another_folder(tmp_path, table, expected):
    (data := tmp_path / "my trials.csv").write_text(table)
    (spec := tmp_path / "specs" / "m.mbn").parent.mkdir()
    text = starter_spec(mbdsl.Data(path=data), spec)
    spec.write_text(
        text.replace("# reference", "reference").replace("# diagnose", "diagnose").replace("# prior", "prior")
    )
    programs = mbdsl.compile(spec)
    assert [name for name in programs if name != "main.split"] == ["main", "main.ume"]
    assert {name: getattr(mbdsl.load(spec)["main"], name) for name in expected} == expected


def models_for(folder, table):
    (data := folder / "t.csv").write_text(table)
    text = starter_spec(mbdsl.Data(path=data), folder / "t.mbn")
    return {model.name: model for model in mbdsl.parse(text, str(folder / "t.mbn")).models}, text


ARMS = "1,A,4,40\n1,B,9,41\n2,A,{0},60\n2,B,{0},58\n"
PAIR = "Ash,{},A,10,100,B,20,100\nAsh,{},A,{},C,30,100\n"


@pytest.mark.parametrize(
    ("table", "link", "expected"),
    [
        ("study,treatment,r,n,followup\nAsh,A,10,100,1\nAsh,B,19,100,2\n", "cloglog", (1, 2, 200)),
        ("study,treatment,r,n,Follow-up (years)\nAsh,A,10,100,1\nAsh,B,19,100,2\n", "cloglog", (1, 2, 200)),
        ("time[] t[,1] r[,1] n[,1] t[,2] r[,2] n[,2]\n5.8 1 4 40 2 9 41\n", "cloglog", (1, 2, 81)),
        ("t[,1] r[,1] E[,1] t[,2] r[,2] E[,2] na[]\n1 4 40.5 2 9 41 2\n", "log", (1, 2, None)),
        ("t[,1] t[,2] t[,3] y[,2] y[,3] se[,2] se[,3] na[] V[]\n1 2 3 -0.9 -0.5 0.5 0.45 3 0.1\n", "identity", (1, 3, None)),
        ("s[] t[] r[] n[] b[]\n1 1 4 40 1\n1 2 9 41 1\nEND\n", "logit", (1, 2, 81)),
        ("studlab,treat1,treat2,TE,seTE,event1,time1,event2,time2\nX,A,B,-0.8,0.6,4,40.5,9,41\n", "log", (1, 2, None)),
        ("id,t1,t2,effect,se,rob\n1,A,B,0.5,0.2,1\n", "identity", (1, 2, None)),
        ("study,treatment,comparator,lnRR,selnRR\n1,A,B,0.5,0.2\n", "log", (1, 2, None)),
        ("study,treat1,treat2,yi,vi\n1,A,B,0.5,0.04\n", "identity", (1, 2, None)),
        ("study,treatment,y,se,n,diff,se_diff\n1,A,1,0.3,9,,0.3\n1,B,2,0.4,9,1,0.5\n", "identity", (1, 2, 18)),
        (DOSRESMETA, "log", (3, 8, None)),
        ("study,treatment,events,n\n" + ARMS.format(""), "logit", (1, 2, 81)),
        ("study,treatment,events,n\n" + ARMS.format("NR") + "3,A,,9\n3,B,,9\n", "logit", (1, 2, 81)),
        ("study,treatment,diff,se\n1,A,,\n1,B,1,0.2\n2,A,,\n2,B,,\n", "identity", (1, 2, None)),
        ("study,treatment,dose,r,n\n1,P,0,1,9\n1,A,1,2,9\n1,A,2,3,9\n1,A,4,4,9\n", "logit", (1, 4, 36)),
        ("study,arm,treatment,r,n\n1,1,P,1,9\n1,2,A,2,9\n1,3,A,3,9\n1,4,A,4,9\n", "logit", (1, 4, 36)),
        # Two trials may have one name, and an id may only number the rows.
        ("study,id,t,r,n\nAsh,1,A,1,9\nAsh,1,B,2,9\nAsh,2,C,3,9\nAsh,2,A,4,9\n", "logit", (2, 4, 36)),
        ("id,author,t,r,n\n1,Ash,A,1,9\n2,Ash,B,2,9\n3,Box,C,3,9\n4,Box,A,4,9\n", "logit", (2, 4, 36)),
        ("study,id,t1,r1,n1,t2,r2,n2\n" + PAIR.format(1, 2, "10,100"), "logit", (1, 3, 300)),
        ("study,id,t1,r1,n1,t2,r2,n2\n" + PAIR.format(1, 2, "7,70"), "logit", (2, 4, 370)),
    ],
)  # fmt: skip
def test_the_link_and_the_studies_are_those_that_the_columns_call_for(tmp_path, table, link, expected):
    [model] = models_for(tmp_path, table)[0].values()
    network = read_network(model)
    assert (model.link_name, size(network)) == (link, expected)
    header = table.partition("\n")[0]
    for shown in next(iter(network.roles.values())).values():
        assert re.search(r"\w+", shown.removeprefix("sqrt"))[0] in header or shown == '"exposure"'


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("studlab,treat1,treat2,TE1,seTE1,TE2,seTE2\nAsh,B,A,0.5,0.2,-0.1,0.4\nBox,C,A,0.7,0.25,NA,NA\n", {"TE1": ("identity", 2), "TE2": ("identity", 1)}),
        ("study,treatment,events_death,events_stroke,n\n1,A,1,,9\n1,B,2,,9\n2,A,1,3,9\n2,B,2,4,9\n", {"death": ("logit", 2), "stroke": ("logit", 1)}),
        ("study,treatment,deaths,strokes,male,n\n1,A,1,3,5,9\n1,B,2,4,6,9\n", {"deaths": ("logit", 1), "strokes": ("logit", 1)}),
        ("study,treatment,n,pain_mean,pain_sd,age_mean,age_sd,r_cure\n1,A,9,1,2,50,5,3\n1,B,9,2,2,51,5,4\n", {"cure": ("logit", 1), "pain": ("identity", 1)}),
        ("study,outcome,treatment,r,n\n1,Death,A,1,9\n1,Death,B,2,9\n1,2 falls,A,3,9\n1,2 falls,B,4,9\n", {"Death": ("logit", 1), "outcome_2_falls": ("logit", 1)}),
        ("study,week,treatment,r,n\n1,4,A,1,9\n1,4,B,2,9\n1,12,A,3,9\n1,12,B,4,9\n", {"week_4": ("logit", 1), "week_12": ("logit", 1)}),
        ("study,t1,t2,n1,n2,resp1,resp2,remi1,remi2\n1,A,B,9,9,4,5,1,2\n", {"resp": ("logit", 1), "remi": ("logit", 1)}),
        (COCHRANE, {"Death": ("logit", 2), "Pain_score": ("identity", 1), "Time_to_relapse": ("log", 1)}),
        (REVMAN_5, {"Death": ("logit", 2), "Pain_score": ("identity", 1)}),
    ],
)  # fmt: skip
def test_each_outcome_has_a_model(tmp_path, table, expected):
    models, text = models_for(tmp_path, table)
    assert {name: (m.link_name, len(read_network(m).studies)) for name, m in models.items()} == expected
    assert formatted(text) == text
    for column in re.findall(r"(?m)^ +\w+ += `?([\w ]+?)`? +#", text):
        assert column in table.partition("\n")[0]


def test_an_outcome_that_cannot_be_read_is_named_in_a_comment(tmp_path):
    models, text = models_for(tmp_path, COCHRANE.replace(",4,40,", ",44,40,"))
    assert list(models) == ["Pain_score", "Time_to_relapse"]
    assert "# No model could be written for Death:" in text
    assert "44 events in 40 patients" in text


def test_a_file_on_another_drive_is_named_in_full(tmp_path, monkeypatch):
    def as_on_windows(path, start):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    monkeypatch.setattr("os.path.relpath", as_on_windows)
    [model] = models_for(tmp_path, DOSES)[0].values()
    assert model.data[0].path == (tmp_path / "t.csv").resolve().as_posix()


def test_the_spec_runs_and_is_never_overwritten(tmp_path):
    (tmp_path / "t.csv").write_text(DOSES)
    assert command("init", "t.csv", cwd=tmp_path).stdout == "t.mbn\n"
    assert command("run", "t.mbn", cwd=tmp_path).returncode == 0
    (tmp_path / "t.mbn").write_text("mine")
    assert command("init", "t.csv", cwd=tmp_path).returncode == 2
    assert (tmp_path / "t.mbn").read_text() == "mine"


@pytest.mark.parametrize(
    ("table", "message"),
    [("a,b\n1,2\n", "no kind of outcome"), (DOSES.replace("10,100", "x,100"), "t.csv:2: error")],
)
def test_nothing_is_written_that_would_not_run(tmp_path, table, message):
    (tmp_path / "t.csv").write_text(table)
    done = command("init", "t.csv", cwd=tmp_path)
    assert (done.returncode, message in done.stderr, (tmp_path / "t.mbn").exists()) == (2, True, False)
