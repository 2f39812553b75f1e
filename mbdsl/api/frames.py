"""Rows to DataFrames. pandas is slow to import, so it is imported only when a user asks for one."""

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
