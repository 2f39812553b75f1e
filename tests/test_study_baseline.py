"""`baseline from STUDY`."""

import numpy as np
import pytest
from conftest import DOSES, fit, frame, problems, program, spec

import mbdsl

# Made-up means. Study 3 has no arm of A.
MEANS = """study,treatment,mean,se,age
1,A,1.0,0.3,40
1,B,2.1,0.2,40
2,A,3.0,0.2,50
2,B,3.5,0.4,50
2,C,4.4,0.3,50
3,B,6.0,0.2,70
3,C,6.3,0.2,70
"""
NORMAL = "likelihood normal", "reference A", "prior d ~ normal(0, 100)", "prior mu ~ normal(0, 100)"


def least_squares(tau):
    """The mean and covariance of d[B], d[C] and each study's arm of A, which study 3 might have had."""
    table = frame(MEANS)
    study, treatment = np.append(table.study - 1, 2), np.append(table.treatment, "A")
    arms = np.column_stack([treatment == "B", treatment == "C", np.eye(3)[study], tau / 2**0.5 * np.eye(8)])
    x = arms[:-1] / table.se.to_numpy()[:, None]
    covariance = np.linalg.inv(x.T @ x + np.diag([0] * 5 + [1] * 8))
    wanted = np.vstack([np.eye(13)[:2], arms[treatment == "A"]])
    return wanted @ covariance @ x.T @ (table["mean"] / table.se), wanted @ covariance @ wanted.T


@pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
@pytest.mark.parametrize("tau", [0, 0.4])
@pytest.mark.parametrize("study", [1, 3])
def test_predictions_have_the_closed_form_with_its_correlation(each_route, study, tau):
    effects = f"prior tau ~ uniform({tau}, {tau + 1e-4})" if tau else "effects fixed"
    found = fit(MEANS, *NORMAL, effects, f"baseline from {study}", ess=4000).predictions()
    mean, covariance = least_squares(tau)
    sums = np.eye(5)[1 + study] + np.eye(3, 5, -1)
    assert found["mean"].to_numpy() == pytest.approx(sums @ mean, abs=0.03)
    assert found["sd"].to_numpy() == pytest.approx(np.sqrt(np.diag(sums @ covariance @ sums.T)), rel=0.05)


def test_models_that_differ_only_in_the_study_have_their_own_baselines():
    whole = spec(*NORMAL, "effects fixed", "model a { baseline from 1 }", "model b { baseline from 2 }")
    results, (mean, _) = mbdsl.run(whole, frame(MEANS)), least_squares(0)
    found = [
        results["a"].parameters()["mean"]["baseline[1]"],
        results["b"].parameters()["mean"]["baseline[2]"],
    ]
    assert found == pytest.approx(mean[2:4], abs=0.03)


def test_decisions_checks_and_saved_results(tmp_path):
    decision = "decision d {\noptions A, B\ngain = response(main)\n}"
    lines = "effects fixed", "baseline from 1", "diagnose ume, nodesplit, influence, loo, predictive, priors"
    results = mbdsl.run(spec(*NORMAL, *lines, decision), frame(MEANS))
    assert results.converged
    results.save(tmp_path / "out")
    opened = mbdsl.open(tmp_path / "out")
    assert opened["main"].predictions().equals(results["main"].predictions())
    assert opened["main"].predictions(new_study=True).equals(results["main"].predictions(new_study=True))
    # Were the baseline drawn apart from the effect, this SD would be twice as large.
    _, covariance = least_squares(0)
    sd = opened.record.decisions["d"].summaries["gain"]["B"]["sd"]
    assert sd == pytest.approx(np.sqrt(covariance[np.ix_([0, 2], [0, 2])].sum()), rel=0.08)


