"""A table as another tool, or a person, laid it out, to one with an arm or a comparison in each row.

Each step knows one layout, and returns any other table as it is.
"""

from mbdsl.data.arrange import (
    bugs,
    cochrane,
    component_columns,
    pairwise,
    references,
    stata,
    thousands,
    wide_rows,
)
from mbdsl.data.arrange.arranged import Arranged
from mbdsl.data.layout import find_layout
from mbdsl.data.table import Table
from mbdsl.ir.data import Data
from mbdsl.ir.model import Model
from mbdsl.ir.problems import InputError, Problems

__all__ = ["Arranged", "arrange", "rename_columns"]

# These go by the columns' names alone.
COLUMN_STEPS = (bugs.plain_table, cochrane.numbered_arms, stata.network_table, pairwise.own_columns)
# These need to know which column has which role.
CELL_STEPS = (
    wide_rows.check_by_arm,
    bugs.without_padding,
    bugs.baseline_variance,
    thousands.plain_counts,
    stata.uncorrected_counts,
    references.blank_baselines,
)


def rename_columns(data: Data, table: Table) -> Arranged:
    """With the names and numbers that the rest of the reading knows columns by."""
    arranged = Arranged(data, table)
    for step in COLUMN_STEPS:
        arranged = step(arranged)
    return arranged


def arrange(model: Model, data: Data, table: Table) -> Arranged:
    of_patients = data.holds == "patients"  # No other tool's layout has those.
    arranged = Arranged(data, table) if of_patients else rename_columns(data, table)
    if data.wide:
        arranged = wide_rows.one_arm_a_row(arranged)
    if model.components and model.components.columns:
        arranged = component_columns.labelled_arms(arranged, model.components)
    layout = None
    for step in () if of_patients else CELL_STEPS:
        try:
            layout = layout or find_layout(model, arranged.data, arranged.table, Problems())
        except InputError:
            break  # Reading the arms reports this, together with whatever else is wrong.
        arranged = step(arranged, layout)
        if arranged.table is not layout.columns.table:
            layout = None
    return arranged
