"""Curves, and the ways that agents share their parameters."""

import numpy as np
import pytest
from conftest import DOSES, fit, flagged, frame, problems, program, spec, traced
from hypothesis import given
from hypothesis import strategies as st
from scipy import interpolate

import mbdsl
from mbdsl.analysis.structure import Structure
from mbdsl.ir.curves import FAMILIES, FORMULAS, Curve, find_curve

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
X, AGENT, TOP = np.array([1, 2, 4, 5, 10, 20.0]), np.array([0, 0, 0, 1, 1, 1]), np.array([4] * 3 + [20] * 3)
OWN = "curve own(mg, top, λ > 0) = top * max(0, 1 - exp(-λ * mg), 0.1) * (mg >= 2 or mg in [1]) + (not mg < 9) / (1 / 0 + 1)\nprior λ ~ lognormal(0, 1)"
# The formulas of the language's table, written out by hand.
BY_HAND = {
    "linear": lambda x, top, slope: slope * x,
    "linear_intercept": lambda x, top, intercept, slope: intercept + slope * x,
    "loglinear": lambda x, top, slope: slope * np.log(1 + x),
    "exponential": lambda x, top, emax, rate: emax * (1 - np.exp(-rate * x)),
    "emax": lambda x, top, emax, ed50: emax * x / (ed50 + x),
    "sigmoid_emax": lambda x, top, emax, ed50, hill: emax * x**hill / (ed50**hill + x**hill),
    "polynomial(4)": lambda x, top, b1, b2, b3, b4: b1 * x + b2 * x**2 + b3 * x**3 + b4 * x**4,
    "fractional(-0.5)": lambda x, top, b1: b1 / np.sqrt(x),
    "fractional(0, 2)": lambda x, top, b1, b2: b1 * np.log(x) + b2 * x**2,
    "fractional(1, 1)": lambda x, top, b1, b2: b1 * x + b2 * x * np.log(x),
    "linear_spline(0.3)": lambda x, top, b1, b2: b1 * x + b2 * np.maximum(x - 0.3 * top, 0),
    "natural_spline(0.5)": lambda x, top, b1, b2: (
        b1 * x + b2 * (x**3 - 2 * np.maximum(x - top / 2, 0) ** 3 + np.maximum(x - top, 0) ** 3) / top**2
    ),
}
CLASSES = "".join(
    f"{row},{'class' if i == 0 else {'a': 'old', 'b': 'old', 'c': 'new'}.get(row.split(',')[1], '')}\n"
    for i, row in enumerate((DOSES + "s6,placebo,0,9,80\ns6,c,3,30,80\ns6,c,6,41,80").splitlines())
)


def priors_of(compiled):
    return {row.parameter: row.prior for row in compiled.plan.description.priors}


def test_every_curve_has_a_formula_by_hand():
    assert {name.partition("(")[0] for name in BY_HAND} | {"monotone"} == {*FORMULAS, *FAMILIES}


@pytest.mark.slow
@pytest.mark.parametrize("form", BY_HAND)
def test_the_program_and_the_predictions_follow_the_formula(form):
    compiled, rng = program(DOSES, f"dose {form}"), np.random.default_rng(0)
    values = {name: rng.uniform(0.5, 2, 2) for name in find_curve(form).parameters}
    expected = BY_HAND[form](X, TOP, **{name: value[AGENT] for name, value in values.items()})
    assert traced(compiled, **values)["d"] == pytest.approx(expected)

    draws, doses = {name: value[None] for name, value in values.items()}, np.array([0.3, 7, 33])
    expected = BY_HAND[form](doses, 20, **{name: value[1] for name, value in values.items()})
    assert compiled.plan.level.effects.curve_at("b", np.r_[0, doses], draws)[0] == pytest.approx(
        [0, *expected]
    )


@pytest.mark.parametrize("top", [0.04, 600])
def test_a_natural_spline_is_scipys_through_its_knots_and_straight_beyond(top):
    table = frame(DOSES).assign(dose=lambda t: t.dose * top / 20).to_csv(index=False)
    effects = program(table, "dose natural_spline(0.2, 0.7)").plan.level.effects
    draws = {name: np.array([[0, value]]) for name, value in (("b1", 1.0), ("b2", -2.0), ("b3", 3.0))}
    knots, grid = top * np.array([0, 0.2, 0.7, 1]), top * np.linspace(0, 1, 17)
    spline = interpolate.CubicSpline(knots, effects.curve_at("b", knots, draws)[0], bc_type="natural")
    assert effects.curve_at("b", grid, draws)[0] == pytest.approx(spline(grid))
    assert effects.curve_at("b", np.array([3 * top]), draws)[0] == pytest.approx(
        spline(top) + 2 * top * spline(top, 1)
    )


