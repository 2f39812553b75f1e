"""Tables whose rows are each sound, but do not mean what they would be taken for."""

import json
from dataclasses import asdict

import pytest
from conftest import arms, problems, spec
from hypothesis import given
from hypothesis import strategies as st
from reading import model_of, size

import mbdsl
from mbdsl.data import Networks, read_network
from mbdsl.data.files import read_table
from mbdsl.data.roles import expected_columns
from mbdsl.data.table import Table

SAME_NAME = "study,year,treatment,events,n\nSmith,2005,A,20,200\nSmith,2005,B,20,200\nSmith,2011,A,60,200\nSmith,2011,C,60,200\n"
TWO_TIMES = "study,age,week,treatment,events,n\n1,50,4,A,20,200\n1,51,4,B,30,200\n1,52,12,A,22,200\n1,53,12,B,33,200\n"
FOLLOWUP = "study,treatment,r,n,followup\nAsh,A,10,100,1\nAsh,B,19,100,2\nBox,A,20,200,3\nBox,B,38,200,3.0\n"
PAIRS = (
    "id,t1,r1,n1,t2,r2,n2\n1,A,10,100,B,20,100\n1,A,10,100,C,30,100\n1,B,20,100,C,30,100\n2,A,12,90,B,19,90\n"
)
NORMAL = "likelihood normal"


@pytest.fixture
def network(tmp_path):
    return lambda table, *lines, **data: read_network(model_of(tmp_path, table, *lines, **data))


@pytest.mark.parametrize(
    ("table", "lines", "message"),
    [
        (SAME_NAME, "", "t.csv:4: error: study Smith has 4 rows, and A is in row 2 too; the column 'year' tells them apart"),
        (TWO_TIMES, "", "keep one with 'where week == 4'"),
        (TWO_TIMES.replace("events,n", "diff,se").replace("A,20,", "A,,").replace(",200", ",0.2").replace("A,,0.2", "A,,0.1"), NORMAL, "the column 'week' tells"),
        ("study,treatment,r,n\n1,A,1,9\n1,B,2,9\n1,B,3,9\n1,C,4,9\n", "", "write { arm = COLUMN }"),
        ("study,treatment,dose,r,n\n1,A,1,1,9\n1,B,1,2,9\n1,B,2,3,9\n1,B,4,4,9\n", "", "give the roles agent and dose"),
        (SAME_NAME.replace("2011,A", "2011,D"), "", "study Smith looks like 2 trials: the column 'year' is 2011 here"),
        ("study,year,treat1,treat2,TE,seTE,n1,n2\nX,2005,B,A,1,0.2,9,9\nX,2011,C,A,1,0.2,9,9\n", NORMAL, "looks like 2 trials"),
    ],
)  # fmt: skip
def test_two_trials_or_two_times_are_never_merged(network, table, lines, message):
    assert message in problems(lambda: network(table, lines))


def test_repeats_that_are_said_to_be_arms_are_kept_and_listed(network):
    listed = ("Several arms have the same treatment in 1 study: 1 (A and B).",)
    assert network(TWO_TIMES, block="{ arm = week }").notes == listed
    wide = "study,trt1,r1,n1,trt2,r2,n2,trt3,r3,n3,trt4,r4,n4\n1,A,1,9,A,2,9,B,3,9,B,4,9\n"
    assert network(wide, layout="wide").notes == listed
    later = network(TWO_TIMES, "where week == 12")
    assert size(later) == (1, 2, 400)
    assert later.notes[0].endswith("2 rows: A of study 1 in row 2 and B of study 1 in row 3.")
    assert "has 4 rows" in problems(lambda: network(TWO_TIMES, block="{ arm = n / 2 }"))


