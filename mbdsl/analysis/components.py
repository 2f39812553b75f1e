"""What each component adds, which were trialled together, and what is beyond the data."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations_with_replacement, compress

import numpy as np

from mbdsl.analysis.estimates import Estimates
from mbdsl.analysis.identification import Finding
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import LEVEL, SUMMARY, summarise
from mbdsl.data.parts import combination, joined
from mbdsl.data.trials import Treatment
from mbdsl.ir.components import COMPONENT, INTERACTION
from mbdsl.ir.problems import error, listing
from mbdsl.plan import Plan
from mbdsl.plan.comparable import comparable, estimable_interactions, within_reach
from mbdsl.plan.components import Components


def components_of(plan: Plan) -> Components:
    if not plan.level.effects.components:
        raise error(f"model '{plan.name}' has no components", hint='add a line such as components "+"')
    return plan.level.effects.components


def component_rows(
    estimates: Estimates, unidentified: Collection[str], level: float = LEVEL
) -> Iterator[Row]:
    """On the link scale: each component, the sum of any that always come together, and each interaction.
    One that is not `estimable` has no numbers."""
    plan, components = estimates.plan, components_of(estimates.plan)
    holders: dict[Treatment, list[int]] = {part: [] for part in plan.trials.parts if components.active(part)}
    for place, treatment in enumerate(plan.trials.treatments):
        for part in components.active(treatment):
            holders[part].append(place)
    inseparable: dict[tuple[int, ...], list[Treatment]] = {}
    for part, places in holders.items():
        inseparable.setdefault(tuple(places), []).append(part)
    holders |= {
        combination(joined(parts, components.separator), parts): list(places)
        for places, parts in inseparable.items()
    }

    # Each is what it adds to no treatment at all.
    treatments = [plan.trials.placebo, *holders]
    effects, groups = estimates.effects(treatments), comparable(plan, treatments)
    estimable = dict(zip(holders, (groups[1:] == 0).tolist(), strict=True))
    for part, summary in zip(holders, summarise(effects[:, 1:] - effects[:, :1], level), strict=True):
        if not part.combines or not all(estimable[each] for each in part.combines):
            is_weak = _is_named(plan, part, unidentified)
            yield {
                "component": part.label,
                "kind": "sum" if part.combines else COMPONENT,
                "studies": _studies(plan, holders[part]),
                **(summary if estimable[part] else dict.fromkeys(SUMMARY, math.nan)),
                "estimable": estimable[part],
                "unidentified": is_weak or not estimable[part],
            }
    # An interaction on one parameter of a time course is no effect at a time. It is among the parameters.
    if not plan.level.prefix:
        yield from _interaction_rows(estimates, unidentified, level)


def _is_named(plan: Plan, part: Treatment, keys: Collection[str]) -> bool:
    """Whether the keys have its own parameter or, for a sum, its effect."""
    names = ["d"] if part.combines else [predictor.key(COMPONENT) for predictor in plan.predictors]
    return any(f"{name}[{label}]" in keys for name in names for label in (part.label, part.agent))


def _interaction_rows(estimates: Estimates, unidentified: Collection[str], level: float) -> Iterator[Row]:
    plan, components = estimates.plan, components_of(estimates.plan)
    given = [components.interactions_of(treatment) for treatment in plan.trials.treatments]
    for label, estimable in estimable_interactions(plan).items():
        values = plan.level.effects.sources[INTERACTION].of(label, estimates.draws)
        (summary,) = summarise(np.broadcast_to(values, (estimates.size, 1)), level)
        yield {
            "component": label,
            "kind": INTERACTION,
            "studies": _studies(plan, [place for place, own in enumerate(given) if label in own]),
            **(summary if estimable else dict.fromkeys(SUMMARY, math.nan)),
            "estimable": estimable,
            "unidentified": f"{INTERACTION}[{label}]" in unidentified or not estimable,
        }


def _studies(plan: Plan, treatments: list[int]) -> int:
    return len(np.unique(plan.trials.study[np.isin(plan.trials.treatment, treatments)]))


def trialled_together(plan: Plan) -> tuple[list[str], Counter[tuple[int, int]]]:
    """The active components, at any dose, and how many studies have an arm with each two. For a component
    with itself, that is all of its studies."""
    components, trials = components_of(plan), plan.trials
    agents = list(dict.fromkeys(part.agent for part in trials.parts if components.active(part)))
    places = [sorted(map(agents.index, components.agents(treatment))) for treatment in trials.treatments]
    seen = {
        (study, pair)
        for study, treatment in zip(trials.study.tolist(), trials.treatment.tolist(), strict=True)
        for pair in combinations_with_replacement(places[treatment], 2)
    }
    return agents, Counter(pair for _, pair in seen)


def out_of_reach(plan: Plan) -> list[Treatment]:
    """The tabulated treatments that the trials cannot compare with the reference."""
    reached = set(within_reach(plan, plan.tabulated))
    return [treatment for treatment in plan.tabulated if treatment not in reached]


def _weak_parts(plan: Plan, keys: Collection[str]) -> set[Treatment]:
    """Those that the keys name. A part that is only confounded with another is not weak, as their sum may be
    well estimated."""
    named = [part for part in plan.trials.parts if _is_named(plan, part, keys)]
    groups = comparable(plan, [plan.trials.placebo, *named])[1:] if named else np.zeros(0)
    return set(compress(named, groups == 0))


def _resting_on(plan: Plan, keys: Collection[str], treatments: Sequence[Treatment]) -> list[Treatment]:
    """The untrialled ones that cannot be estimated without the arms of a treatment that the keys name. This
    finds a weak part even where no component can be estimated alone, as when none is inactive."""
    trials = plan.trials
    untrialled = [treatment for treatment in treatments if treatment not in trials.place]
    if not (untrialled and plan.level.effects.components):
        return []
    doubtful = [trials.place[t] for t in within_reach(plan, trials.treatments) if f"d[{t.label}]" in keys]
    reached = within_reach(plan, untrialled)
    groups = comparable(plan, [trials.treatments[0], *reached], ignored=np.isin(trials.treatment, doubtful))
    return list(compress(reached, groups[1:] != 0))


def has_weak_part(plan: Plan, treatment: Treatment, unidentified: Collection[str]) -> bool:
    is_named = not _weak_parts(plan, unidentified).isdisjoint(treatment.parts)
    return is_named or bool(_resting_on(plan, unidentified, [treatment]))


def with_treatments(plan: Plan, findings: list[Finding]) -> list[Finding]:
    """The findings, with the treatments that rest on the components that they name, and one more for the
    treatments that are out of reach."""
    if not (components := plan.level.effects.components):
        return findings
    reference, extended = plan.trials.treatments[0], []
    for finding in findings:
        weak = _weak_parts(plan, finding.parameters)
        differing = [t for t in plan.tabulated if weak & (set(t.parts) ^ set(reference.parts))]
        differing += _resting_on(plan, finding.parameters, plan.tabulated)
        named = dict.fromkeys([*finding.parameters, *(f"d[{t.label}]" for t in differing)])
        extended.append(finding._replace(parameters=tuple(named)))
    if beyond := [treatment.label for treatment in out_of_reach(plan)]:
        cause = (
            f"The trials cannot compare {listing(beyond, 'or')} with {reference.label}. Those "
            "contrasts are beyond "
            "the data, so they are not given, and ranks and absolute outcomes leave those treatments out."
        )
        remedy = "Add trials that link them, or choose another reference to see the rest."
        if not components.inactive:
            remedy += " If a part has no effect, name it with 'inactive'."
        extended.append(Finding(tuple(f"d[{label}]" for label in beyond), cause, remedy))
    return extended
