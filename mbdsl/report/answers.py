"""One fit's estimates, predictions, ranks and doses, for reading."""

import math
from collections.abc import Iterator, Mapping

from mbdsl.analysis import Fit
from mbdsl.analysis.contrasts import Row
from mbdsl.analysis.estimates import At
from mbdsl.analysis.predictions import absolute_effects, predictions
from mbdsl.analysis.ranks import ranks
from mbdsl.analysis.scales import scale_of
from mbdsl.analysis.summaries import estimate, summarise
from mbdsl.ir.printing import baseline_text
from mbdsl.ir.problems import listing
from mbdsl.report.layout import GAP, Block, Text, table

MARKS = {
    "*": "not identified by the data: see the warning below",
    "†": "an extrapolation beyond the doses or covariates of the trials",
}


class Marker:
    """Adds footnote marks to labels, and remembers which it has used."""

    def __init__(self, fit: Fit) -> None:
        self.flagged = fit.unidentified
        self.beyond = {t.label for t in fit.lowered.predicted if fit.estimates.extrapolated(t)}
        self.used: set[str] = set()

    def __call__(self, label: str, key: str = "", beyond: bool = False) -> str:
        marks = "*" * ((key or f"d[{label}]") in self.flagged) + "†" * (beyond or label in self.beyond)
        self.used.update(marks)
        return f"{label} {marks}".rstrip()


def describe_answers(fit: Fit) -> Iterator[Block]:
    lowered, marked = fit.lowered, Marker(fit)
    yield from _effects(fit, marked)
    effects = (
        {f"d[{t.label}]" for t in fit.estimates.tabulated}
        if lowered.consistent
        else lowered.reported.get("d", [])
    )
    if others := [
        (marked(key, key), estimate(row)) for key, row in fit.summaries.items() if key not in effects
    ]:
        yield table(("parameter", "median (95% CrI)"), others)
        if lowered.effects.dosing and fit.model.common_dose not in (None, 1):
            yield Text("Curve parameters count doses in multiples of each agent's common dose.", "aside")
        yield GAP
    if lowered.consistent:
        yield from _predictions(fit, marked)
        yield from _ranks(fit, marked)
        yield from _doses(fit, marked)
    yield from (Text(f"{mark} {meaning}", "aside") for mark, meaning in MARKS.items() if mark in marked.used)
    yield from [GAP] * bool(marked.used)


def _effects(fit: Fit, marked: Marker) -> Iterator[Block]:
    lowered, scale = fit.lowered, scale_of(fit.lowered)
    if not lowered.compares:
        return
    if not lowered.consistent:
        rows = (
            (marked(key[2:-1]), estimate(fit.summaries[key], scale.is_ratio)) for key in lowered.reported["d"]
        )
        yield from (table(("comparison", f"{scale.effect} (95% CrI)"), rows), GAP)
        return
    reference, *others = fit.estimates.tabulated
    columns = {f"{scale.effect} (95% CrI)": fit.estimates.effects(others, {})}
    if lowered.tau:
        columns["in a new study"] = fit.estimates.effects(others, {}, new_study=True)
    cells = [[estimate(row, scale.is_ratio) for row in summarise(values)] for values in columns.values()]
    # A new study has the same median, but for Monte Carlo error.
    cells[1:] = [[cell.partition(" ")[2] for cell in column] for column in cells[1:]]
    yield table(
        (f"against {reference.label}", *columns), zip((marked(t.label) for t in others), *cells, strict=True)
    )
    if lowered.modifiers:
        yield Text(f"These effects are {centres(fit)}.", "aside")
    yield GAP


def centres(fit: Fit) -> str:
    found = [
        f"{c.label} = {c.centre:.6g}" if c.level is None else f"{c.centre:.0%} {c.label}"
        for modifier in fit.lowered.modifiers
        if (c := modifier.covariate)
    ]
    return f"at {listing(found)}" * bool(found)


def _conditions(fit: Fit, at: At) -> str:
    named = {
        regression.column: at[regression.column]
        for regression in fit.model.regress
        if regression.column in at
    }
    if fit.model.link_name == "cloglog" and fit.model.baseline:
        stated = not (fit.model.baseline.pooled or fit.model.baseline.on_link_scale)
        named |= {} if stated and "followup" not in at else {"followup": fit.estimates.followup(at)}
    values = [
        f"{name} = {value if isinstance(value, str) else format(value, 'g')}" for name, value in named.items()
    ]
    return f", at {listing(values)}" * bool(values)


