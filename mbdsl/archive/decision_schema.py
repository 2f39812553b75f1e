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
from mbdsl.decision.economics import Choice, Step
from mbdsl.decision.evaluation import Evaluation
from mbdsl.decision.outline import Line, Outline

TEXTS, NUMBERS, ROWS = several(TEXT), several(NUMBER), several(ROW, list)

OUTLINE = record(
    Outline,
    name=TEXT,
    options=TEXTS,
    thresholds=NUMBERS,
    economic=FLAG,
    quantities=several(record(Line, name=TEXT, definition=TEXT, uncertain=FLAG, from_model=FLAG)),
    uses=several(TEXTS),
    leaves=TEXTS,
    notes=TEXTS,
)
EVALUATION = record(
    Evaluation,
    decision=OUTLINE,
    size=WHOLE,
    seed=WHOLE,
    values=by_name(ARRAY),
    taken=by_name(ARRAY),
    negative=by_name(by_name(NUMBER)),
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
    notes=several(TEXT, list),
)
