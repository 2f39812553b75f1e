"""The other half of a program: the steps of its change of variables."""

import ast

import numpy as np

from mbdsl.compiler import python
from mbdsl.compiler.arrays import Arrays
from mbdsl.compiler.distributions import as_normal
from mbdsl.compiler.emit_effects import effects_call, modified, slope_of_arms
from mbdsl.compiler.lower import Lowered
from mbdsl.compiler.parameters import Parameter, Site
from mbdsl.compiler.pilot import cliffs, working_values
from mbdsl.data.arithmetic import Array

# A Cholesky factor at every step costs the cube of this.
MOST_REFACTORISED = 80
ARM_SD = {
    "none": "0.0",
    "correlated": "TAU / np.sqrt(2)",
    "uncorrelated": "TAU * (data.baseline[data.study] != jnp.arange(len(data.study)))",
}


def emit_coordinates(lowered: Lowered, arrays: Arrays) -> list[ast.stmt]:
    working = working_values(lowered, lowered.evidence.crude, lowered.evidence.typical_gap)
    for name, values in (working | cliffs(lowered)).items():
        arrays.add(name, values, "The rest only choose coordinates: other values give the same posterior")

    body = python.statements("chart = Chart(z, data)")
    for parameter in lowered.parameters:
        if parameter.kind in ("sd", "nonlinear"):
            for site in parameter.sites:
                body += python.assign(site.name, _nonlinear(parameter, site, arrays))
            body += _assemble(parameter, arrays)
    if lowered.gap:
        body += python.statements("chart.y += data.y_slope @ gap")
    if lowered.tau and lowered.infers_risk:
        body += python.statements("chart.set('u_reference', z['u_reference'])")
    body += python.assign("weights", _weights(lowered, python.variable("tau")))

    effect = effects_call(lowered)
    effect = modified(lowered, effect) if lowered.modifiers else effect
    for modifier in (modifier for modifier in lowered.modifiers if modifier.latent):
        slope, guess = slope_of_arms(modifier, arrays), arrays.add("risk_guess", modifier.x)
        effect = python.expression("EFFECT + SLOPE * X[data.study]", EFFECT=effect, SLOPE=slope, X=guess)
    if members := [parameter for parameter in lowered.effect_parameters if parameter.kind == "linear"]:
        body += _linear(lowered, members, effect, arrays)
    body += python.statements(
        """
        chart.studies(EFFECT, weights, LIMITS)
        return chart.values, chart.log_jacobian
        """,
        EFFECT=effect if lowered.modifiers else modified(lowered, effect),
        LIMITS=arrays.limits(lowered.mu.sites[0]) if lowered.mu else [],
    )
    docstring = "The parameters of `model` at the sampler's coordinates z, and the log Jacobian."
    return python.definition("def coordinates(z, data)", docstring, body)


def _weights(lowered: Lowered, tau: ast.expr) -> ast.expr:
    return python.expression("chart.weigh(SD)", SD=python.expression(ARM_SD[lowered.heterogeneity], TAU=tau))


def _assemble(parameter: Parameter, arrays: Arrays) -> list[ast.stmt]:
    value = arrays.assembled(parameter)
    return python.assign(parameter.symbol, value) if value else []


def _nonlinear(parameter: Parameter, site: Site, arrays: Arrays) -> ast.expr:
    if parameter.pool:
        # Nothing is known of the agents before the pilot run, which makes this the non-centred form.
        evidence = [
            arrays.add(f"{site.name}_{k}", np.zeros(len(site.members))) for k in ("evidence", "precision")
        ]
        rest = [*arrays.pool(parameter), *evidence]
        return python.expression("chart.member(NAME, REST)", NAME=site.name, REST=rest)

    def own(name: str, values: Array) -> ast.expr:
        return arrays.add(f"{site.name}_{name}", values[0 if parameter.scalar else site.members])

    start = own("start", parameter.typical ** (1 + parameter.on_variance))
    if limits := arrays.limits(site):
        return python.expression(
            "chart.bounded(NAME, START, LIMITS)", NAME=site.name, START=start, LIMITS=limits
        )
    # A vague prior says little of the size of a step, so the size of the value itself caps it.
    stride = own("stride", np.minimum(parameter.spread, np.maximum(np.abs(parameter.typical) / 4, 1)))
    return python.expression("chart.free(NAME, START, STRIDE)", NAME=site.name, START=start, STRIDE=stride)


