"""A planned trial, added to a model's network."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from statistics import NormalDist

import numpy as np

from mbdsl.analysis import Fit
from mbdsl.analysis.arms import own_results
from mbdsl.compiler.effects import curve_term
from mbdsl.compiler.evidence import Evidence
from mbdsl.compiler.lower import Lowered
from mbdsl.compiler.parameters import EFFECT_SD, Element, normal
from mbdsl.compiler.population import offsets
from mbdsl.compiler.sharing import Draws
from mbdsl.data.arithmetic import Array
from mbdsl.data.network import Network, Treatment
from mbdsl.data.observations import Contrasts, Observations
from mbdsl.data.studies import MAX_ARMS_IN_STUDY
from mbdsl.ir.problems import error

NAME = "(planned)"
LEVEL = 0.05  # two-sided


@dataclass(frozen=True)
class Trial:
    """`arms` gives each treatment's number of patients, or its exposure, and the control comes first.

    `sd` is that of one patient's outcome: for a normal likelihood, and on the link scale for contrasts.
    """

    arms: Mapping[str, float]
    sd: float | None = None


@dataclass(frozen=True)
class Planned:
    lowered: Lowered  # with the trial, whose outcomes are still to be drawn
    study: int
    treatments: list[Treatment]  # the control first
    pairs: Array  # (the other arms, 2): the control's arm, and each other
    references: Array  # values that the reference could have in it, on the link scale

    def baseline(self, truth: Draws, rng: np.random.Generator) -> Draws:
        """The truth with the trial's own baseline, and with the effects of its untrialled doses."""
        lowered, effect = self.lowered, self.lowered.effects.of_nodes(truth)
        found = dict(truth) | {"d": effect[:, 1:] - effect[:, :1]}
        if not lowered.mu:
            return found
        first, reference = lowered.network.baseline[self.study], rng.choice(self.references)
        mu = reference + np.append(0, found["d"])[lowered.network.treatment[first]]
        for modifier in lowered.modifiers:
            x = (
                reference - modifier.covariate.centre
                if modifier.covariate and modifier.latent
                else modifier.x[self.study]
            )
            mu += modifier.slope.values(truth)[0, modifier.index[first]] * x
        return found | {"mu": np.append(truth["mu"], mu)[None]}

    def effects(self, real: Lowered, draws: Draws) -> Array:
        """(draws, treatments), at the trial's own covariates. `real` is the model without the trial."""
        found, arms = real.d_of(self.treatments, draws), np.append(self.pairs[0, 0], self.pairs[:, 1])
        for modifier in self.lowered.modifiers:
            found = found + modifier.slope.values(draws)[:, modifier.index[arms]] * modifier.x[self.study]
        return found

    def successes(self, simulated: Lowered, truth: Draws) -> list[bool]:
        """Whether each arm beats the control by the trial's own Wald test; then any, with Bonferroni's
        limit."""
        estimate, se = own_results(simulated, truth, self.pairs)
        z = estimate / se * (1 if simulated.model.better == "higher" else -1)
        each, any_ = (NormalDist().inv_cdf(1 - LEVEL / 2 / count) for count in (1, len(z)))
        return [*(z > each).tolist(), bool(z.max() > any_)]


def check_trial(lowered: Lowered, trial: Trial) -> list[Treatment]:
    model = lowered.model
    if not (lowered.consistent and model.better):
        hint = "it needs consistency, and 'better higher' or 'better lower'"
        raise error(f"model '{model.name}' cannot say whether a trial succeeds", model.origin, hint)
    treatments = [lowered.treatment(str(label)) for label in trial.arms]
    if not 1 < len(set(treatments)) == len(treatments) <= MAX_ARMS_IN_STUDY:
        raise error(
            f"a planned trial needs 2 to {MAX_ARMS_IN_STUDY} different arms", hint="give the control first"
        )
    whole = model.likelihood != "poisson"
    if not all(isinstance(n, Real) and 0 < n <= 1e9 and not (whole and n % 1) for n in trial.arms.values()):
        raise error(f"each arm's size must be a {'whole ' * whole}number above 0")
    needs_sd = not lowered.mu or (model.likelihood == "normal" and model.link_name != "smd")
    if needs_sd != (trial.sd is not None) or not (trial.sd is None or 0 < trial.sd < np.inf):
        scale = (
            "one patient's outcome" if lowered.mu else "one patient's (or event's) share on the link scale"
        )
        raise error(
            f"give the SD of {scale}, above 0" if needs_sd else "this outcome takes no SD", hint="see --sd"
        )
    if lowered.mu and not (
        model.baseline or lowered.network.has_reference[: lowered.network.arm_studies].any()
    ):
        raise error(
            "nothing says what the planned trial's baseline would be", model.origin, "add a 'baseline' line"
        )
    return treatments


