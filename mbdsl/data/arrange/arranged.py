"""A table on its way to the usual layout, with what has to be said about that."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from mbdsl.data.layout import Layout
from mbdsl.data.outcomes import Fault
from mbdsl.data.roles import Roles
from mbdsl.data.table import Table
from mbdsl.ir.data import Data, Role
from mbdsl.ir.expression import Name
from mbdsl.ir.problems import InputError, Origin, error


@dataclass(frozen=True)
class Arranged:
    data: Data  # with the roles that the layout implies
    table: Table
    notes: tuple[str, ...] = ()
    # By the editor's number of the row. They count only if `where` keeps it.
    faults: Mapping[int, Fault] = field(default_factory=dict)
    # For each column that was made here, the file's own that the output shows instead, if there are any.
    sources: Mapping[str, str] = field(default_factory=dict)
    by_arm: frozenset[str] = frozenset()  # the columns that were numbered by arm, once the table is long

    @property
    def roles(self) -> Roles:
        return Roles(self.data, self.table)

    def states(self, *roles: str) -> bool:
        """Whether the data block gives any of these roles."""
        return any(role.name in roles for role in self.data.roles)

    def with_columns(self, columns: Mapping[str, list[str]]) -> "Arranged":
        """Each takes the place of the first of its name, or is added."""
        header, cells = list(self.table.header), list(self.table.columns)
        places = {name: i for i, name in reversed(list(enumerate(header)))}
        for name, column in columns.items():
            if name in places:
                cells[places[name]] = column
            else:
                header.append(name)
                cells.append(column)
        return replace(self, table=replace(self.table, header=header, columns=cells))

    def renamed(self, names: Mapping[str, str]) -> "Arranged":
        header = [names.get(name, name) for name in self.table.header]
        return replace(self, table=replace(self.table, header=header))

    def with_rows(self, places: Iterable[int]) -> "Arranged":
        table, places = self.table, list(places)
        if not places:
            raise self.refusal("this table has no studies below its header", "add a row for each")
        columns = [[column[i] for i in places] for column in table.columns]
        arms = [table.arms[i] for i in places] if table.arms else None
        rows = [table.rows[i] for i in places]
        return replace(self, table=replace(table, rows=rows, columns=columns, arms=arms))

    def with_roles(self, columns: Mapping[str, str]) -> "Arranged":
        """The data block's own roles win."""
        origin = self.roles.place
        added = [
            Role(name=role, value=Name(name=column, origin=origin), origin=origin)
            for role, column in columns.items()
            if not self.states(role)
        ]
        return replace(self, data=self.data.replace(roles=(*self.data.roles, *added)))

    def with_sources(self, sources: Mapping[str, str]) -> "Arranged":
        return replace(self, sources={**self.sources, **sources})

    def noting(self, note: str) -> "Arranged":
        return replace(self, notes=(*self.notes, note))

    def refusal(self, cause: str, hint: str) -> InputError:
        return error(cause, Origin(self.table.file, self.table.header_row), hint)


def columns_of(layout: Layout, *roles: str) -> list[str]:
    """The columns that some roles are worked out from, as the header spells them."""
    values = (value for role, value in layout.roles.assigned.items() if role.partition(":")[0] in roles)
    places = (layout.columns.plain.find(name) for value in values for name in value.names())
    return list(dict.fromkeys(layout.columns.table.header[place] for place in places))


def column_of(layout: Layout, role: str) -> str | None:
    """The column of a role, unless it has none, or is worked out from one."""
    return columns_of(layout, role)[0] if isinstance(layout.roles.assigned.get(role), Name) else None
