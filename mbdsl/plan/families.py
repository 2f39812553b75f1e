"""How observations vary around what the model expects of them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan.priors import log_gamma

Inputs: TypeAlias = Mapping[str, Array]  # each has a value for each row of a block
Drawing: TypeAlias = Callable[[Inputs, Array, np.random.Generator], Inputs]


@dataclass(frozen=True)
class Family:
    """A block's last equation gives its `parameter`. A fitted value is a probability, a mean or a count."""

    response: str  # the input that was observed
    parameter: str
    # The NumPyro distribution, in terms of the parameter and the inputs. Without one, the parameter is the
    # log likelihood.
    printed: str
    fitted: Callable[[Array], Array]  # from the parameter
    observed: Callable[[Inputs], Array]  # the fitted value of the saturated model
    deviance: Callable[[Inputs, Array], Array]  # of the fitted values, against that model
    precision: Callable[[Inputs, Array], Array]  # one over the variance of `observed`, at the fitted values
    saturated: Callable[[Inputs], Array]  # the log likelihood of that model
    shown: Callable[[Inputs], Array]  # the outcome as people quote it: a share, a mean or a rate
    quoted: str  # a row's data in a table of studies, with the inputs in braces
    replicate: Drawing  # a new response for each row, given all else that was observed
    simulate: Drawing  # wholly new data on the same design
    blank: Mapping[str, float]  # inputs with which a row says nothing
    scaling: Mapping[str, float]  # the power of the number of patients that inputs, or the parameter, go with
    variance: Callable[[Inputs], Array] | None = None  # of each row, if it is known
    size: str | None = None  # the input that is 0 in a row that holds nobody


def _log_ratio(count: Array, expected: Array) -> Array:
    """count * log(count / expected), which is 0 for a count of 0."""
    return np.asarray(count * np.log(np.where(count > 0, count, 1) / np.maximum(expected, 1e-290)))


def _log_poisson(count: Array) -> Array:
    """The log probability of a count that equals its expectation."""
    return np.asarray(_log_ratio(count, np.ones(1)) - count - log_gamma(count + 1))


def _binomial_deviance(rows: Inputs, p: Array) -> Array:
    events, n = rows["events"], rows["n"]
    return np.asarray(2 * (_log_ratio(events, n * p) + _log_ratio(n - events, n * (1 - p))))


def _share(rows: Inputs) -> Array:
    return np.asarray(rows["events"] / np.where(rows["n"] > 0, rows["n"], 1))


def _draw_binomial(rows: Inputs, p: Array, rng: np.random.Generator) -> Inputs:
    return {"events": rng.binomial(rows["n"].astype(int), p).astype(float)}


def _draw_chain(rows: Inputs, p: Array, rng: np.random.Generator) -> Inputs:
    """The patients who reach one cut-off are those who can reach the next, so each is drawn in its turn."""
    n, events = rows["total"].copy(), np.zeros(len(p))
    now = np.flatnonzero(rows["later"] == 0)
    follows = np.append(rows["later"], 0) > 0
    while len(now):
        events[now] = rng.binomial(n[now].astype(int), p[now])
        now = now[follows[now + 1]] + 1
        n[now] = events[now - 1]
    return {"events": events, "n": n}


def _draw_normal(rows: Inputs, mean: Array, rng: np.random.Generator) -> Inputs:
    return {"mean": rng.normal(mean, rows["se"])}


def _draw_poisson(rows: Inputs, expected: Array, rng: np.random.Generator) -> Inputs:
    return {"events": rng.poisson(np.minimum(expected, 1e15)).astype(float)}


def _no_new_patients(rows: Inputs, fitted: Array, rng: np.random.Generator) -> Inputs:
    raise AssertionError("Patients are drawn from their hazard, and not from an arm's log likelihood.")


def _binomial(simulate: Drawing, quoted: str) -> Family:
    return Family(
        response="events",
        parameter="logit_p",
        printed="dist.Binomial(n, logits=logit_p)",
        fitted=lambda logit_p: 1 / (1 + np.exp(np.minimum(-logit_p, 700))),
        observed=_share,
        deviance=_binomial_deviance,
        precision=lambda rows, p: rows["n"] / np.maximum(p * (1 - p), 1e-100),
        saturated=lambda rows: (
            _log_poisson(rows["events"]) + _log_poisson(rows["n"] - rows["events"]) - _log_poisson(rows["n"])
        ),
        shown=_share,
        quoted=quoted,
        replicate=_draw_binomial,
        simulate=simulate,
        blank={"events": 0, "n": 0},
        scaling={"events": 1, "n": 1, "total": 1},
        size="n",
    )


FAMILIES = {
    "binomial": _binomial(_draw_binomial, "{events:.0f}/{n:.0f}"),
    # Ordered categories are multinomial, which is the same as a chain of binomials.
    "binomial_chain": _binomial(_draw_chain, "{events:.0f}/{total:.0f}"),
    "normal": Family(
        response="mean",
        parameter="theta",
        printed="dist.Normal(theta, se)",
        fitted=np.asarray,
        observed=lambda rows: rows["mean"],
        deviance=lambda rows, mean: ((rows["mean"] - mean) / rows["se"]) ** 2,
        precision=lambda rows, _: rows["se"] ** -2.0,
        saturated=lambda rows: -np.log(rows["se"] * math.sqrt(2 * math.pi)),
        shown=lambda rows: rows["mean"],
        quoted="{mean:.6g} (SE {se:.3g})",
        replicate=_draw_normal,
        simulate=_draw_normal,
        blank={"se": 1e300},
        scaling={"se": -0.5},
        variance=lambda rows: np.minimum(rows["se"], 1e150) ** 2,
    ),
    "poisson": Family(
        response="events",
        parameter="expected",
        printed="dist.Poisson(expected)",
        fitted=np.asarray,
        observed=lambda rows: rows["events"],
        deviance=lambda rows, expected: (
            2 * (_log_ratio(rows["events"], expected) + expected - rows["events"])
        ),
        precision=lambda _, expected: 1 / np.maximum(expected, 1e-100),
        saturated=lambda rows: _log_poisson(rows["events"]),
        shown=lambda rows: rows["events"] / rows["exposure"],
        quoted="{events:.0f} in an exposure of {exposure:.8g}",
        replicate=_draw_poisson,
        simulate=_draw_poisson,
        blank={"events": 0, "exposure": 0},
        scaling={"events": 1, "exposure": 1, "expected": 1},
    ),
    # A row is an arm, and its fitted value is its log likelihood. The deviance is -2 times that.
    "survival": Family(
        response="events",
        parameter="log_likelihood",
        printed="",
        fitted=lambda log_likelihood: np.fmax(log_likelihood, -1e100),
        observed=lambda rows: 0 * rows["n"],
        deviance=lambda _, log_likelihood: -2 * log_likelihood,
        precision=lambda rows, _: np.nan * rows["n"],
        saturated=lambda rows: 0 * rows["n"],
        shown=_share,
        quoted="{events:.0f} events in {n:.0f} patients",
        replicate=_no_new_patients,
        simulate=_no_new_patients,
        blank={"share": 0},
        scaling={"share": 1},
    ),
}
FAMILIES["patients"] = replace(
    FAMILIES["survival"], response="n", shown=lambda rows: rows["crude"], quoted=""
)
