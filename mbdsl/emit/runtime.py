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
from jax.scipy import special  # noqa: F401  (for the generated part)
from jax.scipy.linalg import cho_solve, solve_triangular
from numpyro.infer.util import log_density  # noqa: F401  (for the generated part)

Weights = tuple[Any, jax.Array, jax.Array]  # each arm's SD and weight, and each study's total weight


def log_odds(log_p: jax.Array) -> jax.Array:
    """The logit from the log of a probability, which keeps its precision in both tails."""
    log_p = jnp.minimum(log_p, -1e-130)
    return log_p - jnp.log(-jnp.expm1(log_p))


def expected_events(log_rate: jax.Array, time: jax.Array, most: float) -> jax.Array:
    """rate * time. The limits only keep it from overflowing, far beyond where a likelihood can tell."""
    return jnp.exp(jnp.clip(log_rate + jnp.log(time), -299, np.log(most)))


def sum_by(values: jax.Array, group: jax.Array, size: int) -> jax.Array:
    """The total of the values in each of `size` groups."""
    return add_at(jnp.zeros(size), group, values)


def common_arm(x: jax.Array, group: jax.Array, members: jax.Array) -> jax.Array:
    """What correlation 1/2 within each group adds to the log density of standard normals `x`.

    That is the correlation of contrasts against a common arm. `members` is the size of each group.
    """
    totals = sum_by(x, group, len(members))
    constant = (members * np.log(2) - jnp.log(members + 1)) / 2
    return jnp.sum(totals**2 / (members + 1) + constant) - jnp.sum(x**2) / 2


