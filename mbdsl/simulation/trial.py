"""A planned trial, added to a model's plan."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.data.arithmetic import Array
from mbdsl.data.studies import MAX_ARMS_IN_STUDY
from mbdsl.data.trials import Treatment, Trials
from mbdsl.ir.expression import Expression
from mbdsl.ir.problems import error
from mbdsl.plan import Plan, prediction
from mbdsl.plan.blocks import Block
from mbdsl.plan.comparable import check_comparable
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.formulas import names_in
from mbdsl.plan.population import covariate_values
from mbdsl.plan.predictors import Baselines
from mbdsl.plan.priors import EFFECT_SD, Prior
from mbdsl.plan.rewrites import NO_CONTRASTS, as_rates, with_contrasts, with_level, with_variables
from mbdsl.plan.variables import Draws
from mbdsl.simulation.success import USUAL, parsed_rule, succeeds

NAME = "(planned)"
MOST_SIZES = 20


@dataclass(frozen=True)
class Trial:
    """`arms` gives each treatment's number of patients, and the control comes first. For rates it gives the
    exposure, and for survival the number of events.

    `sd` is that of one patient's outcome: for a normal likelihood, and on the link scale for contrasts.
    To compare several sizes, give lists. `success` is a condition on an arm's `estimate`, 95% limits `lower`
    and `upper`, and `p`, against the control and on the link scale, as in "lower > -0.1".
    """

    arms: Mapping[str, Any]
    sd: float | None = None
    success: str | None = None

    @property
    def size(self) -> float:
        """Of all its arms."""
        total = float(sum(self.arms.values()))
        return int(total) if total.is_integer() else total

    def at_each_size(self) -> list["Trial"]:
        """An arm with one size has it in all of them."""
        if not isinstance(self.arms, Mapping):
            raise error("a trial's arms go in a mapping", hint='as in {"placebo": 100, "A": 100}')
        sizes = {arm: np.array(each, object).ravel().tolist() for arm, each in self.arms.items()}
        count = max(map(len, sizes.values()), default=1)
        if not 0 < count <= MOST_SIZES or any(len(each) not in (1, count) for each in sizes.values()):
            raise error(
                f"each arm needs one size, or the same number of up to {MOST_SIZES} sizes as the others"
            )
        return [
            replace(self, arms={arm: each[i % len(each)] for arm, each in sizes.items()})
            for i in range(count)
        ]


@dataclass(frozen=True)
class Planned:
    real: Plan
    plan: Plan  # with the trial as its last study, whose outcomes are still to be drawn
    treatments: list[Treatment]  # the control first
    pairs: Array  # (the other arms, 2): the control's arm, and each other
    references: Array  # values that the reference could have in it, on the link scale
    rule: Expression  # for success

    @property
    def study(self) -> int:
        return len(self.real.trials.studies)

    def with_baseline(self, truth: Draws, rng: np.random.Generator) -> Draws:
        """The truth with the trial's own baseline."""
        if self.real.survival or not (baselines := self.real.level.baselines):
            return truth
        trials, reference = self.plan.trials, rng.choice(self.references, 1)
        first = trials.treatments[trials.treatment[trials.baseline[self.study]]]
        effect = prediction.effects(self.real, truth, [first], self.real.questions.population, reference)
        return {**truth, baselines.symbol: np.hstack([truth[baselines.symbol], reference + effect])}

    def effects(self, draws: Draws) -> Array:
        """(draws, treatments), at the trial's own covariates."""
        effects = prediction.effects(self.real, draws, self.treatments, self.real.questions.population)
        return np.broadcast_to(effects, (len(draws["d"]), len(self.treatments)))

    def successes(self, simulated: Plan, truth: Draws) -> list[bool]:
        """Whether each arm succeeds, by the trial's own data alone; then whether any does, with
        Bonferroni's correction."""
        estimate, se = Evidence(as_rates(simulated), truth).own_results(self.pairs)
        each, corrected = (succeeds(self.rule, estimate, se, count) for count in (1, len(se)))
        return [*each.tolist(), bool(corrected.any())]


