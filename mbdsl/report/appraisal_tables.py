"""The tables of one cost-effectiveness analysis, for reading."""

from collections.abc import Iterator, Sequence

from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import Summary
from mbdsl.decision import Appraised
from mbdsl.decision.breakdown import Part
from mbdsl.decision.tornado import with_effect
from mbdsl.ir.decision import ECONOMIC
from mbdsl.ir.problems import percent
from mbdsl.report.layout import GAP, Block, Table, Text, table
from mbdsl.results.decision_findings import roughly
from mbdsl.results.wording import amount

MOST_ACROSS = 6  # columns of options
STATUSES = {"frontier": "cheapest", "dominated": "dominated", "extendedly_dominated": "ext. dominated"}


def with_interval(summary: Summary) -> str:
    mean = summary["mean"]
    if not summary["sd"]:
        return f"{mean:,.10g}" if mean == float(f"{mean:.6g}") else amount(mean, mean / 10)
    if {summary["lower"], summary["upper"]} <= {0, 1} and 0 < mean < 1:
        # The quantity is 0 or 1, so its mean is a probability.
        return f"{mean:.3g}" if mean > 0.1 else f"{mean:.2g}"
    size = max(abs(summary[name]) for name in ("lower", "upper"))
    return "{} ({}, {})".format(*(amount(summary[name], size) for name in ("mean", "lower", "upper")))


def noisy(row: Row, value: str, error: str) -> bool:
    """Whether it has more Monte Carlo error than rounding gives."""
    return bool(row[value] and row[error] > 1e-9 * abs(row[value]))


def icer_cell(row: Row) -> str:
    return amount(row["icer"]) if row["icer"] else STATUSES[row["status"]]


def _size(rows: Sequence[Row], name: str) -> float:
    """What sets the decimals of a column and of its increments."""
    largest = max(abs(row[name]) for row in rows)
    steps = [abs(step) for row in rows if (step := row[f"incremental_{name}"])]
    return float(max(min([largest, *steps]), largest / 100))


def _incremental_table(rows: Sequence[Row]) -> Table:
    sizes = {name: _size(rows, name) for name in ECONOMIC}
    number = {row["option"]: str(i) for i, row in enumerate(rows, 1)}
    best = max((row["net_benefit"] for row in rows if "net_benefit" in row), default=None)
    body = []
    for row in rows:
        cells = [
            f"{number[row['option']]} {row['option']}",
            *(amount(row[name], sizes[name]) for name in ECONOMIC),
        ]
        if row["versus"] is None:
            cells += ["", "", ""]
        else:
            cells += [
                number[row["versus"]],
                *(amount(row[f"incremental_{name}"], sizes[name]) for name in ECONOMIC),
            ]
        cells.append(icer_cell(row))
        if best is not None:
            mark = "* " if row["net_benefit"] >= best - 1e-11 * abs(best) else ""
            cells.append(mark + amount(row["net_benefit"], sizes["cost"] or best))
        body.append(cells)
    headings = ["option", *ECONOMIC, "vs", "Δcost", "Δbenefit", "ICER", "net benefit"]
    return table(headings[: len(body[0])], body)


def incremental(appraised: Appraised, explained: bool) -> Iterator[Block]:
    rows, decision = list(appraised.incremental_rows()), appraised.decision
    yield _incremental_table(rows)
    key = [f"These are means over {appraised.evaluation.size:,} draws."] if appraised.uncertain else []
    key.append("Increments are against the row under 'vs'.")
    if decision.thresholds:
        key.append(f"Net benefit is at a threshold of {decision.thresholds[0]:,.10g}, and * marks the most.")
    if errors := [row["icer_mcse"] / row["icer"] for row in rows if noisy(row, "icer", "icer_mcse")]:
        key.append(
            f"No ICER has a Monte Carlo error above {percent(max(errors))}. That is the precision of the "
            "computing, and says nothing of how uncertain the choice is."
        )
    if (clock := decision.clock) and clock.horizon.split()[0] != f"{clock.years:g}":
        key.append(f"The horizon is {clock.cycles:,} cycles, or {clock.years:.4g} years.")
    if explained:
        yield Text(" ".join(key), "aside")
    yield GAP


