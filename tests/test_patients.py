"""Models of patient rows and of arms that are averaged over their covariates, held to hand-written
densities."""

import pickle

import numpy as np
import pandas as pd
import pytest
from conftest import problems
from hypothesis import given as any_of
from hypothesis import settings
from hypothesis import strategies as st
from patient_trials import compiled, patients, predictor, published, run, tables, text
from scipy import special, stats
from test_contract import printed_program

import mbdsl
from mbdsl.analysis import averaging
from mbdsl.analysis.patients import with_points
from mbdsl.data.margins import Margin
from mbdsl.plan.copula import latent_correlation, typical_patients
from mbdsl.plan.equations import Equations
from mbdsl.plan.evidence import fitted_values
from mbdsl.resolve.populations import effective_size
from mbdsl.sampling.hamiltonian.executable import jax_settings

UK = "population UK { age ~ normal(65, 8), male ~ bernoulli(0.5) }"
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(40)


def grid(mean, sd, men):
    """Ages, sexes and weights, for independent covariates."""
    weights = np.r_[WEIGHTS * (1 - men), WEIGHTS * men] / WEIGHTS.sum()
    return np.tile(mean + sd * NODES, 2), np.repeat([0, 1], len(NODES)), weights


def uncorrelated(likelihood):
    """Every age is that of one man and one woman, so the copula joins nothing."""
    given = tables(likelihood, size=40)
    own = given["own.csv"]
    return given | {"own.csv": pd.concat([own.assign(male=0), own[::-1].assign(male=1)])}


def by_hand(likelihood, link, given, values):
    """The log likelihood, up to a constant, with the baselines at the centre of age and at male = 0."""
    cdf = {"probit": special.ndtr, "cloglog": lambda x: -np.expm1(-np.exp(x))}.get(link, special.expit)
    mean = np.exp if link == "log" else np.asarray

    def eta(row, age, male):
        slope = values["prognostic"][0] + values["beta"] * (row.treatment != "P")
        return values[row.study] + values[row.treatment] + slope * (age - 50) + values["prognostic"][1] * male

    def categories(x):
        return -np.diff([1 + 0 * x, cdf(x), cdf(x - values["gap"]), 0 * x], axis=0)

    def survives(time, status, x):
        return status * (x + np.log(time) * 0.3) - np.exp(x) * time**1.3

    total = 0.0
    for _, rows in given["own.csv"].groupby(["study", "treatment"]):
        x = eta(rows.iloc[0], rows.age.values, rows.male.values)
        if likelihood == "binomial":
            total += stats.bernoulli.logpmf(rows.events, cdf(x)).sum()
        elif likelihood == "poisson":
            total += stats.poisson.logpmf(rows.events, rows.exposure * np.exp(x)).sum()
        elif likelihood == "ordinal":
            total += np.log(categories(x)[rows.some + rows.much, np.arange(len(x))]).sum()
        elif likelihood == "survival":
            total += survives(rows.time, rows.status, x).sum()
        else:
            sds = np.exp(np.linspace(-3, 4, 500))[:, None]
            total += special.logsumexp(stats.norm.logpdf(rows["mean"], mean(x), sds).sum(axis=1))
    for _, row in given["rival.csv"].iterrows():
        age, male, weights = grid(row.age_mean, row.age_sd, row.men)
        x = eta(row, age, male)
        if likelihood == "binomial":
            total += stats.binom.logpmf(row.events, row.n, cdf(x) @ weights)
        elif likelihood == "poisson":
            total += stats.poisson.logpmf(row.events, row.exposure * np.exp(x) @ weights)
        elif likelihood == "ordinal":
            total += np.log(categories(x) @ weights) @ [row.n - row.some, row.some - row.much, row.much]
        elif likelihood == "survival":
            rows = given["curves.csv"].query("treatment == @row.treatment")
            total += np.log(
                np.exp(survives(*rows[["time", "status"]].values.T[..., None], x)) @ weights
            ).sum()
        else:
            total += stats.norm.logpdf(row["mean"], mean(x) @ weights, row.sd / np.sqrt(row.n))
    return total


