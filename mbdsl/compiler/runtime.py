"""The part of every program that is the same for all models. It is copied into each, imports and all."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple  # noqa: F401  (for the generated part)

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist  # noqa: F401  (for the generated part)
from jax.scipy.linalg import cho_solve, solve_triangular
from numpyro.infer.util import log_density  # noqa: F401  (for the generated part)

Weights = tuple[Any, jax.Array, jax.Array]  # each arm's SD and weight, and each study's total weight


def log_odds(log_p: jax.Array) -> jax.Array:
    """The logit from the log of a probability, which keeps its precision in both tails."""
    log_p = jnp.minimum(log_p, -1e-130)
    return log_p - jnp.log(-jnp.expm1(log_p))


def expected_events(log_rate: jax.Array, time: jax.Array, most: float = 1e130) -> jax.Array:
    """rate * time. The limits only keep it from overflowing, far beyond where a likelihood can tell."""
    return jnp.exp(jnp.clip(log_rate + jnp.log(time), -299, np.log(most)))


class Chart:
    """A change of variables, from coordinates `z` in which the posterior is nearly N(0, I).

    Each step sets some parameters, given those before it, so the Jacobian is triangular.
    The normal approximations only choose the coordinates: the density is always that of `model`.
    """

    def __init__(self, z: Mapping[str, jax.Array], data: Any) -> None:
        self.z, self.data, self.y = z, data, data.y
        self.values: dict[str, jax.Array] = {}
        self.log_jacobian: Any = 0.0

    def set(self, name: str, value: jax.Array, log_slope: Any = 0.0) -> jax.Array:
        self.values[name] = value
        self.log_jacobian += jnp.sum(log_slope)
        return value

    def free(self, name: str, start: jax.Array, stride: jax.Array) -> jax.Array:
        """A non-linear parameter without limits."""
        return self.set(name, start + stride * self.z[name], jnp.log(stride))

    def bounded(self, name: str, start: jax.Array, low: Any, high: Any = None) -> jax.Array:
        """An SD or a non-linear parameter, as a log or a logit. z = 0 gives `start`."""
        z = self.z[name]
        above = (start - low) * jnp.exp(z)
        if high is None:
            return self.set(name, low + above, jnp.log(start - low) + z)
        whole = above + (high - start)
        log_slope = jnp.log((high - low) * (high - start) * (start - low) / whole**2) + z
        return self.set(name, low + (high - low) * above / whole, log_slope)

    def member(self, name: str, mean: Any, sd: Any, evidence: jax.Array, precision: jax.Array) -> jax.Array:
        """An exchangeable non-linear parameter: centred where the data are strong, non-centred where weak."""
        variance = sd**2 / (1 + precision * sd**2)
        value = mean + variance * precision * (evidence - mean) + jnp.sqrt(variance) * self.z[name]
        return self.set(name, value, jnp.log(variance) / 2)

    def weigh(self, arm_sd: Any) -> Weights:
        """Arm i is like an observation y[i] of (study level + mean effect), with variance v[i] + arm_sd^2."""
        weight = 1 / (self.data.v + arm_sd**2)
        return arm_sd, weight, self.by_study(weight)

    def by_study(self, values: jax.Array) -> jax.Array:
        return add_at(jnp.zeros(len(self.data.baseline)), self.data.study, values)

    def by_comparison(self, weights: Weights, times: Any = 1.0) -> jax.Array:
        """With the study levels integrated out, every two arms of a study are like one independent
        observation of their difference (Ruecker 2012, Res Synth Methods 3:312). This adds up their
        weights."""
        data, (_, weight, total), (first, second) = self.data, weights, self.data.pairs
        terms = weight[first] * weight[second] / total[data.study[first]] * times
        return add_at(jnp.zeros(data.compared_rows.shape[1]), data.comparison, terms)

    def linear(
        self,
        names: Sequence[str],
        design: jax.Array,
        classes: Mapping[str, tuple[str, jax.Array, jax.Array]],
        limits: Mapping[str, tuple[Any, ...]],
        weights: Weights,
        pilot: Weights | None = None,
    ) -> list[jax.Array]:
        """The parameters that the mean effects are linear in, by weighted least squares, all at once.

        The effect in row t is design[0, t], and one unknown adds design[k + 1, t] less that for each k.
        `column` says which, for each k and each of the two rows of each comparison.
        A large system is solved once, at the `pilot` weights; then only each unknown's spread follows tau.
        """
        data = self.data
        ends = np.cumsum([0, *(self.z[name].size for name in names)])
        place = {name: slice(start, end) for name, start, end in zip(names, ends, ends[1:], strict=False)}
        size = ends[-1]
        rows = data.compared_rows  # (2, comparisons)
        x = ((design[1:] - design[0])[:, rows] * np.array([[-1.0], [1.0]])).reshape(data.column.shape)
        weight = self.by_comparison(pilot or weights)

        precision = jnp.diag(data.linear_precision)
        for members, (mean, own, sd) in classes.items():
            deviations = np.eye(size)[place[members]] - jax.nn.one_hot(place[mean].start + own, size)
            precision += deviations.T @ deviations / sd**2
        cells = data.column[:, None] * size + data.column
        precision = add_at(precision.ravel(), cells, (weight * x)[:, None] * x).reshape(size, size)
        observed = self.by_comparison(pilot or weights, self.y[data.pairs[1]] - self.y[data.pairs[0]])
        residual = observed - weight * (design[0][rows[1]] - design[0][rows[0]])
        score = add_at(data.linear_precision * data.linear_mean, data.column, x * residual)

        root = jax.lax.linalg.cholesky(precision, symmetrize_input=False)
        z = jnp.concatenate([self.z[name].ravel() for name in names])
        if pilot is None:
            stretch = jnp.ones(size)
            value = solve_triangular(root, solve_triangular(root, score, lower=True) + z, lower=True, trans=1)
        else:
            now = add_at(data.linear_precision, data.column, self.by_comparison(weights) * x**2)
            stretch = jnp.sqrt(jnp.diagonal(precision) / now)
            value = cho_solve((root, True), score) + stretch * solve_triangular(root, z, lower=True, trans=1)
        scale = stretch / jnp.diagonal(root)
        self.log_jacobian += jnp.log(scale).sum()

        def confined(raw: jax.Array) -> list[tuple[jax.Array, Any]]:
            return [confine(raw[place[name]], scale[place[name]], *limits.get(name, ())) for name in names]

        if limits:
            # Each unknown is conditional on those after it, so it follows when a limit moves one of them.
            moved = jnp.concatenate([kept for kept, _ in confined(value)]) - value
            pull = (moved / stretch) @ jnp.tril(root, -1)
            value -= stretch * solve_triangular(root, pull, lower=True, trans=1)
        pairs = zip(names, confined(value), strict=True)
        return [self.set(name, kept.reshape(self.z[name].shape), slope) for name, (kept, slope) in pairs]

    def studies(self, effect: jax.Array, weights: Weights, *limits: Any) -> None:
        """Each study's level given the mean effects of its arms, then each arm's random effect given both."""
        data, (arm_sd, weight, total) = self.data, weights
        residual = self.y - effect
        z = jnp.concatenate([self.z[name] for name in ("mu", "shared_error") if name in self.z])
        level = self.by_study(weight * residual) / total + z / jnp.sqrt(total)
        log_slope = -jnp.log(total) / 2
        has_cliffs = "cliff_side" in data._fields
        if "u" in self.z:
            shrunk, kept = arm_sd * weight * (residual - level[data.study]), data.v * weight
            shrunk *= data.cliff_side[data.study] == 0 if has_cliffs else 1
            effect += arm_sd * self.set("u", shrunk + jnp.sqrt(kept) * self.z["u"], jnp.log(kept) / 2)
        if has_cliffs:
            level, log_slope = jnp.where(
                data.cliff_side == 0, jnp.stack([level, log_slope]), self.cliff(z, effect)
            )
        self.log_jacobian += log_slope.sum()
        level += effect[data.baseline]
        count = len(self.z.get("mu", ()))
        if count:
            self.set("mu", *confine(level[:count], 1 / jnp.sqrt(total[:count]), *limits))
        if count < len(level):
            self.set("shared_error", level[count:])

    def cliff(self, z: jax.Array, effect: jax.Array) -> jax.Array:
        """The level of a study with no events, and its log slope. Its posterior is half of a wide prior, cut
        off where the first of its arms would have had one. So z slows down as it nears that edge."""
        data = self.data
        height = data.cliff_side[data.study] * (effect - data.cliff_edge)
        edge = -jnp.log(self.by_study(jnp.exp(jnp.clip(height, -600, 600))))
        # This softplus is close to the half-normal quantile at Phi(-z).
        depth = 0.465 * data.cliff_depth
        level = edge + z - 1 - depth * jax.nn.softplus(1.1 - 2 * z)
        return jnp.stack([data.cliff_side * level, jnp.log1p(2 * depth * jax.nn.sigmoid(1.1 - 2 * z))])


def add_at(totals: jax.Array, index: jax.Array, terms: jax.Array) -> jax.Array:
    return totals.at[index].add(terms, mode="promise_in_bounds")


def confine(x: jax.Array, scale: jax.Array, low: Any = None, high: Any = None) -> tuple[jax.Array, Any]:
    """Bend the real line into a prior's limits, leaving it alone far from them. Also gives the log slope."""
    if low is None:
        return x, 0.0
    value = low + scale * jax.nn.softplus((x - low) / scale)
    log_slope = jax.nn.log_sigmoid((x - low) / scale)
    if high is None:
        return value, log_slope
    log_slope += jax.nn.log_sigmoid((high - x) / scale) + jnp.log(-jnp.expm1((low - high) / scale))
    return value - scale * jax.nn.softplus((x - high) / scale), log_slope


