"""A panel is the studies of a Gaussian time course that have the same dimensions, and so are solved together.

A *series* is a set of rows that may be correlated: those of one arm, or all of a study's contrasts. Each of
its *slots* is one linear predictor in one arm. The arms of a study share a level in each slot, and contrasts
have no levels.

A series' `squares` are a matrix Q. With x its slots, [x, -1] Q [x, -1] is minus twice the log likelihood of
its rows. Such arrays are shaped (slots + 1, slots + 1, series of a study, studies, draws). Each x is measured
from a typical value, in its predictor's unit, which keeps the sums precise.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.blocks import Block
from mbdsl.plan.formulas import Solved, names_in
from mbdsl.plan.predictors import Predictor
from mbdsl.plan.variables import Draws

ROWS_AT_ONCE = 300  # in a panel, so that its work stays in the cache


class Levels(NamedTuple):
    """The priors on the baselines of the linear predictors, each as (predictors, studies)."""

    origin: Array  # the typical value, in the predictor's unit
    centre: Array
    variance: Array  # 0 if the study has no such baseline
    averaged: Array

    @classmethod
    def of(cls, plan: Plan, linear: list[Predictor]) -> "Levels":
        origin, centre, variance, averaged = np.zeros((4, len(linear), len(plan.trials.studies)))
        for k, predictor in enumerate(linear):
            if baselines := predictor.baselines:
                variable, studies = plan.variable[baselines.symbol], baselines.studies
                mean, sd = np.transpose([prior.numbers for prior in variable.priors])
                origin[k, studies], averaged[k] = variable.typical / predictor.unit, baselines.averaged
                centre[k, studies] = (mean - variable.typical) / predictor.unit
                variance[k, studies] = (sd / predictor.unit) ** 2
        return cls(origin, centre, variance, averaged)


class Curves:
    """A block's fitted values, for each different time and whatever else they depend on."""

    def __init__(self, plan: Plan, block: Block, linear: list[Predictor]) -> None:
        self.block, used = block, {name for each in block.equations for name in names_in(each.formula)}
        is_by_arm = any(each not in linear for each in plan.predictors)
        inputs = {name: values for name, values in block.inputs.items() if name in used}
        keys = np.column_stack([block.arm * is_by_arm, *inputs.values()])
        _, rows, place = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        self.arm, self.place = block.arm[rows], place.ravel()
        self.given = {name: values[rows, None] for name, values in inputs.items()}
        # Each probe sets one predictor to its unit, and the last sets none.
        for each, probe in zip(linear, np.eye(len(linear), len(linear) + 1), strict=True):
            self.given[each.name] = each.unit * probe[:, None, None]
        self.symbols = used.intersection(block.symbols)
        self.constant = None if is_by_arm or self.symbols else self.at({}, {})

    def at(self, shapes: Draws, bending: Mapping[str, Array]) -> Array:
        """(linear predictors + 1, different rows, draws or 1): the slope on each, and then the value where
        all are 0. `bending` has each other predictor, as (draws, arms)."""
        given = {symbol: shapes[symbol][:, 0] for symbol in self.symbols}
        given |= {name: eta.T[self.arm] for name, eta in bending.items()}
        fitted = Solved(self.block.equations, self.given | given)[self.block.family.parameter]
        return np.concatenate([fitted[:-1] - fitted[-1], fitted[-1:]])


class Series(NamedTuple):
    rows: Array
    slots: list[tuple[int, int]]  # the predictor and the arm of each. Those that are treated come first


class Step(NamedTuple):
    """One unknown that was integrated out. Given those after it, it is normal, with this variance and with
    mean -variance * row [x, -1]."""

    row: Array
    variance: Array


class Reduced(NamedTuple):
    """What is left once the random effects and the levels are integrated out."""

    # (draws, studies, cells + 1, cells + 1). A cell is the mean effect in one treated slot of one series.
    squares: Array
    rest: Array  # (studies, draws): all else in minus twice the log likelihood
    random_effects: dict[int, Step]
    # Given the cells x, roots times the levels is normal, with unit variance and mean -rows [x, -1].
    roots: Array  # (levels, levels, studies, draws), upper triangular
    rows: Array  # (levels, cells + 1, studies, draws)


