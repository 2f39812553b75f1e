"""A simulation, as the user sees it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mbdsl.analysis.rows import Row
from mbdsl.api.frames import data_frame
from mbdsl.ir.problems import error
from mbdsl.simulation.performance import FIELDS, Simulated

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """The refits of simulated datasets. Those that could not be trusted are counted, and left out."""

    record: Simulated

    @property
    def failed(self) -> int:
        return self.record.failed

    def performance(self) -> "pd.DataFrame":
        """Bias and RMSE of the posterior median, and coverage and width of the 95% interval."""
        if not self.record.scored:
            raise error(
                "the real trials did not come from the stated values, so bias has no meaning here",
                hint="drop the trial, or the true values",
            )
        return data_frame(self.record.performance_rows(), "parameter")

    def success(self) -> "pd.DataFrame":
        """The probability that each arm of the planned trial beats its control."""
        return self._of_trial(self.record.success_rows(), "comparison")

    def precision(self) -> "pd.DataFrame":
        """The network's precision now, and what is expected with the planned trial."""
        return self._of_trial(self.record.precision_rows(), "parameter")

    def _of_trial(self, rows: Iterator[Row], index: str) -> "pd.DataFrame":
        if self.record.now is None:
            raise error("this simulation has no planned trial", hint="give trial=mbdsl.Trial(...)")
        return data_frame(rows, index)

    def datasets(self) -> "pd.DataFrame":
        """Each trustworthy refit: the true value, the estimate, and the share of the draws below the
        truth."""
        rows = (
            {"dataset": number, "parameter": key, **dict(zip(FIELDS, own, strict=True))}
            for number, result in enumerate(self.record.results, 1)
            if result["converged"]
            for key, own in zip(self.record.keys, zip(*result["values"], strict=True), strict=True)
        )
        return data_frame(rows, "dataset", "parameter")

    def __repr__(self) -> str:
        return (
            f"<Simulation of '{self.record.plan.name}': {len(self.record.results)} datasets, "
            f"{self.failed} failed>"
        )
