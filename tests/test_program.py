"""The printed program is the textbook model, and its change of variables keeps the posterior."""

import ast
import math
from pathlib import Path

import jax
import numpy as np
import pytest
from conftest import DOSES, frame, program, spec
from hypothesis import given
from hypothesis import strategies as st
from jax.flatten_util import ravel_pytree
from numpyro import distributions
from numpyro.infer.util import log_density
from scipy import special, stats

import mbdsl
from mbdsl import Distribution
from mbdsl.emit.approximations import Approximations
from mbdsl.ir.curves import Curve, find_curve
from mbdsl.ir.priors import FAMILIES
from mbdsl.plan import priors
from mbdsl.plan.vagueness import vagueness
from mbdsl.sampling.hamiltonian.executable import jax_settings
from mbdsl.sampling.hamiltonian.kernel import load
from mbdsl.syntax import expression

TABLE = frame(DOSES).sort_values(["study", "dose", "events"]).reset_index(drop=True)  # in the program's order
NODES = [("a", 1), ("a", 2), ("a", 4), ("b", 5), ("b", 10), ("b", 20)]
PAIRS = [*((("placebo", 0), node) for node in NODES[:5]), (("a", 2), ("b", 10)), (("a", 2), ("b", 20))]
AGENT = {"a": 0, "b": 1}
normal = stats.norm.logpdf


def loaded(compiled):
    """A program's names, and its two sets of arrays as it takes them."""
    names = load(compiled)
    data, sampler = (jax.tree.map(jax.numpy.asarray, each) for each in (compiled.data, compiled.sampler))
    return names, names["Data"](**data), names["SamplerData"](**sampler)


def by_arm(f):
    """The mean effect of an arm against its baseline arm, from each one's effect against placebo."""
    return lambda v, base, arm: (f(v, *arm) if arm[1] else 0) - (f(v, *base) if base[1] else 0)


def unrelated(v, base, arm):
    return v["d"][PAIRS.index((base, arm))]


# Statements; sizes of the parameters; mean effect; log prior. All written out by hand.
TEXTBOOK = {
    "split": (
        "prior d ~ normal(0.5, 2)",
        {"d": 6},
        by_arm(lambda v, agent, x: v["d"][NODES.index((agent, x))]),
        lambda v: normal(v["d"], 0.5, 2).sum(),
    ),
    "lumped, fixed": (
        "dose lumped\neffects fixed",
        {"d": 2},
        by_arm(lambda v, agent, x: v["d"][AGENT[agent]]),
        lambda v: stats.multivariate_normal.logpdf(v["d"], cov=[[100, 50], [50, 100]]),
    ),
    "linear_intercept": (
        "dose linear_intercept",
        {"intercept": 2, "slope": 2},
        by_arm(lambda v, agent, x: v["intercept"][AGENT[agent]] + v["slope"][AGENT[agent]] * x),
        lambda v: normal(v["intercept"], 0, 10).sum() + normal(v["slope"], 0, [10 / 4, 10 / 20]).sum(),
    ),
    "emax": (
        "dose emax",
        {"emax": 2, "ed50": 2},
        by_arm(lambda v, agent, x: v["emax"][AGENT[agent]] * x / (v["ed50"][AGENT[agent]] + x)),
        lambda v: normal(v["emax"], 0, 10).sum() + stats.lognorm.logpdf(v["ed50"], 1.5, scale=[2, 10]).sum(),
    ),
    "exchangeable": (
        "dose emax\ncommon_dose { a: 2, b: 5 }\nexchangeable emax, ed50\nprior emax.sd ~ uniform(0, 4)",
        {"emax": 2, "ed50": 2, "emax_mean": (), "emax_sd": (), "log_ed50_mean": (), "log_ed50_sd": ()},
        by_arm(lambda v, a, x: v["emax"][AGENT[a]] / (1 + v["ed50"][AGENT[a]] * [2, 5][AGENT[a]] / x)),
        lambda v: (
            normal(v["emax"], v["emax_mean"], v["emax_sd"]).sum()
            + stats.lognorm.logpdf(v["ed50"], v["log_ed50_sd"], scale=np.exp(v["log_ed50_mean"])).sum()
            + normal(v["emax_mean"], 0, 10)
            + normal(v["log_ed50_mean"], math.log(2) / 2, 1.5)
            + stats.halfnorm.logpdf(v["log_ed50_sd"])
            - math.log(4)
        ),
    ),
    "unrelated": (
        "dose emax\nconsistency unrelated",
        {"d": 7},
        unrelated,
        lambda v: normal(v["d"], 0, 10).sum(),
    ),
    "uncorrelated": (
        "consistency unrelated uncorrelated",
        {"d": 7},
        unrelated,
        lambda v: normal(v["d"], 0, 10).sum(),
    ),
}


