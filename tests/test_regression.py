"""Covariates: how they are read, what they do to the model, and a whole fit against its closed form."""

import numpy as np
import pytest
from conftest import DOSES, fit, flagged, frame, problems, program, spec, traced
from scipy import linalg, special
from test_answers import made_up

import mbdsl

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
TRIALS = """study,treatment,class,events,n,age,care
1,P,,10,100,40,home
1,A,x,20,300,60,home
2,P,,12,90,30,ward
2,B,x,25,90,30,ward
3,A,x,20,80,70,clinic
3,C,y,35,80,70,clinic
4,P,,8,70,45,home
4,C,y,30,70,45,home
"""
AGE = np.array([55, 30, 70, 45]) - 50  # study 1 is weighted by n; the mean over studies is 50
FIXED = "effects fixed\nreference P"


def contrasts(compiled, **values):
    return np.diff(traced(compiled, **values)["eta"])[::2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("slopes", "beta", "expected"),
    [
        ("", 2, [2, 2, 0, 2]),
        ("by agent", [1, 2, 4], [1, 2, 3, 4]),
        ("by class", [1, 4], [1, 1, 3, 4]),
        ("exchangeable", [1, 2, 4], [1, 2, 3, 4]),
    ],
)
def test_slopes_act_against_the_reference_on_the_centred_study_mean(slopes, beta, expected):
    compiled = program(TRIALS, FIXED, f"regress age {slopes}")
    assert contrasts(compiled, d=np.zeros(3), beta_1=beta) == pytest.approx(AGE * expected)


def test_parameters_are_named_by_column_agent_and_level():
    plan = program(TRIALS, FIXED, "regress age exchangeable\nregress care").plan
    assert plan.keys[3:] == [
        *("beta.mean[age]", "beta.sd[age]", "beta[age, A]", "beta[age, B]", "beta[age, C]"),
        *("beta[care=home]", "beta[care=ward]"),
    ]


def test_text_gives_indicators_centred_on_their_shares_or_on_a_level():
    modifiers = program(TRIALS, FIXED, "regress care").plan.level.modifiers
    assert [m.covariate.centred.tolist() for m in modifiers] == [
        [0.5, -0.5, -0.5, 0.5],
        [-0.25, 0.75, -0.25, -0.25],
    ]
    modifiers = program(TRIALS, FIXED, 'regress care centred at "home"').plan.level.modifiers
    assert {m.covariate.level: m.covariate.centred.tolist() for m in modifiers} == {
        "clinic": [0, 0, 1, 0],
        "ward": [0, 1, 0, 0],
    }


def test_priors_reach_a_slope_by_its_column_or_its_agent():
    statements = "regress age by agent\nregress baseline_risk\nprior beta ~ normal(0, 1) for age\nprior beta ~ normal(0, 2) for B"
    plan = program(TRIALS, FIXED, statements).plan
    age, risk = (plan.variable[modifier.symbol].priors for modifier in plan.level.modifiers)
    crude = np.log([10.5 / 90.5, 12.5 / 78.5, 8.5 / 62.5])
    assert [prior.arguments[1] for prior in (*age, *risk)] == pytest.approx([1, 2, 1, 10 / np.ptp(crude)])


@pytest.mark.slow
@pytest.mark.parametrize("prior", ["", "prior mu ~ normal(0, 10)"])
def test_baseline_risk_is_the_latent_value_under_the_reference_with_or_without_its_arm(prior):
    """Build every arm from the latent values, as the textbook does, and the program must agree."""
    rng = np.random.default_rng(0)
    latent, u, u_reference, tau = rng.normal(size=4), rng.normal(size=8), rng.normal(size=4), 0.4
    d, beta = np.array([0, 0.5, 1, 2]), np.array([0, 0.3, -0.2, 0.6])
    study, treatment = np.repeat(range(4), 2), [0, 1, 0, 2, 1, 3, 0, 3]
    u_reference[[0, 1, 3]] = u[[0, 2, 6]]
    eta = (
        latent[study]
        + d[treatment]
        + beta[treatment] * (latent[study] + 2)
        + tau * (u - u_reference[study]) / np.sqrt(2)
    )
    compiled = program(TRIALS, "reference P\nregress baseline_risk centred at -2 by agent", prior)
    mu = eta[::2].copy()
    if not prior:
        mu[2] = eta[4:6].mean()  # By default, that of a study without the reference is its arms' average.
    found = traced(compiled, mu=mu, d=d[1:], beta_1=beta[1:], tau=tau, u=u, u_reference=u_reference)
    assert found["eta"] == pytest.approx(eta)
    shared = program(TRIALS, FIXED, "regress baseline_risk centred at -2", prior)
    assert contrasts(shared, mu=latent, d=np.zeros(3), beta_1=0.5) == pytest.approx(
        (latent + 2) * [0.5, 0.5, 0, 0.5]
    )


