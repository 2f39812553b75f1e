"""The figures of the evidence behind a fit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from matplotlib.figure import Figure

from mbdsl.analysis import Fitted
from mbdsl.analysis.estimates import named
from mbdsl.figures import bias, bubbles, direct
from mbdsl.figures.contributions import contributions_figure
from mbdsl.figures.direct import Labels
from mbdsl.figures.sheet import Target, drawing

MOST_PAGES_IN_REPORT = 6  # of the trials' own results


def _listed(treatments: Labels) -> Labels:
    return None if treatments is None else named(treatments)


@dataclass(frozen=True)
class EvidencePlots:
    """One treatment chooses all its direct comparisons, and several choose those among them."""

    fit: Fitted

    def parameter(self, name: str) -> "EvidencePlots":
        """These figures for one treated parameter. By default they are of the first."""
        return EvidencePlots(self.fit.of_parameter(name))

    def pairwise(self, treatments: Labels = None, *, ax: Target = None) -> Figure:
        """Each pairwise meta-analysis beside the network's estimate."""
        with drawing(ax):
            return direct.pairwise_figure(self.fit.of_parameter(), _listed(treatments))

    def trials(self, treatments: Labels = None, *, page: int = 1, ax: Target = None) -> Figure:
        """Each trial's own result, above its comparison's pairwise and network estimates."""
        with drawing(ax):
            return direct.trials_figure(self.fit.of_parameter(), _listed(treatments), page)

    def bubbles(
        self, covariate: str | None = None, treatments: Labels = None, *, ax: Target = None
    ) -> Figure:
        """The trials' results against a column of `regress` or `describe`. The default is the first."""
        with drawing(ax):
            return bubbles.bubble_figure(self.fit.of_parameter(), covariate, _listed(treatments))

    def contributions(
        self, by: Literal["comparison", "study", "risk_of_bias"] = "comparison", *, ax: Target = None
    ) -> Figure:
        """The shares of `diagnose contributions` in each estimate."""
        with drawing(ax):
            return contributions_figure(self.fit.of_parameter(), by)

    def funnel(self, *, ax: Target = None) -> Figure:
        """The comparison-adjusted funnel plot of `diagnose funnel`."""
        with drawing(ax):
            return bias.funnel_figure(self.fit.of_parameter())

    def thresholds(self, by: Literal["comparison", "study"] = "comparison", *, ax: Target = None) -> Figure:
        """Each result with the interval in which it leaves the best treatment as it is."""
        with drawing(ax):
            return bias.thresholds_figure(self.fit.of_parameter(), by)


def for_report(fit: Fitted, is_base_case: bool) -> Iterator[tuple[str, str, Callable[[], Figure]]]:
    """The section, kind and drawing of each figure. One that does not apply raises an error when drawn."""
    if fit.plan.course and not (fit.plan.survival and fit.plan.survival.proportional):
        for name in fit.views:
            for section, kind, draw in for_report(fit.of_parameter(name), is_base_case):
                yield section, f"{kind}-{name}", draw
        return
    plots = EvidencePlots(fit)
    regressed = {modifier.covariate.column for modifier in fit.plan.level.regressions}
    # The slope of a covariate of patients does not come from the trials' results, so a line through them
    # would mislead.
    of_patients = {each.column for each in fit.plan.adjustment.covariates} if fit.plan.adjustment else set()
    drawn = (column for column in bubbles.covariates(fit.plan) if column not in of_patients)
    for column in (column for column in drawn if is_base_case or column in regressed):
        section = "effects" if column in regressed else "trials"
        yield section, f"bubbles-{column}", partial(plots.bubbles, column)
    if is_base_case:
        count = len(direct.pages(fit))
        if len(fit.pairwise) > 1 or count > MOST_PAGES_IN_REPORT:
            yield "trials", "pairwise", plots.pairwise
        for page in range(1, count + 1) if count <= MOST_PAGES_IN_REPORT else ():
            yield "trials", f"trials-{page}", partial(plots.trials, page=page)
    yield "checks", "contributions", plots.contributions
    yield "checks", "contributions-by-study", partial(plots.contributions, "study")
    yield "checks", "contributions-by-risk", partial(plots.contributions, "risk_of_bias")
    yield "checks", "funnel", plots.funnel
    yield "checks", "thresholds", plots.thresholds
    yield "checks", "thresholds-by-study", partial(plots.thresholds, "study")
