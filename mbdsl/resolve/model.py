"""One model and its network to a plan."""

from dataclasses import replace

import numpy as np

from mbdsl.data import Network
from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Treatment, Trials
from mbdsl.ir import Model
from mbdsl.ir.covariates import ALL_TRIALS, POPULATION
from mbdsl.ir.printing import baseline_text
from mbdsl.ir.problems import choose, error, listing
from mbdsl.plan import Plan
from mbdsl.plan.effects import Effects
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.formulas import formula
from mbdsl.plan.plan import Derived, Nodes
from mbdsl.plan.population import values_at
from mbdsl.plan.predictors import LEVEL, Predictor
from mbdsl.plan.priors import EFFECT_SD
from mbdsl.plan.questions import Description, Passage, Questions, ReferenceOutcome
from mbdsl.plan.rewrites import as_totals, without_empty_studies
from mbdsl.resolve import treated_wording, wording
from mbdsl.resolve.adjustment import resolve_adjustment, slope_unit
from mbdsl.resolve.baselines import check_clear_of_limits, resolve_baselines
from mbdsl.resolve.bias import resolve_biases, trust_methods, weighted, weights_fingerprint
from mbdsl.resolve.components import predicted_combinations
from mbdsl.resolve.connectivity import check_connected
from mbdsl.resolve.declarations import Declarations, Element, halfnormal, normal, stated_prior
from mbdsl.resolve.effects import check_finite, resolve_effects
from mbdsl.resolve.likelihoods import Likelihood, find_likelihood
from mbdsl.resolve.observations import GAP, new_arm, observed_blocks
from mbdsl.resolve.patient_wording import patient_methods, patient_remarks, patient_title
from mbdsl.resolve.patients import with_patients
from mbdsl.resolve.pooled_baseline import pool_baseline, typical_baseline
from mbdsl.resolve.populations import chosen_population
from mbdsl.resolve.prose import condition_words
from mbdsl.resolve.regression import resolve_modifiers
from mbdsl.resolve.remarks import remarks
from mbdsl.resolve.study_baseline import baseline_study, study_population
from mbdsl.resolve.survival import resolve_survival, survival_remarks
from mbdsl.resolve.survival_wording import SurvivalWording
from mbdsl.resolve.time_course import resolve_time_course
from mbdsl.resolve.timing import time_remarks, with_times
from mbdsl.resolve.treated import random_effects

TYPICAL_GAP = 0.6  # between ordinal cut-offs, until a pilot run knows better


