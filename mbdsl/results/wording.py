"""The wording that findings, tables and figures share."""

import math
from collections.abc import Iterator, Sequence

from mbdsl.analysis.rows import Row
from mbdsl.ir.covariates import POPULATION
from mbdsl.ir.problems import listing
from mbdsl.plan import Plan
from mbdsl.plan.course import TIME
from mbdsl.plan.population import population_words, values_at
from mbdsl.plan.predictors import Covariate
from mbdsl.plan.questions import At

CHECK_TITLES = {
    "ume": "Consistency",
    "additivity": "Additivity",
    "proportional": "Proportional hazards",
    "nodesplit": "Node-splitting",
    "common_comparator": "Common comparators",
    "influence": "Influence of each study",
    "loo": "Leave-one-study-out accuracy",
    "predictive": "Predictive check",
    "priors": "Sensitivity to priors",
    "contributions": "Contributions of the evidence",
    "funnel": "Small-study effects",
    "thresholds": "Thresholds of bias",
}


def check_title(plan: Plan, word: str) -> str:
    return "Leave-one-patient-out accuracy" if plan.survival and word == "loo" else CHECK_TITLES[word]


def component_name(row: Row) -> str:
    """Of a row in the table of components."""
    forms = {"sum": "{component}, always together", "interaction": "interaction of {component}"}
    return forms.get(row["kind"], "{component}").format_map(row)


def amount(value: float, size: float | None = None) -> str:
    """With the decimals that give `size` three significant figures, and with separators of thousands."""
    size = abs(value if size is None else size)
    if not 1e-5 < size < 1e15:
        return f"{value:.3g}"
    return f"{value:z,.{max(0, 2 - math.floor(math.log10(size)))}f}"


def conditions(plan: Plan, at: At | None = None, absolute: bool = False, timed: bool = True) -> str:
    """The covariate values that an estimate is for, as in "at age = 50". It is empty if there are none.

    `at` defaults to `predict with`, and a covariate that it leaves out is at its centre. An `absolute`
    outcome also has settings, such as the followup, and takes its baseline risk from the baseline.
    """
    if at is None:
        at = plan.questions.population if absolute else plan.questions.effects_at
    columns: dict[str, list[Covariate]] = {}
    whose = population_words(plan, at) if plan.adjustment and POPULATION in at else ""
    own = values_at(plan, at)
    for covariate in (modifier.covariate for modifier in plan.regressions):
        if not (absolute and covariate.latent) and (covariate.column in at or covariate.label not in own):
            columns.setdefault(covariate.column, []).append(covariate)
    values = [_stated(column, own[column]) for column in columns if column in own]
    if whose and not absolute and any(each.covariate.of_patients for each in plan.regressions):
        values.insert(0, f"the mean covariates of {whose}")
    if timed and plan.course and plan.has_effects and (absolute or plan.level.prefix):
        values.insert(0, time_words(plan, float(at.get(TIME, plan.time))))
    if absolute:
        values += _settings(plan, at)
    values += [_centre(covariates) for column, covariates in columns.items() if column not in own]
    words = [f"at {listing(values, most=len(values))}"] if values else []
    return ", ".join([f"averaged over {whose}", *words] if whose and absolute else words)


def what_is_better(plan: Plan) -> str:
    """As in "lower is better". A survival model's tables have hazards, shares and times side by side, so
    that would not be clear there."""
    better = plan.questions.better
    if plan.survival:
        return f"{'later' if better == 'lower' else 'earlier'} events are better"
    return f"{better} is better"


def time_words(plan: Plan, time: float) -> str:
    """As in "time 12", or "12 weeks" if the spec gives the unit."""
    unit = plan.course.unit if plan.course else None
    return f"{time:g} {unit.removesuffix('s') if time == 1 else unit}" if unit else f"time {time:g}"


def _stated(name: str, value: float | str) -> str:
    return f"{name} = {value}" if isinstance(value, str) else f"{name} = {value:g}"


def _settings(plan: Plan, at: At) -> Iterator[str]:
    baseline = plan.questions.baseline
    for name in plan.outcome.settings:
        if name in at:
            yield _stated(name, at[name])
        # A baseline that is stated as a probability is for a followup that only its author knows.
        elif baseline and (baseline.pooled or baseline.study is not None or baseline.on_link_scale):
            yield _stated(name, float(plan.outcome.block.inputs[name][0]))


def _centre(covariates: Sequence[Covariate]) -> str:
    """Of one column: a number, or text with an indicator for each level but one."""
    first = covariates[0]
    if first.level is None:
        return f"{first.column} = {first.centre:.6g} (its centre)"
    indicated = {covariate.level: covariate.centre for covariate in covariates}
    shares = {level: indicated.get(level, 1 - sum(indicated.values())) for level in first.levels}
    present = [level for level, share in shares.items() if share > 1e-9]
    if len(present) == 1:
        return _stated(first.column, present[0])
    mix = ", ".join(f"{shares[level]:.0%} {level}" for level in present)
    return f"the studies' mix of {first.column} ({mix})"


def with_conditions(words: str, plan: Plan, at: At | None = None, absolute: bool = False) -> str:
    """As in "Ranks, at age = 50"."""
    return ", ".join(filter(None, [words, conditions(plan, at, absolute)]))
