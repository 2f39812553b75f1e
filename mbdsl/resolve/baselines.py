"""Each study's own baseline, and the prior on it."""

import numpy as np

from mbdsl.data import Network
from mbdsl.data.arithmetic import Array
from mbdsl.ir.problems import error
from mbdsl.plan import Plan
from mbdsl.plan.design import Design, pooled
from mbdsl.plan.predictors import Baselines
from mbdsl.plan.priors import EFFECT_SD, Parent, Prior, Shift
from mbdsl.resolve.declarations import Declarations, Element, normal

SHIFT_SD = 3.0  # in SDs of the baselines: one feature of the design may explain all their spread
MOST_NEARNESS = 1.0


def resolve_baselines(declared: Declarations, network: Network, crude: Array, plan: Plan) -> Baselines | None:
    """A stated prior is on each study's first arm, as in BUGS. The default one is on the average of its arms,
    since a prior on one arm favours the others, and which arm is first depends on their names."""
    if not network.arm_studies:
        return None
    unit, risk = plan.level.unit, plan.level.risk
    studies, stated = np.arange(network.arm_studies), bool(declared.stated("mu"))
    averaged = np.arange(len(network.studies)) < (0 if stated else network.arm_studies)
    centres = np.where(
        averaged, network.by_study(crude) / np.bincount(network.study), crude[network.baseline]
    )
    defaults = [normal(centre, EFFECT_SD * unit) for centre in centres[studies]]
    text = vague = f"normal(the study's crude value, {EFFECT_SD * unit:.4g})"
    if risk and not stated:
        # With unrelated baselines, chance in a reference arm would pass for a negative slope (van
        # Houwelingen and Senn 1999, Stat Med 18:110). So their true distribution is estimated.
        known = np.isfinite(risk.covariate.values)
        values = risk.covariate.values[known]
        spread = max(unit, float(values.std()))
        overall = [Element(None, normal(values.mean(), EFFECT_SD * spread))]
        mean = declared.declare("mu.mean", "mu_mean", "nonlinear", "study", overall)
        sd = declared.standard_deviation("mu.sd", "mu_sd", spread)
        drawn = Prior("normal", (Parent(mean.symbol), Parent(sd.symbol)))
        defaults = [drawn if known[study] else defaults[study] for study in studies]
        text = "normal(mu.mean, mu.sd)"
        features = _design_features(plan, known)
        if features.size:
            numbers = range(1, features.shape[1] + 1)
            slopes = [Element(str(number), normal(0, SHIFT_SD * spread)) for number in numbers]
            shift = declared.declare("mu.shift", "mu_shift", "nonlinear", "feature", slopes)
            for study, row in zip(np.flatnonzero(known).tolist(), features.tolist(), strict=True):
                defaults[study] = drawn._replace(shift=Shift(shift.symbol, tuple(row)))
            text = "normal(mu.mean + mu.shift * the study's design, mu.sd)"
        averaged &= ~known
        if not known[studies].all():
            text += f", or without the reference {vague}"
    elements = [Element(network.studies[study], defaults[study], typical=centres[study]) for study in studies]
    mu = declared.declare("mu", "mu", "baseline", "study", elements, default_text=text)
    return Baselines(mu.symbol, studies, averaged)


def check_clear_of_limits(declared: Declarations, plan: Plan) -> None:
    """Near a limit of the risk, a vague prior on each baseline draws the effects towards 0, and more trials
    only make that surer. In simulations the bias, in standard errors, was up to 0.4 times `nearness`."""
    block, model = plan.blocks[0], declared.model
    if not block.limits or declared.stated("mu"):
        return
    events = block.inputs["events"]
    counts = np.where(np.isfinite(block.limits)[:, None], [events, block.inputs["n"] - events], np.inf)
    fewest = np.full(len(plan.trials.studies), np.inf)
    np.minimum.at(fewest, plan.trials.study[block.arm], counts.min(axis=0))
    fewest = np.delete(fewest, sorted(plan.omitted))
    nearness = np.sum(1 / (1 + fewest)) / np.sqrt(len(fewest))
    if nearness > MOST_NEARNESS:
        cause = (
            f"too many arms have a risk near 0 or 1 for 'link {model.link_name}', "
            f"which would draw the {plan.scale.effect} towards no effect"
        )
        hint = (
            "use 'link logit' and a 'baseline'; the absolute effects then include risk ratios and differences"
        )
        raise error(cause, model.origin.of("link"), hint)


def _design_features(plan: Plan, known: Array) -> Array:
    """(known studies, features): centred, orthogonal columns that span whatever the mean effects depend on.

    The slope rests on how baselines vary among studies that are otherwise alike. If sicker patients get
    another drug, that variation is far less than the whole, and one common mean would barely shrink it.
    """
    assert plan.level.risk
    trials, design, slope = plan.trials, Design(plan), plan.level.risk.symbol
    matrix, _ = design.matrix(lambda variable, i: None if variable.symbol == slope else pooled(variable, i))
    by_arm = matrix[design.row]
    against_first = by_arm - by_arm[trials.baseline[trials.study]]
    columns = (trials.by_study(against_first.T) / (np.bincount(trials.study) - 1)).T[known]
    ranges = np.ptp(columns, axis=0)
    columns = (columns - columns.mean(axis=0))[:, ranges > 1e-9] / ranges[ranges > 1e-9]
    directions, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray((directions * sizes)[:, sizes > 1e-4])
