"""The questions that a fit can answer, each as a DataFrame."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from mbdsl.analysis import Fitted, contrasts, doses, populations, predictions, ranks
from mbdsl.analysis import times as over_time
from mbdsl.analysis.components import component_rows
from mbdsl.analysis.estimates import named
from mbdsl.analysis.lifetimes import lifetimes
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import LEVEL
from mbdsl.api.frames import data_frame
from mbdsl.data.trials import Treatment
from mbdsl.ir.problems import Origin, choose, error
from mbdsl.plan.adjustment import Adjustment
from mbdsl.plan.comparable import check_comparable
from mbdsl.plan.questions import At

if TYPE_CHECKING:
    import pandas as pd

Labels = Iterable[str] | None
Scale = Literal["link", "natural"]


@dataclass(frozen=True, eq=False, repr=False)
class Answers:
    """Treatments are labels, such as "placebo" or "sumatriptan@75"; on a curve, any dose will do.

    `at` gives covariate values, in place of those of `predict with`. `new_study` adds the variation between
    studies. `level` is the probability of an interval. Without arguments, an answer is the table that was
    reported, and saved.
    """

    record: Fitted

    def contrasts(
        self,
        treatments: Labels = None,
        *,
        versus: str | None = None,
        scale: Scale = "link",
        new_study: bool = False,
        at: At | None = None,
        level: float = LEVEL,
    ) -> "pd.DataFrame":
        """Each treatment against each earlier one, or against `versus` alone. The natural scale is a ratio
        under a log-like link. A contrast that is beyond the data has no row."""
        estimates = self.record.estimates
        chosen = estimates.treatments(treatments)
        if versus is not None:
            control = self._versus(versus)
            if not (others := [t for t in (self._shown(treatments)) if t != control]):
                raise error(
                    f"there is nothing to compare with {control.label}", hint="name another treatment"
                )
            chosen = [control, *others]
            rows = list(contrasts.contrasts(estimates, chosen, scale, at, new_study, True, level))
        else:
            chosen = chosen if chosen[1:] else [self._versus(None), *chosen]
            rows = self._contrasts(chosen, scale, at, new_study, level)
        if not rows:
            check_comparable(estimates.plan, chosen)
        return data_frame(rows, "treatment", "versus")

    def components(self, *, level: float = LEVEL) -> "pd.DataFrame":
        """On the link scale, the effect of each component, of any that always come together, and of each
        interaction."""
        record = self.record
        rows = record.components if level == LEVEL else []
        return data_frame(
            rows or component_rows(record.estimates, record.unidentified, level), "kind", "component"
        )

    def league(
        self,
        treatments: Labels = None,
        *,
        scale: Scale = "natural",
        statistic: str | None = None,
        new_study: bool = False,
        at: At | None = None,
        level: float = LEVEL,
    ) -> "pd.DataFrame":
        """Each row against each column: the median and interval as text, or a `statistic` such as
        "median"."""
        import pandas as pd

        estimates, plan = self.record.estimates, self.record.plan
        chosen, reading = (
            self._shown(treatments),
            f"{contrasts.measure(plan.scale, scale)} of the row",
        )
        if estimates.beyond(at):
            reading += " (extrapolated)"
        labels = [treatment.label for treatment in chosen]
        cells: list[list[Any]]
        if statistic is None:
            rows = self._contrasts(estimates.treatments(treatments), "link", at, new_study, level)
            cells = contrasts.league_text(rows, labels, scale == "natural" and plan.scale.is_ratio)
            labels = [f"{t.label} (extrapolated)" if estimates.extrapolated(t) else t.label for t in chosen]
        else:
            cells = contrasts.league_numbers(estimates, chosen, scale, statistic, at, new_study, level)
        return pd.DataFrame(
            cells, pd.Index(labels, name=reading), pd.Index(labels, name="against the column")
        )

    def predictions(
        self,
        treatments: Labels = None,
        *,
        new_study: bool = False,
        at: At | None = None,
        level: float = LEVEL,
    ) -> "pd.DataFrame":
        """The absolute outcome under each treatment, from `baseline`."""
        estimates = self.record.estimates
        treatments = self._within_reach(treatments)
        usual = treatments is None and at is None and not new_study and level == LEVEL
        rows = self.record.predictions if usual else []
        rows = rows or predictions.predictions(
            estimates, estimates.treatments(treatments), at, new_study, level
        )
        return data_frame(rows, "treatment", "cutoff")

    def absolute_effects(
        self,
        treatments: Labels = None,
        *,
        versus: str | None = None,
        new_study: bool = False,
        at: At | None = None,
        level: float = LEVEL,
    ) -> "pd.DataFrame":
        """Risk ratios, risk differences and numbers needed to treat, against the reference or `versus`."""
        estimates = self.record.estimates
        treatments = self._within_reach(treatments)
        usual = treatments is None and versus is None and at is None and not new_study and level == LEVEL
        rows: Iterable[Row] = self.record.absolute_effects if usual else []
        chosen, control = estimates.treatments(treatments), self._versus(versus)
        rows = rows or predictions.absolute_effects(estimates, chosen, control, at, new_study, level)
        return data_frame(rows, "treatment", "versus", "cutoff", "measure")

    def ranks(
        self, treatments: Labels = None, *, at: At | None = None, level: float = LEVEL
    ) -> "pd.DataFrame":
        """SUCRA, the probability of being best, and the mean and median rank with its interval."""
        return data_frame(self._ranks(treatments, at, level), "treatment").drop(columns="probabilities")

    def rank_probabilities(self, treatments: Labels = None, *, at: At | None = None) -> "pd.DataFrame":
        """The probability that each treatment has each rank, 1 being the best."""
        ranked = self._ranks(treatments, at, LEVEL)
        rows = ({"treatment": row["treatment"]} | dict(enumerate(row["probabilities"], 1)) for row in ranked)
        return data_frame(rows, "treatment").rename_axis(columns="rank")

    def effective_doses(
        self,
        agents: Labels = None,
        *,
        percents: Sequence[float] = (50, 90),
        within_trials: bool = False,
        level: float = LEVEL,
    ) -> "pd.DataFrame":
        """ED50 and ED90 in the data's units: of the plateau, or of the largest effect in the trialled
        range."""
        estimates = self.record.estimates
        chosen = doses.agents_with_curves(estimates, agents)
        usual = agents is None and not within_trials and level == LEVEL
        if usual and isinstance(percents, tuple) and percents == (50, 90):
            return data_frame(self.record.doses, "agent", "dose")
        return data_frame(
            doses.effective_doses(estimates, chosen, percents, within_trials, level), "agent", "dose"
        )

    def target_doses(
        self,
        effect: float,
        agents: Labels = None,
        *,
        scale: Scale = "natural",
        versus: str | None = None,
        at: At | None = None,
        up_to: float = doses.FURTHEST,
        level: float = LEVEL,
    ) -> "pd.DataFrame":
        """The lowest dose of each agent that reaches an effect, such as an odds ratio of 3, against the
        reference. It is sought `up_to` so many times the agent's top trialled dose."""
        estimates = self.record.estimates
        chosen = doses.agents_with_curves(estimates, agents)
        self._within_reach(None if versus is None else [versus])
        target = doses.target_level(estimates, effect, self._versus(versus), scale, at)
        return data_frame(doses.doses_reaching(estimates, chosen, target, at, up_to, level), "agent")

    def equivalent_doses(
        self,
        treatment: str,
        agents: Labels = None,
        *,
        at: At | None = None,
        up_to: float = doses.FURTHEST,
        level: float = LEVEL,
    ) -> "pd.DataFrame":
        """The lowest dose of each agent that has the same effect as a treatment."""
        estimates = self.record.estimates
        chosen = doses.agents_with_curves(estimates, agents)
        self._within_reach([treatment])
        target = estimates.effects([self._versus(str(treatment))], at)
        return data_frame(doses.doses_reaching(estimates, chosen, target, at, up_to, level), "agent")

    def populations(self, names: Labels = None, *, level: float = LEVEL) -> "pd.DataFrame":
        """In each population, or those named: the conditional `effects`, the `marginal_effects`, both on the
        link scale, and the `predictions` that are averaged over its patients."""
        rows = self._in_populations(names, level)[0]
        return data_frame(rows, "population", "answer", "treatment", "cutoff")

    def population_ranks(self, names: Labels = None) -> "pd.DataFrame":
        """In each population, by the conditional and by the marginal effects."""
        if not (rows := self._in_populations(names, LEVEL)[1]):
            hint = "add 'better higher' or 'better lower'"
            raise error(f"model '{self.record.name}' does not say which way is better", hint=hint)
        return data_frame(rows, "population", "by", "treatment").drop(columns="probabilities")

    def overlap(self) -> "pd.DataFrame":
        """How far each population lies from the patient rows."""
        self._adjustment()
        return data_frame(self.record.overlap, "population", "covariate")

    def residual_sds(self) -> "pd.DataFrame":
        """Of each arm of patient rows, under a normal likelihood."""
        if not self.record.residual_sds:
            raise error(f"model '{self.record.name}' has no patient rows with a normal outcome")
        return data_frame(self.record.residual_sds, "study", "treatment")

    def _adjustment(self) -> Adjustment:
        if not (adjustment := self.record.estimates.plan.adjustment):
            hint = "it needs 'data patients', and a covariate in 'regress' or 'adjust'"
            raise error(f"model '{self.record.name}' has no populations", hint=hint)
        return adjustment

    def _in_populations(self, names: Labels, level: float) -> tuple[list[Row], list[Row]]:
        record, by_name = self.record, self._adjustment().by_name
        saved = list(dict.fromkeys(row["population"] for row in record.populations))
        chosen = saved if names is None else named(names)
        for name in chosen:
            choose(name, by_name, "population", Origin())
        if level != LEVEL or not set(chosen) <= set(saved):
            return populations.answers(record.estimates, [by_name[name] for name in chosen], level)
        effects, ranked = (
            [row for row in rows if row["population"] in chosen]
            for rows in (record.populations, record.population_ranks)
        )
        return effects, ranked

    def times(
        self,
        times: float | Sequence[float] | None = None,
        treatments: Labels = None,
        *,
        at: At | None = None,
        level: float = LEVEL,
    ) -> "pd.DataFrame":
        """At each time, the effects against the reference, the areas under them since time 0, and any
        absolute outcomes. Effects are on the link scale. The default times are those of `predict at time`."""
        record, estimates = self.record, self.record.estimates
        rows: Iterable[Row] = record.times
        if not (rows and times is None and treatments is None and at is None and level == LEVEL):
            asked = (
                (record.plan.questions.times or [record.plan.time])
                if times is None
                else np.ravel(times).tolist()
            )
            rows = over_time.at_times(estimates, estimates.treatments(treatments), asked, at, level)
        return data_frame(rows, "answer", "time", "treatment").sort_index(
            level="answer", sort_remaining=False
        )

    def lifetimes(
        self, treatments: Labels = None, *, at: At | None = None, level: float = LEVEL
    ) -> "pd.DataFrame":
        """The median, the mean and the restricted mean time to the event, in a survival model. A mean that
        may be infinite is left out. The restricted mean, `rmst`, is up to the time of the model's answers."""
        record = self.record
        if not record.plan.survival:
            raise error(f"model '{record.name}' is not a survival model", hint="see predictions()")
        rows: Iterable[Row] = record.lifetimes
        if not (rows and treatments is None and at is None and level == LEVEL):
            rows = lifetimes(record.estimates, record.estimates.treatments(treatments), at, level)
        return data_frame(rows, "answer", "treatment")

    def target_times(
        self,
        effect: float,
        treatments: Labels = None,
        *,
        scale: Scale = "natural",
        versus: str | None = None,
        at: At | None = None,
        level: float = LEVEL,
    ) -> "pd.DataFrame":
        """When each treatment first reaches an effect against the reference, or against `versus`."""
        estimates, reference = self.record.estimates, self._versus(None)
        target = float(doses.target_level(estimates, effect, reference, scale, at)[0, 0])
        rows = over_time.times_reaching(
            estimates, self._shown(treatments), target, self._versus(versus), at, level
        )
        return data_frame(rows, "treatment")

    def _shown(self, labels: Labels) -> list[Treatment]:
        """Those named, or else all in the spec's order."""
        return self.record.plan.shown if labels is None else self.record.estimates.treatments(labels)

    def _within_reach(self, labels: Labels) -> Labels:
        """Refuses a treatment that is named, but that the trials cannot compare with the reference."""
        if labels is not None:
            labels = named(labels)
            check_comparable(self.record.plan, [self._versus(None), *self._shown(labels)])
        return labels

    def _versus(self, label: str | None) -> Treatment:
        return self.record.estimates.treatments(None if label is None else [label])[0]

    def _contrasts(
        self, chosen: list[Treatment], scale: str, at: At | None, new_study: bool, level: float
    ) -> list[Row]:
        record = self.record
        usual = at is None and not new_study and level == LEVEL
        if usual and chosen == record.paired and scale in ("link", "natural"):
            return record.contrasts if scale == "link" else record.natural_contrasts
        return list(contrasts.contrasts(record.estimates, chosen, scale, at, new_study, level=level))

    def _ranks(self, labels: Labels, at: At | None, level: float) -> list[Row]:
        record, estimates = self.record, self.record.estimates
        if labels is None and at is None and level == LEVEL and record.ranks:
            return record.ranks
        chosen = (
            ranks.ranked(record.plan, estimates.checked(at))
            if labels is None
            else estimates.treatments(labels)
        )
        return list(ranks.ranks(estimates, chosen, at, level))
