"""The populations of a model with covariates of patients, and the one that its answers are for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mbdsl.data import Network
from mbdsl.data.arithmetic import Array, evaluate
from mbdsl.data.case_mix import check_units
from mbdsl.data.margins import CONSTANT, Margin
from mbdsl.ir import Model, TargetPopulation
from mbdsl.ir.covariates import ALL_TRIALS, POPULATION, Covariate
from mbdsl.ir.expression import Text, number_text
from mbdsl.ir.expression_text import column_text, quoted
from mbdsl.ir.problems import Problems, choose, error, listing
from mbdsl.plan.adjustment import Adjustment, Group, Population
from mbdsl.plan.population import with_values

FEWEST_ALIKE = 10  # With an effective size below this, a population's answers are marked as extrapolations.
NEWTON_STEPS = 50


def resolve_populations(model: Model, network: Network, adjustment: Adjustment) -> tuple[Population, ...]:
    problems, populations = Problems(), []
    for stated in model.populations:
        with problems.gather():
            populations.append(_stated(stated, network, adjustment))
    problems.check()
    if ALL_TRIALS in network.studies:
        raise error(f"a study cannot be called '{ALL_TRIALS}'", model.origin, "rename it")
    for study, name in enumerate(network.studies):
        at = {
            column if level is None else f"{column}={level}": float(values[study])
            for column, by_level in _of_studies(network).items()
            for level, values in by_level.items()
        }
        populations.append(replace(_of_trials(name, [study], network, adjustment), study=study, at=at))
    populations.append(_of_trials(ALL_TRIALS, range(len(network.studies)), network, adjustment))

    base, fixed = _chosen(model, populations), _fixed_values(model, adjustment)
    rows = adjustment.all_rows
    for covariate, seen in zip(adjustment.covariates, rows.T, strict=True):
        value = fixed.get(name := covariate.column)
        if (
            isinstance(value, float | int)
            and 0 < value < 1
            and np.isin(seen, (0, 1)).all()
            and not covariate.level
        ):
            cause = f"this gives every patient {name} = {value:g}, but a patient has 0 or 1"
            hint = f"for a share of them, state a population with {column_text(name)} ~ bernoulli({value:g})"
            raise error(cause, model.origin.of(("predict_with", name)), hint)
    if fixed:
        own = with_values(adjustment, base, fixed, model.origin)
        populations.insert(0, replace(own, name=_name(base.name, fixed)))
    sizes = [round(effective_size(rows, each.means)) for each in populations]
    return tuple(
        replace(each, effective_size=size, is_far=size < min(FEWEST_ALIKE, len(rows) / 4))
        for each, size in zip(populations, sizes, strict=True)
    )


def effective_size(rows: Array, means: Array) -> float:
    """Of the rows, once they are weighted to have these means, as in a matching-adjusted comparison
    (Signorovitch et al. 2010, Pharmacoeconomics 28:935). It is 0 if no weights can give them."""
    x, slopes = (rows - means) / rows.std(axis=0), np.zeros(len(means))
    for _ in range(NEWTON_STEPS):
        scores = x @ slopes
        weights = np.exp(scores - scores.max())
        weights /= weights.sum()
        if np.abs(gap := weights @ x).max() < 1e-3:
            return float(1 / (weights @ weights))
        step = np.linalg.solve((x - gap).T * weights @ (x - gap) + 1e-9 * np.eye(len(means)), gap)
        slopes -= step / max(1, np.linalg.norm(step))
    return 0.0


def chosen_population(model: Model, adjustment: Adjustment) -> str:
    """The one that predictions are for."""
    fixed = _fixed_values(model, adjustment)
    return adjustment.populations[0].name if fixed else _chosen(model, adjustment.populations).name


def _chosen(model: Model, populations: Sequence[Population]) -> Population:
    """That of `predict with`, or else the only one that is stated, or else that of the baseline's study."""
    by_name, name = {population.name: population for population in populations}, ALL_TRIALS
    if (named := dict(model.predict_with).get(POPULATION)) is not None:
        name = named if isinstance(named, str) else number_text(named)
        choose(name, by_name, "population", model.origin.of(("predict_with", POPULATION)))
    elif len(model.populations) == 1:
        name = model.populations[0].name
    elif model.baseline and model.baseline.study in by_name:
        name = model.baseline.study or name
    return by_name[name]


