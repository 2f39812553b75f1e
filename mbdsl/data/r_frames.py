"""The data frames in one of R's files."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rdata


def read_frames(content: bytes, file: Path, encoding: str) -> dict[str, pd.DataFrame]:
    """By name. Packages such as gemtc keep theirs in a list, and then it is LIST$NAME."""
    constructors = {**rdata.conversion.DEFAULT_CLASS_MAP, "data.frame": _frame}
    with warnings.catch_warnings(action="ignore"):  # about R classes, such as tibble, that mean nothing here
        parsed = rdata.parser.parse_data(content, extension=file.suffix.lower().replace(".rdata", ".rda"))
        saved = rdata.conversion.convert(parsed, constructor_dict=constructors, default_encoding=encoding)
    objects = dict(saved) if isinstance(saved, Mapping) else {file.stem: saved}
    lists = {name: value for name, value in objects.items() if isinstance(value, Mapping)}
    objects |= {f"{name}${key}": value for name, items in lists.items() for key, value in items.items()}
    return {str(name): value for name, value in objects.items() if isinstance(value, pd.DataFrame)}


def _frame(columns: Any, attributes: Mapping[str, Any]) -> pd.DataFrame:
    """With the columns that write.csv would give: a name may be repeated, and a matrix is taken apart."""
    build = rdata.conversion.DEFAULT_CLASS_MAP["data.frame"]
    if not isinstance(columns, Mapping):
        return pd.DataFrame(build(columns, attributes))
    size = len(build({}, attributes))
    # The library keeps only the last column of a name. That does no harm, as no role can be given to either.
    parts = [part for name in attributes["names"] for part in _flat(str(name), columns[name], size)]
    frame = build({i: column for i, (_, column) in enumerate(parts)}, attributes)
    return pd.DataFrame(frame.set_axis([name for name, _ in parts], axis="columns"))


def _flat(name: str, column: Any, size: int) -> list[tuple[str, Any]]:
    dimensions = getattr(column, "ndim", 0)
    if dimensions == 1 and not hasattr(column, "dims"):
        return [(name, column)]
    if dimensions in (1, 2) and not isinstance(column, pd.DataFrame):
        # A matrix with names, as scale() may make, comes as a labelled array.
        matrix = np.reshape(column.values if hasattr(column, "dims") else column, (size, -1))
        if matrix.shape[1] == 1:
            return [(name, matrix[:, 0])]
        return [(f"{name}.{i + 1}", matrix[:, i]) for i in range(matrix.shape[1])]
    return [(name, np.full(size, "#LIST!"))]