def check_trial(plan: Plan, trial: Trial) -> list[Treatment]:
    if plan.survival and not plan.survival.proportional:
        cause = (
            f"a planned trial gives one hazard ratio for each arm, and those of model '{plan.name}' change"
        )
        raise error(f"{cause} with time", hint="plan it on a model with proportional hazards")
    if plan.predictors[1:] and not plan.survival:
        hint = "plan it on a model of the time that decides its success, as in 'nearest time 12 within 4'"
        raise error(
            f"a planned trial has one outcome for each arm, and model '{plan.name}' has a curve", hint=hint
        )
    if trial.success is not None:
        parsed_rule(trial.success)
    if not (plan.consistent and (plan.questions.better or trial.success)):
        hint = "it needs consistency, and 'better higher', 'better lower' or a rule from --success"
        raise error(f"model '{plan.name}' cannot say whether a trial succeeds", hint=hint)
    treatments = [plan.treatment(str(label)) for label in trial.arms]
    check_comparable(plan, [plan.trials.treatments[0], *treatments])
    if not 1 < len(set(treatments)) == len(treatments) <= MAX_ARMS_IN_STUDY:
        raise error(
            f"a planned trial needs 2 to {MAX_ARMS_IN_STUDY} different arms", hint="give the control first"
        )
    block, gives_arms = plan.outcome.block, plan.level.baselines is not None
    uses = {name for equation in block.equations for name in names_in(equation.formula)}
    if not all(isinstance(size, Real) and 0 < float(size) <= 1e9 for size in trial.arms.values()):
        raise error("each arm's size must be a number above 0")
    if "exposure" not in uses and any(size % 1 for size in trial.arms.values()):
        raise error("each arm's size must be a whole number above 0")
    if plan.survival:
        if trial.sd is not None:
            raise error(
                "a survival model takes no SD", hint="give each arm's expected number of events as its size"
            )
        return treatments
    # A standardised mean is in SDs already.
    needs_sd = not gives_arms or (block.family.variance is not None and "unit" not in uses)
    if needs_sd and not (trial.sd and 0 < trial.sd < np.inf):
        of = "one patient's outcome" if gives_arms else "one patient's (or event's) share on the link scale"
        raise error(f"give the SD of {of}, above 0", hint="see --sd")
    if not needs_sd and trial.sd is not None:
        raise error("this outcome takes no SD", hint="see --sd")
    if gives_arms and not (
        plan.questions.baseline or (plan.trials.has_reference & ~plan.gives_contrasts).any()
    ):
        raise error("nothing says what the planned trial's baseline would be", hint="add a 'baseline' line")
    return treatments


def add_trial(fit: Fitted, trial: Trial) -> Planned:
    real, old, level = fit.plan, fit.plan.trials, fit.plan.level
    treatments = check_trial(real, trial)
    every = list(dict.fromkeys([*old.treatments, *treatments]))
    order = np.argsort(list(map(every.index, treatments)))
    own, sizes = [treatments[i] for i in order], np.array(list(trial.arms.values()), float)[order]
    arms = len(old.study) + np.arange(len(own))
    trials = Trials(
        (*old.studies, NAME),
        tuple(every),
        np.append(old.study, np.full(len(own), len(old.studies))),
        np.append(old.treatment, list(map(every.index, own))),
        (*old.arm_labels, *(treatment.label for treatment in own)),
    )
    modifiers = tuple(
        replace(
            modifier,
            covariate=replace(modifier.covariate, values=np.append(modifier.covariate.values, value)),
            index=modifier.with_arms(own, old),
        )
        for modifier, value in zip(
            level.modifiers, covariate_values(level.modifiers, real.questions.population), strict=True
        )
    )
    labels = tuple(treatment.label for treatment in every[1:])
    plan = replace(
        _with_hazard_ratios(real, arms, sizes)
        if real.survival
        else _with_outcomes(real, arms, sizes, trial.sd),
        trials=trials,
        derived=tuple(replace(each, labels=labels) if each.name == "d" else each for each in real.derived),
        questions=replace(real.questions, predicted=(), checks=()),
    )
    effects = level.effects.for_treatments(every, old.place, trials.treatment)
    plan, references = (
        with_level(plan, replace(plan.level, effects=effects, modifiers=modifiers)),
        np.zeros(1),
    )
    if level.baselines and not real.survival:
        if real.questions.baseline:
            references = fit.estimates.baseline(new_study=True).ravel()
        else:
            references = fit.with_arms[1][:, old.baseline[old.has_reference & ~real.gives_contrasts]].ravel()
        plan = _with_baseline(plan, level.baselines, references)
    control, *others = arms[np.argsort(order)]
    rule = parsed_rule(trial.success or USUAL[real.questions.better or ""])
    return Planned(real, plan, treatments, np.array([(control, arm) for arm in others]), references, rule)


