"""One fitted model: its plan, its draws, and every number and verdict that is reported of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from mbdsl.analysis import doses, parameters, patients, populations, predictions, ranks, summaries, times
from mbdsl.analysis.check import Check
from mbdsl.analysis.components import component_rows, out_of_reach, with_treatments
from mbdsl.analysis.contrasts import contrasts
from mbdsl.analysis.deviance import Goodness, PointDeviance, goodness, log_determinant, point_deviances
from mbdsl.analysis.direct.pairs import Pairs
from mbdsl.analysis.direct.results import pairwise, trial_results
from mbdsl.analysis.direct.scoring import medians
from mbdsl.analysis.direct.studies import covariate_rows, study_rows
from mbdsl.analysis.estimates import Estimates
from mbdsl.analysis.folders import without_folders
from mbdsl.analysis.identification import Finding, uninformed
from mbdsl.analysis.lifetimes import lifetimes
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import Summary
from mbdsl.analysis.trust import failure, is_sound
from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Treatment
from mbdsl.ir.problems import Origin, choose, error, listing, percent
from mbdsl.plan import Plan
from mbdsl.plan.comparable import within_reach
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.population import values_at
from mbdsl.plan.questions import UsedPrior
from mbdsl.plan.timing import NEEDS_BASELINE
from mbdsl.plan.units import SQUARES
from mbdsl.sampling import Posterior

MOST_PAIRED = 100  # treatments. Above this, each is reported against the reference alone
RARELY = 0.01


class Reported:
    """A result whose tables are worked out when they are first needed, unless they were saved."""

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Each saved table takes the place of the cached property of its name."""
        assert all(isinstance(getattr(type(self), name), cached_property) for name in saved)
        vars(self).update(saved)


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(Reported):
    plan: Plan
    posterior: Posterior
    further: Mapping[str, "Fitted"] = field(default_factory=dict)  # "ume", "baseline" and the like
    checks: Mapping[str, Check] = field(default_factory=dict)  # by `diagnose` word

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the draws once, and no path."""
        working = ("draws", "estimates", "pairs", "views", "_in_populations")
        for name, member in vars(Fitted).items() if self.plan.has_patients else ():
            if isinstance(member, cached_property) and name not in working:
                getattr(self, name)  # It may need the patients, who are left out.
        state = {name: value for name, value in vars(self).items() if name not in working}
        return state | {"plan": without_folders(self.plan)}

    @property
    def name(self) -> str:
        return self.plan.name

    @property
    def baseline(self) -> "Fitted | None":
        return self.further.get("baseline")

    @cached_property
    def draws(self) -> dict[str, Array]:
        """Each reported quantity by its symbol, as (draws, elements), with the chains run together."""
        return self.plan.by_symbol(self.posterior.draws.reshape(self.posterior.size, -1))

    @property
    def with_arms(self) -> tuple[dict[str, Array], Array]:
        """The draws for which each arm's predictor was kept, and those predictors. The fit says nothing of
        a study that it leaves out, so there they are the crude values."""
        assert self.posterior.arms is not None
        draws, arms = np.hsplit(np.concatenate(self.posterior.arms), [self.posterior.draws.shape[-1]])
        omitted, crude = (
            np.tile(x, len(self.plan.predictors)) for x in (self.plan.omitted_arms, Evidence(self.plan).crude)
        )
        return self.plan.by_symbol(draws), np.where(omitted, crude, arms)

    @cached_property
    def estimates(self) -> Estimates:
        if not self.plan.consistent:
            raise error("this fit gives no indirect contrasts, ranks or predictions", hint="see parameters()")
        if not self.plan.has_effects:
            raise error(
                NEEDS_BASELINE.format(self.name), hint="add 'baseline from STUDY', or see parameters()"
            )
        return Estimates(
            self.plan, self.draws, (self.baseline.plan, self.baseline.draws) if self.baseline else None
        )

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs(self.plan, medians(self.draws))

    @cached_property
    def views(self) -> dict[str, "Fitted"]:
        """Each treated parameter as an ordinary network, made of the studies' own estimates of it."""
        views = {}
        for predictor in () if self.plan.survival else parameters.examined(self.plan):
            views[predictor.prefix] = view = Fitted(*parameters.alone(self.plan, self.posterior, predictor))
            flagged = (
                key.removeprefix(predictor.key(""))
                for key in self.unidentified
                if key.startswith(predictor.key(""))
            )
            view.restore({"failure": self.failure, "unidentified": frozenset(flagged)})
        return views

    def of_parameter(self, name: str | None = None) -> "Fitted":
        """One of `views`, by default the first, with its part of the tables and the checks. A fit without
        treated parameters is its own."""
        if not self.views and name is None:
            return self
        name = next(iter(self.views)) if name is None else name
        choose(name, self.views, f"treated parameter of model '{self.name}'", Origin())

        def own(rows: list[Row]) -> list[Row]:
            return [row for row in rows if row["parameter"] == name]

        checks = {
            word: replace(
                check, rows=own(check.rows), index=check.index[1:], **check.facts["parameters"][name]
            )
            if "parameters" in check.facts
            else check
            for word, check in self.checks.items()
        }
        view = replace(self.views[name], checks=checks)
        view.restore({"trial_results": own(self.trial_results), "pairwise": own(self.pairwise)})
        view.restore({"failure": self.failure, "unidentified": self.views[name].unidentified})
        return view

    def _of_each_parameter(self, table: str) -> list[Row]:
        return [
            {"parameter": name, **row} for name, view in self.views.items() for row in getattr(view, table)
        ]

    @property
    def converged(self) -> bool:
        return self.failure is None

    @property
    def comparable_dic(self) -> float:
        """DIC, with what a correlation over time adds to the deviance."""
        return self.goodness.dic + log_determinant(self.plan, self.draws)

    @property
    def priors(self) -> list[UsedPrior]:
        further = self.baseline.priors if self.baseline else []
        return list(dict.fromkeys([*self.plan.description.priors, *further]))

    @cached_property
    def unidentified(self) -> frozenset[str]:
        """The keys that `warnings` name."""
        return frozenset(key for finding in self.warnings for key in finding.parameters)

    @property
    def paired(self) -> list[Treatment]:
        """The treatments of which every pair is reported. There may be none."""
        choices = (self.plan.tabulated, list(self.plan.trials.treatments))
        return next((treatments for treatments in choices if len(treatments) <= MOST_PAIRED), [])

    # The rest are the reported tables. One that does not apply is empty.

    @cached_property
    def failure(self) -> Finding | None:
        """Why no number from this fit can be trusted."""
        own = (
            None if is_sound(self.plan, self.posterior) else failure(self.plan, self.posterior, self.warnings)
        )
        return own or (self.baseline.failure if self.baseline else None)

    @cached_property
    def warnings(self) -> list[Finding]:
        if self.plan.nodes == "designs":
            return []  # Only its deviance is used, and most of its effects rest on one study each.
        further = self.baseline.warnings if self.baseline else []
        own = with_treatments(self.plan, uninformed(self.plan, self.draws))
        return [*own, *further, *self._impossible_outcomes()]

    @cached_property
    def goodness(self) -> Goodness:
        return goodness(self.plan, self.posterior)

    @cached_property
    def points(self) -> list[PointDeviance]:
        return point_deviances(self.plan, self.posterior)

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        by_key = summaries.parameter_summaries(self.plan, self.posterior)
        for treatment in out_of_reach(self.plan):
            by_key.pop(f"d[{treatment.label}]", None)
        if pooled := self.baseline:
            keys = (
                key for v in pooled.plan.parameters if v.symbol not in self.plan.variable for key in v.keys
            )
            by_key |= {key: pooled.summaries[key] for key in keys}
        return by_key

    @cached_property
    def classes(self) -> dict[str, dict[str, Summary]]:
        return summaries.class_summaries(self.plan, self.draws)

    @cached_property
    def effects(self) -> list[Row]:
        """Each tabulated treatment against the reference, on the link scale."""
        return self._contrasts(self.plan.tabulated, "link", against_first=True)

    @cached_property
    def new_study(self) -> list[Row]:
        """The same in a new study."""
        return self._contrasts(
            self.plan.tabulated if self.plan.is_random else [], "link", True, against_first=True
        )

    @cached_property
    def natural_new_study(self) -> list[Row]:
        return self._contrasts(
            self.plan.tabulated if self.plan.is_random else [], "natural", True, against_first=True
        )

    @cached_property
    def contrasts(self) -> list[Row]:
        """Every two of `paired` or, without those, `effects`."""
        return self._contrasts(self.paired, "link") or self.effects

    @cached_property
    def natural_contrasts(self) -> list[Row]:
        if not self.plan.scale.is_ratio:
            return self.contrasts
        return self._contrasts(self.paired or self.plan.tabulated, "natural", against_first=not self.paired)

    @cached_property
    def predicted_effects(self) -> list[Row]:
        """As `effects`, in the population that predictions are for, if that sets any covariate."""
        plan, at = self.plan, self.plan.questions.population
        if not (
            plan.has_effects
            and any(each.covariate.column in values_at(plan, at) for each in plan.regressions)
        ):
            return []
        return list(contrasts(self.estimates, plan.tabulated, at=at, against_first=True))

    @cached_property
    def predictions(self) -> list[Row]:
        return predictions.predictions(self.estimates, self.plan.tabulated) if self._predicts else []

    @cached_property
    def absolute_effects(self) -> list[Row]:
        if not self._predicts:
            return []
        reference, *others = self.plan.tabulated
        return list(predictions.absolute_effects(self.estimates, others, reference))

    @cached_property
    def ranks(self) -> list[Row]:
        treatments = ranks.ranked(self.plan) if self.plan.questions.better and self.plan.has_effects else []
        return list(ranks.ranks(self.estimates, treatments)) if treatments[1:] else []

    @cached_property
    def components(self) -> list[Row]:
        has_parts = self.plan.level.effects.components and self.plan.has_effects
        return list(component_rows(self.estimates, self.unidentified)) if has_parts else []

    @cached_property
    def doses(self) -> list[Row]:
        agents = list(self.plan.level.effects.dosing)
        return list(doses.effective_doses(self.estimates, agents)) if agents and self.plan.has_effects else []

    @cached_property
    def overlap(self) -> list[Row]:
        """How far each population lies from the patient rows."""
        return list(populations.overlap(self.plan, populations.reported(self.plan)))

    @cached_property
    def _in_populations(self) -> tuple[list[Row], list[Row]]:
        if not (self.plan.has_effects and (chosen := populations.reported(self.plan))):
            return [], []
        return populations.answers(self.estimates, chosen)

    @cached_property
    def populations(self) -> list[Row]:
        """Conditional and marginal effects, and absolute outcomes, in each."""
        return self._in_populations[0]

    @cached_property
    def population_ranks(self) -> list[Row]:
        return self._in_populations[1]

    @cached_property
    def residual_sds(self) -> list[Row]:
        """Of each arm of patient rows, if their outcome is normal."""
        is_normal = any(each.name == SQUARES for block in self.plan.blocks for each in block.equations)
        return list(patients.residual_sds(self.plan, *self.with_arms)) if is_normal else []

    @cached_property
    def times(self) -> list[Row]:
        """The answers at each time of `predict at time`."""
        asked = self.plan.questions.times
        return list(times.at_times(self.estimates, self.plan.tabulated, asked)) if asked else []

    @cached_property
    def lifetimes(self) -> list[Row]:
        """The median and the mean time to the event."""
        is_known = self.plan.survival and self.plan.questions.baseline
        return list(lifetimes(self.estimates, self.plan.tabulated)) if is_known else []

    @cached_property
    def time_ranks(self) -> list[Row]:
        asked = self.plan.questions.times
        return (
            list(times.ranks_at_times(self.estimates, asked)) if asked and self.plan.questions.better else []
        )

    @cached_property
    def target_times(self) -> list[Row]:
        """For each effect of `target_time`, when each treatment reaches it."""
        plan = self.plan
        return [
            {"target": effect, **row}
            for effect in plan.questions.timed_effects
            for row in times.times_reaching(
                self.estimates,
                plan.shown,
                np.log(effect) if plan.scale.is_ratio else effect,
                plan.tabulated[0],
            )
        ]

    @cached_property
    def target_doses(self) -> list[Row]:
        """For each effect of `target_dose`, the lowest dose of each agent that reaches it."""
        rows, reference = [], self.plan.trials.treatments[0]
        for effect in self.plan.questions.target_effects:
            level = doses.target_level(self.estimates, effect, reference, "natural", None)
            rows += [{"target": effect, **row} for row in self._doses_reaching(level)]
        return rows

    @cached_property
    def equivalent_doses(self) -> list[Row]:
        """For each treatment of `equivalent_dose`, the lowest dose of each other agent with its effect."""
        return [
            {"equivalent_to": treatment.label, **row}
            for treatment in self.plan.questions.equivalents
            for row in self._doses_reaching(self.estimates.effects([treatment]))
            if row["agent"] != treatment.agent
        ]

    def _doses_reaching(self, level: Array) -> Iterator[Row]:
        agents = list(self.plan.level.effects.dosing)
        return doses.doses_reaching(self.estimates, agents, level, None, doses.FURTHEST)

    @cached_property
    def studies(self) -> list[Row]:
        return list(study_rows(self.plan)) if self._compares else []

    @cached_property
    def covariates(self) -> list[Row]:
        """By comparison."""
        return list(covariate_rows(self.pairs)) if self._compares else []

    @cached_property
    def trial_results(self) -> list[Row]:
        if self.plan.level.prefix and self._compares:
            return self._of_each_parameter("trial_results")
        return list(trial_results(self.pairs)) if self._compares else []

    @cached_property
    def pairwise(self) -> list[Row]:
        """A meta-analysis of each direct comparison, beside the network's estimate if there is one."""
        if self.plan.level.prefix and self._compares:
            return self._of_each_parameter("pairwise")
        network = self.estimates if self.plan.consistent else None
        return list(pairwise(self.pairs, network)) if self._compares else []

    @property
    def _predicts(self) -> bool:
        return bool(self.plan.questions.baseline) and self.estimates.knows_reference(self.plan.time)

    @property
    def _compares(self) -> bool:
        return self.plan.nodes in ("treatments", "comparisons")

    def _contrasts(
        self, treatments: list[Treatment], scale: str, new_study: bool = False, against_first: bool = False
    ) -> list[Row]:
        if not (self.plan.has_effects and treatments):
            return []
        return list(contrasts(self.estimates, treatments, scale, None, new_study, against_first))

    def _impossible_outcomes(self) -> list[Finding]:
        """A risk ratio or difference, applied to another baseline, can give a risk below 0 or above 1."""
        plan, limits = self.plan, self.plan.outcome.block.limits
        if not (limits and plan.questions.baseline):
            return []
        treatments = within_reach(plan, plan.tabulated)
        eta = self.estimates.predictors(treatments)
        shares = zip(treatments, ((eta < limits[0]) | (eta > limits[1])).mean(axis=0).tolist(), strict=True)
        named = [f"{t.label} ({percent(share)} of draws)" for t, share in shares if share > RARELY]
        cause = (
            f"At this baseline, the {plan.scale.effect} gives an impossible outcome for {listing(named)}. "
            "Predictions take the nearest possible one."
        )
        return (
            [Finding((), cause, "An odds ratio carries over to any baseline: try 'link logit'.")]
            if named
            else []
        )


def named_fits(fits: Mapping[str, Fitted]) -> dict[str, Fitted]:
    """Each model's fit, then their further fits, under names such as `emax.ume`."""
    further = {f"{name}.{word}": other for name, fit in fits.items() for word, other in fit.further.items()}
    return {**fits, **further}