@pytest.fixture(autouse=True)
def float64():
    with jax_settings():
        yield


@pytest.mark.slow
@pytest.mark.parametrize("stated", [False, True])
@pytest.mark.parametrize("case", TEXTBOOK)
def test_the_log_density_is_the_textbook_formula(case, stated):
    """A stated prior on mu is on the first arm, and the default one on the average of the arms."""
    statements, sizes, mean_effect, log_prior = TEXTBOOK[case]
    if stated:
        statements += "\nprior mu ~ normal(-1, 2)"
    random, rng = "fixed" not in statements, np.random.default_rng(1)
    values = {name: rng.uniform(0.1, 0.5, size) for name, size in sizes.items()} | {
        "mu": rng.normal(-1, 1, 5)
    }
    expected = log_prior(values)
    if random:
        values |= {"tau": 0.4, "u": rng.normal(size=13)}
        expected += stats.halfnorm.logpdf(0.4)

    for mu, (_, study) in zip(values["mu"], TABLE.groupby("study"), strict=True):
        base, *others = zip(study.agent, study.dose, strict=True)
        delta = mean = np.array([mean_effect(values, base, arm) for arm in others])
        k, u = len(study), values["u"][study.index] if random else None
        # The program has one u for each arm, and the textbook one delta for each contrast. The spare
        # dimension is a standard normal, and the last term is the Jacobian from u to the two.
        if case == "uncorrelated":
            delta = mean + 0.4 * u[1:]
            expected += normal(delta, mean, 0.4).sum() + normal(u[0]) + (k - 1) * math.log(0.4)
        elif random:
            delta = mean + 0.4 * (u[1:] - u[0]) / math.sqrt(2)
            expected += stats.multivariate_normal.logpdf(delta, mean, 0.4**2 * (np.eye(k - 1) + 1) / 2)
            expected += (
                normal(u.sum() / math.sqrt(k)) + (k - 1) * math.log(0.4 / math.sqrt(2)) + math.log(k) / 2
            )
        delta, crude = np.r_[0, delta], np.log((study.events + 0.5) / (study.n - study.events + 0.5))
        expected += normal(mu, -1, 2) if stated else normal(mu, crude.mean(), 10)
        eta = mu + delta if stated else mu + delta - delta.mean()
        expected += stats.binom.logpmf(study.events, study.n, special.expit(eta)).sum()

    compiled = program(DOSES, statements)
    if term := vagueness(compiled.plan):  # test_dose_shapes.py checks this against its closed form.
        expected += term.log_density({"ed50": values["ed50"]})
    names, data, _ = loaded(compiled)
    found = jax.jit(lambda values: log_density(names["model"], (data,), {}, values)[0])(values)
    assert found == pytest.approx(expected, abs=1e-8)


