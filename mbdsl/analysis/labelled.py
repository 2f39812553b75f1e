"""Draws with labelled coordinates, as ArviZ takes them."""

from typing import Any

import numpy as np

from mbdsl.compiler.lower import Lowered
from mbdsl.data.arithmetic import Array


def variables(lowered: Lowered, columns: dict[str, Array]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each variable's dimensions and values, and their coordinates.

    `columns` holds (chains, draws) for each key, such as tau or emax[sumatriptan].
    """
    by_name: dict[str, dict[str, Array]] = {}
    for key, values in columns.items():
        name, _, label = key.partition("[")
        by_name.setdefault(name, {})[label[:-1]] = values
    chains, length = next(iter(columns.values())).shape
    coordinates: dict[str, Any] = {"chain": range(chains), "draw": range(length)}
    found: dict[str, Any] = {}
    for name, own in by_name.items():
        if list(own) == [""]:
            found[name] = ("chain", "draw"), own[""].copy()
            continue
        own.pop("", None)
        dimension = _dimension(lowered, name)
        if coordinates.setdefault(dimension, list(own)) != list(own):
            coordinates[dimension := f"{name}_{dimension}"] = list(own)
        found[name] = ("chain", "draw", dimension), np.stack(list(own.values()), axis=-1)
    return found, coordinates


def _dimension(lowered: Lowered, name: str) -> str:
    if name == "d":
        return "treatment" if lowered.consistent else "comparison"
    if name in ("gap", "cutoff") and lowered.gap:
        return "category"
    if name.startswith("beta") and lowered.modifiers:
        return "covariate"
    return "class" if name.endswith(".mean") or lowered.model.sharing(name).kind == "common" else "agent"
