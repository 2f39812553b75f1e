"""Arms to studies: the checks that look at more than one row."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from mbdsl.data.arms import Arm, Reading
from mbdsl.data.contrasts import Compared, compare, lopsided
from mbdsl.ir.expression_text import quoted
from mbdsl.ir.problems import Problems, counted

MAX_ARMS_IN_STUDY = 100
WHOLE = "Left out by 'where', {}"
PARTIAL = "Left out by 'where' from studies that stay, {}"
LONE = "Dropped because 'where' leaves only one arm, {}"
APPROXIMATE = "The correlation of the contrasts is approximated from the arms' sizes in {}"
LOPSIDED = "An estimate is far from the middle of its interval, so check its scale and limits, in {}"


def natural(label: str) -> tuple[list[str | tuple[int, str]], str]:
    """A sort key that ignores case and puts 2 before 10."""
    parts = re.split(r"([0-9]+)", label.casefold())
    return [(len(p.lstrip("0")), p.lstrip("0")) if i % 2 else p for i, p in enumerate(parts)], label


class Study(NamedTuple):
    arms: list[Arm]
    rows: list[Arm]  # those that are selected; a row may compare two arms
    compared: Compared | None = None  # if it gives contrasts


def group_studies(reading: Reading, problems: Problems) -> dict[str, Study]:
    """The selected arms of each study that has two or more. What is left out goes in the notes."""
    arms = [arm for arm in reading.arms if arm.study]
    check_spelling(((arm.study, arm) for arm in arms), "studies", problems)
    check_spelling(((arm.name, arm) for arm in arms), "treatments", problems)
    check_spelling(((arm.group, arm) for arm in arms if arm.group and arm.dose != 0), "classes", problems)
    for column in arms[0].described | arms[0].covariates if arms else ():
        cells = ((arm.covariates.get(column, arm.described.get(column)), arm) for arm in arms)
        levels = ((level, arm) for level, arm in cells if isinstance(level, str))
        check_spelling(levels, f"values of {column}", problems)
    marked = [arm for arm in arms if arm.study.startswith("#") and arm.selected]
    if 0 < len(marked) < len(arms) / 2:
        hint = "a table has no comments: delete such rows, or leave their studies out with 'where'"
        problems.add(f"study {marked[0].study} looks commented out", marked[0].origin, hint)
    every: dict[str, list[Arm]] = defaultdict(list)
    for row in (row for row in reading.rows if row.study):
        every[row.study].append(row)
    # A row with no study may be the arm that another seems to lack.
    all_named = all(row.study for row in reading.rows if row.selected)

    studies: dict[str, Study] = {}
    noted: dict[str, list[str]] = defaultdict(list)
    for name in sorted(every, key=natural):
        rows, kept = every[name], [row for row in every[name] if row.selected]
        if len(kept) > 1 or (kept and kept[0].versus):
            studies[name] = study = _study(rows, kept, problems)
            noted[PARTIAL] += [f"{described(row)} of study {name}" for row in rows if not row.selected]
            if study.compared and study.compared.approximate:
                noted[APPROXIMATE].append(name)
            if any(map(lopsided, kept)):
                noted[LOPSIDED].append(name)
        elif kept and len(rows) == 1 and all_named:
            hint = f"add its other arms, or drop it with: where study != {quoted(name)}"
            if kept[0].contrast:
                hint += "; for one comparison a row, name a 'versus' column"
            problems.add(f"study {name} has only one arm, so it compares nothing", kept[0].origin, hint)
        else:
            noted[LONE if kept else WHOLE].append(name)
    for reason in (WHOLE, PARTIAL, LONE, APPROXIMATE, LOPSIDED):
        if names := noted[reason]:
            noun = ("row", "rows") if reason == PARTIAL else ("study", "studies")
            reading.listed[reason.format(counted(len(names), *noun))] = names
    return studies


def _study(rows: list[Arm], kept: list[Arm], problems: Problems) -> Study:
    before = len(problems)
    _check_study(kept, problems)
    if kept[0].contrast and not kept[0].series and len(problems) == before and all(row.sound for row in kept):
        with problems.gather():
            same_table = (row for row in rows if row.origin.file == kept[0].origin.file)
            compared = compare(
                sorted(same_table, key=lambda row: (row.identity, row.versus.treatment if row.versus else ()))
            )
            return Study([arm for arm in compared.arms if arm.selected], kept, compared)
    return Study([arm for row in kept for arm in (row, row.versus) if arm], kept)


def described(row: Arm) -> str:
    return f"{row} vs {row.versus}" if row.versus else str(row)


def plain_spelling(label: str) -> str:
    """Without the differences that are seldom meant: case, width, spacing, dashes, a final . or .0"""
    folded = unicodedata.normalize("NFKC", label).casefold()
    return re.sub("[\u2010-\u2015\u2212]", "-", " ".join(folded.split())).removesuffix(".0").rstrip(".")


def check_spelling(labels: Iterable[tuple[str, Arm]], plural: str, problems: Problems) -> None:
    first: dict[str, tuple[str, Arm]] = {}
    for label, arm in labels:
        if arm.selected:
            usual, other = first.setdefault(plain_spelling(label), (label, arm))
            if label != usual:
                cause = f"'{label}' differs only slightly from '{usual}' in row {other.origin.line}"
                hint = f"spell them alike, or give different {plural} clearly different names"
                problems.add(f"study {arm.study}: {cause}", arm.origin, hint)


def _check_study(arms: list[Arm], problems: Problems) -> None:
    study = arms[0].study
    if len(arms) > MAX_ARMS_IN_STUDY:
        cause = f"study {study} has {len(arms):,} rows, and the limit is {MAX_ARMS_IN_STUDY}"
        problems.add(cause, arms[0].origin, "check which column is the study")
    if stray := next((arm for arm in arms if arm.origin.file != arms[0].origin.file), None):
        hint = "keep a study's arms in one table, and give different studies different names"
        problems.add(f"study {study} is also in {arms[0].origin.file}", stray.origin, hint)
    seen: dict[object, Arm] = {}
    for arm in (arm for arm in arms if arm.sound and not (arm.versus or (arm.series and arm.contrast))):
        other = seen.setdefault(repr(arm.identity), arm)
        if other is not arm:
            cause = f"study {study}: this arm repeats row {other.origin.line}, so its patients count twice"
            hint = "enter a shared control once; if the arms do differ, tell them apart with { arm = COLUMN }"
            problems.add(cause, arm.origin, hint)
