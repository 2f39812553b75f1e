"""Each trial's own result and each pairwise meta-analysis, as tables on the link scale."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from mbdsl.analysis.contrasts import measure
from mbdsl.analysis.direct.pairs import Pairs
from mbdsl.analysis.direct.pooling import (
    Pooled,
    chi_squared_tail,
    needs_correction,
    pool,
    t_limit,
    trial_counts,
)
from mbdsl.analysis.estimates import Estimates
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import summarise
from mbdsl.plan import Plan
from mbdsl.plan.comparable import comparable
from mbdsl.plan.questions import Scale

Z = 1.959964
ENDS = ("", "_lower", "_upper")
AT_ONCE = 200  # comparisons whose draws are held together


def interval(name: str, value: float, variance: float, limit: float = Z) -> Row:
    """An estimate and its 95% confidence interval, as three columns."""
    if not math.isfinite(value):
        return dict.fromkeys(name + end for end in ENDS)
    margin = limit * math.sqrt(variance)
    return {name: value, f"{name}_lower": value - margin, f"{name}_upper": value + margin}


def ends_of(row: Row, name: str) -> Row:
    """Three such columns, in the form of a posterior summary."""
    return dict(zip(("median", "lower", "upper"), (row[name + end] for end in ENDS), strict=True))


def on_scale(rows: Iterable[Row], scale: Scale, which: str) -> Iterator[Row]:
    """With the estimates on the "link" or the "natural" scale. An SE or a tau stays on the link scale."""
    named = {"measure": measure(scale, which)}
    for row in rows:
        names = [name for name in row if f"{name}_lower" in row and row[name] is not None]
        columns = [name + end for name in names for end in ENDS] if which == "natural" else []
        yield row | {column: float(scale.natural(row[column])) for column in columns} | named


def comparison_name(row: Row) -> str:
    return f"{row['treatment']} vs {row['versus']}"


def named_comparisons(pairs: Pairs) -> list[Row]:
    labels = [treatment.label for treatment in pairs.plan.trials.treatments]
    return [{"treatment": labels[b], "versus": labels[a]} for a, b in pairs.compared.tolist()]


def direct_column(plan: Plan) -> str:
    """Which of the two meta-analyses is like the model."""
    return "random" if plan.tau else "common"


def trial_results(pairs: Pairs) -> Iterator[Row]:
    if pairs.plan.survival:
        return
    plan, names = pairs.plan, named_comparisons(pairs)
    estimates = np.where(pairs.informative, pairs.own.estimate, np.nan)
    for i, (value, variance) in enumerate(zip(estimates.tolist(), pairs.own.variance.tolist(), strict=True)):
        yield {
            **names[pairs.comparison[i]],
            "study": plan.trials.studies[pairs.study[i]],
            **interval("estimate", value, variance),
            "se": math.sqrt(variance) if math.isfinite(value) else None,
            "corrected": bool(pairs.zero_cell[i]) and math.isfinite(value),
            "measure": plan.scale.on_link,
        }


def pairwise(pairs: Pairs, estimates: Estimates | None) -> Iterator[Row]:
    """Without `estimates`, the network gives none."""
    if pairs.plan.survival:
        return
    common, random, counts = pool(pairs, random=False), pool(pairs, random=True), trial_counts(pairs)
    has_zero = pairs.by_comparison(pairs.zero_cell & pairs.informative) > 0
    corrected = needs_correction(pairs) | (has_zero & (counts == 1))
    network = list(_network(pairs, estimates)) if estimates else [{}] * len(counts)
    empty = pairs.by_comparison(~pairs.informative)
    for i, (names, count) in enumerate(zip(named_comparisons(pairs), counts.tolist(), strict=True)):
        heterogeneity: Row = dict.fromkeys(("tau", "i_squared", "q", "p"))
        if count > 1 and math.isfinite(common.estimate[i] + random.estimate[i]):
            q = float(common.q[i])
            heterogeneity = {
                "tau": float(random.tau[i]),
                "i_squared": 1 - (count - 1) / max(q, count - 1),
                "q": q,
                "p": chi_squared_tail(q, count - 1),
            }
        yield {
            **names,
            "trials": count,
            "empty_trials": int(empty[i]),
            **interval("common", float(common.estimate[i]), common.variance[i]),
            **_random_interval(random, i, count),
            **heterogeneity,
            **network[i],
            "corrected": bool(corrected[i]),
            "measure": pairs.plan.scale.on_link,
        }


def _random_interval(random: Pooled, i: int, trials: int) -> Row:
    """Hartung and Knapp's, which allows for the error in tau. Its variance is never taken below the usual
    one, or trials that agree by chance would give too narrow an interval (Knapp and Hartung 2003, Stat Med
    22:2693)."""
    estimate, variance = float(random.estimate[i]), float(random.variance[i])
    if trials < 2:
        return interval("random", estimate, variance)
    return interval("random", estimate, variance * max(1, random.q[i] / (trials - 1)), t_limit(trials - 1))


def _network(pairs: Pairs, estimates: Estimates) -> Iterator[Row]:
    effects = estimates.effects(pairs.plan.trials.treatments)
    # Components may leave a pair with no estimate, if its only trials had no events.
    groups = comparable(pairs.plan, pairs.plan.trials.treatments)
    for start in range(0, len(pairs.compared), AT_ONCE):
        first, second = pairs.compared[start : start + AT_ONCE].T
        rows = summarise(effects[:, second] - effects[:, first])
        for row, is_linked in zip(rows, groups[first] == groups[second], strict=True):
            ends = {"network": row["median"], "network_lower": row["lower"], "network_upper": row["upper"]}
            yield ends if is_linked else dict.fromkeys(ends)
