"""The files of other tools give the network of the plain table."""

import math
import random

import numpy as np
import pandas as pd
import pytest
import tool_files as files
from conftest import arms, frame, problems
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import content, copied, model_of, size
from tool_files import COCHRANE, DOSRESMETA, REVMAN_5, TRIALS, WIDE

import mbdsl
from mbdsl.data import read_network
from mbdsl.starter import starter_spec

T = "{ treatment = t }"
NORMAL = "likelihood normal"


@pytest.fixture
def wide(tmp_path):
    def network(table, *lines, block=T):
        return read_network(model_of(tmp_path, table, *lines, layout="wide", block=block))

    return network


@pytest.fixture
def plain(tmp_path):
    return lambda table, *lines, block="": read_network(model_of(tmp_path, table, *lines, block=block))


def by_study(network):
    """Each study's arms, whatever the studies are called."""
    studies = {}
    for study, *arm in arms(network):
        studies.setdefault(study, []).append(tuple(arm))
    return sorted(map(sorted, studies.values()))


@st.composite
def networks(draw):
    """The first trial has every treatment, so they are connected."""
    rng = random.Random(draw(st.integers(0, 10**6)))
    designs = ["ABCD", *("".join(sorted(rng.sample("ABCD", rng.randint(2, 3)))) for _ in range(4))]
    return {
        f"s{i}": {t: (rng.randint(1, 49), rng.randint(50, 900)) for t in d} for i, d in enumerate(designs)
    }


@given(networks(), st.sampled_from(list(WIDE)))
def test_every_tool_gives_the_same_arms_by_hand_and_through_init(tmp_path_factory, trials, tool):
    folder = tmp_path_factory.getbasetemp()
    expected = by_study(read_network(model_of(folder, files.long(trials))))
    model = model_of(folder, tool(trials), layout="wide", block=WIDE[tool])
    assert by_study(read_network(model)) == expected
    assert content(read_network(copied(model, folder)[0])) == content(read_network(model))
    text = starter_spec(mbdsl.Data(path=folder / "t.csv"), folder / "t.mbn")
    assert by_study(read_network(mbdsl.parse(text, str(folder / "t.mbn"))["main"])) == expected


@given(networks(), st.sampled_from([files.stata_augmented, files.stata_standard, files.stata_pairs]))
@settings(max_examples=20)
def test_statas_contrasts_keep_their_covariance(tmp_path_factory, trials, tool):
    folder = tmp_path_factory.getbasetemp()
    expected, network = (
        read_network(model_of(folder, each(trials), NORMAL, "link logit")) for each in (files.pairwise, tool)
    )
    assert network.points == expected.points
    for study, other in zip(network.contrasts, expected.contrasts, strict=True):
        assert study.estimates == pytest.approx(other.estimates, abs=1e-9)
        assert study.covariance == pytest.approx(other.covariance, abs=1e-8)


BUGS = "t[,1] r[,1] n[,1] t[,2] r[,2] n[,2] na[]\n1 4 40 2 9 41 2\n1 6 60 3 12 58 2\n"
TABS = BUGS.replace(" ", "\t")


@pytest.mark.parametrize(
    "table",
    [
        BUGS,
        TABS,
        BUGS + "END",
        TABS + "END\t\t\t\n\n",
        BUGS.replace(" ", "   ").replace("\n", " \r\n"),
        TABS.replace("\t4\t", "\t\t4  "),
        TABS.replace("[]", "[]\t#\tID").replace("\t2\n", "\t2\t#\tx\n") + "END\n\n",
        BUGS.replace(" 2\n", " 2# it's Smith, 2001; \"a\n"),
        "Data\nlist(ns=2, nt=3)  # counts\n# A comment\n" + BUGS + "END\nlist(d=c(NA,0,0), sd=1)\n",
        BUGS.replace("\n1 6", "\n#1 7 70 3 9 70 2\n\n1 6"),
        BUGS.replace("[,", "[, "),
        BUGS.replace(" ", "\u00a0"),
        BUGS.replace(" ", ",") + "END,,,,,,\n",
        BUGS.replace(" ", ";") + "END\n",
        BUGS.replace("\n1 6", "\n#1 7 70 3 9 70 2\n1 6").replace(" ", ","),
        BUGS.replace("[,", "").replace("[]", "").replace("]", ""),
        TABS.replace("[,", "").replace("[]", "").replace("]", "") + "END\n",
        BUGS.replace("[,", "..").replace("[]", "..").replace("]", ".").replace(" ", ","),
    ],
)
def test_bugs_text_as_people_edit_it(wide, table):
    assert by_study(wide(table)) == [[("1", 4, 40), ("2", 9, 41)], [("1", 6, 60), ("3", 12, 58)]]


