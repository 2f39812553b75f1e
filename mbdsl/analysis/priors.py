"""The priors that a fit used, as a short table."""

from typing import NamedTuple

from mbdsl.compiler.lower import Lowered
from mbdsl.compiler.parameters import EFFECT_SD


class UsedPrior(NamedTuple):
    parameter: str
    prior: str
    default: bool


def used_priors(lowered: Lowered) -> list[UsedPrior]:
    rows = []
    covariates = {
        parameter: f"[{modifier.covariate.label}]"
        for modifier in lowered.modifiers
        for parameter in (modifier.parameter, *(modifier.parameter.pool or ()))
        if modifier.covariate
    }
    for parameter in lowered.unknowns:
        name = parameter.name + "^2" * parameter.on_variance + covariates.get(parameter, "")
        if parameter.pool:
            mean, sd = (p.name for p in parameter.pool)
            rows.append(UsedPrior(name, f"{'log' * parameter.positive}normal({mean}, {sd})", False))
        elif parameter.name == "mu" and not parameter.stated[0]:
            rows.append(
                UsedPrior(name, f"normal(the study's crude value, {EFFECT_SD * lowered.scale:.4g})", True)
            )
        else:
            each = [
                (str(prior), stated is None)
                for prior, stated in zip(parameter.priors, parameter.stated, strict=True)
            ]
            if len(set(each)) == 1:
                rows.append(UsedPrior(name, *each[0]))
            else:
                rows += [UsedPrior(key, *used) for key, used in zip(parameter.keys, each, strict=True)]
    return rows
