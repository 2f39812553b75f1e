"""The benchmark's models, hand-written in NumPyro and non-centred. One chain runs on each of two cores."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from problems import jobs, reported

numpyro.set_host_device_count(2)
numpyro.enable_x64()
VAGUE, WARMUP = 1000**0.5, 500


def by_agent(data, name, sd):
    count = data["agent"].max() + 1
    if not data.get(f"pool_{name}"):
        return numpyro.sample(f"{name}_own", dist.Normal(0, sd).expand([count]))
    mean, sd = (
        numpyro.sample(f"{name}_mean", dist.Normal(0, VAGUE)),
        numpyro.sample(f"{name}_sd", dist.Uniform(0, 4)),
    )
    return mean + sd * numpyro.sample(f"{name}_z", dist.Normal().expand([count]))


def effects(data):
    agent, dose = data["agent"], data["dose"]
    if not data["curve"]:
        return numpyro.sample("d", dist.Normal(0, VAGUE).expand([len(dose)]))
    if data["curve"] == 1:
        intercept = numpyro.deterministic("a", by_agent(data, "a", VAGUE))[agent] if data["intercept"] else 0
        return numpyro.deterministic(
            "d", intercept + numpyro.deterministic("slope", by_agent(data, "slope", VAGUE))[agent] * dose
        )
    emax = numpyro.deterministic("emax", by_agent(data, "emax", 5))
    ed50 = numpyro.deterministic("ed50", jnp.exp(by_agent(data, "ed50", 1)))
    return numpyro.deterministic("d", emax[agent] * dose / (ed50[agent] + dose))


for data, seed, draws, out in jobs(sys.argv[1:]):

    def model(data=data):
        tau = numpyro.sample("tau", dist.Uniform(0, 4))
        mu = numpyro.sample("mu", dist.Normal(0, VAGUE).expand([len(data["first"])]))
        u = numpyro.sample("u", dist.Normal().expand([len(data["r"])]))
        arm = jnp.append(0, effects(data))[data["node"]] + tau / np.sqrt(2) * u
        numpyro.sample(
            "r",
            dist.Binomial(data["n"], logits=(mu - arm[data["first"]])[data["study"]] + arm),
            obs=data["r"],
        )

    mcmc = numpyro.infer.MCMC(
        numpyro.infer.NUTS(model), num_warmup=WARMUP, num_samples=draws, num_chains=2, progress_bar=False
    )
    mcmc.run(jax.random.key(seed))
    samples = mcmc.get_samples(group_by_chain=True)
    np.save(
        out, np.concatenate([np.reshape(samples[name], (2, draws, -1)) for name in reported(data)], axis=2)
    )
