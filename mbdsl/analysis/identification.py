"""Parameters that the data do not identify. Chains can converge perfectly on such a parameter's prior."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mbdsl.analysis.onset import unseen_shapes
from mbdsl.analysis.structure import Structure
from mbdsl.data.arithmetic import Array
from mbdsl.ir.problems import listing
from mbdsl.plan import Plan
from mbdsl.plan.adjustment import PROGNOSTIC
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.priors import EFFECT_SD, Parent, Prior, prior_draws
from mbdsl.plan.variables import Draws, Variable

# Limits on a posterior's 95% interval; docs/methods.md gives the reasons.
WIDTH_RATIO, SD_WIDTH_RATIO, PRIOR_MASS, FOLD_RANGE = 0.5, 0.6, 0.3, 100
TAIL_RATIO = 0.35  # A normal prior that the data only cut off on one side keeps more of its width than this.
NOISY = 0.1
RESTING = 0.7  # a correlation, at which half of an effect's variance comes from one parameter
NO_EVENTS = "the studies that link it have arms with no events, or with events in all patients"


class Finding(NamedTuple):
    parameters: tuple[str, ...]
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}".strip()


def uninformed(plan: Plan, draws: Draws) -> list[Finding]:
    structures, cautions = _structures(plan, draws), plan.description.cautions
    findings = [Finding((name,), cause, "") for name, cause in cautions.items()]
    # Of a pooled baseline only one cut-off is used, the one that most of its arms report.
    unused = {symbol for block in plan.blocks for symbol in block.symbols} if plan.absolute else set()
    # Nothing is concluded from how the baselines differ by design.
    unused |= plan.shifts
    unused |= set(plan.survival.smoothed if plan.survival else ())
    findings += [Finding(*parts) for parts in unseen_shapes(plan, draws)]
    said = {name for finding in findings for name in finding.parameters}
    for variable in plan.parameters:
        structure = structures[variable.symbol]
        if structure and variable.name not in said and variable.symbol not in unused:
            by_reason: dict[str, list[int]] = {}
            for element, reason in _reasons(structure, variable):
                by_reason.setdefault(reason, []).append(element)
            if by_reason:
                findings.append(_finding(structure, variable, by_reason))
    return [*findings, *_unbounded_effects(plan, structures, findings), *_noisy_risk(plan)]


def _unbounded_effects(
    plan: Plan, structures: dict[str, Structure | None], findings: list[Finding]
) -> Iterator[Finding]:
    """Empty cells may leave a sum of components without a bound, though no one of them is to blame."""
    if plan.level.prefix or not (plan.level.symbols and (structure := structures[plan.level.symbols[0]])):
        return
    said = {key for finding in findings for key in finding.parameters}
    keys = (f"d[{plan.trials.treatments[node].label}]" for node in sorted(structure.unbounded_sums.effects))
    if unsaid := tuple(key for key in keys if key not in said):
        cause = (
            f"The data do not identify {listing(unsaid)} ({'for each, ' if unsaid[1:] else ''}{NO_EVENTS})."
        )
        yield Finding(
            unsaid, cause, "Such an estimate depends on the prior, so do not report it as a finding."
        )


def _structures(plan: Plan, draws: Draws) -> dict[str, Structure | None]:
    """For each variable, that of the predictor which it belongs to. Without a curve over time most treatments
    are absent at most times, so only the time of the answers is examined."""
    structures: dict[str, Structure | None] = dict.fromkeys(plan.variable, Structure(plan, draws))
    times = plan.course.only if plan.course else ()
    for i, predictor in enumerate(plan.treated if plan.level.prefix else ()):
        symbols = [
            *predictor.symbols,
            *([predictor.heterogeneity.symbol] if predictor.heterogeneity and not times else []),
        ]
        symbols += [parent for symbol in symbols for parent in plan.variable[symbol].exchangeable or ()]
        is_examined = not times or times[i] == plan.time
        structures |= dict.fromkeys(
            symbols, Structure(plan.led_by(predictor), draws) if is_examined else None
        )
    return structures


def _effects_resting_on(plan: Plan, draws: Draws, variable: Variable, elements: list[int]) -> list[str]:
    """The effects at a time that move with some elements of a treated parameter's variable."""
    if not plan.has_effects:
        return []
    own, effects = (x - x.mean(axis=0) for x in (draws[variable.symbol][:, elements], draws["d"]))
    with np.errstate(all="ignore"):
        correlations = effects.T @ own / np.outer(*(np.linalg.norm(x, axis=0) for x in (effects, own)))
    resting = np.flatnonzero((np.abs(correlations) > RESTING).any(axis=1))
    return [f"d[{plan.trials.treatments[i + 1].label}]" for i in resting.tolist()]


