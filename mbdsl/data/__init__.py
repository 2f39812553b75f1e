"""Tables to a validated network."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from mbdsl.data.arms import read_arms
from mbdsl.data.files import read_table
from mbdsl.data.network import Network
from mbdsl.data.ordering import build_network
from mbdsl.data.roles import Roles, expected_columns
from mbdsl.data.studies import group_studies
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


class DataError(InputError):
    """A model's tables have mistakes. `network` is its shape without observations, if that is still known."""

    network: Network | None = None


class Networks:
    """Reads each network once, however many models share it."""

    def __init__(
        self,
        frame: "pd.DataFrame | Mapping[str, pd.DataFrame] | None" = None,
        saved: Mapping[str, Table] | None = None,
    ) -> None:
        """`saved` holds tables that were read before, by path."""
        self.frame, self.saved = frame, saved or {}
        self.read: dict[object, Network | DataError] = {}

    def of(self, model: Model) -> Network:
        forms = [
            (agent, form if form in NO_CURVE else "") for agent, form in ((None, model.dose), *model.dose_for)
        ]
        files = tuple(data.origin.file for data in model.data)
        columns = tuple(regression.column for regression in model.regress), model.needs_classes
        outcome = model.likelihood, model.link_name
        frame = self.frame.get(model.name) if isinstance(self.frame, Mapping) else self.frame
        key = id(frame), model.data, files, model.where, outcome, model.reference, tuple(forms), columns
        if key not in self.read:
            try:
                self.read[key] = read_network(model, frame, self.saved)
            except DataError as failure:
                self.read[key] = failure
        if isinstance(found := self.read[key], DataError):
            raise found
        return found


def read_network(
    model: Model, frame: "pd.DataFrame | None" = None, saved: Mapping[str, Table] | None = None
) -> Network:
    """The model's network, from its files or from a DataFrame that stands in for them."""
    problems, network = Problems(), None
    with problems.gather():
        tables = _tables(model, frame, saved or {})
        reading = read_arms(model, [(data, _long(data, table)) for data, table in tables], problems)
        reading.tables = tuple(table for _, table in tables)
        studies = group_studies(reading, problems)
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


def _long(data: Data, table: Table) -> Table:
    if not data.wide:
        return table
    return lengthen(table, expected_columns(data) - {"class"}, Roles(data, table).available("study"))


def _tables(
    model: Model, frame: "pd.DataFrame | None", saved: Mapping[str, Table]
) -> list[tuple[Data, Table]]:
    if frame is None and not (model.data and all(data.path for data in model.data)):
        hint = 'add a line such as data "trials.csv", or pass a DataFrame to fit'
        raise error(f"model '{model.name}' has no data", model.origin, hint)
    problems, tables = Problems(), []
    for i, data in enumerate(model.data or [Data()]):
        if data in model.data[:i]:
            problems.add("this table is given twice", data.origin, "remove one of them")
        with problems.gather():
            table = saved.get(data.path) if frame is None else frame_table(frame)
            tables.append((data, table or read_table(data, expected_columns(data))))
    problems.check()
    return tables
