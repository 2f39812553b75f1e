"""One plan from another, for checks and simulation. Each keeps its parent's resolved priors."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Trials
from mbdsl.plan.blocks import WEIGHT, Block
from mbdsl.plan.course import TIME
from mbdsl.plan.evidence import Evidence, contrast_covariance
from mbdsl.plan.formulas import Equation, formula
from mbdsl.plan.plan import Plan
from mbdsl.plan.predictors import LEVEL, Baselines, Predictor
from mbdsl.plan.priors import EFFECT_SD, Prior, plausible
from mbdsl.plan.variables import Variable

NO_CONTRASTS = Block(
    "contrast", "normal", np.zeros(0, int), (), {}, (Equation("theta", LEVEL),), {LEVEL: "mean"}
)


def without(plan: Plan, studies: Collection[int]) -> Plan:
    """Some more studies say nothing. They keep their places, so one executable serves every such fit."""
    return replace(plan, omitted=plan.omitted | frozenset(studies))


def unweighted(plan: Plan) -> Plan:
    """With every study's data as they were observed."""
    return replace(plan, blocks=tuple(block.unweighted for block in plan.blocks))


def as_totals(plan: Plan) -> Plan:
    """With each arm's totals in place of any patient rows, and so not adjusted for their covariates."""
    if not (plan.blocks and (totals := plan.blocks[0].totals)):
        return plan
    if WEIGHT in (block := plan.blocks[0]).inputs:
        totals = totals.weighted(block.inputs[WEIGHT][np.searchsorted(block.arm, totals.arm)])
    return replace(plan, blocks=(totals, *plan.blocks[1:]))


def as_rates(plan: Plan) -> Plan:
    """Under proportional hazards, each arm as its events in its exposure to a Cox model's baseline hazard.
    Then what a trial shows alone is that model's hazard ratio. Any other plan gives its totals."""
    if not (plan.survival and plan.survival.proportional):
        return as_totals(plan)
    arms, *contrasts = plan.blocks
    rates = Block(
        arms.name,
        "poisson",
        arms.arm,
        arms.labels,
        {name: arms.inputs[name] for name in ("events", "exposure")},
        (Equation("expected", formula("expected_events(level, exposure, 1e130)")),),
        {plan.level.name: formula("log((events + 0.5) / exposure)")},
    )
    rates = rates.weighted(arms.inputs[WEIGHT]) if WEIGHT in arms.inputs else rates
    return replace(plan, predictors=(plan.level,), blocks=(rates, *contrasts), course=None)


def with_variables(plan: Plan, changed: Sequence[Variable]) -> Plan:
    """Each takes the place of the variable with its symbol, or is added."""
    variables = plan.variable | {variable.symbol: variable for variable in changed}
    return replace(plan, variables=tuple(variables.values()))


def with_level(plan: Plan, level: Predictor) -> Plan:
    return replace(plan, predictors=(level, *plan.predictors[1:]))


def with_priors(plan: Plan, name: str, change: Callable[[Prior], Prior]) -> Plan:
    """Change the prior on each element of the variables of one name, unless a class gives it."""
    changed = []
    for variable in (variable for variable in plan.variables if variable.name == name):
        priors = tuple(prior if prior.parents else change(prior) for prior in variable.priors)
        power = 2 if variable.on_variance else 1
        typical = [
            value if prior.parents else plausible(prior, value**power) ** (1 / power)
            for prior, value in zip(priors, variable.typical.tolist(), strict=True)
        ]
        changed.append(replace(variable, priors=priors, typical=np.array(typical)))
    return with_variables(plan, changed)


def without_empty_studies(plan: Plan) -> Plan:
    """Leave out the studies with no events, or nothing but events, whose baselines have the default prior.

    Such a study says nothing of any difference. All that it would add comes from the prior on its baseline.
    """
    if not (baselines := plan.level.baselines):
        return plan
    empty = Evidence(plan).empty_studies
    return without(plan, empty[baselines.averaged[empty]].tolist())


def anchored_at_first_arms(plan: Plan) -> Plan:
    """For drawing data from given baselines, which are then the values of the first arms."""
    predictors = [
        replace(p, baselines=replace(p.baselines, averaged=np.zeros_like(p.baselines.averaged)))
        if p.baselines
        else p
        for p in plan.predictors
    ]
    return replace(plan, predictors=tuple(predictors))


