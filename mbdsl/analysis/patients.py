"""What is read from the patients' own likelihood after a fit: its residual SDs, and its error of
integration."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mbdsl.analysis.estimates import stretched
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import summarise
from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.evidence import by_row
from mbdsl.plan.units import SQUARES, SUMMARY
from mbdsl.plan.variables import Draws

MOST_POINTS, MOST_VALUES = 65_536, 5e7
GROWTH, CHECKED_DRAWS, SD_DRAWS = 4, 40, 500


def _at_rows(plan: Plan, draws: Draws, arms: Array, count: int) -> Iterator[dict[str, Array]]:
    """What the block starts from in each of some draws, a few at a time."""
    etas = zip(plan.predictors, np.hsplit(arms, len(plan.predictors)), strict=True)
    values = by_row(plan, plan.blocks[0], {**draws, **{each.named("eta"): eta for each, eta in etas}})
    for some in np.array_split(stretched(np.arange(len(arms)), count), count // 4):
        yield {name: each[some] for name, each in values.items()}


def residual_sds(plan: Plan, draws: Draws, arms: Array) -> Iterator[Row]:
    """Given the rest, an arm's residual variance is its sum of squares over a chi-squared variate."""
    block, rng = plan.blocks[0], np.random.default_rng(plan.seed)
    squares = np.vstack([block.solved(each)[SQUARES] for each in _at_rows(plan, draws, arms, SD_DRAWS)])
    own = np.flatnonzero(block.inputs["patients"])
    squares = np.tile(squares[:, own], (10, 1))
    sds = np.sqrt(squares / rng.chisquare(block.inputs["patients"][own], squares.shape))
    for arm, summary in zip(block.arm[own].tolist(), summarise(sds), strict=True):
        study = plan.trials.studies[plan.trials.study[arm]]
        yield {"study": study, "treatment": plan.trials.arm_labels[arm], **summary}


def with_points(plan: Plan, points: int) -> Plan:
    """Each arm of summaries is averaged over this many typical patients."""
    assert plan.adjustment
    adjustment, (block, *others) = replace(plan.adjustment, points=points), plan.blocks
    *own, units = block.units
    x = adjustment.averaged_over(units.row, plan.trials.study[units.row])
    units = units._replace(inputs={**units.inputs, f"{SUMMARY}_x": x})
    return replace(plan, adjustment=adjustment, blocks=(replace(block, units=(*own, units)), *others))


def most_error(plan: Plan) -> float:
    """In posterior SDs: the Monte Carlo error of a mean, at an ESS of 1000 or the higher one that was asked
    for."""
    return float(max(plan.ess, 1000) ** -0.5)


def most_points(plan: Plan) -> int:
    assert plan.adjustment
    values = len(plan.blocks[0].units[-1].row) * len(plan.adjustment.covariates)
    # The check of a fit takes GROWTH squared times its points.
    return int(min(MOST_POINTS, 2 ** np.floor(np.log2(MOST_VALUES / values / GROWTH**2))))


def integration_errors(plan: Plan, draws: Draws, arms: Array) -> dict[int, float]:
    """For the plan's number of points and some larger ones, the SD over the posterior of the change in the
    log likelihood when far more are used. No posterior mean can move by more than that many of its own
    SDs."""
    assert plan.adjustment
    some = list(_at_rows(plan, draws, arms, CHECKED_DRAWS))

    def log_likelihoods(points: int) -> Array:
        block = with_points(plan, points).fitted_blocks[0]
        summed = [block.solved(each)[f"{SUMMARY}_sum"] @ block.inputs["share"] for each in some]
        return np.concatenate(summed)

    counts = [plan.adjustment.points * GROWTH**turn for turn in range(3)]
    reference = log_likelihoods(counts.pop())
    return {points: float(np.std(log_likelihoods(points) - reference)) for points in counts}
