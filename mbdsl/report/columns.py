"""Which columns of a record's rows go into JSON and CSV."""

from collections.abc import Iterable

from mbdsl.analysis.rows import Row

INTERNAL = ("given_first",)  # It serves only to tell whether two models' `loo` scores can be compared.


def without(row: Row, *columns: str) -> Row:
    return {column: value for column, value in row.items() if column not in columns}


def published(rows: Iterable[Row]) -> list[Row]:
    return [without(row, *INTERNAL) for row in rows]
