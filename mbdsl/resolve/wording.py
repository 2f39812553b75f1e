"""A model in words: its title, and its methods as prose and equations that can be pasted into a
submission."""

from collections.abc import Iterator

import numpy as np

from mbdsl.ir import Curve, Model
from mbdsl.ir.components import COMPONENT, INTERACTION
from mbdsl.ir.covariates import POPULATION
from mbdsl.ir.curves import NO_CURVE
from mbdsl.ir.expression import number_text
from mbdsl.ir.expression_text import expression_text
from mbdsl.ir.problems import listing
from mbdsl.ir.published import PUBLISHED
from mbdsl.plan import Plan
from mbdsl.plan.population import population_words
from mbdsl.plan.questions import At, Passage
from mbdsl.plan.vagueness import vagueness
from mbdsl.resolve.component_words import component_methods, component_title
from mbdsl.resolve.likelihoods import Likelihood
from mbdsl.resolve.prose import condition_words, formula_words

Paragraph = tuple[Passage, ...]
VAGUENESS = (
    "So that vague priors did not favour a flat curve, the posterior was multiplied by √(1 + vI) for "
    "each default prior on a coefficient of the curve, where v is its variance and I is the information that "
    "the data give on that coefficient at the curve's current shape, as in Jeffreys' prior."
)
CHANCE = (
    " So that chance in the studies' own curves did not pass for evidence on their shape, that evidence was "
    "weighed as under Zellner's g-prior on their coefficients, with g estimated."
)
SLOPES = {
    "shared": "one slope for all treatments",
    "agent": "a slope for each agent",
    "class": "a slope for each class",
    "exchangeable": "exchangeable slopes for the agents",
}


def title(model: Model, plan: Plan) -> str:
    parts = [f"{model.likelihood} likelihood", f"{model.link_name} link", f"{model.effects} effects"]
    parts += component_title(plan)
    if model.dose != "split" or plan.trials.doses:
        parts.append(_form(model.dose))
    parts += [f"{_form(form)} for {agent}" for agent, form in model.dose_for if form != model.dose]
    parts += [
        f"{kind} {listing(names)}" for kind in ("exchangeable", "common") if (names := getattr(model, kind))
    ]
    for fix in model.fix:
        parts.append(f"{fix.parameter} = {number_text(fix.value)}{_for(fix.label)}")
    for kind, words in SLOPES.items():
        own = [
            "baseline risk" if each.latent else each.column for each in model.regress if each.slopes == kind
        ]
        if own:
            parts.append(f"regression on {listing(own)}" + ("" if kind == "shared" else f" with {words}"))
    for weight in model.weights:
        where = f" where {condition_words(weight.where)}" if weight.where else ""
        parts.append(f"weight {formula_words(weight.value)}{where}")
    for bias in model.bias:
        parts.append(
            f"{'exchangeable bias' if bias.exchangeable else 'bias'} where {condition_words(bias.where)}"
        )
    if plan.nodes == "designs":
        parts.append("design-by-treatment interaction")
    elif plan.nodes == "comparisons":
        parts.append("unrelated mean effects")
    if model.consistency == "unrelated uncorrelated":
        parts.append("uncorrelated")
    return ", ".join(parts)


def _form(form: str) -> str:
    return f"doses {form}" if form in NO_CURVE else f"{form.replace('_', ' ')} curve"


def assumptions(model: Model, plan: Plan) -> Iterator[str]:
    """What could be wrong, if a free effect for each treatment fits better."""
    if plan.level.effects.components:
        yield "components whose effects do not add up"
    if plan.level.effects.dosing:
        yield "a curve that fits badly"
    if model.exchangeable:
        yield "agents that are not exchangeable"
    if model.common or any(fix.parameter in model.effect_parameters for fix in model.fix):
        yield "a wrong common or fixed value"


def methods(model: Model, plan: Plan, likelihood: Likelihood) -> Iterator[Paragraph]:
    yield from opening(model, plan)
    yield from equations(plan, likelihood)
    yield from of_effects(model, plan)
    yield from of_answers(model, plan)


