"""A run as one JSON object."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from mbdsl.analysis import Fitted
from mbdsl.analysis.components import out_of_reach
from mbdsl.analysis.folders import without_folders
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import SUMMARY
from mbdsl.ir.covariates import POPULATION
from mbdsl.ir.expression import number_text
from mbdsl.report.columns import published, without
from mbdsl.report.decision_data import decision_json
from mbdsl.results import Run


def results_json(run: Run) -> str:
    return dumps(
        {
            "models": {name: _model(fit) | _evidence(fit) for name, fit in run.models.items()},
            "outcomes": [outcome._asdict() for outcome in run.outcomes],
            "comparison": {row.name: without(row._asdict(), "name") for row in run.compared},
            "loo": {row["model"]: without(row, "model") for row in published(run.loo_rows)},
            "decisions": {name: decision_json(appraised) for name, appraised in run.decisions.items()},
        }
    )


def dumps(whole: dict[str, Any]) -> str:
    return json.dumps(_finite(whole), allow_nan=False)


def _model(fit: Fitted) -> dict[str, Any]:
    plan, posterior = without_folders(fit.plan), fit.posterior
    model: dict[str, Any] = {
        "parameters": fit.summaries,
        "fit": fit.goodness._asdict(),
        "deviance": [point._asdict() for point in fit.points],
        "classes": fit.classes,
        "priors": [prior._asdict() for prior in fit.priors],
        "sampler": {
            "converged": fit.converged,
            "method": posterior.method,
            "draws": posterior.size,
            "divergences": posterior.divergences,
            "chains": len(posterior.draws),
            "retried": posterior.retried,
            "seed": plan.seed,
            "failure": fit.failure._asdict() if fit.failure else None,
        },
        "warnings": [finding._asdict() for finding in fit.warnings],
        "notes": [*plan.description.notes, *(check.verdict for check in fit.checks.values())],
        "data": {
            "reference": plan.trials.treatments[0].label,
            "roles": plan.description.roles,
            "left_out": plan.description.left_out,
        },
    }
    if plan.adjustment and any(plan.adjustment.margins):
        model["integration"] = {"points": plan.adjustment.points, "error": plan.adjustment.error}
    if plan.has_effects:
        model |= _answers(fit)
    model["checks"] = {
        word: {
            "verdict": check.verdict,
            "rows": published(check.rows),
            "facts": check.facts,
            "failures": check.failures,
        }
        for word, check in fit.checks.items()
    }
    if "nodesplit" in fit.checks:
        model["nodesplit"] = {_pair(row): row for row in fit.checks["nodesplit"].rows}
    for word, further in fit.further.items():
        model[word] = _model(further) | {"data": model["data"]}
    return model


def _evidence(fit: Fitted) -> dict[str, list[Row]]:
    return {name: getattr(fit, name) for name in ("studies", "covariates", "trial_results", "pairwise")}


def _pair(row: Row) -> str:
    return f"{row['treatment']} vs {row['versus']}"


def _summary(row: Row) -> Row:
    return {statistic: row[statistic] for statistic in SUMMARY}


def _against_reference(rows: Iterable[Row]) -> dict[str, Row]:
    return {row["treatment"]: _summary(row) for row in rows}


def _answers(fit: Fitted) -> dict[str, Any]:
    plan = fit.plan
    answers: dict[str, Any] = {
        "scale": {"effect": plan.scale.on_link, "outcome": plan.scale.outcome},
        "extrapolated": list(_beyond_trialled_doses(fit)),
        "centres": {modifier.covariate.label: modifier.covariate.centre for modifier in plan.regressions},
        "effects_at": plan.questions.effects_at,
        "effects": _against_reference(fit.effects),
    }
    if fit.paired:
        answers["contrasts"] = {_pair(row): _summary(row) for row in fit.contrasts}
    if fit.new_study:
        answers["new_study"] = _against_reference(fit.new_study)
    if fit.predicted_effects:
        answers["predicted_effects"] = _against_reference(fit.predicted_effects)
    if fit.predictions:
        answers["predictions"] = _by_treatment(fit.predictions)
        by_measure: dict[str, list[Row]] = {}
        for row in fit.absolute_effects:
            by_measure.setdefault(row["measure"], []).append(without(row, "versus", "measure"))
        answers["absolute_effects"] = {measure: _by_treatment(rows) for measure, rows in by_measure.items()}
    if fit.components:
        answers["components"] = fit.components
        answers["untrialled"] = [treatment.label for treatment in plan.questions.predicted]
        answers["beyond_the_data"] = [treatment.label for treatment in out_of_reach(plan)]
    if fit.ranks:
        answers["ranks"] = _by_treatment(fit.ranks)
    for row in fit.doses:
        answers.setdefault("doses", {}).setdefault(row["agent"], {})[row["dose"]] = without(
            row, "agent", "dose"
        )
    for row in [*fit.times, *({**row, "answer": "ranks"} for row in fit.time_ranks)]:
        of_time = answers.setdefault("times", {}).setdefault(number_text(row["time"]), {})
        of_time.setdefault(row["answer"], {})[row["treatment"]] = without(row, "time", "answer", "treatment")
    for row in fit.lifetimes:
        of_answer = answers.setdefault("lifetimes", {}).setdefault(row["answer"], {})
        of_answer[row["treatment"]] = without(row, "answer", "treatment")
    if fit.populations:
        answers["populations"] = _populations(fit)
    if fit.residual_sds:
        answers["residual_sds"] = fit.residual_sds
    if fit.target_times:
        answers["target_times"] = fit.target_times
    if fit.target_doses:
        answers["target_doses"] = fit.target_doses
    if fit.equivalent_doses:
        answers["equivalent_doses"] = fit.equivalent_doses
    return answers


def _populations(fit: Fitted) -> dict[str, dict[str, Any]]:
    tables: dict[tuple[str, str], list[Row]] = {}
    for row in fit.populations:
        tables.setdefault((row[POPULATION], row["answer"]), []).append(without(row, POPULATION, "answer"))
    for row in fit.population_ranks:
        name = row["by"].replace("effects", "ranks")
        tables.setdefault((row[POPULATION], name), []).append(without(row, POPULATION, "by"))
    found: dict[str, dict[str, Any]] = {}
    for (population, answer), rows in tables.items():
        found.setdefault(population, {})[answer] = _by_treatment(rows)
    for row in fit.overlap:
        own = found.setdefault(row[POPULATION], {})
        own["effective_size"] = row["effective_size"]
        own.setdefault("covariates", {})[row["covariate"]] = {
            k: row[k] for k in ("mean", "sd", "difference", "outside")
        }
    return found


def _beyond_trialled_doses(fit: Fitted) -> Iterator[str]:
    plan = fit.plan
    if fit.estimates.beyond():
        # Then every effect is marked as an extrapolation, whatever its dose.
        yield from (treatment.label for treatment in plan.tabulated if fit.estimates.extrapolated(treatment))
    else:
        yield from (row["treatment"] for row in fit.effects if row["extrapolated"])


def _by_treatment(rows: Iterable[Row]) -> dict[str, Row]:
    """For an ordinal outcome each entry is that of the first cut-off, and holds them all under `cutoffs`."""
    entries: dict[str, Row] = {}
    for row in rows:
        entry = entries.setdefault(row["treatment"], without(row, "treatment", "cutoff"))
        if "cutoff" in row:
            entry.setdefault("cutoffs", {})[row["cutoff"]] = without(row, "treatment", "cutoff")
    return entries


def _finite(value: Any) -> Any:
    """JSON has no infinity or NaN."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    return value
