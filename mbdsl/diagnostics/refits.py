"""What the checks share: running a refit, or reweighting the draws instead, and keeping only what it
shows."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.analysis.check import Check
from mbdsl.analysis.estimates import stretched
from mbdsl.analysis.rows import Row
from mbdsl.data.arithmetic import Array
from mbdsl.ir.problems import counted
from mbdsl.plan import Plan
from mbdsl.sampling import Task, Worker, sample
from mbdsl.sampling.posterior import Tuning
from mbdsl.sampling.weights import are_sound, smoothed

MOST_REWEIGHTED = 2000  # draws, or twice the ESS if that is more
# With this much, reweighting measures a shift more precisely than a refit does, since it uses the same draws.
LEAST_EFFICIENCY = 0.5


class NotApplicable(Exception):
    """Says why a check cannot be made. The run goes on."""


class Refit(NamedTuple):
    """Only this is kept of a refit, as there may be hundreds."""

    row: Row
    failure: str  # empty if it is trustworthy


class Procedure(NamedTuple):
    """The refits that a check needs, and how to get from them to its result."""

    tasks: Mapping[Any, Task[Refit]]
    finish: Callable[[Mapping[Any, Refit]], Check]


def refit(
    title: str,
    rewrite: Callable[[], Plan],
    read: Callable[[Fitted], Row],
    start: Tuning | None,
    worker: Worker,
) -> Refit:
    plan = rewrite()
    fit = Fitted(plan, sample(plan, worker, start))
    failure = "" if fit.converged else f"The refit {title}: {fit.failure}"
    return Refit(read(fit) | {"converged": fit.converged}, failure)


def thinned(fit: Fitted) -> Fitted:
    """With few enough draws to weigh each for every study, and to send to another process."""
    draws = np.concatenate(fit.posterior.draws)
    size = min(len(draws), max(MOST_REWEIGHTED, 2 * fit.plan.ess))
    return Fitted(
        fit.plan, replace(fit.posterior, draws=stretched(draws, size)[None], arms=None, failed=None)
    )


def reweighted(fit: Fitted, plan: Plan, log_weights: Array) -> Fitted | None:
    """A stand-in for the fit of another plan, whose density is the fit's times these weights. None if they
    are too uneven. Only its draws may be read."""
    if not are_sound(log_weights, LEAST_EFFICIENCY):
        return None
    draws, shares = np.concatenate(fit.posterior.draws), np.exp(smoothed(log_weights).log_weights)
    # Each draw is repeated in proportion to its weight. With twice as many, rounding adds little noise.
    repeats = np.diff(np.round(2 * len(draws) * np.cumsum(shares)).astype(int), prepend=0)
    return Fitted(plan, replace(fit.posterior, draws=draws.repeat(repeats, axis=0)[None]))


def trusted(refits: Mapping[Any, Refit]) -> tuple[list[Row], list[str]]:
    """The rows of the refits that can be trusted, and a sentence on the rest if there are any."""
    rows = [each.row for each in refits.values() if not each.failure]
    lost = len(refits) - len(rows)
    return rows, [f"This leaves out {counted(lost, 'refit')} that could not be trusted."] if lost else []


def needs_consistency(fit: Fitted) -> None:
    if not fit.plan.consistent:
        raise NotApplicable("This model assumes no consistency, so this check does not apply to it.")
