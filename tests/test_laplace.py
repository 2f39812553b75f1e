"""The normal approximation given the SDs, and the two samplers that propose from it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import test_independence as known
from conftest import fit, program, spec
from test_independence import CONTRASTS, DENSE, TRIALS, assert_same_posterior

import mbdsl
from mbdsl.plan.rewrites import without
from mbdsl.sampling import ensemble, extend, independence, sample
from mbdsl.sampling.ensemble import studywise
from mbdsl.sampling.hamiltonian import attempts
from mbdsl.sampling.independence import near_mode
from mbdsl.sampling.laplace import Laplace, is_linear_given_sds
from mbdsl.sampling.posterior import ENSEMBLE, INDEPENDENCE

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")


def patients(size, end=30.0):
    """Three simulated trials, with Weibull times."""
    rng = np.random.default_rng(1)
    arms = pd.DataFrame({"study": list("aabbccc"), "treatment": list("PAPBPAB")})
    rows = arms.loc[arms.index.repeat(size)]
    time = 15 * rng.weibull(1.3, len(rows)) * np.where(rows.treatment == "P", 1, 1.4)
    return rows.assign(time=np.minimum(time, end), status=1 * (time < end))


def survival_plan(table, *lines):
    return mbdsl.compile(spec("likelihood survival", "reference P", *lines), table)["main"].plan


@pytest.fixture(params=[INDEPENDENCE, ENSEMBLE])
def forced(request, monkeypatch):
    """Calling it sends every plan that the approximation can take to one of its two samplers."""

    def force():
        monkeypatch.setattr(independence, "is_simple", lambda plan: False)
        monkeypatch.setattr(independence, "is_nearly_normal", lambda plan: request.param == INDEPENDENCE)
        monkeypatch.setattr(near_mode, "ENOUGH", 0.5)
        monkeypatch.setattr(studywise, "suits", is_linear_given_sds)
        return request.param

    return force


@pytest.fixture
def summaries(forced):
    method = forced()

    def of(text, *lines):
        found = fit(text, "reference A", *lines, ess=5000)
        assert (found.record.posterior.method, found.converged) == (method, True)
        return found.record.summaries

    return of


def test_fixed_effects_match_quadrature(summaries):
    known.test_fixed_effects_match_quadrature_with_the_prior_on_the_average_of_the_arms(summaries, TRIALS)


def test_random_effects_match_quadrature(summaries):
    known.test_random_effects_match_quadrature(
        summaries, TRIALS, "tau ~ uniform(0.1, 2)", lambda tau: 1.0 * ((tau > 0.1) & (tau < 2))
    )


def test_correlated_contrasts_and_correlated_priors_have_the_closed_form(summaries):
    known.test_correlated_contrasts_and_correlated_priors_have_the_closed_form(summaries)


@pytest.mark.parametrize("lines", ["", "exchangeable d", "prior d ~ normal(1, 0.5)"])
def test_the_approximation_is_exact_for_a_normal_likelihood(lines):
    laplace = Laplace(program(CONTRASTS, "likelihood normal\nreference A", lines).plan)
    density, rng = laplace.density, np.random.default_rng(1)
    sds, _, normal = laplace.given(laplace.draw_sds(20, rng))
    z = rng.standard_normal((20, density.size))
    points = normal.points(z[:, : density.shared_size], density.own(z))
    exact = density.of_shared(points, sds) + density.of_studies(points, sds).sum(axis=1)
    assert np.ptp(exact + (z**2).sum(axis=1) / 2 + normal.log_size - normal.log_marginal) < 1e-4


@pytest.mark.parametrize(
    ("lines", "omitted"),
    [("dose lumped\nexchangeable d", []), ("dose lumped\nprior d ~ student_t(4, 0, 2)", [0])],
)
def test_classes_other_priors_and_omitted_studies_agree_with_the_other_walkers(
    worker, forced, lines, omitted
):
    plan = without(program(DENSE, lines, "sampler ess = 3000").plan, omitted)
    theirs = ensemble.sample(plan, worker)
    method, ours = forced(), sample(plan, worker)
    assert ours.method == method
    assert_same_posterior(plan, ours, theirs)


@pytest.mark.parametrize("lines", ["dose emax", "regress baseline_risk", "effects fixed\nfix d = 0"])
def test_a_plan_whose_effects_are_not_linear_is_not_taken(lines):
    assert not is_linear_given_sds(program(DENSE, lines).plan)


@pytest.mark.parametrize("hazard", ["lognormal", "gompertz", "spline"])
def test_the_mode_is_found_from_far_away_when_there_are_many_patients(hazard):
    laplace = Laplace(survival_plan(patients(3000), f"hazard {hazard}"))
    density = laplace.density
    sds, _, normal = laplace.given(np.array([[marginal.median for marginal in laplace.marginals]]))
    moves = np.vstack([np.zeros(density.size), np.eye(density.size), -np.eye(density.size)]) / 2
    points = normal.points(moves[:, : density.shared_size], density.own(moves))
    sds = {symbol: values.repeat(len(points), axis=0) for symbol, values in sds.items()}
    heights = density.of_shared(points, sds) + density.of_studies(points, sds).sum(axis=1)
    assert heights[0] - heights[1:] == pytest.approx(1 / 8, abs=0.06)


@pytest.mark.slow
@pytest.mark.parametrize("lines", ["hazard weibull\ntreats level, shape", "hazard spline\neffects fixed"])
def test_the_three_samplers_agree_on_a_survival_model(worker, monkeypatch, lines):
    monkeypatch.setattr(near_mode, "ENOUGH", 0.5)
    plan = replace(survival_plan(patients(60), lines, "baseline from a"), ess=3000)
    theirs = attempts.sample(plan, worker, None)
    for sampler in independence, ensemble:
        assert_same_posterior(plan, sampler.sample(plan, worker), theirs)


@pytest.mark.slow
def test_the_variables_of_a_block_agree_with_the_hamiltonian_sampler(worker, forced):
    rows = "1,A,150,30,20", "1,B,130,35,35", "2,A,170,20,10", "2,B,155,25,20"
    lines = 'likelihood ordinal\ndata "" { counts = [a, b] }\neffects fixed\nsampler ess = 3000'
    plan = program("\n".join(["study,treatment,n,a,b", *rows]), lines).plan
    method, ours = forced(), sample(plan, worker)
    assert ours.method == method
    assert_same_posterior(plan, ours, attempts.sample(plan, worker, None))


def test_the_walkers_draw_on(worker):
    plan = survival_plan(patients(60), "hazard weibull")
    first = ensemble.sample(plan, worker)
    longer = extend(plan, first, 2, worker)
    assert (longer.method, longer.size, longer.converged) == (ENSEMBLE, 2 * first.size, True)


def test_proposals_at_the_mode_give_up_on_an_effect_that_is_bounded_on_one_side(worker):
    table, lines = patients(60), "hazard weibull\neffects fixed"
    assert independence.sample(survival_plan(table, lines), worker)
    table["status"] *= table.treatment != "B"
    assert independence.sample(survival_plan(table, lines), worker) is None


def test_the_walkers_refuse_a_hazard_that_may_have_a_long_ridge():
    many, few = patients(60), patients(60, end=3)
    assert ensemble.suits(survival_plan(many, "hazard lognormal"))
    assert ensemble.suits(survival_plan(few, "hazard weibull"))
    assert not ensemble.suits(survival_plan(few, "hazard lognormal"))
    assert ensemble.suits(survival_plan(patients(100), "hazard gengamma"))
    assert not ensemble.suits(survival_plan(patients(500, end=8), "hazard gengamma"))
