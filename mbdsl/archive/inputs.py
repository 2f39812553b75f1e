"""What a run was made from: its spec, on copies of the rows and columns that its models used."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mbdsl.archive.folder import FileNames
from mbdsl.data import Network
from mbdsl.data.used import as_used
from mbdsl.ir import Decision, Model, Spec
from mbdsl.report.spreadsheets import csv_bytes
from mbdsl.results import Inputs
from mbdsl.syntax import parse


def as_run(
    networks: Sequence[tuple[Model, Network]],
    decisions: Sequence[Decision],
    seed: int,
    source: str,
    typed: str,
) -> Inputs:
    """`seed` is that of the decisions, if there is no model to state one."""
    file_name, paths, models = FileNames(), dict[bytes, str](), []
    for model, network in networks:
        model, tables = as_used(model, network)
        statements = []
        for statement, table in zip(model.data, tables, strict=True):
            # Reading drops a zero-width space, so the copy gives the same labels.
            content = csv_bytes([table.header, *zip(*table.columns, strict=True)], guard="\u200b")
            if content not in paths:
                paths[content] = file_name("data", Path(table.file.strip("<>")).stem, ".csv")
            statements.append(statement.replace(path=paths[content]))
        models.append(model.replace(data=statements))
    text = Spec.trimmed(models, decisions).to_mbn()
    if not models:
        text = f"# Run this with --seed {seed}.\n{text}"
    return Inputs(
        Path(source).stem.strip("<>"),
        text,
        typed,
        {path: content for content, path in paths.items()},
        source,
    )


def of_one_model(inputs: Inputs, name: str) -> Inputs:
    """Without the other models, their tables or any decision."""
    model = parse(inputs.spec)[name]
    comments = "".join(line for line in inputs.spec.splitlines(keepends=True) if line.startswith("#"))
    tables = {data.path: inputs.tables[data.path] for data in model.data if data.path in inputs.tables}
    return replace(inputs, spec=comments + Spec.trimmed([model]).to_mbn(), tables=tables)
