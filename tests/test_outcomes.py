"""Each likelihood and link: its cells, its density, its deviance and whole fits."""

import math

import jax
import numpy as np
import pytest
from conftest import ROOT, arms, fit, frame, problems, program
from hypothesis import given
from hypothesis import strategies as st
from numpyro import handlers
from scipy import special, stats

import mbdsl
from mbdsl.ir.checks import ARM_LINKS
from mbdsl.resolve.likelihoods import LIKELIHOODS
from mbdsl.sampling.hamiltonian.executable import jax_settings
from mbdsl.sampling.hamiltonian.kernel import load

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")

# One study that has every kind of outcome. The middle cut-off is blank in its second arm.
TRIAL = """study,treatment,events,n,followup,exposure,mean,sd,a,b,c
1,A,0,20,2,35.5,3.1,1.5,6,3,0
1,B,7,30,2,51,4.2,2.0,11,,4
"""
ORDINAL = 'likelihood ordinal\ndata "" { counts = [a, b, c] }'
EVENTS, N, MEAN, SE = (
    np.array([0, 7]),
    np.array([20, 30]),
    np.array([3.1, 4.2]),
    np.array([1.5, 2]) / np.sqrt([20, 30]),
)
HEDGES_UNIT = math.sqrt((19 * 1.5**2 + 29 * 2**2) / 48) / (1 - 3 / (4 * 48 - 1))
GAP = np.array([0.7, 0.4])


def binomial(inverse_link):
    return lambda eta: stats.binom.logpmf(EVENTS, N, inverse_link(eta)), stats.binom.logpmf(
        EVENTS, N, EVENTS / N
    )


def normal(inverse_link):
    return lambda eta: stats.norm.logpdf(MEAN, inverse_link(eta), SE), stats.norm.logpdf(0, 0, SE)


def ordinal(cdf):
    counts, cutoffs = ([11, 6, 3, 0], [15, 11, 4]), ([0, 0.7, 1.1], [0, 1.1])

    def log_likelihood(eta):
        shares = (
            -np.diff([1, *cdf(each - np.array(cuts)), 0]) for each, cuts in zip(eta, cutoffs, strict=True)
        )
        return np.array([stats.multinomial.logpmf(k, sum(k), p) for k, p in zip(counts, shares, strict=True)])

    return log_likelihood, np.array(
        [stats.multinomial.logpmf(k, sum(k), np.divide(k, sum(k))) for k in counts]
    )


# The log likelihood of each arm given its predictor, and that of the saturated model.
TEXTBOOK = {
    ("binomial", "logit"): binomial(special.expit),
    ("binomial", "probit"): binomial(stats.norm.cdf),
    ("binomial", "cloglog"): binomial(lambda eta: 1 - np.exp(-2 * np.exp(eta))),
    ("binomial", "log"): binomial(np.exp),
    ("binomial", "identity"): binomial(lambda eta: eta),
    ("normal", "identity"): normal(lambda eta: eta),
    ("normal", "log"): normal(np.exp),
    ("normal", "smd"): normal(lambda eta: eta * HEDGES_UNIT),
    ("poisson", "log"): (
        lambda eta: stats.poisson.logpmf(EVENTS, np.exp(eta) * [35.5, 51]),
        stats.poisson.logpmf(EVENTS, EVENTS),
    ),
    ("ordinal", "probit"): ordinal(stats.norm.cdf),
    ("ordinal", "logit"): ordinal(special.expit),
}
# Under these links, other predictors give no probability.
WITHIN_LIMITS = {
    ("binomial", "log"): [[-1.3, -0.4], [-0.1, -3.0]],
    ("binomial", "identity"): [[0.13, 0.4], [0.9, 0.03]],
}


def test_every_link_is_implemented_and_tested():
    tested = {*TEXTBOOK, ("survival", "log")}  # The last is in test_survival.py.
    assert {(k, link) for k, links in ARM_LINKS.items() for link in links} == set(LIKELIHOODS) == tested


