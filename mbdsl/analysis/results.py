"""All the fits of a spec, and how they compare."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from mbdsl.analysis.fit import Fit
from mbdsl.analysis.frames import data_frame
from mbdsl.analysis.summaries import class_summaries

if TYPE_CHECKING:
    import pandas as pd


class Compared(NamedTuple):
    name: str
    fit: Fit
    dataset: int  # Only fits to the same data are ever compared.
    delta_dic: (
        float | None
    )  # above the least of its dataset; None if it has no trusted rival, or is not trusted


@dataclass(frozen=True, eq=False)
class Results(Mapping[str, Fit]):
    """The fit of each model, by name."""

    models: Mapping[str, Fit]

    def __getitem__(self, name: str) -> Fit:
        return self.models[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.models)

    def __len__(self) -> int:
        return len(self.models)

    @property
    def fits(self) -> dict[str, Fit]:
        """Each model's fit and its UME fit: `emax.ume` is that of `emax`."""
        found: dict[str, Fit] = {}
        for name, fit in self.items():
            found |= {name: fit} | ({f"{name}.ume": fit.ume} if fit.ume else {})
        return found

    @property
    def converged(self) -> bool:
        return all(fit.converged for fit in self.fits.values())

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
        rows = (
            {"model": name, "dataset": dataset, **fit.goodness._asdict(), "delta_dic": delta}
            | {f"tau_{k}": fit.summaries.get("tau", {}).get(k) for k in ("median", "lower", "upper")}
            | {"converged": fit.converged}
            for name, fit, dataset, delta in self.compared()
        )
        return data_frame(rows, "model")

    def classes(self) -> "pd.DataFrame":
        """Class means and SDs, with positive parameters such as ED50 on their natural scale."""
        rows = (
            {"model": name, "parameter": parameter, "statistic": statistic, **summary}
            for name, fit in self.items()
            for parameter, both in class_summaries(fit.lowered, fit.posterior).items()
            for statistic, summary in both.items()
        )
        return data_frame(rows, "model", "parameter", "statistic")
