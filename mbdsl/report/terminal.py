"""The results of a run, as the terminal tells them."""

from collections.abc import Iterator

from mbdsl.ir.problems import counted
from mbdsl.report.answers import describe_answers
from mbdsl.report.checks import describe_checks
from mbdsl.report.comparison import describe_classes, describe_comparison, describe_loo
from mbdsl.report.decisions import describe_decisions
from mbdsl.report.effect_tables import describe_sensitivity, describe_side_by_side
from mbdsl.report.evidence import describe_evidence
from mbdsl.report.fits import describe_fit, describe_points, priors_text, sampler_text
from mbdsl.report.layout import GAP, Block, Text, facts
from mbdsl.report.network import describe_data
from mbdsl.results import Run
from mbdsl.results.outcomes import Analysis

MOST_MODELS_IN_FULL = 3
OPTIONS_HINT = Text("For another model in full, add --model NAME; for everything, --detail.", "aside")


def describe_results(run: Run, detail: bool = False) -> Iterator[Block]:
    fits, base_cases = run.fits, {outcome.base_case for outcome in run.outcomes}
    in_full = detail or len(run.models) <= MOST_MODELS_IN_FULL
    yield from describe_data({name: fit.plan for name, fit in run.models.items()})
    for outcome in run.outcomes:
        yield from _outcome(run, outcome, in_full, detail)
    yield from describe_side_by_side(run)
    if others := [fit for name, fit in fits.items() if not (in_full or name in base_cases)]:
        yield Text(counted(len(others), "other fit"), "heading")
        yield facts([("Priors", priors_text(others)), ("Sampler", sampler_text(others))])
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


def _outcome(run: Run, outcome: Analysis, in_full: bool, detail: bool) -> Iterator[Block]:
    if outcome.title:
        yield from (Text(f"Outcome: {outcome.title}", "heading"), GAP)
    for name in outcome.models if in_full else [outcome.base_case]:
        fit = run.models[name]
        yield from describe_fit(outcome.heading(name), fit)
        yield from describe_answers(fit)
        if detail:
            yield from describe_points(fit)
        if detail and name == outcome.base_case:
            yield from describe_evidence(fit)
        for word, further in fit.further.items() if in_full else ():
            if further is not fit.baseline:
                yield from describe_fit(f"{name}.{word}", further)
                if detail:
                    yield from (*describe_answers(further), *describe_points(further))
    yield from describe_sensitivity(run, outcome)


def describe_concerns(run: Run) -> Iterator[Block]:
    for name, fit in run.fits.items():
        for finding in fit.warnings:
            yield from (Text(str(finding), "warning", f"Warning for {name}:"), GAP)
    for name, reason in run.failures:
        yield from (Text(reason, "failure", f"{name} is NOT TRUSTWORTHY."), GAP)
