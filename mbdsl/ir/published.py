"""The published priors for heterogeneity, which were estimated from the meta-analyses of Cochrane reviews.

Turner et al. (2015, Stat Med 34:984) is for log odds ratios: log(tau^2) is normal. Rhodes et al. (2015,
J Clin Epidemiol 68:52) is for standardised mean differences: log(tau^2) is t, with 5 degrees of freedom.
Each pair below is a location and a scale, as the R package bayesmeta gives the papers' tables.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mbdsl.ir.problems import Origin, error, listing, nearest

TURNER_OUTCOMES = (
    "all-cause mortality",
    "obstetric outcomes",
    "cause-specific mortality / major morbidity event / composite (mortality or morbidity)",
    "resource use / hospital stay / process",
    "surgical / device related success / failure",
    "withdrawals / drop-outs",
    "internal / structure-related outcomes",
    "general physical health indicators",
    "adverse events",
    "infection / onset of new disease",
    "signs / symptoms reflecting continuation / end of condition",
    "pain",
    "quality of life / functioning (dichotomized)",
    "mental health indicators",
    "biological markers (dichotomized)",
    "subjective outcomes (various)",
)
TURNER_COMPARISONS = (
    "pharmacological vs. placebo / control",
    "pharmacological vs. pharmacological",
    "non-pharmacological vs. placebo / control",
    "non-pharmacological vs. pharmacological",
    "non-pharmacological vs. non-pharmacological",
)
# A row for each outcome, and a column for each comparison.
TURNER = (
    ((-3.95, 1.34), (-4.18, 1.41), (-4.17, 1.55), (-2.92, 1.02), (-3.50, 1.26)),
    ((-3.52, 1.74), (-3.75, 1.79), (-3.74, 1.91), (-2.49, 1.50), (-3.08, 1.68)),
    ((-3.71, 1.74), (-3.95, 1.79), (-3.93, 1.91), (-2.68, 1.51), (-3.27, 1.68)),
    ((-2.34, 1.74), (-2.58, 1.79), (-2.56, 1.91), (-1.31, 1.50), (-1.90, 1.68)),
    ((-2.14, 1.74), (-2.37, 1.79), (-2.36, 1.91), (-1.11, 1.50), (-1.69, 1.68)),
    ((-2.99, 1.74), (-3.23, 1.79), (-3.21, 1.91), (-1.96, 1.51), (-2.55, 1.68)),
    ((-2.71, 1.74), (-2.94, 1.79), (-2.93, 1.92), (-1.67, 1.51), (-2.26, 1.68)),
    ((-2.29, 1.53), (-2.53, 1.58), (-2.51, 1.72), (-1.26, 1.25), (-1.85, 1.46)),
    ((-1.87, 1.52), (-2.10, 1.58), (-2.10, 1.71), (-0.84, 1.24), (-1.43, 1.45)),
    ((-2.49, 1.52), (-2.73, 1.58), (-2.71, 1.71), (-1.46, 1.24), (-2.05, 1.45)),
    ((-2.06, 1.51), (-2.29, 1.58), (-2.28, 1.71), (-1.03, 1.24), (-1.61, 1.45)),
    ((-1.83, 1.52), (-2.06, 1.58), (-2.05, 1.71), (-0.80, 1.25), (-1.38, 1.45)),
    ((-2.54, 1.54), (-2.78, 1.60), (-2.77, 1.73), (-1.51, 1.27), (-2.10, 1.47)),
    ((-2.12, 1.53), (-2.35, 1.60), (-2.34, 1.72), (-1.09, 1.27), (-1.67, 1.47)),
    ((-1.77, 1.52), (-2.00, 1.58), (-1.99, 1.71), (-0.74, 1.24), (-1.33, 1.45)),
    ((-2.70, 1.52), (-2.93, 1.58), (-2.92, 1.71), (-1.67, 1.25), (-2.26, 1.45)),
)
RHODES_OUTCOMES = (
    "obstetric outcome",
    "resource use and hospital stay / process",
    "internal and external structure-related outcome",
    "general physical health and adverse event and pain and quality of life / functioning",
    (
        "signs / symptoms reflecting continuation / end of condition and infection / onset of new acute "
        "/ chronic disease"
    ),
    "mental health outcome",
    "biological marker",
    "various subjectively measured outcomes",
)
RHODES_COMPARISONS = (
    "pharmacological vs. placebo / control",
    "pharmacological vs. pharmacological",
    "non-pharmacological (any)",
)
# The same for each medical area.
RHODES = {
    "other": (
        ((-4.13, 2.34), (-4.40, 2.31), (-3.99, 2.11)),
        ((-2.55, 2.73), (-2.83, 2.70), (-2.41, 2.57)),
        ((-2.43, 2.50), (-2.70, 2.46), (-2.29, 2.32)),
        ((-3.16, 2.50), (-3.44, 2.44), (-3.02, 2.27)),
        ((-3.00, 2.50), (-3.27, 2.47), (-2.86, 2.33)),
        ((-2.99, 2.16), (-3.27, 2.14), (-3.85, 1.93)),
        ((-3.41, 2.83), (-3.68, 2.78), (-3.27, 2.66)),
        ((-2.76, 2.58), (-3.03, 2.59), (-2.62, 2.41)),
    ),
    "respiratory": (
        ((-6.03, 2.36), (-6.31, 2.31), (-5.89, 2.21)),
        ((-4.46, 2.74), (-4.73, 2.70), (-4.32, 2.57)),
        ((-4.33, 2.51), (-4.61, 2.46), (-4.19, 2.33)),
        ((-5.07, 2.51), (-5.34, 2.45), (-4.93, 2.28)),
        ((-4.90, 2.50), (-5.18, 2.47), (-4.76, 2.33)),
        ((-4.90, 2.17), (-5.17, 2.14), (-4.76, 1.94)),
        ((-5.31, 2.83), (-5.59, 2.78), (-5.17, 2.66)),
        ((-4.66, 2.59), (-4.94, 2.59), (-4.52, 2.41)),
    ),
    "cancer": (
        ((-1.57, 2.45), (-1.85, 2.41), (-1.43, 2.24)),
        ((0.01, 2.83), (-0.27, 2.79), (0.15, 2.68)),
        ((-0.13, 2.61), (-0.14, 2.56), (0.27, 2.45)),
        ((-0.60, 2.61), (-0.88, 2.55), (-0.46, 2.40)),
        ((-0.44, 2.60), (-0.71, 2.57), (-0.30, 2.46)),
        ((-0.43, 2.28), (-0.71, 2.25), (-0.29, 2.08)),
        ((-0.85, 2.93), (-1.13, 2.87), (-0.71, 2.78)),
        ((-0.20, 2.68), (-0.48, 2.68), (-0.06, 2.53)),
    ),
}


class Paper(NamedTuple):
    citation: str
    link: str  # the only one that its priors suit
    effects: str  # that it was made for
    family: str  # of the prior on tau^2
    fixed: tuple[float, ...]  # the family's arguments before the location and the scale
    general: tuple[float, float]
    outcomes: tuple[str, ...]
    comparisons: tuple[str, ...]
    tables: Mapping[str, Sequence[Sequence[tuple[float, float]]]]  # by medical area, the default first


PUBLISHED = {
    "turner": Paper(
        "Turner et al. (2015)",
        "logit",
        "log odds ratios",
        "lognormal",
        (),
        (-2.56, 1.74),
        TURNER_OUTCOMES,
        TURNER_COMPARISONS,
        {"": TURNER},
    ),
    "rhodes": Paper(
        "Rhodes et al. (2015)",
        "smd",
        "standardised mean differences",
        "log_student_t",
        (5,),
        (-3.44, 2.59),
        RHODES_OUTCOMES,
        RHODES_COMPARISONS,
        RHODES,
    ),
}


def look_up(name: str, setting: Sequence[str], origin: Origin) -> tuple[tuple[str, ...], tuple[float, ...]]:
    """The setting in the paper's own words, and the arguments of its prior. `origin` has a part for the
    place of each word of the setting."""
    paper = PUBLISHED[name]
    choices = {"outcome": paper.outcomes, "comparison": paper.comparisons}
    hint = f'write {name}("OUTCOME", "COMPARISON"), or {name}() for the general prior'
    if len(paper.tables) > 1:
        choices["medical area"] = tuple(paper.tables)
        hint += '; a third argument may give the "AREA"'
    if not setting:
        return (), (*paper.fixed, *paper.general)
    if not (2 <= len(setting) <= len(choices) and all(isinstance(text, str) for text in setting)):
        raise error(f"these arguments do not fit {name}", origin, hint)
    outcome, comparison, *area = (
        _match(text, choices[what], what, paper, origin.of(place))
        for place, (text, what) in enumerate(zip(setting, choices, strict=False))
    )
    table = paper.tables[area[0] if area else next(iter(paper.tables))]
    cell = table[paper.outcomes.index(outcome)][paper.comparisons.index(comparison)]
    return (outcome, comparison, *area), (*paper.fixed, *cell)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def _match(text: str, choices: Sequence[str], what: str, paper: Paper, origin: Origin) -> str:
    """Case and punctuation do not matter, and the first words will do if only one choice starts with them."""
    words = _words(text)
    matches = [choice for choice in choices if _words(choice)[: len(words)] == words]
    if len(matches) == 1:
        return matches[0]
    close = None if matches else nearest(text, choices)
    every = listing((f'"{choice}"' for choice in matches or choices), "or", most=len(choices))
    cause = f"{paper.citation} have {'more than one' if matches else 'no'} {what} '{text}'"
    raise error(cause, origin, f'did you mean "{close}"?' if close else f"choose from {every}")
