"""Joint draws of the effect and the outcome of any treatment, for any values of the covariates."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real

import numpy as np

from mbdsl.analysis import averaging
from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Treatment
from mbdsl.ir.covariates import ALL_TRIALS, POPULATION
from mbdsl.ir.problems import Origin, choose, error
from mbdsl.plan import Plan, prediction
from mbdsl.plan.course import TIME
from mbdsl.plan.formulas import evaluate
from mbdsl.plan.population import covariate_values, extrapolations, instead_of, is_far, values_at
from mbdsl.plan.predictors import Predictor
from mbdsl.plan.priors import draw
from mbdsl.plan.questions import At, ReferenceOutcome
from mbdsl.plan.timing import NEEDS_BASELINE, check_time, is_beyond, pieces_at
from mbdsl.plan.variables import Draws


def stretched(draws: Array, size: int) -> Array:
    """Thin or repeat draws evenly, keeping their order."""
    return draws[np.arange(size) * len(draws) // size]


def named(labels: object) -> list[str]:
    """One label, or several."""
    several = isinstance(labels, Iterable) and not isinstance(labels, str)
    names = [str(label) for label in labels] if several else [str(labels)]  # type: ignore[attr-defined]
    if not names:
        raise error("the list is empty", hint="leave it out for the default")
    return names


@dataclass(frozen=True, eq=False)
class Estimates:
    """`at` gives covariate values. Those that it leaves out are as in `predict with`, or else at their
    centres."""

    plan: Plan
    draws: Draws
    pooled: tuple[Plan, Draws] | None  # the synthesis of the reference arms

    @property
    def size(self) -> int:
        return len(self.draws["d"])

    def treatments(self, labels: Iterable[str] | None) -> list[Treatment]:
        return self.plan.tabulated if labels is None else list(map(self.plan.treatment, named(labels)))

    def _noise(self, purpose: str) -> np.random.Generator:
        """The same for one purpose whatever else is asked, and independent of any other model's."""
        parts = self.plan.name.encode(), self.draws["d"][:8].tobytes(), purpose.encode()
        return np.random.default_rng([self.plan.seed, *map(zlib.crc32, parts)])

    def checked(self, at: At | None) -> At:
        if not isinstance(at, Mapping | None):
            raise error("covariate values go in a mapping", hint='as in at={"age": 50}')
        settings = self.plan.outcome.settings
        columns = dict.fromkeys(modifier.covariate.column for modifier in self.plan.regressions)
        if adjustment := self.plan.adjustment:
            columns |= dict.fromkeys([POPULATION, *(covariate.column for covariate in adjustment.covariates)])
            choose(str((at or {}).get(POPULATION, ALL_TRIALS)), adjustment.by_name, "population", Origin())
        if self.plan.course:
            columns[TIME] = None
            check_time(self.plan, (at or {}).get(TIME, self.plan.time))
        for name, value in (at or {}).items():
            choose(str(name), [*columns, *settings], "covariate", Origin())
            if name in settings and not (isinstance(value, Real) and 0 < float(value) < np.inf):
                raise error(f"the {name} must be a number above 0")
        return at or {}

    def effects_at(self, at: At | None = None) -> At:
        """What relative effects are for."""
        return instead_of(self.plan, self.plan.questions.effects_at, self.checked(at))

    def population(self, at: At | None = None) -> At:
        """What absolute outcomes are for."""
        risk = self.plan.level.risk
        if self.plan.questions.baseline and risk and risk.covariate.column in self.checked(at):
            raise error("predictions take their baseline risk from 'baseline'", hint="change that instead")
        return instead_of(self.plan, self.plan.questions.population, self.checked(at))

    def effects(
        self,
        treatments: Sequence[Treatment],
        at: At | None = None,
        new_study: bool = False,
        risk: Array | None = None,
    ) -> Array:
        """(draws, treatments), against the reference and on the link scale. `risk` is the reference's
        value."""
        if self.plan.level.prefix:
            return self.over_time(treatments, at, new_study)(float(self.effects_at(at)[TIME]))
        u = None
        if new_study:
            arms = [self.plan.trials.treatments[0], *treatments]
            u = np.column_stack([self._noise(f"u {arm.label}").standard_normal(self.size) for arm in arms])
        effects = prediction.effects(self.plan, self.draws, treatments, self.effects_at(at), risk, u)
        return np.broadcast_to(effects, (self.size, len(treatments)))

    def over_time(
        self,
        treatments: Sequence[Treatment],
        at: At | None = None,
        new_study: bool = False,
        absolute: bool = False,
    ) -> Callable[[float], Array]:
        """From a time to (draws, treatments): their effects against the reference then, on the link scale, or
        their `absolute` outcomes."""
        plan, at = (
            self.plan,
            self.population(at) if absolute and self.plan.adjustment else self.effects_at(at),
        )
        draws = self._with_reference(at)
        assert plan.course
        if absolute and not self.has_baseline(at):
            self._stated_baseline()
        elif plan.course.needs_baseline and not self.has_baseline(at):
            raise error(NEEDS_BASELINE.format(plan.name), hint="add 'baseline from STUDY'")
        for predictor in plan.treated if new_study else ():
            every = [plan.trials.treatments[0], *treatments]
            noises = (self._noise(f"{predictor.named('u')} {arm.label}") for arm in every)
            draws[predictor.named("u")] = np.column_stack([rng.standard_normal(self.size) for rng in noises])
        arms = prediction.new_arms(plan, draws, treatments, at)
        if absolute and plan.adjustment:
            own = {name: values[:, 1:] for name, values in arms.items()}
            among, quantity = self.spread(treatments, at), plan.course.outcome
            return lambda time: averaging.in_population(
                plan, {**draws, **own, TIME: np.array(time)}, among, quantity
            )
        whole = plan.course.outcome if absolute else plan.course.effect

        def at_time(time: float) -> Array:
            (values,) = prediction.at_times(plan, draws, arms, whole, np.array([time]))
            values = values[:, 1:] if absolute else values[:, 1:] - values[:, :1]
            return np.broadcast_to(values, (self.size, len(treatments)))

        return at_time

    def parameter(self, symbol: str, treatments: Sequence[Treatment]) -> Array:
        """(draws, treatments): a predictor of the curve over time under each, or one of its variables. It may
        also be one of the `NODE_SYMBOLS` of the population."""
        if symbol in averaging.NODE_SYMBOLS:
            nodes = [node for part in self.spread(treatments) for node in part]
            return np.broadcast_to(nodes[averaging.NODE_SYMBOLS.index(symbol)], (self.size, len(treatments)))
        arms = prediction.new_arms(
            self.plan, self._with_reference(self.population()), treatments, self.population()
        )
        values = arms[symbol][:, 1:] if symbol in arms else self.draws[symbol]
        return np.broadcast_to(values, (self.size, len(treatments)))

    def _with_reference(self, at: At) -> dict[str, Array]:
        """The draws, with each of the reference's parameters if the plan has a baseline."""
        plan = self.plan
        named = {predictor.named("baseline"): predictor for predictor in plan.predictors}
        draws = {symbol: values for symbol, values in self.draws.items() if symbol not in named}
        if (study := self._baseline_study(at)) is not None:
            own = (self._study_baseline(study, each, self._noise(name), at) for name, each in named.items())
            return draws | dict(zip(named, own, strict=True))
        return draws | {plan.level.named("baseline"): self.baseline()} if plan.questions.baseline else draws

    def _baseline_study(self, at: At) -> int | None:
        """A study's population has its own baseline, whatever the `baseline` statement says."""
        adjustment = self.plan.adjustment
        own = adjustment.by_name[str(at[POPULATION])].study if adjustment and POPULATION in at else None
        return self.plan.baseline_study if own is None else own

    def has_baseline(self, at: At) -> bool:
        return bool(self.plan.questions.baseline) or self._baseline_study(at) is not None

    def spread(self, treatments: Sequence[Treatment], at: At | None = None) -> averaging.Spread:
        """Of the patients of a population, under each treatment."""
        at = self.population(at)
        if (found := self._spreads.get(key := (*treatments, *at.items()))) is None:
            self._spreads.clear()
            self._spreads[key] = found = averaging.spread(self.plan, self.draws, treatments, at)
        return found

    @cached_property
    def _spreads(self) -> dict[object, averaging.Spread]:
        """The last that was asked for, since one answer often follows another."""
        return {}

    def in_population(self, name: str | None) -> "Estimates":
        """The same, with that as the population which its answers are for."""
        if name is None or not self.plan.adjustment:
            return self
        at = {POPULATION: name}
        questions = replace(
            self.plan.questions, population=self.population(at), effects_at=self.effects_at(at)
        )
        return replace(self, plan=replace(self.plan, questions=questions))

    def knows_reference(self, time: float) -> bool:
        """Without a curve, a study gives the baseline only at its own times."""
        plan = self.plan
        if not (plan.course and plan.course.only):
            return True
        block = plan.blocks[0]
        return time in block.inputs[TIME][np.isin(block.arm, plan.baseline_arms)]

    def curve(self, agent: str, at: At) -> Callable[[Array], Array]:
        """From doses, which broadcast against (draws, 1), to the agent's effects against placebo."""
        plan = self.plan
        if not (plan.course and plan.level.prefix):
            return lambda dose: plan.level.effects.curve_at(agent, dose, self.draws)
        course, draws, top = plan.course, self._with_reference(at), plan.level.effects.dosing[agent].top
        arms = prediction.new_arms(plan, draws, [plan.trials.placebo, Treatment(agent, top)], at)

        def effect(values: Draws) -> Array:
            time = np.array([at.get(TIME, plan.time)])
            return np.asarray(prediction.at_times(plan, draws, values, course.effect, time)[0])

        def at_dose(dose: Array) -> Array:
            dosed = {name: values[:, 2:] for name, values in arms.items()}
            for each in (each for each in plan.treated if agent in each.effects.dosing):
                asked, trialled = (each.effects.curve_at(agent, x, draws) for x in (dose, np.array([top])))
                dosed[each.name] = dosed[each.name] + asked - trialled
            return np.asarray(effect(dosed) - effect({name: values[:, 1:2] for name, values in arms.items()}))

        return at_dose

    def _stated_baseline(self) -> ReferenceOutcome:
        if not (stated := self.plan.questions.baseline):
            hint = "add 'baseline pooled', or the reference's outcome, as in 'baseline 0.12'"
            cause = f"model '{self.plan.name}' has no baseline, so it gives no absolute outcomes"
            raise error(cause, hint="add 'baseline from STUDY'" if self.plan.course else hint)
        return stated

    def baseline(self, at: At | None = None, new_study: bool = False) -> Array:
        """(draws, 1): the reference's value on the link scale, which under cloglog is for a followup of 1."""
        plan, rng, at = self.plan, self._noise("baseline"), self.population(at)
        if (study := self._baseline_study(at)) is not None:
            return self._study_baseline(study, plan.level, rng, at)
        stated = self._stated_baseline()
        if self.pooled:
            u = rng.standard_normal((self.size, 1)) if stated.predictive or new_study else None
            overall = self._pooled_baseline(at, u, stated.row)
        else:
            value = draw(stated.prior, rng, self.size) if stated.prior else np.full(self.size, stated.value)
            overall = value[:, None]
            if not stated.on_link_scale:
                overall = prediction.on_link_scale(plan, self.draws, value, plan.questions.population)
        return averaging.at_means(plan, self.draws, overall, at, self.pooled) if plan.adjustment else overall

    def _study_baseline(self, study: int, predictor: Predictor, rng: np.random.Generator, at: At) -> Array:
        plan = self.plan
        if study in plan.omitted and plan.adjustment:
            cause = f"the fit leaves out study {plan.trials.studies[study]}, so it has no baseline"
            raise error(cause, hint="choose another population")
        fitted = prediction.reference_value(plan, self.draws, predictor, study, at)
        if plan.trials.has_reference[study] or not predictor.heterogeneity:
            return fitted
        # The missing arm has a random effect of its own, and so has each arm that it is worked out from.
        sd = self.draws[predictor.heterogeneity.symbol] * np.sqrt(
            (1 + 1 / len(plan.reference_arms(study))) / 2
        )
        return np.asarray(fitted + sd * rng.standard_normal((self.size, 1)))

    def _pooled_baseline(self, at: At, u: Array | None, row: int) -> Array:
        assert self.pooled
        plan, (synthesis, its_draws) = self.plan, self.pooled
        regressed, at = (
            {modifier.covariate.label for modifier in synthesis.level.modifiers},
            values_at(plan, at),
        )
        for modifier, value in zip(
            plan.level.modifiers, covariate_values(plan.level.modifiers, at), strict=True
        ):
            covariate = modifier.covariate
            seen = set(covariate.values[plan.trials.has_reference & ~plan.gives_contrasts].tolist())
            if (
                len(seen) == 1
                and not covariate.of_patients
                and seen != {value}
                and covariate.column in at
                and covariate.label not in regressed
            ):
                cause = (
                    f"every reference arm has the same {covariate.column}, so there is no baseline at another"
                )
                raise error(cause, hint="state the baseline, as in 'baseline 0.12'")
        draws = {symbol: stretched(values, self.size) for symbol, values in its_draws.items()}
        # Each fit has its own cut-offs, and the two meet at the one that most reference arms report.
        ours, theirs = (
            np.broadcast_to(
                evaluate(plan.outcome.threshold, prediction.outcome_rows(plan, each, {})),
                (self.size, len(plan.outcome.block.arm)),
            )[:, [row]]
            for each in (self.draws, draws)
        )
        return np.asarray(prediction.population_value(synthesis, draws, at, u) + ours - theirs)

    def predictors(
        self, treatments: Sequence[Treatment], at: At | None = None, new_study: bool = False
    ) -> Array:
        """(draws, treatments): absolute outcomes on the link scale, at a population's mean covariates."""
        baseline = self.baseline(at, new_study)
        return np.asarray(baseline + self.effects(treatments, self.population(at), new_study, baseline))

    def outcomes(
        self, treatments: Sequence[Treatment], at: At | None = None, new_study: bool = False
    ) -> Array:
        """(draws, treatments, cut-offs). An outcome that is not ordinal has one cut-off."""
        if self.plan.course:
            time = float(self.population(at)[TIME])
            if not self.knows_reference(time):
                cause = (
                    f"the study of the baseline of model '{self.plan.name}' has no result at time {time:g}"
                )
                raise error(cause, hint="choose one of its times, or another study")
            return self.over_time(treatments, at, new_study, absolute=True)(time)[..., None]
        eta, at = self.predictors(treatments, at, new_study), self.population(at)
        if self.plan.adjustment:
            return averaging.outcomes(self.plan, self.draws, eta, self.spread(treatments, at), at)
        return prediction.outcomes(self.plan, self.draws, eta, at)

    def extrapolated(self, treatment: Treatment, at: At | None = None, absolute: bool = False) -> bool:
        """Beyond its doses or its follow-up. An `absolute` outcome also needs the baseline's study to
        last."""
        plan = self.plan
        if plan.course and (plan.level.prefix or absolute or TIME in (at or {})):
            time = float((at or {}).get(TIME, plan.time))
            outlasts = absolute and time > plan.course.followup[plan.baseline_arms].max(initial=0)
            if outlasts or is_beyond(plan, treatment, time) or time < self.earliest:
                return True
        return self.beyond_doses(treatment)

    def extrapolated_pairs(self, treatments: Sequence[Treatment], at: At | None = None) -> Array:
        """(treatments, treatments). Without a curve, the rows of one time may link two treatments to each
        other though not to the reference."""
        plan = self.plan
        if plan.course and plan.course.only:
            pieces = pieces_at(plan, float(self.effects_at(at)[TIME]))
            place = {treatment: i for i, piece in enumerate(pieces) for treatment in piece}
            piece = np.array([place.get(treatment, np.nan) for treatment in treatments])
            return np.asarray(piece[:, None] != piece)
        each = np.array([self.extrapolated(treatment, at) for treatment in treatments])
        return np.asarray(each[:, None] | each)

    @cached_property
    def earliest(self) -> float:
        """The time from which the curve means something. That is 0, unless it has a pole there, as log(t) and
        1 / t have. Then it is the first visit."""
        plan = self.plan
        if not plan.course or plan.course.only or plan.survival or not plan.has_effects:
            return 0.0
        times = np.concatenate([block.inputs[TIME] for block in plan.blocks])
        first, curve = float(times[times > 0].min()), self.over_time(plan.trials.treatments[1:])
        nearest, near, last = (
            np.median(np.abs(curve(t)), axis=0) for t in (first * 1e-40, first, times.max())
        )
        return 0.0 if (nearest <= 1.01 * np.maximum(near, last)).all() else first

    def beyond_doses(self, treatment: Treatment) -> bool:
        """Above the agent's top dose; or below its lowest, unless the curve runs down to a trialled
        placebo."""
        trials = self.plan.trials
        dosing = self.plan.level.effects.dosing.get(treatment.agent)
        # A component that no trial gave alone is untrialled at any dose.
        if not (treatment.dose and dosing and any(dose in trials.place for dose in dosing.treatments)):
            return treatment not in trials.place
        if treatment.dose >= dosing.trialled[0]:
            return treatment.dose > dosing.top
        return not (trials.placebo in trials.place and self.vanishes(treatment.agent))

    def vanishes(self, agent: str) -> bool:
        """Whether a curve runs down to 0 with the dose, as one with an intercept or a log(x) does not."""
        effects = self.plan.level.effects
        doses = effects.dosing[agent].trialled[0] * np.array([1e-30, 1])
        near_zero, lowest = np.median(np.abs(self.curve(agent, {})(doses)), axis=0)
        return bool(near_zero <= 0.01 * lowest)

    def beyond(self, at: At | None = None, absolute: bool = False) -> bool:
        """Whether some covariate is outside what the studies had. An `absolute` outcome sets baseline
        risk."""
        level, values = self.plan.level, dict(self.population(at) if absolute else self.effects_at(at))
        if absolute and level.risk:
            values[level.risk.covariate.column] = float(np.median(self.baseline(at)))
        plan = self.plan
        return bool(extrapolations(plan.regressions, values_at(plan, values))) or is_far(
            plan, values, absolute
        )
