"""Effect modifiers: a study's covariate times a slope that is 0 for the reference (NICE DSU TSD 3)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mbdsl.data import Network
from mbdsl.data.arithmetic import Array
from mbdsl.ir.components import inactive_parts
from mbdsl.ir.covariates import MAX_COVARIATES
from mbdsl.ir.model import Model, Sharing
from mbdsl.ir.problems import Problems, choose, error, listing
from mbdsl.ir.statements import Regression
from mbdsl.plan.predictors import Covariate, Modifier
from mbdsl.plan.priors import EFFECT_SD
from mbdsl.plan.variables import Role, Source
from mbdsl.resolve.declarations import Declarations, Element, normal
from mbdsl.resolve.sharing import Members, agent_class, group

SLOPES = {
    "shared": Sharing("common"),
    "class": Sharing("common", by_class=True),
    "agent": Sharing("independent"),
    "exchangeable": Sharing("exchangeable"),
}


def resolve_modifiers(
    declared: Declarations, network: Network, crude: Array, unit: float, compared: Array
) -> tuple[Modifier, ...]:
    """Centres and ranges come from the studies that have `compared` their arms."""
    model, problems = declared.model, Problems()
    covariates: list[tuple[Regression, Covariate]] = []
    for regression in model.regress:
        with problems.gather():
            if regression.latent:
                covariates.append(
                    (
                        regression,
                        _with_limits(regression, _risk(regression, network, crude, compared), compared),
                    )
                )
            elif regression.column in network.covariates:
                covariates += [
                    (regression, each) for each in observed_covariates(regression, network, compared)
                ]
    if len(covariates) > MAX_COVARIATES:
        cause = (
            f"the model has {len(covariates)} covariates and indicators, and the limit is {MAX_COVARIATES}"
        )
        raise error(cause, model.regress[-1].origin, "use fewer")
    problems.check()
    if of_studies := [pair for pair in covariates if not (pair[0].latent or pair[1].of_patients)]:
        check_collinear(of_studies, np.column_stack([each.values[compared] for _, each in of_studies]))
    return tuple(
        _modifier(declared, network, regression, covariate, f"beta_{number}", unit)
        for number, (regression, covariate) in enumerate(covariates, 1)
    )


def observed_covariates(regression: Regression, network: Network, compared: Array) -> Iterator[Covariate]:
    """One, or an indicator for each value of a text column but one."""
    mix = network.case_mix
    for covariate in _observed(regression, network, compared):
        if not (mix and covariate.column in mix.covariates):
            yield _with_limits(regression, covariate, compared)
            continue
        place = mix.columns.index((covariate.column, covariate.level))
        seen = np.zeros(len(network.studies), bool)
        seen[list(mix.by_study)] = [np.ptp(rows[:, place]) > 0 for rows in mix.by_study.values()]
        if regression.centre is None:  # Then d is the effect in all the trials' patients.
            covariate = replace(
                covariate, centre=float(np.average(covariate.values[mix.study], 0, mix.sizes))
            )
        yield replace(covariate, limits=_rounded_range(mix.pooled[:, place]), seen=seen)


def _rounded_range(values: Array) -> tuple[float, float]:
    """The least and the greatest would be two patients' own values."""
    if np.isin(values, (0, 1)).all():
        return 0.0, 1.0
    mean, sd = values.mean(), values.std()
    step = 10 ** np.floor(np.log10(sd))
    low, high = max(values.min(), mean - 3 * sd), min(values.max(), mean + 3 * sd)
    return float(np.floor(low / step) * step), float(np.ceil(high / step) * step)


def _with_limits(regression: Regression, covariate: Covariate, compared: Array) -> Covariate:
    low, high = float(np.nanmin(covariate.values[compared])), float(np.nanmax(covariate.values[compared]))
    if high - low <= 1e-12 * max(-low, high):
        which = "every study" if compared.all() else "every study that has both events and non-events"
        cause = f"{covariate.label} is {low:g} in {which}, so nothing can be learnt of its effect"
        raise error(cause, regression.origin, "remove this line, or loosen 'where'")
    return replace(covariate, limits=(low, high))


