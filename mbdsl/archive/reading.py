"""A saved folder back to results. Nothing is refitted, and none of its programs is run."""

import json
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from mbdsl.analysis.check import Check
from mbdsl.analysis.fit import assemble
from mbdsl.archive.folder import FORMAT, MANIFEST, checksum, read_manifest
from mbdsl.compiler import compile_model
from mbdsl.data import Networks
from mbdsl.data.table import Table
from mbdsl.decision import Appraisal
from mbdsl.decision.evaluation import Evaluation
from mbdsl.ir.problems import Origin, error
from mbdsl.results import Results
from mbdsl.sampling import Posterior
from mbdsl.sampling.posterior import Tuning
from mbdsl.syntax import parse

SPEC, TYPED, STATE, ARRAYS = "spec.mbn", "spec_as_written.txt", "state/state.json", "state/arrays.npz"


def open(folder: str | Path) -> Results:
    """The results that `mbdsl run --out`, or `Results.save`, put in a folder."""
    folder, place = Path(folder), Origin(str(folder))
    if not (manifest := read_manifest(folder)):
        raise error(
            f"this is not a results folder: it has no sound {MANIFEST}",
            place,
            "make one with: mbdsl run SPEC --out DIR",
        )
    if manifest["mbdsl_format"] > FORMAT:
        cause = f"these results are in format {manifest['mbdsl_format']}, and this mbdsl reads up to {FORMAT}"
        raise error(cause, place, "upgrade mbdsl")

    def read(name: str) -> bytes:
        content = (folder / name).read_bytes() if (folder / name).is_file() else None
        if content is None or checksum(content) != manifest["files"].get(name):
            cause = f"{name} is {'missing' if content is None else 'not as it was saved'}"
            raise error(cause, place, "restore it from a copy, or run the spec again")
        return content

    try:
        typed = read(TYPED).decode() if TYPED in manifest["files"] else ""
        state, arrays = json.loads(read(STATE)), np.load(BytesIO(read(ARRAYS)), allow_pickle=False)
        return replace(
            _restored(read(SPEC).decode(), state, dict(arrays), place),
            typed=typed,
            versions=manifest["versions"],
        )
    except OSError as failure:
        raise error(f"cannot read these results: {failure.strerror}", place) from None
    except (KeyError, TypeError, ValueError):
        raise error(
            "these results are damaged", place, "restore them from a copy, or run the spec again"
        ) from None


def _restored(text: str, state: dict[str, Any], arrays: dict[str, Any], place: Origin) -> Results:
    spec = parse(text, state["title"])
    networks = Networks(saved={path: Table(**table) for path, table in state["tables"].items()})
    programs = {
        name: program
        for model in spec.models
        for name, program in compile_model(model, networks.of(model)).items()
    }
    stored: dict[str | None, Any] = {None: None, **dict(arrays.items())}
    posteriors = {
        name: Posterior(
            **{field: stored[key] for field, key in saved["arrays"].items()},
            **saved["counts"],
            tuning=Tuning.none(),
        )
        for name, saved in state["fits"].items()
    }
    fits = assemble(programs, posteriors)
    for name, fit in fits.items():
        fits[name] = replace(
            fit,
            checks={
                word: Check(**own | {"index": tuple(own["index"])})
                for word, own in state["checks"][name].items()
            },
        )
    decisions = {}
    for decision in spec.decisions:
        saved = state["decisions"][decision.name]
        values, taken = (
            {name: arrays[key] for name, key in saved[part].items()} for part in ("values", "taken")
        )
        evaluation = Evaluation(decision, saved["size"], saved["seed"], values, taken, saved["negative"])
        decisions[decision.name] = Appraisal(evaluation, {name: fits[name] for name in decision.models})
    results = Results(spec, fits, decisions)
    for name, fit in results.every_fit.items():
        # The draws mean nothing under another model, so a change to the compiler needs a migration here.
        if [fit.lowered.keys, list(map(list, fit.used_priors))] != [
            state["fits"][name][k] for k in ("keys", "priors")
        ]:
            raise error(
                f"this mbdsl reads the spec of '{name}' differently from the one that saved it",
                place,
                "open it with that version",
            )
    return results
