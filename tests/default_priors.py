"""Bias and coverage under each default prior, on simulated null and sparse data.

Calibration from the prior cannot show a bad default, since it takes the prior to be true. Here the truth is
fixed, the data are drawn without mbdsl, and each dataset goes through the whole pipeline, defaults and all.
"""

import argparse
import sys
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import mbdsl

# 24 trials. Placebo has the smaller arm, since a lopsided design is what shows a lopsided prior.
DESIGN = [
    [("placebo", 0), ("a", 1), ("a", 4)],
    [("placebo", 0), ("b", 2)],
    [("placebo", 0), ("a", 2), ("b", 4)],
    [("placebo", 0), ("b", 1), ("c", 4)],
    [("placebo", 0), ("c", 1), ("c", 2)],
    [("a", 4), ("b", 4)],
] * 4
ARMS = pd.DataFrame(
    [(s, *arm) for s, arms in enumerate(DESIGN) for arm in arms], columns=["study", "agent", "dose"]
)
ARMS["n"] = np.where(ARMS.dose == 0, 60, 120)
ARMS["age"] = 50.0 + ARMS.study * 7 % 24
# The reference arms' mean on the link scale, and the effect of the top dose. A third of sparse trials are
# empty.
DATA = {"null": (-1.0, 0.0), "sparse null": (-5.7, 0.0), "sparse": (-5.0, 0.7)}
BASELINE_SD, GAP = 0.5, 0.6
MOST_BIAS = 0.35  # in the SDs of an estimate
LEAST_COVERAGE = 0.92


class Scenario(NamedTuple):
    statements: str
    follows: dict  # each key's true value, given the mean baseline and the effect
    tau: float = 0.0
    data: tuple = tuple(DATA)
    sicker: float = 0.0  # how much higher the baselines are in the trials of agent c


def effect(key):
    return {key: lambda baseline, effect: effect}


def constant(key, value):
    return {key: lambda baseline, effect: value}


FIXED, LUMPED, TOP = "effects fixed\n", "dose lumped\n", effect("d[a@4]")
SCENARIOS = {
    "mu and d": Scenario(FIXED + LUMPED, effect("d[a]")),
    "tau": Scenario(LUMPED, effect("d[a]"), tau=0.3),
    "tau itself": Scenario(LUMPED, constant("tau", 0.3), tau=0.3, data=("null",)),
    "risk ratio": Scenario(FIXED + LUMPED + "link log", effect("d[a]"), data=("sparse null", "sparse")),
    "risk difference": Scenario(FIXED + LUMPED + "link identity", effect("d[a]"), data=("null",)),
    "poisson": Scenario(FIXED + LUMPED + 'likelihood poisson\ndata "" { exposure = n }', effect("d[a]")),
    "normal": Scenario(LUMPED + "likelihood normal", effect("d[a]"), tau=0.1, data=("null",)),
    "gap": Scenario(
        FIXED + LUMPED + 'likelihood ordinal\nlink logit\ndata "" { at_least = [events, further] }',
        effect("d[a]") | constant("gap[further]", GAP),
    ),
    "slope": Scenario(FIXED + "dose linear", TOP),
    "emax and ed50": Scenario(FIXED + "dose emax", TOP),
    "hill": Scenario(FIXED + "dose sigmoid_emax\ncommon hill", TOP),
    "rate": Scenario(FIXED + "dose exponential", TOP),
    "spline": Scenario(FIXED + "dose natural_spline(0.5)", TOP),
    "class mean and SD": Scenario(FIXED + LUMPED + "exchangeable d", effect("d.mean")),
    "beta": Scenario(FIXED + LUMPED + "regress age", constant("beta[age]", 0)),
    "mu.mean and mu.sd": Scenario(
        LUMPED + "regress baseline_risk", constant("beta[baseline_risk]", 0), tau=0.1
    ),
    "mu.shift": Scenario(
        LUMPED + "regress baseline_risk", constant("beta[baseline_risk]", 0), 0.1, ("null",), sicker=2.0
    ),
    "baseline.mean": Scenario(
        FIXED + LUMPED + "baseline pooled", {"baseline.mean": lambda baseline, _: baseline}
    ),
}


