"""A model and its network to the lowered form, which has no defaults or labels left to look up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from mbdsl.compiler.connectivity import check_connected
from mbdsl.compiler.design import Design
from mbdsl.compiler.effects import Effects, check_finite, lower_effects
from mbdsl.compiler.evidence import TYPICAL_GAP, Evidence
from mbdsl.compiler.likelihoods import LIKELIHOODS
from mbdsl.compiler.parameters import EFFECT_SD, Element, Parameter, declare, normal, standard_deviation
from mbdsl.compiler.population import check_population
from mbdsl.compiler.regression import Modifier, lower_regressions
from mbdsl.compiler.remarks import remarks
from mbdsl.compiler.sharing import Draws
from mbdsl.data.arithmetic import Array
from mbdsl.data.network import Network, Treatment
from mbdsl.data.numbers import NUMBER
from mbdsl.ir.expression import number_text
from mbdsl.ir.model import Model
from mbdsl.ir.priors import Distribution
from mbdsl.ir.problems import Origin, choose, error, listing, suggest

PREDICTED = "d at untrialled doses"


@dataclass(frozen=True, eq=False)
class Lowered:
    model: Model
    network: Network
    evidence: Evidence
    scale: float  # the unit of the link scale
    mu: Parameter | None  # of the studies that give arms
    gap: Parameter | None  # between ordinal cut-offs
    tau: Parameter | None
    heterogeneity: Literal["none", "correlated", "uncorrelated"]
    effects: Effects
    modifiers: tuple[Modifier, ...] = ()
    predicted: tuple[Treatment, ...] = ()  # the doses of `predict at` that no trial had
    notes: tuple[str, ...] = ()
    omitted: frozenset[int] = frozenset()  # the studies that a refit leaves out

    @cached_property
    def omitted_arms(self) -> Array:
        return np.isin(self.network.study, list(self.omitted))

    def asking(self, *checks: str) -> "Lowered":
        return replace(self, model=self.model.replace(diagnose=checks, splits=()))

    @property
    def keeps_levels(self) -> bool:
        """Whether some draws of each study's baseline are needed."""
        return self.compares and "predictive" in self.model.checks

    @property
    def compares(self) -> bool:
        """False for the synthesis of the reference arms."""
        return len(self.network.treatments) > 1

    @property
    def consistent(self) -> bool:
        """Whether every treatment has an effect against the reference."""
        return self.compares and self.model.consistency == "assumed"

    @property
    def infers_risk(self) -> bool:
        return self.consistent and any(modifier.needs_solving(self.network) for modifier in self.modifiers)

    @cached_property
    def bounding_pairs(self) -> Array:
        """Pairs of a study's arms whose data bound their difference: the first has events, the second non-
        events."""
        (below, above), pairs = self.evidence.bounded, self.network.pairs
        pairs = np.concatenate([pairs, pairs[:, ::-1]])
        return np.asarray(pairs[below[pairs[:, 0]] & above[pairs[:, 1]]])

    @cached_property
    def design(self) -> Design:
        return Design(self.network, self.effects, self.modifiers)

    @cached_property
    def effect_parameters(self) -> list[Parameter]:
        return [*self.effects.parameters, *(modifier.parameter for modifier in self.modifiers)]

    @cached_property
    def unknowns(self) -> list[Parameter]:
        """Everything that has a prior, each after those that its prior depends on."""
        shared = [p for member in self.effect_parameters for p in (*(member.pool or ()), member)]
        return [parameter for parameter in (self.mu, self.tau, *shared, self.gap) if parameter]

    @property
    def parameters(self) -> list[Parameter]:
        """The unknowns that are reported."""
        return [parameter for parameter in self.unknowns if parameter.name != "mu"]

    @cached_property
    def recorded(self) -> dict[str, list[str]]:
        """Each value that the program records, with the names of its elements in the results."""
        keys = {parameter.symbol: parameter.keys for parameter in self.parameters}
        if self.consistent:
            keys["d"] = [f"d[{treatment.label}]" for treatment in self.network.treatments[1:]]
        if self.gap:
            keys["cutoff"] = [f"cutoff[{element.label}]" for element in self.gap.elements]
        return keys

    @cached_property
    def width(self) -> int:
        return sum(map(len, self.recorded.values()))

    @cached_property
    def reported(self) -> dict[str, list[str]]:
        return self.recorded | {PREDICTED: [f"d[{treatment.label}]" for treatment in self.predicted]}

    @cached_property
    def keys(self) -> list[str]:
        return [key for keys in self.reported.values() for key in keys]

    def gaps(self, draws: Array) -> Array:
        """The gaps between ordinal cut-offs, of which there may be none."""
        return self.by_name(draws).get("gap", draws[..., :0])

    def by_name(self, draws: Array) -> dict[str, Array]:
        """Split draws whose last axis runs over `keys`."""
        ends = np.cumsum([len(keys) for keys in self.reported.values()])
        return dict(zip(self.reported, np.split(draws, ends[:-1], axis=-1), strict=True))

    def treatment(self, label: str, origin: Origin | None = None) -> Treatment:
        """A trialled treatment, or any dose on a curve."""
        network, dosing = self.network, self.effects.dosing
        trialled = {t.label: t for t in ([network.placebo] if dosing else []) + list(network.treatments)}
        agent, _, typed = label.rpartition("@")
        if label not in trialled and agent in network.doses and NUMBER.fullmatch(typed) and "," not in typed:
            treatment = network.dose_of(agent, float(typed))
            if treatment in network.place or (agent in dosing and 0 <= float(typed) <= 1e12):
                return treatment
        if label in trialled:
            return trialled[label]
        hint = suggest(label, trialled)
        if label in network.doses:
            hint = f"give its dose, as in {Treatment(label, network.doses[label][0]).label}"
        elif agent in network.doses and agent not in dosing:
            hint = (
                "without a curve, only the trialled doses are known: "
                f"{listing(map(number_text, network.doses[agent]))}"
            )
        raise error(f"model '{self.model.name}' has no treatment '{label}'", origin, hint)

    def named_splits(self) -> list[tuple[int, int]]:
        """The comparisons that the spec names for node-splitting, each in the treatments' order."""
        labels, found = [treatment.label for treatment in self.network.treatments], set()
        for pair in self.model.splits if self.consistent else ():
            if self.network.left_out.isdisjoint(pair):
                for label in pair:
                    choose(label, labels, "treatment", self.model.origin.of(("splits", pair)))
                found.add((min(map(labels.index, pair)), max(map(labels.index, pair))))
        return sorted(found)

    def d_at(self, agent: str, dose: Array, draws: Draws) -> Array:
        """The effect against the reference of any dose on an agent's curve, at the covariates' centres."""
        top = self.effects.dosing[agent].steps[-1]
        at_top, at_dose = (self.effects.curve_at(agent, np.asarray(x), draws) for x in (top.dose, dose))
        return np.asarray(self.d_of([top], draws) + (at_dose - at_top))

    def d_of(self, treatments: Sequence[Treatment], draws: Draws) -> Array:
        """(draws, treatments), trialled or not."""
        d, place = draws["d"], self.network.place
        found = np.zeros((len(d), len(treatments)))
        untrialled: dict[str, list[int]] = {}
        for i, treatment in enumerate(treatments):
            if treatment not in place:
                untrialled.setdefault(treatment.agent, []).append(i)
            elif place[treatment]:
                found[:, i] = d[:, place[treatment] - 1]
        for agent, columns in untrialled.items():
            # Placebo may be in no trial, but it is dose 0 of any curve.
            agent = agent if agent in self.effects.dosing else next(iter(self.effects.dosing))
            found[:, columns] = self.d_at(agent, np.array([treatments[i].dose for i in columns]), draws)
        return found


