"""Simulated trials with a covariate that is prognostic and modifies the effects: patient rows for A against
P, and summaries for B against P in older patients."""

import numpy as np
import pandas as pd
from scipy import special

import mbdsl

EFFECTS, CENTRE = {"P": 0.0, "A": 1.0, "B": 1.0}, 50
PROGNOSTIC, MODIFIER, MALE, CUTS = -0.03, 0.05, 0.5, np.array([0.0, 1.0])
TRIALS = {"own": ("PA", 45, 0.3), "rival": ("PB", 60, 0.6)}  # treatments, mean age, share of men
OUTCOMES = {
    "binomial": "",
    "poisson": "",
    "normal": "",
    "ordinal": "at_least = [some, much]",
    "survival": "",
}


def predictor(treatment, age, male):
    slope = PROGNOSTIC + MODIFIER * (treatment != "P")
    return -0.5 + EFFECTS[treatment] + slope * (age - CENTRE) + MALE * male


def outcomes(likelihood, eta, rng):
    if likelihood == "binomial":
        return {"events": 1 * (rng.random(len(eta)) < special.expit(eta))}
    if likelihood == "poisson":
        exposure = rng.uniform(0.5, 2, len(eta))
        return {"events": rng.poisson(exposure * np.exp(eta)), "exposure": exposure}
    if likelihood == "normal":
        return {"mean": eta + rng.normal(0, 1.5, len(eta))}
    if likelihood == "ordinal":
        latent = eta + rng.standard_normal(len(eta))
        return {"some": 1 * (latent > CUTS[0]), "much": 1 * (latent > CUTS[1])}
    time, end = (rng.exponential(size=len(eta)) / np.exp(eta)) ** (1 / 1.3), rng.uniform(1, 3, len(eta))
    return {"time": np.minimum(time, end), "status": 1 * (time <= end)}


def patients(likelihood="binomial", size=150, seed=1, trials=TRIALS):
    """Every patient of every trial."""
    rng, arms = np.random.default_rng(seed), []
    for study, (treatments, mean_age, men) in trials.items():
        for treatment in treatments:
            age, male = rng.normal(mean_age, 10, size), 1 * (rng.random(size) < men)
            own = outcomes(likelihood, predictor(treatment, age, male), rng)
            arms.append(
                pd.DataFrame({"study": study, "treatment": treatment, "age": age, "male": male, **own})
            )
    return pd.concat(arms, ignore_index=True)


def published(rows):
    """What a paper would give of each arm."""
    arms = rows.groupby(["study", "treatment"])
    table = arms.agg(n=("age", "size"), age_mean=("age", "mean"), age_sd=("age", "std"), men=("male", "mean"))
    if "mean" in rows:
        table["mean"], table["sd"] = arms["mean"].mean(), arms["mean"].std()
    for column in rows.columns.intersection(["events", "exposure", "some", "much"]):
        table[column] = arms[column].sum()
    return table.reset_index()


def tables(likelihood="binomial", **options):
    rows = patients(likelihood, **options)
    is_own = rows.study.str.startswith("own")
    given = {"own.csv": rows[is_own], "rival.csv": published(rows[~is_own])}
    if likelihood == "survival":
        given["curves.csv"] = rows[~is_own].drop(columns=["age", "male"])
    return given


def text(*lines, likelihood="binomial", terms=("regress age", "adjust male")):
    roles, stated = OUTCOMES[likelihood], "\n".join(lines)
    spreads = "age ~ normal(age_mean, age_sd), male ~ bernoulli(men)"
    head = [
        f'data patients "own.csv" {{ {roles} }}',
        f'data "rival.csv" {{ {", ".join(filter(None, [roles, spreads]))} }}',
        f"likelihood {likelihood}",
        "reference P",
        *["effects fixed"] * ("effects " not in stated),
    ]
    if likelihood == "survival":
        head += ['data patients "curves.csv"', *["hazard weibull"] * ("hazard " not in stated)]
    return "\n".join([*head, *terms, stated])


def compiled(*lines, given=None, likelihood="binomial", **options):
    spec = mbdsl.parse(text(*lines, likelihood=likelihood, **options))
    return mbdsl.compile(spec, given or tables(likelihood))["main"]


def run(*lines, given=None, likelihood="binomial", **options):
    spec = mbdsl.parse(text(*lines, likelihood=likelihood, **options))
    return mbdsl.run(spec, given or tables(likelihood), progress=False)