def regrouped(plan: Plan, groups: Sequence[Array], spare: int = 0) -> Plan:
    """A plan whose studies are some groups of this one's arms, each from within one study.

    The last `spare` groups bring no rows: they only fill the plan out to a given shape.
    """
    old, arms = plan.trials, np.concatenate(groups)
    parent = old.study[[group[0] for group in groups]]
    trials = Trials(
        tuple(old.studies[study] for study in parent.tolist()),
        old.treatments,
        np.repeat(np.arange(len(groups)), list(map(len, groups))),
        old.treatment[arms],
        tuple(old.arm_labels[arm] for arm in arms.tolist()),
    )
    observed = list(groups[: len(groups) - spare])
    blocks = [_regrouped_rows(block, observed) for block in plan.blocks]
    predictors, variables = [], []
    for predictor in plan.predictors:
        modifiers = tuple(
            replace(m, index=m.index[arms], covariate=m.covariate.of_studies(parent))
            for m in predictor.modifiers
        )
        baselines = None
        if before := predictor.baselines:
            studies = np.flatnonzero(np.isin(parent, before.studies))
            if len(studies):
                baselines = Baselines(before.symbol, studies, before.averaged[parent])
                mu = _elements(plan.variable[before.symbol], np.searchsorted(before.studies, parent[studies]))
                # A prior that is estimated is about the reference's outcome, so a part without that has none.
                drawn = np.array([bool(prior.parents) for prior in mu.priors])
                lacking = drawn & ~trials.has_reference[studies]
                baselines.averaged[studies[lacking]] = True
                vague = [
                    Prior("normal", (centre, EFFECT_SD * predictor.unit)) for centre in mu.typical.tolist()
                ]
                priors = tuple(vague[i] if lacking[i] else prior for i, prior in enumerate(mu.priors))
                variables.append(replace(mu, priors=priors))
        effects = replace(predictor.effects, node=predictor.effects.node[arms])
        predictors.append(replace(predictor, baselines=baselines, effects=effects, modifiers=modifiers))
    omitted = {i for i, study in enumerate(parent.tolist()) if study in plan.omitted or i >= len(observed)}
    # The study that the baseline came from may be gone, or in pieces.
    questions = plan.questions if plan.baseline_study is None else replace(plan.questions, baseline=None)
    return replace(
        with_variables(plan, variables),
        questions=questions,
        adjustment=plan.adjustment and plan.adjustment.of_studies(parent),
        trials=trials,
        predictors=tuple(predictors),
        blocks=tuple(block for block in blocks if len(block.arm)),
        omitted=frozenset(omitted),
    )


def _elements(variable: Variable, elements: Array) -> Variable:
    return replace(
        variable,
        labels=tuple(variable.labels[i] for i in elements.tolist()),
        priors=tuple(variable.priors[i] for i in elements.tolist()),
        typical=variable.typical[elements],
        spread=variable.spread[elements],
    )


def _regrouped_rows(block: Block, groups: Sequence[Array]) -> Block:
    if block.versus is None:
        arms = np.concatenate(groups)
        return block.of_arms(arms, np.arange(len(arms)))
    if TIME in block.inputs:
        return _regrouped_series(block, groups)
    # Contrasts are taken afresh against each group's first arm.
    estimate = dict.fromkeys(block.versus.tolist(), 0.0)
    estimate |= zip(block.arm.tolist(), block.inputs["mean"].tolist(), strict=True)
    studies, start = [], 0
    for group in groups:
        first, *others = group.tolist()
        if first in estimate and others:
            differences = np.array([estimate[arm] - estimate[first] for arm in others])
            covariance = contrast_covariance(block, first, group[1:])
            studies.append((start + np.arange(len(group)), differences, covariance))
        start += len(group)
    return with_contrasts(block, studies)


def _regrouped_series(block: Block, groups: Sequence[Array]) -> Block:
    """At each time, contrasts are taken afresh against the first arm of the group that is there."""
    assert block.versus is not None and block.serial
    run_of = {
        arm: number for number, run in enumerate(block.runs) for arm in (*block.arm[run], *block.versus[run])
    }
    sources, arm, versus, means, errors, bases, times, start = [], [], [], [], [], [], [], 0
    for group in groups:
        if (number := run_of.get(group[0])) is not None:
            run, signs = block.runs[number], []
            time, se = block.inputs[TIME][run], block.inputs["se"][run]
            for now in np.unique(time).tolist():
                rows = time == now
                there = np.flatnonzero(np.isin(group, [*block.arm[run][rows], *block.versus[run][rows]]))
                levels = 1.0 * (np.equal.outer(group[there], block.arm[run]) & rows)
                signs += list(levels[1:] - levels[:1])
                arm += list(start + there[1:])
                versus += list(start + there[:1].repeat(len(there[1:])))
                sources += [run.start + rows.argmax()] * len(there[1:])
            if signs:
                covariance = signs @ (block.serial.base[number] * np.outer(se, se)) @ np.transpose(signs)
                errors.append(np.sqrt(covariance.diagonal()))
                means.append(signs @ block.inputs["mean"][run])
                bases.append(covariance / np.outer(errors[-1], errors[-1]))
                times.append(block.inputs[TIME][sources[-len(signs) :]])
        start += len(group)
    inputs = {name: values[sources] for name, values in block.inputs.items()}
    serial = replace(block.serial, base=tuple(bases), times=tuple(times))
    return replace(
        block,
        arm=np.array(arm, int),
        versus=np.array(versus, int),
        labels=tuple(block.labels[row] for row in sources),
        inputs=inputs | {"mean": np.concatenate([[], *means]), "se": np.concatenate([[], *errors])},
        serial=serial,
        correlations=serial.typical,
    )


def with_contrasts(block: Block, studies: Sequence[tuple[Array, Array, Array]]) -> Block:
    """From each study's arms, the estimates of the others against the first, and their covariance."""
    no_arms, no_values = [np.zeros(0, int)], [np.zeros(0)]
    errors = [np.sqrt(covariance.diagonal()) for _, _, covariance in studies]
    arm = np.concatenate(no_arms + [arms[1:] for arms, _, _ in studies])
    return replace(
        block,
        arm=arm,
        versus=np.concatenate(no_arms + [np.full(len(arms) - 1, arms[0]) for arms, _, _ in studies]),
        labels=("",) * len(arm),
        inputs={
            "mean": np.concatenate(no_values + [estimates for _, estimates, _ in studies]),
            "se": np.concatenate(no_values + errors),
        },
        correlations=tuple(study[2] / np.outer(se, se) for study, se in zip(studies, errors, strict=True)),
    )
