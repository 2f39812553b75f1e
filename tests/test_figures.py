import re
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from conftest import DOSES, frame, problems, spec

import mbdsl
from mbdsl.figures.gallery import exhibits
from mbdsl.figures.svg import as_svg

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")]
HOSTILE = ["$x$", "<script>", "_a", "=1+1", "Éxenatide", "url(#a) id=b"]


@pytest.fixture(scope="module")
def doses():
    lines = spec(
        "better higher\nreference placebo\ndose linear",
        "model line { baseline 0.15\npredict at 30\ndiagnose ume, predictive }",
        "model jump { dose linear_intercept\nreference a@2\neffects fixed }",
        "effects random",
    )
    return mbdsl.run(lines, frame(DOSES))


@pytest.fixture(scope="module")
def hostile():
    pairs = [(0, 1), (0, 2), (1, 2), (0, 3), (0, 4), (0, 5)]
    rows = (f"${s}$,{HOSTILE[t]},{20 + 5 * t + s},100" for s, pair in enumerate(pairs) for t in pair)
    a, b, c = (f'"{label}"' for label in HOSTILE[:3])
    lines = spec(
        f"effects fixed\nbetter higher\nreference {a}\ndiagnose nodesplit, influence",
        f"decision pick {{ options {a}, {b}, {c}\nbenefit = effect(main)",
        f"cost = {{ {a}: 0, {b}: 900, {c}: 500 }}\nthreshold 1000 }}",
    )
    return mbdsl.run(lines, frame("\n".join(["study,treatment,events,n", *rows])))


def texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")]


def words(figure):
    return " ".join(texts(as_svg(figure, "f")))


def marks(axes, marker):
    return np.vstack([line.get_xydata() for line in axes.lines if line.get_marker() == marker])


def labelled(axes, label):
    return next(line for line in axes.lines if line.get_label() == label).get_xydata()


def test_the_forest_has_the_contrasts_on_a_log_axis(doses):
    fit, chosen = doses["line"], ["b@5", "a@2", "a@30"]
    figure = fit.plot.forest(chosen, versus="b@5")
    (axes,) = figure.axes
    typical, new = (fit.contrasts(chosen, scale="natural", new_study=n).iloc[:2] for n in (False, True))
    wide, narrow = (line.get_xdata().reshape(-1, 3)[:, :2] for line in axes.lines[1:3])
    assert axes.get_xscale() == "log"
    assert np.allclose(marks(axes, "o")[:, 0], typical["median"], rtol=1e-3)
    assert np.allclose(narrow, typical[["lower", "upper"]], rtol=1e-2)
    assert np.allclose(wide, new[["lower", "upper"]], rtol=1e-2)
    assert "a@30 †" in words(figure) and "against b@5" in words(figure)


def test_the_league_reads_row_against_column(doses):
    fit, chosen = doses["line"], ["placebo", "a@4"]
    (axes,) = fit.plot.league(chosen).axes
    cells = {text.get_position(): text.get_text().replace("\n", " ") for text in axes.texts}
    assert cells[0, 1] == fit.league(chosen).loc["a@4", "placebo"]
    assert marks(axes, "^").round().tolist() == [[0, 1]]


def test_overlaid_curves_share_one_reference(doses):
    axes = doses.plot.curves(["line", "jump"]).axes[0]
    for name in doses:
        expected = doses[name].contrasts(["placebo", "a@4"], scale="natural")["median"].item()
        assert labelled(axes, name)[-1] == pytest.approx([4, expected], rel=1e-3)
    # Below the lowest dose, a curve with an intercept is an extrapolation.
    assert [labelled(axes, name)[0, 0] for name in ("line", "jump")] == [0, 1]
    split = mbdsl.Fit(doses["line"].record.further["split"]).contrasts(
        ["placebo", "a@1", "a@2", "a@4"], scale="natural"
    )
    assert np.allclose(marks(axes, "o"), np.c_[[1, 2, 4], split["median"][:3]], rtol=1e-3)


