"""What the checks share: running a refit, and keeping only what it shows."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from mbdsl.analysis import Fitted
from mbdsl.analysis.check import Check
from mbdsl.analysis.rows import Row
from mbdsl.ir.problems import counted
from mbdsl.plan import Plan
from mbdsl.sampling import Task, Worker, sample
from mbdsl.sampling.posterior import Tuning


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


def trusted(refits: Mapping[Any, Refit]) -> tuple[list[Row], list[str]]:
    """The rows of the refits that can be trusted, and a sentence on the rest if there are any."""
    rows = [each.row for each in refits.values() if not each.failure]
    lost = len(refits) - len(rows)
    return rows, [f"This leaves out {counted(lost, 'refit')} that could not be trusted."] if lost else []


def needs_consistency(fit: Fitted) -> None:
    if not fit.plan.consistent:
        raise NotApplicable("This model assumes no consistency, so this check does not apply to it.")
