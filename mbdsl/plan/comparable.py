"""Which treatments of a model with components the trials can compare. The rank of the design decides it
(Ruecker et al. 2020, Biom J 62:808), so no name, reference or prior can alter the answer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Treatment
from mbdsl.ir.components import INTERACTION
from mbdsl.ir.problems import Origin, error
from mbdsl.plan.design import HIDDEN, Counting, Design, hidden, pooled
from mbdsl.plan.plan import Plan
from mbdsl.plan.rewrites import with_level


def comparable(
    plan: Plan, treatments: Sequence[Treatment], counting: Counting = pooled, ignored: Array | bool = False
) -> Array:
    """For each treatment, the place of the first that it can be compared with, which may be its own.

    Without components that is always 0, as a network whose pieces cannot be joined is refused. The
    exception is the fit that checks a model with components, in which each combination has a free effect.
    `ignored` marks any arms to do without.
    """
    has_parts = any(predictor.effects.components for predictor in plan.predictors)
    if not (
        has_parts or (plan.consistent and any(treatment.combines for treatment in plan.trials.treatments))
    ):
        return np.zeros(len(treatments), int)
    arms = np.flatnonzero(~(plan.omitted_arms | ignored))
    unseen = np.hstack([_unseen(plan, i, treatments, counting, arms) for i in range(len(plan.predictors))])
    first = np.full(len(treatments), -1)
    for i in range(len(treatments)):
        if first[i] < 0:
            first[(first < 0) & (np.linalg.norm(unseen - unseen[i], axis=1) <= HIDDEN)] = i
    return first


def _unseen(
    plan: Plan, place: int, treatments: Sequence[Treatment], counting: Counting, arms: Array
) -> Array:
    """(treatments, directions): how each one's effect on a predictor moves with the changes of the unknowns
    that no trial can show. Two can be compared if they move together."""
    trials, predictor = plan.trials, plan.predictors[place]
    effects = predictor.effects.for_treatments(
        [*trials.treatments, *treatments], trials.place, trials.treatment
    )
    design = Design(replace(plan, predictors=(replace(predictor, effects=effects, modifiers=()),)))
    matrix, _ = design.matrix(counting)
    blind_spots = design.blind_spots(matrix, arms)
    return np.asarray(matrix[len(trials.treatments) :] @ blind_spots.T)


def estimable_interactions(plan: Plan) -> dict[str, bool]:
    """Whether the trials can tell each from the components and the other interactions."""
    components, source = plan.level.effects.components, plan.level.effects.sources.get(INTERACTION)
    if not (components and source and source.symbol):
        return dict.fromkeys(components.interactions if components else (), True)
    design = Design(with_level(plan, replace(plan.level, modifiers=())))
    matrix, unknowns = design.matrix(pooled)
    is_hidden = hidden(np.eye(len(unknowns)), design.blind_spots(matrix, np.flatnonzero(~plan.omitted_arms)))
    shown = {unknown for unknown, unseen in zip(unknowns, is_hidden, strict=True) if not unseen}
    # One that is fixed comes after the free ones.
    return {
        label: source.index[label] >= source.size
        or pooled(plan.variable[source.symbol], source.index[label]) in shown
        for label in components.interactions
    }


def within_reach(plan: Plan, treatments: Sequence[Treatment]) -> list[Treatment]:
    """Those that can be compared with the reference."""
    first = comparable(plan, [plan.trials.treatments[0], *treatments])[1:]
    return [treatment for treatment, place in zip(treatments, first, strict=True) if place == 0]


def studies_out_of_reach(plan: Plan) -> list[int]:
    """Those in the fit whose treatments cannot be compared with the reference. Nothing but the priors says
    what the reference would have shown in them."""
    trials = plan.trials
    is_apart = comparable(plan, trials.treatments)[trials.treatment[trials.baseline]] != 0
    return [study for study in np.flatnonzero(is_apart).tolist() if study not in plan.omitted]


def check_comparable(plan: Plan, treatments: Sequence[Treatment], origin: Origin | None = None) -> None:
    if len(apart := np.flatnonzero(comparable(plan, treatments))):
        pair = f"{treatments[apart[0]].label} against {treatments[0].label}"
        cause = f"{pair} is beyond the data of model '{plan.name}': no trial and no sum of parts links them"
        hint = (
            "compare with another treatment, or add a trial or an assumption that links them, such "
            "as 'inactive'"
        )
        raise error(cause, origin, hint)
