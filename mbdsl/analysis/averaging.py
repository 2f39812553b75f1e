"""Outcomes averaged over the patients of a population.

Under one treatment, covariates matter only through the shift that they give to the predictor. So the patients
are sorted into bands of that shift, and in each draw two points stand for a band, with its mean and variance.
The work then does not grow with the number of patients.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Treatment
from mbdsl.ir.covariates import POPULATION
from mbdsl.plan import Plan, prediction
from mbdsl.plan.adjustment import Population
from mbdsl.plan.formulas import Formula, Solved
from mbdsl.plan.population import with_values
from mbdsl.plan.questions import At
from mbdsl.plan.survival import CUMULATIVE, LOG_HAZARD, shifted
from mbdsl.plan.units import SHIFT
from mbdsl.plan.variables import Draws

EDGES = np.array([-4, -2.8, -1.9, -1.2, -0.6, 0, 0.6, 1.2, 1.9, 2.8, 4])  # of the bands, in SDs of the shift
NODES = 2 * (len(EDGES) + 1)
NODE_SYMBOLS = [f"{part} {node}" for part in ("shift", "weight") for node in range(NODES)]
MOST_STEPS, SETTLED = 40, 1e-6


class Spread(NamedTuple):
    shifts: Array  # (nodes, draws, treatments), from the predictor at the population's means
    weights: Array  # (nodes, 1, treatments)


def _banded(points: Array, weights: Array, slopes: Array) -> tuple[Array, Array]:
    """(nodes, draws) and (nodes,), for one treatment's slopes."""
    typical = points @ slopes.mean(axis=0)
    band = np.searchsorted(EDGES * np.sqrt(weights @ typical**2), typical)
    shifts, shares = np.zeros((len(EDGES) + 1, 2, len(slopes))), np.bincount(band, weights, len(EDGES) + 1)
    for i in np.flatnonzero(shares).tolist():
        own, relative = points[band == i], weights[band == i] / shares[i]
        mean = relative @ own
        covariance = (own - mean).T * relative @ (own - mean)
        sd = np.sqrt(((slopes @ covariance) * slopes).sum(axis=1).clip(0))
        shifts[i] = slopes @ mean + np.outer([-1, 1], sd)
    return shifts.reshape(NODES, -1), shares.repeat(2) / 2


def _spread(plan: Plan, draws: Draws, treatments: Sequence[Treatment], population: Population) -> Spread:
    assert plan.adjustment
    patients, slopes = (
        plan.adjustment.patients(population),
        prediction.patient_slopes(plan, draws, treatments),
    )
    # Treatments with the same slopes, as in one class, share the work.
    _, firsts, same = np.unique(slopes[0], axis=0, return_index=True, return_inverse=True)
    shifts, weights = zip(*(_banded(*patients, slopes[:, first]) for first in firsts), strict=True)
    return Spread(np.stack(shifts, axis=-1)[..., same], np.stack(weights, axis=-1)[:, None, same])


def spread(plan: Plan, draws: Draws, treatments: Sequence[Treatment], at: At) -> Spread:
    assert plan.adjustment
    population = plan.adjustment.by_name[str(at[POPULATION])]
    return _spread(plan, draws, treatments, with_values(plan.adjustment, population, at))


def outcomes(plan: Plan, draws: Draws, eta: Array, among: Spread, at: At) -> Array:
    """(draws, treatments, cut-offs), from the predictors at the population's means."""
    nodes = (node for node in zip(*among, strict=True) if node[1].any())
    return np.asarray(
        sum(weight[..., None] * prediction.outcomes(plan, draws, eta + shift, at) for shift, weight in nodes)
    )


def at_means(plan: Plan, draws: Draws, overall: Array, at: At) -> Array:
    """(draws, 1): the reference's predictor at the means of `at`, from a stated or a pooled baseline.

    A stated one is the average outcome of the population that is asked about, and a pooled one is that of the
    trials which were pooled. `overall` is that average on the link scale.
    """
    adjustment, stated = plan.adjustment, plan.questions.baseline
    assert adjustment and stated
    source, eta = adjustment.pooled or adjustment.by_name[str(at[POPULATION])], overall
    if not stated.on_link_scale:
        among, row = _spread(plan, draws, plan.trials.treatments[:1], source), stated.row * stated.pooled

        def gap(eta: Array) -> Array:
            return np.asarray(
                prediction.linked(plan, draws, outcomes(plan, draws, eta, among, at), at)[..., row] - overall
            )

        # The secant method. An average rises with the predictor, but no faster than it does.
        missed, slope = gap(eta), np.ones_like(eta)
        for _ in range(MOST_STEPS):
            if np.abs(missed).max() < SETTLED * plan.level.unit:
                break
            step = -missed / slope
            eta, before, missed = eta + step, missed, gap(eta + step)
            slope = np.divide(missed - before, step, out=slope, where=step != 0).clip(0.05, 1)
    return np.asarray(eta + prediction.prognosis(plan, draws, source.means, at))


@np.errstate(all="ignore")
def in_population(plan: Plan, values: Draws, among: Spread, quantity: Formula) -> Array:
    """A survival model's survival, cumulative hazard or log hazard. `values` holds the time, and the
    predictors at the population's means. Those at most risk leave first, so the hazard is the average of
    those who are left."""
    assert plan.course and plan.survival
    solved = Solved(shifted(plan.course.equations, plan.survival.family), {**values, SHIFT: among.shifts})
    cumulative = np.fmin(solved[CUMULATIVE], 1e300)
    least = np.where(among.weights > 0, cumulative, np.inf).min(axis=0)
    left = among.weights * np.exp(np.clip(least - cumulative, -700, 0))
    if quantity == LOG_HAZARD:
        hazards = np.exp(np.minimum(solved[LOG_HAZARD], 600))
        return np.asarray(np.log(np.maximum((left * hazards).sum(axis=0) / left.sum(axis=0), 1e-300)))
    total = np.maximum(least - np.log(left.sum(axis=0)), 0)
    return np.asarray(total if quantity == CUMULATIVE else np.exp(-total))