class Panel:
    def __init__(
        self, plan: Plan, block: Block, linear: list[Predictor], curves: Curves, studies: list[list[Series]]
    ) -> None:
        self.curves, every = curves, [series for place in zip(*studies, strict=True) for series in place]
        # Each is (slots, series of a study, studies).
        self.predictor, self.arm = np.array([[each.slots for each in study] for study in studies]).T
        self.slots, self.width, _ = self.arm.shape
        self.treated = sum(linear[k].treated for k in self.predictor[:, 0, 0])
        self.cells, self.levels = self.treated * self.width, self.slots if block.versus is None else 0
        self.study = plan.trials.study[self.arm[0, 0]]
        self.random = [
            j for j, own in enumerate(self.predictor[:, 0]) if any(linear[k].heterogeneity for k in own)
        ]

        rows, counts = np.concatenate([each.rows for each in every]), [len(each.rows) for each in every]
        self.serial = replace(block, versus=None).rows(rows, block.arm[rows]).serial
        self.starts, self.weights = np.cumsum(counts) - counts, plan.row_weights(block)[rows, None]
        predictor, arm = (
            x.reshape(self.slots, -1).repeat(counts, axis=1).T for x in (self.predictor, self.arm)
        )
        signs = 1.0 * (arm == block.arm[rows, None])
        if block.versus is not None:
            signs -= arm == block.versus[rows, None]
        # Each is (rows, slots, 1), or (rows, 1). With the curves, they give the design and the residual in
        # SEs.
        priors, se = Levels.of(plan, linear), block.inputs["se"][rows, None]
        self.predictor_of_row, self.place = predictor, curves.place[rows]
        self.signs, self.mean, self.se = (signs / se)[..., None], block.inputs["mean"][rows, None] / se, se
        self.origin = priors.origin[predictor, plan.trials.study[block.arm[rows], None], None]
        _, self.centre, self.variance, self.averaged = (
            x[self.predictor[: self.levels, 0], self.study, None] for x in priors
        )

    def _squares(self, curves: Array, shapes: Draws, draws: int) -> tuple[Array, Array]:
        """Also, as (studies, draws or 1), the log determinant of the correlations."""
        design = curves[self.predictor_of_row, self.place[:, None]] * self.signs
        residual = self.mean - curves[-1, self.place] / self.se - (design * self.origin).sum(axis=1)
        columns, logs = np.hstack([design, residual[:, None]]), np.zeros((len(design), 1))
        if self.serial:
            columns, logs = self.serial.whitened(columns, shapes)
        squares = np.empty((self.slots + 1, self.slots + 1, len(self.starts), draws))
        for j in range(self.slots + 1):
            products = np.add.reduceat(columns[:, j, None] * columns[:, j:], self.starts)
            squares[j, j:] = squares[j:, j] = products.transpose(1, 0, 2)
        totals = np.add.reduceat(self.weights * logs, self.starts).reshape(self.width, len(self.study), -1)
        return squares.reshape(*squares.shape[:2], self.width, -1, draws), totals.sum(axis=0)

    def level_variances(self, spreads: Array) -> Array:
        """(levels, studies, draws). A prior on the average of the arms is exactly that on their common level,
        less the variance of their mean random effect."""
        return np.asarray(
            self.variance - self.averaged * spreads[self.predictor[: self.levels, 0]] / self.width
        )

    def reduced(self, curves: Array, shapes: Draws, spreads: Array) -> Reduced:
        """`spreads` has the variance of each linear predictor's random effects, as (predictors, draws)."""
        draws, levels, treated = spreads.shape[1], self.levels, self.treated
        squares, logs = self._squares(curves, shapes, draws)
        # A prior on a first arm is one more observation of it.
        variance = self.level_variances(spreads)
        rest, on_first = logs + np.log(variance).sum(axis=0), (1 - self.averaged) / variance
        squares[-1, -1, 0] += (self.centre**2 / variance).sum(axis=0)
        for k in range(levels):
            squares[k, k, 0] += on_first[k]
            squares[k, -1, 0] += on_first[k] * self.centre[k]
            squares[-1, k, 0] = squares[k, -1, 0]

        steps = {}
        for k in self.random:
            spread = spreads[self.predictor[k]]
            growth = 1 + spread * squares[k, k]
            rest += np.log(growth).sum(axis=0)
            steps[k] = step = Step(squares[k].copy(), spread / growth)
            squares -= step.row[:, None] * (step.variance * step.row)

        # A Cholesky factor of each study's precision for its levels, which is applied to `rows` as it is
        # made.
        by_study = (len(self.study), draws)
        totals, on_level = squares[:levels].sum(axis=2), self.averaged / variance
        ends = totals[:, -1:] + (on_level * self.centre)[:, None]
        rows = np.hstack(
            [totals[:, :levels], squares[:levels, :treated].reshape(levels, self.cells, *by_study), ends]
        )
        for k in range(levels):
            rows[k, k] += on_level[k]
            rest += np.log(rows[k, k])
            rows[k, k:] /= np.sqrt(rows[k, k])
            rows[k + 1 :, k + 1 :] -= rows[k, k + 1 : levels, None] * rows[k, k + 1 :]
        roots, rows = rows[:, :levels], rows[:, levels:]

        left = -np.einsum("ki...,kj...->ij...", rows, rows)
        for series in range(self.width):
            own = slice(series, self.cells, self.width)
            left[own, own] += squares[:treated, :treated, series]
        scores = squares[:treated, -1].reshape(self.cells, *by_study)
        left[:-1, -1] += scores
        left[-1, :-1] += scores
        left[-1, -1] += squares[-1, -1].sum(axis=0)
        return Reduced(np.ascontiguousarray(left.T.transpose(0, 1, 3, 2)), rest, steps, roots, rows)

    def at_cells(self, effects: Array) -> Array:
        """From (treated predictors, arms, ...) to (cells, studies, ...)."""
        taken = effects[self.predictor[: self.treated], self.arm[: self.treated]]
        return np.reshape(taken, (self.cells, *taken.shape[2:]))

    def drawn(self, reduced: Reduced, effects: Array, rng: np.random.Generator) -> Array:
        """(slots, series, studies, draws): a draw of the slots, given the mean effects."""
        cells = self.at_cells(effects)
        x = np.zeros((self.slots + 1, self.width, *reduced.rest.shape))
        x[: self.treated], x[-1] = cells.reshape(self.treated, self.width, *cells.shape[1:]), -1
        levels = rng.standard_normal(reduced.rows[:, -1].shape) + reduced.rows[:, -1]
        levels -= (reduced.rows[:, :-1] * cells).sum(axis=1)
        for k in reversed(range(self.levels)):
            levels[k] -= (reduced.roots[k, k + 1 :] * levels[k + 1 :]).sum(axis=0)
            levels[k] /= reduced.roots[k, k]
        x[: self.levels] += levels[:, None]
        for k, (row, variance) in reversed(reduced.random_effects.items()):
            x[k] += np.sqrt(variance) * rng.standard_normal(variance.shape) - variance * (row * x).sum(axis=0)
        return x[:-1]


