"""The copies of the tables that go into saved results hold what was used, and nothing else."""

import pytest
from conftest import DOSES, frame, spec
from hypothesis import given
from hypothesis import strategies as st
from reading import content, copied, model_of

import mbdsl
from mbdsl.data import as_used, read_network

EMBARGOED = """Our extraction sheet
study,treatment,events,n,status,contact
1,A,10,100,published,ann@example.org
1,B,20,100,published,ann@example.org
2,A,11,100,embargoed,SECRET
2,B,47,100,embargoed,SECRET
"""
NORMAL = "likelihood normal"


def test_only_the_rows_and_columns_that_were_used(tmp_path):
    model = model_of(tmp_path, EMBARGOED, 'where status == "published"')
    trimmed, text = copied(model, tmp_path)
    assert text == "study,treatment,events,n\n1,A,10,100\n1,B,20,100\n"
    assert trimmed.where == ()
    network = read_network(model)
    assert network.studies_left_out == ("2",)
    assert network.notes == ("Left out by 'where', 1 study: 2.",)


# fmt: off
CASES = {
    "wide": ("t1,r1,n1,t2,r2,n2,t3,r3,n3,t4,r4,n4,t5,r5,n5\nA,1,9,B,2,9,B,3,9,D,4,9,SECRET,777,999\n", "wide", "{ treatment = t }", "where n < 99"),
    "expressions": ("id;trt;done;lost;ok;age\n1;A;9;1;1;1,234\n1;B;9;2;2;1,234\n2;A;9;1;3;2\n2;B;9;1;4;2\n3;A;777;1;1;0,5\n", "", "{ study = id, events = ok, n = done + lost }", "where done < 99\nregress age"),
    "se or sd": ("study,treatment,y,se,sd,n\n1,A,1.234,0.5,777,9\n1,B,2,,1.5,9\n", "", "", NORMAL),
    "ordinal": ("study,treatment,n,a,b,c\n1,A,20,9,,2\n1,B,20,12,,5\n2,A,999,777,777,1\n", "", "{ at_least = [a, b, c + 0] }", "likelihood ordinal\nwhere n < 99"),
    "anchor with se": ("study,treatment,diff,se,n\n1,SECRET,,0.1,777\n1,B,1,0.3,9\n1,C,2,0.2,9\n1,D,2,0.4,9\n", "", "", f"{NORMAL}\nwhere n < 99"),
    "anchor with n": ("study,agent,dose,diff,se,n\n1,SECRET,777,,,99\n1,B,1,1,0.3,9\n1,C,1,2,0.2,19\n1,D,1,2,0.4,29\n", "", "", f"{NORMAL}\nwhere n < 99"),
    "pairs": ("study,treat1,treat2,hr,lower,upper,n1,n2\n1,A,B,2,1,4,9,8\n1,A,SECRET,2,1,4,9,777\n2,B,C,2,1,4,9,9\n", "", "", f"{NORMAL}\nlink log\nwhere n < 99"),
    "placebo's name": ("study,agent,dose,r,n\n1,SECRET,0,1,9\n1,SECRET,777,1,999\n1,B,1,2,9\n", "", "", "where n < 99"),
    "classes": ("study,treatment,class,r,n\n1,P,,1,9\n1,A,x,2,9\n1,B,x,3,9\n1,C,SECRET,1,777\n", "", "", "where n < 99\nreference P\ncommon d within class"),
    "follow-up": ("study,treatment,r,n,weeks\n1,A,1,9,2\n1,B,2,9,3\n", "", "{ followup = weeks / 52 }", "link cloglog"),
}
# fmt: on


@pytest.mark.parametrize(("table", "layout", "block", "lines"), CASES.values(), ids=CASES)
def test_the_copy_gives_the_same_network_and_no_secret(tmp_path, table, layout, block, lines):
    model = model_of(tmp_path, table, lines, layout=layout, block=block)
    trimmed, text = copied(model, tmp_path)
    assert content(read_network(trimmed)) == content(read_network(model))
    assert "SECRET" not in text
    assert "777" not in text + " ".join(read_network(model).notes).replace("SECRET@777", "")
    assert mbdsl.compile(mbdsl.parse(mbdsl.Spec(models=[trimmed]).to_mbn()))


@pytest.mark.parametrize(
    "lines",
    [
        "prior d ~ normal(0, 1) for b@5\nfix d = 0 for b@10\ndiagnose nodesplit(b@10 vs placebo)",
        "dose emax\ncommon_dose { a: 1, b: 10 }\ncommon ed50\npredict at 3 for b\nprior emax ~ normal(0, 1) for b",
        "dose linear\ndose emax for b\nfix ed50 = 5\nexchangeable emax",
    ],
)
def test_statements_about_what_was_left_out_go_too(tmp_path, lines):
    model = model_of(tmp_path, DOSES, 'where agent != "b"', lines)
    assert mbdsl.compile(model)
    trimmed, _ = copied(model, tmp_path)
    assert content(read_network(trimmed)) == content(read_network(model))
    assert mbdsl.compile(trimmed)
    assert trimmed.checks == model.checks


def test_a_lumped_reference_may_name_a_dose_that_was_left_out(tmp_path):
    model = model_of(tmp_path, DOSES, "dose lumped\nreference b@20\nwhere dose != 20")
    assert content(read_network(copied(model, tmp_path)[0])) == content(read_network(model))


def test_a_table_that_gave_no_row_has_no_copy(tmp_path):
    (other := tmp_path / "other.csv").write_text("study,treatment,events,n,status\n9,A,1,9,no\n9,B,1,9,no\n")
    model = model_of(tmp_path, EMBARGOED, f'data "{other}"', 'where status == "published"')
    trimmed, tables = as_used(model, read_network(model))
    assert [data.path for data in trimmed.data] == [table.file for table in tables] == [model.data[0].path]


@given(st.integers(0, 130), st.sampled_from(["", "dose lumped", "dose emax", "regress dose"]))
def test_any_selection_from_a_dataframe(least, line):
    model = spec(f'where n >= {least} or study == "s5"', line)["main"]
    network = read_network(model, frame(DOSES))
    trimmed, [table] = as_used(model, network)
    text = "\n".join(map(",".join, [table.header, *zip(*table.columns, strict=True)]))
    assert content(read_network(trimmed, frame(text))) == content(network)
    assert len(table.rows) == len(network.study)
    assert {*network.studies, *network.studies_left_out} == {"s1", "s2", "s3", "s4", "s5"}