def _predictions(fit: Fit, marked: Marker) -> Iterator[Block]:
    estimates, scale, at = fit.estimates, scale_of(fit.lowered), fit.estimates.population()
    reference, *others = estimates.tabulated
    if not fit.model.baseline:
        if conditions := _conditions(fit, at):
            found = zip(others, summarise(estimates.effects(others, at)), strict=True)
            rows = (
                (marked(t.label, "", estimates.beyond(at)), estimate(row, scale.is_ratio)) for t, row in found
            )
            yield Text(f"Predicted effects{conditions}", "heading")
            yield from (table((f"against {reference.label}", f"{scale.effect} (95% CrI)"), rows), GAP)
        return
    headings = ["treatment", *["cut-off"] * bool(fit.lowered.network.observations.cutoffs)]
    shown = ["NNT"] if scale.outcome == "probability" else ["difference"] * scale.is_ratio
    derived = {
        (row["treatment"], row.get("cutoff")): _needed(row) if row["measure"] == "NNT" else estimate(row)
        for row in absolute_effects(estimates, others, reference, at)
        if row["measure"] in shown
    }
    cells = [
        [
            marked(row["treatment"], "", row["extrapolated"]),
            *([row["cutoff"]] if "cutoff" in row else []),
            estimate(row),
            *(derived.get((row["treatment"], row.get("cutoff")), "") for _ in shown),
        ]
        for row in predictions(estimates, estimates.tabulated, at)
    ]
    yield Text(f"Predictions from {baseline_text(fit.model.baseline)}{_conditions(fit, at)}", "heading")
    yield table((*headings, f"{scale.outcome} (95% CrI)", *shown), cells, len(headings))
    if shown == ["NNT"]:
        gain = "one fewer" if fit.model.better == "lower" else "one more"
        yield Text(
            f"NNT: patients treated for {gain} event than on {reference.label}; below 0, the reverse.",
            "aside",
        )
    yield GAP


def _needed(row: Mapping[str, float]) -> str:
    median, lower, upper = (_number(row[name]) for name in ("median", "lower", "upper"))
    return f"{median} ({lower}, {'∞, ' * (row['lower'] > 0 > row['upper'])}{upper})"


def _number(value: float) -> str:
    if math.isinf(value):
        return "∞"
    return f"{value:.0f}" if 100 <= abs(value) < 1e6 else f"{value:#.{2 + (abs(value) >= 9.95)}g}".rstrip(".")


def _ranks(fit: Fit, marked: Marker) -> Iterator[Block]:
    def cells(row: Row) -> list[str]:
        rank = "{median_rank} ({lower}, {upper})".format_map(row)
        return [marked(row["treatment"]), f"{row['sucra']:.2f}", f"{row['p_best']:.2f}", rank]

    if fit.model.better:
        rows = sorted(ranks(fit.estimates, fit.lowered.network.treatments, {}), key=lambda row: -row["sucra"])
        yield Text(
            f"Ranks, where {fit.model.better} is better" + f", {centres(fit)}" * bool(fit.lowered.modifiers),
            "heading",
        )
        yield from (table(("treatment", "SUCRA", "P(best)", "rank (95% CrI)"), map(cells, rows)), GAP)


def _doses(fit: Fit, marked: Marker) -> Iterator[Block]:
    """Only where the curve has a plateau: a share of any other maximum says more of the design than the
    agent."""
    dosing = fit.lowered.effects.dosing
    curved = [agent for agent, own in dosing.items() if own.curve.linear() != own.curve.parameters]
    cells: dict[str, list[str]] = {}
    for row in (
        row for row in (fit.doses if curved else ()) if row["agent"] in curved and row["of"] == "plateau"
    ):
        cells.setdefault(row["agent"], []).append(
            "{} ({}, {})".format(*(_number(row[k]) for k in ("median", "lower", "upper")))
        )
    if cells:
        shapes = [p for p in fit.lowered.effects.parameters if p.kind == "nonlinear"]
        flagged = {
            agent
            for agent in cells
            for p in shapes
            if marked.flagged & {p.name, f"{p.name}[{agent}]", *(p.pool[0].keys if p.pool else ())}
        }
        marked.used.update("*" * bool(flagged))
        rows = (
            (agent + " *" * (agent in flagged), *own, f"{dosing[agent].trialled[-1]:g}")
            for agent, own in cells.items()
        )
        yield Text("Doses for 50% and 90% of the plateau, in the data's units", "heading")
        yield from (table(("agent", "ED50 (95% CrI)", "ED90 (95% CrI)", "top trialled"), rows), GAP)
