"""What the fits without consistency, and the split one, say about a model."""

import math

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.analysis.check import Check
from mbdsl.analysis.rows import Row
from mbdsl.diagnostics.reach import estimable
from mbdsl.diagnostics.refits import NotApplicable, Procedure
from mbdsl.ir.problems import counted, listing
from mbdsl.plan import Plan
from mbdsl.plan.design import each, pooled
from mbdsl.plan.priors import Parent
from mbdsl.plan.variables import Variable

MEANINGFUL = 3.0  # a difference in DIC
MARKED_FALL = 0.75  # as a ratio of two values of tau
UNLIKELY = 0.1  # the most that a model's own posterior may give to a tau as low as the freer model's
# What each finding about a freer model says of the assumption that it drops.
FINDINGS = {
    "tau falls": "Whatever DIC says, such a fall in heterogeneity can be a sign of {}.",
    "too close": (
        "That is too close to a fall of 3 to call; a longer run, with a higher ESS, would settle it."
    ),
    "no sign": "DIC shows no sign of {}, which is not proof that there is none.",
    "better": "That points to {}.",
}
UME_METHOD = (
    "Consistency was assessed against an unrelated mean effects model. Unlike that of NICE DSU "
    "TSD 4, it kept "
    "the correlation of the random effects within multi-arm trials."
)
INTERACTION_METHOD = (
    "Consistency was assessed against the design-by-treatment interaction model (Higgins et al. 2012), with "
    "a free effect for each treatment in each set of treatments that some study compared. It was used "
    "because the unrelated mean effects model cannot see every loop through a multi-arm trial."
)


def prepare(fit: Fitted) -> Procedure:
    if "ume" not in fit.further:
        raise NotApplicable("This model assumes no consistency, so there is none to check.")
    if not all(one.converged for one in (fit, *fit.further.values())):
        raise NotApplicable("The check of consistency is void, as one of its fits is not trustworthy.")
    if fit.plan.solves_risk:
        raise NotApplicable(
            "The check of consistency is void: without consistency, the baseline risk of a study "
            "that lacks the "
            "reference is unknown, so its slopes cannot be fitted. Use 'diagnose nodesplit'."
        )
    if _lopsided(fit.further["ume"].plan):
        raise NotApplicable(
            "The check of consistency is void: the prior on d favours one sign, and here it also falls on "
            "comparisons of two active treatments. State that prior 'for' the treatments that it is about."
        )
    return Procedure({}, lambda _: _finish(fit))


def extra_effects(consistent: Plan, freer: Plan) -> int:
    """How many more effects the data can estimate in the freer plan than in one that assumes consistency and
    nothing else. A study with no events closes no loop, and a covariate's slope can use one up."""
    slopes = {modifier.symbol for plan in (consistent, freer) for modifier in plan.level.modifiers}

    def counting(variable: Variable, element: int) -> Parent:
        return pooled(variable, element) if variable.symbol in slopes else each(variable, element)

    return max(estimable(freer, counting) - estimable(consistent, counting), 0)


def _restricts(plan: Plan, split: Plan) -> bool:
    """Whether the data could contradict a plan's curves or classes. Even with a parameter for each effect, a
    class pulls them together, and a monotone or bending curve keeps them in order."""
    effects = plan.level.effects
    pools = any(plan.variable[symbol].exchangeable for symbol in effects.symbols)
    orders = any(
        (on.curve.stepped or on.curve.bends) and len(on.trialled) > 1 for on in effects.dosing.values()
    )
    return pools or orders or extra_effects(plan, split) > 0


def _finish(fit: Fitted) -> Check:
    split, interaction = fit.further.get("split"), fit.further.get("interaction")
    freest, sentences, facts = interaction or fit.further["ume"], [], {}
    if split and not _restricts(fit.plan, split.plan):
        facts["shape"] = "untestable"
        shapes = "sums of components" if fit.plan.level.effects.components else "curves or classes"
        sentences.append(
            f"The model can fit every effect that the trials estimate, so its {shapes} cannot be tested."
        )
    elif split:
        suspects = ", or ".join(fit.plan.description.assumptions)
        facts["shape"], said = compared(fit, split, "With a free effect for each treatment,", suspects)
        sentences += said
    extra = extra_effects((split or fit).plan, freest.plan)
    if extra:
        name = (
            "The design-by-treatment interaction model" if interaction else "The unrelated mean effects model"
        )
        sentences.append(
            f"{name} drops the assumption of consistency, and has {counted(extra, 'more effect')}."
        )
        lead = "Against the split model, its" if split else "Its"
        facts["consistency"], said = compared(split or fit, freest, lead, "inconsistency")
        sentences += said
    else:
        facts["consistency"] = "untestable"
        sentences.append("The network has no loop of independent evidence, so consistency cannot be tested.")
    rows: list[Row] = [{"study": point.study, "label": point.label} for point in fit.points]
    for name, one in {"model": fit, **fit.further}.items():
        if one is not fit.baseline:
            rows = [row | {name: point.deviance} for row, point in zip(rows, one.points, strict=True)]
    method = INTERACTION_METHOD if interaction else UME_METHOD
    return Check(" ".join(sentences), rows, ("study", "label"), facts, method=method)


def compared(fit: Fitted, freer: Fitted, lead: str, suspects: str) -> tuple[str, list[str]]:
    """One of the FINDINGS, and the sentences that tell it."""
    gain = fit.comparable_dic - freer.comparable_dic
    noise = math.hypot(fit.goodness.dic_mcse, freer.goodness.dic_mcse)
    figures = (
        f"{lead} DIC is {abs(gain):.1f} {'lower' if gain > 0 else 'higher'} (Monte Carlo error {noise:.1f})"
    )
    tau_falls = False
    if fit.plan.tau:
        before, after = (one.summaries[fit.plan.tau.name]["median"] for one in (fit, freer))
        decimals = max(2, 1 - math.floor(math.log10(max(before, after))))
        figures += f", and the between-study SD goes from {before:.{decimals}f} to {after:.{decimals}f}"
        # A tau that the trials say little about can fall by a quarter on chance alone.
        low = float(np.quantile(fit.draws[fit.plan.tau.symbol], UNLIKELY))
        tau_falls = after < min(MARKED_FALL * before, low)
    if gain < MEANINGFUL and tau_falls:
        finding = "tau falls"
    elif abs(gain - MEANINGFUL) < 2 * noise:
        finding = "too close"
    else:
        finding = "no sign" if gain < MEANINGFUL else "better"
    return finding, [f"{figures}.", FINDINGS[finding].format(suspects), *_worse_studies(fit, freer)]


def _worse_studies(fit: Fitted, freer: Fitted) -> list[str]:
    gains: dict[str, float] = {}
    for own, other in zip(fit.points, freer.points, strict=True):
        gains[own.study] = gains.get(own.study, 0) + own.deviance - other.deviance
    ranked = sorted(gains.items(), key=lambda item: -item[1])
    worse = [f"{study} (by {gain:.1f})" for study, gain in ranked if gain >= MEANINGFUL]
    if not worse:
        return []
    return [f"The deviance falls most in {'studies' if worse[1:] else 'study'} {listing(worse, most=8)}."]


def _lopsided(plan: Plan) -> bool:
    """The sign of an effect between two active treatments depends only on the order of their names."""
    nodes = np.unique(plan.level.effects.node[~plan.trials.has_reference[plan.trials.study]])
    return any(
        not plan.variable[plan.level.named("d")].priors[node - 1].symmetric for node in nodes.tolist() if node
    )
