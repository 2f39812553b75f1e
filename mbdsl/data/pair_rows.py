"""Wide tables with a row for each pair of arms, in which an arm of a multi-arm trial stands several times."""

from collections import defaultdict
from itertools import combinations

from mbdsl.data.arms import Arm, Reading, subject
from mbdsl.data.audit import USUAL_REASONS, advice, telling_column
from mbdsl.data.trials import reached
from mbdsl.ir.problems import Problems, counted, listing

SHARED = "An arm is the same as one in another study, so check that no trial has two names, in {}"
SELDOM_ALIKE = 50  # Arms with fewer patients often have the same counts by chance.
MOST_PARTNERS = 10  # keeps the search linear
Lines = dict[int, list[Arm]]  # the arms in each of the editor's rows


def count_arms_once(reading: Reading, problems: Problems) -> None:
    """This follows `where`, which may have to choose among a study's outcomes first."""
    studies: dict[tuple[int, str], Lines] = defaultdict(lambda: defaultdict(list))
    for arm in reading.rows:
        if arm.study and not arm.contrast and reading.layouts[arm.table].columns.table.arms:
            studies[arm.table, arm.study][arm.origin.line].append(arm)
    repeats: set[Arm] = set()
    for lines in (lines for lines in studies.values() if len(lines) > 1):
        used = {line: arms for line, arms in lines.items() if any(arm.selected for arm in arms)}
        if len(used) > 1:
            _check_pairs(reading, used, problems)
        first: dict[object, Arm] = {}
        for arm in sorted((arm for arms in lines.values() for arm in arms), key=lambda arm: not arm.selected):
            other = first.setdefault((arm.treatment, arm.tag), arm)
            is_repeat = arm.selected or arm.identity == other.identity
            if is_repeat and other.origin.line != arm.origin.line:
                repeats.add(arm)
    _check_separate([arms for lines in studies.values() for arms in lines.values()], reading, problems)
    reading.rows = [row for row in reading.rows if row not in repeats]


def _check_pairs(reading: Reading, lines: Lines, problems: Problems) -> None:
    rows = [arms[0] for arms in lines.values()]
    layout = reading.layouts[rows[0].table]
    pairs = [frozenset((arm.treatment, arm.tag) for arm in arms) for arms in lines.values()]

    def refuse(arm: Arm, other: Arm, reason: str) -> None:
        cause = f"{subject(arm, layout.columns.table)}: it is also in row {other.origin.line}{reason}"
        both = [lines[other.origin.line], lines[arm.origin.line]]
        column = telling_column(layout, [other, arm], keys=[0, 0], alike=both)
        # Two comparisons differ in much else, such as their estimates.
        if column and not USUAL_REASONS.fullmatch(column):
            column = None
        if column:
            cause += f"; the column '{column}' tells the rows apart"
        problems.add(cause, arm.origin, f"correct the cell if it is wrong; {advice(layout, column, other)}")

    if any(len(arms) != 2 for arms in lines.values()):
        for row in rows[1:]:
            refuse(row, rows[0], ", and only pairs of arms may have a row each")
        return
    before = len(problems)
    first: dict[object, Arm] = {}
    for arm in (arm for arms in lines.values() for arm in arms if arm.selected and arm.sound):
        other = first.setdefault((arm.treatment, arm.tag), arm)
        if difference := _difference(other, arm):
            refuse(arm, other, f", where {arm} has {difference}")
    for row, pair in zip(rows, pairs, strict=True) if len(problems) == before else ():
        if (other := first.setdefault(pair, row)) is not row:
            refuse(row, other, ", with the same two arms")
    number = {key: i for i, key in enumerate({key for pair in pairs for key in pair})}
    ends = [[number[key] for key in pair] for pair in pairs]
    joined = next(reached([(a, b) for pair in ends for a in pair for b in pair], ends[0]))
    for row, pair_ends in zip(rows, ends, strict=True):
        if pair_ends[0] not in joined:
            refuse(row, rows[0], ", with which it shares no arm")


def _difference(first: Arm, again: Arm) -> str:
    before, now = ({"n": a.n, "class": a.group, **a.values, **a.covariates} for a in (first, again))

    def shown(value: object) -> str:
        return f"{value:.12g}" if isinstance(value, float) else str(value or "a blank")

    for name in {**before, **now}:
        if before.get(name) != now.get(name):
            return f"{name.partition(':')[0]} = {shown(before.get(name))}, not {shown(now.get(name))}"
    return ""


def _check_separate(lines: list[list[Arm]], reading: Reading, problems: Problems) -> None:
    """The pairs of one trial may have been given different names, or none. Its arms then recur."""
    copies: dict[str, list[Arm]] = defaultdict(list)
    beside: dict[str, dict[str, Arm]] = defaultdict(dict)  # an arm: each that shares a row with it
    for arms in lines:
        if len(arms) == 2 and all(arm.selected and arm.sound for arm in arms):
            for arm, other in (arms, arms[::-1]):
                copies[repr(arm.identity)].append(arm)
                beside[repr(arm.identity)].setdefault(repr(other.identity), other)
    recurring = {key: arms for key, arms in copies.items() if len({arm.study for arm in arms}) > 1}
    suspects = [arm for arms in recurring.values() for arm in arms if (arm.n or 0) >= SELDOM_ALIKE]
    for a in recurring:
        for b, c in combinations(sorted(beside[a])[:MOST_PARTNERS], 2):
            if c in beside[b]:
                rows = sorted((beside[a][b], beside[a][c], beside[b][c]), key=lambda arm: arm.origin.line)
                if _is_split_trial(rows, {copies[key][0].n for key in (a, b, c)}, reading):
                    cause = (
                        f"rows {listing(row.origin.line for row in rows)} are the three pairs of the same "
                        "three arms, but are read as different studies"
                    )
                    hint = "give them one name, in a column that the data block names: { study = COLUMN }"
                    problems.add(cause, rows[0].origin, hint)
    if names := list(dict.fromkeys(arm.study for arm in suspects)):
        reading.listed[SHARED.format(counted(len(names), "study", "studies"))] = names


def _is_split_trial(rows: list[Arm], sizes: set[float | None], reading: Reading) -> bool:
    """Three trials might have these arms by chance, but only if the arms are all of one size."""
    studies = {row.study for row in rows}
    if len(studies) < 3:
        return len(studies) == 2
    is_unnamed = all(row.study == f"row {row.origin.line}" for row in rows)
    # A count of arms says, as a name does, that each row is a whole study.
    return len(sizes) > 1 or (is_unnamed and not reading.layouts[rows[0].table].columns.table.named("na"))