def lower(model: Model, network: Network, connected: bool = True) -> Lowered:
    """A fit that serves only for its deviance need not be `connected`."""
    fitted, arm_studies = model.as_fitted(), network.arm_studies
    evidence = Evidence(network, LIKELIHOODS[model.likelihood, model.link_name] if arm_studies else None)
    scale = evidence.spread() if model.link_name == "identity" else 1.0
    crude = evidence.crude[network.baseline[:arm_studies]].tolist()
    baselines = [
        Element(s, normal(value, EFFECT_SD * scale)) for s, value in zip(network.studies, crude, strict=False)
    ]
    widths = Distribution(family="halfnormal", arguments=(EFFECT_SD,))
    gaps = [Element(cutoff, widths, typical=TYPICAL_GAP) for cutoff in network.observations.cutoffs[1:]]
    random, uncorrelated = model.effects == "random", model.consistency.endswith("uncorrelated")
    effects = lower_effects(fitted, network, scale)
    modifiers = lower_regressions(fitted, evidence, scale)
    notes = [
        *network.notes,
        *(check_connected(fitted, network, effects) if connected else ()),
        *check_population(fitted, modifiers),
        *remarks(model, network, effects, modifiers),
    ]
    return Lowered(
        model,
        network,
        evidence,
        scale,
        declare(fitted, "mu", "baseline", baselines) if baselines else None,
        declare(fitted, "gap", "nonlinear", gaps, positive=True) if gaps else None,
        standard_deviation(fitted, "tau", scale) if random else None,
        "none" if not random else "uncorrelated" if uncorrelated else "correlated",
        effects,
        modifiers,
        _predicted(fitted, network, effects),
        tuple(notes),
    )


def _predicted(model: Model, network: Network, effects: Effects) -> tuple[Treatment, ...]:
    found: dict[Treatment, None] = {}
    for agent in effects.dosing:
        doses = dict(model.predict_at_for).get(agent, model.predict_at)
        check_finite(model, effects, agent, np.array(doses))
        found |= dict.fromkeys(network.dose_of(agent, dose) for dose in doses)
    return tuple(treatment for treatment in found if treatment not in network.place)
