"""Timing whole processes, and the simulated trials that they run on."""

import compileall
import os
import runpy
import subprocess
import sys
import time
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd

import mbdsl

ROOT = Path(__file__).parents[2]
MBDSL = [sys.executable, "-m", "mbdsl"]


def timed(command, cwd=None, allowed=(0,), **environment):
    """Seconds, peak megabytes and standard output."""
    start = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd=cwd,
        env=os.environ | environment,
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in allowed, f"{command} failed"
    return time.perf_counter() - start, usage.ru_maxrss / 1024, output


def compile_bytecode():
    for package in (Path(mbdsl.__file__).parent, Path(np.__file__).parents[1]):
        compileall.compile_dir(package, quiet=2)


def network(studies, treatments, risk, size, covariates=0, seed=1):
    """Simulated trials of two or three arms, most of them against the first treatment."""
    rng = np.random.default_rng(seed)
    effect, rows = np.r_[0, rng.normal(-0.3, 0.4, treatments - 1)], []
    for study in range(studies):
        own = 1 + study % (treatments - 1)
        others = [0] if study < treatments or rng.random() < 0.6 else []
        others += [rng.integers(treatments)] if not others or rng.random() < 0.1 else []
        level, n = np.log(risk / (1 - risk)) + rng.normal(0, 0.7), 5 + int(size * rng.lognormal(0, 0.6))
        values = {f"x{i}": round(rng.normal(), 3) for i in range(covariates)}
        for arm in sorted({own, *others} if others != [own] else {0, own}):
            events = rng.binomial(n, 1 / (1 + np.exp(-level - effect[arm] - rng.normal(0, 0.2))))
            rows.append(
                {"study": f"s{study}", "agent": f"t{arm}", "dose": int(arm > 0), "events": events, "n": n}
                | values
            )
    return pd.DataFrame(rows)


def simulated(studies, agents, seed=1):
    simulate = runpy.run_path(str(ROOT / "examples/migraine/simulate.py"))["simulate"]
    return pd.read_csv(StringIO(simulate(studies, agents, seed=seed, in_mg=False)))