@pytest.mark.parametrize(
    ("change", "statements", "cause"),
    [
        ({"age": 3}, "regress age", "age is 3 in every study"),
        ({"care": "home"}, "regress care", "care is 'home' in every study"),
        ({"months": lambda t: 12 * t.age + 6}, "regress age\nregress months", "months is collinear with age"),
        (
            {"site": lambda t: t.care + "s"},
            "regress care\nregress site",
            "site=homes is collinear with care=home",
        ),
        ({"age": ["n/a", *range(7)]}, "regress age", "age is 'n/a', which is not a number"),
        ({"age": ["", *range(7)]}, "regress age", "study 1: age is blank"),
        ({"age": [f"{i}%" for i in range(8)]}, "regress age", "age is '0%', which is neither a number nor"),
        (
            {"age": [f"5{i // 4} (8.1)" for i in range(8)]},
            "regress age",
            "is neither a number nor a category",
        ),
        ({"care": ["N/A", "N/A", *["home"] * 6]}, "regress care", "study 1: care is blank"),
        ({"care": ["Home", *["home"] * 7]}, "regress care", "'home' differs only slightly from 'Home'"),
        ({}, "regress agee", "did you mean 'age'?"),
        ({}, "regress care centred at 2", "care is text"),
        ({}, "regress care\npredict with care = garden", "unknown value of care 'garden'"),
        ({}, "regress age\npredict with age = old", "age takes a number"),
        ({}, "regress age\npredict with weight = 2", "no model depends on 'weight'"),
    ],
)
def test_a_covariate_that_cannot_be_used_is_named(change, statements, cause):
    table = frame(TRIALS).assign(**change).to_csv(index=False)
    assert cause in problems(lambda: program(table, FIXED, statements))


def test_a_varying_covariate_needs_arm_sizes_and_contrasts_have_no_baseline_risk():
    table = "study,treatment,mean,se,age\n1,A,1,1,40\n1,B,2,1,50\n2,A,1,1,30\n2,B,2,1,30"
    assert "their sizes are not known" in problems(lambda: program(table, "likelihood normal\nregress age"))
    table = "study,treatment,versus,diff,se\n1,B,A,1,1\n2,B,A,2,1"
    assert "give arms, not contrasts" in problems(
        lambda: program(table, "likelihood normal\nreference A\nregress baseline_risk")
    )


def test_row_order_does_not_matter():
    shuffled = frame(TRIALS).sample(frac=1, random_state=1).to_csv(index=False)
    statements = "regress age by class\nregress care\nexchangeable d within class\nreference P"
    assert program(shuffled, statements).content == program(TRIALS, statements).content


@pytest.mark.slow
def test_a_slope_that_no_comparison_informs_is_named():
    found = fit(TRIALS, FIXED, "regress age by agent")
    assert {"beta[age, B]", "d[B]"} <= flagged(found)
    assert "give it one slope for all treatments" in str(found.warnings[-1])


