"""The methods section of a report, in prose and equations that can be pasted into a submission."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from mbdsl.analysis import Fitted
from mbdsl.ir.problems import listing
from mbdsl.plan.questions import UsedPrior
from mbdsl.report.decision_methods import decision_methods
from mbdsl.report.layout import Block, Text, table
from mbdsl.results import Run
from mbdsl.sampling.posterior import HAMILTONIAN

Paragraph = tuple[Text, ...]
PREDICTION = (
    "A 95% prediction interval is for the true effect in a new study, and adds the variation between studies."
)
RANKING = (
    "Treatments were ranked in each posterior draw. Ranks were summarised by the surface under the "
    "cumulative ranking curve (SUCRA; Salanti et al. 2011), which is 1 for a treatment that is surely the "
    "best and 0 for one that is surely the worst."
)
# Of the names that the results give to parameters.
MEANINGS = {
    "mu": "μ, a study's baseline",
    "tau": "τ, the between-study SD",
    "tau^2": "τ², the between-study variance",
    "d": "a treatment's effect",
    "component": "a component's effect",
    "interaction": "what two or more components add together",
    "prognostic": "b, a covariate's slope under every treatment",
    "beta": "β, a covariate's slope",
    "gap": "the step from one cut-off to the next",
    "baseline.mean": "the reference's mean outcome",
    "baseline.sd": "its SD between studies",
    "baseline.beta": "its slope on a covariate",
}


def describe_methods(run: Run) -> Iterator[Block]:
    if run.models:
        yield from (*_outcomes(run), *_models(run), *_priors(run))
        yield from (Text("Computation", "heading"), Text(_computation(run)))
    for name, appraised in run.decisions.items():
        yield from (Text(f"Decision {name}", "heading"), *decision_methods(appraised))


def _outcomes(run: Run) -> Iterator[Block]:
    if len(run.models) > 1 or run.outcomes[0].title:
        rows = [(each.title, each.base_case, ", ".join(each.sensitivity)) for each in run.outcomes]
        headings = ("outcome", "base case", "sensitivity analyses")
        kept = [i for i in range(len(headings)) if any(row[i] for row in rows)]
        yield table([headings[i] for i in kept], ([row[i] for i in kept] for row in rows), len(kept))


def _whose(names: Sequence[str], every: Collection[str]) -> str:
    """Which of the models something holds for. It is empty if that is all of them."""
    others = [name for name in every if name not in names]
    if not others:
        return ""
    if len(others) < len(names) - 1:
        return f"all models but {listing(others, most=len(others))}"
    return f"{'models' if names[1:] else 'model'} {listing(names, most=len(names))}"


def _models(run: Run) -> Iterator[Block]:
    """Each paragraph is said once, with the models that it holds for if those are not all."""
    merged: list[Paragraph] = []
    users: dict[Paragraph, list[str]] = {}
    for name in (name for outcome in run.outcomes for name in outcome.models):
        paragraphs = list(dict.fromkeys(_paragraphs(run.models[name])))
        for i, paragraph in enumerate(paragraphs):
            if paragraph not in users:
                # It goes after its rivals: just before the next of this model's paragraphs that is there.
                later = (merged.index(each) for each in paragraphs[i + 1 :] if each in users)
                merged.insert(next(later, len(merged)), paragraph)
            users.setdefault(paragraph, []).append(name)
    for paragraph in merged:
        first, *rest = paragraph
        whose = _whose(users[paragraph], run.models)
        yield from (replace(first, lead=f"In {whose}:" if whose else ""), *rest)


def _paragraphs(fit: Fitted) -> Iterator[Paragraph]:
    opening, *others = (
        tuple(Text(passage.text, "equation" if passage.is_equation else "") for passage in passages)
        for passages in fit.plan.description.methods
    )
    yield opening
    yield (Text(f"The reference treatment was {fit.plan.trials.treatments[0].label}."),)
    if fit.plan.trials.doses:
        yield (Text("A treatment is written as its agent, then @, then its dose."),)
    yield from others
    if fit.new_study:
        yield (Text(PREDICTION),)
    if fit.ranks:
        yield (Text(RANKING),)
    yield from ((Text(check.method),) for check in fit.checks.values() if check.rows and check.method)


def _priors(run: Run) -> Iterator[Block]:
    users: dict[UsedPrior, list[str]] = {}
    for name, fit in run.models.items():
        for prior in fit.priors:
            users.setdefault(prior, []).append(name)
    parameters = list(dict.fromkeys(prior.parameter for prior in users))
    rows = []
    for prior in sorted(users, key=lambda prior: parameters.index(prior.parameter)):
        meaning = MEANINGS.get(prior.parameter.partition("[")[0])
        parameter = f"{prior.parameter}: {meaning}" if meaning else prior.parameter
        row = [parameter, prior.prior, "default" if prior.default else "stated"]
        rows.append([*row, _whose(users[prior], run.models) or "all models"] if len(run.models) > 1 else row)
    yield Text("Priors", "heading")
    yield table(("parameter", "prior", "source", "used in")[: len(rows[0])], rows, len(rows[0]))
    yield Text(
        "A normal prior is given by its mean and its standard deviation (SD), and a half-normal by its SD.",
        "aside",
    )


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
        usual = max(methods, key=lambda method: len(by_method[method]))
        methods = [
            f"{method} (for {listing(names, most=len(names))})"
            for method, names in by_method.items()
            if method != usual
        ]
        methods.append(f"otherwise by {usual}")
    divergent = ", with at most 0.1% divergent transitions" if HAMILTONIAN in by_method else ""
    return (
        f"Posteriors were sampled with {program} by {listing(methods)}, in four chains (seed "
        f"{listing(seeds)}), until every reported parameter had bulk and tail effective sample sizes of at "
        f"least {ess:,} and a rank-normalised R-hat of at most 1.01{divergent}. {reached} Estimates are "
        "posterior medians with central 95% credible intervals (CrI). Fit was assessed by the residual "
        "deviance, and by the deviance information criterion (DIC) with the plug-in estimate of the "
        "effective number of parameters, pD (NICE DSU TSD 2)."
    )
