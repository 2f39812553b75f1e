"""The outcomes of a run: each is a base case, and the sensitivity analyses that go with it."""

from collections.abc import Mapping
from typing import NamedTuple

from mbdsl.plan import Plan
from mbdsl.plan.rewrites import as_totals

Points = dict[tuple[str, str], list[float]]


class Analysis(NamedTuple):
    """The models of one outcome, by name."""

    title: str  # empty if the spec gives none
    base_case: str
    sensitivity: tuple[str, ...]

    @property
    def models(self) -> tuple[str, ...]:
        return self.base_case, *self.sensitivity

    @property
    def name(self) -> str:
        return self.title or f"Model {self.base_case}"

    def heading(self, model: str) -> str:
        return f"{model} (base case)" if model == self.base_case and self.sensitivity else model


def analyses(plans: Mapping[str, Plan]) -> list[Analysis]:
    """In the spec's order. How well a model fits has no part in which one leads."""
    groups: list[list[str]] = []
    points = {name: _points(plan) for name, plan in plans.items() if not plan.questions.outcome_title}

    def alike(one: str, other: str) -> bool:
        if one in points and other in points:
            return _same_outcome(points[one], points[other])
        return plans[one].questions.outcome_title == plans[other].questions.outcome_title

    for name in plans:
        if group := next((group for group in groups if alike(name, group[0])), None):
            group.append(name)
        else:
            groups.append([name])
    outcomes = []
    for names in groups:
        base_case = next((name for name in names if plans[name].questions.base_case), names[0])
        others = tuple(name for name in names if name != base_case)
        outcomes.append(Analysis(plans[base_case].questions.outcome_title, base_case, others))
    return outcomes


def _points(plan: Plan) -> Points:
    """What was observed, by study and arm. A study may have two arms of one treatment."""
    plan = as_totals(plan)
    observed = [
        value for block in plan.blocks for value in block.unweighted.inputs[block.family.response].tolist()
    ]
    points: Points = {}
    for point in plan.points:
        points.setdefault((point.study, point.label), []).append(observed[point.row])
    return points


def _same_outcome(one: Points, other: Points) -> bool:
    """Models without a title are of one outcome if they share arms, and saw the same in each of them."""
    shared = one.keys() & other.keys()
    return bool(shared) and all(sorted(one[arm]) == sorted(other[arm]) for arm in shared)
