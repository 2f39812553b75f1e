"""The textbook half of a program: priors and likelihood."""

import ast

import numpy as np

from mbdsl.compiler import python
from mbdsl.compiler.arrays import Arrays
from mbdsl.compiler.distributions import IMPLEMENTATIONS
from mbdsl.compiler.emit_effects import effects_call, modified, slope_of_arms
from mbdsl.compiler.lower import Lowered
from mbdsl.compiler.parameters import Parameter, Site
from mbdsl.compiler.regression import Modifier

POOLED = (
    "The reference arms, as one study whose baseline arm has no data: mu is their mean, and tau their SD."
)
RANDOM_EFFECTS = {
    "none": ("Fixed effects: every study has the same contrasts.", "delta = mean"),
    "correlated": (
        "Random effects, written by arm. Each contrast has SD tau, and two contrasts of one "
        "study share u[first], which gives them the usual correlation of 1/2.",
        "delta = mean + tau * (u - u[first]) / np.sqrt(2)",
    ),
    "uncorrelated": (
        "Random effects. Each contrast has SD tau, independently of the study's other contrasts.",
        "delta = mean + tau * u * (first != jnp.arange(len(first)))",
    ),
}


def emit_model(lowered: Lowered, arrays: Arrays) -> list[ast.stmt]:
    body = [line for parameter in lowered.unknowns for line in _prior(parameter, arrays)]
    if lowered.network.contrasts:
        body += _shared_error(lowered, arrays)
    if lowered.tau:
        body += python.statements("u = numpyro.sample('u', dist.Normal(0, 1).expand(data.study.shape))")
    body += [python.BLANK, *python.comment("Each arm's mean effect against the baseline arm of its study.")]
    body += python.assign("effect", effects_call(lowered))
    body += python.assign("by_arm", modified(lowered, python.variable("effect")))
    for modifier in (modifier for modifier in lowered.modifiers if modifier.latent):
        body += _baseline_risk(lowered, modifier, arrays)
    body += python.statements("""
        first = data.baseline[data.study]
        mean = by_arm - by_arm[first]
    """)
    explanation, contrasts = RANDOM_EFFECTS[lowered.heterogeneity]
    body += [*python.comment(explanation), *python.statements(contrasts), python.BLANK]
    body += _likelihood(lowered, arrays)
    if lowered.consistent and all(parameter.symbol != "d" for parameter in lowered.parameters):
        body += python.comment("Each other treatment against the reference.")
        body += python.statements("numpyro.deterministic('d', effect[1:] - effect[0])")
    docstring = "The statistical model." if lowered.compares else POOLED
    return python.definition("def model(data)", docstring, body)


def _shared_error(lowered: Lowered, arrays: Arrays) -> list[ast.stmt]:
    body = python.comment(
        "A study of contrasts has no baseline. In its place is the sampling error of its baseline arm, "
        "which its contrasts share. Integrated out, that gives them their published covariance."
    )
    body += python.statements(
        "shared_error = numpyro.sample('shared_error', dist.Normal(0, SD).expand([SIZE]))",
        SD=arrays.add("shared_sd", np.sqrt(lowered.evidence.shared), "The SD of each shared error"),
        SIZE=len(lowered.network.contrasts),
    )
    return body + python.statements(
        "mu = jnp.concatenate([mu, shared_error])" if lowered.mu else "mu = shared_error"
    )


def _baseline_risk(lowered: Lowered, modifier: Modifier, arrays: Arrays) -> list[ast.stmt]:
    assert modifier.covariate
    body = python.comment("Baseline risk is the study's latent value under the reference, less the centre.")
    body += python.assign("risk_slope", slope_of_arms(modifier, arrays))
    body += python.statements(
        "risk = mu - CENTRE", CENTRE=arrays.add("risk_centre", modifier.covariate.centre)
    )
    if lowered.infers_risk:
        body += python.comment(
            "Where the baseline arm has another treatment, solve its equation for that value."
        )
        if lowered.tau:
            body += python.statements(
                """
                u_reference = numpyro.sample('u_reference', dist.Normal(0, 1).expand(mu.shape))
                risk -= LACKS * tau * (u[data.baseline] - u_reference) / np.sqrt(2)
                """,
                LACKS=arrays.add("lacks_reference", 1.0 - lowered.network.has_reference),
            )
        body += python.statements(
            "risk = (risk - by_arm[data.baseline] + effect[0]) / (1 + risk_slope[data.baseline])"
        )
    elif not lowered.consistent:
        body += python.statements(
            "risk *= HAS", HAS=arrays.add("has_reference", 1.0 * lowered.network.has_reference)
        )
    return body + python.statements("by_arm += risk_slope * risk[data.study]")


def _likelihood(lowered: Lowered, arrays: Arrays) -> list[ast.stmt]:
    evidence, body = lowered.evidence, []
    if contrasts := lowered.network.contrasts:
        meaning = "Published contrasts, whitened: row r is the sum of weight * eta[arm], with variance 1"
        for name, values in evidence.given_shared._asdict().items():
            arrays.add(f"contrast_{name}", values, meaning)
    body += python.statements("eta = numpyro.deterministic('eta', mu[data.study] + delta)")
    if lowered.gap:
        body += python.comment(
            "The first cut-off is 0. A point is those who reach one, of those past the last."
        )
        body += python.statements("cutoff = jnp.append(0, numpyro.deterministic('cutoff', jnp.cumsum(gap)))")
    elif lowered.network.observations.cutoffs:
        body += python.statements("cutoff = jnp.zeros(1)")
    if evidence.likelihood:
        body += python.statements("predictor = eta[data.arm]") + python.statements(evidence.likelihood.code)
    if contrasts:
        body += python.statements("""
            terms = data.contrast_weight * eta[data.contrast_arm]
            expected = add_at(jnp.zeros(data.contrast_observed.shape), data.contrast_row, terms)
            numpyro.sample('contrasts', dist.Normal(expected, 1), obs=data.contrast_observed)
        """)
    return body


def _prior(parameter: Parameter, arrays: Arrays) -> list[ast.stmt]:
    body = []
    for site in parameter.sites:
        if parameter.pool:
            family, arguments = "normal", arrays.pool(parameter)
        else:
            family, arguments = site.priors[0].family, list(arrays.prior_arguments(site).values())
            body += python.comment(_described(site))
        constructor = ast.Attribute(ast.Name("dist"), IMPLEMENTATIONS[family].numpyro)
        prior = python.expression("FAMILY(ARGUMENTS)", FAMILY=constructor, ARGUMENTS=arguments)
        if not parameter.scalar:
            prior = python.expression("PRIOR.expand([SIZE])", PRIOR=prior, SIZE=len(site.members))
        sample = python.expression("numpyro.sample(NAME, PRIOR)", NAME=site.name, PRIOR=prior)
        body += python.assign(site.name, sample)
    if value := arrays.assembled(parameter):
        value = python.expression("numpyro.deterministic(NAME, VALUE)", NAME=parameter.symbol, VALUE=value)
        body += python.assign(parameter.symbol, value)
    return body


def _described(site: Site) -> str:
    values = (
        f"{value:.6g}" if value.ndim == 0 else f"its own {name}" for name, value in site.arguments.items()
    )
    return f"{site.name} ~ {site.priors[0].family}({', '.join(values)})"
