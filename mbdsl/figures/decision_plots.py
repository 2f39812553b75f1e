"""The `plot` of a decision, and which of its figures a report shows."""

from dataclasses import dataclass

from matplotlib.figure import Figure

from mbdsl.decision import Appraised
from mbdsl.figures import economics
from mbdsl.figures.style import styled

# By the name of the method that draws each, in the report's order.
DECISION_CAPTIONS = {
    "plane": "Options on the frontier give the most for their cost. The slope between two is an ICER.",
    "acceptability": "The probability that each option has the greatest net benefit. "
    "The frontier marks the one to choose on expected net benefit.",
    "information": "What it is worth, for one patient, to remove all uncertainty or one source of it.",
}


@dataclass(frozen=True)
class DecisionPlots:
    """The figures of a decision that has a cost and a benefit."""

    appraised: Appraised

    @styled()
    def plane(self) -> Figure:
        """Costs and benefits against those of the cheapest option, with the frontier."""
        return economics.plane_figure(self.appraised)

    @styled()
    def acceptability(self) -> Figure:
        """The probability that each option has the greatest net benefit, with the frontier."""
        return economics.acceptability_figure(self.appraised)

    @styled()
    def information(self) -> Figure:
        """The EVPI against the threshold, and each source's EVPPI at the first threshold."""
        return economics.information_figure(self.appraised)
