"""Every kind of file, and the wide layout, give the network of the plain table."""

import re
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pytest
from conftest import arms, frame, problems, spec
from hypothesis import given, settings
from hypothesis import strategies as st

import mbdsl
from mbdsl.data import files, read_network

# Made-up counts. tests/fixtures holds the same table as R saved it.
PLAIN = "study,treatment,events,n\n1,A,10,100\n1,É,20,101\n2,A,5,50\n2,NA,9,52\n"
EXPECTED = [("1", "A", 10, 100), ("1", "É", 20, 101), ("2", "A", 5, 50), ("2", "NA", 9, 52)]
FIXTURES = Path(__file__).with_name("fixtures")


def points(path, block=""):
    return arms(read_network(spec(f'data "{path}" {block}')["main"]))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


ROWS = [
    [],
    [None, "Table 2"],
    *([None, *row] for row in [PLAIN.split("\n")[0].split(","), *map(list, EXPECTED)]),
]


def test_excel(tmp_path):
    assert points(workbook(tmp_path / "one.xlsx", Outcomes=ROWS)) == EXPECTED
    path = workbook(tmp_path / "two.xlsx", Notes=[["read me"]], Outcomes=[*ROWS, [None, 2, "B", 0.12, 50]])
    assert "holds several tables: Notes and Outcomes" in problems(lambda: points(path))
    assert "did you mean 'Outcomes'?" in problems(lambda: points(path, '{ sheet = "outcome" }'))
    assert "two.xlsx[Outcomes]:8: error: study 2: events is 0.12" in problems(
        lambda: points(path, "{ sheet = Outcomes }")
    )


def test_an_error_in_a_spreadsheet_is_no_blank(tmp_path):
    path = workbook(
        tmp_path / "t.xlsx",
        Outcomes=[["study", "treatment", "diff", "se"], [1, "A", "#DIV/0!", 0.1], [1, "B", 1, 0.2]],
    )
    assert "t.xlsx:2: error: study 1: diff is '#DIV/0!'" in problems(lambda: points(path))


@pytest.mark.parametrize(
    ("row", "lines", "message"),
    [
        ([1, "A", "=1-1", 0.1, "low"], "", "t.xlsx:2: error: study 1: diff is a formula with no saved value"),
        ([1, '="A"', None, 0.1, "low"], "", "the treatment is a formula with no saved value"),
        ([1, "A", None, 0.1, "=E3"], 'where bias == "low"', "bias is a formula with no saved value"),
    ],
)
def test_a_formula_with_no_saved_value_is_no_blank(tmp_path, row, lines, message):
    rows = [["study", "treatment", "diff", "se", "bias"], row, [1, "B", 1, 0.2, "low"]]
    model = spec(f'data "{workbook(tmp_path / "t.xlsx", Outcomes=rows)}"', lines)["main"]
    assert message in problems(lambda: read_network(model))


def test_formulas_that_were_worked_out_or_are_not_used(tmp_path):
    rows = [["study", "treatment", "diff", "se"], [1, "A", '=""', None, "=1"], [1, "B", "=1+1", 0.2]]
    rows[0].append("unused")
    with (
        ZipFile(workbook(tmp_path / "t.xlsx", Outcomes=rows)) as old,
        ZipFile(tmp_path / "u.xlsx", "w") as new,
    ):
        for name in old.namelist():
            text = re.sub(r'><f>""</f><v(?: ?/|></v)>', ' t="str"><f>""</f><v></v>', old.read(name).decode())
            new.writestr(name, re.sub(r"<f>1\+1</f><v(?: ?/|></v)>", "<f>1+1</f><v>2</v>", text))
    assert read_network(spec(f'data "{tmp_path / "u.xlsx"}"')["main"]).contrasts[
        0
    ].estimates == pytest.approx([2])


def test_parquet_is_an_extra(tmp_path, monkeypatch):
    (path := tmp_path / "t.parquet").write_bytes(b"")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "pip install 'mbdsl[parquet]'" in problems(lambda: points(path))


