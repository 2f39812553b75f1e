"""`mbdsl init`: a commented spec for a table, checked by compiling it."""

import os
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from mbdsl.data.files import read_table
from mbdsl.data.numbers import BLANKS
from mbdsl.data.roles import Roles, expected_columns
from mbdsl.data.table import Table
from mbdsl.data.wide import lengthen, looks_wide
from mbdsl.ir.checks import ARM_LINKS
from mbdsl.ir.data import Data
from mbdsl.ir.expression import Name
from mbdsl.ir.printing import expression_text, label_text, quoted
from mbdsl.ir.problems import InputError, Origin, Problem, error, listing, printable
from mbdsl.pipeline import compile
from mbdsl.syntax import parse

# Column names that a spec never takes unasked, but that are worth proposing. The likeliest comes first.
GUESSES = {
    "study": ("studyn", "study.*", "id", "author.*", "trial.*"),
    "treatment": ("trtc", "treatment.*", "trt.*", "t", "intervention", "drug", "agent", "arm.*"),
    "events": ("events?", "xi", "deaths?", "cases", "resp.*", "r"),
    "n": ("ni", "randomi[sz]ed", "patients", "participants", "size"),
    "mean": ("mi", "mean.*"),
    "sd": ("sdi", "sd.*"),
    "ratio": ("or", "rr", "odds.?ratio", "risk.?ratio", "hazard.?ratio"),
    "diff": ("l(n|og).?(or|rr|hr)", "s?md"),
    "se": ("se.*",),
    "exposure": ("person.?(years|time)", "pyears"),
}
# In order of preference: what tells an outcome apart, its likelihood, and the roles that may need a guess.
KINDS = (
    ("exposure", "poisson", ("events", "exposure")),
    ("events", "binomial", ("events", "n")),
    ("mean", "normal", ("mean", "sd", "n")),
    ("ratio", "normal", ("ratio",)),
    ("diff", "normal", ("diff", "se")),
)


def starter_spec(data: Data, spec: Path) -> str:
    """The text of a spec that runs, to be saved at `spec`."""
    table = read_table(data, expected_columns(data))
    roles = Roles(data, table)
    paired = roles.available("versus") and (_has(roles, "diff") or _has(roles, "ratio"))
    wide = looks_wide(table.header) and not (
        paired or roles.available("treatment") or roles.available("agent")
    )
    table = lengthen(table, {"t", *expected_columns(data)}, roles.available("study")) if wide else table
    roles = Roles(data, table)
    source = data.replace(path=Path(os.path.relpath(data.path, spec.parent)).as_posix(), wide=wide)

    failure = None
    for likelihood, link, lines in _readings(roles, table):
        for dose in ("split", "emax", "linear") if roles.available("agent", "dose") else (None,):
            try:
                text = _text(source, lines, likelihood, link, dose)
                network = compile(parse(text, str(spec)))["main"].lowered.network
            except InputError as found:
                failure = failure or found
            else:
                reference = printable(label_text(network.treatments[0].label))
                return text.replace("\n# reference\n", f"\n# reference {reference}\n")
    place = Origin(table.file, table.header_row)
    if failure is None:
        hint = "use names such as study, treatment, events and n, or write the spec as docs/outcomes.md shows"
        raise error(
            f"no kind of outcome is recognised in {listing(filter(None, table.header), most=20)}", place, hint
        )
    # The spec was never written, so a place in it would mean nothing.
    raise InputError(
        *(Problem(p.cause, place, p.hint) if p.origin.file == str(spec) else p for p in failure.problems)
    )


def _guess(roles: Roles, role: str) -> str | None:
    """A column for a role that the usual names do not settle."""
    found = roles.candidates(role)
    if len(found) == 1:
        return None
    columns = (
        c for pattern in GUESSES.get(role, ()) for c in roles.table.header if re.fullmatch(pattern, c, re.I)
    )
    return next(iter(found or columns), None)


def _has(roles: Roles, role: str) -> bool:
    return roles.available(role) or _guess(roles, role) is not None


