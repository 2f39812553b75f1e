"""Parameters that the data do not identify. Chains can converge perfectly on such a parameter's prior."""

from typing import NamedTuple

import numpy as np

from mbdsl.analysis.structure import Structure
from mbdsl.analysis.summaries import pooled_draws
from mbdsl.compiler.cautions import narrow_priors
from mbdsl.compiler.distributions import prior_draws
from mbdsl.compiler.lower import Lowered
from mbdsl.compiler.parameters import Parameter
from mbdsl.compiler.pilot import derivatives
from mbdsl.data.arithmetic import Array
from mbdsl.ir.priors import Distribution
from mbdsl.ir.problems import listing
from mbdsl.sampling import Posterior

# Limits on a posterior's 95% interval; docs/methods.md gives the reasons.
WIDTH_RATIO, SD_WIDTH_RATIO, PRIOR_MASS, FOLD_RANGE = 0.5, 0.6, 0.3, 100
NOISY = 0.1
NO_EVENTS = "the studies that link it have arms with no events, or with events in all patients"


class Finding(NamedTuple):
    parameters: tuple[str, ...]
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}".strip()


def uninformed(lowered: Lowered, posterior: Posterior) -> list[Finding]:
    draws, narrow = pooled_draws(lowered, posterior), narrow_priors(lowered)
    structure = Structure(lowered, draws)
    findings = [Finding((name,), cause, "") for name, cause in narrow.items()]
    # Of a baseline synthesis only one cut-off is used, the one that most of its arms report.
    skipped = {*narrow, *["gap"] * (not lowered.compares)}
    for parameter in (parameter for parameter in lowered.parameters if parameter.name not in skipped):
        intervals = np.quantile(draws[parameter.symbol], [0.025, 0.975], axis=0).T
        # Beside a curve d is against placebo, which may be in no trial. It is reported against the reference.
        unreported = (
            parameter.name == "d" and lowered.effects.dosing and lowered.network.treatments[0].dose != 0
        )
        by_reason: dict[str, list[str]] = {}
        for i, key in enumerate(parameter.keys):
            reason = _by_design(structure, parameter, i)
            if not (reason or parameter.pool or unreported):
                reason = _width(parameter, parameter.priors[i], intervals[i])
            if reason and not (
                unreported and reason != NO_EVENTS and not structure.users[key] & structure.rank.effects
            ):
                by_reason.setdefault(reason, []).append(key)
        if by_reason:
            findings.append(_finding(structure, parameter, by_reason))
    return findings + _noisy_risk(lowered)


def _noisy_risk(lowered: Lowered) -> list[Finding]:
    """With unrelated baselines, chance in a reference arm passes for a negative slope (van Houwelingen and
    Senn 1999, Stat Med 18:110). Its size is about chance's share of the variance of those arms."""
    for modifier in (modifier for modifier in lowered.modifiers if modifier.latent and lowered.mu):
        assert modifier.covariate and lowered.mu
        known, evidence = np.isfinite(modifier.covariate.values), lowered.evidence
        crude = modifier.covariate.values[known]
        noise = float(
            np.mean(
                1
                / derivatives(lowered, evidence.crude, evidence.typical_gap)[1][
                    lowered.network.baseline[known]
                ]
            )
        )
        share, vague = min(noise / crude.var(ddof=1), 1), lowered.mu.spread.min() > 2 * crude.std(ddof=1)
        if share > NOISY and vague:
            spread = max(crude.var(ddof=1) - noise, noise / 4) ** 0.5
            cause = (
                f"Chance makes up about {share:.0%} of the variation between the "
                "reference arms. With a vague prior on "
                "mu, that pulls the slope on baseline risk about as far towards -1, even if there is none."
            )
            remedy = (
                "Give mu the spread of the true baselines: prior mu ~ "
                f"normal({crude.mean():.3g}, {spread:.2g})."
            )
            return [Finding(tuple(modifier.parameter.keys), cause, remedy)]
    return []


def _by_design(structure: Structure, parameter: Parameter, i: int) -> str:
    lowered, key = structure.lowered, parameter.keys[i]
    if parameter is lowered.tau:
        return (
            "no comparison is repeated" if lowered.compares else "there is only one study"
        ) * structure.unreplicated
    if parameter.kind == "sd":
        (member,) = (p for p in lowered.parameters if p.pool and p.pool[1] is parameter)
        return "no class has two members" * (len(set(member.classes)) == len(member.classes))
    if parameter.kind == "baseline":
        return NO_EVENTS * (not all(side.any() for side in np.array(lowered.evidence.bounded)[:, 1:]))
    if parameter.kind == "linear" and key in structure.unbounded:
        return NO_EVENTS
    if parameter in lowered.effect_parameters and key in structure.rank.confounded:
        if structure.underdosed(parameter.elements[i].label or ""):
            return "the agent has fewer trialled doses than its curve has parameters"
        return "in these trials it trades off exactly against another parameter"
    return ""


