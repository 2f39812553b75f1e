"""`outcome`, `base_case`, `order`, `focus`, and the doses that a spec asks for."""

import numpy as np
import pytest
from conftest import DOSES, ROOT, frame, problems, spec

import mbdsl
from mbdsl.api.compiling import prepare
from mbdsl.results.outcomes import analyses
from mbdsl.syntax.layout import formatted

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
SMOKING = f'data "{ROOT / "examples/smoking/smoking.csv"}"'


def plans(*lines, table=DOSES):
    return {name: each.plan for name, each in prepare(spec(*lines), frame(table)).resolved.items()}


def test_the_statements_print_and_parse_back():
    whole = spec(
        "order b, a@2, placebo",
        'outcome "Pain ""free"""',
        "dose linear",
        "model one { focus a@2 }",
        "model two extends one {\nbase_case\ntarget_dose 3, 2\nequivalent_dose b@5\n}",
        "model three extends two { }",
    )
    assert [model.base_case for model in whole.models] == [False, True, False]
    assert (whole["three"].order, whole["three"].outcome) == (("b", "a@2", "placebo"), 'Pain "free"')
    assert mbdsl.parse(formatted(whole.to_mbn())) == whole
    for alone in (spec("base_case"), spec("model only { base_case }")):
        assert mbdsl.parse(alone.to_mbn()).models[0].base_case


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["base_case", "model m { }"], "is not inherited"),
        (["model m { base_case }", "model n { base_case }"], "both the base case of one outcome"),
        (["outcome Response"], "the title goes in quotes"),
        (["order a, b, a"], "a is listed twice"),
        (["order a, c"], "no model has a treatment 'c'"),
        (["focus a"], "several doses of a"),
        (["focus a@3"], "no model has a treatment 'a@3'"),
        (["target_dose 2"], "no model has a curve"),
        (["dose linear", "target_dose -0.5"], "odds ratio must be above 0"),
    ],
)
def test_mistakes(lines, cause):
    assert cause in problems(lambda: plans(*lines))


def test_the_stated_base_case_leads_and_else_the_first():
    found = plans(
        'model a1 { outcome "A" }',
        'model b1 { outcome "B" }',
        "model a2 extends a1 { base_case }",
        "model b2 extends b1 { effects fixed }",
        "effects random",
    )
    assert analyses(found) == [("A", "a2", ("a1",)), ("B", "b1", ("b2",))]


def test_untitled_models_are_one_outcome_only_if_they_saw_the_same():
    table = frame(DOSES)
    other = table.assign(events=table.events + 1)
    whole = spec("model a { }", "model b { }", 'model c { where study != "s5" }')
    resolved = prepare(whole, {"a": table, "b": other, "c": table}).resolved
    assert analyses({name: each.plan for name, each in resolved.items()}) == [
        ("", "a", ("c",)),
        ("", "b", ()),
    ]


def test_labels_reach_doses_lumped_agents_and_models_that_lack_them():
    found = plans(
        "order b, a@4",
        "focus b@10",
        "model split { }",
        "model lumped { dose lumped }",
        'model no_b { where agent != "b" and study in ["s1", "s5"] }',
    )
    shown = {name: [treatment.label for treatment in plan.shown] for name, plan in found.items()}
    assert shown == {
        "split": ["placebo", "b@5", "b@10", "b@20", "a@4", "a@1", "a@2"],
        "lumped": ["placebo", "b", "a"],
        "no_b": ["placebo", "a@4", "a@1", "a@2"],
    }
    foci = [plan.questions.focus for plan in found.values()]
    assert [focus and focus.label for focus in foci] == ["b@10", "b", None]


def test_order_and_focus_change_no_number():
    labels = [t.label for t in prepare(spec(SMOKING)).resolved["main"].plan.tabulated]
    plain = mbdsl.run(spec(SMOKING))["main"]
    order = ", ".join(f'"{label}"' for label in reversed(labels))
    directed = mbdsl.run(spec(SMOKING, f"order {order}", f'focus "{labels[2]}"'))["main"]
    assert directed.contrasts().equals(plain.contrasts())
    assert directed.parameters().equals(plain.parameters())


def test_target_and_equivalent_doses_of_straight_lines():
    fit = mbdsl.run(spec("dose linear", "target_dose 3", "equivalent_dose a@2"), frame(DOSES))["main"].record
    a, b = fit.draws["slope"].T
    assert [row["agent"] for row in fit.target_doses] == ["a", "b"]
    assert fit.target_doses[1]["median"] == pytest.approx(np.log(3) / np.median(b), rel=0.01)
    (row,) = fit.equivalent_doses
    assert row["median"] == pytest.approx(np.median(2 * a / b), rel=0.02)