def uncertainty(appraised: Appraised) -> Iterator[Block]:
    options = appraised.decision.options
    rows = (
        (
            option,
            *(with_interval(appraised.summaries[name][option]) for name in ECONOMIC),
            *(f"{choice.p_optimal[options.index(option)]:.2f}" for choice in appraised.choices),
        )
        for option in (row["option"] for row in appraised.incremental_rows())
    )
    chances = (f"P at {choice.threshold:,.10g}" for choice in appraised.choices)
    yield table(("option", *ECONOMIC, *chances), rows)
    key = " P is the probability of having the most net benefit." if appraised.choices else ""
    yield from (Text(f"The uncertainty: means with 95% intervals.{key}", "aside"), GAP)


def information(appraised: Appraised, detail: bool) -> Iterator[Block]:
    """Without `detail`, at the first threshold alone and for the sources that are worth something."""
    patients = appraised.decision.patients
    for choice in appraised.choices[: None if detail else 1]:
        whole, *parts = (row for row in appraised.information_rows if row["threshold"] == choice.threshold)
        shown = [row for row in parts if detail or row["value"] > 0.005 * choice.evpi]
        body = []
        for row in (whole | {"source": "everything (EVPI)"}, *sorted(shown, key=lambda row: -row["value"])):
            # Every value has the decimals of the EVPI.
            body.append(
                [row["source"], *(amount(row[name], max(choice.evpi, 0)) for name in ("value", "mcse"))]
            )
            if patients:
                body[-1].append(roughly(row["population_value"]))
        headings = [
            f"value of knowing, at {choice.threshold:,.10g}",
            "a patient",
            "Monte Carlo error",
            "the population",
        ]
        yield table(headings[: len(body[0])], body)
        key = [f"The population is {amount(patients)} patients, after discounting."] if patients else []
        if len(shown) < len(parts):
            key.append("No other source is worth 0.5% of the EVPI alone.")
        if key:
            yield Text(" ".join(key), "aside")
        yield GAP


def deterministic(appraised: Appraised) -> Iterator[Block]:
    if appraised.deterministic_rows:
        yield Text("The deterministic base case, with every input at its centre:")
        yield from (_incremental_table(appraised.deterministic_rows), GAP)


def breakdown(appraised: Appraised) -> Iterator[Block]:
    groups: dict[tuple[str, str], list[Part]] = {}
    for part in appraised.evaluation.parts:
        groups.setdefault((part.quantity, part.by), []).append(part)
    if not groups:
        return
    options, body = appraised.decision.options, []
    if appraised.decision.economic and appraised.uncertain:
        yield Text("The breakdown of the means over all the draws:")
    for (quantity, by), parts in groups.items():
        if not any(part.means.any() for part in parts):
            continue
        size = max(float(abs(part.means).max()) for part in parts) / 10
        heading = "years by state, undiscounted" if quantity == "years" else f"{quantity} by {by}"
        # A state in which nothing is gathered needs no row.
        rows = [
            [part.label, *(amount(mean, size) for mean in part.means.tolist())]
            for part in parts
            if part.means.any()
        ]
        if len(options) > MOST_ACROSS:
            columns = list(zip([heading, *options], *rows, strict=True))
            yield from (table(columns[0], columns[1:]), GAP)
        else:
            body += [[heading, *("" for _ in options)], *([f"  {label}", *cells] for label, *cells in rows)]
    if body:
        yield from (table(("means", *options), body), GAP)


def tornado(appraised: Appraised) -> Iterator[Block]:
    if not (rows := with_effect(appraised.usual_tornado)):
        return
    ends = ("low", "high")
    size = max(abs(row[f"net_benefit_{end}"]) for row in rows for end in ends)

    def icer(row: Row, end: str) -> str:
        if row[f"icer_{end}"] is None:
            net = row[f"net_benefit_{end}"]
            return "dominant" if net > 0 else "dominated" if net < 0 else "a tie"
        return amount(row[f"icer_{end}"])

    body = (
        (
            row["source"],
            "" if row["low"] is None else " to ".join(amount(row[end]) for end in ends),
            " to ".join(amount(row[f"net_benefit_{end}"], size) for end in ends),
            " to ".join(icer(row, end) for end in ends),
        )
        for row in rows
    )
    pair, threshold = f"{rows[0]['option']} against {rows[0]['versus']}", appraised.decision.thresholds[0]
    yield Text(f"One source at a time, for {pair}, at a threshold of {threshold:,.10g}:")
    yield from (table(("source", "95% interval", "Δ net benefit", "ICER"), body), GAP)
