"""A report that can be sent: base cases, effects side by side, numbers in words, and the Word file."""

import re
from html import unescape
from zipfile import ZipFile

import docx
import numpy as np
import pytest
from conftest import DOSES, ROOT, frame, problems, spec
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image

import mbdsl
from mbdsl.analysis.summaries import estimate_column
from mbdsl.figures.raster import DPI, PAGE_HEIGHT, _pages
from mbdsl.report.answers import _numbers_needed, describe_answers
from mbdsl.report.checks import describe_check
from mbdsl.report.console import show
from mbdsl.report.effect_tables import describe_league, describe_sensitivity
from mbdsl.report.layout import Table, table
from mbdsl.report.methods import describe_methods
from mbdsl.report.spreadsheets import league_rows
from mbdsl.report.terminal import describe_results
from mbdsl.resolve.prose import condition_words, formula_words

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
SELF, GROUP, ALONE, NONE = "Self-help", "Group counselling", "Individual counselling", "No contact"
SPEC = f"""
data "{ROOT / "examples/smoking/smoking.csv"}"
likelihood binomial
reference "{NONE}"
order "{SELF}", "{ALONE}", "{GROUP}", "{NONE}"
focus "{ALONE}"
better higher
effects random
outcome "Quit <b>& stayed\x07"

model random {{ reference "{GROUP}" }}
model fixed {{
  effects fixed
  base_case
  baseline 0.1
  diagnose nodesplit
}}
model large extends random {{ where study_sum(n) >= 200 and treatment != "{SELF}" }}
model smoked {{
  outcome "Still smoking"
  data "{ROOT / "examples/smoking/smoking.csv"}" {{ events = n - events }}
  effects fixed
  better lower
}}
"""


@pytest.fixture(scope="module")
def results():
    return mbdsl.run(mbdsl.parse(SPEC), progress=False)


@pytest.fixture(scope="module")
def folder(results, tmp_path_factory):
    results.save(out := tmp_path_factory.mktemp("submission") / "out")
    return out


def tables(blocks):
    return [block for block in blocks if isinstance(block, Table)]


def test_the_base_case_leads_though_its_dic_is_far_the_worst(results, capsys):
    assert results["fixed"].goodness.dic > results["random"].goodness.dic + 100
    first, second = results.record.findings[:2]
    assert "model fixed," in first.text and f"For {ALONE}, the odds ratio" in first.text
    assert "highest SUCRA" in first.text and second.lead == "Still smoking."
    show(describe_results(results.record))
    printed = capsys.readouterr().out
    assert re.findall(r"(?m)^(\w+)(?: \(base case\))?: binomial", printed) == ["fixed", "smoked"]
    assert results["fixed"].league().loc[ALONE, NONE] in printed


def test_sensitivity_analyses_are_turned_to_the_base_case_s_comparisons(results):
    found = results.sensitivity()
    for name in ("fixed", "random"):
        ratios = results[name].league(statistic="median").loc[ALONE, [SELF, GROUP, NONE]]
        assert found.xs(name, level="model")["median"].tolist() == pytest.approx(ratios.tolist(), rel=1e-3)
    assert found.xs("large", level="model").index.get_level_values("versus").tolist() == [GROUP, NONE]
    (shown,) = tables(describe_sensitivity(results.record, results.record.outcomes[0]))
    assert shown.headings[1:] == ("fixed (base case)", "random", "large") and shown.rows[0][3] == ""
    drawn = [
        line.get_xdata() for line in results.plot.sensitivity().axes[0].lines if line.get_marker() == "s"
    ]
    assert drawn[0] == pytest.approx(found.xs("fixed", level="model")["median"].tolist())


def test_an_outcome_and_its_complement_have_reciprocal_odds_ratios(results):
    medians = results.outcomes()["median"].unstack("model")
    assert (medians["fixed"] * medians["smoked"]).tolist() == pytest.approx([1, 1, 1], abs=0.03)
    assert len(results.plot.outcomes().axes) == 2
    assert "did you mean 'Still smoking'" in problems(lambda: results.sensitivity("Still smokin"))


def test_a_lumped_analysis_stands_beside_each_dose():
    found = mbdsl.run(spec("model split { }", "model lumped { dose lumped }"), frame(DOSES)).sensitivity()
    assert found.xs("lumped", level="model")["median"].round(9).nunique() == 2
    assert len(found) == 12


def test_the_forest_plot_shows_the_focus_against_each(results):
    fit = results["random"]
    (axes,) = fit.plot.forest().axes
    medians = next(line.get_xdata() for line in axes.lines if line.get_marker() == "o")
    assert medians == pytest.approx(fit.league(statistic="median").loc[ALONE].drop(ALONE).tolist(), rel=1e-3)