class Chart:
    """A change of variables, from coordinates `z` in which the posterior is nearly N(0, I).

    Each step sets some parameters, given those before it, so the Jacobian is triangular. The steps suppose
    that arm i is like one normal observation y[i], with variance v[i], of its study's level plus its own
    effect. That only chooses the coordinates: the density is always that of `model`.
    """

    signs = np.array([[-1.0], [1.0]])  # of two arms in their comparison

    def __init__(self, z: Mapping[str, jax.Array], data: Any, sampler: Any) -> None:
        self.z, self.data, self.sampler = z, data, sampler
        self.y: Any = getattr(sampler, "y", None)
        self.v: Any = getattr(sampler, "v", None)
        self.values: dict[str, jax.Array] = {}
        self.log_jacobian: Any = 0.0

    def uses(self, name: str) -> bool:
        return name in self.sampler._fields

    def set(self, name: str, value: jax.Array, log_slope: Any = 0.0) -> jax.Array:
        self.values[name] = value
        self.log_jacobian += jnp.sum(log_slope)
        return value

    def free(self, name: str, start: jax.Array, stride: jax.Array) -> jax.Array:
        """A parameter without limits."""
        return self.set(name, start + stride * self.z[name], jnp.log(stride))

    def bounded(self, name: str, start: jax.Array, low: Any, high: Any = None) -> jax.Array:
        """A parameter with limits, as a log or a logit. z = 0 gives `start`."""
        z = self.z[name]
        above = (start - low) * jnp.exp(z)
        if high is None:
            return self.set(name, low + above, jnp.log(start - low) + z)
        whole = above + (high - start)
        log_slope = jnp.log((high - low) * (high - start) * (start - low) / whole**2) + z
        return self.set(name, low + (high - low) * above / whole, log_slope)

    def member(
        self, name: str, mean: Any, sd: Any, evidence: jax.Array, precision: jax.Array, positive: bool
    ) -> jax.Array:
        """An exchangeable parameter: centred where the data are strong, and non-centred where they are
        weak."""
        variance = sd**2 / (1 + precision * sd**2)
        value = mean + variance * precision * (evidence - mean) + jnp.sqrt(variance) * self.z[name]
        if positive:
            return self.set(name, jnp.exp(value), jnp.log(variance) / 2 + value)
        return self.set(name, value, jnp.log(variance) / 2)

    def risks(self, mean: Any, sd: Any, *limits: Any) -> jax.Array:
        """For a regression on baseline risk: each study's value under the reference, from that arm and the
        prior alone. Once those are known, the model is linear in its effects and slopes again."""
        sampler, z, first = self.sampler, self.z["mu"], self.sampler.first_arm[self.sampler.with_mu]
        y, v = self.y[first], self.v[first]
        spread = 1 / jnp.sqrt(1 / v + 1 / sd**2)
        value, slope = (y / v + mean / sd**2) * spread**2 + spread * z, spread
        # An arm with no events leaves a vague prior a tail that is very long on one side.
        tail = jnp.exp(-jnp.clip(z, -20, 20))
        value = jnp.where(sampler.risk_side == 0, value, y + sampler.risk_side * (z + 1 - tail) / 2)
        slope = jnp.where(sampler.risk_side == 0, slope, (1 + tail * (jnp.abs(z) < 20)) / 2)
        value, bend = confine(value, slope, *limits)
        known = sampler.level_is_set[sampler.with_mu] > 0
        self.log_jacobian += jnp.where(known, jnp.log(slope) + bend, 0).sum()
        self.risk = value
        self.y = self.y.at[first].set(jnp.where(known, value, y))
        self.v = self.v.at[first].set(jnp.where(known, sampler.no_variance, v))
        centred = jnp.where(known, value - self.data.risk_centre, 0)
        return sum_by(centred, sampler.with_mu, len(sampler.first_arm))

    def weigh(self, arm_sd: Any) -> Weights:
        """With its random effect, an arm has variance v + arm_sd^2."""
        weight = 1 / (self.v + arm_sd**2)
        return arm_sd, weight, self.by_study(weight)

    def by_study(self, values: jax.Array) -> jax.Array:
        return sum_by(values, self.data.study, len(self.sampler.first_arm))

    def pair_weights(self, weights: Weights) -> jax.Array:
        """With the study levels integrated out, every two arms of a study are like one independent
        observation of their difference, with this weight (Ruecker 2012, Res Synth Methods 3:312)."""
        (_, weight, total), (first, second) = weights, self.sampler.pairs
        return weight[first] * weight[second] / total[self.data.study[first]]

    def by_comparison(self, weights: Weights, times: Any = 1.0) -> jax.Array:
        count = self.sampler.compared_rows.shape[1]
        return sum_by(self.pair_weights(weights) * times, self.sampler.comparison, count)

    def linear(
        self,
        names: Sequence[str],
        design: jax.Array,
        classes: Mapping[str, tuple[str, jax.Array, jax.Array]],
        scales: Mapping[str, tuple[jax.Array]],
        limits: Mapping[str, tuple[Any, ...]],
        weights: Weights,
        pilot: Weights | None = None,
    ) -> list[jax.Array]:
        """The parameters that the mean effects are linear in, by weighted least squares, all at once.

        The effect in row t is design[0, t], and one unknown adds design[k + 1, t] less that for each k.
        `column` says which, for each k and each of the two rows of each comparison. Priors may come from
        `classes`, or have `scales` that are parameters. A large system is solved once, at the `pilot`
        weights; then only each unknown's spread follows tau.
        """
        sampler = self.sampler
        ends = np.cumsum([0, *(self.z[name].size for name in names)])
        place = {name: slice(start, end) for name, start, end in zip(names, ends, ends[1:], strict=False)}
        size = ends[-1]
        rows = sampler.compared_rows  # (2, comparisons)
        x = ((design[1:] - design[0])[:, rows] * self.signs).reshape(sampler.column.shape)
        weight = self.by_comparison(pilot or weights)

        prior_mean, prior_precision = sampler.linear_mean, sampler.linear_precision
        for name, (scale,) in scales.items():
            prior_mean = prior_mean.at[place[name]].multiply(scale)
            prior_precision = prior_precision.at[place[name]].divide(scale**2)
        precision = jnp.diag(prior_precision)
        if self.uses("linear_group"):
            precision -= (sampler.linear_group[:, None] == sampler.linear_group) * sampler.linear_coupling
        prior_diagonal = jnp.diagonal(precision)
        for members, (mean, own, sd) in classes.items():
            deviations = np.eye(size)[place[members]] - jax.nn.one_hot(place[mean].start + own, size)
            precision += deviations.T @ deviations / sd**2
        cells = sampler.column[:, None] * size + sampler.column
        precision = add_at(precision.ravel(), cells, (weight * x)[:, None] * x).reshape(size, size)
        observed = self.by_comparison(pilot or weights, self.difference(self.y, sampler.pairs))
        residual = observed - weight * self.difference(design[0], rows)
        score = add_at(prior_precision * prior_mean, sampler.column, x * residual)

        root = jax.lax.linalg.cholesky(precision, symmetrize_input=False)
        z = jnp.concatenate([self.z[name].ravel() for name in names])
        if pilot is None:
            stretch = jnp.ones(size)
            value = solve_triangular(root, solve_triangular(root, score, lower=True) + z, lower=True, trans=1)
        else:
            now = add_at(prior_diagonal, sampler.column, self.by_comparison(weights) * x**2)
            stretch = jnp.sqrt(jnp.diagonal(precision) / now)
            value = cho_solve((root, True), score) + stretch * solve_triangular(root, z, lower=True, trans=1)
        spread = stretch / jnp.diagonal(root)
        self.log_jacobian += jnp.log(spread).sum()

        def confined(raw: jax.Array) -> list[tuple[jax.Array, Any]]:
            return [confine(raw[place[name]], spread[place[name]], *limits.get(name, ())) for name in names]

        if limits:
            # Each unknown is conditional on those after it, so it follows when a limit moves one of them.
            moved = jnp.concatenate([kept for kept, _ in confined(value)]) - value
            pull = (moved / stretch) @ jnp.tril(root, -1)
            value -= stretch * solve_triangular(root, pull, lower=True, trans=1)
        pairs = zip(names, confined(value), strict=True)
        return [self.set(name, kept.reshape(self.z[name].shape), slope) for name, (kept, slope) in pairs]

    def difference(self, values: jax.Array, pairs: jax.Array) -> jax.Array:
        return values[pairs[1]] - values[pairs[0]]

    def studies(self, effect: jax.Array, weights: Weights, *limits: Any) -> jax.Array | None:
        """Each study's level given the mean effects of its arms, then each arm's random effect given both.
        Returns the baselines, if there are any."""
        study, sampler, (arm_sd, weight, total) = self.data.study, self.sampler, weights
        residual, kept = self.y - effect, self.v * weight
        z = self.z.get("mu", jnp.zeros(len(total)))
        if self.uses("with_mu"):
            z = sum_by(z, sampler.with_mu, len(total))
        log_slope, log_stretch = -jnp.log(total) / 2, jnp.zeros(())
        if self.uses("level_is_set") and "u" in self.z:
            # Here the level is no coordinate, so the random effects take up its uncertainty between them.
            lean = arm_sd * jnp.sqrt(weight / self.v / total[study])
            stretch = jnp.sqrt(1 + self.by_study(lean**2))
            z = jnp.where(sampler.level_is_set > 0, -self.by_study(lean * self.z["u"]) / (1 + stretch), z)
            log_stretch = jnp.log(stretch)
        level = self.by_study(weight * residual) / total + z / jnp.sqrt(total)
        if "u" in self.z:
            shrunk = arm_sd * weight * (residual - level[study])
            if self.uses("cliff_side"):
                shrunk *= sampler.cliff_side[study] == 0
            effect += arm_sd * self.set("u", shrunk + jnp.sqrt(kept) * self.z["u"], jnp.log(kept) / 2)
        if self.uses("cliff_side"):
            level, log_slope = jnp.where(
                sampler.cliff_side == 0, jnp.stack([level, log_slope]), self.cliff(z, effect)
            )
        if self.uses("level_is_set"):
            log_slope = jnp.where(sampler.level_is_set > 0, log_stretch, log_slope)
        self.log_jacobian += log_slope.sum()
        if "mu" not in self.z:
            return None

        anchor = self.by_study(sampler.anchor * effect) if self.uses("anchor") else effect[sampler.first_arm]
        own = sampler.with_mu if self.uses("with_mu") else slice(None)
        if self.uses("low"):
            # Every arm's predictor must stay within its limits, whatever it adds to the baseline.
            low = jnp.full(len(total), -np.inf).at[study].max(sampler.low - effect) + anchor
            high = jnp.full(len(total), np.inf).at[study].min(sampler.high - effect) + anchor
            ends: list[Any] = [*limits, *[-np.inf, np.inf][len(limits) :]]
            limits = jnp.maximum(low[own], ends[0]), jnp.minimum(high[own], ends[1])
        mu, bend = confine((level + anchor)[own], 1 / jnp.sqrt(total[own]), *limits)
        if self.uses("risk_side"):
            known = sampler.level_is_set[own] > 0
            mu, bend = jnp.where(known, self.risk, mu), jnp.where(known, 0, bend)
        return self.set("mu", mu, bend)

    def cliff(self, z: jax.Array, effect: jax.Array) -> jax.Array:
        """The level of a study with no events, and its log slope. Its posterior is half of a wide prior, cut
        off where the first of its arms would have had one. So z slows down as it nears that edge."""
        sampler = self.sampler
        height = sampler.cliff_side[self.data.study] * (effect - sampler.cliff_edge)
        edge = -jnp.log(self.by_study(jnp.exp(jnp.clip(height, -600, 600))))
        # This softplus is close to the half-normal quantile at Phi(-z).
        depth = 0.465 * sampler.cliff_depth
        level = edge + z - 1 - depth * jax.nn.softplus(1.1 - 2 * z)
        return jnp.stack([sampler.cliff_side * level, jnp.log1p(2 * depth * jax.nn.sigmoid(1.1 - 2 * z))])


