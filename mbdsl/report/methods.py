"""The methods, in prose and equations that can be pasted into a submission.

In an equation, _{...} is a subscript and ^{...} a superscript. No text of the user's ever enters one.
"""

from collections.abc import Iterator
from importlib.metadata import version

from mbdsl.analysis import Fit
from mbdsl.analysis.scales import scale_of
from mbdsl.decision import Appraisal
from mbdsl.ir.curves import Curve
from mbdsl.ir.expression import number_text
from mbdsl.ir.printing import expression_text
from mbdsl.ir.problems import counted, listing
from mbdsl.report.layout import Block, Text, table
from mbdsl.results import Results

PREDICTOR = "μ_{i} + δ_{ik}"
ARMS = {
    "binomial": (
        "The number of events r among the n patients in arm k of study i was binomial.",
        "r_{ik} ~ Binomial(n_{ik}, p_{ik})",
        "p_{ik}",
    ),
    "poisson": (
        "The number of events r in arm k of study i was Poisson, given its exposure E.",
        "r_{ik} ~ Poisson(λ_{ik} E_{ik})",
        "λ_{ik}",
    ),
    "normal": (
        "The mean y of arm k of study i was normal, with its standard error s taken as known.",
        "y_{ik} ~ Normal(θ_{ik}, s_{ik}^{2})",
        "θ_{ik}",
    ),
    "ordinal": (
        "The patients in arm k of study i fell into ordered categories, with a multinomial "
        "likelihood. The cut-offs z were the same in all studies, and the first was 0.",
        "",
        "P(reaching cut-off j)",
    ),
}
LINKS = {
    "identity": "{} = " + "PREDICTOR",
    "cloglog": "log(\u2212log(1 \u2212 {})) = log(t_{{ik}}) + PREDICTOR",
    "smd": "{} = (PREDICTOR) S_{{i}} / J_{{i}}",
}
LINK_NOTES = {
    "cloglog": " Here t is the length of follow-up.",
    "smd": " Here S is the standard deviation pooled over the study's arms, taken as "
    "known, and J is Hedges' correction.",
}
CHECKS = {
    "ume": "Consistency was assessed against an unrelated mean effects model that kept the "
    "correlation within multi-arm trials (NICE DSU TSD 4).",
    "nodesplit": "Direct and indirect evidence were compared by node-splitting: the arms that gave "
    "direct evidence on a comparison had a free extra term.",
    "common_comparator": "The model was refitted to the trials of each treatment that "
    "could serve as a common comparator.",
    "influence": "The model was refitted without each study in turn.",
    "loo": "Leave-one-study-out predictive accuracy was estimated by Pareto-smoothed importance "
    "sampling, with each study's own effects integrated out, and by refitting where that was unreliable.",
    "predictive": "Each trial was replicated from the posterior, at its own baseline and with new "
    "random effects, and compared with its observed outcomes.",
    "priors": "The model was refitted with the spread of each prior halved, and doubled.",
}


def describe_methods(results: Results) -> Iterator[Block]:
    """What all the models have in common is said once."""
    said = {name: list(_model(fit)) for name, fit in results.items()}
    shared = [part for part in next(iter(said.values()), []) if all(part in own for own in said.values())]
    yield from (block for part in shared for block in part)
    for name, own in said.items():
        if len(said) > 1:
            yield Text(f"Model {name}", "heading")
        yield from (block for part in own if part not in shared for block in part)
        rows = ((p.parameter, p.prior, "default" if p.default else "") for p in results[name].used_priors)
        yield table(("parameter", "prior", ""), rows, 3)
    if said:
        yield Text(
            "Normal priors are given by their mean and standard deviation. mu is μ, and tau is τ.", "aside"
        )
        yield from (Text("Computation", "heading"), Text(_computation(results)))
    for name, appraisal in results.decisions.items():
        yield from (Text(f"Decision {name}", "heading"), *_decision(appraisal))


