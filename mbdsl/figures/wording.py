"""What a figure must say about the fit that it shows. A note that does not apply is empty."""

from collections.abc import Iterable, Sequence

from mbdsl.analysis import Fitted
from mbdsl.analysis.rows import Row
from mbdsl.data.trials import Treatment
from mbdsl.ir.problems import counted, error, listing
from mbdsl.plan.questions import At
from mbdsl.results.wording import conditions

MARKS = {"*": "* Not identified by the data.", "†": "† Beyond the doses or covariates of the trials."}
UNTRIALLED = "† Untrialled: no trial had this combination, or these doses or covariates."


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def subject(fit: Fitted) -> str:
    """What a title says that a figure is of."""
    title = fit.plan.questions.outcome_title
    return f"{title} (model {fit.name})" if title else fit.name


def distrust(*fits: Fitted) -> str:
    names = dict.fromkeys(fit.name for fit in fits if not fit.converged)
    return f"NOT TRUSTWORTHY: a fit of {listing(names)} did not converge." if names else ""


def with_marks(label: str, unidentified: bool = False, extrapolated: bool = False) -> str:
    marks = ""
    if unidentified:
        marks += "*"
    if extrapolated:
        marks += "†"
    return f"{label} {marks}".rstrip()


def marked(fit: Fitted, treatments: Sequence[Treatment], at: At | None) -> tuple[list[str], list[str]]:
    """The treatments' labels with their marks, and the notes that explain those."""
    outside = fit.estimates.beyond(at)
    unidentified = [f"d[{treatment.label}]" in fit.unidentified for treatment in treatments]
    extrapolated = [outside or fit.estimates.extrapolated(treatment, at) for treatment in treatments]
    labels = list(map(with_marks, (treatment.label for treatment in treatments), unidentified, extrapolated))
    notes = MARKS | {"†": UNTRIALLED} if fit.plan.level.effects.components else MARKS
    if fit.plan.course:
        notes = MARKS | {"†": "† Beyond the follow-up, treatments, doses or covariates of the trials."}
    return labels, [notes[mark] for mark, flags in (("*", unidentified), ("†", extrapolated)) if any(flags)]


def population(fit: Fitted, at: At | None = None) -> str:
    """The covariate values that effects are for. Those that `at` leaves out are as in `predict with`."""
    values = conditions(fit.plan, fit.estimates.effects_at(at) if fit.plan.has_effects else {})
    return f"Effects are {values}." if values else ""


def effect_axis(fit: Fitted, versus: str = "", treatment: str = "") -> str:
    label = capital(fit.plan.scale.effect)
    if treatment:
        label += f" of {treatment}"
    if versus:
        label += f" against {versus}"
    return f"{label} (log scale)" if fit.plan.scale.is_ratio else label


def direction(fit: Fitted) -> str:
    better = fit.plan.questions.better
    return f"{capital(better)} is better." if better else ""


def check_rows(fit: Fitted, word: str) -> tuple[list[Row], str]:
    """The rows of a check that can be trusted, and a warning about the rest."""
    if word not in fit.checks:
        raise error(f"model '{fit.name}' has no check '{word}'", hint=f"add 'diagnose {word}'")
    check = fit.checks[word]
    rows = [row for row in check.rows if row.get("converged", True)]
    if not rows:
        raise error(f"the check '{word}' of model '{fit.name}' has nothing to show", hint=check.verdict)
    failed = len(check.rows) - len(rows)
    if fit.converged and failed:
        return rows, f"Left out as NOT TRUSTWORTHY: {counted(failed, 'refit')}."
    return rows, distrust(fit)


def among(shown: int, total: int, which: str) -> str:
    return f"Of {total:,}, these are the {shown} {which}." if shown < total else ""


def not_shown(names: Sequence[str]) -> str:
    return f"Not shown: {listing(names)}." if names else ""


def numbered(names: Iterable[str]) -> str:
    return " ".join(f"({i}) {name}." for i, name in enumerate(names, 1))
