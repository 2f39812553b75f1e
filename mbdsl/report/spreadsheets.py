"""Every table of a run as CSV."""

import csv
import math
from collections.abc import Iterable, Iterator, Sequence
from io import StringIO

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.analysis.contrasts import league_column, league_text
from mbdsl.analysis.direct.results import on_scale
from mbdsl.analysis.rows import Row, flat
from mbdsl.analysis.times import RESTRICTED_MEAN
from mbdsl.data.numbers import NUMBER
from mbdsl.decision import Appraised
from mbdsl.report.columns import published, without
from mbdsl.report.decision_data import decision_tables
from mbdsl.results import Run
from mbdsl.results.beside import sensitivity, side_by_side
from mbdsl.results.wording import conditions, with_conditions

LEAST_DRAWS, MOST_DRAWS = 1000, 10_000
# Of a table of draws, unless the least number of draws needs more.
MOST_CELLS, MOST_CELLS_OVER_TIME = 400_000, 150_000
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
Named = tuple[str, Iterable[Row]]  # a table with its name


def _cell(value: object, guard: str) -> object:
    """A spreadsheet would run text that starts like a formula, so the guard goes in front of it."""
    if isinstance(value, str) and value.startswith(FORMULA_STARTS) and not NUMBER.fullmatch(value):
        return guard + value
    return "" if isinstance(value, float) and math.isnan(value) else value


def csv_bytes(rows: Iterable[Sequence[object]], delimiter: str = ",", guard: str = "'") -> bytes:
    return _written(([_cell(value, guard) for value in row] for row in rows), delimiter)


def _written(rows: Iterable[Sequence[object]], delimiter: str) -> bytes:
    """With a byte-order mark, without which Excel misreads accents."""
    text = StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue().encode("utf-8-sig")


def _draws(appraised: Appraised) -> bytes:
    """Most values recur, for each option or each draw, so each distinct one is formatted only once."""
    decision, columns = appraised.decision, []
    most = (MOST_CELLS_OVER_TIME if decision.clock else MOST_CELLS) // (
        len(decision.options) * (2 + len(decision.quantities))
    )
    for name, column in appraised.columns(min(max(most, LEAST_DRAWS), MOST_DRAWS)).items():
        values, index = np.unique(column, return_inverse=True)
        if values.dtype.kind == "f":
            texts = [f"{value:.10g}" for value in values.tolist()]
        else:
            texts = [str(_cell(value, "'")) for value in values.tolist()]
        columns.append([_cell(name, "'"), *np.array(texts, object)[index].tolist()])
    return _written(zip(*columns, strict=True), ",")


def tables(run: Run) -> Iterator[tuple[str, str, bytes]]:
    """The model or decision that each is about, if any; its name; and its content."""
    by_owner: list[tuple[str, Iterable[Named]]] = [("", _of_run(run))]
    by_owner += [(_owner(name, fit), _of_fit(fit)) for name, fit in run.fits.items()]
    by_owner += [(_owner(name, fit), _of_trials(fit)) for name, fit in run.models.items()]
    by_owner += [
        (_owner(name, appraised), decision_tables(appraised)) for name, appraised in run.decisions.items()
    ]
    for owner, named in by_owner:
        for name, nested in named:
            if rows := list(map(flat, nested)):
                header = list(dict.fromkeys(column for row in rows for column in row))
                yield owner, name, csv_bytes([header, *([row.get(key) for key in header] for row in rows)])
    for name, appraised in run.decisions.items():
        yield _owner(name, appraised), "draws", _draws(appraised)


def _owner(name: str, record: Fitted | Appraised) -> str:
    """A table is read away from the report and its warnings, so its file's name must carry one."""
    return name if record.converged else f"{name}.UNTRUSTWORTHY"


def _of_run(run: Run) -> Iterator[Named]:
    yield "comparison", run.comparison_rows()
    yield "classes", run.class_rows()
    yield "loo", published(run.loo_rows)
    yield "sensitivity", (row for outcome in run.outcomes for row in sensitivity(run.models, outcome).rows())
    if run.outcomes:
        yield "outcomes", side_by_side(run.models, run.outcomes).rows()


def _of_fit(fit: Fitted) -> Iterator[Named]:
    yield "parameters", ({"parameter": key, **summary} for key, summary in fit.summaries.items())
    yield "priors", (prior._asdict() for prior in fit.priors)
    yield "deviance", (point._asdict() for point in fit.points)
    yield from ((f"check_{word}", published(check.rows)) for word, check in fit.checks.items())
    if not fit.plan.has_effects:
        return
    relative, absolute = conditions(fit.plan), conditions(fit.plan, absolute=True)
    contrasts = [*fit.natural_contrasts, *fit.contrasts] if fit.plan.scale.is_ratio else fit.contrasts
    yield "contrasts", _given(contrasts, relative)
    yield "new_study", _given(fit.natural_new_study, relative)
    yield "league", league_rows(fit)
    yield "predictions", _given(fit.predictions, absolute)
    yield "absolute_effects", _given(fit.absolute_effects, absolute)
    yield "ranks", _given(map(_rank_columns, fit.ranks), relative)
    yield "components", fit.components
    yield "populations", fit.populations
    yield "population_ranks", map(_rank_columns, fit.population_ranks)
    yield "overlap", fit.overlap
    yield "residual_sds", fit.residual_sds
    yield "times", fit.times
    yield (
        "lifetimes",
        (row | {"up_to": fit.plan.time if row["answer"] == RESTRICTED_MEAN else ""} for row in fit.lifetimes),
    )
    yield "time_ranks", map(_rank_columns, fit.time_ranks)
    yield "target_times", fit.target_times
    yield "doses", fit.doses
    yield "target_doses", fit.target_doses
    yield "equivalent_doses", fit.equivalent_doses


def _given(rows: Iterable[Row], words: str) -> Iterable[Row]:
    """A file is read apart from the report, so it must say what time or population it is for."""
    return (row | {"given": words} for row in rows) if words else rows


def _of_trials(fit: Fitted) -> Iterator[Named]:
    yield "studies", fit.studies
    yield "covariates", fit.covariates
    for name in ("trial_results", "pairwise"):
        rows: list[Row] = []
        for view in map(fit.of_parameter, fit.views or [None]):
            own, scale = getattr(view, name), view.plan.scale
            rows += [*on_scale(own, scale, "natural"), *own] if scale.is_ratio else own
        yield name, rows


def league_rows(fit: Fitted) -> Iterator[Row]:
    scale, among = fit.plan.scale, set(fit.paired or fit.plan.trials.treatments)
    treatments = [treatment for treatment in fit.plan.shown if treatment in among]
    labels, corner = (
        [t.label for t in treatments],
        with_conditions(f"{scale.effect} of the row against the column", fit.plan),
    )
    table: Iterable[Sequence[str]]
    if fit.paired:
        table = league_text(fit.contrasts, labels, scale.is_ratio)
    else:  # The pairs are too many to keep whole summaries of.
        table = zip(*(league_column(fit.estimates, treatments, each) for each in treatments), strict=True)
    for label, cells in zip(labels, table, strict=True):
        yield dict(zip([corner, *labels], [label, *cells], strict=True))


def _rank_columns(row: Row) -> Row:
    by_rank = {f"p_rank_{rank}": p for rank, p in enumerate(row["probabilities"], 1)}
    return without(row, "probabilities") | by_rank
