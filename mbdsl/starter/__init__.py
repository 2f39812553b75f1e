"""`mbdsl init`: a commented spec for a table, checked by compiling it."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mbdsl.api.compiling import compile
from mbdsl.data import Networks
from mbdsl.data.arrange import arrange
from mbdsl.data.files import read_table
from mbdsl.data.layout import find_layout
from mbdsl.data.roles import expected_columns
from mbdsl.data.table import Table
from mbdsl.ir.data import Data
from mbdsl.ir.problems import InputError, Origin, Problem, Problems, error, listing
from mbdsl.starter.outcomes import find_outcomes
from mbdsl.starter.text import Draft, spec_text
from mbdsl.starter.unreported import reported_only
from mbdsl.syntax import parse
from mbdsl.syntax.layout import formatted

MAX_MODELS = 200


def starter_spec(data: Data, spec: Path) -> str:
    """The text of a spec that runs, to be saved at `spec`. It has a model for each outcome."""
    table = read_table(data, expected_columns(data))
    outcomes = find_outcomes(data, table, over_time=True)
    # Counts of the same patients cannot be joined by a curve, so each of their times has a model.
    if any(drafts[0].time and drafts[0].likelihood not in ("normal", "survival") for drafts in outcomes):
        outcomes = find_outcomes(data, table)
    try:
        return _spec_of(outcomes, data, table, spec)
    except InputError:
        # Several rows for an arm are likelier to be its outcomes or its times, so patients are tried last.
        is_survival = any(drafts[0].holds for drafts in outcomes)
        if is_survival or not (of_patients := find_outcomes(data, table, patients=True)):
            raise
    return _spec_of(of_patients, data, table, spec)


def _spec_of(outcomes: list[list[Draft]], data: Data, table: Table, spec: Path) -> str:
    header = Origin(table.file, table.header_row)
    if not outcomes:
        names = listing(filter(None, table.header), most=20)
        hint = "use names such as study, treatment, events and n, or write the spec as docs/outcomes.md shows"
        raise error(f"no kind of outcome is recognised in {names}", header, hint)
    if len(outcomes) > MAX_MODELS:
        cause = f"this table has {len(outcomes):,} outcomes, and a spec may have {MAX_MODELS} models"
        raise error(cause, header, "save the rows of those that you need in a file of their own")

    # The spec's folder may not exist yet, so drafts are tried on the path as it was given.
    models, refused = [], []
    for drafts in outcomes:
        try:
            models.append(_first_that_compiles(drafts, data, table))
        except InputError as failure:
            # The spec was never written, so a place in it would mean nothing.
            problems = [p if p.origin.file else Problem(p.cause, header, p.hint) for p in failure.problems]
            refused.append((drafts[0], problems))
    if not models:
        raise InputError(*(problem for _, problems in refused for problem in problems))
    reasons = [(draft, problems[0]) for draft, problems in refused]
    return formatted(spec_text(data.replace(path=_path_from(spec.parent, data.path)), models, reasons))


def _path_from(folder: Path, path: str) -> str:
    # The links are followed first, since the system takes .. from where a link leads.
    target = Path(path).parent.resolve() / Path(path).name
    try:
        return Path(os.path.relpath(target, folder.resolve())).as_posix()
    except ValueError:  # On Windows, no relative path leads to another drive.
        return target.as_posix()


def _first_that_compiles(drafts: list[Draft], data: Data, table: Table) -> Draft:
    """If none does, the first is the likeliest to be what was meant, and its faults are raised."""
    failures = []
    for draft in drafts:
        try:
            model = parse(spec_text(data, [draft]), "")["main"]
            arranged = arrange(model, model.data[0], table)
            layout = find_layout(model, arranged.data, arranged.table, Problems())
            if not draft.holds:
                draft = replace(draft, reported=reported_only(layout, draft.rows))
            network = Networks().of(parse(spec_text(data, [draft]), "")["main"])
            draft = replace(draft, study=network.studies[int(network.has_reference.argmax())])
        except InputError as failure:
            failures.append(failure)
            continue
        for variant in _with_reference(draft, network.treatments[0].label):
            try:
                compile(parse(spec_text(data, [variant]), ""))
            except InputError as failure:
                failures.append(failure)
            else:
                return variant
    raise failures[0]


def _with_reference(draft: Draft, label: str) -> Iterator[Draft]:
    """The reference is only suggested, unless the model needs to be told."""
    yield replace(draft, reference=label)
    yield replace(draft, reference=label, states_reference=True)