@pytest.mark.slow
@pytest.mark.parametrize(("likelihood", "link"), TEXTBOOK)
def test_the_density_and_the_deviance_are_the_textbooks(likelihood, link):
    statement = ORDINAL if likelihood == "ordinal" else f"likelihood {likelihood}"
    compiled = program(TRIAL, statement, f"link {link}\neffects fixed")
    names, (block,) = load(compiled), compiled.plan.blocks
    gap = GAP if likelihood == "ordinal" else np.zeros(0)
    log_likelihood, saturated = TEXTBOOK[likelihood, link]

    @jax.jit
    @jax.value_and_grad
    def density(eta):
        model = handlers.substitute(
            names["model"], {"mu": eta.mean(keepdims=True), "d": eta[1:] - eta[:1], "gap": gap}
        )
        sites = handlers.trace(model).get_trace(names["Data"](**jax.device_put(compiled.data))).values()
        return sum(site["fn"].log_prob(site["value"]).sum() for site in sites if site.get("is_observed"))

    with jax_settings():
        for eta in np.array(WITHIN_LIMITS.get((likelihood, link), [[-1.3, 0.4], [0.9, -3.0]])):
            assert float(density(eta)[0]) == pytest.approx(log_likelihood(eta).sum(), rel=1e-9)
            deviance = block.deviance(block.fitted({"level": block.at_rows(eta[None]), "gap": gap[None]}))[0]
            assert np.bincount(block.arm, deviance) == pytest.approx(2 * (saturated - log_likelihood(eta)))
        # Vague priors on sparse data lead this far out.
        for eta in np.array([[-200.0, 0], [0, 60], [0, -60]]):
            value, gradient = density(eta)
            assert np.isfinite(gradient).all()
            assert value == -np.inf if (likelihood, link) in WITHIN_LIMITS else np.isfinite(value)


def test_a_blank_cut_off_leaves_the_others_their_own(read):
    exclusive = read(TRIAL, "likelihood ordinal", roles="{ counts = [a, b, c] }")
    assert [(label, events, n) for _, label, events, n, *_ in arms(exclusive)] == [
        *[("A: a", 9, 20), ("A: b", 3, 9), ("A: c", 0, 3)],
        *[("B: a", 15, 30), ("B: c", 4, 15)],
    ]
    cumulative = TRIAL.replace("6,3,0", "9,3,0").replace("11,,4", "15,NA,4")
    assert arms(read(cumulative, "likelihood ordinal", roles="{ at_least = [a, b, c] }")) == arms(exclusive)


def test_a_mean_takes_its_se_or_else_its_sd(read):
    table = "study,treatment,y,std.err,std.dev,sampleSize\n1,A,1,0.5,NA,NA\n1,B,2,,3,100\n"
    assert arms(read(table, "likelihood normal")) == [("1", "A", 1, 0.5), ("1", "B", 2, 0.3)]
    stated = read(table, "likelihood normal", roles="{ se = std.err, sd = std.dev, n = sampleSize }")
    assert arms(stated) == arms(read(table, "likelihood normal"))


@pytest.mark.slow
def test_a_ratio_of_means_with_a_mean_near_zero_converges():
    rows = "".join(f"{i},A,{10 + i},0.5\n{i},B,{8 + i},0.5\n" for i in range(4))
    assert fit(
        f"study,treatment,y,se\n{rows}9,A,0.8,0.6\n9,B,0.5,0.6", "likelihood normal\nlink log"
    ).converged


@pytest.mark.parametrize(
    ("statement", "roles", "old", "new", "message"),
    [
        ("likelihood normal", "", "4.2,2.0", "4.2,0", "sd is 0"),
        ("likelihood normal", "{ se = sd - 2 }", "1.5", "2.5", "se is 0"),
        ("likelihood normal", "", "4.2", "4.2 (0.3)", "not a number"),
        ("likelihood normal\nlink log", "", "4.2", "-4.2", "needs means above 0"),
        ("likelihood poisson", "", ",51,", ",0,", "exposure is 0"),
        ("likelihood poisson", "", "B,7", "B,0.7", "not a whole number"),
        ("link cloglog", "", "30,2", "30,", "followup is blank"),
        ("likelihood ordinal", "{ counts = [a, b, c] }", "11,,4", "25,15,4", "use 'at_least'"),
        ("likelihood ordinal", "{ at_least = [a, b, c] }", "11,,4", "3,,4", "use 'counts'"),
        ("likelihood ordinal", "{ counts = [a, b, c] }", "11,,4", ",,", "every count is blank"),
        ("likelihood ordinal", "{ counts = [a, b, c] }", "11,,4", "11,n/a,4", "b is 'n/a'"),
    ],
)
def test_an_impossible_cell_is_named(read, statement, roles, old, new, message):
    found = problems(lambda: read(TRIAL.replace(old, new), statement, roles=roles))
    assert found.startswith("t.csv:3: error: study 1: ")
    assert message in found


def test_means_cannot_have_a_link_that_only_names_a_scale(read):
    assert "cannot have the logit link" in problems(lambda: read(TRIAL, "likelihood normal\nlink logit"))


@pytest.mark.slow
@pytest.mark.usefixtures("each_route")
def test_a_poisson_trial_has_the_closed_form_posterior():
    """With flat priors each arm's rate is gamma(events, exposure)."""
    table = "study,treatment,r,E\n1,A,3,40\n1,B,12,55"
    found = fit(
        table,
        "likelihood poisson\neffects fixed\nprior mu ~ normal(0, 1e3)\nprior d ~ normal(0, 1e3)",
        ess=10_000,
    )
    sd = math.sqrt(special.polygamma(1, [3, 12]).sum())
    mean = special.digamma(12) - special.digamma(3) - math.log(55 / 40)
    assert found.record.summaries["d[B]"]["mean"] == pytest.approx(mean, abs=4 * sd / 100)
    assert found.record.summaries["d[B]"]["sd"] == pytest.approx(sd, rel=0.03)