@pytest.mark.parametrize(
    ("likelihood", "link"),
    [
        *(("binomial", link) for link in ("logit", "probit", "cloglog")),
        *(("ordinal", link) for link in ("logit", "probit")),
        ("normal", "identity"),
        ("normal", "log"),
        ("poisson", "log"),
        ("survival", "log"),
    ],
)
def test_the_likelihood_is_the_one_written_by_hand(likelihood, link):
    given = uncorrelated(likelihood)
    if link == "log" and likelihood == "normal":
        given = {name: table.assign(mean=table["mean"] + 3) for name, table in given.items()}
    lines, terms = (f"link {link}", "prior mu ~ normal(0, 10)"), ("regress age centred at 50", "adjust male")
    plan = with_points(compiled(*lines, given=given, likelihood=likelihood, terms=terms).plan, 32_768)
    rng, found = np.random.default_rng(2), []
    for _ in range(3):
        values = dict(zip(["own", "rival", "A", "B"], rng.normal(0, 0.4, 4), strict=True))
        values |= {
            "P": 0,
            "beta": rng.normal(0, 0.03),
            "prognostic": rng.normal(0, [0.03, 0.4]),
            "gap": rng.uniform(0.5, 1),
        }
        # Ours are at each study's mean covariates, and a Weibull level is at the time T.
        at_means = (plan.adjustment.study_means - [50, 0]) @ values["prognostic"]
        at_means += 1.3 * np.log(plan.survival.centre) if plan.survival else 0
        ours = {"mu": at_means + np.array([values["own"], values["rival"]]), "d": [values["A"], values["B"]]}
        ours |= {"beta_1": [values["beta"]], "prognostic": values["prognostic"], "gap": [values["gap"]]}
        ours |= {"shape_mu": np.log([1.3, 1.3])}
        draws = {symbol: np.array([ours[symbol]], float) for symbol in plan.variable}
        solved = Equations(plan).solved(draws)
        etas = {each.named("eta"): solved[each.named("eta")] for each in plan.predictors}
        (rows,) = fitted_values(plan, draws | etas)
        found.append(rows.sum() - by_hand(likelihood, link, given, values))
    assert np.ptp(found) < 0.02
    with jax_settings():
        assert printed_program(plan)(draws)[1] == pytest.approx(rows.sum(), abs=1e-8)


def test_a_linear_model_of_patient_rows_is_least_squares():
    rows = patients("normal", size=300, trials={"own": ("PA", 45, 0.3)})
    spec = mbdsl.parse(
        'data patients "p.csv"\nlikelihood normal\neffects fixed\nreference P\nregress age centred '
        "at 50\nadjust male"
    )
    fit = mbdsl.run(spec, rows, ess=4000)["main"]
    treated, age = rows.treatment == "A", rows.age - 50
    design = np.column_stack([treated, treated * age, age, rows.male, 1 + 0 * age])
    estimates, (squares,), *_ = np.linalg.lstsq(design, rows["mean"])
    errors = np.sqrt(np.linalg.inv(design.T @ design).diagonal() * squares / (len(rows) - 5))[:4]
    found = fit.parameters().loc[["d[A]", "beta[age]", "prognostic[age]", "prognostic[male]"]]
    assert np.abs((found["mean"] - estimates[:4]) / errors).max() < 0.12
    assert found["sd"].values == pytest.approx(errors, rel=0.06)
    residuals = (rows["mean"] - design @ estimates).groupby(rows.treatment).std()
    assert fit.residual_sds()["median"]["own"].to_dict() == pytest.approx(residuals.to_dict(), rel=0.01)
    assert fit.goodness.pd == pytest.approx(5, abs=0.4)


@pytest.mark.parametrize("likelihood", ["binomial", "poisson", "ordinal"])
def test_patient_rows_without_covariates_say_what_their_totals_do(likelihood):
    rows, roles = patients(likelihood), "{ at_least = [some, much] }" * (likelihood == "ordinal")
    rest = (
        f'"t.csv" {roles}\nlikelihood {likelihood}\neffects fixed\nreference P\nweight 0.5 where '
        'study == "own"'
    )
    own, totals = (
        mbdsl.run(mbdsl.parse(f"data {kind} {rest}"), table, ess=3000)["main"]
        for kind, table in (("patients", rows), ("", published(rows)))
    )
    first, second = (fit.parameters().loc[["d[A]", "d[B]"]] for fit in (own, totals))
    assert np.abs((first["mean"] - second["mean"]) / first["sd"]).max() < 0.1
    assert first["sd"].values == pytest.approx(second["sd"].values, rel=0.06)
    pd.testing.assert_frame_equal(own.trial_results(), totals.trial_results(), rtol=0.01)
    assert own.record.plan.description.fingerprint != totals.record.plan.description.fingerprint


