"""The block of a model with patient rows. A row is an arm, and its fitted value is its log likelihood.

That is a sum over its patients, or else the usual likelihood of its summaries, at the average of its typical
patients' outcomes. Both use the equations of the model's link.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mbdsl.data import Network
from mbdsl.data.arithmetic import Array
from mbdsl.data.case_mix import CaseMix
from mbdsl.data.outcomes import at_least
from mbdsl.plan import Plan
from mbdsl.plan.blocks import Block
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.formulas import Equation, Solved, formula
from mbdsl.plan.predictors import LEVEL
from mbdsl.plan.units import PATIENT, SQUARES, SUMMARY
from mbdsl.resolve.units import Part, own_covariates, summed

LEAST_SQUARES = 1e-4  # of an arm's variance, below which a fit to its patients is as good as exact


class Kernel(NamedTuple):
    """For one family."""

    of_arm: str  # the log likelihood, up to a constant
    of_patient: str
    averaged: str  # the equation that is averaged over typical patients
    average: str  # and how, in terms of its value x at each


COUNTED = "events * log_expit(logit_p) + (n - events) * log_expit(-logit_p)"
SIGNED, RATE = "log_expit(sign * logit_p)", "events * log(expected) - expected"
KERNELS = {
    "binomial": Kernel(COUNTED, SIGNED, "logit_p", "logit(clip(average(expit(x)), 1e-300, 1 - 1e-16))"),
    "binomial_chain": Kernel(COUNTED, SIGNED, "log_p", "log(max(average(exp(x)), 1e-300))"),
    "poisson": Kernel(RATE, RATE, "expected", "average(x)"),
    "normal": Kernel("-((mean - theta) / se) ** 2 / 2", "(mean - theta) ** 2", "theta", "average(x)"),
}
PROBIT = formula("log_odds(log_ndtr(level))")  # A patient's likelihood needs only a third of that work.


def with_patients(plan: Plan, network: Network) -> Plan:
    """`plan` has the ordinary block of the arms' totals, and any adjustment."""
    if not network.case_mix:
        return plan
    totals, kernel = plan.blocks[0], KERNELS[plan.blocks[0].family_name]
    arms = np.unique(totals.arm)
    with_rows = [arm for arm in arms.tolist() if network.case_mix.outcomes[arm]]
    parts = [_patients(plan, network, with_rows, kernel)]
    if len(rows := np.flatnonzero(~np.isin(totals.arm, with_rows) & totals.is_point)):
        equations = list(totals.equations)
        if plan.adjustment:
            place = [each.name for each in equations].index(kernel.averaged)
            each = Equation(f"{kernel.averaged}_of_each", equations[place].formula)
            meaning = "The outcome is averaged over the arm's typical patients."
            equations[place : place + 1] = (
                each,
                Equation(kernel.averaged, formula(kernel.average, x=each.name), meaning),
            )
        inputs = {name: values[rows] for name, values in totals.inputs.items()}
        parts.append(
            Part(
                SUMMARY,
                totals.arm[rows],
                inputs,
                [*equations, Equation("term", formula(kernel.of_arm))],
                None,
            )
        )

    # The constant makes minus twice a row's fitted value its residual deviance.
    crude, constant, points = Evidence(plan).crude[arms], np.zeros(len(arms)), np.zeros(len(arms))
    is_normal = totals.family_name == "normal"
    for part in (part for part in parts if not (is_normal and part.name == PATIENT)):
        given = {
            **part.inputs,
            **{symbol: plan.typical[symbol] for symbol in totals.symbols},
            LEVEL: crude[part.row],
        }
        solved = Solved(list(part.equations), given | {LEVEL: given[LEVEL][None, None]})
        deviance = totals.family.deviance(given, totals.family.fitted(solved[totals.family.parameter]))
        constant -= np.bincount(part.row, np.ravel(deviance / 2 + solved["term"]), len(arms))
    points[with_rows] = network.case_mix.sizes[with_rows]
    points += np.bincount(totals.arm[rows], minlength=len(arms))
    inputs = {"n": points, "crude": crude, "share": np.ones(len(arms)), "constant": constant}
    block = Block("arm", "patients", arms, ("",) * len(arms), inputs, (), {LEVEL: "crude"}, totals.symbols)
    block = summed(plan, replace(block, coefficients=(LEVEL,), totals=totals), parts, [LEVEL])
    if is_normal:
        block = _with_residual_sds(block, with_rows, network)
    return replace(plan, blocks=(block, *plan.blocks[1:]))


