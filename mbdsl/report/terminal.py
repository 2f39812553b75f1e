"""The results of a run, as the terminal tells them."""

from collections.abc import Iterator

from mbdsl.ir.problems import counted
from mbdsl.report.answers import describe_answers
from mbdsl.report.checks import describe_checks
from mbdsl.report.decisions import describe_decisions
from mbdsl.report.fits import describe_classes, describe_comparison, describe_fit, priors_text, sampler_text
from mbdsl.report.layout import GAP, Block, Text, facts, table
from mbdsl.report.network import describe_data
from mbdsl.results import Results

MOST_MODELS_IN_FULL = 3


def describe_results(results: Results, detail: bool = False) -> Iterator[Block]:
    fits = results.fits
    in_full = detail or len(results) <= MOST_MODELS_IN_FULL
    yield from describe_data({name: fit.program for name, fit in fits.items()})
    for name, fit in fits.items() if in_full else ():
        yield from describe_fit(name, fit)
        if detail or name in results:
            yield from describe_answers(fit)
        if detail:
            rows = ((p.study, p.label, f"{p.deviance:.2f}", f"{p.leverage:.2f}") for p in fit.points)
            yield from (table(("study", "arm", "deviance", "leverage"), rows, 2), GAP)
    if not in_full:
        yield Text(counted(len(fits), "fit"), "heading")
        yield from (
            facts([("Priors", priors_text(fits.values())), ("Sampler", sampler_text(fits.values()))]),
            GAP,
        )
    if len(fits) > 1:
        yield from describe_comparison(results)
    yield from describe_classes(results)
    yield from describe_checks(results, in_full, detail)
    yield from describe_decisions(results.decisions, detail)
    if not in_full:
        yield from (
            Text("For a model's estimates, add --model NAME; for everything, --detail.", "aside"),
            GAP,
        )
    yield from describe_concerns(results)


def describe_concerns(results: Results) -> Iterator[Block]:
    for name, fit in results.fits.items():
        for finding in fit.warnings:
            yield from (Text(str(finding), "warning", f"Warning for {name}:"), GAP)
    for name, reason in results.failures:
        yield from (Text(reason, "failure", f"{name} is NOT TRUSTWORTHY."), GAP)
