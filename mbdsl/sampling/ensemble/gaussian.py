"""The exact likelihood of the shapes, where means are normal and linear in some of each arm's predictors.

Given its shapes (the SDs, rho, and whatever bends a curve), such a model is Gaussian. So each arm's random
effects are integrated out, then each study's baselines, then the linear parameters. Every design matrix is
found by evaluating the plan's own equations.

An arm's `squares` are a matrix Q. With x its linear predictors, [x, -1] Q [x, -1] is minus twice the log
likelihood of its rows. Such arrays are shaped (predictors + 1, predictors + 1, arms or studies, draws). Each
x is measured from a typical value, in its predictor's unit, which keeps the sums precise.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.equations import Equations
from mbdsl.plan.formulas import Apply, Formula, Solved
from mbdsl.plan.predictors import Predictor
from mbdsl.plan.variables import Draws
from mbdsl.sampling.ensemble.least_squares import Solution, bordered_root
from mbdsl.sampling.ensemble.unknowns import Normal


def _degree(whole: Formula, names: Collection[str], equations: Mapping[str, Formula]) -> int:
    """0 if it is constant in the names, 1 if it is linear in them, and otherwise more."""
    if isinstance(whole, str):
        return _degree(equations[whole], names, equations) if whole in equations else int(whole in names)
    if not isinstance(whole, Apply):
        return 0
    degrees = [_degree(operand, names, equations) for operand in whole.operands]
    if whole.operation in ("+", "-", "negative") or (whole.operation == "/" and not degrees[1]):
        return max(degrees)
    return sum(degrees) if whole.operation == "*" else 2 * any(degrees)


def linear_predictors(plan: Plan) -> list[Predictor]:
    """Those that the fitted values are jointly linear in."""
    block, found = plan.blocks[0], list[Predictor]()
    equations = {equation.name: equation.formula for equation in block.equations}
    for predictor in plan.predictors:
        if _degree(block.family.parameter, [each.name for each in (*found, predictor)], equations) <= 1:
            found.append(predictor)
    return found


def is_gaussian(plan: Plan) -> bool:
    block = plan.blocks[0]
    if not plan.course or plan.blocks[1:] or block.versus is not None or block.family_name != "normal":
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


class Step(NamedTuple):
    """One unknown that was integrated out. Given those after it, it is normal, with this variance and with
    mean -variance * row [x, -1]."""

    row: Array
    variance: Array


def _integrate(squares: Array, k: int, variance: Array) -> Step:
    """Changes `squares` to those that are left. `variance` is of the unknown, given all else."""
    step = Step(squares[k].copy(), variance)
    squares -= step.row[:, None] * (variance * step.row)
    return step


class Reduced(NamedTuple):
    """What is left once the random effects and the baselines are integrated out."""

    squares: Array  # of each arm, in its study's baselines plus its own mean effects
    random_effects: dict[int, Step]
    # Each row takes something off the squares: (baselines, predictors, arms, draws) for the mean effects, and
    # (baselines, studies, draws) for the -1.
    rows: Array
    ends: Array
    roots: Array  # of each study's precision for its baselines, upper triangular
    free: Array  # (baselines, studies, 1): whether the study has that baseline
    rest: Array  # (studies, draws): all else in minus twice the log likelihood


class Gaussian:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.equations, self.linear = plan, Equations(plan), linear_predictors(plan)
        (self.block,), self.study, self.first = plan.fitted_blocks, plan.trials.study, plan.trials.baseline
        self.treated = [k for k, predictor in enumerate(self.linear) if predictor.treated]
        self.unit = np.array([predictor.unit for predictor in self.linear])
        self.starts = np.searchsorted(self.block.arm, np.arange(len(self.study)))
        self.inputs = {name: values[:, None, None] for name, values in self.block.inputs.items()}
        self.weights = plan.row_weights(plan.blocks[0])[:, None]
        # For each predictor and study: the mean of the prior on its baseline, and its variance.
        self.centre, self.variance = np.zeros((2, len(self.linear), len(self.first), 1))
        self.averaged = np.zeros(self.centre.shape, bool)
        self.origin = np.zeros(self.centre.shape)
        for k, baselines in enumerate(predictor.baselines for predictor in self.linear):
            if baselines:
                mean, sd = np.transpose([prior.numbers for prior in plan.variable[baselines.symbol].priors])
                self.origin[k, baselines.studies, 0] = origin = plan.variable[baselines.symbol].typical
                self.centre[k, baselines.studies, 0] = (mean - origin) / self.unit[k]
                self.variance[k, baselines.studies, 0] = (sd / self.unit[k]) ** 2
                self.averaged[k, :, 0] = baselines.averaged
        self.free = self.variance > 0
        # Each study's arms, filled out with one past the last.
        self.counts = np.bincount(self.study)[:, None]
        places = np.arange(self.counts.max())
        self.members = np.where(places < self.counts, self.first[:, None] + places, len(self.study))

    def _by_study(self, values: Array) -> Array:
        return np.add.reduceat(values, self.first, axis=-2)

    def bending(self, shapes: Draws) -> dict[str, Array]:
        """The other predictors, each as (draws, arms)."""
        others = [predictor for predictor in self.plan.predictors if predictor not in self.linear]
        solved = self.equations.solved(shapes) if others else {}
        return {each.name: np.atleast_2d(solved[each.named("eta")]) for each in others}

    def squares(self, shapes: Draws, draws: int) -> tuple[Array, Array]:
        """Of each arm's own rows. Also, as (arms, draws or 1), the log determinant of their correlations."""
        block, size = self.block, len(self.linear)
        probes = np.eye(size, size + 1) * self.unit[:, None]
        given = {symbol: shapes[symbol][:, 0] for symbol in block.symbols}
        given |= {name: eta.T[block.arm, None] for name, eta in self.bending(shapes).items()}
        for k, predictor in enumerate(self.linear):
            given[predictor.name] = (self.origin[k, self.study[block.arm]] + probes[k])[..., None]
        fitted = Solved(block.equations, {**self.inputs, **given})[block.family.parameter]
        # (rows, predictors + 1, draws or 1): the design, then the residual
        columns = fitted - fitted[:, -1:]
        columns[:, -1:] = self.inputs["mean"] - fitted[:, -1:]
        columns, logs = columns / self.inputs["se"], np.zeros((len(block.arm), 1))
        if serial := block.serial:
            columns = np.broadcast_to(columns, (*columns.shape[:2], draws)) if serial.symbol else columns
            columns, logs = serial.whitened(columns, shapes)
        squares = np.empty((size + 1, size + 1, len(self.study), draws))
        for j, k in combinations_with_replacement(range(size + 1), 2):
            squares[j, k] = squares[k, j] = np.add.reduceat(columns[:, j] * columns[:, k], self.starts)
        return squares, np.add.reduceat(self.weights * logs, self.starts)

    def spreads(self, shapes: Draws) -> dict[int, Array]:
        """The variance of an arm's random effect, for each predictor that has them."""
        taus = {k: each.heterogeneity.symbol for k, each in enumerate(self.linear) if each.heterogeneity}
        return {k: (shapes[tau][:, 0] / self.unit[k]) ** 2 / 2 for k, tau in taus.items()}

    def is_exact(self, shapes: Draws) -> bool:
        """Whether each prior on the average of a study's arms is well wider than their random effects."""
        narrowest = np.where(self.averaged, self.variance * self.counts, np.inf).min(axis=(1, 2))
        return all((spread < narrowest[k] / 2).all() for k, spread in self.spreads(shapes).items())

    def reduced(self, squares: Array, logs: Array, spreads: Mapping[int, Array]) -> Reduced:
        """`squares` is changed. A prior on a first arm is one more observation of it. One on the average of
        the arms is exactly that on their common level, less the variance of their mean random effect."""
        size, free = len(self.linear), self.free
        variance = np.where(free, self.variance, 1) + np.zeros(squares.shape[-1])
        rest = self._by_study(logs) + np.zeros(squares.shape[-1])
        for k, spread in spreads.items():
            variance[k] -= self.averaged[k] * spread / self.counts
        rest += (np.log(variance) + self.centre**2 / variance).sum(axis=0)
        on_first, on_level = (where / variance for where in (free & ~self.averaged, self.averaged | ~free))
        for k in range(size):
            for j, value in ((k, on_first[k]), (size, on_first[k] * self.centre[k])):
                squares[k, j, self.first] += value
                squares[j, k, self.first] = squares[k, j, self.first]

        steps = {}
        for k, spread in spreads.items():
            growth = 1 + spread * squares[k, k]
            rest += self._by_study(np.log(growth))
            steps[k] = _integrate(squares, k, spread / growth)

        # A Cholesky factor of each study's precision, which is applied to its rows as it is made.
        rows = squares[:size] * free[:, None, self.study]
        roots, rows = self._by_study(rows), rows[:, :size]
        roots[:, :size] *= free
        for k in range(size):
            roots[k, k] += on_level[k]
            roots[k, size] += on_level[k] * self.centre[k]
        for k in range(size):
            scale = np.sqrt(roots[k, k])
            rest += 2 * np.log(scale)
            roots[k] /= scale
            rows[k] /= scale[self.study]
            rows[k + 1 :] -= roots[k, k + 1 : size][:, None, self.study] * rows[k]
            roots[k + 1 :] -= roots[k, k + 1 : size, None] * roots[k]
        return Reduced(squares, steps, rows, roots[:, size], roots[:, :size], free, rest)

    def differences(self, values: Draws) -> Array:
        """(..., arms, treated predictors): each arm's mean effect against its study's anchor."""
        # Without its tau, a mean effect that no shape enters stays one row.
        taus = {each.heterogeneity.symbol: np.zeros((1, 1)) for each in self.linear if each.heterogeneity}
        solved = self.equations.solved({**values, **taus})
        each = [solved[self.linear[k].named("delta")] / self.unit[k] for k in self.treated]
        return np.stack(np.broadcast_arrays(*each), axis=-1)

    def design(self, shapes: Draws, linear: Normal) -> Array:
        """(draws or 1, arms + 1, treated predictors, unknowns + 1): `differences` are this times
        [unknowns, -1]. The last arm is all zeros."""
        probed = self.differences(linear.added(shapes, np.eye(linear.size + 1, linear.size)[:, None]))
        probed = probed.reshape(linear.size + 1, -1, len(self.study), len(self.treated))
        design = np.zeros((probed.shape[1], len(self.study) + 1, len(self.treated), linear.size + 1))
        design[:, :-1] = np.concatenate([probed[:-1] - probed[-1], -probed[-1:]]).transpose(1, 2, 3, 0)
        return design

    def solve(self, reduced: Reduced, design: Array, precision: Array) -> tuple[Solution, Array]:
        """The distribution of the linear parameters, and the log likelihood with those integrated out too."""
        squares, treated, draws, columns = (
            reduced.squares,
            self.treated,
            len(reduced.rest.T),
            design.shape[-1],
        )
        arms = design[:, :-1]
        own = squares[np.ix_(treated, treated)].transpose(3, 2, 0, 1)
        flat = arms.reshape(len(arms), -1, columns)
        matrix = flat.transpose(0, 2, 1) @ np.einsum("...ij,...jk->...ik", own, arms).reshape(
            draws, -1, columns
        )
        scores = (squares[treated, -1].transpose(2, 1, 0).reshape(draws, 1, -1) @ flat)[:, 0]
        matrix[:, -1] += scores
        matrix[:, :, -1] += scores
        matrix[:, -1, -1] += squares[-1, -1].sum(axis=0)

        rows = np.pad(reduced.rows[:, treated].transpose(3, 2, 0, 1), ((0, 0), (0, 1), (0, 0), (0, 0)))
        rows = (
            rows[:, self.members]
            .transpose(0, 1, 3, 2, 4)
            .reshape(draws, len(self.first), len(self.linear), -1)
        )
        taken = rows @ design[:, self.members].reshape(len(design), len(self.first), -1, columns)
        taken[..., -1] += reduced.ends.transpose(2, 1, 0)
        taken = taken.reshape(draws, -1, columns)
        matrix -= taken.transpose(0, 2, 1) @ taken
        # The priors' own squares are in `rest`, so what is left here may be below 0.
        lift = np.abs(matrix[:, -1, -1]) + (self.centre**2 / np.where(self.free, self.variance, 1)).sum() * 2
        matrix[:, -1, -1] += lift
        root, least = bordered_root(matrix, precision)
        solution = Solution(root)
        return solution, -solution.log_determinant - (least - lift + reduced.rest.sum(axis=0)) / 2

    def _mean_effects(self, values: Draws | None, draws: int) -> Array:
        """(predictors + 1, arms, draws), of which the last is -1."""
        x = np.zeros((len(self.linear) + 1, len(self.study), draws))
        if values:
            x[self.treated] = self.differences(values).reshape(-1, len(self.study), len(self.treated)).T
        x[-1] = -1
        return x

    def _scores(self, reduced: Reduced, x: Array) -> Array:
        return np.asarray(self._by_study((reduced.rows * x[:-1]).sum(axis=1)) - reduced.ends)

    def log_densities(self, reduced: Reduced, values: Draws | None) -> Array:
        """(studies, draws): of each study's rows given all the parameters, or else with no mean effects. It
        leaves out what their SEs add."""
        x = self._mean_effects(values, reduced.rest.shape[-1])
        squares = self._by_study((x[:, None] * reduced.squares * x).sum(axis=(0, 1)))
        return np.asarray((squares - (self._scores(reduced, x) ** 2).sum(axis=0) + reduced.rest) / -2)

    def predictors(self, reduced: Reduced, values: Draws, rng: np.random.Generator) -> Array:
        """(draws, predictors * arms): a draw of every arm's predictors, given all the parameters."""
        draws = reduced.rest.shape[-1]
        x = self._mean_effects(values, draws)
        levels = reduced.free * rng.standard_normal(reduced.ends.shape) - self._scores(reduced, x)
        for k in reversed(range(len(self.linear))):
            levels[k] -= (reduced.roots[k, k + 1 :] * levels[k + 1 :]).sum(axis=0)
            levels[k] /= reduced.roots[k, k]
        x[:-1] += levels[:, self.study]
        for k, (row, variance) in reversed(reduced.random_effects.items()):
            x[k] += np.sqrt(variance) * rng.standard_normal(variance.shape) - variance * (row * x).sum(axis=0)
        etas = self.bending(values)
        for k, predictor in enumerate(self.linear):
            etas[predictor.name] = (self.origin[k, self.study] + self.unit[k] * x[k]).T
        return np.hstack(
            [np.broadcast_to(etas[p.name], (draws, len(self.study))) for p in self.plan.predictors]
        )