MANY = "study,treatment,events,n\n" + "".join(f"{i},0,9,50\n{i},{i},{i % 30},40\n" for i in range(1, 83))
EMPTY = "study,treatment,events,n\n1,A,0,20\n1,B,0,30\n2,A,9,9\n2,B,8,8\n3,A,1,9\n3,B,3,9"
CHARTS = {
    **{case: (DOSES, TEXTBOOK[case][0]) for case in ("lumped, fixed", "linear_intercept", "uncorrelated")},
    "limits on classes": (DOSES, TEXTBOOK["exchangeable"][0] + "\nprior emax.mean ~ uniform(0, 2)"),
    "mixed families": (
        DOSES,
        "dose emax\nprior emax ~ halfnormal(1) for b\nprior ed50 ~ uniform(1, 9) for a\n"
        "prior mu ~ uniform(-3, 0)\nprior tau^2 ~ lognormal(-2, 1)",
    ),
    "every form of dose": (
        DOSES + "s6,placebo,0,9,80\ns6,c,3,30,80\ns6,e,6,41,80\ns7,c,1,5,20\ns7,e,6,9,20",
        "curve f(x, top, k) = top * expit(x - k)\nprior k ~ normal(3, 2)\ndose f for a\ndose "
        "monotone(increasing) for b\n"
        "dose sigmoid_emax for c\nfix emax = 2\ncommon hill",
    ),
    "classes and covariates": (
        "study,treatment,class,events,n,age\n1,P,,9,90,4\n1,A,x,20,90,4\n2,P,,4,90,3\n2,B,x,25,90,3\n3,A,x,20,80,7\n3,C,y,35,80,7",
        (
            "reference P\nexchangeable d within class\nprior d.mean ~ uniform(0, 2) for x\nregress age "
            "exchangeable\nregress baseline_risk by class"
        ),
    ),
    "many treatments": (MANY, ""),
    "no events": (EMPTY, ""),
    "no events under a stated prior": (EMPTY, "prior mu ~ normal(0, 100)"),
    "risk ratios": (EMPTY, "link log"),
    "risk differences": (EMPTY, "link identity\nprior mu ~ uniform(0, 0.99)"),
    "baseline risk with an empty arm": (DOSES, "regress baseline_risk by agent\nprior mu ~ normal(0, 100)"),
    "baseline risk, fixed": (DOSES, "regress baseline_risk\neffects fixed"),
    "pooled baseline": (DOSES, "baseline pooled\nregress n\npredict with n = 120"),
    "pooled risks": (DOSES, "baseline pooled\nlink identity"),
    "ordinal": (
        "study,treatment,n,a,b\n1,A,20,5,2\n1,B,20,,9\n2,A,30,4,\n2,B,30,9,8",
        'likelihood ordinal\ndata "" { counts = [a, b] }',
    ),
    "contrasts": (
        "study,treatment,diff,se\n1,A,,0.1\n1,B,1,0.3\n1,C,2,0.2\n2,B,,\n2,C,1,0.4",
        "likelihood normal",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CHARTS)
def test_the_change_of_variables_keeps_the_posterior(case):
    """The potential is the model's density times the determinant that automatic differentiation finds."""
    table, statements = CHARTS[case]
    *_, compiled = mbdsl.compile(spec(statements), frame(table)).values()
    names, data, sampler = loaded(compiled)
    flat, unravel = ravel_pytree({name: np.zeros(shape) for name, shape in compiled.shapes.items()})

    @jax.jit
    def evaluate(flat):
        values, _ = names["coordinates"](unravel(flat), data, sampler)
        jacobian = jax.jacfwd(lambda z: ravel_pytree(names["coordinates"](unravel(z), data, sampler)[0])[0])(
            flat
        )
        return (
            names["potential"](unravel(flat), data, sampler)[0],
            log_density(names["model"], (data,), {}, values)[0],
            jacobian,
        )

    for point in np.random.default_rng(2).normal(0, 1.5, (3, len(flat))):
        potential, log_joint, jacobian = map(np.asarray, evaluate(point))
        assert np.isfinite(potential)
        assert -potential == pytest.approx(log_joint + np.linalg.slogdet(jacobian)[1], abs=1e-6)


def test_working_values_at_the_observed_rate_are_the_usual_logit_and_variance():
    plan = program("study,treatment,events,n\n1,A,10,100\n1,B,30,80", "prior mu ~ normal(0, 1e6)").plan
    logits = np.log([10 / 90, 30 / 50])
    found = {name: datum.values for name, datum in Approximations(plan).working_values(logits).items()}
    assert found["y"] == pytest.approx(logits, abs=1e-5)
    assert found["v"] == pytest.approx([1 / 10 + 1 / 90, 1 / 30 + 1 / 50], rel=1e-5)


def test_no_text_of_the_users_reaches_the_source():
    label = "x'); import os #"
    compiled = program(
        DOSES.replace(",a,", f",{label},"), "dose emax", f'prior emax ~ normal(0, 3) for "{label}"'
    )
    assert "import os" not in compiled.source
    assert f"emax[{label}]" in compiled.plan.keys
    imports = [
        node for node in ast.walk(ast.parse(compiled.source)) if isinstance(node, ast.Import | ast.ImportFrom)
    ]
    modules = {(getattr(node, "module", None) or node.names[0].name).split(".")[0] for node in imports}
    assert modules == {"collections", "json", "pathlib", "sys", "typing", "jax", "numpy", "numpyro"}


def test_counts_and_prior_constants_do_not_change_the_executable_but_do_change_the_fit():
    plain = program(DOSES, "prior tau ~ uniform(0, 4)")
    for edited in (
        program(DOSES.replace("10,100", "11,100"), "prior tau ~ uniform(0, 4)"),
        program(DOSES, "prior tau ~ uniform(0, 2)"),
    ):
        assert edited.structure == plain.structure
        assert edited.content != plain.content
    assert program(DOSES, "prior tau ~ halfnormal(4)").structure != plain.structure


def test_for_beats_the_unqualified_prior_and_a_treatment_beats_its_agent():
    compiled = program(
        DOSES, "prior d ~ normal(0, 1)\nprior d ~ normal(0, 2) for b\nprior d ~ uniform(0, 3) for b@10"
    )
    used = {row.parameter: row.prior for row in compiled.plan.description.priors}
    assert [used[f"d[{label}]"] for label in ("a@1", "b@5", "b@10")] == [
        "normal(0, 1)",
        "normal(0, 2)",
        "uniform(0, 3)",
    ]


@given(st.floats(1e-3, 1e3))
def test_default_priors_are_free_of_the_unit_of_dose(factor):
    table = frame(DOSES).assign(dose=lambda t: t.dose * factor).to_csv(index=False)
    (slope, scaled), (ed50, shifted) = (
        [program(text, f"dose {curve}").data[name] for text in (DOSES, table)]
        for curve, name in (("linear", "slope_prior_sd"), ("emax", "ed50_prior_meanlog"))
    )
    assert scaled * factor == pytest.approx(slope)
    assert np.exp(shifted) / factor == pytest.approx(np.exp(ed50))


class LogT(stats.rv_continuous):
    def _argcheck(self, df, mean, sd):
        return True

    def _pdf(self, x, df, mean, sd):
        return stats.t.pdf(np.log(x), df, mean, sd) / x

    def _cdf(self, x, df, mean, sd):
        return stats.t.cdf(np.log(x), df, mean, sd)


REFERENCE = {
    "normal": ((1, 2), stats.norm(1, 2)),
    "halfnormal": ((2,), stats.halfnorm(0, 2)),
    "halfcauchy": ((2,), stats.halfcauchy(0, 2)),
    "student_t": ((3, 1, 2), stats.t(3, 1, 2)),
    "uniform": ((-1, 2), stats.uniform(-1, 3)),
    "lognormal": ((1, 2), stats.lognorm(2, scale=math.e)),
    "log_student_t": ((5, -1, 2), LogT(a=0)(5, -1, 2)),
    "exponential": ((2,), stats.expon(scale=1 / 2)),
    "gamma": ((3, 2), stats.gamma(3, scale=1 / 2)),
    "beta": ((3, 2), stats.beta(3, 2)),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_has_scipys_density_support_and_draws(family):
    arguments, reference = REFERENCE[family]
    stated = Distribution.of(family, *arguments)
    prior = priors.Prior(family, stated.arguments)
    printed = priors.IMPLEMENTATIONS[family].numpyro.replace("ARGUMENTS", "*arguments")
    density = eval(printed, {"dist": distributions, "arguments": stated.arguments})
    assert priors.log_density(prior, np.array(0.7)) == pytest.approx(reference.logpdf(0.7))
    assert density.log_prob(0.7) == pytest.approx(reference.logpdf(0.7))
    assert stated.support == prior.support == reference.support()
    assert stats.kstest(priors.prior_draws(prior), reference.cdf).statistic < 0.015


def test_linearity_is_read_off_the_formula():
    expected = {"linear": ("slope",), "linear_intercept": ("intercept", "slope"), "emax": ("emax",)}
    assert {name: find_curve(name).linear() for name in expected} == expected
    product = Curve(name="f", parameters=("a", "b", "c"), formula=expression("a * b * x - c / x"))
    assert product.linear() == ("a", "c")
    assert product.linear(fixed=["a"]) == ("b", "c")


GOLDEN = {
    "random_effects": (DOSES, "dose lumped\nprior mu ~ normal(0, 100)\nprior d ~ normal(0, 100)"),
    "emax_with_a_covariate": (DOSES, "dose emax\nexchangeable emax\nregress n"),
    "ordinal": CHARTS["ordinal"],
}


def printed(name):
    """The program's own part. What follows it is the same in all."""
    source = program(*GOLDEN[name]).source
    return Path(__file__).with_name("golden") / f"{name}.py.txt", source[: source.index("\nWeights = ")]


@pytest.mark.parametrize("name", GOLDEN)
def test_the_printed_program_is_the_one_that_was_reviewed(name):
    """To renew these, run this file with python, and read the difference."""
    path, source = printed(name)
    assert source == path.read_text(encoding="utf-8")


if __name__ == "__main__":
    for path, source in map(printed, GOLDEN):
        path.write_text(source, encoding="utf-8")
