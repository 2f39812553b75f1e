"""Small-study effects: the comparison-adjusted funnel (Chaimani and Salanti 2012, Res Synth Methods 3:161).

Each comparison is turned so that its pooled effect is positive. Then no name, order or reference can alter
the result, and a positive slope means that small trials show the larger effects. The residuals are
independent of the pooled effects, so turning by those raises no false alarms. If the spec has a `chronology`,
each comparison is instead the newer treatment against the older.
"""

import math
from collections.abc import Iterator

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.analysis.check import Check
from mbdsl.analysis.direct.pairs import Pairs
from mbdsl.analysis.direct.pooling import needs_correction, pool, trial_counts
from mbdsl.analysis.direct.results import ends_of
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import estimate
from mbdsl.data.arithmetic import Array
from mbdsl.diagnostics.refits import NotApplicable, Procedure
from mbdsl.ir.problems import counted
from mbdsl.plan.questions import Questions

FEWEST = 10  # trials for a test (Sterne et al. 2011, BMJ 343:d4002)
LEVEL = 0.05
ALIKE = 0.02  # the least spread of the SEs within comparisons, as a share of their size
METHOD = (
    "Small-study effects were examined in a comparison-adjusted funnel plot (Chaimani and Salanti "
    "2012), with "
    "each comparison turned {}. The trials' results were "
    "regressed on the "
    "standard errors expected from their sizes, with an intercept for each comparison and random effects."
)


def prepare(fit: Fitted) -> Procedure:
    if not _usable(fit.pairs).any():
        dated = (
            " Both of its treatments must be in the 'chronology'." if fit.plan.questions.chronology else ""
        )
        raise NotApplicable(
            f"A funnel needs a comparison with two or more trials and a finite pooled effect.{dated}"
        )
    return Procedure({}, lambda _: funnel(fit.pairs))


def _usable(pairs: Pairs) -> Array:
    """A comparison's only trial is its own centre, so it says nothing."""
    comparisons = (trial_counts(pairs) > 1) & ~needs_correction(pairs)
    if pairs.plan.questions.chronology:
        comparisons &= _towards_newer(pairs) != 0
    return np.asarray(comparisons[pairs.comparison] & pairs.informative)


def _towards_newer(pairs: Pairs) -> Array:
    """1 if a comparison's second treatment is the newer, -1 if its first is, and 0 if that is not stated."""
    chronology, treatments = pairs.plan.questions.chronology, pairs.plan.trials.treatments
    place = {treatment: i for i, alike in enumerate(chronology) for treatment in alike}
    first, second = np.array([place.get(treatment, np.nan) for treatment in treatments])[pairs.compared.T]
    return np.asarray(np.nan_to_num(np.sign(second - first)).astype(int))


class Points:
    """The trials' results as working values at their comparison's common effect (Harbord et al. 2006, Stat
    Med 25:3443). An empty cell then needs no correction."""

    def __init__(self, pairs: Pairs) -> None:
        self.pairs, self.common = pairs, pool(pairs, random=False)
        self.used = np.flatnonzero(_usable(pairs) & np.isfinite(self.common.estimate[pairs.comparison]))
        self.of = np.unique(pairs.comparison[self.used], return_inverse=True)[1]
        self.y, self.variance = (values[self.used] for values in self.common.working)
        self.freedom = len(self.y) - len(set(self.of.tolist()))
        self.trials = len(set(pairs.study[self.used].tolist()))

        # The SE of a log odds ratio grows with the estimate itself, which would look like bias. So it is
        # replaced by the SE that a trial of that size has on average in its comparison.
        smallness = (1 / self._sizes()).sum(axis=1)
        usual = np.bincount(self.of, 1 / smallness) / np.bincount(self.of, 1 / self.variance)
        self.sized = np.isfinite(usual[self.of])
        self.expected = np.where(self.sized, usual[self.of] * smallness, self.variance)
        self.tau_squared = self._heterogeneity()
        self.weight = 1 / (self.expected + self.tau_squared)
        if pairs.plan.questions.chronology:
            self.direction = _towards_newer(pairs)[pairs.comparison[self.used]]
        else:
            self.direction = np.where(self.means(self.y, self.weight) < 0, -1, 1)

    def _sizes(self) -> Array:
        """(points, 2): the exposure of each side, or else its patients. NaN if that is not known."""
        sizes = self.pairs.plan.characteristics.sizes.copy()
        for block in self.pairs.evidence.of_arms:
            sizes[block.arm] = block.inputs.get("exposure", sizes[block.arm])
        return np.asarray(self.pairs.by_group(sizes)[self.pairs.groups[self.used]])

    def means(self, values: Array, weight: Array) -> Array:
        """For each point, the mean in its comparison."""
        return np.asarray((np.bincount(self.of, weight * values) / np.bincount(self.of, weight))[self.of])

    def _heterogeneity(self) -> float:
        """Paule and Mandel's tau squared, common to all the comparisons."""
        from scipy.optimize import brentq

        def excess(tau_squared: float) -> float:
            weight = 1 / (self.variance + tau_squared)
            return float(weight @ (self.y - self.means(self.y, weight)) ** 2) - self.freedom

        top = 2 * float(self.y @ self.y)
        return float(brentq(excess, 0, top, xtol=1e-12 * top)) if excess(0) > 0 else 0.0

    def variance_of(self, coefficient: Array) -> float:
        """Of a weighted sum of the points. Those that share an arm share its error and its random effect."""
        pairs = self.pairs
        published = 1 / pairs.by_group(1 / np.maximum(pairs.evidence.contrast_variance, 1e-100))
        sides = np.where(pairs.published[:, None], published[pairs.groups], self.common.side_variances)[
            self.used
        ]
        sds = np.sqrt(sides * (self.variance / sides.sum(axis=1))[:, None] + self.tau_squared / 2)
        by_arm = np.bincount(pairs.groups[self.used].ravel(), (np.outer(coefficient, [-1, 1]) * sds).ravel())
        return float(by_arm @ by_arm)


