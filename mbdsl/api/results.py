"""All the fits and decisions of a spec, as the user sees them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mbdsl.api.appraisal import Appraisal
from mbdsl.api.fit import Fit
from mbdsl.api.frames import data_frame
from mbdsl.results import Run
from mbdsl.results.beside import sensitivity, side_by_side

if TYPE_CHECKING:
    import pandas as pd

    from mbdsl.figures.methods import ResultsPlots


class Results(Mapping[str, Fit]):
    """The fit of each model, by name, and in `decisions` the appraisal of each decision."""

    def __init__(self, record: Run) -> None:
        self.record = record
        source = replace(record, models={}, decisions={})
        self.models = {name: Fit(fit, source) for name, fit in record.models.items()}
        self.decisions = {name: Appraisal(decision) for name, decision in record.decisions.items()}

    def __getitem__(self, name: str) -> Fit:
        return self.models[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.models)

    def __len__(self) -> int:
        return len(self.models)

    @property
    def converged(self) -> bool:
        """If False, some fit or check cannot be trusted."""
        return self.record.converged

    def comparison(self) -> "pd.DataFrame":
        """DIC, pD, residual deviance and between-study SD. DICs compare only within one `dataset`."""
        return data_frame(self.record.comparison_rows(), "model")

    def sensitivity(self, outcome: str | None = None) -> "pd.DataFrame":
        """Each effect of a base case, and the same in its sensitivity analyses, on the natural scale.
        `outcome` is a title, or the name of one of its models. The default is the first."""
        rows = sensitivity(self.record.models, self.record.outcome(outcome)).rows()
        return data_frame(rows, "treatment", "versus", "model")

    def outcomes(self) -> "pd.DataFrame":
        """The effects of each outcome's base case, on the natural scale, if two or more have any in
        common."""
        rows = side_by_side(self.record.models, self.record.outcomes).rows() if self.models else ()
        return data_frame(rows, "treatment", "versus", "model")

    def loo(self) -> "pd.DataFrame":
        """The models that have `diagnose loo`, each against the best of its group, with a standard error."""
        return data_frame(self.record.loo_rows, "model")

    def incremental(self) -> "pd.DataFrame":
        """The incremental analysis of every cost-effectiveness decision."""
        economic = {name: each for name, each in self.record.decisions.items() if each.decision.economic}
        rows = (
            {"decision": name, **row} for name, each in economic.items() for row in each.incremental_rows()
        )
        return data_frame(rows, "decision", "option")

    def classes(self) -> "pd.DataFrame":
        """Class means and SDs, with positive parameters such as ED50 on their natural scale."""
        return data_frame(self.record.class_rows(), "model", "parameter", "statistic")

    def save(self, folder: str | Path) -> None:
        """Write the report, tables, figures, draws, programs and inputs. `mbdsl.open` reads them back."""
        from mbdsl.archive.writing import save

        save(self.record, Path(folder))

    @property
    def plot(self) -> "ResultsPlots":
        """Figures of several models, as in `results.plot.curves()`."""
        from mbdsl.figures.methods import ResultsPlots

        return ResultsPlots(self.record)

    def _repr_html_(self) -> str:
        from mbdsl.report.page import notebook_html

        return notebook_html(self.record)

    def __repr__(self) -> str:
        warning = "" if self.converged else ", NOT TRUSTWORTHY"
        return f"<Results of {', '.join([*self, *self.decisions])}{warning}>"


def open(folder: str | Path) -> Results:
    """The results that `mbdsl run --out`, or `Results.save`, put in a folder."""
    from mbdsl.archive.reading import read

    return Results(read(Path(folder)))
