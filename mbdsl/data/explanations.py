"""What the output says about how the tables were read."""

from collections.abc import Sequence

from mbdsl.data.arms import Reading
from mbdsl.data.arrange import Arranged
from mbdsl.data.studies import PARTIAL, Study, described
from mbdsl.ir.problems import counted, listing

LONGEST_LIST = 20
SHOWN_OF_LONG_LIST = 10


def explain(reading: Reading, tables: Sequence[Arranged], studies: dict[str, Study]) -> None:
    for arranged in tables:
        reading.notes += arranged.notes
        # A role is shown with the file's own columns, never with one that was made in arranging them.
        roles = reading.roles[arranged.table.file]
        shown = {role: arranged.sources.get(column, column) for role, column in roles.items()}
        reading.roles[arranged.table.file] = {role: column for role, column in shown.items() if column}
    reading.notes += _about_placebo(reading)
    if left_out := _rows_left_out(reading, studies):
        reading.listed[PARTIAL.format(counted(len(left_out), "row"))] = left_out
    for heading, names in reading.listed.items():
        if len(names) > LONGEST_LIST:
            reading.listed[heading] = [
                *names[:SHOWN_OF_LONG_LIST],
                f"{len(names) - SHOWN_OF_LONG_LIST:,} more",
            ]


def _rows_left_out(reading: Reading, studies: dict[str, Study]) -> list[str]:
    """With its number, if a row that stays has the same name, as with two times or two outcomes."""
    kept = {(row.study, described(row)) for study in studies.values() for row in study.rows}
    order = {name: place for place, name in enumerate(studies)}
    rows = [row for row in reading.rows if row.study in studies and not row.selected]
    names = []
    for row in sorted(rows, key=lambda row: order[row.study]):
        name = f"{described(row)} of study {row.study}"
        names.append(f"{name} in row {row.origin.line}" if (row.study, described(row)) in kept else name)
    return names


def _about_placebo(reading: Reading) -> list[str]:
    active = {arm.name for arm in reading.arms if arm.dose}
    untreated = {arm.name for arm in reading.arms if arm.selected and arm.dose == 0}
    if not (agents := sorted(untreated & active)):
        return []
    placebo = min(untreated - active, default="placebo")
    return [f"Dose 0 {listing(f'of {agent}' for agent in agents)} is taken as {placebo}."]
