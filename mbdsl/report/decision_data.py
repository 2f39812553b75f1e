"""A decision for other programs: its part of the JSON, and its tables."""

from collections.abc import Iterable, Iterator
from typing import Any

from mbdsl.analysis.rows import Row
from mbdsl.decision import Appraised
from mbdsl.decision.economics import Choice
from mbdsl.ir.decision import ECONOMIC


def decision_json(appraised: Appraised) -> dict[str, Any]:
    options, summaries = appraised.decision.options, appraised.summaries
    decision: dict[str, Any] = {
        "options": {option: {} for option in options},
        "quantities": summaries,
        "negative": appraised.evaluation.negative,
        "draws": appraised.evaluation.size,
        "converged": appraised.converged,
        "notes": appraised.notes,
    }
    if not appraised.decision.economic:
        return decision

    def labelled(choice: Choice) -> Row:
        p_optimal = dict(zip(options, choice.p_optimal.tolist(), strict=True))
        return choice._asdict() | {"optimal": options[choice.optimal], "p_optimal": p_optimal}

    first_choice = labelled(appraised.choices[0]) if appraised.choices else dict.fromkeys(Choice._fields)
    p_optimal = first_choice.pop("p_optimal") or {}
    for row in appraised.incremental_rows():
        option = row["option"]
        decision["options"][option] = {
            **{name: summaries[name][option] for name in ECONOMIC},
            **{key: row[key] for key in ("status", "versus", "icer", "icer_mcse")},
            "p_optimal": p_optimal.get(option),
        }
    return {
        **decision,
        **first_choice,
        "net_benefit": appraised.net_benefit_rows,
        "value_of_information": appraised.information_rows,
        "ceac": list(map(labelled, appraised.usual_curve)),
    }


def decision_tables(appraised: Appraised) -> Iterator[tuple[str, Iterable[Row]]]:
    yield "quantities", appraised.quantity_rows()
    if appraised.decision.economic:
        yield "incremental", appraised.incremental_rows()
        yield "net_benefit", appraised.net_benefit_rows
        yield "acceptability", appraised.acceptability_rows()
        yield "value_of_information", appraised.information_rows