def _patients(plan: Plan, network: Network, arms: Sequence[int], kernel: Kernel) -> Part:
    assert network.case_mix
    totals, each = plan.blocks[0], list[dict[str, Array]]()
    patients = 0
    for arm in arms:
        own, rows = dict(network.case_mix.outcomes[arm] or {}), np.flatnonzero(totals.arm == arm)
        size = round(network.case_mix.sizes[arm])
        inputs = {name: np.full(size, values[rows[0]]) for name, values in totals.inputs.items()}
        inputs |= {role: values for role, values in own.items() if role in inputs}
        inputs |= {"patient": np.arange(size), "n": np.ones(size), "row": np.full(size, arm)}
        if "cut" in inputs:
            # A patient has a unit for each cut-off, as far as the first that he or she does not reach.
            reported = {role: values for role, values in own.items() if not np.isnan(values[0])}
            reached: Array = np.column_stack(list(at_least(reported).values()))  # type: ignore[arg-type]
            patient, turn = np.nonzero(np.column_stack([np.ones(size), reached[:, :-1]]))
            inputs = {name: values[patient] for name, values in inputs.items()}
            inputs |= {
                "events": reached[patient, turn],
                "cut": totals.inputs["cut"][rows[turn]],
                "later": 1.0 * (turn > 0),
            }
        each.append(inputs | {"patient": patients + inputs["patient"]})
        patients += size
    inputs = {name: np.concatenate([own[name] for own in each]) for name in each[0]}
    if "events" in inputs:
        inputs["sign"] = 2 * inputs["events"] - 1
    term = formula("log_ndtr(sign * level)" if totals.equations[-1].formula == PROBIT else kernel.of_patient)
    x = own_covariates(plan, network, arms)
    equations = [*totals.equations, Equation("term", term)]
    return Part(PATIENT, inputs.pop("row"), inputs, equations, None if x is None else x[inputs["patient"]])


def _least_squares(mix: CaseMix, arm: int) -> float:
    """What is added to an arm's sum of squares. If the covariates can fit its few patients exactly, the
    likelihood has no bound there, and would hold the slopes at that fit. So such an arm is given the squared
    deviation of one ordinary patient."""
    y, x = (mix.outcomes[arm] or {})["mean"], np.asarray(mix.rows[arm])
    y, x = y - y.mean(), x - x.mean(axis=0)
    residuals = y - x @ np.linalg.lstsq(x, y)[0]
    return float(y.var() * (1 if residuals @ residuals < LEAST_SQUARES * y.var() else LEAST_SQUARES))


def _with_residual_sds(block: Block, arms: Sequence[int], network: Network) -> Block:
    """Each arm has its own, as an arm of summaries has its own SE. Under a flat prior on its log it
    integrates out, and leaves a power of the sum of squares."""
    assert network.case_mix
    patients, least = np.zeros(len(block.arm)), np.ones(len(block.arm))
    patients[arms] = network.case_mix.sizes[arms]
    least[arms] = [_least_squares(network.case_mix, arm) for arm in arms]
    # With this constant, it is the log likelihood at the SD that fits best.
    constant = block.inputs["constant"] - patients / 2 * np.log(
        2 * math.pi * math.e / np.maximum(patients, 1)
    )
    equations = list(block.equations)
    place = [each.name for each in equations].index(f"{PATIENT}_sum")
    meaning = "Each arm's residual SD is integrated out, under a flat prior on its log."
    equations[place : place + 1] = (
        Equation(SQUARES, formula("total + least", total=equations[place].formula)),
        Equation(equations[place].name, formula("-patients / 2 * log(x)", x=SQUARES), meaning),
    )
    inputs = {**block.inputs, "patients": patients, "least": least, "constant": constant}
    return replace(block, inputs=inputs, equations=tuple(equations))
