"""Tables to a validated network."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeAlias

from mbdsl.data.arms import Reading, read_arms
from mbdsl.data.arrange import arrange
from mbdsl.data.audit import audit
from mbdsl.data.combinations import one_spelling
from mbdsl.data.explanations import explain
from mbdsl.data.files import read_table
from mbdsl.data.gathering import gather_patients
from mbdsl.data.network import Network
from mbdsl.data.ordering import build_network
from mbdsl.data.pair_rows import count_arms_once
from mbdsl.data.roles import Roles, expected_columns
from mbdsl.data.series import arrange_times
from mbdsl.data.studies import Study, group_studies
from mbdsl.data.table import Table, frame_table
from mbdsl.data.used import as_used
from mbdsl.data.wide import lengthen
from mbdsl.ir.curves import NO_CURVE
from mbdsl.ir.data import Data
from mbdsl.ir.model import Model
from mbdsl.ir.problems import InputError, Problems, error

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["DataError", "Network", "Networks", "as_used", "read_network"]
Frames: TypeAlias = "pd.DataFrame | Mapping[str, pd.DataFrame] | None"
Tables = list[tuple[Data, Table]]


class DataError(InputError):
    """A model's tables have mistakes. `network` is its shape without observations, if that is still known."""

    network: Network | None = None


class Networks:
    """Reads each network once, however many models share it."""

    def __init__(
        self,
        frame: Frames = None,
        saved: Mapping[str, Table] | None = None,
    ) -> None:
        """`saved` holds, by path, the tables of results that version 0.2.0 saved. They are read as then."""
        self.frame, self.saved = frame, saved or {}
        self.read: dict[object, Network | DataError] = {}

    def of(self, model: Model) -> Network:
        forms = [
            (agent, form if form in NO_CURVE else "") for agent, form in ((None, model.dose), *model.dose_for)
        ]
        forms += [(on.parameter, repr((on.dose, on.dose_for))) for on in model.on if on.dose or on.dose_for]
        times = (
            bool(model.time),
            model.correlation in (None, "none") and model.correlation,
            model.nearest_time,
        )
        files = tuple(data.origin.file for data in model.data)
        covariates = tuple((regression.column, regression.formula) for regression in model.regress)
        columns = covariates, model.adjust, model.weights, model.bias, model.needs_classes
        outcome = model.likelihood, model.link_name, model.describe, model.risk_of_bias, times, model.treats
        parts = model.components, model.inactive, model.component_classes
        frame = self.frame.get(model.name, self.frame) if isinstance(self.frame, Mapping) else self.frame
        key = (
            id(frame),
            model.data,
            files,
            model.where,
            outcome,
            model.reference,
            tuple(forms),
            columns,
            parts,
        )
        if key not in self.read:
            try:
                self.read[key] = read_network(model, frame, self.saved)
            except DataError as failure:
                self.read[key] = failure
        if isinstance(network := self.read[key], DataError):
            raise network
        return network


def read_network(model: Model, frame: Frames = None, saved: Mapping[str, Table] | None = None) -> Network:
    """The model's network, from its files or from a DataFrame that stands in for them, or for each by its
    path."""
    problems, network = Problems(), None
    with problems.gather():
        tables = _tables(model, frame, saved or {})
        # Saved results must keep their numbers, whatever would be made of their tables today.
        is_saved = frame is None and any(data.path in (saved or {}) for data in model.data)
        reading, studies = (_read_as_saved if is_saved else _read)(model, tables, problems)
        reading.tables = tuple(table for _, table in tables)
        # Without every label and dose, a gap in the network might not be a real one.
        if not problems or (
            studies
            and all(a.study and a.name and not math.isnan(a.dose or 0) for a in reading.arms if a.selected)
        ):
            network = build_network(model, reading, studies, sound=not problems)
    if problems or network is None:
        failure = DataError(*problems)
        failure.network = network
        raise failure
    return network


def _read(model: Model, tables: Tables, problems: Problems) -> tuple[Reading, dict[str, Study]]:
    arranged, fatal = [], Problems()
    for data, table in tables:
        with fatal.gather():
            arranged.append(arrange(model, data, table))
    fatal.check()
    reading = read_arms(model, [(each.data, each.table) for each in arranged], problems)
    for row in (row for row in reading.rows if row.selected):
        if fault := arranged[row.table].faults.get(row.origin.line):
            problems.add(f"study {row.study}: {fault[0]}", row.origin, fault[1])
    one_spelling(model, reading, problems)
    arrange_times(model, reading, problems)
    if model.has_patients:
        gather_patients(model, reading, problems)
    if model.time is None:
        count_arms_once(reading, problems)
    studies = group_studies(reading, problems)
    audit(model, reading, studies, problems)
    explain(reading, arranged, studies)
    return reading, studies


def _read_as_saved(model: Model, tables: Tables, problems: Problems) -> tuple[Reading, dict[str, Study]]:
    """As version 0.2.0 read them, which knew no layout but `wide`, and audited nothing."""
    reading = read_arms(model, [(data, _long(data, table)) for data, table in tables], problems)
    return reading, group_studies(reading, problems)


def _long(data: Data, table: Table) -> Table:
    if not data.wide:
        return table
    return lengthen(table, expected_columns(data) - {"class"}, Roles(data, table).available("study"))


def _tables(model: Model, frame: Frames, saved: Mapping[str, Table]) -> Tables:
    by_path, frame = (frame, None) if isinstance(frame, Mapping) else ({}, frame)
    if frame is None and not (model.data and all(data.path for data in model.data)):
        hint = 'add a line such as data "trials.csv", or pass a DataFrame to fit'
        raise error(f"model '{model.name}' has no data", model.origin, hint)
    problems, tables = Problems(), []
    for i, data in enumerate(model.data or [Data(holds="patients" if model.hazard else None)]):
        if data in model.data[:i]:
            problems.add("this table is given twice", data.origin, "remove one of them")
        with problems.gather():
            table = saved.get(data.path) if frame is None else frame_table(frame)
            table = frame_table(by_path[data.path], data.path) if data.path in by_path else table
            tables.append((data, table or read_table(data, expected_columns(data))))
    problems.check()
    return tables
