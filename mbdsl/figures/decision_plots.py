"""The `plot` of a decision, and which of its figures a report shows."""

from dataclasses import dataclass

from matplotlib.figure import Figure

from mbdsl.decision import Appraised
from mbdsl.figures import economics, modelling
from mbdsl.figures.sheet import Target, drawing

# By the name of the method that draws each, in the report's order.
DECISION_CAPTIONS = {
    "plane": "Options on the frontier give the most for their cost.",
    "acceptability": "Each curve is the probability that an option has the greatest net benefit.",
    "information": "Each is the worth of removing all uncertainty, or one source of it.",
    "tornado": "The deterministic incremental net benefit as each source goes across its 95% interval, with "
    "the rest held still. A bar that crosses 0 changes which of the two options is better.",
    "trace": "The mean share of the cohort in each state over time, for each option.",
}


@dataclass(frozen=True)
class DecisionPlots:
    """The figures of a decision. All but the trace need a cost and a benefit."""

    appraised: Appraised

    def plane(self, *, ax: Target = None) -> Figure:
        """Costs and benefits against those of the cheapest option, with the frontier."""
        with drawing(ax):
            return economics.plane_figure(self.appraised)

    def acceptability(self, *, ax: Target = None) -> Figure:
        """The probability that each option has the greatest net benefit, with the frontier."""
        with drawing(ax):
            return economics.acceptability_figure(self.appraised)

    def information(self, *, ax: Target = None) -> Figure:
        """The EVPI against the threshold, and each source's EVPPI at the first threshold."""
        with drawing(ax):
            return economics.information_figure(self.appraised)

    def tornado(self, option: str | None = None, versus: str | None = None, *, ax: Target = None) -> Figure:
        """The one-way analysis. The default options are the two with the most expected net benefit."""
        with drawing(ax):
            return modelling.tornado_figure(self.appraised, option, versus)

    def trace(self, *, ax: Target = None) -> Figure:
        """The mean share of the cohort in each state over time: a panel for each state, a line for each
        option."""
        with drawing(ax):
            return modelling.trace_figure(self.appraised)
