"""What a row of each kind of survival table needs, and which values are impossible."""

from collections.abc import Iterator

from mbdsl.data.outcomes import Fault, Outcome, Values, check_count

MAX_AT_RISK = 100_000


def _patient(values: Values) -> Iterator[Fault]:
    time, entry, after = values["time"], values.get("entry", 0.0), values.get("event_after")
    if time == 0 and values["status"] == 1:
        hint = "if it was on the first day, give it a small time above 0, such as half a day"
        yield "the event is at time 0, where no hazard can have acted yet", hint
    elif entry < 0 or entry >= time > 0 or entry > time >= 0:
        yield "the entry is not from 0 to before the patient's time", "count both from the same time 0"
    if after is not None and values["status"] == 1 and not entry <= after <= time:
        yield (
            "event_after is not between the patient's entry and time",
            (
                "it is the last time that the patient was seen without the event; leave it blank for "
                "an exact time"
            ),
        )


def _counts(values: Values) -> Iterator[Fault]:
    for role in (role for role in ("events", "at_risk") if role in values):
        yield from check_count(values[role], role, 0)
        if values[role] > MAX_AT_RISK:
            yield f"{role} is {values[role]:g}, and the limit is {MAX_AT_RISK:,}", "check the column"


def _interval(values: Values) -> Iterator[Fault]:
    yield from _counts(values)
    if not 0 <= values["start"] < values["time"]:
        yield "the interval does not start between 0 and its end", "the role time is the end of the interval"
    if values["events"] > values["at_risk"]:
        cause = f"there are {values['events']:g} events among {values['at_risk']:g} at risk"
        yield cause, "give the events in this interval alone, and the number at risk at its start"


def _point(values: Values) -> Iterator[Fault]:
    yield from _counts(values)
    if not -0.02 <= values.get("survival", 0) <= 1.02:
        cause = f"survival is {values['survival']:g}, which is not a share"
        yield cause, "for percentages, write { survival = COLUMN / 100 } in the data block"
    if not values.keys() & {"survival", "at_risk"}:
        yield "both survival and at_risk are blank", "give one of them, or remove the row"


# By the word after `data`.
SURVIVAL_ROWS = {
    "patients": Outcome((("time", "status"),), _patient, ("entry", "event_after")),
    "intervals": Outcome((("start", "time", "at_risk", "events"),), _interval),
    "curves": Outcome((("time", "survival", "at_risk"),), _point, ("survival", "at_risk", "events")),
}
