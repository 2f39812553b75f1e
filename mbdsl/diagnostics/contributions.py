"""The share that each comparison and study has in each estimate (Davies et al. 2022, Stat Med 41:2091).

Evidence flows from one treatment to the other as a current would, with each comparison's weight as its
conductance. A walker follows that flow at random, and each path is shared equally among its comparisons.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.analysis.check import Check
from mbdsl.analysis.direct.results import comparison_name, named_comparisons
from mbdsl.analysis.direct.weights import arm_weights
from mbdsl.analysis.pairs import in_shown_order
from mbdsl.analysis.rows import Row
from mbdsl.data.arithmetic import Array
from mbdsl.data.characteristics import UNREPORTED, Characteristic
from mbdsl.data.trials import reached
from mbdsl.diagnostics.refits import NotApplicable, Procedure, needs_consistency
from mbdsl.ir.problems import counted, listing
from mbdsl.plan import Plan

# Of estimates times studies. Past the first, only the estimates against the reference are followed.
MOST_SHARES_OF_ALL, MOST_SHARES = 100_000, 2_000_000
DECIMALS = 8
METHOD = (
    "The contribution of each direct comparison to each estimate was found by the random-walk "
    "method of Davies "
    "et al. (2022), and was divided among the comparison's studies by their weights. The weights "
    "were those of "
    "the fitted model, at its posterior medians."
)


def prepare(fit: Fitted) -> Procedure:
    needs_consistency(fit)
    plan, trials = fit.plan, fit.plan.trials
    if borrowed := _borrowing(plan):
        raise NotApplicable(
            f"In this model evidence also passes through {borrowed}, and not only along the comparisons, so "
            "contributions are not defined. Ask for them in a model without that."
        )
    count = len(trials.treatments)
    if (count - 1) * len(trials.studies) > MOST_SHARES:
        raise NotApplicable(f"This network has over {MOST_SHARES:,} shares, which is too many to tabulate.")
    every = count * (count - 1) // 2 * len(trials.studies) <= MOST_SHARES_OF_ALL
    wanted = list(combinations(range(count), 2)) if every else [(0, b) for b in range(1, count)]
    return Procedure({}, lambda _: _check(fit, wanted))


def _borrowing(plan: Plan) -> str:
    """What ties the treatments' effects together besides the trials, if anything does."""
    level = plan.level
    if level.effects.components:
        return "the components that treatments share"
    if level.effects.dosing:
        return "a dose-response curve"
    if level.modifiers:
        return "the slope of a covariate" if level.regressions else "a bias term"
    variables = [plan.variable[symbol] for symbol in level.effects.symbols]
    if any(variable.exchangeable for variable in variables):
        return "a class of treatments"
    if sum(variable.size for variable in variables) != level.effects.nodes - 1:
        return "an effect that is common or fixed"
    return ""


def shares(edges: Array, weights: Array, potential: Array, start: int, end: int) -> Array:
    """Of each edge, given the potential at each node when a unit current runs from `start` to `end`."""
    flow = weights * (potential[edges[:, 0]] - potential[edges[:, 1]])
    tail, head = np.where(flow > 0, edges.T, edges.T[::-1])
    flow = np.where(np.abs(flow) > 1e-12, np.abs(flow), 0)
    step = flow / np.maximum(np.bincount(tail, flow, len(potential)), 1e-300)[tail]
    # Row k has the chance of being at each node k steps after the start, or k steps before the end.
    after, before = (
        _walk(start, tail, head, step, len(potential)),
        _walk(end, head, tail, step, len(potential)),
    )
    lengths = np.add.outer(np.arange(len(after)), np.arange(len(before))) + 1
    return np.asarray(step * (after[:, tail] * (1 / lengths @ before)[:, head]).sum(axis=0))


def _walk(node: int, source: Array, target: Array, step: Array, nodes: int) -> Array:
    """The flow has no cycles, so no walk has more steps than there are nodes."""
    chances = [np.eye(1, nodes, node)[0]]
    while len(chances) < nodes and chances[-1].sum() > 1e-12:
        chances.append(np.bincount(target, chances[-1][source] * step, nodes))
    return np.array(chances)