def dataset(scenario, baseline, top_effect, rng):
    """Lumped agents have their whole effect at every dose. On a curve it rises to that at the top dose."""
    dose, statements = ARMS.dose.to_numpy(), scenario.statements
    shape = (
        1.0 * (dose > 0)
        if LUMPED in statements
        else dose / 4
        if "linear" in statements
        else 1.25 * dose / (1 + dose)
    )
    # The first arm has no random effect, so that it is the true baseline.
    u = scenario.tau * rng.standard_normal(len(ARMS)) / np.sqrt(2)
    u -= pd.Series(u).groupby(ARMS.study).transform("first").to_numpy()
    eta = rng.normal(baseline, BASELINE_SD, len(DESIGN))[ARMS.study] + top_effect * shape + u
    eta += scenario.sicker * ARMS.study.isin(ARMS.study[ARMS.agent == "c"]).to_numpy()
    if "normal" in statements:
        return ARMS.assign(mean=rng.normal(eta, ARMS.n**-0.5), sd=1.0)
    if "poisson" in statements:
        return ARMS.assign(events=rng.poisson(ARMS.n * np.exp(eta)))
    risk = np.exp(eta) if "link log\n" in statements + "\n" else special.expit(eta)
    events = rng.binomial(ARMS.n, risk)
    return ARMS.assign(
        events=events, further=rng.binomial(events, special.expit(eta - GAP) / special.expit(eta))
    )


def performance(name, data, datasets, seed=1):
    """For each key: the fits that failed, the median error in SDs of the estimates, and the coverage."""
    scenario, (baseline, top_effect) = SCENARIOS[name], DATA[data]
    defaults = [
        line
        for line in ("likelihood binomial", "effects random")
        if line.split()[0] not in scenario.statements
    ]
    model, rows = mbdsl.parse("\n".join([*defaults, scenario.statements]))["main"], []
    for number in range(datasets):
        table = dataset(scenario, baseline, top_effect, np.random.default_rng([seed, number]))
        with warnings.catch_warnings(action="ignore", category=mbdsl.FitWarning):
            fit = mbdsl.fit(model, table, ess=100, progress=False)
        if fit.converged:
            rows.append(fit.parameters().loc[list(scenario.follows), ["median", "lower", "upper"]].to_numpy())
    for (key, truth), (median, lower, upper) in zip(
        scenario.follows.items(), np.transpose(rows, (1, 2, 0)), strict=True
    ):
        true = truth(baseline, top_effect)
        spread = np.subtract(*np.quantile(median, [0.84, 0.16])) / 2
        yield (
            key,
            datasets - len(rows),
            np.median(median - true) / spread,
            np.mean((lower <= true) & (true <= upper)),
        )


def acceptable(failed, bias, coverage, datasets):
    """The limits, widened by 2.5 Monte Carlo errors."""
    return (
        failed <= 0.05 * datasets
        and abs(bias) < MOST_BIAS + 2.5 * 1.25 / np.sqrt(datasets)
        and coverage > LEAST_COVERAGE - 2.5 * np.sqrt(0.05 * 0.95 / datasets)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--datasets", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    given, passed = parser.parse_args(), True
    print(f"{'default prior':19}{'data':13}{'parameter':21}{'failed':>7}{'bias in SDs':>13}{'coverage':>10}")
    for name in given.scenarios:
        for data in SCENARIOS[name].data:
            for key, *measures in performance(name, data, given.datasets, given.seed):
                passed &= (ok := acceptable(*measures, given.datasets))
                print(
                    f"{name:19}{data:13}{key:21}" + "{:7}{:13.2f}{:10.3f}".format(*measures),
                    "" if ok else "FAILS",
                    flush=True,
                )
    sys.exit(not passed)
