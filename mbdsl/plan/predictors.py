"""A predictor is one number for each arm that treatment acts on: a baseline, an effect, and a random
effect."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Treatment, Trials
from mbdsl.plan.effects import Effects
from mbdsl.plan.variables import Source

LEVEL = "level"  # the name of the predictor of a model that has only one


@dataclass(frozen=True, eq=False)
class Baselines:
    """Each study's own level. It is the value at the study's anchor, and the prior on it is about that."""

    symbol: str
    studies: Array  # those that have one, in order. A study of published contrasts has none
    averaged: Array  # for every study: whether its anchor is the average of its arms, or else its first arm

    def weights(self, trials: Trials) -> Array:
        """Each arm's weight in its study's anchor."""
        first = np.isin(np.arange(len(trials.study)), trials.baseline)
        share = 1 / np.bincount(trials.study)
        return np.where(self.averaged[trials.study], share[trials.study], first)


@dataclass(frozen=True)
class Heterogeneity:
    """Random effects. Each arm departs from its mean by tau times its `arm_sds` times a standard normal."""

    symbol: str  # of tau
    # "correlated": two contrasts of a study have correlation 1/2. "uncorrelated": they have none.
    # "absolute": there are no contrasts, and each arm's own value has SD tau.
    structure: Literal["correlated", "uncorrelated", "absolute"]

    def arm_sds(self, trials: Trials) -> Array:
        sds = np.full(len(trials.study), 0.5**0.5 if self.structure == "correlated" else 1.0)
        if self.structure == "uncorrelated":
            sds[trials.baseline] = 0
        return sds


@dataclass(frozen=True, eq=False)
class Covariate:
    column: str
    level: str | None  # that it indicates, if the column is text
    levels: tuple[str, ...]  # all that a column of text has
    values: Array  # of each study. For baseline risk they are crude, and NaN without a reference arm
    centre: float
    latent: bool = False  # whether it is baseline risk, which the model works out
    limits: tuple[float, float] = (0.0, 0.0)  # of its values in the studies that compare their arms
    # Whether it marks the studies that are open to the bias named by `level`. Then it has no column, and
    # every answer is at its centre, 0.
    bias: bool = False
    # If it differs between patients, whether it does so in the patient rows of each study. Then `values` are
    # the studies' means, and `limits` are about those of the patients.
    seen: Array | None = None

    @property
    def of_patients(self) -> bool:
        return self.seen is not None

    def of_studies(self, studies: Array) -> "Covariate":
        return replace(
            self, values=self.values[studies], seen=None if self.seen is None else self.seen[studies]
        )

    @property
    def label(self) -> str:
        if self.bias:
            return f"bias[{self.level}]"
        return self.column if self.level is None else f"{self.column}={self.level}"

    @property
    def centred(self) -> Array:
        return np.asarray(np.nan_to_num(self.values - self.centre))


@dataclass(frozen=True, eq=False)
class Modifier:
    """Adds a slope times the study's centred covariate to each arm's mean effect (NICE DSU TSD 3)."""

    covariate: Covariate
    slope: Source  # indexed by agent. Its one constant is 0, the slope of the reference
    index: Array  # which of those values each arm takes. If they are summed, a column for each of its parts
    summed: bool = False  # whether a treatment's slope is the sum of its components'

    @property
    def columns(self) -> Array:
        """(slopes of an arm, arms)"""
        return np.atleast_2d(self.index.T)

    @property
    def symbol(self) -> str:
        assert self.slope.symbol
        return self.slope.symbol

    def slopes_of(self, treatments: list[Treatment], trials: Trials) -> Array:
        """Which value each treatment takes. An untrialled dose takes its agent's."""
        if self.summed:
            return self._by_parts(treatments)
        trialled = dict(zip(trials.treatment.tolist(), self.index.tolist(), strict=True))
        return np.array(
            [
                trialled[trials.place[t]]
                if t in trials.place
                else self.slope.index.get(t.agent, self.slope.size)
                for t in treatments
            ]
        )

    def _by_parts(self, treatments: list[Treatment]) -> Array:
        slope = self.slope
        agents = ({part.agent for part in t.parts} & slope.index.keys() for t in treatments)
        rows = [sorted(slope.index[agent] for agent in own) for own in agents]
        width = max(1, *map(len, rows))
        return np.array([row + [slope.size] * (width - len(row)) for row in rows])

    def with_arms(self, treatments: list[Treatment], trials: Trials) -> Array:
        """The index, with further arms that have these treatments."""
        if self.summed:
            return self.slopes_of([*(trials.treatments[i] for i in trials.treatment), *treatments], trials)
        return np.append(self.index, self.slopes_of(treatments, trials))

    def acts_in(self, trials: Trials) -> Array:
        """The studies whose arms have different slopes. In the others it cancels."""
        differs = self.columns != self.columns[:, trials.baseline[trials.study]]
        return np.unique(trials.study[differs.any(axis=0)])


@dataclass(frozen=True, eq=False)
class Predictor:
    name: str
    unit: float  # the size of an ordinary effect on its scale: 1, but for outcomes in their own units
    baselines: Baselines | None
    effects: Effects
    modifiers: tuple[Modifier, ...]
    heterogeneity: Heterogeneity | None
    prefix: str = ""  # of its names in priors and results, as in plateau.tau. `level` alone has none
    positive: bool = False  # whether it is the log of the parameter that users name

    @property
    def treated(self) -> bool:
        """If not, it is a parameter of each study, which its arms share."""
        return bool(self.effects.terms) or self.name == LEVEL

    def key(self, name: str) -> str:
        """What users call one of its variables."""
        return f"{self.prefix}.{name}" if self.prefix else name

    def named(self, name: str) -> str:
        """What formulas call one of this predictor's arrays or equations."""
        return name if self.name == LEVEL and not self.prefix else f"{self.name}_{name}"

    @property
    def regressions(self) -> tuple[Modifier, ...]:
        """The modifiers that describe a population, as a bias does not."""
        return tuple(modifier for modifier in self.modifiers if not modifier.covariate.bias)

    @property
    def risk(self) -> Modifier | None:
        """The regression on baseline risk."""
        return next((modifier for modifier in self.modifiers if modifier.covariate.latent), None)

    @property
    def symbols(self) -> list[str]:
        """Of the variables that the mean effects depend on."""
        return [*self.effects.symbols, *(modifier.symbol for modifier in self.modifiers)]
