"""The outcomes that a table holds in its columns, each with the ways to model it, the likeliest first."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

from mbdsl.data.arrange import Arranged
from mbdsl.data.audit import FOLLOW_UP
from mbdsl.data.numbers import BLANKS, NUMBER
from mbdsl.starter.guesses import column_for, is_filled, written

# The words for each role that may stand before or after an outcome's name, as in events_death or TE1.
WORDS = {
    "events": "events?|r|responders|cases",
    "n": "n|total",
    "mean": "mean|y",
    "sd": "sd",
    "diff": "TE|diff|l(?:n|og)[._]?(?:or|rr|hr)|s?md|effect",
    "ratio": "or|rr|hr|ratio",
    "se": "se[._]?(?:TE|l(?:n|og)[._]?(?:or|rr|hr)|s?md)?",
    "lower": "lower|lb|lci",
    "upper": "upper|ub|uci",
}
# What is measured, its likelihood, and the sets of roles that complete it.
FORMS = {
    "events": ("binomial", (("n",),)),
    "mean": ("normal", (("se",), ("sd", "n"))),
    "ratio": ("normal", (("lower", "upper"), ("se",))),
    "diff": ("normal", (("se",), ("lower", "upper"))),
}
NOT_OUTCOMES = re.compile(
    r"(?i)^$|id$|study|trial|trt|treat|arm|dose|year|(^|[ ._])age|week|month|time|follow|base|male|sex|men$"
    r"|^rob|bias|indirect|quality|class|^na(\[\])?$|^t$"
)


@dataclass(frozen=True)
class Measure:
    likelihood: str
    columns: dict[str, str | None]  # by role; the first holds the outcome itself
    link: str | None = None
    expressions: dict[str, str] = field(default_factory=dict)  # the roles that are more than a column

    @property
    def column(self) -> str:
        return next(iter(self.columns.values())) or ""

    @property
    def contrasts(self) -> bool:
        return "diff" in self.columns or "ratio" in self.columns


def find_measures(view: Arranged, paired: bool) -> dict[str, list[Measure]]:
    """By the outcome's name. `paired` tables have a comparison in each row."""
    roles = view.roles
    measured = ("ratio", "diff") if paired else tuple(FORMS)
    if not any(roles.available(role) for role in measured):
        if len(named := _named_outcomes(view, measured)) > 1:
            return named
        if not paired and (cutoffs := _ordinal(view)):
            return {"": [cutoffs]}
    readings = {role: _readings(view, role, {}) for role in measured if column_for(view, role)}
    if not paired and not roles.available("events"):
        counts = _count_columns(view)
        if counts and set(readings) <= {"events"} and (len(counts) > 1 or not readings):
            return {name: _readings(view, "events", {"events": name}) for name in counts}
    # An adjusted estimate is the result, and the cases beside it only say how much each row weighs.
    estimates = [reading for role in ("ratio", "diff") for reading in readings.get(role, ())]
    if estimates and not (roles.available("events") or roles.available("mean")):
        return {"": estimates}
    if roles.available("events", "mean") and (roles.available("sd") or roles.available("se")) and not paired:
        return {role: readings[role] for role in ("events", "mean")}
    every = [reading for role in readings for reading in readings[role]]
    return {"": every} if every else _named_outcomes(view, measured)


def _named_outcomes(view: Arranged, measured: tuple[str, ...]) -> dict[str, list[Measure]]:
    named = {role: _by_outcome(view.table.header, words) for role, words in WORDS.items()}
    outcomes: dict[str, list[Measure]] = {}
    for role in measured:
        for name in (name for name in named[role] if not NOT_OUTCOMES.search(name)):
            columns = {other: by_name[name] for other, by_name in named.items() if name in by_name}
            for form in FORMS[role][1]:
                if all(part in columns or (part == "n" and column_for(view, "n")) for part in form):
                    chosen = {part: columns[part] for part in (role, *form) if part in columns}
                    outcomes.setdefault(
                        columns[role] if name.isdigit() else name, _readings(view, role, chosen)
                    )
    return outcomes


def _by_outcome(header: list[str], words: str) -> dict[str, str]:
    pattern = re.compile(rf"(?i)(?:{words})(?:[ ._-]*([0-9]+)|[ ._-]+(.+))|(.+?)[ ._-]+(?:{words})")
    matches = (match for name in header if (match := pattern.fullmatch(name)))
    return {match[1] or match[2] or match[3]: match[0] for match in matches}


