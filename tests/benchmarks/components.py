"""Time models with components: the depression trials beside JAGS, and 40 components in 300 simulated trials.

Usage: python tests/benchmarks/components.py [--repeats N]
It needs R with rjags. JAGS runs the model of `compile --to jags`, with one chain on each of two cores, for as
many draws as an untimed run says that it needs for a bulk ESS of 1,000.
"""

import argparse
import json
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from timing import MBDSL, ROOT, compile_bytecode

import mbdsl
from mbdsl.sampling.convergence import convergence

ESS, PILOT = 1000, 50_000
SUMS = 'effects random\ncomponents "+"\ninactive Placebo\n'
DEPRESSION = (
    f'data "{ROOT}/examples/therapies/therapies.csv" {{ study = id, diff = lnOR, se = selnOR }}\n'
    f"likelihood normal\nlink logit\n{SUMS}"
)
CHAIN = """
suppressPackageStartupMessages(library(rjags))
load.module("glm", quiet = TRUE)  # Without its block updates, the components mix far more slowly.
given <- as.integer(commandArgs(TRUE))
start <- dget("main.inits.txt")[[given[1]]]
model <- jags.model("main.bug", dget("main.data.txt"), start, n.adapt = 500, quiet = TRUE)
update(model, 500, progress.bar = "none")
draws <- coda.samples(model, c("sd", "component"), given[2], progress.bar = "none")
writeBin(c(ncol(draws[[1]]), t(draws[[1]])), paste0("chain", given[1]))
"""


def simulated(components=40, studies=300, seed=1):
    """Trials of two or three arms, each with up to four components. Half have a placebo arm."""
    rng, rows = np.random.default_rng(seed), []
    effect = rng.normal(0.2, 0.3, components)
    for study in range(studies):
        level, n = rng.normal(-1, 0.6), int(rng.integers(40, 300))
        arms = {()} if study % 2 else set()
        while len(arms) < 2 + (study % 5 == 0):
            arms.add(tuple(sorted(rng.choice(components, rng.integers(1, 5), replace=False).tolist())))
        for parts in sorted(arms):
            risk = 1 / (1 + np.exp(-level - effect[list(parts)].sum() - rng.normal(0, 0.15)))
            label = " + ".join(f"c{part}" for part in parts) or "Placebo"
            rows.append({"study": f"s{study}", "treatment": label, "events": rng.binomial(n, risk), "n": n})
    return pd.DataFrame(rows)


def side_by_side(commands, folder):
    """The seconds that have passed, and those of the processor."""
    start, before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with (folder / "printed").open("w") as printed:
        runs = [subprocess.Popen(list(map(str, words)), cwd=folder, stdout=printed) for words in commands]
        assert [run.wait() for run in runs] == [0] * len(runs)
    return time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def ours(text, folder, seed):
    (folder / "spec.mbn").write_text(text)
    seconds = side_by_side([[*MBDSL, "run", "spec.mbn", "--json", "--seed", seed]], folder)
    parameters = json.loads((folder / "printed").read_text())["models"]["main"]["parameters"]
    return *seconds, min(summary["ess_bulk"] for summary in parameters.values())


def jags(draws, folder):
    seconds = side_by_side([["Rscript", "chain.R", chain, draws] for chain in (1, 2)], folder)
    chains = [np.fromfile(folder / f"chain{chain}") for chain in (1, 2)]
    return *seconds, convergence(
        np.array([each[1:].reshape(-1, int(each[0])) for each in chains])
    ).ess_bulk.min()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    compile_bytecode()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, content in mbdsl.compile(mbdsl.parse(DEPRESSION), to="jags")["main"].files("main").items():
            (folder / file).write_bytes(content)
        (folder / "chain.R").write_text(CHAIN)
        simulated().to_csv(folder / "large.csv", index=False)
        draws = round(PILOT * ESS / jags(PILOT, folder)[2])
        jobs = {
            "depression": lambda seed: ours(DEPRESSION, folder, seed),
            f"depression, JAGS, {draws:,} draws": lambda _: jags(draws, folder),
            "40 components, 300 trials": lambda seed: ours(
                f'data "large.csv"\nlikelihood binomial\n{SUMS}', folder, seed
            ),
        }
        runs = [[job(seed) for job in jobs.values()] for seed in range(1, repeats + 1)]
    print(f"{'':36}{'seconds':>9}{'CPU':>7}{'least ESS':>11}")
    for job, results in zip(jobs, zip(*runs, strict=True), strict=True):
        seconds, processor, ess = map(statistics.median, zip(*results, strict=True))
        print(f"{job:36}{seconds:9.2f}{processor:7.2f}{ess:11.0f}")


if __name__ == "__main__":
    main()
