"""Walkers in the coordinates of `laplace`, in which the posterior is nearly standard normal given the SDs.

Each study accepts or rejects its own move, so the faults of the approximation do not add up over studies, as
they do in an independent proposal. Every move is judged on the exact density.
"""

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.sampling import wide_normal
from mbdsl.sampling.hierarchy import PoorProposals, is_hierarchy
from mbdsl.sampling.laplace import Laplace, is_nearly_normal
from mbdsl.sampling.laplace.approximation import Given
from mbdsl.sampling.posterior import CHAINS, WALKERS

MOST_DRAWS = 12  # times the ESS that is wanted. Walkers that mix more slowly also miss part of a tail.
WARM_UP = 20  # sweeps
REPEATS = 2  # of the other moves, for each move of the SDs, which is dearer
KEPT = np.array([0, 0, 0.6, 0.9])  # A proposal keeps one of these shares of where the walker is.
WIDE_SHARE = 0.3  # of those proposals, which have heavy tails
STEP_SHARE = 0.15  # of the SDs' proposals. The rest are independent of where the walker is.
# That every study must have: a number, and a share of its patients. docs/sampler.md gives the evidence.
LEAST_EVENTS = {"lognormal": (25, 0.0), "loglogistic": (25, 0.0), "gengamma": (100, 0.5)}


def suits(plan: Plan) -> bool:
    return is_nearly_normal(plan) and not is_hierarchy(plan) and not _may_have_ridge(plan)


def _may_have_ridge(plan: Plan) -> bool:
    """Where follow-up ends early, the level and the shapes of an accelerated hazard lie on a long curved
    ridge. The walkers can seem to have converged with only half the draws that its far end should have."""
    if not (plan.survival and plan.survival.family in LEAST_EVENTS):
        return False
    block, (count, share) = plan.blocks[0], LEAST_EVENTS[plan.survival.family]
    study = plan.trials.study[block.arm]
    events, patients = (np.bincount(study, block.inputs[name])[study] for name in ("events", "n"))
    return bool((events < np.maximum(count, share * patients))[~plan.omitted_arms[block.arm]].any())


class StudyWalkers:
    """A walker has the SDs' coordinates `x`, the shared unknowns' `z`, and each study's `z_own`."""

    cost = REPEATS + 1

    def __init__(self, plan: Plan, rng: np.random.Generator) -> None:
        self.laplace, self.rng, count = Laplace(plan), rng, CHAINS * WALKERS
        self.density = density = self.laplace.density
        self.x = self.laplace.draw_sds(count, rng)
        self.z = rng.standard_normal((count, density.shared_size))
        self.z_own = rng.standard_normal((count, density.studies, density.own_size))
        self.given, self.step = self.laplace.given(self.x), self.x.std(axis=0)
        self.of_studies, self.of_shared = self._heights(self.given, self.z)
        self._warm_up()

    def _warm_up(self) -> None:
        """Halfway through, the SDs' proposals are shifted to where the walkers have gone."""
        for turn in range(WARM_UP):
            self.sweep()
            if turn == WARM_UP // 2:
                self.laplace.marginals = [
                    marginal._replace(x=marginal.x + np.median(x) - marginal.median)
                    for marginal, x in zip(self.laplace.marginals, self.x.T, strict=True)
                ]
        if not np.isfinite(self.of_studies.sum(axis=1) + self.of_shared).all():
            raise PoorProposals

    def _heights(self, given: Given, z: Array) -> tuple[Array, Array]:
        """The log density of the coordinates, as each study's part and the rest."""
        points = given.normal.points(z, self.z_own)
        shared = given.log_prior + given.normal.log_size + self.density.of_shared(points, given.sds)
        return self.density.of_studies(points, given.sds), shared

    def sweep(self) -> None:
        for _ in range(REPEATS):
            self._move_studies()
            z, log_ratio = self._proposed(self.z)
            self.z = np.where(self._moves_whole(self.given, z, log_ratio)[:, None], z, self.z)
        if self.density.sds:
            self._move_sds()

    def _move_studies(self) -> None:
        z_own, log_ratio = self._proposed(self.z_own)
        found = self.density.of_studies(self.given.normal.points(self.z, z_own), self.given.sds)
        accepted = found - self.of_studies + log_ratio > -self.rng.exponential(size=found.shape)
        self.z_own[accepted], self.of_studies[accepted] = z_own[accepted], found[accepted]

    def _move_sds(self) -> None:
        """All the other unknowns follow, since their coordinates stay."""
        laplace, steps = self.laplace, self.rng.random(len(self.x)) < STEP_SHARE
        stepped = self.x + self.step * self.rng.standard_normal(self.x.shape)
        x = np.where(steps[:, None], stepped, laplace.draw_sds(len(steps), self.rng))
        log_ratio = np.where(steps, 0, laplace.log_density_of_sds(self.x) - laplace.log_density_of_sds(x))
        given = laplace.given(x)
        accepted = self._moves_whole(given, self.z, log_ratio)
        self.x[accepted] = x[accepted]
        self.given.normal.adopt(given.normal, accepted)
        self.given = Given(*self.density.sds_at(self.x), self.given.normal)

    def _moves_whole(self, given: Given, z: Array, log_ratio: Array) -> Array:
        """Which walkers accept a move that reaches every study. Their heights are brought up to date."""
        of_studies, of_shared = self._heights(given, z)
        gain = (of_studies - self.of_studies).sum(axis=1) + of_shared - self.of_shared
        accepted = gain + log_ratio > -self.rng.exponential(size=gain.shape)
        self.of_studies[accepted], self.of_shared[accepted] = of_studies[accepted], of_shared[accepted]
        return np.asarray(accepted)

    def _proposed(self, z: Array) -> tuple[Array, Array]:
        """A move of each run of the last axis, and the log of its Hastings ratio.

        It would leave a t distribution unchanged, which is a normal one with a random scale: the scale is
        drawn given z, and z then takes an autoregressive step. So a walker that is far out takes long steps.
        """
        size, squares = z.shape[-1], (z**2).sum(axis=-1)
        kept = self.rng.choice(KEPT, squares.shape)
        freedom = np.where(self.rng.random(squares.shape) < WIDE_SHARE, wide_normal.DF, 10 + 2 * size)
        variance = (1 - kept**2) * (freedom + squares) / self.rng.chisquare(freedom + size, squares.shape)
        new = kept[..., None] * z + np.sqrt(variance)[..., None] * self.rng.standard_normal(z.shape)
        return new, (freedom + size) / 2 * np.log((freedom + (new**2).sum(axis=-1)) / (freedom + squares))

    def drawn(self) -> tuple[Array, Array]:
        return self.density.drawn(self.given.normal.points(self.z, self.z_own), self.given.sds)

    def completed_arms(self, eta: Array) -> Array:
        return eta
