"""One fit's estimates, predictions, ranks and doses, for reading."""

import math
from collections.abc import Iterator

from mbdsl.analysis import Fitted
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import estimate
from mbdsl.report.layout import GAP, Block, Text, table
from mbdsl.results.wording import conditions, with_conditions

FOOTNOTES = {
    "*": "not identified by the data: see the warning below",
    "†": "an extrapolation beyond the doses or covariates of the trials",
}


class Marker:
    """Adds footnote marks to labels, and remembers which it has used."""

    def __init__(self, fit: Fitted) -> None:
        self.unidentified = fit.unidentified
        self.used: set[str] = set()

    def label(self, label: str, unidentified: bool, extrapolated: bool = False) -> str:
        marks = ""
        if unidentified:
            marks += "*"
        if extrapolated:
            marks += "†"
        self.used.update(marks)
        return f"{label} {marks}".rstrip()

    def treatment(self, label: str, extrapolated: bool) -> str:
        return self.label(label, f"d[{label}]" in self.unidentified, extrapolated)

    def footnotes(self) -> Iterator[Block]:
        yield from (Text(f"{mark} {note}", "aside") for mark, note in FOOTNOTES.items() if mark in self.used)
        if self.used:
            yield GAP


def describe_answers(fit: Fitted) -> Iterator[Block]:
    marker = Marker(fit)
    if fit.plan.consistent:
        yield from _effects(fit, marker)
        yield from _parameters(fit, marker, {f"d[{treatment.label}]" for treatment in fit.plan.tabulated})
        yield from _predictions(fit, marker)
        yield from _ranks(fit, marker)
        yield from _doses(fit, marker)
    elif fit.plan.absolute:
        yield from _parameters(fit, marker, set())
    else:
        yield from _comparisons(fit, marker)
        yield from _parameters(fit, marker, set(fit.plan.variable["d"].keys))
    yield from marker.footnotes()


def _effects(fit: Fitted, marker: Marker) -> Iterator[Block]:
    plan, scale = fit.plan, fit.plan.scale
    headings = [f"against {plan.trials.treatments[0].label}", f"{scale.effect} (95% CrI)"]
    rows = [
        [marker.treatment(row["treatment"], row["extrapolated"]), estimate(row, scale.is_ratio)]
        for row in fit.effects
    ]
    if fit.new_study:
        headings.append("in a new study")
        for cells, row in zip(rows, fit.new_study, strict=True):
            # Only the interval is shown: the median is the same, but for Monte Carlo error.
            cells.append(estimate(row, scale.is_ratio).partition(" ")[2])
    yield table(headings, rows)
    if at := conditions(plan):
        yield Text(f"These effects are {at}.", "aside")
    yield GAP


def _comparisons(fit: Fitted, marker: Marker) -> Iterator[Block]:
    """The effects of a model that does not assume consistency."""
    scale, d = fit.plan.scale, fit.plan.variable["d"]
    rows = [
        (marker.label(label, key in fit.unidentified), estimate(fit.summaries[key], scale.is_ratio))
        for label, key in zip(d.labels, d.keys, strict=True)
    ]
    yield table(("comparison", f"{scale.effect} (95% CrI)"), rows)
    if centres := conditions(fit.plan, {}):
        yield Text(f"These effects are {centres}.", "aside")
    yield GAP


def _parameters(fit: Fitted, marker: Marker, effects: set[str]) -> Iterator[Block]:
    """All but the `effects`, which have a table already, and the shifts of priors, which mean nothing
    alone."""
    shifts = {key for symbol in fit.plan.shifts for key in fit.plan.variable[symbol].keys}
    rows = [
        (marker.label(key, key in fit.unidentified), estimate(summary))
        for key, summary in fit.summaries.items()
        if key not in effects and key not in shifts
    ]
    if rows:
        yield table(("parameter", "median (95% CrI)"), rows)
        if fit.plan.description.in_common_doses:
            yield Text("Curve parameters count doses in multiples of each agent's common dose.", "aside")
        yield GAP


