"""The Gaussian sampler of time courses, on contrasts, split times, counts and the log link, and its
scores."""

import numpy as np
import pandas as pd
import pytest
from conftest import spec
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, linalg, special, stats
from test_time_courses import AR1, DATA, FIXED, NORMAL, agrees, run

import mbdsl
from mbdsl.analysis.gaussian_scores import gaussian_density
from mbdsl.plan.equations import Equations
from mbdsl.plan.evidence import fitted_values
from mbdsl.plan.serial import Serial
from mbdsl.sampling.ensemble.corrected import CorrectedWalkers
from mbdsl.sampling.hierarchy import PoorProposals
from mbdsl.sampling.posterior import ENSEMBLE

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")


def as_contrasts(data):
    later = data[data.time > 0]
    base = later.groupby(["study", "time"]).transform("first")
    first = later.treatment == base.treatment
    se = np.where(first, later.se, np.hypot(later.se, base.se))
    return later.assign(diff=(later["mean"] - base["mean"]).mask(first), se=se).drop(columns="mean")


@settings(max_examples=25)
@given(
    st.lists(st.sets(st.integers(0, 30), min_size=1, max_size=6), min_size=1, max_size=4),
    st.sampled_from([None, 4.0]),
    st.floats(0, 0.95),
)
def test_an_arms_errors_are_whitened_as_by_a_cholesky_factor(visits, gap, rho):
    times = tuple(np.sort(list(each)).astype(float) for each in visits)
    serial = Serial(rho, tuple(np.ones((len(t), len(t))) for t in times), gap, times)
    errors = [np.cos(t + i) for i, t in enumerate(times)]
    roots = list(map(np.linalg.cholesky, serial.at(rho)))
    whitened, logs = serial.whitened(np.concatenate(errors)[:, None], {})
    assert whitened[:, 0] == pytest.approx(np.concatenate(list(map(np.linalg.solve, roots, errors))))
    assert logs[:, 0] == pytest.approx(
        np.concatenate([2 * np.log(root.diagonal()) for root in roots]), abs=1e-9
    )


def dense_posterior(plan, tau):
    """The mean and SD of each treated parameter's d, from the joint normal of all the unknowns and rows."""
    equations = Equations(plan)
    variables = [v for v in plan.variables if v.role in ("linear", "baseline")]
    sizes = {v.symbol: v.size for v in variables} | {u.symbol: u.size for u in equations.deviates}
    mean, sd = np.zeros(sum(sizes.values())), np.ones(sum(sizes.values()))
    priors = [prior for v in variables for prior in v.priors]
    mean[: len(priors)], sd[: len(priors)] = np.transpose([prior.numbers for prior in priors])
    # Each default prior on d is one group, with a correlation of a half.
    group = np.repeat(range(len(sizes)), list(sizes.values()))
    grouped = np.isin(group, [i for i, v in enumerate(variables) if v.priors[0].group is not None])
    prior = np.maximum(np.eye(len(sd)), (np.equal.outer(group, group) & grouped) / 2) * np.outer(sd, sd)
    probes = np.hsplit(mean + np.eye(len(sd) + 1, len(sd)), np.cumsum(list(sizes.values()))[:-1])
    values = dict(zip(sizes, probes, strict=True)) | {v.symbol: tau for v in plan.variables if v.role == "sd"}
    fitted = np.hstack(
        fitted_values(
            plan, {p.named("eta"): equations.solved(values)[p.named("eta")] for p in plan.predictors}
        )
    )
    design, errors = (fitted[:-1] - fitted[-1]).T, [c for block in plan.blocks for c in block.covariances]
    residual = np.concatenate([block.inputs["mean"] for block in plan.blocks]) - fitted[-1]
    gain = np.linalg.solve(design @ prior @ design.T + linalg.block_diag(*errors), design @ prior).T
    keys = [key for v in variables for key in v.keys]
    found = {"mean": mean + gain @ residual, "sd": np.diag(prior - gain @ design @ prior) ** 0.5}
    return pd.DataFrame(found)[: len(keys)].set_axis(keys).filter(like=".d[", axis=0)


