"""Fisher scoring on the model's own likelihood, which turns counts into normal working values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.blocks import Block
from mbdsl.plan.variables import Draws

MOST_STEPS = 200
SETTLED = 1e-7  # a step, in standard errors
FAR = 20  # from the crude value, in the predictor's units


def medians(draws: Draws) -> dict[str, Array]:
    """As one draw."""
    return {symbol: np.median(values, axis=0, keepdims=True) for symbol, values in draws.items()}


@dataclass(frozen=True, eq=False)
class Scoring:
    """Rows of arms' outcomes, in sets that each have one value of the predictor. A set is a block's `arm`.

    A set with no rows, as in a study of published contrasts, has an infinite variance.
    """

    plan: Plan
    blocks: Sequence[Block]
    variables: Draws  # one draw of the blocks' own variables, such as the gaps between cut-offs
    crude: Array  # of each set

    def total(self, block: Block, by_row: Array) -> Array:
        return np.bincount(block.arm, np.ravel(by_row), len(self.crude))

    @cached_property
    def range(self) -> tuple[Array, Array]:
        """Where values are kept. Half an event short of a limit, a risk still has a variance."""
        low, high = self.crude - FAR * self.plan.level.unit, self.crude + FAR * self.plan.level.unit
        for block in self.blocks:
            if block.limits:
                margin = 0.5 / (self.total(block, block.inputs["n"])[block.arm] + 1)
                low[block.arm] = np.maximum(low[block.arm], block.limits[0] + margin)
                high[block.arm] = np.minimum(high[block.arm], block.limits[1] - margin)
        return low, high

    def working_values(self, eta: Array) -> tuple[Array, Array]:
        """Each set's working value and its variance, if its true value is near `eta`."""
        score, information = np.zeros((2, len(eta)))
        step = 1e-5 * self.plan.level.unit
        for block in self.blocks:
            own = {symbol: self.variables[symbol] for symbol in block.symbols}
            nearby = eta[block.arm] + np.array([[-step], [0], [step]])
            below, fitted, above = block.fitted({self.plan.level.name: nearby, **own})
            slope = (above - below) / (2 * step)
            weight = slope * block.family.precision(block.inputs, fitted)
            score += self.total(block, weight * (block.family.observed(block.inputs) - fitted))
            information += self.total(block, weight * slope)
        variance = 1 / np.maximum(information, 1e-100)
        return eta + score * variance, variance

    def towards(self, eta: Array, target: Array) -> Array:
        """A step that is short enough to be safe."""
        unit = self.plan.level.unit
        return np.asarray(np.clip(eta + np.clip(target - eta, -unit, unit), *self.range))

    def own_values(self) -> Array:
        """The maximum likelihood estimate of each set."""
        eta = np.clip(self.crude, *self.range)
        for _ in range(MOST_STEPS):
            target, variance = self.working_values(eta)
            before, eta = eta, self.towards(eta, target)
            if (np.abs(eta - before) < SETTLED * np.sqrt(variance)).all():
                break
        return np.asarray(eta)
