"""Whether a model's statements make sense together."""

from collections import Counter
from itertools import pairwise
from typing import TYPE_CHECKING

from mbdsl.ir.components import COMPONENT, INTERACTION, check_components
from mbdsl.ir.covariates import check_patients
from mbdsl.ir.curves import BUILT_IN, FORMULAS, find_curve
from mbdsl.ir.expression import WORD
from mbdsl.ir.hazards import check_survival
from mbdsl.ir.problems import Problems, choose, error, listing, suggest
from mbdsl.ir.published import PUBLISHED
from mbdsl.ir.statements import BASELINE_RISK, check_condition
from mbdsl.ir.times import find_time_curve
from mbdsl.ir.treated import WITHIN_CLASS as WITHIN_CLASS
from mbdsl.ir.treated import check_times, check_treated, untreated

if TYPE_CHECKING:
    from mbdsl.ir.model import Model

# Likelihood: its links, the default first.
ARM_LINKS = {
    "binomial": ("logit", "probit", "cloglog", "log", "identity"),
    "normal": ("identity", "log", "smd"),
    "poisson": ("log",),
    "ordinal": ("probit", "logit"),
    "survival": ("log",),
}
# With published contrasts alone the likelihood is normal, and the link only names their scale.
LINKS = ARM_LINKS | {"normal": tuple(dict.fromkeys([*ARM_LINKS["normal"], *ARM_LINKS["binomial"]]))}
EFFECTS = ("fixed", "random")
CONSISTENCY = ("assumed", "unrelated", "unrelated uncorrelated")
DIAGNOSTICS = (
    "ume",
    "additivity",
    "proportional",
    "nodesplit",
    "common_comparator",
    "influence",
    "loo",
    "predictive",
    "priors",
    "contributions",
    "funnel",
    "thresholds",
)


def check_model(model: "Model") -> None:
    problems = Problems()
    with problems.gather():
        _forms(model, problems)
    with problems.gather():
        check_survival(model, problems)
    checks = [check_times, _words, _where, _population, check_patients]
    if not problems:  # The checks of parameters need to know the curves.
        checks += [check_treated, _names, _sharing, _priors, check_components]
    for check in checks:
        with problems.gather():
            check(model, problems)
    problems.check()


def _words(model: "Model", problems: Problems) -> None:
    if not WORD.fullmatch(model.name):
        problems.add(f"the model name '{model.name}' is not one word", model.origin, "use letters and _")
    settings = {
        "likelihood": list(LINKS),
        "link": LINKS.get(model.likelihood) if model.link is not None else None,
        "effects": EFFECTS,
        "consistency": CONSISTENCY,
        "better": ("higher", "lower") if model.better is not None else None,
    }
    for setting, choices in settings.items():
        value = getattr(model, setting)
        if choices and not value:
            hint = f"add '{setting}', then {listing(choices, 'or')}"
            problems.add(f"model '{model.name}' does not state its {setting}", model.origin, hint)
        elif choices:
            with problems.gather():
                what = {"link": f"{model.likelihood} link", "better": "direction"}.get(setting, setting)
                choose(value, choices, what, model.origin.of(setting))
    for word in model.diagnose:
        with problems.gather():
            choose(word, (*DIAGNOSTICS, "all"), "diagnostic", model.origin.of(("diagnose", word)))
    for pair in (pair for pair in model.splits if pair[0] == pair[1]):
        problems.add(
            "a treatment cannot be split against itself", model.origin.of(("splits", pair)), "name two"
        )


def _where(model: "Model", problems: Problems) -> None:
    for condition in model.where:
        with problems.gather():
            check_condition(condition)
    for earlier, weight in pairwise(model.weights):
        if earlier.subject == weight.subject:
            problems.add("these studies are given two weights", weight.origin, "keep one")
    for first, bias in pairwise(model.bias):
        if first.name.casefold() == bias.name.casefold():
            problems.add(f"two bias terms are called {bias.name}", bias.origin, "keep one, or rename it")