@pytest.mark.slow
def test_a_monotone_curve_adds_up_steps_of_one_sign():
    compiled, steps = program(DOSES, "dose monotone(decreasing)"), np.array([1, 2, 3, 4, 5, 6.0])
    assert compiled.plan.variable["step"].keys[:2] == ["step[a@1]", "step[a@2]"]
    assert traced(compiled, step=steps)["d"] == pytest.approx([-1, -3, -6, -4, -9, -15])
    between = compiled.plan.level.effects.curve_at("a", np.array([0.5, 3, 9]), {"step": steps[None]})
    assert between[0] == pytest.approx([-0.5, -4.5, -6])


@pytest.mark.slow
def test_a_users_curve_may_use_any_name_and_the_whole_language():
    compiled = program(DOSES, OWN, "dose own")
    assert compiled.plan.keys[1:5] == ["top[a]", "top[b]", "λ[a]", "λ[b]"]
    found = traced(compiled, top_=[2, 3], u03bb_=[0.05, 0.3])["d"]
    assert found == pytest.approx(
        np.array([2, 3])[AGENT] * np.maximum(1 - np.exp(-np.array([0.05, 0.3])[AGENT] * X), 0.1)
    )
    for name in ("lambda", "data", "jnp", "effect", "z", "u", "x"):
        compiled = program(DOSES, f"curve f(dose, {name}) = {name} * dose", "dose f")
        assert traced(compiled, **{f"{name}_": [1, 2]})["d"] == pytest.approx(X * (1 + AGENT))


@pytest.mark.slow
def test_each_arm_uses_its_own_agents_curve():
    compiled = program(DOSES, "effects fixed\ndose linear\ndose emax for b")
    eta = traced(compiled, mu=np.zeros(5), slope=[0.5], emax=[3], ed50=[10])["eta"]
    assert eta[5:8] - eta[5] == pytest.approx([0, 3 * 10 / 20 - 1, 3 * 20 / 30 - 1])  # s3: a@2, b@10, b@20
    assert eta[5:8].mean() == pytest.approx(0)  # which is its mu


@pytest.mark.slow
def test_agents_without_a_curve_stay_split_or_lumped():
    split = program(DOSES, "dose linear for a\nreference a@1")
    assert traced(split, slope=[0.5], d_basic=[1, 2, 3])["d"] == pytest.approx(
        [0.5, 1.5, 0.5, 1.5, 2.5, -0.5]
    )
    lumped = program(DOSES, "dose linear\ndose lumped for b").plan
    (d,) = lumped.derived
    assert d.keys == ["d[a@1]", "d[a@2]", "d[a@4]", "d[b]"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statements", "values", "keys", "emax", "ed50"),
    [
        ("common ed50", {"emax": [1, 2, 3], "ed50": 4}, ["ed50"], [1, 2, 3], [4, 4, 4]),
        (
            "common emax within class\nfix ed50 = 2",
            {"emax": [1, 2]},
            ["emax[new]", "emax[old]"],
            [2, 2, 1],
            [2, 2, 2],
        ),
        ("common ed50\nfix ed50 = 7 for b", {"emax": [1, 2, 3], "ed50": 4}, ["ed50"], [1, 2, 3], [4, 7, 4]),
        ("fix emax = 1\nfix emax = 5 for c", {"ed50": [1, 2, 3]}, ["ed50[c]"], [1, 1, 5], [1, 2, 3]),
    ],
)
def test_common_and_fixed_values_reach_the_right_agents(statements, values, keys, emax, ed50):
    compiled = program(CLASSES, "dose emax\ncommon_dose 1", statements)
    assert set(keys) <= set(compiled.plan.keys)
    x, agent = np.r_[X, 3, 6], np.r_[AGENT, 2, 2]
    assert traced(compiled, **values)["d"] == pytest.approx(
        np.array(emax)[agent] * x / (np.array(ed50)[agent] + x)
    )


