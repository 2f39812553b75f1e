"""Drawing more until the ICERs are precise, within a cap."""

from collections.abc import Callable, Mapping, Sequence

from mbdsl.analysis import Fit
from mbdsl.decision.appraisal import Appraisal
from mbdsl.decision.evaluation import evaluate_decision
from mbdsl.ir.decision import Decision

LEAST_DRAWS, MOST_DRAWS = 10_000, 200_000
MOST_ROWS = 1_000_000  # draws times options, so that the draws fit a spreadsheet
MOST_VALUES = 30_000_000
ROUNDS = 4

# Given how many times their present draws some fits should have, returns all the fits.
Extend = Callable[[Mapping[str, Fit], Mapping[str, float]], dict[str, Fit]]


def appraise_all(
    decisions: Sequence[Decision], fits: dict[str, Fit], seed: int, extend: Extend
) -> tuple[dict[str, Fit], dict[str, Appraisal]]:
    """The fits, with any further draws, and the decisions that are evaluated on them."""
    wanted = {
        decision.name: LEAST_DRAWS
        * (decision.economic or not decision.models or any(q.uncertain for q in decision.quantities))
        for decision in decisions
    }
    for turn in range(ROUNDS):
        found = {
            decision.name: _appraise(decision, fits, wanted[decision.name], seed) for decision in decisions
        }
        growth: dict[str, float] = {}
        for name, appraisal in found.items():
            if appraisal.imprecision > 1:
                factor = min(max(1.25 * appraisal.imprecision**2, 1.5), 100)
                # The least number of draws used each posterior draw several times, and need not grow with
                # them.
                least = min(
                    (fit.posterior.size for fit in appraisal.fits.values()), default=appraisal.evaluation.size
                )
                wanted[name] = round(factor * (appraisal.evaluation.size if turn else least))
                growth |= {model: max(factor, growth.get(model, 1)) for model in appraisal.fits}
        if turn == ROUNDS - 1 or all(appraisal.imprecision <= 1 for appraisal in found.values()):
            break
        fits = extend(fits, growth)
    return fits, found


def _appraise(decision: Decision, fits: Mapping[str, Fit], wanted: int, seed: int) -> Appraisal:
    own, options = {name: fits[name] for name in decision.models}, len(decision.options)
    cap = min(MOST_DRAWS, MOST_ROWS // options, MOST_VALUES // (options * len(decision.quantities)))
    size = min(
        max(wanted, LEAST_DRAWS * decision.economic, *(fit.posterior.size for fit in own.values())), cap
    )
    seed = next((fit.model.seed for fit in (own or fits).values()), seed)
    return Appraisal(
        evaluate_decision(decision, {name: fit.estimates for name, fit in own.items()}, size, seed), own
    )
