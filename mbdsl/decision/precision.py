"""Drawing more until the ICERs are precise, within a cap."""

from collections.abc import Callable, Mapping, Sequence

from mbdsl.analysis import Fitted
from mbdsl.decision.appraised import Appraised
from mbdsl.decision.evaluation import evaluate_decision
from mbdsl.ir.decision import Decision

LEAST_DRAWS, MOST_DRAWS = 10_000, 200_000
MOST_ROWS = 1_000_000  # draws times options, so that the draws fit a spreadsheet
MOST_VALUES = 30_000_000
ROUNDS = 4

# Given how many times their present draws some fits should have, returns all the fits.
Extend = Callable[[Mapping[str, Fitted], Mapping[str, float]], dict[str, Fitted]]


def appraise_all(
    decisions: Sequence[Decision], fits: dict[str, Fitted], seed: int, extend: Extend
) -> tuple[dict[str, Fitted], dict[str, Appraised]]:
    """The fits, with any further draws, and the decisions that are evaluated on them."""
    wanted = {}
    for decision in decisions:
        draws_inputs = not decision.models or any(quantity.uncertain for quantity in decision.quantities)
        wanted[decision.name] = LEAST_DRAWS if decision.economic or draws_inputs else 0
    for turn in range(ROUNDS):
        appraised = {
            decision.name: _appraise(decision, fits, wanted[decision.name], seed) for decision in decisions
        }
        growth: dict[str, float] = {}
        for name, appraisal in appraised.items():
            if appraisal.imprecision > 1:
                factor = min(max(1.25 * appraisal.imprecision**2, 1.5), 100)
                # The least number of draws used each posterior draw several times, and need not grow with
                # them.
                least = min(
                    (fit.posterior.size for fit in appraisal.fits.values()), default=appraisal.evaluation.size
                )
                wanted[name] = round(factor * (appraisal.evaluation.size if turn else least))
                growth |= {model: max(factor, growth.get(model, 1)) for model in appraisal.fits}
        if turn == ROUNDS - 1 or all(appraisal.imprecision <= 1 for appraisal in appraised.values()):
            break
        fits = extend(fits, growth)
    return fits, appraised


def _appraise(decision: Decision, fits: Mapping[str, Fitted], wanted: int, seed: int) -> Appraised:
    used, options = {name: fits[name] for name in decision.models}, len(decision.options)
    cap = min(MOST_DRAWS, MOST_ROWS // options, MOST_VALUES // (options * len(decision.quantities)))
    size = min(
        max(wanted, LEAST_DRAWS if decision.economic else 0, *(fit.posterior.size for fit in used.values())),
        cap,
    )
    seed = next((fit.plan.seed for fit in (used or fits).values()), seed)
    return Appraised(
        evaluate_decision(decision, {name: fit.estimates for name, fit in used.items()}, size, seed), used
    )
