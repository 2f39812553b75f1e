"""Simulation-based calibration of the sampler (Talts et al. 2018), over each likelihood and the main curves.

Usage: python tests/calibration.py [SCENARIO...] [--datasets N] [--from ROUTE] [--scheduler ADDRESS]
With true values drawn from the prior, their ranks in the posteriors must be uniform. It exits with 1 if not.
"""

import argparse
import sys

import pandas as pd

import mbdsl
from mbdsl.sampling import ensemble, independence, local

LEVEL = 0.01  # for all the parameters of a scenario together
ROUTES = ["independence", "blocked", "hamiltonian"]
DESIGN = [
    [("placebo", 0), ("a", 1), ("a", 4)],
    [("placebo", 0), ("a", 2)],
    [("placebo", 0), ("b", 1), ("b", 3)],
    [("a", 2), ("b", 2)],
    [("placebo", 0), ("c", 1), ("c", 2)],
    [("placebo", 0), ("a", 1), ("c", 4)],
]
BINOMIAL, TAU, MU = "likelihood binomial", "prior tau ~ halfnormal(0.5)", "prior mu ~ normal(-1, 1)"
LUMPED = "dose lumped\nprior d ~ normal(0, 1)"
EMAX = "prior emax ~ normal(1, 1)\nprior ed50 ~ lognormal(0, 1)"
COURSE = "likelihood normal\nprior start ~ normal(0, 2)"
RHO = "prior rho ~ uniform(0, 1)"
ON_LOGS = (
    "time emax\nprior et50 ~ lognormal(1, 0.5)",
    "dose lumped\nprior mu ~ normal(-0.3, 0.2)\nprior d ~ normal(0, 0.3)\nprior tau ~ halfnormal(0.2)",
)
TIMES = [(0, 1, 4), (0, 2, 4, 8), (0, 8), (1, 4, 12), (0, 2, 12), (0, 1, 2)]  # of each trial
# Name: patients in an arm, and statements.
SCENARIOS = {
    "logit": (60, BINOMIAL, TAU, MU, LUMPED),
    "sparse": (12, BINOMIAL, TAU, "prior mu ~ normal(-4, 2)", LUMPED),
    "no_events": (20, BINOMIAL, TAU, "prior mu ~ normal(-2, 6)", LUMPED),
    "tau_near_0": (400, BINOMIAL, "prior tau ~ halfnormal(0.02)", MU, LUMPED),
    "probit": (60, BINOMIAL, "link probit", "prior tau^2 ~ lognormal(-3, 1)", MU, LUMPED),
    "cloglog": (60, BINOMIAL, "link cloglog", "prior tau ~ uniform(0, 1)", MU, LUMPED),
    "poisson": (30, "likelihood poisson", TAU, MU, "dose linear\nprior slope ~ normal(0, 0.3)"),
    "normal": (
        30,
        "likelihood normal",
        TAU,
        MU,
        "dose polynomial(2)\nprior b1 ~ normal(0, 1)\nprior b2 ~ student_t(4, 0, 0.2)",
    ),
    "log_link": (
        30,
        "likelihood normal\nlink log",
        TAU,
        "prior mu ~ normal(3, 0.3)",
        "dose loglinear\nprior slope ~ normal(0, 0.2)",
    ),
    "smd": (
        30,
        "likelihood normal\nlink smd",
        TAU,
        MU,
        "dose natural_spline(0.5)\nprior b1 ~ normal(0, 1)\nprior b2 ~ normal(0, 1)",
    ),
    "ordinal": (
        40,
        'likelihood ordinal\ndata "" { counts = [low, high] }',
        TAU,
        MU,
        LUMPED,
        "prior gap ~ gamma(4, 6)",
    ),
    "contrasts": (30, 'likelihood normal\ndata "" { diff = contrast, se = contrast_se }', TAU, LUMPED),
    "emax": (80, BINOMIAL, TAU, MU, "dose emax", EMAX),
    "sigmoid_emax": (
        80,
        BINOMIAL,
        TAU,
        MU,
        "dose sigmoid_emax\ncommon hill\nprior hill ~ lognormal(0, 0.5)",
        EMAX,
    ),
    "exponential": (
        80,
        BINOMIAL,
        TAU,
        MU,
        "dose exponential\nprior emax ~ uniform(0, 3)\nprior rate ~ lognormal(0, 1)",
    ),
    "monotone": (80, BINOMIAL, TAU, MU, "dose monotone(increasing)\nprior step ~ halfnormal(0.5)"),
    "exchangeable": (
        *(80, BINOMIAL, TAU, MU, "dose emax\ncommon_dose 1\nexchangeable emax, ed50"),
        "prior emax.mean ~ normal(1, 1)\nprior emax.sd ~ halfnormal(0.5)",
        "prior log_ed50.mean ~ normal(0, 0.7)\nprior log_ed50.sd ~ halfnormal(0.5)",
    ),
    "covariates": (
        80,
        BINOMIAL,
        TAU,
        MU,
        LUMPED,
        "regress age\nregress baseline_risk by agent\nprior beta ~ normal(0, 0.2)",
    ),
    "time_emax": (
        30,
        COURSE,
        TAU,
        MU,
        LUMPED,
        "time emax\ncorrelation ar1(4)\nprior et50 ~ lognormal(1, 0.7)",
        RHO,
    ),
    "time_spline": (30, COURSE, TAU, MU, RHO, LUMPED, "time linear_spline(2)\ncorrelation exchangeable"),
    "time_split": (30, COURSE, TAU, MU, LUMPED, "time split\ncorrelation ar1(4)\nfix rho = 0.5"),
    "dose_and_time": (
        *(30, COURSE, TAU, MU, "dose emax", EMAX, RHO),
        "time exponential\ncorrelation exchangeable\nprior onset ~ lognormal(-1, 0.5)",
    ),
    "treated_onset": (
        *(30, COURSE, TAU, MU, "dose lumped\ntime exponential\ncorrelation none"),
        "treats plateau, onset\neffects fixed on onset\nprior onset.mu ~ normal(-1, 0.3)",
        "prior plateau.d ~ normal(0, 1)\nprior onset.d ~ normal(0, 0.3)",
    ),
    "time_contrasts": (
        *(30, 'likelihood normal\ndata "" { diff = contrast, se = contrast_se }', TAU, LUMPED),
        "time loglinear\ncorrelation ar1(4)",
        RHO,
    ),
    "time_rates": (20, "likelihood poisson", *ON_LOGS, "correlation none\nprior start ~ normal(0, 0.4)"),
    "time_log": (
        30,
        "likelihood normal\nlink log",
        *ON_LOGS,
        RHO,
        "correlation ar1(4)\nprior start ~ normal(2.5, 0.3)",
    ),
}


