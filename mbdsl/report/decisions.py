"""Decisions side by side, for reading."""

from collections.abc import Iterator, Mapping

from mbdsl.analysis.summaries import Summary
from mbdsl.decision import Appraised
from mbdsl.ir.decision import ECONOMIC
from mbdsl.report.fits import with_trust
from mbdsl.report.layout import GAP, Block, Text, facts, table
from mbdsl.results.wording import amount

WIDTH = 80
Column = dict[str, dict[str, str]]  # the cells of one decision, by heading and then by row


def with_interval(summary: Summary) -> str:
    mean = summary["mean"]
    if not summary["sd"]:
        return f"{mean:,.10g}"
    if {summary["lower"], summary["upper"]} <= {0, 1} and 0 < mean < 1:
        # The quantity is 0 or 1, so its mean is a probability.
        return f"{mean:.3g}" if mean > 0.1 else f"{mean:.2g}"
    size = max(abs(summary[name]) for name in ("lower", "upper"))
    return "{} ({}, {})".format(*(amount(summary[name], size) for name in ("mean", "lower", "upper")))


def with_error(value: float, error: float) -> str:
    if error > 1e-9 * abs(value):
        return f"{amount(value)} ± {amount(error, value or error)}"
    return amount(value)


def _quantities(appraised: Appraised, detail: bool) -> Column:
    """Without `detail`, an economic decision shows its cost, its benefit, and what no other line uses."""
    decision, column = appraised.decision, {}
    shown = {*ECONOMIC, *decision.leaves}
    for name, by_option in appraised.summaries.items():
        if detail or name in shown or not decision.economic:
            shared = appraised.evaluation.values[name].shape[1] < len(by_option)
            column[name] = {
                "all options" if shared else option: with_interval(summary)
                for option, summary in by_option.items()
            }
    return column


def _economics(appraised: Appraised, detail: bool) -> Column:
    decision = appraised.decision
    column: Column = {"ICER": {}}
    for option, step in zip(decision.options, appraised.steps, strict=True):
        status = "cheapest" if step.status == "frontier" else step.status.replace("_", " ")
        column["ICER"][option] = with_error(step.icer, step.icer_mcse or 0) if step.icer else status
    for row in appraised.net_benefit_rows:
        cell = f"{amount(row['mean'])} [{row['p_optimal']:.2f}]"
        cells = column.setdefault(f"net benefit at {row['threshold']:,.10g}", {})
        cells[row["option"]] = f"> {cell}" if row["optimal"] else cell
    # At each threshold, every value of information has the decimals of the EVPI.
    evpi = {choice.threshold: max(choice.evpi, 0) for choice in appraised.choices}
    for row in appraised.information_rows:
        threshold = row["threshold"]
        if detail or threshold == decision.thresholds[0]:
            cell = amount(row["value"], evpi[threshold])
            if row["mcse"] > 0:
                cell += f" ± {amount(row['mcse'], evpi[threshold])}"
            source = "everything (EVPI)" if row["source"] == "everything" else row["source"]
            column.setdefault(f"value of knowing, at {threshold:,.10g}", {})[source] = cell
    return column


def side_by_side(columns: Mapping[str, Column]) -> list[list[str]]:
    rows = []
    for heading in dict.fromkeys(heading for column in columns.values() for heading in column):
        rows.append([heading, *("" for _ in columns)])
        sections = [column.get(heading, {}) for column in columns.values()]
        for label in dict.fromkeys(label for cells in sections for label in cells):
            rows.append([f"  {label}", *(cells.get(label, "") for cells in sections)])
    return rows


def _width(columns: Mapping[str, Column]) -> int:
    return sum(2 + max(map(len, cells)) for cells in zip(["", *columns], *side_by_side(columns), strict=True))


def describe_decisions(decisions: Mapping[str, Appraised], detail: bool) -> Iterator[Block]:
    """Successive decisions share a table while it fits the page, if all or none of them are economic."""
    if not decisions:
        return
    tables: list[dict[str, Column]] = []
    last_was_economic = None
    for name, appraised in decisions.items():
        column, economic = _quantities(appraised, detail), appraised.decision.economic
        if economic:
            column |= _economics(appraised, detail)
        headed = {with_trust(name, appraised.converged): column}
        if economic == last_was_economic and _width(tables[-1] | headed) <= WIDTH + 2:
            tables[-1] |= headed
        else:
            tables.append(headed)
        last_was_economic = economic
    for columns in tables:
        yield Text("Decisions" if len(columns) > 1 else "Decision", "heading")
        yield from (table(("", *columns), side_by_side(columns)), GAP)
    key = "Quantities are means with 95% intervals."
    if any(appraised.decision.economic for appraised in decisions.values()):
        key += (
            " An ICER is against the next cheaper option that is not dominated, and ± is Monte Carlo error. "
            "> marks the optimal option, and [ ] holds the probability of being so. Values of information "
            "are for one patient."
        )
    yield from (Text(key, "aside"), GAP)
    if notes := [(name, note) for name, appraised in decisions.items() for note in appraised.notes]:
        yield from (facts(notes), GAP)
