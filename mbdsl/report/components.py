"""The effects of a model's components, for reading."""

from collections.abc import Iterator

from mbdsl.analysis import Fitted
from mbdsl.analysis.summaries import estimate_column
from mbdsl.ir.components import COMPONENT, INTERACTION
from mbdsl.report.layout import GAP, Block, Text, table
from mbdsl.report.marks import Marker
from mbdsl.results.wording import component_name


def component_keys(fit: Fitted) -> set[str]:
    """Of the parameters that the table of components shows."""
    return {
        f"{row['kind']}[{row['component']}]"
        for row in fit.components
        if row["kind"] in (COMPONENT, INTERACTION)
    }


def describe_components(fit: Fitted, marker: Marker) -> Iterator[Block]:
    if not (rows := fit.components):
        return
    scale = fit.plan.scale
    texts = iter(estimate_column([row for row in rows if row["estimable"]], scale.is_ratio))
    body = [
        (
            marker.label(component_name(row), row["unidentified"]),
            f"{row['studies']:,}",
            next(texts) if row["estimable"] else "beyond the data",
        )
        for row in rows
    ]
    yield table(("component", "studies", f"{scale.effect} (95% CrI)"), body)
    how = "multiplies" if scale.is_ratio else "adds to"
    note = f"A component's effect {how} that of whatever it is given with."
    if fit.plan.level.prefix:
        note = "Each is the effect of a component given alone, at the same time as the effects above."
    if any(row["kind"] == INTERACTION for row in rows):
        note += f" An interaction {how} it again, when its components are given together."
    yield from (Text(note, "aside"), GAP)
