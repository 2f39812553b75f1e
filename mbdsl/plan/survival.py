"""A survival likelihood with one row for each arm.

An arm's log likelihood is a weighted sum, over some times, of the log hazard and of the cumulative hazard.
The times and weights are inputs shaped (rows, times). They come from patients, so they are never saved.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.follow_up import FollowUp
from mbdsl.ir.hazards import ACCELERATED
from mbdsl.plan.formulas import Apply, Equation, Formula, Solved, combined, formula, names_in, substituted
from mbdsl.plan.units import SHIFT

LOG_HAZARD, CUMULATIVE, LOG_LIKELIHOOD = "log_hazard", "cumulative_hazard", "log_likelihood"
NODES, PANEL = 5, 0.7  # The times in a stretch of log time this long are summed by this many.


@dataclass(frozen=True, eq=False)
class Survival:
    """What a survival model has beyond its course, whose equations give LOG_HAZARD and CUMULATIVE."""

    family: str
    centre: float  # T, the median of the patients' times
    proportional: bool  # whether it assumes proportional hazards
    smoothed: tuple[str, ...]  # the symbols of a spline's variables, none of which means much alone
    observed: Array  # (arms of patients, steps): Kaplan-Meier curves, at even steps from 0 to the follow-up
    digitised: Array  # (points, 3): the arm, time and height of each point that was read from a figure
    patients: tuple[FollowUp, ...] = ()  # of each of those arms. They are not saved
    breaks: tuple[
        float, ...
    ] = ()  # the times at which the hazard is not smooth. They serve only the patients


class Terms(NamedTuple):
    """Each is (rows, times)."""

    time: Array
    ended: Array  # the weight of the log hazard
    left: Array  # the weight of minus the cumulative hazard
    within: Array  # how many events were between the time before and this one


def _gauss_rule(x: Array, counts: Array) -> tuple[Array, Array]:
    """NODES points and positive weights that give the same sum as `x` for any polynomial of degree below
    twice NODES (Golub and Welsch 1969, Math Comp 23:221)."""
    if len(x) <= NODES:
        return x, counts
    middle, scale = x.mean(), np.ptp(x)
    z, basis = (x - middle) / scale, np.sqrt(counts / counts.sum())[:, None]
    for _ in range(NODES - 1):
        basis = np.linalg.qr(np.column_stack([basis, z * basis[:, -1]]))[0]
    points, vectors = np.linalg.eigh(basis.T * z @ basis)
    return np.clip(middle + scale * points, x[0], x[-1]), counts.sum() * vectors[0] ** 2


def condensed(times: Array, breaks: Sequence[float]) -> tuple[Array, Array]:
    """Fewer times, with weights, that give the same sum of any function which is smooth between the
    `breaks`. So the cost of a likelihood hardly grows with the number of patients."""
    distinct, counts = np.unique(times[times > 0], return_counts=True)
    if len(distinct) <= 4 * NODES:
        return distinct, 1.0 * counts
    logs = np.log(distinct)
    edges = np.r_[np.arange(logs[-1] - PANEL, logs[0], -PANEL), np.median(logs)]
    starts = np.r_[np.searchsorted(logs, edges, "right"), np.searchsorted(distinct, breaks, "right")]
    points, weights = [], []
    for panel in np.split(np.arange(len(logs)), np.unique(starts)):
        if len(panel):
            x, weight = _gauss_rule(logs[panel], 1.0 * counts[panel])
            points.append(np.exp(x).clip(distinct[panel[0]], distinct[panel[-1]]))
            weights.append(weight)
    return np.concatenate(points), np.concatenate(weights)


def _of_arm(patients: FollowUp, breaks: Sequence[float]) -> Iterator[Array]:
    """Parts of its terms, each (4, times)."""
    exact = patients.event & (patients.after == patients.time)
    for times, signs in (
        (patients.time[exact], (1, 1, 0)),
        (patients.after[~exact], (0, 1, 0)),
        (patients.entry, (0, -1, 0)),
    ):
        points, weights = condensed(times, breaks)
        yield np.vstack([points, np.outer(signs, weights)])
    spans = np.column_stack([patients.after, patients.time])[patients.after < patients.time]
    spans, counts = np.unique(spans, axis=0, return_counts=True)
    yield np.vstack([spans.ravel(), np.zeros((2, spans.size)), np.outer(counts, [0, 1]).ravel()])


def arm_terms(arms: Sequence[FollowUp], breaks: Sequence[float]) -> Terms:
    """Short rows are filled out with weights of 0."""
    parts = [np.hstack(list(_of_arm(patients, breaks))) for patients in arms]
    terms = np.zeros((4, len(arms), max(part.shape[1] for part in parts)))
    for row, part in enumerate(parts):
        terms[0, row], terms[:, row, : part.shape[1]] = part[0].max(), part
    return Terms(*terms)


def patient_terms(patients: FollowUp) -> Terms:
    """With one row for each patient."""
    exact, zero = patients.after == patients.time, np.zeros(len(patients.time))
    terms = Terms(
        np.column_stack([patients.entry, patients.after, patients.time]),
        np.column_stack([zero, patients.event & exact, zero]),
        np.column_stack([zero - 1, zero + 1, zero]),
        np.column_stack([zero, zero, ~exact]),
    )
    needed = [bool(patients.entry.any()), True, not exact.all()]
    return Terms(*(part[:, needed] for part in terms))


def shifted(course: Sequence[Equation], family: str) -> list[Equation]:
    """A hazard's equations for a patient whose level is `shift` above the arm's. Where the level multiplies
    the hazard, the arm's own is still worked out only once."""
    if family in ACCELERATED:
        level = {"level": formula(f"level + {SHIFT}")}
        return [each._replace(formula=substituted(each.formula, level)) for each in course]
    of_arm = {name: f"arm_{name}" for name in (LOG_HAZARD, CUMULATIVE)}
    return [
        *(
            Equation(of_arm.get(name, name), substituted(whole, of_arm), words)
            for name, whole, words in course
        ),
        Equation(LOG_HAZARD, formula(f"arm_{LOG_HAZARD} + {SHIFT}")),
        Equation(CUMULATIVE, formula(f"arm_{CUMULATIVE} * exp(min({SHIFT}, 300.0))")),
    ]


