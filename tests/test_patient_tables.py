"""Reading patient rows, their covariates and the summaries of arms."""

import numpy as np
import pandas as pd
import pytest
from conftest import problems
from patient_trials import compiled, tables, text

import mbdsl
from mbdsl.ir.data import Data
from mbdsl.ir.priors import Distribution
from mbdsl.sampling.identity import identity
from mbdsl.starter import starter_spec


def changed(likelihood="binomial", own=None, rival=None):
    given = tables(likelihood, size=30)
    return given | {
        "own.csv": given["own.csv"].assign(**own or {}),
        "rival.csv": given["rival.csv"].assign(**rival or {}),
    }


def blank(column, count):
    return lambda rows: rows[column].mask(rows.index < count)


def test_blank_covariates_are_counted_and_the_line_that_is_offered_leaves_them_out():
    given = changed(own={"age": blank("age", 7)})
    message = problems(lambda: compiled(given=given))
    assert "age is blank for 7 patients" in message and message.count("error:") == 1
    plan = compiled(message.partition("with: ")[2], given=given).plan
    assert (
        plan.description.patients == 113
        and "'where' leaves out 7 patients of own.csv." in plan.description.notes
    )
    assert any("rival.csv is used whole" in note for note in plan.description.notes)
    complete = given | {"own.csv": given["own.csv"].dropna()}
    assert identity(plan) == identity(compiled(given=complete).plan)


def test_the_blanks_of_a_defined_covariate_are_named_by_their_column():
    spec = (
        text(terms=["regress decades"])
        .replace('"own.csv" {', '"own.csv" { decades = age / 10')
        .replace("age ~", "decades ~")
    )
    message = problems(lambda: mbdsl.compile(mbdsl.parse(spec), changed(own={"age": blank("age", 1)})))
    assert "age is blank for 1 patient," in message and "where not missing(age)" in message


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (
            changed(own={"age": lambda rows: rows.age / 100}, rival={"age_mean": 35}),
            "mean of 35 here, but 0.4",
        ),
        (changed(rival={"age_mean": 0.6, "age_sd": 0.1}), "are they in the same units?"),
        (changed(rival={"men": 60}), "if that is a percentage, divide it by 100"),
        (changed(rival={"age_sd": -1}), "for age, "),
        (changed(rival={"age_sd": np.nan}), "age_sd is blank"),
        (changed(own={"male": lambda rows: rows.male + 1}), "it is not always 0 or 1"),
        (changed(own={"male": lambda rows: rows.male.map({0: "F", 1: "M"})}), 'NAME = male == "M"'),
        (changed(own={"USUBJID": lambda rows: rows.index // 2}), "a patient counts twice"),
        (changed(own={"PARAMCD": ["OS", "PFS"] * 30}), 'where PARAMCD == "OS"'),
        (changed(own={"male": 1}), "the patients of an arm never differ in male"),
        (changed(own={"events": lambda rows: rows.events + 1}), "a patient's must be 1 or 0"),
        (changed(own={"events": blank("events", 1)}), "events is blank"),
        (changed(own={"age": lambda rows: rows.age.mask(rows.index < 2, 999)}), "where age != 999"),
        (changed(own={"age": lambda rows: rows.age.mask(rows.index < 2, -9)}), "where age != -9"),
        (changed(own={"male": lambda rows: rows.male.mask(rows.index < 4, 9)}), "male is 9 for 4 patients"),
        (changed(own={"events": 0}), "so they show no slope"),
        (changed(own={"male": lambda rows: 1 * (rows.index == 5)}), "fewer than 3 patients have male = 1"),
        (changed(own={"events": "yes"}), 'events = COLUMN == "yes"'),
        (
            changed(own={"age": lambda rows: rows.age.astype(str).mask(rows.index == 40, "50 y")}),
            "own.csv:41",
        ),
        (
            changed(own={"treatment": lambda rows: rows.treatment.mask(rows.index < 2, "C")}),
            "fewer than 3 patients",
        ),
        (
            changed(own={"treatment": lambda rows: rows.treatment.mask(rows.index < 5, "p")}),
            "differs only slightly",
        ),
    ],
)
def test_mistakes_in_the_tables_are_named(given, message):
    assert message in problems(lambda: compiled(given=given))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("age ~ normal(age_mean, age_sd), ", "", "rival.csv says nothing of age"),
        ("age ~ normal(age_mean, age_sd)", "age = age_mean", "nothing says how age is spread"),
        ("age ~ normal", "age = normal", "a distribution needs a ~"),
        ("age ~ normal", "age ~ weibull", "unknown distribution of a covariate"),
        ("normal(age_mean, age_sd)", "normal(lower = age_sd, upper = age_mean)", "give the mean and the SD"),
        ("normal(age_mean, age_sd)", "lognormal(age_mean, age_sd)", "name the mean and the SD"),
        ("bernoulli(men)", "bernoulli(men, n)", "these arguments do not fit bernoulli"),
        ("bernoulli(men)", "beta(mean = men, sd = 0.1)", "write male ~ bernoulli"),
        ("adjust male", "adjust male\npredict with male = 0.4", "a population with male ~ bernoulli(0.4)"),
        ("age ~ normal", "age ~ gamma", "would be its shape and rate"),
        ("male ~ bernoulli(men)", "male = 0.6", "for a share of them, write male ~ bernoulli"),
        (
            "adjust male",
            "adjust male\npopulation UK { age = 50, male = 0.4 }",
            "no patient can have another value",
        ),
        ('data patients "own.csv" {  }', "", "only patient rows can show how"),
        ('"own.csv" {', '"own.csv" { evnts = events', "did you mean 'events'"),
        ("adjust male", "adjust male by class", "write the covariates alone"),
        ("adjust male", "adjust male, twice = 2 * male", "twice"),
        ("adjust male", "link log", "a risk below 0 or above 1"),
        ("adjust male", "regress baseline_risk", "no one baseline risk"),
        ("adjust male", "time linear", "read at one time"),
        ("adjust male", "where smoker == 1", "has no column 'smoker'"),
        ("adjust male", "adjust male\npopulation UK { age ~ normal(60, 8) }", "male ~ bernoulli(0."),
        ("adjust male", "population UK { age ~ normal(60, 8), sex = 1 }", "no model depends on 'sex'"),
        ("adjust male", "population UK { age ~ normal(6000, 8) }", "same units"),
        ("adjust male", "population UK { age ~ normal(age_mean, 8) }", "cannot use a column"),
        ("adjust male", "population own { age = 50 }", "is a population already"),
        ("adjust male", "predict with population = UK", "unknown population 'UK'"),
    ],
)
def test_mistakes_in_the_spec_are_named(old, new, message):
    assert old in text()
    given = None if "own.csv" in old and not new else changed()
    given = given or {"rival.csv": changed()["rival.csv"]}
    assert message in problems(lambda: mbdsl.compile(mbdsl.parse(text().replace(old, new)), given))