def _readings(roles: Roles, table: Table) -> Iterator[tuple[str, str | None, dict[str, str]]]:
    """Each likelihood that the columns suggest, with any link and the role lines that it needs."""

    def lines(*needed: str) -> dict[str, str]:
        named = roles.available("agent", "dose") or roles.available("versus")
        wanted = ("study", *["treatment"] * (not named), *needed)
        return {
            role: expression_text(Name(name=column)) for role in wanted if (column := _guess(roles, role))
        }

    for telling, likelihood, needed in KINDS:
        if _has(roles, telling):
            own = lines(*(role for role in needed if role != "sd" or not roles.available("se")))
            yield (
                likelihood,
                _scale(own.get(telling, telling), table) if likelihood == "normal" else None,
                own,
            )
    # Blank means that fail as arms may be the baseline rows of contrasts.
    for column in roles.candidates("mean"):
        if set(BLANKS) & set(table.columns[table.header.index(column)]):
            yield "normal", None, lines() | {"diff": expression_text(Name(name=column))}
    if not _has(roles, "events") and (counts := _count_columns(roles)) and not _cutoff_columns(table):
        yield "binomial", None, lines("n") | {"events": expression_text(Name(name=counts[0]))}
    if cutoffs := _cutoff_columns(table):
        rows = zip(*(table.columns[table.header.index(name)] for name in cutoffs), strict=True)
        falling = all(
            a >= b for row in rows for a, b in pairwise(int(cell) for cell in row if cell.isdecimal())
        )
        listed = ", ".join(expression_text(Name(name=name)) for name in cutoffs)
        yield "ordinal", None, lines("n") | {"at_least" if falling else "counts": f"[{listed}]"}


def _scale(estimate: str, table: Table) -> str | None:
    """The link that the name of a column of contrasts suggests. netmeta's default is log odds."""
    if re.search(r"(or|odds.?ratio)`?$", estimate, re.I) or (estimate == "diff" and "event1" in table.header):
        return "logit"
    return "log" if re.search(r"(ratio|rr|hr)`?$", estimate, re.I) else None


def _count_columns(roles: Roles) -> list[str]:
    """Columns of whole numbers, never above n, that do not look like the numbers of studies or arms."""
    table, size = roles.table, _guess(roles, "n") or next(iter(roles.candidates("n")), None)
    sizes = table.columns[table.header.index(size)] if size else []
    return [
        name
        for name, column in zip(table.header, table.columns, strict=True)
        if size not in (None, name)
        and not re.search("^$|id$|study|trial|trt|treat|arm|dose|year|age|week", name, re.I)
        and all(
            a.isdecimal() and b.isdecimal() and float(a) <= float(b)
            for a, b in zip(column, sizes, strict=True)
        )
    ]


def _cutoff_columns(table: Table) -> list[str]:
    """Columns such as PASI50, PASI75 and PASI90."""
    groups: dict[str, list[tuple[int, str]]] = {}
    for name in table.header:
        if found := re.fullmatch(r"(\D+)([0-9]{2,3})", name):
            groups.setdefault(found[1], []).append((int(found[2]), name))
    return next(([name for _, name in sorted(group)] for group in groups.values() if len(group) > 1), [])


def _text(data: Data, roles: dict[str, str], likelihood: str, link: str | None, dose: str | None) -> str:
    block = [
        f"  {name} = {quoted(value)}" for name in ("sheet", "encoding") if (value := getattr(data, name))
    ]
    block += [f"  {role} = {value}    # a guess: check it" for role, value in roles.items()]
    links = ARM_LINKS[likelihood]
    about_link = f"or {listing(links[1:], 'or')}" if links[1:] else "the only one for this likelihood"
    if link:
        about_link = "a guess: log for hazard or risk ratios, logit for odds ratios"
    elif likelihood == "normal":
        about_link += "; for published contrasts, the scale that they are on"
    lines = [
        "# A first network meta-analysis. 'mbdsl check' shows how the data are read; 'mbdsl run' fits it.",
        f"data {'wide ' * data.wide}{quoted(data.path)}" + " {" * bool(block),
        *block,
        *"}" * bool(block),
        "",
        f"likelihood {likelihood}",
        f"link {link or links[0]}    # {about_link}",
        "effects random    # or fixed, if all studies estimate the same effects",
        *([f"dose {dose}    # split, lumped, linear, linear_intercept or emax"] if dose else []),
        "",
        "# Effects are reported against this treatment. Remove the # to choose another.",
        "# reference",
        "",
        "# Check consistency against the unrelated mean effects model:",
        "# diagnose ume",
        "",
        "# Default priors are printed with the results. To state your own:",
        "# prior tau ~ halfnormal(0.5)",
    ]
    return "\n".join(lines) + "\n"