def test_a_text_file_is_read_without_pandas(tmp_path):
    (tmp_path / "t.csv").write_text(PLAIN, encoding="utf-8")
    script = (
        "import sys, mbdsl, mbdsl.data\n"
        "mbdsl.data.read_network(mbdsl.Model(data='t.csv', likelihood='binomial', effects='fixed'))\n"
        "sys.exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0


def test_r_columns_that_are_repeated_or_are_matrices():
    assert "'events' and 'events' could each be the events" in problems(
        lambda: points(FIXTURES / "twice.rds")
    )
    assert len(points(FIXTURES / "scaled.rds")) == 4


def test_parquet(tmp_path):
    frame(PLAIN).astype({"treatment": "category"}).to_parquet(tmp_path / "t.parquet")
    assert points(tmp_path / "t.parquet") == EXPECTED


def test_r_files():
    assert points(FIXTURES / "trials.rds") == points(FIXTURES / "trials.rda") == EXPECTED
    assert points(FIXTURES / "two.rda", '{ sheet = "trials" }') == EXPECTED
    assert "several tables" in problems(lambda: points(FIXTURES / "two.rda"))


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "parquet", "rda", "rds", "dta"])
def test_a_file_that_is_not_what_its_name_says(tmp_path, suffix):
    (path := tmp_path / f"t.{suffix}").write_text(PLAIN, encoding="utf-8")
    assert f"not a readable .{suffix} file" in problems(lambda: points(path))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_has_to_be_named(read, encoding):
    assert "encoding = " in problems(lambda: read(PLAIN.encode(encoding)))
    assert arms(read(PLAIN.encode(encoding), roles=f'{{ encoding = "{encoding}" }}')) == EXPECTED


@pytest.mark.parametrize("number", ["{}", "[,{}]", ".{}", "_{}", "..{}."])
def test_wide(read, number):
    header = ",".join(f'"{stem}{number.format(arm)}"' for arm in (1, 2, 3) for stem in "trn")
    table = f"trial,year,{header}\n1,1999,É,20,101,A,10,100,NA,NA,NA\n2,2001,A,5,50,NA,9,52\n"
    assert arms(read(table, layout="wide", roles="{ treatment = t }")) == EXPECTED
    assert read(table, "where year > 2000", layout="wide", roles="{ treatment = t }").studies == ("2",)


def test_wide_errors_name_the_row_of_the_study(read):
    table = "t1,r1,n1,t2,r2,n2\nA,1,9,B,2,9\nA,1,9,B,,9\n"
    assert "t.csv:3: error: study row 3, arm 2: r is blank" in problems(
        lambda: read(table, layout="wide", roles="{ treatment = t }")
    )
    assert "write 'data wide'" in problems(lambda: read(table))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            "study,trt1,r1,n1,trt2,r2,n2,TRT3,R3,N3\n1,A,1,9,B,2,9,C,3,9",
            "the column 'TRT3' looks like an arm's",
        ),
        ("study,trt1,r1,n1,trt2,r2,n2,r_2\n1,A,1,9,B,2,9,3", "the column 'r_2' looks like an arm's"),
        (
            "study,trt1,r1,n1,trt2,r2,n2\nX,A,1,9,B,2,9\nX,A,3,9,C,2,9",
            "t.csv:3: error: study X, arm 1: it is also in row 2",
        ),
    ],
)
def test_a_wide_table_neither_loses_an_arm_nor_merges_studies(read, table, message):
    assert message in problems(lambda: read(table, layout="wide"))


def test_other_numbered_columns_make_no_arms(read):
    table = "trt1,r1,n1,trt2,r2,n2,D1,D2,D3,year,year2\nA,1,9,B,2,9,low,low,high,2001,5"
    assert len(read(table, 'where D3 == "high" and year > 2000', layout="wide").study) == 2


def test_wide_contrasts_have_no_estimate_for_arm_1(read):
    table = "t1,t2,t3,y2,y3,se1,se2,se3\nA,B,C,0.5,0.9,0.05,0.3,0.2\n"
    (study,) = read(table, "likelihood normal", layout="wide", roles="{ treatment = t, diff = y }").contrasts
    assert study.covariance[0] == pytest.approx([0.09, 0.0025])