@pytest.mark.slow
def test_a_known_effect_in_a_target_population_is_recovered_where_the_unadjusted_one_is_biased():
    age, male, weights = grid(65, 8, 0.5)
    risks = {name: special.expit(predictor(name, age, male)) @ weights for name in "PAB"}
    truths = {("predictions", name): risk for name, risk in risks.items()}
    truths |= {
        ("marginal_effects", name): special.logit(risks[name]) - special.logit(risks["P"]) for name in "AB"
    }
    truths |= {("effects", name): 1 + 0.05 * 15 for name in "AB"}
    crude = "model main {", "}", "model crude {", "regress none", "adjust none", "}"
    spec, errors, equal = mbdsl.parse(text("baseline from rival", UK, *crude)), [], []
    for seed in range(9):
        results = mbdsl.run(spec, tables(size=600, seed=seed), ess=200)
        answers = results["main"].populations("UK").loc["UK"]
        errors.append([(answers["mean"][key] - truth) / answers["sd"][key] for key, truth in truths.items()])
        contrasts = (results[name].contrasts().loc["B", "A"] for name in ("main", "crude"))
        equal.append([row["mean"] / row["sd"] for row in contrasts])
    # The mean of nine errors, each in its own SDs, has an SD of 1/3. In truth A and B are equally good.
    assert np.abs(np.mean(errors, axis=0)).max() < 1
    adjusted, unadjusted = np.mean(equal, axis=0)
    assert abs(adjusted) < 1 and unadjusted > 3


@pytest.fixture(scope="module")
def fitted():
    return run("baseline from rival", "better higher", UK)["main"]


def test_a_study_is_a_population_of_its_own_patients(fitted):
    draws, own = fitted.record.draws, tables()["own.csv"]
    x = own[["age", "male"]].values - own[["age", "male"]].values.mean(axis=0)
    effect = draws["d"][:, 0] + draws["beta_1"][:, 0] * (
        own.age.mean() - fitted.record.plan.regressions[0].covariate.centre
    )
    control = draws["baseline"][:, :1] + draws["prognostic"] @ x.T
    treated = control + effect[:, None] + draws["beta_1"] * x[:, 0]
    risks = np.column_stack([special.expit(eta).mean(axis=1) for eta in (control, treated)])
    found = fitted.populations("own").loc["own"]["median"]
    assert found["predictions"][["P", "A"]].values == pytest.approx(np.median(risks, axis=0), abs=2e-4)
    assert found["effects", "A"] == pytest.approx(np.median(effect))
    assert found["marginal_effects", "A"] == pytest.approx(np.median(np.diff(special.logit(risks))), abs=1e-3)
    assert found["predictions", "P"] == pytest.approx(own.events[own.treatment == "P"].mean(), abs=0.02)


def test_the_only_stated_population_is_the_one_that_answers_are_for(fitted):
    answers = fitted.populations("UK").loc["UK"]["median"]
    assert fitted.predictions()["median"].to_dict() == answers["predictions"].to_dict()
    assert fitted.contrasts(versus="P")["median"].values == pytest.approx(answers["effects"].values)
    elsewhere = fitted.predictions(at={"population": "rival"})["median"]
    assert elsewhere.to_dict() == fitted.populations("rival")["median"]["rival"]["predictions"].to_dict()


def test_one_patient_is_a_population_with_no_spread(fitted):
    draws, means = fitted.record.draws, fitted.record.plan.adjustment.study_means[1]
    expected = special.expit(draws["baseline"][:, 1] + draws["prognostic"] @ ([70, 1] - means))
    assert fitted.predictions(at={"age": 70, "male": 1})["median"]["P"] == pytest.approx(np.median(expected))
    stated = run("baseline from rival", "predict with age = 70, male = 1")["main"]
    assert stated.predictions()["median"]["P"] == pytest.approx(np.median(expected))


@pytest.mark.parametrize("likelihood", ["binomial", "poisson", "ordinal"])
def test_a_stated_baseline_is_the_average_outcome_of_the_population(likelihood):
    risks = run("baseline 0.2", UK, likelihood=likelihood)["main"].predictions().loc["P"]
    assert np.ravel(risks[["lower", "upper"]])[:2] == pytest.approx([0.2, 0.2], abs=1e-5)


@pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
def test_a_pooled_baseline_is_carried_from_the_pooled_trials_by_the_prognostic_slopes():
    fit = run("baseline pooled", UK, "prior baseline.sd ~ halfnormal(0.1)", given=tables(size=1000))["main"]
    risks = fit.populations()["median"].xs(("predictions", "P"), level=["answer", "treatment"])
    pooled = special.expit(fit.parameters()["median"]["baseline.mean"])
    assert risks["all trials"] == pytest.approx(pooled, abs=1e-3) and risks["UK"] < pooled - 0.03


@pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
@pytest.mark.parametrize(("likelihood", "inverse"), [("binomial", special.expit), ("poisson", np.exp)])
def test_one_large_trial_does_not_set_the_covariates_of_a_pooled_baseline(likelihood, inverse):
    """The pool weights trials about equally. Every one of these has the same baseline, given its patients."""
    own = patients(likelihood, size=4000, trials={"own": ("PA", 30, 0.5)})
    others = patients(likelihood, size=300, trials={f"rival_{i}": ("PB", 70, 0.5) for i in range(5)})
    given = {"own.csv": own, "rival.csv": published(others)}
    fit = run("baseline pooled", UK, given=given, likelihood=likelihood)["main"]
    age, male, weights = grid(65, 8, 0.5)
    truth = inverse(predictor("P", age, male)) @ weights
    assert fit.predictions()["median"]["P"] == pytest.approx(truth, rel=0.1)
    assert pickle.loads(pickle.dumps(fit)).predictions(level=0.5).equals(fit.predictions(level=0.5))


def test_without_a_baseline_a_stated_population_has_only_conditional_effects():
    answers = run(UK)["main"].populations().reset_index()
    assert set(answers.answer[answers.population == "UK"]) == {"effects"}
    assert set(answers.answer[answers.population == "own"]) == {"effects", "marginal_effects", "predictions"}


@pytest.mark.parametrize("hazard", ["weibull", "loglogistic", "spline"])
def test_a_survival_curve_is_averaged_over_the_population_and_so_is_a_decision(hazard):
    decision = [
        "decision d {",
        "options P, A",
        "horizon 2 years",
        "cycle 1 month",
        "discount 0",
        "population UK",
    ]
    decision += ["years = total(survival(main))", "}"]
    lines = [
        f"hazard {hazard}",
        "baseline from rival",
        "time_unit years",
        "predict at time 0.5, 2",
        UK,
        *decision,
    ]
    results = run(*lines, likelihood="survival", given=tables("survival", size=60))
    fit, (age, male, weights) = results["main"], grid(65, 8, 0.5)
    estimates, chosen = fit.record.estimates, fit.record.plan.trials.treatments[1:2]
    kept = weights > 1e-7
    each = [
        estimates.over_time(chosen, {"age": a, "male": m}, absolute=True)
        for a, m in zip(age[kept], male[kept], strict=True)
    ]

    def averaged(time):
        return np.hstack([curve(time) for curve in each]) @ weights[kept]

    times = fit.times()
    assert times["mean"]["predictions", 0.5, "A"] == pytest.approx(averaged(0.5).mean(), abs=0.003)
    hazards = np.log(averaged(0.499) / averaged(0.501)) / 0.002
    assert times["median"]["hazards", 0.5, "A"] == pytest.approx(np.median(hazards), rel=0.02)
    years = results.record.decisions["d"].evaluation.table("years")[:, 1]
    assert years.mean() == pytest.approx(times["mean"]["rmst", 2, "A"], rel=0.02)


def test_a_decision_takes_the_population_that_it_names():
    young = "population young { age ~ normal(35, 5), male = 0 }"
    decision = (
        "decision {0} {{\n options P, A\n population {0}\n risk = response(main)\n odds = effect(main)\n}}"
    )
    results = run("baseline from own", UK, young, *map(decision.format, ("UK", "young", "rival")))
    answers = results["main"].populations()
    for name, appraised in results.record.decisions.items():
        for quantity, answer in (("risk", "predictions"), ("odds", "effects")):
            stated = answers.loc[name, answer, "A"]
            assert (
                abs(appraised.evaluation.table(quantity)[:, 1].mean() - stated["mean"]) < 0.1 * stated["sd"]
            )
        assert any(name in note for note in appraised.evaluation.notes)
    unnamed = decision.format("UK").replace(" population UK\n", "")
    assert "has several populations" in problems(lambda: run("baseline from own", UK, young, unnamed))
    assert "did you mean 'UK'" in problems(lambda: run("baseline from own", UK, decision.format("UKK")))


