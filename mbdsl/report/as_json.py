"""Results as one JSON object."""

import json
import math
from pathlib import Path
from typing import Any

from mbdsl.analysis import Fit
from mbdsl.analysis.contrasts import Row, contrasts
from mbdsl.analysis.predictions import absolute_effects, predictions
from mbdsl.analysis.ranks import rank_probabilities, rank_rows
from mbdsl.analysis.scales import scale_of
from mbdsl.analysis.summaries import SUMMARY, class_summaries, summarise
from mbdsl.decision import Appraisal
from mbdsl.decision.economics import Choice
from mbdsl.ir.decision import ECONOMIC
from mbdsl.results import Results

MOST_TREATMENTS_PAIRED = 100


def results_json(results: Results) -> str:
    comparison = {
        row.name: {"dataset": row.dataset, "delta_dic": row.delta_dic} for row in results.compared()
    }
    whole: dict[str, Any] = {
        "models": {name: _model(fit) for name, fit in results.items()},
        "comparison": comparison,
    }
    whole["loo"] = {row["model"]: _without(row, "model") for row in results.loo_rows()}
    whole["decisions"] = {name: _decision(appraisal) for name, appraisal in results.decisions.items()}
    return dumps(whole)


def dumps(whole: dict[str, Any]) -> str:
    return json.dumps(_finite(whole), allow_nan=False)


def _model(fit: Fit) -> dict[str, Any]:
    lowered, posterior, network = fit.lowered, fit.posterior, fit.lowered.network
    found = {
        "parameters": fit.summaries,
        "fit": fit.goodness._asdict(),
        "deviance": [point._asdict() for point in fit.points],
        "classes": class_summaries(lowered, posterior),
        "priors": [row._asdict() for row in fit.used_priors],
        "sampler": {
            "converged": fit.converged,
            "draws": posterior.size,
            "divergences": posterior.divergences,
            "chains": len(posterior.draws),
            "retried": posterior.retried,
            "seed": fit.model.seed,
            "failure": fit.failure and fit.failure._asdict(),
        },
        "warnings": [finding._asdict() for finding in fit.warnings],
        "notes": [*lowered.notes, *(check.verdict for check in fit.checks.values())],
        "data": {"reference": network.treatments[0].label, "roles": _without_folders(network.roles)},
    }
    found |= _answers(fit) if lowered.consistent else {}
    found["checks"] = {word: _without(vars(check), "index") for word, check in fit.checks.items()}
    if "nodesplit" in fit.checks:
        found["nodesplit"] = {
            "{treatment} vs {versus}".format_map(row): row for row in fit.checks["nodesplit"].rows
        }
    return found | {word: _model(check) for word, check in fit.diagnostics.items()}


def _without(row: Row, *keys: str) -> Row:
    return {key: value for key, value in row.items() if key not in keys}


def _answers(fit: Fit) -> dict[str, Any]:
    estimates, model, trialled = fit.estimates, fit.model, fit.lowered.network.treatments
    (reference, *others), at, scale = estimates.tabulated, estimates.population(), scale_of(fit.lowered)

    def effects(*where: Any) -> dict[str, Any]:
        return dict(zip((t.label for t in others), summarise(estimates.effects(others, *where)), strict=True))

    found: dict[str, Any] = {
        "scale": {"effect": scale.on_link, "outcome": scale.outcome},
        "extrapolated": [treatment.label for treatment in others if estimates.extrapolated(treatment)],
        "centres": {c.label: c.centre for modifier in fit.lowered.modifiers if (c := modifier.covariate)},
    }
    if len(trialled) <= MOST_TREATMENTS_PAIRED:
        # Nor may a long list of `predict at` doses make the table explode.
        rows = contrasts(estimates, estimates.tabulated if len(others) < MOST_TREATMENTS_PAIRED else trialled)
        found["contrasts"] = {
            "{treatment} vs {versus}".format_map(r): {k: r[k] for k in SUMMARY} for r in rows
        }
    if fit.lowered.tau:
        found["new_study"] = effects({}, True)
    if any(regression.column in at for regression in model.regress):
        found["predicted_effects"] = effects(at)
    if model.baseline:
        found["predictions"] = _by_treatment(predictions(estimates, estimates.tabulated, at))
        derived = list(absolute_effects(estimates, others, reference, at))
        found["absolute_effects"] = {
            name: _by_treatment(
                [_without(row, "versus", "measure") for row in derived if row["measure"] == name]
            )
            for name in dict.fromkeys(row["measure"] for row in derived)
        }
    if model.better:
        chances = rank_probabilities(estimates, trialled, {})
        pairs = zip(rank_rows(trialled, chances), chances.tolist(), strict=True)
        found["ranks"] = _by_treatment([row | {"probabilities": p} for row, p in pairs])
    for row in fit.doses:
        found.setdefault("doses", {}).setdefault(row["agent"], {})[row["dose"]] = _without(
            row, "agent", "dose"
        )
    return found


def _by_treatment(rows: list[Row]) -> dict[str, Row]:
    """For an ordinal outcome each entry is that of the first cut-off, and holds them all under `cutoffs`."""
    found: dict[str, Row] = {}
    for row in rows:
        entry = found.setdefault(row["treatment"], _without(row, "treatment", "cutoff"))
        if "cutoff" in row:
            entry.setdefault("cutoffs", {})[row["cutoff"]] = _without(row, "treatment", "cutoff")
    return found


def _decision(appraisal: Appraisal) -> dict[str, Any]:
    options, summaries = appraisal.decision.options, appraisal.summaries
    found: dict[str, Any] = {
        "options": {option: {} for option in options},
        "quantities": summaries,
        "negative": appraisal.evaluation.negative,
        "draws": appraisal.evaluation.size,
        "converged": appraisal.converged,
        "notes": appraisal.notes,
    }
    if not appraisal.decision.economic:
        return found

    def chosen(choice: Choice) -> Row:
        p_optimal = dict(zip(options, choice.p_optimal.tolist(), strict=True))
        return choice._asdict() | {"optimal": options[choice.optimal], "p_optimal": p_optimal}

    first = chosen(appraisal.choices[0]) if appraisal.choices else dict.fromkeys(Choice._fields)
    for row in appraisal.incremental_rows():
        own = {name: summaries[name][row["option"]] for name in ECONOMIC}
        own |= {key: row[key] for key in ("status", "versus", "icer", "icer_mcse")}
        found["options"][row["option"]] = own | {"p_optimal": (first["p_optimal"] or {}).get(row["option"])}
    return (
        found
        | _without(first, "p_optimal")
        | {
            "net_benefit": list(appraisal.net_benefit_rows()),
            "value_of_information": appraisal.information_rows,
            "ceac": list(map(chosen, appraisal.usual_curve)),
        }
    )


def _finite(value: Any) -> Any:
    """JSON has no infinity or NaN."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _without_folders(by_file: dict[str, Any]) -> dict[str, Any]:
    """Results are shared, so a folder is named only if two files need it to tell them apart."""
    short = {Path(file).name: value for file, value in by_file.items()}
    return short if len(short) == len(by_file) else by_file
