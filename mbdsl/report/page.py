"""What goes on an HTML page: the whole report, or a piece of it for a notebook."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mbdsl.analysis import Fitted
from mbdsl.analysis.contrasts import league_text
from mbdsl.analysis.folders import without_folders
from mbdsl.decision import Appraised
from mbdsl.ir.problems import counted, listing
from mbdsl.report.answers import describe_answers
from mbdsl.report.checks import MOST_ROWS, describe_check
from mbdsl.report.comparison import describe_classes, describe_comparison, describe_loo
from mbdsl.report.decisions import describe_decisions
from mbdsl.report.fits import describe_fit
from mbdsl.report.layout import Block, Text, facts, table
from mbdsl.report.markup import Folded, render
from mbdsl.report.methods import describe_methods
from mbdsl.report.network import describe_data
from mbdsl.report.terminal import OPTIONS_HINT, describe_concerns, describe_results
from mbdsl.results import Run
from mbdsl.results.wording import with_conditions
from mbdsl.syntax.layout import formatted

if TYPE_CHECKING:
    from mbdsl.figures.gallery import Exhibit

MOST_IN_LEAGUE = 6
MOST_ROWS_IN_REPORT = 60  # of a check's table. The CSV has them all.


def report_html(run: Run, exhibits: "Sequence[Exhibit]") -> str:
    def figures(section: str, owner: str | None = None) -> "list[Exhibit]":
        return [e for e in exhibits if e.section == section and owner in (None, e.owner)]

    def effects() -> Iterator[Any]:
        for name in sorted(run.models, key=lambda name: name not in run.featured):
            fit = run.models[name]
            blocks = [
                *describe_fit(name, fit),
                *describe_answers(fit),
                *_league(fit),
                *figures("effects", name),
            ]
            if name in run.featured:
                yield from blocks
            else:
                yield Folded(f"The estimates of {name}", blocks)
        yield from figures("effects", "")

    def diagnostics() -> Iterator[Any]:
        for name, fit in run.models.items():
            yield from (
                block for word in fit.checks for block in describe_check(name, fit, word, MOST_ROWS_IN_REPORT)
            )
            if drawn := figures("checks", name):
                yield from (Text(f"Diagnostic figures for {name}", "heading"), *drawn)
        yield from (*describe_loo(run), *figures("checks", ""))

    plans = {name: without_folders(fit.plan) for name, fit in run.models.items()}
    comparison = describe_comparison(run) if run.models else ()
    sections: dict[str, Iterable[Any]] = {
        "Findings": [*describe_concerns(run), *(Text(text, lead=lead) for lead, text in run.findings)],
        "Evidence": [*describe_data(plans, in_full=True), *_left_out(run), *figures("evidence")],
        "Methods": describe_methods(run),
        "Model comparison": [*comparison, *describe_classes(run), *figures("comparison")],
        "Effects": effects(),
        "Checks": diagnostics(),
        "Decisions": [*describe_decisions(run.decisions, detail=True), *figures("decisions")],
        "Spec": [
            Text(run.inputs.typed or formatted(run.inputs.spec), "code"),
            _as_run(run),
            facts(run.versions.items()),
        ],
    }
    filled = {title: blocks for title, section in sections.items() if (blocks := list(section))}
    return render("report.html", name=run.inputs.title, sections=filled)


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


def _league(fit: Fitted) -> Iterator[Block]:
    plan, labels = fit.plan, [treatment.label for treatment in fit.plan.trials.treatments]
    if plan.consistent and 2 < len(labels) <= MOST_IN_LEAGUE:
        cells = league_text(fit.contrasts, labels, plan.scale.is_ratio)
        heading = f"League table: the {plan.scale.effect} of each row against each column"
        yield Text(with_conditions(heading, plan), "heading")
        yield table(("", *labels), ((label, *row) for label, row in zip(labels, cells, strict=True)))


def notebook_html(record: Fitted | Run | Appraised) -> str:
    blocks: Iterable[Block]
    if isinstance(record, Appraised):
        blocks = describe_decisions({record.decision.name: record}, detail=True)
    elif isinstance(record, Fitted):
        blocks = _one_fit(record)
    else:
        blocks = (block for block in describe_results(record) if block is not OPTIONS_HINT)
    return render("notebook.html", blocks=blocks)


def _one_fit(fit: Fitted) -> Iterator[Block]:
    yield from describe_fit(fit.name, fit)
    yield from describe_answers(fit)
    for word in fit.checks:
        yield from describe_check(fit.name, fit, word, MOST_ROWS)
    yield from (Text(str(finding), "warning") for finding in fit.warnings)
    if fit.failure:
        yield Text(str(fit.failure), "failure")
