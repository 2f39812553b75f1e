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
from mbdsl.plan.predictors import Baselines, Predictor
from mbdsl.plan.priors import EFFECT_SD, Prior
from mbdsl.plan.rewrites import NO_CONTRASTS, as_rates, with_contrasts, with_level, with_variables
from mbdsl.plan.variables import Draws
from mbdsl.simulation import visit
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
    rows: Block | None  # in a time course, its rows as an ordinary model would have them

    @property
    def study(self) -> int:
        return len(self.real.trials.studies)

    def with_baseline(self, truth: Draws, rng: np.random.Generator) -> Draws:
        """The truth with the trial's own baseline."""
        trials = self.plan.trials
        first = trials.treatments[trials.treatment[trials.baseline[self.study]]]
        if self.rows and self.rows.versus is None:
            return visit.with_true_baselines(self.real, truth, first, rng)
        if self.real.course or not (baselines := self.real.level.baselines):
            return truth
        reference = rng.choice(self.references, 1)
        effect = prediction.effects(self.real, truth, [first], self.real.questions.population, reference)
        return {**truth, baselines.symbol: np.hstack([truth[baselines.symbol], reference + effect])}

    def effects(self, draws: Draws) -> Array:
        """(draws, treatments), at the trial's own covariates."""
        effects = prediction.effects(self.real, draws, self.treatments, self.real.questions.population)
        return np.broadcast_to(effects, (len(draws["d"]), len(self.treatments)))

    def as_ordinary(self, plan: Plan) -> Plan:
        """One in which the trial's arms have a single predictor, on which its results are judged."""
        return visit.as_ordinary(plan, self.rows) if self.rows else as_rates(plan)

    def successes(self, simulated: Plan, truth: Draws) -> list[bool]:
        """Whether each arm succeeds, by the trial's own data alone; then whether any does, with
        Bonferroni's correction."""
        estimate, se = Evidence(self.as_ordinary(simulated), truth).own_results(self.pairs)
        each, corrected = (succeeds(self.rule, estimate, se, count) for count in (1, len(se)))
        return [*each.tolist(), bool(corrected.any())]


def check_trial(plan: Plan, trial: Trial) -> list[Treatment]:
    if plan.survival and not plan.survival.proportional:
        cause = (
            f"a planned trial gives one hazard ratio for each arm, and those of model '{plan.name}' change"
        )
        raise error(f"{cause} with time", hint="plan it on a model with proportional hazards")
    if plan.course and plan.course.needs_baseline and not plan.survival:
        cause = (
            f"a planned trial has one visit, which cannot show the curve of its own that model '{plan.name}' "
            "gives each trial"
        )
        raise error(cause, hint="plan it on a model that treats only what the curve is linear in")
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
    block, gives_arms = plan.outcome.block, plan.blocks[0].versus is None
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
    if gives_arms and plan.course and not visit.like_studies(plan):
        cause = f"no trial shows the outcome of {plan.trials.treatments[0].label} at time {plan.time:g}"
        raise error(cause, hint="choose a time of one of its arms, with 'predict with time = ...'")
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
    sd, rows, references = trial.sd or 1.0, None, np.zeros(1)
    if real.survival:
        plan = _with_hazard_ratios(real, arms, sizes)
    elif real.course:
        rows = _rows(real, arms, sizes, sd)
        plan = visit.with_baselines(visit.with_visit(real, rows, len(arms)), real, NAME)
        references = visit.reference_values(fit) if rows.versus is None else references
    else:
        plan = replace(real, blocks=(_with_rows(real, arms, sizes, sd), *real.blocks[1:]))
    asked = prediction.new_study(real, every[1:], real.questions.population).predictors
    labels = tuple(treatment.label for treatment in every[1:])
    plan = replace(
        plan,
        trials=trials,
        predictors=tuple(
            _with_arms(*pair, own, old, trials) for pair in zip(plan.predictors, asked, strict=True)
        ),
        derived=tuple(replace(d, labels=labels) if d.dimension == "treatment" else d for d in real.derived),
        questions=replace(real.questions, predicted=(), checks=()),
    )
    if level.baselines and not real.course:
        if real.questions.baseline:
            references = fit.estimates.baseline(new_study=True).ravel()
        else:
            references = fit.with_arms[1][:, old.baseline[old.has_reference & ~real.gives_contrasts]].ravel()
        plan = _with_baseline(plan, level.baselines, references)
    control, *others = arms[np.argsort(order)]
    rule = parsed_rule(trial.success or USUAL[real.questions.better or ""])
    return Planned(
        real, plan, treatments, np.array([(control, arm) for arm in others]), references, rule, rows
    )


def _with_arms(
    predictor: Predictor, asked: Predictor, own: list[Treatment], old: Trials, trials: Trials
) -> Predictor:
    """`asked` is that of a new study with every treatment, and `own` are the planned trial's."""
    modifiers = tuple(
        replace(
            modifier,
            covariate=replace(
                new.covariate, values=np.append(modifier.covariate.values, new.covariate.values)
            ),
            index=modifier.with_arms(own, old),
        )
        for modifier, new in zip(predictor.modifiers, asked.modifiers, strict=True)
    )
    return replace(predictor, effects=replace(asked.effects, node=trials.treatment), modifiers=modifiers)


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
        predictors.append(replace(each, baselines=baselines))
    followup = np.append(real.course.followup, np.full(len(arms), real.course.followup.max()))
    return replace(
        real,
        predictors=tuple(predictors),
        blocks=(patients, _with_contrast(published, arms, events, 1.0)),
        course=replace(real.course, followup=followup),
    )


def _rows(real: Plan, arms: Array, sizes: Array, sd: float) -> Block:
    """The trial's own. It gives arms if any real trial does, and else contrasts."""
    if real.blocks[0].versus is not None:
        return _with_contrast(with_contrasts(NO_CONTRASTS, []), arms, sizes, sd)
    template = real.outcome.block
    each = len(template.arm)
    rows, n = template.rows(np.tile(np.arange(each), len(arms)), arms.repeat(each)), sizes.repeat(each)
    inputs = {**rows.inputs, "n": n, "total": n, "exposure": n, "se": sd / np.sqrt(n)}
    inputs["later"] = 1.0 * (rows.inputs["cut"] > 0)
    for name in real.outcome.settings:
        inputs[name] = np.full(len(n), real.questions.population.get(name, 1.0))
    return replace(rows, inputs=inputs)


def _with_rows(real: Plan, arms: Array, sizes: Array, sd: float) -> Block:
    """The first block with the trial's rows."""
    block = real.blocks[0]
    if block.versus is not None:
        return _with_contrast(block, arms, sizes, sd)
    rows = _rows(real, arms, sizes, sd)
    return replace(
        block,
        arm=np.append(block.arm, rows.arm),
        labels=(*block.labels, *rows.labels),
        inputs={name: np.append(values, rows.inputs[name]) for name, values in block.inputs.items()},
    )
