"""The `where` lines that leave out the rows in which an outcome was not reported."""

from mbdsl.data.layout import Layout
from mbdsl.data.numbers import BLANKS, MISSING
from mbdsl.data.outcomes import CONTRAST
from mbdsl.ir.expression import Name
from mbdsl.ir.expression_text import expression_text, quoted


def reported_only(layout: Layout, lines: frozenset[int] | None) -> tuple[str, ...]:
    """`lines` are the editor's numbers of the outcome's rows, if it has only some."""
    roles, columns = layout.roles.assigned, layout.columns
    rows = [row for row, line in enumerate(columns.table.rows) if lines is None or line in lines]

    def cells(role: str) -> list[str]:
        labels = columns.labels(Name(name=role))
        return [labels[row] for row in rows]

    if cutoffs := [role for role in roles if ":" in role]:
        if any(set(row) <= set(BLANKS) for row in zip(*map(cells, cutoffs), strict=True)):
            blank = " and ".join(f"missing({expression_text(roles[role])})" for role in cutoffs)
            return (f"not ({blank})",)
        return ()
    outcome = next(role for role in ("diff", "ratio", "events", "mean") if role in roles)
    if layout.outcome is CONTRAST and not layout.roles.paired:
        # One blank estimate is the baseline arm's.
        reporting = {
            study for study, cell in zip(cells("study"), cells(outcome), strict=True) if cell not in BLANKS
        }
        return (f"study_any(not missing({outcome}))",) if set(cells("study")) - reporting else ()

    # A mean is of no use without its spread, nor an estimate without its standard error.
    spreads = [role for role in ("se", "sd", "lower") if role in roles]
    needed: list[str] = [outcome, *spreads] if len(spreads) == 1 else [outcome]
    conditions = []
    for role in (role for role in needed if isinstance(roles[role], Name)):
        unknown = {row for row, cell in zip(rows, cells(role), strict=True) if _is_unreported(cell)}
        typed = {columns.labels(Name(name=role))[row] for row in unknown}
        if typed & set(BLANKS):
            conditions.append(f"not missing({role})")
        conditions += [f"{role} != {quoted(word)}" for word in sorted(typed - set(BLANKS))]
        rows = [row for row in rows if row not in unknown]
    # RevMan has no blanks: it fills the cells of an arm without results with 0.
    for role in (role for role in ("n", "sd") if role in roles and layout.outcome is not CONTRAST):
        sizes, results = (columns.numbers(Name(name=each)).values for each in (role, outcome))
        if empty := {row for row in rows if sizes[row] == results[row] == 0}:
            conditions.append(f"missing({role}) or {role} != 0" if "" in cells(role) else f"{role} != 0")
            rows = [row for row in rows if row not in empty]
    return tuple(conditions)


def _is_unreported(cell: str) -> bool:
    """A spreadsheet's error, such as #REF!, is a fault to mend."""
    return bool(MISSING.fullmatch(cell)) and not cell.startswith("#")
