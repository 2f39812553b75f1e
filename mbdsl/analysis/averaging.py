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
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.formulas import Formula, Solved
from mbdsl.plan.population import covariate_values, values_at, with_values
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


def _spread(
    plan: Plan, draws: Draws, treatments: Sequence[Treatment], patients: tuple[Array, Array]
) -> Spread:
    slopes = prediction.patient_slopes(plan, draws, treatments)
    # Treatments with the same slopes, as in one class, share the work.
    _, firsts, same = np.unique(slopes[0], axis=0, return_index=True, return_inverse=True)
    shifts, weights = zip(*(_banded(*patients, slopes[:, first]) for first in firsts), strict=True)
    return Spread(np.stack(shifts, axis=-1)[..., same], np.stack(weights, axis=-1)[:, None, same])


def spread(plan: Plan, draws: Draws, treatments: Sequence[Treatment], at: At) -> Spread:
    assert plan.adjustment
    population = with_values(plan.adjustment, plan.adjustment.by_name[str(at[POPULATION])], at)
    return _spread(plan, draws, treatments, plan.adjustment.patients(population))


def outcomes(plan: Plan, draws: Draws, eta: Array, among: Spread, at: At) -> Array:
    """(draws, treatments, cut-offs), from the predictors at the population's means."""
    nodes = (node for node in zip(*among, strict=True) if node[1].any())
    return np.asarray(
        sum(weight[..., None] * prediction.outcomes(plan, draws, eta + shift, at) for shift, weight in nodes)
    )


def _pooled_patients(plan: Plan, synthesis: Plan, draws: Draws, at: At) -> tuple[Array, tuple[Array, Array]]:
    """The mean covariates that a pooled baseline is for, and the patients around them.

    That baseline is a weighted average of the studies' own, or a regression through them, so the same is
    done to their means. With heterogeneity its weights are nearly equal, whatever the studies' sizes.
    """
    assert plan.adjustment and synthesis.tau
    evidence, names = Evidence(synthesis), synthesis.trials.studies
    information = evidence.derivatives(evidence.crude)[1].clip(1e-300)
    weights = 1 / (1 / information + draws[synthesis.tau.symbol] ** 2)
    shares = (weights / weights.sum(axis=1, keepdims=True)).mean(axis=0)
    means = np.array([plan.adjustment.by_name[name].means for name in names])
    overall, roots = shares @ means, np.sqrt(shares)[:, None]
    if modifiers := synthesis.level.modifiers:
        x = np.column_stack([each.covariate.values for each in modifiers])
        slopes = np.linalg.lstsq(roots * (x - shares @ x), roots * (means - overall))[0]
        overall = overall + (covariate_values(modifiers, values_at(plan, at)) - shares @ x) @ slopes
    return overall, plan.adjustment.within_studies(dict(zip(names, shares.tolist(), strict=True)))


def at_means(plan: Plan, draws: Draws, overall: Array, at: At, pooled: tuple[Plan, Draws] | None) -> Array:
    """(draws, 1): the reference's predictor at the means of `at`, from a stated or a pooled baseline.

    A stated one is the average outcome of the population that is asked about, and a pooled one is that of a
    typical trial among those pooled. `overall` is that average on the link scale.
    """
    adjustment, stated = plan.adjustment, plan.questions.baseline
    assert adjustment and stated
    population, eta = adjustment.by_name[str(at[POPULATION])], overall
    means, patients = _pooled_patients(plan, *pooled, at) if pooled else (population.means, None)
    if not stated.on_link_scale:
        among = _spread(plan, draws, plan.trials.treatments[:1], patients or adjustment.patients(population))
        row = stated.row * stated.pooled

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
    return np.asarray(eta + prediction.prognosis(plan, draws, means, at))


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
