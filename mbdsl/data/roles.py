"""Which column plays which role."""

import re
from collections.abc import Iterable, Sequence

from mbdsl.data.columns import Columns
from mbdsl.data.table import Table
from mbdsl.data.wide import looks_wide
from mbdsl.ir.data import FIRST_OF_PAIR, LIST_ROLES, ROLES, Data
from mbdsl.ir.expression import Expression, Name, Text
from mbdsl.ir.expression_text import expression_text
from mbdsl.ir.printing import role_text
from mbdsl.ir.problems import Origin, Problems, error, listing, suggest

# Columns that number the studies, where another may only name them.
STUDY_NUMBER = re.compile(r"(?i)(study|trial)?[ ._]?id|(study|trial)[ ._]?(no\.?|number|n)")


def expected_columns(data: Data) -> set[str]:
    """The names that would mark a row as this table's header, in folded case."""
    stated = (name.name for role in data.roles for part in role.parts for name in part.names())
    usual = (name for role, aliases in ROLES.items() for name in (role, *aliases))
    return {name.casefold() for name in (*stated, *usual, *FIRST_OF_PAIR.values())}


class Roles:
    """Finds roles as they are asked for, so that only those that the model uses are looked for."""

    def __init__(self, data: Data, table: Table) -> None:
        self.table = table
        self.stated = {role.name: role for role in data.roles}
        self.paired = False  # whether a row is a comparison of two arms
        self.barred: set[str] = set()
        self.missing: set[str] = set()
        self.cutoffs: tuple[str, ...] = ()
        named = [part.name for role in data.roles for part in role.parts if isinstance(part, Name)]
        if any(role.name == "class" and role.parts[0] == Name(name="agent") for role in data.roles):
            named.remove("agent")  # { class = agent } groups each agent's doses, and still needs the agent.
        loosely = {name.casefold() for name in named if name not in table.header}
        self.claimed = {column for column in table.header if column in named or column.casefold() in loosely}
        self.place = data.origin if data.origin.line else Origin(table.file, table.header_row)
        self.assigned: dict[str, Expression] = {}
        self.problems = Problems()
        for role, value in ((each.name, part) for each in data.roles for part in each.parts):
            if isinstance(value, Text) and value.value in table.header:
                hint = f"for the column, write `{value.value}` in backticks"
                self.problems.add(f"quotes make this {role} a constant, not a column", value.origin, hint)

    def candidates(self, role: str) -> list[str]:
        def matches(column: str, alias: str) -> bool:
            exact = len(alias) == 1 and alias != role
            return column == alias if exact else column.casefold() == alias.casefold()

        if role in LIST_ROLES or role in self.barred:
            return []
        aliases = [role, *ROLES[role]]
        if self.paired and role == "n":
            aliases = [FIRST_OF_PAIR[role]]  # Beside a comparison, n is as likely to count both arms.
        elif self.paired and role in FIRST_OF_PAIR:
            aliases.append(FIRST_OF_PAIR[role])
        free = (column for column in self.table.header if column not in self.claimed)
        return [column for column in free if any(matches(column, alias) for alias in aliases)]

    def available(self, *roles: str) -> bool:
        return all(role in self.stated or self.candidates(role) for role in roles)

    def require(self, roles: Iterable[str], why: str = "") -> None:
        for role in roles:
            columns = self.candidates(role)
            if role in self.stated and role in LIST_ROLES:
                parts = self.stated[role].parts
                self.assigned |= {f"{role}:{i}": part for i, part in enumerate(parts)}
                self.cutoffs = tuple(p.name if isinstance(p, Name) else expression_text(p) for p in parts)
            elif role in self.stated:
                self.assigned[role] = self.stated[role].parts[0]
            elif len(columns) == 1:
                self.assigned[role] = Name(name=columns[0], origin=self.place)
            elif role in LIST_ROLES:
                hint = "list them in the data block, ascending: { counts = [a, b] } or { at_least = [a, b] }"
                self.problems.add("the columns of an ordinal outcome have to be named", self.place, hint)
            elif columns:
                names = listing(f"'{column}'" for column in columns)
                line = f"{role} = {expression_text(Name(name=columns[0]))}"
                hint = f"choose one in the data block, as in {{ {line} }}"
                hint = hint if len(set(columns)) > 1 else "rename all but one"
                self.problems.add(f"the columns {names} could each be the {role}", self.place, hint)
            else:
                free = [c for c in self.table.header if c and c not in self.claimed]
                hint = f"name it in the data block, as in {{ {role} = COLUMN }}; {suggest(role, free)}"
                if role == "treatment" and looks_wide(self.table.header):
                    hint += "; for one study a row, write 'data wide'"
                if role in ("n", "se") and self._repeats_arms():
                    hint += "; for one patient a row, write 'data patients'"
                cause = f"no column of {self.table.file} is known as '{role}'{why}"
                self.problems.add(cause, self.place, hint.removesuffix("; "))

            if role not in self.assigned:
                self.missing.add(role)

    def _repeats_arms(self) -> bool:
        """Whether each treatment of a study has several rows, as in a table of patients."""
        columns = [
            self.table.column(name) for role in ("study", "treatment") for name in self.candidates(role)[:1]
        ]
        return len(columns) == 2 and len(self.table.rows) >= 5 * len(set(zip(*columns, strict=True)))

    def require_one_of(self, forms: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
        """The forms that the table can give. If a stated role tells forms apart, only those that use one."""
        forms = [form for form in forms if not self.barred.intersection(form)]
        telling = self.stated.keys() & {
            role for form in forms for role in form if not all(role in f for f in forms)
        } - {"n"}
        chosen = [form for form in forms if self.available(*form) and (not telling or telling & set(form))]
        if not chosen:
            nearest = max(
                forms,
                key=lambda f: (len(self.stated.keys() & f), -sum(not self.available(r) for r in f), -len(f)),
            )
            others = [
                f"({', '.join(form)})"
                for form in forms
                if not set(nearest) <= set(form) and not any(set(f) < set(form) for f in forms)
            ]
            self.require(nearest, f"; {listing(others, 'or')} would also do" if others else "")
        self.require(dict.fromkeys(role for form in chosen for role in form))
        return chosen

    def welcome(self, *roles: str) -> None:
        """Take roles that are of use, but not needed, where there is no doubt about them."""
        self.require(
            r for r in roles if r not in self.missing and (r in self.stated or len(self.candidates(r)) == 1)
        )

    def described(self) -> dict[str, str]:
        texts = {role.partition(":")[0]: expression_text(value) for role, value in self.assigned.items()}
        return {
            role: role_text(self.stated[role]) if role in LIST_ROLES else text for role, text in texts.items()
        }

    def require_treatments(self, dose: str) -> None:
        """Either a treatment, or an agent with a dose."""
        if dose != "split":
            self.require(["agent", "dose"], f", which 'dose {dose}' needs")
        elif "agent" in self.stated or "dose" in self.stated:
            self.require(["agent", "dose"], "; agent and dose go together")
        elif "treatment" not in self.stated and self.available("agent", "dose"):
            self.require(["agent", "dose"])
        else:
            self.require(["treatment"])

    def check_hidden_treatments(self, columns: Columns) -> None:
        """Taking agent and dose by their names must not merge what a treatment column tells apart."""
        if "agent" not in self.assigned or "agent" in self.stated or not self.candidates("treatment"):
            return
        column = self.candidates("treatment")[0]
        agents, treatments = (columns.plain.labels(n) for n in (self.assigned["agent"], Name(name=column)))
        seen: dict[tuple[str, float], str] = {}
        for row, dose in enumerate(columns.plain.numbers(self.assigned["dose"]).values):
            other = seen.setdefault((agents[row], dose), treatments[row])
            if dose > 0 and other.casefold() != treatments[row].casefold():
                cause = f"'{other}' and '{treatments[row]}' would both be {agents[row]}@{dose:g}"
                merge = f"agent = {expression_text(self.assigned['agent'])}"
                hint = f"in the data block, write {{ {merge} }} to merge them, or {{ treatment = {column} }}"
                raise error(cause, self.table.at(row), hint)
