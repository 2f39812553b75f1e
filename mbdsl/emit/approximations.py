"""The normal approximations that choose the sampler's coordinates. They never change the posterior."""

from functools import cached_property

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.equations import Datum
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.priors import Prior, as_normal
from mbdsl.plan.variables import Draws, Variable

VAGUE_SD = 4.0
FAR_AWAY = 1e4  # in the predictor's units: a limit that is none


def evidence_names(symbol: str) -> tuple[str, str]:
    """Of the arrays that say what the data show of an exchangeable variable's members."""
    return f"{symbol}_evidence", f"{symbol}_evidence_precision"


def refined(plan: Plan, eta: Array, draws: Draws) -> dict[str, Array]:
    """New values for the sampler's arrays, from a pilot run's draws and its mean predictor."""
    arrays: dict[str, Array] = {}
    if len(plan.predictors) == 1:
        medians = {
            s: np.median(draws[s], axis=0, keepdims=True) for block in plan.blocks for s in block.symbols
        }
        arrays |= {
            name: datum.values for name, datum in Approximations(plan, medians).working_values(eta).items()
        }
    if plan.tau:
        arrays["pilot_tau"] = np.array(np.median(draws[plan.tau.symbol]))
    for variable in plan.parameters:
        if variable.exchangeable and variable.role == "nonlinear":
            arrays |= zip(evidence_names(variable.symbol), class_evidence(variable, draws), strict=True)
    return arrays


