"""`weight`, `bias`, and `regress` on an expression."""

import numpy as np
import pandas as pd
import pytest
from conftest import flagged, frame, problems, program, spec
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import mbdsl
from mbdsl.plan.equations import Equations

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")

# Made-up trials. Z is the control, and study 5 has no arm of it.
TRIALS = frame("""study,treatment,mean,se,events,n,rob,year
1,Z,1.0,0.2,12,100,low,2001
1,A,1.5,0.2,20,100,low,2001
2,Z,2.0,0.3,8,60,high,1995
2,A,3.4,0.2,22,60,high,1995
2,B,3.6,0.3,24,64,high,1995
3,Z,0.5,0.1,40,200,low,2010
3,B,1.4,0.2,66,200,low,2010
4,Z,1.1,0.2,2,40,high,1990
4,B,2.5,0.3,12,44,high,1990
5,A,2.0,0.2,18,80,high,2005
5,B,2.3,0.2,22,80,high,2005
""")
MEANS, COUNTS = TRIALS.drop(columns="events"), TRIALS.drop(columns=["mean", "se"])
HIGH = (TRIALS.rob == "high").to_numpy()
NORMAL = "likelihood normal", "effects fixed", "reference Z"
BIAS, HALF = 'bias where rob == "high"', 'weight 0.5 where rob == "high"'


def fitted(table, *lines, **options):
    return mbdsl.run(spec(*lines), table, **options)["main"]


def plan_of(table, *lines):
    return mbdsl.compile(spec(*lines), table)["main"].plan


def least_squares(extra=(), weight=1.0):
    """The estimates and SEs of d[A], d[B] and the coefficients of any extra columns."""
    x = np.column_stack(
        [TRIALS.treatment == "A", TRIALS.treatment == "B", *extra, np.eye(5)[TRIALS.study - 1]]
    )
    precision = weight / TRIALS.se.to_numpy() ** 2
    covariance = np.linalg.inv(x.T * precision @ x)
    return (covariance @ x.T @ (precision * TRIALS["mean"]))[:-5], np.sqrt(covariance.diagonal())[:-5]


def assert_close(fit, keys, expected):
    found = fit.parameters().loc[keys]
    assert found["mean"].to_numpy() == pytest.approx(expected[0], abs=0.015)
    assert found["sd"].to_numpy() == pytest.approx(expected[1], rel=0.05)


def test_a_bias_has_its_closed_form_and_answers_are_without_it(each_route):
    fit = fitted(MEANS, *NORMAL, BIAS, ess=4000)
    expected = least_squares([HIGH & (TRIALS.treatment != "Z")])
    assert_close(fit, ["d[A]", "d[B]", 'bias[rob == "high"]'], expected)
    assert fit.contrasts()["mean"].to_numpy()[:2] == pytest.approx(expected[0][:2], abs=0.015)


def test_a_weight_has_its_closed_form(each_route):
    fit = fitted(MEANS, *NORMAL, 'weight 0.2 where rob == "high"', ess=4000)
    assert_close(fit, ["d[A]", "d[B]"], least_squares(weight=np.where(HIGH, 0.2, 1)))


def test_exchangeable_biases_have_their_closed_form():
    lines = 'bias rob where rob == "high" exchangeable', "prior bias.sd ~ uniform(0.3, 0.3001)"
    fit = fitted(MEANS, *NORMAL, *lines, ess=4000)
    active = (TRIALS.treatment != "Z").to_numpy()
    x = np.column_stack(
        [TRIALS.treatment == "A", TRIALS.treatment == "B", HIGH & active, np.eye(5)[TRIALS.study - 1]]
    )
    together = np.equal.outer(*[TRIALS.study.to_numpy()] * 2) * np.outer(HIGH & active, HIGH & active)
    precision = np.linalg.inv(np.diag(TRIALS.se**2) + 0.09 * together)
    covariance = np.linalg.inv(x.T @ precision @ x)
    expected = (covariance @ x.T @ precision @ TRIALS["mean"])[:3], np.sqrt(covariance.diagonal())[:3]
    assert_close(fit, ["d[A]", "d[B]", "bias.mean[rob]"], expected)
    assert [key for key in fit.parameters().index if key.startswith("bias[")] == [
        "bias[rob, 2]",
        "bias[rob, 4]",
    ]


@given(
    names=st.permutations(["Z", "A", "B"]),
    rows=st.permutations(range(len(TRIALS))),
    reference=st.sampled_from("ZAB"),
)
def test_the_direction_of_a_bias_follows_no_name_order_or_reference(names, rows, reference):
    renamed = dict(zip("ZAB", names, strict=True))
    table = MEANS.assign(treatment=MEANS.treatment.map(renamed)).iloc[list(rows)]
    plan = plan_of(table, *NORMAL[:2], f"reference {reference}", f"{BIAS} against {renamed['Z']}")
    effects = Equations(plan).solved({"d": np.zeros(2), "bias_1": np.ones(1)})["mean_effect"]
    arms = zip(plan.trials.study, plan.trials.arm_labels, effects, strict=True)
    biased = {(plan.trials.studies[study], label) for study, label, effect in arms if effect}
    assert biased == {("2", renamed["A"]), ("2", renamed["B"]), ("4", renamed["B"])}
    assert set(effects) == {0, 1}