def plan(fit: Fit, trial: Trial) -> Planned:
    old, at = fit.lowered, fit.estimates.population()
    treatments = check_trial(old, trial)
    every = tuple(dict.fromkeys([*old.network.treatments, *treatments]))
    nodes, sizes = np.array(sorted(zip(map(every.index, treatments), trial.arms.values(), strict=True))).T
    nodes, study = nodes.astype(int), old.network.arm_studies if old.mu else len(old.network.studies)
    start = int(np.searchsorted(old.network.study, study))
    network = _with_study(
        old,
        replace(old.network, treatments=every),
        study,
        start,
        nodes,
        sizes,
        trial.sd or 1.0,
        fit.estimates.followup(at),
    )

    effects = old.effects
    terms = tuple(
        curve_term(t.curve, effects.dosing, effects.quantities, network) if t.curve else t
        for t in effects.terms
    )
    modifiers = []
    for modifier, x in zip(old.modifiers, offsets(old.modifiers, at, old.model.origin), strict=True):
        assert modifier.covariate
        index = [modifier.slope_of(every[node], old.network) for node in nodes]
        covariate = replace(modifier.covariate, values=np.insert(modifier.covariate.values, study, np.nan))
        modifiers.append(
            replace(
                modifier,
                index=np.insert(modifier.index, start, index),
                x=np.insert(modifier.x, study, x),
                covariate=covariate,
            )
        )
    references, mu = np.zeros(1), old.mu
    if mu:
        own = np.flatnonzero(old.network.has_reference[:study])
        references = (
            fit.estimates.baseline(new_study=True) if old.model.baseline else fit.with_levels[1][:, own]
        ).ravel()
        element = Element(
            NAME, normal(float(references.mean()), EFFECT_SD * old.scale + float(references.std()))
        )
        mu = replace(mu, elements=(*mu.elements, element), stated=(*mu.stated, mu.stated[0]))
    lowered = replace(
        old.asking(),
        network=network,
        evidence=Evidence(network, old.evidence.likelihood),
        mu=mu,
        effects=replace(effects, node=network.treatment, nodes=len(every), terms=terms),
        modifiers=tuple(modifiers),
        predicted=(),
    )
    arms = start + np.searchsorted(nodes, list(map(every.index, treatments)))
    return Planned(lowered, study, treatments, np.array([(arms[0], arm) for arm in arms[1:]]), references)


def _with_study(
    old: Lowered,
    network: Network,
    study: int,
    start: int,
    nodes: Array,
    sizes: Array,
    sd: float,
    followup: float,
) -> Network:
    """Studies of arms come before those of contrasts, so the new one may go in the middle."""
    points, arms, count = network.observations, start + np.arange(len(nodes)), len(nodes)
    contrasts = tuple(replace(c, arms=c.arms + count * (c.arms[0] >= start)) for c in network.contrasts)
    if old.mu:
        cuts = max(len(points.cutoffs), 1)
        n, cut = sizes.repeat(cuts), np.tile(np.arange(cuts), count)
        new = {"n": n, "total": n, "exposure": n, "se": sd / np.sqrt(n), "cut": cut, "later": 1.0 * (cut > 0)}
        new |= {"events": 0 * n, "mean": 0 * n + 1, "unit": 0 * n + 1, "followup": 0 * n + followup}
        values = {role: np.append(own, new[role]) for role, own in points.values.items()}
        points = Observations(np.append(points.arm, arms.repeat(cuts)), values, points.cutoffs)
    else:
        contrasts += (Contrasts(arms, np.zeros(count - 1), sd**2 * (1 / sizes[0] + np.diag(1 / sizes[1:]))),)
    labels = tuple(network.treatments[node].label for node in nodes)
    return replace(
        network,
        studies=(*network.studies[:study], NAME, *network.studies[study:]),
        study=np.insert(network.study + (network.study >= study), start, np.full(count, study)),
        treatment=np.insert(network.treatment, start, nodes),
        arm_labels=(*network.arm_labels[:start], *labels, *network.arm_labels[start:]),
        observations=points,
        contrasts=contrasts,
    )