PADDED = "r1,n1,r2,n2,r3,n3,t1,t2,t3,na\n7,90,15,92,11,88,1,2,3,3\n12,150,25,148,NA,1,1,2,NA,2\n"


@pytest.mark.parametrize("padding", ["NA,1,1,2,NA", "NA,NA,1,2,NA", "0,1,1,2,0", "NA,1,1,2,1", "-,-,1,2,-"])
def test_padding_is_no_arm(wide, padding):
    assert size(wide(PADDED.replace("NA,1,1,2,NA", padding))) == (2, 5, 568)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (BUGS.replace("6 60 ", "6 "), "t.csv:3: error: this row has 6 cells, but the header has 7"),
        (BUGS.replace("58 2", "58 2 Smith"), "t.csv:3: error: this row has 8 cells"),
        (BUGS.replace("58 2", "58 3"), "t.csv:3: error: study row 3: na is 3, but the row has 2 arms"),
        (PADDED.replace("3,3\n", "3,2\n"), "t.csv:2: error: study row 2: na is 2, but the row has 3 arms"),
        (BUGS.replace("\n1 6", "\nEND\n1 6"), "t.csv:4: error: there are more data below END"),
        (BUGS.replace("\n1 6", "\nEND\n1 6").replace(" ", ","), "t.csv:4: error: this row is below END"),
        (BUGS + "END\nt.a[,1] t.a[,2] y.a[,2]\n", "t.csv:5: error: there are more data below END"),
        (TABS.replace("\n1\t6", "\n#REF!\t6"), "t.csv:3: error: study row 3, arm 1: the treatment is #REF!"),
        ("list(ns=1)\n" + BUGS, "t.csv:1: error: ns is 1, but the table has 2 rows"),
        ("1 5 50 2 9 50 2\n" + BUGS, "t.csv:1: error: this row looks like data"),
        ("t[,1] t[,2] r[,1,1] r[,2,1]\n1 2 3 4\n", "arrays with three indices"),
    ],
)
def test_bugs_text_that_is_in_doubt(wide, table, message):
    assert message in problems(lambda: wide(table))


def test_bugs_covariates_comments_and_a_pairwise_table(wide):
    table = "r[,1] n[,1] r[,2] n[,2] x[]\n4 40 9 41 55 # Ash 2004\n6 60 12 58 61 # Box\n"
    network = wide(table, "regress x", block="{ study = comment }")
    assert arms(network)[:2] == [("Ash 2004", "1", 4, 40), ("Ash 2004", "2", 9, 41)]
    assert network.covariates["x"][None].tolist() == [55, 61]
    # Without brackets, another column may well be what names the treatments.
    assert "known as 'treatment'" in problems(lambda: wide("new,old,r1,n1,r2,n2\nA,B,1,9,2,9\n", block=""))


def test_v_is_the_variance_of_the_baseline_arm(wide):
    table = "t1,t2,t3,y2,y3,se2,se3,na,V\n1,2,NA,-0.4,NA,0.3,NA,2,NA\n1,2,3,-0.9,-0.5,0.5,0.45,3,0.1\n"
    block = "{ treatment = t, diff = y }"
    study = wide(table, NORMAL, block=block).contrasts[1]
    assert study.estimates == pytest.approx([-0.9, -0.5])
    assert study.covariance == pytest.approx(np.array([[0.25, 0.1], [0.1, 0.2025]]))
    for cell, message in (("NA", "correlation is not known"), ("0", "V is 0"), ("0.3", "is not below")):
        assert message in problems(lambda: wide(table.replace("0.1", cell), NORMAL, block=block))  # noqa: B023


