"""A survival likelihood as BUGS can take it, with a row for each time at which an arm's hazard is needed."""

from dataclasses import replace

import numpy as np

from mbdsl.plan import Plan
from mbdsl.plan.formulas import Equation, formula
from mbdsl.plan.survival import LOG_LIKELIHOOD, arm_terms

MEANINGS = {
    "time": "a time. Several patients' times are replaced by a few weighted ones that give the same sums",
    "ended": "how many events that time stands for",
    "left": "how many patients left observation then, less those who entered",
    "within": "how many events lay between the time of the row before and this one",
    "started": "0 if the time is really 0, where no hazard has accumulated",
}


def by_time(plan: Plan) -> Plan:
    assert plan.course and plan.survival
    block, terms = plan.blocks[0], arm_terms(plan.survival.patients, plan.survival.breaks)
    started, share = terms.time > 0, block.inputs["share"][:, None]
    inputs = {
        "time": np.where(started, terms.time, plan.survival.centre),
        "ended": share * terms.ended,
        "left": share * terms.left * started,
    }
    whole = formula("ended * log_hazard - left * cumulative_hazard")
    if terms.within.any():
        inputs |= {"within": share * terms.within, "started": 1.0 * started}
        gained = "cumulative_hazard - previous(started * cumulative_hazard)"
        whole = formula(f"whole + within * log(1 - exp(-max({gained}, 1e-12)))", whole=whole)
    needed = (terms.ended != 0) | (terms.left != 0) | (terms.within + np.roll(terms.within, -1, axis=1) > 0)
    meaning = "Events add their log hazard, and everyone takes off the hazard accumulated while observed."
    of_hazard = (equation for equation in plan.course.equations if equation.name != plan.course.outcome)
    rows = replace(
        block,
        arm=block.arm[needed.nonzero()[0]],
        labels=("",) * int(needed.sum()),
        inputs={name: values[needed] for name, values in inputs.items()},
        equations=(*of_hazard, Equation(LOG_LIKELIHOOD, whole, meaning)),
    )
    return replace(plan, blocks=(rows, *plan.blocks[1:]))
