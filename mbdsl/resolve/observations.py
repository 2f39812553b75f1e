"""A network's data as blocks of observations, and the rows of the one new arm that predictions are for."""

import numpy as np

from mbdsl.data import Network
from mbdsl.data.observations import Observations
from mbdsl.plan.blocks import WEIGHT, Block
from mbdsl.plan.formulas import names_in, substituted
from mbdsl.plan.predictors import LEVEL
from mbdsl.plan.questions import Outcome
from mbdsl.plan.rewrites import NO_CONTRASTS, with_contrasts
from mbdsl.resolve.likelihoods import Likelihood

GAP = "gap"  # between two cut-offs of an ordinal outcome
NEW_ARM = {"events": 0.0, "later": 0.0} | dict.fromkeys(
    ("n", "total", "mean", "se", "unit", "exposure", "followup", WEIGHT), 1.0
)


def observed_blocks(network: Network, likelihood: Likelihood) -> tuple[Block, ...]:
    blocks = []
    if network.arm_studies:
        points = network.observations if network.case_mix else _with_unreached(network.observations)
        blocks.append(_arms(points, likelihood))
    return (*blocks, *contrast_blocks(network))


def contrast_blocks(network: Network) -> list[Block]:
    """One, or none."""
    studies = [(study.arms, study.estimates, study.covariance) for study in network.contrasts]
    return [with_contrasts(NO_CONTRASTS, studies)] if studies else []


def new_arm(network: Network, likelihood: Likelihood) -> Outcome:
    cutoffs = network.observations.cutoffs
    count = max(len(cutoffs), 1)
    values = {name: np.full(count, value) for name, value in NEW_ARM.items()} | {"cut": np.arange(count)}
    block = _arms(Observations(np.zeros(count, int), values, cutoffs), likelihood)
    return Outcome(block, likelihood.link, likelihood.support, likelihood.threshold, likelihood.settings)


def _arms(points: Observations, likelihood: Likelihood) -> Block:
    equations, symbols = likelihood.equations, tuple[str, ...]()
    if len(points.cutoffs) > 1:
        symbols = (GAP,)
    elif any(GAP in names_in(equation.formula) for equation in equations):
        # With one cut-off there is no gap, and no row looks beyond the first.
        equations = tuple(e._replace(formula=substituted(e.formula, {GAP: "later"})) for e in equations)
    labels = (
        [points.cutoffs[cut] for cut in points.values["cut"]] if points.cutoffs else [""] * len(points.arm)
    )
    crude = substituted(likelihood.link, {"outcome": likelihood.outcomes.crude})
    return Block(
        "arm",
        likelihood.outcomes.family,
        points.arm,
        tuple(labels),
        points.values,
        equations,
        {LEVEL: crude},
        symbols,
        limits=likelihood.limits,
    )


def _with_unreached(points: Observations) -> Observations:
    """An ordinal arm also has a row, with nobody in it, for a cut-off above one that nobody reached.
    Simulated patients can get there."""
    if not points.unreached:
        return points
    arm, cut = np.transpose(points.unreached)
    place = np.searchsorted(points.arm, arm, side="right")
    added = {"events": 0, "n": 0, "total": points.values["total"][place - 1], "cut": cut, "later": 1}
    values = {role: np.insert(column, place, added[role]) for role, column in points.values.items()}
    return Observations(np.insert(points.arm, place, arm), values, points.cutoffs)