def notation(model: Model, plan: Plan, likelihood: Likelihood) -> Iterator[Paragraph]:
    return equations(plan, likelihood)


def of_answers(model: Model, plan: Plan) -> Iterator[Paragraph]:
    if term := vagueness(plan):
        yield (Passage(VAGUENESS + CHANCE * term.discounts_chance),)
    if (at := _values(plan, plan.questions.effects_at)) and plan.has_effects:
        yield (Passage(f"Effects and ranks were reported {at}."),)
    yield from ((Passage(sentence),) for sentence in _baseline(model, plan))


def opening(model: Model, plan: Plan) -> Iterator[Paragraph]:
    yield (
        Passage(
            "The trials were synthesised by Bayesian network meta-analysis, on the "
            f"{plan.scale.on_link} scale."
        ),
    )
    for condition in map(condition_words, model.where):
        yield (Passage(f"An arm was included only if {condition}."),)
    if model.nearest_time:
        time, window = map(number_text, model.nearest_time)
        yield (
            Passage(
                f"Each study gave its results at its time nearest to {time}, if that was within {window}."
            ),
        )


def of_effects(model: Model, plan: Plan) -> Iterator[Paragraph]:
    yield from ((Passage(sentence),) for sentence in (*_published_prior(model), *_correlated_priors(plan)))
    yield from component_methods(plan)
    yield from _doses(model, plan)
    sentences = (*_sharing(model), *_covariates(model, plan))
    yield from ((Passage(sentence),) for sentence in sentences)


def equations(plan: Plan, likelihood: Likelihood) -> Iterator[Paragraph]:
    """These hold no text of the user's, so the printed program can open with them."""
    if plan.level.baselines:
        link = likelihood.notation + " = μ_{i} + δ_{ik}"
        if plan.level.baselines.averaged.any() and not (plan.level.risk and _estimates_baselines(plan)):
            link += " \u2212 mean(δ_{i})"
        lines = filter(None, [likelihood.outcomes.distribution, link])
        ending = " ".join(filter(None, [likelihood.explanation, *_baselines(plan)]))
        yield (
            Passage(likelihood.outcomes.sentences),
            *(Passage(line, True) for line in lines),
            Passage(ending),
        )
    if plan.omitted:
        yield (Passage("Trials with no events, or with nothing but events, were left out."),)
    if plan.gives_contrasts.any() and not plan.level.prefix:
        words = (
            "Published contrasts y against a study's first arm were multivariate normal, with their "
            "covariance V taken as known."
        )
        yield Passage(words), Passage("y_{i} ~ Normal(δ_{i}, V_{i})", True)
    if heterogeneity := plan.level.heterogeneity:
        correlation = "correlation 1/2" if heterogeneity.structure == "correlated" else "no correlation"
        words = (
            f"Effects were random, with one between-study standard deviation τ, and {correlation} within "
            "a multi-arm trial."
        )
        yield Passage(words), Passage("δ_{ik} ~ Normal(m_{ik}, τ^{2})", True)
    else:
        yield Passage("Effects were fixed: the same in every study."), Passage("δ_{ik} = m_{ik}", True)
    numbers = range(1, len(plan.level.modifiers) + 1)
    terms = "".join(f" + (β_{{{i}, k}} \u2212 β_{{{i}, 1}}) c_{{{i}, i}}" for i in numbers)
    if plan.consistent:
        meaning = "against placebo at its dose x" if plan.level.effects.dosing else "d against the reference"
        if plan.level.effects.components:
            meaning = "against no treatment"
        words = (
            "Direct and indirect evidence were assumed to be consistent. For the treatment of an arm, f is "
            f"its effect {meaning}."
        )
        yield Passage(words), Passage("m_{ik} = f_{ik} \u2212 f_{i1}" + terms, True)
    else:
        each = "each pair of a first arm and another arm"
        if plan.nodes == "designs":
            each = "in each set of treatments that some study compared, each against the first"
        words = f"Consistency was not assumed: {each} had a mean effect d of its own."
        yield Passage(words), Passage("m_{ik} = d_{1k}" + terms, True)


