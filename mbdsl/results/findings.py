"""The few sentences that a report opens with, and the models that they are about."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mbdsl.analysis import Fitted
from mbdsl.analysis.summaries import SUMMARY, estimate
from mbdsl.decision import Appraised
from mbdsl.diagnostics.ume import MEANINGFUL
from mbdsl.ir.problems import counted, listing
from mbdsl.results.comparison import Compared
from mbdsl.results.decision_findings import decision_findings
from mbdsl.results.wording import CHECK_TITLES, with_conditions


class Statement(NamedTuple):
    lead: str  # what it is about, as in "Model emax."
    text: str


def findings(
    models: Mapping[str, Fitted],
    featured: Sequence[str],
    decisions: Mapping[str, Appraised],
    compared: Sequence[Compared],
) -> Iterator[Statement]:
    for name, appraised in decisions.items():
        if appraised.converged and appraised.decision.economic:
            yield Statement(f"Decision {name}.", " ".join(decision_findings(appraised)))
    for name in featured:
        if models[name].converged and models[name].plan.consistent:
            yield Statement(f"Model {name}.", " ".join(_effects(models[name])))
    datasets: dict[int, dict[str, Fitted]] = {}
    for row in compared:
        if row.delta_dic is not None and row.name in models:
            datasets.setdefault(row.dataset, {})[row.name] = models[row.name]
    for rivals in datasets.values():
        if len(rivals) > 1:
            yield Statement("Model fit.", _best_fit(rivals))
    for name, fit in models.items():
        for word, check in fit.checks.items():
            if check.rows:
                yield Statement(f"{CHECK_TITLES[word]}, {name}.", check.verdict)


def _best_fit(rivals: Mapping[str, Fitted]) -> str:
    """A gap in DIC is called large or small only if it lies two Monte Carlo errors from the limit."""
    best, *others = sorted(rivals, key=lambda name: rivals[name].goodness.dic)
    lowest = rivals[best].goodness
    alike, undecided = [], []
    for name in others:
        goodness = rivals[name].goodness
        gap, noise = goodness.dic - lowest.dic, math.hypot(goodness.dic_mcse, lowest.dic_mcse)
        if abs(gap - MEANINGFUL) < 2 * noise:
            undecided.append(name)
        elif gap < MEANINGFUL:
            alike.append(name)
    text = f"{best} has the lowest DIC of {len(rivals)} models"
    if alike:
        text += f", but DIC cannot tell it from {listing(alike)}"
    elif not undecided:
        text += f", by {MEANINGFUL:g} or more"
    if undecided:
        text += (
            f". Given Monte Carlo error, its lead over {listing(undecided)} is too close to {MEANINGFUL:g} "
            "to call; a higher --ess would settle it"
        )
    return f"{text}."


def _effects(fit: Fitted) -> Iterator[str]:
    plan = fit.plan
    reference, *others = (treatment.label for treatment in plan.trials.treatments)
    identified = {label for label in others if f"d[{label}]" not in fit.unidentified}
    rows = [row for row in fit.effects if row["treatment"] in identified]
    rows.sort(key=lambda row: (row["median"], row["treatment"]))
    named = [f"{estimate(row, plan.scale.is_ratio)} for {row['treatment']}" for row in rows]
    lead = f"{with_conditions(f'Against {reference}', plan)}, the {plan.scale.effect} (95% credible interval)"
    if len(named) > 3:
        yield f"{lead} ranges from {named[0]} to {named[-1]}."
    elif named:
        yield f"{lead} is {listing(named)}."
    if any(row["extrapolated"] for row in rows):
        yield "That is an extrapolation beyond the covariates of the trials."
    if unidentified := len(others) - len(identified):
        effects = "effect" if unidentified == 1 else "effects"
        treatments = counted(unidentified, "treatment")
        yield f"The data do not identify the {effects} of {treatments}: see the warnings."
    elif fit.ranks:
        yield _highest_rank(fit)
    if plan.tau:
        yield f"The between-study SD is {estimate(fit.summaries['tau'])}."


def _highest_rank(fit: Fitted) -> str:
    top = max(fit.ranks, key=lambda row: row["sucra"])
    # Treatments that share one effect, as under `common d`, have the very same summary.
    effects = {fit.plan.trials.treatments[0].label: [0.0] * len(SUMMARY)}
    effects |= {row["treatment"]: [row[statistic] for statistic in SUMMARY] for row in fit.effects}
    tied = [row["treatment"] for row in fit.ranks if effects[row["treatment"]] == effects[top["treatment"]]]
    if len(tied) > 1:
        return f"{listing(tied)} rank highest, and the model gives them the same effect."
    return f"{top['treatment']} ranks highest, and is the best with probability {top['p_best']:.2f}."
