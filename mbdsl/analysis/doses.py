"""Choosing a dose: in each draw, the lowest dose at which an agent's curve reaches some level."""

from collections.abc import Iterable, Iterator, Sequence
from numbers import Real

import numpy as np

from mbdsl.analysis.contrasts import measure
from mbdsl.analysis.estimates import Estimates, named
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import LEVEL, quantile_points
from mbdsl.data.arithmetic import Array
from mbdsl.data.numbers import rounded
from mbdsl.data.trials import Treatment
from mbdsl.ir.expression import number_text
from mbdsl.ir.problems import Origin, choose, error
from mbdsl.plan.comparable import within_reach
from mbdsl.plan.questions import At

# Multiples of the top trialled dose. A crossing is bracketed on this grid, bisected, and then interpolated.
GRID = np.r_[
    np.geomspace(1e-12, 0.01, 11),
    np.linspace(0.025, 1, 40),
    np.geomspace(1.1, 4, 10),
    np.geomspace(6, 1e12, 14),
]
BISECTIONS = 12
FURTHEST = 10.0  # times the top trialled dose: by default, a target is sought no further
FAR = np.array([1e6, 1e12, 1e24, 1e48, 1e96])


def agents_with_curves(estimates: Estimates, agents: Iterable[str] | None) -> list[str]:
    curved = estimates.plan.level.effects.dosing
    if not curved:
        raise error(f"model '{estimates.plan.name}' has no dose curve", hint="give it one, as in 'dose emax'")
    chosen = list(curved) if agents is None else named(agents)
    for agent in chosen:
        choose(str(agent), curved, "agent with a curve", Origin())
    return chosen


class Search:
    """One agent's curve on the grid, in every draw."""

    def __init__(
        self, estimates: Estimates, agent: str, furthest: float = GRID[-1], at: At | None = None
    ) -> None:
        self.estimates, self.agent, self.at = estimates, agent, at
        self.effect = estimates.curve(agent, at or {})
        dosing = estimates.plan.level.effects.dosing[agent]
        self.top, self.stepped = dosing.top, dosing.curve.stepped
        # Below the trials, a curve that does not run down to 0 only follows its jump or its pole.
        self.least = 0.0 if estimates.vanishes(agent) else dosing.trialled[0]
        self.grid = np.union1d(np.clip(self.top * GRID, self.least, self.top * furthest), dosing.trialled)
        self.values = self.curve(self.grid)

    def curve(self, dose: Array) -> Array:
        with np.errstate(all="ignore"):
            effect = self.effect(dose)
        return np.broadcast_to(effect, (self.estimates.size, dose.shape[-1]))

    def greatest(self, within_trials: bool) -> tuple[Array, str]:
        """(draws, 1): the plateau if the curve has one, else its largest effect up to the top dose."""
        trialled = self.values[:, self.grid <= self.top]
        peak = np.take_along_axis(trialled, np.nan_to_num(np.abs(trialled)).argmax(axis=1)[:, None], axis=1)
        far = self.curve(self.top * FAR)
        last = np.maximum(
            np.logical_and.accumulate(np.isfinite(far), axis=1).sum(axis=1, keepdims=True) - 1, 1
        )
        before, limit = (np.take_along_axis(far, i, axis=1) for i in (last - 1, last))
        with np.errstate(all="ignore"):
            level = (np.abs(limit - before) <= 1e-3 * np.abs(limit)) & (np.abs(limit) >= 0.999 * np.abs(peak))
        if within_trials or self.stepped or level.mean() < 0.95:
            return peak, "largest effect in the trialled range"
        return limit, "plateau"

    def dose(self, level: Array, side: Array, credible: float, beyond: bool = False) -> Row:
        """Where the curve first passes `level`, upwards if `side` is positive. No such dose counts as
        infinity. `credible` is the probability of the interval."""
        reached = side * (self.values - level) >= -1e-12 * np.abs(level)
        first = reached.argmax(axis=1)[:, None]
        low, high = self.grid[np.maximum(first - 1, 0)], self.grid[first]
        for _ in range(BISECTIONS):
            middle = np.sqrt(low * high)
            passed = side * (self.curve(middle) - level) >= 0
            low, high = np.where(passed, low, middle), np.where(passed, middle, high)
        below, above = self.curve(low), self.curve(high)
        with np.errstate(all="ignore"):
            high = low + (high - low) * np.clip(np.nan_to_num((level - below) / (above - below), nan=1), 0, 1)
        doses = np.where(reached.any(axis=1), np.where(first > 0, high, self.least)[:, 0], np.inf)
        median, lower, upper = np.quantile(doses, quantile_points(credible), method="inverted_cdf").tolist()
        return {
            "median": median,
            "lower": lower,
            "upper": upper,
            "p_none": float(np.isinf(doses).mean()),
            "p_above_trialled": float(((doses > self.top) & np.isfinite(doses)).mean()),
            "extrapolated": beyond
            or self.estimates.extrapolated(Treatment(self.agent, rounded(median) or self.top), self.at),
        }


def effective_doses(
    estimates: Estimates,
    agents: Sequence[str],
    percents: Sequence[float] = (50, 90),
    within_trials: bool = False,
    credible: float = LEVEL,
) -> Iterator[Row]:
    percents = list(percents) if isinstance(percents, Iterable) else [percents]
    if not all(isinstance(percent, Real) and 0 < percent < 100 for percent in percents):
        raise error("each percentage must be between 0 and 100", hint="as in percents=(50, 90)")
    for agent in agents:
        search = Search(estimates, agent)
        greatest, of = search.greatest(within_trials)
        for percent in percents:
            dose = search.dose(greatest * percent / 100, np.sign(greatest), credible)
            yield {"agent": agent, "dose": f"ED{number_text(percent)}", **dose, "of": of}


def doses_reaching(
    estimates: Estimates,
    agents: Sequence[str],
    level: Array,
    at: At | None,
    furthest: float,
    credible: float = LEVEL,
) -> Iterator[Row]:
    """`level` is an effect against the reference. A curve reaches it by leaving placebo in its direction."""
    if not (isinstance(furthest, Real) and 1 <= furthest <= GRID[-1]):
        raise error("up_to must be a number, 1 or above", hint="it is a multiple of the top trialled dose")
    side = np.sign(level - estimates.effects([estimates.plan.trials.placebo], at))
    for agent in agents:
        search = Search(estimates, agent, furthest, estimates.effects_at(at))
        if not within_reach(estimates.plan, [Treatment(agent, search.top)]):
            continue
        # The reference and the covariates move the whole curve by one amount.
        shift = estimates.effects([Treatment(agent, search.top)], at) - search.curve(np.array([search.top]))
        dose = search.dose(level - shift, side, credible, estimates.beyond(at))
        yield {"agent": agent, **dose, "searched_to": float(search.grid[-1])}


def target_level(estimates: Estimates, effect: float, versus: Treatment, scale: str, at: At | None) -> Array:
    name = measure(estimates.plan.scale, scale)
    is_ratio = scale == "natural" and estimates.plan.scale.is_ratio
    if not (isinstance(effect, Real) and (0 if is_ratio else -np.inf) < effect < np.inf):
        raise error(
            f"the target {name} must be a number above 0"
            if is_ratio
            else f"the target {name} must be a number"
        )
    return np.asarray(estimates.effects([versus], at) + (np.log(effect) if is_ratio else effect))
