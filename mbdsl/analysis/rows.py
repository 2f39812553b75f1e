"""Tables as rows. pandas is slow to import, so the command line never makes DataFrames of them."""

from collections.abc import Mapping
from typing import Any

Row = dict[str, Any]


def flat(row: Mapping[str, Any]) -> Row:
    """A summary within a row becomes three columns, such as `direct`, `direct_lower` and `direct_upper`.
    A list becomes text."""
    cells: Row = {}
    for name, value in row.items():
        if isinstance(value, dict) and "lower" in value and "median" in value:
            cells |= {name: value["median"], f"{name}_lower": value["lower"], f"{name}_upper": value["upper"]}
        elif isinstance(value, dict):
            cells |= {f"{name}[{key}]": item for key, item in value.items()}
        else:
            cells[name] = "; ".join(value) if isinstance(value, list) else value
    return cells
