"""Covariates that are known only one at a time, joined by a Gaussian copula (Phillippo et al. 2020, J R Stat
Soc A 183:1189)."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.margins import Margin

TERMS = 40  # of the series from a normal correlation to a rank correlation
MOST_STEPS = 200  # of a covariate's ranks, beyond which it is as good as continuous
CORRELATIONS = np.linspace(-0.99, 0.99, 199)


def _middle_ranks(values: Array) -> tuple[Array, Array]:
    """Of each value, as a share; and the shares at which one distinct value gives way to the next."""
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    ends = np.cumsum(counts) / len(values)
    return (ends - counts / (2 * len(values)))[place], ends[:-1]


def _hermite_series(values: Array) -> Array:
    """The standardised rank, as a step function of a normal score, in orthonormal Hermite polynomials."""
    from scipy.special import ndtri  # Slow to import.

    ends = _middle_ranks(values)[1]
    ends = np.r_[0, ends[:: 1 + len(ends) // MOST_STEPS], 1]
    ranks, cuts = (ends[1:] + ends[:-1]) / 2, ndtri(ends[1:-1])
    rises = np.diff(ranks) * np.exp(-(cuts**2) / 2) / np.sqrt(2 * np.pi * np.diff(ends) @ (ranks - 0.5) ** 2)
    before, now, series = 0 * cuts, 1 + 0 * cuts, []
    for degree in range(1, TERMS + 1):
        series.append(rises @ now / np.sqrt(degree))
        before, now = now, (cuts * now - np.sqrt(degree - 1) * before) / np.sqrt(degree)
    return np.array(series)


def latent_correlation(studies: Iterable[Array]) -> Array:
    """The correlations of normal scores that give the rank correlations seen within the `studies`, each of
    which is (patients, covariates). Ties weaken a rank correlation, most of all in a rare binary covariate,
    so each is converted by the two covariates' own margins."""
    studies = list(studies)
    ranks = np.vstack([np.column_stack([_middle_ranks(x)[0] - 0.5 for x in rows.T]) for rows in studies])
    # A study in which one of a pair never varies, such as a trial of men alone, says nothing of that pair.
    varies = np.vstack([np.broadcast_to(np.ptp(x, axis=0) > 0, x.shape) for x in studies])
    squares = (ranks**2).T @ varies
    seen = ranks.T @ ranks / np.sqrt(squares * squares.T).clip(1e-300)
    series = [_hermite_series(x[kept]) for x, kept in zip(np.vstack(studies).T, varies.T, strict=True)]
    powers, latent = CORRELATIONS[:, None] ** np.arange(1, TERMS + 1), np.eye(len(seen))
    for i, j in combinations(range(len(seen)), 2):
        implied = np.maximum.accumulate(powers @ (series[i] * series[j]))
        latent[i, j] = latent[j, i] = np.interp(seen[i, j], implied, CORRELATIONS).round(2)
    # Correlations that were converted in pairs need not be possible together.
    sizes, axes = np.linalg.eigh(latent)
    latent = axes * np.maximum(sizes, 1e-6) @ axes.T
    return np.asarray(latent / np.sqrt(np.outer(latent.diagonal(), latent.diagonal())))


@lru_cache(maxsize=8)
def normal_scores(count: int, size: int) -> Array:
    """(count, size): evenly spread independent standard normals, in mirrored pairs. They come from Halton's
    sequence, with its digits shuffled so that no two columns rise together."""
    from scipy.special import ndtri

    primes = [n for n in range(2, 400) if all(n % factor for factor in range(2, n))][:size]
    rng, shares = np.random.default_rng(0), np.zeros((size, count // 2))
    for share, prime in zip(shares, primes, strict=True):
        digits, place = np.arange(count // 2), 1.0
        while place > 1 / count:
            place /= prime
            share += rng.permutation(prime)[digits % prime] * place
            digits //= prime
        share += place / 2
    scores = ndtri(shares.T)
    scores = np.vstack([scores, -scores])
    # Their covariance is made exact, which leaves far less error than the sequence alone.
    sizes, axes = np.linalg.eigh(scores.T @ scores / count)
    return np.asarray(scores @ (axes / np.sqrt(sizes) @ axes.T))


def typical_patients(margins: Sequence[Margin], correlation: Array, count: int) -> Array:
    """(count, covariates): points of equal weight. Each covariate is shifted to have exactly its mean, so an
    average over them errs only through the curvature of the link."""
    sizes, axes = np.linalg.eigh(correlation)  # A symmetric root keeps each column nearly as even as it was.
    scores = normal_scores(count, len(margins)) @ (axes * np.sqrt(sizes) @ axes.T)
    points = np.column_stack([margin.at(z) for margin, z in zip(margins, scores.T, strict=True)])
    return np.asarray(points - points.mean(axis=0) + [margin.mean for margin in margins])


def with_covariance(few: Array, many: Array) -> Array:
    """Some points, moved as little as will give them the covariance of many more with the same means."""
    mean, sd = many.mean(axis=0), many.std(axis=0)
    sd = np.where(sd > 1e-12 * np.abs(mean), sd, 1)
    scores, wanted = (few - mean) / sd, (many - mean) / sd
    # A rare category may be missing from the few, and then nothing can give it a variance.
    (own, axes), (sizes, directions) = (np.linalg.eigh(x.T @ x / len(x)) for x in (scores, wanted))
    whitened = scores @ (axes * np.where(own > 1e-6, own, np.inf) ** -0.5) @ axes.T
    return np.asarray(mean + whitened @ (directions * np.sqrt(sizes.clip(0))) @ directions.T * sd)
