"""The tables of `pairwise()`, in R's meta and netmeta, which keep the original's columns beside their own."""

from dataclasses import replace

from mbdsl.data.arrange.arranged import Arranged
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


def is_pairwise(header: list[str]) -> bool:
    return set(CONTRAST_ROLES.values()) <= set(header)


def own_columns(arranged: Arranged) -> Arranged:
    if not is_pairwise(arranged.table.header):
        return arranged
    return _as_arms(arranged) if arranged.data.wide else _as_contrasts(arranged)


def _as_contrasts(arranged: Arranged) -> Arranged:
    roles = arranged.roles
    roles.paired = True
    rivalled = {role: name for role, name in CONTRAST_ROLES.items() if len(roles.candidates(role)) > 1}
    if roles.available("agent", "dose"):
        rivalled.pop("treatment", None)
    return arranged.with_roles(rivalled)


def _as_arms(arranged: Arranged) -> Arranged:
    """If the original was wide, its numbered columns count a study's arms, not those of this row."""
    header, stems = arranged.table.header, arm_columns(arranged.table.header)
    was_wide = any(3 in arms for arms in stems.values()) or any(name.endswith("1.orig") for name in header)
    originals = {
        column
        for stem, arms in stems.items()
        for arm, column in arms.items()
        if arm > 2 or (was_wide and stem not in OWN_STEMS)
    }
    header = [f"{name}.orig" if i in originals else name for i, name in enumerate(header)]
    arranged = replace(arranged, table=replace(arranged.table, header=header))
    arranged = arranged.renamed({"TE": "study TE", "seTE": "study seTE"})
    roles = {role: stem for role, stem in ARM_ROLES.items() if stem in stems}
    if "TE" in stems and "mean" not in stems:
        roles |= {"mean": "TE", "se": "seTE"}
    if {"agent", "dose"} <= set(stems) or arranged.states("agent", "dose"):
        del roles["treatment"]
    return arranged.with_roles(roles | {"study": "studlab"})
