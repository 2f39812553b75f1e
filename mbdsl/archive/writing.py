"""The files of a results folder."""

import json
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.analysis.folders import without_folders
from mbdsl.archive import decision_schema, schema
from mbdsl.archive.codecs import Store
from mbdsl.archive.folder import (
    ARRAYS,
    RESULTS,
    SPEC,
    STATE,
    TYPED,
    FileNames,
    check_source,
    rewrite_files,
    write_folder,
)
from mbdsl.archive.netcdf import netcdf_bytes
from mbdsl.emit import emit
from mbdsl.figures.gallery import exhibits
from mbdsl.report.as_json import results_json
from mbdsl.report.contents import report_sections, report_title
from mbdsl.report.page import report_html
from mbdsl.report.spreadsheets import tables
from mbdsl.report.word import report_docx
from mbdsl.results import Run
from mbdsl.sampling import Posterior
from mbdsl.syntax.layout import formatted


def save(run: Run, folder: Path) -> None:
    seeds = {name: fit.plan.seed for name, fit in run.models.items()}
    seeds |= {name: appraised.evaluation.seed for name, appraised in run.decisions.items()}
    check_source(folder, Path(run.inputs.source))
    files = (*_inputs(run), *_State(run).files(), *_views(run).items())
    write_folder(folder, files, {"versions": run.versions, "seeds": seeds})


def refresh(run: Run, folder: Path) -> None:
    """Make the report, figures and tables of a saved folder again."""
    rewrite_files(folder, _views(run))


def _views(run: Run) -> dict[str, bytes]:
    name, figures = FileNames(), exhibits(run, run.featured)
    files = {
        name("tables", f"{owner}.{table}".strip("."), ".csv"): content
        for owner, table, content in tables(run)
    }
    files |= {name("figures", figure.name, ".svg"): figure.svg.encode() for figure in figures}
    title, sections = report_title(run), report_sections(run, figures)
    return files | {
        "report.html": report_html(title, sections).encode(),
        "report.docx": report_docx(title, sections),
    }


def _inputs(run: Run) -> Iterator[tuple[str, bytes]]:
    yield SPEC, formatted(run.inputs.spec).encode()
    if run.inputs.typed:
        yield TYPED, run.inputs.typed.encode()
    yield from run.inputs.tables.items()
    file_name = FileNames()
    for name, fit in run.every_fit.items():
        program, source = emit(fit.plan), file_name("programs", f"{name}_program", ".py")
        yield source, program.source.encode()
        if not fit.plan.has_patients:  # Its arrays come from patients' rows.
            yield source.removesuffix("py") + "json", program.arrays_json().encode()


class _State:
    """All that opening reads."""

    def __init__(self, run: Run) -> None:
        self.run, self.store, self.file_name = run, Store(), FileNames()
        self.draws: dict[str, bytes] = {}
        self.posteriors: dict[Posterior, dict[str, Any]] = {}  # Fits that were run as one share theirs.

    def files(self) -> Iterator[tuple[str, bytes]]:
        run, store = self.run, self.store
        models = {name: self._fit(name, fit) for name, fit in run.models.items()}
        state = {
            "title": run.inputs.title,
            "data": list(run.inputs.tables),
            "posteriors": list(self.posteriors.values()),
            "models": models,
            "decisions": {
                name: {
                    "evaluation": decision_schema.EVALUATION.write(appraised.evaluation, store),
                    "reported": decision_schema.DECISION_TABLES.write(appraised, store),
                }
                for name, appraised in run.decisions.items()
            },
            "reported": schema.RUN_TABLES.write(run, store),
        }
        yield RESULTS, results_json(run).encode() + b"\n"
        yield STATE, json.dumps(state, ensure_ascii=False).encode()
        np.savez(packed := BytesIO(), **store)  # type: ignore[arg-type]
        yield ARRAYS, packed.getvalue()
        yield from self.draws.items()

    def _fit(self, name: str, fit: Fitted) -> dict[str, Any]:
        path, posterior = self.file_name("draws", name, ".nc"), fit.posterior
        self.draws[path], layout = netcdf_bytes(fit.plan, posterior.draws)
        if posterior not in self.posteriors:
            self.posteriors[posterior] = {
                "file": path,
                "layout": layout,
                **schema.POSTERIOR.write(posterior, self.store),
            }
        return {
            "plan": schema.PLAN.write(without_folders(fit.plan), self.store),
            "posterior": list(self.posteriors).index(posterior),
            "further": {word: self._fit(f"{name}.{word}", other) for word, other in fit.further.items()},
            "checks": schema.CHECKS.write(fit.checks, self.store),
            "reported": schema.FIT_TABLES.write(fit, self.store),
        }
