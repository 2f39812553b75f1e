"""The tables of Stata's `network` command, in its augmented, standard and pairs formats.

`_design` lists the codes of a study's treatments. The arms' own columns end in those codes (augmented), in
0, 1, 2 ... (standard), or in 1 and 2 (pairs). `_y` holds the contrasts, and `_S` their covariance.
"""

import math
import re
from dataclasses import replace
from decimal import Decimal
from itertools import combinations

from mbdsl.data.arrange.arranged import Arranged, column_of
from mbdsl.data.layout import Layout
from mbdsl.data.numbers import NumberReader, Unreadable
from mbdsl.data.wide import arm_columns
from mbdsl.ir.expression import Name, number_text
from mbdsl.ir.problems import error

PAIR_ROLES = {"treatment": "_t2", "versus": "_t1", "diff": "_y", "se": "_stderr"}
LETTERED = re.compile(r"(d|r|events?|n|mean|sd)([A-Z][A-Za-z0-9]*)")


def has_contrasts(header: list[str]) -> bool:
    return set(PAIR_ROLES.values()) <= set(header) or (
        "_design" in header and any(name.startswith("_y_") for name in header)
    )


def network_table(arranged: Arranged) -> Arranged:
    header, wide = arranged.table.header, arranged.data.wide
    if not has_contrasts(header):
        return _before_setup(arranged) if wide and not arm_columns(header) else arranged
    if arranged.states("treatment", "agent", "versus", "diff"):
        return arranged
    # Stata shows a missing number as a full stop.
    columns = [["" if cell == "." else cell for cell in column] for column in arranged.table.columns]
    arranged = replace(arranged, table=replace(arranged.table, columns=columns))
    if not wide:
        # These would be taken for the sizes of a comparison's treatment and versus, which they are not.
        arranged = arranged.renamed({"n1": "", "n2": ""})
    if "_t1" in header and "_y" in header:
        return arranged.with_roles({"treatment": "_t"} if wide else PAIR_ROLES)

    designs = [cell.split() for cell in arranged.table.column("_design")]
    for row, design in enumerate(designs):
        if not 2 <= len(design) <= 99:
            hint = "list the codes of its treatments, with spaces between them"
            raise error("_design does not give this study 2 to 99 arms", arranged.table.at(row), hint)
    suffixes = designs
    if "_contrast_1" in header:
        suffixes = [[str(arm) for arm in range(len(design))] for design in designs]
    if wide:
        return _as_arms(arranged, designs, suffixes).with_sources({"treatment": "_design"})
    return _as_contrasts(arranged, designs, suffixes)


def _before_setup(arranged: Arranged) -> Arranged:
    """dA nA dB nB, with blanks for the treatments that a study lacks."""
    table = arranged.table
    matches = [match for name in table.header if (match := LETTERED.fullmatch(name))]
    codes = [match[2] for match in matches if match[1] == "n"]
    if not 2 <= len(codes) <= 99:
        return arranged
    cells = {code: [table.column(match[0]) for match in matches if match[2] == code] for code in codes}
    designs = [
        [code for code in codes if any(column[row] not in ("", ".", "NA") for column in cells[code])]
        for row in range(len(table.rows))
    ]
    note = f"The treatments of {table.name} are named by the endings of its columns."
    return _as_arms(arranged, designs, designs).with_sources({"treatment": ""}).noting(note)


def _as_arms(arranged: Arranged, designs: list[list[str]], suffixes: list[list[str]]) -> Arranged:
    """An arm that Stata made up for a study without the reference is not in its design, and so is dropped."""
    table, endings = arranged.table, {suffix for study in suffixes for suffix in study}
    by_name = dict(zip(table.header, table.columns, strict=True))
    first = min(endings, default="")
    stems = [name.removesuffix(first) for name in by_name if name.endswith(first) and name[:1] != "_"]
    stems = [stem for stem in stems if stem and all(stem + ending in by_name for ending in endings)]
    if not stems:
        raise arranged.refusal("this table holds no arms", "remove 'wide' to read its contrasts")
    columns = {}
    for arm in range(max(map(len, designs))):
        columns[f"treatment{arm + 1}"] = [design[arm] if arm < len(design) else "" for design in designs]
        for stem in stems:
            columns[f"{stem}_{arm + 1}"] = [
                by_name[stem + study[arm]][row] if arm < len(study) else ""
                for row, study in enumerate(suffixes)
            ]
    replaced = [stem + ending for stem in stems for ending in endings]
    replaced += [name for name in by_name if name.startswith(("_y_", "_S_", "_contrast_"))]
    return arranged.renamed(dict.fromkeys(replaced, "")).with_columns(columns)


