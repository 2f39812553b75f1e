"""What the checks found, for reading."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mbdsl.analysis import Fitted
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import estimate
from mbdsl.plan.questions import Scale
from mbdsl.report.fits import with_trust
from mbdsl.report.layout import GAP, Block, Table, Text, table
from mbdsl.results import Run
from mbdsl.results.wording import CHECK_TITLES

MOST_ROWS = 12
Cells = dict[str, str]  # by heading


class Layout(NamedTuple):
    cells: Callable[[Row, Scale], Cells]
    labels: int  # how many of the first cells hold words
    interest: Callable[[Row], float] | None = None  # When only some rows fit, the highest are shown.


def _ume_cells(row: Row, scale: Scale) -> Cells:
    fits = (fit for fit in ("model", "split", "ume", "interaction") if fit in row)
    return {"study": row["study"], "point": row["label"]} | {
        f"{fit} deviance": f"{row[fit]:.1f}" for fit in fits
    }


def _nodesplit_cells(row: Row, scale: Scale) -> Cells:
    return {
        "comparison": f"{row['treatment']} vs {row['versus']}",
        "direct": estimate(row["direct"], scale.is_ratio),
        "indirect": estimate(row["indirect"], scale.is_ratio),
        "p": f"{row['p']:.2f}" if row["p"] >= 0.01 else "<0.01",
    }


def _comparator_cells(row: Row, scale: Scale) -> Cells:
    trial = "{study}: {treatment} vs {versus}, by {comparator}".format_map(row)
    return {
        "trial, by way of": f"{trial} !" if row["outside"] else trial,
        "the trial": estimate(row["trial"], scale.is_ratio),
        "comparator alone": estimate(row["alone"], scale.is_ratio),
        "whole network": estimate(row["network"], scale.is_ratio),
    }


def _comparator_interest(row: Row) -> float:
    """First the trials that the comparator alone misses but the network does not, then those not refitted."""
    interest = 2 if row["outside"] and not row["network_outside"] else 0
    return interest if row["used"] else interest + 1


def _shift_cells(row: Row) -> Cells:
    cells = {"moves most": row["moves_most"] or "", "by SDs": f"{row['shift']:+.2f}"}
    if "tau" in row:
        cells["tau"] = f"{row['tau']:#.2g}"
    return cells


def _influence_cells(row: Row, scale: Scale) -> Cells:
    return {"without": row["study"], **_shift_cells(row)}


def _loo_cells(row: Row, scale: Scale) -> Cells:
    return {"study": row["study"], "elpd": f"{row['elpd']:.2f}", "Pareto k": f"{row['pareto_k']:.2f}"}


def _predictive_cells(row: Row, scale: Scale) -> Cells:
    return {
        "study": row["study"],
        "point": row["label"],
        "observed": f"{row['observed']:.3g}",
        "replicates": estimate(row),
    }


def _priors_cells(row: Row, scale: Scale) -> Cells:
    change = "{parameter} ~ {prior}" if row["prior"] else "{parameter}, {change}"
    return {"prior": change.format_map(row), **_shift_cells(row), "width": f"x{row['width_ratio']:.2f}"}


LAYOUTS = {
    "ume": Layout(_ume_cells, 2),
    "nodesplit": Layout(_nodesplit_cells, 1, lambda row: -row["p"]),
    "common_comparator": Layout(_comparator_cells, 1, _comparator_interest),
    "influence": Layout(_influence_cells, 2, lambda row: abs(row["shift"])),
    "loo": Layout(_loo_cells, 1),
    "predictive": Layout(_predictive_cells, 2),
    "priors": Layout(_priors_cells, 2, lambda row: abs(row["shift"]) + abs(row["width_ratio"] - 1)),
}


def _check_table(layout: Layout, rows: list[Row], scale: Scale) -> Table:
    by_heading = [layout.cells(row, scale) for row in rows]
    headings = list(dict.fromkeys(heading for cells in by_heading for heading in cells))
    body = [[cells.get(heading, "") for heading in headings] for cells in by_heading]
    for line, row in zip(body, rows, strict=True):
        line[0] = with_trust(line[0], row.get("converged", True))
    return table(headings, body, layout.labels)


def describe_check(name: str, fit: Fitted, word: str, most: float) -> Iterator[Block]:
    """With at `most` so many rows. A table with no order of interest is shown only if there is no limit."""
    check, layout = fit.checks[word], LAYOUTS[word]
    yield Text(f"{CHECK_TITLES[word]} {'of' if word == 'ume' else 'for'} {name}", "heading")
    rows = check.rows if most == math.inf or layout.interest else []
    if layout.interest and len(rows) > most:
        rows = sorted(rows, key=layout.interest, reverse=True)[: int(most) // 2]
    if rows:
        yield _check_table(layout, rows, fit.plan.scale)
        notes = []
        if "treatment" in rows[0]:
            notes.append(f"Each effect is the {fit.plan.scale.effect}.")
        if any(row.get("outside") for row in rows):
            notes.append("! marks an estimate outside the trial's interval.")
        if len(rows) < len(check.rows):
            notes.append(f"These are the {len(rows)} most telling rows of {len(check.rows)}.")
        if notes:
            yield Text(" ".join(notes), "aside")
    yield from (Text(check.verdict), GAP)


def describe_checks(run: Run, in_full: bool, detail: bool) -> Iterator[Block]:
    most: float = MOST_ROWS if in_full else 0
    if detail:
        most = math.inf
    for name, fit in run.models.items():
        for word in fit.checks:
            yield from describe_check(name, fit, word, most)
