"""Time survival models beside precompiled Stan, and on simulated networks of growing size.

Usage: python tests/benchmarks/survival.py myeloma.csv [--repeats N] [--stan PROGRAM]
It needs CmdStan in $CMDSTAN, unless survival.stan is already compiled to PROGRAM. Stan runs one chain on each
of two cores, for as many draws as an untimed run says that it needs for a bulk and a tail ESS of 1,000.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from components import side_by_side
from timing import MBDSL, compile_bytecode, timed

from mbdsl.plan.formulas import Solved
from mbdsl.resolve.hazards import Times, rounded_time, spline_basis, spline_knots
from mbdsl.sampling.convergence import convergence

FASTEST = "STANCFLAGS=--O1", "STAN_NO_RANGE_CHECKS=true"
ESS, PILOT, WARMUP = 1000, 1000, 500
SPEC = """data patients "{}" {{ time = eventtime }}
likelihood survival
prior d ~ normal(0, 10)
hazard {}
effects {}
"""
TREATED = "\ntreats level, shape"
OTHERS = [
    "weibull",
    f"weibull{TREATED}",
    "spline",
    f"spline{TREATED}",
    "exponential",
    "gompertz",
    "lognormal",
]
OTHERS += ["loglogistic", "piecewise(12, 24, 36)", "fractional(0, 1)", "gengamma"]


def simulated(patients):
    rng = np.random.default_rng(1)
    study, active = rng.integers(5, size=patients), rng.integers(2, size=patients)
    time, end = 30 * rng.weibull(1.2, patients) * np.exp(0.3 * active), rng.uniform(20, 80, patients)
    treatment = np.where(active, np.where(study < 3, "A", "B"), "P")
    return pd.DataFrame(
        {"study": study, "trt": treatment, "eventtime": np.minimum(time, end), "status": 1 * (time < end)}
    )


def stan_data(table, hazard):
    table = table.sort_values(["study", "trt"])
    arm, time, event = (
        table.groupby(["study", "trt"]).ngroup().to_numpy(),
        table.eventtime.to_numpy(),
        table.status.to_numpy() > 0,
    )
    arms = table.drop_duplicates(["study", "trt"])
    study, treatment = (pd.factorize(arms[column])[0] for column in ("study", "trt"))
    times = Times(rounded_time(np.median(time)), rounded_time(time.max(), up=True), time[event], False)
    knots = spline_knots(times)
    count, padded = (len(knots) + 2) * (hazard == "spline"), np.r_[[0] * 3, knots, [times.last] * 3]

    def columns(name, at):
        solved = Solved(spline_basis(knots), {"time": at})
        return np.reshape([solved[f"{name}_{i}"] for i in range(count)], (count, len(at))).T

    same, events, log_time = (
        np.equal.outer(study, study),
        np.bincount(arm, event),
        np.log(time / times.centre),
    )
    crude = np.log((events + 0.5) / np.bincount(arm, time) * times.centre)
    data = {
        "patients": len(time),
        "events": event.sum(),
        "arms": len(arms),
        "studies": study.max() + 1,
        "treatments": treatment.max() + 1,
        "coefficients": count,
        "study": study + 1,
        "treatment": treatment + 1,
        "first": 1 + np.searchsorted(arm, np.arange(len(arms) + 1)),
        "first_event": 1 + np.searchsorted(arm[event], np.arange(len(arms) + 1)),
        "centring": np.eye(len(arms)) - same / same.sum(axis=1),
        "crude": np.bincount(study, crude) / np.bincount(study),
        "log_time": log_time,
        "event_count": events,
        "event_log_time": np.bincount(arm, event * log_time),
        "basis": columns("basis", time[event]),
        "area": np.equal.outer(np.arange(len(arms)), arm) @ columns("area", time),
        "area_at_centre": columns("area", np.array([times.centre]))[0],
        "step_size": np.sqrt((padded[4:-1] - padded[1:-4]) / (3 * times.last))[: max(count - 1, 0)],
    }
    return {name: np.asarray(value).tolist() for name, value in data.items()}


def stan(program, hazard, draws, folder, seed):
    """Seconds, and the least ESS of the effects and the smoothing SD."""
    words = (
        f"sample num_warmup={WARMUP} num_samples={draws} random seed={seed} data file={hazard}.json "
        "output refresh=0"
    )
    seconds, _ = side_by_side([[program, f"id={i}", *words.split(), f"file={i}.csv"] for i in (1, 2)], folder)
    chains = [pd.read_csv(folder / f"{i}.csv", comment="#").filter(regex=r"^(d|smoothing)\.") for i in (1, 2)]
    return seconds, np.min(convergence(np.array(chains))[1:])


def ours(table, hazard, folder, cache, seed, effects="fixed"):
    """Seconds and peak megabytes. A first run has an empty cache."""
    (folder / "model.mbn").write_text(SPEC.format(table, hazard, effects))
    with tempfile.TemporaryDirectory() as empty:
        command = [*MBDSL, "run", "model.mbn", "--seed", seed]
        return timed(command, folder, MBDSL_CACHE_DIR=str(folder / "cache") if cache else empty)[:2]


def compiled_stan(name, folder):
    shutil.copy(Path(__file__).with_name(f"{name}.stan"), folder)
    make = ["make", "-C", os.environ["CMDSTAN"], folder / name, *FASTEST]
    subprocess.run(make, check=True, stdout=subprocess.DEVNULL)
    return folder / name


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--stan", type=Path)
    given = parser.parse_args()
    seeds = range(1, given.repeats + 1)
    compile_bytecode()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        program = given.stan or compiled_stan("survival", folder)
        shutil.copy(given.table, folder / "real.csv")
        for size in (10_000, 100_000):
            simulated(size).to_csv(folder / f"{size}.csv", index=False)
        print("Seconds, and then the least ESS for Stan or megabytes for mbdsl")
        for hazard in ("weibull", "spline"):
            (folder / f"{hazard}.json").write_text(json.dumps(stan_data(pd.read_csv(given.table), hazard)))
            draws = round(PILOT * ESS / stan(program, hazard, PILOT, folder, 99)[1])
            ours("real.csv", hazard, folder, True, 99)
            jobs = {
                f"Stan, {draws:,} draws": partial(stan, program, hazard, draws, folder),
                "first run": partial(ours, "real.csv", hazard, folder, False),
                "re-run": partial(ours, "real.csv", hazard, folder, True),
                **{
                    f"{n:,} patients": partial(ours, f"{n}.csv", hazard, folder, False)
                    for n in (10_000, 100_000)
                },
            }
            for job, run in jobs.items():
                seconds, other = map(statistics.median, zip(*map(run, seeds), strict=True))
                print(f"{hazard:9}{job:22}{seconds:8.2f}{other:8.0f}", flush=True)
        print("Re-runs with random effects")
        for hazard in OTHERS:
            runs = (ours("real.csv", hazard, folder, True, seed, "random") for seed in seeds)
            seconds, megabytes = map(statistics.median, zip(*runs, strict=True))
            print(f"{'; '.join(hazard.splitlines()):31}{seconds:8.2f}{megabytes:8.0f}", flush=True)


if __name__ == "__main__":
    main()