@given(weight=st.floats(0.001, 0.999), likelihood=st.sampled_from(["binomial", "poisson"]))
def test_a_weight_is_a_power_of_the_likelihood(weight, likelihood):
    table = COUNTS.assign(exposure=COUNTS.n * 1.5)
    (block,) = plan_of(table, f"likelihood {likelihood}", f'weight {weight} where rob == "high"').blocks
    rows, power = block.unweighted.inputs, block.inputs["weight"]
    assert sorted(power) == sorted(np.where(HIGH, weight, 1)) and sorted(rows["events"]) == sorted(
        COUNTS.events
    )

    def real(level):
        if likelihood == "poisson":
            return stats.poisson.logpmf(rows["events"], np.exp(level) * rows["exposure"])
        return stats.binom.logpmf(rows["events"], rows["n"], 1 / (1 + np.exp(-level)))

    one, other = (block.deviance(block.fitted({"level": np.full(11, level)})) for level in (-1.0, -2.0))
    assert (other - one) / 2 == pytest.approx(power * (real(-1.0) - real(-2.0)))
    assert block.deviance(block.family.observed(block.inputs)) == pytest.approx(0, abs=1e-9)


def test_both_samplers_agree_on_fractions_of_counts(request):
    lines = "reference Z", "effects fixed", 'weight 0.3 where rob == "high"'
    usual = fitted(COUNTS, *lines, ess=4000).parameters()
    request.getfixturevalue("hamiltonian")
    assert_close(
        fitted(COUNTS, *lines, ess=4000), usual.index, (usual["mean"].to_numpy(), usual["sd"].to_numpy())
    )


def test_simulated_patients_are_whole_and_then_weighted():
    (block,) = plan_of(COUNTS, HALF).blocks
    rng = np.random.default_rng(0)
    drawn = (
        np.array([block.simulated(np.full(11, 0.3), rng)["events"] for _ in range(2000)])
        / block.inputs["weight"]
    )
    assert (drawn == drawn.round()).all()
    assert drawn.var(axis=0) == pytest.approx(0.21 * block.unweighted.inputs["n"], rel=0.15)


def test_weights_multiply_and_move_no_prior():
    plan = plan_of(MEANS, *NORMAL, HALF, "weight (year - 1980) / 100 where year < 2000")
    assert plan.blocks[0].inputs["weight"][plan.trials.baseline] == pytest.approx([1, 0.075, 1, 0.05, 0.5])
    assert plan.description.priors == plan_of(MEANS, *NORMAL).description.priors


def test_dic_is_compared_only_under_the_same_weights():
    models = "model plain {}", f"model biased {{ {BIAS} }}", f"model half {{ {HALF} }}"
    results = mbdsl.run(spec(*NORMAL, *models), MEANS)
    assert [row.dataset for row in results.record.compared] == [1, 1, 2]
    assert len(results.record.outcomes) == 1


def test_inheritance():
    others = (
        'model b extends a { weight 0.2 where rob == "high" }',
        "model c extends a {\nweight none\nbias none\n}",
    )
    whole = spec(f"model a {{\n{HALF}\n{BIAS}\n}}", *others)
    assert [weight.value.value for weight in whole["b"].weights] == [0.2] and whole["b"].bias
    assert not (whole["c"].weights or whole["c"].bias)


def test_a_bias_that_every_control_trial_has_is_said_to_rest_on_its_prior():
    fit = fitted(MEANS, *NORMAL, "bias old where year > 0")
    assert {"bias[old]", "d[A]", "d[B]"} <= flagged(fit)
    known = fitted(
        MEANS, *NORMAL, "bias old where year > 0", "prior bias ~ normal(0.3, 0.1) for old", ess=4000
    )
    estimate, se = least_squares()
    assert_close(known, ["d[A]", "d[B]"], (estimate - 0.3, np.hypot(se, 0.1)))


def test_contrasts_take_weights_and_biases_as_arms_do():
    first = TRIALS.groupby("study").transform("first")
    is_first = TRIALS.treatment == first.treatment
    table = TRIALS[["study", "treatment", "rob"]].assign(
        diff=(TRIALS["mean"] - first["mean"]).mask(is_first),
        se=TRIALS.se.where(is_first, np.hypot(TRIALS.se, first.se)),
    )
    expected = least_squares([HIGH & (TRIALS.treatment != "Z")], np.where(HIGH, 0.5, 1))
    assert_close(
        fitted(table, *NORMAL, BIAS, HALF, ess=4000), ["d[A]", "d[B]", 'bias[rob == "high"]'], expected
    )


