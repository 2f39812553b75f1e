"""A decision for other programs: its part of the JSON, and its tables."""

from collections.abc import Iterable, Iterator
from typing import Any

from mbdsl.analysis.rows import Row
from mbdsl.decision import Appraised
from mbdsl.decision.economics import Choice
from mbdsl.ir.decision import ECONOMIC
from mbdsl.report.columns import without

STEP = ("status", "versus", "incremental_cost", "incremental_benefit", "icer", "icer_mcse")
TRACE_DECIMALS = 8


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
    for part in appraised.evaluation.parts:
        by_label = decision.setdefault(f"by_{part.by}", {}).setdefault(part.quantity, {})
        by_label[part.label] = dict(zip(options, part.means.tolist(), strict=True))
    if clock := appraised.decision.clock:
        decision["clock"] = clock._asdict()
    if trace := appraised.evaluation.trace:
        shares = {
            option: dict(zip(appraised.decision.states, by_state, strict=True))
            for option, by_state in zip(options, trace.shares.T.round(TRACE_DECIMALS).tolist(), strict=True)
        }
        decision["trace"] = {"t": trace.times.tolist(), "shares": shares}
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
            **{key: row[key] for key in STEP},
            "net_benefit": row.get("net_benefit"),
            "p_optimal": p_optimal.get(option),
        }
    return {
        **decision,
        **first_choice,
        "net_benefit": appraised.net_benefit_rows,
        "value_of_information": appraised.information_rows,
        "deterministic": {row["option"]: without(row, "option") for row in appraised.deterministic_rows},
        "tornado": appraised.usual_tornado,
        "solved": appraised.evaluation.prices,
        "patients": appraised.decision.patients,
        "ceac": list(map(labelled, appraised.usual_curve)),
    }


def decision_tables(appraised: Appraised) -> Iterator[tuple[str, Iterable[Row]]]:
    yield "quantities", appraised.quantity_rows()
    yield "breakdown", appraised.breakdown_rows()
    yield (
        "trace",
        (
            {k: round(v, TRACE_DECIMALS) if isinstance(v, float) else v for k, v in row.items()}
            for row in appraised.trace_rows()
        ),
    )
    if appraised.decision.economic:
        yield "deterministic", appraised.deterministic_rows
        yield "tornado", appraised.usual_tornado
        yield "solved", appraised.evaluation.prices
        yield "incremental", appraised.incremental_rows()
        yield "net_benefit", appraised.net_benefit_rows
        yield "acceptability", appraised.acceptability_rows()
        yield "value_of_information", appraised.information_rows
