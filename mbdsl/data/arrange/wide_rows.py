"""What has to be settled about a wide table before its rows are cut into arms."""

from collections.abc import Iterable
from dataclasses import replace

from mbdsl.data.arrange.arranged import Arranged, columns_of
from mbdsl.data.layout import Layout
from mbdsl.data.roles import STUDY_NUMBER, Roles, expected_columns
from mbdsl.data.wide import arm_columns, lengthen

ARM_OUTCOMES = ("events", "n", "mean", "sd", "se")


def one_arm_a_row(arranged: Arranged, stems: Iterable[str] = ()) -> Arranged:
    """Only the columns of roles, and of any further `stems`, say which arms a row has."""
    arranged = _without_rivals(_with_study(arranged))
    named = arranged.roles.available("study")
    telling = {*expected_columns(arranged.data), *map(str.casefold, stems)} - {"class"}
    table = lengthen(arranged.table, telling, named)
    arranged = replace(arranged, table=table, by_arm=frozenset(arm_columns(arranged.table.header)))
    return arranged if named else arranged.with_sources({"study": ""})


def check_by_arm(arranged: Arranged, layout: Layout) -> Arranged:
    """A column that a row's arms share would give them all one outcome, and so no difference."""
    for role in ("treatment", "events", "mean") if arranged.by_arm else ():
        if (columns := columns_of(layout, role)) and arranged.by_arm.isdisjoint(columns):
            cause = f"the column '{columns[0]}' is not numbered by arm, so it cannot be each arm's {role}"
            hint = "name the arms' own columns without their numbers; to read contrasts, remove 'wide'"
            raise arranged.refusal(cause, hint)
    return arranged


def _with_study(arranged: Arranged) -> Arranged:
    """With a pair of arms in each row, an `id` that recurs is what holds a multi-arm trial together."""
    table = arranged.table
    stems = arm_columns(table.header)
    if arranged.roles.available("study") or table.named("na") or any(3 in arms for arms in stems.values()):
        return arranged
    for name, cells in zip(table.header, table.columns, strict=True):
        if STUDY_NUMBER.fullmatch(name) and any(cells) and len(set(cells)) < len(cells):
            return arranged.with_roles({"study": name})
    return arranged


def _without_rivals(arranged: Arranged) -> Arranged:
    """Beside the arms' own columns, an unnumbered `Mean` or `SE` is the comparison's, and no arm's."""
    shared, stems = arranged.roles, list(arm_columns(arranged.table.header))
    by_arm = Roles(arranged.data, replace(arranged.table, header=stems))
    roles = [role for role in ARM_OUTCOMES if by_arm.candidates(role)]
    if by_arm.available("sd"):
        roles.append("se")
    rivals = (name for role in roles if not arranged.states(role) for name in shared.candidates(role))
    return arranged.renamed({name: f"study {name}" for name in rivals})