@pytest.mark.parametrize(
    ("statement", "key", "values"),
    [
        ("regress log(year - 1980)", "log(year - 1980)", np.log([21, 15, 30, 10, 25])),
        ('regress (rob == "high") centred at 0', 'rob == "high"', [0, 1, 0, 1, 1]),
        ("regress size = 1 / study_sum(n) by agent", "size", 1 / np.array([200, 184, 400, 84, 160])),
        ("regress (year)", "year", [2001, 1995, 2010, 1990, 2005]),
    ],
)
def test_a_covariate_may_be_an_expression(statement, key, values):
    (modifier,) = plan_of(MEANS, *NORMAL, statement).level.modifiers
    assert modifier.covariate.label == key and modifier.covariate.values == pytest.approx(values)


def test_predictions_are_at_a_value_of_the_expression():
    fit = fitted(MEANS, *NORMAL, "regress old = year < 2000", "predict with old = 0", ess=4000)
    estimate, _ = least_squares([(TRIALS.year < 2000) & (TRIALS.treatment != "Z")])
    assert fit.contrasts()["mean"].to_numpy()[:2] == pytest.approx(estimate[:2], abs=0.015)


EVERYTHING = (
    "regress sqrt(study_sum(n))",
    "weight 0.5 where study in [1, 4]",
    'bias where rob == "high" against Z',
    "better higher",
    "baseline pooled",
)


def test_checks_and_saved_results(tmp_path):
    results = mbdsl.run(spec(*NORMAL, *EVERYTHING, "diagnose all"), MEANS)
    results.save(tmp_path / "out")
    assert mbdsl.open(tmp_path / "out")["main"].contrasts().equals(results["main"].contrasts())
    # The saved copy holds the values of the expressions, and not their columns.
    (copy,) = (tmp_path / "out/data").iterdir()
    assert "rob" not in pd.read_csv(copy)
    assert mbdsl.run(tmp_path / "out/spec.mbn")["main"].parameters().equals(results["main"].parameters())


def test_text_and_python_say_the_same():
    lines = (
        *EVERYTHING,
        "regress x = year / 10 by agent",
        "regress (1 / n)",
        'bias "no blind" where year < 3 exchangeable',
        "weight n / 500",
    )
    text = spec(*lines).to_mbn()
    assert all(f"{line}\n" in text for line in lines)
    high = mbdsl.expression('rob == "high"')
    model = mbdsl.Model(
        likelihood="binomial",
        effects="random",
        regress=mbdsl.expression("log(n)"),
        weights=mbdsl.Weight(value=0.5, where=high),
        bias=mbdsl.Bias(where=high, against="Z"),
    )
    assert mbdsl.Spec(models=[model]).to_mbn() == spec("regress log(n)", HALF, f"{BIAS} against Z").to_mbn()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("weight 50 where year < 2000", "a weight is from 0.001 to 1, not 50"),
        ("weight 0", "to leave one out, use 'where'"),
        ("weight year", "study 1: its weight is 2001"),
        ('weight 0.5 where treatment == "A"', "study 1: its rows differ in their weight"),
        ('weight 0.5 where rob == "High"', "rob is never 'High'"),
        ("weight 0.5 where year + 1", "not a yes or no"),
        ("weight 0.5 for 1", "choose studies with where"),
        (f"{HALF}\n{HALF}", "the weight of these studies is already stated"),
        ("bias rob", "needs a condition"),
        ("bias where rob", "a column alone is not a condition"),
        ("bias where n > 60", "study 2: its rows differ in whether n > 60"),
        ("bias where study == 5", "no study that meets this condition compares Z with another treatment"),
        (f"{BIAS} against z", "did you mean 'Z'"),
        ("prior bias ~ normal(0, 1)", "only 'bias where"),
        ("regress year + n", "one 'regress' line for each column"),
        ("regress 1 / n", "in brackets"),
        ("regress year / n", "in brackets"),
        ("regress log(year - 1990)", "study 4: log(year - 1990) is not a finite number"),
        ("regress n = log(n)", "already means something else"),
        ("regress exp(baseline_risk)", "cannot stand in an expression"),
        ("regress log(yaer)", "did you mean 'year'"),
        ("regress log(year)\npredict with year = 2000", "the covariate itself, `log(year)`"),
    ],
)
def test_mistakes(lines, message):
    assert message in problems(lambda: plan_of(MEANS, *NORMAL, lines))


def test_a_bias_needs_its_control_named():
    assert "does not state its reference" in problems(lambda: plan_of(COUNTS, BIAS))


def test_a_row_of_two_arms_cannot_choose_by_the_one_that_it_names_first():
    table = "study,treatment,versus,diff,se\n1,A,Z,1,0.2\n2,Z,B,1,0.2\n"
    assert "differs between the two arms" in problems(
        lambda: program(table, *NORMAL, 'weight 0.5 where treatment == "A"')
    )
