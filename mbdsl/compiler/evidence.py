"""All of a network's data points under a likelihood: arm-level observations, then published contrasts."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mbdsl.compiler.likelihoods import Likelihood
from mbdsl.data.arithmetic import Array
from mbdsl.data.network import Network
from mbdsl.data.observations import Contrasts

TYPICAL_GAP = 0.6  # between ordinal cut-offs, until a pilot run knows better


class Whitened(NamedTuple):
    """Linear combinations of arms, one for each contrast, that are independent and have variance 1."""

    row: Array
    arm: Array
    weight: Array
    observed: Array

    @classmethod
    def of(cls, studies: Iterable[tuple[Array, Array, Array, Array]]) -> "Whitened":
        """From each study's arms, its estimates, their means in terms of the arms, and their covariance."""
        parts, start = [], 0
        for arms, estimates, design, covariance in studies:
            variances, axes = np.linalg.eigh(covariance)
            root = axes / np.sqrt(variances) @ axes.T  # Unlike a Cholesky factor, it favours no order.
            weights = root @ design
            row, column = np.indices(weights.shape).reshape(2, -1)
            parts.append((start + row, arms[column], weights.ravel(), root @ estimates))
            start += len(estimates)
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def apply(self, eta: Array) -> Array:
        starts = np.searchsorted(self.row, np.arange(len(self.observed)))
        return np.add.reduceat(eta[..., self.arm] * self.weight, starts, axis=-1)


def shared_variance(study: Contrasts) -> float:
    """The variance of the baseline arm's error, which all the study's contrasts share.

    Any value that leaves a positive definite remainder gives the same likelihood. This one leaves the
    contrasts as nearly independent as can be, which is what the sampler's coordinates suppose.
    """
    covariance, count = study.covariance, len(study.estimates)
    most = 1 / np.linalg.solve(covariance, np.ones(count)).sum()
    natural = (covariance.sum() - covariance.trace()) / (count * (count - 1)) if count > 1 else most / 2
    return float(np.clip(natural, 0.001 * most, 0.999 * most))


@dataclass(frozen=True)
class Evidence:
    network: Network
    likelihood: Likelihood | None  # None if every study gives contrasts

    @property
    def typical_gap(self) -> Array:
        return np.full(len(self.network.observations.cutoffs[1:]), TYPICAL_GAP)

    @cached_property
    def shared(self) -> Array:
        return np.array([shared_variance(study) for study in self.network.contrasts])

    @cached_property
    def contrast_variance(self) -> Array:
        """For each arm in a study of contrasts, its own part of their variance; 0 for the other arms."""
        variance = np.zeros(len(self.network.study))
        for study, shared in zip(self.network.contrasts, self.shared, strict=True):
            variance[study.arms] = np.r_[shared, study.covariance.diagonal() - shared]
        return variance

    @cached_property
    def given_shared(self) -> Whitened:
        """The contrasts as the program has them: given the shared error, which it puts in place of mu."""
        pairs = zip(self.network.contrasts, self.shared, strict=True)
        return Whitened.of(
            (s.arms[1:], s.estimates, np.eye(len(s.estimates)), s.covariance - v) for s, v in pairs
        )

    @cached_property
    def marginal(self) -> Whitened:
        """The contrasts as they were published, for their deviance."""
        return Whitened.of(
            (s.arms, s.estimates, np.c_[-np.ones(len(s.estimates)), np.eye(len(s.estimates))], s.covariance)
            for s in self.network.contrasts
        )

    @cached_property
    def crude(self) -> Array:
        """Each arm's own value on the link scale. A study of contrasts starts from 0."""
        points, crude = self.network.observations, np.zeros(len(self.network.study))
        if self.likelihood:
            values = self.likelihood.crude(points.values, cutoffs(self.typical_gap))
            crude += self.by_arm(values) / np.maximum(self.by_arm(np.ones(len(values))), 1)
        for study in self.network.contrasts:
            crude[study.arms[1:]] = study.estimates
        return crude

    @cached_property
    def bounded(self) -> tuple[Array, Array]:
        """Whether each arm's likelihood falls off below (it has events), and above (it has non-events)."""
        sure = (self.contrast_variance > 0) | ("events" not in self.network.observations.values)
        below, above = (self.arm_deviance(self.crude + far, self.typical_gap) > 1 for far in (-30, 30))
        return below | sure, above | sure

    def by_arm(self, values: Array) -> Array:
        """Add up values of the arm-level observations."""
        return np.bincount(self.network.observations.arm, values, len(self.network.study))

    def arm_deviance(self, eta: Array, gap: Array) -> Array:
        """Each arm's part of the deviance. It is 0 in a study of contrasts."""
        points = self.network.observations
        if self.likelihood is None:
            return np.zeros(len(eta))
        fitted = self.likelihood.fitted(points.values, eta[points.arm], cutoffs(gap))
        return self.by_arm(self.likelihood.deviance(points.values, fitted))

    def fitted(self, eta: Array, gap: Array) -> Array:
        """(draws, points), from (draws, arms) and (draws, gaps between ordinal cut-offs)."""
        points, parts = self.network.observations, []
        if self.likelihood:
            parts.append(self.likelihood.fitted(points.values, eta[:, points.arm], cutoffs(gap)))
        return np.hstack([*parts, self.marginal.apply(eta)]) if self.network.contrasts else parts[0]

    @cached_property
    def observed(self) -> Array:
        """On the scale of the fitted values."""
        own = [self.likelihood.family.observed(self.network.observations.values)] if self.likelihood else []
        return np.concatenate([*own, self.marginal.observed] if self.network.contrasts else own)

    def deviance(self, fitted: Array) -> Array:
        points, parts = self.network.observations, []
        if self.likelihood:
            parts.append(self.likelihood.deviance(points.values, fitted[:, : len(points.arm)]))
        if self.network.contrasts:
            parts.append((self.marginal.observed - fitted[:, len(points.arm) :]) ** 2)
        return np.hstack(parts)

    def spread(self) -> float:
        """The largest difference within a study, or its SE if that is larger: a unit for an identity link."""
        first, second = self.network.pairs.T
        differences = np.abs(self.crude[first] - self.crude[second])
        variance = self.contrast_variance + self.by_arm(
            self.network.observations.values.get("se", np.zeros(0)) ** 2
        )
        largest = differences == differences.max()
        return float(max(differences.max(), np.sqrt((variance[first] + variance[second])[largest].max())))


def cutoffs(gap: Array) -> Array:
    """The first is 0."""
    return np.concatenate([np.zeros((*gap.shape[:-1], 1)), np.cumsum(gap, axis=-1)], axis=-1)