@pytest.mark.parametrize("curve", ["split", "polynomial(2)"])
def test_arms_beside_contrasts_have_the_posterior_of_one_large_normal(curve, tmp_path):
    published = DATA.study.isin(["s1", "s4"])
    as_contrasts(DATA[published]).to_csv(tmp_path / "contrasts.csv", index=False)
    DATA[~published].to_csv(tmp_path / "arms.csv", index=False)
    files = (f'data "{tmp_path / name}.csv"' for name in ("contrasts", "arms"))
    lines = f"time {curve}", AR1, "fix rho = 0.6", "prior tau ~ lognormal(-3, 0.001)"
    found = mbdsl.run(spec(*files, NORMAL, *lines))["main"]
    assert found.record.posterior.method == ENSEMBLE
    # Under `time split` no trial has b at time 1, so that is known only from its prior and from a.
    for key, (mean, sd) in dense_posterior(found.record.plan, np.exp([[-3.0]])).iterrows():
        draws = dict(
            zip(found.record.plan.keys, np.concatenate(found.record.posterior.draws).T, strict=False)
        )[key]
        assert draws.mean() == pytest.approx(mean, abs=0.1 * sd) and draws.std() == pytest.approx(
            sd, rel=0.07
        )


def test_contrasts_give_rho_and_tau_their_posterior_by_quadrature():
    data = as_contrasts(DATA[DATA.treatment != "b"]).dropna()
    lines = "time emax\nfix et50 = 3", AR1, "prior tau ~ halfnormal(0.3)", "prior d ~ normal(0, 5)"
    found = run(
        *lines, data=as_contrasts(DATA[(DATA.treatment != "b") & (DATA.study.isin(["s1", "s2", "s5"]))])
    )
    time, study, se = (data[name].to_numpy() for name in ("time", "study", "se"))
    rhos, taus, g = np.linspace(0.0125, 0.9875, 40), np.linspace(0.0125, 1.2, 48), time / (3 + time)

    def density(rho, tau):
        own = np.outer(se, se) * rho ** (abs(time[:, None] - time) / 4) + tau**2 * np.outer(g, g)
        covariance = (study[:, None] == study) * own + 25 * np.outer(g, g)
        return stats.multivariate_normal.pdf(data["diff"], cov=covariance) * np.exp(-((tau / 0.3) ** 2) / 2)

    grid = np.array([[density(rho, tau) for tau in taus] for rho in rhos])
    for name, values, mass in (("rho", rhos, grid.sum(axis=1)), ("plateau.tau", taus, grid.sum(axis=0))):
        mean = np.average(values, weights=mass)
        agrees(
            found.parameters().loc[[name]], [mean], [np.average((values - mean) ** 2, weights=mass) ** 0.5]
        )


COUNTS = pd.DataFrame({"study": "s", "treatment": ["placebo", "a"], "time": 1, "events": [5, 40], "n": 80})
BINOMIAL = "likelihood binomial\nreference placebo", FIXED, "time linear", "prior d ~ normal(0, 100)"


def test_counts_are_corrected_to_their_exact_posterior():
    found = mbdsl.run(spec(*BINOMIAL), COUNTS, ess=8000)["main"]
    assert found.record.posterior.method == ENSEMBLE
    # Under flat priors each risk is beta. The normal approximation would give 2.71.
    mean, variance = special.digamma(75) - special.digamma(5), special.polygamma(1, [5, 75, 40, 40]).sum()
    row = found.parameters().loc["trend.d[a]"]
    assert row["mean"] == pytest.approx(mean, abs=0.02) and row["sd"] == pytest.approx(
        variance**0.5, rel=0.03
    )


def test_rare_events_are_left_to_another_sampler():
    plan = mbdsl.compile(spec(*BINOMIAL), COUNTS.assign(events=[2, 40]))["main"].plan
    with pytest.raises(PoorProposals):
        CorrectedWalkers(plan, np.random.default_rng(0)).settle()


