"""The covariates of patients, and their prognostic slopes (multilevel network meta-regression)."""

from dataclasses import replace

import numpy as np

from mbdsl.data import Network
from mbdsl.data.arithmetic import Array
from mbdsl.data.margins import BERNOULLI, Margin
from mbdsl.ir.problems import error
from mbdsl.plan.adjustment import PROGNOSTIC, Adjustment, Group
from mbdsl.plan.copula import latent_correlation
from mbdsl.resolve.declarations import Declarations, Element, normal
from mbdsl.resolve.populations import resolve_populations
from mbdsl.resolve.regression import check_collinear, observed_covariates, slope_sd

FIRST_POINTS = 128  # They grow after a fit, if the averages were not accurate enough.


def slope_unit(declared: Declarations, network: Network, unit: float) -> float:
    """For outcomes in their own units, priors follow the largest difference between two arms. A covariate can
    matter far more than any treatment, so here the spread of the patients counts too."""
    mix = network.case_mix
    if not (mix and mix.columns and declared.model.link_name == "identity"):
        return unit
    return max(unit, *(float(outcomes["mean"].std()) for outcomes in mix.outcomes if outcomes))


def resolve_adjustment(
    declared: Declarations, network: Network, unit: float, compared: Array
) -> Adjustment | None:
    """`compared` marks the studies whose outcomes differ between patients."""
    model, mix = declared.model, network.case_mix
    if not (mix and mix.columns):
        return None
    every = np.ones(len(network.studies), bool)
    stated = [
        (regression, covariate)
        for regression in model.covariates
        if regression.column in mix.covariates
        for covariate in observed_covariates(regression, network, every)
    ]
    covariates = tuple(covariate for _, covariate in stated)
    if not compared[list(mix.by_study)].any():
        cause = "the trials with patient rows have no events, or nothing but events, so they show no slope"
        raise error(cause, stated[0][0].origin, "check the outcome's column, or remove the covariates")
    places = [mix.columns.index((covariate.column, covariate.level)) for covariate in covariates]
    rows = {study: own[:, places] for study, own in mix.by_study.items()}
    check_collinear(stated, np.vstack([own - own.mean(axis=0) for own in rows.values()]))
    elements = [
        Element(covariate.label, normal(0, slope_sd(covariate, unit)), (covariate.column,))
        for covariate in covariates
    ]
    declared.declare(PROGNOSTIC, PROGNOSTIC, "nonlinear", "covariate", elements)

    families = [BERNOULLI if np.isin(mix.pooled[:, place], (0, 1)).all() else "normal" for place in places]
    samples = {
        study: Group(len(own), tuple(map(Margin, families, own.mean(axis=0), own.std(axis=0))))
        for study, own in rows.items()
    }
    adjustment = Adjustment(
        covariates,
        latent_correlation(rows.values()),
        tuple(tuple(own[place] for place in places) if own else () for own in mix.margins),
        FIRST_POINTS * 2 ** (len(covariates) // 32),
        tuple(map(samples.get, range(len(network.studies)))),
        (),
        rows,
    )
    return replace(adjustment, populations=resolve_populations(model, network, adjustment))
