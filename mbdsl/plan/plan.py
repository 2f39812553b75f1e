"""The plan: a model with every default, label, knot and centre worked out."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from operator import attrgetter
from typing import Literal, NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.characteristics import Characteristics
from mbdsl.data.numbers import NUMBER
from mbdsl.data.parts import combination, joined, split_label
from mbdsl.data.trials import Treatment, Trials, treatment_order
from mbdsl.ir.covariates import POPULATION
from mbdsl.ir.expression import number_text
from mbdsl.ir.expression_text import quoted
from mbdsl.ir.problems import Origin, error, listing, suggest
from mbdsl.plan.adjustment import Adjustment
from mbdsl.plan.blocks import WEIGHT, Block
from mbdsl.plan.course import TIME, Course
from mbdsl.plan.formulas import Formula
from mbdsl.plan.predictors import Modifier, Predictor
from mbdsl.plan.questions import Description, Outcome, Questions, Scale
from mbdsl.plan.survival import Survival
from mbdsl.plan.variables import Quantity, Variable

# What has a mean effect of its own: each treatment, each pair of a first arm and another, each treatment of
# each design, or the one population of a pooled baseline.
Nodes = Literal["treatments", "comparisons", "designs", "population"]


@dataclass(frozen=True, eq=False)
class Derived(Quantity):
    """A reported quantity that follows from the variables."""

    formula: Formula


class Point(NamedTuple):
    study: str
    label: str
    row: int  # among the rows of all the blocks
    used: bool  # False in a study that is listed, but left out of the fit


@dataclass(frozen=True, eq=False)
class Plan:
    """Plain data. It is what is emitted, rewritten by checks, sampled, queried and saved."""

    name: str
    trials: Trials
    nodes: Nodes
    variables: tuple[Variable, ...]  # each after those that its prior depends on
    predictors: tuple[Predictor, ...]
    blocks: tuple[Block, ...]
    derived: tuple[Derived, ...]
    scale: Scale
    outcome: Outcome
    ess: int
    seed: int
    omitted: frozenset[int] = frozenset()  # the studies that are left out of the fit
    questions: Questions = field(default_factory=Questions)
    description: Description = field(default_factory=Description)
    characteristics: Characteristics = field(default_factory=Characteristics)  # of the trials as read
    course: Course | None = None  # if it follows its arms over time
    adjustment: Adjustment | None = None  # if covariates act on each patient

    @property
    def level(self) -> Predictor:
        """The predictor that effects and absolute outcomes are about or, of several that are treated, the
        one that leads."""
        return self.predictors[0]

    @property
    def survival(self) -> Survival | None:
        return self.course.survival if self.course else None

    @property
    def has_patients(self) -> bool:
        """Whether it was made from confidential rows. Then a row's fitted value is its log likelihood."""
        return any(block.coefficients for block in self.blocks)

    @property
    def treated(self) -> list[Predictor]:
        return [predictor for predictor in self.predictors if predictor.treated]

    def led_by(self, predictor: Predictor) -> "Plan":
        """The same model, so that what is asked of `level` is asked of another of its predictors."""
        return replace(self, predictors=(predictor, *(p for p in self.predictors if p is not predictor)))

    @property
    def regressions(self) -> list[Modifier]:
        """One for each covariate, whichever predictors it acts on."""
        return list({m.covariate.label: m for p in self.predictors for m in p.regressions}.values())

    @property
    def has_effects(self) -> bool:
        """Whether it gives each treatment's effect against the reference."""
        unknown = (
            self.level.prefix and self.course and self.course.needs_baseline and not self.questions.baseline
        )
        return self.consistent and not unknown

    @property
    def time(self) -> float:
        """That answers are for, unless they say otherwise."""
        return float(self.questions.population.get(TIME, 0.0))

    @property
    def is_random(self) -> bool:
        return any(predictor.heterogeneity for predictor in self.predictors)

    @property
    def consistent(self) -> bool:
        """Whether every treatment has an effect against the reference."""
        return self.nodes == "treatments"

    @property
    def absolute(self) -> bool:
        """Whether the effects are the arms' own values, as in a pooled baseline, and not differences."""
        return self.nodes == "population"

    @property
    def keeps_arms(self) -> bool:
        """Whether some draws of each arm's predictor are needed."""
        checks = self.questions.checks
        if self.has_patients and (self.adjustment or not self.survival):
            return True  # for the error of integration, and for residual SDs
        return "predictive" in checks or (self.survival is not None and "loo" in checks)

    @property
    def baseline_study(self) -> int | None:
        """The study of `baseline from`."""
        return self.questions.baseline.study if self.questions.baseline else None

    @property
    def baseline_studies(self) -> list[int]:
        """Those whose value under the reference is reported. With populations, every study's is needed."""
        if self.adjustment and self.consistent:
            return list(range(len(self.trials.studies)))
        return [] if self.baseline_study is None else [self.baseline_study]

    def reference_arms(self, study: int | None) -> Array:
        """A study's arms of the reference or, without one, all its arms."""
        own = self.trials.study == study
        references = own & (self.trials.treatment == 0)
        return np.flatnonzero(references if references.any() else own)

    @cached_property
    def baseline_arms(self) -> Array:
        """Those of the study whose baseline the answers take."""
        own = self.adjustment and self.adjustment.by_name.get(str(self.questions.population.get(POPULATION)))
        return self.reference_arms(own.study if own and own.study is not None else self.baseline_study)

    @cached_property
    def baseline_columns(self) -> Array:
        """The arms whose predictors are needed in every draw, among the arms of every predictor in its
        turn."""
        arms = np.concatenate([np.zeros(0, int), *map(self.reference_arms, self.baseline_studies)])
        return np.ravel(np.add.outer(np.arange(len(self.predictors)) * len(self.trials.study), arms))

    @cached_property
    def variable(self) -> dict[str, Variable]:
        return {variable.symbol: variable for variable in self.variables}

    @cached_property
    def typical(self) -> dict[str, Array]:
        """A plausible value of each variable, as one draw."""
        return {variable.symbol: variable.typical[None] for variable in self.variables}

    @property
    def tau(self) -> Variable | None:
        heterogeneity = self.level.heterogeneity
        return self.variable[heterogeneity.symbol] if heterogeneity else None

    @cached_property
    def parameters(self) -> list[Variable]:
        """The variables that are reported."""
        return [variable for variable in self.variables if variable.reported]

    @cached_property
    def shifts(self) -> set[str]:
        """The symbols of the variables that only shift the mean of a prior."""
        return {prior.shift.symbol for variable in self.variables for prior in variable.priors if prior.shift}

    @cached_property
    def reported(self) -> list[Quantity]:
        """Everything whose draws are kept, in the order of their columns."""
        quantities: list[Quantity] = [*self.parameters, *self.derived]
        if self.level.prefix and self.has_effects:
            quantities.append(
                Quantity("d", "d", "treatment", tuple(t.label for t in self.trials.treatments[1:]))
            )
        if predicted := self.questions.predicted:
            quantities.append(Quantity("d", "d_predicted", "treatment", tuple(t.label for t in predicted)))
        if labels := tuple(self.trials.studies[study] for study in self.baseline_studies):
            quantities += [
                Quantity(p.key("baseline"), p.named("baseline"), "study", labels) for p in self.predictors
            ]
        return quantities

    @cached_property
    def keys(self) -> list[str]:
        return [key for quantity in self.reported for key in quantity.keys]

    def by_symbol(self, columns: Array) -> dict[str, Array]:
        """Split draws whose last axis runs over `keys`, or over the first of them."""
        ends = np.cumsum([0, *(quantity.size for quantity in self.reported)])
        spans = zip(self.reported, ends, ends[1:], strict=False)
        return {q.symbol: columns[..., start:end] for q, start, end in spans if end <= columns.shape[-1]}

    @cached_property
    def tabulated(self) -> list[Treatment]:
        """The reference, then the trialled treatments and the doses of `predict at`, in order."""
        reference, *others = self.trials.treatments
        return [reference, *sorted([*others, *self.questions.predicted], key=treatment_order)]

    @cached_property
    def shown(self) -> list[Treatment]:
        """The tabulated treatments, in the order in which they are shown."""
        return list(self.questions.order) or self.tabulated

    @cached_property
    def omitted_arms(self) -> Array:
        return np.isin(self.trials.study, list(self.omitted))

    @cached_property
    def fitted_blocks(self) -> tuple[Block, ...]:
        """The blocks as the fit sees them: the rows of the omitted studies say nothing."""
        if not self.omitted:
            return self.blocks
        return tuple(block.blanked(self.omitted_arms[block.arm]) for block in self.blocks)

    def row_weights(self, block: Block) -> Array:
        """The power to which each row's likelihood is raised, which is 0 in a study that is left out."""
        return np.asarray(block.inputs.get(WEIGHT, 1.0) * ~self.omitted_arms[block.arm])

    @cached_property
    def row_arms(self) -> Array:
        return np.concatenate([block.arm for block in self.blocks])

    @cached_property
    def points(self) -> list[Point]:
        trials, labels = self.trials, [label for block in self.blocks for label in self._row_labels(block)]
        rows = np.flatnonzero(np.concatenate([block.is_point for block in self.blocks]))
        studies = trials.study[self.row_arms[rows]].tolist()
        return [
            Point(trials.studies[study], labels[row], row, study not in self.omitted)
            for row, study in zip(rows.tolist(), studies, strict=True)
        ]

    def _row_labels(self, block: Block) -> Iterator[str]:
        arms = self.trials.arm_labels
        for row, (arm, added) in enumerate(zip(block.arm.tolist(), block.labels, strict=True)):
            label = arms[arm] if block.versus is None else f"{arms[arm]} vs {arms[block.versus[row]]}"
            yield f"{label}: {added}" if added else label

    @cached_property
    def gives_contrasts(self) -> Array:
        """Whether each study gives published contrasts, and not the outcomes of its arms."""
        arms = [block.arm for block in self.blocks if block.versus is not None]
        studies = self.trials.study[np.concatenate(arms)] if arms else np.zeros(0, int)
        return np.isin(np.arange(len(self.trials.studies)), studies)

    @cached_property
    def solves_risk(self) -> bool:
        """Whether baseline risk matters in a study that has no reference arm, and so must be solved for."""
        risk = self.level.risk
        return bool(
            self.consistent and risk and not self.trials.has_reference[risk.acts_in(self.trials)].all()
        )

    @cached_property
    def _by_label(self) -> dict[str, Treatment]:
        # Placebo may be in no trial, but it is dose 0 of any curve.
        placebo = [self.trials.placebo] if self.level.effects.dosing else []
        return {treatment.label: treatment for treatment in [*placebo, *self.tabulated]}

    def treatment(self, label: str, origin: Origin | None = None) -> Treatment:
        """The treatment that a user means by a label: a trialled one, any dose on a curve, or any
        combination of components."""
        if label in self._by_label:
            return self._by_label[label]
        if self.level.effects.components:
            return self._combination(label, origin)
        trials, dosing = self.trials, self.level.effects.dosing
        agent, _, typed = label.rpartition("@")
        if agent in trials.doses and NUMBER.fullmatch(typed) and "," not in typed:
            treatment = trials.dose_of(agent, float(typed))
            if treatment in trials.place or (agent in dosing and 0 <= float(typed) <= 1e12):
                return treatment
        hint = suggest(label, self._by_label)
        if label in trials.doses:
            hint = f"give its dose, as in {Treatment(label, trials.doses[label][0]).label}"
        elif agent in trials.doses and agent not in dosing:
            trialled = listing(map(number_text, trials.doses[agent]))
            hint = f"without a curve, only the trialled doses are known: {trialled}"
        raise error(f"model '{self.name}' has no treatment '{label}'", origin, hint)

    def _combination(self, label: str, origin: Origin | None) -> Treatment:
        components = self.level.effects.components
        assert components
        typed = split_label(label, components.separator, origin)
        parts = [self._part(part, origin) for part in typed]
        label = label if parts == typed else joined(parts, components.separator)
        asked = combination(label, parts or [self.trials.placebo])
        # Inactive parts tell trialled treatments apart, but make no new one.
        for parts_of in (attrgetter("parts"), components.active):
            if same := [treatment for treatment in self.tabulated if parts_of(treatment) == parts_of(asked)]:
                return same[0]
        if components.every_pair:
            known = set(components.interactions.values())
            for pair in (
                pair for pair in combinations(sorted(components.agents(asked)), 2) if pair not in known
            ):
                cause = (
                    f"in model '{self.name}' every two components interact, but no trial gave "
                    f"{listing(pair)} together"
                )
                raise error(
                    cause, origin, f"add 'predict at {quoted(label)}', so that they have an interaction too"
                )
        return asked

    def _part(self, part: Treatment, origin: Origin | None) -> Treatment:
        trials = self.trials
        if part in trials.parts or (part.dose and part.agent in self.level.effects.dosing):
            return part
        if part == Treatment(trials.placebo.agent) and trials.placebo in trials.place:
            return trials.placebo
        if Treatment(part.agent) in trials.parts:
            return Treatment(
                part.agent
            )  # One label may serve the models that lump its doses, and the others.
        hint = suggest(part.label, dict.fromkeys(each.label for each in trials.parts))
        if doses := trials.doses.get(part.agent):
            hint = f"give one of its trialled doses, as in {Treatment(part.agent, doses[0]).label}"
        raise error(f"model '{self.name}' has no component '{part.label}'", origin, hint)
