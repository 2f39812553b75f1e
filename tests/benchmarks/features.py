"""Time each feature through the command line and the Python API, on simulated trials.

Usage: python tests/benchmarks/features.py [GROUP...] [--studies N] [--agents N]
A first run is a whole process with an empty cache. A re-run has a full one, and another seed.
The API's time is that of a further `mbdsl.run` in a process that has made one.
"""

import argparse
import json
import os
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from timing import MBDSL, ROOT, compile_bytecode, simulated, timed

import mbdsl

BINOMIAL, EMAX = 'data "trials.csv"\nlikelihood binomial\n', "dose emax\nexchangeable emax\n"
CURVES = "linear;linear_intercept;loglinear;exponential;emax;sigmoid_emax;polynomial(2);polynomial(4);fractional(0.5, 1);natural_spline(0.5);linear_spline(0.33, 0.67);monotone(increasing)"
DECISION = (
    "reference placebo\nbaseline pooled\ndecision d {\noptions placebo, alfatriptan@1, "
    "bravotriptan@1.5\nbenefit = response(main)\ncost = { placebo: 0, alfatriptan@1: 4, "
    "bravotriptan@1.5: 9 }\nthreshold 50\n}"
)
SPECS = {
    "curves": {form: f"{BINOMIAL}dose {form}" for form in CURVES.split(";")},
    "outcomes": {
        "probit": f"{BINOMIAL}link probit\n{EMAX}",
        "cloglog": f"{BINOMIAL}link cloglog\n{EMAX}",
        "poisson": f'data "trials.csv" {{ exposure = n }}\nlikelihood poisson\n{EMAX}',
        "normal": f'data "trials.csv"\nlikelihood normal\n{EMAX}',
        "ordinal": f'data "trials.csv" {{ at_least = [events, high] }}\nlikelihood ordinal\n{EMAX}',
        "contrasts": f'data "trials.csv" {{ diff = contrast, se = contrast_se }}\nlikelihood normal\n{EMAX}',
    },
    "models": {
        "classes": f"{BINOMIAL}dose emax\nexchangeable emax within class",
        "covariate": f"{BINOMIAL}{EMAX}regress age by class",
        "baseline risk": f"{BINOMIAL}{EMAX}regress baseline_risk",
        "decision": BINOMIAL + EMAX + DECISION,
    },
    "checks": {
        word: f"{BINOMIAL}{EMAX}diagnose {word}"
        for word in ("ume", "nodesplit", "common_comparator", "influence", "loo", "predictive", "priors")
    },
}


def trials(options):
    table = simulated(options.studies, options.agents, seed=8)
    rng, p = np.random.default_rng(8), (table.events + 0.5) / (table.n + 1)
    table = table.assign(
        mean=np.log(p / (1 - p)), se=(table.n * p * (1 - p)) ** -0.5, high=rng.binomial(table.events, 0.4)
    )
    first, later = table.groupby("study").transform("first"), table.duplicated("study")
    table["contrast"], table["contrast_se"] = (
        (table["mean"] - first["mean"]).where(later),
        np.hypot(table.se, first.se * later),
    )
    return table.assign(age=40 + table.study.factorize()[0] % 23, **{"class": table.agent.str[0]})


def features(group, folder, api):
    print(f"\n{group:28}{'first s':>9}{'re-run s':>9}{'API s':>7}{'peak MB':>9}{'draws':>8}")
    for name, text in SPECS[group].items():
        (spec := folder / "spec.mbn").write_text("effects random\nbetter higher\n" + text)
        os.environ["MBDSL_CACHE_DIR"] = tempfile.mkdtemp(dir=folder)
        first, again = (
            timed([*MBDSL, "run", spec, "--json", "--seed", seed], allowed=(0, 3)) for seed in (1, 2)
        )
        seconds = np.nan
        if api:
            start = time.perf_counter()
            mbdsl.run(spec, seed=2, progress=False)
            seconds = time.perf_counter() - start
        sampler = json.loads(again[2])["models"]["main"]["sampler"]
        print(
            f"{name:28}{first[0]:9.1f}{again[0]:9.1f}{seconds:7.1f}{first[1]:9.0f}{sampler['draws']:8}{'' if sampler['converged'] else ' FAILED'}",
            flush=True,
        )


def examples(folder):
    """The ovarian example, and what a report adds to the migraine one."""
    environment = {"MBDSL_CACHE_DIR": str(folder / "cache")}

    def seconds(name, seed, *flags):
        spec = ROOT / f"examples/{name}/{name}.mbn"
        return timed([*MBDSL, "run", spec, "--seed", seed, *flags], **environment)[0]

    first, *again = (seconds("ovarian", seed) for seed in range(1, 5))
    print(f"{'ovarian':28}{first:9.1f}{np.median(again):9.1f}", flush=True)
    first = seconds("migraine", 1)
    # In pairs, as the machine's speed drifts.
    pairs = np.array(
        [
            (seconds("migraine", seed), seconds("migraine", seed, "--out", folder / "out"))
            for seed in range(2, 5)
        ]
    )
    print(f"{'migraine':28}{first:9.1f}{np.median(pairs[:, 0]):9.1f}")
    print(
        f"{'--out adds':28}{'':9}{np.median(np.diff(pairs)):9.1f}  {np.diff(pairs).ravel().round(1)}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=[*SPECS, "examples"])
    parser.add_argument("--studies", type=int, default=70)
    parser.add_argument("--agents", type=int, default=7)
    parser.add_argument("--no-api", action="store_true")
    options = parser.parse_args()
    compile_bytecode()
    warnings.simplefilter("ignore")
    mbdsl.run(ROOT / "examples/smoking/smoking.mbn", models=["fixed"], progress=False)
    with tempfile.TemporaryDirectory() as name:
        trials(options).to_csv((folder := Path(name)) / "trials.csv", index=False)
        for group in options.groups:
            if group in SPECS:
                features(group, folder, not options.no_api)
            else:
                examples(folder)


if __name__ == "__main__":
    main()
