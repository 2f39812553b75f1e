"""Studies that are trusted less: their weights, and terms for their bias (Dias et al. 2010, J R Stat Soc A
173:613; NICE DSU TSD 3)."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mbdsl.data import Network
from mbdsl.data.arithmetic import Array
from mbdsl.data.study_values import WEIGHT, bias_column
from mbdsl.ir import Bias, Model
from mbdsl.ir.model import Sharing
from mbdsl.ir.problems import choose, counted, error, listing
from mbdsl.plan import Plan
from mbdsl.plan.predictors import Covariate, Modifier
from mbdsl.plan.priors import EFFECT_SD
from mbdsl.plan.variables import Source
from mbdsl.resolve.declarations import Declarations, Element, normal
from mbdsl.resolve.sharing import Members, group

EVERY = 10_000  # names in a list that the methods must give whole


def study_weights(network: Network) -> Array:
    return network.trust.get(WEIGHT, np.ones(len(network.studies)))


def weighted(plan: Plan, network: Network) -> Plan:
    by_arm = study_weights(network)[network.study]
    if (by_arm == 1).all():
        return plan
    return replace(plan, blocks=tuple(block.weighted(by_arm[block.arm]) for block in plan.blocks))


def weights_fingerprint(network: Network) -> str:
    """Deviances under different weights cannot be compared."""
    reduced = _by_weight(network)
    return "-" + hashlib.sha256(repr(reduced).encode()).hexdigest()[:8] if reduced else ""


def _by_weight(network: Network) -> dict[float, list[str]]:
    """The studies that have each weight below 1."""
    studies: dict[float, list[str]] = {}
    for name, weight in zip(network.studies, study_weights(network).tolist(), strict=True):
        if weight < 1:
            studies.setdefault(weight, []).append(name)
    return dict(sorted(studies.items()))


def resolve_biases(
    declared: Declarations, network: Network, unit: float, compared: Array
) -> tuple[Modifier, ...]:
    return tuple(
        _modifier(declared, network, bias, f"bias_{number}", unit, compared)
        for number, bias in enumerate(declared.model.bias, 1)
    )


def _controls(bias: Bias, network: Network) -> list[int]:
    """An agent's name stands for all its doses."""
    if not bias.against:
        return [0]
    known = [label for treatment in network.treatments for label in (treatment.label, treatment.agent)]
    for label in bias.against:
        if label not in network.left_out:
            choose(label, known, "treatment", bias.origin.of(label))
    return [i for i, t in enumerate(network.treatments) if t.label in bias.against or t.agent in bias.against]


def _modifier(
    declared: Declarations, network: Network, bias: Bias, symbol: str, unit: float, compared: Array
) -> Modifier:
    """It is a regression on an indicator, centred at 0, so that answers are those of a study without bias."""
    control = np.isin(network.treatment, _controls(bias, network))
    has_both = (network.by_study(1 * control) > 0) & (network.by_study(1 * ~control) > 0)
    biased = (network.trust[bias_column(bias)] == 1) & has_both & compared
    if not biased.any():
        controls = listing(bias.against or [network.treatments[0].label], "or")
        cause = (
            f"in model '{declared.model.name}', no study that meets this condition compares {controls} "
            "with another treatment"
        )
        raise error(
            cause, bias.origin, "check the condition and 'against', or drop the term with 'bias none'"
        )
    names = [network.studies[study] for study in np.flatnonzero(biased)]
    elements = [Element(name, normal(0, EFFECT_SD * unit)) for name in names]
    members = Members("bias", symbol, "linear", "study", elements, str)
    sharing = Sharing("exchangeable" if bias.exchangeable else "common")
    variable, element = group(declared, members, sharing, [bias.name])
    by_study = np.array([element.get(name, variable.size) for name in network.studies])
    return Modifier(
        Covariate("", bias.name, (), 1.0 * biased, 0.0, limits=(0.0, 1.0), bias=True),
        Source(symbol, variable.size, (0.0,), {}),
        np.where(control, variable.size, by_study[network.study]),
    )


def trust_methods(model: Model, network: Network, plan: Plan) -> Iterator[str]:
    terms = [(number, m) for number, m in enumerate(plan.level.modifiers, 1) if m.covariate.bias]
    for bias, (number, modifier) in zip(model.bias, terms, strict=True):
        names = [network.studies[study] for study in np.flatnonzero(modifier.covariate.values)]
        controls = listing((network.treatments[i].label for i in _controls(bias, network)), "or", most=EVERY)
        size = "was the same in each of them"
        if bias.exchangeable:
            size = (
                "varied between them, and was normal with a mean and a standard deviation that were estimated"
            )
        yield (
            f"Covariate c{number} indicated the {counted(len(names), 'study', 'studies')} taken "
            "to be open to "
            f"bias ({bias.name}): {listing(names, most=EVERY)}. In them, a bias was added to the "
            "effect of each "
            f"other treatment against {controls}, and to no other comparison. It {size} (Dias et al. 2010). "
            "Effects were reported for a study without that bias."
        )
    if reduced := _by_weight(network):
        groups = (
            f"{weight:.4g} for {'studies' if names[1:] else 'study'} {listing(names, most=EVERY)}"
            for weight, names in reduced.items()
        )
        yield (
            "Some studies were down-weighted, by raising their likelihood to a power: "
            f"{'; '.join(groups)}. Each then counted as a study with that share of its patients."
        )


def weight_remarks(model: Model, network: Network) -> Iterator[str]:
    if count := sum(map(len, _by_weight(network).values())):
        yield (
            f"Model '{model.name}' down-weights {counted(count, 'study', 'studies')}. Its deviance "
            "is weighted "
            "too, so it may lie below the number of points, and its DIC is compared only with "
            "those of models "
            "that have the same weights."
        )
    elif model.weights:
        yield f"In model '{model.name}', 'weight' leaves every study its full weight."