def test_absolute_curves_are_the_predictions(doses):
    axes = doses["line"].plot.curves(absolute=True).axes[1]
    expected = doses["line"].predictions(["placebo", "b@20"])["median"]
    assert np.allclose(labelled(axes, "line")[[0, -1], 1], expected)


def test_the_data_are_drawn_as_they_are(doses):
    plots = doses["line"].plot
    assert sorted(marks(plots.observed().axes[0], "o").tolist()) == [
        [0, 0.1],
        [0, 0.14],
        [1, 0.22],
        [2, 31 / 101],
        [2, 40 / 120],
        [4, 64 / 149],
    ]
    # s1 has two doses of a, and counts once.
    assert [text.get_text() for text in plots.network().axes[0].texts[:3]] == ["2", "2", "1"]
    (axes,) = plots.leverage().axes
    drawn = [point for line in axes.lines[3:] for point in line.get_xydata().tolist()]
    assert sorted(drawn) == sorted([p.residual, p.leverage] for p in doses["line"].deviance().itertuples())


def test_checks_and_decisions_show_their_tables(hostile):
    plots, appraisal = hostile["main"].plot, hostile.decisions["pick"]
    rows = sorted(hostile["main"].checks["nodesplit"].rows, key=lambda row: row["p"])
    for part, marker in (("direct", "o"), ("indirect", "s")):
        assert np.allclose(
            np.log(marks(plots.nodesplit().axes[0], marker)[:, 0]), [r[part]["median"] for r in rows]
        )
    frontier = appraisal.incremental().query("status == 'frontier'")[["benefit", "cost"]]
    assert np.allclose(labelled(appraisal.plot.plane().axes[0], "frontier"), frontier)
    curve = appraisal.acceptability().xs("_a", level="option")["p_optimal"].reset_index()
    assert np.allclose(labelled(appraisal.plot.acceptability().axes[0], "_a"), curve)


def test_labels_stay_text_and_the_gallery_repeats(hostile):
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        before = dict(dict.items(matplotlib.rcParams))
        found = exhibits(hostile.record, ["main"])
        assert dict(dict.items(matplotlib.rcParams)) == before
    assert found == exhibits(hostile.record, ["main"])
    shown = {exhibit.name: texts(exhibit.svg) for exhibit in found}
    assert len(shown) == len(found) == 15
    assert set(HOSTILE) <= set(shown["network"]) & set(shown["main-ranks"])
    assert set(HOSTILE[:3]) <= set(shown["pick-acceptability"])
    page = "".join(exhibit.svg for exhibit in found)
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len(set(ids)) and set(re.findall(r'(?:href="|"url\()#([^")]+)', page)) <= set(ids)
    assert "<script" not in page and "<style" not in page and "DOCTYPE" not in page


def test_an_untrustworthy_fit_says_so_on_every_figure(doses):
    fit = doses["line"].record
    broken = replace(fit, posterior=replace(fit.posterior, divergences=fit.posterior.size))
    found = [
        e
        for e in exhibits(replace(doses.record, models={"line": broken}), ["line"])
        if e.section != "evidence"
    ]
    assert len(found) == 12 and all("NOT TRUSTWORTHY" in exhibit.svg for exhibit in found)
    assert "NOT TRUSTWORTHY" not in words(doses["line"].plot.forest())


def test_a_figure_that_does_not_apply_says_what_to_add(doses, hostile):
    plots = hostile["main"].plot
    assert "dose emax" in problems(plots.curves)
    assert "dose column" in problems(plots.observed)
    assert "diagnose ume" in problems(plots.ume)
    assert "diagnose predictive" in problems(plots.predictive)
    assert "baseline pooled" in problems(lambda: doses["jump"].plot.curves(absolute=True))
    assert "did you mean 'line'" in problems(lambda: doses.plot.curves(["lin"]))
    assert "a@1 vs placebo" in words(doses["line"].ume.plot.forest())
