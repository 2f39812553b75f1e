"""What goes on an HTML page: the whole report, or a piece of it for a notebook."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from mbdsl.analysis import Fitted
from mbdsl.decision import Appraised
from mbdsl.report.answers import describe_answers
from mbdsl.report.checks import MOST_ROWS, describe_check
from mbdsl.report.contents import Piece
from mbdsl.report.decisions import describe_decisions
from mbdsl.report.fits import describe_fit
from mbdsl.report.layout import Block, Text
from mbdsl.report.markup import render
from mbdsl.report.terminal import OPTIONS_HINT, describe_results
from mbdsl.results import Run


def report_html(title: str, sections: Mapping[str, Sequence[Piece]]) -> str:
    return render("report.html", title=title, sections=sections)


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