@pytest.mark.parametrize(
    ("likelihood", "table"),
    [
        ("normal", "studyID,agent,dose,y,se,n\n1,p,0,1,0.2,9\n1,a,5,2,0.2,9"),
        ("poisson", "studyID,agent,dose,r,E\n1,p,0,1,20\n1,a,5,2,20"),
        ("binomial", "study,treatment,responders,sampleSize\n1,A,1,9\n1,B,2,9"),
        ("normal", "study,treatment,mean,std.dev,sampleSize\n1,A,1,2,9\n1,B,2,2,9"),
        ("normal", "study,treatment,diff,std.err\n1,A,NA,NA\n1,B,2,0.2"),
        ("binomial", "studlab,treat1,treat2,TE,seTE,event1,n1,event2,n2\nX,A,B,0.3,0.2,3,9,2,9"),
    ],
    ids=["MBNMAdose", "MBNMAdose rates", "gemtc", "gemtc means", "gemtc contrasts", "netmeta"],
)
def test_the_peers_tables_need_no_roles(read, likelihood, table):
    assert len(read(table, f"likelihood {likelihood}").treatments) == 2


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (PLAIN + "3,A,1,9\n" * 100_000, "past the limit of 100,000 rows"),
        (
            "study,treatment,events,n\n" + "".join(f"{i},A,1,9\n{i},T{i},1,9\n" for i in range(1000)),
            "2 to 1,000 treatments",
        ),
        (
            "study,treatment,events,n\n" + "".join(f"{i},A,1,9\n{i},B,1,9\n" for i in range(10_001)),
            "can have 20,000 arms",
        ),
        (PLAIN + "".join(f"2,T{i},1,9\n" for i in range(99)), "the limit is 100"),
    ],
    ids=["rows", "treatments", "all arms", "arms"],
)
def test_limits(read, table, message):
    assert message in problems(lambda: read(table))


def test_the_limit_on_a_files_size(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 20)
    assert "this file is larger than" in problems(lambda: read(PLAIN))


SAMPLES = [
    (
        "",
        "",
        "likelihood normal",
        "study,treatment,diff,se,n\n1,A,,0.1,9\n1,B,1,0.3,9\n1,C,2,0.2,9\n2,B,,,9\n2,C,1,0.4,9\n",
    ),
    (
        "",
        "",
        "likelihood normal\nlink log",
        "study,treat1,treat2,hr,lower,upper\n1,B,A,2,1,4\n1,C,A,2,1,4\n1,C,B,1,0.5,2\n",
    ),
    ("", "{ counts = [a, b] }", "likelihood ordinal", "study,treatment,n,a,b\n1,A,20,5,2\n1,B,20,,9\n"),
    (
        "wide",
        "",
        "likelihood normal\nlink smd",
        "trt1,y1,sd1,n1,trt2,y2,sd2,n2\nA,1,2,9,B,2,2,9\nA,1,2,9,C,3,2,9\n",
    ),
]
cells = st.sampled_from(
    ["", "NA", "0", "-1", "1", "2", "1e-300", "1e300", "A", "B", '"', ",", "\n", "n", "se"]
)


@given(st.sampled_from(SAMPLES), st.lists(st.tuples(st.integers(0, 40), cells), max_size=3))
@settings(max_examples=400)
def test_a_damaged_table_compiles_to_finite_arrays_or_is_refused(tmp_path_factory, sample, edits):
    layout, roles, statements, table = sample
    parts = table.replace("\n", ",\n,").split(",")
    for place, cell in edits:
        parts[place % len(parts)] = cell
    (path := tmp_path_factory.getbasetemp() / "fuzz.csv").write_text(",".join(parts).replace(",\n,", "\n"))
    try:
        compiled = mbdsl.compile(spec(f'data {layout} "{path}" {roles}', statements))["main"]
    except mbdsl.InputError as found:
        assert all(problem.origin.file and problem.hint for problem in found.problems)
    else:
        assert not {"NaN", "Infinity"} & set(
            compiled.arrays_json().replace("[", " ").replace(",", " ").split()
        )
