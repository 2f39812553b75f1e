"""Cochrane's tables, which have a study's experimental and control arms in one row."""

import re
from dataclasses import replace

from mbdsl.data.arrange.arranged import Arranged
from mbdsl.data.wide import arm_columns
from mbdsl.ir.expression import Name
from mbdsl.ir.expression_text import expression_text
from mbdsl.ir.problems import listing

SIDES = ("Experimental", "Control")
# RevMan Web and the Cochrane Library write "Control N", which R makes Control.N. R's meta writes n.c.
PREFIXED = re.compile(r"(?i)(?P<side>experimental|control)(?:[ ._]+(?P<stem>.+))?")
SUFFIXED = re.compile(r"(?P<stem>.+)\.(?P<side>e|c)")
STEMS = {"cases": "events", "event": "events", "total": "n", "": "treatment"}
STEMS |= dict.fromkeys(("intervention", "name", "label", "group label"), "treatment")
REVMAN_5_NUMBERS = ("comparison number", "outcome number", "subgroup number")
Sides = dict[str, dict[int, int]]  # stem: 1 for the experimental arm or 2 for the control: column


def numbered_arms(arranged: Arranged) -> Arranged:
    is_revman_5 = all(arranged.table.named(words) for words in REVMAN_5_NUMBERS)
    if is_revman_5:
        arranged = _studies_of_revman_5(arranged)
    header = arranged.table.header
    if forest := arranged.table.named("study or subgroup"):
        arranged = arranged.with_roles({"study": forest})
    sides = _sides(header, is_revman_5, bool(forest))
    if "n" not in sides and not arranged.table.named("giv mean"):
        return arranged
    if not arranged.data.wide:
        return _as_contrasts(arranged, sides)

    arranged, treatments = _treatments(arranged, sides)
    table = arranged.table
    columns = {f"{stem}{arm}": table.columns[i] for stem, arms in sides.items() for arm, i in arms.items()}
    columns |= {f"treatment{arm}": labels for arm, labels in enumerate(treatments, 1)}
    sources = {
        stem: " and ".join(dict.fromkeys(expression_text(Name(name=header[i])) for i in arms.values()))
        for stem, arms in sides.items()
    }
    # Such names as "Events 1" would be taken for a second set of arms.
    hidden = {i for arms in sides.values() for i in arms.values() if is_revman_5 or forest}
    table = replace(table, header=["" if i in hidden else name for i, name in enumerate(table.header)])
    return replace(arranged, table=table).with_columns(columns).with_sources(sources)


def _sides(header: list[str], is_revman_5: bool, is_forest_plot: bool) -> Sides:
    sides: Sides = {}

    def add(stem: str, arm: int, column: int) -> None:
        folded = re.sub(r"[._]", " ", stem).casefold()
        sides.setdefault(STEMS.get(folded, folded), {}).setdefault(arm, column)

    for column, name in enumerate(header):
        if match := PREFIXED.fullmatch(name) or SUFFIXED.fullmatch(name):
            add(match["stem"] or "", 1 if match["side"][0] in "Ee" else 2, column)
        elif is_forest_plot and name and header.count(name) == 2:
            add(name, 1 if header.index(name) == column else 2, column)
    for stem, arms in arm_columns(header).items() if is_revman_5 else ():
        for arm, column in arms.items():
            add(stem, arm, column)
    return {stem: arms for stem, arms in sides.items() if set(arms) == {1, 2}}


def _treatments(arranged: Arranged, sides: Sides) -> tuple[Arranged, list[list[str]]]:
    """The names of the two arms in each row. There are none if the usual roles give them already."""
    table, roles = arranged.table, arranged.roles
    numbered = replace(arranged, table=replace(table, header=[*arm_columns(table.header), *sides])).roles
    if "treatment" in sides:
        return arranged, [table.columns[sides["treatment"][arm]] for arm in (1, 2)]
    if numbered.candidates("treatment") or numbered.available("agent", "dose"):
        return arranged, []
    names = [_named(arranged, "treatment", "intervention"), _named(arranged, "versus", "comparator")]
    if arranged.states("treatment") and not names[0]:
        return arranged, []
    unstated = tuple(role for role in arranged.data.roles if role.name not in ("treatment", "versus"))
    arranged = replace(arranged, data=arranged.data.replace(roles=unstated))
    labels = [
        table.column(name) if name else [side] * len(table.rows)
        for name, side in zip(names, SIDES, strict=True)
    ]
    if unnamed := [side for name, side in zip(names, SIDES, strict=True) if not name]:
        pooled = listing(f"every {side.lower()} arm is the one treatment {side}" for side in unnamed)
        arranged = arranged.noting(f"In {table.name}, {pooled}.")
    source = " and ".join(expression_text(Name(name=name)) for name in names if name)
    arranged = arranged.renamed({name: f"study {name}" for name in roles.candidates("treatment")})
    return arranged.with_sources({"treatment": source, "versus": ""}), labels


def _named(arranged: Arranged, role: str, usual: str) -> str | None:
    """The unnumbered column that names the treatment on one side."""
    roles, header = arranged.roles, arranged.table.header
    if role not in roles.stated:
        return next(iter(roles.candidates(role)), arranged.table.named(usual))
    value = roles.stated[role].value
    return value.name if isinstance(value, Name) and value.name in header else None


def _as_contrasts(arranged: Arranged, sides: Sides) -> Arranged:
    roles = arranged.roles
    is_named = roles.available("treatment") or roles.available("agent")
    if not (roles.available("diff") or roles.available("ratio")):
        if is_named:
            return arranged
        hint = "write 'data wide' to read its arms, or name the role diff or ratio to read its estimates"
        raise arranged.refusal("this table has an experimental and a control arm in each row", hint)
    if roles.available("versus"):
        return arranged
    arranged, treatments = _treatments(arranged, sides)
    return arranged.with_columns(dict(zip(("treatment", "versus"), treatments, strict=False)))


def _studies_of_revman_5(arranged: Arranged) -> Arranged:
    """Above its studies, each comparison, outcome and subgroup has a row of its own, which holds totals."""
    table = arranged.table

    def cells(words: str) -> list[str]:
        name = table.named(words)
        return table.column(name) if name else [""] * len(table.rows)

    levels = ([cell.removesuffix(".0") for cell in cells(words)] for words in REVMAN_5_NUMBERS)
    numbers = list(zip(*levels, strict=True))
    kinds, names = cells("data type"), cells("name")
    studies = [row for row, (_, outcome, _) in enumerate(numbers) if outcome != "0" and not kinds[row]]
    if not any(kinds) or not studies:
        hint = "export it from RevMan with the field Data Type, which is blank in the rows of studies"
        raise arranged.refusal("the rows of studies cannot be told from those that hold totals", hint)
    outcomes = {numbers[row][:2]: row for row, kind in enumerate(kinds) if kind and numbers[row][2] == "0"}

    def of_outcome(column: list[str], otherwise: str = "") -> list[str]:
        return [(column[outcomes[key[:2]]] if key[:2] in outcomes else "") or otherwise for key in numbers]

    columns = {"Outcome Name": of_outcome(names)}
    for arm, side in enumerate(SIDES, 1):
        if label := table.named(f"group label {arm}"):
            columns[label] = of_outcome(table.column(label), side)
    arranged = arranged.with_columns(columns).with_rows(studies)
    return arranged.with_roles({"study": name} if (name := table.named("name")) else {})
