"""The exact likelihood of the shapes, where rows are normal and linear in some of each arm's predictors.

Given its shapes (the SDs, rho, and whatever bends a curve), such a model is Gaussian. So each arm's random
effects are integrated out, then each study's baselines, then the linear parameters. Every design matrix is
found by evaluating the plan's own equations.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.equations import Equations
from mbdsl.plan.linearity import linear_predictors
from mbdsl.plan.variables import Draws
from mbdsl.sampling.ensemble.least_squares import Solution, bordered_root
from mbdsl.sampling.ensemble.panels import Curves, Levels, Reduced, panels
from mbdsl.sampling.ensemble.unknowns import Normal


def is_gaussian(plan: Plan) -> bool:
    """Or would be, if its rows were normal on the link scale."""
    if not plan.course or plan.survival or any(block.versus is None for block in plan.blocks[1:]):
        return False
    linear = linear_predictors(plan)
    for predictor in plan.predictors:
        baselines, heterogeneity = predictor.baselines, predictor.heterogeneity
        priors = plan.variable[baselines.symbol].priors if baselines else ()
        if predictor.risk or (
            heterogeneity and (predictor not in linear or heterogeneity.structure != "correlated")
        ):
            return False
        if predictor in linear and not all(
            prior.family == "normal" and not prior.symbols for prior in priors
        ):
            return False
    return any(predictor.treated for predictor in linear)


def with_bending_predictors(plan: Plan) -> Plan:
    """All the variables of a predictor that bends the curve are shapes, its baselines too."""
    linear, symbols = linear_predictors(plan), set()
    for predictor in (predictor for predictor in plan.predictors if predictor not in linear):
        symbols |= {*predictor.symbols, *([predictor.baselines.symbol] if predictor.baselines else [])}
    symbols |= {own[0] for symbol in symbols if (own := plan.variable[symbol].exchangeable)}
    variables = (replace(v, role="nonlinear") if v.symbol in symbols else v for v in plan.variables)
    return replace(plan, variables=tuple(variables))


class Design(NamedTuple):
    """How the mean effects follow from the linear parameters. Without a curve, most of those are in no
    study, and each panel has few of the rest."""

    seen: Array  # the linear parameters that some study has
    columns: list[Array]  # for each panel, which of [seen, -1] it has
    matrices: list[Array]  # (draws or 1, studies, cells + 1, columns): [cells, -1] are this times those


class Gaussian:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.equations, self.linear = plan, Equations(plan), linear_predictors(plan)
        self.curves = [Curves(plan, block, self.linear) for block in plan.fitted_blocks]
        self.panels = [panel for each in self.curves for panel in panels(plan, self.linear, each)]
        self.treated = [predictor for predictor in self.linear if predictor.treated]
        self.origin = Levels.of(plan, self.linear).origin[:, plan.trials.study, None]

    def _bending(self, shapes: Draws) -> dict[str, Array]:
        """The other predictors, each as (draws, arms)."""
        others = [predictor for predictor in self.plan.predictors if predictor not in self.linear]
        solved = self.equations.solved(shapes) if others else {}
        return {each.name: np.atleast_2d(solved[each.named("eta")]) for each in others}

    def _spreads(self, shapes: Draws, draws: int) -> Array:
        """(linear predictors, draws): the variance of an arm's random effect."""
        spreads = np.zeros((len(self.linear), draws))
        for k, each in enumerate(self.linear):
            if each.heterogeneity:
                spreads[k] = (shapes[each.heterogeneity.symbol][:, 0] / each.unit) ** 2 / 2
        return spreads

    def is_exact(self, shapes: Draws, draws: int) -> bool:
        """Whether each prior on the average of a study's arms is well wider than their random effects."""
        spreads = self._spreads(shapes, draws)
        return all((panel.level_variances(spreads) > panel.variance / 2).all() for panel in self.panels)

    def reduced(self, shapes: Draws, draws: int) -> list[Reduced]:
        bending, spreads = self._bending(shapes), self._spreads(shapes, draws)
        curves = {
            each: each.at(shapes, bending) if each.constant is None else each.constant for each in self.curves
        }
        return [panel.reduced(curves[panel.curves], shapes, spreads) for panel in self.panels]

    def _effects(self, values: Draws) -> Array:
        """(treated predictors, arms, ...): each arm's mean effect against its study's anchor."""
        # Without its tau, a mean effect that no shape enters stays one row.
        taus = {each.heterogeneity.symbol: np.zeros((1, 1)) for each in self.linear if each.heterogeneity}
        solved = self.equations.solved({**values, **taus})
        each = [solved[p.named("delta" if p.baselines else "eta")] / p.unit for p in self.treated]
        return np.moveaxis(np.array(np.broadcast_arrays(*map(np.atleast_2d, each))), -1, 1)

    def design(self, shapes: Draws, linear: Normal) -> Design:
        probed = self._effects(linear.added(shapes, np.eye(linear.size + 1, linear.size)[:, None]))
        probed = probed.reshape(*probed.shape[:2], linear.size + 1, -1)
        probed = np.concatenate([probed[:, :, :-1] - probed[:, :, -1:], -probed[:, :, -1:]], axis=2)
        used, matrices = [], []
        for panel in self.panels:
            cells = panel.at_cells(probed)
            used.append(np.append(np.flatnonzero(cells[:, :, :-1].any(axis=(0, 1, 3))), linear.size))
            matrix = np.zeros((cells.shape[-1], len(panel.study), panel.cells + 1, len(used[-1])))
            matrix[:, :, :-1], matrix[:, :, -1, -1] = cells[:, :, used[-1]].transpose(3, 1, 0, 2), 1
            matrices.append(matrix)
        seen = np.unique(np.concatenate(used))
        return Design(seen[:-1], [np.searchsorted(seen, columns) for columns in used], matrices)

    def solve(self, reduced: list[Reduced], design: Design, precision: Array) -> tuple[Solution, Array]:
        """The distribution of the linear parameters that are seen, given their prior `precision`; and the
        log likelihood with those integrated out too."""
        draws, size = len(reduced[0].squares), len(design.seen) + 1
        whole, rest = np.zeros((draws, size, size)), np.zeros(draws)
        for own, columns, matrix in zip(reduced, design.columns, design.matrices, strict=True):
            flat = matrix.reshape(len(matrix), -1, len(columns)).transpose(0, 2, 1)
            whole[:, columns[:, None], columns] += flat @ (own.squares @ matrix).reshape(
                draws, -1, len(columns)
            )
            rest += own.rest.sum(axis=0)
        root, least = bordered_root(whole, precision)
        solution = Solution(root)
        return solution, -solution.log_determinant - (least + rest) / 2

    def log_density(self, reduced: list[Reduced], values: Draws) -> Array:
        """(draws,): of all the rows, given all the parameters. It leaves out what their SEs add."""
        effects, total = self._effects(values), np.zeros(len(reduced[0].squares))
        for panel, own in zip(self.panels, reduced, strict=True):
            x = np.pad(panel.at_cells(effects).T, ((0, 0), (0, 0), (0, 1)), constant_values=-1)
            total += (x[..., None] * own.squares * x[..., None, :]).sum(axis=(1, 2, 3)) + own.rest.sum(axis=0)
        return total / -2

    def predictors(self, reduced: list[Reduced], values: Draws, rng: np.random.Generator) -> dict[str, Array]:
        """A draw of each predictor's `eta`, as (draws, arms), given all the parameters."""
        effects, draws = self._effects(values), len(reduced[0].squares)
        x = np.zeros((len(self.linear), len(self.plan.trials.study), draws))
        x[: len(effects)] = effects  # This stands where no row depends on it.
        for panel, own in zip(self.panels, reduced, strict=True):
            x[panel.predictor, panel.arm] = panel.drawn(own, effects, rng)
        etas = self._bending(values)
        for predictor, origin, departure in zip(self.linear, self.origin, x, strict=True):
            etas[predictor.name] = predictor.unit * (origin + departure).T
        return {p.named("eta"): np.broadcast_to(etas[p.name], x.T.shape[:2]) for p in self.plan.predictors}
