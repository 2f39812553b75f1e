"""Conditions on time in a total that do not cover the period that they seem to.

A total sees only the cycle boundaries. So in yearly cycles `t < 2` covers a year and a half, and a drug that
is stopped after two years would seem a quarter cheaper than it is.
"""

from collections.abc import Iterator

import numpy as np

from mbdsl.decision.cohort import boundary_weights
from mbdsl.decision.timeline import COMPARED, Timeline
from mbdsl.ir.cohort import TIME
from mbdsl.ir.dependence import changes_with_time
from mbdsl.ir.expression import Binary, Expression, FromModel, Name, Table
from mbdsl.ir.expression_text import expression_text
from mbdsl.ir.terms import Total, outside_totals

MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "=="}
NEARLY_HALF = 0.499  # of a cycle


def period_notes(timeline: Timeline) -> Iterator[str]:
    decision, times = timeline.decision, timeline.times
    weights = times[1] * boundary_weights(decision.cycles, decision.count)
    totals = (node for root in decision.formulas for node in root.walk() if isinstance(node, Total))
    for total in totals:
        conditions = dict(_conditions(timeline, total.value))
        for (operator, limit), node in conditions.items():
            covered, text = (
                float(weights @ COMPARED[operator](times, np.asarray(limit))),
                expression_text(node),
            )
            if operator == "==":
                if abs(covered - 1) > 1e-6:
                    yield (
                        f"In a total, {text} counts for {covered:.4g} years, so a one-off cost is multiplied "
                        "by that. Write it outside the total."
                    )
                continue
            sign = operator[0]
            if (sign, limit) in conditions and (f"{sign}=", limit) in conditions:
                continue  # The two are being averaged.
            before = float(np.clip(limit, 0, times[-1]))
            meant = before if sign == "<" else times[-1] - before
            if abs(covered - meant) > NEARLY_HALF * times[1]:
                end = expression_text(node.right if node.left == Name(name=TIME) else node.left)
                exact = {
                    "middle": f"((t {sign} {end}) + (t {sign}= {end})) / 2",
                    "start": f"t {'<' if sign == '<' else '>='} {end}",
                    "end": f"t {'<=' if sign == '<' else '>'} {end}",
                }[decision.count]
                on_boundary = COMPARED["=="](times, np.asarray(limit)).any() and 0 < limit < times[-1]
                advice = f" To cover them exactly, write {exact}." if on_boundary else ""
                yield (
                    f"In a total, {text} covers {covered:.4g} years in place of {meant:.4g}, since only the "
                    f"cycle boundaries are counted.{advice}"
                )


def _is_plain(root: Expression) -> bool:
    """Whether it has a value for every option, even if it stands in one option's entry of a table."""
    return not any(isinstance(node, Table | FromModel | Total) for node in root.walk())


def _conditions(timeline: Timeline, root: Expression) -> Iterator[tuple[tuple[str, float], Binary]]:
    """Each comparison of t with a fixed time, here or in a line that this uses, as if t stood on the left."""
    decision, time = timeline.decision, Name(name=TIME)
    unread, pending = timeline.timed.intersection(decision.names), [root]
    while pending:
        for node in outside_totals(pending.pop()):
            if isinstance(node, Name) and node.name in unread:
                unread.remove(node.name)
                pending.append(decision[node.name].value)
            elif isinstance(node, Binary) and node.operator in MIRRORED and time in node.operands:
                first = node.left == time
                other = node.right if first else node.left
                if changes_with_time(other, timeline.timed) or not _is_plain(other):
                    continue
                for i in range(len(decision.options) if timeline.varies(other) else 1):
                    if not np.ptp(limits := timeline.column(other, i)):
                        yield (node.operator if first else MIRRORED[node.operator], float(limits[0])), node
