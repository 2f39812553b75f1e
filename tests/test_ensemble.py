"""The blocked sampler: that it is exact for curves, classes and rare events, and that it sees its own
failure.

The quadrature tests of test_independence.py run through it too.
"""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import DOSES, command, frame, program, spec
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from test_independence import DENSE, assert_same_posterior, table
from test_posterior import agrees, likelihood

import mbdsl
from mbdsl.analysis import Fitted
from mbdsl.sampling import ensemble, extend, sample
from mbdsl.sampling.ensemble import chains, warmup
from mbdsl.sampling.ensemble.warp import Warp
from mbdsl.sampling.hamiltonian import attempts
from mbdsl.sampling.posterior import CHAINS, ENSEMBLE, HAMILTONIAN, WALKERS, continued, measure_convergence

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
DOSE, DIFF, SE = np.array([0.5, 1, 2, 4, 1, 4]), np.array([0.3, 0.75, 0.8, 1.3, 0.4, 1.0]), 0.15
EMAX = "dose emax\nprior emax ~ normal(0, 2)\nprior ed50 ~ lognormal(0, 1)\nprior tau ~ halfnormal(0.3)"


def summaries(plan, worker):
    posterior = ensemble.sample(replace(plan, ess=5000), worker)
    assert (posterior.method, posterior.converged) == (ENSEMBLE, True)
    return Fitted(plan, posterior).summaries


def emax_plan():
    rows = "".join(
        f"{i},placebo,0,,\n{i},a,{x},{y},{SE}\n" for i, (x, y) in enumerate(zip(DOSE, DIFF, strict=True))
    )
    return program("study,agent,dose,diff,se\n" + rows, "likelihood normal", EMAX).plan


def assert_emax_is_exact(found):
    x, tau = np.linspace(-5, 5, 301)[:, None, None], np.arange(0.002, 1.2, 0.004)[:, None]
    emax = np.linspace(-1, 9, 401)
    joint = stats.norm.logpdf(x) + stats.halfnorm.logpdf(tau, 0, 0.3) + stats.norm.logpdf(emax, 0, 2)
    for dose, diff in zip(DOSE, DIFF, strict=True):
        variance = SE**2 + tau**2
        joint -= ((diff - emax * dose / (np.exp(x) + dose)) ** 2 / variance + np.log(variance)) / 2
    joint = np.exp(joint - joint.max())
    agrees(found["tau"], tau.ravel(), joint.sum(axis=(0, 2)))
    agrees(found["emax[a]"], emax, joint.sum(axis=(0, 1)))
    ed50 = np.linspace(0.01, 25, 5000)
    agrees(found["ed50[a]"], ed50, np.interp(np.log(ed50), x.ravel(), joint.sum(axis=(1, 2))) / ed50)


@pytest.mark.slow
@pytest.mark.parametrize("least_screened", [0, 2], ids=["screened", "unscreened"])
def test_an_emax_curve_matches_quadrature_even_if_the_approximation_is_wrong(
    worker, monkeypatch, least_screened
):
    def spoiled(walkers):
        warmup.warm_up(walkers)
        settings = walkers.settings
        squares, shapes = settings.least_squares, settings.shapes
        y = squares.y * 1.1
        walkers.adopt(
            working=settings.working._replace(y=y),
            least_squares=type(squares)(squares.layout, squares.draws, y, squares.v * 1.5),
            shapes=shapes._replace(centre=shapes.centre + shapes.scale / 2, scale=shapes.scale * 1.2),
        )
        walkers.z[:, : len(shapes.centre)] = walkers.settings.shapes.inverse(
            shapes(walkers.z[:, : len(shapes.centre)])[0]
        )
        for _ in range(20):
            walkers.sweep()

    monkeypatch.setattr(warmup, "LEAST_SCREENED", least_screened)
    monkeypatch.setattr(chains, "warm_up", spoiled)
    assert_emax_is_exact(summaries(emax_plan(), worker))


def test_a_class_has_the_closed_form_given_its_sd(worker):
    y, sd, mean = np.array([0.2, 0.9, 0.5, 1.4]), np.arange(0.002, 4, 0.004), np.linspace(-3, 4, 701)[:, None]
    rows = pd.DataFrame({"study": range(4), "treatment": list("BCDE"), "versus": "A", "diff": y, "se": 0.25})
    lines = "exchangeable d\nprior d.mean ~ normal(0, 1)\nprior d.sd ~ halfnormal(1)"
    plan = mbdsl.compile(spec("likelihood normal\neffects fixed\nreference A", lines), rows)["main"].plan
    joint = stats.norm.pdf(mean) * stats.halfnorm.pdf(sd)
    for each in y:
        joint = joint * stats.norm.pdf(each, mean, np.hypot(sd, 0.25))
    found = summaries(plan, worker)
    agrees(found["d.sd"], sd, joint.sum(axis=0))
    agrees(found["d.mean"], mean.ravel(), joint.sum(axis=1))