def pooled_equations(plan: Plan, likelihood: Likelihood) -> Iterator[Paragraph]:
    terms = "".join(f" + β_{{{i}}} c_{{{i}, i}}" for i in range(1, len(plan.level.modifiers) + 1))
    lines = [
        likelihood.outcomes.distribution,
        likelihood.notation + " = μ_{i}",
        f"μ_{{i}} ~ Normal(m{terms}, τ^{{2}})",
    ]
    words = f"Only the arms of the reference were used. {likelihood.outcomes.sentences}"
    yield Passage(words), *(Passage(line, True) for line in filter(None, lines))


def _values(plan: Plan, at: At) -> str:
    whose = [f"for {population_words(plan, at)}"] if plan.adjustment and POPULATION in at else []
    values = listing(
        f"{name} = {value if isinstance(value, str) else number_text(value)}"
        for name, value in at.items()
        if not (whose and name == POPULATION)
    )
    return ", ".join([*whose, f"at {values}"] if values else whose)


def _for(label: str | None) -> str:
    return "" if label is None else f" for {label}"


def _estimates_baselines(plan: Plan) -> bool:
    baselines = plan.level.baselines
    return bool(baselines and any(prior.parents for prior in plan.variable[baselines.symbol].priors))


def _baselines(plan: Plan) -> Iterator[str]:
    assert plan.level.baselines
    averaged = plan.level.baselines.averaged.any()
    if _estimates_baselines(plan) and not plan.level.risk:
        yield (
            "δ was 0 in each study's first arm. The baseline μ, which is the average of a study's arms, was "
            "normal across the studies, with a mean and a standard deviation that were estimated."
        )
    elif _estimates_baselines(plan):
        yield (
            "δ was 0 in each study's first arm. In the studies with a reference arm, the baselines μ were "
            "normal, with a mean and a standard deviation that were estimated."
        )
        if plan.shifts:
            yield "That mean was linear in the study's treatments and covariates."
        if averaged:
            yield "In each other study, a vague prior was placed on the average of its arms."
    else:
        yield "The baselines μ of the studies were unrelated, and δ was 0 in each study's first arm."
        if averaged:
            yield (
                "With the mean of δ taken off, μ is the average of a study's arms, so its prior favours none."
            )


def _published_prior(model: Model) -> Iterator[str]:
    for prior in model.priors:
        if prior.distribution.published and model.effects == "random":
            name, *setting = prior.distribution.published
            parts = zip(
                ("the outcome type", "the comparison type", "the medical area"), setting, strict=False
            )
            what = listing(f'{kind} "{words}"' for kind, words in parts) if setting else "a general setting"
            yield (
                f"The prior on the between-study variance was the predictive distribution of "
                f"{PUBLISHED[name].citation} for {what}."
            )


def _correlated_priors(plan: Plan) -> Iterator[str]:
    own = map(plan.variable.__getitem__, plan.level.symbols)
    grouped = (v for v in own if v.size > 1 and any(p.group is not None for p in v.priors))
    if names := list(dict.fromkeys(variable.name.removeprefix(plan.level.key("")) for variable in grouped)):
        yield (
            f"The default priors on {listing(names)} had correlation 1/2, so that every contrast had the "
            "same prior, whichever treatment was the reference."
        )


def _curve(whose: str, curve: Curve) -> Paragraph:
    if curve.described and not curve.described.startswith("f = "):
        return (Passage(f"The effect of {whose} was 0 at dose 0, and followed {curve.described}."),)
    words = (
        f"The effect f of {whose} was 0 at dose 0, and followed this curve at a dose {curve.dose} above that."
    )
    return Passage(words), Passage(
        curve.described or f"f = {formula_words(curve.formula, raised=True)}", True
    )


