"""What one `diagnose` word found. It is plain data, so that it can be saved."""

from dataclasses import dataclass, field
from typing import Any

from mbdsl.analysis.rows import Row


@dataclass(frozen=True)
class Check:
    verdict: str  # a few sentences that claim no more than was found
    rows: list[Row] = field(default_factory=list)
    index: tuple[str, ...] = ()  # the columns that name a row
    facts: dict[str, Any] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)  # why each refit that is not trustworthy is not
    method: str = ""  # what was done, for the report's methods