def test_trials_of_one_event_or_none_match_quadrature(worker):
    trials = [(1, 100, 0, 100)] * 3 + [(0, 100, 1, 100), (0, 50, 0, 150), (1, 80, 1, 80)]
    plan = program(
        table(trials), "effects fixed\nreference A\nprior mu ~ normal(0, 10)\nprior d ~ normal(0, 5)"
    ).plan
    d, mu = np.linspace(-10, 6, 801), np.linspace(-45, 2, 1500)[:, None]
    joint = stats.norm.pdf(d, 0, 5)
    for a, m, b, n in trials:
        joint *= (stats.norm.pdf(mu, 0, 10) * likelihood(a, m, mu) * likelihood(b, n, mu + d)).sum(axis=0)
    agrees(summaries(plan, worker)["d[B]"], d, joint)


@pytest.mark.slow
@pytest.mark.parametrize(
    "lines",
    [
        "dose emax\ncommon_dose { a: 2, b: 10 }\nexchangeable emax, ed50\nregress x",
        "dose sigmoid_emax\ncommon hill\nprior emax ~ student_t(4, 0, 3) for a\nprior tau^2 ~ gamma(2, 10)",
        "dose exponential\nprior rate ~ uniform(0.05, 3)\nlink probit\neffects fixed",
    ],
    ids=["classes", "mixed priors", "uniform shape"],
)
def test_it_agrees_with_the_hamiltonian_sampler(worker, lines):
    rows = frame(DENSE).assign(x=lambda rows: rows.study.str[1].astype(int))
    plan = mbdsl.compile(spec(lines, "sampler ess = 2000"), rows)["main"].plan
    assert_same_posterior(plan, ensemble.sample(plan, worker), attempts.sample(plan, worker, None))


@pytest.mark.slow
@pytest.mark.parametrize(("n", "se", "mean", "sd"), [(400, 0.22562, -4.6, 0.05), (60, 0.19644, -6, 0.15)])
def test_two_modes_of_tau_are_weighed_rightly_or_the_fit_is_not_trusted(worker, n, se, mean, sd):
    rows = pd.DataFrame(
        {"study": range(n), "treatment": "B", "versus": "A", "diff": np.resize([1.0, -1], n), "se": se}
    )
    lines = f"likelihood normal\nreference A\nprior d ~ normal(0, 1)\nprior tau ~ lognormal({mean}, {sd})"
    plan = mbdsl.compile(spec(lines), rows)["main"].plan
    x = np.linspace(-9, 2, 40_001)
    v = se**2 + np.exp(2 * x)
    low = special.softmax(-(((x - mean) / sd) ** 2 + n * np.log(v) + n / v + np.log1p(n / v)) / 2)[
        x < mean + 1
    ].sum()
    for seed in range(3):
        posterior = ensemble.sample(replace(plan, seed=seed), worker)
        drawn = np.mean(np.log(Fitted(plan, posterior).draws["tau"]) < mean + 1)
        assert not posterior.converged or drawn == pytest.approx(low, abs=4 * np.sqrt(low / plan.ess))


@pytest.mark.parametrize("length", [30, 250])
def test_one_stuck_walker_keeps_the_ess_too_low_however_often_the_chains_go_on(length):
    draws = np.random.default_rng(1).normal(size=(CHAINS, WALKERS, length, 2))
    assert measure_convergence(draws.reshape(CHAINS, -1, 2)).ess_tail.min() > ensemble.LEAST_ESS
    draws[2, 7, :, 0] = 3
    stretches = [part.reshape(CHAINS, -1, 2) for part in np.split(draws, 10, axis=2)]
    joined = continued(stretches, WALKERS)
    assert np.array_equal(joined, draws.reshape(CHAINS, -1, 2))
    assert measure_convergence(joined).ess_tail[0] < ensemble.LEAST_ESS


@pytest.mark.slow
def test_poor_proposals_hand_over_and_the_next_sampler_must_cover_what_the_walkers_saw(worker, monkeypatch):
    def stuck(walkers, shift):
        warmup.warm_up(walkers)
        shapes = walkers.settings.shapes
        walkers.adopt(shapes=shapes._replace(centre=shapes.centre + shift * shapes.scale))
        walkers.sweep()
        monkeypatch.setattr(walkers, "_accepts", lambda gain: np.zeros(gain.shape, bool))

    monkeypatch.setattr(chains, "warm_up", lambda walkers: stuck(walkers, 0))
    posterior = sample(emax_plan(), worker)
    assert (posterior.method, posterior.converged) == (HAMILTONIAN, True)
    monkeypatch.setattr(chains, "warm_up", lambda walkers: stuck(walkers, np.array([0, 30])))
    monkeypatch.setattr(chains.Hierarchy, "is_accurate", lambda self, eta: True)
    assert "missed values" in str(Fitted(emax_plan(), sample(emax_plan(), worker)).failure)