class Approximations:
    def __init__(self, plan: Plan, variables: Draws | None = None) -> None:
        self.plan, self.trials, self.evidence = plan, plan.trials, Evidence(plan, variables)

    @cached_property
    def _priors(self) -> dict[int, Prior]:
        """On the baseline of each study that has one."""
        if not (baselines := self.plan.level.baselines):
            return {}
        return dict(zip(baselines.studies.tolist(), self.plan.variable[baselines.symbol].priors, strict=True))

    @cached_property
    def _risk_is_known(self) -> Array:
        """The studies whose baselines are set first, as they are covariates."""
        has_baseline = np.isin(np.arange(len(self.trials.studies)), list(self._priors))
        return np.asarray(self.trials.has_reference & has_baseline & (self.plan.level.risk is not None))

    def _open_side(self, study: int, below: bool, above: bool) -> float:
        """1 if nothing but a vague prior keeps a study's baseline from falling, -1 from rising, or else 0."""
        prior = self._priors.get(study)
        if below == above or prior is None or prior.parents or prior.support[0] > -np.inf:
            return 0.0
        mean, sd = as_normal(prior)
        vague = sd > max(VAGUE_SD, abs(mean - self.evidence.crude[self.trials.baseline[study]]))
        return (1.0 if above else -1.0) if vague else 0.0

    @cached_property
    def _cliff_side(self) -> Array:
        """Of the studies with no events, or nothing else, where a vague prior meets a cliff."""
        baselines, side = self.plan.level.baselines, np.zeros(len(self.trials.studies))
        below, above = (self.trials.by_study(1 * bounded) > 0 for bounded in self.evidence.bounded)
        for study in self.evidence.empty_studies.tolist():
            if baselines and not (baselines.averaged[study] or self._risk_is_known[study]):
                side[study] = self._open_side(study, below[study], above[study])
        return side

    @cached_property
    def _risk_side(self) -> Array:
        first, side = self.trials.baseline, np.zeros(len(self.trials.studies))
        below, above = (bounded[first] for bounded in self.evidence.bounded)
        for study in np.flatnonzero(self._risk_is_known & ~self.plan.omitted_arms[first]).tolist():
            side[study] = self._open_side(study, below[study], above[study])
        return side

    def layout(self) -> dict[str, Datum]:
        """The arrays that tell the chart which of its steps each study needs."""
        plan, trials, baselines = self.plan, self.trials, self.plan.level.baselines
        arrays = {"first_arm": Datum(trials.baseline, "study", "the first arm of each study")}
        omitted, with_mu = plan.omitted_arms[trials.baseline], np.array(list(self._priors), int)
        if (level_is_set := plan.gives_contrasts | self._risk_is_known).any():
            meaning = "1 if its level has no coordinate of its own, as in a study of contrasts"
            arrays["level_is_set"] = Datum(1.0 * level_is_set, "study", meaning)
            if baselines:
                arrays["with_mu"] = Datum(with_mu, "baseline", "the study of each baseline")
        if plan.level.risk:
            meaning = "1 if the reference arm has no events, -1 if it has nothing else"
            arrays["risk_side"] = Datum(self._risk_side[with_mu], "baseline", meaning)
            arrays["no_variance"] = Datum(np.array(1e-12 * plan.level.unit**2), None, "that of a known value")
        if baselines and baselines.averaged.any():
            # A study that is left out has only its prior, which the working values put on its first arm.
            first = np.isin(np.arange(len(trials.study)), trials.baseline)
            weights = np.where(plan.omitted_arms, first, baselines.weights(trials))
            arrays["anchor"] = Datum(1.0 * weights, "arm", "each arm's weight in its study's baseline")
        if self._cliff_side.any():
            depth = [
                as_normal(self._priors[study])[1] if side else 1.0
                for study, side in enumerate(self._cliff_side)
            ]
            arrays |= {
                "cliff_side": Datum(
                    self._cliff_side * ~omitted, "study", "1 with no events, -1 with nothing else"
                ),
                "cliff_depth": Datum(np.array(depth), "study", "the SD of the prior on its baseline"),
                "cliff_edge": Datum(self.evidence.crude, "arm", "where an arm would have had an event"),
            }
        if any(block.limits for block in plan.blocks):
            far = FAR_AWAY * plan.level.unit
            low, high = np.where(plan.omitted_arms, [[-far], [far]], np.clip(self.evidence.limits, -far, far))
            arrays["low"] = Datum(low, "arm", "the least that each arm's predictor can be")
            arrays["high"] = Datum(high, "arm", "the most")
        return arrays

    def working_values(self, eta: Array | None = None) -> dict[str, Datum]:
        """Each arm as one normal observation `y` with variance `v`, from the likelihood's shape near
        `eta`."""
        plan, trials, evidence, omitted = self.plan, self.trials, self.evidence, self.plan.omitted_arms
        unit, first = plan.level.unit, np.isin(np.arange(len(trials.study)), trials.baseline)
        tailed = first & (self._risk_side[trials.study] != 0)
        eta = evidence.crude if eta is None else np.where(omitted | tailed, evidence.crude, eta)
        slope, information = evidence.derivatives(eta)
        pulls = self._pulls(eta, slope)
        for limit, reached in zip(evidence.limits, evidence.reaches_limits, strict=True):
            # An arm whose data do not keep it from a limit is given one patient more, who does.
            pull = np.where(reached, 1 / (eta - limit), 0)
            slope, information = slope + pull, information + pull**2
        silent = omitted | (self._cliff_side[trials.study] != 0)
        slope, information = np.where(silent, 0, [slope, information])
        # Even a floor on the information of an arm that is left out would outweigh a vague prior on its
        # effect.
        information = np.maximum(information, np.where(omitted, 1e-14, 1e-6) / unit**2)
        for study, prior in self._priors.items():
            # The prior on a baseline is one more observation of the first arm.
            if not self._risk_is_known[study]:
                arm, (mean, sd) = trials.baseline[study], as_normal(prior)
                slope[arm] += (mean - eta[arm]) / sd**2
                information[arm] += 1 / sd**2
        y_slope = np.clip(np.where(omitted, 0, pulls).T / information[:, None], 0, 1)
        own = np.concatenate([np.zeros(0), *(values.ravel() for values in evidence.variables.values())])
        y = np.where(tailed, eta, eta + slope / information - y_slope @ own)
        published = (evidence.contrast_variance > 0) & (first | ~omitted)
        arrays = {
            "y": Datum(np.where(published, evidence.crude, y), "arm", "the arm as one normal observation"),
            "v": Datum(
                np.where(published, evidence.contrast_variance, 1 / information), "arm", "its variance"
            ),
        }
        if len(own):
            arrays["y_slope"] = Datum(y_slope, "arm", "how y moves with the likelihood's own parameters")
        return arrays

    def _pulls(self, eta: Array, slope: Array) -> Array:
        """(the blocks' own parameters, arms): how each arm's score changes with each, as with a cut-off."""
        variables, step, pulls = self.evidence.variables, 1e-3 * self.plan.level.unit, []
        for symbol, values in variables.items():
            for shift in step * np.eye(values.size):
                shifted = Evidence(self.plan, variables | {symbol: values + shift})
                pulls.append((shifted.derivatives(eta)[0] - slope) / step)
        return np.reshape(pulls, (len(pulls), len(eta)))


def class_evidence(variable: Variable, draws: Draws) -> tuple[Array, Array]:
    """What the data say of each agent's value, as a normal observation and its precision.

    Given its class, an agent's value would then be normal with precision `precision + 1 / sd^2`.
    The precision that makes the pilot's draws most likely is found on a grid.
    """
    assert variable.exchangeable
    x = np.log(draws[variable.symbol]) if variable.positive else draws[variable.symbol]
    mean, sd = (draws[symbol] for symbol in variable.exchangeable)
    mean = mean[:, variable.classes]
    # A short pilot can favour very weak evidence for an absurd value, so both are kept in range.
    low, centre, high = np.quantile(x, [0.16, 0.5, 0.84], axis=0)
    spread = np.maximum(high - low, 1e-6) / 2
    grid = np.geomspace(0.1, 1.5, 8)[:, None] / spread**2  # (grid, agents)
    fits, values = [], []
    for precision in grid:
        total = precision + sd**-2.0
        pulled = x * total - mean / sd**2
        value = (pulled / total).sum(axis=0) / (precision / total).sum(axis=0)
        values.append(np.clip(value, centre - 3 * spread, centre + 3 * spread))
        fits.append((np.log(total) - (pulled - precision * values[-1]) ** 2 / total).sum(axis=0))
    best = np.argmax(fits, axis=0), np.arange(x.shape[1])
    return np.array(values)[best], grid[best]