@any_of(
    st.floats(0.05, 1.5), st.floats(-3, 3), st.sampled_from(["normal", "gamma", "lognormal", "bernoulli"])
)
@settings(max_examples=25)
def test_bands_of_patients_give_the_average_over_every_patient(slope, level, family):
    first = Margin(family, 0.3, np.sqrt(0.21)) if family == "bernoulli" else Margin(family, 2, 1)
    points = typical_patients([first, Margin("normal", 0, 1)], np.array([[1, 0.3], [0.3, 1]]), 2048)
    points -= points.mean(axis=0)
    slopes = np.random.default_rng(0).normal([slope, 0.3], 0.1, (20, 2))
    shifts, weights = averaging._banded(points, np.full(len(points), 1 / len(points)), slopes)
    exact = special.expit(level + slopes @ points.T).mean(axis=1)
    assert weights @ special.expit(level + shifts) == pytest.approx(exact, abs=5e-4)


@pytest.mark.parametrize("family", ["normal", "gamma", "lognormal", "beta"])
def test_typical_patients_have_the_stated_margins_and_the_correlations_that_were_seen(family):
    latent = np.array([[1, 0.6, -0.4], [0.6, 1, -0.3], [-0.4, -0.3, 1]])
    scores = np.random.default_rng(3).multivariate_normal(np.zeros(3), latent, 20_000)
    rows = np.column_stack([np.exp(scores[:, 0]), scores[:, 1] > 1.3, scores[:, 2] > 0])
    # Differences between studies must not pass for a correlation within them.
    found = latent_correlation([rows[:8000] + np.array([5, 0, 0]), rows[8000:]])
    assert found == pytest.approx(latent, abs=0.04)
    margins = [Margin(family, 0.3, 0.15), Margin("bernoulli", 0.1, 0.3), Margin("bernoulli", 0.5, 0.5)]
    points = typical_patients(margins, found, 4096)
    assert points.mean(axis=0) == pytest.approx([0.3, 0.1, 0.5]) and points.std(axis=0) == pytest.approx(
        [0.15, 0.3, 0.5], rel=0.02
    )
    assert stats.spearmanr(points)[0] == pytest.approx(stats.spearmanr(rows)[0], abs=0.03)


def test_the_points_grow_until_their_error_is_negligible():
    given = tables(size=400)
    own = given["own.csv"]
    given["own.csv"] = own.assign(
        events=1 * (np.random.default_rng(1).logistic(size=len(own)) < (own.age - 45) / 3)
    )
    given["rival.csv"] = given["rival.csv"].assign(n=40_000, events=[37_000, 38_000])
    adjustment = run(given=given)["main"].record.plan.adjustment
    assert adjustment.points > compiled(given=given).plan.adjustment.points and 0 < adjustment.error <= 0.032


def test_a_fit_is_not_trusted_if_no_number_of_points_is_enough(monkeypatch):
    monkeypatch.setattr("mbdsl.analysis.trust.most_error", lambda plan: 1e-9)
    with pytest.warns(mbdsl.FitWarning, match="the averages over covariates could move"):
        assert not run().converged


def test_the_effective_size_is_that_of_exponential_tilting(fitted):
    rows = np.random.default_rng(0).standard_normal((50_000, 2))
    assert effective_size(rows, np.array([0.6, 0.3])) == pytest.approx(50_000 * np.exp(-0.45), rel=0.02)
    assert effective_size(rows, np.array([9.0, 0])) == 0
    overlap, own = fitted.overlap(), tables()["own.csv"].age
    assert overlap["difference"]["UK", "age"] == pytest.approx((65 - own.mean()) / own.std(ddof=0))
    assert overlap["outside"]["UK", "age"] == pytest.approx(
        stats.norm.sf(fitted.record.plan.regressions[0].covariate.limits[1], 65, 8), abs=0.005
    )
    assert overlap["outside"]["rival", "male"] == 0 and overlap["effective_size"]["own", "age"] == 300
    far = run("population old { age ~ normal(90, 3), male = 1 }")["main"].populations()["extrapolated"]
    assert far["old"].all() and not far["own"].any()


