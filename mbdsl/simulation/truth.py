"""The true values that each dataset is drawn from."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.data.arithmetic import Array
from mbdsl.ir.problems import Origin, choose, error, listing
from mbdsl.plan import Plan
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.prediction import with_derived
from mbdsl.plan.priors import draw
from mbdsl.plan.variables import Variable


def unknowns(plan: Plan) -> list[Variable]:
    """The variables that data are drawn from."""
    return [variable for variable in plan.variables if variable.reported or variable.role == "baseline"]


def stated_values(plan: Plan, true: Mapping[str, float]) -> dict[str, Array]:
    """By symbol, NaN where nothing is stated. A name stands for all its elements, and a key beats it."""
    known = dict.fromkeys(name for variable in unknowns(plan) for name in (variable.name, *variable.keys))
    for name, value in true.items():
        choose(name, known, "parameter", Origin())
        if not (isinstance(value, Real) and abs(value) < 1e30):
            raise error(f"the true {name} must be a number")
    stepped = {
        name for on in plan.level.effects.dosing.values() if on.curve.stepped for name in on.curve.parameters
    }
    stated = {}
    for variable in unknowns(plan):
        values = np.array([true.get(key, true.get(variable.name, np.nan)) for key in variable.keys], float)
        if (variable.role == "sd" or variable.name in stepped) and (values < 0).any():
            raise error(f"the true {variable.name} must be 0 or above")
        if variable.role != "sd" and variable.positive and (values <= 0).any():
            raise error(f"the true {variable.name} must be above 0")
        stated[variable.symbol] = values
    return stated


def _parents(variable: Variable) -> set[str]:
    return {symbol for prior in variable.priors for symbol in prior.symbols}


def unstated(plan: Plan, stated: Mapping[str, Array]) -> list[Variable]:
    """The parameters that need another source. A class can supply its members, and the data the baselines."""
    of_baselines = {symbol for v in plan.variables if v.role == "baseline" for symbol in _parents(v)}
    needed = (p for p in plan.parameters if not p.exchangeable and p.symbol not in of_baselines)
    return [parameter for parameter in needed if np.isnan(stated[parameter.symbol]).any()]


def check_prior(plan: Plan, stated: Mapping[str, Array]) -> None:
    names = {
        variable.name: None
        for variable in unknowns(plan)
        for prior, value in zip(variable.priors, stated[variable.symbol], strict=True)
        if np.isnan(value)
        and not (prior.stated or prior.family == "uniform")  # as that of rho is, over its whole range
        and not (prior.parents and _parents(variable) <= stated.keys())
    }
    if names:
        cause = (
            f"default priors are vague or look at the data, so they cannot be drawn from: {listing(names)}"
        )
        raise error(cause, hint="state a prior on each, narrow enough to give plausible trials")


@dataclass(frozen=True)
class Truth:
    """`posterior` holds draws of every unknown. Without it, values come from the `prior` or are all
    stated."""

    plan: Plan
    stated: Mapping[str, Array]
    prior: bool
    posterior: Mapping[str, Array] | None

    def _is_stated(self, symbol: str) -> bool:
        return symbol in self.stated and not np.isnan(self.stated[symbol]).all()

    def _follows_parents(self, variable: Variable) -> bool:
        """Whether its elements are drawn afresh from their class, or from the distribution of baselines."""
        parents = _parents(variable)
        if not parents or not parents <= self.stated.keys():
            return False
        if self.posterior:
            return any(map(self._is_stated, parents))
        # Unless it is stated, a shift of the mean is 0.
        needed = {parent.symbol for prior in variable.priors for parent in prior.parents}
        return self.prior or all(map(self._is_stated, needed))

    @property
    def bypassed(self) -> set[str]:
        """The means and SDs whose members were not drawn from them, so that they have no true values."""
        apart = (
            variable
            for variable in unknowns(self.plan)
            if self._is_stated(variable.symbol) or not (self.posterior or self._follows_parents(variable))
        )
        return {symbol for variable in apart for symbol in _parents(variable)}

    def draw(self, rng: np.random.Generator) -> dict[str, Array]:
        """One draw of everything that a fit reports, and of each study's first arm, each as (1, elements)."""
        plan, truth = self.plan, dict[str, Array]()
        row = rng.integers(max(map(len, self.posterior.values()))) if self.posterior else 0
        for variable in unknowns(plan):
            if self.posterior:
                values = self.posterior[variable.symbol][row].copy()
            elif variable.role == "baseline" and not plan.predictors[1:]:
                assert plan.level.baselines
                values = Evidence(plan).crude[plan.trials.baseline[plan.level.baselines.studies]]
            else:
                values = variable.typical.copy()
            follows = self._follows_parents(variable)
            for i, prior in enumerate(variable.priors):
                if follows if prior.parents else self.prior:
                    (value,) = draw(prior, rng, 1, truth)
                    values[i] = np.sqrt(value) if variable.on_variance else value
            stated = self.stated[variable.symbol]
            truth[variable.symbol] = np.where(np.isnan(stated), values, stated)[None]
        parameters = np.hstack(
            [np.zeros((1, 0)), *(truth[parameter.symbol] for parameter in plan.parameters)]
        )
        return truth | plan.by_symbol(with_derived(plan, parameters))


def posterior_values(fit: Fitted) -> dict[str, Array]:
    (draws, etas), predictors = fit.with_arms, fit.plan.predictors
    for predictor, eta in zip(predictors, np.hsplit(etas, len(predictors)), strict=True):
        if baselines := predictor.baselines:
            draws[baselines.symbol] = eta[:, fit.plan.trials.baseline[baselines.studies]]
    return draws
