"""Time the time courses of the osteoarthritis trials beside JAGS, and their growth to 300 simulated trials.

Usage: python tests/benchmarks/time_courses.py [--osteopain osteopain_time.csv] [--repeats N]
It needs R with rjags. JAGS runs the model of `compile --to jags`, with one chain on each of two cores, for as
many draws as an untimed run says that it needs for a bulk ESS of 1,000.
"""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from components import ESS, jags, ours
from timing import compile_bytecode

import mbdsl

PILOT = 3000
COURSE = "likelihood normal\neffects random\ntime emax\n"
PRIORS = """reference Pl_0
prior start ~ normal(0, 100)
prior mu ~ normal(0, 100)
prior d ~ normal(0, 10)
prior tau ~ halfnormal(1)
prior et50 ~ lognormal(0, 1.5)
"""
CORRELATIONS = {
    "independent": "correlation none",
    "decaying": "correlation ar1(4)\nfix rho = 0.5",
    "estimated": "correlation exchangeable",
}
CHAIN = """
suppressPackageStartupMessages(library(rjags))
given <- as.integer(commandArgs(TRUE))
start <- dget("main.inits.txt")[[given[1]]]
model <- jags.model("main.bug", dget("main.data.txt"), start, n.adapt = 500, quiet = TRUE)
update(model, 500, progress.bar = "none")
names <- intersect(c("plateau_sd", "plateau_d", "et50", "rho"), names(start))
draws <- coda.samples(model, names, given[2], progress.bar = "none")
writeBin(c(ncol(draws[[1]]), t(draws[[1]])), paste0("chain", given[1]))
"""


def simulated(studies, treatments=12, seed=1):
    """Trials of placebo and two treatments, each at five times, with errors that have a correlation of
    0.5."""
    rng, rows, times = np.random.default_rng(seed), [], np.array([0, 1, 2, 6, 12])
    effect = np.append(0, rng.normal(-1, 0.5, treatments))
    for study in range(studies):
        start, placebo = rng.normal(6, 0.5), rng.normal(-1.5, 0.3)
        for arm in (0, *1 + rng.choice(treatments, 2, replace=False)):
            plateau = placebo + effect[arm] + rng.normal(0, 0.1)
            means = start + plateau * times / (2 + times) + rng.normal(0, 0.14) + rng.normal(0, 0.14, 5)
            rows += [(study, f"t{arm}", time, mean, 0.2) for time, mean in zip(times, means, strict=True)]
    return pd.DataFrame(rows, columns=["study", "treatment", "time", "mean", "se"])


def other_kinds(arms):
    """The same trials as contrasts and as counts, each with its statements. Counts have one time a trial."""
    rng, later = np.random.default_rng(1), arms[arms.time > 0]
    control = later.groupby(["study", "time"]).transform("first")
    is_control = later.treatment == control.treatment
    contrasts = later.assign(
        diff=(later["mean"] - control["mean"]).mask(is_control), se=later.se * np.where(is_control, 1, 2**0.5)
    )
    once = arms[arms.time == rng.choice(later.time.unique(), arms.study.max() + 1)[arms.study]]
    counts = once.assign(n=120, events=rng.binomial(120, 1 / (1 + np.exp(3 - 0.7 * once["mean"]))))
    exchangeable = f"{COURSE}correlation exchangeable"
    return {
        "contrasts": (contrasts.drop(columns="mean"), exchangeable),
        "time split": (arms, exchangeable.replace("emax", "split")),
        "link log": (arms, f"{exchangeable}\nlink log"),
        "events out of n": (counts.drop(columns=["mean", "se"]), COURSE.replace("normal", "binomial")),
    }


def show(name, job, repeats):
    runs = [job(seed) for seed in range(1, repeats + 1)]
    seconds, processor, ess = map(statistics.median, zip(*runs, strict=True))
    print(f"{name:40}{seconds:9.2f}{processor:7.2f}{ess:11.0f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--osteopain", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    compile_bytecode()
    print(f"{'':40}{'seconds':>9}{'CPU':>7}{'least ESS':>11}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "chain.R").write_text(CHAIN)
        for name, correlation in CORRELATIONS.items() if given.osteopain else ():
            text = f'data "{given.osteopain.resolve()}"\n{COURSE}{PRIORS}{correlation}'
            show(name, partial(ours, text, folder), given.repeats)
            for file, content in mbdsl.compile(mbdsl.parse(text), to="jags")["main"].files("main").items():
                (folder / file).write_bytes(content)
            draws = round(PILOT * ESS / jags(PILOT, folder)[2])
            show(f"{name}, JAGS, {draws:,} draws", lambda _, draws=draws: jags(draws, folder), 1)
        for studies in (30, 100, 300):
            simulated(studies).to_csv(folder / "large.csv", index=False)
            text = f'data "large.csv"\n{COURSE}correlation exchangeable'
            show(f"{studies} simulated trials", partial(ours, text, folder), given.repeats)
        for name, (table, text) in other_kinds(simulated(30)).items():
            table.to_csv(folder / "other.csv", index=False)
            show(f"30 trials, {name}", partial(ours, f'data "other.csv"\n{text}', folder), given.repeats)


if __name__ == "__main__":
    main()
