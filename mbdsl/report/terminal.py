"""The results of a run, as the terminal tells them."""

from collections.abc import Iterator

from mbdsl.ir.problems import counted
from mbdsl.report.answers import describe_answers
from mbdsl.report.checks import describe_checks
from mbdsl.report.comparison import describe_classes, describe_comparison, describe_loo
from mbdsl.report.decisions import describe_decisions
from mbdsl.report.fits import describe_fit, describe_points, priors_text, sampler_text
from mbdsl.report.layout import GAP, Block, Text, facts
from mbdsl.report.network import describe_data
from mbdsl.results import Run

MOST_MODELS_IN_FULL = 3
OPTIONS_HINT = Text("For a model's estimates, add --model NAME; for everything, --detail.", "aside")


def describe_results(run: Run, detail: bool = False) -> Iterator[Block]:
    fits = run.fits
    in_full = detail or len(run.models) <= MOST_MODELS_IN_FULL
    yield from describe_data({name: fit.plan for name, fit in run.models.items()})
    if in_full:
        for name, fit in fits.items():
            yield from describe_fit(name, fit)
            if detail or name in run.models:
                yield from describe_answers(fit)
            if detail:
                yield from describe_points(fit)
    else:
        yield Text(counted(len(fits), "fit"), "heading")
        yield facts([("Priors", priors_text(fits.values())), ("Sampler", sampler_text(fits.values()))])
        yield GAP
    if len(fits) > 1:
        yield from describe_comparison(run)
    yield from describe_classes(run)
    yield from describe_checks(run, in_full, detail)
    yield from describe_loo(run)
    yield from describe_decisions(run.decisions, detail)
    if not in_full:
        yield from (OPTIONS_HINT, GAP)
    yield from describe_concerns(run)


def describe_concerns(run: Run) -> Iterator[Block]:
    for name, fit in run.fits.items():
        for finding in fit.warnings:
            yield from (Text(str(finding), "warning", f"Warning for {name}:"), GAP)
    for name, reason in run.failures:
        yield from (Text(reason, "failure", f"{name} is NOT TRUSTWORTHY."), GAP)
