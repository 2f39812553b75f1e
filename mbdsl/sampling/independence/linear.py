"""A hierarchy whose mean effects are linear in some normal unknowns.

Given tau its posterior is log-concave, so it has one mode, and a normal distribution is close to it.
"""

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.equations import Equations
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.priors import correlation_precision
from mbdsl.sampling.hierarchy import Hierarchy, is_hierarchy, sd_at

MOST_WORK = 1e8  # arms times the square of the linear unknowns: the cost of one normal approximation
FEW_EVENTS, MOST_SPARSE = 2, 0.25


def is_simple(plan: Plan) -> bool:
    others = [variable for variable in plan.variables if variable is not plan.tau]
    unknowns = sum(variable.size for variable in others if variable.role == "linear")
    return (
        all(variable.role in ("linear", "baseline") for variable in others)
        and all(prior.family == "normal" for variable in others for prior in variable.priors)
        and not any(prior.parents for variable in plan.variables for prior in variable.priors)
        and is_hierarchy(plan)
        # The level of a study with no events runs over half of its prior, which is nothing like a normal.
        and (plan.absolute or plan.omitted.issuperset(Evidence(plan).empty_studies.tolist()))
        and _sparse_share(plan) <= MOST_SPARSE
        and 0 < len(plan.trials.study) * unknowns**2 <= MOST_WORK
    )


def _sparse_share(plan: Plan) -> float:
    """Of the fitted studies, those with very few events or non-events. The level of such a study has a long
    tail that is too seldom proposed for the weights to show it."""
    block = plan.blocks[0]
    if block.family.variance:
        return 0.0
    study, events = plan.trials.study[block.arm], block.inputs["events"]
    counts = [events, block.inputs[size] - events] if (size := block.family.size) else [events]
    fewest = np.min([np.bincount(study, count) for count in counts], axis=0)
    fitted = np.setdiff1d(study, list(plan.omitted))
    return float(np.sum(fewest[fitted] <= FEW_EVENTS) / max(len(fitted), 1))


class Linear(Hierarchy):
    def __init__(self, whole: Plan) -> None:
        super().__init__(whole)
        self.linear = [variable for variable in self.plan.variables if variable.role == "linear"]
        # The mean effects at 0 and at each unit vector give the design matrix.
        ends = np.cumsum([variable.size for variable in self.linear])
        probes = np.split(np.eye(ends[-1] + 1, ends[-1], -1), ends[:-1], axis=1)
        given = {variable.symbol: probe for variable, probe in zip(self.linear, probes, strict=True)}
        effects = Equations(self.plan).solved(given)["mean_effect"].T
        self.offset, self.design = effects[:, :1], np.ascontiguousarray(effects[:, 1:] - effects[:, :1])
        self.prior_mean, sd = np.transpose([p.numbers for variable in self.linear for p in variable.priors])
        self.prior_precision = np.zeros((ends[-1], ends[-1]))
        for variable, end in zip(self.linear, ends, strict=True):
            own = slice(end - variable.size, end)
            self.prior_precision[own, own] = correlation_precision(variable.priors)
        self.prior_precision /= np.outer(sd, sd)

    def linear_log_prior(self, unknowns: Array) -> Array:
        departure = unknowns - self.prior_mean[:, None]
        return np.asarray(-0.5 * (departure * (self.prior_precision @ departure)).sum(axis=0))

    def parameters(self, tau: Array, unknowns: Array) -> Array:
        """(draws, elements), in the plan's order."""
        rows = np.split(unknowns, np.cumsum([variable.size for variable in self.linear])[:-1])
        values = dict(zip(self.linear, rows, strict=True))
        return np.vstack([values.get(variable, tau) for variable in self.plan.parameters]).T

    def tau(self, x: Array) -> tuple[Array, Array]:
        return sd_at(self.plan.tau, 0, x) if self.plan.tau else (0 * x, 0 * x)
