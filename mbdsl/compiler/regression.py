"""Effect modifiers: a study's covariate times a slope that is 0 for the reference (NICE DSU TSD 3)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mbdsl.compiler.evidence import Evidence
from mbdsl.compiler.parameters import EFFECT_SD, Element, Parameter, normal
from mbdsl.compiler.sharing import Members, Quantity, agent_class, group
from mbdsl.data.arithmetic import Array
from mbdsl.data.network import Network, Treatment
from mbdsl.ir.model import Model, Sharing
from mbdsl.ir.problems import Problems, choose, error, listing
from mbdsl.ir.statements import Regression

MAX_COVARIATES = 50
SLOPES = {
    "shared": Sharing("common"),
    "class": Sharing("common", by_class=True),
    "agent": Sharing("independent"),
    "exchangeable": Sharing("exchangeable"),
}


@dataclass(frozen=True)
class Covariate:
    regression: Regression
    level: str | None  # that it indicates, if the column is text
    values: Array  # of each study. For baseline risk they are crude, and NaN without a reference arm.
    centre: float
    levels: Sequence[str] = ()  # all that the column has

    @property
    def label(self) -> str:
        return self.regression.column + ("" if self.level is None else f"={self.level}")

    @property
    def limits(self) -> tuple[float, float]:
        return float(np.nanmin(self.values)), float(np.nanmax(self.values))

    def checked(self) -> "Covariate":
        low, high = self.limits
        if high - low <= 1e-12 * max(-low, high):
            cause = f"{self.label} is {low:g} in every study, so nothing can be learnt of its effect"
            raise error(cause, self.regression.origin, "remove this line, or loosen 'where'")
        return self


@dataclass(frozen=True)
class Modifier:
    """Adds slope[index[arm]] * x[study] to each arm's mean effect. The last slope is the constant 0."""

    slope: Quantity
    index: Array
    x: Array
    covariate: Covariate | None = None

    @property
    def parameter(self) -> Parameter:
        assert self.slope.parameter
        return self.slope.parameter

    @property
    def latent(self) -> bool:
        """If so, the model works x out, and the one here serves only to choose coordinates."""
        return bool(self.covariate and self.covariate.regression.latent)

    def slope_of(self, treatment: Treatment, network: Network) -> int:
        """An agent with no slope of its own is the reference's, or a placebo that no trial had."""
        zero, shared = len(self.parameter.elements), self.parameter.scalar and treatment.dose == 0
        return (
            zero
            if treatment == network.treatments[0]
            else self.slope.index.get(treatment.agent, 0 if shared else zero)
        )

    def acts_in(self, network: Network) -> Array:
        """The studies whose arms have different slopes. In the others it cancels."""
        return np.unique(network.study[self.index != self.index[network.baseline][network.study]])

    def needs_solving(self, network: Network) -> bool:
        """Whether baseline risk matters in a study that has no reference arm."""
        return self.latent and not network.has_reference[self.acts_in(network)].all()


def lower_regressions(model: Model, evidence: Evidence, scale: float) -> tuple[Modifier, ...]:
    network, problems = evidence.network, Problems()
    covariates: list[Covariate] = []
    for regression in model.regress:
        with problems.gather():
            covariates += (
                [_risk(regression, evidence)] if regression.latent else _observed(regression, network)
            )
    if len(covariates) > MAX_COVARIATES:
        cause = (
            f"the model has {len(covariates)} covariates and indicators, and the limit is {MAX_COVARIATES}"
        )
        raise error(cause, model.regress[-1].origin, "use fewer")
    problems.check()
    _check_collinear([covariate for covariate in covariates if not covariate.regression.latent])
    return tuple(_modifier(model, network, covariate, i, scale) for i, covariate in enumerate(covariates, 1))