class AbsoluteChart(Chart):
    """For a model of the arms' own values. Its studies have no levels, and each arm stands alone."""

    signs = np.array([[0.0], [1.0]])

    def pair_weights(self, weights: Weights) -> jax.Array:
        return weights[1]

    def difference(self, values: jax.Array, pairs: jax.Array) -> jax.Array:
        return values[pairs[1]]

    def studies(self, effect: jax.Array, weights: Weights, *limits: Any) -> None:
        arm_sd, weight, _ = weights
        spread = jnp.sqrt(self.v * weight)
        u = arm_sd * weight * (self.y - effect) + spread * self.z["u"]
        if self.uses("low"):
            limits = (self.sampler.low - effect) / arm_sd, (self.sampler.high - effect) / arm_sd
        u, bend = confine(u, spread, *limits)
        self.set("u", u, jnp.log(spread) + bend)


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


def main(potential: Callable[..., Any], data_type: Any, sampler_type: Any) -> None:
    """Fit with NumPyro's own NUTS: python PROGRAM.py [ARRAYS.json]"""
    numpyro.enable_x64()
    path = Path(sys.argv[1]) if sys.argv[1:] else Path(sys.argv[0]).with_suffix(".json")
    saved = json.loads(path.read_text(encoding="utf-8"))
    data = data_type(**{name: jnp.asarray(values) for name, values in saved["data"].items()})
    sampler = sampler_type(**{name: jnp.asarray(values) for name, values in saved["sampler"].items()})
    kernel = numpyro.infer.NUTS(potential_fn=lambda z: potential(z, data, sampler)[0], target_accept_prob=0.9)
    mcmc = numpyro.infer.MCMC(kernel, num_warmup=500, num_samples=1000, progress_bar=False)
    record = jax.jit(lambda draws: jax.lax.map(lambda z: potential(z, data, sampler)[1], draws))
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
