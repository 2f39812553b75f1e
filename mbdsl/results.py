"""All the fits of a spec, and how they compare."""

import platform
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mbdsl.analysis.contrasts import Row
from mbdsl.analysis.fit import Fit, named_fits
from mbdsl.analysis.frames import data_frame
from mbdsl.analysis.summaries import class_summaries
from mbdsl.decision import Appraisal
from mbdsl.diagnostics.loo import compare
from mbdsl.ir import Spec
from mbdsl.ir.problems import counted

if TYPE_CHECKING:
    import pandas as pd

    from mbdsl.figures.methods import ResultsPlots


class Compared(NamedTuple):
    name: str
    fit: Fit
    dataset: int  # Only fits to the same data are ever compared.
    delta_dic: (
        float | None
    )  # above the least of its dataset; None if it has no trusted rival, or is not trusted


def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("mbdsl", "jax", "jaxlib", "numpyro", "numpy")}
    return libraries | {"python": platform.python_version()}


@dataclass(frozen=True, eq=False, repr=False)
class Results(Mapping[str, Fit]):
    """The fit of each model, by name, and the appraisal of each decision."""

    spec: Spec  # as it was run
    models: Mapping[str, Fit]
    decisions: Mapping[str, Appraisal]
    typed: str = ""  # the file that it came from, comments and all
    versions: Mapping[str, str] = field(default_factory=_versions)

    def __getitem__(self, name: str) -> Fit:
        return self.models[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.models)

    def __len__(self) -> int:
        return len(self.models)

    @property
    def fits(self) -> dict[str, Fit]:
        """Each model's fit, and those of `diagnose ume`: `emax.split` and `emax.ume`."""
        found: dict[str, Fit] = {}
        for name, fit in self.items():
            found |= {name: fit} | {
                f"{name}.{k}": other for k, other in fit.diagnostics.items() if k != "baseline"
            }
        return found

    @property
    def every_fit(self) -> dict[str, Fit]:
        return named_fits(self.models)

    @property
    def converged(self) -> bool:
        return not self.failures

    @property
    def failures(self) -> list[tuple[str, str]]:
        """Each fit or check that cannot be trusted, and why."""
        found = [(name, str(fit.failure)) for name, fit in self.fits.items() if fit.failure]
        for name, fit in self.items():
            for word, failures in (
                (word, check.failures) for word, check in fit.checks.items() if check.failures
            ):
                more = f" So it is with {counted(len(failures) - 1, 'other refit')}." * bool(failures[1:])
                found.append((f"{name}.{word}", failures[0] + more))
        return found

    def loo_rows(self) -> list[Row]:
        return compare({name: fit.checks["loo"] for name, fit in self.items() if "loo" in fit.checks})

    def loo(self) -> "pd.DataFrame":
        """The models that have `diagnose loo`, each against the best of its group, with a standard error."""
        return data_frame(self.loo_rows(), "model")

    def compared(self) -> list[Compared]:
        datasets: dict[str, dict[str, Fit]] = {}
        for name, fit in self.fits.items():
            datasets.setdefault(fit.lowered.network.fingerprint, {})[name] = fit
        rows = []
        for number, fits in enumerate(datasets.values(), 1):
            trusted = [fit.goodness.dic for fit in fits.values() if fit.converged]
            for name, fit in fits.items():
                ranked = fit.converged and len(trusted) > 1
                rows.append(Compared(name, fit, number, fit.goodness.dic - min(trusted) if ranked else None))
        return rows

    def comparison(self) -> "pd.DataFrame":
        """DIC, pD, residual deviance and between-study SD. DICs compare only within one `dataset`."""
        return data_frame(self.comparison_rows(), "model")

    def comparison_rows(self) -> Iterator[Row]:
        return (
            {"model": name, "dataset": dataset, **fit.goodness._asdict(), "delta_dic": delta}
            | {f"tau_{k}": fit.summaries.get("tau", {}).get(k) for k in ("median", "lower", "upper")}
            | {"converged": fit.converged}
            for name, fit, dataset, delta in self.compared()
        )

    def incremental(self) -> "pd.DataFrame":
        """The incremental analysis of every cost-effectiveness decision."""
        economic = {name: found for name, found in self.decisions.items() if found.decision.economic}
        rows = (
            {"decision": name, **row} for name, found in economic.items() for row in found.incremental_rows()
        )
        return data_frame(rows, "decision", "option")

    def classes(self) -> "pd.DataFrame":
        """Class means and SDs, with positive parameters such as ED50 on their natural scale."""
        return data_frame(self.class_rows(), "model", "parameter", "statistic")

    def class_rows(self) -> Iterator[Row]:
        return (
            {"model": name, "parameter": parameter, "statistic": statistic, **summary}
            for name, fit in self.items()
            for parameter, both in class_summaries(fit.lowered, fit.posterior).items()
            for statistic, summary in both.items()
        )

    def save(self, folder: str | Path) -> None:
        """Write the report, tables, figures, draws, programs and inputs. `mbdsl.open` reads them back."""
        from mbdsl.archive import save

        save(self, folder)

    @property
    def plot(self) -> "ResultsPlots":
        """Figures of several models, as in `results.plot.curves()`."""
        from mbdsl.figures.methods import ResultsPlots

        return ResultsPlots(self)

    def _repr_html_(self) -> str:
        from mbdsl.report.page import notebook_html

        return notebook_html(self)

    def __repr__(self) -> str:
        return (
            f"<Results of {', '.join([*self, *self.decisions])}{', NOT TRUSTWORTHY' * (not self.converged)}>"
        )
