"""The tables of `pairwise()`, in R's meta and netmeta, which keep the original's columns beside their own."""

import re
from dataclasses import replace

from mbdsl.data.arrange.arranged import Arranged
from mbdsl.data.table import Table
from mbdsl.data.wide import arm_columns

CONTRAST_ROLES = {"study": "studlab", "treatment": "treat1", "versus": "treat2", "diff": "TE", "se": "seTE"}
# The stem of each role. Arms may have been given by their means and standard errors, as TE and seTE.
ARM_ROLES = {
    "treatment": "treat",
    "events": "event",
    "n": "n",
    "mean": "mean",
    "sd": "sd",
    "exposure": "time",
}
OWN_STEMS = {*ARM_ROLES.values(), "agent", "dose", "TE", "seTE"}
FURTHER_ARM = re.compile(rf"(?i)({'|'.join(sorted(OWN_STEMS))})([3-9]|[1-9][0-9])")


def is_pairwise(table: Table) -> bool:
    return all(table.named(name) for name in ("treat1", "treat2", "TE", "seTE"))


def own_columns(arranged: Arranged) -> Arranged:
    if not is_pairwise(arranged.table):
        return arranged
    usual = [*CONTRAST_ROLES.values(), *(f"{stem}{arm}" for stem in OWN_STEMS for arm in (1, 2))]
    arranged = arranged.renamed({typed: name for name in usual if (typed := arranged.table.named(name))})
    return _as_arms(arranged) if arranged.data.wide else _as_contrasts(arranged)


def _as_contrasts(arranged: Arranged) -> Arranged:
    roles = arranged.roles
    roles.paired = True
    present = {role: name for role, name in CONTRAST_ROLES.items() if name in roles.candidates(role)}
    rivalled = {role: name for role, name in present.items() if len(roles.candidates(role)) > 1}
    if roles.available("agent", "dose"):
        rivalled.pop("treatment", None)
    return arranged.with_roles(rivalled)


def _as_arms(arranged: Arranged) -> Arranged:
    """If the original was wide, its numbered columns count a study's arms, not those of this row."""
    header, stems = arranged.table.header, arm_columns(arranged.table.header)
    was_wide = any(3 in arms for arms in stems.values()) or any(
        name.casefold().endswith("1.orig") for name in header
    )
    originals = {
        column
        for stem, arms in stems.items()
        for arm, column in arms.items()
        if arm > 2 or (was_wide and stem not in OWN_STEMS)
    }
    originals |= {column for column, name in enumerate(header) if FURTHER_ARM.fullmatch(name)}
    header = [f"{name}.orig" if i in originals else name for i, name in enumerate(header)]
    arranged = replace(arranged, table=replace(arranged.table, header=header))
    arranged = arranged.renamed({"TE": "study TE", "seTE": "study seTE"})
    roles = {role: stem for role, stem in ARM_ROLES.items() if stem in stems}
    if "TE" in stems and "mean" not in stems:
        roles |= {"mean": "TE", "se": "seTE"}
    if {"agent", "dose"} <= set(stems) or arranged.states("agent", "dose"):
        roles.pop("treatment", None)
    if "studlab" in header:
        roles["study"] = "studlab"
    return arranged.with_roles(roles)
