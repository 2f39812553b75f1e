"""Each likelihood and link: its lines in the program, and its deviance."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from mbdsl.data.arithmetic import Array, logit

Observed = Mapping[str, Array]


@dataclass(frozen=True)
class Family:
    """How a point varies around its fitted value: a probability, a mean or an expected count."""

    observed: Callable[[Observed], Array]  # the fitted value of the saturated model
    deviance: Callable[[Observed, Array], Array]  # against that model
    saturated: Callable[[Observed], Array]  # the log likelihood of that model
    replicate: Callable[[Observed, Array, np.random.Generator], Observed]  # new values of the outcome's role
    blank: Mapping[str, float]  # values with which a point says nothing


@dataclass(frozen=True)
class Likelihood:
    code: str  # in terms of `data`, the `predictor` of each point, and any ordinal `cutoff`
    crude: Callable[[Observed, Array], Array]  # each point's own predictor, given the cut-offs
    fitted: Callable[[Observed, Array, Array], Array]  # from the predictors and the cut-offs
    family: Family

    def deviance(self, data: Observed, fitted: Array) -> Array:
        return self.family.deviance(data, fitted)


def log_ndtr(x: Array) -> Array:
    from scipy import special  # Slow to import, and only the probit needs it.

    return np.asarray(special.log_ndtr(x))


def _exp(x: Array) -> Array:
    return np.asarray(np.exp(np.minimum(x, 300)))


def _log_ratio(count: Array, expected: Array) -> Array:
    """count * log(count / expected), which is 0 for a count of 0."""
    return np.asarray(count * np.log(np.maximum(count, 1) / np.maximum(expected, 1e-290)))


def _binomial_deviance(data: Observed, p: Array) -> Array:
    events, n = data["events"], data["n"]
    return np.asarray(2 * (_log_ratio(events, n * p) + _log_ratio(n - events, n * (1 - p))))


def _log_poisson(count: Array) -> Array:
    """The log probability of a count that equals its expectation."""
    return np.asarray(_log_ratio(count, np.ones(1)) - count - np.vectorize(math.lgamma, [float])(count + 1))


BINOMIAL = Family(
    lambda d: d["events"] / d["n"],
    _binomial_deviance,
    lambda d: _log_poisson(d["events"]) + _log_poisson(d["n"] - d["events"]) - _log_poisson(d["n"]),
    lambda d, p, rng: {"events": 1.0 * rng.binomial(d["n"].astype(int), np.clip(p, 0, 1))},
    {"events": 0, "n": 0},
)
NORMAL = Family(
    lambda d: d["mean"],
    lambda d, fitted: ((d["mean"] - fitted) / d["se"]) ** 2,
    lambda d: -np.log(d["se"] * math.sqrt(2 * math.pi)),
    lambda d, fitted, rng: {"mean": rng.normal(fitted, d["se"])},
    {"se": 1e300},
)
POISSON = Family(
    lambda d: d["events"],
    lambda d, expected: 2 * (_log_ratio(d["events"], expected) + expected - d["events"]),
    lambda d: _log_poisson(d["events"]),
    lambda d, expected, rng: {"events": 1.0 * rng.poisson(np.minimum(expected, 1e15))},
    {"events": 0, "exposure": 0},
)


def _rate(data: Observed, of: str = "n") -> Array:
    return np.asarray((data["events"] + 0.5) / (data[of] + 1))


def probit(p: Array) -> Array:
    return np.array(list(map(NormalDist().inv_cdf, p.tolist())))


def _binomial(
    logits: str, crude: Callable[[Observed], Array], p: Callable[[Observed, Array], Array]
) -> Likelihood:
    code = f"numpyro.sample('events', dist.Binomial(data.n, logits={logits}), obs=data.events)"
    return Likelihood(code, lambda data, _: crude(data), lambda data, eta, _: p(data, eta), BINOMIAL)


def _normal(
    formula: str, crude: Callable[[Observed], Array], mean: Callable[[Observed, Array], Array]
) -> Likelihood:
    return Likelihood(
        f"numpyro.sample('mean', dist.Normal({formula}, data.se), obs=data.mean)",
        lambda data, _: crude(data),
        lambda data, eta, _: mean(data, eta),
        NORMAL,
    )


def _ordinal(
    log_cdf_name: str, link: Callable[[Array], Array], log_cdf: Callable[[Array], Array]
) -> Likelihood:
    """P(at least cut-off j) = F(predictor - cutoff[j]), as a chain of binomials."""
    code = f"""
        log_p = {log_cdf_name}(predictor - cutoff[data.cut])
        log_p -= data.later * jnp.roll(log_p, 1)
        numpyro.sample('events', dist.Binomial(data.n, logits=log_odds(log_p)), obs=data.events)
    """

    def fitted(data: Observed, eta: Array, cutoff: Array) -> Array:
        log_p = log_cdf(eta - cutoff[..., data["cut"]])
        return _exp(log_p - data["later"] * np.roll(log_p, 1, axis=-1))

    return Likelihood(
        code,
        lambda data, cutoff: link(_rate(data, "total")) + cutoff[data["cut"]],
        fitted,
        BINOMIAL,
    )


LIKELIHOODS = {
    ("binomial", "logit"): _binomial(
        "predictor", lambda d: logit(_rate(d)), lambda d, eta: 1 / (1 + _exp(-eta))
    ),
    ("binomial", "probit"): _binomial(
        "log_odds(jax.scipy.special.log_ndtr(predictor))",
        lambda d: probit(_rate(d)),
        lambda d, eta: _exp(log_ndtr(eta)),
    ),
    ("binomial", "cloglog"): _binomial(
        "-log_odds(-expected_events(predictor, data.followup, most=700))",
        lambda d: np.log(-np.log1p(-_rate(d)) / d["followup"]),
        lambda d, eta: -np.expm1(-_exp(eta) * d["followup"]),
    ),
    ("normal", "identity"): _normal("predictor", lambda d: d["mean"], lambda d, eta: eta),
    ("normal", "log"): _normal(
        "jnp.exp(predictor)",
        lambda d: np.log(np.where(d["mean"] > 0, d["mean"], d["se"])),
        lambda d, eta: _exp(eta),
    ),
    ("normal", "smd"): _normal(
        "predictor * data.unit", lambda d: d["mean"] / d["unit"], lambda d, eta: eta * d["unit"]
    ),
    ("poisson", "log"): Likelihood(
        "numpyro.sample('events', dist.Poisson(expected_events(predictor, data.exposure)), obs=data.events)",
        lambda d, _: np.log((d["events"] + 0.5) / d["exposure"]),
        lambda d, eta, _: _exp(eta) * d["exposure"],
        POISSON,
    ),
    ("ordinal", "probit"): _ordinal("jax.scipy.special.log_ndtr", probit, log_ndtr),
    ("ordinal", "logit"): _ordinal("jax.nn.log_sigmoid", logit, lambda x: -np.logaddexp(0, -x)),
}
