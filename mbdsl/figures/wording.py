"""What a figure must say about the fit that it shows."""

from collections.abc import Iterable, Sequence

from mbdsl.analysis import Fit
from mbdsl.analysis.contrasts import Row
from mbdsl.analysis.estimates import At
from mbdsl.analysis.scales import scale_of
from mbdsl.data.network import Treatment
from mbdsl.ir.problems import counted, error, listing

MARKS = {"*": "* Not identified by the data.", "†": "† Beyond the doses or covariates of the trials."}


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def name_of(fit: Fit) -> str:
    return fit.model.name


def distrust(*fits: Fit) -> str:
    names = dict.fromkeys(name_of(fit) for fit in fits if not fit.converged)
    return f"NOT TRUSTWORTHY: a fit of {listing(names)} did not converge." * bool(names)


def marked(fit: Fit, treatments: Sequence[Treatment], at: At) -> tuple[list[str], list[str]]:
    """The treatments' labels with their marks, and the notes that explain those."""
    weak, beyond = fit.unidentified, fit.estimates.beyond(at)
    marks = [
        "*" * (f"d[{t.label}]" in weak) + "†" * (beyond or fit.estimates.extrapolated(t)) for t in treatments
    ]
    labels = [f"{t.label} {own}".rstrip() for t, own in zip(treatments, marks, strict=True)]
    return labels, [note for mark, note in MARKS.items() if mark in "".join(marks)]


def conditions(fit: Fit, at: At, absolute: bool = False) -> str:
    """The covariate values that an estimate is for, as in "at age = 50"."""
    found = {}
    for c in (modifier.covariate for modifier in fit.lowered.modifiers):
        if c and not (absolute and c.regression.latent):
            column = c.regression.column
            if column in at:
                found[column] = f"{column} = {at[column] if c.level else format(at[column], 'g')}"
            else:
                found[c.label] = f"{c.centre:.0%} {c.label}" if c.level else f"{column} = {c.centre:.4g}"
    if absolute and fit.model.link_name == "cloglog" and (stated := fit.model.baseline):
        # A stated probability is by a time that only its author knows.
        known = stated.pooled or stated.on_link_scale or "followup" in at
        found |= {"followup": f"followup = {fit.estimates.followup(at):g}"} if known else {}
    return f"at {listing(found.values())}" * bool(found)


def population(fit: Fit, at: At) -> str:
    return f"Effects are {conditions(fit, at)}." * bool(conditions(fit, at))


def effect_axis(fit: Fit, versus: str = "") -> str:
    scale = scale_of(fit.lowered)
    return capital(scale.effect) + f" against {versus}" * bool(versus) + " (log scale)" * scale.is_ratio


def direction(fit: Fit) -> str:
    return f"{capital(fit.model.better)} is better." if fit.model.better else ""


def check_rows(fit: Fit, word: str) -> tuple[list[Row], str]:
    """The rows of a check that can be trusted, and a warning about the rest."""
    if word not in fit.checks:
        raise error(f"model '{fit.model.name}' has no check '{word}'", hint=f"add 'diagnose {word}'")
    check = fit.checks[word]
    rows = [row for row in check.rows if row.get("converged", True)]
    if not rows:
        raise error(f"the check '{word}' of model '{fit.model.name}' has nothing to show", hint=check.verdict)
    lost = len(check.rows) - len(rows)
    return rows, distrust(fit) or f"Left out as NOT TRUSTWORTHY: {counted(lost, 'refit')}." * bool(lost)


def among(shown: int, total: int, which: str) -> str:
    return f"Of {total:,}, these are the {shown} {which}." * (shown < total)


def numbered(names: Iterable[str]) -> str:
    return " ".join(f"({i}) {name}." for i, name in enumerate(names, 1))
