"""The numbers and verdicts in the `results.json` of a format 1 folder, put in place of today's."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.analysis.deviance import Goodness, PointDeviance
from mbdsl.analysis.identification import Finding
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import SUMMARY
from mbdsl.decision import Appraised
from mbdsl.decision.economics import Choice, Step
from mbdsl.results import Run
from mbdsl.results.comparison import Compared


def _over(row: Mapping[str, Any], saved: Mapping[str, Any]) -> Row:
    """The saved numbers in a row that was worked out again. JSON has null for a number that is not finite."""
    return {key: value if saved.get(key) is None else saved[key] for key, value in row.items()}


def _rows(rows: list[Row], find: Callable[[Row], Mapping[str, Any] | None]) -> list[Row]:
    return [_over(row, find(row) or {}) for row in rows]


def _finding(saved: Row) -> Finding:
    return Finding(tuple(saved["parameters"]), saved["cause"], saved["remedy"])


def _numbers(saved: Row) -> Row:
    return {key: math.nan if value is None else value for key, value in saved.items()}


def restore_fit(fit: Fitted, saved: Row) -> None:
    def at_cutoff(row: Row, entry: Row) -> Row:
        return dict(entry["cutoffs"][row["cutoff"]]) if "cutoff" in row else entry

    def effect(row: Row) -> Row:
        return {name: saved["parameters"][f"d[{row['treatment']}]"][name] for name in SUMMARY}

    failure, pairs = saved["sampler"]["failure"], saved.get("contrasts", {})
    fit.restore(
        {
            "failure": _finding(failure) if failure else None,
            "warnings": list(map(_finding, saved["warnings"])),
            "goodness": Goodness(**_numbers(saved["fit"])),
            "points": [PointDeviance(**_numbers(point), used=True) for point in saved["deviance"]],
            "summaries": {key: _over(row, saved["parameters"][key]) for key, row in fit.summaries.items()},
            "classes": {
                key: {name: _over(row, saved["classes"][key][name]) for name, row in statistics.items()}
                for key, statistics in fit.classes.items()
            },
            "effects": _rows(fit.effects, effect),
            "new_study": _rows(fit.new_study, lambda row: saved["new_study"][row["treatment"]]),
            "contrasts": _rows(
                fit.contrasts, lambda row: pairs.get("{treatment} vs {versus}".format_map(row))
            ),
            "predicted_effects": _rows(
                fit.predicted_effects, lambda row: saved["predicted_effects"][row["treatment"]]
            ),
            "predictions": _rows(
                fit.predictions, lambda row: at_cutoff(row, saved["predictions"][row["treatment"]])
            ),
            "absolute_effects": _rows(
                fit.absolute_effects,
                lambda row: at_cutoff(row, saved["absolute_effects"][row["measure"]][row["treatment"]]),
            ),
            "ranks": _rows(fit.ranks, lambda row: saved["ranks"][row["treatment"]]),
            "doses": _rows(fit.doses, lambda row: saved["doses"][row["agent"]][row["dose"]]),
        }
    )


def restore_decision(appraised: Appraised, saved: Row) -> None:
    options = appraised.decision.options
    summaries = {
        name: {option: _numbers(row) for option, row in rows.items()}
        for name, rows in saved["quantities"].items()
    }
    appraised.restore({"summaries": summaries, "notes": saved["notes"]})
    if not appraised.decision.economic:
        return
    curve = [
        Choice(
            row["threshold"],
            options.index(row["optimal"]),
            np.array([*row["p_optimal"].values()]),
            row["evpi"],
            row["evpi_mcse"],
        )
        for row in saved["ceac"]
    ]
    steps = [
        Step(
            row["status"],
            None if row["versus"] is None else options.index(row["versus"]),
            row["icer"],
            row["icer_mcse"],
        )
        for row in map(saved["options"].__getitem__, options)
    ]
    by_threshold = {choice.threshold: choice for choice in curve}
    appraised.restore(
        {
            "steps": steps,
            "choices": [by_threshold[threshold] for threshold in appraised.decision.thresholds],
            "usual_curve": curve,
            "net_benefit_rows": saved["net_benefit"],
            "information_rows": saved["value_of_information"],
        }
    )


def restore_run(run: Run, saved: Row) -> None:
    run.restore(
        {
            "compared": [Compared(name, **row) for name, row in saved["comparison"].items()],
            "loo_rows": [{"model": name, **_numbers(row)} for name, row in saved["loo"].items()],
        }
    )
