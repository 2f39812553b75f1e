"""What a reader would take from a fit, and how far a refit moves it."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import summarise
from mbdsl.data.arithmetic import Array
from mbdsl.plan.comparable import comparable
from mbdsl.plan.timing import groups_at

MOST_PAIRED = 30  # treatments. Among more, only the trialled comparisons are followed
# A new best treatment must beat the old one this often, or Monte Carlo error alone could have changed it.
CLEARLY = 0.55


def node_effects(fit: Fitted) -> Array:
    """(draws, nodes), of which the first is 0."""
    plan = fit.plan
    if plan.has_effects:
        return fit.estimates.effects(plan.trials.treatments)
    # Without effects at a time, the leading treated parameter's stand for them.
    symbol = plan.level.named("d") if plan.consistent else plan.level.effects.symbols[0]
    return np.pad(fit.draws[symbol], ((0, 0), (1, 0)))


class Conclusions(NamedTuple):
    """The pairs are chosen without regard to the reference, so that it cannot change a verdict."""

    pairs: Array  # of nodes
    names: list[str]
    mean: Array
    sd: Array
    width: Array  # of the 95% interval
    best: int | None  # a node
    groups: Array  # of each node. The best is of group 0, which has the reference

    @classmethod
    def of(cls, fit: Fitted, groups: Array | None = None) -> "Conclusions":
        """Only nodes of one of the `groups` are compared. By default those are what the data can compare."""
        plan, effects = fit.plan, node_effects(fit)
        if groups is None and plan.consistent and plan.course and plan.course.only:
            groups = groups_at(plan, plan.trials.treatments, plan.time)
        if groups is None:
            groups = (
                comparable(plan, plan.trials.treatments) if plan.consistent else np.zeros(effects.shape[1])
            )
        if plan.consistent:
            labels = [treatment.label for treatment in plan.trials.treatments]
            pairs = list(
                combinations(range(len(labels)), 2)
                if len(labels) <= MOST_PAIRED
                else sorted(plan.trials.comparisons)
            )
            pairs = [(a, b) for a, b in pairs if groups[a] == groups[b]]
            names = [f"{labels[b]} vs {labels[a]}" for a, b in pairs]
        else:
            free = plan.variable[plan.level.effects.symbols[0]]
            pairs, names = [(0, node) for node in range(1, free.size + 1)], list(free.labels or free.keys)
        first, second = np.transpose(pairs)
        contrasts = np.ascontiguousarray((effects[:, second] - effects[:, first]).T)
        benefit = np.where(groups == 0, effects.mean(axis=0) * _sign(fit), -np.inf)
        best = int(benefit.argmax()) if plan.questions.better and plan.has_effects else None
        tail = round(0.025 * (len(effects) - 1))
        contrasts.sort(axis=1)  # This is several times as fast as np.quantile.
        width = contrasts[:, -1 - tail] - contrasts[:, tail]
        return cls(np.array(pairs), names, contrasts.mean(axis=1), contrasts.std(axis=1), width, best, groups)


def _sign(fit: Fitted) -> int:
    return 1 if fit.plan.questions.better == "higher" else -1


def moved(
    before: Conclusions, fit: Fitted, estimable: Array | bool = True, rivals: Array | None = None
) -> Row:
    """How a refit differs, in the pairs that are `estimable`. `rivals` are the nodes that it can compare with
    the best."""
    plan, after = fit.plan, Conclusions.of(fit, before.groups)
    kept = np.flatnonzero(estimable & (before.sd > 1e-12 * plan.level.unit))
    row: Row = {"moves_most": None, "shift": 0.0, "widens_most": None, "width_ratio": 1.0}
    if len(kept):
        shift, ratio = (
            (after.mean - before.mean)[kept] / before.sd[kept],
            after.width[kept] / before.width[kept],
        )
        i, j = np.abs(shift).argmax(), np.abs(np.log(ratio)).argmax()
        row = {
            "moves_most": before.names[kept[i]],
            "shift": float(shift[i]),
            "widens_most": before.names[kept[j]],
            "width_ratio": float(ratio[j]),
        }
    if plan.tau and not plan.absolute:
        row |= interval(fit.draws[plan.tau.symbol], "tau")
    if before.best is not None:
        benefit = node_effects(fit) * _sign(fit)
        rivals = np.flatnonzero(before.groups == 0) if rivals is None else rivals
        best = rivals[benefit[:, rivals].mean(axis=0).argmax()]
        changed = bool(np.mean(benefit[:, best] > benefit[:, before.best]) > CLEARLY)
        label = plan.trials.treatments[best if changed else before.best].label
        row |= {"best": label if len(rivals) > 1 else None, "best_changes": changed}
    return row


def interval(draws: Array, name: str) -> Row:
    (summary,) = summarise(draws)
    return {name: summary["median"], f"{name}_lower": summary["lower"], f"{name}_upper": summary["upper"]}
