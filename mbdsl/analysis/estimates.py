"""Joint draws of the effect and the outcome of any treatment, for any covariate values."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np

from mbdsl.analysis.scales import scale_of
from mbdsl.compiler.distributions import draw
from mbdsl.compiler.lower import Lowered
from mbdsl.compiler.population import offsets, outside
from mbdsl.compiler.sharing import Draws
from mbdsl.data.arithmetic import Array
from mbdsl.data.network import Treatment, treatment_order
from mbdsl.ir.problems import Origin, choose, error
from mbdsl.ir.statements import BASELINE_RISK

At = Mapping[str, float | str]  # covariate values, by column


def stretched(draws: Array, size: int) -> Array:
    """Thin or repeat draws evenly, keeping their order."""
    return draws[np.arange(size) * len(draws) // size]


def named(labels: object) -> list[str]:
    """One label, or several."""
    found = list(
        map(str, labels if isinstance(labels, Iterable) and not isinstance(labels, str) else [labels])
    )
    if not found:
        raise error("the list is empty", hint="leave it out for the default")
    return found


@dataclass(frozen=True, eq=False)
class Estimates:
    lowered: Lowered
    draws: Draws
    pooled: Draws | None  # of the synthesis of the reference arms

    @property
    def size(self) -> int:
        return len(self.draws["d"])

    @cached_property
    def tabulated(self) -> list[Treatment]:
        """The reference, then the trialled treatments and the doses of `predict at`, in order."""
        reference, *others = self.lowered.network.treatments
        return [reference, *sorted([*others, *self.lowered.predicted], key=treatment_order)]

    @cached_property
    def summarised(self) -> dict[tuple[str, Treatment], dict[Treatment, dict[str, float]]]:
        """Contrasts so far, by scale and comparator. The JSON, tables and figures ask for the same ones."""
        return {}

    def treatments(self, labels: Iterable[str] | None) -> list[Treatment]:
        return self.tabulated if labels is None else list(map(self.lowered.treatment, named(labels)))

    def _noise(self, purpose: str) -> np.random.Generator:
        """The same for one purpose whatever else is asked, and independent of any other model's."""
        model, first = self.lowered.model, self.draws["d"][:8].tobytes()
        return np.random.default_rng(
            [model.seed, *map(zlib.crc32, (model.name.encode(), first, purpose.encode()))]
        )

    def checked(self, at: At | None) -> At:
        model = self.lowered.model
        known = [regression.column for regression in model.regress] + ["followup"] * (
            model.link_name == "cloglog"
        )
        if not isinstance(at, Mapping | None):
            raise error("covariate values go in a mapping", hint='as in at={"age": 50}')
        for name in at or ():
            choose(str(name), known, "covariate", Origin())
        return at or {}

    def population(self, at: At | None = None) -> At:
        """What predictions are for: the values given, else those of `predict with`."""
        if self.lowered.model.baseline and BASELINE_RISK in self.checked(at):
            raise error("predictions take their baseline risk from 'baseline'", hint="change that instead")
        return {**dict(self.lowered.model.predict_with), **self.checked(at)}

    def modification(self, treatment: Treatment, at: At, risk: Array | None = None) -> Array:
        """(draws, 1): what the covariates add to an effect. `risk` is the reference's value on the link
        scale."""
        lowered, total = self.lowered, np.zeros((self.size, 1))
        for modifier, offset in zip(lowered.modifiers, offsets(lowered.modifiers, at, Origin()), strict=True):
            if modifier.covariate:
                x = risk - modifier.covariate.centre if modifier.latent and risk is not None else offset
                total += (
                    x * modifier.slope.values(self.draws)[:, [modifier.slope_of(treatment, lowered.network)]]
                )
        return total

    def effects(
        self, treatments: Sequence[Treatment], at: At, new_study: bool = False, risk: Array | None = None
    ) -> Array:
        """(draws, treatments), against the reference and on the link scale."""
        lowered = self.lowered
        found = lowered.d_of(treatments, self.draws)
        if lowered.modifiers and (at or risk is not None):
            found += np.hstack([self.modification(treatment, at, risk) for treatment in treatments])
        if new_study and lowered.tau:
            arms = [lowered.network.treatments[0], *treatments]
            u = np.column_stack([self._noise(f"u {arm.label}").standard_normal(self.size) for arm in arms])
            found += self.draws["tau"] * (u[:, 1:] - u[:, :1]) / np.sqrt(2)
        return found

    def followup(self, at: At) -> float:
        time = at.get("followup", 1.0) if self.lowered.model.link_name == "cloglog" else 1.0
        if not (isinstance(time, Real) and 0 < float(time) < np.inf):
            raise error("the followup must be a number above 0")
        return float(time)

    def baseline(self, new_study: bool = False) -> Array:
        """(draws, 1): the reference's value on the link scale, which under cloglog is for a followup of 1."""
        model = self.lowered.model
        if not (stated := model.baseline):
            hint = "add 'baseline pooled', or the reference's outcome, as in 'baseline 0.12'"
            raise error(f"model '{model.name}' has no baseline, so it gives no absolute outcomes", hint=hint)
        rng = self._noise("baseline")
        if self.pooled:
            mean, sd = (stretched(self.pooled[name], self.size) for name in ("mu", "tau"))
            if self.lowered.gap:
                # The two fits each estimate the cut-offs, and meet at the one that most reference arms
                # report.
                points = self.lowered.network.observations
                anchor = np.bincount(
                    points.values["cut"][self.lowered.network.treatment[points.arm] == 0]
                ).argmax()
                own, theirs = (
                    np.pad(d["cutoff"], ((0, 0), (1, 0)))[:, [anchor]] for d in (self.draws, self.pooled)
                )
                mean = mean + own - stretched(theirs, self.size)
            return np.asarray(
                mean + sd * rng.standard_normal(sd.shape) * bool(stated.predictive or new_study)
            )
        value = (
            draw(stated.distribution, rng, self.size)
            if stated.distribution
            else np.full(self.size, stated.value)
        )
        if stated.on_link_scale:
            return value[:, None]
        scale = scale_of(self.lowered)
        # A draw from a beta or a gamma can round to the end of its support.
        limits = {"probability": (1e-300, 1 - 1e-16)}.get(
            scale.outcome, (1e-300 if scale.is_ratio else None, np.inf)
        )
        time = self.followup(dict(model.predict_with))
        return np.asarray(scale.link(np.clip(value, *limits))[:, None] - np.log(time))

    def outcomes(self, treatments: Sequence[Treatment], at: At, new_study: bool = False) -> Array:
        """(draws, treatments, cut-offs). An outcome that is not ordinal has one cut-off."""
        baseline = self.baseline(new_study)
        predictor = baseline + self.effects(treatments, at, new_study, baseline) + np.log(self.followup(at))
        cutoffs = np.pad(self.draws.get("cutoff", baseline[:, :0]), ((0, 0), (1, 0)))
        return scale_of(self.lowered).inverse(predictor[:, :, None] - cutoffs[:, None, :])

    def extrapolated(self, treatment: Treatment) -> bool:
        """Above the agent's top dose; or below its lowest, unless the curve runs down to a trialled
        placebo."""
        network, effects = self.lowered.network, self.lowered.effects
        if treatment in network.place:
            return False
        if not treatment.dose:
            return True
        low, *_, top = np.repeat(effects.dosing[treatment.agent].trialled, 2)
        if treatment.dose >= low:
            return bool(treatment.dose > top)
        return not (network.placebo in network.place and self.vanishes(treatment.agent))

    def vanishes(self, agent: str) -> bool:
        """Whether a curve runs down to 0 with the dose, as one with an intercept or a log(x) does not."""
        effects = self.lowered.effects
        doses = effects.dosing[agent].trialled[0] * np.array([1e-30, 1])
        near_zero, lowest = np.median(np.abs(effects.curve_at(agent, doses, self.draws)), axis=0)
        return bool(near_zero <= 0.01 * lowest)

    def beyond(self, at: At, absolute: bool = False) -> bool:
        """Whether some covariate is outside what the studies had. An `absolute` outcome sets baseline
        risk."""
        modifiers = self.lowered.modifiers
        if absolute and any(modifier.latent for modifier in modifiers):
            at = {**at, BASELINE_RISK: float(np.median(self.baseline()))}
        return bool(outside(modifiers, offsets(modifiers, at, Origin())))