def regression(points: Points) -> Row:
    """Empty if the trials are too few, or too alike in size."""
    from scipy.special import stdtr, stdtrit

    weight, se = points.weight, np.sqrt(points.expected)
    x, freedom = (
        points.direction * (se - points.means(se, weight)),
        min(points.freedom - 1, points.trials - 2),
    )
    if points.trials < FEWEST or freedom < 1 or weight @ x**2 < ALIKE**2 * (weight @ se**2):
        return {}
    coefficient = weight * x / (weight @ x**2)
    slope = float(coefficient @ points.y)
    residuals = points.y - points.means(points.y, weight) - slope * x
    dispersion = (residuals**2 / (points.variance + points.tau_squared)).sum() / (points.freedom - 1)
    error = math.sqrt(max(dispersion, 1e-12) * points.variance_of(coefficient))
    margin = float(stdtrit(freedom, 1 - LEVEL / 2)) * error
    centred = points.direction * (points.y - points.common.estimate[points.pairs.comparison[points.used]])
    return {
        "intercept": float(np.average(centred - slope * se, weights=weight)),  # averaged over the comparisons
        "slope": slope,
        "slope_lower": slope - margin,
        "slope_upper": slope + margin,
        "p": 2 * float(stdtr(freedom, -abs(slope) / error)),
        "df": freedom,
    }


def _rows(points: Points) -> Iterator[Row]:
    pairs, trials = points.pairs, points.pairs.plan.trials
    for i, (pair, direction) in enumerate(zip(points.used.tolist(), points.direction.tolist(), strict=True)):
        comparison = pairs.comparison[pair]
        versus, treatment = (trials.treatments[t].label for t in pairs.compared[comparison][::direction])
        yield {
            "study": trials.studies[pairs.study[pair]],
            "treatment": treatment,
            "versus": versus,
            "residual": direction * float(points.y[i] - points.common.estimate[comparison]),
            "se": math.sqrt(points.variance[i]),
            "expected_se": math.sqrt(points.expected[i]),
        }


def funnel(pairs: Pairs) -> Check:
    points = Points(pairs)
    test = regression(points)
    verdict = " ".join(_sentences(points, test))
    index = "study", "treatment", "versus"
    turned = "so that its pooled effect was positive"
    if pairs.plan.questions.chronology:
        turned = "to set the newer treatment against the older, and left out if their order was not stated"
    facts = {"trials": points.trials, **test}
    return Check(verdict, list(_rows(points)), index, facts, method=METHOD.format(turned))


def _small_trials(questions: Questions, slope: float) -> str:
    """What they do, if the slope is real."""
    if not questions.chronology:
        return f"show {'larger' if slope > 0 else 'smaller'} effects"
    if not questions.better:
        return f"show {'higher' if slope > 0 else 'lower'} outcomes on the newer treatment"
    return f"favour the {'newer' if (slope > 0) == (questions.better == 'higher') else 'older'} treatment"


def _sentences(points: Points, test: Row) -> Iterator[str]:
    trials, questions = counted(points.trials, "trial"), points.pairs.plan.questions
    if questions.chronology:
        yield "Each comparison is of the newer treatment against the older."
    if not test and points.trials < FEWEST:
        yield f"Only {trials} share a comparison with another, and a test of asymmetry needs {FEWEST}."
        return
    if not test:
        yield "The trials of each comparison are too alike in size for a test of asymmetry."
        return
    p = "p < 0.001" if test["p"] < 0.001 else f"p = {test['p']:.2g}"
    slope = f"the slope on the standard error is {estimate(ends_of(test, 'slope'))}, {p}"
    if test["p"] >= LEVEL:
        yield f"In {trials} there is no clear sign of small-study effects: {slope}."
        yield "The test has little power, so this does not rule out publication bias."
        return
    yield f"In {trials}, the small ones {_small_trials(questions, test['slope'])}: {slope}."
    yield "Publication bias is one possible cause, and a difference in the patients or methods is another."
    if points.pairs.plan.level.modifiers:
        yield "The test is not adjusted for the model's covariates or bias terms, which may explain this."
    if (points.pairs.published[points.used] & ~points.sized).any():
        yield (
            "Some trials give a contrast and no arm sizes. If it comes from counts, its standard "
            "error depends "
            "on it, and that alone can tilt the funnel. Give each arm's n to remove this."
        )