def test_a_large_league_table_keeps_every_number():
    rows = (f"s{t},{label},{20 + t * (label != 'ref')},100" for t in range(19) for label in ("ref", f"t{t}"))
    whole = spec("effects fixed", "reference ref")
    fit = mbdsl.run(whole, frame("\n".join(["study,treatment,events,n", *rows])))["main"]
    league, parts = fit.league(), tables(describe_league(fit.record))
    cells = {
        (row[0], column): cell.replace("\n", " ")
        for part in parts
        for row in part.rows
        for column, cell in zip(part.headings[1:], row[1:], strict=True)
    }
    assert len(parts) == 3 and cells == league.stack().to_dict()
    lower, upper = (fit.league(statistic=end) for end in ("lower", "upper"))
    bold = {(part.rows[i][0], part.headings[j]) for part in parts for i, j in part.strong}
    assert bold and bold == {pair for pair, clear in ((lower > 1) | (upper < 1)).stack().items() if clear}
    assert league.loc["t18", "t3"].replace(" (", "\n(") in [
        t.get_text() for t in fit.plot.league().axes[0].texts
    ]


def test_the_saved_league_table_has_every_pair_above_the_size_that_is_printed(monkeypatch):
    """Such a table is worked out from the draws, and must equal one from the reported contrasts."""
    whole = spec("effects fixed", "dose split", "order b, a")
    expected = list(league_rows(mbdsl.run(whole, frame(DOSES))["main"].record))
    monkeypatch.setattr("mbdsl.analysis.fitted.MOST_PAIRED", 2)
    large = mbdsl.run(whole, frame(DOSES))["main"].record
    assert not large.paired
    for found, row in zip(league_rows(large), expected, strict=True):
        assert list(found) == list(row)
        # Each column has its own number of decimals.
        ours, theirs = (re.findall(r"\d+\.\d+", " ".join(each.values())) for each in (found, row))
        assert list(map(float, ours)) == pytest.approx(list(map(float, theirs)), rel=0.01, abs=0.006)
    assert "tables/main.league.csv" in list(describe_league(large))[-1].words


def test_the_word_file_has_the_page_s_tables_and_figures(folder):
    page, document = (
        (folder / "report.html").read_text(encoding="utf-8"),
        docx.Document(folder / "report.docx"),
    )

    def plain(markup):
        return unescape(re.sub("<[^>]*>", "", markup)).replace("\x07", "")

    rows = {
        tuple(map(plain, re.findall(r"(?s)<t[dh]\b[^>]*>(.*?)</t[dh]>", row)))
        for row in re.findall(r"(?s)<tr.*?</tr>", page)
    }
    assert len(rows) > 50
    assert rows <= {tuple(cell.text for cell in row.cells) for each in document.tables for row in each.rows}
    captions = [plain(text) for text in re.findall(r"(?s)<figcaption>(.*?)</figcaption>", page)]
    in_word = [p.text.partition(". ")[2] for p in document.paragraphs if p.style.name == "Caption"]
    assert sorted(in_word) == sorted(captions) and len(document.inline_shapes) >= len(captions) > 10
    headings = [p.text for p in document.paragraphs if p.style.name == "Heading 1"]
    assert headings == [*map(plain, re.findall("<h2>(.*?)</h2>", page)), "Appendices"]
    assert "Effects: Quit <b>& stayed" in headings
    with ZipFile(folder / "report.docx") as package:
        assert Image.open(package.open("word/media/image1.png")).convert("RGB").getpixel((0, 0)) == (255,) * 3


