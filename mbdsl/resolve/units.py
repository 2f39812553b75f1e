"""A block whose rows are arms, and whose likelihood is summed over the patients or summaries within them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mbdsl.data import Network
from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.adjustment import slopes
from mbdsl.plan.blocks import Block
from mbdsl.plan.formulas import Equation, Formula, combined, formula, leading_to, names_in
from mbdsl.plan.predictors import LEVEL
from mbdsl.plan.survival import LOG_LIKELIHOOD
from mbdsl.plan.units import SHIFT, SLOPES, Units, prefixed


class Part(NamedTuple):
    """Some units before they are named. The last equation is each one's term of the sum."""

    name: str
    row: Array
    inputs: Mapping[str, Array]
    equations: Sequence[Equation]
    own: Array | None  # (units, covariates), less their study's means


def own_covariates(plan: Plan, network: Network, arms: Sequence[int]) -> Array | None:
    mix, adjustment = network.case_mix, plan.adjustment
    if not (mix and adjustment):
        return None
    places = [mix.columns.index((each.column, each.level)) for each in adjustment.covariates]
    means = adjustment.study_means[network.study]
    return np.vstack([np.asarray(mix.rows[arm])[:, places] - means[arm] for arm in arms])


def summed(plan: Plan, block: Block, parts: Sequence[Part], of_rows: Sequence[str]) -> Block:
    """The block with these units. `of_rows` names what their equations take from their rows."""
    equations, inputs, symbols, units = list(block.equations), dict(block.inputs), list(block.symbols), []
    if adjustment := plan.adjustment:
        modifiers = [each for each in plan.level.modifiers if each.covariate.of_patients]
        index = [each.index[block.arm] for each in modifiers]
        whole, indices = slopes(adjustment.covariates, modifiers, index, len(block.arm))
        equations.append(
            Equation(SLOPES, whole, "The slope on each covariate among the patients of each arm.")
        )
        inputs |= indices
        symbols += [name for name in dict.fromkeys(names_in(whole)) if name in plan.variable]
    for name, row, given, own, x in parts:
        taken: dict[str, Formula] = {each: formula("x[row]", x=each, row=f"{name}_row") for each in of_rows}
        own = leading_to(own[-1].name, own)
        if adjustment:
            spread = "at_points" if x is None else "at_patients"
            x = adjustment.averaged_over(row, plan.trials.study[row]) if x is None else x
            meaning = "What the covariates add, where x is each less its mean in the study."
            own = [Equation(SHIFT, formula(f"{spread}(x, {SLOPES}, {name}_row)"), meaning), *own]
            given = {**given, "x": x}
            if not plan.survival:
                taken[LEVEL] = formula(f"level + {name}_{SHIFT}", level=taken[LEVEL])
        used = {each for equation in own for each in names_in(equation.formula)}
        own, given = prefixed(name, own, {key: values for key, values in given.items() if key in used}, taken)
        equations += [*own, Equation(f"{name}_sum", formula(f"by_row({own[-1].name}, {name}_row, share)"))]
        units.append(Units(name, row, given))
    sums: list[Formula] = [f"{each.name}_sum" for each in units]
    total = combined("+", [*sums, "constant"] if "constant" in inputs else sums)
    equations.append(Equation(LOG_LIKELIHOOD, formula("share * total", total=total)))
    return replace(
        block, inputs=inputs, equations=tuple(equations), symbols=tuple(symbols), units=tuple(units)
    )
