"""A saved folder back to results. No spec is read, no model is compiled, and no saved program is run."""

from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from mbdsl.analysis import Fitted
from mbdsl.archive import decision_schema, schema
from mbdsl.archive.folder import FORMAT, SPEC, SavedFolder
from mbdsl.archive.netcdf import read_draws
from mbdsl.decision import Appraised
from mbdsl.ir.problems import error
from mbdsl.results import Inputs, Run
from mbdsl.sampling import Posterior


def read(path: Path) -> Run:
    folder = SavedFolder(path)
    if folder.format > FORMAT:
        cause = f"these results are in format {folder.format}, and this mbdsl reads up to {FORMAT}"
        raise error(cause, folder.place, "upgrade mbdsl")
    try:
        if folder.format == 1:
            from mbdsl.archive.format_1 import migrated

            return migrated(folder)
        return _restored(folder)
    except OSError as failure:
        raise error(f"cannot read these results: {failure.strerror or failure}", folder.place) from None
    except (LookupError, TypeError, ValueError, AttributeError, EOFError, BadZipFile):
        hint = "restore them from a copy, or run the spec again"
        raise error("these results are damaged", folder.place, hint) from None


def _restored(folder: SavedFolder) -> Run:
    state, store = folder.state()
    posteriors = [
        Posterior(
            read_draws(folder.read(saved["file"]), saved["layout"]), **schema.POSTERIOR.read(saved, store)
        )
        for saved in state["posteriors"]
    ]

    def fitted(saved: dict[str, Any]) -> Fitted:
        fit = Fitted(
            schema.PLAN.read(saved["plan"], store),
            posteriors[saved["posterior"]],
            {word: fitted(other) for word, other in saved["further"].items()},
            schema.CHECKS.read(saved["checks"], store),
        )
        fit.restore(schema.FIT_TABLES.read(saved["reported"], store))
        return fit

    models, decisions = {name: fitted(saved) for name, saved in state["models"].items()}, {}
    for name, saved in state["decisions"].items():
        evaluation = decision_schema.EVALUATION.read(saved["evaluation"], store)
        decisions[name] = Appraised(
            evaluation, {model: models[model] for model in evaluation.decision.models}
        )
        decisions[name].restore(decision_schema.DECISION_TABLES.read(saved["reported"], store))
    # A table that was changed is no longer what was run, so a copy of these results goes without it.
    tables = {name: content for name in state["data"] if (content := folder.intact(name)) is not None}
    inputs = Inputs(state["title"], folder.read(SPEC).decode(), folder.typed(), tables)
    run = Run(inputs, models, decisions, folder.manifest["versions"])
    run.restore(schema.RUN_TABLES.read(state["reported"], store))
    return run
