"""Whole fits against answers that were reached without the sampler."""

import numpy as np
import pytest
from conftest import DOSES, ROOT, fit, frame
from scipy import special, stats

import mbdsl
from mbdsl.emit import emit

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")]
HEADER = "study,treatment,events,n\n"


def agrees(summary, grid, weights):
    """The draws' median and interval limits sit at the right points of the exact distribution."""
    cdf = (np.cumsum(weights) - weights / 2) / weights.sum()
    for name, p in (("lower", 0.025), ("median", 0.5), ("upper", 0.975)):
        error = np.sqrt(p * (1 - p) / min(summary["ess_bulk"], summary["ess_tail"]))
        assert np.interp(summary[name], grid, cdf) == pytest.approx(p, abs=4 * error)


def likelihood(events, n, eta):
    return np.exp(events * eta - n * np.logaddexp(0, eta))


@pytest.mark.usefixtures("each_route")
def test_one_trial_has_the_closed_form_posterior_and_dic():
    """With flat priors each arm's probability is beta(events, non-events)."""
    events, n = np.array([4, 11]), np.array([30, 28])
    found = fit(
        HEADER + "1,A,4,30\n1,B,11,28",
        "effects fixed\nprior mu ~ normal(0, 1e4)\nprior d ~ normal(0, 1e4)",
        ess=20_000,
    )
    mean = np.diff(special.digamma(events) - special.digamma(n - events))[0]
    sd = np.sqrt((special.polygamma(1, events) + special.polygamma(1, n - events)).sum())
    assert found.record.summaries["d[B]"]["mean"] == pytest.approx(mean, abs=4 * sd / np.sqrt(20_000))
    assert found.record.summaries["d[B]"]["sd"] == pytest.approx(sd, rel=0.02)

    # The posterior mean of p is events / n, where the deviance is 0. So pD is the mean deviance.
    counts = np.array([events, n - events])
    deviance = 2 * (counts * (np.log(counts / n) - special.digamma(counts) + special.digamma(n))).sum(axis=0)
    assert found.deviance().deviance.tolist() == pytest.approx(deviance, abs=0.04)
    assert found.goodness.pd == pytest.approx(deviance.sum(), abs=0.06)
    assert found.goodness.dic == pytest.approx(2 * deviance.sum(), abs=4 * found.goodness.dic_mcse)


@pytest.mark.parametrize("d_prior", ["normal(0, 2)", "uniform(0, 1.5)"])
def test_random_effects_with_zero_cells_match_quadrature(d_prior):
    """Far from normal, so this would fail if the approximation were the model and not just the
    coordinates."""
    trials = [(0, 20, 3, 20), (2, 30, 9, 28), (0, 15, 0, 16), (5, 12, 4, 12)]
    table = HEADER + "".join(f"{i},A,{a},{m}\n{i},B,{b},{n}\n" for i, (a, m, b, n) in enumerate(trials))
    found = fit(
        table,
        f"reference A\nprior mu ~ normal(-1, 3)\nprior d ~ {d_prior}\nprior tau ~ uniform(0, 2)",
        ess=10_000,
    )

    edges = np.linspace(-4, 5, 201) if "normal" in d_prior else np.linspace(0, 1.5, 101)
    d, tau = (edges[1:] + edges[:-1]) / 2, np.arange(0.01, 2, 0.02)
    mu, contrast = np.linspace(-16, 8, 400)[:, None], np.linspace(-20, 20, 801)
    z, weight = np.polynomial.hermite_e.hermegauss(60)
    joint = np.outer(stats.norm.pdf(d, 0, 2) if "normal" in d_prior else np.ones(len(d)), np.ones(len(tau)))
    for a, m, b, n in trials:
        study = (stats.norm.pdf(mu, -1, 3) * likelihood(a, m, mu) * likelihood(b, n, mu + contrast)).sum(
            axis=0
        )
        joint *= np.interp(d[:, None, None] + tau[:, None] * z, contrast, study) @ weight
    agrees(found.record.summaries["d[B]"], d, joint.sum(axis=1))
    agrees(found.record.summaries["tau"], tau, joint.sum(axis=0))


def test_studies_with_no_events_or_only_events_match_quadrature():
    trials = [(0, 200, 0, 20), (30, 30, 3, 3), (2, 12, 4, 12)]
    table = HEADER + "".join(f"{i},A,{a},{m}\n{i},B,{b},{n}\n" for i, (a, m, b, n) in enumerate(trials))
    found = fit(table, "effects fixed\nprior mu ~ normal(0, 8)\nprior d ~ normal(0, 5)", ess=20_000)
    assert "cliff_side" in emit(found.record.plan).sampler
    d, mu = np.linspace(-7, 9, 801), np.linspace(-45, 45, 3001)[:, None]
    studies = [
        stats.norm.pdf(mu, 0, 8) * likelihood(a, m, mu) * likelihood(b, n, mu + d) for a, m, b, n in trials
    ]
    joint = stats.norm.pdf(d, 0, 5) * np.prod([study.sum(axis=0) for study in studies], axis=0)
    agrees(found.record.summaries["d[B]"], d, joint)
    deviance = (studies[0] * 2 * 200 * np.logaddexp(0, mu)).sum(axis=0) / studies[0].sum(axis=0)
    assert found.deviance().deviance[0] == pytest.approx(np.average(deviance, weights=joint), abs=0.03)


