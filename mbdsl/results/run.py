"""All the fits and decisions of a spec, with what they were made from."""

import platform
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from typing import Any

from mbdsl.analysis.fitted import Fitted, Reported, named_fits
from mbdsl.analysis.rows import Row
from mbdsl.decision import Appraised
from mbdsl.diagnostics import loo
from mbdsl.ir.problems import Origin, choose, counted, error
from mbdsl.results.comparison import Compared, compare
from mbdsl.results.findings import Statement, findings
from mbdsl.results.outcomes import Analysis, analyses


@dataclass(frozen=True)
class Inputs:
    """What was run, for a reader to audit and to run again. Nothing is worked out from these."""

    title: str  # the name of the spec's file, without its suffix
    spec: str  # the models as they were run, on the copies in `tables`
    typed: str  # the file that it came from, comments and all; empty if it was built in Python
    tables: Mapping[str, bytes]  # by their paths in `spec`: the rows and columns that were used, as CSV
    source: str = ""  # the path of the spec, which results must never replace. It is not saved

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"source": ""}


def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("mbdsl", "jax", "jaxlib", "numpyro", "numpy")}
    return libraries | {"python": platform.python_version()}


@dataclass(frozen=True, eq=False, repr=False)
class Run(Reported):
    inputs: Inputs
    models: Mapping[str, Fitted]
    decisions: Mapping[str, Appraised]
    versions: Mapping[str, str] = field(default_factory=_versions)

    @property
    def fits(self) -> dict[str, Fitted]:
        """Each model's fit, followed by those of its `diagnose ume`, such as `emax.split` and `emax.ume`."""
        fits: dict[str, Fitted] = {}
        for name, fit in self.models.items():
            fits[name] = fit
            fits |= {
                f"{name}.{word}": other for word, other in fit.further.items() if other is not fit.baseline
            }
        return fits

    @property
    def every_fit(self) -> dict[str, Fitted]:
        """With the pooled baselines too."""
        return named_fits(self.models)

    @property
    def featured(self) -> list[str]:
        """The models that get every figure: each base case, and any other model that a decision uses."""
        used = (name for appraised in self.decisions.values() for name in appraised.decision.models)
        return list(dict.fromkeys([*(outcome.base_case for outcome in self.outcomes), *used]))

    @property
    def converged(self) -> bool:
        return not self.failures

    @property
    def failures(self) -> list[tuple[str, str]]:
        """Each fit or check that cannot be trusted, and why."""
        failures = [(name, str(fit.failure)) for name, fit in self.fits.items() if fit.failure]
        for name, fit in self.models.items():
            for word, check in fit.checks.items():
                if check.failures:
                    reason, *others = check.failures
                    if others:
                        reason += f" The same holds for {counted(len(others), 'other refit')}."
                    failures.append((f"{name}.{word}", reason))
        return failures

    def outcome(self, name: str | None) -> Analysis:
        """By its title, or by the name of one of its models. The default is the first."""
        if not self.outcomes:
            raise error("these results have no model")
        by_name = {key: each for each in self.outcomes for key in (*each.models, each.title) if key}
        if name is not None:
            choose(name, by_name, "outcome", Origin())
        return self.outcomes[0] if name is None else by_name[name]

    def comparison_rows(self) -> Iterator[Row]:
        fits = self.fits
        for name, dataset, delta in self.compared:
            fit, tau = fits[name], fits[name].summaries.get(fits[name].plan.level.key("tau"), {})
            row: Row = {"model": name, "dataset": dataset, **fit.goodness._asdict(), "delta_dic": delta}
            row |= {f"tau_{statistic}": tau.get(statistic) for statistic in ("median", "lower", "upper")}
            yield row | {"converged": fit.converged}

    def class_rows(self) -> Iterator[Row]:
        for name, fit in self.models.items():
            for parameter, statistics in fit.classes.items():
                for statistic, summary in statistics.items():
                    yield {"model": name, "parameter": parameter, "statistic": statistic, **summary}

    # The rest are reported, and saved.

    @cached_property
    def compared(self) -> list[Compared]:
        return compare(self.fits)

    @cached_property
    def loo_rows(self) -> list[Row]:
        return loo.compare(
            {name: fit.checks["loo"] for name, fit in self.models.items() if "loo" in fit.checks}
        )

    @cached_property
    def outcomes(self) -> list[Analysis]:
        return analyses({name: fit.plan for name, fit in self.models.items()})

    @cached_property
    def findings(self) -> list[Statement]:
        """The few sentences that a report opens with."""
        return list(findings(self.models, self.outcomes, self.decisions, self.compared))