def _model(fit: Fit) -> Iterator[list[Block]]:
    lowered, model = fit.lowered, fit.model
    reference = lowered.network.treatments[0].label
    yield [
        Text(
            "The trials were synthesised by Bayesian network meta-analysis, on the "
            f"{scale_of(lowered).on_link} scale."
        )
    ]
    if filters := list(map(expression_text, model.where)):
        yield [Text(f"Only the rows where {listing(filters, most=len(filters))} were used.")]
    if lowered.mu:
        words, likelihood, mean = ARMS[model.likelihood]
        link = (
            LINKS.get(model.link_name, f"{model.link_name}({{}}) = PREDICTOR")
            .format(mean)
            .replace("PREDICTOR", PREDICTOR)
        )
        equations = [*filter(None, [likelihood]), link + " \u2212 z_{j}" * (model.likelihood == "ordinal")]
        baselines = "The baselines μ of the studies were unrelated, and δ was 0 in each study's first arm."
        yield [
            Text(words),
            *(Text(line, "equation") for line in equations),
            Text(baselines + LINK_NOTES.get(model.link_name, "")),
        ]
    if lowered.network.contrasts:
        words = (
            "Published contrasts y against a study's first arm were multivariate normal, with "
            "their covariance V taken as known."
        )
        yield [Text(words), Text("y_{i} ~ Normal(δ_{i}, V_{i})", "equation")]
    if lowered.tau:
        correlation = "correlation 1/2" if lowered.heterogeneity == "correlated" else "no correlation"
        words = (
            "Effects were random, with one between-study standard deviation τ, and "
            f"{correlation} within a multi-arm trial."
        )
        yield [Text(words), Text("δ_{ik} ~ Normal(m_{ik}, τ^{2})", "equation")]
    else:
        yield [Text("Effects were fixed: the same in every study."), Text("δ_{ik} = m_{ik}", "equation")]
    terms = "".join(
        f" + (β_{{{i}, k}} \u2212 β_{{{i}, 1}}) c_{{{i}, i}}" for i in range(1, len(lowered.modifiers) + 1)
    )
    if not lowered.consistent:
        words = (
            "Consistency was not assumed: each pair of a first arm and another arm "
            "had a mean effect d of its own."
        )
        yield [Text(words), Text("m_{ik} = d_{1k}" + terms, "equation")]
    else:
        meaning = (
            "its effect against placebo at its dose x"
            if lowered.effects.dosing
            else f"its effect d against {reference}"
        )
        words = (
            "Direct and indirect evidence were assumed to be consistent. For the "
            f"treatment of an arm, f is {meaning}."
        )
        yield [Text(words), Text("m_{ik} = f_{ik} \u2212 f_{i1}" + terms, "equation")]
    yield from ([block] for block in (*_doses(fit), *_sharing(fit), *_covariates(fit), *_baseline(fit)))
    yield [Text(" ".join(CHECKS[word] for word, check in fit.checks.items() if check.rows))]


def _formula(curve: Curve) -> str:
    if curve.stepped:
        return f"a free {'rise' if 'increasing' in curve.name else 'fall'} up to each trialled dose"
    if curve.name == "sigmoid_emax":
        return "f = emax * x ^ hill / (ed50 ^ hill + x ^ hill)"
    if "spline(" in curve.name:
        return "a spline with its knots at those fractions of the agent's top dose"
    return f"f = {expression_text(curve.formula)}" + f", where {curve.dose} is the dose" * (curve.dose != "x")


def _doses(fit: Fit) -> Iterator[Block]:
    model, network = fit.model.as_fitted(), fit.lowered.network
    forms: dict[str, list[str]] = {}
    for agent in dict.fromkeys(
        t.agent for t in network.treatments if t.dose or (model.form_of(t.agent) == "lumped" and t.dose != 0)
    ):
        forms.setdefault(model.form_of(agent), []).append(agent)
    for form, agents in forms.items():
        whose = listing(agents, most=len(agents)) if len(forms) > 1 else "each agent"
        if curve := model.curve_of(agents[0]):
            yield Text(
                f"The effect of {whose} followed the curve {form}: {_formula(curve)}. It was 0 at dose 0."
            )
        else:
            yield Text(
                f"The doses of {whose} were {'one treatment' if form == 'lumped' else 'separate treatments'}."
            )
    if fit.lowered.effects.dosing and model.common_dose not in (None, 1):
        doses = (f"{agent} {number_text(own.unit)}" for agent, own in fit.lowered.effects.dosing.items())
        yield Text(f"Doses were counted in multiples of a common dose: {listing(doses, most=10_000)}.")


