"""Readings of a table that are legal, but that the user may not have meant."""

from collections.abc import Iterator

from mbdsl.data.layout import SUMMARIES, Layout
from mbdsl.data.outcomes import CONTRAST
from mbdsl.ir.expression import Name
from mbdsl.ir.expression_text import expression_text
from mbdsl.ir.model import Model
from mbdsl.ir.statements import BASELINE_RISK


def remarks(model: Model, layout: Layout) -> Iterator[str]:
    roles, assigned, file = layout.roles, layout.roles.assigned, layout.roles.table.file
    if "dose" not in assigned and roles.candidates("dose"):
        remedy = (
            "write them in the labels, as in A@10"
            if model.components
            else "give the roles 'agent' and 'dose'"
        )
        yield (
            f"The dose column of {file} is not used, so doses of one treatment count as the same. "
            f"To tell them apart, {remedy}."
        )
    if model.link_name == "cloglog" and layout.outcome is not CONTRAST and "followup" not in assigned:
        yield f"{file} gives no followup, so the arms of each study are taken to have the same."
    for condition in model.where if layout.outcome is not SUMMARIES else ():
        if condition not in layout.where:
            yield f"'where {expression_text(condition)}' chooses among patient rows, so {file} is used whole."
    if model.link_name == "smd" and layout.outcome is not CONTRAST and model.where:
        yield "Each study's SD is pooled over the arms that 'where' keeps."
    if any(r.latent for r in model.regress) and BASELINE_RISK in map(str.casefold, roles.table.header):
        yield (
            f"The column {BASELINE_RISK} of {file} is not used: that word means each study's latent value "
            "under the reference. To regress on the column, rename it."
        )
    ratio = assigned.get("ratio")
    if model.link_name == "logit" and isinstance(ratio, Name) and ratio.name.casefold() in ("hr", "rr"):
        yield f"The column {ratio.name} of {file} is taken as odds ratios, as the link is logit."
    for role in ("study", "treatment", "agent", "versus"):
        if role in assigned and "NA" in layout.columns.labels(Name(name=role)):
            yield f"NA in {file} is taken as the name of a {role}. If it is a blank from R, fill it in."
    if roles.paired:
        sides = [assigned[role] for role in ("treatment", "agent", "versus") if role in assigned]
        one_sided = {"versus", *(side.name for side in sides if isinstance(side, Name))} - {
            "treatment",
            "agent",
        }
        for name in sorted(
            one_sided & {name.name for condition in model.where for name in condition.names()}
        ):
            yield f"'where' on {name} tests one side of each comparison; on treatment or agent, both."
