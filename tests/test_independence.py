"""The independence sampler: which plans it takes, that it is exact, and that it gives up when it should."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from conftest import DOSES, ROOT, command, fit, frame, program, spec
from scipy import special, stats
from test_posterior import HEADER, agrees, likelihood

import mbdsl
from mbdsl.analysis import Fitted
from mbdsl.diagnostics.nodesplit import split_node
from mbdsl.plan.priors import Parent, Prior
from mbdsl.plan.rewrites import with_priors, without
from mbdsl.sampling import ensemble, extend, independence, sample
from mbdsl.sampling.hamiltonian import attempts
from mbdsl.sampling.independence.chains import LEAST_EFFICIENCY
from mbdsl.sampling.independence.linear import is_simple
from mbdsl.sampling.posterior import ENSEMBLE, HAMILTONIAN, INDEPENDENCE
from mbdsl.sampling.tabulated import Tabulated
from mbdsl.sampling.weights import are_sound, efficiency, smoothed

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
TRIALS = [(12, 60, 20, 61), (8, 45, 19, 44), (30, 120, 33, 118), (5, 40, 4, 42)]
SPARSE = [(0, 20, 3, 20), (2, 30, 9, 28), (3, 15, 4, 16), (5, 12, 4, 12)]
DENSE = DOSES.replace("s2,placebo,0,0,30", "s2,placebo,0,4,30")
CONTRASTS = "study,treatment,diff,se\n" + "\n".join(
    [
        "1,A,,0.2",
        "1,B,0.5,0.3",
        "1,C,0.9,0.45",
        "2,A,,",
        "2,B,0.1,0.3",
        "3,B,,",
        "3,C,0.6,0.2",
        "4,A,,",
        "4,C,0.2,0.3",
    ]
)


def table(trials):
    return HEADER + "".join(f"{i},A,{a},{m}\n{i},B,{b},{n}\n" for i, (a, m, b, n) in enumerate(trials))


@pytest.fixture(params=[INDEPENDENCE, ENSEMBLE, pytest.param(HAMILTONIAN, marks=pytest.mark.slow)])
def summaries(request):
    """Of a fit by each sampler in turn."""
    if request.param != INDEPENDENCE:
        request.getfixturevalue("blocked" if request.param == ENSEMBLE else "hamiltonian")

    def of(text, *lines):
        found = fit(text, "reference A", *lines, ess=5000)
        assert (found.record.posterior.method, found.converged) == (request.param, True)
        return found.record.summaries

    return of


@pytest.mark.parametrize("trials", [TRIALS, SPARSE], ids=["dense", "sparse"])
def test_fixed_effects_match_quadrature_with_the_prior_on_the_average_of_the_arms(summaries, trials):
    d, mu = np.linspace(-3, 5, 801), np.linspace(-12, 6, 901)[:, None]
    plan = program(table(trials), "effects fixed").plan
    joint = stats.norm.pdf(d, *plan.variable["d"].priors[0].numbers)
    for (a, m, b, n), prior in zip(trials, plan.variable["mu"].priors, strict=True):
        arms = likelihood(a, m, mu - d / 2) * likelihood(b, n, mu + d / 2)
        joint *= (stats.norm.pdf(mu, *prior.numbers) * arms).sum(axis=0)
    agrees(summaries(table(trials), "effects fixed")["d[B]"], d, joint)


@pytest.mark.parametrize("trials", [TRIALS, SPARSE], ids=["dense", "sparse"])
@pytest.mark.parametrize(
    ("prior", "density"),
    [
        ("tau ~ uniform(0.1, 2)", lambda tau: 1.0 * ((tau > 0.1) & (tau < 2))),
        ("tau^2 ~ lognormal(-2, 1)", lambda tau: stats.lognorm.pdf(tau, 0.5, scale=np.exp(-1))),
    ],
    ids=["uniform", "variance"],
)
def test_random_effects_match_quadrature(summaries, trials, prior, density):
    d, tau = np.linspace(-4, 5, 241), np.arange(0.01, 3, 0.02)
    mu, contrast = np.linspace(-10, 6, 400)[:, None], np.linspace(-20, 20, 801)
    z, weight = np.polynomial.hermite_e.hermegauss(60)
    joint = np.outer(stats.norm.pdf(d, 0.5, 2), density(tau))
    for a, m, b, n in trials:
        study = stats.norm.pdf(mu, -1, 1.5) * likelihood(a, m, mu) * likelihood(b, n, mu + contrast)
        joint *= np.interp(d[:, None, None] + tau[:, None] * z, contrast, study.sum(axis=0)) @ weight
    found = summaries(table(trials), f"prior mu ~ normal(-1, 1.5)\nprior d ~ normal(0.5, 2)\nprior {prior}")
    agrees(found["d[B]"], d, joint.sum(axis=1))
    agrees(found["tau"], tau, joint.sum(axis=0))


def test_an_effect_that_rests_on_an_arm_with_no_events_matches_quadrature(summaries):
    d, mu = np.linspace(-30, 5, 1401), np.linspace(-6, 3, 451)[:, None]
    study = stats.norm.pdf(mu, 0, 3) * likelihood(12, 50, mu) * likelihood(0, 50, mu + d)
    priors = "prior mu ~ normal(0, 3)\nprior d ~ normal(0, 5)"
    found = summaries(table([(12, 50, 0, 50)]), "effects fixed", priors)
    agrees(found["d[B]"], d, stats.norm.pdf(d, 0, 5) * study.sum(axis=0))


def test_correlated_contrasts_and_correlated_priors_have_the_closed_form(summaries):
    y, x = np.array([0.5, 0.9, 0.1, 0.6, 0.2]), np.array([[1, 0], [0, 1], [1, 0], [-1, 1], [0, 1]])
    within, between = np.diag([0.3, 0.45, 0.3, 0.2, 0.3]) ** 2, np.eye(5)
    within[[0, 1], [1, 0]], between[[0, 1], [1, 0]] = 0.2**2, 0.5
    lines = "likelihood normal\nprior tau ~ halfnormal(0.5)"
    (_, sd), _ = (prior.numbers for prior in program(CONTRASTS, lines).plan.variable["d"].priors)
    prior = sd**2 * (np.eye(2) + 1) / 2
    d, tau, joint = np.linspace(-3, 4, 1401), np.arange(0.0025, 3, 0.005), []
    for each in tau:
        marginal = within + each**2 * between + x @ prior @ x.T
        gain = np.linalg.solve(marginal, x @ prior).T
        weight = stats.halfnorm.pdf(each, 0, 0.5) * stats.multivariate_normal.pdf(y, cov=marginal)
        joint.append(weight * stats.norm.pdf(d, gain[1] @ y, np.sqrt((prior - gain @ x @ prior)[1, 1])))
    found = summaries(CONTRASTS, lines)
    agrees(found["d[C]"], d, np.sum(joint, axis=0))
    agrees(found["tau"], tau, np.sum(joint, axis=1))


@pytest.mark.parametrize(("n", "se", "mean", "sd"), [(400, 0.22562, -4.6, 0.05), (60, 0.19644, -6, 0.15)])
def test_both_modes_of_tau_are_found_when_its_prior_contradicts_the_data(worker, n, se, mean, sd):
    """The mode that holds most of the posterior is much narrower than the steps of the first grid."""
    rows = pd.DataFrame(
        {"study": range(n), "treatment": "B", "versus": "A", "diff": np.resize([1.0, -1], n), "se": se}
    )
    lines = f"likelihood normal\nreference A\nprior d ~ normal(0, 1)\nprior tau ~ lognormal({mean}, {sd})"
    plan = mbdsl.compile(spec(lines), rows)["main"].plan
    posterior = independence.sample(plan, worker)
    x = np.linspace(-9, 2, 40_001)
    v = se**2 + np.exp(2 * x)
    exact = special.softmax(-(((x - mean) / sd) ** 2 + n * np.log(v) + n / v + np.log1p(n / v)) / 2)
    low = exact[x < mean + 1].sum()
    assert 0.01 < low < 0.1
    drawn = np.mean(np.log(Fitted(plan, posterior).draws["tau"]) < mean + 1)
    assert drawn == pytest.approx(low, abs=4 * np.sqrt(low / plan.ess))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "lines", "rewrite"),
    [
        (DENSE, "consistency unrelated uncorrelated", None),
        (DENSE, "dose linear\nprior mu ~ normal(0, 0.5)", None),
        (DENSE, "dose lumped\nreference placebo\nfix d = 0.5 for a\nlink cloglog", None),
        (DENSE, "baseline pooled", None),
        (DENSE, "", lambda plan: without(plan, [0])),
        (DENSE, "dose lumped\ndiagnose nodesplit", lambda plan: split_node(plan, (1, 2), 8)),
        (CONTRASTS, "likelihood normal\ndiagnose nodesplit", lambda plan: split_node(plan, (0, 1))),
    ],
    ids=["ume", "linear", "fixed value", "pooled", "omitted", "spare studies", "split contrasts"],
)
def test_the_three_samplers_agree(worker, text, lines, rewrite):
    *_, compiled = mbdsl.compile(spec(lines, "sampler ess = 4000"), frame(text)).values()
    plan = rewrite(compiled.plan) if rewrite else compiled.plan
    theirs = attempts.sample(plan, worker, None)
    for sampler in independence, ensemble:
        assert_same_posterior(plan, sampler.sample(plan, worker), theirs)


def assert_same_posterior(plan, ours, theirs):
    assert ours.converged
    assert theirs.converged
    free = np.ptp(theirs.draws, axis=(0, 1)) > 0
    for p in (0.025, 0.5, 0.975):
        shares = (ours.draws <= np.quantile(theirs.draws, p, axis=(0, 1))).mean(axis=(0, 1))
        assert shares[free] == pytest.approx(p, abs=4 * np.sqrt(2 * p * (1 - p) / plan.ess))
    one, other = (Fitted(plan, each).goodness for each in (ours, theirs))
    assert one.dic == pytest.approx(other.dic, abs=4 * np.hypot(one.dic_mcse, other.dic_mcse))


@pytest.mark.parametrize(
    "lines",
    [
        "dose emax",
        "dose lumped\nexchangeable d",
        "dose monotone(increasing)",
        "prior d ~ student_t(3, 0, 1)",
        "prior mu ~ uniform(-9, 9)",
        "regress baseline_risk",
        "link log",
        "link identity",
        "effects fixed\nfix d = 0",
    ],
)
def test_a_plan_that_is_not_linear_and_log_concave_given_tau_is_not_taken(lines):
    assert is_simple(program(DOSES).plan)
    assert not is_simple(program(DOSES, lines).plan)


@pytest.mark.parametrize("name", ["mu", "d", "tau"])
def test_a_prior_with_a_parent_is_not_taken(name):
    family = "lognormal" if name == "tau" else "normal"
    plan = program(DOSES).plan
    variable = replace(plan.variable[name], priors=(Prior(family, (Parent("d"), 1.0)),))
    assert not is_simple(replace(plan, variables=tuple((plan.variable | {name: variable}).values())))


def test_a_study_with_no_events_is_taken_only_if_it_is_left_out():
    text = table([*TRIALS, (0, 30, 0, 30)])
    assert is_simple(program(text).plan)
    assert not is_simple(program(text, "prior mu ~ normal(0, 10)").plan)


def narrow_the_proposals(monkeypatch):
    approximate = independence.approximate

    def narrow(model):
        found = approximate(model)
        return found._replace(grid=found.grid._replace(root=found.grid.root / 4))

    monkeypatch.setattr(independence, "approximate", narrow)


@pytest.mark.slow
def test_poor_proposals_hand_over_at_first_or_when_drawing_on(worker, monkeypatch):
    plan = program(DENSE).plan
    first = sample(plan, worker)
    longer = extend(plan, first, 2, worker)
    assert (longer.method, longer.size) == (INDEPENDENCE, 2 * first.size)
    assert np.array_equal(longer.draws[:, : first.draws.shape[1]], first.draws)

    narrow_the_proposals(monkeypatch)
    for posterior, method in (sample(plan, worker), ENSEMBLE), (extend(plan, first, 2, worker), HAMILTONIAN):
        assert (posterior.method, posterior.converged) == (method, True)


def test_a_failed_approximation_does_not_cut_off_the_tail_of_tau(worker, monkeypatch):
    """Under the probit link it fails above a tau of 1.5, where a tenth of the posterior lies."""
    arms = ["1,P,0", "1,A,1", "1,B,3", "2,P,0", "2,A,2", "3,P,0", "3,B,2", "4,A,1", "4,B,1", "5,A,3", "5,B,0"]
    plan = program(HEADER + "".join(f"{arm},40\n" for arm in arms), "link probit\nreference P").plan
    assert not is_simple(plan)  # Its events are too rare, but this guard must hold without that one.
    monkeypatch.setattr("mbdsl.sampling.independence.linear.MOST_SPARSE", 1.0)
    assert is_simple(plan)
    assert not any(independence.sample(replace(plan, seed=seed), worker) for seed in range(30))


def test_it_gives_up_where_a_fitted_probability_rounds_to_1(worker):
    text = table([(20, 40, 20, 40)]) + "1,A,20,40\n1,C,20,40"
    plan = program(text, "effects fixed\nlink probit\nreference A\nfix d = 18 for B").plan
    assert is_simple(plan)
    assert independence.sample(plan, worker) is None


def test_it_gives_up_if_tau_does_not_fall_off_within_the_grid(worker):
    plan = with_priors(program(table(TRIALS)).plan, "tau", lambda _: Prior("gamma", (0.001, 0.001)))
    assert is_simple(plan)
    assert independence.sample(plan, worker) is None


@pytest.mark.parametrize("shape", [0.1, 0.5, 0.9])
def test_smoothed_weights_are_those_of_arviz(shape):
    weights = 1 + stats.genpareto.rvs(shape, size=4000, random_state=1)
    for ours, theirs in zip(smoothed(np.log(weights)), array_stats.psislw(-np.log(weights)), strict=True):
        assert ours == pytest.approx(theirs, abs=1e-6)


def test_weights_are_unsound_if_uneven_heavy_tailed_or_not_numbers():
    shares = (np.arange(4000) + 0.5) / 4000
    assert are_sound(stats.norm.ppf(shares, 0, 0.3), 0.5)
    assert not are_sound(stats.norm.ppf(shares, 0, 1.5), 0.5)
    heavy = np.log1p(stats.genpareto.ppf(shares, 0.9, scale=0.01))
    assert efficiency(heavy) > LEAST_EFFICIENCY
    assert not are_sound(heavy, 0.5)
    assert not are_sound(np.r_[shares, np.nan], 0.5)


def test_a_tabulated_distribution_has_the_density_that_it_claims():
    shares = np.linspace(1e-4, 1 - 1e-4, 5001)
    tabulated = Tabulated(np.array([-1, 0, 0.5, 3.0]), np.array([-2, 1, 1, -4.0]))
    (x, log_density), (beside, _) = tabulated.quantiles(shares), tabulated.quantiles(shares + 1e-8)
    total = np.exp(log_density) * (beside - x) / 1e-8
    assert x[0] < -1 < 3 < x[-1]
    assert total == pytest.approx(total[0], rel=1e-3)


def test_the_seed_alone_fixes_the_draws_whatever_the_threads(worker, monkeypatch):
    plan = program(DENSE).plan
    first = independence.sample(plan, worker).draws
    assert not np.array_equal(independence.sample(replace(plan, seed=2), worker).draws, first)
    monkeypatch.setattr(independence.chains, "THREADED", 0)
    assert np.array_equal(independence.sample(plan, worker).draws, first)


@pytest.mark.slow
def test_the_command_imports_no_jax_says_which_sampler_ran_and_repeats_itself():
    arguments = "run", ROOT / "examples/smoking/smoking.mbn", "--model", "fixed", "--json"
    first, second = (command(*arguments, PYTHONPROFILEIMPORTTIME="1", PYTHONHASHSEED=h) for h in "12")
    assert json.loads(first.stdout)["models"]["fixed"]["sampler"]["method"] == INDEPENDENCE
    assert first.stdout == second.stdout
    assert "numpy" in first.stderr
    assert "jax" not in first.stderr