def test_a_code_for_a_missing_outcome_is_refused_but_an_age_of_99_is_not():
    coded = changed("normal", own={"mean": lambda rows: rows["mean"].mask(rows.index == 3, -99)})
    message = problems(lambda: compiled(given=coded, likelihood="normal"))
    assert "where mean != -99" in message and "{ mean = mean * 1 }" in message
    coded["own.csv"].loc[5, "age"] = 999
    real = text(likelihood="normal").replace('"own.csv" {', '"own.csv" { mean = mean * 1, age = age * 1')
    assert mbdsl.compile(mbdsl.parse(real), coded)["main"].plan
    assert compiled(given=changed(own={"age": lambda rows: rows.age.mask(rows.index == 3, 99)})).plan


def test_a_standard_error_in_place_of_an_sd_is_remarked_on():
    def notes(**rival):
        return " ".join(compiled(given=changed(rival=rival)).plan.description.notes)

    assert "not an SE" in notes(age_sd=0.8) and "not an SE" not in notes()


@pytest.mark.parametrize("likelihood", ["binomial", "poisson", "normal"])
def test_init_writes_a_spec_for_patient_rows(likelihood, tmp_path):
    tables(likelihood, size=30)["own.csv"].to_csv(tmp_path / "own.csv", index=False)
    spec = starter_spec(Data(path=str(tmp_path / "own.csv")), tmp_path / "own.mbn")
    assert 'data patients "own.csv"' in spec and f"likelihood {likelihood}" in spec


def test_patient_rows_that_are_read_as_arms_get_a_hint():
    spec = mbdsl.parse('data "own.csv"\nlikelihood binomial\neffects fixed')
    assert "write 'data patients'" in problems(lambda: mbdsl.compile(spec, changed()["own.csv"]))


