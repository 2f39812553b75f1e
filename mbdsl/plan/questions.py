"""What the user wants to know of a model, and the words in which to say it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Treatment
from mbdsl.plan.blocks import Block
from mbdsl.plan.formulas import Formula
from mbdsl.plan.priors import Prior

At: TypeAlias = Mapping[str, float | str]  # values of covariates, by column


@dataclass(frozen=True)
class Scale:
    """What effects and outcomes are called."""

    effect: str  # on its natural scale
    outcome: str
    observed: str  # for the axis of a figure
    is_ratio: bool = False  # whether the natural scale is the exponential of the link scale

    @property
    def on_link(self) -> str:
        return f"log {self.effect}" if self.is_ratio else self.effect

    def natural(self, effect: Array) -> Array:
        return np.exp(np.minimum(effect, 700)) if self.is_ratio else effect


@dataclass(frozen=True, eq=False)
class Outcome:
    """How the predictor of a new arm gives its absolute outcome."""

    block: Block  # the rows of one arm of one patient: one row, or one for each cut-off
    link: Formula  # the predictor at which a row has the value `outcome`
    support: tuple[float, float]  # of the outcome
    threshold: Formula = 0.0  # what a row takes off the predictor, such as its cut-off
    settings: tuple[str, ...] = ()  # the inputs that `predict with` may set, such as the followup

    @property
    def cutoffs(self) -> tuple[str, ...]:
        return tuple(filter(None, self.block.labels))


@dataclass(frozen=True)
class ReferenceOutcome:
    """What the `baseline` statement says. With no value, prior or study, it is pooled from the trials."""

    text: str
    value: float | None = None
    prior: Prior | None = None
    on_link_scale: bool = False
    predictive: bool = False
    row: int = 0  # of the outcome, at which a pooled baseline is matched to the model
    study: int | None = None  # whose fitted value it is

    @property
    def pooled(self) -> bool:
        return self.value is None and self.prior is None and self.study is None


@dataclass(frozen=True, eq=False)
class Questions:
    better: str | None = None
    baseline: ReferenceOutcome | None = None
    predicted: tuple[Treatment, ...] = ()  # the doses of `predict at` that no trial had
    population: At = field(default_factory=dict)  # that absolute outcomes and decisions are for
    effects_at: At = field(default_factory=dict)  # that relative effects and ranks are for
    checks: tuple[str, ...] = ()
    splits: tuple[tuple[int, int], ...] = ()  # the comparisons that `diagnose nodesplit` names
    direct_prior: Prior | None = None  # of the direct estimate in a node-split
    outcome_title: str = ""
    base_case: bool = False
    order: tuple[Treatment, ...] = ()  # every tabulated treatment, or none if the spec gives no order
    chronology: tuple[tuple[Treatment, ...], ...] = ()  # what each of its labels stands for, the oldest first
    focus: Treatment | None = None
    target_effects: tuple[float, ...] = ()  # against the reference, on the natural scale
    equivalents: tuple[Treatment, ...] = ()  # whose effect each agent's dose is to match
    times: tuple[float, ...] = ()  # of `predict at time`
    timed_effects: tuple[float, ...] = ()  # of `target_time`: against the reference, on the natural scale


class UsedPrior(NamedTuple):
    parameter: str
    prior: str
    default: bool


class Passage(NamedTuple):
    """In an equation, _{...} is a subscript and ^{...} a superscript. No text of the user's enters one."""

    text: str
    is_equation: bool = False


@dataclass(frozen=True, eq=False)
class Description:
    """The model and its data in words. Nothing is ever worked out from these."""

    title: str = ""
    methods: tuple[tuple[Passage, ...], ...] = ()  # paragraphs
    notation: tuple[tuple[Passage, ...], ...] = ()  # those that hold the equations, and no text of the user's
    priors: tuple[UsedPrior, ...] = ()
    notes: tuple[str, ...] = ()
    cautions: Mapping[str, str] = field(default_factory=dict)  # by parameter, on a prior that looks mistaken
    unit_bound: tuple[str, ...] = ()  # the parameters that agents could share only with a `common_dose`
    in_common_doses: bool = False  # whether the curves count doses in multiples of a common dose
    assumptions: tuple[str, ...] = ()  # what could be wrong, if a free effect for each treatment fits better
    roles: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by file
    selection: tuple[str, ...] = ()  # what `where` asks of an arm, as in "year was above 1990"
    patients: int | None = None
    left_out: tuple[str, ...] = ()  # the studies that `where` removed
    fingerprint: str = ""  # equal for the same data points, however the treatments are named or grouped
