"""Reference rows, as epidemiologists print them and dosresmeta reads them: a ratio of 1, with no limits."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from mbdsl.data.arithmetic import Array, expit
from mbdsl.data.arrange.arranged import Arranged, column_of, columns_of
from mbdsl.data.layout import Layout
from mbdsl.data.numbers import MISSING
from mbdsl.data.outcomes import CONTRAST
from mbdsl.ir.expression import Name

REFERENCE = re.compile(r"(?i)([01]([.,]0*)?\s*)?[(\[]?ref(erence|erent)?\.?[)\]]?")
# dosresmeta's codes, in its column `type`: case-control, incidence rate and cumulative incidence.
DESIGNS = {"cc", "ir", "ci"}


def blank_baselines(arranged: Arranged, layout: Layout) -> Arranged:
    """A study's baseline arm is known by its blank estimate."""
    table, columns, roles = arranged.table, layout.columns, layout.roles.assigned
    if layout.outcome is not CONTRAST or layout.roles.paired:
        return arranged
    role, null = ("ratio", 1) if "ratio" in roles else ("diff", 0)
    estimates = columns.numbers(Name(name=role))

    def is_reference(cell: str) -> bool:
        return bool(REFERENCE.fullmatch(cell))

    def says_nothing(cell: str) -> bool:
        return bool(MISSING.fullmatch(cell) and not cell.startswith("#")) or is_reference(cell)

    is_baseline = estimates.values == null
    for name in columns_of(layout, role):
        is_baseline |= np.array(list(map(is_reference, table.column(name))))
    for precision, none in (("se", 0), ("lower", null), ("upper", null)):
        if precision in roles:
            unstated = columns.numbers(Name(name=precision)).values == none
            for name in columns_of(layout, precision):
                unstated |= np.array(list(map(says_nothing, table.column(name))))
            is_baseline &= unstated
    # A column that another role needs, such as the n in se = sd / sqrt(n), keeps its cells.
    result_roles = (role, "se", "lower", "upper")
    needed = columns_of(layout, *(other for other in roles if other not in result_roles))
    for name in (name for name in columns_of(layout, *result_roles) if name not in needed):
        cells = ["" if blank else cell for cell, blank in zip(table.column(name), is_baseline, strict=True)]
        arranged = arranged.with_columns({name: cells})

    with np.errstate(all="ignore"):
        log_ratios = np.log(estimates.values) if role == "ratio" else estimates.values
    is_baseline |= np.array([estimates.is_blank(row) for row in range(columns.size)])
    return _with_arm_variances(arranged, layout, np.where(is_baseline, 0, log_ratios), is_baseline)


def _with_arm_variances(
    arranged: Arranged, layout: Layout, log_ratios: Array, is_baseline: Array
) -> Arranged:
    """From the columns `type`, `cases` and `n`, where a table has them."""
    table, n = arranged.table, column_of(layout, "n")
    kind, count = table.named("type"), table.named("cases")
    size = n or table.named("peryears") or table.named("pyears")
    if not (kind and count and size) or arranged.states("arm_variance"):
        return arranged
    designs = [cell.casefold() for cell in table.column(kind)]
    if not set(designs) & DESIGNS:
        return arranged
    numbers = [layout.columns.plain.numbers(Name(name=name)) for name in (count, size)]
    cases, sizes = (column.values for column in numbers)
    faults = {
        table.rows[row]: fault
        for column in numbers
        for row, fault in column.faults.items()
        if not column.is_blank(row)
    }
    for row in (row for row, design in enumerate(designs) if design not in DESIGNS):
        faults[table.rows[row]] = f"{kind} is '{designs[row][:40]}'", "write cc, ir or ci, as for dosresmeta"
    studies = defaultdict(list)
    for row, study in enumerate(layout.columns.labels(Name(name="study"))):
        studies[study].append(row)
    cells = [""] * len(table.rows)
    for rows in (rows for rows in studies.values() if len(rows) > 2):
        fitted = cases[rows]
        # With several reference rows, as for several outcomes, the counts are taken as they are.
        if is_baseline[rows].sum() == 1:
            fitted = fitted_cases(designs[rows[0]], fitted, sizes[rows], log_ratios[rows])
        for row, variance in zip(rows, arm_variances(designs[rows[0]], fitted, sizes[rows]), strict=True):
            cells[row] = f"{variance:.17e}" if 1e-12 <= variance <= 1e12 else ""
    if n:  # Person-time is not a number of patients.
        patients = [
            "" if design == "ir" else cell for design, cell in zip(designs, table.column(n), strict=True)
        ]
        arranged = arranged.with_columns({n: patients})
    arranged = arranged.with_columns({"arm_variance": cells}).with_roles({"arm_variance": "arm_variance"})
    arranged = replace(arranged, faults={**arranged.faults, **faults})
    note = f"In {table.name}, an arm's size is its effective one, by the method of Greenland and Longnecker."
    return arranged.with_sources({"arm_variance": f"{kind}, {count} and {size}"}).noting(note)


def fitted_cases(design: str, cases: Array, sizes: Array, log_ratios: Array) -> Array:
    """The cases, with the same total, whose crude ratios would be the published, adjusted ones."""
    with np.errstate(all="ignore"):
        if design != "cc":
            weights = sizes * np.exp(log_ratios)
            return np.asarray(cases.sum() * weights / weights.sum())
        if not (0 < cases.sum() < sizes.sum() and np.isfinite(log_ratios).all()):
            return np.full(len(cases), np.nan)
        low, high = -50.0, 50.0  # around the log odds of being a case in the reference row
        for _ in range(60):
            middle = (low + high) / 2
            fitted = sizes * expit(middle + log_ratios)
            low, high = (middle, high) if fitted.sum() < cases.sum() else (low, middle)
        return np.asarray(fitted)


def arm_variances(design: str, cases: Array, sizes: Array) -> Array:
    """Of each arm's log odds, log rate or log risk."""
    with np.errstate(all="ignore"):
        if design == "cc":
            return np.asarray(1 / cases + 1 / (sizes - cases))
        return np.asarray(1 / cases if design == "ir" else 1 / cases - 1 / sizes)
