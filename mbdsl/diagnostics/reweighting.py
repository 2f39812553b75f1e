"""A fit's own draws, weighted so that they stand in for a refit."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.analysis.estimates import stretched
from mbdsl.analysis.rows import Row
from mbdsl.data.arithmetic import Array
from mbdsl.diagnostics.conclusions import Conclusions
from mbdsl.plan import Plan
from mbdsl.plan.vagueness import vagueness
from mbdsl.sampling.weights import are_sound, smoothed

MOST_REWEIGHTED = 2000  # draws, or twice the ESS if that is more
# With this much, reweighting measures a shift more precisely than a refit does, since it uses the same draws.
LEAST_EFFICIENCY = 0.5
Reading = Callable[[Conclusions, Fitted], Row]  # how a fit differs from some conclusions


class _InTransit(Fitted):
    """It is pickled only to reach a process that refits it, so it keeps any patients."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def thinned(fit: Fitted) -> Fitted:
    """With few enough draws to weigh each for every study, and to send to another process."""
    draws = np.concatenate(fit.posterior.draws)
    size = min(len(draws), max(MOST_REWEIGHTED, 2 * fit.plan.ess))
    posterior = replace(fit.posterior, draws=stretched(draws, size)[None], arms=None, failed=None)
    return _InTransit(fit.plan, posterior)


class Parent(NamedTuple):
    fit: Fitted  # thinned
    conclusions: Conclusions  # of all its draws
    of_thinned: Conclusions  # Against these, equal weights show no change at all.

    @classmethod
    def of(cls, fit: Fitted) -> "Parent":
        few, conclusions = thinned(fit), Conclusions.of(fit)
        return cls(few, conclusions, Conclusions.of(few)._replace(best=conclusions.best))

    def reweighted(self, plan: Plan, log_weights: Array, read: Reading, most_widening: float) -> Row | None:
        """For another plan, whose density is the fit's times these weights. None if they are too uneven, or
        if an interval widens by much: weights cannot reach beyond the draws, so they would understate
        that."""
        # This term follows the priors and the studies that are fitted, so it differs between the two plans.
        # The baselines of an onset are not kept, but no reweighted change alters their part of it.
        values = {**self.fit.plan.typical, **self.fit.draws}
        if before := vagueness(self.fit.plan):
            log_weights = log_weights - before.log_density(values)
        if after := vagueness(plan):
            log_weights = log_weights + after.log_density(values)
        if not are_sound(log_weights, LEAST_EFFICIENCY):
            return None
        (draws,), shares = self.fit.posterior.draws, np.exp(smoothed(log_weights).log_weights)
        # Each draw is repeated in proportion to its weight. With twice as many, rounding adds little noise.
        repeats = np.diff(np.round(2 * len(draws) * np.cumsum(shares)).astype(int), prepend=0)
        stand_in = Fitted(plan, replace(self.fit.posterior, draws=draws.repeat(repeats, axis=0)[None]))
        row = read(self.of_thinned, stand_in)
        return row if row["width_ratio"] <= most_widening else None