@pytest.mark.slow
def test_a_curve_with_classes_covariates_and_contrasts_has_the_closed_form_posterior(tmp_path):
    """With the SDs pinned, the model is linear and normal. The data are simulated."""
    rng, agents = np.random.default_rng(3), {"a": 0, "b": 0, "c": 1}
    tau, class_sd, arms, published = 0.2, 0.3, ["study,agent,dose,class,mean,se,age"], []
    # Unknowns: b1 of a, b, c; the common b2; the two class means; beta by class; then each study's mu.
    rows, values, blocks = [], [], []
    for study in range(12):
        age, design = rng.uniform(30, 70), np.zeros((3, 8 + 12))
        chosen = [
            ("placebo", 0),
            (list(agents)[study % 3], 1 + study % 2),
            (list(agents)[(study + 1) % 3], 3),
        ]
        y = rng.normal([0, 1, 2], 0.5)
        for k, (agent, x) in enumerate(chosen):
            if x:
                design[k, [list(agents).index(agent), 3, 6 + agents[agent]]] = x, x**2, age - 50
            cells = f"{study},{agent},{x},k{agents.get(agent, '')}"
            if study < 6:
                arms.append(f"{cells},{y[k]},0.3,{age}")
            else:
                published.append(f"{cells},{y[k] if k else ''},{0.4 if k else 0.25},{age}")
        between = tau**2 * (np.eye(2) + 1) / 2
        if study < 6:
            design[:, 8 + study] = 1
            (
                rows.append(design),
                values.append(y),
                blocks.append(0.09 * np.eye(3) + linalg.block_diag(0, between)),
            )
        else:
            (
                rows.append(design[1:]),
                values.append(y[1:]),
                blocks.append(np.array([[0.16, 0.0625], [0.0625, 0.16]]) + between),
            )
    design, weight = np.vstack(rows), np.linalg.inv(linalg.block_diag(*blocks))
    deviations = np.eye(20)[:3] - np.eye(20)[[4, 4, 5]]
    prior = np.diag(np.r_[0, 0, 0, np.full(17, 1 / 2**2)]) + deviations.T @ deviations / class_sd**2
    covariance = np.linalg.inv(design.T @ weight @ design + prior)
    mean = covariance @ design.T @ weight @ np.concatenate(values)

    (tmp_path / "arms.csv").write_text("\n".join(arms))
    (tmp_path / "published.csv").write_text("\n".join(["study,agent,dose,class,diff,se,age", *published]))
    found = mbdsl.run(
        spec(
            f'data "{tmp_path}/arms.csv"\ndata "{tmp_path}/published.csv"\nlikelihood normal\ndose polynomial(2)',
            "common_dose 1\nexchangeable b1 within class\ncommon b2\nregress age centred at 50 by class",
            *(f"prior {name} ~ normal(0, 2)" for name in ("mu", "b1.mean", "b2", "beta")),
            f"prior tau ~ uniform({tau}, {tau + 1e-6})\nprior b1.sd ~ uniform({class_sd}, {class_sd + 1e-6})",
        ),
        ess=4000,
    )["main"]
    keys = ["b1[a]", "b1[b]", "b1[c]", "b2", "b1.mean[k0]", "b1.mean[k1]", "beta[age, k0]", "beta[age, k1]"]
    table, sd = found.parameters().loc[keys], np.sqrt(covariance.diagonal())[:8]
    assert ((table["mean"] - mean[:8]) / sd).abs().max() < 4 / np.sqrt(4000)
    assert table["sd"].to_numpy() == pytest.approx(sd, rel=0.05)

    weights = np.r_[-2.5, 0, 0.5, 0.5**2 - 2.5**2, 0, 0, -10, 10, np.zeros(12)]
    contrast = found.contrasts(["a@2.5", "c@0.5"], at={"age": 60}).iloc[0]
    exact_sd = np.sqrt(weights @ covariance @ weights)
    assert contrast["mean"] == pytest.approx(weights @ mean, abs=4 * exact_sd / np.sqrt(4000))
    new = found.contrasts(["a@2.5", "c@0.5"], at={"age": 60}, new_study=True).iloc[0]
    assert (contrast["sd"], new["sd"]) == pytest.approx((exact_sd, np.hypot(exact_sd, tau)), rel=0.05)


def test_bands_are_categories():
    table = frame(TRIALS).assign(band=["18-54"] * 4 + ["55+"] * 4).to_csv(index=False)
    assert "beta[band=55+]" in program(table, FIXED, "regress band").plan.keys


def test_a_curve_does_not_jump_at_a_reference_dose():
    table = frame(DOSES).assign(age=lambda t: t.study.str[1].astype(int) ** 2).to_csv(index=False)
    found = made_up(table, "dose linear\nreference a@2\nregress age", slope=[[1, 2]] * 2, beta_1=[[0.5]] * 2)
    contrasts = found.contrasts(["a@2", "a@4", "placebo"], at={"age": 50})["mean"]
    # Age, whose mean is 11, moves placebo against a@2, but not a@4.
    assert contrasts.iloc[:2].tolist() == pytest.approx([2, -2 + 0.5 * (50 - 11)])


@pytest.mark.slow
def test_chance_in_the_reference_arms_is_warned_of_and_the_remedy_works():
    """Simulated trials in which baseline risk modifies nothing."""
    rng, rows = np.random.default_rng(1), ["study,treatment,events,n"]
    for study, mu in enumerate(rng.normal(-1, 0.35, 60)):
        rows += [
            f"{study},{t},{rng.binomial(60, special.expit(mu + d))},60" for t, d in (("A", 0), ("B", 0.5))
        ]
    vague = fit("\n".join(rows), "reference A\nregress baseline_risk\nprior mu ~ normal(0, 10)")
    assert vague.record.summaries["beta[baseline_risk]"]["upper"] < 0
    assert "Remove the prior on mu" in vague.warnings[-1].remedy
    mended = fit("\n".join(rows), "reference A\nregress baseline_risk")
    assert mended.record.summaries["beta[baseline_risk]"]["upper"] > 0
    assert not mended.warnings