def _observed(regression: Regression, network: Network, compared: Array) -> Iterator[Covariate]:
    column, centre, origin = regression.column, regression.centre, regression.origin
    by_level = network.covariates[column]
    if None in by_level:
        if isinstance(centre, str):
            raise error(
                f"{column} holds numbers, so it cannot be centred at '{centre}'", origin, "give a number"
            )
        middle = by_level[None][compared].mean() if centre is None else centre
        yield Covariate(column, None, (), by_level[None], float(middle))
        return
    levels = tuple(level or "" for level in by_level)
    if len(levels) == 1:
        cause = f"{column} is '{levels[0]}' in every study, so nothing can be learnt of its effect"
        raise error(cause, origin, "remove this line, or loosen 'where'")
    if isinstance(centre, str):
        choose(centre, levels, f"value of {column}", origin)
    elif centre:
        hint = f'centre it at one of its values, as in centred at "{levels[0]}"'
        raise error(f"{column} is text, so it cannot be centred at {centre:g}", origin, hint)
    for level in (level for level in levels if level != (centre or levels[0])):
        middle = by_level[level][compared].mean() if centre is None else 0
        yield Covariate(column, level, levels, by_level[level], float(middle))


def _risk(regression: Regression, network: Network, crude: Array, compared: Array) -> Covariate:
    centre = regression.centre
    if network.case_mix and network.case_mix.columns:
        cause = "with covariates of patients, a study has no one baseline risk"
        raise error(cause, regression.origin, "regress on the covariates that make up the risk")
    known = network.has_reference & (np.arange(len(network.studies)) < network.arm_studies)
    if isinstance(centre, str):
        raise error("baseline risk is centred at a number", regression.origin, "give it on the link scale")
    if (known & compared).sum() < 2:
        cause = (
            f"baseline risk needs two or more studies that give the outcome of {network.treatments[0].label}"
        )
        raise error(
            cause,
            regression.origin,
            "give arms, not contrasts, of trials that have events, or choose another reference",
        )
    values = np.where(known, crude[network.baseline], np.nan)
    middle = np.nanmean(values[compared]) if centre is None else centre
    return Covariate(regression.column, None, (), values, float(middle), latent=True)


def check_collinear(covariates: Sequence[tuple[Regression, Covariate]], values: Array) -> None:
    """`values` has a column for each."""
    kept: list[Covariate] = []
    columns: list[Array] = []
    for (regression, covariate), column in zip(covariates, (values - values.mean(axis=0)).T, strict=True):
        if not column.any():
            cause = (
                f"the patients of a study never differ in {covariate.label}, so its slope cannot be learnt"
            )
            raise error(cause, regression.origin, "group its values, or remove this line")
        column = column / np.linalg.norm(column)
        if kept:
            weights = np.linalg.lstsq(np.transpose(columns), column)[0]
            # The margin is for a copy in another unit that was rounded.
            if np.linalg.norm(weights @ columns - column) < 1e-3:
                others = listing(c.label for c, w in zip(kept, weights, strict=True) if abs(w) > 1e-2)
                cause = f"{covariate.label} is collinear with {others}, so their effects cannot be told apart"
                raise error(cause, regression.origin, "regress on only one of them")
        kept.append(covariate)
        columns.append(column)


def slope_sd(covariate: Covariate, unit: float) -> float:
    """Of a slope's default prior: over the covariate's range, it may change an effect as much as `d` may
    be."""
    low, high = covariate.limits
    return EFFECT_SD * unit / (high - low)


def _role(covariate: Covariate) -> Role:
    """A slope among patients enters their likelihood itself, and not only the predictors of their arms."""
    return "nonlinear" if covariate.of_patients else "linear"


