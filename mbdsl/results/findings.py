"""The few sentences that a report opens with."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mbdsl.analysis import Fitted
from mbdsl.analysis.pairs import leading_pairs, pair_effects
from mbdsl.analysis.summaries import SUMMARY, estimate, estimate_column
from mbdsl.analysis.times import RESTRICTED_MEAN
from mbdsl.decision import Appraised
from mbdsl.diagnostics.ume import MEANINGFUL
from mbdsl.ir.problems import counted, listing
from mbdsl.results.beside import sensitivity
from mbdsl.results.comparison import Compared
from mbdsl.results.decision_findings import decision_findings
from mbdsl.results.outcomes import Analysis
from mbdsl.results.wording import check_title, time_words, what_is_better, with_conditions

MOST_NAMED = 8  # effects in one sentence. Of more, it gives the range


class Statement(NamedTuple):
    lead: str  # what it is about, as in "Model emax."
    text: str


def findings(
    models: Mapping[str, Fitted],
    outcomes: Sequence[Analysis],
    decisions: Mapping[str, Appraised],
    compared: Sequence[Compared],
) -> Iterator[Statement]:
    for name, appraised in decisions.items():
        if appraised.converged and appraised.decision.economic:
            yield Statement(f"Decision {name}.", " ".join(decision_findings(appraised)))
    for outcome in outcomes:
        base = models[outcome.base_case]
        if base.converged and base.plan.has_effects:
            sentences = [_evidence(base, outcome), *_effects(base), *_largest_move(models, outcome)]
            yield Statement(f"{outcome.name.rstrip('.')}.", " ".join(sentences))
    for outcome in outcomes:
        yield from _fit_and_checks(models, outcome, compared)


def _fit_and_checks(
    models: Mapping[str, Fitted], outcome: Analysis, compared: Sequence[Compared]
) -> Iterator[Statement]:
    datasets: dict[int, dict[str, Fitted]] = {}
    for row in compared:
        if row.delta_dic is not None and row.name in outcome.models:
            datasets.setdefault(row.dataset, {})[row.name] = models[row.name]
    title = outcome.title.rstrip(".")
    for rivals in datasets.values():
        if len(rivals) > 1:
            yield Statement(
                f"Model fit: {title}." if title else "Model fit.", _best_fit(rivals, outcome.base_case)
            )
    said = set()  # A check of the data alone has the same verdict in each model.
    for name in outcome.models:
        subject = title if title and name == outcome.base_case else f"model {name}"
        for word, check in models[name].checks.items():
            if check.rows and not (word == "proportional" and check.verdict in said):
                said.add(check.verdict)
                yield Statement(f"{check_title(models[name].plan, word)}: {subject}.", check.verdict)


def _evidence(fit: Fitted, outcome: Analysis) -> str:
    trials, patients = fit.plan.trials, fit.plan.description.patients
    evidence = counted(len(trials.studies), "study", "studies")
    if patients:
        evidence += f" with {counted(patients, 'patient')}"
    if omitted := len(fit.plan.omitted):
        evidence += (
            f". It leaves out {omitted:,} of those studies, for having no events or nothing but events"
        )
    subject = "This model"
    if outcome.title or outcome.sensitivity:
        subject = f"The base case, model {fit.name}," if outcome.title else "This is the base case. It"
    return f"{subject} compares {len(trials.treatments):,} treatments in {evidence}."


def _largest_move(models: Mapping[str, Fitted], outcome: Analysis) -> Iterator[str]:
    """In SDs of the base case's posterior, among the trusted analyses on its scale."""
    beside = sensitivity(models, outcome)
    if not beside.columns:
        return
    (_, base, before), *others = beside.columns
    moves = [
        (abs(new["median"] - old["median"]) / old["sd"], name, old, new)
        for name, fit, after in others
        if fit.converged and fit.plan.scale.effect == base.plan.scale.effect
        for old, new in zip(before, after, strict=True)
        if old and new and old["sd"] and not (old["unidentified"] or new["unidentified"])
    ]
    if moves:
        _, name, old, new = max(moves, key=lambda move: move[0])
        start, end = estimate_column([old, new], base.plan.scale.is_ratio)
        yield (
            "Relative to its uncertainty, the estimate that moves most in a sensitivity analysis is that of "
            f"{old['treatment']} against {old['versus']}, from {start} to {end} in model {name}."
        )


