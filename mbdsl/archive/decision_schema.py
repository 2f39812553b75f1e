"""The part of format 2 that holds a decision. The rules of `schema.py` hold here too."""

from mbdsl.archive.codecs import (
    ARRAY,
    FLAG,
    NUMBER,
    ROW,
    SMALL_ARRAY,
    TEXT,
    WHOLE,
    by_name,
    optional,
    record,
    several,
)
from mbdsl.decision.breakdown import Part
from mbdsl.decision.economics import Choice, Step
from mbdsl.decision.evaluation import Evaluation, Trace
from mbdsl.decision.one_way import OneWay, Swing
from mbdsl.decision.outline import Clock, Line, Outline

TEXTS, NUMBERS, ROWS = several(TEXT), several(NUMBER), several(ROW, list)

OUTLINE = record(
    Outline,
    name=TEXT,
    options=TEXTS,
    thresholds=NUMBERS,
    economic=FLAG,
    quantities=several(record(Line, name=TEXT, uncertain=FLAG, from_model=FLAG, source=TEXT)),
    uses=several(TEXTS),
    leaves=TEXTS,
    notes=TEXTS,
    formulas=several(TEXTS),
    clock=optional(
        record(Clock, horizon=TEXT, cycle=TEXT, cycles=WHOLE, years=NUMBER, discount=NUMBER, counted=TEXT)
    ),
    states=TEXTS,
    rates=FLAG,
    patients=optional(NUMBER),
    imported=FLAG,
)
SWING = record(Swing, source=TEXT, limits=NUMBERS, costs=ARRAY, benefits=ARRAY)
EVALUATION = record(
    Evaluation,
    decision=OUTLINE,
    size=WHOLE,
    seed=WHOLE,
    values=by_name(ARRAY),
    taken=by_name(ARRAY),
    negative=by_name(by_name(NUMBER)),
    trace=optional(record(Trace, times=ARRAY, shares=ARRAY)),
    parts=several(record(Part, quantity=TEXT, by=TEXT, label=TEXT, means=SMALL_ARRAY)),
    one_way=optional(record(OneWay, cost=SMALL_ARRAY, benefit=SMALL_ARRAY, swings=several(SWING))),
    prices=several(ROW),
    notes=TEXTS,
)
CHOICES = several(
    record(Choice, threshold=NUMBER, optimal=WHOLE, p_optimal=SMALL_ARRAY, evpi=NUMBER, evpi_mcse=NUMBER),
    list,
)
DECISION_TABLES = record(
    dict,
    summaries=by_name(by_name(ROW)),
    steps=several(
        record(Step, status=TEXT, versus=optional(WHOLE), icer=optional(NUMBER), icer_mcse=optional(NUMBER)),
        list,
    ),
    choices=CHOICES,
    usual_curve=CHOICES,
    net_benefit_rows=ROWS,
    information_rows=ROWS,
    deterministic_rows=ROWS,
    usual_tornado=ROWS,
    cautions=several(TEXT, list),
    notes=several(TEXT, list),
)