def _probes(lowered: Lowered, members: list[Parameter], arrays: Arrays) -> list[ast.expr]:
    """Values of the linear parameters at which the mean effects reveal the design matrix.

    The first probe is all zeros. Each other sets to 1 some elements of which no row has more than one.
    """
    design, offset, probes = lowered.design, 0, []
    columns = np.full((0, design.rows), -1)
    for parameter in members:
        entries = [entries for entries in design.entries if entries.parameter is parameter]
        row, element = (
            np.concatenate(part) for part in zip(*((e.row, e.element) for e in entries), strict=True)
        )
        probes.append(np.zeros(len(parameter.elements), int))
        for i, place in enumerate(parameter.order):
            rows = row[element == i]
            probes[-1][i] = probe = np.append((columns[:, rows] < 0).all(axis=1), True).argmax()
            columns = np.pad(columns, ((0, int(probe == len(columns))), (0, 0)), constant_values=-1)
            columns[probe, rows] = offset + place
        offset += len(parameter.elements)
    rows, comparison = np.unique(design.row[lowered.network.pairs], axis=0, return_inverse=True)
    arrays.add("pairs", lowered.network.pairs.T)
    arrays.add("comparison", comparison.ravel())
    arrays.add("compared_rows", rows.T)
    arrays.add("column", np.maximum(columns, 0)[:, rows.T].reshape(-1, len(rows)))
    return [
        arrays.add(
            f"{p.symbol}_probe",
            1.0 * np.equal.outer(np.arange(-1, len(columns)), own[0] if p.scalar else own),
        )
        for p, own in zip(members, probes, strict=True)
    ]


def _linear(lowered: Lowered, members: list[Parameter], effect: ast.expr, arrays: Arrays) -> list[ast.stmt]:
    means = [parameter.pool[0] for parameter in members if parameter.pool]
    sites = [site for parameter in (*members, *means) for site in parameter.sites]
    normals = [
        as_normal(s.priors[i]) if s.priors else (0, np.inf) for s in sites for i in range(len(s.members))
    ]
    mean, sd = np.array(normals, float).T
    arrays.add("linear_mean", mean)
    arrays.add("linear_precision", 1 / sd**2)

    pilot = []
    if len(mean) > MOST_REFACTORISED and lowered.tau and members == lowered.effect_parameters and not means:
        pilot = [_weights(lowered, arrays.add("pilot_tau", lowered.tau.typical[0]))]

    def table(items: dict[str, list[ast.expr]]) -> ast.expr:
        return ast.Dict([ast.Constant(key) for key in items], [ast.Tuple(value) for value in items.values()])

    classes: dict[str, list[ast.expr]] = {}
    for p in (p for p in members if p.pool):
        assert p.pool
        # A mean whose priors are of several families is in several sites, which stand end to end.
        first, order = p.pool[0].sites[0].name, p.pool[0].order[list(p.classes)]
        own = arrays.add(f"{p.symbol}_mean_place", order)
        classes[p.symbol] = [ast.Constant(first), own, python.variable(p.pool[1].symbol)]
    arguments = ", ".join(python.identifier(parameter.symbol) for parameter in members)
    body = python.statements(
        f"""
        design = jax.vmap(lambda {arguments}: EFFECT)(PROBES)
        TARGETS = chart.linear([NAMES], design, CLASSES, LIMITS, weights, PILOT)
        """,
        EFFECT=effect,
        PROBES=_probes(lowered, members, arrays),
        TARGETS=ast.List([python.variable(site.name) for site in sites]),
        NAMES=[ast.Constant(site.name) for site in sites],
        CLASSES=table(classes),
        PILOT=pilot,
        LIMITS=table({site.name: limits for site in sites if (limits := arrays.limits(site))}),
    )
    return body + [line for parameter in members for line in _assemble(parameter, arrays)]
