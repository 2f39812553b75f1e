"""The plan of `baseline pooled`: a random-effects synthesis of the reference arms (NICE DSU TSD 5)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mbdsl.data.trials import Trials
from mbdsl.ir.problems import counted, error
from mbdsl.plan import Plan
from mbdsl.plan.effects import Effects, Term
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.population import covariate_values
from mbdsl.plan.prediction import on_link_scale
from mbdsl.plan.predictors import LEVEL, Heterogeneity, Modifier, Predictor
from mbdsl.plan.priors import EFFECT_SD, quantile
from mbdsl.plan.questions import At, Description, Questions, ReferenceOutcome
from mbdsl.plan.variables import Source
from mbdsl.resolve.declarations import Declarations, Element, normal
from mbdsl.resolve.regression import slope_sd


def pool_baseline(
    declared: Declarations, parent: Plan, in_own_units: bool, modifiers: Sequence[Modifier]
) -> Plan:
    """It is regressed on the covariates of `modifiers`, and its mean is that of the model's population."""
    assert declared.model.baseline
    reference, block = parent.trials.treatments[0], parent.blocks[0]
    rows = np.flatnonzero(parent.trials.treatment[block.arm] == 0)
    if block.versus is not None or not len(rows):
        cause = f"no study gives the outcome of {reference.label} itself, so there is none to pool"
        raise error(cause, declared.model.baseline.origin, "state the baseline, as in 'baseline 0.12'")
    # Two reference arms of one study share its value, so here they are one arm.
    studies, arm = np.unique(parent.trials.study[block.arm[rows]], return_inverse=True)
    zeros = np.zeros(len(studies), int)
    names = tuple(parent.trials.studies[study] for study in studies)
    trials = Trials(names, (reference,), np.arange(len(studies)), zeros, (reference.label,) * len(studies))
    plan = replace(parent, trials=trials, blocks=(block.rows(rows, arm),), omitted=frozenset())

    crude = Evidence(plan).crude
    # Studies can differ in their level by far more than their arms do.
    unit = max(parent.level.unit, float(crude.std())) if in_own_units else parent.level.unit
    overall = [Element(None, normal(crude.mean(), EFFECT_SD * unit))]
    mean = declared.declare("baseline.mean", "baseline_mean", "linear", "study", overall)
    sd = declared.standard_deviation("baseline.sd", "baseline_sd", unit)
    slopes: list[Modifier] = []
    notes = []
    for modifier, value in zip(
        modifiers, covariate_values(modifiers, parent.questions.population), strict=True
    ):
        covariate, symbol = modifier.covariate, f"baseline_beta_{len(slopes) + 1}"
        if covariate.latent or (covariate.values[studies] == value).all():
            continue
        if np.ptp(covariate.values[studies]) == 0:
            same = f"every reference arm has {covariate.label} = {covariate.values[studies[0]]:g}"
            if covariate.column in parent.questions.population:
                cause = f"{same}, so there is no baseline to pool at {value:g}"
                raise error(
                    cause, declared.model.baseline.origin, "state the baseline, as in 'baseline 0.12'"
                )
            notes.append(
                f"Since {same}, the pooled baseline is for that, while the effects are at {value:.4g}."
            )
        else:
            default = [Element(covariate.label, normal(0, slope_sd(covariate, unit)))]
            declared.declare(
                "baseline.beta", symbol, "linear", "covariate", default, heading=f"[{covariate.label}]"
            )
            centred = replace(covariate, values=covariate.values[studies], centre=value)
            slopes.append(Modifier(centred, Source(symbol, 1, (0.0,), {}), zeros))
    effects = Effects(zeros, 1, {"mean": Source(mean.symbol, 1, (), {})}, (Term.free("mean", [0], [0]),), {})
    if left_out := int(parent.trials.has_reference.sum()) - len(studies):
        notes.append(
            f"The pooled baseline leaves out {counted(left_out, 'study', 'studies')} with only contrasts."
        )
    used = tuple(prior for priors in declared.used.values() for prior in priors)
    return replace(
        plan,
        nodes="population",
        variables=(*declared.variables.values(), *(parent.variable[symbol] for symbol in block.symbols)),
        predictors=(
            Predictor(LEVEL, unit, None, effects, tuple(slopes), Heterogeneity(sd.symbol, "absolute")),
        ),
        derived=tuple(quantity for quantity in parent.derived if quantity.name != "d"),
        questions=Questions(),
        description=Description(
            "the reference arms, pooled", priors=used, notes=tuple(notes), cautions=declared.cautions
        ),
    )


def typical_baseline(plan: Plan, stated: ReferenceOutcome, population: At) -> float:
    """On the link scale, and before any fit: the stated median, or least squares on the crude values."""
    assert plan.level.risk
    value = quantile(stated.prior, 0.5) if stated.prior else stated.value
    if value is not None and stated.on_link_scale:
        return value
    if value is not None:
        return float(on_link_scale(plan, plan.typical, np.array([value]), population).item())
    risk = plan.level.risk.covariate
    if stated.study is not None:
        return float(risk.values[stated.study])
    known = np.isfinite(risk.values)
    known[Evidence(plan).empty_studies] = False
    if not known.any():
        return risk.centre
    crude = risk.values[known]
    observed = [modifier for modifier in plan.level.regressions if not modifier.covariate.latent]
    if not observed:
        return float(crude.mean())
    columns = np.transpose([modifier.covariate.values[known] for modifier in observed])
    means = columns.mean(axis=0)
    slopes = np.linalg.lstsq(columns - means, crude)[0]
    return float(crude.mean() + slopes @ (covariate_values(observed, population) - means))
