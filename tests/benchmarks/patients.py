"""Time a model of patient rows beside precompiled Stan with a QR decomposition, and on growing simulated
trials.

Usage: python tests/benchmarks/patients.py psoriasis_patients.mbn [--repeats N] [--stan PROGRAM]
The spec must be binomial, with the probit link, fixed effects and normal(0, 10) priors. It needs CmdStan in
$CMDSTAN, unless patients.stan is already compiled to PROGRAM. Stan has the same typical patients as mbdsl. It
runs one chain on each of two cores, for as many draws as an untimed run says that it needs for an ESS of
1,000.
"""

import argparse
import json
import resource
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from components import side_by_side
from survival import ESS, PILOT, WARMUP, compiled_stan
from timing import MBDSL, ROOT, compile_bytecode, timed

import mbdsl
from mbdsl.sampling.convergence import convergence

sys.path.append(str(ROOT / "tests"))
from patient_trials import tables, text


def design(plan, arm, x):
    """A row for each patient or point, whose arm and covariates less their study's means are given."""
    trials, covariates = plan.trials, plan.adjustment.covariates
    study = trials.study[arm]
    x = x + plan.adjustment.study_means[study] - [each.centre for each in covariates]
    columns = [
        np.eye(len(trials.studies))[study],
        np.eye(len(trials.treatments))[trials.treatment[arm], 1:],
        x,
    ]
    for modifier in plan.level.modifiers:
        place = [each.label for each in covariates].index(modifier.covariate.label)
        columns.append(np.eye(modifier.slope.size + 1)[modifier.index[arm], :-1] * x[:, [place]])
    return np.hstack(columns)


def stan_data(spec):
    plan = mbdsl.compile(spec)["main"].plan
    given = plan.blocks[0].arrays
    arms, points, width = given["summary_x"].shape
    own = design(plan, given["patient_row"], given["patient_x"])
    typical = design(plan, given["summary_row"].repeat(points), given["summary_x"].reshape(-1, width))
    q, r = np.linalg.qr(np.vstack([own, typical]))
    q, r = q * np.sqrt(len(q)), r / np.sqrt(len(q))
    data = {
        "patients": len(own),
        "arms": arms,
        "points": points,
        "unknowns": len(r),
        "signed_q": q[: len(own)] * given["patient_sign"][:, None],
        "summary_q": q[len(own) :],
        "r_inverse": np.linalg.inv(r),
        "events": given["summary_events"].astype(int),
        "n": given["summary_n"].astype(int),
    }
    return {name: np.asarray(value).tolist() for name, value in data.items()}


def stan(program, draws, folder, seed):
    """Seconds, CPU seconds, and the least ESS of the coefficients."""
    words = (
        f"sample num_warmup={WARMUP} num_samples={draws} random seed={seed} init=0.5 data file=data.json "
        "output refresh=0"
    )
    seconds = side_by_side([[program, f"id={i}", *words.split(), f"file={i}.csv"] for i in (1, 2)], folder)
    chains = [pd.read_csv(folder / f"{i}.csv", comment="#").filter(regex=r"^coefficient\.") for i in (1, 2)]
    return *seconds, np.min(convergence(np.array(chains))[1:])


def ours(spec, cache, seed):
    """Seconds, CPU seconds and peak megabytes. A first run has an empty cache."""
    with tempfile.TemporaryDirectory() as empty:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        seconds, megabytes, _ = timed(
            [*MBDSL, "run", spec, "--seed", seed], MBDSL_CACHE_DIR=str(cache or empty)
        )
    return seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, megabytes


def simulated(patients, folder):
    folder.mkdir()
    trials = {f"own_{i}": ("PA", 40 + 2 * i, 0.3) for i in range(5)} | {"rival": ("PB", 60, 0.6)}
    given = tables(size=patients // 10, trials=trials)
    given["rival.csv"] = tables(size=300)["rival.csv"]
    for name, table in given.items():
        table.round(2).to_csv(folder / name, index=False)
    (folder / "model.mbn").write_text(text("baseline from rival", terms=["regress age", "regress male"]))
    return folder / "model.mbn"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--stan", type=Path)
    given = parser.parse_args()
    compile_bytecode()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        program = given.stan or compiled_stan("patients", folder)
        (folder / "data.json").write_text(json.dumps(stan_data(given.spec)))
        draws = round(PILOT * ESS / stan(program, PILOT, folder, 99)[-1])
        ours(given.spec, folder / "cache", 99)
        jobs = {
            f"Stan, {draws:,} draws": partial(stan, program, draws, folder),
            "first run": partial(ours, given.spec, None),
            "re-run": partial(ours, given.spec, folder / "cache"),
            **{
                f"{n:,} patients": partial(ours, simulated(n, folder / str(n)), None)
                for n in (10_000, 100_000)
            },
        }
        print("Seconds, CPU seconds, and then the least ESS for Stan or megabytes for mbdsl")
        for job, run in jobs.items():
            medians = map(statistics.median, zip(*map(run, range(1, given.repeats + 1)), strict=True))
            print("{:22}{:8.2f}{:8.2f}{:8.0f}".format(job, *medians), flush=True)


if __name__ == "__main__":
    main()
