"""Results are shared, so what is saved or pickled does not say where the tables were kept, and holds
nothing from which a patient's row could be read."""

from dataclasses import replace
from pathlib import Path

from mbdsl.plan import Plan


def without_folders(plan: Plan) -> Plan:
    """Its files keep only as many of their folders as tell them apart, which is usually none."""
    plan, description = _without_patients(plan), plan.description
    short, notes = _short_names(list(description.roles)), description.notes
    for file in sorted(short, key=len, reverse=True):
        notes = tuple(note.replace(file, short[file]) for note in notes)
    roles = {short[file]: columns for file, columns in description.roles.items()}
    return replace(plan, description=replace(description, roles=roles, notes=notes))


def _without_patients(plan: Plan) -> Plan:
    if not plan.has_patients:
        return plan
    blocks = tuple(
        replace(
            block, inputs={k: v for k, v in block.inputs.items() if k not in block.confidential}, units=()
        )
        for block in plan.blocks
    )
    plan = replace(plan, blocks=blocks, adjustment=plan.adjustment and replace(plan.adjustment, rows=None))
    if plan.course and plan.survival:
        return replace(plan, course=replace(plan.course, survival=replace(plan.survival, patients=())))
    return plan


def _short_names(files: list[str]) -> dict[str, str]:
    for depth in range(1, max((len(Path(file).parts) for file in files), default=0) + 1):
        short = {file: Path(*Path(file).parts[-depth:]).as_posix() for file in files}
        if len(set(short.values())) == len(files):
            return short
    return {file: file for file in files}