def test_a_population_far_from_the_rows_is_marked_wherever_it_is_answered_for():
    old = "population old { age ~ normal(90, 3), male = 1 }"
    decision = "decision d {\n options P, A\n risk = response(main)\n}"
    results = run("baseline from own", old, decision, terms=["adjust age, male"])
    fit = results["main"]
    assert fit.predictions()["extrapolated"].all() and not fit.contrasts()["extrapolated"].any()
    assert any("like the patients of old" in note for note in fit.record.plan.description.notes)
    assert any("an extrapolation" in note for note in results.record.decisions["d"].evaluation.notes)
    assert not fit.predictions(at={"population": "own"})["extrapolated"].any()
    assert fit.predictions(at={"population": "own", "age": 120})["extrapolated"].all()


def test_summaries_in_pounds_beside_rows_in_kilograms_are_remarked_on():
    given = tables()
    given["rival.csv"] = given["rival.csv"].assign(age_mean=lambda arms: 2.2 * arms.age_mean)
    assert any("same units" in note for note in compiled(given=given).plan.description.notes)


def test_a_trial_of_men_alone_does_not_weaken_the_correlations_of_sex():
    scores = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 8000)
    mixed, men = np.c_[scores[:2000, 0], scores[:2000, 1] > 0], np.c_[scores[2000:, 0], np.ones(6000)]
    assert latent_correlation([mixed, men])[0, 1] == pytest.approx(0.6, abs=0.08)


def test_an_arm_that_its_covariates_can_fit_exactly_does_not_capture_the_slopes():
    given = tables("normal", size=40)
    small = pd.DataFrame({"study": "own", "treatment": "B", "age": [30, 30, 30, 60, 60, 60], "male": 1})
    # Whole-number scores, which a slope of -1/30 fits exactly.
    given["own.csv"] = pd.concat([given["own.csv"], small.assign(mean=[1, 1, 1, 0, 0, 0])])
    slope = run(likelihood="normal", given=given, terms=["adjust age, male"])["main"].parameters()
    assert slope["sd"]["prognostic[age]"] > 0.008


def test_influence_keeps_the_only_trial_with_patient_rows():
    given = tables(trials={"own": ("PA", 45, 0.3), "rival": ("PB", 55, 0.6), "rival_2": ("PB", 50, 0.5)})
    check = run("diagnose influence", given=given)["main"].checks["influence"]
    assert "Study own was not left out, as only its patient rows" in check.verdict and not check.failures


def test_a_covariate_that_separates_the_outcomes_is_warned_of():
    rows = tables(size=60)["own.csv"]
    spec = mbdsl.parse('data patients "p.csv"\nlikelihood binomial\neffects fixed\nadjust age')
    with pytest.warns(mbdsl.FitWarning, match="separates the patients' outcomes"):
        mbdsl.run(spec, rows.assign(events=1 * (rows.age > 45)), ess=200)


def test_a_slope_that_no_patient_rows_show_is_said_to_rest_on_the_studies():
    def notes(*terms, **trials):
        given = tables(trials={"own": ("PA", 45, 0.3), "rival": ("PB", 60, 0.6), **trials})
        return run(terms=terms, given=given)["main"]

    (note,) = notes("regress age").record.plan.description.notes
    assert "the effect of B is assumed to change with the covariates as that of some other" in note
    fit = notes("regress age by agent", rival_2=("PB", 35, 0.5))
    (note,) = fit.record.plan.description.notes
    assert "beta[age, B], so it rests on differences between studies alone" in note and not fit.warnings
    with pytest.warns(mbdsl.FitWarning):
        fit = notes("regress age by agent")
    assert {"beta[age, B]", "d[B]"} <= fit.record.unidentified
    assert "Too few patient rows show this slope" in str(fit.warnings[-1])
    (note,) = compiled(terms=["regress age exchangeable"]).plan.description.notes
    assert "beta[age, B], so it rests on the slopes that it is exchangeable with" in note


