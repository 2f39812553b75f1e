"""One fit's answers in each population, and how far each lies from the patient rows."""

from collections.abc import Iterator

from mbdsl.analysis import Fitted
from mbdsl.analysis.populations import CONDITIONAL, MARGINAL, OUTCOME
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import estimate_column
from mbdsl.analysis.times import RESTRICTED_MEAN
from mbdsl.ir.covariates import POPULATION
from mbdsl.ir.problems import counted, percent
from mbdsl.plan.population import population_words
from mbdsl.report.layout import GAP, Block, Text, table
from mbdsl.report.marks import Marker
from mbdsl.results.wording import time_words

MOST_SHOWN = 8  # With more populations, those of the studies are only in the CSV, the JSON and Python.


def describe_residual_sds(fit: Fitted) -> Iterator[Block]:
    if rows := fit.residual_sds:
        cells = zip(rows, estimate_column(rows), strict=True)
        lines = ((row["study"], row["treatment"], cell) for row, cell in cells)
        yield from (table(("study", "arm", "residual SD (95% CrI)"), lines, 2), GAP)


def describe_populations(fit: Fitted, marker: Marker) -> Iterator[Block]:
    plan = fit.plan
    if not (plan.adjustment and fit.populations):
        return
    names = every = list(dict.fromkeys(row[POPULATION] for row in fit.populations))
    if len(names) > MOST_SHOWN:
        own = plan.questions.population[POPULATION]
        names = [name for name in names if name == own or plan.adjustment.by_name[name].study is None]
    for name in names:
        yield from _answers(fit, marker, name)
    yield from (Text(" ".join(_key(fit, len(every) - len(names))), "aside"), GAP)
    yield from _overlap(fit, names)


def _answers(fit: Fitted, marker: Marker, name: str) -> Iterator[Block]:
    plan, scale, first = fit.plan, fit.plan.scale, next(iter(fit.plan.outcome.cutoffs), None)
    own = [row for row in fit.populations if row[POPULATION] == name and row.get("cutoff", first) == first]
    marginal = "hazard ratio" if plan.survival else scale.effect
    headings = {CONDITIONAL: "conditional", MARGINAL: "marginal", OUTCOME: scale.outcome}
    if plan.survival:
        headings |= {OUTCOME: "survival", RESTRICTED_MEAN: "restricted mean"}
    columns: dict[str, dict[str, str]] = {}
    for answer, heading in headings.items():
        if rows := [row for row in own if row["answer"] == answer]:
            cells = estimate_column(rows, scale.is_ratio and answer in (CONDITIONAL, MARGINAL))
            columns[heading] = {row["treatment"]: cell for row, cell in zip(rows, cells, strict=True)}
    # The marginal ranks come last, and so are the ones that stay.
    if ranks := [row for row in fit.population_ranks if row[POPULATION] == name]:
        columns["SUCRA"] = {row["treatment"]: f"{row['sucra']:.2f}" for row in ranks}
    beyond = {row["treatment"] for row in own if row["extrapolated"]}
    lines = (
        (
            marker.treatment(each.label, each.label in beyond),
            *(cells.get(each.label, "") for cells in columns.values()),
        )
        for each in plan.shown
        if any(each.label in cells for cells in columns.values())
    )
    effect = (
        scale.effect if marginal == scale.effect else f"conditional {scale.effect} and marginal {marginal}"
    )
    when = f", at {time_words(plan, plan.time)}" if plan.survival else f", for {first}" if first else ""
    against = f"{effect} against {plan.trials.treatments[0].label}{when} (95% CrI)"
    yield Text(f"In {population_words(plan, {POPULATION: name})}: the {against}", "heading")
    yield from (table(("treatment", *columns), lines), GAP)


def _key(fit: Fitted, hidden: int) -> Iterator[str]:
    yield (
        "A conditional effect is that on a patient with the population's mean covariates. An outcome is the "
        "average over all its patients, and a marginal effect compares two such averages, as a trial in that "
        "population would."
    )
    if fit.population_ranks:
        by = "restricted mean" if fit.plan.survival else "marginal effect"
        yield f"SUCRA ranks by the {by}, or by the conditional effect if that is all there is."
    if not fit.plan.questions.baseline:
        yield "A study has its own baseline; for outcomes in any other population, add a 'baseline'."
    if hidden:
        yield f"The saved table of populations has {counted(hidden, 'more study', 'more studies')}."


def _overlap(fit: Fitted, names: list[str]) -> Iterator[Block]:
    def line(rows: list[Row]) -> tuple[str, ...]:
        furthest = max(rows, key=lambda row: abs(row["difference"]))
        beyond = max(rows, key=lambda row: row["outside"])
        return (
            rows[0][POPULATION],
            f"{furthest['covariate']}: {furthest['difference']:+z.2f} SD",
            f"{beyond['covariate']}: {percent(beyond['outside']) if beyond['outside'] < 1 else 'all'}"
            if beyond["outside"]
            else "none",
            f"{rows[0]['effective_size']:,}",
        )

    total = counted(fit.overlap[0]["patient_rows"], "patient row")
    yield Text(f"How far each population lies from the {total}", "heading")
    lines = (line([row for row in fit.overlap if row[POPULATION] == name]) for name in names)
    yield table(("population", "furthest mean", "most outside their range", "effective rows"), lines, 3)
    key = (
        "Effective rows are what the patient rows are worth once they are weighted to have the population's "
        "means. With few, its answers rest on the slopes' holding beyond the patients who were seen. Their "
        "range is rounded, and stops at 3 SDs."
    )
    yield from (Text(key, "aside"), GAP)
