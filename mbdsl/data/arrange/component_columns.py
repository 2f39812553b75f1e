"""A column for each component, as reviews of complex interventions code them, to a label for each arm."""

import math
from dataclasses import replace

from mbdsl.data.arrange.arranged import Arranged
from mbdsl.data.columns import Columns
from mbdsl.data.numbers import BLANKS
from mbdsl.data.outcomes import Fault
from mbdsl.data.parts import joined
from mbdsl.data.trials import Treatment
from mbdsl.ir.components import CONTROL, Components
from mbdsl.ir.expression import Name
from mbdsl.ir.problems import Problems, error

LABEL = "treatment (components)"
YES = ("1", "1.0", "1,0", "yes", "y", "true", "x", "\u2713")
NO = ("0", "0.0", "0,0", "no", "n", "false")


def labelled_arms(arranged: Arranged, components: Components) -> Arranged:
    if arranged.states("treatment"):
        cause = "the components' columns say what each arm had, so there is no treatment to name"
        raise error(cause, arranged.roles.place, "remove 'treatment' from the data block")
    if arranged.roles.available("versus"):
        cause = "this table has two arms in a row, and a column for each component can describe only one"
        raise arranged.refusal(cause, 'give one arm a row, or write labels such as A + B with components "+"')
    table, columns, problems = arranged.table, Columns(arranged.table), Problems()
    names = [Name(name=column, origin=components.origin.of(column)) for column in components.columns]
    for name in names:
        with problems.gather():
            columns.find(name)
    problems.check()
    parts: list[list[Treatment]] = [[] for _ in table.rows]
    faults = dict(arranged.faults)
    for name in names:
        read = _doses if name.name in components.doses else _marks
        for row, found in enumerate(read(columns, name)):
            if isinstance(found, Treatment):
                parts[row].append(found)
            elif found:
                faults.setdefault(table.rows[row], found)
    labels = [joined(own, components.separator) or CONTROL for own in parts]
    # In a wide table, the label differs between arms if some of its columns do.
    is_by_arm = any(table.header[columns.find(name)] in arranged.by_arm for name in names)
    by_arm = arranged.by_arm | {LABEL} if is_by_arm else arranged.by_arm
    labelled = replace(arranged, faults=faults, by_arm=by_arm).with_columns({LABEL: labels})
    labelled = labelled.with_roles({"treatment": LABEL})
    return labelled.with_sources({f"`{LABEL}`": ", ".join(components.columns)})


def _marks(columns: Columns, name: Name) -> list[Treatment | Fault | None]:
    """Where a column has only ticks and blanks, a blank is no. Beside a 0, it is a value that is not
    known."""
    cells = columns.labels(name)
    says_no = any(cell.casefold() in NO for cell in cells)
    found: list[Treatment | Fault | None] = []
    for cell in cells:
        if cell.casefold() in YES:
            found.append(Treatment(name.name))
        elif cell.casefold() in NO or not (cell or says_no):
            found.append(None)
        elif cell in BLANKS:
            found.append((f"{name.name} is blank", "enter 1 if the arm had it, or 0 if not"))
        else:
            hint = f"enter 1 or 0; if the column holds doses, write '{name.name} as dose'"
            found.append((f"{name.name} is '{cell[:40]}', which is neither yes nor no", hint))
    return found


def _doses(columns: Columns, name: Name) -> list[Treatment | Fault | None]:
    cells, (doses, faults) = columns.labels(name), columns.numbers(name)
    says_no = (doses == 0).any()
    found: list[Treatment | Fault | None] = []
    for row, dose in enumerate(doses.tolist()):
        if dose == 0 or not (cells[row] or says_no):
            found.append(None)
        elif math.isnan(dose):
            found.append(faults[row])
        elif 1e-12 <= dose <= 1e12:
            found.append(Treatment(name.name, dose))
        else:
            found.append((f"the dose of {name.name} is {dose:g}", "give a dose above 0, or 0 for none"))
    return found
