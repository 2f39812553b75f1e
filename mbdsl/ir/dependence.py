"""What a decision's formula depends on: other lines, the option, and time."""

from collections.abc import Iterator

from mbdsl.ir.expression import Expression, Name, Random, Table
from mbdsl.ir.terms import Entering, FileDraws, Joint, Total, outside_totals

DRAWN = Random | Joint | FileDraws
TRACE = (
    "the cohort's trace"  # what the states need, and what needs the transitions. No quantity has this name
)


def needed(root: Expression) -> Iterator[str]:
    for node in root.walk():
        if isinstance(node, Name | Entering):
            yield node.name if isinstance(node, Name) else node.state
        elif isinstance(node, Total):
            yield TRACE


def reached(root: Expression, options: tuple[str, ...]) -> Iterator[tuple[Expression, tuple[str, ...]]]:
    """Each node that some of the options need, with those options."""
    pending = [(root, options)]
    while pending:
        node, needing = pending.pop()
        yield node, needing
        if isinstance(node, Table):
            pending += [(value, (label,)) for label, value in reversed(node.entries) if label in needing]
        else:
            pending += [(operand, needing) for operand in node.operands]


def changes_with_time(root: Expression, timed: set[str]) -> bool:
    """`timed` holds the names that do. A total does not, whatever it sums."""
    return any(
        isinstance(node, Entering) or (isinstance(node, Name) and node.name in timed)
        for node in outside_totals(root)
    )