def _predictions(fit: Fitted, marker: Marker) -> Iterator[Block]:
    plan, scale, baseline = fit.plan, fit.plan.scale, fit.plan.questions.baseline
    if not baseline:
        return
    labels = ["treatment", "cut-off"] if plan.outcome.cutoffs else ["treatment"]
    headings = [*labels, f"{scale.outcome} (95% CrI)"]
    rows = []
    for row in fit.predictions:
        cutoff = [row["cutoff"]] if plan.outcome.cutoffs else []
        rows.append([marker.treatment(row["treatment"], row["extrapolated"]), *cutoff, estimate(row)])

    is_risk = scale.outcome == "probability"
    if is_risk or scale.is_ratio:
        measure = "NNT" if is_risk else "difference"
        against_reference = {
            (row["treatment"], row.get("cutoff")): _number_needed(row) if is_risk else estimate(row)
            for row in fit.absolute_effects
            if row["measure"] == measure
        }
        headings.append(measure)
        for cells, row in zip(rows, fit.predictions, strict=True):
            cells.append(against_reference.get((row["treatment"], row.get("cutoff")), ""))

    yield Text(with_conditions(f"Predictions from {baseline.text}", plan, absolute=True), "heading")
    yield table(headings, rows, len(labels))
    if is_risk:
        gain = "one fewer" if plan.questions.better == "lower" else "one more"
        reference = plan.trials.treatments[0].label
        yield Text(
            f"NNT: patients treated for {gain} event than on {reference}; below 0, the reverse.", "aside"
        )
    yield GAP


def _number_needed(row: Row) -> str:
    """An interval that includes no effect passes through infinity."""
    median, lower, upper = (_number(row[name]) for name in ("median", "lower", "upper"))
    if row["lower"] > 0 > row["upper"]:
        return f"{median} ({lower}, ∞, {upper})"
    return f"{median} ({lower}, {upper})"


def _number(value: float) -> str:
    if math.isinf(value):
        return "∞"
    if 100 <= abs(value) < 1e6:
        return f"{value:.0f}"
    figures = 3 if abs(value) >= 9.95 else 2
    return f"{value:#.{figures}g}".rstrip(".")


def _ranks(fit: Fitted, marker: Marker) -> Iterator[Block]:
    if not fit.ranks:
        return
    extrapolated = {row["treatment"] for row in fit.effects if row["extrapolated"]}
    rows = [
        (
            marker.treatment(row["treatment"], row["treatment"] in extrapolated),
            f"{row['sucra']:.2f}",
            f"{row['p_best']:.2f}",
            "{median_rank} ({lower}, {upper})".format_map(row),
        )
        for row in sorted(fit.ranks, key=lambda row: -row["sucra"])
    ]
    yield Text(with_conditions(f"Ranks, where {fit.plan.questions.better} is better", fit.plan), "heading")
    yield from (table(("treatment", "SUCRA", "P(best)", "rank (95% CrI)"), rows), GAP)


def _doses(fit: Fitted, marker: Marker) -> Iterator[Block]:
    """Only for curves with a plateau. Any other maximum depends on the top dose that happened to be tried."""
    dosing = fit.plan.level.effects.dosing
    if not any(on.curve.bends for on in dosing.values()):
        return
    intervals: dict[str, list[str]] = {}
    for row in fit.doses:
        if dosing[row["agent"]].curve.bends and row["of"] == "plateau":
            median, lower, upper = (_number(row[name]) for name in ("median", "lower", "upper"))
            intervals.setdefault(row["agent"], []).append(f"{median} ({lower}, {upper})")
    if intervals:
        rows = [
            (marker.label(agent, _shape_unidentified(fit, agent)), *doses, f"{dosing[agent].top:g}")
            for agent, doses in intervals.items()
        ]
        yield Text("Doses for 50% and 90% of the plateau, in the data's units", "heading")
        yield from (table(("agent", "ED50 (95% CrI)", "ED90 (95% CrI)", "top trialled"), rows), GAP)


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
