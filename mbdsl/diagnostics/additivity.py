"""Whether the effects of components add up: against a free effect for each treatment, and then one
combination and one interaction at a time."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import combinations
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.analysis.check import Check
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import summarise
from mbdsl.data.arithmetic import Array
from mbdsl.data.parts import joined
from mbdsl.data.studies import natural
from mbdsl.data.trials import Treatment
from mbdsl.diagnostics.added_term import tail_probability, with_constant
from mbdsl.diagnostics.nodesplit import LEVEL, SAME
from mbdsl.diagnostics.refits import NotApplicable, Procedure, Refit, needs_consistency, refit, trusted
from mbdsl.diagnostics.ume import compared, extra_effects
from mbdsl.ir.problems import counted, listing
from mbdsl.plan import Plan
from mbdsl.plan.design import TOLERANCE, Design, each
from mbdsl.plan.evidence import Evidence

MOST_REFITS = 100
METHOD = (
    "Additivity was assessed against a model with a free effect for each treatment. The model was also "
    "refitted with one more term at a time: a departure of one combination from the sum of its parts, or an "
    "interaction of two components. Their p values were adjusted by Bonferroni's rule."
)


class Candidate(NamedTuple):
    kind: str  # combination or interaction
    label: str
    treatments: tuple[int, ...]  # that the term is added to


def prepare(fit: Fitted) -> Procedure:
    needs_consistency(fit)
    plan = fit.plan
    if not plan.level.effects.components:
        raise NotApplicable("This model has no components, so there is no additivity to check.")
    # A departure is one number, which cannot describe a whole curve over time.
    candidates = [] if plan.level.prefix else _candidates(plan)
    test_of = _tests(plan, list(dict.fromkeys(candidate.treatments for candidate in candidates)))
    # The terms with the most arms have the most power.
    arms = np.bincount(plan.trials.treatment)
    tried = sorted(test_of, key=lambda treatments: -arms[list(treatments)].sum())[:MOST_REFITS]
    labels = {candidate.treatments: candidate.label for candidate in candidates}
    tasks = {
        ("departure", treatments): partial(
            refit,
            f"with a term for {labels[treatments]}",
            partial(with_departure, plan, treatments),
            _read,
            None,
        )
        for treatments in tried
    }
    remarks = []
    untested = [c.label for c in candidates if c.kind == "combination" and c.treatments not in test_of]
    if untested:
        remarks.append(f"The trials cannot tell whether {listing(untested, 'or')} departs from its parts.")
    if len(tried) < len(test_of):
        remarks.append(
            f"Of {len(test_of):,} terms that could be tried, these are the {len(tried)} with the most arms."
        )
    tests = len({test_of[treatments] for treatments in tried})
    return Procedure(tasks, partial(_finish, fit, candidates, tests, remarks))


def _candidates(plan: Plan) -> list[Candidate]:
    """Each combination, and each two components that are given together. An interaction that only one
    combination has is that combination's departure."""
    components = plan.level.effects.components
    assert components
    candidates, holders = [], dict[tuple[str, str], list[int]]()
    for place, treatment in enumerate(plan.trials.treatments):
        agents = sorted(components.agents(treatment), key=natural)
        if len(agents) > 1:
            candidates.append(Candidate("combination", treatment.label, (place,)))
        for pair in combinations(agents, 2):
            holders.setdefault(pair, []).append(place)
    for pair in sorted(holders, key=lambda pair: list(map(natural, pair))):
        first, *others = holders[pair]
        if others or plan.trials.treatments[first].combines != tuple(map(Treatment, pair)):
            label = joined(map(Treatment, pair), components.separator)
            candidates.append(Candidate("interaction", label, tuple(holders[pair])))
    return candidates


