"""Proposals that are mostly standard normal. The rest come from a t, whose tails outlast the posterior's."""

import math

import numpy as np

from mbdsl.data.arithmetic import Array

DF = 3


def draw(size: int, count: int, share: float, rng: np.random.Generator) -> Array:
    """(size, count), with that `share` of the columns from the t."""
    z = rng.standard_normal((size, count))
    return z / np.where(rng.random(count) < share, np.sqrt(rng.chisquare(DF, count) / DF), 1)


def log_density(squares: Array, size: int, share: float) -> Array:
    """From each draw's sum of squares. It leaves out the normal density's constant."""
    half = (DF + size) / 2
    constant = math.lgamma(half) - math.lgamma(DF / 2) - size / 2 * math.log(DF / 2)
    wide = math.log(share) + constant - half * np.log1p(squares / DF)
    return np.logaddexp(math.log1p(-share) - squares / 2, wide)