MEANS = "study,agent,dose,y,se\n1,p,0,5,0.3\n1,a,1,6,0.3\n1,a,3,7.1,0.4\n2,p,0,4,0.2\n2,a,2,5.2,0.2\n3,a,1,6,0.5\n3,a,3,6.2,0.4"


@pytest.mark.slow
@given(st.floats(1e-6, 1e6))
def test_default_priors_are_free_of_the_outcomes_unit(factor):
    scaled = frame(MEANS).assign(y=lambda t: t.y * factor, se=lambda t: t.se * factor).to_csv(index=False)
    plain, other = (
        program(table, "likelihood normal\ndose emax\nexchangeable emax").data for table in (MEANS, scaled)
    )
    assert plain["tau_prior_sd"] == pytest.approx(2.1)
    for name in (name for name in plain if "_prior_" in name):
        assert other[name] == pytest.approx(plain[name] * (1 if "ed50" in name else factor))


@pytest.mark.slow
def test_grams_and_kilograms_give_the_same_answer_rescaled():
    grams = frame(MEANS).assign(
        y=lambda t: t.y * 1000, se=lambda t: t.se * 1000, dose=lambda t: t.dose / 1000
    )
    plain, other = (
        fit(table, "likelihood normal\ndose linear", ess=10_000)
        for table in (MEANS, grams.to_csv(index=False))
    )
    for key, factor in (("tau", 1e3), ("slope[a]", 1e6)):
        error = 0.06 * plain.record.summaries[key]["sd"]
        assert other.record.summaries[key]["mean"] / factor == pytest.approx(
            plain.record.summaries[key]["mean"], abs=error
        )


@pytest.mark.slow
def test_an_ordinal_curve_with_classes_and_its_ume_recover_simulated_values():
    rng, rows = np.random.default_rng(5), ["study,agent,dose,n,a,b,c"]
    for study in range(18):
        mu = rng.normal(-0.8, 0.3)
        for dose in (0, *rng.choice([0.5, 1, 2, 6], 2, replace=False)):
            reach = stats.norm.cdf(mu + 1.5 * dose / (1 + dose) - np.array([0, 0.7, 1.1]))
            counts = rng.multinomial(300, -np.diff([1, *reach, 0]))[1:][::-1].cumsum()[::-1].astype(str)
            counts[study % 3] = ""
            rows.append(f"{study},{'xyz'[study // 6]},{dose},300,{','.join(counts)}")
    model = 'likelihood ordinal\ndata "" { at_least = [a, b, c] }\ndose emax\nexchangeable emax\ndiagnose ume'
    found = fit("\n".join(rows), model)
    assert found.converged
    assert found.ume.converged
    for key, truth in {"cutoff[b]": 0.7, "cutoff[c]": 1.1, "emax.mean": 1.5, "d[y@2]": 1}.items():
        assert found.record.summaries[key]["mean"] == pytest.approx(
            truth, abs=3.5 * found.record.summaries[key]["sd"]
        )
    assert found.goodness.residual_deviance == pytest.approx(found.goodness.points, rel=0.35)


@pytest.mark.slow
@pytest.mark.parametrize(
    "statement",
    [
        "link logit",
        "link probit",
        "link cloglog",
        'likelihood poisson\ndata "" { exposure = n }\nprior mu ~ normal(0, 100)',
    ],
)
@pytest.mark.usefixtures("each_route")
def test_rare_events_with_no_heterogeneity_converge_by_default(statement):
    rng = np.random.default_rng(3)
    rows = [
        (study, arm, rng.binomial(150, 0.003), 150)
        for study in range(40)
        for arm in rng.choice(list("ABCD"), 2, False)
    ]
    assert np.mean([row[2] == 0 for row in rows]) > 0.6
    found = fit("study,treatment,events,n\n" + "\n".join(",".join(map(str, row)) for row in rows), statement)
    assert found.converged
    with_events = {study for study, _, events, _ in rows if events}
    points = 80 if "prior mu" in statement else 2 * len(with_events)
    assert (found.goodness.points, math.isfinite(found.goodness.dic)) == (points, True)
    assert len(found.deviance()) == 80


@pytest.mark.slow
@pytest.mark.parametrize(("name", "listed", "points"), [("copd", 99, 91), ("diabetes", 53, 53)])
def test_the_real_examples_fit(name, listed, points):
    """Three of the COPD trials, with 8 arms, had no deaths."""
    results = mbdsl.run(ROOT / f"examples/{name}/{name}.mbn")
    assert results.converged
    assert set(results.comparison().points) == {points}
    assert {len(each.deviance()) for each in results.models.values()} == {listed}
