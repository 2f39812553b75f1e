import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

import mbdsl
from mbdsl.data import read_network
from mbdsl.sampling import Worker, ensemble, independence
from mbdsl.sampling.startup import start_jax

start_jax()  # as the command does, before any test imports it

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="the reference cases are not beside this checkout"
)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Made-up trials: two- and three-arm, with an active comparator, a zero cell and a repeated treatment.
DOSES = """study,agent,dose,events,n
s1,placebo,0,10,100
s1,a,1,22,100
s1,a,2,31,101
s2,placebo,0,0,30
s2,b,5,7,32
s3,a,2,40,120
s3,b,10,55,118
s3,b,20,61,122
s4,placebo,0,14,90
s4,b,10,35,88
s4,b,10,30,91
s5,placebo,0,21,150
s5,a,4,64,149
"""


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["MBDSL_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def worker():
    with ThreadPoolExecutor(2) as pool:
        yield Worker(pool, lambda doing, done: None)


@pytest.fixture
def blocked(monkeypatch):
    """No fit in this process goes to the independence sampler."""
    monkeypatch.setattr(independence, "is_simple", lambda plan: False)
    monkeypatch.setattr(independence, "is_nearly_normal", lambda plan: False)


@pytest.fixture
def hamiltonian(blocked, monkeypatch):
    """Every fit in this process goes to the Hamiltonian sampler."""
    monkeypatch.setattr(ensemble, "suits", lambda plan: False)


@pytest.fixture(params=["usual", "blocked", "hamiltonian"])
def each_route(request):
    """A test runs with the sampler that a user would get, and again with each that it can hand over to."""
    if request.param != "usual":
        request.getfixturevalue(request.param)


def frame(text):
    return pd.read_csv(StringIO(text), keep_default_na=False)


def spec(*lines):
    """A spec, binomial with random effects unless the lines say otherwise."""
    text = "\n".join(lines)
    head = "likelihood binomial\n" * ("likelihood " not in text) + "effects random\n" * (
        "effects " not in text
    )
    return mbdsl.parse(head + text)


def program(table, *lines):
    return mbdsl.compile(spec(*lines), frame(table))["main"]


def fit(table, *lines, **options):
    return mbdsl.run(spec(*lines), frame(table), **options)["main"]


@pytest.fixture
def read(tmp_path, monkeypatch):
    """The network of a table's text, by way of a file."""
    monkeypatch.chdir(tmp_path)

    def network(table, *lines, roles="", layout=""):
        (tmp_path / "t.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
        whole = spec(f'data {layout} "t.csv" {roles}', *lines)
        mbdsl.compile(whole)  # Some mistakes show only once the model is resolved.
        return read_network(whole["main"])

    return network


def arms(network):
    """Each data point's study, label and values."""
    values = zip(*network.observations.values.values(), strict=True)
    return [(*point, *own) for point, own in zip(network.points, values, strict=True)]


def problems(action):
    """The message of the InputError that an action must raise."""
    with pytest.raises(mbdsl.InputError) as raised:
        action()
    return str(raised.value)


def command(*arguments, cwd=None, **environment):
    return subprocess.run(
        [sys.executable, "-m", "mbdsl", *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        cwd=cwd,
        env=os.environ | {"COLUMNS": "80", "PYTHONUTF8": "1"} | environment,
    )


def loaded(compiled):
    """A program's names, and its data as it takes them."""
    import jax

    from mbdsl.sampling.hamiltonian.kernel import load

    names = load(compiled)
    return names, names["Data"](**{name: jax.numpy.asarray(array) for name, array in compiled.data.items()})


def traced(compiled, **values):
    """The value of each site of a program's model, given those of its parameters."""
    from numpyro import handlers

    from mbdsl.sampling.hamiltonian.executable import jax_settings

    with jax_settings():
        names, data = loaded(compiled)
        given = {name: np.asarray(value, float) for name, value in values.items()}
        trace = handlers.trace(handlers.substitute(handlers.seed(names["model"], 0), given)).get_trace(data)
        return {name: np.asarray(site["value"]) for name, site in trace.items()}


def flagged(found):
    return {key for finding in found.warnings for key in finding.parameters}
