"""Columns that a spec never takes unasked, but that are worth proposing for a role."""

import re
from collections import Counter, defaultdict

from mbdsl.data.arrange import Arranged
from mbdsl.data.numbers import BLANKS
from mbdsl.data.roles import STUDY_NUMBER
from mbdsl.data.trials import reached
from mbdsl.ir.expression import Name
from mbdsl.ir.expression_text import expression_text

# For each role, the likeliest comes first.
GUESSES = {
    "study": ("studyc", "study.*", "author.*", "trial.*", "name", "s"),
    "treatment": ("trtc", "treatment.*", "trt.*", "t", "intervention", "drug", "agent", "arm.*"),
    "events": ("events?", "xi", "deaths?", "cases", "resp.*", "r", "d"),
    "n": ("ni", "randomi[sz]ed", "patients", "participants", "size"),
    "mean": ("mi", "mean.*", "y"),
    "sd": ("sdi", "sd.*", "std.?dev.*"),
    "ratio": ("or", "rr", "odds.?ratio", "risk.?ratio", "hazard.?ratio"),
    "diff": ("l(n|og).?(or|rr|hr)", "s?md", "effect", "yi"),
    "se": ("se(ln|log|i$|[ ._]).*", "st(andar)?d.?err.*"),
    "lower": ("l(ow|b|l|ci|cl).?", "lower.*", "ci.?(l|lb|low|lower|start)"),
    "upper": ("u(pp?|b|l|ci|cl).?", "upper.*", "high", "ci.?(u|ub|high|upper|end)"),
    "exposure": ("(person|patient).?(years|time)", "pyears"),
}
NOT_NAMES = re.compile(r"(?i).*(year|type|design|size|duration|length|arm|quality|country|mean|se|te)")


def written(column: str) -> str:
    return expression_text(Name(name=column))


def column_for(view: Arranged, role: str) -> str | None:
    """The one that the reading would take, or else the likeliest."""
    roles = view.roles
    if role in roles.stated:
        return roles.stated[role].parts[0].names()[0].name
    free = [name for name in view.table.header if name not in roles.claimed]
    guessed = (
        name for pattern in GUESSES.get(role, ()) for name in free if re.fullmatch(pattern, name, re.I)
    )
    return next(iter(roles.candidates(role) or guessed), None)


def role_lines(view: Arranged, columns: dict[str, str | None]) -> dict[str, str]:
    """Without the roles that the reading finds by itself."""
    roles = view.roles
    return {
        role: written(column)
        for role, column in columns.items()
        if column and role not in roles.stated and roles.candidates(role) != [column]
    }


def study_column(view: Arranged, treatment: str | None, versus: str | None) -> str | None:
    """A column that identifies studies, rather than one that only names them: two trials may share a name."""
    table = view.table
    if view.states("study"):
        return column_for(view, "study")
    header = [name for name in table.header if name not in view.sources and "" not in table.column(name)]
    numbers = [name for name in header if STUDY_NUMBER.fullmatch(name)]
    names = [name for name in view.roles.candidates("study") if name not in view.sources]
    names += [n for pattern in GUESSES["study"] for n in header if re.fullmatch(pattern, n, re.I)]
    names = [
        name
        for name in names
        if name not in numbers and (not NOT_NAMES.fullmatch(name) or "author" in name.lower())
    ]
    if table.arms and (table.named("na") or max(table.arms) > 2):
        # Each row is a study. A comment, or a name that two share, does not make them one.
        distinct = (name for name in (*numbers, *names, "comment") if name in header)
        return next((name for name in distinct if len(set(table.column(name))) == len(set(table.rows))), None)
    if not (table.arms or versus):
        numbers = [name for name in numbers if not _numbers_rows(table.column(name))] or numbers[: not names]
    elif names and treatment and _has_multi_arm_trial(view, names[0], treatment, versus):
        numbers = [name for name in numbers if len(set(table.column(name))) < len(set(table.rows))]
    return max([*numbers, *names[:1]], key=lambda name: len(set(table.column(name))), default=None)


def _numbers_rows(cells: list[str]) -> bool:
    counts = Counter(cells)
    return sum(count == 1 for count in counts.values()) > len(counts) / 2


def _has_multi_arm_trial(view: Arranged, study: str, treatment: str, versus: str | None) -> bool:
    """Whether some rows with one name could be the pairs of one trial. An id for each would part them."""
    table, size = view.table, None if versus else column_for(view, "n")
    sizes = table.column(size) if size else [""] * len(table.rows)
    arms: dict[tuple[str, str], int] = {}
    pairs: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for column in filter(None, (treatment, versus)):
        for name, line, *arm in zip(
            table.column(study), table.rows, table.column(column), sizes, strict=True
        ):
            pairs[name][line].append(arms.setdefault((arm[0], arm[1]), len(arms)))
    for rows in (list(lines.values()) for lines in pairs.values() if len(lines) > 1):
        pieces = reached([(a, b) for row in rows for a in row for b in row], (row[0] for row in rows))
        distinct = len(set(map(frozenset, rows)))
        if distinct > len(list(pieces)):
            return True
    return False


def is_filled(view: Arranged, column: str, lines: frozenset[int] | None = None) -> bool:
    """Whether a column has anything in it, or in some of the editor's rows of it."""
    cells = zip(view.table.rows, view.table.column(column), strict=True)
    return any(cell not in BLANKS for line, cell in cells if lines is None or line in lines)
