"""What the unrelated mean effects fit says about a model."""

import math

from mbdsl.analysis.fit import Fit
from mbdsl.analysis.structure import loops_tested
from mbdsl.ir.priors import Distribution
from mbdsl.ir.problems import counted

MEANINGFUL = 3.0  # a difference in DIC
MARKED_FALL = 0.75  # as a ratio of two values of tau


def ume_verdict(fit: Fit) -> str:
    """A few sentences that claim no more than was found. Empty if the model does not ask for the check."""
    if fit.ume is None:
        return "This model assumes no consistency, so there is none to check." * ("ume" in fit.model.diagnose)
    if not (fit.converged and fit.ume.converged):
        return "The check of consistency is void, as one of its two fits is not trustworthy."
    if _lopsided(fit.ume):
        return (
            "The check of consistency is void: the prior on d favours one sign, and here it also falls on "
            "comparisons of two active treatments. State that prior 'for' the treatments that it is about."
        )
    loops, network = loops_tested(fit.ume.lowered), fit.lowered.network
    suspects = ["inconsistency"] * bool(loops) + ["a curve that fits badly"] * bool(
        fit.lowered.effects.dosing
    )
    suspects += ["agents that are not exchangeable"] * bool(fit.model.exchangeable)
    suspects += ["a wrong common or fixed value"] * bool(fit.model.common or fit.model.fix)
    scope = f"This tests {counted(loops, 'loop')} of evidence."
    if not loops:
        scope = (
            "The unrelated mean effects model has no loop of evidence here, so it cannot test consistency."
        )
    if len(network.comparisons) > fit.ume.lowered.effects.nodes - 1:
        scope += (
            " Loops that pass between the other arms of a multi-arm trial, not its baseline, are not tested."
        )
    return f"{scope} {_finding(fit, fit.ume, ', or '.join(suspects))}" if suspects else scope


def _finding(fit: Fit, ume: Fit, suspects: str) -> str:
    gain = fit.goodness.dic - ume.goodness.dic
    noise = math.hypot(fit.goodness.dic_mcse, ume.goodness.dic_mcse)
    found = (
        f"With unrelated mean effects, DIC is {abs(gain):.1f} {'lower' if gain > 0 else 'higher'} "
        f"(Monte Carlo error {noise:.1f})"
    )
    if "tau" in fit.summaries:
        before, after = (each.summaries["tau"]["median"] for each in (fit, ume))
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
    return any(not e.aliases and not _symmetric(prior) for e, prior in zip(d.elements, d.priors, strict=True))


def _symmetric(prior: Distribution) -> bool:
    low, high = prior.support
    return low == -high and prior.named.get("mean", 0) == 0
