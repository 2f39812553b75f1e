"""Drawing more until the ICERs are precise, within a cap."""

from collections.abc import Callable, Mapping, Sequence

from mbdsl.analysis import Fitted
from mbdsl.data.lookups import Sheets
from mbdsl.decision.appraised import Appraised
from mbdsl.decision.evaluation import Evaluator
from mbdsl.ir.decision import Decision

LEAST_DRAWS, MOST_DRAWS = 10_000, 200_000
MOST_ROWS = 1_000_000  # draws times options, so that the draws fit a spreadsheet
MOST_VALUES = 30_000_000
# Over time, draws beyond the least are limited by their work, a second or two's worth, and by what is saved.
MOST_WORK, MOST_VALUES_OVER_TIME = 1_000_000_000, 1_000_000
ROUNDS = 4

# Given how many times their present draws some fits should have, returns all the fits.
Extend = Callable[[Mapping[str, Fitted], Mapping[str, float]], dict[str, Fitted]]


class _Drawn:
    """A decision with its latest draws."""

    def __init__(self, decision: Decision, sheets: Sheets, seed: int) -> None:
        self.decision, self.sheets, self.seed = decision, sheets, seed
        draws_inputs = not decision.models or any(quantity.uncertain for quantity in decision.quantities)
        self.wanted = LEAST_DRAWS if decision.economic or draws_inputs else 0
        options = len(decision.options)
        self.cap = min(MOST_DRAWS, MOST_ROWS // options, MOST_VALUES // (options * len(decision.names)))
        if decision.horizon:
            self.cap = min(self.cap, LEAST_DRAWS)  # until its work is known
        self.made_from: object = None

    def update(self, fits: Mapping[str, Fitted]) -> None:
        decision, used = self.decision, {name: fits[name] for name in self.decision.models}
        size = min(max([self.wanted, *(fit.posterior.size for fit in used.values())]), self.cap)
        made_from = size, [fit.posterior for fit in used.values()]
        if made_from != self.made_from:
            seed = next((fit.plan.seed for fit in (used or fits).values()), self.seed)
            models = {name: fit.estimates for name, fit in used.items()}
            self.evaluator, self.made_from = Evaluator(decision, models, self.sheets, size, seed), made_from
            self.appraised = Appraised(self.evaluator.evaluation, used)
        if decision.horizon:
            columns = sum(
                values.shape[1] for values in self.evaluator.evaluation.values.values() if len(values) > 1
            )
            most = min(
                MOST_DRAWS, MOST_WORK // max(self.evaluator.work, 1), MOST_VALUES_OVER_TIME // max(columns, 1)
            )
            self.cap = max(self.cap, most)

    def grow(self, first: bool) -> dict[str, float]:
        """Ask for more draws if they are needed. It gives how many times its own each model should have."""
        appraised = self.appraised
        if appraised.imprecision <= 1:
            return {}
        factor = min(max(1.25 * appraised.imprecision**2, 1.5), 100)
        sizes = {name: fit.posterior.size for name, fit in appraised.fits.items()}
        # The least number of draws used each posterior draw several times, and need not grow with them.
        now = min(sizes.values()) if first and sizes else appraised.evaluation.size
        self.wanted = max(self.wanted, round(factor * now))
        # Posterior draws beyond the cap would never be used.
        return {name: min(factor, self.cap / size) for name, size in sizes.items() if 1.2 * size < self.cap}


def appraise_all(
    decisions: Sequence[Decision], fits: dict[str, Fitted], sheets: Sheets, seed: int, extend: Extend
) -> tuple[dict[str, Fitted], dict[str, Appraised]]:
    """The fits, with any further draws, and the decisions that are evaluated on them."""
    drawn = [_Drawn(decision, sheets, seed) for decision in decisions]
    for turn in range(ROUNDS):
        growth: dict[str, float] = {}
        for each in drawn:
            each.update(fits)
            for model, factor in each.grow(first=not turn).items():
                growth[model] = max(factor, growth.get(model, 1))
        if growth and turn < ROUNDS - 1:
            fits = extend(fits, growth)
    return fits, {
        each.decision.name: Appraised(
            each.evaluator.completed(), {name: fits[name] for name in each.decision.models}
        )
        for each in drawn
    }
