"""What the unrelated mean effects fit, and the split one, say about a model."""

import math

from mbdsl.analysis import Fit
from mbdsl.analysis.check import Check
from mbdsl.analysis.contrasts import Row
from mbdsl.analysis.structure import loops_tested
from mbdsl.diagnostics.refits import NotApplicable, Plan
from mbdsl.ir.problems import counted, listing

MEANINGFUL = 3.0  # a difference in DIC
MARKED_FALL = 0.75  # as a ratio of two values of tau


def plan(fit: Fit) -> Plan:
    if fit.ume is None:
        raise NotApplicable("This model assumes no consistency, so there is none to check.")
    if not all(each.converged for each in (fit, *fit.diagnostics.values())):
        raise NotApplicable("The check of consistency is void, as one of its fits is not trustworthy.")
    if _lopsided(fit.ume):
        raise NotApplicable(
            "The check of consistency is void: the prior on d favours one sign, and here it also falls on "
            "comparisons of two active treatments. State that prior 'for' the treatments that it is about."
        )
    return Plan({}, lambda _: _finish(fit, fit.diagnostics.get("split"), fit.diagnostics["ume"]))


def _finish(fit: Fit, split: Fit | None, ume: Fit) -> Check:
    sentences, loops = [], loops_tested(ume.lowered)
    if split:
        suspects = ["a curve that fits badly"] * bool(fit.lowered.effects.dosing)
        suspects += ["agents that are not exchangeable"] * bool(fit.model.exchangeable)
        suspects += ["a wrong common or fixed value"] * bool(fit.model.common or fit.model.fix)
        sentences += _finding(fit, split, "With a free effect for each treatment", ", or ".join(suspects))
    if loops:
        sentences.append(f"Unrelated mean effects test {counted(loops, 'loop')} of evidence.")
        sentences += _finding(
            split or fit, ume, "With them" + ", against that split model" * bool(split), "inconsistency"
        )
    else:
        sentences.append(
            "The unrelated mean effects model has no loop of evidence here, so it cannot test consistency."
        )
    if len(fit.lowered.network.comparisons) > ume.lowered.effects.nodes - 1:
        sentences.append(
            "Loops that pass between the other arms of a multi-arm trial, not its baseline, are not tested."
        )
    rows: list[Row] = [{"study": study, "label": label} for study, label in fit.lowered.network.points]
    for name, each in (("model", fit), ("split", split), ("ume", ume)):
        rows = (
            [row | {name: point.deviance} for row, point in zip(rows, each.points, strict=True)]
            if each
            else rows
        )
    return Check(" ".join(sentences), rows, ("study", "label"))


def _worse_studies(fit: Fit, freer: Fit) -> list[str]:
    gains: dict[str, float] = {}
    for own, other in zip(fit.points, freer.points, strict=True):
        gains[own.study] = gains.get(own.study, 0) + own.deviance - other.deviance
    worse = [
        f"{study} (by {gains[study]:.1f})"
        for study in sorted(gains, key=lambda s: -gains[s])
        if gains[study] >= MEANINGFUL
    ]
    return [
        f"The deviance falls most in {'studies' if worse[1:] else 'study'} {listing(worse, most=8)}."
    ] * bool(worse)


def _finding(fit: Fit, freer: Fit, lead: str, suspects: str) -> list[str]:
    return [_compared(fit, freer, lead, suspects), *_worse_studies(fit, freer)]


def _compared(fit: Fit, freer: Fit, lead: str, suspects: str) -> str:
    gain = fit.goodness.dic - freer.goodness.dic
    noise = math.hypot(fit.goodness.dic_mcse, freer.goodness.dic_mcse)
    found = (
        f"{lead}, DIC is {abs(gain):.1f} {'lower' if gain > 0 else 'higher'} (Monte Carlo error {noise:.1f})"
    )
    if "tau" in fit.summaries:
        before, after = (each.summaries["tau"]["median"] for each in (fit, freer))
        found += f", and tau goes from {before:#.2g} to {after:#.2g}"
        if gain < MEANINGFUL and after < MARKED_FALL * before:
            return f"{found}. Whatever DIC says, such a fall in tau can be a sign of {suspects}."
    if abs(gain - MEANINGFUL) < 2 * noise:
        return f"{found}. That is too close to a fall of 3 to call; a higher --ess would settle it."
    if gain < MEANINGFUL:
        return f"{found}. DIC shows no sign of {suspects}, which is not proof that there is none."
    return f"{found}. That points to {suspects}."


def _lopsided(ume: Fit) -> bool:
    """The sign of an effect between two active treatments depends only on the order of their names."""
    (d,) = ume.lowered.effects.parameters
    return any(not e.aliases and not prior.symmetric for e, prior in zip(d.elements, d.priors, strict=True))