def _tests(plan: Plan, terms: list[tuple[int, ...]]) -> dict[tuple[int, ...], int]:
    """The terms that the data can tell from the rest of the model, each with the number of its test. Two are
    one test if what the model leaves unexplained of them is the same, up to a factor.

    An arm with no events does not bound its term, which would then take its size from the prior.
    """
    arms = np.flatnonzero(np.logical_and(*Evidence(plan).bounded) & ~plan.omitted_arms)
    if not (terms and len(arms)):
        return {}
    study, design = plan.trials.study[arms], Design(plan)
    first = np.searchsorted(study, study)
    matrix = design.matrix(each)[0][design.row[arms]]
    axes, sizes, _ = np.linalg.svd(matrix - matrix[first], full_matrices=False)
    explained = axes[:, sizes > TOLERANCE]
    distinct: list[Array] = []
    numbers = {}
    for treatments in terms:
        column = np.isin(plan.trials.treatment[arms], treatments) * 1.0
        column -= column[first]
        column -= explained @ (explained.T @ column)
        if (size := np.linalg.norm(column)) > 1e-4:
            same = (i for i, other in enumerate(distinct) if 1 - abs(other @ column) / size < SAME)
            numbers[treatments] = next(same, len(distinct))
            if numbers[treatments] == len(distinct):
                distinct.append(column / size)
    return numbers


def with_departure(parent: Plan, treatments: tuple[int, ...]) -> Plan:
    """Those treatments have the effect that the model gives them, plus `departure`."""
    plan = with_constant(parent, "departure", np.isin(parent.trials.treatment, treatments))
    return replace(plan, questions=replace(plan.questions, predicted=(), checks=()))


def two_sided_p(departure: Array) -> float:
    """The adjusted p turns on a few draws in a tail, and chance alone can halve their number. The normal
    approximation is far steadier, so the larger of the two is taken."""
    normal = NormalDist().cdf(-abs(departure.mean()) / departure.std())
    return 2 * max(tail_probability(departure), normal)


def _read(fit: Fitted) -> Row:
    departure = fit.draws["departure"]
    row: Row = {
        "departure": summarise(departure)[0],
        "p": two_sided_p(departure),
        "dic": fit.goodness.dic,
    }
    if fit.plan.tau:
        row["tau"] = float(np.median(fit.draws[fit.plan.tau.symbol]))
    return row


def _finish(
    fit: Fitted, candidates: list[Candidate], tests: int, remarks: list[str], refits: Mapping[object, Refit]
) -> Check:
    trials, rows = fit.plan.trials, []
    for kind, label, treatments in candidates:
        if done := refits.get(("departure", treatments)):
            studies = len(np.unique(trials.study[np.isin(trials.treatment, treatments)]))
            row = {"kind": kind, "term": label, "studies": studies, **done.row}
            row |= {"p_adjusted": min(1.0, tests * row["p"]), "delta_dic": row.pop("dic") - fit.goodness.dic}
            rows.append(row)
    finding, sentences = _against_free_effects(fit)
    sentences += [
        *_departures([row for row in rows if row["converged"]], tests),
        *trusted(refits)[1],
        *remarks,
    ]
    facts = {"additivity": finding, "tests": tests}
    return Check(" ".join(sentences), rows, ("kind", "term"), facts, method=METHOD)


def _against_free_effects(fit: Fitted) -> tuple[str, list[str]]:
    split = fit.further["split"]
    if not split.converged:
        return "void", ["The fit with a free effect for each treatment is not trustworthy."]
    extra = extra_effects(fit.plan, split.plan)
    if not (
        extra or any(fit.plan.variable[symbol].exchangeable for symbol in fit.plan.level.effects.symbols)
    ):
        return "untestable", [
            "The model can fit every effect that the trials estimate, so additivity cannot be tested."
        ]
    lead = "With a free effect for each treatment" + (f", which is {extra:,} more," if extra else ",")
    return compared(fit, split, lead, ", or ".join(fit.plan.description.assumptions))


def _departures(rows: list[Row], tests: int) -> list[str]:
    if not rows:
        return []
    low = sorted((row for row in rows if row["p"] < LEVEL), key=lambda row: row["p"])
    lead = f"Of {counted(len(rows), 'further term')}, tried one at a time,"
    if not low:
        return [
            f"{lead} none has p below {LEVEL}. Each has little power, so look at the width of its interval."
        ]
    names = [row["term"] if row["kind"] == "combination" else f"the interaction {row['term']}" for row in low]
    sentences = [f"{lead} {len(low)} {'have' if low[1:] else 'has'} p below {LEVEL}: {listing(names)}."]
    if firm := [name for name, row in zip(names, low, strict=True) if row["p_adjusted"] < LEVEL]:
        allowing = f", even allowing for {tests} different tests" if tests > 1 else ""
        sentences.append(f"The effects do not add up for {listing(firm)}{allowing}.")
    else:
        sentences.append(
            f"Chance alone would give about {LEVEL * len(rows):.2g}, and none is small enough to rule it out."
        )
    return sentences
