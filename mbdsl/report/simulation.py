"""A simulation, for reading and as JSON."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mbdsl.analysis.rows import Row
from mbdsl.ir.problems import counted, listing
from mbdsl.report.layout import GAP, Block, Text, facts, table
from mbdsl.results.decision_findings import roughly
from mbdsl.results.wording import amount, time_words
from mbdsl.simulation import Series, Simulated

SOURCES = {"posterior": "drawn from the fitted posterior", "prior": "drawn from the prior"}
ALARM = 0.01


def simulation_object(simulated: Simulated) -> dict[str, Any]:
    whole: dict[str, Any] = {"model": simulated.plan.name, "source": simulated.source, "true": simulated.true}
    whole |= {"datasets": len(simulated.results), "failed": simulated.failed, "seed": simulated.plan.seed}
    if simulated.trial:
        whole |= {"arms": simulated.trial.arms, "rule": simulated.trial.success}
    tables = {
        "performance": simulated.performance_rows(),
        "success": simulated.success_rows(),
        "precision": simulated.precision_rows(),
    }
    return whole | {name: {row.pop(next(iter(row))): row for row in rows} for name, rows in tables.items()}


def series_object(series: Series) -> dict[str, Any]:
    each = [simulation_object(run) for run in series.runs]
    whole = each[0] if len(each) == 1 else {"sizes": each}
    if series.decision:
        whole |= {"decision": series.decision, "value_of_information": series.information}
    return whole


def _with_error(row: Row, name: str) -> str:
    value, error = row[name], row[f"{name}_mcse"]
    if not 1e-6 < error < 1e4:
        return f"{value:.3g} ± {error:.1g}"
    decimals = max(0, -math.floor(math.log10(error)))
    return f"{value:z.{decimals}f} ± {error:.{decimals}f}"


def describe_series(series: Series) -> Iterator[Block]:
    simulated, failed = series.runs[0], sum(run.failed for run in series.runs)
    count, truth = len(simulated.results), [f"{name} = {value:g}" for name, value in simulated.true.items()]
    if simulated.source in SOURCES:
        truth.append(f"the rest {SOURCES[simulated.source]}" if truth else SOURCES[simulated.source])
    elif not {"mu", "mu.mean"} & simulated.true.keys():
        truth.append("baselines as observed")
    design, left_out = "simulated outcomes on the spec's own design", ", and are left out"
    if simulated.now is not None:
        design, left_out = "the real trials, with a simulated one added", f"{left_out} of the precision"
        if simulated.plan.course and not simulated.plan.survival:
            design += f" that has one visit, at {time_words(simulated.plan, simulated.plan.time)}"
    if len(series.runs) > 1:
        design += ", at each size"
    fits = f"{failed} of {count * len(series.runs):,} could not be trusted{left_out if failed else ''}"
    yield Text(f"Simulation of {simulated.plan.name}", "heading")
    yield from (
        facts([("Datasets", f"{count:,}: {design}"), ("Truth", ", ".join(truth)), ("Fits", fits)]),
        GAP,
    )
    yield from _performance(simulated) if simulated.now is None else _trial(series)
    yield from (
        Text("± is Monte Carlo error, which more --datasets shrink. Effects are on the link scale.", "aside"),
        GAP,
    )
    if any(run.failed > count / 20 for run in series.runs):
        yield Text("Fits fail on the hardest datasets, so the rest may flatter the model.", "warning")
    yield from _information(series)


def _performance(simulated: Simulated) -> Iterator[Block]:
    rows, names = (
        list(simulated.performance_rows()),
        {"bias": "bias", "rmse": "RMSE", "coverage": "95% coverage", "width": "width"},
    )
    cells = ((row["parameter"], *(_with_error(row, name) for name in names)) for row in rows)
    yield from (table(("parameter", *names.values()), cells), GAP)
    if simulated.calibrates and rows:
        off = [row["parameter"] for row in rows if row["p_uniform"] < ALARM / len(rows)]
        verdict = f"are NOT uniform for {listing(off)}" if off else "show no departure from uniform"
        yield from (
            Text(
                f"Calibration: the ranks of the true values {verdict}, at a level of {ALARM:.0%} "
                f"over {counted(len(rows), 'parameter')}."
            ),
            GAP,
        )


def _trial(series: Series) -> Iterator[Block]:
    first = series.runs[0]
    assert first.trial

    def by_size(headings: Sequence[str], name: str, cells: Callable[[Row], Sequence[str]]) -> Block:
        rows = sorted(series.rows(name), key=lambda row: [*first.keys, "any arm"].index(row[list(row)[1]]))
        if len(series.runs) == 1:
            return table(headings, map(cells, rows))
        body = ((cells(row)[0], f"{row['size']:,.10g}", *cells(row)[1:]) for row in rows)
        return table((headings[0], "size", *headings[1:]), body)

    yield by_size(
        ("comparison", "probability of success"),
        "success",
        lambda row: (_marked(row, "comparison"), _with_error(row, "p_success")),
    )
    rule = "a benefit over the control with a two-sided p below 0.05"
    if first.trial.success:
        rule = (
            f"{first.trial.success}, for the {first.plan.scale.on_link} against the control and "
            "its 95% limits"
        )
    key = f"Success is {rule}; for any arm, after Bonferroni's correction."
    if len(series.runs) > 1:
        key += " A size is that of all the arms together."
    yield from (Text(key, "aside"), GAP)
    yield by_size(
        ("in the network", "SD now", "SD with the trial", "share of variance removed"),
        "precision",
        lambda r: (
            _marked(r, "parameter"),
            f"{r['sd_now']:.3g}",
            f"{r['sd']:.3g}",
            _with_error(r, "variance_removed"),
        ),
    )
    yield GAP
    if first.extrapolated:
        yield Text("† an extrapolation beyond the doses or covariates of the real trials", "aside")


def _information(series: Series) -> Iterator[Block]:
    by_threshold: dict[float, list[Row]] = {}
    for row in series.information:
        by_threshold.setdefault(row["threshold"], []).append(row)
    for threshold, rows in by_threshold.items():
        evpi, model = rows[0]["evpi"], series.runs[0].plan.name
        body = [
            [f"{row['size']:,.10g}", amount(row["evsi"], evpi), amount(row["mcse"], evpi)]
            + ([roughly(row["population_evsi"])] if "population_evsi" in row else [])
            for row in rows
        ]
        yield Text(f"Value of the trial to decision {series.decision}, at {threshold:,.10g}", "heading")
        yield table(
            ("size", "EVSI for a patient", "Monte Carlo error", "for the population")[: len(body[0])], body, 0
        )
        key = (
            f"Knowing the results of model {model} exactly is worth {amount(rows[0]['evppi'], evpi)} for a "
            f"patient, and knowing everything {amount(evpi)}. The trial's own cost is not taken off."
        )
        yield from (Text(key, "aside"), GAP)


def _marked(row: Row, column: str) -> str:
    return f"{row[column]} †" if row["extrapolated"] else str(row[column])