PAIRS = (
    "id,t1,r1,n1,t2,r2,n2\n1,A,10,100,B,20,100\n1,A,10,100,C,30,100\n1,B,20,100,C,30,100\n2,A,12,90,B,19,90\n"
)


def test_the_arms_of_pair_rows_count_once(wide):
    assert size(wide(PAIRS)) == (2, 5, 480)
    assert size(wide(PAIRS.replace("1,B,20,100,C,30,100\n", ""))) == (2, 5, 480)
    assert size(wide(PAIRS.replace("B,20,100,C,30,100", "C,30,100,B,20,100"))) == (2, 5, 480)
    without_c = wide(PAIRS, 'where treatment != "C"')
    assert size(without_c) == (2, 4, 380)
    assert without_c.notes == ("Left out by 'where' from studies that stay, 1 row: C of study 1.",)
    assert wide(PAIRS, "where study_sum(n) == 300").studies == ("1",)


def test_pair_rows_of_means_take_no_se_from_the_comparison(wide):
    table = "id,t1,y1,sd1,n1,t2,y2,sd2,n2,se\n1,A,1,2,16,B,3,4,25,9\n1,A,1,2,16,C,5,6,100,9\n"
    assert arms(wide(table, NORMAL)) == [("1", "A", 1, 0.5), ("1", "B", 3, 0.8), ("1", "C", 5, 0.6)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1,A,10,100,C", "1,A,11,100,C", "t.csv:3: error: study 1, arm 1: it is also in row 2, where A has events = 10, not 11"),
        ("2,A,12,90,B,19,90", "1,B,20,100,A,10,100", "t.csv:5: error: study 1, arm 1: it is also in row 2, with the same two arms"),
        ("2,A,12,90,B", "1,D,12,90,E", "with which it shares no arm"),
        ("1,B,20,100,C", "7,B,20,100,C", "rows 2, 3 and 4 are the three pairs of the same three arms"),
        ("id,", "paper,", "rows 2, 3 and 4 are the three pairs of the same three arms"),
    ],
)  # fmt: skip
def test_pair_rows_that_are_not_one_trial(wide, old, new, message):
    assert message in problems(lambda: wide(PAIRS.replace(old, new)))


def test_a_control_that_two_studies_share_is_pointed_out(wide):
    table = "study,t1,r1,n1,t2,r2,n2\nAsh a,A,10,100,B,20,100\nAsh b,A,10,100,C,30,100\n"
    assert wide(table).notes[0].endswith("in 2 studies: Ash a and Ash b.")
    table += "Ash c,B,20,100,C,30,100\n"
    assert "in 3 studies" in wide(table).notes[0]
    assert "the three pairs" in problems(lambda: wide(table.replace("30,100", "30,103")))


def test_where_chooses_among_the_outcomes_of_pair_rows(wide):
    header, *rows = PAIRS.splitlines()
    lines = [
        f"{header},outcome",
        *(f"{row},pain" for row in rows),
        *(f"{row},sleep".replace(",10,", ",5,") for row in rows),
    ]
    table = "\n".join(lines)
    assert "the column 'outcome' tells the rows apart" in problems(lambda: wide(table))
    assert arms(wide(table, 'where outcome == "sleep"'))[:2] == [("1", "A", 5, 100), ("1", "B", 20, 100)]


def test_the_original_columns_beside_those_of_pairwise_are_not_its_arms(wide):
    assert "no column 'r'" in problems(lambda: wide(files.pairwise(TRIALS), block="{ events = r }"))
    table = "studlab,treat1,treat2,TE,seTE,TE1,seTE1,TE2,seTE2,age1,age2\nX,A,B,-2,0.5,1,0.3,3,0.4,50,60\n"
    assert arms(wide(table, NORMAL, "where age > 40", block="")) == [("X", "A", 1, 0.3), ("X", "B", 3, 0.4)]


REVMAN = "Study,Experimental cases,Experimental N,Control cases,Control N,Weight,Mean,CI start,CI end\nAsh,4,40,9,41,40,0.46,0.15,1.36\nBox,6,60,12,58,60,0.48,0.19,1.2\n"