@given(st.lists(st.sampled_from("ABC"), min_size=0, max_size=4))
def test_a_repeat_is_refused_from_four_rows_on_and_is_listed_below_that(tmp_path_factory, others):
    treatments = ["A", "B", *others]
    rows = "".join(f"1,{treatment},{i},99\n" for i, treatment in enumerate(treatments))
    model = model_of(tmp_path_factory.getbasetemp(), "study,treatment,events,n\n" + rows)
    repeats = len(set(treatments)) < len(treatments)
    if repeats and len(treatments) >= 4:
        assert f"has {len(treatments)} rows" in problems(lambda: read_network(model))
    else:
        assert bool(read_network(model).notes) == repeats


@pytest.mark.parametrize(
    ("name", "lines", "block"),
    [
        ("followup", "", ""),
        ("followup", "link probit", ""),
        ("Follow-up (months)", "", ""),
        ("time", "link cloglog", ""),
        ("weeks", "", "{ followup = weeks }"),
        ("followup", "likelihood ordinal", "{ counts = [r] }"),
        ("followup", NORMAL, "{ mean = r, se = n }"),
    ],
)
def test_unequal_follow_up_needs_a_model_that_allows_for_it(network, name, lines, block):
    message = problems(lambda: network(FOLLOWUP.replace("followup", name), lines, block=block))
    assert "t.csv:3: error: study Ash: " in message
    assert "is 2 for B, but 1 for A" in message
    assert "Box" not in message


def test_follow_up_that_does_no_harm(network):
    assert network(FOLLOWUP, "link cloglog").observations.values["followup"].tolist() == [1, 2, 3, 3]
    assert network(FOLLOWUP, 'where study != "Ash"').studies == ("Box",)
    assert len(network(FOLLOWUP, "likelihood poisson", block="{ exposure = n * followup }").studies) == 2
    wide = "trt1,r1,n1,followup1,trt2,r2,n2,followup2\nA,1,9,1,B,2,9,2\n"
    assert "unequal follow-up" in problems(lambda: network(wide, layout="wide"))


def test_dose_0_is_said_to_be_placebo(network):
    table = "study,agent,dose,events,n\n1,a,0,4,40\n1,a,10,9,41\n2,Placebo,0,6,60\n2,b,5,12,58\n3,b,0,6,50\n3,b,10,12,50\n"
    assert network(table).notes == ("Dose 0 of a and of b is taken as Placebo.",)


@pytest.mark.parametrize(
    ("separator", "typed"),
    [(",", '"1,200"'), (";", "1.200"), (";", "1,200"), ("\t", "1,200"), (",", "1.200"), (",", "1 200"), (",", "1\u202f200"), (",", "1'200")],
)  # fmt: skip
def test_a_count_may_have_a_thousands_separator(network, separator, typed):
    table = "study,treatment,events,done,lost\n1,A,10,950,0\n1,B,@,@,@\n".replace(",", separator).replace(
        "@", typed
    )
    assert arms(network(table, block="{ n = done + lost }")) == [("1", "A", 10, 950), ("1", "B", 1200, 2400)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,A,10,95,0.5\n1,B,9,45.678,0.25\n", "n is 45.678, which is not a whole number"),
        ("1,A,10,1500,1\n1,B,9,45.678,1\n", "n is 45.678, which is not a whole number"),
        ('1,A,10,"1,500",1\n1,B,9,1.500,1\n', "could mean"),
    ],
)
def test_what_may_be_a_decimal_is_not_taken_for_thousands(network, rows, message):
    assert message in problems(lambda: network("study,treatment,events,n,weight\n" + rows))


def test_counts_with_three_fixed_decimals_and_doses_with_a_comma(network):
    fixed = "study,treatment,events,n\n1,A,10.000,100.000\n1,B,12.000,90.000\n"
    assert arms(network(fixed)) == [("1", "A", 10, 100), ("1", "B", 12, 90)]
    doses = 'study,agent,dose,r,n\n1,P,0,1,9\n1,A,"1,200",2,9\n'
    assert "could mean 1.2 or 1200" in problems(lambda: network(doses))


SIZES = "study,treatment,r,n,age\n1,A,1,40,50\n1,B,2,70,\n2,A,0,30,60\n2,B,0,30,62\n2,C,3,50,70\n"


