"""The functions of a program that give the mean effects."""

import ast

import numpy as np

from mbdsl.compiler import python
from mbdsl.compiler.arrays import Arrays
from mbdsl.compiler.effects import Term
from mbdsl.compiler.lower import Lowered
from mbdsl.compiler.regression import Modifier
from mbdsl.compiler.sharing import Quantity
from mbdsl.data.arithmetic import Array
from mbdsl.ir.curves import TOP_DOSE

ROWS = "For each row of a term: the node that it adds to, its dose over any common dose, and its parameters"


def effects_call(lowered: Lowered) -> ast.expr:
    values = [python.variable(parameter.symbol) for parameter in lowered.effects.parameters]
    return python.expression("effects(data, VALUES)", VALUES=values)


def modified(lowered: Lowered, effect: ast.expr) -> ast.expr:
    """Each arm's mean effect, from those of the nodes, but for any term in baseline risk."""
    values = [python.variable(m.parameter.symbol) for m in lowered.modifiers if not m.latent]
    template = "modified(data, EFFECT, VALUES)" if values else "EFFECT[data.node]"
    return python.expression(template, EFFECT=effect, VALUES=values)


def slope_of_arms(modifier: Modifier, arrays: Arrays) -> ast.expr:
    meaning = "For each modifier: which slope each arm takes (the last is 0), and each study's centred value"
    index = arrays.add(f"{modifier.parameter.symbol}_index", modifier.index, meaning)
    return python.expression(
        "jnp.append(SLOPE, 0)[INDEX]", SLOPE=python.variable(modifier.parameter.symbol), INDEX=index
    )


def emit_effects(lowered: Lowered, arrays: Arrays) -> list[ast.stmt]:
    effects, functions = lowered.effects, []
    body = python.statements("effect = jnp.zeros(SIZE)", SIZE=effects.nodes)
    for number, term in enumerate(effects.terms, 1):
        name = ("curve" if term.curve else "free") + f"_{number}" * (len(effects.terms) > 1)
        if term.curve:
            function, value = _curve(lowered, term, name, arrays)
            functions += function
        else:
            ((key, index),) = term.index.items()
            value = _taken(effects.quantities[key], index, f"{name}_d", arrays)
        if len(effects.terms) == 1 and np.array_equal(term.node, np.arange(1, effects.nodes)):
            template = "effect = jnp.concatenate([jnp.zeros(1), jnp.broadcast_to(VALUE, SIZE)])"
            whole = not any(parameter.scalar for parameter in effects.parameters)
            template = "effect = jnp.concatenate([jnp.zeros(1), VALUE])" if whole else template
            body = python.statements(template, VALUE=value, SIZE=effects.nodes - 1)
        else:
            node = arrays.add(f"{name}_node", term.node, ROWS)
            body += python.statements("effect = add_at(effect, NODE, VALUE)", NODE=node, VALUE=value)
    docstring = "The mean effect of each treatment against the reference, which comes first."
    if effects.dosing:
        docstring = "The mean effect of each treatment against placebo."
    elif not lowered.consistent:
        docstring = "The mean effect of each node: 0 for a baseline arm, then a free d for each comparison."
    arguments = ["data", *(parameter.symbol for parameter in effects.parameters)]
    functions += python.function("effects", arguments, docstring, body + python.statements("return effect"))
    return functions + _modifiers([m for m in lowered.modifiers if not m.latent], arrays)


def _curve(lowered: Lowered, term: Term, name: str, arrays: Arrays) -> tuple[list[ast.stmt], ast.expr]:
    """A function that holds the formula, and the call of it."""
    curve, quantities = term.curve, lowered.effects.quantities
    assert curve
    own = curve in lowered.model.curves
    symbols = {curve.dose: "x"} | {k: python.users_symbol(k) if own else k for k in curve.parameters}
    values = [arrays.add(f"{name}_dose", term.dose, ROWS)]
    values += [
        _taken(quantities[k], term.index[k], f"{name}_{symbols[k]}_row", arrays) for k in curve.parameters
    ]
    if TOP_DOSE not in symbols and any(node.name == TOP_DOSE for node in curve.formula.names()):
        symbols[TOP_DOSE] = TOP_DOSE
        values.append(arrays.add(f"{name}_top_dose", term.top, ROWS))
    formula = python.formula(curve.formula, {k: python.variable(symbol) for k, symbol in symbols.items()})
    docstring = "The spec's own curve." if own else f"dose {curve.name}"
    docstring += ": a treatment has one row for each step up to its dose" * curve.stepped
    function = python.function(name, symbols.values(), docstring, python.statements("return F", F=formula))
    return function, python.expression("CURVE(VALUES)", CURVE=python.variable(name), VALUES=values)


def _taken(quantity: Quantity, index: Array, name: str, arrays: Arrays) -> ast.expr:
    """A quantity's value in each row."""
    parameter = quantity.parameter
    if parameter is None:
        return arrays.add(name, quantity.constants[index], ROWS)
    value: ast.expr = python.variable(parameter.symbol)
    if len(quantity.constants):
        fixed = arrays.add(f"{parameter.symbol}_fixed", quantity.constants, ROWS)
        value = python.expression("jnp.append(FREE, FIXED)", FREE=value, FIXED=fixed)
    elif parameter.scalar or np.array_equal(index, np.arange(len(parameter.elements))):
        return value
    return python.expression("VALUE[INDEX]", VALUE=value, INDEX=arrays.add(name, index, ROWS))


def _modifiers(modifiers: list[Modifier], arrays: Arrays) -> list[ast.stmt]:
    if not modifiers:
        return []
    body = python.statements("effect = effect[data.node]")
    for modifier in modifiers:
        slope = slope_of_arms(modifier, arrays)
        x = arrays.add(f"{modifier.parameter.symbol}_x", modifier.x)
        body += python.statements("effect += SLOPE * X[data.study]", SLOPE=slope, X=x)
    arguments = ["data", "effect", *(modifier.parameter.symbol for modifier in modifiers)]
    docstring = (
        "The mean effect of each arm: that of its node, and a slope times its study's value of each modifier."
    )
    return python.function("modified", arguments, docstring, body + python.statements("return effect"))
