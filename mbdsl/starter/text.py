"""A draft of a model, and the text of a spec for some drafts."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mbdsl.ir.checks import ARM_LINKS
from mbdsl.ir.data import FILE_SETTINGS, Data
from mbdsl.ir.expression_text import label_text, quoted
from mbdsl.ir.model import MAX_TITLE
from mbdsl.ir.problems import Problem, listing, printable
from mbdsl.ir.times import IN_YEARS

HEAD = "# A first network meta-analysis. 'mbdsl check' shows how the data are read; 'mbdsl run' fits it."
EFFECTS = "effects random    # or fixed, if all studies estimate the same effects"
ABOUT_REFERENCE, CHOOSE = "# Effects are reported against this treatment.", " Remove the # to choose another."
FURTHER = (
    "# Check consistency against the unrelated mean effects model:",
    "# diagnose ume",
    "",
    "# Default priors are printed with the results. To state your own:",
    "# prior tau ~ halfnormal(0.5)",
)


@dataclass(frozen=True)
class Draft:
    likelihood: str
    roles: Mapping[str, str] = field(default_factory=dict)  # each one's expression
    wide: bool = False
    link: str | None = None
    contrasts: bool = False
    dose: str | None = None
    time: str | None = None  # the column of times, for a time course; their unit, for survival
    title: str = ""  # of its outcome, if the table has several
    where: tuple[str, ...] = ()  # the conditions that pick out that outcome's rows
    rows: frozenset[int] | None = None  # the editor's numbers of those rows
    reported: tuple[str, ...] = ()  # the conditions that leave out arms without the outcome
    reference: str = ""
    states_reference: bool = False
    holds: str | None = None  # the word after `data`, for patient rows or times to an event
    study: str = ""  # one that has the reference


def spec_text(data: Data, drafts: Sequence[Draft], refused: Sequence[tuple[Draft, Problem]] = ()) -> str:
    if len(drafts) == 1 and not refused:
        [draft] = drafts
        parts = [
            [HEAD, *_data(data, draft), *_where(draft)],
            [*_outcome(draft), EFFECTS, *_dose(draft), *_time(draft)],
            [ABOUT_REFERENCE + CHOOSE * (not draft.states_reference), *_reference(draft)]
            if draft.reference
            else [],
            list(FURTHER),
        ]
    else:
        parts = _several(data, drafts, refused)
    return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"


def _several(
    data: Data, drafts: Sequence[Draft], refused: Sequence[tuple[Draft, Problem]]
) -> list[list[str]]:
    statements = [_data(data, draft) for draft in drafts]
    shared = all(statement == statements[0] for statement in statements)
    parts = [[HEAD, "# The table has several outcomes, and each has a model."], [EFFECTS], list(FURTHER)]
    if shared:
        parts[0] += statements[0]
    taken: set[str] = set()
    titles = Counter(printable(draft.title).strip() for draft in drafts)
    for draft, statement in zip(drafts, statements, strict=True):
        lines = [*_where(draft), *_outcome(draft), *_dose(draft), *_time(draft), *_reference(draft)]
        if not shared:
            lines = statement + lines
        name = _model_name(draft.title, taken)
        title = printable(draft.title).strip()
        # Two models with one title would be taken for one outcome.
        usable = titles[title] == 1 and 0 < len(title) <= MAX_TITLE
        lines.insert(0, f"outcome {quoted(title)}" if usable else f"# {title}")
        parts.append([f"model {name} {{", *(f"  {line}" for line in lines), "}"])
    for draft, problem in refused:
        reasons = (f"#   {line.strip()}" for line in str(problem).splitlines())
        parts.append([f"# No model could be written for {printable(draft.title)}:", *reasons])
    return parts


def _model_name(title: str, taken: set[str]) -> str:
    word = re.sub(r"\W+", "_", title)[:40].strip("_")
    if not re.match(r"[^\W\d]", word):
        word = f"outcome_{word}".strip("_")
    name, count = word, 1
    while name.casefold() in taken:
        count += 1
        name = f"{word}_{count}"
    taken.add(name.casefold())
    return name


def _data(data: Data, draft: Draft) -> list[str]:
    block = [f"  {name} = {quoted(value)}" for name in FILE_SETTINGS if (value := getattr(data, name))]
    block += [f"  {role} = {value}    # a guess: check it" for role, value in draft.roles.items()]
    start = " ".join(filter(None, ["data", "wide" if draft.wide else draft.holds, quoted(data.path)]))
    return [f"{start} {{", *block, "}"] if block else [start]


def _where(draft: Draft) -> list[str]:
    lines = [f"where {condition}" for condition in draft.where]
    return lines + [f"where {test}    # some rows do not report this outcome" for test in draft.reported]


def _outcome(draft: Draft) -> list[str]:
    if draft.likelihood == "survival":
        baseline = f"baseline from {quoted(draft.study)}    # a guess: whose patients the curves are for"
        return [
            "likelihood survival",
            "hazard spline    # or weibull, gompertz, lognormal, loglogistic, gengamma and others",
            "# treats level, shape    # if the hazards are not proportional",
            *([baseline] if draft.study else []),
            "diagnose proportional",
        ]
    default, *others = ARM_LINKS[draft.likelihood]
    if draft.holds:
        return [
            f"likelihood {draft.likelihood}",
            "# regress COLUMN    # for a covariate of patients that modifies the effects",
            "# adjust COLUMN    # for one that is only prognostic",
        ]
    if draft.contrasts:
        about = "a guess: log for hazard or risk ratios, logit for odds ratios, identity for differences"
    elif draft.link == "cloglog":
        about = "hazard ratios, which allow for the length of follow-up"
    elif others:
        about = f"or {listing(others, 'or')}"
    else:
        about = "the only one for this likelihood"
    return [f"likelihood {draft.likelihood}", f"link {draft.link or default}    # {about}"]


def _dose(draft: Draft) -> list[str]:
    return [f"dose {draft.dose}    # split, lumped, linear, linear_intercept or emax"] if draft.dose else []


def _time(draft: Draft) -> list[str]:
    if not draft.time:
        return []
    unit = f"{draft.time.casefold().removesuffix('s')}s"
    if draft.holds:
        return [f"time_unit {unit}"]
    return [
        "# If the means are changes from baseline, add 'change = 1' to the data block.",
        "# For one time alone, replace the next two lines with, say: nearest time 12 within 4",
        "time emax    # a guess: or linear, exponential, polynomial(2) or split",
        "correlation exchangeable    # between an arm's times; or ar1(GAP)",
        *([f"time_unit {unit}"] if unit in IN_YEARS else []),
    ]


def _reference(draft: Draft) -> list[str]:
    if not draft.reference:
        return []
    line = f"reference {label_text(draft.reference)}"
    return [
        f"{line}    # a guess: it should be the control" if draft.states_reference else f"# {printable(line)}"
    ]