def _forms(model: "Model", problems: Problems) -> None:
    for i, curve in enumerate(model.curves):
        if curve.name in (*BUILT_IN, *(other.name for other in model.curves[:i])):
            problems.add(f"there is already a curve called '{curve.name}'", curve.origin, "rename this one")
        elif not WORD.fullmatch(curve.name):
            problems.add(f"the curve name '{curve.name}' is not one word", curve.origin, "use letters and _")
    with problems.gather():
        if model.time is not None:
            find_time_curve(model.time, model.curves, model.origin.of("time"))
    for on in model.on:
        for form in filter(None, [on.dose, *dict(on.dose_for).values()]):
            with problems.gather():
                find_curve(form, model.curves, on.origin)
    for place, form in (("dose", model.dose), *((("dose_for", agent), f) for agent, f in model.dose_for)):
        with problems.gather():
            find_curve(form, model.curves, model.origin.of(place))


def _names(model: "Model", problems: Problems) -> None:
    """Priors and results know a parameter by its name alone, so no name may mean two things."""
    curves = model.used_curves
    taken = {"mu", "tau", "d", "residual_deviance", "chain", "draw", "agent", "treatment"}
    taken |= {f"log_{name}" for curve in curves for name in curve.positive}
    if model.regress:
        taken.add("beta")
    if model.has_patients:
        taken |= {"prognostic", "baseline"}
    if model.components:
        taken |= {COMPONENT, INTERACTION}
    if model.bias:
        taken.add("bias")
    if model.likelihood == "ordinal":
        taken |= {"gap", "cutoff"}
    if model.baseline:
        taken.add("baseline")
    for curve in (curve for curve in curves if curve in model.curves):
        for i, name in enumerate(curve.parameters, 1):
            others = [other for other in curves if name in other.parameters]
            if name in taken or any(other.stepped for other in others):
                cause = f"'{name}' already means something else in model '{model.name}'"
                problems.add(cause, curve.origin.of(i), "give this parameter another name")
            elif len({name in other.positive for other in others}) > 1:
                cause = f"'{name}' is above 0 in only some curves of model '{model.name}'"
                problems.add(cause, curve.origin.of(i), f"write '{name} > 0' in each, or rename it")


def _sharing(model: "Model", problems: Problems) -> None:
    stated = [(word, text) for word in ("exchangeable", "common") for text in getattr(model, word)]
    shared = [(text.removesuffix(WITHIN_CLASS), model.origin.of((word, text))) for word, text in stated]
    counts = Counter([name for name, _ in shared] + [f.parameter for f in model.fix if f.label is None])
    known = (*model.effect_parameters, *(untreated(model) if model.has_times else ()))
    for name, origin in [*shared, *((fix.parameter, fix.origin) for fix in model.fix)]:
        if name not in known:
            hint = suggest(name, known)
            if any(name in (node.name for node in formula.names()) for formula in FORMULAS.values()):
                hint = f"give it a curve that has one, or undo this with 'independent {name}'"
            elif name == "d" and model.components:
                hint = (
                    "its effects are those of components: write 'component', or undo this with "
                    "'independent d'"
                )
            elif name == INTERACTION and model.components:
                hint = "name some, or write 'interaction pairs' for every two components given together"
            elif name in ("tau", "mu", "beta"):
                hint = "this takes d or a curve's parameter; for slopes see 'regress', and for tau, 'prior'"
            problems.add(f"model '{model.name}' (dose {model.dose}) has no parameter '{name}'", origin, hint)
        elif counts[name] > 1:
            problems.add(f"{name} is shared in more than one way", origin, "keep one")
    for name, origin in shared:
        if model.has_times and name in untreated(model):
            hint = f"to let it differ, add it to 'treats', and write as in 'exchangeable d on {name}'"
            problems.add(f"{name} does not depend on treatment in model '{model.name}'", origin, hint)
        owners = [curve for curve in model.used_curves if name in curve.parameters]
        if any(curve.stepped for curve in owners):
            hint = "use a curve whose parameters mean the same for each agent, such as emax"
            problems.add("each step lies between one agent's own doses, so it cannot be shared", origin, hint)
        elif model.common_dose is None and any(name in curve.in_dose_units for curve in owners):
            problems.add(
                f"{name} depends on the unit of dose, so agents cannot share it without a common scale",
                origin,
                "add 'common_dose { agent: usual dose, ... }', "
                "or 'common_dose 1' if the doses are comparable as they are",
            )
    for i, fix in enumerate(model.fix):
        if fix.subject in (other.subject for other in model.fix[:i]):
            problems.add(f"{fix.parameter} is fixed twice", fix.origin, "remove one of them")
        if fix.parameter in model.positive and fix.value <= 0 and (fix.value or fix.parameter != "step"):
            problems.add(f"{fix.parameter} must be above 0, not {fix.value:g}", fix.origin)


