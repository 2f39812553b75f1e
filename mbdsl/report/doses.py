"""One fit's doses: ED50 and ED90, and those that the spec asks for."""

import math
from collections.abc import Iterator, Sequence

from mbdsl.analysis import Fitted
from mbdsl.analysis.rows import Row
from mbdsl.report.layout import GAP, Block, Text, table
from mbdsl.report.marks import Marker
from mbdsl.results.wording import time_words, with_conditions

ENDS = ("median", "lower", "upper")


def describe_doses(fit: Fitted, marker: Marker) -> Iterator[Block]:
    yield from _effective(fit, marker)
    plan, reference = fit.plan, fit.plan.trials.treatments[0].label
    for effect in plan.questions.target_effects:
        heading = f"The lowest dose at which the {plan.scale.effect} against {reference} reaches {effect:g}"
        yield from _reaching(
            fit, heading, [row for row in fit.target_doses if row["target"] == effect], marker
        )
    for label in (treatment.label for treatment in plan.questions.equivalents):
        rows = [row for row in fit.equivalent_doses if row["equivalent_to"] == label]
        yield from _reaching(fit, f"The lowest dose with the effect of {label}", rows, marker)


def _dose_column(rows: Sequence[Row]) -> list[str]:
    """With the decimals that give the least median two significant figures."""
    least = min((row["median"] for row in rows if 0 < row["median"] < math.inf), default=1)
    decimals = max(0, 1 - math.floor(math.log10(least)))

    def number(row: Row, dose: float) -> str:
        if math.isinf(dose):
            return f">{row['searched_to']:g}" if "searched_to" in row else "∞"
        if decimals > 5 or dose >= 1e6:
            return f"{dose:.3g}"
        return (
            f"<{10**-decimals:.{decimals}f}" if dose and not round(dose, decimals) else f"{dose:.{decimals}f}"
        )

    return ["{} ({}, {})".format(*(number(row, row[end]) for end in ENDS)) for row in rows]


def _effective(fit: Fitted, marker: Marker) -> Iterator[Block]:
    """Only for curves with a plateau. Any other maximum depends on the top dose that happened to be tried."""
    dosing = fit.plan.level.effects.dosing
    by_dose: dict[str, list[Row]] = {}
    for row in fit.doses:
        if dosing[row["agent"]].curve.bends and row["of"] == "plateau":
            by_dose.setdefault(row["dose"], []).append(row)
    if by_dose:
        plan = fit.plan
        greatest = f"greatest effect at {time_words(plan, plan.time)}" if plan.level.prefix else "plateau"
        agents = [row["agent"] for row in by_dose["ED50"]]
        rows = [
            (marker.label(agent, _shape_unidentified(fit, agent)), *doses, f"{dosing[agent].top:g}")
            for agent, *doses in zip(agents, *map(_dose_column, by_dose.values()), strict=True)
        ]
        yield Text(f"Doses for 50% and 90% of the {greatest}, in the data's units", "heading")
        yield from (table(("agent", "ED50 (95% CrI)", "ED90 (95% CrI)", "top trialled"), rows), GAP)


def _reaching(fit: Fitted, heading: str, rows: Sequence[Row], marker: Marker) -> Iterator[Block]:
    if not rows:
        return
    dosing = fit.plan.level.effects.dosing
    cells = [
        (
            marker.label(row["agent"], _shape_unidentified(fit, row["agent"]), row["extrapolated"]),
            dose,
            f"{dosing[row['agent']].top:g}",
            f"{1 - row['p_none'] - row['p_above_trialled']:z.2f}",
        )
        for row, dose in zip(rows, _dose_column(rows), strict=True)
    ]
    yield Text(with_conditions(heading, fit.plan), "heading")
    yield table(("agent", "dose (95% CrI)", "top trialled", "P(top dose is enough)"), cells)
    if any(math.isinf(row["upper"]) for row in rows):
        yield Text("A number after > is the highest dose that was searched: no dose may be enough.", "aside")
    yield GAP


def _shape_unidentified(fit: Fitted, agent: str) -> bool:
    """Whether a warning names a parameter that shapes an agent's curve, or the class mean behind one."""
    plan, effects = fit.plan, fit.plan.level.effects
    keys = []
    for name in effects.dosing[agent].curve.parameters:
        source = effects.sources[name]
        element = source.index.get(agent, source.size)
        if source.symbol and element < source.size and plan.variable[source.symbol].role == "nonlinear":
            variable = plan.variable[source.symbol]
            keys += [variable.name, variable.keys[element]]
            if variable.exchangeable:
                keys.append(plan.variable[variable.exchangeable[0]].keys[variable.classes[element]])
    return not fit.unidentified.isdisjoint(keys)