@pytest.mark.parametrize(
    ("condition", "studies"),
    [
        ("study_sum(n) >= 110", ("1", "2")),
        ("study_min(n) > 30", ("1",)),
        ("study_max(events / n) > 0.05", ("2",)),
        ("study_count(treatment) == 2", ("1",)),
        ('study_any(treatment == "C")', ("2",)),
        ("study_all(events > 0)", ("1",)),
        ("study_any(age < 55)", ("1",)),
        ("study_all(age > 55)", ("2",)),
        ('treatment != "C" and study_sum(n) >= 110', ("1",)),
        ('study_sum(n) >= 110\nwhere treatment != "C"', ("1",)),
        ("n > study_min(n) or study_sum(n > study_min(n)) == 1", ("1", "2")),
    ],
)
def test_where_on_whole_studies(network, condition, studies):
    assert network(SIZES, f"where {condition}").studies == studies


def test_a_study_of_comparisons_counts_each_arm_once(network):
    table = "study,treat1,treat2,TE,seTE,n1,n2\n1,B,A,1,.3,10,20\n1,C,A,2,.3,40,20\n1,C,B,1,.3,40,10\n2,B,A,1,.3,9,9\n"
    for condition in ("study_sum(n) == 70", "study_count(treatment) == 3", 'study_any(treatment == "C")'):
        assert size(network(table, NORMAL, f"where {condition}")) == (1, 3, 70)
    assert "second arm is not known" in problems(
        lambda: network(table.replace("n2", "m"), NORMAL, "where study_sum(n) > 9")
    )


def test_whole_study_functions_that_cannot_be_answered(network):
    assert "study 1: 'where study_max(age) > 9' cannot be tested: age is blank" in problems(
        lambda: network(SIZES, "where study_max(age) > 9")
    )
    assert "study_sum works over the arms" in problems(lambda: network(SIZES, "where sum(n) > 9"))
    for line in (
        'data "t.csv" { n = study_sum(n) }',
        "curve c(x, a) = a * study_sum(x)",
        "decision d {\noptions a, b\ncost = study_sum(1)\nbenefit = 1\n}",
    ):
        assert "can only stand in 'where'" in problems(lambda: spec(line))  # noqa: B023


def test_a_long_list_of_exclusions_is_summarised(network):
    table = "study,treatment,r,n\n" + "".join(f"{i},A,1,{i}\n{i},B,1,{i}\n" for i in range(1, 51))
    kept = network(table, "where n > 45")
    assert kept.notes == ("Left out by 'where', 45 studies: 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 and 35 more.",)
    assert len(kept.studies_left_out) == 45


@pytest.mark.parametrize(
    ("table", "data", "expected"),
    [
        (SAME_NAME, {}, (1, 4, 800)),
        (TWO_TIMES, {}, (1, 4, 800)),
        (FOLLOWUP, {}, (2, 4, 600)),
        (PAIRS, {"layout": "wide", "block": "{ treatment = t }"}, (4, 8, 780)),
        ("trt1,r1,n1,trt2,r2,n2,na\nA,1,9,B,2,9,3\n", {"layout": "wide"}, (1, 2, 18)),
        ("study,treatment,r,n\n1,A,1,9\n1,B,1,1.000\n", {}, (1, 2, 10)),
    ],
)
def test_saved_tables_are_read_as_they_were_when_saved(tmp_path, table, data, expected):
    """The sizes are those that version 0.2.0 gave."""
    model = model_of(tmp_path, table, **data)
    fields = json.loads(json.dumps(asdict(read_table(model.data[0], expected_columns(model.data[0])))))
    assert list(fields) == ["file", "header", "header_row", "rows", "columns", "delimiter", "arms"]
    saved = Networks(saved={model.data[0].path: Table(**fields)}).of(model)
    assert (size(saved), saved.notes) == (expected, ())
    try:
        assert size(read_network(model)) != expected
    except mbdsl.InputError as refusal:
        assert all(problem.hint for problem in refusal.problems)
