"""A simulation, as the user sees it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mbdsl.api.frames import data_frame
from mbdsl.ir.problems import error
from mbdsl.simulation.performance import Series, Simulated

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """The refits of simulated datasets. Those that could not be trusted are counted, and left out.

    With several sizes of a planned trial, each table has a further index: the size of all its arms together.
    """

    series: Series

    @property
    def record(self) -> Simulated:
        """Of the first size."""
        return self.series.runs[0]

    @property
    def failed(self) -> int:
        return sum(run.failed for run in self.series.runs)

    def _table(self, name: str, *index: str) -> "pd.DataFrame":
        if len(self.series.runs) > 1:
            return data_frame(self.series.rows(name), "size", *index)
        return data_frame(getattr(self.record, f"{name}_rows")(), *index)

    def performance(self) -> "pd.DataFrame":
        """Bias and RMSE of the posterior median, and coverage and width of the 95% interval."""
        if not self.record.scored:
            raise error(
                "the real trials did not come from the stated values, so bias has no meaning here",
                hint="drop the trial, or the true values",
            )
        return self._table("performance", "parameter")

    def success(self) -> "pd.DataFrame":
        """The probability that each arm of the planned trial succeeds against its control."""
        return self._of_trial("success", "comparison")

    def precision(self) -> "pd.DataFrame":
        """The network's precision now, and what is expected with the planned trial."""
        return self._of_trial("precision", "parameter")

    def _of_trial(self, name: str, index: str) -> "pd.DataFrame":
        if self.record.now is None:
            raise error("this simulation has no planned trial", hint="give trial=mbdsl.Trial(...)")
        return self._table(name, index)

    def value_of_information(self) -> "pd.DataFrame":
        """The EVSI of each size of the trial for one patient, beside the EVPPI of its model and the EVPI."""
        if not self.series.information:
            raise error("this simulation informs no decision", hint='give a trial, and decision="NAME"')
        return data_frame(self.series.information, "threshold", "size").sort_index()

    def datasets(self) -> "pd.DataFrame":
        """Each trustworthy refit: the true value, the estimate, and the share of the draws below the
        truth."""
        return self._table("datasets", "dataset", "parameter")

    def plot(self) -> "Figure":
        """The planned trial's probability of success, and any EVSI, against its size."""
        from mbdsl.figures.planning import sizes_figure

        return sizes_figure(self.series)

    def save(self, folder: str | Path) -> None:
        """Write the results as a page, as JSON and as CSV. No file is ever replaced."""
        from mbdsl.archive.simulations import save

        save(self.series, Path(folder))

    def __repr__(self) -> str:
        datasets = sum(len(run.results) for run in self.series.runs)
        return f"<Simulation of '{self.record.plan.name}': {datasets} datasets, {self.failed} failed>"
