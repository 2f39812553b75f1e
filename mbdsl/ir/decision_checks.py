"""The mistakes that one formula of a decision can hold."""

from collections.abc import Sequence

from mbdsl.ir.cohort import TIME, TIME_IN_STATE
from mbdsl.ir.dependence import DRAWN
from mbdsl.ir.expression import Call, Expression, Table, Text, check_by_row, check_logic
from mbdsl.ir.problems import Problems, choose, counted, listing, nearest, suggest
from mbdsl.ir.terms import Entering, FileDraws, Joint, Lookup, Vector


def check_draws(root: Expression, count: int, problems: Problems) -> None:
    """Of a line that defines so many names. A transition defines none, and may draw nothing."""
    parts = root.operands if isinstance(root, Table) else (root,)
    for node in root.walk():
        if isinstance(node, DRAWN) and not (count and any(node is part for part in parts)):
            hint = "give it a line of its own, as in: price ~ gamma(mean = 100, sd = 10)"
            problems.add("a distribution cannot be part of a formula", node.origin, hint)
    for part in parts if count else ():
        size = part.size if isinstance(part, Joint) else 1
        if isinstance(part, FileDraws):
            size = len(part.columns) or count
        if size != count:
            cause = f"this gives {counted(size, 'value')}, for {counted(count, 'name')}"
            problems.add(cause, part.origin, "name one for each, as in: a, b, c ~ dirichlet(120, 30, 8)")


def check_formula(
    root: Expression, names: list[str], options: Sequence[str], states: Sequence[str], problems: Problems
) -> None:
    check_by_row(root)
    for name in (name for name in root.names() if name.name not in names):
        hint = "for a value by option, write { A: 1, B: 2 }" if name.name in options else ""
        if name.name in (TIME, TIME_IN_STATE):
            hint = "only a decision with " + ("a horizon" if name.name == TIME else "states") + " has it"
        problems.add(f"unknown name '{name.name}'", name.origin, hint or suggest(name.name, names))
    # A text may only choose a row of a file, and a list may only be an argument of mvnormal.
    placed = {
        id(part)
        for node in root.walk()
        for part in node.operands
        if isinstance(node, Lookup if isinstance(part, Text) else Joint | Vector)
    }
    for node in root.walk():
        if isinstance(node, Table):
            _check_table(node, options, problems)
        elif isinstance(node, Entering):
            choose(node.state, states, "state", node.origin)
        elif (isinstance(node, Text | Vector) and id(node) not in placed) or (
            isinstance(node, Call) and node.function == "missing"
        ):
            hint = "for a value by option, write { A: 1, B: 2 }"
            problems.add("a decision works on numbers alone", node.origin, hint)
    check_logic(root)


def _check_table(table: Table, options: Sequence[str], problems: Problems) -> None:
    labels = dict(table.entries)
    if lacking := [option for option in options if option not in labels]:
        hint = "give a value for each option"
        if near := nearest(lacking[0], [label for label in labels if label not in options]):
            hint += f"; check '{near}'"
        problems.add(f"this table leaves out {listing(lacking)}", table.origin, hint)
