"""The Metropolis moves of many short chains that go in step, whatever density they are on."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.sampling import wide_normal
from mbdsl.sampling.ensemble.unknowns import Unknowns
from mbdsl.sampling.ensemble.warp import Warp
from mbdsl.sampling.posterior import CHAINS, WALKERS

# Most proposals are standard normal, wherever the walker is. Some are wider, and some are a step from where
# it is. Those let it into and out of the places that the warp makes too rare.
UNUSUAL, UNUSUAL_IF_SCREENED = 0.2, 0.03  # the share of each kind. The second is for the linear parameters
STEP = 1.5


@dataclass(frozen=True, kw_only=True)
class Moves:
    """What warm-up settles. None of it changes the posterior."""

    shapes: Warp
    # Without this warp the linear parameters are not moved in blocks. They are drawn from their normal
    # distribution given the shapes, and any exact density is needed only once for all the shapes' moves.
    linear: Warp | None = None
    blocks: int  # that the coordinates are moved in, besides those that move alone
    repeats: int = 1  # of those moves, for each draw

    @staticmethod
    def first(unknowns: Unknowns) -> "Moves":
        return Moves(shapes=Warp.plain(unknowns.shapes), blocks=max(math.ceil(unknowns.shapes / 4), 1))


class Movers(ABC):
    """Each row of `z` is a walker. Its first coordinates are for the free and the bending parameters, which
    together are the *shapes*. All are nearly standard normal."""

    def __init__(
        self, plan: Plan, unknowns: Unknowns, settings: Moves, size: int, rng: np.random.Generator
    ) -> None:
        self.plan, self.unknowns, self.settings, self.rng = plan, unknowns, settings, rng
        self.z = rng.standard_normal((CHAINS * WALKERS, size))

    def adopt(self, **settings: Any) -> None:
        """Warm-up calls this after any change, of `z` too."""
        self.settings = replace(self.settings, **settings)
        self.forget()

    @abstractmethod
    def forget(self) -> None:
        """Drop whatever was worked out from `z`."""

    @abstractmethod
    def weight(self, z: Array) -> Array:
        """The log density of the shapes, with all else integrated out, over the standard normal density."""

    @abstractmethod
    def sweep(self) -> float:
        """Move on to the next draw. Returns the share of the blocks' moves that were accepted."""

    @abstractmethod
    def drawn(self) -> tuple[Array, Array]:
        """Each walker's parameters, and its arms' predictors."""

    @property
    @abstractmethod
    def cost(self) -> int:
        """Of a draw, in gradients."""

    def completed_arms(self, eta: Array) -> Array:
        """Many draws of the arms' predictors, as the whole plan has them."""
        return eta

    def move_shapes(self, z: Array, weight: Array) -> tuple[Array, Array, float]:
        """The new z, its weight, and the share of the blocks' moves that were accepted."""
        shares = []
        for block in self._blocks(self.unknowns.shapes, self.settings.repeats):
            moved, log_ratio = self._proposed(z, block, UNUSUAL)
            found = self.weight(moved)
            accepted = self._accepts(found - weight + log_ratio)
            z, weight = np.where(accepted[:, None], moved, z), np.where(accepted, found, weight)
            if self._is_tuned(block, self.unknowns.shapes):
                shares.append(accepted.mean())
        return z, weight, float(np.mean(shares or 1))

    def _blocks(self, size: int, repeats: int) -> list[Array]:
        """In a random order, which makes the whole run of moves reversible."""
        alone, blocks = self.unknowns.alone, list[Array]()
        rest = np.delete(np.arange(size), alone)
        for repeat in range(repeats):
            # Tau, which comes first, mixes well but is dear to move.
            blocks += list(alone[1 if repeat and self.plan.tau else 0 :, None])
            blocks += np.array_split(self.rng.permutation(rest), self.settings.blocks)
        if len(alone) + self.settings.blocks > 1:
            # A walker that is far out in several coordinates at once may have no way back but in one jump.
            blocks.append(np.arange(size))
        return [blocks[i] for i in self.rng.permutation(len(blocks)) if len(blocks[i])]

    def _is_tuned(self, block: Array, size: int) -> bool:
        """Whether it is one of the blocks whose number warm-up chooses."""
        return block[0] not in self.unknowns.alone and (len(block) < size or self.settings.blocks == 1)

    def _proposed(self, z: Array, block: Array, unusual: float) -> tuple[Array, Array]:
        """Also the log of the Metropolis-Hastings ratio, if the target were standard normal."""
        old, moved, root = z[:, block], z.copy(), max(len(block), 1) ** 0.5
        steps, wide = self.rng.random(len(z)) < unusual, unusual / root
        new = wide_normal.draw(len(block), len(z), wide, self.rng).T
        moved[:, block] = new = np.where(steps[:, None], old + STEP / root * new, new)
        squares = np.array([(old**2).sum(axis=1), (new**2).sum(axis=1)])
        before, after = squares / 2 + np.where(steps, 0, wide_normal.log_density(squares, len(block), wide))
        return moved, before - after

    def _accepts(self, gain: Array) -> Array:
        """A gain that is not a number is refused."""
        return np.asarray(gain > -self.rng.exponential(size=gain.shape))
