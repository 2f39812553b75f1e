"""What a report holds, section by section. The HTML page and the Word file are both made from this."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from mbdsl.analysis.folders import without_folders
from mbdsl.ir.problems import counted, listing
from mbdsl.report import evidence
from mbdsl.report.answers import describe_answers
from mbdsl.report.checks import describe_check
from mbdsl.report.comparison import describe_classes, describe_comparison, describe_loo
from mbdsl.report.decisions import describe_decisions
from mbdsl.report.effect_tables import describe_league, describe_sensitivity, describe_side_by_side
from mbdsl.report.fits import describe_fit
from mbdsl.report.layout import Block, Folded, Text, facts, table
from mbdsl.report.methods import describe_methods
from mbdsl.report.network import describe_data
from mbdsl.report.terminal import describe_concerns
from mbdsl.results import Run
from mbdsl.results.outcomes import Analysis
from mbdsl.syntax.layout import formatted

if TYPE_CHECKING:
    from mbdsl.figures.gallery import Exhibit

MOST_ROWS_IN_REPORT = 60  # of a check's table. The CSV has them all.
Piece: TypeAlias = "Block | Folded | Exhibit"


def report_title(run: Run) -> str:
    return f"Network meta-analysis: {run.inputs.title}" if run.inputs.title else "Network meta-analysis"


def report_sections(run: Run, exhibits: "Sequence[Exhibit]") -> dict[str, list[Piece]]:
    """By title. A section with nothing to say is left out."""

    def figures(section: str, owner: str | None = None) -> "list[Exhibit]":
        return [e for e in exhibits if e.section == section and owner in (None, e.owner)]

    plans = {name: without_folders(fit.plan) for name, fit in run.models.items()}
    comparison = describe_comparison(run) if run.models else ()
    sections: dict[str, Iterable[Piece]] = {
        "Findings": [*describe_concerns(run), *(Text(text, lead=lead) for lead, text in run.findings)],
        "Evidence": [*describe_data(plans, in_full=True), *_left_out(run), *figures("evidence")],
        "Methods": describe_methods(run),
        "Outcomes side by side": [*describe_side_by_side(run), *figures("outcomes")],
        **{_title(run, outcome): _outcome(run, outcome, figures("effects")) for outcome in run.outcomes},
        **{
            _title(run, outcome, "Trials"): _trials(run, outcome, figures("trials"))
            for outcome in run.outcomes
        },
        "Model comparison": [*comparison, *describe_classes(run), *figures("comparison")],
        "Checks": _checks(run, figures("checks")),
        "Decisions": [*describe_decisions(run.decisions, detail=True), *figures("decisions")],
        "Spec": [
            Text(run.inputs.typed or formatted(run.inputs.spec), "code"),
            _as_run(run),
            facts(run.versions.items()),
        ],
    }
    return {title: pieces for title, section in sections.items() if (pieces := list(section))}


def _title(run: Run, outcome: Analysis, word: str = "Effects") -> str:
    return f"{word}: {outcome.name}" if outcome.title or run.outcomes[1:] else word


def _outcome(run: Run, outcome: Analysis, exhibits: "Sequence[Exhibit]") -> Iterator[Piece]:
    """The base case, its sensitivity analyses, and then each of those in full."""

    def model(name: str) -> Iterator[Piece]:
        fit = run.models[name]
        drawn = [exhibit for exhibit in exhibits if exhibit.owner == name and exhibit.kind != "sensitivity"]
        yield from describe_fit(outcome.heading(name), fit)
        yield from (exhibit for exhibit in drawn if exhibit.kind.startswith("forest"))
        yield from describe_answers(fit)
        yield from (exhibit for exhibit in drawn if not exhibit.kind.startswith("forest"))
        if name in run.featured:
            yield from describe_league(fit)

    yield from model(outcome.base_case)
    yield from describe_sensitivity(run, outcome)
    yield from (e for e in exhibits if e.owner == outcome.base_case and e.kind == "sensitivity")
    for name in outcome.sensitivity:
        if name in run.featured:
            yield from model(name)
        else:
            yield Folded(f"The estimates of {name}", list(model(name)))


def _trials(run: Run, outcome: Analysis, exhibits: "Sequence[Exhibit]") -> Iterator[Piece]:
    """The studies of the base case, and their direct evidence."""
    fit, drawn = run.models[outcome.base_case], [e for e in exhibits if e.owner == outcome.base_case]
    yield from evidence.describe_studies(fit, evidence.MOST_ROWS_IN_REPORT)
    yield from (exhibit for exhibit in drawn if exhibit.kind.startswith("bubbles"))
    yield from evidence.describe_pairwise(fit, evidence.MOST_ROWS_IN_REPORT)
    yield from (exhibit for exhibit in drawn if not exhibit.kind.startswith("bubbles"))
    results = evidence.describe_trial_results(fit, evidence.MOST_ROWS_IN_REPORT)
    yield Folded("The trials' own results, as a table", list(results)[1:])


def _checks(run: Run, exhibits: "Sequence[Exhibit]") -> Iterator[Piece]:
    """Each check that was asked for has its figure beside it. With several outcomes, the rest are folded."""
    for name in (name for outcome in run.outcomes for name in outcome.models):
        fit, drawn = run.models[name], [exhibit for exhibit in exhibits if exhibit.owner == name]
        for word in fit.checks:
            yield from describe_check(name, fit, word, MOST_ROWS_IN_REPORT)
            yield from (exhibit for exhibit in drawn if exhibit.kind.partition("-")[0] == word)
        if routine := [exhibit for exhibit in drawn if exhibit.kind.partition("-")[0] not in fit.checks]:
            title = f"Diagnostic figures for {name}"
            if len(run.outcomes) > 1:
                yield Folded(title, routine)
            else:
                yield Text(title, "heading")
                yield from routine
    yield from (*describe_loo(run), *(exhibit for exhibit in exhibits if not exhibit.owner))


def _left_out(run: Run) -> Iterator[Folded]:
    """A note shortens a long list of studies, and a reader must be able to see them all."""
    models: dict[tuple[str, ...], list[str]] = {}
    for name, fit in run.models.items():
        if studies := fit.plan.description.left_out:
            models.setdefault(studies, []).append(name)
    for studies, names in models.items():
        title = f"The {counted(len(studies), 'study', 'studies')} left out of {listing(names)}"
        yield Folded(title, [Text(", ".join(studies))])


def _as_run(run: Run) -> Block:
    """Command-line options, and tables given from Python, take the place of what the spec says."""
    rows = []
    for name, fit in run.models.items():
        files = listing(Path(file).name for file in fit.plan.description.roles)
        rows.append((name, files, str(fit.plan.seed), str(fit.plan.ess)))
    rows += [(name, "", str(appraised.evaluation.seed), "") for name, appraised in run.decisions.items()]
    return table(("as run", "data", "seed", "ESS"), rows, 2)
