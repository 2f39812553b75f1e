"""What a fit says of itself: tables, warnings and trust."""

import dataclasses
import json

import arviz
import jax
import pytest
from conftest import DOSES, fit, flagged, frame, problems, spec

import mbdsl
from mbdsl.report.as_json import results_json
from mbdsl.sampling.hamiltonian import attempts
from mbdsl.sampling.posterior import share_lost

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")]
HEADER = "study,treatment,events,n\n"


def ume_verdict(found):
    return found.checks["ume"].verdict


@pytest.fixture(scope="module")
def results():
    models = "model split { diagnose ume }\nmodel same {}\nmodel lumped { dose lumped }"
    return mbdsl.run(spec(models, 'model fewer { where study != "s5" }'), frame(DOSES))


def test_the_public_names_are_what_they_claim():
    assert [getattr(mbdsl, name).__name__ for name in mbdsl.__all__] == mbdsl.__all__


def test_every_parameter_reaches_the_precision(results):
    table = results["split"].parameters()
    assert list(table.index[:2]) == ["tau", "d[a@1]"]
    assert (table.rhat <= 1.01).all()
    assert (table[["ess_bulk", "ess_tail"]] >= 1000).all(axis=None)


def test_models_of_different_data_are_never_ranked(results):
    table = results.comparison()
    assert table.dataset.to_dict() == {"split": 1, "split.ume": 1, "same": 1, "lumped": 1, "fewer": 2}
    assert table.delta_dic.isna().tolist() == [False, False, False, False, True]
    assert table.delta_dic.min() == 0


def test_identical_fits_are_run_once(results):
    assert results["same"].record.posterior is results["split"].record.posterior


def test_ume_has_one_parameter_for_each_pair_with_the_baseline_arm(results):
    comparisons = results["split"].ume.draws["posterior"]["comparison"].values.tolist()
    assert comparisons[-3:] == ["b@10 vs placebo", "b@10 vs a@2", "b@20 vs a@2"]
    assert "no indirect contrasts" in problems(results["split"].ume.contrasts)


def test_json_has_the_agreed_keys(results):
    model = json.loads(results_json(results.record))["models"]["split"]
    assert set(model["contrasts"]["b@10 vs a@2"]) == {"mean", "sd", "median", "lower", "upper"}
    assert len(model["contrasts"]) == 7 * 6 / 2
    means = [model["parameters"][key]["mean"] for key in ("d[b@10]", "d[a@2]")]
    assert model["contrasts"]["b@10 vs a@2"]["mean"] == pytest.approx(means[0] - means[1])
    assert model["fit"]["dic"] == pytest.approx(model["fit"]["residual_deviance"] + model["fit"]["pd"])
    assert sum(point["deviance"] for point in model["deviance"]) == pytest.approx(
        model["fit"]["residual_deviance"]
    )
    assert (model["deviance"][0]["study"], model["deviance"][0]["label"]) == ("s1", "placebo")
    assert model["ume"]["fit"]["points"] == 13
    assert model["sampler"]["converged"] is True


def test_arviz_takes_the_draws_as_they_are(results):
    table = arviz.summary(results["split"].draws["posterior"].to_dataset(), var_names=["d"], round_to=6)
    assert table.loc["d[b@10]", "mean"] == pytest.approx(
        results["split"].parameters().loc["d[b@10]", "mean"], abs=1e-5
    )


@pytest.mark.usefixtures("hamiltonian")
def test_the_users_jax_settings_are_left_alone():
    assert fit(DOSES).converged
    assert jax.numpy.zeros(1).dtype == "float32"


def test_a_planted_inconsistency_is_found():
    def verdict(events):
        pairs = [("A", "B", 100), ("A", "C", 100), ("B", "C", events)] * 2
        table = HEADER + "".join(f"{i},{a},100,400\n{i},{b},{r},400\n" for i, (a, b, r) in enumerate(pairs))
        return ume_verdict(fit(table, "effects fixed\ndiagnose ume"))

    assert "points to inconsistency" in verdict(200)
    assert "no sign of inconsistency" in verdict(100)


