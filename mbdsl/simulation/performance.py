"""Performance measures and their Monte Carlo errors (Morris et al. 2019, Stat Med 38:2074)."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mbdsl.analysis.folders import without_folders
from mbdsl.analysis.rows import Row
from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.simulation.trial import Trial

FIELDS = ("true", "median", "lower", "upper", "mean", "sd", "rank")
TABLES = ("performance", "success", "precision", "datasets")


def _mean(name: str, values: Array) -> Row:
    spread = float(values.std(ddof=1)) if len(values) > 1 else math.nan
    return {name: float(values.mean()), f"{name}_mcse": spread / math.sqrt(len(values))}


def _share(name: str, values: Array) -> Row:
    """The error allows for a share of 0 or 1, by adding two cases of each kind (Agresti and Coull 1998)."""
    count = len(values) + 4
    p = (values.sum() + 2) / count
    return {name: float(values.mean()), f"{name}_mcse": math.sqrt(p * (1 - p) / count)}


def uniformity(ranks: Array) -> float:
    """The p-value of Neyman's smooth test of order 2. It is keenest on a shifted or a mis-scaled
    posterior."""
    x = 2 * ranks - 1
    return math.exp(-len(x) * (3 * x.mean() ** 2 + 5 * np.mean((3 * x**2 - 1) / 2) ** 2) / 2)


@dataclass(frozen=True, eq=False, repr=False)
class Simulated:
    """The refits of simulated datasets. Those that could not be trusted are counted, and left out."""

    plan: Plan
    source: str  # of the true values that are not stated: posterior, prior or, if all are, stated
    true: Mapping[str, float]
    keys: Sequence[str]
    results: Sequence[Row]
    now: Array | None  # with a planned trial, (draws, keys) from the real trials alone
    extrapolated: Sequence[str]  # the comparisons of a planned trial that go beyond the real ones
    trial: Trial | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"plan": without_folders(self.plan)}

    @property
    def failed(self) -> int:
        return sum(not result["converged"] for result in self.results)

    @property
    def size(self) -> float:
        return self.trial.size if self.trial else 0

    @property
    def calibrates(self) -> bool:
        """Whether the ranks of the true values must be uniform (Talts et al. 2018)."""
        return self.source == "prior" and not self.true

    @cached_property
    def values(self) -> Array:
        """(keys, fields, datasets)"""
        kept = [result["values"] for result in self.results if result["converged"]]
        return np.reshape(kept, (len(kept), len(FIELDS), len(self.keys))).T

    @property
    def scored(self) -> bool:
        """Whether all the data came from the true values. Real trials did not come from stated ones."""
        return self.now is None or not self.true

    def performance_rows(self) -> Iterator[Row]:
        for key, (true, median, lower, upper, _, _, rank) in zip(self.keys, self.values, strict=True):
            if self.scored and len(true) and (upper > lower).any():
                squared = _mean("mse", (median - true) ** 2)
                rmse = math.sqrt(squared["mse"])
                row = {"parameter": key, "true": float(true.mean()), **_mean("bias", median - true)}
                row |= {"rmse": rmse, "rmse_mcse": squared["mse_mcse"] / (2 * rmse)}
                row |= _share("coverage", (lower <= true) & (true <= upper)) | _mean("width", upper - lower)
                yield row | ({"p_uniform": uniformity(rank)} if self.calibrates else {})

    def datasets_rows(self) -> Iterator[Row]:
        for number, result in enumerate(self.results, 1):
            if result["converged"]:
                for key, own in zip(self.keys, zip(*result["values"], strict=True), strict=True):
                    yield {"dataset": number, "parameter": key, **dict(zip(FIELDS, own, strict=True))}

    def success_rows(self) -> Iterator[Row]:
        outcomes = np.transpose([result["success"] for result in self.results if "success" in result])
        names = [*self.keys[: len(outcomes) - 1], "any arm"]
        for name, succeeded in zip(names[: None if len(names) > 2 else 1], outcomes, strict=False):
            beyond = name in self.extrapolated or (name not in self.keys and bool(self.extrapolated))
            yield {"comparison": name, **_share("p_success", succeeded), "extrapolated": beyond}

    def precision_rows(self) -> Iterator[Row]:
        for key, now, (*_, mean, sd, _) in zip(
            self.keys, [] if self.now is None else self.now.T, self.values, strict=False
        ):
            if len(sd) < 2 or not now.std():
                continue
            if self.true:
                # The variance now has Monte Carlo error too.
                left, error = _mean("", sd**2 / now.var()).values()
                error = math.hypot(error, left * math.sqrt(2 / self.plan.ess))
            else:
                # The variance now is that of the later mean, plus the mean later variance. Their ratio is
                # far more precise than a difference between two estimated variances.
                moves = (mean - mean.mean()) ** 2 * len(mean) / (len(mean) - 1)
                whole = (moves + sd**2).mean()
                left = float((sd**2).mean() / whole)
                error = _mean("", (sd**2 - left * (moves + sd**2)) / whole)["_mcse"]
            after = float(now.std() * math.sqrt(left))
            yield {
                "parameter": key,
                "sd_now": float(now.std()),
                "sd": after,
                "variance_removed": 1 - left,
                "variance_removed_mcse": error,
                "extrapolated": key in self.extrapolated,
            }


@dataclass(frozen=True, eq=False, repr=False)
class Series:
    """One simulation, or one for each size of a planned trial, and what that trial is worth to a decision."""

    runs: Sequence[Simulated]
    decision: str | None = None
    information: Sequence[Row] = ()

    def rows(self, table: str) -> Iterator[Row]:
        """One of `TABLES`. With a planned trial, each row starts with its size."""
        for run in self.runs:
            for row in getattr(run, f"{table}_rows")():
                yield {"size": run.size, **row} if run.trial else row
