"""Node-splitting: direct against indirect evidence, one comparison at a time.

The model is that of van Valkenhoef et al. (2016, Res Synth Methods 7:80), which treats both sides alike.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.analysis.check import Check
from mbdsl.analysis.pairs import in_shown_order
from mbdsl.analysis.parameters import examined
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import summarise
from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Trials
from mbdsl.diagnostics.added_term import tail_probability, with_constant
from mbdsl.diagnostics.by_parameter import finish_each, read_each
from mbdsl.diagnostics.reach import Reach
from mbdsl.diagnostics.refits import NotApplicable, Procedure, Refit, needs_consistency, refit, trusted
from mbdsl.ir.problems import counted, listing
from mbdsl.plan import Plan
from mbdsl.plan.design import TOLERANCE, each
from mbdsl.plan.rewrites import regrouped, without, without_empty_studies

LEVEL = 0.05
MOST_GROUPED = 20  # Among more splits, a few that coincide hardly matter.
SAME = 1e-6  # as a distance between two vectors of length 1
PARTS = ("direct", "indirect", "difference")
METHOD = (
    "Direct and indirect evidence were compared by node-splitting (van Valkenhoef et al. 2016): the arms of "
    "the two treatments were taken out of each study that had both, and informed the direct estimate alone."
)
Pair = tuple[int, int]


def prepare(fit: Fitted) -> Procedure:
    needs_consistency(fit)
    plan, trials, named = fit.plan, fit.plan.trials, fit.plan.questions.splits
    reach = Reach(plan, each)
    pairs = [pair for pair in named or sorted(trials.comparisons) if _can_split(reach, pair)]
    titles = {
        (a, b): f"{trials.treatments[b].label} vs {trials.treatments[a].label}" for a, b in (*named, *pairs)
    }
    lacking = "direct and independent indirect evidence"
    if not pairs:
        which = "comparison that is named" if named else "comparison"
        raise NotApplicable(f"No {which} has both {lacking}, so none can be split.")
    # All the splits get one shape, so that they can share an executable.
    sizes = {len(_groups(trials, pair)) for pair in pairs}
    studies = max(sizes) + 1 if len(sizes) > 1 and not (plan.gives_contrasts.any() or plan.course) else 0
    tasks = {
        titles[pair]: partial(
            refit,
            f"that splits {titles[pair]}",
            partial(split_node, plan, pair, studies),
            partial(read_each, partial(_read, trials, pair)),
            None,
        )
        for pair in pairs
    }
    remarks = []
    if skipped := [titles[pair] for pair in named if pair not in pairs]:
        remarks.append(f"Not split, for want of both {lacking}: {listing(skipped)}.")
    # Each treated parameter is one more test of the same comparison.
    tests = _distinct(reach, pairs) * max(len(examined(plan)), 1)
    return Procedure(
        tasks, partial(finish_each, lambda own, refits: _finish(own.plan, remarks, tests, refits), fit)
    )


def direct_arms(trials: Trials, pair: Pair) -> Array:
    """Whether each arm has one of the two treatments, in a study that has both."""
    first, second = (np.isin(trials.study, trials.study[trials.treatment == treatment]) for treatment in pair)
    return np.asarray(first & second & np.isin(trials.treatment, pair))


def _can_split(reach: Reach, pair: Pair) -> bool:
    trials = reach.plan.trials
    has_direct = (np.sort(trials.treatment[reach.bounding_pairs], axis=1) == pair).all(axis=1).any()
    return bool(has_direct and reach.linked(~direct_arms(trials, pair), np.array([pair]))[0])


def _groups(trials: Trials, pair: Pair) -> list[Array]:
    """The arms of each study, with the direct ones apart from the rest."""
    direct, studies = direct_arms(trials, pair), np.split(np.arange(len(trials.study)), trials.baseline[1:])
    return [group for arms in studies for group in (arms[direct[arms]], arms[~direct[arms]]) if len(group)]


def split_node(parent: Plan, pair: Pair, studies: int = 0) -> Plan:
    """In the direct studies, the second treatment has the effect of the first plus `direct`. The plan is
    filled out to so many `studies` with arms that have no data."""
    groups, spare = _groups(parent.trials, pair), []
    if studies:
        extra_arms = np.zeros(studies - len(parent.trials.studies), int)
        spare = np.array_split(extra_arms, studies - len(groups))
    plan = regrouped(parent, [*groups, *spare], len(spare))
    plan = without(plan, [i for i, group in enumerate(groups) if len(group) == 1])
    second = direct_arms(plan.trials, pair) & (plan.trials.treatment == pair[1])
    predictors = (
        replace(each, effects=replace(each.effects, node=np.where(second, pair[0], each.effects.node)))
        if each.treated
        else each
        for each in plan.predictors
    )
    plan = with_constant(replace(plan, predictors=tuple(predictors)), "direct", second)
    return without_empty_studies(replace(plan, questions=replace(plan.questions, predicted=(), checks=())))


def _distinct(reach: Reach, pairs: list[Pair]) -> int:
    """How many different tests the splits are. Two are one if their differences are the same function of the
    arms, up to a factor, as are those of the sides of a lone loop."""
    if not 1 < len(pairs) <= MOST_GROUPED:
        return len(pairs)
    # Irregular weights, so that two splits coincide only if the design makes them.
    weights = np.random.default_rng(0).uniform(1, 2, len(reach.plan.trials.study))
    matrix = reach.design.matrix(each)[0][reach.design.row]
    tests: list[Array] = []
    for pair in pairs:
        test = _coefficients(reach, matrix, weights, pair)
        if all(np.linalg.norm(test + sign * other) > SAME for other in tests for sign in (-1, 1)):
            tests.append(test)
    return len(tests)


def _coefficients(reach: Reach, matrix: Array, weights: Array, pair: Pair) -> Array:
    """Of each arm in the weighted least squares estimate of a split's difference, scaled to length 1."""
    trials = reach.plan.trials
    direct = direct_arms(trials, pair)
    arms = np.union1d(reach.informative(direct), reach.informative(~direct))
    _, group = np.unique(2 * trials.study[arms] + direct[arms], return_inverse=True)
    columns = np.column_stack([matrix, direct & (trials.treatment == pair[1])])[arms]
    # Each part of a study has a baseline of its own, so only departures from its mean say anything.
    weight, totals = weights[arms], np.zeros((group.max() + 1, columns.shape[1]))
    np.add.at(totals, group, weight[:, None] * columns)
    columns = np.sqrt(weight)[:, None] * (columns - (totals / np.bincount(group, weight)[:, None])[group])
    axes, sizes, _ = np.linalg.svd(columns[:, :-1], full_matrices=False)
    explained, own = axes[:, sizes > TOLERANCE], columns[:, -1]
    coefficients = np.zeros(len(direct))
    coefficients[arms] = np.sqrt(weight) * (own - explained @ (explained.T @ own))
    return np.asarray(coefficients / np.linalg.norm(coefficients))