def _reasons(structure: Structure, variable: Variable) -> Iterator[tuple[int, str]]:
    plan = structure.plan
    intervals = np.quantile(structure.draws[variable.symbol], [0.025, 0.975], axis=0).T
    # Beside a curve d is against placebo, which may be in no trial. It is reported against the reference.
    unreported = (
        variable.name == plan.level.key("d")
        and plan.level.effects.dosing
        and plan.trials.treatments[0].dose != 0
    )
    for i, interval in enumerate(intervals):
        reason = _by_design(structure, variable, i)
        if not (reason or variable.exchangeable or unreported):
            reason = _by_width(plan, variable, i, interval)
        if (
            unreported
            and reason != NO_EVENTS
            and not structure.users[Parent(variable.symbol, i)] & structure.rank.effects
        ):
            continue
        if reason:
            yield i, reason


def _noisy_risk(plan: Plan) -> Iterator[Finding]:
    """Under a stated vague prior on the baselines, chance in a reference arm passes for a negative slope (van
    Houwelingen and Senn 1999, Stat Med 18:110). Its size is about chance's share of those arms' variance."""
    risk, baselines = plan.level.risk, plan.level.baselines
    if not (risk and baselines) or any(prior.parents for prior in plan.variable[baselines.symbol].priors):
        return
    known, evidence = np.isfinite(risk.covariate.values), Evidence(plan)
    crude = risk.covariate.values[known]
    noise = np.mean(1 / evidence.derivatives(evidence.crude)[1][plan.trials.baseline[known]])
    share = min(noise / crude.var(ddof=1), 1)
    if share > NOISY and plan.variable[baselines.symbol].spread.min() > 2 * crude.std(ddof=1):
        cause = (
            f"Chance makes up about {share:.0%} of the variation between the reference arms. With a "
            "vague prior "
            "on mu, that pulls the slope on baseline risk about as far towards -1, even if there is none."
        )
        remedy = "Remove the prior on mu, so that the spread of the true baselines is estimated."
        yield Finding(tuple(plan.variable[risk.symbol].keys), cause, remedy)


def _by_design(structure: Structure, variable: Variable, i: int) -> str:
    plan, element = structure.plan, Parent(variable.symbol, i)
    if variable is plan.tau and structure.unreplicated:
        return "there are too few studies" if plan.absolute else "no comparison is repeated"
    for member in plan.parameters:
        if (
            member.exchangeable
            and member.exchangeable[1] == variable.symbol
            and len(set(member.classes)) == member.size
        ):
            return "no class has two members"
    if variable.role == "linear" and element in structure.unbounded:
        return NO_EVENTS
    if variable.symbol in plan.level.symbols and element in structure.rank.confounded:
        if variable.dimension == "agent" and structure.underdosed(variable.labels[i]):
            return "the agent has fewer trialled doses than its curve has parameters"
        return "in these trials it trades off exactly against another parameter"
    return ""


