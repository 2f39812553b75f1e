import numpy as np
import pandas as pd
import pytest
from conftest import DOSES, arms, frame, problems, spec
from hypothesis import given
from hypothesis import strategies as st

import mbdsl
from mbdsl.data import read_network

HEADER = "study,treatment,events,n\n"
PAIRS = HEADER + "1,A,10,100\n1,B,20,101\n2,A,5,50\n2,C,9,52\n"


def labels(network):
    return [treatment.label for treatment in network.treatments]


def test_order_is_reference_then_name_then_dose(read):
    assert labels(read(DOSES)) == ["placebo", "a@1", "a@2", "a@4", "b@5", "b@10", "b@20"]
    assert labels(read(DOSES, "reference b@10"))[:2] == ["b@10", "a@1"]
    assert labels(read(DOSES, "dose lumped", "reference b@10")) == ["b", "a", "placebo"]
    table = HEADER + "1,t10,1,9\n1,T2,2,9\n2,T2,1,9\n2,t1,2,9\n3,t10,1,9\n3,a,3,9\n"
    assert labels(read(table)) == ["T2", "a", "t1", "t10"]  # T2 and t10 tie for most studies


@given(st.permutations(range(13)), st.permutations(range(5)))
def test_the_order_of_rows_and_columns_never_matters(rows, columns):
    model = spec("dose emax")["main"]
    shuffled, plain = (
        mbdsl.compile(model, table)["main"] for table in (frame(DOSES).iloc[rows, columns], frame(DOSES))
    )
    assert (shuffled.source, shuffled.arrays_json()) == (plain.source, plain.arrays_json())


def test_dose_0_of_any_agent_is_the_one_placebo(read):
    table = "study,agent,dose,r,N\n1,A,0,1,9\n1,A,1,2,9\n2,B,0,1,9\n2,B,1,2,9\n"
    assert labels(read(table)) == ["placebo", "A@1", "B@1"]
    assert labels(read(table + "3,Sham,0,1,9\n3,A,1,2,9\n")) == ["Sham", "A@1", "B@1"]
    assert "each have only dose 0" in problems(
        lambda: read(table + "3,Sham,0,1,9\n3,Rest,0,2,9\n3,A,1,2,9\n")
    )


def test_roles_by_alias_and_by_expression(read):
    table = "Study ID,TRT,R,r,lost,done\n1,A,0,1,4,5\n1,B,0,2,3,7\n"
    network = read(table, roles="{ study = `Study ID`, n = lost + done }")
    assert arms(network) == [("1", "A", 1, 9), ("1", "B", 2, 10)]
    assert network.roles["t.csv"] == {
        "study": "`Study ID`",
        "treatment": "TRT",
        "events": "r",
        "n": "lost + done",
    }


def test_a_claimed_column_is_no_candidate(read):
    table = "study,treatment,n,N\n1,A,1,9\n1,B,2,9\n"
    assert arms(read(table, roles="{ events = n }")) == [("1", "A", 1, 9), ("1", "B", 2, 9)]
    assert "'n' and 'N' could each be the n" in problems(lambda: read(table))


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", " , "),
        lambda text: "Table 1, the trials\n\n" + text.replace("\ns3", "\n,,,,\n\ns3"),
        lambda text: text.replace("study,agent,dose,events,n", "STUDY,Agent,Dose,Events,N"),
        lambda text: text.replace("\n", ",,\n"),
    ],
    ids=[
        "windows",
        "old mac",
        "semicolons",
        "tabs",
        "spaces",
        "title and blank rows",
        "case",
        "empty columns",
    ],
)
def test_a_file_as_people_save_it(read, saved):
    text = DOSES.replace(",a,1,", ",a,0.5,")
    assert arms(read(saved(text))) == arms(read(text))