def main(potential: Callable[..., Any], data_type: Any) -> None:
    """Fit with NumPyro's own NUTS: python PROGRAM.py [ARRAYS.json]"""
    numpyro.enable_x64()
    path = Path(sys.argv[1]) if sys.argv[1:] else Path(sys.argv[0]).with_suffix(".json")
    saved = json.loads(path.read_text(encoding="utf-8"))
    data = data_type(**{name: jnp.asarray(values) for name, values in saved["arrays"].items()})
    kernel = numpyro.infer.NUTS(potential_fn=lambda z: potential(z, data)[0], target_accept_prob=0.9)
    mcmc = numpyro.infer.MCMC(kernel, num_warmup=500, num_samples=1000, progress_bar=False)
    record = jax.jit(lambda draws: jax.lax.map(lambda z: potential(z, data)[1], draws))
    rng, chains, divergences = np.random.default_rng(1), [], 0
    for chain in range(4):
        start = {name: rng.uniform(-1, 1, shape) for name, shape in saved["shapes"].items()}
        mcmc.run(jax.random.key(chain), init_params=start)
        chains.append(record(mcmc.get_samples()))
        divergences += mcmc.get_extra_fields()["diverging"].sum()
    print("median", "2.5%", "97.5%", "ESS", "R-hat", "parameter", sep="\t")
    for name, keys in saved["labels"].items():
        draws = np.reshape([chain[name] for chain in chains], (4, 1000, -1))
        ess, rhat = (
            numpyro.diagnostics.effective_sample_size(draws),
            numpyro.diagnostics.split_gelman_rubin(draws),
        )
        for key, *row in zip(
            keys, *np.quantile(draws, [0.5, 0.025, 0.975], axis=(0, 1)), ess, rhat, strict=True
        ):
            print(*(f"{value:.4g}" for value in row), key, sep="\t")
    print("divergences:", divergences)
