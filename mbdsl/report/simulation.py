"""A simulation, for reading and as JSON."""

import math
from collections.abc import Iterator
from typing import Any

from mbdsl.analysis.contrasts import Row
from mbdsl.ir.problems import counted, listing
from mbdsl.report.layout import GAP, Block, Text, facts, table
from mbdsl.simulation import Simulation

SOURCES = {"posterior": "drawn from the fitted posterior", "prior": "drawn from the prior"}
ALARM = 0.01


def simulation_object(found: Simulation) -> dict[str, Any]:
    whole: dict[str, Any] = {"model": found.model.name, "source": found.source, "true": found.true}
    whole |= {"datasets": len(found.results), "failed": found.failed, "seed": found.model.seed}
    tables = {
        "performance": found.performance_rows(),
        "success": found.success_rows(),
        "precision": found.precision_rows(),
    }
    return whole | {name: {row.pop(next(iter(row))): row for row in rows} for name, rows in tables.items()}


def _with_error(row: Row, name: str) -> str:
    value, error = row[name], row[f"{name}_mcse"]
    if not 1e-6 < error < 1e4:
        return f"{value:.3g} ± {error:.1g}"
    decimals = max(0, -math.floor(math.log10(error)))
    return f"{value:z.{decimals}f} ± {error:.{decimals}f}"


def describe_simulation(found: Simulation) -> Iterator[Block]:
    count, stated = len(found.results), [f"{name} = {value:g}" for name, value in found.true.items()]
    rest = (
        f"{'the rest ' * bool(stated)}{SOURCES[found.source]}"
        if found.source in SOURCES
        else ""
        if "mu" in found.true
        else "baselines as observed"
    )
    design = (
        "the real trials, with a simulated one added"
        if found.now is not None
        else "simulated outcomes on the spec's own design"
    )
    yield Text(f"Simulation of {found.model.name}", "heading")
    left_out = ", and are left out" + " of the precision" * (found.now is not None)
    fits = f"{found.failed} of {count:,} could not be trusted" + left_out * bool(found.failed)
    yield from (
        facts(
            [
                ("Datasets", f"{count:,}: {design}"),
                ("Truth", ", ".join(filter(None, [*stated, rest]))),
                ("Fits", fits),
            ]
        ),
        GAP,
    )
    yield from _performance(found) if found.now is None else _trial(found)
    yield from (
        Text("± is Monte Carlo error, which more --datasets shrink. Effects are on the link scale.", "aside"),
        GAP,
    )
    if found.failed > count / 20:
        yield Text("Fits fail on the hardest datasets, so the rest may flatter the model.", "warning")


def _performance(found: Simulation) -> Iterator[Block]:
    rows, names = (
        list(found.performance_rows()),
        {"bias": "bias", "rmse": "RMSE", "coverage": "95% coverage", "width": "width"},
    )
    cells = ((row["parameter"], *(_with_error(row, name) for name in names)) for row in rows)
    yield from (table(("parameter", *names.values()), cells), GAP)
    if found.calibrates and rows:
        off = [row["parameter"] for row in rows if row["p_uniform"] < ALARM / len(rows)]
        verdict = f"are NOT uniform for {listing(off)}" if off else "show no departure from uniform"
        yield from (
            Text(
                f"Calibration: the ranks of the true values {verdict}, at a level of {ALARM:.0%} "
                f"over {counted(len(rows), 'parameter')}."
            ),
            GAP,
        )


def _trial(found: Simulation) -> Iterator[Block]:
    yield table(
        ("comparison", "probability of success"),
        ((r["comparison"], _with_error(r, "p_success")) for r in found.success_rows()),
    )
    key = (
        "Success is a benefit over the control with a two-sided p below 0.05; for any "
        "arm, after Bonferroni's correction."
    )
    yield from (Text(key, "aside"), GAP)
    cells = (
        (r["parameter"], f"{r['sd_now']:.3g}", f"{r['sd']:.3g}", _with_error(r, "variance_removed"))
        for r in found.precision_rows()
    )
    yield from (
        table(("in the network", "SD now", "SD with the trial", "share of variance removed"), cells),
        GAP,
    )