def test_names_units_and_the_order_of_rows_change_no_answer(fitted):
    given = {
        name: table[::-1].replace({"treatment": {"A": "z", "B": "a"}}) for name, table in tables().items()
    }
    given["own.csv"] = given["own.csv"].assign(
        age=lambda rows: rows.age * 12, male=lambda rows: rows.male.map({1: "TRUE", 0: "FALSE"})
    )
    spec = text("baseline from rival", UK.replace("65, 8", "780, 96")).replace(
        "age_mean, age_sd", "age_mean * 12, age_sd * 12"
    )
    other = (
        mbdsl.run(mbdsl.parse(spec), given)["main"].populations().rename({"z": "A", "a": "B"}).sort_index()
    )
    ours = fitted.populations().sort_index()
    assert (np.abs(other["mean"] - ours["mean"]) < 0.15 * ours["sd"]).all()


def test_null_data_show_no_slope_and_no_effect():
    given = tables(size=300)
    own = given["own.csv"].query("treatment == 'P'")
    own = pd.concat([own.assign(treatment=name, events=events) for name in "PA" for events in (0, 1)])
    rival = given["rival.csv"].assign(events=150, age_mean=60, age_sd=10, men=0.5)
    found = run(given={"own.csv": own, "rival.csv": rival})["main"].parameters()
    assert (found["median"].abs() < 0.15 * found["sd"]).all()


def test_text_among_patients_has_a_slope_for_each_category_but_one():
    rows = patients(trials={"own": ("PA", 45, 0.3), "other": ("PAB", 50, 0.5)})
    rows["site"] = np.resize(["north", "south", "west"], len(rows))
    spec = (
        'data patients "p.csv"\nlikelihood binomial\neffects fixed\nregress site\npopulation W { '
        'site = "west" }'
    )
    fit = mbdsl.run(mbdsl.parse(spec + "\nreference P"), rows)["main"]
    assert {"prognostic[site=west]", "beta[site=south]"} <= set(fit.parameters().index)
    west = fit.contrasts(versus="P", at={"population": "own", "site": "west"})["median"]
    assert west.values == pytest.approx(fit.populations("W")["median"].values)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
def test_random_effects_agree_between_the_samplers_and_every_check_answers(request):
    trials = {f"own_{i}": (arms, 42 + 3 * i, 0.3) for i, arms in enumerate(["PA", "PAB", "PA"])}
    given = tables(
        size=80,
        trials=trials | {f"rival_{i}": (arms, 55 + i, 0.6) for i, arms in enumerate(["PB", "AB", "PB"])},
    )
    lines = "effects random", "prior tau ~ halfnormal(0.3)", "better higher"
    fit = run(*lines, "diagnose all", given=given)["main"]
    assert {word for word, check in fit.checks.items() if check.rows} == {
        "ume",
        "nodesplit",
        "influence",
        "priors",
    }
    assert all(check.verdict and not check.failures for check in fit.checks.values())
    request.getfixturevalue("hamiltonian")
    other = run(*lines, given=given)["main"]
    assert other.record.posterior.method != fit.record.posterior.method
    first, second = other.parameters(), fit.parameters()
    assert (np.abs(first["mean"] - second["mean"]) < 0.15 * first["sd"]).all()
    assert first["sd"].values == pytest.approx(second["sd"].values, rel=0.12)


@pytest.mark.slow
def test_a_dose_curve_is_fitted_to_patient_rows(tmp_path):
    rng, arms = np.random.default_rng(5), []
    for study, doses in {"one": (0, 1, 4), "two": (0, 2, 16)}.items():
        for dose in doses:
            age = rng.normal(50, 10, 200)
            mean = 2 * dose / (2 + dose) + 0.1 * age + rng.normal(0, 0.5, 200)
            arms.append(
                pd.DataFrame(
                    {"study": study, "agent": "a" if dose else "placebo", "dose": dose, "age": age, "y": mean}
                )
            )
    spec = (
        'data patients "p.csv"\nlikelihood normal\neffects fixed\ndose emax\nadjust age\npredict at '
        "8\nbaseline from two"
    )
    results = mbdsl.run(mbdsl.parse(spec + "\ndiagnose ume"), pd.concat(arms))
    found = results["main"].parameters().loc[["emax[a]", "ed50[a]", "prognostic[age]", "d[a@8]"]]
    assert (np.abs(found["median"] - [2, 2, 0.1, 1.6]) < 3 * found["sd"]).all()
    results.save(tmp_path / "saved")
    assert mbdsl.open(tmp_path / "saved").plot.curves(["main"], absolute=True).axes
