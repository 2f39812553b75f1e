"""The methods section of a report, in prose and equations that can be pasted into a submission."""

from collections.abc import Iterator

from mbdsl.analysis import Fitted
from mbdsl.ir.problems import listing
from mbdsl.report.decision_methods import decision_methods
from mbdsl.report.layout import Block, Text, table
from mbdsl.results import Run
from mbdsl.sampling.posterior import HAMILTONIAN

Paragraph = tuple[Text, ...]


def describe_methods(run: Run) -> Iterator[Block]:
    if run.models:
        yield from _models(run)
        yield from (Text("Computation", "heading"), Text(_computation(run)))
    for name, appraised in run.decisions.items():
        yield from (Text(f"Decision {name}", "heading"), *decision_methods(appraised))


def _models(run: Run) -> Iterator[Block]:
    """What all the models have in common is said once."""
    by_model = {name: _paragraphs(fit) for name, fit in run.models.items()}
    first, *others = by_model.values()
    shared = [paragraph for paragraph in first if all(paragraph in other for other in others)]
    yield from (block for paragraph in shared for block in paragraph)
    for name, paragraphs in by_model.items():
        if others:
            yield Text(f"Model {name}", "heading")
        yield from (block for paragraph in paragraphs if paragraph not in shared for block in paragraph)
        rows = ((p.parameter, p.prior, "default" if p.default else "") for p in run.models[name].priors)
        yield table(("parameter", "prior", ""), rows, 3)
    yield Text(
        "Normal priors are given by their mean and standard deviation. mu is μ, and tau is τ.", "aside"
    )


def _paragraphs(fit: Fitted) -> list[Paragraph]:
    paragraphs = [
        tuple(Text(passage.text, "equation" if passage.is_equation else "") for passage in passages)
        for passages in fit.plan.description.methods
    ]
    paragraphs.insert(1, (Text(f"The reference treatment was {fit.plan.trials.treatments[0].label}."),))
    if checks := [check.method for check in fit.checks.values() if check.rows and check.method]:
        paragraphs.append((Text(" ".join(checks)),))
    return paragraphs


def _computation(run: Run) -> str:
    plans = [fit.plan for fit in run.models.values()]
    ess, seeds = min(plan.ess for plan in plans), sorted({plan.seed for plan in plans})
    program = f"mbdsl {run.versions.get('mbdsl', '')}".rstrip()
    reached = "That was reached in every fit."
    if not run.converged:
        reached = f"That was NOT reached in {listing(name for name, _ in run.failures)}."
    by_method: dict[str, list[str]] = {}
    for name, fit in run.every_fit.items():
        by_method.setdefault(fit.posterior.method, []).append(name)
    methods = list(by_method)
    if len(methods) > 1:
        methods = [f"{method} ({listing(names, most=len(names))})" for method, names in by_method.items()]
    divergent = ", with at most 0.1% divergent transitions" if HAMILTONIAN in by_method else ""
    return (
        f"Posteriors were sampled with {program} by {listing(methods)}, in four chains (seed "
        f"{listing(seeds)}), until every reported parameter had bulk and tail effective sample sizes of at "
        f"least {ess:,} and a rank-normalised R-hat of at most 1.01{divergent}. {reached} Estimates are "
        "posterior medians with central 95% credible intervals. Fit was assessed by the residual deviance, "
        "and by DIC with the plug-in pD (NICE DSU TSD 2)."
    )
