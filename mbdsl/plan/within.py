"""The operations of a formula that go from a block's rows to the units within them, and back."""

import numpy as np

from mbdsl.data.arithmetic import Array


def by_row(values: Array, row: Array, like: Array) -> Array:
    """The sum over each row's units."""
    totals = np.zeros((*values.shape[:-1], len(like)))
    starts = np.searchsorted(row, np.arange(len(like) + 1))
    if len(filled := np.flatnonzero(np.diff(starts))):
        totals[..., filled] = np.add.reduceat(values, starts[filled], axis=-1)
    return totals


def at_patients(x: Array, slopes: Array, row: Array) -> Array:
    """(..., units), from covariates (units, covariates) and slopes (..., rows, covariates)."""
    shifts = np.empty((*slopes.shape[:-2], len(row)))
    starts = np.searchsorted(row, np.arange(slopes.shape[-2] + 1)).tolist()
    for i, own in enumerate(map(slice, starts, starts[1:])):
        shifts[..., own] = slopes[..., i, :] @ x[own].T
    return shifts


def at_points(x: Array, slopes: Array, row: Array) -> Array:
    """(points, ..., units), from covariates (units, points, covariates). With the points first, whatever is
    the same at each of them needs no new axis."""
    by_unit = np.moveaxis(slopes[..., row, :], (-2, -1), (0, 1))
    shifts = x @ by_unit.reshape(len(x), x.shape[-1], int(np.prod(slopes.shape[:-2])))
    return np.ascontiguousarray(shifts.transpose(1, 2, 0)).reshape(x.shape[1], *slopes.shape[:-2], len(x))
