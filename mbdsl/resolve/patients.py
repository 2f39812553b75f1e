"""The block of a model with patient rows. A row is an arm, and its fitted value is its log likelihood.

That is a sum over its patients, or else the usual likelihood of its summaries, at the average of its typical
patients' outcomes. Both use the equations of the model's link or hazard.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mbdsl.data import Network
from mbdsl.data.arithmetic import Array
from mbdsl.data.case_mix import CaseMix
from mbdsl.data.follow_up import FollowUp
from mbdsl.data.outcomes import at_least
from mbdsl.data.survival import follow_up
from mbdsl.plan import Plan
from mbdsl.plan.adjustment import slopes
from mbdsl.plan.blocks import Block
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.formulas import Equation, Formula, Solved, combined, formula, names_in, substituted
from mbdsl.plan.predictors import LEVEL
from mbdsl.plan.survival import LOG_LIKELIHOOD, condensed, likelihood, patient_terms, shifted
from mbdsl.plan.units import PATIENT, SHIFT, SLOPES, SQUARES, SUMMARY, Units, prefixed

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


class Part(NamedTuple):
    """Some units before they are named. The last equation is each one's term of the sum."""

    name: str
    row: Array
    inputs: Mapping[str, Array]
    equations: Sequence[Equation]
    own: Array | None  # (units, covariates), less their study's means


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
    block = _summed(plan, replace(block, coefficients=(LEVEL,), totals=totals), parts, [LEVEL])
    if is_normal:
        block = _with_residual_sds(block, with_rows, network)
    return replace(plan, blocks=(block, *plan.blocks[1:]))


def _own_covariates(plan: Plan, network: Network, arms: Sequence[int]) -> Array | None:
    mix, adjustment = network.case_mix, plan.adjustment
    if not (mix and adjustment):
        return None
    places = [mix.columns.index((each.column, each.level)) for each in adjustment.covariates]
    means = adjustment.study_means[network.study]
    return np.vstack([np.asarray(mix.rows[arm])[:, places] - means[arm] for arm in arms])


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
    x = _own_covariates(plan, network, arms)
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


def with_survival_covariates(plan: Plan, network: Network, hazard: Sequence[Equation]) -> Plan:
    """`plan` has the block of a survival model without covariates of patients."""
    mix, survival, block = network.case_mix, plan.survival, plan.blocks[0]
    if not (plan.adjustment and mix and survival):
        return plan
    course, parts = shifted(hazard, survival.family), []
    with_rows = [arm for arm in block.arm.tolist() if mix.outcomes[arm]]
    groups = {
        PATIENT: [
            (arm, follow_up(mix.outcomes[arm] or {}), np.ones(round(mix.sizes[arm]))) for arm in with_rows
        ]
    }
    groups[SUMMARY] = [
        (arm, *alike)
        for arm in block.arm.tolist()
        if arm not in with_rows
        for alike in _alike(survival.patients[arm], survival.breaks)
    ]
    of_rows: dict[str, Equation] = {}
    for name, group in ((name, group) for name, group in groups.items() if group):
        arms, patients, counts = zip(*group, strict=True)
        inputs, equations = likelihood(
            course, patient_terms(FollowUp(*map(np.concatenate, zip(*patients, strict=True))))
        )
        timed = set(inputs)
        for each in equations:
            if timed.isdisjoint(names_in(each.formula)):
                of_rows[each.name] = each
            else:
                timed.add(each.name)
        own = [
            each._replace(formula=substituted(each.formula, {"share": 1.0}))
            for each in equations
            if each.name in timed
        ]
        term = Equation("term", LOG_LIKELIHOOD)
        if name == SUMMARY:
            meaning = (
                "A patient whose covariates are not known has the average of the typical patients' "
                "likelihoods."
            )
            term = Equation(
                "term", formula(f"count * log(max(average(exp({LOG_LIKELIHOOD})), 1e-300))"), meaning
            )
        row, x = (
            np.repeat(arms, list(map(len, counts))),
            _own_covariates(plan, network, with_rows) if name == PATIENT else None,
        )
        parts.append(Part(name, row, inputs | {"count": np.concatenate(counts)}, [*own, term], x))
    kept = {name: block.inputs[name] for name in ("events", "n", "crude", "exposure", "share")}
    block = replace(block, inputs=kept, equations=tuple(of_rows.values()))
    block = _summed(plan, block, parts, [*of_rows, *(each.name for each in plan.predictors)])
    return replace(plan, blocks=(block, *plan.blocks[1:]))


def _alike(patients: FollowUp, breaks: Sequence[float]) -> Iterator[tuple[FollowUp, Array]]:
    """Fewer patients, each of whom stands for some number."""
    is_plain = (patients.entry == 0) & (patients.after == patients.time)
    for event in (True, False):
        times, counts = condensed(patients.time[is_plain & (patients.event == event)], breaks)
        yield FollowUp(times, np.full(len(times), event), 0 * times, times), counts
    others, counts = np.unique(np.column_stack(patients)[~is_plain], axis=0, return_counts=True)
    time, event, entry, after = others.T
    yield FollowUp(time, event > 0, entry, after), 1.0 * counts


def _summed(plan: Plan, block: Block, parts: Sequence[Part], of_rows: Sequence[str]) -> Block:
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
        own = _leading_to_last(own)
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


def _leading_to_last(equations: Sequence[Equation]) -> list[Equation]:
    wanted, kept = {equations[-1].name}, []
    for equation in reversed(equations):
        if equation.name in wanted:
            kept.append(equation)
            wanted.update(names_in(equation.formula))
    return kept[::-1]