def test_simulation_and_a_planned_trial():
    whole = spec(*NORMAL, "effects fixed", "better higher", "baseline from 3")
    assert not mbdsl.simulate(whole, frame(MEANS), datasets=2).failed
    assert not mbdsl.simulate(
        whole, frame(MEANS), datasets=2, trial=mbdsl.Trial({"A": 50, "C": 50}, 1)
    ).failed


def test_it_sets_the_baseline_risk_and_the_other_covariates():
    plan = program(MEANS, *NORMAL, "regress baseline_risk", "regress age", "baseline from 1").plan
    assert plan.questions.effects_at == {"baseline_risk": 1.0, "age": 40}


def test_predictions_are_for_the_studys_own_patients_wherever_the_centre_is():
    """Two trials fit a slope exactly, so the predictions must be the arms of the study that is named."""
    table = "study,treatment,mean,se,age\n1,A,1,0.01,40\n1,B,2,0.01,40\n2,A,3,0.01,70\n2,B,7,0.01,70"
    for regress in ("regress age", "regress age centred at 60"):
        found = fit(table, *NORMAL, "effects fixed", regress, "baseline from 1").predictions()
        assert found["mean"].tolist() == pytest.approx([1, 2], abs=0.01)


def test_a_stated_population_comes_first_and_is_remarked_on():
    plan = program(MEANS, *NORMAL, "regress age", "baseline from 1", "predict with age = 70").plan
    assert plan.questions.population == {"age": 70}
    assert any("where age is 40, not 70" in note for note in plan.description.notes)


@pytest.mark.parametrize("centre", ["", ' centred at "ward"'])
@pytest.mark.parametrize(("study", "setting"), [(1, "clinic"), (2, "ward")])
def test_it_sets_a_covariate_of_text(study, setting, centre):
    table = (
        MEANS.replace("age", "setting").replace("40", "clinic").replace("50", "ward").replace("70", "ward")
    )
    plan = program(table, *NORMAL, f"regress setting{centre}", f"baseline from {study}").plan
    assert plan.questions.population == {"setting": setting}


def test_a_study_whose_arms_differ_in_a_covariate_of_text_names_no_population():
    rows = "1,A,5,50,ward\n1,B,9,50,home\n2,A,5,50,ward\n2,B,9,50,ward\n3,A,5,50,home\n3,B,9,50,home"
    with pytest.raises(mbdsl.InputError, match="the arms of study 1 differ in setting"):
        program(
            f"study,treatment,events,n,setting\n{rows}", "reference A", "regress setting", "baseline from 1"
        )


@pytest.mark.parametrize(("label", "text"), [("s1", "s1"), ("Lee 2019", '"Lee 2019"'), ("from", "from")])
def test_it_goes_to_text_and_back(label, text):
    whole = spec(f"baseline from {text}")
    assert whole.models[0].baseline == mbdsl.Baseline(study=label).replace(
        origin=whole.models[0].baseline.origin
    )
    assert f"baseline from {text}\n" in whole.to_mbn()


@pytest.mark.parametrize(
    ("table", "lines", "message"),
    [
        (DOSES, "baseline from S1", "did you mean 's1'"),
        (DOSES, 'baseline from s1\nwhere study != "s1"', "'where' leaves study s1 out"),
        (DOSES, "baseline from s1 predictive", "only a pooled baseline can be predictive"),
        (DOSES, "baseline from s1 on link scale", "has no scale to state"),
        (DOSES, "baseline from Lee 2019", "goes in quotes"),
        (DOSES, "baseline from s3\nregress baseline_risk", "needs an arm of placebo"),
        (DOSES + "s6,placebo,0,0,9\ns6,a,1,0,9\n", "baseline from s6", "has no events"),
        ("study,treatment,diff,se\n1,A,,\n1,B,1,1\n", "reference A\nbaseline from 1", "gives only contrasts"),
        (MEANS, "likelihood normal\nbaseline from 1", "does not state its reference"),
    ],
)
def test_mistakes(table, lines, message):
    assert message in problems(lambda: program(table, lines))