def _rows(fit: Fitted, wanted: Sequence[tuple[int, int]]) -> Iterator[Row]:
    plan, pairs, edges = fit.plan, fit.pairs, fit.pairs.compared
    trials, weight = plan.trials, arm_weights(plan, pairs.variables)
    # These make a multi-arm trial equal to a set of two-arm ones (Rücker and Schwarzer 2014, Stat Med
    # 33:4353).
    in_study = np.maximum(trials.by_study(weight), 1e-300)[pairs.study]
    by_pair = pairs.by_group(weight)[pairs.groups].prod(axis=1) / in_study
    by_edge = pairs.by_comparison(by_pair)
    within_edge = by_pair / np.maximum(by_edge, 1e-300)[pairs.comparison]
    by_edge = by_edge / by_edge.max()

    conductance = np.zeros((len(trials.treatments),) * 2)
    conductance[edges[:, 0], edges[:, 1]] = conductance[edges[:, 1], edges[:, 0]] = by_edge
    pieces = list(reached(np.argwhere(conductance > 0).tolist(), range(len(conductance))))
    laplacian = np.diag(conductance.sum(axis=1)) - conductance
    grounded = [min(piece) for piece in pieces]
    laplacian[grounded, grounded] += 1  # This makes it invertible, and alters no difference of potential.
    inverse = np.linalg.inv(laplacian)

    names = list(map(comparison_name, named_comparisons(pairs)))
    risk = plan.characteristics.risk_of_bias
    for a, b in (pair for pair in wanted if any(piece.issuperset(pair) for piece in pieces)):
        of_edges = shares(edges, by_edge, inverse[a] - inverse[b], a, b)
        of_studies = np.bincount(pairs.study, of_edges[pairs.comparison] * within_edge, len(trials.studies))
        yield {
            "treatment": trials.treatments[b].label,
            "versus": trials.treatments[a].label,
            "direct": round(float(of_edges[(edges == (a, b)).all(axis=1)].sum()), DECIMALS),
            **({"risk_of_bias": _by_risk(risk, of_studies)} if risk else {}),
            "comparison": _named(names, of_edges),
            "study": _named(trials.studies, of_studies),
        }


def _named(names: Sequence[str], values: Array) -> dict[str, float]:
    return dict(zip(names, values.round(DECIMALS).tolist(), strict=True))


def _by_risk(risk: Characteristic, of_studies: Array) -> dict[str, float]:
    names, values = list(risk.levels), of_studies @ np.nan_to_num(risk.values[:, : len(risk.levels)])
    if not risk.reported.all():
        names, values = [*names, UNREPORTED], np.append(values, of_studies @ ~risk.reported)
    return _named(names, values)


def largest(by_name: dict[str, float]) -> str:
    return max(by_name, key=by_name.__getitem__)


def _check(fit: Fitted, wanted: Sequence[tuple[int, int]]) -> Check:
    rows = list(_rows(fit, wanted))
    if not rows:
        return Check("No trial with events joins the reference to another treatment.")
    direct = [row["direct"] for row in rows if row["direct"]]
    sentences = [
        f"For the {counted(len(direct), 'estimate')} with direct evidence, its share is {_span(direct)}."
    ]
    if indirect := len(rows) - len(direct):
        sentences.append(f"There is only indirect evidence for {counted(indirect, 'other')}.")
    top = max(rows, key=lambda row: max(row["study"].values()))
    study = largest(top["study"])
    sentences.append(
        f"The largest share of one study is {top['study'][study]:.0%}, that of {study} in "
        f"{comparison_name(top)}."
    )
    if "risk_of_bias" in top:
        levels = [
            f"{_span([row['risk_of_bias'][level] for row in rows])} from '{level}'"
            for level in top["risk_of_bias"]
        ]
        sentences.append(f"By risk of bias, an estimate takes {listing(levels, most=len(levels))}.")
    treatments = len(fit.plan.trials.treatments)
    if len(wanted) < treatments * (treatments - 1) // 2:
        sentences.append("In so large a network, only the estimates against the reference are followed.")
    if unlinked := len(wanted) - len(rows):
        sentences.append(
            f"This leaves out {counted(unlinked, 'estimate')} that no trial with events informs."
        )
    return Check(" ".join(sentences), in_shown_order(fit.plan, rows), ("treatment", "versus"), method=METHOD)


def _span(values: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(f"{value:.0%}" for value in (min(values), max(values))))
