"""`baseline from STUDY`: the reference's outcome is the one that the model fits in that study."""

import math
from collections.abc import Iterator

from mbdsl.data import Network
from mbdsl.ir import Baseline, Model
from mbdsl.ir.problems import choose, error, listing
from mbdsl.plan import Plan
from mbdsl.plan.comparable import studies_out_of_reach
from mbdsl.plan.population import covariate_values, values_at


def baseline_study(stated: Baseline, network: Network, plan: Plan) -> int | None:
    """Its place among the studies."""
    if (name := stated.study) is None:
        return None
    another = "name another study, or state the baseline, as in 'baseline 0.12'"
    if name in network.studies_left_out:
        raise error(f"'where' leaves study {name} out of model '{plan.name}'", stated.origin, another)
    choose(name, network.studies, "study", stated.origin)
    study, reference = network.studies.index(name), network.treatments[0].label
    if plan.gives_contrasts[study]:
        cause = f"study {name} gives only contrasts, which say nothing of the outcome under {reference}"
        raise error(cause, stated.origin, another)
    if study in plan.omitted:
        cause = f"study {name} has no events, or nothing but events, so the fit leaves it out"
        raise error(cause, stated.origin, another)
    if plan.level.effects.components and study in studies_out_of_reach(plan):
        cause = (
            f"the trials cannot compare the treatments of study {name} with {reference}, so it says nothing "
            f"of the outcome under {reference}"
        )
        raise error(cause, stated.origin, another)
    if plan.level.risk and not network.has_reference[study]:
        cause = (
            f"under 'regress baseline_risk' the baseline needs an arm of {reference}, and study "
            f"{name} has none"
        )
        raise error(cause, stated.origin, another)
    return study


def study_population(model: Model, plan: Plan, study: int) -> dict[str, float | str]:
    """The study's value of each covariate that `predict with` leaves open. Its baseline with the effects at
    the centres would be the outcome of no population."""
    assert model.baseline
    stated = dict(model.predict_with)
    observed = [m.covariate for m in plan.level.regressions if not m.covariate.latent]
    values: dict[str, float | str] = {}
    for column in dict.fromkeys(each.column for each in observed if each.column not in stated):
        by_level = {each.level: float(each.values[study]) for each in observed if each.column == column}
        if None in by_level:
            values[column] = by_level[None]
            continue
        if not set(by_level.values()) <= {0, 1}:
            cause = f"the arms of study {model.baseline.study} differ in {column}"
            hint = f"say which value the answers are for, with 'predict with {column} = ...'"
            raise error(cause, model.baseline.origin, hint)
        # One level has no indicator, and is the study's if no other is.
        levels = next(each.levels for each in observed if each.column == column)
        values[column] = max(levels, key=lambda level: by_level.get(level, 0.5))
    return values


def baseline_remarks(plan: Plan) -> Iterator[str]:
    if (study := plan.baseline_study) is None:
        return
    name, reference = plan.trials.studies[study], plan.trials.treatments[0].label
    if not plan.trials.has_reference[study]:
        yield (
            f"Study {name} has no arm of {reference}, so the baseline is what such an arm would have shown "
            "there, given the network's effects."
        )
    modifiers = [m for m in plan.level.regressions if not (m.covariate.latent or m.covariate.of_patients)]
    differing = [
        f"{modifier.covariate.label} is {modifier.covariate.values[study]:.4g}, not {value:.4g}"
        for modifier, value in zip(
            modifiers, covariate_values(modifiers, values_at(plan, plan.questions.population)), strict=True
        )
        if not math.isclose(modifier.covariate.values[study], value)
    ]
    if differing:
        yield (
            f"The effects are at the values of 'predict with', but the baseline stays that of study {name}, "
            f"where {listing(differing)}."
        )