def _read(trials: Trials, pair: Pair, fit: Fitted) -> Row:
    a, b = (trials.treatments[treatment] for treatment in pair)
    d = np.pad(fit.draws["d"], ((0, 0), (1, 0)))
    difference = fit.draws["direct"] - np.diff(d[:, pair])
    indirect = np.diff(fit.estimates.effects([a, b]))
    row: Row = {"treatment": b.label, "versus": a.label, "studies": trials.comparisons[pair]}
    row |= zip(PARTS, summarise(np.hstack([indirect + difference, indirect, difference])), strict=True)
    row["p"] = 2 * tail_probability(difference)
    if fit.plan.tau:
        row["tau"] = float(np.median(fit.draws[fit.plan.tau.symbol]))
    return row


def _finish(plan: Plan, remarks: list[str], tests: int, refits: Mapping[str, Refit]) -> Check:
    for split in refits.values():
        split.row["p_adjusted"] = min(1.0, tests * split.row["p"])
    rows, dropped = trusted(refits)
    low = sorted((row for row in rows if row["p"] < LEVEL), key=lambda row: row["p"])
    names = [f"{row['treatment']} vs {row['versus']}" for row in low]
    firm = [name for name, row in zip(names, low, strict=True) if row["p_adjusted"] < LEVEL]
    lead = (
        f"Of {counted(len(rows), 'split')}, {len(low) or 'none'} {'have' if low[1:] else 'has'} p "
        f"below {LEVEL}"
    )
    sentences = [f"{lead}: {listing(names)}." if low else f"{lead}."]
    if not low:
        sentences.append(
            "That is not proof of consistency: a split has little power, so look at the width of "
            "each difference."
        )
    elif not firm:
        sentences.append(
            f"Chance alone would give about {LEVEL * len(rows):.2g} such splits, and no p stays "
            f"below {LEVEL} "
            "once the number of splits is allowed for."
        )
    elif tests > 1:
        sentences.append(
            f"Direct and indirect evidence disagree on {listing(firm)}, even allowing for the "
            "number of splits."
        )
    else:
        sentences.append("Direct and indirect evidence disagree.")
    if tests < len(refits):
        sentences.append(f"The splits amount to {counted(tests, 'different test')}.")
    verdict, every = " ".join([*sentences, *dropped, *remarks]), [split.row for split in refits.values()]
    return Check(
        verdict, in_shown_order(plan, every), ("treatment", "versus"), {"tests": tests}, method=METHOD
    )
