"""`baseline from STUDY`: the reference's outcome is the one that the model fits in that study."""

from collections.abc import Iterator

from mbdsl.data import Network
from mbdsl.ir import Baseline
from mbdsl.ir.problems import choose, error, listing
from mbdsl.plan import Plan
from mbdsl.plan.population import covariate_values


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
    if plan.level.risk and not network.has_reference[study]:
        cause = (
            f"under 'regress baseline_risk' the baseline needs an arm of {reference}, and study "
            f"{name} has none"
        )
        raise error(cause, stated.origin, another)
    return study


def baseline_remarks(plan: Plan) -> Iterator[str]:
    if (study := plan.baseline_study) is None:
        return
    name, reference = plan.trials.studies[study], plan.trials.treatments[0].label
    if not plan.trials.has_reference[study]:
        yield (
            f"Study {name} has no arm of {reference}, so the baseline is what such an arm would have shown "
            "there, given the network's effects."
        )
    modifiers = [modifier for modifier in plan.level.regressions if not modifier.covariate.latent]
    differing = [
        f"{modifier.covariate.label} is {modifier.covariate.values[study]:.4g}, not {value:.4g}"
        for modifier, value in zip(modifiers, covariate_values(modifiers, {}), strict=True)
        if modifier.covariate.column not in plan.questions.population
        and modifier.covariate.values[study] != value
    ]
    if differing:
        yield (
            f"The baseline is that of study {name}, while the effects are at the covariates' "
            "centres. In that "
            f"study {listing(differing)}. For its own population, give its values in 'predict with'."
        )
