"""What sampling leaves behind. The draws for each arm are summed as they come, to bound the memory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mbdsl.compiler.lower import Lowered
from mbdsl.data.arithmetic import Array
from mbdsl.sampling.convergence import Convergence, convergence

if TYPE_CHECKING:
    from mbdsl.sampling.chains import Block

MAX_RHAT = 1.01
MAX_DIVERGENT = 0.001
MAX_LOST = 0.08  # about 0.01 if the two attempts agree
KEPT_LEVELS = 500  # draws of one chain
BATCHES = 10  # in one stretch of one chain


class Tuning(NamedTuple):
    """Where the chains stopped, and what warm-up settled."""

    x: Array
    log_step: Array
    warp: Array
    arrays: Mapping[str, Array]

    @classmethod
    def none(cls) -> "Tuning":
        """For draws that come from disk, and are not continued."""
        return cls(np.zeros(0), np.zeros(0), np.zeros(0), {})


class Stretch(NamedTuple):
    """Successive draws of one chain."""

    reported: Array  # (draws, keys)
    deviance: Array  # (draws,)
    point_deviance: Array  # (points,), summed over the draws
    batches: Array  # (batches, 2 + points): the draws in it, and its sums of deviance and of fitted values
    levels: Array  # (the first draws, studies): each study's baseline, if those are kept
    divergences: int
    gradients: int


def record(lowered: Lowered, count: int, blocks: "Iterator[Block]") -> Stretch:
    points, evidence = len(lowered.network.points), lowered.evidence
    batches = np.zeros((min(BATCHES, count), 2 + points))
    point_deviance = np.zeros(points)
    reported, totals, divergences, gradients = [], [], 0, 0
    levels = np.zeros((0, len(lowered.network.studies)))
    gone = lowered.omitted_arms[lowered.network.point_arms]
    for i, block in enumerate(blocks):
        fitted = evidence.fitted(block.eta, lowered.gaps(block.reported))
        fitted[:, gone] = evidence.observed[gone]
        deviance = evidence.deviance(fitted)
        if lowered.keeps_levels and len(levels) < KEPT_LEVELS:
            levels = np.vstack([levels, block.eta[:, lowered.network.baseline]])
        point_deviance += deviance.sum(axis=0)
        batches[i * len(batches) // count] += np.r_[len(fitted), deviance.sum(), fitted.sum(axis=0)]
        reported.append(block.reported.copy())  # A view would keep the whole block alive.
        totals.append(deviance.sum(axis=1))
        divergences += block.divergences
        gradients += block.gradients
    draws = np.concatenate(reported)
    if lowered.predicted:
        draws = np.hstack([draws, lowered.d_of(lowered.predicted, lowered.by_name(draws))])
    return Stretch(draws, np.concatenate(totals), point_deviance, batches, levels, divergences, gradients)


@dataclass(frozen=True, eq=False)
class Posterior:
    draws: Array  # (chains, draws, keys + 1): the last is the residual deviance
    point_deviance: Array
    batches: Array
    levels: Array  # (chains, the first draws, studies)
    divergences: int
    gradients: int
    ess: int  # that was asked for
    failed: Array | None  # the draws of the attempt before this one
    tuning: Tuning

    @classmethod
    def join(
        cls,
        earlier: "Posterior | None",
        chains: list[Stretch],
        ess: int,
        failed: Array | None,
        tuning: Tuning,
    ) -> "Posterior":
        draws = np.array([np.column_stack([chain.reported, chain.deviance]) for chain in chains])
        parts: list[Posterior | Stretch] = [earlier, *chains] if earlier else [*chains]
        return cls(
            np.concatenate([earlier.draws, draws], axis=1) if earlier else draws,
            np.sum([part.point_deviance for part in parts], axis=0),
            np.concatenate([part.batches for part in parts]),
            earlier.levels if earlier else np.array([chain.levels for chain in chains]),
            sum(part.divergences for part in parts),
            sum(part.gradients for part in parts),
            ess,
            failed,
            tuning,
        )

    @property
    def retried(self) -> bool:
        return self.failed is not None

    @cached_property
    def lost(self) -> Array:
        """For each quantity, the share of the failed attempt's draws that lie beyond nearly all of these."""
        if self.failed is None:
            return np.zeros(self.draws.shape[-1])
        low, high = np.quantile(self.draws, [0.005, 0.995], axis=(0, 1))
        return np.asarray(((self.failed < low) | (self.failed > high)).mean(axis=(0, 1)))

    @property
    def size(self) -> int:
        return int(self.draws[..., 0].size)

    @cached_property
    def convergence(self) -> Convergence:
        # A fixed effect has nothing to converge to. Chains that are stuck show in the deviance.
        fixed = np.append(np.ptp(self.draws[..., :-1], axis=(0, 1)) == 0, False)
        found = convergence(self.draws)
        return Convergence(
            *(np.where(fixed, *pair) for pair in zip((1, self.size, self.size), found, strict=True))
        )

    @property
    def shortfall(self) -> Array:
        """For each quantity, about how many times the present draws it needs. 1 or less is enough."""
        rhat, bulk, tail = self.convergence
        for_ess = self.ess / np.maximum(np.minimum(bulk, tail), 1)
        return np.asarray(np.max([for_ess, (rhat - 1) / (MAX_RHAT - 1), self.lost / MAX_LOST], axis=0))

    @property
    def diverged(self) -> bool:
        return self.divergences > MAX_DIVERGENT * self.size

    @property
    def converged(self) -> bool:
        return bool(self.shortfall.max() <= 1) and not self.diverged
