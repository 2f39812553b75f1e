"""Node-splitting: direct against indirect evidence, one comparison at a time (Dias et al. 2010, Stat Med
29:932)."""

from collections.abc import Mapping
from functools import partial
from statistics import NormalDist

import numpy as np

from mbdsl.analysis import Fit
from mbdsl.analysis.check import Check
from mbdsl.analysis.contrasts import Row
from mbdsl.analysis.summaries import summarise
from mbdsl.compiler.design import each
from mbdsl.compiler.lower import Lowered
from mbdsl.compiler.program import Program, emit
from mbdsl.compiler.rewrites import SPLIT, direct_arms, split_node
from mbdsl.diagnostics.reach import Reach
from mbdsl.diagnostics.refits import NotApplicable, Plan, Refit, needs_consistency, refit, trusted
from mbdsl.ir.problems import counted, listing

LEVEL = 0.05
MOST_GROUPED = 20  # Among more splits, a few that coincide hardly matter.
PARTS = ("direct", "indirect", "difference")


def plan(fit: Fit) -> Plan:
    needs_consistency(fit)
    lowered, network = fit.lowered, fit.lowered.network
    reach, named = Reach(lowered, each), lowered.named_splits()
    pairs = [
        (a, b)
        for a, b in named or sorted(network.comparisons)
        if (a, b) in network.comparisons and reach.linked(~direct_arms(network, a, b), np.array([[a, b]]))[0]
    ]
    titles = {
        (a, b): f"{network.treatments[b].label} vs {network.treatments[a].label}" for a, b in (*named, *pairs)
    }
    lacking = "direct and independent indirect evidence"
    if not pairs:
        raise NotApplicable(
            f"No comparison{' that is named' * bool(named)} has both {lacking}, so none can be split."
        )
    skipped = [titles[pair] for pair in named if pair not in pairs]
    tasks = {
        titles[pair]: partial(
            refit,
            f"that splits {titles[pair]}",
            partial(_program, lowered, *pair),
            partial(_read, *pair),
            None,
        )
        for pair in pairs
    }
    unsplit = f" Not split, for want of both {lacking}: {listing(skipped)}." * bool(skipped)
    return Plan(tasks, partial(_finish, unsplit, _distinct(lowered, reach, pairs)))


def _distinct(lowered: Lowered, reach: Reach, pairs: list[tuple[int, int]]) -> int:
    """How many different tests the splits are. The sides of a lone loop are one: each needs the others."""
    if len(pairs) > MOST_GROUPED:
        return len(pairs)
    kept = {pair: ~direct_arms(lowered.network, *pair) for pair in pairs}
    tests: list[tuple[int, int]] = []
    for pair in pairs:
        tests += [pair] * all(
            reach.linked(kept[pair] & kept[other], np.array([pair, other])).any() for other in tests
        )
    return len(tests)


def _program(lowered: Lowered, a: int, b: int) -> Program:
    return emit(split_node(lowered, a, b))


def _read(a: int, b: int, fit: Fit) -> Row:
    network, term = fit.lowered.network, fit.pooled[SPLIT]
    pair = network.treatments[a], network.treatments[b]
    indirect = np.diff(fit.lowered.d_of(pair, fit.pooled))
    row: Row = {"treatment": pair[1].label, "versus": pair[0].label, "studies": network.comparisons[a, b]}
    row |= dict(zip(PARTS, summarise(np.hstack([indirect + term, indirect, term])), strict=True))
    row |= {"p": float(2 * min(np.mean(term > 0), np.mean(term < 0))), "draws": len(term)}
    return row | ({"tau": float(np.median(fit.pooled["tau"]))} if fit.lowered.tau else {})


def _finish(skipped: str, tests: int, refits: Mapping[str, Refit]) -> Check:
    for row in (found.row for found in refits.values()):
        # A handful of draws cannot measure a far tail, so there the normal approximation may only raise p.
        difference, draws = row["difference"], row.pop("draws")
        far = max(2 * NormalDist().cdf(-abs(difference["mean"]) / difference["sd"]), row["p"])
        row["p_adjusted"] = min(1.0, tests * (row["p"] if row["p"] * draws > 20 else far))
    rows, lost = trusted(refits)
    low = sorted((row for row in rows if row["p"] < LEVEL), key=lambda row: row["p"])
    names = [f"{row['treatment']} vs {row['versus']}" for row in low]
    firm = [name for name, row in zip(names, low, strict=True) if row["p_adjusted"] < LEVEL]
    found = (
        f"Of {counted(len(rows), 'split')}, {len(low) or 'none'} "
        f"{'have' if low[1:] else 'has'} p below {LEVEL}"
    )
    if not low:
        found += (
            ". That is not proof of consistency: a split has little power, so look "
            "at the width of each difference."
        )
    elif firm:
        found += f": {listing(names)}. Direct and indirect evidence disagree"
        found += f" on {listing(firm)}, even allowing for the number of splits." if tests > 1 else "."
    else:
        found += (
            f": {listing(names)}. Chance alone would give about {LEVEL * len(rows):.2g}, and "
            "none is small enough to rule it out."
        )
    found += f" The splits amount to {counted(tests, 'different test')}." * (tests < len(refits))
    return Check(found + lost + skipped, [found.row for found in refits.values()], ("treatment", "versus"))
