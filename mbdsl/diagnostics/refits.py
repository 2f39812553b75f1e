"""What the checks share: running a refit, and saying what it changes."""

from collections.abc import Callable, Mapping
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
    """What a reader would take from a fit: each effect against the reference, and each trialled
    comparison."""

    pairs: Array  # of nodes
    names: list[str]
    mean: Array
    sd: Array
    width: Array  # of the 95% interval
    best: int | None  # a node

    @classmethod
    def of(cls, fit: Fit) -> "Conclusions":
        lowered, values = fit.lowered, _nodes(fit)
        names = [*lowered.recorded["d" if lowered.compares else "mu"]]
        others = [(a, b) for a, b in sorted(lowered.network.comparisons) if a] if lowered.consistent else []
        pairs = np.array([*((0, node) for node in range(1, len(names) + 1)), *others])
        labels = [treatment.label for treatment in lowered.network.treatments]
        names = [name.removeprefix("d[").removesuffix("]") for name in names]
        names = [f"{labels[b]} vs {labels[a]}" for a, b in pairs.tolist()] if lowered.consistent else names
        found = np.ascontiguousarray((values[:, pairs[:, 1]] - values[:, pairs[:, 0]]).T)
        better = fit.model.better if lowered.consistent else None
        best = int((values.mean(axis=0) * (1 if better == "higher" else -1)).argmax()) if better else None
        width = np.ptp(np.quantile(found, [0.025, 0.975], axis=1), axis=0)
        return cls(pairs, names, found.mean(axis=1), found.std(axis=1), width, best)


def _nodes(fit: Fit) -> Array:
    return np.pad(fit.pooled["d" if fit.lowered.compares else "mu"], ((0, 0), (1, 0)))


# A new best treatment must beat the old one this often, or Monte Carlo error alone could have changed it.
CLEARLY = 0.55


def moved(before: Conclusions, fit: Fit, estimable: Array | bool = True, rivals: Array | None = None) -> Row:
    """How a refit differs, in the pairs that are `estimable`. `rivals` are the nodes that it can compare
    with the best."""
    after, values = Conclusions.of(fit), _nodes(fit)
    kept = np.flatnonzero(estimable & (before.sd > 1e-12 * fit.lowered.scale))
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
                (before.names[kept[i]], float(shift[i]), before.names[kept[j]], float(ratio[j])),
                strict=True,
            )
        )
    row |= interval(fit.pooled, "tau", "tau") if fit.lowered.tau and fit.lowered.compares else {}
    if before.best is not None:
        values = values * (1 if fit.model.better == "higher" else -1)
        rivals = np.arange(values.shape[1]) if rivals is None else rivals
        best = rivals[values[:, rivals].mean(axis=0).argmax()]
        changed = bool(np.mean(values[:, best] > values[:, before.best]) > CLEARLY)
        label = fit.lowered.network.treatments[best if changed else before.best].label
        row |= {"best": label if len(rivals) > 1 else None, "best_changes": changed}
    return row


def interval(draws: Draws, symbol: str, name: str) -> Row:
    (summary,) = summarise(draws[symbol][:, :1])
    return {name: summary["median"], f"{name}_lower": summary["lower"], f"{name}_upper": summary["upper"]}
