"""Each back end that works in NumPy is held to the printed program, for every likelihood and kind of
effect."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from conftest import spec
from numpyro.infer.util import log_density
from scipy import special, stats

import mbdsl
from mbdsl.analysis import Fitted
from mbdsl.analysis.scores import Scorer, can_score
from mbdsl.diagnostics.nodesplit import split_node
from mbdsl.emit import emit
from mbdsl.emit.sites import sites_of
from mbdsl.plan import prediction, priors
from mbdsl.plan.equations import Equations
from mbdsl.plan.evidence import Evidence, deviance, fitted_values
from mbdsl.plan.formulas import Equation, formula
from mbdsl.plan.rewrites import regrouped, without
from mbdsl.plan.vagueness import vagueness
from mbdsl.resolve.likelihoods import LIKELIHOODS
from mbdsl.sampling import sample_all
from mbdsl.sampling.hamiltonian.executable import jax_settings
from mbdsl.sampling.hamiltonian.kernel import load

pytestmark = pytest.mark.slow

# Made-up trials. The last two have no placebo arm.
DESIGN = pd.DataFrame(
    [
        ("s1", "placebo", 0, 50, 9),
        ("s1", "a", 1, 50, 14),
        ("s1", "b", 10, 50, 19),
        ("s2", "placebo", 0, 62, 13),
        ("s2", "a", 4, 62, 21),
        ("s3", "placebo", 0, 47, 7),
        ("s3", "b", 10, 47, 15),
        ("s4", "a", 1, 55, 12),
        ("s4", "b", 10, 55, 17),
        ("s5", "a", 4, 58, 18),
        ("s5", "b", 20, 58, 22),
    ],
    columns=["study", "agent", "dose", "age", "count"],
)
# The same arms, with a component T added to some.
COMBINED = (DESIGN.agent + "@" + DESIGN.dose.astype(str)).mask(
    DESIGN.index % 3 == 1, lambda label: label + " + T"
)
COUNT, FIRST = DESIGN["count"], ~DESIGN.study.duplicated()
COLUMNS = {
    "binomial": {"events": COUNT, "n": 40},
    "poisson": {"events": COUNT, "exposure": 30.5},
    "normal": {"mean": COUNT / 10, "sd": 2.0, "n": 40},
    "ordinal": {"r1": COUNT, "r2": COUNT // 2, "r3": COUNT // 5, "n": 40},
    "contrasts": {"diff": (COUNT / 20).mask(FIRST), "se": np.where(FIRST, 0.3, 0.45)},
}
# A survival model has rows of another kind, and a test of its own below.
OUTCOMES = [*(each for each in LIKELIHOODS if each[0] != "survival"), ("contrasts", "identity")]
EFFECTS = {
    "fixed": "effects fixed",
    "random, with a stated prior on mu": "prior mu ~ normal(0.2, 3)",
    "curves and a class": "dose emax\ndose monotone(increasing) for b\nexchangeable emax",
    "a covariate": "dose linear\nregress age by agent",
    "weights and a bias": "weight 0.3 where age > 52\nbias where age > 50 against a exchangeable",
    "baseline risk": "effects fixed\nregress baseline_risk by agent",
    "baseline risk with random effects": "regress baseline_risk",
    "unrelated": "consistency unrelated uncorrelated",
    "interaction": "diagnose ume",
    "pooled baseline": "baseline pooled\nregress age",
    "node-split": "",
    "components": 'components "+"\ninactive placebo\ndose emax\ninteraction "a + T"\nregress age by agent',
    "a study left out": "",
}
UNSCORED = ("pooled baseline", "node-split", "a study left out")
CASES = [
    (likelihood, link, kind)
    for likelihood, link in OUTCOMES
    for kind in EFFECTS
    if not ("baseline" in kind and link == "smd")
    if not (likelihood == "contrasts" and ("baseline" in kind or "mu" in kind))
]


def plan_of(likelihood, link, kind):
    lines = [
        f"likelihood {'normal' if likelihood == 'contrasts' else likelihood}",
        f"link {link}",
        EFFECTS[kind],
    ]
    if likelihood == "ordinal":
        lines.append('data "" { at_least = [r1, r2, r3] }')
    table = DESIGN.drop(columns="count").assign(**COLUMNS[likelihood])
    if kind == "components":
        table["treatment"] = COMBINED
    *_, program = mbdsl.compile(spec(*lines), table).values()
    if kind == "node-split":
        return split_node(program.plan, (0, 3))
    return without(program.plan, [1]) if kind == "a study left out" else program.plan


def some_values(plan, rng):
    """One draw of every unknown. Effects are small, so that risks stay between 0 and 1."""
    values = {}
    for variable in plan.variables:
        if variable.typical.any() and variable.role != "sd" and variable.name != "step":
            value = variable.typical * rng.uniform(0.9, 1.1, variable.size)
        else:
            value = 0.01 * np.minimum(variable.spread, 10) * rng.uniform(0.5, 1.5, variable.size)
        values[variable.symbol] = value[None]
    return values


def printed_program(plan):
    """A function from values to the program's log density, its predictors, and its likelihood's sites."""
    program = emit(plan)
    names = load(program)
    data = names["Data"](**jax.tree.map(jax.numpy.asarray, program.data))
    observed = {"events", "mean", "contrast_likelihood", "arm_likelihood"}

    @jax.jit
    def run(sites):
        total, trace = log_density(names["model"], (data,), {}, sites)
        likelihood = sum(
            site["fn"].log_prob(site["value"]).sum() for name, site in trace.items() if name in observed
        )
        moments = [
            (trace[name]["fn"].mean, trace[name]["fn"].variance)
            for name in ("events", "mean")
            if name in trace
        ]
        return (
            total,
            likelihood,
            {name: site["value"] for name, site in trace.items() if name.endswith("eta")},
            moments,
        )

    def at(values):
        sites = {name: value[0] for name, value in values.items() if name not in plan.variable}
        sites |= {site.name: site.own(values[v.symbol][0]) for v in plan.variables for site in sites_of(v)}
        return jax.tree.map(np.asarray, run(sites))

    return at


def log_prior(plan, values):
    total = sum(stats.norm.logpdf(value).sum() for name, value in values.items() if name not in plan.variable)
    for variable in plan.variables:
        x, groups = values[variable.symbol][0], {}
        for prior, value in zip(variable.priors, x, strict=True):
            if prior.group is None:
                total += priors.log_density(prior, value, values).sum()
            else:
                groups.setdefault(prior, []).append(value)
        for prior, members in groups.items():
            total += stats.multivariate_normal.logpdf(
                members, cov=prior.numbers[1] ** 2 * (1 + np.eye(len(members))) / 2
            )
    return total + (term.log_density(values).item() if (term := vagueness(plan)) else 0)


def log_likelihood(plan, values):
    """(draws,)"""
    fitted = fitted_values(plan, Equations(plan).solved(values))
    terms = [block.log_likelihood(each) for block, each in zip(plan.fitted_blocks, fitted, strict=True)]
    return np.hstack(terms).sum(axis=-1)


@pytest.fixture(autouse=True)
def float64():
    with jax_settings():
        yield


@pytest.mark.parametrize(("likelihood", "link", "kind"), CASES)
def test_every_back_end_agrees_with_the_printed_program(likelihood, link, kind):
    plan, rng = plan_of(likelihood, link, kind), np.random.default_rng(3)
    trials, equations, program = plan.trials, Equations(plan), printed_program(plan)
    typical = some_values(plan, rng)
    values = typical | equations.fresh_deviates(np.random.default_rng(4), 1)
    total, likelihood_part, predictors, moments = program(values)
    eta, solved = predictors["eta"], equations.solved(values)

    # The equations, the priors and the likelihood.
    assert solved["eta"][0] == pytest.approx(eta)
    assert log_likelihood(plan, values)[0] == pytest.approx(likelihood_part)
    assert log_prior(plan, values) + likelihood_part == pytest.approx(total, abs=1e-7)

    # The deviance, which is the same but for a constant.
    calm = typical | {name: 0 * value for name, value in values.items() if name not in typical}
    _, other_part, calm_predictors, _ = program(calm)
    deviances = [
        deviance(plan, np.hstack(fitted_values(plan, equations.solved(v)))).sum() for v in (values, calm)
    ]
    assert deviances[0] - deviances[1] == pytest.approx(-2 * (likelihood_part - other_part), abs=1e-7)

    # The predictive check and simulation: new random effects, and then new outcomes.
    if plan.level.baselines or not plan.absolute:
        again = prediction.redrawn_arms(plan, typical, eta[None, trials.baseline], np.random.default_rng(4))
        assert again[0] == pytest.approx(eta)
    block, fitted = plan.fitted_blocks[0], fitted_values(plan, solved)[0][0]
    drawn = np.array([block.simulated(fitted, rng)[block.family.response] for _ in range(1500)])
    kept = ~plan.omitted_arms[block.arm] & (block.inputs.get("later", 0) == 0)
    mean, variance = moments[0] if moments else (block.at_rows(eta), block.family.variance(block.inputs))
    variance = variance * block.inputs.get("weight", 1)  # Real patients are drawn, and then weighted.
    assert np.abs(drawn[:, kept].mean(axis=0) - mean[kept]).max() < 4.5 * np.sqrt(variance[kept].max() / 1500)
    assert drawn[:, kept].var(axis=0) == pytest.approx(variance[kept], rel=0.2)
    if block.correlations and len(block.correlations[0]) == 2:
        assert np.corrcoef(drawn[:, :2].T) == pytest.approx(block.correlations[0], abs=0.1)

    # Queries: the first study's arms as those of a new study, with its covariates and its baseline.
    if plan.consistent and kind != "node-split":
        arms, calm_eta = np.flatnonzero(trials.study == 0), calm_predictors["eta"]
        treatments = [trials.treatments[t] for t in trials.treatment[arms]]
        effects = prediction.effects(plan, typical, treatments, {"age": 50}, calm_eta[:1])
        assert effects[0] == pytest.approx(calm_eta[arms] - calm_eta[0])
    if plan.absolute:
        value = prediction.population_value(plan, typical, {"age": 50}, values["u"][:, :1])
        assert value.item() == pytest.approx(eta[0])
    if moments:
        size = block.inputs.get(
            "n", block.inputs.get("exposure", block.inputs.get("unit", np.ones(len(mean))))
        )
        outcomes = prediction.outcomes(plan, typical, eta[None], {})[0, block.arm, 0]
        assert (outcomes * size)[kept] == pytest.approx(mean[kept])


@pytest.mark.parametrize(
    ("form", "kind"),
    [
        ("exponential", "unrelated"),
        ("weibull\ntreats level, shape", "a covariate"),
        ("gompertz", "weights and a bias"),
        ("piecewise(4)", "node-split"),
        ("fractional(-1)", "fixed"),
        ("lognormal", "curves and a class"),
        ("loglogistic", "a study left out"),
        ("gengamma\ntreats level, shape", "fixed"),
        ("spline\ntreats level, shape", "fixed"),
    ],
)
def test_a_survival_model_agrees_with_its_printed_program(form, kind):
    rng, table = np.random.default_rng(3), DESIGN.loc[DESIGN.index.repeat(6)].drop(columns="count")
    table["time"], table["status"] = rng.uniform(1, 12, len(table)), 1 * (np.arange(len(table)) % 6 > 0)
    table["entry"] = np.where(rng.random(len(table)) < 0.2, 0.5, 0)
    table["event_after"] = np.where(rng.random(len(table)) < 0.2, 0.9 * table.time, np.nan)
    plan = mbdsl.compile(spec("likelihood survival", f"hazard {form}", EFFECTS[kind]), table)["main"].plan
    if kind == "node-split":
        plan = split_node(plan, (0, 3))
    plan = without(plan, [1]) if kind == "a study left out" else plan
    values = some_values(plan, rng) | Equations(plan).fresh_deviates(rng, 1)
    total, likelihood_part, predictors, _ = printed_program(plan)(values)
    for predictor in plan.treated:
        eta = predictor.named("eta")
        assert Equations(plan).solved(values)[eta][0] == pytest.approx(predictors[eta])
    assert log_likelihood(plan, values)[0] == pytest.approx(likelihood_part)
    assert log_prior(plan, values) + likelihood_part == pytest.approx(total, abs=1e-7)


@pytest.mark.parametrize(("likelihood", "link", "kind"), [case for case in CASES if case[2] not in UNSCORED])
def test_a_studys_score_is_the_integral_of_that_likelihood(likelihood, link, kind):
    """By importance sampling of the log likelihood that the last test holds to the program."""
    plan, rng, size = plan_of(likelihood, link, kind), np.random.default_rng(5), 60_000
    assert can_score(plan)
    values = some_values(plan, rng)
    values |= {sd: np.array([[0.2 * plan.level.unit]]) for sd in ("tau", "mu_sd") if sd in values}
    values["d"] = values.get("d", np.zeros((1, 1)))
    for study in (0, 3):
        alone = regrouped(plan, [np.flatnonzero(plan.trials.study == study)])
        draws, log_weights = values | Equations(alone).fresh_deviates(rng, size), 0
        if alone.level.baselines:
            proposal = stats.norm(Evidence(alone).crude.mean(), 0.6 * plan.level.unit)
            draws["mu"] = mu = proposal.rvs((size, 1), rng)
            log_weights = (
                priors.log_density(alone.variable["mu"].priors[0], mu, values) - proposal.logpdf(mu)
            )[:, 0]
        low, high = Evidence(alone).limits
        eta = np.atleast_2d(Equations(alone).solved(draws)["eta"])
        terms = np.where(
            ((low < eta) & (eta < high)).all(axis=1), log_likelihood(alone, draws) + log_weights, -np.inf
        )
        integral = special.logsumexp(terms) - np.log(len(terms))
        assert Scorer(plan, values).densities(values, study).whole[0] == pytest.approx(integral, abs=0.04)


def with_a_trend(plan, time):
    """A second predictor, with baselines, effects and random effects of its own: mean = level + trend *
    time."""
    level, block = plan.level, plan.blocks[0]
    renamed = "trend_{}".format
    sources = {
        name: replace(source, symbol=renamed(source.symbol)) for name, source in level.effects.sources.items()
    }
    trend = replace(
        level,
        name="trend",
        baselines=replace(level.baselines, symbol=renamed("mu")),
        effects=replace(level.effects, sources=sources),
        heterogeneity=replace(level.heterogeneity, symbol=renamed("tau")),
    )
    twice = block.rows(np.repeat(block.arm, 2), np.repeat(block.arm, 2))
    twice = replace(
        twice,
        inputs=twice.inputs | {"time": time, "mean": twice.inputs["mean"] * (1 + time / 2)},
        equations=(Equation("theta", formula("level + trend * time")),),
    )
    variables = [replace(v, name=f"trend.{v.name}", symbol=renamed(v.symbol)) for v in plan.variables]
    return replace(plan, variables=(*plan.variables, *variables), predictors=(level, trend), blocks=(twice,))


def test_a_plan_with_two_predictors_is_printed_and_sampled():
    """With tau all but fixed the model is linear and normal, so its posterior has a closed form."""
    lines = (
        "likelihood normal\ndose lumped\nprior tau ~ uniform(0.2, 0.2001)\nprior mu ~ normal(1, "
        "2)\nprior d ~ normal(0, 1)"
    )
    plan = mbdsl.compile(spec(lines), DESIGN.assign(**COLUMNS["normal"]))["main"].plan
    time = np.tile([-1.0, 1.0], len(DESIGN))
    plan = with_a_trend(plan, time)
    values = some_values(plan, np.random.default_rng(1)) | Equations(plan).fresh_deviates(
        np.random.default_rng(2), 1
    )
    values |= {"tau": np.array([[0.20005]]), "trend_tau": np.array([[0.20005]])}
    total, *_ = printed_program(plan)(values)
    assert log_prior(plan, values) + log_likelihood(plan, values)[0] == pytest.approx(total)

    # The times are balanced, so the trend is estimated from half the difference of each arm's two rows.
    trials, (block,) = plan.trials, plan.blocks
    y, first = np.diff(block.inputs["mean"].reshape(-1, 2))[:, 0] / 2, trials.baseline[trials.study]
    contrast = np.eye(len(y)) - np.eye(len(y))[first]
    x, same = contrast @ np.eye(3)[trials.treatment][:, 1:], np.equal.outer(trials.study, trials.study)
    covariance = 4 * same + 0.02 * contrast @ contrast.T + np.diag(block.inputs["se"][::2] ** 2 / 2)
    spread = np.linalg.inv(np.eye(2) + x.T @ np.linalg.solve(covariance, x))
    fit = Fitted(plan, sample_all({"": plan})[""])
    assert fit.posterior.converged
    assert fit.draws["trend_d"].mean(axis=0) == pytest.approx(
        spread @ x.T @ np.linalg.solve(covariance, y - 1), abs=0.025
    )
    assert fit.draws["trend_d"].std(axis=0) == pytest.approx(np.sqrt(spread.diagonal()), rel=0.08)
