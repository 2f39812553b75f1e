"""A decision on its joint draws, with all else that needs its formulas to be worked out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mbdsl.analysis.estimates import Estimates
from mbdsl.analysis.rows import Row
from mbdsl.data.arithmetic import Array
from mbdsl.data.lookups import Sheets
from mbdsl.decision.breakdown import Part, breakdown, named_parts
from mbdsl.decision.inputs import Inputs
from mbdsl.decision.one_way import OneWay, one_way
from mbdsl.decision.outline import Outline, outline
from mbdsl.decision.periods import period_notes
from mbdsl.decision.prices import solutions, stated_value
from mbdsl.decision.working import Working
from mbdsl.ir.decision import Decision
from mbdsl.ir.problems import InputError, Problems, choose, error, listing
from mbdsl.ir.terms import FileDraws, Lookup
from mbdsl.plan import Plan
from mbdsl.plan.comparable import check_comparable
from mbdsl.plan.timing import NEEDS_BASELINE

TRIAL_DRAWS = 1000


def check_decision(decision: Decision, models: Mapping[str, Plan], sheets: Sheets) -> None:
    """Find the mistakes that need the data but no posterior."""
    problems, inputs = Problems(), Inputs(decision, {}, sheets, TRIAL_DRAWS, 0)
    for node, option in decision.uses():
        with problems.gather():
            plan, treatment = models[node.model], decision.treatment(node, option)
            if not plan.has_effects:
                raise error(NEEDS_BASELINE.format(plan.name), node.origin, "add 'baseline from STUDY' to it")
            origin = node.origin if node.of else decision.origin.of("options").of(option)
            chosen = plan.treatment(treatment, origin)
            versus = plan.treatment(node.versus, node.origin) if node.versus else plan.trials.treatments[0]
            check_comparable(plan, [versus, chosen], origin)
            cutoffs = plan.outcome.cutoffs
            if node.cutoff is not None:
                choose(node.cutoff, cutoffs, f"cut-off of model '{node.model}'", node.origin)
            elif node.function == "response" and len(cutoffs) > 1:
                hint = (
                    f"choose one of {listing(cutoffs)}, as in response({node.model}, cutoff = {cutoffs[0]})"
                )
                raise error(f"model '{node.model}' has several cut-offs", node.origin, hint)
    with problems.gather():
        _check_population(decision, [models[name] for name in decision.models])
    for file in (file for file in decision.files if isinstance(file, Lookup)):
        with problems.gather():
            inputs.grid(file)
    for quantity in decision.quantities:
        for draws in (part for part in quantity.value.walk() if isinstance(part, FileDraws)):
            with problems.gather():
                inputs.rows(quantity, draws)
    with problems.gather():
        values = Working(decision, inputs).values
        for solve in (solve for solve in decision.solve if solve.quantity in values):
            stated_value(decision, solve, values)
    problems.check()


def _check_population(decision: Decision, plans: Sequence[Plan]) -> None:
    if (name := decision.target) is None:
        return
    origin, adjusted = decision.origin.of("target"), [plan for plan in plans if plan.adjustment]
    if not adjusted:
        cause = f"no model of decision '{decision.name}' has covariates of patients, so none has a population"
        raise error(
            cause, origin, "remove this line; for the number of patients, write as in 'population 5000'"
        )
    for plan in adjusted:
        assert plan.adjustment
        choose(name, plan.adjustment.by_name, f"population of model '{plan.name}'", origin)
        if plan.adjustment.by_name[name].study in plan.omitted:
            raise error(f"the fit of model '{plan.name}' leaves out study {name}", origin, "choose another")


class Trace(NamedTuple):
    times: Array  # of the cycle boundaries, in years
    shares: Array  # (boundaries, states, options): the mean over the draws


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Each value is (draws, options), or has one row or one column if it does not vary that way. A quantity
    that changes with time has none.

    Rows follow the chains of each model in order, so that batches of rows are nearly independent.
    """

    decision: Outline
    size: int
    seed: int
    values: Mapping[str, Array]
    taken: Mapping[str, Array]  # (draws, columns): all that the decision takes from each model
    negative: Mapping[str, Mapping[str, float]]  # for each quantity or difference: by option, how often
    trace: Trace | None = None
    parts: tuple[Part, ...] = ()
    one_way: OneWay | None = None
    prices: tuple[Row, ...] = ()
    notes: tuple[str, ...] = ()

    def table(self, name: str) -> Array:
        return np.broadcast_to(self.values[name], (self.size, len(self.decision.options)))

    def sources(self) -> dict[str, Array]:
        """What further research could tell: each uncertain input or group of them, and each model."""
        groups: dict[str, list[Array]] = {}
        for line in (line for line in self.decision.quantities if line.uncertain):
            groups.setdefault(line.source, []).append(self.values[line.name])
        inputs = {name: np.hstack(columns) for name, columns in groups.items()}
        return inputs | {f"model {name}": columns for name, columns in self.taken.items()}


class Evaluator:
    """`evaluation` holds the draws. The analyses that repeat the work wait until those are known to be
    enough."""

    def __init__(
        self, decision: Decision, models: Mapping[str, Estimates], sheets: Sheets, size: int, seed: int
    ) -> None:
        self.decision, self.inputs = decision, Inputs(decision, models, sheets, size, seed)
        summands = named_parts(decision)
        working = Working(
            decision, self.inputs, further=[each.value for terms in summands.values() for each in terms]
        )
        self.working, cohort, trace = working, working.cohort, None
        if cohort and decision.states:
            trace = Trace(
                cohort.times, np.broadcast_to(cohort.trace, (*cohort.trace.shape[:2], len(decision.options)))
            )
        self.work = cohort.work if cohort else 0  # for one draw
        self.evaluation = Evaluation(
            outline(decision),
            size,
            seed,
            working.values,
            self.inputs.taken(),
            working.negative,
            trace,
            tuple(breakdown(working, summands)),
            notes=tuple(dict.fromkeys(self._notes(working))),
        )

    def _notes(self, working: Working) -> Iterator[str]:
        if working.cohort:
            yield from working.cohort.faults.notes(working.cohort.times)
            yield from period_notes(working.cohort.timeline)
        yield from self.inputs.beyond_followup()
        yield from self.inputs.about_populations()
        for grid in self.inputs.grids.values():
            yield from grid.notes

    def completed(self) -> Evaluation:
        decision, found = self.decision, self.evaluation
        if not decision.economic:
            return found
        prices = [row for solve in decision.solve for row in solutions(self.working, solve)]
        found = replace(found, prices=tuple(prices))
        try:
            return replace(found, one_way=one_way(decision, self.inputs, found.values))
        except InputError as failure:
            cause = failure.problems[0].cause.partition(", in ")[0]
            note = (
                f"There is no deterministic base case: with the inputs at their centres or limits, {cause}."
            )
            return replace(found, notes=(*found.notes, note))
