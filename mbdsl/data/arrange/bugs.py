"""The conventions of data for WinBUGS and OpenBUGS: `END`, `na[]`, padded arms and `V`."""

import math
import re
from collections import Counter
from dataclasses import replace

from mbdsl.data.arrange.arranged import Arranged, column_of, columns_of
from mbdsl.data.bugs_text import COMMENT
from mbdsl.data.layout import Layout
from mbdsl.data.numbers import MISSING
from mbdsl.data.outcomes import CONTRAST
from mbdsl.data.wide import arm_columns, looks_wide
from mbdsl.ir.data import LIST_ROLES
from mbdsl.ir.expression import Name
from mbdsl.ir.problems import counted, error

# na[], and na.., which is what R makes of it
VECTOR = re.compile(r"(.+?)(\s*\[\s*\]|\.\.)")
OUTCOME_STEMS = {"r", "n", "y", "se", "sd", "E"}
OUTCOME_ROLES = ("events", "n", "exposure", "mean", "sd", "se", "diff", "ratio", *LIST_ROLES)
# BUGS allows no blank for an arm's size or SE, so an absent arm is often given 1.
FILLER = re.compile(r"[01]([.,]0*)?")


def plain_table(arranged: Arranged) -> Arranged:
    header = arranged.table.header
    if any(re.search(r"\[[^\]]*,[^\]]*,[^\]]*\]$", name) for name in header) and arranged.data.wide:
        hint = "give each category a column for each arm, as in PASI50[,1], and list them under 'counts'"
        raise arranged.refusal("this table has arrays with three indices, which are not read", hint)
    vectors = (match for name in header if (match := VECTOR.fullmatch(name)))
    plain = {match[1]: match[0] for match in vectors if match[1] not in header}
    arranged = arranged.with_columns({name: arranged.table.column(typed) for name, typed in plain.items()})
    stems = arm_columns(header)
    if plain or looks_wide(header):
        arranged = _up_to_end(arranged)
    # A study's name may start with #, but no arm's cell does.
    if arranged.data.wide and any(0 in arms.values() for arms in stems.values()):
        first = arranged.table.columns[0]
        if arranged.table.named("na") or header[0].endswith("]"):
            arranged = arranged.with_rows(row for row, cell in enumerate(first) if not COMMENT.match(cell))
    is_pairwise = all(set(arms) == {1, 2} for arms in stems.values()) and set(stems) <= OUTCOME_STEMS
    if arranged.data.wide and stems and is_pairwise and not arranged.states("treatment", "agent"):
        return _numbered_treatments(arranged)
    return arranged


def _up_to_end(arranged: Arranged) -> Arranged:
    table = arranged.table
    for place, cells in enumerate(zip(*table.columns, strict=True)):
        if "".join(cells).upper() == "END":
            if place + 1 < len(table.rows):
                hint = "move END to the bottom if the row is to be used, or else delete the row"
                raise error(f"this row is below END, in row {table.rows[place]}", table.at(place + 1), hint)
            return arranged.with_rows(range(place))
    return arranged


def _numbered_treatments(arranged: Arranged) -> Arranged:
    """A meta-analysis of two treatments has no t[,1] and t[,2]. Any further column might name them."""
    table = arranged.table
    if not all(
        name.endswith("]") or name == "comment" or f"{name}[]" in table.header for name in table.header
    ):
        return arranged
    arranged = arranged.with_columns({f"treatment{arm}": [str(arm)] * len(table.rows) for arm in (1, 2)})
    note = f"{table.name} names no treatments, so every study's first arm is called 1, and its second 2."
    return arranged.with_sources({"treatment": ""}).noting(note)


def without_padding(arranged: Arranged, layout: Layout) -> Arranged:
    """Drops the arms that only fill a row out, and holds those that are left to `na`."""
    table = arranged.table
    if not table.arms:
        return arranged
    names = layout.columns.labels(Name(name="agent" if "agent" in layout.roles.assigned else "treatment"))
    outcomes = [table.column(name) for name in columns_of(layout, *OUTCOME_ROLES)]
    stated = [math.nan] * len(table.rows)
    if na := table.named("na"):
        stated = layout.columns.plain.numbers(Name(name=na)).values.tolist()

    def is_padding(row: int, arm: int) -> bool:
        absent = arm > stated[row] or (arm > 1 and MISSING.fullmatch(names[row]))
        return bool(absent) and all(MISSING.fullmatch(c[row]) or FILLER.fullmatch(c[row]) for c in outcomes)

    kept = [row for row, arm in enumerate(table.arms) if not is_padding(row, arm)]
    arms = Counter(table.rows[row] for row in kept)
    faults = {
        line: (
            f"na is {count:g}, but the row has {counted(arms[line], 'arm')}",
            "correct na, or put NA in every cell of an arm that is not to be used",
        )
        for line, count in zip(table.rows, stated, strict=True)
        if not math.isnan(count) and count != arms[line]
    }
    if silent := next((line for line in faults if not arms[line]), None):
        raise error(faults[silent][0], replace(table.at(0), line=silent), faults[silent][1])
    return replace(arranged.with_rows(kept), faults={**arranged.faults, **faults})


def baseline_variance(arranged: Arranged, layout: Layout) -> Arranged:
    """Beside differences, `V` is the variance of the first arm. Only multi-arm trials need it."""
    table, se = arranged.table, column_of(layout, "se")
    if not (table.arms and se and layout.outcome is CONTRAST and (column := table.named("V"))):
        return arranged
    variance = layout.columns.plain.numbers(Name(name=column))
    arms, cells, faults = Counter(table.rows), list(table.column(se)), dict(arranged.faults)
    for row, line in enumerate(table.rows):
        if table.arms[row] == 1 and arms[line] > 2 and MISSING.fullmatch(cells[row]):
            if variance.values[row] > 0:
                cells[row] = f"{math.sqrt(variance.values[row]):.17e}"
            elif not variance.is_blank(row):
                impossible = (f"V is {variance.values[row]:g}", "give the variance of the first arm's mean")
                faults[line] = variance.faults.get(row, impossible)
    return replace(arranged.with_columns({se: cells}), faults=faults)
