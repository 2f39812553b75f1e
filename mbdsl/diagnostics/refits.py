"""What the checks share: running a refit, and saying what it changes."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from mbdsl.analysis import Fit
from mbdsl.analysis.check import Check
from mbdsl.analysis.contrasts import Row
from mbdsl.analysis.summaries import summarise
from mbdsl.compiler import Program
from mbdsl.compiler.sharing import Draws
from mbdsl.data.arithmetic import Array
from mbdsl.ir.problems import counted
from mbdsl.sampling import Task, Worker, sample
from mbdsl.sampling.posterior import Tuning


class NotApplicable(Exception):
    """Says why a check cannot be made. The run goes on."""


class Refit(NamedTuple):
    """Only this is kept of a refit, as there may be hundreds."""

    row: Row
    failure: str  # empty if it is trustworthy


class Plan(NamedTuple):
    tasks: Mapping[Any, Task[Refit]]
    finish: Callable[[Mapping[Any, Refit]], Check]


Planner = Callable[[Fit], Plan]


def refit(
    title: str,
    rewrite: Callable[[], Program],
    read: Callable[[Fit], Row],
    start: Tuning | None,
    worker: Worker,
) -> Refit:
    program = rewrite()
    fit = Fit(program, sample(program, worker, start))
    return Refit(
        read(fit) | {"converged": fit.converged},
        f"The refit {title}: {fit.failure}" if not fit.converged else "",
    )


def trusted(refits: Mapping[Any, Refit]) -> tuple[list[Row], str]:
    """The rows of the refits that can be trusted, and a sentence on the rest."""
    rows = [found.row for found in refits.values() if not found.failure]
    lost = len(refits) - len(rows)
    return rows, f" This leaves out {counted(lost, 'refit')} that could not be trusted." * bool(lost)


def needs_consistency(fit: Fit) -> None:
    if not fit.lowered.consistent:
        raise NotApplicable("This model assumes no consistency, so this check does not apply to it.")


class Conclusions(NamedTuple):
    """What a reader would take from a fit."""

    keys: list[str]
    mean: Array
    sd: Array
    width: Array  # of the 95% interval
    best: int | None  # among the reference and then the keys

    @classmethod
    def of(cls, fit: Fit) -> "Conclusions":
        keys, values = _watched(fit)
        mean, better = values.mean(axis=0), fit.model.better if fit.lowered.consistent else None
        best = int((np.r_[0, mean] * (1 if better == "higher" else -1)).argmax()) if better else None
        return cls(
            keys, mean, values.std(axis=0), np.ptp(np.quantile(values, [0.025, 0.975], axis=0), axis=0), best
        )


def _watched(fit: Fit) -> tuple[list[str], Array]:
    symbol = "d" if fit.lowered.compares else "mu"
    return fit.lowered.recorded[symbol], fit.pooled[symbol]


# A new best treatment must beat the old one this often, or Monte Carlo error alone could have changed it.
CLEARLY = 0.55


def moved(before: Conclusions, fit: Fit, lost: Collection[int] = ()) -> Row:
    """How a refit differs. `lost` are the treatments whose effects it cannot estimate."""
    after, values = Conclusions.of(fit), np.pad(_watched(fit)[1], ((0, 0), (1, 0)))
    kept = np.flatnonzero(
        ~np.isin(np.arange(1, len(before.keys) + 1), list(lost)) & (before.sd > 1e-12 * fit.lowered.scale)
    )
    row: Row = {"moves_most": None, "shift": 0.0, "widens_most": None, "width_ratio": 1.0}
    if len(kept):
        shift, ratio = (
            (after.mean - before.mean)[kept] / before.sd[kept],
            after.width[kept] / before.width[kept],
        )
        i, j = np.abs(shift).argmax(), np.abs(np.log(ratio)).argmax()
        row = dict(
            zip(
                row,
                (before.keys[kept[i]], float(shift[i]), before.keys[kept[j]], float(ratio[j])),
                strict=True,
            )
        )
    row |= interval(fit.pooled, "tau", "tau") if fit.lowered.tau and fit.lowered.compares else {}
    if before.best is not None:
        values = values * (1 if fit.model.better == "higher" else -1)
        rivals = [i for i in range(values.shape[1]) if i not in lost]
        best = rivals[int(values[:, rivals].mean(axis=0).argmax())]
        changed = before.best in lost or np.mean(values[:, best] > values[:, before.best]) > CLEARLY
        row |= {
            "best": fit.lowered.network.treatments[best if changed else before.best].label,
            "best_changes": bool(changed),
        }
    return row


def interval(draws: Draws, symbol: str, name: str) -> Row:
    (summary,) = summarise(draws[symbol][:, :1])
    return {name: summary["median"], f"{name}_lower": summary["lower"], f"{name}_upper": summary["upper"]}
