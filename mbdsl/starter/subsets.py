"""The outcomes that a table holds in different rows."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from mbdsl.data.numbers import BLANKS, NUMBER
from mbdsl.data.table import Table
from mbdsl.ir.expression_text import quoted
from mbdsl.starter.guesses import written

OUTCOME = re.compile(r"(?i)(outcome|endpoint|end.point)([ ._]?(name|label|id|no|number))?|outclab")
TIME = re.compile(r"(?i)(time|week|month|day|visit)s?([ ._]?point)?")
LEAST_TIMES = 3
# The columns that number a Cochrane review's analyses, and the one that names them.
ANALYSES = (
    ("analysis group", "analysis number", "analysis name"),
    ("comparison number", "outcome number", "outcome name"),
    ("comp no", "outcome no", "outclab"),
)


class Subset(NamedTuple):
    title: str
    where: tuple[str, ...]
    places: list[int]  # in the table
    time: str | None = None  # the column of times, if they are kept together for a time course


def find_subsets(table: Table, keys: list[tuple[str, ...]], over_time: bool = False) -> list[Subset]:
    """`keys` are equal for rows that give the same arm, or the same comparison, of the same study. With
    `over_time`, the times of an outcome stay together if a curve could be fitted to them."""
    whole = Subset("", (), list(range(len(table.rows))))

    def repeats(subset: Subset) -> bool:
        return len({keys[place] for place in subset.places}) < len(subset.places)

    for words in ANALYSES:
        group, number, name = (table.named(each) for each in words)
        if number:
            subsets = []
            for analysis in _split(table, whole, [column for column in (group, number) if column]):
                if name:
                    analysis = analysis._replace(
                        title=table.column(name)[analysis.places[0]] or analysis.title
                    )
                subsets += _without_repeats(table, analysis) if repeats(analysis) else [analysis]
            return subsets
    subsets = [whole]
    for name in filter(OUTCOME.fullmatch, table.header):
        if repeats(whole) or not any(NUMBER.fullmatch(cell) for cell in table.column(name)):
            subsets = list(_split(table, whole, [name]))
            break
    times = [name for name in table.header if TIME.fullmatch(name)][:1]
    by_time = []
    for subset in subsets:
        parts = list(_split(table, subset, times, named=True)) if repeats(subset) else [subset]
        if (
            over_time
            and len(parts) >= LEAST_TIMES
            and all(NUMBER.fullmatch(table.column(times[0])[i]) for i in subset.places)
        ):
            by_time.append(subset._replace(time=times[0]))
        else:
            by_time += [subset] if all(map(repeats, parts)) else parts
    return by_time


def by_endpoint(table: Table) -> list[Subset]:
    """For tables in which an arm has many rows anyway. PARAMCD is the name in CDISC's datasets."""
    whole = Subset("", (), list(range(len(table.rows))))
    names = [name for name in table.header if OUTCOME.fullmatch(name) or name.casefold() == "paramcd"]
    names = [name for name in names if not any(map(NUMBER.fullmatch, table.column(name)))]
    return list(_split(table, whole, names[:1])) if names else [whole]


def _split(table: Table, subset: Subset, columns: list[str], named: bool = False) -> Iterator[Subset]:
    cells = [table.column(name) for name in columns]
    groups: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for place in subset.places:
        groups[tuple("" if column[place] in BLANKS else column[place] for column in cells)].append(place)
    varied = [i for i, column in enumerate(cells) if len(set(column)) > 1]
    for values, places in groups.items():
        where = tuple(_test(table, columns[i], values[i]) for i in varied)
        words = [subset.title, *(columns if named else ()), ".".join(values)]
        yield Subset(" ".join(filter(None, words)), subset.where + where, places)


def _test(table: Table, column: str, value: str) -> str:
    name, cells = written(column), set(table.column(column))
    if not value:
        return f"missing({name})"
    # Numbers go in quotes if they might be misread, or if two, such as 1.1 and 1.10, are the same number.
    typed = cells - set(BLANKS)
    are_numbers = all(re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,2})?", cell) for cell in typed)
    are_numbers = are_numbers and len(set(map(float, typed))) == len(typed)
    test = f"{name} == {value if are_numbers else quoted(value)}"
    return f"not missing({name}) and {test}" if cells & set(BLANKS) else test


def _without_repeats(table: Table, analysis: Subset) -> list[Subset]:
    """A study may stand in several subgroups of a Cochrane analysis, and once more for its total."""
    use, subgroup = table.named("applicability"), table.named("subgroup")
    subgroup = subgroup or table.named("subgroup number") or table.named("group no")
    if use:
        cells = table.column(use)
        overall = [place for place in analysis.places if cells[place] != "SUBGROUP_ONLY"]
        if 0 < len(overall) < len(analysis.places):
            test = f'{written(use)} != "SUBGROUP_ONLY"'
            if set(cells) & set(BLANKS):
                test = f"missing({written(use)}) or {test}"
            return [Subset(analysis.title, (*analysis.where, test), overall)]
    return list(_split(table, analysis, [subgroup])) if subgroup else [analysis]
