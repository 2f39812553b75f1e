"""Decisions, for reading."""

from collections.abc import Iterator, Mapping

from mbdsl.decision import Appraised
from mbdsl.ir.decision import ECONOMIC
from mbdsl.report import appraisal_tables as tables
from mbdsl.report.appraisal_tables import with_interval
from mbdsl.report.fits import with_trust
from mbdsl.report.layout import GAP, Block, Text, facts, table
from mbdsl.results.decision_findings import price_sentence
from mbdsl.results.wording import amount

MOST_ACROSS = 5  # columns of options or of scenarios


def describe_decisions(decisions: Mapping[str, Appraised], detail: bool) -> Iterator[Block]:
    """Without `detail`, the later scenarios of a question show their incremental tables and little else."""
    for scenarios in _questions(decisions):
        for i, appraised in enumerate(scenarios):
            yield from _economic(appraised, detail, leads=not i)
        if len(scenarios) > 1:
            yield from _side_by_side(scenarios)
    for appraised in decisions.values():
        if not appraised.decision.economic:
            yield Text(f"Decision {_name(appraised)}", "heading")
            yield from _quantities(appraised, list(appraised.summaries))
            yield from (*tables.breakdown(appraised), *_notes(appraised))


def _name(appraised: Appraised) -> str:
    return with_trust(appraised.decision.name, appraised.converged)


def _questions(decisions: Mapping[str, Appraised]) -> list[list[Appraised]]:
    """The cost-effectiveness analyses. Those that share two options with an earlier one are its scenarios."""
    questions: list[list[Appraised]] = []
    for appraised in (each for each in decisions.values() if each.decision.economic):
        options = set(appraised.decision.options)
        alike = [each for each in questions if len(options.intersection(each[0].decision.options)) > 1]
        if alike:
            alike[0].append(appraised)
        else:
            questions.append([appraised])
    return questions


def _economic(appraised: Appraised, detail: bool, leads: bool) -> Iterator[Block]:
    decision, whole = appraised.decision, detail or leads
    yield Text(f"Decision {_name(appraised)}", "heading")
    yield from tables.incremental(appraised, explained=whole)
    prices = [
        row for row in appraised.evaluation.prices if whole or row["threshold"] == decision.thresholds[0]
    ]
    for row in prices:
        noise = (
            f" Its Monte Carlo error is {amount(row['mcse'])}."
            if whole and tables.noisy(row, "value", "mcse")
            else ""
        )
        yield from (Text(price_sentence(row) + noise), GAP)
    if whole and appraised.uncertain:
        yield from (*tables.uncertainty(appraised), *tables.information(appraised, detail))
        yield from tables.deterministic(appraised)
    if whole:
        yield from tables.breakdown(appraised)
    if detail:
        yield from tables.tornado(appraised)
    others = [
        name for name in appraised.summaries if name not in ECONOMIC and (detail or name in decision.leaves)
    ]
    yield from (*_quantities(appraised, others), *_notes(appraised))


def _quantities(appraised: Appraised, names: list[str]) -> Iterator[Block]:
    rows = []
    for name in names:
        by_option = appraised.summaries[name]
        cells = {option: with_interval(summary) for option, summary in by_option.items()}
        if appraised.evaluation.values[name].shape[1] < len(cells):
            cells = {"all options": next(iter(cells.values()))}
        rows += [("" if i else name, option, cell) for i, (option, cell) in enumerate(cells.items())]
    if rows:
        yield from (table(("quantity", "option", "mean (95% interval)"), rows, 2), GAP)


def _notes(appraised: Appraised) -> Iterator[Block]:
    if appraised.notes:
        yield from (facts(("Note", note) for note in appraised.notes), GAP)


def _side_by_side(scenarios: list[Appraised]) -> Iterator[Block]:
    options = list(dict.fromkeys(option for each in scenarios for option in each.decision.options))
    rows = [["scenario", *options]]
    for each in scenarios:
        cells = {row["option"]: tables.icer_cell(row) for row in each.incremental_rows()}
        if each.optimal is not None:
            cells[each.optimal] = f"* {cells[each.optimal]}"
        rows.append([_name(each), *(cells.get(option, "") for option in options)])
    key = "Each cell is an ICER, against the next cheaper option on that scenario's frontier."
    if any(each.choices for each in scenarios):
        rows[0] += ["P(best)", "EVPI"]
        for row, each in zip(rows[1:], scenarios, strict=True):
            choice = each.choices[0] if each.choices else None
            row += [f"{choice.p_optimal[choice.optimal]:.2f}", amount(choice.evpi)] if choice else ["", ""]
        key += " * marks the optimal option at its first threshold, and P(best) is that option's."
    if len(options) > max(MOST_ACROSS, len(scenarios)):
        rows = [list(column) for column in zip(*rows, strict=True)]
    yield from (Text("Scenarios", "heading"), table(rows[0], rows[1:]), Text(key, "aside"), GAP)
