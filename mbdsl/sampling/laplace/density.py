"""The exact posterior of any plan, as a part for each study and a part that they share.

Its SDs are kept apart. The other unknowns are held in centred form: a random effect is tau times its
deviate, and a spline's step is the smoothing SD times its bend. Then the SDs enter the prior alone.
"""

from collections.abc import Iterator

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.equations import Equations
from mbdsl.plan.evidence import deviance, fitted_values
from mbdsl.plan.formulas import OPERATIONS, Apply, Formula
from mbdsl.plan.variables import Draws, joint_log_prior
from mbdsl.sampling.hierarchy import sd_at

VALUES_AT_ONCE = 60_000  # so that the work stays in the cache


def _products(whole: Formula) -> Iterator[tuple[Formula, ...]]:
    if isinstance(whole, Apply):
        if whole.operation == "*":
            yield whole.operands
        for operand in whole.operands:
            yield from _products(operand)


def _multipliers(plan: Plan) -> Iterator[tuple[str, str]]:
    """The symbol of each unknown that is multiplied by an SD, and that of the SD."""
    formulas = (equation.formula for block in plan.blocks for equation in block.equations)
    products = {operands for whole in formulas for operands in _products(whole)}
    sds = [variable.symbol for variable in plan.variables if variable.role == "sd"]
    for predictor in plan.predictors:
        symbols = [*predictor.symbols, *([predictor.baselines.symbol] if predictor.baselines else [])]
        if predictor.heterogeneity:
            symbols.append(predictor.named("u"))
            yield symbols[-1], predictor.heterogeneity.symbol
        yield from ((symbol, sd) for sd in sds if (sd, predictor.name) in products for symbol in symbols)