def test_labels_are_kept_as_typed(read):
    typed = ["5-FU", "A+B", "A_B", "A B", "None", "NA", "Éxenatide", "=1+1", "<b>", "[red]"]
    table = HEADER + "".join(f"{i},ref,1,9\n{i},{label},2,9\n" for i, label in enumerate(typed))
    assert sorted(labels(read(table))) == sorted(["ref", *typed])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2,B,48.4,32", "events is 48.4, which is not a whole number"),
        ("2,B,40,32", "there are 40 events in 32 patients"),
        ("2,B,-1,32", "events is -1"),
        ("2,B,0,0", "n is 0"),
        ("2,B,n/a,32", "events is 'n/a', which is not a number"),
        ("2,B,12%,32", "events is '12%', which is not a number"),
        ("2,B,,32", "events is blank"),
        ("2,B,inf,32", "not a number"),
        ('2,B,3,"1,20"', "n is 1.2, which is not a whole number"),
        ("2,,3,32", "the treatment is blank"),
        ("2,a,3,32", "'a' differs only slightly from 'A' in row 2"),
        ("2,A,5,50", "this arm repeats row 4"),
        ("3,B,3,32", 'drop it with: where study != "3"'),
        ("2,B,3,1,200", "this row has 5 cells"),
        ("2,B,3", "this row has 3 cells"),
        ('2,"B,3,32', "this row cannot be read"),
        ("#2,B,3,32", "looks commented out"),
    ],
)
def test_a_bad_row_is_named(read, row, message):
    found = problems(lambda: read(PAIRS + row + "\n"))
    assert found.startswith("t.csv:6: error: ")
    assert message in found
    assert "hint: " in found


def test_a_negative_dose_is_named(read):
    assert "t.csv:3: error: study 1: the dose is -1" in problems(
        lambda: read("study,agent,dose,r,n\n1,P,0,1,9\n1,A,-1,2,9", "dose emax")
    )


@pytest.mark.parametrize(
    ("table", "statements", "note"),
    [
        (PAIRS, "link cloglog", "gives no followup"),
        (PAIRS.replace("B", "NA"), "", "NA in t.csv is taken as the name of a treatment"),
        ("study,treatment,dose,r,n\n1,A,1,1,9\n1,B,2,2,9", "", "The dose column of t.csv is not used"),
        ("study,treatment,versus,hr,se\n1,A,B,2,0.1", "link logit", "taken as odds ratios"),
        ("study,treatment,versus,diff,se\n1,A,B,2,0.1", 'where versus == "B"', "tests one side"),
    ],
)
def test_a_reading_that_may_surprise_is_noted(read, table, statements, note):
    assert note in read(table, statements).notes[0]


def test_all_bad_rows_come_in_one_pass_with_the_editors_numbers(read):
    found = problems(lambda: read("Title\n\n" + PAIRS.replace("10,100", "x,100").replace("9,52", "99,52")))
    assert [line.split(": ")[0] for line in found.splitlines() if "error" in line] == ["t.csv:4", "t.csv:7"]


def test_a_stray_comma_before_a_blank_cell_is_refused(read):
    table = "study,agent,dose,events,n,notes\n1,p,0,10,100,\n1,X,2,5,20,100,\n2,p,0,9,90,\n2,X,1,9,90,\n"
    assert "t.csv:3: error: this row has 7 cells" in problems(lambda: read(table))


def test_text_that_is_not_utf8_gets_its_remedy(read):
    for encoded in (PAIRS.replace("B", "É").encode("cp1252"), PAIRS.encode("utf-16-le")):
        assert "CSV UTF-8" in problems(lambda: read(encoded))  # noqa: B023


def test_repeated_treatments_are_kept_and_an_arm_role_tells_twins_apart(read):
    table = "study,treatment,events,n,site\n1,A,1,9,x\n1,B,2,9,x\n1,B,2,9,y\n"
    network = read(table, roles="{ arm = site }")
    assert (len(arms(network)), network.comparisons) == (3, {(0, 1): 1})


def test_agent_and_dose_do_not_hide_a_treatment_column(read):
    table = "study,treatment,drug,dose,r,n\n1,P,placebo,0,1,9\n1,X oral,X,1,2,9\n1,X nasal,X,1,3,9\n"
    assert "'X oral' and 'X nasal' would both be X@1" in problems(lambda: read(table))
    assert labels(read(table, roles="{ treatment = treatment }")) == ["P", "X nasal", "X oral"]


WHERE = "id,treatment,events,n,year,bias\n" + "".join(
    f"{study},A,1,9,{year},{bias}\n{study},B,2,{n},{year},{bias}\n"
    for study, n, year, bias in [("1.1", 9, 1999, "Low"), ("1.10", 20, 2005, "High"), ("3", 30, "", "Low")]
)


