"""Tables of times to an event: patients' rows, counts by interval, or points of Kaplan-Meier curves."""

import re
from collections.abc import Iterator
from dataclasses import replace

from mbdsl.data.arrange import Arranged
from mbdsl.data.numbers import BLANKS, NUMBER
from mbdsl.starter.guesses import column_for, role_lines, written
from mbdsl.starter.text import Draft

LEAST_PATIENTS = 5  # of an arm, on average. With fewer, a row is taken to be an arm
CODES = {"0", "1", "2", "true", "false", "0.0", "1.0", "2.0"}
UNITS = "days?|weeks?|months?|years?"
CENSORED = "cnsr|censored"  # In these, 1 marks a patient who did not have the event.
WORDS = {
    "time": rf"(.*[ ._]|event|surv|fu|os|pfs)?time([ ._].*)?|(.*[ ._])?({UNITS})|aval|end|stop",
    "status": rf"(.*[ ._])?(status|event|{CENSORED})|died|dead|death|progressed",
    "entry": r"t?start",
    "start": r"from|t.?start|start[ ._].*",
    "at_risk": r"(n|no|num|number)?[ ._]*(at[ ._]*)?risk",
    "survival": r"s|km|surv.*|prob.*",
    "events": r"n[ ._]*events?|events?|deaths?|d",
}


def _columns(view: Arranged, role: str) -> list[str]:
    """The likeliest first."""
    guessed = (name for name in view.table.header if re.fullmatch(WORDS[role], name, re.I))
    return list(dict.fromkeys([*view.roles.candidates(role), *guessed]))


def _column(view: Arranged, role: str, *taken: str | None) -> str | None:
    return next((name for name in _columns(view, role) if name not in taken), None)


def survival_drafts(view: Arranged, roles: dict[str, str], arms: int) -> Iterator[Draft]:
    """One for each endpoint that has columns of its own, if the table is of this kind. `roles` has the lines
    that tell its `arms` apart."""
    table, at_risk, start = view.table, _column(view, "at_risk"), _column(view, "start")
    if not (time := _column(view, "time", start)):
        return

    def draft(holds: str, time: str, expressions: dict[str, str], **columns: str | None) -> Draft:
        lines = roles | role_lines(view, {"time": time, **columns}) | expressions
        unit = re.search(rf"(?i)(?:^|[ ._(])({UNITS})\b", time)
        dose = "split" if view.roles.available("agent", "dose") else None
        return Draft("survival", lines, dose=dose, holds=holds, time=unit[1] if unit else None)

    if at_risk and (height := _column(view, "survival", time)):
        cells = (cell.replace(",", ".") for cell in table.column(height) if NUMBER.fullmatch(cell))
        is_percentage = max(map(float, cells), default=0) > 2
        scaled = {"survival": f"{written(height)} / 100"} if is_percentage else {}
        yield draft("curves", time, scaled, survival=height, at_risk=at_risk)
    elif at_risk and start and (events := _column(view, "events")):
        yield draft("intervals", time, {}, start=start, at_risk=at_risk, events=events)
    elif len(table.rows) >= LEAST_PATIENTS * arms and not column_for(view, "n"):
        times = {_endpoint(name): name for name in _columns(view, "time")[::-1] if name != start}
        flags = {_endpoint(name): name for name in _columns(view, "status")[::-1] if _holds_codes(view, name)}
        # The time of one endpoint must not be paired with the status of another.
        pairs = [(name, times[name], flags[name]) for name in sorted(times.keys() & flags.keys())]
        if not pairs and len(times) == len(flags) == 1:
            pairs = [("", time, flag) for flag in flags.values()]
        for name, column, flag in pairs:
            reverse = {"status": f"{written(flag)} == 0"} if re.search(CENSORED, flag, re.I) else {}
            made = draft("patients", column, reverse, status=flag, entry=_column(view, "entry"))
            yield replace(made, title=name if pairs[1:] else "")


def _endpoint(column: str) -> str:
    """What is left of a name such as os_months or PFS event."""
    return re.sub(rf"(?i)time|status|event|{CENSORED}|{UNITS}|[ ._()]", "", column).upper()


def _holds_codes(view: Arranged, column: str) -> bool:
    """Words, such as dead and alive, will get the reading's own question."""
    codes = {cell.casefold() for cell in view.table.column(column) if cell not in BLANKS}
    return codes <= CODES or not any(map(NUMBER.fullmatch, codes))
