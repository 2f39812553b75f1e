"""A table's outcomes, each as the drafts of a model for it, the likeliest first."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from mbdsl.data.arrange import Arranged, rename_columns
from mbdsl.data.arrange.pairwise import is_pairwise
from mbdsl.data.arrange.stata import has_contrasts
from mbdsl.data.arrange.wide_rows import one_arm_a_row
from mbdsl.data.numbers import BLANKS, NUMBER
from mbdsl.data.table import Table
from mbdsl.data.wide import arm_columns, looks_wide
from mbdsl.ir.data import ROLES, Data
from mbdsl.ir.problems import InputError
from mbdsl.starter.guesses import GUESSES, column_for, is_filled, role_lines, study_column, written
from mbdsl.starter.measures import FORMS, WORDS, Measure, find_measures
from mbdsl.starter.patients import patient_drafts
from mbdsl.starter.subsets import by_endpoint, find_subsets
from mbdsl.starter.survival import survival_drafts
from mbdsl.starter.text import Draft

ESTIMATE = re.compile(rf"(?i)(.+[ ._-])?({WORDS['diff']}|{WORDS['ratio']}|yi|.+.?ratio)([ ._-].+|[0-9]+)?")


def find_outcomes(
    data: Data, table: Table, over_time: bool = False, patients: bool = False
) -> list[list[Draft]]:
    """With `patients`, only as a table of patient rows."""
    view = _view(data, table)
    treatment, versus = _treatment_columns(view)
    study = study_column(view, treatment, versus)
    identity = {"study": study}
    if not view.roles.available("agent", "dose"):
        identity |= {"treatment": treatment, "versus": versus}
    lines = role_lines(view, identity)
    if versus and view.roles.available("versus"):
        lines = {role: line for role, line in lines.items() if line.casefold() != "treat1"}
    if study:
        view = view.with_roles({"study": study})

    told_by = [name for name in (study, treatment, versus, *_dose_columns(view)) if name]
    keys = list(zip(*map(view.table.column, told_by), strict=True))
    if patients:
        drafts = list(patient_drafts(view, lines, len(set(keys))))
        return [
            [replace(draft, title=part.title, where=part.where) for draft in drafts]
            for part in by_endpoint(view.table)
            if drafts
        ]
    if drafts := list(survival_drafts(view, lines, len(set(keys)))):
        return [
            [replace(draft, title=f"{part.title} {draft.title}".strip(), where=part.where)]
            for part in by_endpoint(view.table)
            for draft in drafts
        ]
    subsets = find_subsets(
        view.table, keys if study else [(str(i),) for i in range(len(view.table.rows))], over_time
    )
    outcomes = []
    for subset in subsets:
        part, rows = view.with_rows(subset.places), frozenset(view.table.rows[i] for i in subset.places)
        arm = (
            _arm_role(part, study, [keys[place] for place in subset.places])
            if keys and not subset.time
            else {}
        )
        if subset.time and subset.time.casefold() not in ("time", *ROLES["time"]):
            arm = {"time": written(subset.time)}
        for name, measures in _measures(part, paired=bool(versus)).items():
            title = " ".join(filter(None, (subset.title, name)))
            start = Draft(
                "", lines | arm, view.data.wide, title=title, where=subset.where, rows=rows, time=subset.time
            )
            outcomes.append([draft for measure in measures for draft in _drafts(part, start, measure)])
    return outcomes


def _arm_role(view: Arranged, study: str | None, keys: list[tuple[str, ...]]) -> dict[str, str]:
    """Where a study repeats a treatment, a column called arm that never repeats says that they are arms."""
    columns = view.roles.candidates("arm")
    if not study or len(columns) != 1 or len(set(keys)) == len(keys):
        return {}
    arms = set(zip(view.table.column(study), view.table.column(columns[0]), strict=True))
    return {"arm": written(columns[0])} if len(arms) == len(keys) else {}


def _view(data: Data, table: Table) -> Arranged:
    """The table much as the reading will see it, with an arm or a comparison in each row."""
    header, wide = table.header, Arranged(data.replace(wide=True), table)
    if has_contrasts(header) or is_pairwise(table):
        # Their arms, if they have them, are better than their contrasts, which are approximate.
        with suppress(InputError):
            view = _arms(rename_columns(wide.data, table))
            stems = [column_for(view, role) for role in ("events", "mean")]
            if any(stem and stem not in header for stem in stems):
                return view
        return rename_columns(data, table)
    if _has_estimates(Arranged(data, table)):
        return rename_columns(data, table)
    plain = Arranged(data, table)
    is_long = plain.roles.available("treatment") or plain.roles.available("agent")
    wide = rename_columns(wide.data, table)
    if looks_wide(wide.table.header) and (not is_long or "treatment1" in wide.table.header):
        return _arms(wide)
    return rename_columns(data, table)


def _arms(wide: Arranged) -> Arranged:
    patterns = "|".join(pattern for role in ("treatment", "events") for pattern in GUESSES[role])
    stems = arm_columns(wide.table.header)
    return one_arm_a_row(wide, [stem for stem in stems if re.fullmatch(patterns, stem, re.I)])


def _has_estimates(plain: Arranged) -> bool:
    """Whether each row compares two treatments. TE1 and TE2 are then two outcomes, and not two arms."""
    if not _treatment_columns(plain)[1]:
        return False
    estimates = [name for name in plain.table.header if ESTIMATE.fullmatch(name) and is_filled(plain, name)]
    first_arms = {name[:-1] + "1" for name in estimates if name.endswith("2")}
    # Differences from a baseline arm start at arm 2.
    return any(not name.endswith("2") for name in estimates) and first_arms <= set(estimates)


def _treatment_columns(view: Arranged) -> tuple[str | None, str | None]:
    """The second is for a table with a comparison in each row."""
    header, roles = view.table.header, view.roles
    if view.table.arms:
        return column_for(view, "agent" if roles.available("agent", "dose") else "treatment"), None
    if roles.available("versus"):
        roles.paired = True
        first = [*roles.candidates("treatment"), *roles.candidates("agent"), column_for(view, "treatment")]
        return column_for(view, "treatment") if view.states("treatment") else first[0], column_for(
            view, "versus"
        )
    for stem, arms in () if roles.available("treatment") else arm_columns(header).items():
        if set(arms) == {1, 2} and re.fullmatch(r"(?i)t|trt|treatment", stem):
            return header[arms[1]], header[arms[2]]
    treatment = column_for(view, "agent" if roles.available("agent", "dose") else "treatment")
    versus = next((name for name in header if re.fullmatch(r"(?i)comparator|control|vs", name)), None)
    has_estimate = any(column_for(view, role) for role in ("diff", "ratio"))
    return treatment, versus if treatment and has_estimate else None


def _dose_columns(view: Arranged) -> list[str]:
    return [name for name in view.table.header if re.fullmatch("(?i)(versus_)?dose[12]?", name)]


def _measures(view: Arranged, paired: bool) -> dict[str, list[Measure]]:
    """Those that these rows report."""
    if "events" in view.sources or "mean" in view.sources or view.table.named("giv mean"):
        return {"": [_cochrane_measure(view)]}
    measures = find_measures(view, paired)
    filled = {name: [m for m in each if is_filled(view, m.column)] for name, each in measures.items()}
    reported = {name: each for name, each in filled.items() if each}
    return reported or measures


def _cochrane_measure(view: Arranged) -> Measure:
    """An export has the columns of every kind of outcome. Those that do not apply are blank, or 0."""
    header = view.table.header

    def numbers(name: str | None) -> list[float]:
        cells = view.table.column(name) if name and name in header else []
        typed = (cell.replace("\u2212", "-") for cell in cells)
        return [float(cell.replace(",", ".")) for cell in typed if NUMBER.fullmatch(cell)]

    estimate, se = view.table.named("giv mean"), view.table.named("giv se")
    if any(numbers("sd")):
        return Measure("normal", {"mean": "mean"})
    if any(numbers(se)) and not any(numbers("events")):
        # The column Mean has the estimate as the forest plot shows it, so there a ratio is not logged.
        shown = numbers(view.table.named("study mean") or view.table.named("mean"))
        is_ratio = any(abs(a - b) > 0.1 for a, b in zip(shown, numbers(estimate), strict=False))
        return Measure("normal", {"diff": estimate, "se": se}, "log" if is_ratio else None)
    if not any(numbers("events")) and any(numbers(view.table.named("effect estimate"))):
        return Measure("normal", {"mean": "mean"})  # which fails, and says that the arms have no results
    return Measure("binomial", {"events": "events"})


def _drafts(view: Arranged, start: Draft, measure: Measure) -> Iterator[Draft]:
    roles = {**start.roles, **role_lines(view, measure.columns), **measure.expressions}
    has = {role for role in FORMS if view.roles.available(role)}
    if has & {"diff", "ratio"} and len(has) > 1 and measure.likelihood != "ordinal":
        # With both arms and contrasts to choose from, the reading has to be told.
        stated = {role: column for role, column in measure.columns.items() if role in (*FORMS, "se")}
        roles |= {
            role: written(column) for role, column in stated.items() if column and not view.states(role)
        }
    draft = replace(
        start, likelihood=measure.likelihood, link=measure.link, contrasts=measure.contrasts, roles=roles
    )
    if measure.contrasts and view.table.named("giv mean"):
        draft = replace(draft, wide=False)
    curves = ("split", "emax", "linear")
    treatment, versus = _treatment_columns(view)
    if view.roles.available("agent", "dose") or (versus and view.roles.available("versus_dose")):
        yield from (replace(draft, dose=curve) for curve in curves)
        return
    if len(doses := view.roles.candidates("dose")) == 1 and not versus:
        others = {role: line for role, line in roles.items() if role != "treatment"}
        if not treatment:
            # As for dosresmeta: there is one exposure, and each study has its own levels of it.
            yield replace(draft, roles=others | {"agent": '"exposure"'}, dose="linear")
            return
        names, cells = view.table.column(treatment), view.table.column(doses[0])
        if len({pair for pair in zip(names, cells, strict=True) if pair[1] not in BLANKS}) > len(set(names)):
            yield from (replace(draft, roles=others | {"agent": written(treatment)}, dose=c) for c in curves)
    yield draft