def calibrate(name, datasets, **options):
    """The simulation, and the least p-value of its parameters times their number."""
    n, *statements = SCENARIOS[name]
    rows = [
        # Only the design matters: these outcomes are replaced.
        {
            "study": i,
            "agent": agent,
            "dose": dose,
            "n": n,
            "exposure": n,
            "events": 2 + i + k,
            "mean": 20 + i + k,
            "se": 0.5,
        }
        | {
            "low": 3 + k,
            "high": 2 + i,
            "contrast": k or None,
            "contrast_se": 0.4 if k else 0.25,
            "age": i % 4,
        }
        for i, arms in enumerate(DESIGN)
        for k, (agent, dose) in enumerate(arms)
    ]
    spec = mbdsl.parse("\n".join(["effects random", *statements]))
    if spec["main"].time:
        rows = [row | {"time": t, "mean": row["mean"] + t} for row in rows for t in TIMES[row["study"]]]
    found = mbdsl.simulate(spec, pd.DataFrame(rows), source="prior", datasets=datasets, **options)
    p = found.performance().p_uniform
    return found, min(1, p.min() * len(p))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--datasets", type=int, default=200)
    parser.add_argument("--ess", type=int, default=200)
    parser.add_argument("--scheduler")
    parser.add_argument(
        "--from", dest="route", choices=ROUTES, default=ROUTES[0], help="the first sampler to try"
    )
    given, passed = parser.parse_args(), True
    if given.route != ROUTES[0]:
        # Other processes would not know of this choice.
        independence.is_simple, local.WORTH_PROCESSES = lambda plan: False, float("inf")
    if given.route == "hamiltonian":
        ensemble.suits = lambda plan: False
    print(f"{'scenario':14}{'failed fits':>12}{'95% coverage':>14}{'adjusted p':>12}")
    for scenario in given.scenarios:
        simulation, p_value = calibrate(scenario, given.datasets, ess=given.ess, scheduler=given.scheduler)
        passed &= p_value > LEVEL / len(given.scenarios)
        print(
            f"{scenario:14}{simulation.failed:12}{simulation.performance().coverage.mean():14.3f}{p_value:12.3f}",
            flush=True,
        )
    sys.exit(not passed)