def test_published_contrasts_cannot_be_averaged_over_covariates():
    contrast = pd.DataFrame({"study": ["c"], "treatment": "B", "versus": "P", "diff": 1, "se": 0.2})
    line = 'data "c.csv" { age ~ normal(60, 8), male ~ bernoulli(0.5) }'
    assert "gives only contrasts" in problems(lambda: compiled(line, given=changed() | {"c.csv": contrast}))
    assert compiled(line, given=changed() | {"c.csv": contrast}, terms=()).plan.gives_contrasts.any()


def test_a_patient_must_have_the_same_cut_offs_as_the_rest_of_the_arm():
    given = changed("ordinal", own={"much": blank("much", 1)})
    assert "have different outcomes blank" in problems(lambda: compiled(given=given, likelihood="ordinal"))
    assert compiled(
        given=changed("ordinal", own={"much": np.nan}), likelihood="ordinal"
    ).plan.outcome.cutoffs[1:]


def test_reconstructed_rows_need_the_summaries_of_their_own_arm():
    given = changed("survival", rival={"treatment": ["C", "P"]})
    assert "no table has the patients or the curve of C" in problems(
        lambda: compiled(given=given, likelihood="survival")
    )
    given["rival.csv"] = given["rival.csv"][1:]
    assert "is spread among the patients of B" in problems(
        lambda: compiled(given=given, likelihood="survival")
    )


def test_the_covariates_of_a_survival_arm_of_one_patient_are_not_disclosed():
    given = changed("survival", own={"treatment": lambda rows: rows.treatment.mask(rows.index == 0, "C")})
    assert "fewer than 3 patients" in problems(lambda: compiled(likelihood="survival", given=given))
    assert compiled(likelihood="survival", given=given, terms=()).plan


def test_summaries_may_stand_beside_the_reconstructed_rows_themselves():
    given = changed("survival")
    beside = given["curves.csv"].merge(given["rival.csv"])
    beside.loc[beside.treatment.duplicated(), ["age_mean", "age_sd", "men"]] = np.nan
    spec = (
        text(likelihood="survival")
        .replace('data patients "curves.csv"', "")
        .replace('data "rival', 'data patients "rival')
    )
    plan = mbdsl.compile(mbdsl.parse(spec), {"own.csv": given["own.csv"], "rival.csv": beside[::-1]})[
        "main"
    ].plan
    assert identity(plan) == identity(compiled(given=given, likelihood="survival").plan)


def test_the_order_of_rows_and_true_for_1_give_the_same_model():
    words = {
        column: lambda rows, column=column: rows[column].map({1: "TRUE", 0: "FALSE"})
        for column in ("events", "male")
    }
    other = {name: table[::-1] for name, table in changed(own=words).items()}
    assert identity(compiled(given=other).plan) == identity(compiled(given=changed()).plan)


def test_a_covariate_of_whole_studies_has_no_prognostic_slope():
    given = changed(own={"year": 2020}, rival={"year": 2010})
    plan = compiled(given=given, terms=("regress year", "adjust age")).plan
    assert plan.variable["prognostic"].labels == ("age",) and "beta[year]" in " ".join(plan.description.notes)


def test_python_can_name_the_arguments_of_a_distribution():
    def stated(value):
        return mbdsl.TargetPopulation(name="UK", covariates={"age": value})

    spec = mbdsl.parse(text("population UK { age ~ gamma(mean = 60, sd = 8) }", terms=["regress age"]))
    assert spec["main"].populations == (stated(("gamma", {"mean": 60, "sd": 8})),)
    assert stated(Distribution.of("gamma", mean=60, sd=8)).covariates[0].value.keywords == ("shape", "rate")


def test_python_says_what_a_file_can():
    spreads = {"age": ("normal", "age_mean", "age_sd"), "male": ("bernoulli", "men")}
    model = mbdsl.Model(
        data=[mbdsl.Data(path="own.csv", holds="patients"), mbdsl.Data(path="rival.csv", covariates=spreads)],
        likelihood="binomial",
        effects="fixed",
        reference="P",
        regress="age",
        adjust="male",
        populations=mbdsl.TargetPopulation(name="the UK", covariates={"age": ("normal", 65, 8), "male": 1}),
    )
    spec = mbdsl.parse(text('population "the UK" { age ~ normal(65, 8), male = 1 }'))
    assert spec["main"] == model and mbdsl.parse(spec.to_mbn()) == spec


def test_an_unnamed_lognormal_is_on_the_log_scale():
    stated = "population UK { age ~ lognormal(log(50), 0.2), male ~ bernoulli(0.5) }"
    means = compiled(stated).plan.adjustment.by_name["UK"].means
    assert means[0] == pytest.approx(50 * np.exp(0.02))
