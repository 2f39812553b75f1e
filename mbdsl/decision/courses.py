"""A model's effect or outcome at a time within a decision.

The decision takes the parameters of the model's curve, as it takes any other answer. So the curve is worked
out cycle by cycle, and a value of information is that of those few parameters.
"""

from collections.abc import Mapping, Sequence
from operator import is_
from typing import Any

import numpy as np

from mbdsl.analysis.averaging import NODE_SYMBOLS, Spread, in_population
from mbdsl.analysis.estimates import Estimates
from mbdsl.data.arithmetic import Array
from mbdsl.ir import Decision
from mbdsl.ir.cohort import TIME as NOW
from mbdsl.ir.expression import FromModel, Name
from mbdsl.ir.problems import InputError, error
from mbdsl.ir.record import Record
from mbdsl.ir.times import IN_YEARS
from mbdsl.plan import Plan
from mbdsl.plan.course import TIME
from mbdsl.plan.formulas import Solved, evaluate, names_in
from mbdsl.plan.survival import CUMULATIVE

ROUNDING = 1.001  # A time in years that is within this factor of a visit is at that visit.


class Part(FromModel):
    """One predictor's value under a treatment, or one of the model's variables."""

    symbol: str


def at_each_cycle(decision: Decision, models: Mapping[str, Plan]) -> Decision:
    """In a decision over time, an answer that changes with time is at `t`, unless it names another time."""

    def changes(node: FromModel) -> bool:
        plan = models[node.model]
        return bool(plan.course and (plan.level.prefix or node.function != "effect"))

    def rewritten(part: Any) -> Any:
        if isinstance(part, FromModel) and part.time is None and changes(part):
            return part.replace(time=Name(name=NOW, origin=part.origin))
        if isinstance(part, Record):
            fields = {name: new for name, old in part if (new := rewritten(old)) is not old}
            return part.replace(**fields) if fields else part
        if isinstance(part, tuple):
            items = tuple(map(rewritten, part))
            return part if all(map(is_, items, part)) else items
        return part

    for node in (node for node, _ in decision.uses() if node.function == "survival"):
        _check_survival(node, decision, models[node.model])
    if decision.horizon and any(changes(node) for node, _ in decision.uses()):
        decision = rewritten(decision)
    for node in (node for node, _ in decision.uses() if node.time is not None):
        _check(node, decision, models[node.model])
    return decision


def _check_survival(node: FromModel, decision: Decision, plan: Plan) -> None:
    if not plan.survival:
        raise error(f"model '{plan.name}' is not a survival model", node.origin, "use response() or effect()")
    if not decision.horizon:
        raise error("a survival curve needs a decision over time", node.origin, "add a horizon and a cycle")
    if node.is_adjusted and node.time not in (None, Name(name=NOW)):
        cause = "a curve that wanes or has a floor is built up cycle by cycle, so it is known only at t"
        raise error(cause, node.origin, "remove the time")


def _check(node: FromModel, decision: Decision, plan: Plan) -> None:
    if not plan.course or plan.course.only:
        cause = f"model '{plan.name}' has no curve over time, so a decision cannot follow it"
        raise error(cause, node.origin, "give it one, such as 'time emax'")
    if not decision.horizon:
        hint = "choose the time in the model, with 'predict with time = ...'"
        raise error("only a decision that has a horizon can ask for a time", node.origin, hint)
    if plan.course.unit is None:
        cause = f"a decision counts time in years, and model '{plan.name}' does not say what its times are in"
        raise error(cause, node.origin, "add to it 'time_unit' and then days, weeks, months or years")


class Curve:
    """`parts` are what it needs, and a call takes the time in years and then their values."""

    def __init__(self, node: FromModel, estimates: Estimates) -> None:
        plan, self.node, self.earliest = estimates.plan, node, estimates.earliest
        assert plan.course and plan.course.unit
        self.course, self.years = plan.course, IN_YEARS[plan.course.unit]
        self.whole = plan.course.effect if node.function == "effect" else plan.course.outcome
        if node.is_adjusted:
            self.whole = CUMULATIVE
        # At time 0 the formulas of a hazard may have no value.
        self.at_start = None if node.function == "effect" or not plan.survival else 1.0 - node.is_adjusted
        self.predictors = [predictor.name for predictor in plan.predictors]
        formulas = (self.whole, *(equation.formula for equation in plan.course.equations))
        self.variables = sorted(
            {name for whole in formulas for name in names_in(whole)} & plan.variable.keys()
        )
        self.latest = 0.0  # of the times that it was asked for, in the model's units

        def parts(symbols: list[str], of: str | None) -> list[Part]:
            return [Part(function="effect", model=node.model, symbol=symbol, of=of) for symbol in symbols]

        # A population's curve is an average, so an arm also has the points that stand for its patients.
        self.plan, self.nodes = plan, NODE_SYMBOLS if plan.adjustment and node.function != "effect" else []
        reference, of_arm = plan.trials.treatments[0].label, [*self.predictors, *self.nodes]
        self.parts = [*parts(self.variables, reference), *parts(of_arm, node.of)]
        self.own = len(self.parts)  # how many of them are for the treatment's own curve
        if node.function == "effect" or node.wanes is not None:
            self.parts += parts(of_arm, node.versus or reference)

    def __call__(self, years: Array, *values: Array) -> Array:
        time, count, size = (
            np.maximum(years, 0) / self.years,
            len(self.variables),
            self.own - len(self.variables),
        )
        self.latest = max(self.latest, float(time.max()))
        if len(early := time[(time > 0) & (time < self.earliest / ROUNDING)]):
            raise self._near_pole(float(early.min()))
        shared = {TIME: time, **dict(zip(self.variables, values, strict=False))}
        arms = values[count : count + size], values[count + size :]
        own, *versus = (self._of_arm(shared, arm) for arm in arms if arm)
        if self.at_start is not None:
            return np.where(time > 0, own, self.at_start)
        return np.asarray(own - versus[0] if versus else own)

    def _of_arm(self, shared: Mapping[str, Array], arm: Sequence[Array]) -> Array:
        given = {**shared, **dict(zip(self.predictors, arm, strict=False))}
        if not self.nodes:
            return evaluate(self.whole, Solved(self.course.equations, given))
        nodes = np.array(np.broadcast_arrays(*arm)[len(self.predictors) :])
        lacking = max(map(np.ndim, given.values())) + 1 - nodes.ndim
        nodes = np.expand_dims(nodes, tuple(range(1, 1 + lacking)))
        return in_population(self.plan, given, Spread(*np.split(nodes, 2)), self.whole)

    def _near_pole(self, time: float) -> InputError:
        node, unit = self.node, self.course.unit
        cause = (
            f"the curve of model '{node.model}' has a pole at time 0, so it means nothing before the first "
            f"visit at {self.earliest:g} {unit}, and this reads it at {time:.3g} {unit}"
        )
        hint = (
            "use a curve that starts from 0, such as 'time emax' or powers above 0; or take the first "
            f"visit's value until then, with {node.function}({node.model}, time = max(t, "
            f"{self.earliest * self.years:.5g}))"
        )
        return error(cause, node.origin, hint)
