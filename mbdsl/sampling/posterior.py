"""What sampling leaves behind. The draws for each arm are summed as they come, to bound the memory."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.evidence import coefficient_values, deviance, fitted_values
from mbdsl.plan.prediction import with_derived
from mbdsl.sampling.convergence import Convergence, convergence

# The same on every machine, so that the number of cores cannot change a result.
CHAINS = 4
BATCH = 50  # draws
HAMILTONIAN, INDEPENDENCE = "Hamiltonian Monte Carlo", "independence Metropolis sampling"
ENSEMBLE = "blocked Metropolis sampling"
WALKERS = 25  # in each chain of the ensemble sampler, which holds their draws one walker after another
MAX_RHAT = 1.01
MAX_DIVERGENT = 0.001
MAX_LOST = 0.08  # about 0.01 if the two attempts agree
KEPT_ARMS = 500  # draws of one chain
SUMS = 10  # in one stretch of one chain


class Batch(NamedTuple):
    """Some successive draws of one chain."""

    x: Array  # (draws, coordinates)
    parameters: Array  # (draws, elements of the reported variables)
    eta: Array  # (draws, predictors * arms)
    divergences: int
    gradients: int
    fitted: Array | None = None  # (draws, rows), if the sampler had to work them out anyway


class Tuning(NamedTuple):
    """Where the chains stopped, and what warm-up settled."""

    x: Array
    log_step: Array
    warp: Array
    arrays: Mapping[str, Array]


class Stretch(NamedTuple):
    """Successive draws of one chain. The fields are those of a `Posterior`."""

    draws: Array
    row_deviance: Array
    sums: Array
    arms: Array
    divergences: int
    gradients: int


def record(plan: Plan, batches: Iterator[Batch]) -> Stretch:
    sums, row_deviance = [], np.zeros(len(plan.row_arms))
    parameters, baseline_arms, totals, divergences, gradients = [], [], [], 0, 0
    arms = np.zeros((0, len(plan.predictors) * len(plan.trials.study)))
    names = [predictor.named("eta") for predictor in plan.predictors]
    for batch in batches:
        etas = dict(zip(names, np.split(batch.eta, len(names), axis=1), strict=True))
        variables = plan.by_symbol(batch.parameters)
        fitted = np.hstack(fitted_values(plan, variables | etas)) if batch.fitted is None else batch.fitted
        deviances = deviance(plan, fitted, variables)
        if plan.keeps_arms and len(arms) < KEPT_ARMS:
            arms = np.vstack([arms, batch.eta])
        row_deviance += deviances.sum(axis=0)
        summed = np.hstack([fitted, *coefficient_values(plan, variables | etas)])
        sums.append(np.r_[len(fitted), deviances.sum(), summed.sum(axis=0)])
        parameters.append(batch.parameters.copy())  # A view would keep the whole batch alive.
        baseline_arms.append(batch.eta[:, plan.baseline_columns])
        totals.append(deviances.sum(axis=1))
        divergences += batch.divergences
        gradients += batch.gradients
    reported = with_derived(plan, np.concatenate(parameters), np.concatenate(baseline_arms))
    draws = np.column_stack([reported, np.concatenate(totals)])
    runs = np.array([run.sum(axis=0) for run in np.array_split(sums, min(SUMS, len(sums)))])
    return Stretch(draws, row_deviance, runs, np.hstack([draws[: len(arms)], arms]), divergences, gradients)


def continued(parts: Sequence[Array], walkers: int) -> Array:
    """Successive draws, each (..., draws, columns), with every walker's draws kept together. Otherwise their
    autocorrelation would be missed."""
    *chains, _, columns = parts[0].shape
    whole = np.concatenate([part.reshape(*chains, walkers, -1, columns) for part in parts], axis=-2)
    return whole.reshape(*chains, -1, columns)


@dataclass(frozen=True, eq=False)
class Posterior:
    draws: Array  # (chains, draws, the plan's keys + 1): the last is the residual deviance
    row_deviance: Array  # (rows,), summed over the draws
    sums: Array  # (runs of draws, 2 + rows): how many draws, and their sums of deviance and of fitted values
    divergences: int
    gradients: int  # or, without those, proposals
    method: str
    ess: int  # that was asked for
    convergence: Convergence
    retried: bool
    lost: Array  # for each column, the share of a failed first attempt's draws beyond nearly all of these
    # The rest serve only the run that drew them, and are not saved.
    arms: Array | None = None  # (chains, some draws, the columns of `draws` and then each arm's predictor)
    tuning: Tuning | None = None
    failed: Array | None = None  # the draws of the first attempt

    @classmethod
    def join(
        cls,
        plan: Plan,
        earlier: "Posterior | None",
        chains: list[Stretch],
        method: str,
        ess: int,
        failed: Array | None,
        tuning: Tuning | None,
    ) -> "Posterior":
        draws = np.array([chain.draws for chain in chains])
        parts: list[Posterior | Stretch] = [*chains]
        if earlier:
            draws = continued([earlier.draws, draws], WALKERS if method == ENSEMBLE else 1)
            parts = [earlier, *parts]
        return cls(
            draws,
            np.sum([part.row_deviance for part in parts], axis=0),
            np.concatenate([part.sums for part in parts]),
            sum(part.divergences for part in parts),
            sum(part.gradients for part in parts),
            method,
            ess,
            measure_convergence(draws, bool(plan.variables)),
            failed is not None,
            share_lost(draws, failed),
            earlier.arms if earlier else np.array([chain.arms for chain in chains]),
            tuning,
            failed,
        )

    @property
    def size(self) -> int:
        return int(self.draws[..., 0].size)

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


def measure_convergence(draws: Array, has_unknowns: bool = True) -> Convergence:
    # A value that is fixed has nothing to converge to. Chains that are stuck show in the deviance.
    fixed, size = np.append(np.ptp(draws[..., :-1], axis=(0, 1)) == 0, not has_unknowns), draws[..., 0].size
    pairs = zip((1, size, size), convergence(draws), strict=True)
    return Convergence(*(np.where(fixed, ideal, measured) for ideal, measured in pairs))


def share_lost(draws: Array, failed: Array | None) -> Array:
    if failed is None:
        return np.zeros(draws.shape[-1])
    low, high = np.quantile(draws, [0.005, 0.995], axis=(0, 1))
    return np.asarray(((failed < low) | (failed > high)).mean(axis=(0, 1)))