def test_an_empty_arm_that_other_trials_outweigh_has_its_exact_posterior():
    events = [30, 40, 25, 35, 28, 33, 20, 41, 0, 4]
    data = pd.concat(COUNTS.assign(study=study) for study in "stuvw").assign(events=events)
    found = mbdsl.run(spec(*BINOMIAL), data, ess=4000)["main"]
    assert found.record.posterior.method == ENSEMBLE
    effects, levels = np.linspace(-0.5, 2, 101), np.linspace(-12, 3, 301)[:, None]
    mass = np.ones(len(effects))
    for control, treated in np.reshape(events, (-1, 2)):
        on_treatment = stats.binom.pmf(treated, 80, special.expit(levels + effects))
        mass *= (stats.binom.pmf(control, 80, special.expit(levels)) * on_treatment).sum(axis=0)
    mean, row = np.average(effects, weights=mass), found.parameters().loc["trend.d[a]"]
    assert row["mean"] == pytest.approx(mean, abs=0.008)
    assert row["sd"] == pytest.approx(np.average((effects - mean) ** 2, weights=mass) ** 0.5, rel=0.04)


def test_the_density_of_a_study_of_counts_is_its_integral():
    lines = "prior start ~ normal(-2, 0.6)", "prior mu ~ normal(0, 0.8)"
    plan = mbdsl.compile(spec(*BINOMIAL, *lines), COUNTS)["main"].plan

    def integrand(level):
        risks = special.expit([level, level + 2.5])
        return stats.norm.pdf(level, -2, 1) * stats.binom.pmf([5, 40], 80, risks).prod()

    densities = gaussian_density(plan, {"trend_d": np.full((200, 1), 2.5)}, np.arange(2))
    assert np.exp(densities).mean() == pytest.approx(integrate.quad(integrand, -6, 1)[0], rel=0.01)


def test_loo_scores_contrasts_as_their_predictive_density():
    data = as_contrasts(DATA[(DATA.treatment != "b") & DATA.study.isin(["s1", "s2", "s5"])])
    lines = FIXED, "time emax\nfix et50 = 3", "correlation none", "prior d ~ normal(0, 5)", "diagnose loo"
    scores, rows = run(*lines, data=data).check("loo").elpd, data.dropna()
    g = (rows.time / (3 + rows.time)).to_numpy()

    def log_density(kept):
        covariance = np.diag(rows.se[kept] ** 2) + 25 * np.outer(g[kept], g[kept])
        return stats.multivariate_normal.logpdf(rows["diff"][kept], cov=covariance)

    expected = [log_density(rows.study != "") - log_density(rows.study != study) for study in scores.index]
    assert scores.tolist() == pytest.approx(expected, abs=0.15)


def test_without_a_curve_loo_scores_only_the_studies_whose_times_others_have():
    found = run(
        FIXED,
        "time split",
        "correlation none",
        "diagnose loo",
        data=pd.concat([DATA, DATA[DATA.study == "s3"].assign(study="s6")]),
    )
    assert set(found.check("loo").index) == {"s3", "s4", "s5", "s6"}


@pytest.mark.slow
def test_the_hamiltonian_sampler_agrees_on_counts_whose_starts_are_unknown(request):
    last = DATA.groupby(["study", "treatment"]).tail(1)
    counts = last.assign(events=(last["mean"] * 8).round(), n=100, time=last.time * 7).drop(
        columns=["mean", "se"]
    )
    written = spec(
        "likelihood binomial\nreference placebo", FIXED, "time emax", "prior et50 ~ lognormal(3, 0.3)"
    )
    corrected = mbdsl.run(written, counts, ess=2000)["main"]
    request.getfixturevalue("hamiltonian")
    other = mbdsl.run(written, counts, ess=2000)["main"]
    assert corrected.record.posterior.method == ENSEMBLE and other.record.converged
    rows = other.contrasts()
    agrees(corrected.contrasts(), rows["mean"].to_numpy(), rows["sd"].to_numpy())
