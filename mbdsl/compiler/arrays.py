"""The arrays that a program takes. All its numbers travel this way, so an edit needs no new executable."""

import ast

import numpy as np
from numpy.typing import ArrayLike

from mbdsl.compiler import python
from mbdsl.compiler.parameters import Parameter, Site
from mbdsl.data.arithmetic import Array
from mbdsl.ir.priors import FAMILIES


class Arrays:
    def __init__(self) -> None:
        self.values: dict[str, Array] = {}
        self.meanings: dict[str, str] = {}

    def add(self, name: str, value: ArrayLike, meaning: str = "") -> ast.expr:
        """Register an array, and return the expression that reads it. A meaning heads a group of them."""
        name, array = python.identifier(name), np.asarray(value)
        self.values[name] = array.astype(np.uint32 if array.dtype.kind in "iu" else np.float64, order="C")
        self.meanings.setdefault(name, "" if meaning in self.meanings.values() else meaning)
        return ast.Attribute(ast.Name("data"), name)

    def prior_arguments(self, site: Site) -> dict[str, ast.expr]:
        meaning = "Arguments of the priors"
        return {k: self.add(f"{site.name}_prior_{k}", v, meaning) for k, v in site.arguments.items()}

    def limits(self, site: Site) -> list[ast.expr]:
        """The ends of a prior's support: none, the lower alone, or both."""
        if not site.priors:
            return []
        arguments = self.prior_arguments(site)
        ends = [end for end in FAMILIES[site.priors[0].family].support if end not in (-np.inf, np.inf)]
        return [arguments[end] if isinstance(end, str) else ast.Constant(end) for end in ends]

    def classes(self, member: Parameter) -> ast.expr:
        return self.add(f"{member.symbol}_class", member.classes, "The class of each exchangeable element")

    def pool(self, member: Parameter) -> list[ast.expr]:
        """The mean of each element of an exchangeable parameter, and their SD."""
        assert member.pool
        mean, sd = (python.variable(parameter.symbol) for parameter in member.pool)
        if member.pool[0].scalar:
            return [mean, sd]
        return [python.expression("MEAN[CLASS]", MEAN=mean, CLASS=self.classes(member)), sd]

    def assembled(self, parameter: Parameter) -> ast.expr | None:
        """The parameter in terms of its sites, unless it is simply its one site."""
        sites = [python.variable(site.name) for site in parameter.sites]
        if len(sites) > 1:
            index = self.add(f"{parameter.symbol}_order", parameter.order)
            return python.expression("jnp.concatenate([SITES])[ORDER]", SITES=sites, ORDER=index)
        if parameter.sites[0].name == parameter.symbol:
            return None
        return python.expression(
            "jnp.sqrt(SITE)" if parameter.on_variance else "jnp.exp(SITE)", SITE=sites[0]
        )

    def definition(self) -> list[ast.stmt]:
        body = []
        for name, meaning in self.meanings.items():
            body += python.comment(meaning)
            body += python.statements("NAME: jax.Array", NAME=python.variable(name))
        return python.definition("class Data(NamedTuple)", "The trials, and every other number.", body)