def test_the_ume_says_when_it_can_test_nothing():
    star = HEADER + "1,A,10,50\n1,B,15,50\n2,A,9,50\n2,C,20,50\n"
    assert "consistency cannot be tested" in ume_verdict(fit(star, "effects fixed\ndiagnose ume"))
    loop = star + "3,B,20,50\n3,C,9,50"
    assert "void" in ume_verdict(
        fit(loop, "effects fixed\nreference A\ndiagnose ume\nprior d ~ normal(0.7, 0.2)")
    )


def test_vague_emax_and_ed50_are_named_though_the_chains_converge():
    with pytest.warns(mbdsl.FitWarning, match="exchangeable ed50"):
        found = fit(DOSES, "dose emax\nprior emax ~ normal(0, 30)\nprior ed50 ~ uniform(0, 200)")
    assert found.converged
    assert {"ed50[a]", "ed50[b]"} <= flagged(found)


def test_one_dose_cannot_identify_a_curve_and_many_can():
    arms = [("a", x, round(5000 * (0.1 + 0.4 * x / (1 + x)))) for x in (0, 0.25, 1, 4, 16)] + [("b", 1, 900)]
    table = "study,agent,dose,events,n\n" + "".join(f"1,{a},{x},{r},5000\n" for a, x, r in arms)
    assert flagged(fit(table, "effects fixed\ndose emax")) == {"emax[b]", "ed50[b]"}


@pytest.mark.parametrize("link", ["2,A,0,40\n2,C,0,41", "2,A,0,50\n2,C,3,50", "2,A,15,20\n2,C,20,20"])
def test_an_effect_that_rests_on_empty_cells_is_named(link):
    found = fit(HEADER + "1,A,10,50\n1,B,15,50\n" + link, "effects fixed")
    assert flagged(found) == {"d[C]"}
    assert found.converged
    assert 0 < found.goodness.dic < 10


def test_empty_cells_under_a_curve():
    table = "study,agent,dose,events,n\n1,p,0,0,100\n1,a,1,20,100\n1,a,2,25,100\n2,p,0,0,40\n2,b,1,0,41"
    assert flagged(fit(table, "effects fixed\ndose linear")) == {"slope[b]", "d[b@1]"}


def test_a_retry_that_misses_what_the_first_run_found_is_not_trusted(results):
    fitted = results["split"].record
    good, failed = fitted.posterior, fitted.posterior.draws.copy()
    assert dataclasses.replace(good, lost=share_lost(good.draws, failed)).converged
    failed[0, :, 1] += 9
    retry = dataclasses.replace(
        fitted, posterior=dataclasses.replace(good, lost=share_lost(good.draws, failed))
    )
    assert not retry.converged
    assert "missed values of d[a@1]" in str(retry.failure)


def test_tau_is_named_when_no_comparison_is_repeated():
    assert flagged(fit(HEADER + "1,A,10,50\n1,B,15,50", "prior tau ~ halfcauchy(1)")) == {"tau"}


def test_a_precision_given_as_an_sd_is_pointed_out():
    found = fit(HEADER + "1,A,10,50\n1,B,15,50", "effects fixed\nprior d ~ normal(0, 0.0001)")
    assert "normal(0, precision = 0.0001)" in str(found.warnings[0])


@pytest.mark.usefixtures("hamiltonian")
def test_divergences_lead_to_a_careful_retry(monkeypatch):
    table = HEADER + "1,A,10,50\n1,B,15,50\n2,A,200,4000\n2,C,0,4100"
    model = "effects fixed\nprior d ~ normal(0, 30)"
    monkeypatch.setattr(attempts, "USUAL", dataclasses.replace(attempts.USUAL, acceptance=0.3))
    found = fit(table, model)
    assert found.record.posterior.retried
    assert found.converged

    monkeypatch.setattr(attempts, "CAREFUL", dataclasses.replace(attempts.USUAL))
    with pytest.warns(mbdsl.FitWarning, match="not trustworthy.*paths diverged"):
        assert not fit(table, model).converged


def test_a_model_with_no_unknowns_has_its_exact_deviance():
    table = "study,treatment,versus,diff,se\n1,B,A,0.2,0.2\n2,B,A,0.1,0.2"
    found = fit(table, "likelihood normal\neffects fixed\nreference A\nfix d = 0")
    assert found.converged
    assert found.goodness[:4] == pytest.approx((2, 1.25, 0, 1.25), abs=1e-9)
