"""Blocks as HTML: the whole report, or a piece of it for a notebook."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from mbdsl.analysis import Fit
from mbdsl.analysis.contrasts import league
from mbdsl.analysis.scales import scale_of
from mbdsl.decision import Appraisal
from mbdsl.ir import Spec
from mbdsl.ir.problems import listing
from mbdsl.report.answers import describe_answers
from mbdsl.report.checks import describe_check, describe_loo
from mbdsl.report.decisions import describe_decisions
from mbdsl.report.findings import describe_findings, featured
from mbdsl.report.fits import describe_classes, describe_comparison, describe_fit
from mbdsl.report.layout import Block, Text, facts, table
from mbdsl.report.methods import describe_methods
from mbdsl.report.network import describe_data
from mbdsl.report.terminal import describe_concerns, describe_results
from mbdsl.results import Results
from mbdsl.syntax.highlight import spans

if TYPE_CHECKING:
    from mbdsl.figures.gallery import Exhibit

MOST_IN_LEAGUE = 6
MOST_ROWS = 60  # of a check's table. The CSV has them all.


class Folded(NamedTuple):
    """Blocks that are shown, and printed, only once the reader opens them."""

    summary: str
    blocks: list[Any]


def _equation(template: str) -> Markup:
    lowered = re.sub(r"_\{(.*?)\}", r"<sub>\1</sub>", str(escape(template)))
    return Markup(re.sub(r"\^\{(.*?)\}", r"<sup>\1</sup>", lowered))


@cache
def _templates() -> Environment:
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    found = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    # Matplotlib has escaped the text in its SVG.
    found.filters |= {"kind": lambda block: type(block).__name__, "equation": _equation, "spans": spans}
    found.filters["inline"] = lambda svg: Markup(svg[svg.index("<svg") :])
    return found


def report_html(results: Results, exhibits: "Sequence[Exhibit]") -> str:
    def shown(section: str, owner: str | None = None) -> "list[Exhibit]":
        return [
            exhibit for exhibit in exhibits if exhibit.section == section and owner in (None, exhibit.owner)
        ]

    def effects() -> Iterator[Any]:
        for name in sorted(results, key=lambda name: name not in main):
            fit = results[name]
            blocks = [
                *describe_fit(name, fit),
                *describe_answers(fit),
                *_league(fit),
                *shown("effects", name),
            ]
            yield from blocks if name in main else [Folded(f"The estimates of {name}", blocks)]
        yield from shown("effects", "")

    def checks() -> Iterator[Any]:
        for name, fit in results.items():
            yield from (block for word in fit.checks for block in describe_check(name, fit, word, MOST_ROWS))
            if figures := shown("checks", name):
                yield from (Text(f"Diagnostic figures for {name}", "heading"), *figures)
        yield from (*describe_loo(results), *shown("checks", ""))

    main, name = featured(results), Path(results.spec.origin.file).stem.strip("<>")
    sections: dict[str, Iterable[Any]] = {
        "Findings": [*describe_concerns(results), *describe_findings(results)],
        "Evidence": [
            *describe_data({k: fit.program for k, fit in results.items()}, in_full=True, folders=False),
            *shown("evidence"),
        ],
        "Methods": describe_methods(results),
        "Model comparison": [
            *(describe_comparison(results) if results else ()),
            *describe_classes(results),
            *shown("comparison"),
        ],
        "Effects": effects(),
        "Checks": checks(),
        "Decisions": [*describe_decisions(results.decisions, detail=True), *shown("decisions")],
        "Spec": [
            Text(results.typed or results.spec.to_mbn(), "code"),
            *_as_run(results),
            facts(results.versions.items()),
        ],
    }
    filled = {title: own for title, blocks in sections.items() if (own := list(blocks))}
    return _templates().get_template("report.html").render(name=name, sections=filled)


def _as_run(results: Results) -> Iterator[Block]:
    """Options, and tables given from Python, take the place of what the spec says."""
    rows = [
        (
            name,
            listing(Path(t.file).name for t in fit.lowered.network.tables),
            str(fit.model.seed),
            str(fit.model.ess),
        )
        for name, fit in results.items()
    ]
    rows += [(name, "", str(found.evaluation.seed), "") for name, found in results.decisions.items()]
    yield table(("as run", "data", "seed", "ESS"), rows, 2)


def _league(fit: Fit) -> Iterator[Block]:
    treatments = fit.lowered.network.treatments
    if fit.lowered.consistent and 2 < len(treatments) <= MOST_IN_LEAGUE:
        labels, cells = (
            [t.label for t in treatments],
            league(fit.estimates, treatments, "natural", None, {}, False),
        )
        yield Text(
            f"League table: the {scale_of(fit.lowered).effect} of each row against each column", "heading"
        )
        yield table(("", *labels), ((label, *row) for label, row in zip(labels, cells, strict=True)))


def notebook_html(shown: Spec | Fit | Results | Appraisal) -> str:
    blocks: Iterable[Block]
    if isinstance(shown, Spec):
        blocks = [Text(shown.to_mbn(), "code")]
    elif isinstance(shown, Appraisal):
        blocks = describe_decisions({shown.decision.name: shown}, detail=True)
    elif isinstance(shown, Fit):
        name = shown.model.name
        blocks = [*describe_fit(name, shown), *describe_answers(shown)]
        blocks += [block for word in shown.checks for block in describe_check(name, shown, word, 12)]
        blocks += [Text(str(finding), "warning") for finding in shown.warnings]
        blocks += [Text(str(shown.failure), "failure")] * bool(shown.failure)
    else:
        blocks = (block for block in describe_results(shown) if "--detail" not in getattr(block, "words", ""))
    return _templates().get_template("notebook.html").render(blocks=blocks)
