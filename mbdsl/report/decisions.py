"""Decisions side by side, for reading."""

import math
from collections.abc import Iterator, Mapping

from mbdsl.analysis.summaries import Summary
from mbdsl.decision import Appraisal
from mbdsl.ir.decision import ECONOMIC
from mbdsl.report.fits import UNTRUSTED
from mbdsl.report.layout import GAP, Block, Text, facts, table

WIDTH = 80
Column = dict[str, dict[str, str]]  # heading: row: cell


def amount(value: float, size: float | None = None) -> str:
    """Three figures of `size`, or whole numbers with separators."""
    size = abs(value if size is None else size)
    if not 1e-5 < size < 1e15:
        return f"{value:.3g}"
    return f"{value:z,.{max(0, 2 - math.floor(math.log10(size)))}f}"


def with_interval(summary: Summary) -> str:
    if not summary["sd"]:
        return f"{summary['mean']:,.10g}"
    if {summary["lower"], summary["upper"]} <= {0, 1} and 0 < summary["mean"] < 1:
        return f"{summary['mean']:.{2 + (summary['mean'] > 0.1)}g}"  # a probability
    size = max(abs(summary[name]) for name in ("lower", "upper"))
    return "{} ({}, {})".format(*(amount(summary[name], size) for name in ("mean", "lower", "upper")))


def with_error(value: float, error: float) -> str:
    return amount(value) + f" ± {amount(error, value or error)}" * (error > 1e-9 * abs(value))


def column(appraisal: Appraisal, detail: bool) -> Column:
    decision, found = appraisal.decision, {}
    for name, own in appraisal.summaries.items():
        if detail or name in (*ECONOMIC, *decision.leaves()) or not decision.economic:
            shared = appraisal.evaluation.values[name].shape[1] < len(own)
            found[name] = {
                "all options" if shared else option: with_interval(row) for option, row in own.items()
            }
    if not decision.economic:
        return found
    found["ICER"] = {}
    for option, step in zip(decision.options, appraisal.steps, strict=True):
        words = {"frontier": "cheapest"}.get(step.status, step.status.replace("_", " "))
        found["ICER"][option] = with_error(step.icer, step.icer_mcse or 0) if step.icer else words
    for row in appraisal.net_benefit_rows():
        cells = found.setdefault(f"net benefit at {row['threshold']:,.10g}", {})
        cells[row["option"]] = f"{'> ' * row['optimal']}{amount(row['mean'])} [{row['p_optimal']:.2f}]"
    for row in appraisal.information_rows:
        if detail or row["threshold"] == decision.thresholds[0]:
            cells = found.setdefault(f"value of knowing, at {row['threshold']:,.10g}", {})
            size = max(
                next(r["value"] for r in appraisal.information_rows if r["threshold"] == row["threshold"]), 0
            )
            error = f" ± {amount(row['mcse'], size)}" * (row["mcse"] > 0)
            cells[row["source"].replace("everything", "everything (EVPI)")] = (
                amount(row["value"], size) + error
            )
    return found


def side_by_side(columns: Mapping[str, Column]) -> list[list[str]]:
    rows = []
    for heading in dict.fromkeys(heading for own in columns.values() for heading in own):
        rows.append([heading, *[""] * len(columns)])
        cells = [own.get(heading, {}) for own in columns.values()]
        rows += [
            [f"  {k}", *(own.get(k, "") for own in cells)] for k in dict.fromkeys(k for c in cells for k in c)
        ]
    return rows


def _width(columns: Mapping[str, Column]) -> int:
    return sum(2 + max(map(len, cells)) for cells in zip(["", *columns], *side_by_side(columns), strict=True))


def describe_decisions(decisions: Mapping[str, Appraisal], detail: bool) -> Iterator[Block]:
    groups: list[dict[str, Column]] = []
    kinds: list[bool] = []
    for name, appraisal in decisions.items():
        own = {name + UNTRUSTED * (not appraisal.converged): column(appraisal, detail)}
        if groups and kinds[-1] == appraisal.decision.economic and _width(groups[-1] | own) <= WIDTH + 2:
            groups[-1] |= own
        else:
            groups.append(own)
            kinds.append(appraisal.decision.economic)
    for group in groups:
        yield Text("Decisions" if len(group) > 1 else "Decision", "heading")
        yield from (table(("", *group), side_by_side(group)), GAP)
    key = "Quantities are means with 95% intervals."
    if any(kinds):
        key += (
            " An ICER is against the next cheaper option that is not dominated, and ± "
            "is Monte Carlo error. > marks "
            "the optimal option, and [ ] holds the probability of being so. Values of "
            "information are for one patient."
        )
    yield from (Text(key, "aside"), GAP) if groups else ()
    if notes := [(name, note) for name, appraisal in decisions.items() for note in appraisal.notes]:
        yield from (facts(notes), GAP)
