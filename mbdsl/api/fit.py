"""One fitted model, as the user sees it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from mbdsl.analysis.check import Check
from mbdsl.analysis.deviance import Goodness
from mbdsl.analysis.identification import Finding
from mbdsl.analysis.rows import flat
from mbdsl.analysis.summaries import LEVEL, Summary, parameter_summaries
from mbdsl.api.answers import Answers
from mbdsl.api.evidence import EvidenceTables
from mbdsl.api.frames import data_frame
from mbdsl.archive.inputs import of_one_model
from mbdsl.ir.problems import error
from mbdsl.results import Run

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from mbdsl.figures.methods import FitPlots


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Answers, EvidenceTables):
    source: Run | None = None  # the run that it is a model of, with no fits. A check's own fit has none

    @property
    def converged(self) -> bool:
        """If False, no number from this fit can be trusted, and `failure` says why."""
        return self.record.converged

    @property
    def failure(self) -> Finding | None:
        return self.record.failure

    @property
    def warnings(self) -> list[Finding]:
        """The parameters that the data do not identify."""
        return self.record.warnings

    @property
    def goodness(self) -> Goodness:
        """Data points, residual deviance, pD, DIC and the Monte Carlo error of DIC."""
        return self.record.goodness

    @property
    def checks(self) -> Mapping[str, Check]:
        """By `diagnose` word."""
        return self.record.checks

    @cached_property
    def _further(self) -> dict[str, "Fit"]:
        return {word: Fit(record) for word, record in self.record.further.items()}

    @property
    def ume(self) -> "Fit | None":
        """The unrelated mean effects fit, if the model has `diagnose ume`."""
        return self._further.get("ume")

    @property
    def split(self) -> "Fit | None":
        """The fit with a free effect for each treatment, if `diagnose ume` or `additivity` needed it."""
        return self._further.get("split")

    @property
    def interaction(self) -> "Fit | None":
        """The design-by-treatment interaction fit, if `diagnose ume` needed it."""
        return self._further.get("interaction")

    @property
    def baseline(self) -> "Fit | None":
        """The synthesis of the reference arms, if the model has `baseline pooled`."""
        return self._further.get("baseline")

    def parameters(self, *, level: float = LEVEL) -> "pd.DataFrame":
        """Mean, SD, median, interval, R-hat and ESS of each parameter."""
        summaries = self.record.summaries
        if level != LEVEL:
            drawn: dict[str, Summary] = {}
            for fit in filter(None, (self.record.baseline, self.record)):
                drawn |= parameter_summaries(fit.plan, fit.posterior, level)
            summaries = {key: drawn[key] for key in summaries}
        return data_frame(({"parameter": key, **row} for key, row in summaries.items()), "parameter")

    def deviance(self) -> "pd.DataFrame":
        """The posterior mean residual deviance of each data point, and its leverage."""
        return data_frame(point._asdict() for point in self.record.points)

    def check(self, word: str) -> "pd.DataFrame":
        """The table of one `diagnose` word, such as "nodesplit". Its sentences are `checks[word].verdict`."""
        if word not in self.checks:
            raise error(f"model '{self.record.name}' has no check '{word}'", hint=f"add 'diagnose {word}'")
        return data_frame(map(flat, self.checks[word].rows), *self.checks[word].index)

    def priors(self) -> "pd.DataFrame":
        """Every prior that was used, the defaults too."""
        return data_frame((row._asdict() for row in self.record.priors), "parameter")

    @cached_property
    def draws(self) -> "xr.DataTree":
        """The labelled posterior draws, and the log likelihood of each study."""
        from mbdsl.api.draws import draws_tree

        return draws_tree(self.record)

    def save(self, folder: str | Path) -> None:
        """Write a results folder for this model alone. `mbdsl.open(folder)[name]` reads it back."""
        from mbdsl.archive.writing import save

        if self.source is None:
            raise error(
                "this fit is part of another model's", hint="save that model, which holds this fit too"
            )
        name, inputs = self.record.name, self.source.inputs
        save(
            replace(self.source, inputs=of_one_model(inputs, name), models={name: self.record}), Path(folder)
        )

    @property
    def plot(self) -> "FitPlots":
        """Figures, as in `fit.plot.forest()`."""
        from mbdsl.figures.methods import FitPlots

        return FitPlots(self.record)

    def _repr_html_(self) -> str:
        from mbdsl.report.page import notebook_html

        return notebook_html(self.record)

    def __repr__(self) -> str:
        verdict = "converged" if self.converged else "NOT TRUSTWORTHY"
        return f"<Fit of '{self.record.name}': DIC {self.goodness.dic:.1f}, {verdict}>"
