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


def simulated(studies, agents, seed=1):
    simulate = runpy.run_path(str(ROOT / "examples/migraine/simulate.py"))["simulate"]
    return pd.read_csv(StringIO(simulate(studies, agents, seed=seed, in_mg=False)))