def test_an_emax_curve_matches_quadrature():
    doses, events = np.array([0, 1, 2, 8]), np.array([8, 17, 24, 30])
    table = "study,agent,dose,events,n\n" + "".join(
        f"1,a,{x},{r},60\n" for x, r in zip(doses, events, strict=True)
    )
    priors = "prior mu ~ normal(0, 5)\nprior emax ~ normal(0, 3)\nprior ed50 ~ lognormal(0.5, 1.5)"
    found = fit(table, "effects fixed\ndose emax", priors, ess=10_000)

    mu, emax, log_ed50 = np.ix_(np.linspace(-4, 0.5, 70), np.linspace(-1, 13, 280), np.linspace(-7, 7, 200))
    joint = stats.norm.pdf(mu, 0, 5) * stats.norm.pdf(emax, 0, 3) * stats.norm.pdf(log_ed50, 0.5, 1.5)
    for x, r in zip(doses, events, strict=True):
        joint = joint * likelihood(r, 60, mu + emax * x / (np.exp(log_ed50) + x))
    agrees(found.record.summaries["emax[a]"], emax.ravel(), joint.sum(axis=(0, 2)))
    agrees(found.record.summaries["ed50[a]"], np.exp(log_ed50.ravel()), joint.sum(axis=(0, 1)))


def test_a_class_that_no_data_inform_keeps_its_prior():
    """With Emax all but 0 the curve is flat, so ED50 and its class must come out as they went in."""
    priors = (
        "prior emax ~ normal(1e-6, 1e-6)\nprior log_ed50.mean ~ normal(1, 0.5)\nprior log_ed50.sd ~ "
        "halfnormal(0.7)"
    )
    found = fit(DOSES, "dose emax\ncommon_dose 1\nexchangeable ed50", priors, ess=5000)
    grid = np.linspace(-2, 4, 6001)
    agrees(found.record.summaries["log_ed50.mean"], grid, stats.norm.pdf(grid, 1, 0.5))
    agrees(found.record.summaries["log_ed50.sd"], grid, stats.halfnorm.pdf(grid, 0, 0.7))
    assert np.log(found.draws["posterior"]["ed50"]).var() == pytest.approx(0.5**2 + 0.7**2, rel=0.08)


@pytest.fixture(scope="module")
def smoking():
    model = mbdsl.load(ROOT / "examples/smoking/smoking.mbn")["random"]
    return model.replace(priors={"mu": ("normal", 0, 100), "d": ("normal", 0, 100), "tau": ("uniform", 0, 5)})


@pytest.mark.usefixtures("each_route")
def test_the_smoking_trials_match_jags(smoking):
    """Expected values are from long runs of JAGS 4.3.1 on the same model and priors."""
    found = mbdsl.fit(smoking, ess=5000)
    assert found.record.summaries["d[Group counselling]"]["median"] == pytest.approx(1.09, abs=0.04)
    for each, tau, deviance, pd in ((found, 0.814, 54.06, 43.8), (found.ume, 0.904, 53.75, 44.9)):
        assert each.record.summaries["tau"]["median"] == pytest.approx(tau, abs=0.02)
        assert each.goodness[:3] == pytest.approx((50, deviance, pd), abs=0.6)


@pytest.mark.usefixtures("each_route")
def test_the_monte_carlo_error_of_dic_is_its_spread_over_seeds(smoking):
    fits = [mbdsl.fit(smoking.replace(diagnose=()), seed=seed).goodness for seed in range(40)]
    claimed = np.sqrt(np.mean([goodness.dic_mcse**2 for goodness in fits]))
    assert 0.7 < np.std([goodness.dic for goodness in fits], ddof=1) / claimed < 1.35


@pytest.mark.usefixtures("each_route")
def test_the_same_seed_gives_the_same_numbers_and_an_edit_shows():
    first = fit(DOSES).parameters()
    assert fit(DOSES).parameters().equals(first)
    assert not fit(DOSES, seed=2).parameters().equals(first)
    edited = fit(DOSES.replace("64,149", "104,149")).parameters()
    assert edited.loc["d[a@4]", "median"] > first.loc["d[a@4]", "median"] + 0.8


@pytest.mark.parametrize("dose", ["split", "linear"])
@pytest.mark.usefixtures("each_route")
def test_another_reference_gives_the_same_contrasts(dose):
    model = mbdsl.Model(likelihood="binomial", effects="fixed", dose=dose, ess=5000)
    order = ["placebo", "a@2", "b@10"]
    plain, moved = (mbdsl.fit(m, frame(DOSES)) for m in (model, model.replace(reference="b@10")))
    assert np.allclose(moved.contrasts(order)["mean"], plain.contrasts(order)["mean"], atol=0.03)
    assert moved.record.summaries["d[placebo]"]["mean"] == pytest.approx(
        -plain.record.summaries["d[b@10]"]["mean"], abs=0.03
    )
