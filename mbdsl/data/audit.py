"""Rows that are each sound, but that together cannot be the arms of one trial at one time."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from mbdsl.data.arms import Arm, Reading
from mbdsl.data.layout import Layout
from mbdsl.data.numbers import MISSING, NUMBER
from mbdsl.data.outcomes import CONTRAST
from mbdsl.data.roles import STUDY_NUMBER
from mbdsl.data.studies import Study
from mbdsl.ir.data import ROLES
from mbdsl.ir.expression import Expression, Name
from mbdsl.ir.expression_text import expression_text, quoted
from mbdsl.ir.model import Model
from mbdsl.ir.problems import InputError, Problems, counted, listing

REPEATED = "Several arms have the same treatment in {}"
FOLLOW_UP = re.compile(r"(?i)((mean|median)[ ._])?(follow[ ._-]?up|fup?)([ ._(]+(time|[dwmy][a-z]*)\)?)?")
YEAR = re.compile(r"(?i)((study|pub|publication)[ ._]?)?year")
# Likelier than others to be why a study has more rows than arms.
USUAL_REASONS = re.compile(
    r"(?i).*(outcome|endpoint|analysis|year|week|month|time|visit|follow|group|dose|id\b).*"
)


def audit(model: Model, reading: Reading, studies: dict[str, Study], problems: Problems) -> None:
    followups = [_followups(model, layout) for layout in reading.layouts]
    trial_marks = [_trial_marks(layout) for layout in reading.layouts]
    repeating = []
    for layout in reading.layouts:
        _check_kind_of_ratio(model, layout, problems)
    for name, study in studies.items():
        rows, before = study.rows, len(problems)
        layout = reading.layouts[rows[0].table]
        if any(row.table != rows[0].table or not row.name for row in rows):
            continue  # That is reported already.
        if not rows[0].versus and (repeats := _repeats(rows, layout, problems)):
            repeating.append(f"{name} ({listing(repeats)})")
        if layout.holds == "patients":
            continue  # Their years and lengths of follow-up are their own.
        if len(problems) == before:
            _check_one_trial(rows, layout, trial_marks[rows[0].table], problems)
        if len(problems) == before:
            _check_followup(model, rows, followups[rows[0].table], problems)
    if repeating:
        reading.listed[REPEATED.format(counted(len(repeating), "study", "studies"))] = repeating


def _check_kind_of_ratio(model: Model, layout: Layout, problems: Problems) -> None:
    """The default link would take hazard ratios, or risk ratios, for odds ratios."""
    ratio = layout.roles.assigned.get("ratio")
    if (
        model.link is None
        and model.link_name == "logit"
        and isinstance(ratio, Name)
        and ratio.name.casefold() in ("hr", "rr")
    ):
        cause = f"the column {ratio.name} of {layout.roles.table.file} would be taken as odds ratios"
        hint = (
            "write 'link cloglog' for hazard ratios, 'link log' for risk ratios, or 'link logit' "
            "for odds ratios"
        )
        problems.add(cause, model.origin.of("likelihood"), hint)


def _repeats(rows: list[Arm], layout: Layout, problems: Problems) -> list[str]:
    """The treatments that a study has more than once. With four rows, it may be two trials or two times."""
    counts = Counter(row.treatment for row in rows)
    repeats = ["placebo" if row.dose == 0 else str(row) for row in rows if counts[row.treatment] > 1]
    if repeats and len(rows) >= 4 and not layout.columns.table.arms:
        keys = [(row.treatment, row.tag) for row in rows]
        first: dict[object, Arm] = {}
        for key, row in zip(keys, rows, strict=True):
            if (other := first.setdefault(key, row)) is not row:
                cause = f"study {row.study} has {len(rows)} rows, and {row} is in row {other.origin.line} too"
                if column := telling_column(layout, rows, keys):
                    cause += f"; the column '{column}' tells them apart"
                problems.add(cause, row.origin, advice(layout, column, other))
                break
    return list(dict.fromkeys(repeats))


def telling_column(
    layout: Layout, rows: list[Arm], keys: Sequence[Hashable], alike: Sequence[list[Arm]] = ()
) -> str | None:
    """A column without a role that tells apart rows with one key, but no rows that are `alike`."""
    table = layout.columns.table
    taken = {
        layout.columns.plain.find(name) for role in layout.roles.assigned.values() for name in role.names()
    }
    ranked = []
    for place, (name, cells) in enumerate(zip(table.header, table.columns, strict=True)):
        values = [cells[row.index] for row in rows]
        tells = len(set(zip(keys, values, strict=True))) == len(rows)
        if (
            name
            and place not in taken
            and tells
            and all(len({cells[a.index] for a in g}) == 1 for g in alike)
        ):
            ranked.append((not USUAL_REASONS.fullmatch(name), len(set(values)), place))
    return table.header[min(ranked)[-1]] if ranked else None


def advice(layout: Layout, column: str | None, kept: Arm) -> str:
    name, condition = "COLUMN", "'where'"
    if column:
        name, cell = expression_text(Name(name=column)), layout.columns.table.column(column)[kept.index]
        value = cell if re.fullmatch(r"[0-9]+(\.[0-9]+)?", cell) else quoted(cell)
        condition = f"'where {name} == {value}'" if cell else f"'where missing({name})'"
    if column and column.casefold() == "dose":
        return "to tell doses apart, give the roles agent and dose; to pool them, write { arm = dose }"
    if column and column.casefold() in ("time", *ROLES["time"]):
        one = f"keep one with {condition} or, say, 'nearest time 12 within 4'"
        return f"to follow the arms over time, add as in 'time emax'; or {one}"
    arms = f"write {{ arm = {name} }} in the data block"
    if layout.columns.table.arms or kept.versus:
        arms = "give the study one row for each arm"
    return (
        f"if these are different trials, give each its own name; if times or outcomes, keep one with "
        f"{condition}; if different arms of one trial, {arms}"
    )


def _trial_marks(layout: Layout) -> list[str]:
    """The columns in which the rows of one trial should agree."""
    table = layout.columns.table
    if table.arms or "arm" in layout.roles.assigned:
        return []
    # Beside comparisons, an id may well number the rows.
    patterns = (YEAR,) if layout.roles.paired else (YEAR, STUDY_NUMBER)
    return [name for name in table.header if any(pattern.fullmatch(name) for pattern in patterns)]


def _check_one_trial(rows: list[Arm], layout: Layout, marks: list[str], problems: Problems) -> None:
    """Two trials with one name need not share a treatment."""
    for column in marks:
        cells, trials = layout.columns.table.column(column), defaultdict(list)
        for row in (row for row in rows if not MISSING.fullmatch(cells[row.index])):
            trials[cells[row.index]].append(row)
        if len(trials) > 1 and all(len(trial) > 1 or trial[0].versus for trial in trials.values()):
            first, second = (trial[0] for trial in list(trials.values())[:2])
            cause = (
                f"study {first.study} looks like {len(trials)} trials: the column '{column}' is "
                f"{cells[second.index]} here, but {cells[first.index]} in row {first.origin.line}"
            )
            hint = "give each trial its own name; if they are the arms of one, say so with { arm = COLUMN }"
            problems.add(cause, second.origin, hint)
            return


def _followups(model: Model, layout: Layout) -> dict[str, list[str]]:
    """The lengths of follow-up that a table gives, and that the model would not allow for."""
    roles = layout.roles
    if layout.outcome is CONTRAST or "followup" in roles.assigned or "exposure" in roles.assigned:
        return {}
    names = [name for name in roles.table.header if FOLLOW_UP.fullmatch(name)]
    if model.likelihood == "binomial":
        names += [name for name in roles.table.header if name.casefold() == "time"]
    values: list[Expression] = [Name(name=name) for name in names if name not in roles.claimed]
    if "followup" in roles.stated:
        values = list(roles.stated["followup"].parts)
    try:
        return {expression_text(value): layout.columns.plain.labels(value) for value in values}
    except InputError:
        return {}  # Two columns have one name, and the model reads neither.


def _check_followup(
    model: Model, rows: list[Arm], followups: dict[str, list[str]], problems: Problems
) -> None:
    for name, cells in followups.items():
        lengths: dict[object, Arm] = {}
        for row in (row for row in rows if not MISSING.fullmatch(cells[row.index])):
            cell = cells[row.index]
            lengths.setdefault(float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else cell, row)
        if len(lengths) > 1:
            first, second = list(lengths.values())[:2]
            cause = (
                f"study {first.study}: {name} is {cells[second.index]} for {second}, but "
                f"{cells[first.index]} for {first}, and the model does not allow for unequal follow-up"
            )
            remedy = "give its arms at one time, or leave the study out with 'where'"
            if model.likelihood == "binomial":
                remedy = f"write 'link cloglog', and {{ followup = {name} }} in the data block"
            problems.add(cause, second.origin, f"{remedy}; if it is not follow-up, rename the column")
            return
