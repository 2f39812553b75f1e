"""Rank-normalised split R-hat, and bulk and tail ESS (Vehtari et al. 2021, Bayesian Anal 16:667).

ArviZ has these too, and the tests hold ours to its values. Importing it takes longer than a fit.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.sampling.worker import cores

VALUES_AT_ONCE = 60_000  # so that the work stays in the cache


class Convergence(NamedTuple):
    rhat: Array
    ess_bulk: Array
    ess_tail: Array


def convergence(draws: Array) -> Convergence:
    """Of draws shaped (chains, draws, quantities). Stuck or infinite draws get the worst values."""
    step = max(1, VALUES_AT_ONCE // draws[..., 0].size)
    with ThreadPoolExecutor(cores()) as pool:
        parts = list(pool.map(_measure, (draws[..., i : i + step] for i in range(0, draws.shape[-1], step))))
    rhat, bulk, tail = np.concatenate(parts, axis=1)
    sound = np.isfinite(draws).all(axis=(0, 1)) & np.isfinite(rhat + bulk + tail)
    return Convergence(np.where(sound, rhat, np.inf), np.where(sound, bulk, 0), np.where(sound, tail, 0))


@np.errstate(all="ignore")
def _measure(draws: Array) -> Array:
    chains, length, count = draws.shape
    halves = np.moveaxis(draws[:, : length // 2 * 2], 2, 0).reshape(count, 2 * chains, -1)
    low, median, high = np.quantile(halves, [0.05, 0.5, 0.95], axis=(1, 2), keepdims=True)
    scores = _normal_scores(halves)
    rhat = np.maximum(_rhat(scores), _rhat(_normal_scores(np.abs(halves - median))))
    return np.array([rhat, _ess(scores), np.minimum(_ess(halves <= low), _ess(halves <= high))])


@lru_cache(maxsize=4)
def _scores_of_half_ranks(size: int) -> Array:
    ranks = np.arange(2 * size - 1) / 2 + 1
    return np.array(list(map(NormalDist().inv_cdf, ((ranks - 3 / 8) / (size + 1 / 4)).tolist())))


def tied_ranks(x: Array) -> tuple[Array, Array]:
    """In each row, the first and the last rank, from 0, of the values that are equal to each one."""
    size = x.shape[1]
    order = np.argsort(x, axis=1)
    ordered = np.take_along_axis(x, order, axis=1)
    rises = np.pad(ordered[:, 1:] != ordered[:, :-1], ((0, 0), (1, 1)), constant_values=True)
    first, last = np.empty((2, *x.shape), int)
    np.put_along_axis(
        first, order, np.maximum.accumulate(np.where(rises[:, :-1], np.arange(size), 0), axis=1), 1
    )
    ends = np.minimum.accumulate(np.where(rises[:, 1:], np.arange(size), size)[:, ::-1], axis=1)
    np.put_along_axis(last, order, ends[:, ::-1], 1)
    return first, last


def _normal_scores(x: Array) -> Array:
    """A rejected path repeats a draw, so ties are common. They share their mean rank."""
    first, last = tied_ranks(x.reshape(len(x), -1))
    return np.asarray(_scores_of_half_ranks(first.shape[1])[first + last].reshape(x.shape))


def _variances(x: Array) -> tuple[Array, Array]:
    """Within chains, and the estimate that also counts the spread between them."""
    within = x.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (1 - 1 / x.shape[2]) + x.mean(axis=2).var(axis=1, ddof=1)


def _rhat(x: Array) -> Array:
    within, pooled = _variances(x)
    return np.asarray(np.sqrt(pooled / within))


def _ess(x: Array) -> Array:
    """By Geyer's initial monotone sequence."""
    _, chains, length = x.shape
    padded = 1 << (2 * length - 1).bit_length()
    spectrum = np.fft.rfft(x - x.mean(axis=2, keepdims=True), padded)
    covariance = np.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), padded)[:, :length] / length
    within, pooled = _variances(x)
    correlation = 1 - (within[:, None] - covariance) / pooled[:, None]
    correlation[:, 0] = 1
    lags = (length - 1) // 2 * 2
    even = correlation[:, 0:lags:2]
    pairs = even + correlation[:, 1:lags:2]
    pairs[:, -1] = np.minimum(pairs[:, -1], 0)
    kept = np.logical_and.accumulate(pairs > 0, axis=1)
    following = even[np.arange(len(even)), kept.sum(axis=1)]
    time = 2 * (np.minimum.accumulate(pairs, axis=1) * kept).sum(axis=1) - 1 + np.maximum(following, 0)
    return np.asarray(chains * length / np.maximum(time, 1 / np.log10(chains * length)))
