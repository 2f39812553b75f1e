"""Each study's own baseline, and the prior on it."""

import numpy as np

from mbdsl.data import Network
from mbdsl.data.arithmetic import Array
from mbdsl.plan.predictors import Baselines, Modifier
from mbdsl.plan.priors import EFFECT_SD, Parent, Prior
from mbdsl.resolve.declarations import Declarations, Element, normal


def resolve_baselines(
    declared: Declarations, network: Network, crude: Array, unit: float, risk: Modifier | None
) -> Baselines | None:
    """A stated prior is on each study's first arm, as in BUGS. The default one is on the average of its arms,
    since a prior on one arm favours the others, and which arm is first depends on their names."""
    if not network.arm_studies:
        return None
    studies, stated = np.arange(network.arm_studies), bool(declared.stated("mu"))
    averaged = np.arange(len(network.studies)) < (0 if stated else network.arm_studies)
    centres = np.where(
        averaged, network.by_study(crude) / np.bincount(network.study), crude[network.baseline]
    )
    defaults = [normal(centre, EFFECT_SD * unit) for centre in centres[studies]]
    text = f"normal(the study's crude value, {EFFECT_SD * unit:.4g})"
    if risk and not stated:
        # With unrelated baselines, chance in a reference arm would pass for a negative slope (van
        # Houwelingen and Senn 1999, Stat Med 18:110). So their true distribution is estimated.
        known = np.isfinite(risk.covariate.values)
        values = risk.covariate.values[known]
        spread = max(unit, float(values.std()))
        overall = [Element(None, normal(values.mean(), EFFECT_SD * spread))]
        mean = declared.declare("mu.mean", "mu_mean", "nonlinear", "study", overall)
        sd = declared.standard_deviation("mu.sd", "mu_sd", spread)
        drawn = Prior("normal", (Parent(mean.symbol), Parent(sd.symbol)))
        defaults = [drawn if known[study] else defaults[study] for study in studies]
        averaged &= ~known
        text = "normal(mu.mean, mu.sd)" + (
            "" if known[studies].all() else f", or without the reference {text}"
        )
    elements = [Element(network.studies[study], defaults[study], typical=centres[study]) for study in studies]
    mu = declared.declare("mu", "mu", "baseline", "study", elements, default_text=text)
    return Baselines(mu.symbol, studies, averaged)