class Resolver:
    """`declared` afterwards says which labels each prior could have reached."""

    def __init__(self, model: Model, network: Network, nodes: Nodes | None = None) -> None:
        self.model, self.network = model.as_fitted(), network
        self.nodes: Nodes = nodes or ("treatments" if model.consistency == "assumed" else "comparisons")
        self.checks = tuple(model.checks)
        self.declared = Declarations(self.model)
        self.likelihood: Likelihood = find_likelihood(
            model.likelihood, model.link_name, network.arm_studies > 0
        )

    def outline(self, effects: Effects | None = None) -> Plan:
        """The trials, with any effects, but no outcomes."""
        network, model = self.network, self.model
        trials = Trials(
            network.studies, network.treatments, network.study, network.treatment, network.arm_labels
        )
        level = Predictor(LEVEL, 1.0, None, effects or Effects(network.treatment, 0, {}, (), {}), (), None)
        return Plan(
            name=model.name,
            trials=trials,
            nodes=self.nodes,
            variables=tuple(self.declared.variables.values()),
            predictors=(level,),
            blocks=(),
            derived=(),
            scale=self.likelihood.scale,
            outcome=new_arm(network, self.likelihood),
            ess=model.ess,
            seed=model.seed,
            characteristics=network.characteristics,
        )

    def plan(self, connected: bool = True) -> Plan:
        """A fit that serves only for its deviance need not be `connected`."""
        model, network, declared = self.model, self.network, self.declared
        if model.time is not None:
            plan = resolve_time_course(declared, network, self.likelihood, self.outline())
        elif model.hazard is not None:
            plan = resolve_survival(declared, network, self.outline())
        else:
            plan = self._with_level()
        plan = replace(plan, variables=tuple(map(declared.variables.__getitem__, _in_order(plan))))
        # Weights come last, so that they move no default prior, centre or knot.
        plan = weighted(without_empty_studies(plan), network)
        check_clear_of_limits(declared, plan)
        plan = replace(plan, derived=_derived(plan), questions=self._questions(plan))
        return self.described(with_times(model, plan), connected)

    def _with_level(self) -> Plan:
        """Each arm has one number that treatment acts on."""
        model, network, declared = self.model, self.network, self.declared
        gaps = [
            Element(cut, halfnormal(EFFECT_SD), typical=TYPICAL_GAP)
            for cut in network.observations.cutoffs[1:]
        ]
        if gaps:
            declared.declare(GAP, GAP, "nonlinear", "category", gaps, positive=True)
        plan = replace(self.outline(), blocks=observed_blocks(network, self.likelihood))
        evidence = Evidence(plan)
        unit = _largest_difference(evidence) if self.likelihood.in_own_units else 1.0

        heterogeneity = random_effects(declared, unit) if model.effects == "random" else None
        compared = self._compared(evidence)
        wide = slope_unit(declared, network, unit)
        effects = resolve_effects(declared, network, wide, self.nodes, compared)
        modifiers = resolve_modifiers(declared, network, evidence.crude, wide, compared)
        modifiers += resolve_biases(declared, network, unit, compared)
        level = Predictor(LEVEL, unit, None, effects, modifiers, heterogeneity)
        plan = replace(plan, predictors=(level,), variables=tuple(declared.variables.values()))
        level = replace(level, baselines=resolve_baselines(declared, network, evidence.crude, plan))
        adjustment = resolve_adjustment(declared, network, wide, compared)
        variables = tuple(declared.variables.values())
        return with_patients(
            replace(plan, predictors=(level,), variables=variables, adjustment=adjustment), network
        )

    def _compared(self, evidence: Evidence) -> Array:
        """Whether each study says anything of a difference. The others must not move a centre, knot or
        prior."""
        compared = np.ones(len(self.network.studies), bool)
        if not self.declared.stated("mu"):
            compared[evidence.empty_studies] = False
        if not compared.any():
            cause = f"every trial of model '{self.model.name}' has no events, or nothing but events"
            raise error(cause, self.model.origin, "such trials cannot compare treatments; check the columns")
        return compared

    def described(self, plan: Plan, connected: bool) -> Plan:
        notes = list(self.network.notes)
        for model, led in treated_wording.parts(self.model, plan):
            notes += check_connected(model, led) if connected else ()
            notes += remarks(model, self.network, led)
        notes += [*time_remarks(self.model, plan), *survival_remarks(self.model, plan)]
        notes += patient_remarks(self.model, plan)
        return replace(plan, description=self._description(plan, notes))

    def pooled_baseline(self, parent: Plan, regressed: bool = True) -> Plan:
        declared = Declarations(self.model)
        modifiers = [
            each for each in parent.level.regressions if regressed and not each.covariate.of_patients
        ]
        questions = replace(parent.questions, population=values_at(parent, parent.questions.population))
        totals = replace(as_totals(parent), adjustment=None, questions=questions)
        plan = pool_baseline(declared, totals, self.likelihood.in_own_units, modifiers)
        self.declared.reachable |= declared.reachable
        described = replace(
            plan.description,
            methods=tuple(wording.pooled_equations(plan, self.likelihood)),
            priors=(*plan.description.priors, *self.declared.used.get(GAP, ())),
        )
        return replace(plan, description=replace(described, notation=described.methods))

    def _questions(self, plan: Plan) -> Questions:
        model, modifiers = self.model, plan.regressions
        regressed = {modifier.covariate.column for modifier in modifiers}
        population = {k: v for k, v in model.predict_with if k in regressed or k in plan.outcome.settings}
        # The direct estimate of a node-split has the prior of an effect, unless that favours one sign.
        direct = normal(0, EFFECT_SD * plan.level.unit)
        if (on_d := self.declared.stated("d").get(None)) and on_d.distribution.symmetric:
            direct = stated_prior(on_d.distribution)
        baseline = self._reference_outcome(plan)
        if plan.adjustment:
            # Values that `predict with` gives to covariates of patients are part of this population.
            own = {covariate.column for covariate in plan.adjustment.covariates}
            population = {column: value for column, value in population.items() if column not in own}
            population[POPULATION] = chosen_population(model, plan.adjustment)
            regressed |= {POPULATION} if population[POPULATION] != ALL_TRIALS else set()
        elif baseline and baseline.study is not None:
            population |= study_population(model, plan, baseline.study)
        effects_at = {column: value for column, value in population.items() if column in regressed}
        if baseline and (risk := plan.level.risk):
            # Otherwise the league table would be of one population, and the predictions of another.
            value = typical_baseline(plan, baseline, population)
            if not np.isclose(value, risk.covariate.centre):
                effects_at[risk.covariate.column] = float(f"{value:.4g}")
        return Questions(
            better=model.better,
            baseline=baseline,
            predicted=self._predicted(plan),
            population=population,
            effects_at=effects_at,
            checks=self.checks,
            splits=self._named_splits(plan),
            direct_prior=direct,
        )

    def _reference_outcome(self, plan: Plan) -> ReferenceOutcome | None:
        if not (stated := self.model.baseline):
            return None
        points = self.network.observations
        # An ordinal baseline is pooled best at the cut-off that most reference arms report.
        cuts = points.values["cut"][self.network.treatment[points.arm] == 0] if points.cutoffs else []
        return ReferenceOutcome(
            baseline_text(stated),
            stated.value,
            stated_prior(stated.distribution) if stated.distribution else None,
            stated.on_link_scale,
            stated.predictive,
            int(np.bincount(cuts).argmax()) if len(cuts) else 0,
            baseline_study(stated, self.network, plan),
        )

    def _predicted(self, plan: Plan) -> tuple[Treatment, ...]:
        asked: dict[Treatment, None] = {}
        for agent in plan.level.effects.dosing:
            doses = dict(self.model.predict_at_for).get(agent, self.model.predict_at)
            check_finite(self.declared, plan.level.effects, agent, np.array(doses))
            asked |= dict.fromkeys(plan.trials.dose_of(agent, dose) for dose in doses)
        asked |= dict.fromkeys(predicted_combinations(self.model, self.network, plan))
        return tuple(treatment for treatment in asked if treatment not in plan.trials.place)

    def _named_splits(self, plan: Plan) -> tuple[tuple[int, int], ...]:
        """Each in the treatments' order."""
        labels, pairs = [treatment.label for treatment in self.network.treatments], set()
        for pair in self.model.splits:
            if self.network.left_out.isdisjoint(pair):
                origin, places = self.model.origin.of(("splits", pair)), []
                for typed in pair:
                    label = plan.treatment(typed, origin).label if plan.level.effects.components else typed
                    choose(label, labels, "treatment", origin)
                    places.append(labels.index(label))
                if places[0] == places[1]:
                    raise error(f"{listing(pair)} are one treatment", origin, "name two different ones")
                pairs.add((min(places), max(places)))
        return tuple(sorted(pairs))

    def _description(self, plan: Plan, notes: list[str]) -> Description:
        model, network, declared = self.model, self.network, self.declared
        fingerprint = network.fingerprint + (f"-{len(plan.omitted)}" if plan.omitted else "")
        fingerprint += weights_fingerprint(network)
        trust = ((Passage(sentence),) for sentence in trust_methods(model, network, plan))
        in_dose_units = {name for curve in model.used_curves for name in curve.in_dose_units}
        usual = treated_wording if plan.level.prefix else wording
        words = SurvivalWording(network) if plan.survival else usual
        return Description(
            title=", ".join([words.title(model, plan), *patient_title(model, plan)]),
            methods=(
                *words.methods(model, plan, self.likelihood),
                *patient_methods(plan, whole=True),
                *trust,
            ),
            notation=(*words.notation(model, plan, self.likelihood), *patient_methods(plan)),
            priors=tuple(prior for v in plan.variables for prior in declared.used.get(v.symbol, ())),
            notes=tuple(dict.fromkeys(notes)),
            cautions=declared.cautions,
            unit_bound=tuple(sorted(in_dose_units)) if model.common_dose is None else (),
            in_common_doses=bool(plan.level.effects.dosing) and model.common_dose not in (None, 1),
            assumptions=tuple(wording.assumptions(model, plan)),
            roles=network.roles,
            selection=tuple(map(condition_words, model.where)),
            patients=network.patients,
            left_out=network.studies_left_out,
            fingerprint=fingerprint,
        )


