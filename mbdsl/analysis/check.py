"""What one `diagnose` word found. It is plain data, so that it can be saved."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Check:
    verdict: str  # a few sentences that claim no more than was found
    rows: list[dict[str, Any]] = field(default_factory=list)
    index: tuple[str, ...] = ()  # the columns that name a row
    facts: dict[str, Any] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)  # why each refit that is not trustworthy is not