def _best_fit(rivals: Mapping[str, Fitted], base_case: str) -> str:
    """A gap in DIC is called large or small only if it lies two Monte Carlo errors from the limit."""
    best, *others = sorted(rivals, key=lambda name: rivals[name].comparable_dic)
    lowest = rivals[best].goodness
    alike, undecided = [], []
    for name in others:
        goodness = rivals[name].goodness
        gap, noise = (
            rivals[name].comparable_dic - rivals[best].comparable_dic,
            math.hypot(goodness.dic_mcse, lowest.dic_mcse),
        )
        if abs(gap - MEANINGFUL) < 2 * noise:
            undecided.append(name)
        elif gap < MEANINGFUL:
            alike.append(name)
    text = f"Model {best} has the lowest DIC of {len(rivals)} models"
    if alike:
        text += f", but DIC cannot tell it from {listing(alike)}"
    elif not undecided:
        text += f", by {MEANINGFUL:g} or more"
    if undecided:
        text += (
            f". Given Monte Carlo error, its lead over {listing(undecided)} is too close to {MEANINGFUL:g} "
            "to call; a longer run, with a higher ESS, would settle it"
        )
    if base_case in others:
        text += f". The base case is still {base_case}: DIC does not choose it"
    return f"{text}."


def _effects(fit: Fitted) -> Iterator[str]:
    plan, focus = fit.plan, fit.plan.questions.focus
    pairs = leading_pairs(plan, (treatment for treatment in plan.shown if treatment in plan.trials.place))
    rows = [row for row in pair_effects(fit, pairs) if row and not row["unidentified"]]
    if len(rows) > MOST_NAMED:
        rows.sort(key=lambda row: (row["median"], row["treatment"]))
    named = [
        f"{text} against {row['versus']}" if focus else f"{text} for {row['treatment']}"
        for row, text in zip(rows, estimate_column(rows, plan.scale.is_ratio), strict=True)
    ]
    subject = f"For {focus.label}" if focus else f"Against {plan.trials.treatments[0].label}"
    lead = f"{with_conditions(subject, plan)}, the {plan.scale.effect} (95% credible interval)"
    if len(named) > MOST_NAMED:
        yield f"{lead} ranges from {named[0]} to {named[-1]}."
    elif named:
        yield f"{lead} is {listing(named)}."
    if named and plan.questions.better:
        yield f"{what_is_better(plan).capitalize()}."
    if plan.level.prefix and (beyond := [row["treatment"] for row in rows if row["extrapolated"]]):
        yield (
            f"For {listing(beyond)}, that is an extrapolation beyond the follow-up or covariates "
            "of the trials."
        )
    elif any(row["extrapolated"] for row in rows):
        yield "That is an extrapolation beyond the covariates of the trials."
    if unidentified := sum(
        f"d[{treatment.label}]" in fit.unidentified for treatment in plan.trials.treatments
    ):
        effects = "effect" if unidentified == 1 else "effects"
        treatments = counted(unidentified, "treatment")
        yield f"The data do not identify the {effects} of {treatments}: see the warnings."
    elif fit.ranks:
        yield _highest_rank(fit)
        top = max(row["sucra"] for row in fit.ranks)
        for row in fit.ranks:
            if focus and row["treatment"] == focus.label and row["sucra"] < top:
                yield f"The SUCRA of {focus.label} is {row['sucra']:.2f}."
    if plan.survival and plan.level.prefix:
        yield from _whole_curves(fit)
    if plan.tau:
        whose = f" of {plan.level.prefix}" if plan.tau.name != "tau" else ""
        yield f"The between-study SD{whose} is {estimate(fit.summaries[plan.tau.name])}."


def _whole_curves(fit: Fitted) -> Iterator[str]:
    """Where hazards are not proportional, the ratio at one time can hide a benefit that came earlier."""
    yield (
        "The hazard ratios change with time, so they need not show which treatment gives the "
        "longest survival."
    )
    rows = [row for row in fit.lifetimes if row["answer"] == RESTRICTED_MEAN]
    if 0 < len(rows) <= MOST_NAMED + 1:
        texts = zip(rows, estimate_column(rows), strict=True)
        named = (f"{text} for {row['treatment']}" for row, text in texts)
        until = time_words(fit.plan, fit.plan.time)
        yield f"The restricted mean up to {until} is {listing(named, most=len(rows))}."


def _highest_rank(fit: Fitted) -> str:
    top = max(fit.ranks, key=lambda row: row["sucra"])
    # Treatments that share one effect, as under `common d`, have the very same summary.
    effects = {fit.plan.trials.treatments[0].label: [0.0] * len(SUMMARY)}
    effects |= {row["treatment"]: [row[statistic] for statistic in SUMMARY] for row in fit.effects}
    tied = [row["treatment"] for row in fit.ranks if effects[row["treatment"]] == effects[top["treatment"]]]
    if len(tied) > 1:
        return f"{listing(tied)} share the highest SUCRA, as the model gives them the same effect."
    untrialled = ", which no trial had," if top.get("untrialled") else ""
    return (
        f"{top['treatment']}{untrialled} has the highest SUCRA, {top['sucra']:.2f}, and its probability of "
        f"being the best is {top['p_best']:.2f}."
    )
