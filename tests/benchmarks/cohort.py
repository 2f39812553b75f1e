"""Time a cohort model beside the same model written by hand in NumPy: `python tests/benchmarks/cohort.py`.

Each has 10,000 draws, 5 states, 5 options and 480 monthly cycles, with constant rates or with a death rate
that changes in every cycle. Every measurement is the best of five fresh processes, in CPU seconds. The
hand-written traces get mbdsl's own draws, and must give its costs and benefits.
"""

import json
import resource
import subprocess
import sys
import time

import numpy as np
from scipy.linalg import expm

import mbdsl
from mbdsl.data.lookups import Sheets
from mbdsl.decision.inputs import Inputs
from mbdsl.decision.working import Working
from mbdsl.report.as_json import results_json

DRAWS, CYCLES, REPEATS = 10_000, 480, 5
SPEC = """decision lifetime {
  options A, B, C, D, E
  horizon 40 years
  cycle 1 month
  discount 0.035
  states well, mild, severe, care, dead
  hr ~ { A: 1, B: lognormal(-0.2, 0.1), C: lognormal(-0.4, 0.1),
         D: lognormal(-0.6, 0.1), E: lognormal(-0.8, 0.1) }
  onset     ~ gamma(mean = 0.15, sd = 0.02)
  worsen    ~ gamma(mean = 0.2, sd = 0.03)
  recover   ~ gamma(mean = 0.1, sd = 0.02)
  admit     ~ gamma(mean = 0.3, sd = 0.05)
  mortality ~ gamma(mean = 0.01, sd = 0.001)
  quality   ~ beta(mean = 0.7, sd = 0.05)
  fees      ~ gamma(mean = 9000, sd = 1500)
  death     = mortality * exp(AGEING)
  rate well -> mild   = onset * hr
  rate mild -> well   = recover
  rate mild -> severe = worsen * hr
  rate severe -> care = admit
  rate well -> dead   = death
  rate mild -> dead   = 1.5 * death
  rate severe -> dead = 3 * death
  rate care -> dead   = 5 * death
  price   = { A: 0, B: 2500, C: 4500, D: 7000, E: 10000 }
  cost    = total(price * (well + mild) + 2000 * severe + fees * care)
  benefit = total(0.9 * well + quality * mild + 0.5 * severe + 0.3 * care)
  threshold 30000
}"""


def by_hand(drawn, ageing, layout):
    """Costs and benefits, vectorised over draws and options."""
    shape = DRAWS, 5
    v = {name: np.broadcast_to(values, shape).ravel() for name, values in drawn.items()}
    zero, one = np.zeros(DRAWS * 5), np.ones(DRAWS * 5)
    # "matmul" holds a matrix for each draw, as most people write it. "einsum" puts the draws last, which is
    # quicker.
    q = np.zeros((5, 5, len(one)))
    q[0, 1], q[1, 0], q[1, 2], q[2, 3] = v["onset"] * v["hr"], v["recover"], v["worsen"] * v["hr"], v["admit"]
    q /= 12
    if layout == "matmul":
        q = np.ascontiguousarray(q.transpose(2, 0, 1)).transpose(1, 2, 0)
    moving, dying = q.sum(axis=1), np.outer([1, 1.5, 3, 5, 0], v["mortality"]) / 12

    def set_rates(years):
        q[:, 4] = deaths = dying * np.exp(ageing * years)
        q[range(5), range(5)] = -moving - deaths

    def times(x, matrix):
        if layout == "matmul":
            return (x.T[:, None] @ matrix.transpose(2, 0, 1))[:, 0].T
        return np.einsum("in,ijn->jn", x, matrix)

    set_rates(0)
    if not ageing and layout == "matmul":
        p = expm(q.transpose(2, 0, 1)).transpose(1, 2, 0)
    elif not ageing:
        p = term = np.broadcast_to(np.eye(5)[:, :, None], q.shape)
        for n in range(1, 8):
            term = np.einsum("ikn,kjn->ijn", term, q) / n
            p = p + term
    x, years_in = np.array([one, zero, zero, zero, zero]), 0
    for k in range(CYCLES + 1):
        years_in = years_in + x * ((0.5 if k in (0, CYCLES) else 1) / 12 * 1.035 ** (-k / 12))
        if ageing:
            # SciPy's expm would take minutes here, so this is a Taylor series on the shares.
            set_rates(k / 12)
            term = x
            for n in range(1, 8):
                term = times(term, q) / n
                x = x + term
        else:
            x = times(x, p)
    costs, qualities = [v["price"], v["price"], 2000, v["fees"]], [0.9, v["quality"], 0.5, 0.3]
    return [
        sum(a * b for a, b in zip(each, years_in, strict=False)).reshape(shape) for each in (costs, qualities)
    ]


def measure(what, ageing):
    spec = mbdsl.parse(SPEC.replace("AGEING", f"{ageing} * t" if ageing else "0"))
    (decision,) = spec.decisions
    start = time.process_time()
    if what == "whole run":
        results_json(mbdsl.run(spec, progress=False).record)
    else:
        values = Working(decision, Inputs(decision, {}, Sheets([]), DRAWS, 1)).values
    if what in ("matmul", "einsum"):
        start = time.process_time()
        found = by_hand(values, ageing, what)
        np.testing.assert_allclose(found, [values["cost"], values["benefit"]], rtol=1e-6)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(sys.argv[1], float(sys.argv[2]))))
        sys.exit()
    for label, ageing in (("constant rates", 0), ("changing rates", 0.09)):
        for what in ("trace", "whole run", "matmul", "einsum"):
            command = [sys.executable, __file__, what, str(ageing)]
            seconds, peak = min(json.loads(subprocess.check_output(command)) for _ in range(REPEATS))
            print(f"{label:16}{what:10}{seconds:6.2f} s{peak:6.0f} MB", flush=True)
