"""How one covariate is spread among some patients, as a publication or a spec states it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.ir.covariates import Covariate
from mbdsl.ir.expression import Random
from mbdsl.ir.priors import Distribution
from mbdsl.ir.problems import error

CONSTANT, BERNOULLI = "constant", "bernoulli"
LARGEST = 1e15


class Margin(NamedTuple):
    family: str
    mean: float
    sd: float = 0.0

    @classmethod
    def stated(cls, covariate: Covariate, numbers: Sequence[float]) -> "Margin":
        """`numbers` are the values of the covariate's parts."""
        node, name = covariate.value, covariate.name
        if not isinstance(node, Random):
            return cls(CONSTANT, numbers[0])
        unnamed = len(numbers) - len(node.keywords)
        named = dict(zip(node.keywords, numbers[unnamed:], strict=True))
        share = numbers[0] if node.family == BERNOULLI else named.get("mean", 0.5)
        if node.family in (BERNOULLI, "beta") and not 0 <= share <= 1:
            hint = "if that is a percentage, divide it by 100 in the spec"
            raise error(
                f"{name} has a mean of {share:g}, but {node.family} is from 0 to 1", node.origin, hint
            )
        if node.family == BERNOULLI:
            return cls(BERNOULLI, share, math.sqrt(share * (1 - share)))
        first, second = Distribution.stated(node.family, numbers[:unnamed], named, node.origin).arguments
        mean, sd = first, second
        if node.family == "gamma":
            mean, sd = first / second, math.sqrt(first) / second
        elif node.family == "beta":
            mean = first / (first + second)
            sd = math.sqrt(mean * (1 - mean) / (first + second + 1))
        elif node.family == "lognormal":
            mean = math.exp(min(first + second**2 / 2, 300))
            sd = mean * math.sqrt(math.expm1(min(second**2, 300)))
        if max(abs(mean), sd) > LARGEST:
            hint = "name the mean and the SD, as in lognormal(mean = 60, sd = 8)"
            raise error(f"this gives {name} a mean of {mean:.3g} and an SD of {sd:.3g}", node.origin, hint)
        return cls(node.family, mean, sd)

    def at(self, scores: Array) -> Array:
        """Its quantiles at some standard normal scores."""
        from scipy import special  # Slow to import, and most models have no margins.

        mean, sd = self.mean, self.sd
        if not sd or self.family == "normal":
            return np.asarray(mean + sd * scores)
        if self.family == BERNOULLI:
            return np.asarray(1.0 * (scores > -special.ndtri(mean)))
        if self.family == "lognormal":
            variance = math.log1p((sd / mean) ** 2)
            return np.asarray(mean * np.exp(math.sqrt(variance) * scores - variance / 2))
        # These inverses are slow and smooth, so they are interpolated.
        grid = np.linspace(-5, 5, 201)
        if self.family == "gamma":
            quantiles = special.gammaincinv((mean / sd) ** 2, special.ndtr(grid)) * sd**2 / mean
        else:
            size = mean * (1 - mean) / sd**2 - 1
            quantiles = special.betaincinv(mean * size, (1 - mean) * size, special.ndtr(grid))
        return np.asarray(np.interp(scores, grid, quantiles))
