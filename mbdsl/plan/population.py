"""The values of the covariates that an answer is for."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real

from mbdsl.ir.covariates import ALL_TRIALS, POPULATION
from mbdsl.ir.problems import Origin, choose, error
from mbdsl.plan.adjustment import Adjustment, Population
from mbdsl.plan.plan import Plan
from mbdsl.plan.predictors import Covariate, Modifier
from mbdsl.plan.questions import At


def covariate_values(modifiers: Sequence[Modifier], at: At, origin: Origin | None = None) -> list[float]:
    return values_of([modifier.covariate for modifier in modifiers], at, origin)


def values_of(covariates: Sequence[Covariate], at: At, origin: Origin | None = None) -> list[float]:
    """One that `at` does not name stays at its centre. Under its label, an indicator may have a share."""
    values = []
    for covariate in covariates:
        column = covariate.column
        if column not in at:
            values.append(float(at.get(covariate.label, covariate.centre)))
            continue
        value, place = at[column], (origin or Origin()).of(("predict_with", column))
        if covariate.level is not None:
            choose(str(value), covariate.levels, f"value of {column}", place)
            values.append(float(value == covariate.level))
        elif isinstance(value, Real) and abs(float(value)) <= 1e30:
            values.append(float(value))
        else:
            raise error(f"{column} takes a number, not '{value}'", place)
    return values


def values_at(plan: Plan, at: At) -> At:
    """With the means of any population that it names, where it gives no other value."""
    if not (plan.adjustment and POPULATION in at):
        return at
    population, covariates = plan.adjustment.by_name[str(at[POPULATION])], plan.adjustment.covariates
    means = {each.label: mean for each, mean in zip(covariates, population.means.tolist(), strict=True)}
    return {**means, **population.at, **at}


def population_words(plan: Plan, at: At) -> str:
    """As in "the patients of study A"."""
    assert plan.adjustment
    population = plan.adjustment.by_name[str(at[POPULATION])]
    if population.study is not None:
        return f"the patients of study {population.name}"
    return (
        f"the patients of {ALL_TRIALS}" if population.name == ALL_TRIALS else f"population {population.name}"
    )


def instead_of(plan: Plan, usual: At, at: At) -> At:
    """Both together. A population that `at` names brings its own values, which beat the usual ones."""
    own = values_at(plan, {POPULATION: at[POPULATION]}) if POPULATION in at else {}
    columns = {each.covariate.column for each in plan.regressions if each.covariate.label in own}
    return {name: value for name, value in usual.items() if name not in own and name not in columns} | dict(
        at
    )


def with_values(
    adjustment: Adjustment, population: Population, at: At, origin: Origin | None = None
) -> Population:
    """As if every patient had the values that `at` gives."""
    places = [place for place, each in enumerate(adjustment.covariates) if each.column in at]
    means, sds = population.means.copy(), population.sds.copy()
    means[places], sds[places] = values_of([adjustment.covariates[i] for i in places], at, origin), 0
    return replace(population, means=means, sds=sds, fixed=tuple(sorted({*population.fixed, *places})))


def is_far(plan: Plan, at: At, absolute: bool) -> bool:
    """Whether an answer rests on slopes that are carried beyond the patient rows. Only an `absolute` outcome
    or a survival curve depends on the prognostic ones."""
    adjustment, is_modified = plan.adjustment, any(each.covariate.of_patients for each in plan.regressions)
    if not (adjustment and (absolute or plan.survival or is_modified)):
        return False
    given = [each for each in adjustment.covariates if each.column in at]
    for covariate, value in zip(given, values_of(given, at), strict=True):
        if not covariate.limits[0] <= value <= covariate.limits[1]:
            return True
    return adjustment.by_name[str(at.get(POPULATION, ALL_TRIALS))].is_far and len(given) < len(
        adjustment.covariates
    )


def extrapolations(modifiers: Sequence[Modifier], at: At, origin: Origin | None = None) -> list[str]:
    """A note for each covariate that is taken beyond what the studies had."""
    notes = []
    for modifier, value in zip(modifiers, covariate_values(modifiers, at, origin), strict=True):
        covariate = modifier.covariate
        low, high = covariate.limits
        margin = 1e-9 * (high - low)
        if covariate.level is None and not low - margin <= value <= high + margin:
            notes.append(
                f"{covariate.label} = {value:g} is an extrapolation: the "
                f"{'patients' if covariate.of_patients else 'studies'} span {low:.4g} to {high:.4g}."
            )
    return notes
