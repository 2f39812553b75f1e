"""What the tests of the data layer share."""

import csv
from pathlib import Path

import numpy as np
from conftest import spec

from mbdsl.data import as_used, read_network


def model_of(folder, table, *lines, block="", layout="", name="t.csv"):
    (path := Path(folder, name)).write_bytes(table if isinstance(table, bytes) else table.encode())
    return spec(f'data {layout} "{path}" {block}', *lines)["main"]


def size(network):
    return len(network.studies), len(network.study), network.patients


def content(network):
    """Everything about a network that a fit depends on, as plain values."""
    observed = network.observations
    return (
        network.studies,
        network.treatments,
        network.arm_labels,
        network.patients,
        network.classes,
        [array.tolist() for array in (network.study, network.treatment, observed.arm)],
        {role: values.tolist() for role, values in observed.values.items()},
        (observed.cutoffs, observed.unreached),
        [[np.asarray(part).tolist() for part in vars(study).values()] for study in network.contrasts],
        {name: {k: v.tolist() for k, v in levels.items()} for name, levels in network.covariates.items()},
    )


def copied(model, folder):
    """The model of `as_used`, on its copies as files, and all of their text."""
    trimmed, tables = as_used(model, read_network(model))
    paths = [Path(folder, f"copy{i}.csv") for i in range(len(tables))]
    for path, table in zip(paths, tables, strict=True):
        with path.open("w", newline="", encoding="utf-8") as stream:
            csv.writer(stream).writerows([table.header, *zip(*table.columns, strict=True)])
    data = [data.replace(path=path) for data, path in zip(trimmed.data, paths, strict=True)]
    return trimmed.replace(data=data), "".join(path.read_text(encoding="utf-8") for path in paths)
