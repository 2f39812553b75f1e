"""Treatments made of components. With normal contrasts, fixed effects and vague priors, the posterior is the
weighted least squares solution, so the answers here are worked out by hand."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, command, fit, flagged, frame, problems, program, spec
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import content, copied, model_of

import mbdsl
from mbdsl.data import read_network
from mbdsl.diagnostics.additivity import two_sided_p
from mbdsl.plan.comparable import comparable

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
SUMS = 'likelihood normal\neffects fixed\ncomponents "+"\nsampler ess = 4000'
INACTIVE = f"{SUMS}\ninactive P"


def contrasts(*rows):
    """Made-up trials, each a treatment, what it is against, the difference and its SE."""
    lines = (f"s{i},{treatment},{versus},{diff},{se}" for i, (treatment, versus, diff, se) in enumerate(rows))
    return "\n".join(["study,treatment,versus,diff,se", *lines])


def arms(*studies):
    """Made-up trials of 100 patients an arm, each a mapping from treatment to events."""
    lines = (
        f"s{i},{label},{events},100" for i, study in enumerate(studies) for label, events in study.items()
    )
    return "\n".join(["study,treatment,events,n", *lines])


def near(summary, mean, sd):
    assert summary["mean"] == pytest.approx(mean, abs=0.08 * sd)
    assert summary["sd"] == pytest.approx(sd, rel=0.06)


def labels(plan):
    return [treatment.label for treatment in plan.trials.treatments]


TRIANGLE = contrasts(("A", "P", 1, 0.1), ("B", "P", 2, 0.1), ("A + B", "P", 3.3, 0.1), ("C", "A", -0.5, 0.1))
PIECES = contrasts(("A + B", "A", 1, 0.1), ("C + B", "C", 1.2, 0.1))


# The estimates.


def test_effects_are_the_least_squares_sums():
    found = fit(TRIANGLE, INACTIVE, 'predict at "C + B"')
    parameters = found.parameters()
    # The loop's excess of 0.3 is shared among its three trials.
    near(parameters.loc["component[A]"], 1.1, 0.1 * math.sqrt(2 / 3))
    near(parameters.loc["d[A + B]"], 3.2, 0.1 * math.sqrt(2 / 3))
    near(parameters.loc["d[C + B]"], 2.7, 0.1 * math.sqrt(2 / 3 + 1))
    near(found.contrasts(["B", "A+B+C"]).iloc[0], 1.7, 0.1 * math.sqrt(4 * 2 / 3 + 1))
    assert "independence" in found.record.posterior.method.lower()
    assert found.goodness.pd == pytest.approx(3, abs=0.2)


def test_an_interaction_takes_up_the_excess_in_every_treatment_that_has_its_parts():
    found = fit(TRIANGLE, INACTIVE, 'interaction "B + A"')
    near(found.components().loc["interaction", "B + A"], 0.3, 0.1 * math.sqrt(3))
    near(found.contrasts(["A + B + C"]).iloc[0], 3.8, 0.1 * math.sqrt(3))


def test_no_part_is_inactive_unless_it_is_named():
    found = fit(TRIANGLE, SUMS)
    # The three trials give A - P, B - P and A + B - P.
    near(found.parameters().loc["component[P]"], 0.3, 0.1 * math.sqrt(3))
    assert any("No part is inactive" in note for note in found.record.plan.description.notes)


def test_each_dosed_part_has_its_own_curve():
    table = contrasts(("a@10", "P", 1, 0.1), ("a@20 + k@2", "a@20", 3, 0.1), ("a@10 + T", "a@10", 0.5, 0.1))
    found = fit(table, INACTIVE, "dose linear", 'predict at "k@4 + a@5 + T"')
    near(found.parameters().loc["d[k@4 + a@5 + T]"], 7, 0.1 * math.sqrt(4 + 0.25 + 1))
    assert found.contrasts(["a@5", "k@1"], versus="P").extrapolated.tolist() == [False, True]


def test_doses_are_split_or_lumped():
    table = contrasts(
        ("a@1", "P", 1, 0.1), ("a@2 + B", "P", 3, 0.1), ("B+a@1", "P", 3, 0.1), ("a@0 + B", "P", 2, 0.1)
    )
    split, lumped = (program(table, INACTIVE, f"dose {form}").plan for form in ("split", "lumped"))
    assert split.variable["component"].labels == ("a@1", "a@2", "B")
    assert labels(split) == ["P", "a@1", "a@2 + B", "B", "B+a@1"]
    assert labels(lumped) == ["P", "a", "a + B", "B"]


def test_components_share_a_class():
    lines = "common component within class", "class one = A, B", "class other = C"
    near(fit(TRIANGLE, INACTIVE, *lines).parameters().loc["component[one]"], 1.6, 0.1 / math.sqrt(6))


def test_a_class_comes_from_the_arms_with_one_active_part():
    table = frame(arms({"P": 10, "A + P": 20, "B": 25, "A + B": 30}))
    table["class"] = ["", "old", "new", "both"]
    lines = 'components "+"', "inactive P", "common component within class"
    assert mbdsl.compile(spec(*lines), table)["main"].plan.variable["component"].labels == ("new", "old")
    assert "nothing gives the class of B" in problems(lambda: mbdsl.compile(spec(*lines), table.drop(2)))


def test_interactions_are_shrunk_together_and_an_untrialled_pair_is_drawn_from_them():
    alone = [(part, "P", 1, 0.01) for part in "ABC"]
    table = contrasts(*alone, ("A + B", "P", 2.6, 0.2), ("A + C", "P", 1.8, 0.2))
    priors = "prior interaction.mean ~ normal(0, 100)\nprior interaction.sd ~ uniform(0.1999, 0.2001)"
    found = fit(
        table, INACTIVE, "interaction pairs", "exchangeable interaction", priors, 'predict at "B + C"'
    )
    parameters = found.parameters()
    # The SD between them equals their SE, so each moves half way to their mean of 0.2.
    near(parameters.loc["interaction[A + B]"], 0.4, math.sqrt(0.02 + 0.04 / 4))
    near(parameters.loc["d[B + C]"], 2.2, math.sqrt(0.04 + 0.04))
    without = program(table, INACTIVE, "interaction pairs", "exchangeable interaction").plan
    assert "predict at" in problems(lambda: without.treatment("B + C"))


def with_age(*rows):
    table = frame(contrasts(*(row[:4] for row in rows)))
    return table.assign(age=[row[4] for row in rows])


AGES = with_age(
    ("A", "P", 1, 0.1, 0),
    ("A", "P", 2, 0.1, 1),
    ("B", "P", 0, 0.1, 0),
    ("B", "P", 3, 0.1, 1),
    ("C", "P", 0, 0.1, 0),
    ("A + C", "A", 0, 0.1, 1),
)


def test_the_slopes_of_components_add_up():
    found = mbdsl.run(spec(INACTIVE, "regress age centred at 0 by agent"), AGES)["main"]
    near(found.contrasts(["A + B"], at={"age": 1}).iloc[0], 5, 0.1 * math.sqrt(2))
    near(found.contrasts(["A + B + C"], at={"age": 1}).iloc[0], 5, 0.1 * math.sqrt(3))


@pytest.mark.parametrize(
    "lines",
    ["regress age", "regress age centred at 0", 'regress age centred at 2\nreference "A + B"'],
)
def test_a_shared_slope_gives_one_fit_whatever_the_centre_and_the_reference(lines):
    # A is 1 + age and B is 2 + age, exactly.
    rows = [("A", "P", 1, 0), ("A", "P", 2, 1), ("B", "P", 3, 1), ("A + B", "A", 2, 0), ("A + B", "P", 5, 1)]
    table = with_age(*((a, b, diff, 0.1, age) for a, b, diff, age in rows))
    found = mbdsl.run(spec(INACTIVE, lines), table)["main"]
    design = np.array([[1, 0, 0], [1, 0, 1], [0, 1, 1], [0, 1, 0], [1, 1, 2]])
    asked = np.array([1, 1, 4])
    sd = 0.1 * math.sqrt(asked @ np.linalg.solve(design.T @ design, asked))
    near(found.contrasts(["A + B"], versus="P", at={"age": 2}).iloc[0], 7, sd)


def test_a_shared_slope_needs_a_stated_reference_only_for_the_fit_with_free_effects():
    assert mbdsl.compile(spec(SUMS, "regress age"), AGES)
    checked = spec(SUMS, "regress age", "diagnose additivity")
    assert "does not state its reference" in problems(lambda: mbdsl.compile(checked, AGES))


def over_time(*studies):
    """Made-up means at weeks 2 and 4, each arm a label with its change a week."""
    rows = [
        (f"s{i}", label, week, 10 + slope * week, 0.1)
        for i, study in enumerate(studies)
        for label, slope in study.items()
        for week in (2, 4)
    ]
    return pd.DataFrame(rows, columns=["study", "treatment", "week", "mean", "se"])


def test_components_add_up_on_the_parameters_of_a_time_course():
    table = over_time({"P": 0, "A": 1}, {"A": 1, "A + B": 3}, {"C + D": 0, "C + D + B": 2})
    lines = "time linear", "correlation none", "predict with time = 4", 'predict at "B"'
    found = mbdsl.run(spec(INACTIVE, *lines), table)["main"]
    # The arms of a study share their start, so the difference of two slopes has variance 2 * 0.1^2 / (4 +
    # 16).
    sd = math.sqrt(0.02 / 20 / 2)
    near(found.parameters().loc["trend.component[B]"], 2, sd)
    near(found.components().loc["component", "B"], 8, 4 * sd)
    assert ("C + D", "P") not in found.contrasts().index and "d[C + D]" not in found.parameters().index
    assert set(found.times(2).index.get_level_values("treatment")) == {"A", "A + B", "B"}
    assert list(found.target_times(4).index) == ["A", "A + B", "B"]
    assert [axes.get_title() for axes in found.plot.over_time().axes] == ["A", "A + B", "B"]


def test_each_treated_parameter_shares_and_lumps_components_in_its_own_way():
    table = over_time({"P": 0, "a@1": 1, "a@2 + B": 3, "B": 1})
    lines = (
        "time polynomial(2)",
        "correlation none",
        "dose linear",
        "dose lumped on c2",
        "exchangeable component",
    )
    plan = mbdsl.compile(spec(INACTIVE, *lines, 'predict at "a@3 + B"'), table)["main"].plan
    variables = {variable.name: variable for variable in plan.variables}
    assert (variables["c1.component"].labels, variables["c2.component"].labels) == (("B",), ("a", "B"))
    assert variables["c1.component"].exchangeable and variables["c2.component"].exchangeable


@pytest.mark.slow
def test_survival_is_given_only_for_what_the_trials_can_compare(tmp_path):
    studies = [{"P": 10, "A": 20}, {"A": 10, "A + B": 20}, {"C": 10, "C + B": 20}]
    # Each arm's 60 times are the quantiles of an exponential distribution with that mean.
    quantiles = -np.log((np.arange(60) + 0.5) / 60)
    rows = [
        (i, label, mean * time, 1)
        for i, each in enumerate(studies)
        for label, mean in each.items()
        for time in quantiles
    ]
    pd.DataFrame(rows, columns=["study", "treatment", "time", "status"]).to_csv(
        tmp_path / "t.csv", index=False
    )
    lines = (
        'data patients "t.csv"',
        "likelihood survival",
        "hazard exponential",
        "effects fixed",
        'components "+"',
    )
    (tmp_path / "s.mbn").write_text("\n".join([*lines, "inactive P", "baseline from 0", "predict at time 4"]))
    done = command("run", tmp_path / "s.mbn", "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    saved = json.loads((tmp_path / "out/results.json").read_text(encoding="utf-8"))["models"]["main"]
    assert saved["parameters"]["component[B]"]["mean"] == pytest.approx(math.log(0.5), abs=0.02)
    assert list(saved["times"]["4"]["rmst"]) == ["P", "A", "A + B"]


# What is beyond the data.


@pytest.fixture(scope="module")
def pieces():
    lines = (
        "reference A",
        "better higher",
        "baseline 0",
        'predict at "A + C"',
        "diagnose influence, priors, thresholds",
    )
    return mbdsl.run(spec(SUMS, *lines), frame(PIECES))


def test_a_shared_part_is_estimated_across_pieces(pieces):
    near(pieces["main"].parameters().loc["component[B]"], 1.1, 0.1 / math.sqrt(2))
    near(pieces["main"].contrasts(["C", "C + B"]).iloc[0], 1.1, 0.1 / math.sqrt(2))


def test_no_table_gives_a_contrast_that_is_beyond_the_data(pieces):
    found = pieces["main"]
    assert set(found.contrasts().index) == {("A + B", "A"), ("C + B", "C")}
    assert found.league().loc["C", "A"] == "no estimate"
    assert math.isnan(found.league(statistic="median").loc["A + B", "C + B"])
    assert list(found.ranks().index) == list(found.predictions().index) == ["A", "A + B"]
    assert [key for key in found.parameters().index if key.startswith("d[")] == ["d[A + B]"]
    assert found.components().estimable.tolist() == [False, True, False]
    assert found.components()["median"].isna().tolist() == [True, False, True]
    assert {"d[C]", "d[C + B]", "d[A + C]", "component[A]", "component[C]"} == flagged(found)
    for word in ("influence", "priors"):
        assert set(found.check(word).moves_most) <= {"A + B vs A", "C + B vs C"}
        assert set(found.check(word).best) == {"A + B"}


@pytest.mark.parametrize("question", ["contrasts", "ranks", "predictions", "absolute_effects"])
def test_asking_for_what_is_beyond_the_data_is_an_error(pieces, question):
    assert "C against A is beyond the data" in problems(lambda: getattr(pieces["main"], question)(["A", "C"]))


def test_figures_leave_out_what_is_beyond_the_data(pieces):
    plot = pieces["main"].plot
    for figure in (plot.forest(), plot.ranks()):
        assert "cannot compare them" in figure.caption
    assert "beyond the data" in problems(lambda: plot.forest(["C"]))
    assert "no estimate" in [text.get_text() for text in plot.league().axes[0].texts]


def test_a_decision_cannot_rest_on_a_contrast_that_is_beyond_the_data():
    def decision(effect):
        return f'decision d {{\noptions C, "C + B"\nbenefit = {effect}\ncost = 1\n}}'

    assert "C against A is beyond" in problems(
        lambda: program(PIECES, SUMS, "reference A", decision("effect(main)"))
    )
    assert program(PIECES, SUMS, "reference A", decision("effect(main, versus = C)"))


def test_the_script_for_jags_leaves_out_what_is_beyond_the_data():
    key = mbdsl.compile(spec(SUMS, "reference A"), frame(PIECES), to="jags")["main"].key
    assert [name for kind, _, name in key if kind == "parameter" and name.startswith("d[")] == ["d[A + B]"]


def test_the_fit_with_free_effects_gives_nothing_between_pieces():
    found = fit(PIECES + "\ns9,C + B,B,1,0.1\ns8,A + D,D,1,0.1", SUMS, "reference A", "diagnose additivity")
    assert ("C", "A") in found.contrasts().index and ("C", "A") not in found.split.contrasts().index


def test_two_components_that_always_come_together():
    found = fit(contrasts(("A + B + C", "C", 1, 0.1), ("C", "P", 2, 0.1)), INACTIVE)
    near(found.components().loc["sum", "A + B"], 1, 0.1)
    assert flagged(found) == {"component[A]", "component[B]"}
    assert not found.components().loc["component", "A"].estimable


def test_a_trial_with_no_events_links_nothing():
    table = arms({"P": 10, "A": 20}, {"A": 0, "A + B": 0})
    found = fit(table, 'components "+"', "inactive P", "effects fixed")
    assert list(found.contrasts().index) == [("A", "P")]
    assert [row["network"] is None for row in found.record.pairwise] == [False, True]
    assert found.plot.pairwise() and found.plot.trials()


def test_a_combination_is_as_doubtful_as_its_part():
    table = arms({"P": 10, "A": 20}, {"P": 10, "B": 0})
    assert "d[A + B]" in flagged(
        fit(table, 'components "+"', "inactive P", "effects fixed", 'predict at "A + B"')
    )


def test_a_combination_is_as_doubtful_as_its_part_when_none_is_inactive():
    table = arms({"P": 10, "A": 20}, {"P": 10, "B": 0}, {"A": 20, "A + C": 30}, {"P": 10, "D": 15})
    found = fit(table, 'components "+"', "reference P", "effects fixed", 'predict at "B + C", "D + C"')
    assert "d[B + C]" in flagged(found) and "d[D + C]" not in flagged(found)


@pytest.mark.parametrize(
    ("studies", "reference", "doubtful"),
    [
        # A may fall without limit while B rises.
        ([{"P": 3, "A": 0}, {"P": 10, "A + B": 20}], "P", "AB"),
        # A reference with no events casts no doubt on the other components.
        ([{"P": 10, "A": 20}, {"P": 10, "B": 0}, {"P": 10, "C": 20}], "B", "B"),
        # No trial has events in both arms, but A and B are bounded above, and their sum below.
        ([{"P": 3, "A": 0}, {"P": 3, "B": 0}, {"P": 0, "A + B": 3}], "P", ""),
        # One piece bounds B, and so the other's empty arm does no harm.
        ([{"P": 3, "A": 4}, {"A": 3, "A + B": 0}, {"C": 10, "C + B": 12}, {"P": 9, "C": 0}], "P", "C"),
    ],
)
def test_empty_cells_cast_doubt_on_the_components_that_they_leave_unbounded(studies, reference, doubtful):
    found = fit(arms(*studies), 'components "+"', "inactive P", "effects fixed", f"reference {reference}")
    assert {key for key in flagged(found) if key.startswith("component")} == {
        f"component[{part}]" for part in doubtful
    }


TWO_GROUPS = arms({"P": 10, "A": 20}, {"P": 20, "A": 30}, {"A": 20, "A + B": 30}, {"C": 40, "C + B": 50})


def test_a_baseline_cannot_come_through_a_contrast_that_is_beyond_the_data():
    lines = 'components "+"', "inactive P", "effects fixed"
    assert program(TWO_GROUPS, *lines, "baseline from s2")
    for line in ("baseline from s3", "regress baseline_risk"):
        assert "treatments of study s3 with P" in problems(lambda: program(TWO_GROUPS, *lines, line))  # noqa: B023
    assert program(TWO_GROUPS, *lines, "regress baseline_risk", 'where study != "s3"')


def test_an_interaction_that_is_beyond_the_data_has_no_numbers():
    table = TRIANGLE + "\ns9,A + E,A,1,0.1"
    rows = fit(table, INACTIVE, 'interaction "A + B", "A + E"').components().loc["interaction"]
    assert rows.estimable.tolist() == [True, False] and rows["median"].isna().tolist() == [False, True]


def test_a_simulation_does_not_score_what_is_beyond_the_data():
    found = mbdsl.simulate(spec(SUMS, "reference A")["main"], frame(PIECES), datasets=2, ess=100)
    assert [key for key in found.performance().index if key.startswith("d[")] == ["d[A + B]"]


def test_a_curve_is_not_drawn_against_a_background_that_is_never_left_out():
    table = contrasts(("T + a@1", "T", 1, 0.1), ("T + a@2", "T", 2, 0.1))
    found = fit(table, SUMS, "dose linear", "reference T", "target_dose 1", "predict at 3")
    assert "no agent alone" in problems(found.plot.curves)
    assert found.record.target_doses == [] and "d[a@3]" not in found.parameters().index
    assert "a@2 against T is beyond" in problems(
        lambda: program(table, SUMS, "dose linear", "reference T", "equivalent_dose a@2")
    )
    near(found.contrasts(["a@3 + T"]).iloc[0], 3, 0.3 / math.sqrt(5))


PARTS = st.frozensets(st.sampled_from("ABCD"), min_size=1, max_size=3)


@settings(max_examples=30)
@given(
    st.lists(st.lists(PARTS, min_size=2, max_size=2, unique=True), min_size=1, max_size=5),
    st.permutations("ABCD"),
    st.data(),
)
def test_what_can_be_compared_is_the_rank_of_the_design_whatever_the_names(trials, names, data):
    def label(parts):
        return " + ".join(names["ABCD".index(part)] for part in sorted(parts))

    def row(parts):
        return np.array([part in parts for part in "ABCD"], float)

    every = sorted({parts for trial in trials for parts in trial}, key=sorted)
    table = contrasts(*((label(a), label(b), 1, 0.1) for a, b in trials))
    plan = program(table, SUMS, f'reference "{label(data.draw(st.sampled_from(every)))}"').plan
    groups = comparable(plan, [plan.treatment(label(parts)) for parts in every])
    design = [row(a) - row(b) for a, b in trials]
    for i, j in zip(*np.triu_indices(len(every), 1), strict=True):
        rank = np.linalg.matrix_rank([*design, row(every[i]) - row(every[j])])
        assert (groups[i] == groups[j]) == (rank == np.linalg.matrix_rank(design))


def test_names_and_the_reference_change_no_contrast_in_sparse_data():
    def contrast(a, b, c, reference):
        table = arms({a: 1, f"{a} + {b}": 4}, {c: 0, f"{b}+{c}": 3, a: 2})
        found = fit(
            table, 'components "+"', "effects fixed", "sampler ess = 4000", f'reference "{reference}"'
        )
        return found.contrasts([c, f"{a} + {b}"]).iloc[0]

    first, second = contrast("A", "B", "C", "A"), contrast("z", "m", "b", "b + m")
    assert first["mean"] == pytest.approx(second["mean"], abs=0.1 * first["sd"])


# Reading.


def test_the_order_and_spacing_of_parts_make_no_new_treatment():
    table = arms({"B+A": 20, "P": 10}, {"A + B": 25, "A": 12}, {"B + A": 22, "C+A": 12})
    assert labels(program(table, 'components "+"', 'reference "B +A"').plan) == ["A + B", "A", "C+A", "P"]
    assert "also spelt" in problems(lambda: program(table, 'components "+"', 'where treatment != "A + B"'))


def test_a_split_names_its_treatments_in_any_spelling():
    plan = program(TRIANGLE, INACTIVE, 'diagnose nodesplit("B+A" vs P)').plan
    assert plan.questions.splits == ((0, labels(plan).index("A + B")),)
    assert "one treatment" in problems(
        lambda: program(TRIANGLE, INACTIVE, 'diagnose nodesplit("B+A" vs "A + B")')
    )


def test_the_components_that_were_found_are_listed(tmp_path):
    (tmp_path / "t.csv").write_text(arms({"CD4+ cells": 20, "P": 10}))
    (tmp_path / "s.mbn").write_text(
        'data "t.csv"\nlikelihood binomial\neffects fixed\ncomponents "+"\ninactive P'
    )
    assert "2 components: CD4 and cells" in command("check", tmp_path / "s.mbn").stdout


@pytest.mark.parametrize(
    ("label", "line", "message"),
    [
        ("a + B", "", "'a' differs only slightly from 'A'"),
        ("A +", "", "has an empty part"),
        ("B + B", "", "has B twice"),
        ("C@10mg", "", "the dose in 'C@10mg' cannot be read"),
        ("A@5", "", "A has no dose, but is A@5"),
        ("C@0", "", "has only doses of 0"),
        ("C", "dose emax", "none of its components has a dose"),
        ("C", "inactive Q", "no component 'Q'"),
        ("C@1", "inactive C", "has doses, so it cannot be inactive"),
        ("C", 'interaction "A + C"', "no trial gave A + C together"),
        ("C", 'interaction "A + Q"', "no component 'Q'"),
        ("C", "interaction A", "two or more components"),
        ("C", 'interaction "A + B", "B + A"', "again"),
        ("C", 'inactive A\ninteraction "A + B"', "cannot interact"),
        ("C", 'predict at "A + Q"', "no component 'Q'"),
        ("C", "exchangeable d", "write 'component'"),
        ("C", "exchangeable interaction", "interaction pairs"),
        ("C", "prior component ~ normal(0, 1) for Q", "has a free component for 'Q'"),
    ],
)
def test_mistakes(label, line, message):
    table = arms({"P": 10, "A + B": 20}, {"P": 10, label: 20})
    found = problems(lambda: program(table, 'components "+"', line))
    assert message in found and found.count("error") <= 1


def test_statements_about_components_need_a_model_that_has_them():
    assert "no model has any" in problems(lambda: spec("inactive P"))
    both = spec(
        'components "+"',
        "inactive P",
        'predict at "A + C"',
        "model sums {}",
        "model free { components none }",
    )
    plans = {
        name: each.plan for name, each in mbdsl.compile(both, frame(arms({"P": 9, "A": 9, "C": 9}))).items()
    }
    assert "d" in plans["free"].variable and plans["sums"].questions.predicted


COLUMNS = (
    "study,talk,alfa,events,n\n1,0,0,10,100\n1,yes,0,20,100\n2,no,5,15,100\n2,1,2.5,30,100\n2,0,0,9,100\n"
)


def test_columns_give_what_labels_would(tmp_path):
    written = arms({"control": 10, "talk": 20}, {"alfa@5": 15, "talk + alfa@2.5": 30, "control": 9})
    written = written.replace("s0", "1").replace("s1", "2")
    labelled = model_of(tmp_path, written, 'components "+"', "inactive control", name="labels.csv")
    model = model_of(tmp_path, COLUMNS, "components talk, alfa as dose")
    assert content(read_network(model)) == content(read_network(labelled))
    assert content(read_network(copied(model, tmp_path)[0])) == content(read_network(labelled))


def test_a_wide_table_numbers_its_components_by_arm():
    table = "study,a1,a2,b1,b2,r1,r2,n1,n2\n1,0,1,0,0,5,9,50,50\n2,1,1,0,1,6,12,50,50"
    plan = program(table, 'data wide ""', "components a, b").plan
    assert labels(plan) == ["control", "a", "a + b"]
    assert [roles["treatment"] for roles in plan.description.roles.values()] == ["a, b"]


def test_a_blank_means_no_only_in_a_column_of_ticks():
    assert labels(program("study,a,b,events,n\n1,x,,5,50\n1,,x,9,50", "components a, b").plan) == ["a", "b"]
    unknown = "study,a,b,events,n\n1,1,0,5,50\n1,1,1,9,50\n1,0,,9,50"
    assert "b is blank" in problems(lambda: program(unknown, "components a, b"))
    assert "'alfa as dose'" in problems(lambda: program(COLUMNS, "components talk, alfa"))


def test_what_where_removes_is_dropped_from_the_saved_model(tmp_path):
    table = arms({"P": 10, "A": 20}, {"A": 10, "A + B": 20, "C": 5})
    lines = 'components "+"', "inactive P", 'interaction "A + B"', 'predict at "B + C"', 'where study == "s0"'
    model = model_of(tmp_path, table, *lines)
    assert "no such interaction" in " ".join(mbdsl.compile(model)["main"].plan.description.notes)
    assert mbdsl.compile(copied(model, tmp_path)[0])


def test_python_says_what_a_file_does():
    text = 'components talk, `none`, alfa as dose\ninactive "none"\ninteraction pairs\nclass new = talk, alfa'
    parsed = spec(text, 'predict at "talk + alfa@3", 4', "dose emax")
    built = mbdsl.Model(
        likelihood="binomial",
        effects="random",
        dose="emax",
        components=mbdsl.Components(columns=["talk", "none", "alfa"], doses=["alfa"]),
        inactive="none",
        interactions="pairs",
        component_classes={"talk": "new", "alfa": "new"},
        predict_combinations="talk + alfa@3",
        predict_at=4,
    )
    assert parsed["main"] == built and mbdsl.parse(parsed.to_mbn()) == parsed


# `diagnose additivity`.


def test_a_combination_that_departs_from_its_parts_is_named():
    alone = [(part, "P", 1, 0.1) for part in "ABCD"]
    table = contrasts(*alone, ("A + B", "P", 3, 0.1), ("C + D", "P", 2, 0.1), ("A + E", "P", 2, 0.1))
    found = fit(table, INACTIVE, "diagnose additivity")
    check, rows = found.checks["additivity"], {row["term"]: row for row in found.checks["additivity"].rows}
    assert check.facts == {"additivity": "better", "tests": 2} and list(rows) == ["A + B", "C + D"]
    near(rows["A + B"]["departure"], 1, 0.1 * math.sqrt(3))
    # The deviance falls by the square of z, and there is one more parameter.
    assert rows["A + B"]["delta_dic"] == pytest.approx(2 - 100 / 3, abs=0.5)
    assert "do not add up for A + B," in check.verdict and "whether A + E departs" in check.verdict
    near(found.split.parameters().loc["d[A + B]"], 3, 0.1)


def test_an_interaction_is_tried_across_the_combinations_that_have_it():
    alone = [(part, "P", 1, 0.01) for part in "ABC"]
    table = contrasts(*alone, ("A + B", "P", 2.4, 0.2), ("A + B + C", "P", 3.6, 0.2))
    rows = {
        (row["kind"], row["term"]): row
        for row in fit(table, INACTIVE, "diagnose additivity").checks["additivity"].rows
    }
    near(rows["interaction", "A + B"]["departure"], 0.5, 0.2 / math.sqrt(2))
    assert rows["interaction", "A + C"]["p"] == rows["combination", "A + B + C"]["p"]


def test_a_tail_that_is_thin_by_chance_makes_no_finding():
    # The true p is 0.0226, which is no finding among three tests. A count alone makes one for 1 seed in 10.
    samples = np.random.default_rng(0).normal(2.28, 1, (100, 2000))
    assert min(map(two_sided_p, samples)) > 0.05 / 3
    assert np.mean(list(map(two_sided_p, samples))) == pytest.approx(0.0226, rel=0.12)


def test_additivity_is_not_judged_without_evidence():
    star = fit(contrasts(("A", "P", 1, 0.1), ("A + B", "P", 3, 0.1)), INACTIVE, "diagnose additivity")
    assert star.checks["additivity"].facts == {"additivity": "untestable", "tests": 0}
    no_events = arms({"P": 2, "A": 2, "B": 1, "A + B": 0})
    assert (
        not fit(no_events, 'components "+"', "inactive P", "effects fixed", "diagnose additivity")
        .checks["additivity"]
        .rows
    )
    assert "additivity" not in spec("diagnose all")["main"].checks


# The whole product.


def test_an_untrialled_combination_is_ranked_costed_and_marked():
    decision = 'decision d {\noptions A, "B + C"\nbenefit = effect(main)\ncost = { A: 0, "B + C": 16 }\n}'
    results = mbdsl.run(
        spec(INACTIVE, "reference P", "better higher", 'predict at "B + C"', decision), frame(TRIANGLE)
    )
    ranks = results["main"].ranks()
    assert list(ranks.index[ranks.untrialled]) == ["B + C"] and ranks.loc["B + C", "median_rank"] == 2
    appraised = results.decisions["d"].record
    assert appraised.summaries["benefit"]["B + C"]["mean"] == pytest.approx(2.7, abs=0.02)
    assert "B + C is untrialled" in appraised.cautions[0]


@pytest.mark.slow
def test_the_example_is_saved_and_reported(tmp_path):
    done = command("run", ROOT / "examples/therapies/therapies.mbn", "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    saved = json.loads((tmp_path / "out/results.json").read_text(encoding="utf-8"))["models"]["additive"]
    # JAGS gives 0.524 and 1.370, under much the same priors.
    assert saved["parameters"]["component[SSRI]"]["median"] == pytest.approx(0.524, abs=0.02)
    assert saved["effects"]["Remote CBT + TCA"]["median"] == pytest.approx(1.370, abs=0.06)
    assert saved["untrialled"] == ["Remote CBT + TCA"] and saved["beyond_the_data"] == []
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "Effects of components" in page and "trialled together" in page
    opened = mbdsl.open(tmp_path / "out")["additive"]
    pd.testing.assert_frame_equal(
        opened.components(), pd.DataFrame(saved["components"]).set_index(["kind", "component"])
    )
    assert opened.contrasts(["SNRI + Self-help CBT"]).extrapolated.item()