class Density:
    """A point holds the shared unknowns, and then the same number for each study. A study that has fewer is
    filled out with standard normal ones that act on nothing. Arrays have a row for each point."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.equations, self.studies = plan, Equations(plan), len(plan.trials.studies)
        self.sds = [variable for variable in plan.variables if variable.role == "sd"]
        self.sd_count = sum(variable.size for variable in self.sds)
        owners = self._owners()
        self.shared = [v for v in plan.variables if v.role != "sd" and v.symbol not in owners]
        self.shared_size = sum(variable.size for variable in self.shared)
        self.places = self._places(owners)
        self.own_size = int(np.bincount(np.concatenate([[0], *owners.values()])[1:], minlength=1).max())
        self.size = self.shared_size + self.studies * self.own_size
        self.multipliers = list(_multipliers(plan))

        self.typical, mean, sd = np.zeros(self.size), np.zeros(self.size), np.ones(self.size)
        for variable in (variable for variable in plan.variables if variable.role != "sd"):
            place = self.places[variable.symbol]
            self.typical[place] = variable.typical
            if variable.symbol in owners:
                mean[place], sd[place] = np.transpose([prior.numbers for prior in variable.priors])
        self.own_mean, self.own_sd = self.own(mean), self.own(sd)

        self.row_studies = plan.trials.study[plan.row_arms]
        self.at_once = max(1, VALUES_AT_ONCE // max(block.width for block in plan.blocks))

    def _owners(self) -> dict[str, Array]:
        """For each symbol whose elements belong to single studies, the study of each."""
        owners = {deviate.symbol: self.plan.trials.study for deviate in self.equations.deviates}
        for baselines in filter(None, (predictor.baselines for predictor in self.plan.predictors)):
            priors = self.plan.variable[baselines.symbol].priors
            if all(
                prior.family == "normal" and not prior.symbols and prior.group is None for prior in priors
            ):
                owners[baselines.symbol] = baselines.studies
        return owners

    def _places(self, owners: dict[str, Array]) -> dict[str, Array]:
        """Where each symbol's elements stand in a point."""
        study = np.concatenate([np.zeros(0, int), *owners.values()])
        turn = turns(study)
        own = self.shared_size + study * (turn.max(initial=0) + 1) + turn
        sizes = {v.symbol: v.size for v in self.shared} | {s: len(each) for s, each in owners.items()}
        parts = np.split(np.r_[np.arange(self.shared_size), own], np.cumsum(list(sizes.values()))[:-1])
        return dict(zip(sizes, parts, strict=True))

    def own(self, points: Array) -> Array:
        """(..., studies, the unknowns of one)"""
        return points[..., self.shared_size :].reshape(*points.shape[:-1], self.studies, self.own_size)

    def sds_at(self, x: Array) -> tuple[dict[str, Array], Array]:
        """The SDs at unbounded coordinates, which are 0 at their typical values, and the log prior density of
        those coordinates."""
        sds, log_prior, columns = {}, np.zeros(len(x)), iter(x.T)
        for variable in self.sds:
            values, densities = zip(
                *(sd_at(variable, i, next(columns)) for i in range(variable.size)), strict=True
            )
            sds[variable.symbol], log_prior = np.column_stack(values), log_prior + np.sum(densities, axis=0)
        return sds, log_prior

    def scales(self, sds: Draws) -> Array:
        """What each of the plan's unknowns is multiplied by to centre it. With no SDs there is one row."""
        scales = np.ones((max(map(len, sds.values()), default=1), self.size))
        for symbol, sd in self.multipliers:
            scales[:, self.places[symbol]] *= sds[sd]
        return scales

    def by_symbol(self, unknowns: Array) -> dict[str, Array]:
        return {symbol: unknowns[:, place] for symbol, place in self.places.items()}

    def etas(self, values: Draws) -> dict[str, Array]:
        solved = self.equations.solved(values)
        shape = max(map(len, values.values())), len(self.plan.trials.study)
        names = (predictor.named("eta") for predictor in self.plan.predictors)
        return {name: np.broadcast_to(solved[name], shape) for name in names}

    def drawn(self, points: Array, sds: Draws) -> tuple[Array, Array]:
        """The plan's parameters, and its arms' predictors."""
        values = {**self.by_symbol(points / self.scales(sds)), **sds}
        parameters = np.hstack([values[variable.symbol] for variable in self.plan.parameters])
        return parameters, np.hstack(list(self.etas(values).values()))

    def _fitted(self, values: Draws) -> Array:
        """From each predictor's `eta`, and the blocks' own variables."""
        parts = []
        for start in range(0, len(values[self.plan.level.named("eta")]), self.at_once):
            some = {name: each[start : start + self.at_once] for name, each in values.items()}
            parts.append(np.hstack(fitted_values(self.plan, some)))
        return np.concatenate(parts)

    def row_log_likelihoods(self, values: Draws) -> Array:
        return np.asarray(deviance(self.plan, self._fitted(values)) / -2)

    def fitted(self, points: Array, sds: Draws) -> Array:
        """(points, rows). Nearly all the work of the density is here."""
        values = {**self.by_symbol(points / self.scales(sds)), **sds}
        return self._fitted({**values, **self.etas(values)})

    def of_studies(self, points: Array, sds: Draws, fitted: Array | None = None) -> Array:
        """(points, studies): the log of each one's likelihood, times the prior of its own unknowns."""
        scales = self.scales(sds)
        unknowns = points / scales
        rows = deviance(self.plan, self.fitted(points, sds) if fitted is None else fitted) / -2
        scores = (self.own(unknowns) - self.own_mean) / self.own_sd
        prior = -(scores**2 / 2 + np.log(self.own(scales))).sum(axis=-1)
        likelihood = OPERATIONS["sum_by"].numpy(rows, self.row_studies, self.studies)
        return np.asarray(np.fmax(likelihood + prior, -np.inf))  # It may be NaN where it should be 0.

    def of_shared(self, points: Array, sds: Draws) -> Array:
        """The log prior of the shared unknowns, given the SDs."""
        scales = self.scales(sds)
        values = {**self.by_symbol(points / scales), **sds}
        log_scale = np.log(scales[:, : self.shared_size]).sum(axis=1)
        return np.asarray(sum((joint_log_prior(v, values) for v in self.shared), -log_scale))


def turns(group: Array) -> Array:
    """For each element, how many of its group come before it."""
    order, turn = np.argsort(group, kind="stable"), np.empty(len(group), int)
    turn[order] = np.arange(len(group)) - np.searchsorted(group[order], group[order])
    return turn