@pytest.mark.parametrize(
    "table",
    [
        REVMAN,
        REVMAN.replace(" ", "."),
        "studlab,event.e,n.e,event.c,n.c\nAsh,4,40,9,41\nBox,6,60,12,58\n",
        ",Experimental,,Control,\nStudy or Subgroup,Events,Total,Events,Total\nAsh,4,40,9,41\nBox,6,60,12,58\n",
    ],
)
def test_experimental_and_control_columns(wide, table):
    network = wide(table, block="")
    assert arms(network)[:2] == [("Ash", "Control", 9, 41), ("Ash", "Experimental", 4, 40)]
    assert size(network) == (2, 4, 199)
    assert "treatment" not in next(iter(network.roles.values()))


def test_cochranes_mean_is_the_studys_and_no_arms(wide, plain):
    assert "'Mean' is not numbered by arm" in problems(lambda: wide(REVMAN, NORMAL, block="{ se = Weight }"))
    assert "write 'data wide'" in problems(lambda: plain(REVMAN, NORMAL))
    pain = wide(COCHRANE, NORMAL, "where `Analysis number` == 2 and n > 0", block="")
    assert [arm[1:3] for arm in arms(pain)] == [("Control", 4.2), ("Experimental", 3.1)]
    ratios = plain(REVMAN, NORMAL, "link log", block="{ ratio = Mean, lower = `CI start`, upper = `CI end` }")
    assert ratios.points[0] == ("Ash", "Experimental vs Control")
    assert ratios.contrasts[0].estimates == pytest.approx([math.log(0.46)])


@pytest.mark.parametrize(
    "names", ["Experimental,Control", "Intervention,Comparator", "treat1,treat2", "treatment,versus"]
)
def test_further_columns_may_name_cochranes_treatments(wide, names):
    table = f"Study,{names},Experimental cases,Experimental N,Control cases,Control N\nAsh,B,A,4,40,9,41\nAsh,C,A,5,42,9,41\n"
    assert arms(wide(table, block="")) == [("Ash", "A", 9, 41), ("Ash", "B", 4, 40), ("Ash", "C", 5, 42)]


def test_a_study_in_several_subgroups_is_never_counted_twice(wide):
    message = problems(lambda: wide(COCHRANE, "where `Analysis number` == 1", block=""))
    assert "study Box 2009" in message
    assert "the column 'Subgroup' tells the rows apart" in message


def test_revman_5_has_rows_of_totals(wide):
    network = wide(REVMAN_5, "where `Outcome Number` == 1", block="")
    assert arms(network)[2:] == [("Box 2009", "Alfa", 6, 1200), ("Box 2009", "Placebo", 12, 1200)]
    assert size(network) == (2, 4, 2481)
    pain = wide(REVMAN_5, NORMAL, "link smd", 'where `Outcome Name` == "Pain score"', block="")
    assert pain.observations.values["se"] == pytest.approx([1.2 / 38**0.5, 1.4 / 39**0.5])
    assert "cannot be told from" in problems(lambda: wide(REVMAN_5.replace("Data Type", "Kind"), block=""))


def test_stata_files_with_value_labels(tmp_path):
    table = frame(files.long(TRIALS)).astype({"treatment": "category", "events": "float32"})
    table["dose"] = pd.Series([0.1] * 7, dtype="float32")
    table.to_stata(tmp_path / "made.dta", write_index=False)
    model = model_of(tmp_path, (tmp_path / "made.dta").read_bytes(), "where dose == 0.1", name="t.dta")
    assert content(read_network(model)) == content(read_network(model_of(tmp_path, files.long(TRIALS))))


@pytest.mark.parametrize("tool", [files.stata_augmented, files.stata_standard, files.stata_pairs])
def test_statas_continuity_correction_is_undone(wide, tool):
    corrected = TRIALS | {"Box 2009": {"A": (0.5, 91), "B": (19.5, 92)}}
    network = wide(tool(corrected), block="{ events = d }")
    assert [("A", 0, 90), ("B", 19, 91)] in by_study(network)
    assert "halves" in network.notes[0]


def test_an_augmented_table_that_has_lost_digits_is_refused(plain):
    table = "study,_design,_y_B,_y_C,_S_B_B,_S_B_C,_S_C_C\n1,B C,0.1,0.5,625000.2,625000,625000.1\n"
    assert "not to enough digits" in problems(lambda: plain(table, NORMAL))