def _priors(model: "Model", problems: Problems) -> None:
    for earlier, prior in pairwise(model.priors):
        if earlier.subject == prior.subject:
            raise error(f"{prior.name} has two priors", prior.origin, "remove one of them")
    positive = model.positive | ({"gap"} if model.likelihood == "ordinal" else set())
    for prior in model.priors:
        is_sd = prior.name.rpartition(".")[2] == "tau" or prior.name.endswith(".sd")
        if prior.on_variance and not is_sd:
            cause = f"{prior.name} is not a standard deviation, so it has no variance form"
            problems.add(cause, prior.origin, "remove the ^2")
        if (is_sd or prior.name in positive) and prior.distribution.support[0] < 0:
            problems.add(
                f"{prior.parameter} cannot be negative, but this prior allows that",
                prior.distribution.origin,
                "use halfnormal, lognormal, or uniform from 0",
            )
        if prior.distribution.published and model.has_times:
            cause = "the published priors are for an effect at one time, and not for a parameter of a curve"
            problems.add(cause, prior.distribution.origin, "state another prior on tau")
        elif prior.distribution.published and model.effects == "random":
            paper = PUBLISHED[prior.distribution.published[0]]
            if model.likelihood in LINKS and model.link_name != paper.link:
                problems.add(
                    f"the priors of {paper.citation} are for {paper.effects}, and model '{model.name}' "
                    f"has the {model.link_name} link",
                    prior.distribution.origin,
                    f"keep this line to the models with 'link {paper.link}', or state another prior on tau",
                )
        if prior.label is not None and (
            prior.name in ("mu", "baseline.mean") or (is_sd and prior.name not in ("beta.sd", "bias.sd"))
        ):
            cause = f"{prior.name} does not belong to a treatment or an agent, so its prior takes no 'for'"
            problems.add(cause, prior.origin.of("label"), "remove the 'for' part")


def _population(model: "Model", problems: Problems) -> None:
    for i, regression in enumerate(model.regress):
        if regression.column.casefold() in (other.column.casefold() for other in model.regress[:i]):
            problems.add(f"the model regresses on {regression.column} twice", regression.origin, "keep one")
        if model.has_times and regression.column.casefold() == "time":
            problems.add("time is no covariate in a model over time", regression.origin, "remove this line")
    followup = dict(model.predict_with).get("followup", 1.0)
    if isinstance(followup, str) or followup <= 0:
        origin = model.origin.of(("predict_with", "followup"))
        problems.add("the followup must be a number above 0", origin, "give it in the data's unit of time")
    if model.baseline and BASELINE_RISK in dict(model.predict_with):
        cause = "predictions take their baseline risk from 'baseline'"
        problems.add(cause, model.origin.of(("predict_with", BASELINE_RISK)), "remove one of the two")
    if model.baseline and model.likelihood in LINKS:
        model.baseline.check_support(model.likelihood, model.link_name)
