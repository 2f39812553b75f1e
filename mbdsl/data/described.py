"""The columns of `describe` and `risk_of_bias`, by study. Unlike a covariate of the model, they may be
blank."""

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.arms import Arm
from mbdsl.data.attributes import row_size
from mbdsl.data.characteristics import JUDGEMENTS, Characteristic, Characteristics, severity
from mbdsl.data.studies import natural
from mbdsl.ir.model import Model
from mbdsl.ir.problems import Origin, Problems, error

MAX_LEVELS = 500


def read_characteristics(
    model: Model, studies: list[list[Arm]], arms: list[Arm], covariates: dict[str, dict[str | None, Array]]
) -> Characteristics:
    """`studies` holds the rows of each, and `covariates` those of the model."""
    problems, risk = Problems(), None
    columns = {
        column.casefold(): Characteristic(
            column, tuple(filter(None, by_level)), np.column_stack([*by_level.values()])
        )
        for column, by_level in covariates.items()
    }
    for column in (column for column in model.describe if column.casefold() not in columns):
        with problems.gather():
            columns[column.casefold()] = _by_study(column, studies, model.origin.of("describe").of(column))
    if judged := model.risk_of_bias:
        with problems.gather():
            _check_judgements(judged, studies)
            risk = _by_study(judged, studies, model.origin.of("risk_of_bias"))
    problems.check()
    return Characteristics(np.array([arm.n or np.nan for arm in arms]), tuple(columns.values()), risk)


def _level_order(level: str) -> tuple[int, object]:
    """Low comes before high, and other words follow those."""
    rank = severity(level)
    return len(JUDGEMENTS) if rank is None else rank, natural(level)


def _by_study(column: str, studies: list[list[Arm]], origin: Origin) -> Characteristic:
    """The mean of the rows that report it, weighted by their sizes if those are known."""
    values = {row.described[column] for rows in studies for row in rows} - {None}
    levels = tuple(sorted((value for value in values if isinstance(value, str)), key=_level_order))
    if 0 < len(levels) < len(values):
        hint = "give it the same kind of value in each"
        raise error(f"{column} is text in one table and numbers in another", origin, hint)
    if len(levels) > MAX_LEVELS:
        cause = f"{column} is text with {len(levels):,} different values, and the limit is {MAX_LEVELS}"
        raise error(cause, origin, "group them; if they are numbers, remove any units")
    place: dict[object, int] = {level: i for i, level in enumerate(levels)}
    table = np.full((len(studies), len(levels) or 1), np.nan)
    for study, rows in enumerate(studies):
        if known := [row for row in rows if row.described[column] is not None]:
            cells, sizes = [row.described[column] for row in known], np.array(list(map(row_size, known)))
            weights = sizes if sizes.all() else np.ones(len(known))
            if levels:
                table[study] = (
                    np.bincount([place[cell] for cell in cells], weights, len(levels)) / weights.sum()
                )
            elif len(set(cells)) > 1:
                table[study] = np.average(np.array(cells), weights=weights)
            else:
                table[study] = cells[0]
    return Characteristic(column, levels, table)


def _check_judgements(column: str, studies: list[list[Arm]]) -> None:
    problems = Problems()
    for rows in studies:
        judged = [row for row in rows if row.described[column] is not None]
        if other := next((r for r in judged if r.described[column] != judged[0].described[column]), None):
            cause = (
                f"study {other.study}: {column} is '{other.described[column]}' here, but "
                f"'{judged[0].described[column]}' in row {judged[0].origin.line}"
            )
            problems.add(cause, other.origin, "give each study one risk of bias")
    problems.check()
