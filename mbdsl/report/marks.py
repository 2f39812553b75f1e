"""The footnote marks of estimates that need a caution."""

from collections.abc import Iterator, Sequence

from mbdsl.analysis import Fitted
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import estimate_column
from mbdsl.plan.questions import Scale
from mbdsl.report.layout import GAP, Block, Text

FOOTNOTES = {
    "*": "not identified by the data: see the warnings",
    "†": "an extrapolation beyond the doses or covariates of the trials",
}
UNTRIALLED = "untrialled: no trial had this combination, or these doses or covariates"
BEYOND_TIMES = "beyond the follow-up, treatments, doses or covariates of the trials"


class Marker:
    """Adds footnote marks to labels, and remembers which it has used."""

    def __init__(self, fit: Fitted) -> None:
        self.unidentified = fit.unidentified
        self.notes = FOOTNOTES | {"†": UNTRIALLED} if fit.plan.level.effects.components else FOOTNOTES
        if fit.plan.course:
            self.notes = FOOTNOTES | {"†": BEYOND_TIMES}
        self.used: set[str] = set()

    def label(self, label: str, unidentified: bool, extrapolated: bool = False) -> str:
        marks = ""
        if unidentified:
            marks += "*"
        if extrapolated:
            marks += "†"
        self.used.update(marks)
        return f"{label} {marks}".rstrip()

    def treatment(self, label: str, extrapolated: bool) -> str:
        return self.label(label, f"d[{label}]" in self.unidentified, extrapolated)

    def footnotes(self) -> Iterator[Block]:
        yield from (Text(f"{mark} {note}", "aside") for mark, note in self.notes.items() if mark in self.used)
        if self.used:
            yield GAP


def effect_cells(effects: Sequence[Row | None], scale: Scale, marker: Marker) -> list[str]:
    """A column of what `pair_effects` gives."""
    texts = iter(estimate_column([row for row in effects if row], scale.is_ratio))
    return [
        marker.label(next(texts), row["unidentified"], row["extrapolated"]) if row else "" for row in effects
    ]
