"""A simulation, for reading and as JSON."""

import math
from collections.abc import Iterator
from typing import Any

from mbdsl.analysis.rows import Row
from mbdsl.ir.problems import counted, listing
from mbdsl.report.layout import GAP, Block, Text, facts, table
from mbdsl.simulation import Simulated

SOURCES = {"posterior": "drawn from the fitted posterior", "prior": "drawn from the prior"}
ALARM = 0.01


def simulation_object(simulated: Simulated) -> dict[str, Any]:
    whole: dict[str, Any] = {"model": simulated.plan.name, "source": simulated.source, "true": simulated.true}
    whole |= {"datasets": len(simulated.results), "failed": simulated.failed, "seed": simulated.plan.seed}
    tables = {
        "performance": simulated.performance_rows(),
        "success": simulated.success_rows(),
        "precision": simulated.precision_rows(),
    }
    return whole | {name: {row.pop(next(iter(row))): row for row in rows} for name, rows in tables.items()}


def _with_error(row: Row, name: str) -> str:
    value, error = row[name], row[f"{name}_mcse"]
    if not 1e-6 < error < 1e4:
        return f"{value:.3g} ± {error:.1g}"
    decimals = max(0, -math.floor(math.log10(error)))
    return f"{value:z.{decimals}f} ± {error:.{decimals}f}"


def describe_simulation(simulated: Simulated) -> Iterator[Block]:
    count, truth = len(simulated.results), [f"{name} = {value:g}" for name, value in simulated.true.items()]
    if simulated.source in SOURCES:
        truth.append(f"the rest {SOURCES[simulated.source]}" if truth else SOURCES[simulated.source])
    elif not {"mu", "mu.mean"} & simulated.true.keys():
        truth.append("baselines as observed")
    design, left_out = "simulated outcomes on the spec's own design", ", and are left out"
    if simulated.now is not None:
        design, left_out = "the real trials, with a simulated one added", f"{left_out} of the precision"
    fits = f"{simulated.failed} of {count:,} could not be trusted{left_out if simulated.failed else ''}"
    yield Text(f"Simulation of {simulated.plan.name}", "heading")
    yield from (
        facts([("Datasets", f"{count:,}: {design}"), ("Truth", ", ".join(truth)), ("Fits", fits)]),
        GAP,
    )
    yield from _performance(simulated) if simulated.now is None else _trial(simulated)
    yield from (
        Text("± is Monte Carlo error, which more --datasets shrink. Effects are on the link scale.", "aside"),
        GAP,
    )
    if simulated.failed > count / 20:
        yield Text("Fits fail on the hardest datasets, so the rest may flatter the model.", "warning")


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


def _trial(simulated: Simulated) -> Iterator[Block]:
    yield table(
        ("comparison", "probability of success"),
        ((_marked(r, "comparison"), _with_error(r, "p_success")) for r in simulated.success_rows()),
    )
    key = (
        "Success is a benefit over the control with a two-sided p below 0.05; for any "
        "arm, after Bonferroni's correction."
    )
    yield from (Text(key, "aside"), GAP)
    cells = (
        (_marked(r, "parameter"), f"{r['sd_now']:.3g}", f"{r['sd']:.3g}", _with_error(r, "variance_removed"))
        for r in simulated.precision_rows()
    )
    yield from (
        table(("in the network", "SD now", "SD with the trial", "share of variance removed"), cells),
        GAP,
    )
    if simulated.extrapolated:
        yield Text("† an extrapolation beyond the doses or covariates of the real trials", "aside")


def _marked(row: Row, column: str) -> str:
    return f"{row[column]} †" if row["extrapolated"] else str(row[column])
