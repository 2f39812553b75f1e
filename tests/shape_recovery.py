"""Whether default priors recover the shape of a curve. All the trials are simulated, from fixed seeds.

`python tests/shape_recovery.py [WORD]` prints the table in docs/methods.md, or the rows that have the word.
"""

import sys
import warnings

import numpy as np
import test_dose_shapes as doses
import test_time_shapes as times
from conftest import spec

import mbdsl

VISITS = [0, 2, 4, 8, 12]
KNOWN_RHO = "fix rho = 0.5"


def by_dose(lines, **design):
    text = "likelihood normal", doses.MODEL, "dose emax", lines
    return text, lambda seed: doses.trials(seed=seed, **design)


def by_time(lines, placebo=0, visits=VISITS, **design):
    return (times.MODEL, lines), lambda seed: times.trials(placebo, visits, seed=seed, **design)


# For each: the model and its trials, the true values, and the number of networks.
CASES = {
    "common ed50": (by_dose("common ed50"), {"ed50": 3}, 60),
    "common ed50, weak": (by_dose("common ed50", agents=30, emax=-0.2), {"ed50": 3}, 60),
    "common classes": (by_dose("common ed50\ncommon emax within class", agents=20), {"ed50": 3}, 40),
    "exchangeable classes": (
        by_dose("common ed50\nexchangeable emax within class", agents=20),
        {"ed50": 3},
        40,
    ),
    "own ed50": (by_dose("independent ed50", agents=5), {"ed50": 3}, 40),
    "et50": (by_time(f"time emax\n{KNOWN_RHO}"), {"et50": 3}, 60),
    "et50, weak": (by_time(f"time emax\n{KNOWN_RHO}", studies=150, se=0.5), {"et50": 3}, 40),
    "et50, random effects and rho": (by_time("time emax\neffects random"), {"et50": 3}, 40),
    "onset": (
        by_time(f"time exponential\n{KNOWN_RHO}", share=lambda t: 1 - np.exp(-0.3 * t)),
        {"onset": 0.3},
        60,
    ),
    "steepness": (
        by_time(f"time sigmoid_emax\n{KNOWN_RHO}", visits=[1, *VISITS], share=lambda t: t**2 / (9 + t**2)),
        {"et50": 3, "steepness": 2},
        60,
    ),
    "treated": (
        by_time(times.TREATED, studies=8, share=lambda t: 1 - 2**-t),
        {"onset.d": 0, "plateau.d": -0.5},
        20,
    ),
}


def recovered(case):
    """For each parameter: the median of its estimates, and how many of its 95% intervals held the truth."""
    (lines, trials), truth, count = CASES[case]
    text = "\n".join(lines)
    text = text.replace("effects fixed\n", "") if "effects random" in text else text
    tables = [mbdsl.run(spec(text), trials(seed))["main"].parameters() for seed in range(count)]
    for name, value in truth.items():
        keys = [key for key in tables[0].index if key.partition("[")[0] == name]
        median, lower, upper = np.concatenate([t.loc[keys, ["median", "lower", "upper"]] for t in tables]).T
        held = (lower < value) & (value < upper)
        yield (
            f"{case}: {name} = {value}, estimated as {np.median(median):.2f}; held in {held.sum()} "
            f"of {len(held)}"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", mbdsl.FitWarning)
    for case in (case for case in CASES if "".join(sys.argv[1:]) in case):
        print(*recovered(case), sep="\n", flush=True)