def likelihood(course: Sequence[Equation], terms: Terms) -> tuple[dict[str, Array], tuple[Equation, ...]]:
    """A block's inputs and equations, from the equations of a hazard. Whatever depends on the time alone is
    worked out now, and becomes an input."""
    started = terms.time > 0  # Nothing has accumulated by time 0, where a formula may not be finite.
    solved = Solved(list(course), {"time": np.where(started, terms.time, terms.time.max() or 1.0)})
    known, timed, equations = {"time"}, {"time"}, []
    for equation in course:
        names = set(names_in(equation.formula))
        if names <= known:
            known.add(equation.name)
            timed.add(equation.name)
        elif names & timed:
            timed.add(equation.name)
            spread = {name: Apply("at_each", (name,)) for name in names - timed}
            equations.append(equation._replace(formula=substituted(equation.formula, spread)))
        else:
            equations.append(equation)
    left, summed = terms.left * started, dict[str, Array]()
    whole, columns = formula("total(ended * log_hazard - left * cumulative_hazard)"), slice(None)
    inputs = {"ended": terms.ended, "left": left}
    if terms.within.any():
        gained = "cumulative_hazard - previous(started * cumulative_hazard)"
        whole = formula(f"whole + total(within * log(-expm1(-max({gained}, 1e-100))))", whole=whole)
        inputs |= {"within": terms.within, "started": 1.0 * started}
    elif products := _products(solved.formulas[CUMULATIVE], known, timed):
        # Each function of time is summed over the patients now, and then only the times of events are needed.
        summed = {f"summed_{name}": (left * solved[name]).sum(axis=1, keepdims=True) for _, name in products}
        parts = [formula(f"factor * total(summed_{name})", factor=factor) for factor, name in products]
        whole = formula("total(ended * log_hazard) - gained", gained=combined("+", parts))
        equations = [equation for equation in equations if equation.name != CUMULATIVE]
        columns = slice(np.flatnonzero(terms.ended.any(axis=0)).max(initial=0) + 1)
        inputs = {"ended": terms.ended[:, columns].copy()}
    meaning = "Events add their log hazard, and everyone takes off the hazard accumulated while observed."
    equations.append(Equation(LOG_LIKELIHOOD, formula("share * whole", whole=whole), meaning))
    used = {name for equation in equations for name in names_in(equation.formula)}
    for name in sorted(known & used):
        inputs[name] = np.broadcast_to(solved[name], started.shape)[:, columns].copy()
    return inputs | summed | {"share": np.ones(len(started))}, tuple(equations)


def _products(whole: Formula, known: set[str], timed: set[str]) -> list[tuple[Formula, str]]:
    """The terms of a sum, if each is a factor that is free of time, times a `known` function of it."""
    match whole:
        case Apply("+", (first, second)):
            earlier, later = (_products(part, known, timed) for part in (first, second))
            return earlier + later if earlier and later else []
        case Apply("*", (factor, str() as name)) if name in known and timed.isdisjoint(names_in(factor)):
            return [(factor, name)]
    return []
