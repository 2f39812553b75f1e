"""A block of observations: rows that share a formula and a family."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.ir.problems import error
from mbdsl.plan.families import FAMILIES, Family, Inputs
from mbdsl.plan.formulas import OPERATIONS, Equation, Formula, Solved, evaluate
from mbdsl.plan.serial import Serial
from mbdsl.plan.units import Units
from mbdsl.plan.variables import Draws

WEIGHT = "weight"  # an input of the blocks in which some study is down-weighted


class Mixing(NamedTuple):
    """A sparse matrix. Row r of its product with x is the sum of weight * x[column] where row is r."""

    row: Array
    column: Array
    weight: Array

    @classmethod
    def of(cls, matrices: list[Array]) -> "Mixing":
        """With square matrices down its diagonal."""
        starts = np.cumsum([0, *map(len, matrices)])
        cells = [
            np.indices(m.shape).reshape(2, -1) + start for m, start in zip(matrices, starts, strict=False)
        ]
        row, column = np.hstack(cells)
        return cls(row, column, np.concatenate([matrix.ravel() for matrix in matrices]))

    def times(self, x: Array) -> Array:
        return OPERATIONS["sum_by"].numpy(x[..., self.column] * self.weight, self.row, x.shape[-1])


def _power(matrix: Array, exponent: float) -> Array:
    """Of a symmetric matrix. Unlike a Cholesky factor, such a root favours no order of the rows."""
    sizes, axes = np.linalg.eigh(matrix)
    return np.asarray(axes * sizes**exponent @ axes.T)


@dataclass(frozen=True, eq=False)
class Block:
    """Rows are in the order of their arms. In `equations`, a predictor's name stands for its value in the
    row's arm, less that in the arm `versus` if there is one."""

    name: str
    family_name: str
    arm: Array
    labels: tuple[str, ...]  # what a row adds to the label of its arm, such as its cut-off; often ""
    inputs: Inputs
    equations: tuple[Equation, ...]
    crude: Mapping[str, Formula]  # for each predictor, the value that a row's own data suggest
    symbols: tuple[str, ...] = ()  # of its own variables, such as the gaps between cut-offs
    versus: Array | None = None
    # Normal rows may be correlated. Each matrix is for a run of rows, and together they cover all.
    correlations: tuple[Array, ...] = ()
    limits: tuple[float, float] | None = None  # between which the predictor must lie
    # If they are correlated over time. Where rho is a variable, `correlations` are at a typical value of it.
    serial: Serial | None = None
    # If its fitted values are log likelihoods, DIC plugs in the means of these predictors or equations.
    coefficients: tuple[str, ...] = ()
    units: tuple[Units, ...] = ()  # within its rows, if its equations sum over those. They are never saved
    totals: "Block | None" = None  # in place of units, the ordinary rows that a paper would give, unweighted

    @property
    def family(self) -> Family:
        return FAMILIES[self.family_name]

    @cached_property
    def runs(self) -> list[slice]:
        """The rows of each matrix of correlations."""
        ends = np.cumsum([0, *map(len, self.correlations)]).tolist()
        return list(map(slice, ends, ends[1:]))

    @cached_property
    def covariances(self) -> list[Array]:
        se = self.inputs["se"]
        return [r * np.outer(se[run], se[run]) for r, run in zip(self.correlations, self.runs, strict=True)]

    @cached_property
    def whitening(self) -> Mixing:
        """Turns the errors of correlated rows, each in its own SEs, into independent standard normals."""
        se, roots = self.inputs["se"], []
        for correlation, run in zip(self.correlations, self.runs, strict=True):
            relative = se[run] / se[run].max()  # The SEs of rows that are left out would overflow.
            roots.append(_power(correlation * np.outer(relative, relative), -0.5) * relative)
        return Mixing.of(roots)

    @cached_property
    def log_determinants(self) -> Array:
        """Each row's share of the log determinant of its matrix of correlations."""
        if not self.correlations:
            return np.zeros(len(self.arm))
        shares = [np.linalg.slogdet(matrix)[1] / len(matrix) for matrix in self.correlations]
        return np.repeat(shares, list(map(len, self.correlations)))

    @property
    def is_point(self) -> Array:
        """A row that holds nobody, such as a cut-off above one that nobody reached, is no data point."""
        return self.inputs[self.family.size] > 0 if self.family.size else np.ones(len(self.arm), bool)

    def at_rows(self, by_arm: Array) -> Array:
        if self.versus is None:
            return by_arm[..., self.arm]
        return np.asarray(by_arm[..., self.arm] - by_arm[..., self.versus])

    def solved(self, values: Draws) -> Solved:
        """`values` holds each predictor by row, and the block's own variables."""
        return Solved(self.equations, {**self.arrays, **values})

    @cached_property
    def arrays(self) -> Inputs:
        """Its inputs, and those of its units."""
        return {**self.inputs, **{name: each for units in self.units for name, each in units.arrays.items()}}

    @property
    def width(self) -> int:
        """About how many values one of its equations has in one draw. Covariates are summed out at once."""
        return max(
            each[..., 0].size if name.endswith("_x") else each.size for name, each in self.arrays.items()
        )

    @property
    def confidential(self) -> list[str]:
        """The arrays that come from patients: those of its units, and any that run over a row's times."""
        return [name for name, values in self.arrays.items() if values.ndim > 1 or name not in self.inputs]

    def fitted(self, values: Draws) -> Array:
        if self.coefficients and not self.confidential:
            raise error("saved results hold no patients, and this needs them", hint="run the spec again")
        return self.family.fitted(self.solved(values)[self.family.parameter])

    def crude_values(self, predictor: str, variables: Draws) -> Array:
        return evaluate(self.crude[predictor], self.solved(variables))

    def residuals(self, fitted: Array, variables: Draws | None = None) -> Array:
        """Each has the sign of what was seen less what was fitted. `variables` gives rho in each draw."""
        errors = self.family.observed(self.inputs) - fitted
        if self.serial and (variables or not self.serial.symbol):
            by_row = np.atleast_2d(errors / self.inputs["se"]).T
            return np.asarray(self.serial.whitened(by_row, variables or {})[0].T.reshape(errors.shape))
        return self.whitening.times(errors / self.inputs["se"]) if self.correlations else np.asarray(errors)

    def given(self, variables: Draws) -> "Block":
        """With its correlations at one draw of rho."""
        if not (self.serial and self.serial.symbol):
            return self
        rho = variables[self.serial.symbol].item()
        return replace(self, serial=replace(self.serial, rho=rho), correlations=self.serial.at(rho))

    def deviance(self, fitted: Array, variables: Draws | None = None) -> Array:
        if self.correlations:
            return self.residuals(fitted, variables) ** 2
        return self.family.deviance(self.inputs, fitted)

    def log_likelihood(self, fitted: Array) -> Array:
        saturated = self.family.saturated(self.inputs) - self.log_determinants / 2
        return np.asarray(saturated - self.deviance(fitted) / 2)

    def simulated(self, fitted: Array, rng: np.random.Generator) -> Inputs:
        """New values of the inputs that were observed."""
        if WEIGHT in self.inputs:
            real, weight = self.unweighted, self.inputs[WEIGHT]
            drawn = real.simulated(fitted / weight ** self.family.scaling.get(self.family.parameter, 0), rng)
            return {
                name: values * weight ** self.family.scaling.get(name, 0) for name, values in drawn.items()
            }
        if not self.correlations:
            return self.family.simulate(self.inputs, fitted, rng)
        colouring = Mixing.of([_power(matrix, 0.5) for matrix in self.correlations])
        return {"mean": fitted + self.inputs["se"] * colouring.times(rng.standard_normal(len(fitted)))}

    def weighted(self, weight: Array) -> "Block":
        """With each row's likelihood raised to a power. But for a constant, that is the likelihood of that
        share of its patients, with the same results. So the inputs are scaled, and counts may be
        fractions."""
        powers = self.family.scaling
        inputs = {
            name: values * weight ** powers[name] for name, values in self.inputs.items() if name in powers
        }
        return replace(self, inputs={**self.inputs, **inputs, WEIGHT: weight})

    @cached_property
    def unweighted(self) -> "Block":
        """With the data as they were observed."""
        if WEIGHT not in self.inputs:
            return self
        inputs = dict(self.weighted(1 / self.inputs[WEIGHT]).inputs)
        del inputs[WEIGHT]
        counts = {name: values.round() for name, values in inputs.items() if name in ("events", "n", "total")}
        return replace(self, inputs=inputs | counts)

    def blanked(self, rows: Array) -> "Block":
        """With data that say nothing in some rows. Shapes stay, so that one executable serves."""
        blanks = {name: np.where(rows, blank, self.inputs[name]) for name, blank in self.family.blank.items()}
        return replace(self, inputs={**self.inputs, **blanks})

    def rows(self, rows: Array, arm: Array) -> "Block":
        """Some of its rows, as those of other arms. Rows that are correlated must be taken together."""
        assert self.versus is None
        starts = {run.start: number for number, run in enumerate(self.runs)}
        runs, serial = [starts[row] for row in rows.tolist() if row in starts], self.serial
        if serial:
            base, times = (tuple(each[run] for run in runs) for each in (serial.base, serial.times))
            serial = replace(serial, base=base, times=times)
        return replace(
            self,
            correlations=tuple(self.correlations[run] for run in runs),
            serial=serial,
            arm=arm,
            labels=tuple(self.labels[row] for row in rows.tolist()),
            inputs={name: values[rows] for name, values in self.inputs.items()},
            units=tuple(units.of_rows(rows) for units in self.units),
            totals=self.totals and self.totals.of_arms(self.arm[rows], arm),
        )

    def of_arms(self, arms: Array, new: Array) -> "Block":
        """The rows of some arms, as those of `new` ones."""
        starts, ends = np.searchsorted(self.arm, arms), np.searchsorted(self.arm, arms, side="right")
        return self.rows(np.concatenate(list(map(np.arange, starts, ends))), np.repeat(new, ends - starts))