def _in_order(plan: Plan) -> list[str]:
    """Symbols as a reader expects them, and each after those that its prior depends on."""
    own, symbols = list[str](), []
    for predictor in plan.predictors:
        own += [part.symbol for part in (predictor.baselines, predictor.heterogeneity) if part]
        own += predictor.symbols
    for symbol in [*own, *(symbol for block in plan.blocks for symbol in block.symbols)]:
        symbols += [parent for prior in plan.variable[symbol].priors for parent in prior.symbols]
        symbols.append(symbol)
    return list(dict.fromkeys(symbols))


def _derived(plan: Plan) -> tuple[Derived, ...]:
    derived = []
    labels = tuple(treatment.label for treatment in plan.trials.treatments[1:])
    for each in plan.treated if plan.consistent else ():
        if each.named("d") not in plan.variable:
            against_first = formula("against_first(effect)", effect=each.named("effect"))
            derived.append(Derived(each.key("d"), each.named("d"), "treatment", labels, against_first))
    if gap := plan.variable.get(GAP):
        derived.append(Derived("cutoff", "later_cutoffs", gap.dimension, gap.labels, formula("cumsum(gap)")))
    return tuple(derived)


def _largest_difference(evidence: Evidence) -> float:
    """Within a study, or its SE if that is larger."""
    first, second = evidence.plan.trials.pairs.T
    differences = np.abs(evidence.crude[first] - evidence.crude[second])
    largest = differences == differences.max()
    variance = evidence.crude_variance[first] + evidence.crude_variance[second]
    return float(max(differences.max(), np.sqrt(variance[largest].max())))
