"""A fit's draws as a netCDF file that ArviZ opens. It is their only copy."""

from io import BytesIO
from typing import Any

import h5netcdf
import h5py
import numpy as np

from mbdsl.analysis.labelled import Labelled, labelled
from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan

Layout = dict[str, dict[str, list[int]]]  # for each group and variable, its columns among the draws


def netcdf_bytes(plan: Plan, draws: Array) -> tuple[bytes, Layout]:
    groups = {"posterior": labelled(plan)}
    shown = {column for variable in groups["posterior"].values() for column in variable.columns}
    # A variable whose name is also that of what is reported of it, such as d against placebo, stands apart.
    if hidden := [column for column in range(draws.shape[-1]) if column not in shown]:
        groups["sampled"] = {"value": Labelled("parameter", [plan.keys[column] for column in hidden], hidden)}
    with h5netcdf.File(content := BytesIO(), "w") as file:
        for group_name, variables in groups.items():
            group = file.create_group(group_name)
            coordinates: dict[str, Any] = {
                "chain": np.arange(draws.shape[0]),
                "draw": np.arange(draws.shape[1]),
            }
            for dimension, labels, _ in variables.values():
                if dimension:
                    coordinates[dimension] = np.array(labels, h5py.string_dtype())
            group.dimensions = {name: len(labels) for name, labels in coordinates.items()}
            for name, labels in coordinates.items():
                group.create_variable(name, (name,), labels.dtype, data=labels)
            for name, (dimension, _, columns) in variables.items():
                if dimension:
                    group.create_variable(name, ("chain", "draw", dimension), data=draws[..., columns])
                else:
                    group.create_variable(name, ("chain", "draw"), data=draws[..., columns[0]])
    layout = {
        group: {name: each.columns for name, each in variables.items()} for group, variables in groups.items()
    }
    return content.getvalue(), layout


def read_draws(content: bytes, layout: Layout) -> Array:
    """(chains, draws, columns)"""
    columns: dict[int, Array] = {}
    try:
        opened = h5netcdf.File(BytesIO(content), "r")
    except OSError as failure:
        raise ValueError("this is not a netCDF file") from failure
    with opened as file:
        for group, variables in layout.items():
            for name, places in variables.items():
                values = np.atleast_3d(file[group][name][...])
                columns |= {place: values[..., i] for i, place in enumerate(places)}
    return np.stack([columns[place] for place in range(len(columns))], axis=-1)