def _fixed_values(model: Model, adjustment: Adjustment) -> dict[str, float | str]:
    columns = {covariate.column for covariate in adjustment.covariates}
    return {name: value for name, value in model.predict_with if name in columns}


def _name(base: str, fixed: Mapping[str, float | str]) -> str:
    values = (
        f"{name} = {each if isinstance(each, str) else number_text(each)}" for name, each in fixed.items()
    )
    return f"{base} with {listing(values)}"


def _of_studies(network: Network) -> dict[str, dict[str | None, Array]]:
    """The covariates that describe whole studies."""
    assert network.case_mix
    return {
        name: each for name, each in network.covariates.items() if name not in network.case_mix.covariates
    }


def _mixture(name: str, groups: Sequence[Group], samples: Mapping[int, Group]) -> Population:
    every = [*groups, *samples.values()]
    sizes = [group.size for group in every]
    means, sds = np.array([[margin[1:] for margin in group.margins] for group in every]).transpose(2, 0, 1)
    mean = np.average(means, 0, sizes)
    sd = np.sqrt(np.average(sds**2 + (means - mean) ** 2, 0, sizes))
    return Population(name, tuple(groups), tuple(samples), mean, sd, None, {})


def _of_trials(name: str, studies: Sequence[int], network: Network, adjustment: Adjustment) -> Population:
    assert network.case_mix
    arms, sizes = np.flatnonzero(np.isin(network.study, studies)).tolist(), network.case_mix.sizes
    groups = [Group(float(sizes[arm]), adjustment.margins[arm]) for arm in arms if adjustment.margins[arm]]
    return _mixture(name, groups, {s: each for s in studies if (each := adjustment.samples[s])})


def _margin(stated: Covariate) -> Margin:
    if isinstance(stated.value, Text):
        raise error(f"{stated.name} takes a number, not '{stated.value.value}'", stated.value.origin)
    numbers = [float(evaluate(part, lambda _: None)) for part in stated.parts]
    if not np.all(np.abs(numbers) <= 1e15):
        raise error("this does not work out to a number of ordinary size", stated.value.origin)
    return Margin.stated(stated, numbers)


def _stated(stated: TargetPopulation, network: Network, adjustment: Adjustment) -> Population:
    name, given = stated.name, {each.name: each for each in stated.covariates}
    if name in network.studies:
        raise error(f"study {name} is a population already", stated.origin, "give this one another name")
    seen, margins = adjustment.all_rows, []
    for covariate, values in zip(adjustment.covariates, seen.T, strict=True):
        if (own := given.get(covariate.column)) is None:
            line = f"~ normal({values.mean():.2g}, {values.std():.2g})"
            if np.isin(values, (0, 1)).all():
                line = (
                    f"= {quoted(covariate.level)}" if covariate.level else f"~ bernoulli({values.mean():.2g})"
                )
            cause = f"population {name} does not say what {covariate.column} is among its patients"
            raise error(cause, stated.origin, f"add a line such as: {column_text(covariate.column)} {line}")
        if covariate.level is None:
            margins.append(_margin(own))
            check_units(own.name, margins[-1], values, f"population {name}", own.origin)
        elif isinstance(own.value, Text):
            choose(own.value.value, covariate.levels, f"value of {own.name}", own.value.origin)
            margins.append(Margin(CONSTANT, float(own.value.value == covariate.level)))
        else:
            test = f"NAME = {column_text(own.name)} == {quoted(covariate.level)}"
            hint = f"for a mixture, define a covariate of 0 and 1 in the data block, as in {{ {test} }}"
            raise error(f"{own.name} is text, so it takes one of its values in quotes", own.origin, hint)
    at: dict[str, float | str] = {}
    for column, by_level in _of_studies(network).items():
        if (own := given.get(column)) and None in by_level:
            at[column] = _margin(own).mean
        elif own:
            at[column] = own.value.value if isinstance(own.value, Text) else ""
            choose(str(at[column]), map(str, by_level), f"value of {column}", own.value.origin)
    return replace(_mixture(name, [Group(1.0, tuple(margins))], {}), at=at)
