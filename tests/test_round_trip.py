"""Printing and parsing are inverses, and no text makes the parser crash."""

import pytest
from conftest import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st

import mbdsl
from mbdsl.ir.checks import CONSISTENCY, LINKS
from mbdsl.ir.curves import FORMULAS
from mbdsl.ir.data import LIST_ROLES, ROLES
from mbdsl.ir.expression import COMPARISONS, Binary, Call, Membership, Name, Number, Text, Unary
from mbdsl.ir.expression_text import expression_text
from mbdsl.ir.priors import FAMILIES

words = st.sampled_from(["a", "not", "in", "for", "all", "none", "model", "x_1", "É"])
texts = words | st.text(st.characters(exclude_characters="\n\r\0", exclude_categories=["Cs"]), max_size=8)
texts |= st.text('"`#\\{}(),@. a1', max_size=6)
sizes = st.floats(1e-12, 1e12)
names = st.builds(Name, name=texts.filter(bool))
operators = st.sampled_from(["+", "-", "*", "/", "^", "and", "or", *COMPARISONS])
leaves = names | sizes.map(lambda value: Number(value=value)) | st.builds(Text, value=texts)
expressions = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.builds(Binary, operator=operators, left=inner, right=inner),
        st.builds(Unary, operator=st.sampled_from(["-", "not"]), operand=inner),
        st.builds(Call, function=st.just("max"), arguments=st.lists(inner, min_size=2, max_size=3)),
        st.builds(
            Membership, item=inner, choices=st.lists(inner, min_size=1, max_size=2), negated=st.booleans()
        ),
    ),
    max_leaves=8,
)
tests = st.builds(Binary, operator=st.sampled_from(COMPARISONS), left=names, right=leaves)
conditions = tests | st.builds(Binary, operator=st.sampled_from(["and", "or"]), left=tests, right=tests)
single_roles = st.sampled_from([role for role in ROLES if role not in LIST_ROLES])
tables = st.builds(
    mbdsl.Data,
    path=texts,
    wide=st.booleans(),
    sheet=st.none() | texts,
    encoding=st.sampled_from([None, "cp1252"]),
    roles=st.dictionaries(single_roles, names | conditions, max_size=2)
    | st.dictionaries(st.sampled_from(LIST_ROLES), st.lists(names, min_size=1, max_size=3, unique=True)),
)


@st.composite
def priors(draw, name):
    scalar = name in ("tau", "mu") or "." in name
    positive = name in ("tau", "ed50", "gap", "hill", "rate", "step", "k") or name.endswith(".sd")
    family = draw(st.sampled_from([f for f in FAMILIES if not positive or f not in ("normal", "student_t")]))
    count = len(FAMILIES[family].arguments)
    arguments = sorted(draw(st.lists(sizes, min_size=count, max_size=count, unique=True)))
    if family == "normal":
        arguments[0] *= -1
    squared = "^2" * (positive and scalar and draw(st.booleans()))
    label = None if scalar else draw(st.none() | texts)
    return mbdsl.Prior(parameter=name + squared, distribution=(family, *arguments), label=label)


FORMS = [
    "split",
    "lumped",
    *FORMULAS,
    "polynomial(3)",
    "fractional(-0.5, 0)",
    "linear_spline(0.25, 0.5)",
    "own",
]
OWN = mbdsl.Curve(
    name="own",
    dose="mg",
    parameters=["k", "λ"],
    positive=["k"],
    formula=mbdsl.expression("-λ * mg / (k + top_dose)"),
)
values = st.floats(-1e9, 1e9) | texts
regressions = st.builds(
    mbdsl.Regression,
    column=texts.filter(bool),
    centre=st.none() | values,
    slopes=st.sampled_from(["shared", "agent", "class", "exchangeable"]),
)
baselines = st.sampled_from([None, 0.12, "pooled", "pooled predictive", ("beta", 2, 3)]) | st.builds(
    mbdsl.Baseline, value=st.floats(-9, 9), on_link_scale=st.just(True)
)


@st.composite
def extras(draw, model):
    """How each parameter is shared, and what is predicted."""
    fields = {"exchangeable": [], "common": [], "fix": []}
    for name in model.effect_parameters:
        how = draw(st.sampled_from([None, *fields]))
        if how == "fix":
            fields[how].append(mbdsl.Fix(parameter=name, value=draw(sizes), label=draw(st.none() | texts)))
        elif how:
            fields[how].append(name + draw(st.sampled_from(["", " within class"])))
    doses = st.lists(sizes, max_size=2)
    if model.used_curves:
        fields |= {
            "predict_at": draw(doses),
            "predict_at_for": draw(st.dictionaries(words, doses, max_size=1)),
        }
    return fields | {
        "baseline": draw(baselines) if model.link_name != "smd" else None,
        "predict_with": {r.column: draw(values) for r in model.regress if draw(st.booleans())},
    }


