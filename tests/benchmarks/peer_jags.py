"""The benchmark's models in JAGS, in the usual form of NICE DSU TSD 2. One chain runs on each of two
cores."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from problems import jobs, reported

TRIALS = """
  for (s in 1:(length(first) - 1)) {
    mu[s] ~ dnorm(0, 0.001)
    delta[first[s]] <- 0
    w[first[s]] <- 0
    for (i in (first[s] + 1):(first[s + 1] - 1)) {
      # Each contrast given the study's earlier ones.
      delta[i] ~ dnorm(f[node[i]] - f[node[first[s]]] + sum(w[first[s]:(i - 1)]) / (i - first[s]),
                       2 * (i - first[s]) / (i - first[s] + 1) / tau^2)
      w[i] <- delta[i] - f[node[i]] + f[node[first[s]]]
    }
    for (i in first[s]:(first[s + 1] - 1)) {
      logit(p[i]) <- mu[s] + delta[i]
      r[i] ~ dbin(p[i], n[i])
    }
  }
  tau ~ dunif(0, 4)
  f[1] <- 0
"""
WARMUP, THIN = 1000, 5  # Successive draws are so alike that writing them all would only cost JAGS time.


def model(data):
    node = [
        "d[t] ~ dnorm(0, 0.001)",
        "d[t] <- slope[agent[t]] * dose[t]" + " + a[agent[t]]" * data["intercept"],
        "d[t] <- emax[agent[t]] * dose[t] / (ed50[agent[t]] + dose[t])",
    ][data["curve"]]
    agent, pools = ["slope[k] ~ dnorm(0, 0.001)", *["a[k] ~ dnorm(0, 0.001)"] * data["intercept"]], []
    if data["curve"] == 2:
        agent = ["ed50[k] <- exp(log_ed50[k])"]
        for name, own, alone in (("emax", "emax", "0, 0.04"), ("ed50", "log_ed50", "0, 1")):
            agent.append(
                f"{own}[k] ~ dnorm({f'{name}_mean, 1 / {name}_sd^2' if data[f'pool_{name}'] else alone})"
            )
            pools += [f"{name}_mean ~ dnorm(0, 0.001)", f"{name}_sd ~ dunif(0, 4)"] * data[f"pool_{name}"]
    lines = ["for (t in 1:length(dose)) {", node, "f[t + 1] <- d[t]", "}", *pools]
    return "\n".join(
        ["model {", TRIALS, *lines, *["for (k in 1:max(agent)) {", *agent, "}"] * bool(data["curve"]), "}\n"]
    )


def write(folder, data, seed):
    """The model, its data, and each chain's starting values, as JAGS and R both read them."""
    values = {"first": [*data["first"] + 1, len(data["r"]) + 1], "node": data["node"] + 1} | {
        k: data[k] for k in ("r", "n", "dose")
    }
    values |= {"agent": data["agent"] + 1} if data["curve"] else {}
    (folder / "model.bug").write_text(model(data))
    (folder / "data.R").write_text(
        "".join(f"{k} <- c({', '.join(map(str, v))})\n" for k, v in values.items())
    )
    start = (
        "tau <- 0.3\n"
        + "emax_mean <- 2\nemax_sd <- 0.5\n" * data["pool_emax"]
        + "ed50_mean <- 0\ned50_sd <- 0.5\n" * data["pool_ed50"]
    )
    for chain in range(2):
        generator = f'".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- {2 * seed + chain + 1}\n'
        (folder / f"start{chain}.R").write_text(start + generator)


if __name__ == "__main__":
    for data, seed, draws, out in jobs(sys.argv[1:]):
        with tempfile.TemporaryDirectory() as name:
            write(folder := Path(name), data, seed)
            runs = []
            for chain in range(2):
                script = [
                    "model in model.bug",
                    "data in data.R",
                    "compile",
                    f"parameters in start{chain}.R",
                    "initialize",
                ]
                script += [f"update {WARMUP}", *(f"monitor {p}, thin({THIN})" for p in reported(data))]
                (folder / f"run{chain}").write_text(
                    "\n".join([*script, f"update {draws * THIN}", f"coda *, stem(out{chain})", "exit\n"])
                )
                runs.append(subprocess.Popen(["jags", f"run{chain}"], cwd=folder, stdout=subprocess.DEVNULL))
            assert not any([run.wait() for run in runs])  # noqa: C419
            np.save(
                out,
                [np.loadtxt(folder / f"out{c}chain1.txt", usecols=1).reshape(-1, draws).T for c in range(2)],
            )