def _sharing(fit: Fit) -> Iterator[Block]:
    model, sentences = fit.model.as_fitted(), []
    for name in model.effect_parameters:
        kind, by_class = model.sharing(name)
        if kind == "common":
            sentences.append(f"{name} had one value{' for each class' * by_class}.")
        elif kind == "exchangeable":
            scale, mean = (
                "The logs of the" if name in model.positive else "The",
                "a mean for each class" if by_class else "one mean",
            )
            sentences.append(
                f"{scale} agents' values of {name} were exchangeable: normal around "
                f"{mean}, with one standard deviation."
            )
    sentences += [
        f"{fix.parameter} was fixed at {number_text(fix.value)}{f' for {fix.label}' * bool(fix.label)}."
        for fix in model.fix
    ]
    yield from [Text(" ".join(sentences))] * bool(sentences)


def _covariates(fit: Fit) -> Iterator[Block]:
    slopes = {
        "shared": "one slope for all treatments",
        "agent": "a slope for each agent",
        "class": "a slope for each class",
        "exchangeable": "exchangeable slopes for the agents",
    }
    treatments = fit.lowered.network.treatments
    for i, (modifier, covariate) in enumerate(
        ((m, m.covariate) for m in fit.lowered.modifiers if m.covariate), 1
    ):
        without = [
            t.label
            for t in treatments
            if modifier.slope_of(t, fit.lowered.network) == len(modifier.parameter.elements)
        ]
        unmodified = listing(without)
        what = f"an indicator of {covariate.label}" if covariate.level else f"the study's {covariate.label}"
        what = (
            "the study's latent value under the reference, on the link scale"
            if covariate.regression.latent
            else what
        )
        yield Text(
            f"Covariate c{i} was {what}, centred at {covariate.centre:.6g}. It had "
            f"{slopes[covariate.regression.slopes]}, and none for {unmodified}."
        )


def _baseline(fit: Fit) -> Iterator[Block]:
    if (stated := fit.model.baseline) and fit.lowered.consistent:
        source = (
            f"taken as {stated.distribution or stated.value}" + " on the link scale" * stated.on_link_scale
        )
        if stated.pooled:
            which = "predictive distribution" if stated.predictive else "mean"
            source = (
                f"the {which} of a separate random-effects synthesis of its arms, which did not inform "
                "the relative effects (NICE DSU TSD 5)"
            )
        model = fit.model
        what = "the chance of reaching the first cut-off" if model.likelihood == "ordinal" else "the outcome"
        at = listing(f"{name} = {value}" for name, value in model.predict_with)
        yield Text(
            f"For absolute outcomes, {what} under {fit.lowered.network.treatments[0].label} was {source}."
            + f" Predictions were made at {at}." * bool(at)
        )


def _computation(results: Results) -> str:
    models = [fit.model for fit in results.values()]
    ess, seeds = min(model.ess for model in models), sorted({model.seed for model in models})
    reached = (
        "That was reached in every fit."
        if results.converged
        else f"That was NOT reached in {listing(name for name, _ in results.failures)}."
    )
    return (
        f"Posteriors were sampled with mbdsl {results.versions.get('mbdsl') or version('mbdsl')} by "
        "Hamiltonian Monte Carlo, in four chains "
        f"(seed {listing(seeds)}), until every reported parameter had bulk and tail "
        f"effective sample sizes of at least {ess:,} "
        "and a rank-normalised R-hat of at most 1.01, with at most 0.1% divergent "
        f"transitions. {reached} Estimates are posterior "
        "medians with central 95% credible intervals. Fit was assessed by the residual deviance, "
        "and by DIC with the plug-in pD (NICE DSU TSD 2)."
    )


def _decision(appraisal: Appraisal) -> Iterator[Block]:
    decision = appraisal.decision
    words = (
        f"For {listing(decision.options, most=100)}, the quantities below were evaluated on "
        f"{counted(appraisal.evaluation.size, 'joint draw')}"
    )
    words += (
        f" of the inputs and of {'models' if decision.models[1:] else 'model'} {listing(decision.models)}."
        if decision.models
        else "."
    )
    words += " Different models were treated as independent." * bool(decision.models[1:])
    if decision.economic:
        words += " Options were compared by a fully incremental analysis of mean costs and benefits."
    if decision.thresholds:
        words += (
            " Net monetary benefit and the value of perfect information were found at "
            f"{listing(f'{x:,.10g}' for x in decision.thresholds)} "
            "for each unit of benefit, and the value of partial information by "
            "cross-validated spline regression."
        )
    rows = ((q.name, "~" if q.uncertain else "=", expression_text(q.value)) for q in decision.quantities)
    yield from (Text(words), table(("quantity", "", "definition"), rows, 3))
