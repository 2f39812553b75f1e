"""The files of a results folder."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from mbdsl.analysis import Fit
from mbdsl.analysis.labelled import variables
from mbdsl.archive.folder import FileNames, check_source, rewrite_files, write_folder
from mbdsl.archive.reading import ARRAYS, SPEC, STATE, TYPED
from mbdsl.data.arithmetic import Array
from mbdsl.data.table import Table
from mbdsl.ir import Data, Spec
from mbdsl.report.as_json import results_json
from mbdsl.report.spreadsheets import csv_bytes, tables
from mbdsl.results import Results
from mbdsl.syntax.layout import formatted


def save(results: Results, folder: str | Path) -> None:
    seeds = {name: fit.model.seed for name, fit in results.items()}
    seeds |= {name: appraisal.evaluation.seed for name, appraisal in results.decisions.items()}
    check_source(Path(folder), Path(results.spec.origin.file))
    files = (*_inputs(results), *_outputs(results), *_views(results).items())
    write_folder(Path(folder), files, {"versions": results.versions, "seeds": seeds})


def refresh(results: Results, folder: Path) -> None:
    """Make the report, figures and tables of a saved folder again."""
    rewrite_files(folder, _views(results))


def _views(results: Results) -> dict[str, bytes]:
    from mbdsl.figures.gallery import exhibits
    from mbdsl.report.findings import featured
    from mbdsl.report.page import report_html

    name, figures = FileNames(), exhibits(results, featured(results))
    files = {
        name("tables", f"{owner}.{table}".strip("."), ".csv"): content
        for owner, table, content in tables(results)
    }
    files |= {name("figures", figure.name, ".svg"): figure.svg.encode() for figure in figures}
    return files | {"report.html": report_html(results, figures).encode()}


def _inputs(results: Results) -> Iterator[tuple[str, bytes]]:
    """The spec as it was run, on copies of its tables; and everything that `open` needs."""
    name, saved, models = FileNames(), list[tuple[Table, str]](), []
    for fit in results.values():
        data = []
        for stated, table in zip(fit.model.data or [Data()], fit.lowered.network.tables, strict=True):
            if not (path := next((path for other, path in saved if other == table), "")):
                saved.append((table, path := name("data", Path(table.file.strip("<>")).stem, ".csv")))
                rows = [table.header, *zip(*table.columns, strict=True)]
                # Reading drops a zero-width space, so the copy gives the same labels.
                yield path, csv_bytes(rows, table.delimiter or ",", guard="\u200b")
            data.append(stated.replace(path=path, sheet=None, encoding=None))
        models.append(fit.model.replace(data=data))
    text = Spec.trimmed(models, results.spec.decisions).to_mbn()
    if not models:
        seed = next(iter(results.decisions.values())).evaluation.seed
        text = f"# Run this with --seed {seed}.\n{text}"
    yield SPEC, formatted(text).encode()
    if results.typed:
        yield TYPED, results.typed.encode()

    arrays: dict[str, Array] = {}

    def put(array: Array | None) -> str | None:
        if array is not None:
            arrays[str(id(array))] = array
        return None if array is None else f"arr_{list(arrays).index(str(id(array)))}"

    def posterior(fit: Fit) -> dict[str, Any]:
        found = {
            field: put(getattr(fit.posterior, field))
            for field in ("draws", "point_deviance", "batches", "levels", "failed")
        }
        counts = {field: getattr(fit.posterior, field) for field in ("divergences", "gradients", "ess")}
        return {"keys": fit.lowered.keys, "priors": fit.used_priors, "arrays": found, "counts": counts}

    state = {
        "title": Path(results.spec.origin.file).name,
        "tables": {path: asdict(table) | {"file": path} for table, path in saved},
        "fits": {name: posterior(fit) for name, fit in results.every_fit.items()},
        "checks": {
            name: {word: asdict(check) for word, check in fit.checks.items()} for name, fit in results.items()
        },
        "decisions": {
            name: {"size": found.size, "seed": found.seed, "negative": found.negative}
            | {
                part: {key: put(array) for key, array in getattr(found, part).items()}
                for part in ("values", "taken")
            }
            for name, found in ((name, appraisal.evaluation) for name, appraisal in results.decisions.items())
        },
    }
    yield STATE, json.dumps(state, ensure_ascii=False).encode()
    np.savez(packed := BytesIO(), *arrays.values())
    yield ARRAYS, packed.getvalue()


def _outputs(results: Results) -> Iterator[tuple[str, bytes]]:
    name = FileNames()
    yield "results.json", results_json(results).encode() + b"\n"
    for key, fit in results.every_fit.items():
        source = name("programs", f"{key}_program", ".py")
        yield source, fit.program.source.encode()
        yield source.removesuffix("py") + "json", fit.program.arrays_json().encode()
        yield name("draws", key, ".nc"), _netcdf(*variables(fit.lowered, fit.columns))


def _netcdf(found: Mapping[str, tuple[tuple[str, ...], Array]], coordinates: Mapping[str, Any]) -> bytes:
    import h5netcdf
    import h5py

    with h5netcdf.File(content := BytesIO(), "w") as file:
        group = file.create_group("posterior")
        group.dimensions = {name: len(labels) for name, labels in coordinates.items()}
        for name, labels in coordinates.items():
            values = np.array(labels, int if isinstance(labels, range) else h5py.string_dtype())
            group.create_variable(name, (name,), values.dtype, data=values)
        for name, (dimensions, values) in found.items():
            group.create_variable(name, dimensions, data=values)
    return content.getvalue()
