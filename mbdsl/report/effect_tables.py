"""Tables of effects for pairs of treatments: the league table, and several models side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from mbdsl.analysis import Fitted
from mbdsl.analysis.contrasts import NO_ESTIMATE, league_sides, league_text
from mbdsl.analysis.fitted import MOST_PAIRED
from mbdsl.ir.problems import counted, listing
from mbdsl.report.fits import with_trust
from mbdsl.report.layout import GAP, Block, Table, Text, facts, table
from mbdsl.report.marks import Marker, effect_cells
from mbdsl.results import Run
from mbdsl.results.beside import Beside, sensitivity, side_by_side
from mbdsl.results.outcomes import Analysis
from mbdsl.results.wording import conditions, with_conditions

# What fits across a page: the characters in a row of the league table's cells, and columns of models.
LEAGUE_WIDTH, MODEL_COLUMNS = 108, 5


def _parts(columns: int, most: int) -> list[range]:
    """As few runs of columns as will do, of about equal length."""
    count = -(-columns // most)
    return [range(columns * i // count, columns * (i + 1) // count) for i in range(count)]


def describe_league(fit: Fitted) -> Iterator[Block]:
    plan, marker = fit.plan, Marker(fit)
    if not plan.has_effects or len(plan.trials.treatments) < 3:
        return
    yield Text(with_conditions("League table", plan), "heading")
    if not fit.paired:
        words = (
            f"With over {MOST_PAIRED} treatments it is too large to print. The saved folder has "
            "all of it, in "
            f"tables/{fit.name}.league.csv."
        )
        yield Text(words, "aside")
        return
    names = [
        treatment.label
        for treatment in plan.shown
        if treatment in plan.trials.place or (treatment in fit.paired and not treatment.dose)
    ]
    extrapolated = {row["treatment"] for row in fit.effects if row["extrapolated"]}
    labels = [marker.treatment(name, name in extrapolated) for name in names]
    cells, sides = league_text(fit.contrasts, names, plan.scale.is_ratio), league_sides(fit.contrasts, names)
    cells = [[cell.replace(" (", "\n(") for cell in row] for row in cells]
    label_words = [word for label in labels for word in label.split()]
    widest = max(len(line) for text in chain(label_words, *cells) for line in text.split("\n"))
    for part in _parts(len(names), max(LEAGUE_WIDTH // widest, 3)):
        rows = ([label, *(cells[i][j] for j in part)] for i, label in enumerate(labels))
        strong = {(i, place) for i in range(len(names)) for place, j in enumerate(part, 1) if sides[i][j]}
        yield replace(table(["", *(labels[j] for j in part)], rows), strong=frozenset(strong))
    yield Text(
        f"Each cell is the {plan.scale.effect} of its row against its column, as a median and 95% credible "
        f"interval. It is in bold if the interval excludes {plan.scale.is_ratio:d}.",
        "aside",
    )
    if any(NO_ESTIMATE in row for row in cells):
        yield Text(f"'{NO_ESTIMATE}' marks two treatments that the trials cannot compare.", "aside")
    yield from marker.footnotes()


def describe_sensitivity(run: Run, outcome: Analysis) -> Iterator[Block]:
    if not outcome.sensitivity:
        return
    base, beside = run.models[outcome.base_case], sensitivity(run.models, outcome)
    yield Text(f"Sensitivity analyses of {outcome.base_case}", "heading")
    yield facts((name, _changes(base, run.models[name])) for name in outcome.sensitivity)
    yield GAP
    headings = [outcome.heading(column.heading) for column in beside.columns]
    yield from _describe_beside(beside, headings)


def describe_side_by_side(run: Run) -> Iterator[Block]:
    if len(run.outcomes) > 1 and (beside := side_by_side(run.models, run.outcomes)).columns:
        yield Text("The base case of each outcome", "heading")
        headings = []
        for title, fit, _ in beside.columns:
            better = fit.plan.questions.better
            headings.append(f"{title} ({better} is better)" if better else title)
        yield from _describe_beside(beside, headings)


def _changes(base: Fitted, fit: Fitted) -> str:
    """How a model differs from its base case. The methods say it in full."""
    ours, theirs, changes = fit.plan.description, base.plan.description, []
    if ours.title != theirs.title:
        changes.append(ours.title)
    changes += [f"only where {words}" for words in ours.selection if words not in theirs.selection]
    changes += [f"not only where {words}" for words in theirs.selection if words not in ours.selection]
    studies, before = (len(each.plan.trials.studies) for each in (fit, base))
    if studies != before:
        changes.append(f"{counted(studies, 'study', 'studies')} in place of {before:,}")
    elif ours.fingerprint != theirs.fingerprint and not changes:
        changes.append("other data")
    stated = {prior.parameter for each in (base, fit) for prior in each.priors if not prior.default}
    changes += [
        f"prior {prior.parameter} ~ {prior.prior}"
        for prior in fit.priors
        if prior.parameter in stated and prior not in base.priors
    ]
    return "; ".join(changes) or "see the methods"


def _describe_beside(beside: Beside, headings: Sequence[str]) -> Iterator[Block]:
    if not beside.columns:
        return
    measures = list(dict.fromkeys(fit.plan.scale.effect for _, fit, _ in beside.columns))
    marker, columns = Marker(beside.columns[0].fit), []
    for heading, (_, fit, effects) in zip(headings, beside.columns, strict=True):
        measure = f": {fit.plan.scale.effect}" if measures[1:] else ""
        cells = effect_cells(effects, fit.plan.scale, marker)
        columns.append([with_trust(heading, fit.converged) + measure, *cells])
    corner = f"{beside.anchor.label} against" if beside.is_focus else f"against {beside.anchor.label}"
    for part in _parts(len(columns), MODEL_COLUMNS):
        top, *rows = zip([corner, *beside.labels], *(columns[i] for i in part), strict=True)
        yield Table(top, tuple(rows), 1)
    measure = "effect" if measures[1:] else measures[0]
    notes = [f"Each cell is the {measure} of {beside.reading}, as a median and 95% credible interval."]
    if not all(effect for column in beside.columns for effect in column.effects):
        notes.append("A blank is an effect that the model does not estimate.")
    notes += [
        f"In {name}, effects are {at}." for name, fit, _ in beside.columns if (at := conditions(fit.plan))
    ]
    if beside.absent:
        notes.append(f"None of these effects is estimated in {listing(beside.absent)}.")
    yield Text(" ".join(notes), "aside")
    yield from (marker.footnotes() if marker.used else [GAP])
