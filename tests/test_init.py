import pytest
from conftest import DOSES, command

import mbdsl
from mbdsl.starter import starter_spec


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
    assert {name: getattr(programs["main"].lowered.model, name) for name in expected} == expected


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
