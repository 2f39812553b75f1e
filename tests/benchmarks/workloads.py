"""The rows of compare.py that are not one fit: checks, simulation, the Python API, and the limits of size."""

import json
import statistics
import tempfile
import time

from timing import MBDSL, network, timed

import mbdsl

DATASETS = 200
LIMITS = {
    "1,000 treatments": (3000, 1000, 0),
    "20,000 arms": (9500, 20, 0),
    "9 covariates by agent on 100 treatments": (2000, 100, 9),
}


def first_run(*arguments):
    with tempfile.TemporaryDirectory() as cache:
        return timed([*MBDSL, *arguments, "--json"], allowed=(0, 3), MBDSL_CACHE_DIR=cache)


def against_jags(name, seconds, fits, jags):
    print(f"{name:22}{seconds:14.2f}  {fits * jags / seconds:.0f}x as fast as {fits} JAGS fits", flush=True)


def of_smoking(folder, jags):
    model, seconds = mbdsl.load(folder / "spec.mbn").models[0], []
    for seed in range(6):
        start = time.perf_counter()
        mbdsl.fit(model, seed=seed, progress=False)
        seconds.append(time.perf_counter() - start)
    print(f"{'mbdsl.fit':22}{statistics.median(seconds[1:]):14.2f}")
    simulation = first_run("simulate", folder / "spec.mbn", "--datasets", DATASETS, "--checkpoint", folder)
    against_jags("simulate", simulation[0], DATASETS, jags)


def of_triptans(folder, jags):
    """The whole command, with the model's own fit."""
    for word in ("influence", "nodesplit"):
        (folder / "check.mbn").write_text(f"diagnose {word}\n" + (folder / "spec.mbn").read_text())
        seconds, _, output = first_run("run", folder / "check.mbn")
        (model,) = json.loads(output)["models"].values()
        against_jags(word, seconds, len(model["checks"][word]["rows"]), jags)


def limits(folder):
    print(f"\n{'at the limits':42}{'seconds':>9}{'peak MB':>9}")
    for name, (studies, treatments, covariates) in LIMITS.items():
        network(studies, treatments, 0.3, 100, covariates).to_csv(folder / "limit.csv", index=False)
        lines = ['data "limit.csv"\nlikelihood binomial\neffects random\ndose lumped']
        (folder / "limit.mbn").write_text(
            "\n".join(lines + [f"regress x{i} by agent" for i in range(covariates)])
        )
        seconds, megabytes, output = first_run("run", folder / "limit.mbn")
        trusted = json.loads(output)["models"]["main"]["sampler"]["converged"]
        print(f"{name:42}{seconds:9.1f}{megabytes:9.0f}{'' if trusted else ' FAILED'}", flush=True)
