"""The true values that each dataset is drawn from."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np

from mbdsl.analysis import Fit
from mbdsl.compiler.distributions import draw
from mbdsl.compiler.lower import Lowered
from mbdsl.compiler.parameters import Parameter
from mbdsl.data.arithmetic import Array
from mbdsl.ir.problems import Origin, choose, error, listing


def stated_values(lowered: Lowered, true: Mapping[str, float]) -> dict[str, Array]:
    """By symbol, NaN where nothing is stated. A name stands for all its elements, and a key beats it."""
    unknowns = lowered.unknowns
    known = dict.fromkeys(name for parameter in unknowns for name in (parameter.name, *parameter.keys))
    for name, value in true.items():
        choose(name, known, "parameter", Origin())
        if not (isinstance(value, Real) and abs(value) < 1e30):
            raise error(f"the true {name} must be a number")
    found = {
        p.symbol: np.array([true.get(key, true.get(p.name, np.nan)) for key in p.keys], float)
        for p in unknowns
    }
    for parameter in (p for p in unknowns if p.positive or p.name in lowered.model.positive):
        zero_will_do = parameter.kind in ("sd", "linear")
        if (found[parameter.symbol] < 0).any() or ((found[parameter.symbol] == 0).any() and not zero_will_do):
            raise error(f"the true {parameter.name} must be {'0 or above' if zero_will_do else 'above 0'}")
    return found


def unstated(lowered: Lowered, stated: Mapping[str, Array]) -> list[Parameter]:
    """The parameters that need another source. A class can supply its members, and the data the baselines."""
    return [p for p in lowered.parameters if np.isnan(stated[p.symbol]).any() and not p.pool]


def check_prior(lowered: Lowered, stated: Mapping[str, Array]) -> None:
    open_ = (p for p in lowered.unknowns if not p.pool and np.isnan(stated[p.symbol]).any())
    if names := list(dict.fromkeys(p.name for p in open_ if not all(p.stated))):
        cause = f"default priors look at the data, so they cannot be drawn from: {listing(names)}"
        raise error(
            cause, lowered.model.origin, "state a prior on each, narrow enough to give plausible trials"
        )


@dataclass(frozen=True)
class Truth:
    """`posterior` holds draws of every unknown. Without it, values come from the `prior` or are all
    stated."""

    lowered: Lowered
    stated: Mapping[str, Array]
    prior: bool
    posterior: Mapping[str, Array] | None

    @property
    def bypassed(self) -> set[str]:
        """The means and SDs of classes with stated members: those members were not drawn from them."""
        members = (p for p in self.lowered.unknowns if not np.isnan(self.stated[p.symbol]).all())
        return {each.symbol for p in members for each in p.pool or ()}

    def draw(self, rng: np.random.Generator) -> dict[str, Array]:
        """One draw of everything that a fit reports, and of `mu`, each as (1, elements)."""
        lowered, found = self.lowered, dict[str, Array]()
        row = rng.integers(len(self.posterior["d"])) if self.posterior else 0
        for parameter in lowered.unknowns:
            stated, pool = self.stated[parameter.symbol], parameter.pool
            if pool and not (self.posterior and all(np.isnan(self.stated[p.symbol]).all() for p in pool)):
                value = rng.normal(found[pool[0].symbol][0, parameter.classes], found[pool[1].symbol][0])
                value = np.exp(value) if parameter.positive else value
            elif self.posterior:
                value = self.posterior[parameter.symbol][row]
            elif self.prior:
                value = np.concatenate([draw(prior, rng, 1) for prior in parameter.priors])
                value = np.sqrt(value) if parameter.on_variance else value
            elif parameter is lowered.mu:
                value = lowered.evidence.crude[lowered.network.baseline[: len(stated)]]
            else:
                value = stated
            found[parameter.symbol] = np.where(np.isnan(stated), value, stated)[None]
        effect = lowered.effects.of_nodes(found)
        found["d"] = effect[:, 1:] - effect[:, :1]
        return found | {"cutoff": found.get("gap", np.zeros((1, 0))).cumsum(axis=1)}


def posterior_values(fit: Fit) -> dict[str, Array]:
    draws, levels = fit.with_levels
    return draws | {"mu": levels[:, : fit.lowered.network.arm_studies]}