def _as_contrasts(arranged: Arranged, designs: list[list[str]], suffixes: list[list[str]]) -> Arranged:
    """Every pair of a study's arms, from which the reading works out the same covariance again."""
    table, reader = arranged.table, NumberReader(arranged.table)
    places = {name: i for i, name in enumerate(table.header)}
    baselines = sorted({code for study in suffixes for code in study if f"_y_{code}" not in places})
    if len(baselines) > 1:
        cause = f"the columns _y_{baselines[0]} and _y_{baselines[1]} are both missing"
        raise arranged.refusal(cause, "only the reference has none; save the whole table from Stata")

    def number(row: int, name: str) -> float:
        try:
            if name not in places:
                raise Unreadable("is missing", "save the whole table from Stata")
            return reader.read(places[name], row)
        except Unreadable as fault:
            raise error(f"{name} {fault.args[0]}", table.at(row), fault.args[1]) from None

    def estimate(row: int, arm: str) -> float:
        return 0 if arm in baselines else number(row, f"_y_{arm}")

    def variance(row: int, a: str, b: str) -> float:
        weights = {f"_S_{arm}_{arm}": 1 for arm in (a, b) if arm not in baselines}
        if len(weights) == 2:
            weights[f"_S_{a}_{b}" if f"_S_{a}_{b}" in places else f"_S_{b}_{a}"] = -2
        terms = [weight * number(row, name) for name, weight in weights.items()]
        # A made-up reference arm adds a huge variance to each term, which cancels only if no digit was lost.
        typed = (
            Decimal(table.column(name)[row].replace(",", ".").replace("\u2212", "-")) for name in weights
        )
        last_digit = 10.0 ** min(0, *(int(cell.as_tuple().exponent) for cell in typed), 0)
        if sum(terms) <= 0 or (max(terms) > 100 * sum(terms) and last_digit > sum(terms) / 100):
            cause = f"_S does not give the variance of {b} against {a}, or not to enough digits"
            raise error(cause, table.at(row), "use the .dta file, or run 'network convert pairs' first")
        return sum(terms)

    pairs = [
        (row, i, j) for row, design in enumerate(designs) for i, j in combinations(range(len(design)), 2)
    ]
    codes = [(row, suffixes[row][i], suffixes[row][j]) for row, i, j in pairs]
    columns = {
        "_t1": [designs[row][i] for row, i, _ in pairs],
        "_t2": [designs[row][j] for row, _, j in pairs],
        "_y": [f"{estimate(row, b) - estimate(row, a):.17e}" for row, a, b in codes],
        "_stderr": [f"{math.sqrt(variance(*pair)):.17e}" for pair in codes],
    }
    sources = {"_t1": "_design", "_t2": "_design", "_y": "_y_*", "_stderr": "_S_*"}
    if not arranged.roles.available("study"):
        columns["study"], sources["study"] = [f"row {table.rows[row]}" for row, _, _ in pairs], ""
    arranged = arranged.with_rows(row for row, _, _ in pairs)
    return arranged.with_columns(columns).with_roles(PAIR_ROLES).with_sources(sources)


def uncorrected_counts(arranged: Arranged, layout: Layout) -> Arranged:
    """Where a study has a zero cell, `network setup` adds a half to each cell. The likelihood needs none."""
    table, events, n = arranged.table, column_of(layout, "events"), column_of(layout, "n")
    if not (table.arms and events and "_design" in table.header):
        return arranged
    counts = layout.columns.numbers(Name(name="events")).values
    whole = {line for line, count in zip(table.rows, counts, strict=True) if count % 1 != 0.5}
    corrected = [row for row, line in enumerate(table.rows) if line not in whole]
    if not corrected:
        return arranged
    added = {events: 0.5}
    if n and "exposure" not in layout.roles.assigned:
        added[n] = 1
    for name, amount in added.items():
        values, cells = layout.columns.plain.numbers(Name(name=name)).values, list(table.column(name))
        for row in (row for row in corrected if not math.isnan(values[row])):
            cells[row] = number_text(values[row] - amount)
        arranged = arranged.with_columns({name: cells})
    return arranged.noting(f"The halves that Stata added for zero cells in {table.name} are taken off again.")
