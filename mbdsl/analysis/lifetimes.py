"""The median, the mean and the restricted mean time to the event, from each survival curve."""

from collections.abc import Iterator, Sequence

import numpy as np

from mbdsl.analysis.estimates import Estimates
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import LEVEL, quantile_points
from mbdsl.analysis.times import RESTRICTED_MEAN, course_of, integral
from mbdsl.data.arithmetic import Array
from mbdsl.data.trials import Treatment
from mbdsl.plan.comparable import within_reach
from mbdsl.plan.course import TIME
from mbdsl.plan.questions import At
from mbdsl.plan.survival import CUMULATIVE

# log(t / T) is the sinh of these, which are dense near T and reach from T / e^16 to T e^100.
STEP = 0.04
GRID = np.arange(-3.5, 5.3, STEP)
NEGLIGIBLE = 1e-4  # of the mean: what the tail beyond the grid may still add for each unit of log time


def medians_and_means(
    estimates: Estimates, treatments: Sequence[Treatment], at: At | None = None
) -> tuple[Array, Array]:
    """Each is (draws, treatments), and is infinite where the curve does not fall far or fast enough."""
    assert estimates.plan.survival
    curve = course_of(estimates, CUMULATIVE, treatments, at)
    logs, shape = np.log(estimates.plan.survival.centre) + np.sinh(GRID), (estimates.size, len(treatments))
    median, mean, height = np.full(shape, np.inf), np.zeros(shape), np.zeros(shape)
    earlier, before = logs[0], np.full(shape, -700.0)
    for log_time, width in zip(logs, STEP * np.cosh(GRID), strict=True):
        with np.errstate(all="ignore"):
            # The log of the cumulative hazard, over that at the median. It is nearly straight in log time.
            now = np.fmax(np.log(curve(np.exp(log_time)) / np.log(2)).clip(max=700), before)
            height = np.exp(log_time - np.log(2) * np.exp(now))
        first = (now >= 0) & (before < 0)
        median[first] = np.exp(earlier - (log_time - earlier) * before[first] / (now - before)[first])
        mean += width * height
        earlier, before = log_time, now
    return median, np.where(height < NEGLIGIBLE * mean, mean, np.inf)


def lifetimes(
    estimates: Estimates, treatments: Sequence[Treatment], at: At | None = None, level: float = LEVEL
) -> Iterator[Row]:
    """A mean whose interval is not finite is left out. A mean always rests on extrapolation. The restricted
    mean is up to the time of the model's answers."""
    treatments, end = within_reach(estimates.plan, treatments), float(estimates.population(at)[TIME])
    answers = dict(zip(("median", "mean"), medians_and_means(estimates, treatments, at), strict=True))
    answers[RESTRICTED_MEAN] = integral(estimates, treatments, end, at, absolute=True)
    for answer, draws in answers.items():
        points = np.quantile(draws, quantile_points(level), axis=0, method="inverted_cdf").T.tolist()
        for treatment, (median, lower, upper) in zip(treatments, points, strict=True):
            if answer == "median" or np.isfinite(upper):
                reached = end if answer == RESTRICTED_MEAN else median
                beyond = estimates.extrapolated(treatment, {TIME: reached}, absolute=True)
                yield {
                    "answer": answer,
                    "treatment": treatment.label,
                    "median": median,
                    "lower": lower,
                    "upper": upper,
                    "extrapolated": answer == "mean" or beyond or estimates.beyond(at),
                }