def test_inheritance_of_sharing_and_of_curves():
    models = spec(
        "dose sigmoid_emax\ncommon_dose 1\nfix hill = 2 for a\ncommon hill\ndose linear for b",
        "model kept { exchangeable hill within class }\nmodel freed { independent hill }",
        "model other {\ndose loglinear for b\nfix hill = 3\n}",
    )
    assert (models["kept"].common, models["kept"].exchangeable, len(models["kept"].fix)) == (
        (),
        ("hill within class",),
        1,
    )
    assert (models["freed"].common, models["freed"].fix) == ((), ())
    assert models["other"].dose_for == (("b", "loglinear"),)
    assert [(fix.value, fix.label) for fix in models["other"].fix] == [(3, None), (2, "a")]


@pytest.mark.parametrize(
    ("formula", "in_units"),
    [
        ("a * (1 - exp(-b * x))", "b"),
        ("a * x^c / (b^c + x^c)", "b"),
        ("a + b * x^c", "b"),
        ("a * max(x - b, 0) + c", "ab"),
        ("a * min(x / b, 1)", "b"),
        ("a * sqrt(x / top_dose) + b * (x > c)", "c"),
        ("a + b * log(1 + x)", "ab"),
        ("a * b * x", "ab"),
    ],
)
def test_the_parameters_with_dose_units_are_found(formula, in_units):
    formula = mbdsl.expression(formula)
    names = sorted({node.name for node in formula.names()} - {"x", "top_dose"})
    assert Curve(name="f", parameters=names, formula=formula).in_dose_units == set(in_units)


def test_the_defaults_follow_the_stated_rules():
    assert priors_of(program(DOSES, "dose polynomial(2)"))["b2[b]"] == "normal(0, 0.025)"
    assert (
        priors_of(program(DOSES, "dose exponential"))["rate[b]"]
        == f"lognormal({np.log(np.log(2) / 10):.4g}, 1.5)"
    )
    own = program(DOSES, "curve f(x, a, k > 0) = a * x / (k + x)\ndose f\nprior k ~ lognormal(log(4), 1)")
    assert priors_of(own)["a[a]"] == "normal(0, 20)"
    by_class = program(
        CLASSES,
        "dose emax\ncommon_dose 1\nexchangeable ed50 within class\nprior log_ed50.mean ~ normal(0, 2) for new",
    )
    assert priors_of(by_class)["log_ed50.mean[new]"] == "normal(0, 2)"
    assert priors_of(by_class)["log_ed50.mean[old]"] == f"normal({np.log(20) / 2:.4g}, 1.5)"


UNIT_FREE = [form for form in BY_HAND if form not in ("loglinear", "fractional(0, 2)", "fractional(1, 1)")]
SHARING = ["", "exchangeable {}", "common {}", "exchangeable {} within class", "common {} within class"]


@pytest.mark.slow
@given(
    st.sampled_from([*UNIT_FREE, "monotone(increasing)"]),
    st.sampled_from(SHARING),
    st.lists(st.floats(1e-3, 1e3), min_size=3, max_size=3),
)
def test_default_priors_are_free_of_the_units_of_dose_outcome_and_covariate(form, sharing, factors):
    """With each parameter at the same point of its prior, every arm's mean is the same, but for its unit."""
    sharing = sharing.format(", ".join(find_curve(form).parameters)) * ("monotone" not in form)

    def means(dose, outcome, time):
        table = frame(CLASSES).assign(
            dose=lambda t: t.dose * dose,
            mean=lambda t: t.pop("events") / t.n * outcome,
            se=0.1 * outcome,
            weeks=lambda t: t.study.str[1].astype(int) ** 2 * time,
        )
        statements = f"likelihood normal\ndose {form}\ncommon_dose 1\nregress weeks by agent\n{sharing}"
        plan, draws = program(table.to_csv(index=False), statements).plan, {}
        for variable in plan.variables:
            points = []
            for prior in variable.priors:
                centre, scale = (0, *prior.given(draws))[-2:]
                point = np.ravel(centre + 0.3 * scale)
                points.append(np.exp(point) if prior.family == "lognormal" else point)
            draws[variable.symbol] = np.column_stack(points)
        effects = [plan.level.effects.curve_at(a, np.array([2.0 * dose]), draws)[0] for a in "abc"]
        modifier = draws["beta_1"][0] * plan.level.modifiers[0].covariate.centred[0]
        return np.concatenate([*effects, modifier, draws["mu"][0], draws["tau"][0]]) / outcome

    assert means(*factors) == pytest.approx(means(1, 1, 1), rel=1e-6)