@pytest.mark.parametrize("row", ["1,,", "1.00,NA,NA", "1,1,1", "Ref,,", "1 (reference),-,-", "1,ref,ref"])
def test_a_ratio_of_1_without_limits_is_the_baseline_arm(plain, row):
    table = f"study,treatment,ratio,lower,upper\nAsh,A,{row}\nAsh,B,0.8,0.64,1.0\nBox,A,1,,\nBox,C,1,0.5,2\n"
    network = plain(table, NORMAL, "link log")
    assert network.points == [("Ash", "B vs A"), ("Box", "C vs A")]
    assert np.exp([study.estimates[0] for study in network.contrasts]) == pytest.approx([0.8, 1])


@pytest.mark.parametrize("design", ["cc", "ir", "ci"])
def test_crude_ratios_get_their_exact_covariance_from_the_cases(plain, design):
    cases, n = np.array([120, 90, 70]), np.array([400, 260, 160])
    level = np.log(cases / (n - cases) if design == "cc" else cases / n)
    variance = 1 / cases + {"cc": 1 / (n - cases), "ir": 0, "ci": -1 / n}[design]
    se = [0, *np.sqrt(variance[1:] + variance[0])]
    rows = [(1, t, design, cases[i], n[i], level[i] - level[0], se[i]) for i, t in enumerate("ABC")]
    network = plain(files.table("study,treatment,type,cases,n,diff,se", rows), NORMAL, "link log")
    assert network.contrasts[0].covariance == pytest.approx(np.diag(variance[1:]) + variance[0])
    assert network.patients == (None if design == "ir" else 820)


def test_names_in_another_letter_case(wide, plain):
    header, _, rows = files.pairwise(TRIALS).partition("\n")
    assert size(wide(f"{header.upper()}\n{rows}", block="")) == (3, 7, 586)
    block = '{ study = id, agent = "alcohol", diff = logrr }'
    networks = [
        plain(table, NORMAL, block=block)
        for table in (DOSRESMETA, DOSRESMETA.replace("type,dose,cases", "Type,Dose,Cases"))
    ]
    assert content(networks[0]) == content(networks[1])
    assert "cases is 'ninety'" in problems(
        lambda: plain(DOSRESMETA.replace(",90,", ",ninety,"), NORMAL, block=block)
    )


def test_dosresmeta(tmp_path):
    block = '{ study = id, agent = "alcohol", diff = logrr }'
    model = model_of(tmp_path, DOSRESMETA, NORMAL, "link log", "dose linear", block=block)
    network = read_network(model)
    # Fitted cases are in proportion to person-time times the rate ratio, and their variances to 1 / those.
    a, b, c = 1 / (np.array([21000, 15000, 5000]) * np.exp([0, 0.21, 0.7]))
    assert network.contrasts[1].covariance[0, 1] == pytest.approx(
        0.19 * 0.23 * a / np.sqrt((a + b) * (a + c))
    )
    assert content(read_network(copied(model, tmp_path)[0])) == content(network)


SAMPLES = [tool(TRIALS) for tool in WIDE] + [files.bugs(TRIALS, "\t"), COCHRANE, REVMAN_5, DOSRESMETA]
JUNK = [
    "",
    "NA",
    "0",
    "1",
    "-1",
    "0.5",
    "1e300",
    "A",
    ",",
    " ",
    "\t",
    "\n",
    "#",
    '"',
    "END",
    "[",
    "1,200",
    "²",
]


@given(
    st.sampled_from(SAMPLES),
    st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 4), st.sampled_from(JUNK)), max_size=3),
)
@settings(max_examples=300)
def test_a_damaged_file_gets_a_spec_that_compiles_or_a_message(tmp_path_factory, text, edits):
    for start, length, junk in edits:
        start %= len(text)
        text = text[:start] + junk + text[start + length :]
    (path := tmp_path_factory.getbasetemp() / "damaged.csv").write_text(text, encoding="utf-8")
    try:
        written = starter_spec(mbdsl.Data(path=path), path.with_suffix(".mbn"))
    except mbdsl.InputError as refusal:
        assert all(problem.origin.file and problem.hint for problem in refusal.problems)
    else:
        assert mbdsl.compile(mbdsl.parse(written, str(path.with_suffix(".mbn"))))
