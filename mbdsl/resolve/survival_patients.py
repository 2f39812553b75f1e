"""The block of a survival model whose patients have covariates, or whose arms have summaries of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mbdsl.data import Network
from mbdsl.data.arithmetic import Array
from mbdsl.data.follow_up import FollowUp
from mbdsl.data.survival import follow_up
from mbdsl.plan import Plan
from mbdsl.plan.formulas import Equation, formula, names_in, substituted
from mbdsl.plan.survival import LOG_LIKELIHOOD, condensed, likelihood, patient_terms, shifted
from mbdsl.plan.units import PATIENT, SUMMARY
from mbdsl.resolve.units import Part, own_covariates, summed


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
            own_covariates(plan, network, with_rows) if name == PATIENT else None,
        )
        parts.append(Part(name, row, inputs | {"count": np.concatenate(counts)}, [*own, term], x))
    kept = {name: block.inputs[name] for name in ("events", "n", "crude", "exposure", "share")}
    block = replace(block, inputs=kept, equations=tuple(of_rows.values()))
    block = summed(plan, block, parts, [*of_rows, *(each.name for each in plan.predictors)])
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
