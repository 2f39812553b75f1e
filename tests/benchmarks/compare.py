"""Time the whole command beside JAGS, CmdStan and hand-written NumPyro. docs/speed.md gives the method.

Usage: python tests/benchmarks/compare.py [JOB...] [--triptans FILE.csv] [--repeats N] [--work DIR]
It needs `jags`, R with rjags, and $CMDSTAN. Without the triptans, 70 simulated trials stand in for them.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import peer_jags
import workloads
from problems import MODELS, arrays, reported, spec
from timing import MBDSL, ROOT, compile_bytecode, network, simulated, timed

from mbdsl.sampling.convergence import convergence

HERE, ESS, MAIN = Path(__file__).parent, 1000, ["both_exchangeable"]
PILOT = {"jags": 4000, "jags from R": 4000, "stan": 1500, "numpyro": 1500}  # kept draws in each chain
FAR_BEHIND = 1.5  # A peer this much slower than the fastest is timed only once,
QUICK = 10  # unless it takes fewer seconds than this.


def triptans(options):
    return (
        pd.read_csv(options.triptans).rename(columns={"studyID": "study", "r": "events"})
        if options.triptans
        else simulated(70, 7)
    )


def smoking(_):
    table = pd.read_csv(ROOT / "examples/smoking/smoking.csv")
    return table.assign(dose=1 * (table.treatment != "No contact")).rename(columns={"treatment": "agent"})


# Name: its trials, its models and its peers.
THREE = ["jags", "stan", "numpyro"]
JOBS = {
    "triptans": (triptans, MAIN, THREE),
    "large": (lambda _: simulated(700, 30), MAIN, ["stan", "numpyro"]),  # JAGS takes minutes
    "nine": (triptans, list(MODELS), THREE),
    "small": (smoking, ["split"], ["jags from R", "stan", "numpyro"]),
    "12": (lambda _: simulated(12, 2), ["split"], ["jags from R", "stan"]),
    "40": (lambda _: simulated(40, 4), ["split"], ["jags from R", "stan"]),
    "100": (lambda _: simulated(100, 7), ["split"], ["jags from R", "stan"]),
    "sparse15": (lambda _: network(15, 5, 0.03, 100, seed=11), ["split"], ["jags from R", "stan"]),
    "sparse40": (lambda _: network(40, 6, 0.015, 100, seed=12), ["split"], ["jags from R", "stan"]),
    "sparse100": (lambda _: network(100, 12, 0.02, 100, seed=13), ["split"], ["jags from R", "stan"]),
    "emax20": (lambda _: simulated(20, 3, seed=14), ["emax"], ["jags from R", "stan"]),
}
USUAL = [job for job in JOBS if job != "nine"]


def run_peer(peer, folder, seed, draws):
    """Seconds, megabytes, and for each model the least bulk ESS and the median of tau."""
    if peer == "jags from R":
        ((name, count),) = draws.items()
        peer_jags.write(folder, data := arrays(folder / "trials.csv", name), seed)
        seconds, megabytes, _ = timed(["Rscript", HERE / "peer_jags.R", count, *reported(data)], folder)
        np.save(folder / f"{name}.npy", np.fromfile(folder / "draws.bin").reshape(2, count, -1))
    else:
        command = [
            sys.executable,
            HERE / f"peer_{peer}.py",
            folder,
            seed,
            *(f"{k}:{v}" for k, v in draws.items()),
        ]
        seconds, megabytes, _ = timed(command, PEER_STAN=str(folder.parent / "peer"))
    found = [np.load(folder / f"{name}.npy") for name in draws]
    return (
        seconds,
        megabytes,
        [convergence(each).ess_bulk.min() for each in found],
        np.median(found[-1][..., 0]),
    )


def run_mbdsl(folder, seed, cache):
    seconds, megabytes, output = timed(
        [*MBDSL, "run", folder / "spec.mbn", "--json", "--seed", seed], MBDSL_CACHE_DIR=str(cache)
    )
    found = [model["parameters"] for model in json.loads(output)["models"].values()]
    return (
        seconds,
        megabytes,
        [min(p["ess_bulk"] for p in each.values()) for each in found],
        found[-1]["tau"]["median"],
    )


def needed_draws(peer, folder, names):
    """From an untimed run, which is kept in the work folder."""
    if not (path := folder / f"{peer}.json").exists():
        reached = run_peer(peer, folder, 0, dict.fromkeys(names, PILOT[peer]))[2]
        path.write_text(
            json.dumps(
                {name: round(PILOT[peer] * ESS / ess) for name, ess in zip(names, reached, strict=True)}
            )
        )
    return json.loads(path.read_text())


def measure(job, options):
    trials, names, peers = JOBS[job]
    table, folder, runs = trials(options), options.work / job, {}
    folder.mkdir(exist_ok=True)
    (folder / "spec.mbn").write_text(spec(names))
    table.to_csv(folder / "trials.csv", index=False)
    needed = {peer: needed_draws(peer, folder, names) for peer in peers}
    for repeat in range(1, options.repeats + 1):
        table.to_csv(folder / "trials.csv", index=False)
        for peer in peers:
            if (
                repeat == 1
                or runs[peer][0][0] < QUICK
                or runs[peer][0][0] < FAR_BEHIND * min(runs[other][0][0] for other in peers)
            ):
                runs.setdefault(peer, []).append(run_peer(peer, folder, repeat, needed[peer]))
        with tempfile.TemporaryDirectory() as cache:
            runs.setdefault("mbdsl, first run", []).append(run_mbdsl(folder, repeat, cache))
            table.assign(events=table.events + (table.index == repeat)).to_csv(
                folder / "trials.csv", index=False
            )
            runs.setdefault("mbdsl, re-run", []).append(run_mbdsl(folder, 100 + repeat, cache))
    table.to_csv(folder / "trials.csv", index=False)
    print(
        f"\n{f'{job}: {len(table)} arms':22}{'runs':>5}{'median s':>9}{'range':>18}{'speed':>8}{'peak MB':>9}{'bulk ESS':>10}{'tau':>7}"
    )
    best = min(
        (statistics.median(run[0] for run in runs[peer]) for peer in peers if peer in runs), default=np.nan
    )
    for name, found in runs.items():
        seconds, megabytes, ess, tau = map(np.array, zip(*found, strict=True))
        spread, median = f"{seconds.min():.2f} to {seconds.max():.2f}", np.median(seconds)
        speed = f"{best / median:.1f}x" if peers else ""
        print(
            f"{name:22}{len(found):5}{median:9.2f}{spread:>18}{speed:>8}{megabytes.max():9.0f}{np.median(ess):10.0f}{np.median(tau):7.3f}",
            flush=True,
        )
    return {name: statistics.median(run[0] for run in found) for name, found in runs.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=[*USUAL, "limits"], help=", ".join([*JOBS, "limits"]))
    parser.add_argument("--triptans", help="with columns study (or studyID), agent, dose, events (or r), n")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--work", type=Path, help="keeps the compiled Stan program, and the draws that peers need"
    )
    options = parser.parse_args()
    compile_bytecode()
    with tempfile.TemporaryDirectory() as scratch:
        options.work = (options.work or Path(scratch)).resolve()
        options.work.mkdir(exist_ok=True)
        if not (options.work / "peer").exists():
            shutil.copy(HERE / "peer.stan", options.work)
            make = [
                "make",
                "-C",
                os.environ["CMDSTAN"],
                options.work / "peer",
                "STANCFLAGS=--O1",
                "STAN_NO_RANGE_CHECKS=true",
            ]
            subprocess.run(make, check=True, stdout=subprocess.DEVNULL)
        for job in options.jobs:
            if job == "limits":
                workloads.limits(options.work)
                continue
            seconds = measure(job, options)
            if job == "small":
                workloads.of_smoking(options.work / job, seconds["jags from R"])
            if job == "triptans":
                workloads.of_triptans(options.work / job, seconds["jags"])


if __name__ == "__main__":
    main()
