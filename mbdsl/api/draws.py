"""A fit's draws as a tree of labelled arrays, which is what ArviZ takes."""

from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from mbdsl.analysis import Fitted
from mbdsl.analysis.labelled import labelled
from mbdsl.analysis.scores import Scorer, can_score
from mbdsl.data.arithmetic import Array

DRAWS_AT_ONCE = 2000


class StudyScores(BackendArray):
    """(chains, draws, studies), worked out only when it is first read: on a large network that takes a
    while."""

    def __init__(self, fit: Fitted, studies: list[int]) -> None:
        self.fit, self.studies = fit, studies
        self.shape, self.dtype = (*fit.posterior.draws.shape[:2], len(studies)), np.dtype(float)

    @cached_property
    def values(self) -> Array:
        scorer, parts = Scorer(self.fit.plan, self.fit.draws), []
        for start in range(0, self.fit.posterior.size, DRAWS_AT_ONCE):
            some = scorer.with_effects(
                {k: v[start : start + DRAWS_AT_ONCE] for k, v in self.fit.draws.items()}
            )
            parts.append(np.column_stack([scorer.densities(some, study).whole for study in self.studies]))
        return np.concatenate(parts).reshape(self.shape)

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self.values.__getitem__)


def _posterior(fit: Fitted) -> xr.Dataset:
    draws = fit.posterior.draws
    dataset = xr.Dataset(coords={"chain": range(draws.shape[0]), "draw": range(draws.shape[1])})
    for name, (dimension, labels, columns) in labelled(fit.plan).items():
        if dimension:
            dataset[name] = xr.DataArray(
                draws[..., columns], {dimension: labels}, ("chain", "draw", dimension)
            )
        else:
            dataset[name] = ("chain", "draw"), draws[..., columns[0]].copy()
    return dataset


def draws_tree(fit: Fitted) -> xr.DataTree:
    plan, groups = fit.plan, {"posterior": _posterior(fit)}
    if fit.baseline:
        groups["baseline"] = _posterior(fit.baseline)
    if can_score(plan):
        studies = [study for study in range(len(plan.trials.studies)) if study not in plan.omitted]
        scores = xr.Variable(
            ("chain", "draw", "study"), indexing.LazilyIndexedArray(StudyScores(fit, studies))
        )
        coordinates = {name: groups["posterior"][name] for name in ("chain", "draw")}
        names = [plan.trials.studies[study] for study in studies]
        groups["log_likelihood"] = xr.Dataset({"outcomes": scores}, {**coordinates, "study": names})
    return xr.DataTree.from_dict(groups)
