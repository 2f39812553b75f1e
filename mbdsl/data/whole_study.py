"""The functions with which `where` tests a whole study, such as study_sum(n)."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.columns import Columns, Faults, Numbers
from mbdsl.data.numbers import BLANKS
from mbdsl.ir.expression import STUDY_FUNCTIONS, Call, Expression, Name
from mbdsl.ir.problems import error


def _any(values: Array) -> float:
    """A blank leaves the answer open, unless another arm settles it."""
    return 1.0 if np.nan_to_num(values).any() else float(values.sum())


SUMMARIES: dict[str, Callable[[Array], float]] = {
    "study_sum": np.sum,
    "study_min": np.min,
    "study_max": np.max,
    "study_any": _any,
    "study_all": lambda values: 1 - _any(np.where(np.isnan(values), np.nan, values == 0)),
}


def study_calls(condition: Expression) -> list[Call]:
    """The innermost first."""
    calls = [node for node in condition.walk() if isinstance(node, Call) and node.function in STUDY_FUNCTIONS]
    return calls[::-1]


def summarise_studies(call: Call, sides: list[Columns], studies: list[str], kept: Array) -> Numbers:
    """For each row that is `kept`, the function's value over the kept arms of its study."""
    [argument] = call.arguments
    names = {name.name for name in argument.names()}
    if len(sides) == 2 and "n" in names and sides[0].roles.get("n", 0) == sides[1].roles.get("n", 1):
        hint = "name it in the data block: { versus_n = COLUMN }"
        raise error("the size of each comparison's second arm is not known", call.origin, hint)
    # What is the same on both sides of a comparison belongs to its row, and is counted once for that.
    is_by_arm = len(sides) == 1 or any(sides[0].roles.get(name) != sides[1].roles.get(name) for name in names)
    places: dict[str, list[tuple[int, int]]] = defaultdict(list)
    seen: set[Hashable] = set()
    for side in range(len(sides) if is_by_arm else 1):
        arms = _arms(sides[side], studies, len(sides) == 2) if is_by_arm else range(len(studies))
        for row, arm in enumerate(arms):
            if kept[row] and not (call.function == "study_sum" and arm in seen):
                places[studies[row]].append((side, row))
                seen.add(arm)

    summary: dict[str, float] = {}
    reasons: dict[str, tuple[str, str]] = {}
    if call.function == "study_count":
        labels = [side.labels(argument) for side in sides]
        blanks = ("",) if sides[0].is_label_role(argument) else BLANKS
        for study, cells in places.items():
            summary[study] = len({labels[side][row] for side, row in cells}.difference(blanks))
    else:
        numbers = [side.numbers(argument) for side in sides]
        for study, cells in places.items():
            summary[study] = SUMMARIES[call.function](np.array([numbers[s].values[row] for s, row in cells]))
            if unknown := [numbers[s].faults[row] for s, row in cells if row in numbers[s].faults]:
                reasons[study] = unknown[0]
    faults: Faults = {row: reasons[study] for row, study in enumerate(studies) if study in reasons}
    return Numbers(np.array([summary.get(study, np.nan) for study in studies], float), faults)


def _arms(columns: Columns, studies: list[str], paired: bool) -> list[Hashable]:
    """Equal for the rows that give the same arm, as those with a pair of arms each may."""
    table = columns.table
    if not (paired or table.arms):
        return list(range(len(studies)))
    roles = [role for role in ("treatment", "agent", "arm") if role in columns.roles]
    parts: list[list[str] | list[float]] = [columns.labels(Name(name=role)) for role in roles]
    doses = columns.numbers(Name(name="dose")).values if "dose" in columns.roles else np.ones(len(studies))
    arms: list[Hashable] = []
    twins: Counter[Hashable] = Counter()
    for row, (study, line, dose, *labels) in enumerate(zip(studies, table.rows, doses, *parts, strict=True)):
        arm = (study, dose, *labels) if dose else (study, 0)
        twins[row if paired else line, arm] += 1
        arms.append((arm, twins[row if paired else line, arm]))
    return arms