def _doses(model: Model, plan: Plan) -> Iterator[Paragraph]:
    dosed = (t for t in plan.trials.parts if t.dose or (model.form_of(t.agent) == "lumped" and t.dose != 0))
    forms: dict[str, list[str]] = {}
    for agent in dict.fromkeys(treatment.agent for treatment in dosed):
        forms.setdefault(model.form_of(agent), []).append(agent)
    for form, agents in forms.items():
        whose = listing(agents, most=len(agents)) if len(forms) > 1 else "each agent"
        if curve := model.curve_of(agents[0]):
            yield _curve(whose, curve)
        else:
            how = "one treatment" if form == "lumped" else "separate treatments"
            yield (Passage(f"The doses of {whose} were {how}."),)
    if plan.level.effects.dosing and model.common_dose not in (None, 1):
        doses = (f"{agent} {number_text(on.unit)}" for agent, on in plan.level.effects.dosing.items())
        yield (Passage(f"Doses were counted in multiples of a common dose: {listing(doses, most=10_000)}."),)


def _sharing(model: Model) -> Iterator[str]:
    sentences = []
    for name in model.effect_parameters:
        kind, by_class = model.sharing(name)
        if kind == "common":
            sentences.append(
                f"{name} had one value for each class." if by_class else f"{name} had one value."
            )
        elif kind == "exchangeable":
            values = "The logs of the agents' values" if name in model.positive else "The agents' values"
            if name in (COMPONENT, INTERACTION):
                values = "The values"
            mean = "a mean for each class" if by_class else "one mean"
            sentences.append(
                f"{values} of {name} were exchangeable: normal around {mean}, with one standard deviation."
            )
    sentences += [
        f"{fix.parameter} was fixed at {number_text(fix.value)}{_for(fix.label)}." for fix in model.fix
    ]
    if sentences:
        yield " ".join(sentences)


def _covariates(model: Model, plan: Plan) -> Iterator[str]:
    slopes = {regression.column: SLOPES[regression.slopes] for regression in model.regress}
    formulas = {r.column: r.formula for r in model.regress if r.formula}
    treatments = list(plan.trials.treatments)
    for number, modifier in enumerate(plan.level.regressions, 1):
        covariate, taken = modifier.covariate, modifier.slopes_of(treatments, plan.trials)
        unmodified = (
            t.label
            for t, slope in zip(treatments, taken, strict=True)
            if np.all(slope == modifier.slope.size)
        )
        if covariate.latent:
            what = "the study's latent value under the reference, on the link scale"
        else:
            what = (
                f"an indicator of {covariate.label}" if covariate.level else f"the study's {covariate.label}"
            )
            what = f"the study's mean of {covariate.label}" if covariate.of_patients else what
        if formula := formulas.get(covariate.column):
            is_named = expression_text(formula) != covariate.column
            what = (
                f"{what}, defined as {formula_words(formula)}"
                if is_named
                else f"the study's value of {formula_words(formula)}"
            )
        summed = ", summed over a treatment's components" if modifier.summed else ""
        yield (
            f"Covariate c{number} was {what}, centred at {covariate.centre:.6g}. It had "
            f"{slopes[covariate.column]}{summed}, and none for "
            f"{listing(unmodified) or 'no treatment at all'}."
        )


def _baseline(model: Model, plan: Plan) -> Iterator[str]:
    if not (stated := model.baseline):
        return
    source = f"taken as {stated.distribution or stated.value}"
    if stated.on_link_scale:
        source += " on the link scale"
    if stated.pooled:
        source = (
            f"the {'predictive distribution' if stated.predictive else 'mean'} of a separate random-effects "
            "synthesis of its arms, which did not inform the relative effects (NICE DSU TSD 5)"
        )
    if stated.study is not None:
        source = f"the one fitted in study {stated.study}, taken from the same posterior draws as the effects"
    what = "the chance of reaching the first cut-off" if plan.outcome.cutoffs else "the outcome"
    sentence = f"For absolute outcomes, {what} under {plan.trials.treatments[0].label} was {source}."
    if plan.adjustment and stated.study is None and not stated.on_link_scale:
        whose = "a typical trial among those pooled" if stated.pooled else "the population in question"
        sentence += f" It was the average over the patients of {whose}."
    if plan.adjustment and (stated.pooled or stated.study is not None):
        sentence += " The prognostic slopes carried it to any other population."
    if at := _values(plan, plan.questions.population):
        sentence += f" Predictions were made {at}."
    yield sentence
