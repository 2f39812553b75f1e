"""The model, written once: a plan's equations, from its variables to each arm's predictors.

The program is printed from these. Predictions, deviance, checks and simulation evaluate them with NumPy,
on the real trials or on new ones. Each block's own equations go on from the predictors to its rows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mbdsl.data.arithmetic import Array
from mbdsl.plan.effects import DOSE, TOP_DOSE, Term
from mbdsl.plan.formulas import Equation, Formula, Solved, combined, formula, names_in, substituted
from mbdsl.plan.plan import Plan
from mbdsl.plan.predictors import Modifier, Predictor
from mbdsl.plan.variables import Draws, Source


class Datum(NamedTuple):
    values: Array
    dimension: str | None
    meaning: str


class Deviate(NamedTuple):
    """Independent standard normal variables, from which the random effects are made."""

    symbol: str
    dimension: str
    size: int


class Equations:
    """For each predictor, under its own prefix: `effect` by node, then `mean_effect`, `delta` and `eta`
    by arm."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.trials = plan, plan.trials
        self.data: dict[str, Datum] = {}
        self.equations: list[Equation] = []
        self.deviates: list[Deviate] = []
        self._datum("study", plan.trials.study, "arm", "the study of each arm")
        for predictor in plan.predictors:
            self._predictor(predictor)

    def solved(self, draws: Draws) -> Solved:
        """Deviates that are not given are 0, which is a typical study."""
        data = {name: datum.values for name, datum in self.data.items()}
        typical = {deviate.symbol: np.zeros(deviate.size) for deviate in self.deviates}
        own = [equation for block in self.plan.blocks for equation in block.equations]
        return Solved([*own, *self.equations], {**data, **typical, **draws})

    def fresh_deviates(self, rng: np.random.Generator, count: int) -> dict[str, Array]:
        return {deviate.symbol: rng.standard_normal((count, deviate.size)) for deviate in self.deviates}

    def _datum(self, name: str, values: ArrayLike, dimension: str | None, meaning: str) -> str:
        self.data[name] = Datum(np.asarray(values), dimension, meaning)
        return name

    def _define(self, name: str, definition: Formula, meaning: str = "") -> str:
        self.equations.append(Equation(name, definition, meaning))
        return name

    def _predictor(self, predictor: Predictor) -> None:
        named = predictor.named
        if not predictor.treated:
            self._of_studies(predictor)
            return
        effect = self._effect(predictor)
        node = self._datum(named("node"), predictor.effects.node, "arm", "which mean effect each arm takes")
        terms = [formula("effect[node]", effect=effect, node=node)]
        for modifier in predictor.modifiers:
            if not modifier.covariate.latent:
                meaning = "1 if open to a bias" if modifier.covariate.bias else "a covariate, less its centre"
                x = self._datum(f"{modifier.symbol}_x", modifier.covariate.centred, "study", meaning)
                terms.append(formula("slope * x[study]", slope=self._slopes(modifier), x=x))
        mean = self._define(named("mean_effect"), combined("+", terms), "The mean effect of each arm.")
        random = self._random_effect(predictor)
        if predictor.risk:
            mean = self._with_risk(predictor, predictor.risk, mean, random)
        offset = combined("+", [mean, *random])
        if predictor.baselines is None:
            self._define(named("eta"), offset, "The predictor of each arm.")
            return
        offset = self._define(named("offset"), offset) if random else offset
        anchor = "the average of its arms" if predictor.baselines.averaged.any() else "its first arm"
        delta = self._define(
            named("delta"),
            formula("offset - anchor[study]", offset=offset, anchor=self._at_anchor(predictor, offset)),
            f"Each arm against its study's anchor, which is {anchor}.",
        )
        eta = formula("mu[study] + delta", mu=self._baselines(predictor), delta=delta)
        self._define(named("eta"), eta, "The predictor of each arm.")

    def _of_studies(self, predictor: Predictor) -> None:
        mu: Formula
        if predictor.baselines:
            mu = self._baselines(predictor)
        else:
            mu = self._datum(predictor.named("zero"), np.zeros(len(self.trials.studies)), "study", "zeros")
        self._define(predictor.named("eta"), formula("mu[study]", mu=mu), "All of a study's arms share this.")

    def _effect(self, predictor: Predictor) -> str:
        effects, parts = predictor.effects, []
        for number, term in enumerate(effects.terms, 1):
            name = predictor.named("curve" if term.curve else "free")
            name = f"{name}_{number}" if len(effects.terms) > 1 else name
            value = self._term(predictor, term, name)
            by_row = any(source in self.data or self._is_vector(source) for source in names_in(value))
            if len(effects.terms) == 1 and by_row and np.array_equal(term.node, np.arange(1, effects.nodes)):
                parts.append(formula("join(0.0, value)", value=value))
            else:
                node = self._datum(f"{name}_node", term.node, name, "the effect that each row adds to")
                parts.append(formula("sum_by(value, node, size)", value=value, node=node, size=effects.nodes))
        if not parts:
            parts.append(self._datum(predictor.named("no_effect"), np.zeros(effects.nodes), "node", "zeros"))
        meaning = {
            "treatments": "The mean effect of each treatment against the reference, which comes first.",
            "comparisons": "0 for a study's first arm, then the mean effect of each comparison with one.",
            "designs": "0 for a study's first arm, then the mean effect of each other arm of each design.",
            "population": "The mean of the reference arms.",
        }[self.plan.nodes]
        if effects.components:
            meaning = "The mean effect of each treatment, which is the sum over its parts."
        elif effects.dosing:
            meaning = "The mean effect of each treatment against placebo."
        return self._define(predictor.named("effect"), combined("+", parts), meaning)

    def _is_vector(self, name: str) -> bool:
        return name not in self.plan.variable or self.plan.variable[name].dimension is not None

    def _term(self, predictor: Predictor, term: Term, name: str) -> Formula:
        parts: dict[str, Formula] = {}
        for number, (key, index) in enumerate(term.index.items(), 1):
            source = predictor.effects.sources[key]
            parts[key] = self._taken(source, index, f"{name}_{source.symbol or f'fixed_{number}'}", name)
        if term.curve is None:
            (effect,) = parts.values()
            return effect
        # A parameter that the formula uses several times is looked up once.
        parts = {
            key: part if isinstance(part, str) else self._define(f"{name}_parameter_{number}", part)
            for number, (key, part) in enumerate(parts.items(), 1)
        }
        parts[DOSE] = self._datum(f"{name}_dose", term.dose, name, "the dose, over any common dose")
        if term.curve.stepped:
            self._datum(f"{name}_dose", term.dose, name, "the share of a step that a treatment takes")
        if TOP_DOSE in names_in(term.curve.formula):
            parts[TOP_DOSE] = self._datum(f"{name}_top_dose", term.top, name, "the agent's top trialled dose")
        return self._define(name, substituted(term.curve.formula, parts), "The dose-response curve.")

    def _taken(self, source: Source, index: Array, name: str, rows: str) -> Formula:
        """A source's value in each row."""
        if source.symbol is None:
            return self._datum(name, np.array(source.constants)[index], rows, "a parameter that is fixed")
        values: Formula = source.symbol
        if source.constants:
            meaning = "the values that are fixed"
            fixed = self._datum(f"{source.symbol}_fixed", source.constants, "constant", meaning)
            values = formula("join(free, fixed)", free=values, fixed=fixed)
        elif not self._is_vector(source.symbol) or np.array_equal(index, np.arange(source.size)):
            return values
        meaning = f"which {source.symbol} each row takes"
        return formula("values[index]", values=values, index=self._datum(name, index, rows, meaning))

    def _slopes(self, modifier: Modifier) -> Formula:
        meaning = "which slope each arm takes; one past the last is 0"
        slopes = []
        for part, column in enumerate(modifier.columns, 1):
            name = f"{modifier.symbol}_index" if part == 1 else f"{modifier.symbol}_index_of_part_{part}"
            index = self._datum(name, column, "arm", meaning)
            slopes.append(formula("join(slopes, 0.0)[index]", slopes=modifier.symbol, index=index))
        return combined("+", slopes)

    def _random_effect(self, predictor: Predictor) -> list[Formula]:
        """One term, or none under fixed effects."""
        if not (heterogeneity := predictor.heterogeneity):
            return []
        tau, u = heterogeneity.symbol, predictor.named("u")
        self.deviates.append(Deviate(u, "arm", len(self.trials.study)))
        if heterogeneity.structure == "correlated":
            definition = formula("tau * u / sqrt(2.0)", tau=tau, u=u)
            meaning = (
                "Random effects, written by arm. The difference of two arms has SD tau, and two differences "
                "that share an arm have the usual correlation of 1/2."
            )
        else:
            sds = heterogeneity.arm_sds(self.trials)
            varies = self._datum(predictor.named("varies"), sds, "arm", "1 if the arm has a random effect")
            definition = formula("tau * u * varies", tau=tau, u=u, varies=varies)
            meaning = "Independent random effects, each with SD tau."
        return [self._define(predictor.named("random_effect"), definition, meaning)]

    def _baselines(self, predictor: Predictor) -> Formula:
        """Of every study. That of a study of contrasts cancels, so it is 0."""
        assert predictor.baselines
        symbol, studies = predictor.baselines.symbol, predictor.baselines.studies
        if len(studies) == len(self.trials.studies):
            return symbol
        place = np.full(len(self.trials.studies), len(studies))
        place[studies] = np.arange(len(studies))
        meaning = "each study's baseline; one past the last is 0, for a study of contrasts"
        return formula(
            "join(mu, 0.0)[i]", mu=symbol, i=self._datum(f"{symbol}_index", place, "study", meaning)
        )

    def _at_anchor(self, predictor: Predictor, by_arm: Formula) -> Formula:
        """(studies,)"""
        assert predictor.baselines
        if not predictor.baselines.averaged.any():
            first = self._datum("first_arm", self.trials.baseline, "study", "the first arm of each study")
            return formula("values[first]", values=by_arm, first=first)
        weights, meaning = predictor.baselines.weights(self.trials), "each arm's weight in its study's anchor"
        weight = self._datum(predictor.named("anchor_weight"), weights, "arm", meaning)
        size = len(self.trials.studies)
        return formula("sum_by(weight * values, study, size)", weight=weight, values=by_arm, size=size)

    def _with_risk(self, predictor: Predictor, modifier: Modifier, mean: str, random: list[Formula]) -> str:
        named = predictor.named
        slope = self._define(named("risk_slope"), self._slopes(modifier))
        centre = self._datum(
            named("risk_centre"), modifier.covariate.centre, None, "the centre of baseline risk"
        )
        lacks = 1.0 - self.trials.has_reference
        risk = formula("mu - centre", mu=self._baselines(predictor), centre=centre)
        meaning = "Baseline risk is the study's true value under the reference, less the centre."
        if self.plan.solves_risk or not self.plan.consistent:
            lacking = self._datum("lacks_reference", lacks, "study", "1 if the study has no reference arm")
        if self.plan.solves_risk:
            meaning += " In a study without a reference arm, the equation of its anchor is solved for it."
            reference = formula("effect[first]", effect=named("effect"), first=self._reference())
            if predictor.heterogeneity:
                u, tau = named("u_reference"), predictor.heterogeneity.symbol
                self.deviates.append(Deviate(u, "study", len(self.trials.studies)))
                reference = formula("mean + tau * u / sqrt(2.0)", mean=reference, tau=tau, u=u)
            risk = formula(
                "(risk - lacking * (anchor - reference)) / (1 + slope)",
                risk=risk,
                lacking=lacking,
                anchor=self._at_anchor(predictor, combined("+", [mean, *random])),
                reference=reference,
                slope=self._at_anchor(predictor, slope),
            )
        elif not self.plan.consistent:
            meaning += " Without consistency it is unknown in a study that has no reference arm."
            risk = formula("(1 - lacking) * risk", lacking=lacking, risk=risk)
        risk = self._define(named("risk"), risk, meaning)
        at_risk = formula("mean + slope * risk[study]", mean=mean, slope=slope, risk=risk)
        return self._define(named("effect_at_risk"), at_risk, "The mean effect of each arm at that risk.")

    def _reference(self) -> str:
        return self._datum("reference", [0], "reference", "the place of the reference among the treatments")
