"""Rows to DataFrames. pandas is slow to import, so the command line works on the rows."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def data_frame(rows: Iterable[Mapping[Any, Any]], *index: str) -> "pd.DataFrame":
    """Indexed by those of the `index` columns that the rows have."""
    import pandas as pd

    frame = pd.DataFrame(list(rows))
    present = [name for name in index if name in frame]
    return frame.set_index(present) if present else frame


def flat(row: Mapping[str, Any]) -> dict[str, Any]:
    """A summary within a row becomes columns, `direct`, `direct_lower` and `direct_upper`; a list becomes
    text."""
    found: dict[str, Any] = {}
    for name, value in row.items():
        if isinstance(value, dict) and "lower" in value and "median" in value:
            found |= {name: value["median"], f"{name}_lower": value["lower"], f"{name}_upper": value["upper"]}
        elif isinstance(value, dict):
            found |= {f"{name}[{key}]": item for key, item in value.items()}
        else:
            found[name] = "; ".join(value) if isinstance(value, list) else value
    return found
