"""Every table of a run as CSV."""

import csv
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from io import StringIO
from typing import Any

import numpy as np

from mbdsl.analysis import Fit
from mbdsl.analysis.contrasts import contrasts, league, measure
from mbdsl.analysis.frames import flat
from mbdsl.analysis.predictions import absolute_effects, predictions
from mbdsl.analysis.ranks import rank_probabilities, rank_rows
from mbdsl.data.numbers import NUMBER
from mbdsl.decision import Appraisal
from mbdsl.report.as_json import MOST_TREATMENTS_PAIRED
from mbdsl.results import Results

MOST_DRAWS = 10_000
Rows = Iterable[Mapping[Any, Any]]


def _cell(value: object, guard: str) -> object:
    """A spreadsheet would run text that starts like a formula, so the guard goes in front of it."""
    if isinstance(value, str):
        return (
            guard + value
            if value.startswith(("=", "+", "-", "@", "\t", "\r")) and not NUMBER.fullmatch(value)
            else value
        )
    return "" if isinstance(value, float) and math.isnan(value) else value


def csv_bytes(rows: Iterable[Sequence[object]], delimiter: str = ",", guard: str = "'") -> bytes:
    return _written(([_cell(value, guard) for value in row] for row in rows), delimiter)


def _written(rows: Iterable[Sequence[object]], delimiter: str) -> bytes:
    """With a byte-order mark, without which Excel misreads accents."""
    text = StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue().encode("utf-8-sig")


def _draws(appraisal: Appraisal) -> bytes:
    """Most values recur, for each option or each draw, and are put into digits once."""
    columns = []
    for name, column in appraisal.columns(MOST_DRAWS).items():
        values, index = np.unique(column, return_inverse=True)
        texts = np.array([str(_cell(value, "'")) for value in values.tolist()], object)
        columns.append([_cell(name, "'"), *texts[index].tolist()])
    return _written(zip(*columns, strict=True), ",")


def tables(results: Results) -> Iterator[tuple[str, str, bytes]]:
    """The model or decision that each is about, if any; its name; and its content."""
    found: list[tuple[str, str, Rows]] = [
        ("", "comparison", results.comparison_rows()),
        ("", "classes", results.class_rows()),
        ("", "loo", results.loo_rows()),
    ]
    found += [(_marked(name, fit), *table) for name, fit in results.fits.items() for table in _of_fit(fit)]
    for name, appraisal in results.decisions.items():
        found += [(_marked(name, appraisal), *table) for table in _of_decision(appraisal)]
    for owner, name, given in found:
        if rows := list(map(flat, given)):
            header = list(dict.fromkeys(key for row in rows for key in row))
            yield owner, name, csv_bytes([header, *([row.get(key) for key in header] for row in rows)])
    yield from ((_marked(name, found), "draws", _draws(found)) for name, found in results.decisions.items())


def _marked(name: str, found: Fit | Appraisal) -> str:
    """A table is read away from the report and its warnings."""
    return name + ".UNTRUSTWORTHY" * (not found.converged)


def _of_fit(fit: Fit) -> Iterator[tuple[str, Rows]]:
    yield "parameters", ({"parameter": key, **row} for key, row in fit.summaries.items())
    yield "priors", (prior._asdict() for prior in fit.used_priors)
    yield "deviance", (point._asdict() for point in fit.points)
    yield from ((f"check_{word}", check.rows) for word, check in fit.checks.items())
    if not fit.lowered.consistent:
        return
    estimates, trialled, at = fit.estimates, fit.lowered.network.treatments, fit.estimates.population()
    reference, *others = shown = estimates.tabulated
    groups = [shown] if len(shown) <= MOST_TREATMENTS_PAIRED else [[reference, other] for other in others]
    scales = {measure(estimates, scale): scale for scale in ("natural", "link")}
    yield (
        "contrasts",
        (row for scale in scales.values() for group in groups for row in contrasts(estimates, group, scale)),
    )
    if fit.lowered.tau:
        yield (
            "new_study",
            (
                row
                for other in others
                for row in contrasts(estimates, [reference, other], "natural", new_study=True)
            ),
        )
    if len(groups) == 1:
        corner, labels = (
            f"{measure(estimates, 'natural')} of the row against the column",
            [t.label for t in shown],
        )
        cells = league(estimates, shown, "natural", None, {}, False)
        yield (
            "league",
            (
                dict(zip([corner, *labels], [label, *row], strict=True))
                for label, row in zip(labels, cells, strict=True)
            ),
        )
    if fit.model.baseline:
        yield "predictions", predictions(estimates, shown, at)
        yield "absolute_effects", absolute_effects(estimates, others, reference, at)
    if fit.model.better:
        chances = rank_probabilities(estimates, trialled, {})
        pairs = zip(rank_rows(trialled, chances), chances.tolist(), strict=True)
        yield "ranks", (row | {f"p_rank_{i}": p for i, p in enumerate(own, 1)} for row, own in pairs)
    yield "doses", fit.doses


def _of_decision(appraisal: Appraisal) -> Iterator[tuple[str, Rows]]:
    yield "quantities", appraisal.quantity_rows()
    if appraisal.decision.economic:
        yield "incremental", appraisal.incremental_rows()
        yield "net_benefit", appraisal.net_benefit_rows()
        yield "acceptability", appraisal.acceptability_rows()
        yield "value_of_information", appraisal.information_rows
