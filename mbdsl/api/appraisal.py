"""One evaluated decision, as the user sees it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mbdsl.analysis.rows import Row
from mbdsl.api.frames import data_frame
from mbdsl.decision import Appraised
from mbdsl.ir.problems import error

if TYPE_CHECKING:
    import pandas as pd

    from mbdsl.figures.decision_plots import DecisionPlots


@dataclass(frozen=True, eq=False, repr=False)
class Appraisal:
    record: Appraised

    @property
    def converged(self) -> bool:
        """If False, a model that it uses cannot be trusted."""
        return self.record.converged

    @property
    def optimal(self) -> str | None:
        """The option with the greatest expected net benefit at the first threshold."""
        return self.record.optimal

    @property
    def notes(self) -> list[str]:
        return self.record.notes

    def quantities(self) -> "pd.DataFrame":
        """A summary of each quantity for each option, and how often it is negative."""
        return data_frame(self.record.quantity_rows(), "quantity", "option")

    def incremental(self) -> "pd.DataFrame":
        """Mean costs and benefits with 95% intervals, dominance, and ICERs with their Monte Carlo errors."""
        return data_frame(self.record.incremental_rows(), "option")

    def net_benefit(self) -> "pd.DataFrame":
        """Net monetary benefit at each threshold, and the probability that each option has the most."""
        return self._at_thresholds(self.record.net_benefit_rows, "option")

    def acceptability(self, thresholds: Sequence[float] | None = None) -> "pd.DataFrame":
        """The acceptability curves. `optimal` marks their frontier, which follows expected net benefit."""
        return data_frame(self.record.acceptability_rows(thresholds), "threshold", "option")

    def value_of_information(self) -> "pd.DataFrame":
        """For one patient: the EVPI (`everything`), and the EVPPI of each uncertain input and each model."""
        return self._at_thresholds(self.record.information_rows, "source")

    def _at_thresholds(self, rows: Iterable[Row], index: str) -> "pd.DataFrame":
        if not self.record.decision.thresholds:
            raise error(
                f"decision '{self.record.decision.name}' has no threshold",
                hint="give it cost, benefit and threshold",
            )
        return data_frame(rows, "threshold", index)

    def draws(self) -> "pd.DataFrame":
        """One row for each draw and option, and a column for each quantity."""
        import pandas as pd

        return pd.DataFrame(self.record.columns()).set_index(["draw", "option"])

    @property
    def plot(self) -> "DecisionPlots":
        """Figures, as in `appraisal.plot.plane()`."""
        from mbdsl.figures.decision_plots import DecisionPlots

        return DecisionPlots(self.record)

    def _repr_html_(self) -> str:
        from mbdsl.report.page import notebook_html

        return notebook_html(self.record)

    def __repr__(self) -> str:
        verdict = f": {self.optimal} is optimal" if self.optimal else ""
        warning = "" if self.converged else ", NOT TRUSTWORTHY"
        return f"<Appraisal of '{self.record.decision.name}'{verdict}{warning}>"
