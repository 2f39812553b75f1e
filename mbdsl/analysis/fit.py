"""One fitted model, as the user sees it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from mbdsl.analysis import summaries
from mbdsl.analysis.answers import Answers
from mbdsl.analysis.check import Check
from mbdsl.analysis.contrasts import Row
from mbdsl.analysis.deviance import Goodness, PointDeviance, goodness, point_deviances
from mbdsl.analysis.doses import effective_doses
from mbdsl.analysis.estimates import Estimates
from mbdsl.analysis.frames import data_frame, flat
from mbdsl.analysis.identification import Finding, uninformed
from mbdsl.analysis.labelled import variables
from mbdsl.analysis.priors import UsedPrior, used_priors
from mbdsl.analysis.trust import failure
from mbdsl.compiler import Program
from mbdsl.compiler.lower import Lowered
from mbdsl.data.arithmetic import Array
from mbdsl.ir.model import Model
from mbdsl.ir.problems import error
from mbdsl.sampling import Posterior

if TYPE_CHECKING:
    import pandas as pd

    from mbdsl.figures.methods import FitPlots


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Answers):
    program: Program
    posterior: Posterior
    diagnostics: Mapping[str, "Fit"] = field(default_factory=dict)
    checks: Mapping[str, Check] = field(default_factory=dict)  # by `diagnose` word

    @property
    def lowered(self) -> Lowered:
        return self.program.lowered

    @property
    def model(self) -> Model:
        return self.lowered.model

    @property
    def ume(self) -> "Fit | None":
        """The unrelated mean effects fit, if the model has `diagnose ume`."""
        return self.diagnostics.get("ume")

    @property
    def baseline(self) -> "Fit | None":
        """The synthesis of the reference arms, if the model has `baseline pooled`."""
        return self.diagnostics.get("baseline")

    @cached_property
    def estimates(self) -> Estimates:
        if not self.lowered.consistent:
            raise error("this fit gives no indirect contrasts, ranks or predictions", hint="see parameters()")
        return Estimates(self.lowered, self.pooled, self.baseline.pooled if self.baseline else None)

    @cached_property
    def pooled(self) -> dict[str, Array]:
        return summaries.pooled_draws(self.lowered, self.posterior)

    @property
    def with_levels(self) -> tuple[dict[str, Array], Array]:
        """The draws for which each study's baseline was kept, and those baselines."""
        levels = self.posterior.levels
        return self.lowered.by_name(
            np.concatenate(self.posterior.draws[:, : levels.shape[1], :-1])
        ), np.concatenate(levels)

    @cached_property
    def points(self) -> list[PointDeviance]:
        return point_deviances(self.lowered, self.posterior)

    @property
    def converged(self) -> bool:
        """If False, no number from this fit can be trusted, and `failure` says why."""
        return self.posterior.converged and (self.baseline is None or self.baseline.converged)

    @cached_property
    def failure(self) -> Finding | None:
        return failure(self.lowered, self.posterior, self.warnings) or (
            self.baseline.failure if self.baseline else None
        )

    @cached_property
    def warnings(self) -> list[Finding]:
        """The parameters that the data do not identify."""
        return uninformed(self.lowered, self.posterior) + (self.baseline.warnings if self.baseline else [])

    @cached_property
    def goodness(self) -> Goodness:
        """Data points, residual deviance, pD, DIC and the Monte Carlo error of DIC."""
        return goodness(self.lowered, self.posterior)

    @cached_property
    def summaries(self) -> dict[str, summaries.Summary]:
        found = summaries.parameter_summaries(self.lowered, self.posterior)
        for key in ("baseline.mean", "baseline.sd") if self.baseline else ():
            found[key] = self.diagnostics["baseline"].summaries[key]
        return found

    @property
    def columns(self) -> dict[str, Array]:
        """The draws of each parameter, as (chains, draws)."""
        return dict(
            zip(
                [*self.lowered.keys, "residual_deviance"],
                np.moveaxis(self.posterior.draws, 2, 0),
                strict=True,
            )
        )

    @cached_property
    def unidentified(self) -> frozenset[str]:
        """The keys that `warnings` name."""
        return frozenset(key for finding in self.warnings for key in finding.parameters)

    @cached_property
    def used_priors(self) -> list[UsedPrior]:
        further = self.baseline.used_priors if self.baseline else []
        return list(dict.fromkeys(used_priors(self.lowered) + further))

    @cached_property
    def doses(self) -> list[Row]:
        return list(effective_doses(self.estimates, list(self.lowered.effects.dosing)))

    @property
    def plot(self) -> "FitPlots":
        """Figures, as in `fit.plot.forest()`."""
        from mbdsl.figures.methods import FitPlots

        return FitPlots(self)

    def _repr_html_(self) -> str:
        from mbdsl.report.page import notebook_html

        return notebook_html(self)

    def parameters(self) -> "pd.DataFrame":
        """Mean, SD, median, 95% interval, R-hat and ESS of each parameter."""
        return data_frame(({"parameter": key, **row} for key, row in self.summaries.items()), "parameter")

    def deviance(self) -> "pd.DataFrame":
        """The posterior mean residual deviance of each data point, and its leverage."""
        return data_frame(point._asdict() for point in self.points)

    def check(self, word: str) -> "pd.DataFrame":
        """The table of one `diagnose` word, such as "nodesplit". Its sentences are `checks[word].verdict`."""
        if word not in self.checks:
            raise error(f"model '{self.model.name}' has no check '{word}'", hint=f"add 'diagnose {word}'")
        return data_frame(map(flat, self.checks[word].rows), *self.checks[word].index)

    def priors(self) -> "pd.DataFrame":
        """Every prior that was used, the defaults too."""
        return data_frame((row._asdict() for row in self.used_priors), "parameter")

    @cached_property
    def draws(self) -> Any:
        """The posterior draws, labelled, as ArviZ takes them."""
        import xarray as xr

        groups = {"posterior": self} | ({"baseline": self.baseline} if self.baseline else {})
        tree = xr.DataTree.from_dict(
            {group: xr.Dataset(*variables(fit.lowered, fit.columns)) for group, fit in groups.items()}
        )
        # ArviZ 1 works on the tree itself. Python 3.11 gets ArviZ 0, which has a class of its own.
        return import_module("arviz").from_datatree(tree) if version("arviz").startswith("0.") else tree

    def __repr__(self) -> str:
        verdict = "converged" if self.converged else "NOT TRUSTWORTHY"
        return f"<Fit of '{self.model.name}': DIC {self.goodness.dic:.1f}, {verdict}>"


def assemble(programs: Mapping[str, Program], posteriors: Mapping[str, Posterior]) -> dict[str, Fit]:
    """Each model's fit, which holds those named after it: `emax.ume`, `emax.baseline`."""
    further: dict[str, dict[str, Fit]] = {name: {} for name in programs if "." not in name}
    for name, _, word in (name.partition(".") for name in programs if "." in name):
        further[name][word] = Fit(programs[f"{name}.{word}"], posteriors[f"{name}.{word}"])
    return {name: Fit(programs[name], posteriors[name], own) for name, own in further.items()}


def named_fits(fits: Mapping[str, Fit]) -> dict[str, Fit]:
    """The reverse of `assemble`."""
    return dict(fits) | {
        f"{name}.{word}": own for name, fit in fits.items() for word, own in fit.diagnostics.items()
    }
