"""What the output says about how the tables were read."""

from collections.abc import Sequence

from mbdsl.data.arms import Reading
from mbdsl.data.arrange import Arranged
from mbdsl.ir.problems import listing

LONGEST_LIST = 20
SHOWN_OF_LONG_LIST = 10


def explain(reading: Reading, tables: Sequence[Arranged]) -> None:
    for arranged in tables:
        reading.notes += arranged.notes
        # A role is shown with the file's own columns, never with one that was made in arranging them.
        roles = reading.roles[arranged.table.file]
        shown = {role: arranged.sources.get(column, column) for role, column in roles.items()}
        reading.roles[arranged.table.file] = {role: column for role, column in shown.items() if column}
    reading.notes += _about_placebo(reading)
    for heading, names in reading.listed.items():
        if len(names) > LONGEST_LIST:
            reading.listed[heading] = [
                *names[:SHOWN_OF_LONG_LIST],
                f"{len(names) - SHOWN_OF_LONG_LIST:,} more",
            ]


def _about_placebo(reading: Reading) -> list[str]:
    active = {arm.name for arm in reading.arms if arm.dose}
    untreated = {arm.name for arm in reading.arms if arm.selected and arm.dose == 0}
    if not (agents := sorted(untreated & active)):
        return []
    placebo = min(untreated - active, default="placebo")
    return [f"Dose 0 {listing(f'of {agent}' for agent in agents)} is taken as {placebo}."]