def _finding(structure: Structure, parameter: Parameter, by_reason: dict[str, list[str]]) -> Finding:
    lowered, keys = structure.lowered, [key for named in by_reason.values() for key in named]
    causes = (
        f"{listing(named)} ({'for each, ' * (len(named) > 1)}{why})" for why, named in by_reason.items()
    )
    lead = "Its estimate depends" if len(keys) == 1 else "These estimates depend"
    source = "the others in its class" if parameter.pool else "the prior"
    cause = f"The data do not identify {', nor '.join(causes)}. {lead} on {source}."
    if lowered.consistent:
        # So do the effects that rest on it, trialled or not.
        treatments, lost = lowered.network.treatments, structure.rank.confounded & set(keys)
        nodes = {node for key in by_reason.get(NO_EVENTS, ()) for node in structure.users[key]}
        nodes |= structure.rank.effects if lost else set()
        agents = {
            treatments[node].agent for node in nodes.union(*(structure.users.get(key, ()) for key in lost))
        }
        resting = [treatments[node] for node in sorted(nodes - {0})]
        keys += [f"d[{t.label}]" for t in (*resting, *(t for t in lowered.predicted if t.agent in agents))]
    return Finding(tuple(dict.fromkeys(keys)), cause, _remedy(lowered, parameter, NO_EVENTS in by_reason))


def _width(parameter: Parameter, prior: Distribution, interval: Array) -> str:
    sample = np.sqrt(prior_draws(prior)) if parameter.on_variance else prior_draws(prior)
    mass = np.diff(np.searchsorted(sample, interval))[0] / len(sample)
    limits = np.array([interval, sample[[len(sample) // 40, -len(sample) // 40]]])
    is_sd = parameter.kind == "sd"
    if parameter.positive and not is_sd:
        limits = np.log(np.maximum(limits, 1e-300))
    width, prior_width = np.diff(limits)[:, 0]
    if width > prior_width * (SD_WIDTH_RATIO if is_sd else WIDTH_RATIO) and mass > PRIOR_MASS:
        return "its 95% interval is over half as wide as its prior's"
    on_log_scale = not is_sd and (parameter.positive or parameter.name.startswith("log_"))
    if on_log_scale and width > np.log(FOLD_RANGE):
        return f"its 95% interval spans more than a {FOLD_RANGE}-fold range"
    return ""


def _remedy(lowered: Lowered, parameter: Parameter, sparse: bool) -> str:
    name, model = parameter.name, lowered.model
    informative = f"state a prior on {name} from outside evidence"
    if all(parameter.stated):
        informative = f"make sure that the prior on {name} rests on outside evidence"
    curves = [curve for curve in model.used_curves if name in curve.parameters and lowered.consistent]
    if not lowered.compares:
        return f"State the baseline itself, as in 'baseline ~ DISTRIBUTION', or {informative}."
    if name == "tau":
        return (
            f"There are too few studies or events to tell: {informative}, and compare with 'effects fixed'."
        )
    if parameter is lowered.gap:
        return f"Too few patients lie between this cut-off and the last: leave it out, or {informative}."
    if parameter.kind == "sd":
        return f"There are too few agents or doses to tell: {informative}, and try others."
    if parameter.pool:
        return "Do not report it as a finding of its own trials."
    if name.startswith("beta") and not curves and lowered.modifiers:
        share = "give it one slope for all treatments, " * (not parameter.scalar)
        return f"The covariate varies too little within comparisons: {share}drop it, or {informative}."
    if name.endswith(".mean"):
        return (
            f"{'Use a simpler dose model' if parameter.scalar else 'Use broader classes'}, or {informative}."
        )
    if sparse or not curves or curves[0].stepped:
        return f"Do not report it as a finding of the trials, unless you {informative}."
    if parameter.scalar or len(lowered.effects.dosing) == 1:
        return f"Use a simpler curve, set it with 'fix {name} = ...', or {informative}."
    needs_scale = name in curves[0].in_dose_units and model.common_dose is None
    share = f"'exchangeable {name}'" + " and 'common_dose'" * needs_scale
    return f"Borrow from the other agents with {share}, use a simpler curve, or {informative}."