def _series(plan: Plan, block: Block, linear: list[Predictor], curves: Curves) -> Iterator[list[Series]]:
    """Of each study. A predictor that none of its rows can depend on, as that of another time, has no
    slot."""
    study, has_level = plan.trials.study[block.arm], Levels.of(plan, linear).variance > 0
    enters = np.ones((len(linear), len(study)), bool)
    if curves.constant is not None:
        enters &= curves.constant[:-1, curves.place, 0] != 0
    for rows in np.split(np.arange(len(study)), np.flatnonzero(np.diff(study)) + 1):
        if block.versus is None:
            own = np.flatnonzero(has_level[:, study[rows[0]]]).tolist()
            by_arm = np.split(rows, np.flatnonzero(np.diff(block.arm[rows])) + 1)
            yield [Series(each, [(k, block.arm[each[0]]) for k in own]) for each in by_arm]
        else:
            sides = np.array([block.arm[rows], block.versus[rows]])
            treated = (k for k, each in enumerate(linear) if each.treated)
            slots = [(k, arm) for k in treated for arm in np.unique(sides[:, enters[k, rows]])]
            yield [Series(rows, slots or [(0, sides[0, 0])])]


def panels(plan: Plan, linear: list[Predictor], curves: Curves) -> list[Panel]:
    alike = defaultdict(list)
    for study in _series(plan, curves.block, linear, curves):
        slots = study[0].slots
        alike[len(study), len(slots), sum(linear[k].treated for k, _ in slots)].append(study)
    found = []
    for studies in alike.values():
        count = max(ROWS_AT_ONCE // sum(len(series.rows) for series in studies[0]), 1)
        parts = (studies[start : start + count] for start in range(0, len(studies), count))
        found += [Panel(plan, curves.block, linear, curves, part) for part in parts]
    return found