def _readings(view: Arranged, role: str, chosen: dict[str, str]) -> list[Measure]:
    def columns(*roles: str) -> dict[str, str | None]:
        return {each: chosen.get(each) or column_for(view, each) for each in roles}

    if role == "events":
        return _counts(view, columns("events", "n"))
    forms = [form for form in FORMS[role][1] if all(columns(*form).values())]
    forms.sort(key=lambda form: (not set(form) & set(chosen), not view.roles.available(form[0])))
    needed = columns(role, *(forms[0] if forms else FORMS[role][1][0]))
    estimate = needed[role] or ""
    if role != "mean":
        variance = {"se": "sqrt(vi)"} if not forms and "vi" in view.table.header else {}
        return [Measure("normal", needed, _scale(estimate, role), variance)]
    # A blank mean in every study, as in the first arm of each, marks the baseline of differences.
    means = Measure("normal", needed)
    if _has_baseline_rows(view, estimate):
        return [Measure("normal", {"diff": estimate, "se": columns("se")["se"]})]
    return [means]


def _has_baseline_rows(view: Arranged, column: str) -> bool:
    table, study = view.table, column_for(view, "study") or next(iter(view.table.header))
    blank = [cell in BLANKS for cell in table.column(column)]
    if table.arms:
        return all(is_blank for is_blank, arm in zip(blank, table.arms, strict=True) if arm == 1)
    studies = table.column(study)
    return {name for name, is_blank in zip(studies, blank, strict=True) if is_blank} == set(studies)


def _counts(view: Arranged, columns: dict[str, str | None]) -> list[Measure]:
    """Person-time makes them rates. Lengths of follow-up call for hazards."""
    readings = []
    header = view.table.header
    time = next((name for name in header if name.casefold() == "time"), None)
    exposure = column_for(view, "exposure") or (None if columns["n"] else time)
    if exposure and is_filled(view, exposure):
        readings.append(Measure("poisson", {"events": columns["events"], "exposure": exposure}))
    followup = next((name for name in header if FOLLOW_UP.fullmatch(name)), time)
    if followup and all(NUMBER.fullmatch(cell) or cell in BLANKS for cell in view.table.column(followup)):
        readings.append(Measure("binomial", columns | {"followup": followup}, "cloglog"))
    return [*readings, Measure("binomial", columns)]


def _scale(column: str, role: str) -> str | None:
    """The link that the name of a column of contrasts suggests."""

    def says(words: str) -> bool:
        return bool(re.search(rf"(?i)(^|[ ._-]|ln|log)({words})($|[ ._0-9-])", column))

    if says("or|odds.?ratio"):
        return "logit"
    if role == "ratio" or says("rr|hr|irr"):
        return "log"
    return "smd" if says("smd") else None


def _count_columns(view: Arranged) -> list[str]:
    """Columns of whole numbers, never above n, that do not look like the numbers of studies or arms."""
    table, size = view.table, column_for(view, "n")
    if not size:
        return []
    sizes = table.column(size)

    def holds_counts(cells: list[str]) -> bool:
        pairs = [(cell, n) for cell, n in zip(cells, sizes, strict=True) if cell not in BLANKS]
        return bool(pairs) and all(a.isdecimal() and b.isdecimal() and float(a) <= float(b) for a, b in pairs)

    # In a wide table, an arm's count cannot be in a column that all of a row's arms share.
    def is_by_arm(cells: list[str]) -> bool:
        return not table.arms or len(set(zip(table.rows, cells, strict=True))) > len(set(table.rows))

    named = zip(table.header, table.columns, strict=True)
    return [
        name
        for name, cells in named
        if name != size and not NOT_OUTCOMES.search(name) and holds_counts(cells) and is_by_arm(cells)
    ]


def _ordinal(view: Arranged) -> Measure | None:
    """From columns such as PASI50, PASI75 and PASI90."""
    groups: dict[str, list[tuple[int, str]]] = {}
    for name in view.table.header:
        if match := re.fullmatch(r"(\D+)([0-9]{2,3})", name):
            groups.setdefault(match[1], []).append((int(match[2]), name))
    cutoffs = next(([name for _, name in sorted(group)] for group in groups.values() if len(group) > 1), None)
    if not cutoffs or not column_for(view, "n"):
        return None
    rows = zip(*map(view.table.column, cutoffs), strict=True)
    falling = all(a >= b for row in rows for a, b in pairwise(float(c) for c in row if c.isdecimal()))
    listed = f"[{', '.join(map(written, cutoffs))}]"
    return Measure(
        "ordinal", {"n": column_for(view, "n")}, None, {"at_least" if falling else "counts": listed}
    )
