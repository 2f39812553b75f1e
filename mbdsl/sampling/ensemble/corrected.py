"""Walkers of a time course of counts, or of means on the log link, whose rows are only nearly normal.

A sweep on the normal approximation is a proposal, and one more Metropolis step on the exact likelihood
accepts or rejects it. Each study's own unknowns are drawn several times, and one is kept in proportion to its
weight. The mean of those weights is unbiased, so the posterior is exact, as in any pseudo-marginal algorithm.
"""

from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.evidence import by_row
from mbdsl.plan.linearity import crude_levels, linearised, log_likelihood_ratios, skewed_rows
from mbdsl.plan.predictors import LEVEL
from mbdsl.sampling.ensemble.exact import ExactWalkers
from mbdsl.sampling.ensemble.gaussian import Gaussian
from mbdsl.sampling.hierarchy import PoorProposals
from mbdsl.sampling.weights import are_sound, efficiency

REFITS = 3  # of the approximation, each about the mean of the last
SAMPLES = (1, 4, 16)  # of each study. The fewest serve that reach the wanted efficiency of the weights
WANTED_EFFICIENCY, LEAST_EFFICIENCY = 0.75, 0.5
SETTLING = 12  # sweeps, in which nearly every walker accepts several proposals
# The log of a count has a longer tail than a normal one, so some linear parameters of each proposal are drawn
# WIDE times as widely: at most this share of them, and about this many.
WIDE, MOST_WIDE, WIDE_AT_ONCE = 2.5, 0.1, 0.4
# Weights show only what was proposed, so they cannot reveal a long tail. A comparison has one if it rests on
# a few events, which leaves it an SD above this on the link scale; so has a network of mostly such trials.
WIDEST_COMPARISON, MOST_SKEWED = 0.5, 0.5


class Proposal(NamedTuple):
    parameters: Array
    eta: Array
    log_weight: Array


class CorrectedWalkers(ExactWalkers):
    """Until they settle, they are on the approximate posterior."""

    def __init__(self, plan: Plan, rng: np.random.Generator) -> None:
        near = linearised(plan, crude_levels(plan))
        # A mean that is near 0 leaves its log with no lower bound at all.
        if plan.blocks[0].family.variance and skewed_rows(plan, near).any():
            raise PoorProposals
        super().__init__(plan, rng, near)
        self.samples, self.log_weights = 1, list[Array]()
        self.kept: Proposal | None = None

    def settle(self) -> None:
        plan, block = self.plan, self.plan.blocks[0]
        for _ in range(REFITS):
            reduced, values = self.parameters(self.noise())
            values = {**values, **self.model.predictors(reduced, values, self.rng)}
            levels = block.solved(by_row(plan, block, values))[LEVEL]
            self.model = Gaussian(linearised(plan, levels.mean(axis=0)))
            self.forget()
            self.sweep()
        study = plan.trials.study[block.arm]
        skewed = np.isin(study, study[skewed_rows(plan, self.model.plan)])
        sds = (levels - levels[:, np.searchsorted(study, study)]).std(axis=0)
        if skewed.mean() > MOST_SKEWED or (sds[skewed] > WIDEST_COMPARISON).any():
            raise PoorProposals
        for samples in SAMPLES:
            self.samples = samples
            if (
                efficiency(np.concatenate([self._proposal().log_weight for _ in range(3)]))
                > WANTED_EFFICIENCY
            ):
                break
        self.kept = self._proposal()
        for _ in range(SETTLING):
            self.sweep()

    def _proposal(self) -> Proposal:
        plan, noise = self.plan, self.noise()
        share = min(MOST_WIDE, WIDE_AT_ONCE / max(noise.shape[1], 1))
        noise *= np.where(self.rng.random(noise.shape) < share, WIDE, 1)
        # The density of that noise over the standard normal density.
        excess = np.log1p(share * (np.exp(noise**2 * (1 - WIDE**-2) / 2) / WIDE - 1)).sum(axis=1)
        reduced, values = self.parameters(noise)
        tried = [self.model.predictors(reduced, values, self.rng) for _ in range(self.samples)]
        logs = np.array([log_likelihood_ratios(plan, self.model.plan, {**values, **etas}) for etas in tried])
        chosen = (logs + self.rng.gumbel(size=logs.shape)).argmax(axis=0)[None, :, plan.trials.study]
        etas = {
            name: np.take_along_axis(np.array([each[name] for each in tried]), chosen, 0)[0]
            for name in tried[0]
        }
        return Proposal(*self.columns(values, etas), np.logaddexp.reduce(logs).sum(axis=1) - excess)

    def sweep(self) -> float:
        z, weights, accepted = self.z, self.weights, super().sweep()
        if self.kept:
            proposal = self._proposal()
            self.log_weights.append(proposal.log_weight.copy())
            refused = ~self._accepts(proposal.log_weight - self.kept.log_weight)
            for new, old in zip((*proposal, self.z, self.weights), (*self.kept, z, weights), strict=True):
                if len(new):  # Without shapes there are no weights of them.
                    new[refused] = old[refused]
            self.kept = proposal
        return accepted

    def drawn(self) -> tuple[Array, Array]:
        assert self.kept
        return self.kept.parameters, self.kept.eta

    def completed_arms(self, eta: Array) -> Array:
        """The draws so far stand only if the approximation has held."""
        if not are_sound(np.concatenate(self.log_weights), LEAST_EFFICIENCY):
            raise PoorProposals
        return eta
