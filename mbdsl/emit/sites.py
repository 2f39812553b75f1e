"""A variable as `numpyro.sample` statements: one for each form of prior that its elements have."""

import ast
from collections import Counter
from dataclasses import dataclass

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.emit import python
from mbdsl.emit.arrays import Arrays
from mbdsl.ir.priors import FAMILIES
from mbdsl.plan import Plan
from mbdsl.plan.priors import Parent, Prior
from mbdsl.plan.variables import Variable


@dataclass(frozen=True)
class Site:
    name: str
    variable: Variable
    members: list[int]
    grouped: bool  # whether its elements are correlated within groups

    @property
    def priors(self) -> list[Prior]:
        return [self.variable.priors[i] for i in self.members]

    @property
    def family(self) -> str:
        return self.variable.priors[self.members[0]].family

    @property
    def has_parents(self) -> bool:
        return bool(self.variable.priors[self.members[0]].parents)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.members),) if self.variable.dimension else ()

    def own(self, by_element: Array) -> Array:
        return np.asarray(by_element[self.members].reshape(self.shape))

    @property
    def groups(self) -> tuple[Array, Array]:
        """The group of each member, and the size of each group."""
        _, group, sizes = np.unique(
            [p.group or 0 for p in self.priors], return_inverse=True, return_counts=True
        )
        return group, sizes

    def arguments(self, plan: Plan, data: Arrays) -> dict[str, ast.expr]:
        """Of its prior, by name."""
        printed: dict[str, ast.expr] = {}
        for place, name in enumerate(FAMILIES[self.family].arguments):
            column, array = [prior.arguments[place] for prior in self.priors], f"{self.name}_prior_{name}"
            if parents := [argument for argument in column if isinstance(argument, Parent)]:
                parent = plan.variable[parents[0].symbol]
                printed[name] = python.variable(parent.symbol)
                if parent.dimension:
                    elements = [each.element for each in parents]
                    index = data.add(
                        array, elements, self.variable.dimension, f"which {parent.symbol} each takes"
                    )
                    printed[name] = python.expression("PARENT[INDEX]", PARENT=printed[name], INDEX=index)
            else:
                values = column[0] if len(set(column)) == 1 else column
                meaning = f"the {name} of the prior on {self.name}"
                printed[name] = data.add(array, np.array(values, float), self.variable.dimension, meaning)
        if shift := next((prior.shift for prior in self.priors if prior.shift), None):
            rows = [
                prior.shift.weights if prior.shift else np.zeros(len(shift.weights)) for prior in self.priors
            ]
            meaning = f"what each {shift.symbol} adds to the mean of {self.name}"
            printed["mean"] = python.expression(
                "MEAN + WEIGHTS @ SHIFT",
                MEAN=printed["mean"],
                WEIGHTS=data.add(
                    f"{self.name}_prior_weights", np.array(rows), self.variable.dimension, meaning
                ),
                SHIFT=python.variable(shift.symbol),
            )
        return printed

    def limits(self, plan: Plan, data: Arrays) -> list[ast.expr]:
        """The ends of its prior's support: none, the lower alone, or both."""
        arguments = self.arguments(plan, data)
        ends = [end for end in FAMILIES[self.family].support if end not in (-np.inf, np.inf)]
        return [arguments[end] if isinstance(end, str) else ast.Constant(end) for end in ends]


def sites_of(variable: Variable) -> list[Site]:
    sizes = Counter(prior.group for prior in variable.priors)
    forms: dict[tuple[str, bool, bool], list[int]] = {}
    for i, prior in enumerate(variable.priors):
        grouped = prior.group is not None and sizes[prior.group] > 1
        forms.setdefault((prior.family, bool(prior.parents), grouped), []).append(i)
    name = f"{variable.symbol}_squared" if variable.on_variance else variable.symbol
    return [
        Site(name if len(forms) == 1 else f"{name}_part_{number}", variable, forms[form], form[2])
        for number, form in enumerate(sorted(forms), 1)
    ]


def element_order(variable: Variable) -> Array:
    """Where each element stands when the sites are put end to end."""
    return np.argsort([i for site in sites_of(variable) for i in site.members])


def assembled(variable: Variable, data: Arrays) -> ast.expr | None:
    """The variable in terms of its sites, unless it simply is its one site."""
    sites = [python.variable(site.name) for site in sites_of(variable)]
    whole: ast.expr = sites[0]
    if len(sites) > 1:
        meaning = f"where each {variable.symbol} stands among its parts"
        order = data.add(f"{variable.symbol}_order", element_order(variable), variable.dimension, meaning)
        whole = python.expression("jnp.concatenate([SITES])[ORDER]", SITES=sites, ORDER=order)
    if variable.on_variance:
        return python.expression("jnp.sqrt(WHOLE)", WHOLE=whole)
    return whole if len(sites) > 1 else None
