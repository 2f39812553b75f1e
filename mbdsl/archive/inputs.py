"""What a run was made from: its spec, on copies of the rows and columns that its models used."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mbdsl.archive.folder import FileNames
from mbdsl.data import Network
from mbdsl.data.lookups import Sheets
from mbdsl.data.used import as_used
from mbdsl.ir import Decision, Model, Spec
from mbdsl.ir.terms import FromFile, with_files
from mbdsl.report.spreadsheets import csv_bytes
from mbdsl.results import Inputs
from mbdsl.syntax import parse


def as_run(
    networks: Sequence[tuple[Model, Network]],
    decisions: Sequence[Decision],
    seed: int,
    source: str,
    typed: str,
    sheets: Sheets | None = None,
) -> Inputs:
    """`seed` is that of the decisions, if there is no model to state one. `sheets` holds what they read."""
    file_name, paths, models = FileNames(), dict[bytes, str](), []
    for model, network in networks:
        model, tables = as_used(model, network)
        statements = [] if tables else list(model.data)
        for statement, table in zip(model.data, tables, strict=False):
            # Reading drops a zero-width space, so the copy gives the same labels.
            content = csv_bytes([table.header, *zip(*table.columns, strict=True)], guard="\u200b")
            if content not in paths:
                paths[content] = file_name("data", Path(table.file.strip("<>")).stem, ".csv")
            statements.append(statement.replace(path=paths[content]))
        models.append(model.replace(data=statements))
    tables_read, copies = {path: content for content, path in paths.items()}, {}
    for file, sheet in sheets.read.items() if sheets else ():
        copies[file] = file_name("data", file[0].stem, ".csv")
        tables_read[copies[file]] = csv_bytes(sheet.as_used(), guard="\u200b")

    def on_copy(node: FromFile) -> FromFile:
        return node.replace(path=copies[node.file], sheet=None, encoding=None)

    decisions = [with_files(decision, on_copy) for decision in decisions]
    text = Spec.trimmed(models, decisions).to_mbn()
    if not models:
        text = f"# Run this with --seed {seed}.\n{text}"
    return Inputs(
        Path(source).stem.strip("<>"),
        text,
        typed,
        tables_read,
        source,
    )


def of_one_model(inputs: Inputs, name: str) -> Inputs:
    """Without the other models, their tables or any decision."""
    model = parse(inputs.spec)[name]
    comments = "".join(line for line in inputs.spec.splitlines(keepends=True) if line.startswith("#"))
    tables = {data.path: inputs.tables[data.path] for data in model.data if data.path in inputs.tables}
    return replace(inputs, spec=comments + Spec.trimmed([model]).to_mbn(), tables=tables)
