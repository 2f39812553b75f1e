"""What the checks found, for reading."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from mbdsl.analysis import Fitted
from mbdsl.analysis.direct.results import comparison_name, ends_of
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import estimate_column
from mbdsl.diagnostics import contributions, thresholds
from mbdsl.plan.questions import Scale
from mbdsl.report.fits import with_trust
from mbdsl.report.layout import GAP, Block, Table, Text, table
from mbdsl.results import Run
from mbdsl.results.wording import amount, check_title

MOST_ROWS = 12


class Estimate(NamedTuple):
    """It is written once its whole column is known."""

    summary: Row
    exponentiate: bool


Cell = str | float | Estimate  # A float, too, takes the decimals of its column.
Cells = Mapping[str, Cell]  # by heading


class Layout(NamedTuple):
    cells: Callable[[Row, Scale], Cells]
    labels: int  # how many of the first cells hold words
    interest: Callable[[Row], float] | None = None  # When only some rows fit, the highest are shown.
    note: str = ""  # on how to read the table. {effect} and {on_link} stand for the scales.


def _ume_cells(row: Row, scale: Scale) -> Cells:
    fits = (fit for fit in ("model", "split", "ume", "interaction") if fit in row)
    deviances = {f"{fit} deviance": f"{row[fit]:.1f}" for fit in fits}
    return {"study": row["study"], "point": row["label"], **deviances}


def _additivity_cells(row: Row, scale: Scale) -> Cells:
    return {
        "further term": row["term"],
        "kind": row["kind"],
        "studies": f"{row['studies']:,}",
        "departure": Estimate(row["departure"], scale.is_ratio),
        "p": f"{row['p']:.2f}" if row["p"] >= 0.01 else "<0.01",
        "change in DIC": f"{row['delta_dic']:+z.1f}",
    }


def _proportional_cells(row: Row, scale: Scale) -> Cells:
    p = f"{row['p']:.2f}" if row["p"] >= 0.01 else "<0.01"
    return {"study": row["study"], "chi-squared": f"{row['chi_squared']:.1f}", "df": str(row["df"]), "p": p}


def _nodesplit_cells(row: Row, scale: Scale) -> Cells:
    return {
        "comparison": f"{row['treatment']} vs {row['versus']}",
        "direct": Estimate(row["direct"], scale.is_ratio),
        "indirect": Estimate(row["indirect"], scale.is_ratio),
        "ratio" if scale.is_ratio else "difference": Estimate(row["difference"], scale.is_ratio),
        "p": f"{row['p']:.2f}" if row["p"] >= 0.01 else "<0.01",
    }


def _comparator_cells(row: Row, scale: Scale) -> Cells:
    trial = "{study}: {treatment} vs {versus}, by {comparator}".format_map(row)
    return {
        "trial, by way of": f"{trial} !" if row["outside"] else trial,
        "the trial": Estimate(row["trial"], scale.is_ratio),
        "comparator alone": Estimate(row["alone"], scale.is_ratio),
        "whole network": Estimate(row["network"], scale.is_ratio),
    }


def _comparator_interest(row: Row) -> float:
    """First the trials that the comparator alone misses but the network does not, then those not refitted."""
    interest = 2 if row["outside"] and not row["network_outside"] else 0
    return interest if row["used"] else interest + 1


def _shift_cells(row: Row) -> Cells:
    cells: dict[str, Cell] = {"moves most": row["moves_most"] or "", "by SDs": f"{row['shift']:+.2f}"}
    if "tau" in row:
        cells["tau"] = float(row["tau"])
    return cells


def _influence_cells(row: Row, scale: Scale) -> Cells:
    return {"without": row["study"], **_shift_cells(row)}


def _loo_cells(row: Row, scale: Scale) -> Cells:
    return {"study": row["study"], "elpd": f"{row['elpd']:.2f}", "Pareto k": f"{row['pareto_k']:.2f}"}


def _predictive_cells(row: Row, scale: Scale) -> Cells:
    return {
        "study": row["study"],
        "point": row["label"],
        "observed": float(row["observed"]),
        "replicates": Estimate(row, False),
    }


def _priors_cells(row: Row, scale: Scale) -> Cells:
    change = "{parameter} ~ {prior}" if row["prior"] else "{parameter}, {change}"
    return {"prior": change.format_map(row), **_shift_cells(row), "width": f"x{row['width_ratio']:.2f}"}


def _contribution_cells(row: Row, scale: Scale) -> Cells:
    cells = {"estimate": comparison_name(row), "direct": f"{row['direct']:.0%}"}
    if "risk_of_bias" in row:
        return cells | {f"risk: {level}": f"{share:.0%}" for level, share in row["risk_of_bias"].items()}
    study = contributions.largest(row["study"])
    return cells | {"largest study": f"{study}, {row['study'][study]:.0%}"}


def _funnel_cells(row: Row, scale: Scale) -> Cells:
    return {
        "study": row["study"],
        "comparison": comparison_name(row),
        "residual": row["residual"],
        "SE": row["se"],
    }


def _threshold_cells(row: Row, scale: Scale) -> Cells:
    name = thresholds.result_name(row)
    return {
        "comparison or trial": f"{name} !" if row["sensitive"] else name,
        "result": "" if row["estimate"] is None else Estimate(ends_of(row, "estimate"), scale.is_ratio),
        "invariant": thresholds.invariant_texts([row], scale)[0],
        "then best": row[f"best_after_{thresholds.smallest(row)[1]}"] or "",
    }


LAYOUTS = {
    "ume": Layout(_ume_cells, 2),
    "additivity": Layout(
        _additivity_cells,
        2,
        lambda row: -row["p"],
        "A departure is the {effect} of a treatment against the sum of its parts. An interaction is one "
        "departure for all the treatments that have both of its components.",
    ),
    "proportional": Layout(_proportional_cells, 1, lambda row: -row["p"]),
    "nodesplit": Layout(_nodesplit_cells, 1, lambda row: -row["p"]),
    "common_comparator": Layout(_comparator_cells, 1, _comparator_interest),
    "influence": Layout(_influence_cells, 2, lambda row: abs(row["shift"])),
    "loo": Layout(_loo_cells, 1),
    "predictive": Layout(_predictive_cells, 2),
    "priors": Layout(_priors_cells, 2, lambda row: abs(row["shift"]) + abs(row["width_ratio"] - 1)),
    "contributions": Layout(
        _contribution_cells,
        1,
        lambda row: max(row["study"].values()),
        "Each share is of the evidence for that estimate. The saved table has every comparison and study.",
    ),
    "funnel": Layout(
        _funnel_cells, 2, note="A residual is the {on_link} less its comparison's common effect."
    ),
    "thresholds": Layout(
        _threshold_cells,
        1,
        lambda row: -thresholds.margin(row),
        "Each result is the {effect}, with its 95% confidence interval. The best treatment stays "
        "the same while "
        "any one result moves within its invariant interval. The last column names the best "
        "beyond the nearer "
        "end, and ! marks a confidence interval that reaches past an end. "
        "A comparison's interval takes its between-study SD as known. "
        "A threshold that is beyond any plausible move is not given.",
    ),
}


def _written(column: Sequence[Cell]) -> list[str]:
    estimates = [cell for cell in column if isinstance(cell, Estimate)]
    texts = iter(
        estimate_column([each.summary for each in estimates], any(e.exponentiate for e in estimates))
    )
    size = max((abs(cell) for cell in column if isinstance(cell, float)), default=0)
    return [
        next(texts) if isinstance(cell, Estimate) else cell if isinstance(cell, str) else amount(cell, size)
        for cell in column
    ]


def _check_table(layout: Layout, rows: list[Row], scale: Scale) -> Table:
    by_heading = [layout.cells(row, scale) for row in rows]
    headings = list(dict.fromkeys(heading for cells in by_heading for heading in cells))
    columns = [_written([cells.get(heading, "") for cells in by_heading]) for heading in headings]
    body = list(map(list, zip(*columns, strict=True)))
    for line, row in zip(body, rows, strict=True):
        line[0] = with_trust(line[0], row.get("converged", True))
    return table(headings, body, layout.labels)


def describe_check(name: str, fit: Fitted, word: str, most: float) -> Iterator[Block]:
    """With at `most` so many rows. A table with no order of interest is shown only if there is no limit."""
    check, layout = fit.checks[word], LAYOUTS[word]
    if "parameters" in check.facts and check.rows:
        for parameter in check.facts["parameters"]:
            yield from describe_check(f"{name}, on {parameter}", fit.of_parameter(parameter), word, most)
        return
    title = check_title(fit.plan, word)
    yield Text(f"{title} {'of' if word == 'ume' else 'for'} {name}", "heading")
    rows = check.rows if most == math.inf or layout.interest else []
    if layout.interest and len(rows) > most:
        rows = sorted(rows, key=layout.interest, reverse=True)[: int(most) // 2]
    if rows:
        yield _check_table(layout, rows, fit.plan.scale)
        notes = []
        if layout.note:
            notes.append(layout.note.format(effect=fit.plan.scale.effect, on_link=fit.plan.scale.on_link))
        elif "treatment" in rows[0]:
            notes.append(f"Each effect is the {fit.plan.scale.effect}.")
        if word == "nodesplit" and fit.plan.scale.is_ratio:
            notes.append(
                "The difference between direct and indirect is shown as their ratio, and 1 is agreement."
            )
        elif word == "nodesplit":
            notes.append("The difference is direct minus indirect.")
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