def _by_width(plan: Plan, variable: Variable, i: int, interval: Array) -> str:
    prior, risk = variable.priors[i], plan.level.risk
    if risk and risk.symbol == variable.symbol and interval[0] < -1 < 0 < interval[1]:
        # At -1 the treated arms do not follow the baseline at all. Sparse data leave the median near there.
        return "its 95% interval holds both 0 and -1, so the trials cannot tell a slope from chance"
    if prior.parents:
        # Its scale is a parameter, so a vague one stands in.
        prior = Prior(prior.family, (EFFECT_SD * plan.level.unit,))
    sample = np.sqrt(prior_draws(prior)) if variable.on_variance else prior_draws(prior)
    mass = np.diff(np.searchsorted(sample, interval))[0] / len(sample)
    limits = np.array([interval, sample[[len(sample) // 40, -len(sample) // 40]]])
    is_sd = variable.role == "sd"
    if variable.positive and not is_sd:
        limits = np.log(np.maximum(limits, 1e-300))
    width, prior_width = np.diff(limits)[:, 0]
    if width > prior_width * (SD_WIDTH_RATIO if is_sd else WIDTH_RATIO) and mass > PRIOR_MASS:
        return "its 95% interval is over half as wide as its prior's"
    if (
        _is_of_patients(plan, variable)
        and not prior.stated
        and width > prior_width * TAIL_RATIO
        and interval.prod() > 0
    ):
        return "only its prior bounds it, as when a covariate separates the patients' outcomes"
    on_log_scale = variable.positive or any(member.positive for member in _members(plan, variable))
    if on_log_scale and not is_sd and width > np.log(FOLD_RANGE):
        return f"its 95% interval spans more than a {FOLD_RANGE}-fold range"
    return ""


def _is_of_patients(plan: Plan, variable: Variable) -> bool:
    """Whether it is a slope on a covariate of patients."""
    modifiers = (each.symbol for each in plan.level.modifiers if each.covariate.of_patients)
    return bool(plan.adjustment) and variable.symbol in {PROGNOSTIC, *modifiers}


def _members(plan: Plan, variable: Variable) -> list[Variable]:
    """The exchangeable variable whose class mean or SD this is, if there is one."""
    return [member for member in plan.parameters if variable.symbol in (member.exchangeable or ())]


def _finding(structure: Structure, variable: Variable, by_reason: dict[str, list[int]]) -> Finding:
    plan, causes = structure.plan, []
    for reason, elements in by_reason.items():
        why = f"for each, {reason}" if len(elements) > 1 else reason
        causes.append(f"{listing(variable.keys[i] for i in elements)} ({why})")
    flagged = [i for elements in by_reason.values() for i in elements]
    keys = [variable.keys[i] for i in flagged]
    lead = "Its estimate depends" if len(keys) == 1 else "These estimates depend"
    source = "the others in its class" if variable.exchangeable else "the prior"
    cause = f"The data do not identify {', nor '.join(causes)}. {lead} on {source}."
    if plan.level.prefix:
        if variable.role == "linear":
            keys += _effects_resting_on(plan, structure.draws, variable, flagged)
    elif plan.consistent:
        # So do the effects that rest on it, trialled or not.
        treatments = plan.trials.treatments
        lost = structure.rank.confounded & {Parent(variable.symbol, i) for i in flagged}
        nodes = {
            node for i in by_reason.get(NO_EVENTS, ()) for node in structure.users[Parent(variable.symbol, i)]
        }
        if lost:
            nodes |= structure.rank.effects
        agents = {
            treatments[node].agent for node in nodes.union(*(structure.users.get(each, ()) for each in lost))
        }
        resting = [treatments[node] for node in sorted(nodes - {0})]
        resting += [treatment for treatment in plan.questions.predicted if treatment.agent in agents]
        keys += [f"d[{treatment.label}]" for treatment in resting]
    return Finding(tuple(dict.fromkeys(keys)), cause, _remedy(plan, variable, NO_EVENTS in by_reason))


def _remedy(plan: Plan, variable: Variable, sparse: bool) -> str:
    name, level = variable.name, plan.level
    if plan.course and plan.course.only:
        name = name.removeprefix(level.key(""))  # A spec's priors are for all the times.
    if plan.course and any(variable.symbol in block.symbols for block in plan.blocks):
        return (
            f"The trials have too few times to tell: set it with 'fix {name} = ...', or state a prior on it."
        )
    informative = f"state a prior on {name} from outside evidence"
    if all(prior.stated for prior in variable.priors):
        informative = f"make sure that the prior on {name} rests on outside evidence"
    members = _members(plan, variable)
    slopes = {modifier.symbol for modifier in level.modifiers}
    curves = [on.curve for on in level.effects.dosing.values() if name in on.curve.parameters]
    if plan.absolute:
        return f"State the baseline itself, as in 'baseline ~ DISTRIBUTION', or {informative}."
    if variable is plan.tau:
        return (
            f"There are too few studies or events to tell: {informative}, and compare with 'effects fixed'."
        )
    if _is_of_patients(plan, variable):
        if variable.exchangeable:
            return "Do not report it as a finding of its own trials."
        share = (
            "share it with a treatment that has them, "
            if variable.symbol != PROGNOSTIC and variable.size > 1
            else ""
        )
        return f"Too few patient rows show this slope: {share}drop the covariate, or {informative}."
    if any(variable.symbol in block.symbols for block in plan.blocks):
        return f"Too few patients lie between this cut-off and the last: leave it out, or {informative}."
    biases = {modifier.symbol for modifier in level.modifiers if modifier.covariate.bias}
    if biases & {variable.symbol, *(member.symbol for member in members)} and not variable.exchangeable:
        if variable.role == "sd":
            return (
                f"Too few studies have this bias to show how it varies: {informative}, or drop "
                "'exchangeable'."
            )
        return f"Too few comparisons have studies both with and without this bias: {informative}."
    if variable.role == "sd":
        return (
            f"There are too few {'agents or doses' if members else 'studies'} to tell: {informative}, "
            "and try others."
        )
    if variable.exchangeable:
        return "Do not report it as a finding of its own trials."
    if slopes & {variable.symbol, *(member.symbol for member in members)}:
        share = "give it one slope for all treatments, " if variable.size > 1 else ""
        return f"The covariate varies too little within comparisons: {share}drop it, or {informative}."
    if members:
        return (
            f"{'Use broader classes' if variable.dimension else 'Use a simpler dose model'}, or "
            f"{informative}."
        )
    if sparse or not curves or curves[0].stepped:
        return f"Do not report it as a finding of the trials, unless you {informative}."
    if not variable.dimension or len(level.effects.dosing) == 1:
        return f"Use a simpler curve, set it with 'fix {name} = ...', or {informative}."
    share = f"'exchangeable {name}'"
    if name in plan.description.unit_bound:
        share += " and 'common_dose'"
    return f"Borrow from the other agents with {share}, use a simpler curve, or {informative}."