def _modifier(
    declared: Declarations,
    network: Network,
    regression: Regression,
    covariate: Covariate,
    symbol: str,
    unit: float,
) -> Modifier:
    resolved = _by_part if declared.model.components else _by_agent
    modifier = resolved(declared, network, regression, covariate, symbol, unit)
    if regression.latent:
        _check_risk(declared.model, network, regression, modifier)
    return modifier


def _by_part(
    declared: Declarations,
    network: Network,
    regression: Regression,
    covariate: Covariate,
    symbol: str,
    unit: float,
) -> Modifier:
    """Slopes belong to the components, and add up as their effects do. If a combination took a shared slope
    only once, effects would add up only at the centre, so the centre and the reference would alter the
    fit."""
    model, inactive = declared.model, inactive_parts(declared.model)
    agents = dict.fromkeys(part.agent for part in network.parts if part.agent not in inactive)
    elements = [Element(agent, normal(0, slope_sd(covariate, unit))) for agent in agents]
    members = Members(
        "beta", symbol, _role(covariate), "agent", elements, partial(agent_class, model, network)
    )
    columns = list(dict.fromkeys([covariate.label, regression.column]))
    variable, index = group(declared, members, SLOPES[regression.slopes], columns)
    slope = Source(symbol, variable.size, (0.0,), index)
    modifier = Modifier(covariate, slope, np.zeros(0, int), summed=True)
    by_treatment = modifier.slopes_of(list(network.treatments), network)
    if regression.latent and np.any(by_treatment[0] != slope.size):
        cause = f"baseline risk is the outcome under {network.treatments[0].label}, so that can have no slope"
        raise error(
            cause, regression.origin, "choose a control as the reference, and name it with 'inactive'"
        )
    return replace(modifier, index=by_treatment[network.treatment])


def _by_agent(
    declared: Declarations,
    network: Network,
    regression: Regression,
    covariate: Covariate,
    symbol: str,
    unit: float,
) -> Modifier:
    model, (reference, *others) = declared.model, network.treatments
    agents = dict.fromkeys(treatment.agent for treatment in others)
    if reference.dose and model.curve_of(reference.agent):
        # A curve must not jump at one of its doses, so the reference's whole agent has no slope.
        agents.pop(reference.agent, None)
    if not agents:
        cause = f"every treatment is a dose of {reference.agent}, so there is no effect against it to modify"
        raise error(cause, regression.origin, "add trials with placebo, or use 'dose split'")
    # As with d, these correlations give every two agents' slopes the same prior on their difference.
    default = normal(0, slope_sd(covariate, unit), group=0 if regression.slopes == "agent" else None)
    elements = [Element(agent, default) for agent in agents]
    members = Members(
        "beta", symbol, _role(covariate), "agent", elements, partial(agent_class, model, network)
    )
    columns = list(dict.fromkeys([covariate.label, regression.column]))
    variable, index = group(declared, members, SLOPES[regression.slopes], columns)
    by_treatment = np.array([variable.size, *(index.get(t.agent, variable.size) for t in others)])
    if regression.slopes == "shared" and network.placebo not in network.place:
        index.setdefault(
            network.placebo.agent, 0
        )  # On a curve, a placebo that no trial had can be asked for.
    return Modifier(covariate, Source(symbol, variable.size, (0.0,), index), by_treatment[network.treatment])


def _check_risk(model: Model, network: Network, regression: Regression, modifier: Modifier) -> None:
    if model.link_name == "smd":
        cause = "means on different scales have no common baseline risk"
        raise error(cause, regression.origin, "regress on a column that holds the baseline severity")
    if blind := [network.studies[i] for i in modifier.acts_in(network) if i >= network.arm_studies]:
        cause = f"published contrasts do not show the baseline risk of study {listing(blind)}"
        raise error(cause, regression.origin, "give the arms, or leave such studies out with 'where'")