@pytest.mark.parametrize(
    ("conditions", "studies"),
    [
        ('where bias != "High"', ("1.1", "3")),
        ("where study != 1.10", ("1.1", "3")),
        ("where id not in [1.1, 3]", ("1.10",)),
        ("where not missing(year) and year >= 2000", ("1.10",)),
        ("where missing(year) or max(year, 0) < 2000", ("1.1", "3")),
        ("where year < 2000\nwhere study != 3", ("1.1",)),
        ("where (n > 25) + (n < 10) == 1", ("1.1", "3")),
    ],
)
def test_where(read, conditions, studies):
    assert read(WHERE, conditions, roles="{ study = id }").studies == studies


def test_where_lists_all_that_it_drops(read):
    network = read(DOSES, 'where study != "s5" and dose != 5 and dose != 20')
    assert network.notes == (
        "Left out by 'where', 1 study: s5.",
        "Left out by 'where' from studies that stay, 1 row: b@20 of study s3.",
        "Dropped because 'where' leaves only one arm, 1 study: s2.",
        "Several arms have the same treatment in 1 study: s4 (b@10).",
    )


@pytest.mark.parametrize(
    ("table", "condition", "message"),
    [
        (
            WHERE,
            "year > 2000",
            "t.csv:6: error: study 3: 'where year > 2000' cannot be tested: year is blank",
        ),
        (WHERE, "id != 9", "id is never '9' in the data"),
        (WHERE.replace("30,,Low", "30,,high"), 'bias != "High"', "bias is also spelt 'high'"),
        (WHERE, "n > 1000", "no study is left"),
    ],
)
def test_where_that_cannot_be_answered(read, table, condition, message):
    assert message in problems(lambda: read(table, f"where {condition}", roles="{ study = id }"))


def test_a_bad_cell_that_where_leaves_out_is_no_error(read):
    assert read(PAIRS + "3,A,n/a,9\n", "where study != 3").studies == ("1", "2")


def test_a_disconnected_network_lists_its_pieces(read):
    assert "{A and B} and {C and D}" in problems(lambda: read(PAIRS.replace("2,A", "2,D")))


def test_a_curve_joins_a_network_only_with_enough_doses(read):
    table = "study,agent,dose,r,n\n1,placebo,0,1,9\n1,A,1,2,9\n2,B,1,3,9\n2,B,2,4,9\n"
    assert "a dose curve may also join them" in problems(lambda: read(table))
    assert len(read(table, "dose linear").pieces()) == 2
    for curve in ("emax", "linear_intercept"):
        assert "too few doses for the curve" in problems(lambda: read(table, f"dose {curve}"))  # noqa: B023
    assert len(read(table + "2,B,4,5,9\n", "dose emax").pieces()) == 2


def test_a_dataframe_reads_like_its_file(read):
    table = frame(DOSES).astype({"agent": "category", "events": float, "n": "Int64"}).set_index("study")
    table["dose"] = table["dose"] * 0.1 * 10
    assert arms(read_network(spec()["main"], table)) == arms(read(DOSES))
    table = pd.DataFrame({"study": 1, "treatment": ["A", "B"], "events": [1, np.nan], "n": 9})
    assert "<DataFrame>:2: error: study 1: events is blank" in problems(lambda: mbdsl.compile(spec(), table))


def test_the_fingerprint_follows_the_data_points_alone(read):
    plain = read(DOSES).fingerprint
    assert read(DOSES, "dose lumped", "reference b").fingerprint == plain
    assert read(DOSES.replace("10,100", "11,100")).fingerprint != plain
    assert read(DOSES, 'where study != "s5"').fingerprint != plain


@given(st.lists(st.tuples(st.integers(0, len(DOSES)), st.text(',;"\n 0.-eé', max_size=2)), max_size=3))
def test_a_damaged_table_is_read_or_refused_with_its_place(tmp_path_factory, edits):
    text, path = DOSES, tmp_path_factory.getbasetemp() / "damaged.csv"
    for start, insert in edits:
        text = text[:start] + insert + text[start + 1 :]
    path.write_text(text, encoding="utf-8")
    try:
        network = read_network(spec(f'data "{path}"')["main"])
    except mbdsl.InputError as found:
        assert all(problem.origin.line for problem in found.problems)
    else:
        assert len(network.study) == 13  # No row is ever lost in silence.