def _with_baseline(plan: Plan, before: Baselines, references: Array) -> Plan:
    mu, centre = plan.variable[before.symbol], float(references.mean())
    prior = Prior("normal", (centre, EFFECT_SD * plan.level.unit + float(references.std())))
    # It is treated as the real trials are: under a stated prior, or one that is estimated for reference arms.
    shared = [each for each in mu.priors if each.stated or (each.parents and plan.trials.has_reference[-1])]
    baselines = Baselines(
        mu.symbol, np.append(before.studies, len(before.averaged)), np.append(before.averaged, not shared)
    )
    mu = replace(
        mu,
        labels=(*mu.labels, NAME),
        priors=(*mu.priors, shared[0]._replace(shift=None) if shared else prior),
        typical=np.append(mu.typical, centre),
        spread=np.append(mu.spread, mu.spread.max()),
    )
    return with_level(with_variables(plan, [mu]), replace(plan.level, baselines=baselines))


def _with_contrast(block: Block, arms: Array, sizes: Array, sd: float) -> Block:
    studies = []
    for run, covariance in zip(block.runs, block.covariances, strict=True):
        assert block.versus is not None
        studies.append(
            (np.append(block.versus[run.start], block.arm[run]), block.inputs["mean"][run], covariance)
        )
    covariance = sd**2 * (1 / sizes[0] + np.diag(1 / sizes[1:]))
    return with_contrasts(block, [*studies, (arms, np.zeros(len(arms) - 1), covariance)])


def _with_hazard_ratios(real: Plan, arms: Array, events: Array) -> Plan:
    """The trial joins as a published one does, with no curve of its own."""
    assert real.course
    patients, published, *_ = *real.blocks, with_contrasts(NO_CONTRASTS, [])
    predictors = []
    for each in real.predictors:
        assert each.baselines
        baselines = replace(each.baselines, averaged=np.append(each.baselines.averaged, False))
        effects = replace(each.effects, node=np.append(each.effects.node, 0 * arms))
        predictors.append(replace(each, baselines=baselines, effects=effects))
    followup = np.append(real.course.followup, np.full(len(arms), real.course.followup.max()))
    return replace(
        real,
        predictors=tuple(predictors),
        blocks=(patients, _with_contrast(published, arms, events, 1.0)),
        course=replace(real.course, followup=followup),
    )


def _with_outcomes(real: Plan, arms: Array, sizes: Array, sd: float | None) -> Plan:
    return replace(real, blocks=(_with_rows(real, arms, sizes, sd or 1.0), *real.blocks[1:]))


def _with_rows(real: Plan, arms: Array, sizes: Array, sd: float) -> Block:
    """The first block with the trial's rows. It gives arms if any real trial does, and else contrasts."""
    block, template = real.blocks[0], real.outcome.block
    if block.versus is not None:
        return _with_contrast(block, arms, sizes, sd)
    each = len(template.arm)
    rows, n = template.rows(np.tile(np.arange(each), len(arms)), arms.repeat(each)), sizes.repeat(each)
    inputs = {**rows.inputs, "n": n, "total": n, "exposure": n, "se": sd / np.sqrt(n)}
    inputs["later"] = 1.0 * (rows.inputs["cut"] > 0)
    for name in real.outcome.settings:
        inputs[name] = np.full(len(n), real.questions.population.get(name, 1.0))
    return replace(
        block,
        arm=np.append(block.arm, rows.arm),
        labels=(*block.labels, *rows.labels),
        inputs={name: np.append(values, inputs[name]) for name, values in block.inputs.items()},
    )