@pytest.mark.parametrize(
    "lines", ["regress baseline_risk", "link log", "prior mu ~ uniform(-9, 9)", "sampler ess = 20000"]
)
def test_plans_that_it_does_not_suit(lines):
    assert ensemble.suits(program(DOSES, "dose emax").plan)
    assert not ensemble.suits(program(DOSES, "dose emax", lines).plan)


def test_the_seed_fixes_the_draws_and_drawing_on_keeps_them(worker):
    plan = program(DENSE, "dose emax\ndiagnose predictive").plan
    first = sample(plan, worker)
    assert np.array_equal(sample(plan, worker).draws, first.draws)
    assert sample(replace(plan, seed=2), worker).draws[0, 0, 0] != first.draws[0, 0, 0]
    longer = extend(plan, first, 2, worker)
    assert (longer.method, longer.size) == (ENSEMBLE, 2 * first.size)
    assert np.isin(first.draws[..., 0], longer.draws[..., 0]).all()
    # The arms that are kept must still go with their own draws.
    draws, eta = Fitted(plan, longer).with_arms
    random_effects = eta[:, 1] - eta[:, 0] - draws["d"][:, 0]
    assert np.corrcoef(np.abs(random_effects), draws["tau"][:, 0])[0, 1] > 0.3


@given(st.integers(0, 1000))
def test_a_warp_has_the_inverse_and_the_jacobian_that_it_claims(seed):
    rng = np.random.default_rng(seed)
    warp, z = Warp.like(rng.gamma(2, size=(200, 3)) @ rng.normal(size=(3, 3)), 200), rng.normal(0, 2, (2, 3))
    x, log_slope = warp(z)
    assert warp.inverse(x) == pytest.approx(z)
    measured = [
        np.linalg.slogdet(warp(row + 1e-6 * np.eye(3))[0] - warp(row - 1e-6 * np.eye(3))[0])[1] for row in z
    ]
    assert np.diff(log_slope) == pytest.approx(np.diff(measured), abs=1e-4)


@pytest.mark.slow
def test_a_curve_and_its_many_refits_need_no_jax_and_give_the_same_numbers_in_any_process(tmp_path):
    (tmp_path / "t.csv").write_text(DENSE)
    (tmp_path / "m.mbn").write_text(
        'data "t.csv"\nlikelihood binomial\neffects random\ndose emax\ndiagnose influence, priors'
    )
    done = command("run", tmp_path / "m.mbn", "--json", PYTHONPROFILEIMPORTTIME="1")
    assert json.loads(done.stdout)["models"]["main"]["sampler"]["method"] == ENSEMBLE
    assert "jax" not in done.stderr
    script = (
        "import mbdsl.cli, mbdsl.sampling.local as local, sys\n"
        "local.WORTH_PROCESSES, local.cores = 0, lambda: 2\n"
        "print('the script ran', file=sys.stderr)\n"
        "mbdsl.cli.main()"
    )
    (tmp_path / "unguarded.py").write_text(script)
    spread = subprocess.run(
        [sys.executable, tmp_path / "unguarded.py", "run", tmp_path / "m.mbn", "--json"],
        capture_output=True,
        text=True,
    )
    assert (spread.stdout, spread.stderr.count("the script ran")) == (done.stdout, 1)
    assert "Warning:" not in spread.stderr


@pytest.mark.parametrize(
    "lines",
    [
        "dose emax\nprior ed50 ~ gamma(2, 1) for a\nprior ed50 ~ gamma(3, 0.5) for b",
        "dose linear\nprior slope ~ student_t(3, 0, 1) for a\nprior slope ~ student_t(5, 0, 1) for b",
        "dose lumped\nreference placebo\nfix d = 1",
        "dose lumped\nprior d ~ uniform(-1000, 1000)",
    ],
)
def test_unusual_priors_and_fixed_effects_are_taken(worker, lines):
    posterior = sample(program(DENSE, lines).plan, worker)
    assert (posterior.method, posterior.converged) == (ENSEMBLE, True)
    assert np.median(posterior.draws[..., -1]) < 25  # the residual deviance of 13 points


def test_a_flat_prior_leaves_the_start_at_the_trialled_doses():
    flat, far = (program(DENSE, f"dose emax\nprior ed50 ~ uniform({low}, 100000)").plan for low in (0, 50))
    assert flat.variable["ed50"].typical == pytest.approx([2, 10])
    assert (far.variable["ed50"].typical > 50).all()


def test_walkers_that_drift_together_are_disregarded(worker):
    posterior = ensemble.sample(emax_plan(), worker)
    draws = posterior.draws.reshape(CHAINS * WALKERS, -1, posterior.draws.shape[-1]).copy()
    draws[..., 0] += draws[..., 0].std() * np.linspace(0, 1, draws.shape[1])
    assert not ensemble._drifts(posterior)
    assert ensemble._drifts(replace(posterior, draws=draws.reshape(posterior.draws.shape)))