def _observed(regression: Regression, network: Network) -> Iterator[Covariate]:
    column, centre, origin = regression.column, regression.centre, regression.origin
    found = network.covariates[column]
    if None in found:
        if isinstance(centre, str):
            raise error(
                f"{column} holds numbers, so it cannot be centred at '{centre}'", origin, "give a number"
            )
        middle = found[None].mean() if centre is None else centre
        yield Covariate(regression, None, found[None], float(middle)).checked()
        return
    levels = [level or "" for level in found]
    if len(levels) == 1:
        cause = f"{column} is '{levels[0]}' in every study, so nothing can be learnt of its effect"
        raise error(cause, origin, "remove this line, or loosen 'where'")
    if isinstance(centre, str):
        choose(centre, levels, f"value of {column}", origin)
    elif centre:
        hint = f'centre it at one of its values, as in centred at "{levels[0]}"'
        raise error(f"{column} is text, so it cannot be centred at {centre:g}", origin, hint)
    for level in (level for level in levels if level != (centre or levels[0])):
        middle = found[level].mean() if centre is None else 0
        yield Covariate(regression, level, found[level], float(middle), levels).checked()


def _risk(regression: Regression, evidence: Evidence) -> Covariate:
    network, centre = evidence.network, regression.centre
    known = network.has_reference & (np.arange(len(network.studies)) < network.arm_studies)
    if isinstance(centre, str):
        raise error("baseline risk is centred at a number", regression.origin, "give it on the link scale")
    if known.sum() < 2:
        cause = (
            f"baseline risk needs two or more studies that give the outcome of {network.treatments[0].label}"
        )
        raise error(cause, regression.origin, "give arms, not contrasts, or choose another reference")
    values = np.where(known, evidence.crude[network.baseline], np.nan)
    return Covariate(
        regression, None, values, float(np.nanmean(values) if centre is None else centre)
    ).checked()


def _check_collinear(covariates: Sequence[Covariate]) -> None:
    kept: list[Covariate] = []
    columns: list[Array] = []
    for covariate in covariates:
        column = covariate.values - covariate.values.mean()
        column /= np.linalg.norm(column)
        if kept:
            weights = np.linalg.lstsq(np.transpose(columns), column)[0]
            # The margin is for a copy in another unit that was rounded.
            if np.linalg.norm(weights @ columns - column) < 1e-3:
                others = listing(c.label for c, w in zip(kept, weights, strict=True) if abs(w) > 1e-2)
                cause = f"{covariate.label} is collinear with {others}, so their effects cannot be told apart"
                raise error(cause, covariate.regression.origin, "regress on only one of them")
        kept.append(covariate)
        columns.append(column)


def _modifier(model: Model, network: Network, covariate: Covariate, number: int, scale: float) -> Modifier:
    regression, (low, high) = covariate.regression, covariate.limits
    default = normal(0, EFFECT_SD * scale / (high - low))
    reference = network.treatments[0]
    # A curve must not jump at one of its doses, so the reference's whole agent then has no slope.
    level = [reference.agent] * bool(reference.dose and model.curve_of(reference.agent))
    agents = dict.fromkeys(t.agent for t in network.treatments[1:] if t.agent not in level)
    if not agents:
        cause = f"every treatment is a dose of {reference.agent}, so there is no effect against it to modify"
        raise error(cause, regression.origin, "add trials with placebo, or use 'dose split'")
    elements = [Element(agent, default) for agent in agents]
    members = Members(
        "beta", f"beta_{number}", "linear", elements, lambda e: agent_class(model, network, e.label or "")
    )
    prefix = list(dict.fromkeys([covariate.label, regression.column]))
    parameter, index = group(model, members, SLOPES[regression.slopes], prefix)
    assert parameter
    zero = len(parameter.elements)
    by_treatment = np.array([zero, *(index.get(t.agent, zero) for t in network.treatments[1:])])
    x = np.nan_to_num(covariate.values - covariate.centre)
    modifier = Modifier(
        Quantity(parameter, np.zeros(1), index), by_treatment[network.treatment], x, covariate
    )
    if regression.latent:
        if model.link_name == "smd":
            cause = "means on different scales have no common baseline risk"
            raise error(cause, regression.origin, "regress on a column that holds the baseline severity")
        if blind := [network.studies[i] for i in modifier.acts_in(network) if i >= network.arm_studies]:
            cause = f"published contrasts do not show the baseline risk of study {listing(blind)}"
            raise error(cause, regression.origin, "give the arms, or leave such studies out with 'where'")
    return modifier
