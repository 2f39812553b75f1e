"""One study a row to one arm a row."""

import re
from collections.abc import Collection

from mbdsl.data.numbers import BLANKS
from mbdsl.data.table import Table, check_size
from mbdsl.ir.problems import Origin, error

# t1, t[,1], t.1, t_1 and "t 1"; also t..1., which is what R makes of t[,1]
ARM_NUMBER = r"(?:\[\s*,\s*(NUMBER)\s*\]|\.\.(NUMBER)\.|[._ ]?(NUMBER))"
Stems = dict[str, dict[int, int]]  # stem: arm number: column


def _numbered(stem: str, number: str) -> re.Pattern[str]:
    return re.compile(f"({stem})" + ARM_NUMBER.replace("NUMBER", number))


def arm_columns(header: list[str]) -> Stems:
    """A baseline arm may lack a column, so arm 2 is enough to make a stem."""
    stems = {match[1] for name in header if (match := _numbered(".+?", "2").fullmatch(name))}
    pattern = _numbered("|".join(map(re.escape, sorted(stems, key=len, reverse=True))), "[1-9][0-9]?")
    columns: Stems = {}
    for column, name in enumerate(header):
        if stems and (match := pattern.fullmatch(name)):
            columns.setdefault(match[1], {}).setdefault(int(match[2] or match[3] or match[4]), column)
    return columns


def looks_wide(header: list[str]) -> bool:
    stems = arm_columns(header)
    return len(stems) > 1 and any(1 in arms for arms in stems.values())


def lengthen(table: Table, roles: Collection[str], has_study: bool) -> Table:
    """`roles` are the column names, in folded case, that can have a role. Only they say which arms exist."""
    stems, place = arm_columns(table.header), Origin(table.file, table.header_row)
    if not any(1 in arms for arms in stems.values()):
        hint = "number each arm's columns, as in t1 r1 n1 t2 r2 n2; for one arm a row, remove 'wide'"
        raise error("no columns of this table are numbered by arm", place, hint)
    core = {stem: arms for stem, arms in stems.items() if stem.casefold() in roles} or stems
    numbered = {column for arms in core.values() for column in arms.values()}
    for column, name in enumerate(table.header):
        match = _numbered(".+?", "[1-9]").fullmatch(name)
        if (
            match
            and column not in numbered
            and match[1].casefold() in roles
            and match[1] not in stems.keys() - core
        ):
            cause = f"the column '{name}' looks like an arm's, but does not match the other arms' columns"
            raise error(
                cause, place, "name every arm's columns alike, once each, or give this one another name"
            )

    def cell(stem: str, row: int, number: int) -> str:
        return table.columns[stems[stem][number]][row] if number in stems[stem] else ""

    numbers = sorted({1, *(number for arms in core.values() for number in arms)})
    # Arm 1 is kept even if it is blank, so that a row with no arms is reported.
    kept = [
        (row, number)
        for row in range(len(table.rows))
        for number in numbers
        if number == 1 or any(cell(stem, row, number) not in BLANKS for stem in core)
    ]
    # A name such as RoB2 may be no arm's, so such columns can be reached both ways.
    shared = [i for i, name in enumerate(table.header) if i not in numbered and name not in core]
    by_arm = [stem for stem in stems if stem in core or stem not in table.header]
    check_size(len(kept), len(by_arm) + len(shared), table.file)
    header = [*by_arm, *(table.header[i] for i in shared)]
    columns = [[cell(stem, row, number) for row, number in kept] for stem in by_arm]
    columns += [[table.columns[i][row] for row, _ in kept] for i in shared]
    rows = [table.rows[row] for row, _ in kept]
    if not has_study:
        header.append("study")
        columns.append([f"row {number}" for number in rows])
    return Table(table.file, header, table.header_row, rows, columns, table.delimiter, [n for _, n in kept])