def test_a_figure_has_one_caption_in_the_report_and_its_own_title_alone(folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert page.count("Relative effects: Still smoking") == 2  # for the focus, and against the reference
    assert not re.search(r"<text[^>]*>Relative effects", page)
    assert "Relative effects: Still smoking" in (folder / "figures/smoked-forest.svg").read_text(
        encoding="utf-8"
    )


def test_a_tall_figure_is_cut_between_its_rows():
    pixels = np.zeros((round(2.5 * PAGE_HEIGHT * DPI), 4, 4), np.uint8)
    pixels[::37] = 255
    pages = list(_pages(pixels))
    assert len(pages) == 3 and np.array_equal(np.vstack(pages), pixels)
    assert all(page[0].all() and len(page) <= PAGE_HEIGHT * DPI + 2 for page in pages)


def test_one_fit_saves_alone_and_runs_again(results, folder, tmp_path):
    mbdsl.open(folder)["smoked"].save(tmp_path / "one")
    opened = mbdsl.open(tmp_path / "one")
    assert list(opened) == ["smoked"] and len(list((tmp_path / "one/data").iterdir())) == 1
    assert opened["smoked"].contrasts().equals(results["smoked"].contrasts())
    assert mbdsl.run(tmp_path / "one/spec.mbn")["smoked"].contrasts().equals(results["smoked"].contrasts())


def test_level_and_versus_are_quantiles_of_the_draws(results):
    fit = results["fixed"]
    d = fit.draws.posterior["d"]
    drawn = (d.sel(treatment=GROUP) - d.sel(treatment=SELF)).values.ravel()
    found = fit.contrasts(versus=SELF, level=0.8)
    assert found.index.tolist() == [(ALONE, SELF), (GROUP, SELF), (NONE, SELF)]
    assert found.loc[(GROUP, SELF), ["lower", "upper"]].tolist() == pytest.approx(
        np.quantile(drawn, [0.1, 0.9])
    )
    assert fit.league(scale="link", statistic="upper", level=0.8).loc[GROUP, SELF] == pytest.approx(
        np.quantile(drawn, 0.9)
    )
    own = np.quantile(d.sel(treatment=SELF), 0.25)
    assert fit.parameters(level=0.5).loc[f"d[{SELF}]", "lower"] == pytest.approx(own)
    assert fit.predictions(level=0.5).loc[SELF, "lower"] == pytest.approx(
        1 / (1 + 9 * np.exp(-own)), rel=1e-4
    )
    assert (fit.ranks(level=0.01).eval("lower == upper")).all()
    for ask in (fit.contrasts, fit.league, fit.ranks, fit.predictions, fit.absolute_effects, fit.plot.forest):
        assert "between 0 and 1" in problems(lambda ask=ask: ask(level=95))


def test_figures_go_into_the_user_s_axes(results):
    figure = Figure(layout="constrained")
    left, right = figure.subplots(1, 2)
    assert results["fixed"].plot.forest(ax=left, level=0.9) is figure and not right.lines
    assert left.get_xscale() == "log" and "90% credible" in left.get_legend().texts[0].get_text()
    assert len(figure.axes) == 2 and results["fixed"].plot.forest() is not figure
    assert "2 panels, and ax gives 1" in problems(lambda: results.plot.outcomes(ax=right))
    assert "takes a matplotlib Axes" in problems(lambda: results["fixed"].plot.ranks(ax=figure))


def test_numbers_needed_as_altman_writes_them(results):
    rows = [{"median": 10, "lower": 4, "upper": -20}, {"median": -10, "lower": -40, "upper": -5}]
    assert _numbers_needed(rows, ("NNTB", "NNTH")) == [
        "NNTB 10.0 (NNTB 4.0 to ∞ to NNTH 20.0)",
        "NNTH 10.0 (5.0 to 40.0)",
    ]
    needed = next(t for t in tables(describe_answers(results["fixed"].record)) if "NNT" in t.headings[-1])
    assert needed.rows[1][0] == ALONE and needed.rows[1][-1].startswith("NNTB")


def test_the_node_split_table_has_each_difference(results):
    fit = results["fixed"].record
    (shown,) = tables(describe_check("fixed", fit, "nodesplit", 60))
    for cells, row in zip(shown.rows, fit.checks["nodesplit"].rows, strict=True):
        ratio = float(cells[shown.headings.index("ratio")].split()[0])
        assert ratio == pytest.approx(np.exp(row["difference"]["median"]), abs=0.006)


@given(st.lists(st.tuples(st.floats(-3, 3), st.floats(0.02, 1.5)), min_size=1, max_size=8))
def test_a_column_has_one_number_of_decimals_and_tells_the_truth(effects):
    rows = [{"median": m, "lower": m - half, "upper": m + half} for m, half in effects]
    numbers = [re.findall(r"-?[\d.]+", cell) for cell in estimate_column(rows)]
    assert len({len(text.partition(".")[2]) for cell in numbers for text in cell}) == 1
    for cell, row, (_, half) in zip(numbers, rows, effects, strict=True):
        assert list(map(float, cell)) == pytest.approx(list(row.values()), abs=half)


def test_a_small_ratio_is_never_written_as_zero():
    rows = [{"median": 0, "lower": -7, "upper": 7}, {"median": 0.5, "lower": 0, "upper": 1}]
    assert estimate_column(rows, True) == ["1.00 (<0.01, 1096.63)", "1.65 (1.00, 2.72)"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            'not missing(age) and (year >= 1990 or `risk of bias` != "high")',
            'there was a value for age and (year was at least 1990 or risk of bias was not "high")',
        ),
        ('study_any(agent not in ["a", "b"])', 'agent was not "a" or "b" in some arm of the study'),
        ("not study_sum(n) / 2 < 50", "it was not so that (the study's total of n / 2 was below 50)"),
    ],
)
def test_conditions_in_words(text, words):
    assert condition_words(mbdsl.expression(text)) == words


def test_the_methods_hold_no_code_and_say_whom_each_part_is_for(results):
    assert (
        formula_words(mbdsl.expression("a * (b - (x - 1)) ^ (h + 1)"), True)
        == "a \u00d7 (b \u2212 (x \u2212 1))^{h + 1}"
    )
    said = {b.words: b.lead for b in describe_methods(results.record) if hasattr(b, "words")}
    assert not re.search(r"[=!<>]=|study_sum|\*", " ".join(said))
    assert said["Effects were fixed: the same in every study."] == "In models fixed and smoked:"
    assert said[f"The reference treatment was {GROUP}."] == "In models random and large:"


def test_a_wide_table_breaks_no_name_or_number_in_80_columns(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    name, cells = "exchangeable_emax_and_ed50.interaction", [f"{i}.25 (0.13, 10.29)" for i in range(5)]
    show([table(["model", *"abcde"], [[name, *cells]])])
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= 80
    assert printed.count(name) == 3 and all(cell in printed for cell in cells)
