"""`prior tau ~ turner(...)` and `rhodes(...)`."""

import numpy as np
import pandas as pd
import pytest
from conftest import DOSES, SHARED, fit, needs_shared, problems, program, spec
from scipy import stats

import mbdsl
from mbdsl import Distribution

MORTALITY = 'turner("all-cause mortality", "pharmacological vs. placebo / control")'
SMDS = "study,treatment,diff,se\na,A,,\na,B,0.1,0.15\nb,A,,\nb,B,0.6,0.2\nc,A,,\nc,B,0.3,0.1\n"


@pytest.mark.parametrize(
    ("stated", "family", "arguments"),
    [
        (("turner",), "lognormal", (-2.56, 1.74)),
        (("turner", "All-cause mortality", "pharmacological vs placebo/control"), "lognormal", (-3.95, 1.34)),
        (("rhodes",), "log_student_t", (5, -3.44, 2.59)),
        (("rhodes", "mental health", "pharmacological vs. placebo"), "log_student_t", (5, -2.99, 2.16)),
        (("rhodes", "obstetric", "non-pharmacological", "respiratory"), "log_student_t", (5, -5.89, 2.21)),
    ],
)
def test_published_values(stated, family, arguments):
    distribution = Distribution.of(*stated)
    assert (distribution.family, distribution.arguments) == (family, arguments)


@needs_shared
@pytest.mark.parametrize("name", ["turner", "rhodes"])
def test_every_cell_of_the_tables(name):
    for *setting, location, scale in pd.read_csv(SHARED / f"data/{name}2015.csv").itertuples(index=False):
        assert Distribution.of(name, *setting).arguments[-2:] == (location, scale)


def test_it_is_a_prior_on_the_variance_and_is_cited():
    plan = program(DOSES, f"prior tau ~ {MORTALITY}").plan
    by_hand = program(DOSES, "prior tau^2 ~ lognormal(-3.95, 1.34)").plan
    assert plan.tau.on_variance and plan.tau.priors == by_hand.tau.priors
    assert 'Turner et al. (2015) for the outcome type "all-cause mortality"' in str(plan.description.methods)


def test_it_goes_to_text_and_back():
    whole = spec('prior tau ~ turner("All-cause", "pharmacological vs placebo")')
    assert MORTALITY in whole.to_mbn()
    assert mbdsl.parse(whole.to_mbn()).models[0].priors[0].distribution.arguments == (-3.95, 1.34)


def test_the_posterior_under_rhodes_agrees_with_quadrature(each_route):
    lines = "likelihood normal", "link smd", "prior d ~ normal(0, 10)", "prior tau ~ rhodes()"
    found = fit(SMDS, *lines, ess=4000).parameters().loc["tau"]
    x = np.linspace(-30, 10, 8001)
    y, variance = np.array([0.1, 0.6, 0.3]), np.array([0.15, 0.2, 0.1]) ** 2 + np.exp(x)[:, None]
    precision = (1 / variance).sum(axis=1) + 0.01
    log = -(np.log(variance).sum(axis=1) + np.log(precision) + (y**2 / variance).sum(axis=1)) / 2
    density = np.exp(log + (y / variance).sum(axis=1) ** 2 / precision / 2) * stats.t.pdf(x, 5, -3.44, 2.59)
    shares = np.interp(
        2 * np.log(found[["median", "upper"]].astype(float)), x, density.cumsum() / density.sum()
    )
    assert shares == pytest.approx([0.5, 0.975], abs=0.025)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (f"link log\nprior tau ~ {MORTALITY}", "are for log odds ratios, and model 'main' has the log link"),
        ("prior tau ~ rhodes()", "are for standardised mean differences"),
        ("likelihood normal\nprior tau ~ rhodes()", "has the identity link"),
        ("prior d ~ turner()", "put it on tau"),
        ("baseline ~ turner()", "put it on tau"),
        ('prior tau ~ turner("pain")', 'write turner("OUTCOME", "COMPARISON")'),
        ("prior tau ~ turner(1, 2)", "these arguments do not fit turner"),
        ('prior tau ~ turner("pain", "pharmacological")', "more than one comparison"),
        (
            'prior tau ~ turner("adverse event", "pharmacological vs. placebo")',
            'did you mean "adverse events"',
        ),
        ("prior tau ~ tuner()", "did you mean 'turner'"),
    ],
)
def test_mistakes(lines, message):
    assert message in problems(lambda: spec(lines))


def test_a_model_with_fixed_effects_may_inherit_it_on_any_scale():
    assert spec(
        "effects random\nprior tau ~ turner()", "model a {}", "model b {\nlink log\neffects fixed\n}"
    )["b"].priors