@pytest.mark.slow
def test_a_class_with_one_member_is_fitted_and_named_when_all_are():
    found = fit(CLASSES, "dose lumped\nexchangeable d within class")
    assert found.converged
    assert list(found.draws["posterior"]["class"].values) == ["new", "old"]
    alone = fit(
        CLASSES.replace("b,", "a,").replace("s3,a,2", "s3,placebo,0"),
        "dose lumped\nexchangeable d within class",
    )
    assert "no class has two members" in str(alone.warnings[-1])


@pytest.mark.slow
def test_a_fixed_effect_is_reported_as_a_constant():
    found = fit(
        CLASSES, "dose lumped\neffects fixed\ncommon d within class\nfix d = 0.5 for c\nbetter higher"
    )
    assert found.converged
    assert found.parameters().loc["d[c]", ["lower", "upper"]].tolist() == [0.5, 0.5]
    assert found.parameters().loc["d[a]"].equals(found.parameters().loc["d[b]"])
    assert found.ranks().p_best.tolist() == pytest.approx([0, 0.5, 0.5, 0], abs=0.01)


APART = (
    "study,treatment,class,events,n\n1,P,,5,50\n1,A,x,9,50\n2,B,x,8,50\n2,C,y,20,50\n3,P,,5,40\n3,A,x,9,40"
)


def test_classes_can_join_a_network_and_the_output_says_so():
    assert (
        "rest wholly on effects' being common"
        in program(APART, "reference P\ncommon d within class").plan.description.notes[0]
    )
    assert "falls into pieces" in problems(lambda: program(APART, "reference P\nexchangeable d"))
    separate = APART.replace("B,x", "B,y")
    assert "falls into pieces" in problems(
        lambda: program(separate, "reference P\nexchangeable d within class")
    )


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("s5,a,4,64,149,old", "s5,a,4,64,149,", "the class of a is blank"),
        ("s4,b,10,30,91,old", "s4,b,10,30,91,new", "b@10 is in class 'new' here, but 'old' in row 7"),
        ("s5,a,4,64,149,old", "s5,a,4,64,149,new", "the doses of a are in different classes"),
        ("s5,a,4,64,149,old", "s5,a,4,64,149,Old", "'Old' differs only slightly from 'old'"),
    ],
)
def test_a_doubtful_class_is_an_error(old, new, cause):
    assert cause in problems(
        lambda: program(CLASSES.replace(old, new), "dose emax\ncommon emax within class")
    )


@pytest.mark.slow
def test_an_agent_with_too_few_doses_is_named_with_its_untrialled_effects():
    table = DOSES + "s6,placebo,0,9,80\ns6,c,3,30,80\n"
    found = fit(table, "effects fixed\ndose polynomial(2)\npredict at 1.5")
    assert flagged(found) == {"b1[c]", "b2[c]", "d[c@1.5]"}
    assert "'exchangeable b1' and 'common_dose'" in str(found.warnings[0])


@pytest.mark.parametrize(
    ("form", "key"), [("emax", "emax[a]"), ("linear_intercept", "intercept[a]"), ("linear", None)]
)
def test_with_no_events_on_placebo_only_a_straight_line_knows_its_height(form, key):
    table = "study,agent,dose,events,n\n" + "".join(
        f"{i},a,{x},{r},50\n" for i in (1, 2) for x, r in ((0, 0), (1, 9), (2, 14), (4, 20))
    )
    compiled = program(table, f"dose {form}")
    unbounded = Structure(compiled.plan, {}).unbounded
    keys = {compiled.plan.variable[symbol].keys[element] for symbol, element in unbounded}
    assert keys - {"ed50[a]"} == {key} - {None}


@pytest.mark.slow
def test_placebo_is_not_pooled_with_the_agents_when_one_of_those_is_the_reference():
    compiled = program(CLASSES, "dose lumped\nreference a\ncommon d")
    assert traced(compiled, d_basic=2, d_placebo=[-1])["d"] == pytest.approx([2, 2, -1])
    mixed = program(CLASSES, "dose lumped\ndose emax for a\nreference b\nexchangeable d within class")
    assert "d.mean[old]" in mixed.plan.keys


def test_the_agent_can_be_the_class():
    assert "d.mean[b]" in program(DOSES, 'data "" { class = agent }\nexchangeable d within class').plan.keys
