"""New patients for a survival model's own trials, who are followed up as the real ones were."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.follow_up import FollowUp, cox_exposures
from mbdsl.plan import Plan
from mbdsl.plan.prediction import cumulative_hazard
from mbdsl.plan.survival import arm_terms, likelihood
from mbdsl.plan.variables import Draws

GRID = np.geomspace(1e-8, 1, 2000)  # of the follow-up: where the cumulative hazard is inverted


def _ends(real: FollowUp, rng: np.random.Generator) -> Array:
    """When each would have been censored. For one who had the event, that is drawn from the Kaplan-Meier
    curve of censoring, from then on."""
    seen = real.time > 0
    middle = (real.after + real.time) / 2
    times = np.unique(np.r_[real.time[seen & ~real.event], real.time[-1]])
    censoring = FollowUp.of(middle[seen], ~real.event[seen], real.entry[seen])
    heights = censoring.kaplan_meier(middle) * rng.random(len(middle))
    place = np.maximum(
        np.searchsorted(-censoring.kaplan_meier(times), -heights), np.searchsorted(times, middle)
    )
    return np.where(real.event, times[place.clip(max=len(times) - 1)], real.time)


def _as_seen(real: FollowUp, times: Array) -> tuple[Array, Array]:
    """Between which times each event would be known to lie. It is seen as the nearest real event was:
    exactly, or between visits that fall as that patient's did."""
    after, by = real.after[real.event], real.time[real.event]
    if (after == by).all():
        return times, times
    order = np.argsort(after + by)
    middles = (after + by)[order] / 2
    nearest = order[np.searchsorted((middles[1:] + middles[:-1]) / 2, times)]
    after, width = after[nearest], (by - after)[nearest]
    start = after + width * np.floor((times - after) / np.where(width > 0, width, 1))
    return np.where(width > 0, start, times), np.where(width > 0, start + width, times)


def new_patients(real: FollowUp, cumulative: Callable[[Array], Array], rng: np.random.Generator) -> FollowUp:
    """They enter when the `real` ones did. `cumulative` gives their cumulative hazard at some times."""
    grid = np.r_[0, real.time[-1] * GRID]
    reached = np.maximum.accumulate(np.nan_to_num(cumulative(grid).ravel(), nan=1e100, posinf=1e100))
    due = np.interp(real.entry, grid, reached) + rng.exponential(size=len(real.time))
    time, end = np.interp(due, reached, grid), _ends(real, rng)
    event = (due < reached[-1]) & (time <= end)
    after, by = _as_seen(real, np.maximum(time, np.nextafter(real.entry, np.inf)))
    return FollowUp.of(
        np.where(event, by, end), event, real.entry, np.where(event, after.clip(real.entry), end)
    )


def with_new_patients(plan: Plan, values: Draws, rng: np.random.Generator) -> Plan:
    """`values` holds one draw of the variables, and each predictor's `eta`."""
    assert plan.course and plan.survival
    survival, (block, *others), patients = plan.survival, plan.blocks, []
    for arm, real in enumerate(survival.patients):
        own = {**values, **{p.name: values[p.named("eta")][:, [arm]] for p in plan.predictors}}
        patients.append(new_patients(real, partial(cumulative_hazard, plan, own), rng))
    study = plan.trials.study[block.arm]
    by_study = ([patients[arm] for arm in np.flatnonzero(study == each)] for each in np.unique(study))
    of_hazard = [equation for equation in plan.course.equations if equation.name != plan.course.outcome]
    inputs, equations = likelihood(of_hazard, arm_terms(patients, survival.breaks))
    before, after = (np.array([arm.log_rate for arm in arms]) for arms in (survival.patients, patients))
    kept = {name: column for name, column in block.inputs.items() if name not in block.confidential}
    inputs |= kept | {
        "events": np.array([float(arm.event.sum()) for arm in patients]),
        "crude": kept["crude"] + after - before,
        "exposure": np.concatenate(list(map(cox_exposures, by_study))),
    }
    return replace(
        plan,
        blocks=(replace(block, inputs=inputs, equations=equations), *others),
        course=replace(plan.course, survival=replace(survival, patients=tuple(patients))),
    )
