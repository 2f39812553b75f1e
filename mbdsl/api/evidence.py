"""The trials behind a fit, each as a DataFrame."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from mbdsl.analysis import Fitted
from mbdsl.analysis.direct.results import on_scale
from mbdsl.analysis.rows import Row, flat
from mbdsl.api.frames import data_frame
from mbdsl.ir.problems import error

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class EvidenceTables:
    record: Fitted

    def studies(self) -> "pd.DataFrame":
        """Each study's arms and size, its covariates and its risk of bias."""
        return data_frame(map(flat, self.record.studies), "study")

    def covariates(self) -> "pd.DataFrame":
        """The studies' covariates by comparison, for judging transitivity."""
        if not self.record.covariates:
            hint = "name some columns, as in 'describe age, duration'"
            raise error(f"model '{self.record.name}' has no covariates to summarise", hint=hint)
        return data_frame(self.record.covariates, "covariate")

    def trial_results(self, *, scale: Literal["link", "natural"] = "link") -> "pd.DataFrame":
        """What each trial alone says of each two of its treatments, with a 95% confidence interval."""
        return data_frame(self._rows("trial_results", scale), "parameter", "treatment", "versus", "study")

    def pairwise(self, *, scale: Literal["link", "natural"] = "link") -> "pd.DataFrame":
        """A meta-analysis of each direct comparison, with its heterogeneity, beside the network's
        estimate."""
        return data_frame(self._rows("pairwise", scale), "parameter", "treatment", "versus")

    def _rows(self, table: str, scale: str) -> list[Row]:
        views = map(self.record.of_parameter, self.record.views or [None])
        return [row for view in views for row in on_scale(getattr(view, table), view.plan.scale, scale)]