@st.composite
def models(draw, name):
    common = sizes | st.dictionaries(st.text("ab -", max_size=3), sizes, min_size=1, max_size=2)
    model = mbdsl.Model(
        name=name,
        data=draw(st.lists(tables, max_size=2)),
        where=draw(st.lists(conditions, max_size=2)),
        # Survival takes other statements, which `survival_models` gives.
        likelihood=(likelihood := draw(st.sampled_from([each for each in LINKS if each != "survival"]))),
        link=draw(st.sampled_from([None, *LINKS[likelihood]])),
        effects=draw(st.sampled_from(["fixed", "random", "common"])),
        reference=draw(st.none() | texts),
        better=draw(st.sampled_from([None, "higher", "lower"])),
        curves=[OWN],
        dose=draw(st.sampled_from(FORMS)),
        dose_for=draw(st.dictionaries(words, st.sampled_from(FORMS), max_size=2)),
        common_dose=draw(st.none() | common),
        regress=draw(st.lists(regressions, max_size=1)),
        consistency=draw(st.sampled_from(CONSISTENCY)),
        describe=draw(st.sampled_from([(), ("age",), ("none",), ("mean age", "year")])),
        risk_of_bias=draw(st.sampled_from([None, "rob", "none", "RoB 2"])),
        diagnose=draw(st.sampled_from([(), ("ume",), ("all", "loo")])),
        splits=draw(st.sampled_from([(), [("vs", "t-PA@2")]])),
        ess=draw(st.sampled_from([1000, 100, 100_000])),
        seed=draw(st.integers(0, 2**53 - 1)),
    )
    if model.common_dose:
        model = model.replace(**draw(extras(model)))
    chosen = draw(st.sets(st.sampled_from(model.free_parameters())))
    return model.replace(priors=[draw(priors(parameter)) for parameter in sorted(chosen)])


@st.composite
def survival_models(draw, name):
    hazards = ["weibull", "gompertz", "piecewise(0.5, 12)", "fractional(-2, 0.5)", "spline", "gengamma"]
    holds = st.sampled_from([None, "patients", "intervals", "curves"])
    return mbdsl.Model(
        name=name,
        data=[table.replace(wide=False, holds=draw(holds)) for table in draw(st.lists(tables, max_size=2))],
        likelihood="survival",
        hazard=draw(st.sampled_from(hazards)),
        treats=draw(st.sampled_from([(), ("level",), ("level", "shape")])),
        effects=draw(st.sampled_from(["fixed", "random"])),
        reference=draw(texts),
        baseline=draw(st.none() | st.builds(mbdsl.Baseline, study=texts)),
        time_unit=draw(st.sampled_from([None, "days", "months"])),
        diagnose=draw(st.sampled_from([(), ("proportional", "loo")])),
    )


@st.composite
def specs(draw):
    chosen = draw(st.lists(words | st.just("main"), min_size=1, max_size=3, unique=True))
    return mbdsl.Spec(models=[draw(models(name) | survival_models(name)) for name in chosen])


@given(expressions)
@settings(max_examples=300)
def test_expressions_round_trip(expression):
    assert mbdsl.expression(expression_text(expression)) == expression


@pytest.mark.slow
@given(specs())
@settings(max_examples=150)
def test_specs_round_trip(spec):
    text = spec.to_mbn()
    assert mbdsl.parse(text) == spec
    assert mbdsl.parse(text).to_mbn() == text


EXAMPLE = (ROOT / "examples/migraine/migraine.mbn").read_text(encoding="utf-8")
edits = st.tuples(
    st.integers(250, len(EXAMPLE)), st.integers(0, 6), st.text('(){}[],"`=~^@\n -.1e', max_size=2)
)


@pytest.mark.slow
@given(st.lists(edits, min_size=1, max_size=3))
@settings(max_examples=200)
def test_a_damaged_spec_parses_or_gets_a_message_with_its_place(changes):
    text = EXAMPLE
    for start, length, insert in changes:
        text = text[:start] + insert + text[start + length :]
    try:
        spec = mbdsl.parse(text, "m.mbn")
    except mbdsl.InputError as found:
        assert all(problem.origin.file == "m.mbn" for problem in found.problems)
    else:
        assert mbdsl.parse(spec.to_mbn()) == spec
