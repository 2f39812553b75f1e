"""Many short chains that move in step, so that each operation on arrays serves them all.

A walker's position `z` holds coordinates for the free and the bending parameters, which together are the
*shapes*, and then for the linear ones. It also has coordinates for its studies. All are nearly standard
normal, and every move is a Metropolis step.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan.vagueness import vagueness
from mbdsl.plan.variables import Draws
from mbdsl.sampling.ensemble.least_squares import LeastSquares, Solution
from mbdsl.sampling.ensemble.moves import UNUSUAL, UNUSUAL_IF_SCREENED, Movers, Moves
from mbdsl.sampling.ensemble.tangent import Tangent
from mbdsl.sampling.hierarchy import PoorProposals
from mbdsl.sampling.studies import Studies, Working

LOGISTIC_SCALE = 0.58  # of the studies' proposals, which are like standard normal ones with longer tails


@dataclass(frozen=True, kw_only=True)
class Settings(Moves):
    working: Working
    least_squares: LeastSquares
    tangent: Tangent | None = None


class Approximate(NamedTuple):
    """Log densities here are of z, over the standard normal density."""

    shapes: Draws
    tau: Array
    solution: Solution
    log_prior: Array
    weight: Array  # the approximate posterior


class State(NamedTuple):
    """The last axis of each runs over the walkers."""

    z: Array
    approximate: Array  # its weight
    exact: Array  # the same for the posterior itself, apart from the departures
    departure: Array  # of each study
    tau: Array
    mean_effect: Array
    parameters: Array
    eta: Array


class Walkers(Movers):
    settings: Settings

    def __init__(self, settings: Settings, rng: np.random.Generator) -> None:
        self.layout = settings.least_squares.layout
        self.model, unknowns = self.layout.model, self.layout.unknowns
        super().__init__(self.model.plan, unknowns, settings, unknowns.shapes + unknowns.linear.size, rng)
        self.z_levels = rng.standard_normal((len(self.model.plan.trials.studies), len(self.z)))
        self.z_arms = rng.standard_normal((len(self.model.study), len(self.z)))
        self.log_ratio = self._normal_over_logistic(self.z_levels, self.z_arms)
        self.state: State | None = None
        self.vagueness = vagueness(self.model.whole)

    def forget(self) -> None:
        self.state = None

    def weight(self, z: Array) -> Array:
        return self.approximate(z).weight

    def drawn(self) -> tuple[Array, Array]:
        if not (self.state and np.isfinite(self.state.exact + self.state.departure).all()):
            raise PoorProposals
        return self.state.parameters.T, self.state.eta.T

    def completed_arms(self, eta: Array) -> Array:
        if not self.model.is_accurate(eta.T):
            raise PoorProposals
        return self.model.every_arm(eta)

    @property
    def cost(self) -> int:
        """A move on the approximate density costs about a gradient, and one on the exact density three."""
        settings = self.settings
        moves = settings.repeats * (settings.blocks + len(self.unknowns.alone))
        return 3 * (moves + settings.repeats) if settings.linear else moves + 6

    def approximate_draws(self) -> tuple[Draws, Array]:
        """Each walker's shapes, with fresh linear parameters from their normal approximation. Also tau."""
        z = self.z.copy()
        z[:, self.unknowns.shapes :] = self.rng.standard_normal((len(z), self.unknowns.linear.size))
        found = self.approximate(z)
        return self.completed(found, z)[0], found.tau

    def approximate(self, z: Array) -> Approximate:
        settings, unknowns, tau = self.settings, self.unknowns, self.model.plan.tau
        own = z[:, : unknowns.shapes]
        x, log_slope = settings.shapes(own)
        shapes, log_prior = unknowns.free.at(x)
        standard = x[:, unknowns.free.size :]
        if settings.tangent:
            bending = settings.tangent.given(shapes, len(z))
            standard, log_slope = bending.at(standard), log_slope - bending.log_determinant
        shapes = unknowns.bending.added(shapes, standard)
        log_prior += unknowns.bending.log_prior(standard) + log_slope + (own**2).sum(axis=1) / 2
        if self.vagueness:  # As part of the prior, it is in the exact density too.
            log_prior += self.vagueness.log_density(shapes)
        sd = shapes[tau.symbol][:, 0] if tau else np.zeros(len(z))
        solution, log_likelihood = settings.least_squares.solve(shapes, sd)
        weight = log_prior + log_likelihood
        return Approximate(shapes, sd, solution, log_prior, np.where(np.isfinite(weight), weight, -np.inf))

    def completed(self, found: Approximate, z: Array) -> tuple[Draws, Array]:
        """Every parameter, and the log prior of their coordinates."""
        own, linear = z[:, self.unknowns.shapes :], self.unknowns.linear
        warped, log_slope = self.settings.linear(own) if self.settings.linear else (own, 0.0)
        standard = found.solution.at(warped)
        log_prior = linear.log_prior(standard) + log_slope - found.solution.log_determinant
        return linear.added(found.shapes, standard), found.log_prior + log_prior + (own**2).sum(axis=1) / 2

    def exact(self, z: Array) -> State:
        found = self.approximate(z)
        values, log_prior = self.completed(found, z)
        mean_effect = np.empty(self.z_arms.shape)
        mean_effect.T[:] = self.layout.equations.solved(values)["mean_effect"]
        studies = Studies(self.model, self.settings.working, found.tau, mean_effect)
        eta, departure = studies.at(self.z_levels, self.z_arms)
        exact = np.where(np.isfinite(found.weight), log_prior + studies.normal.sum(axis=0), -np.inf)
        parameters = np.hstack([values[variable.symbol] for variable in self.model.plan.parameters])
        return State(z.T, found.weight, exact, departure, found.tau, mean_effect, parameters.T, eta)

    def sweep(self) -> float:
        """Make the next draw. Returns the share of the blocks' moves that the exact density accepted."""
        state, size, shares = self.state or self.exact(self.z), self.z.shape[1], []
        if self.settings.linear:
            for _ in range(self.settings.repeats):
                for block in self._blocks(size, 1):
                    z, log_ratio = self._proposed(state.z.T, block, UNUSUAL)
                    state, share = self._chosen(state, self.exact(z), log_ratio)
                    if self._is_tuned(block, size):
                        shares.append(share)
                state = self._move_studies(state)
        else:
            # The exact density only corrects the approximate one (Liu 2001, Monte Carlo Strategies in
            # Scientific Computing, section 9.4.3).
            z, log_ratio = self._proposed(
                state.z.T, np.arange(self.unknowns.shapes, size), UNUSUAL_IF_SCREENED
            )
            moved = self.exact(self.move_shapes(z, state.approximate)[0])
            state, share = self._chosen(state, moved, log_ratio + state.approximate - moved.approximate)
            state, shares = self._move_studies(state), [share]
        self.z, self.state = state.z.T, state
        return float(np.mean(shares or 1))

    def _chosen(self, state: State, moved: State, log_ratio: Array) -> tuple[State, float]:
        departure = (moved.departure - state.departure).sum(axis=0)
        accepted = self._accepts(moved.exact - state.exact + departure + log_ratio)
        chosen = State(*(np.where(accepted, new, old) for new, old in zip(moved, state, strict=True)))
        return chosen, accepted.mean()

    def _move_studies(self, state: State) -> State:
        """Given all else the studies are independent, so each is accepted or refused on its own."""
        z_levels, z_arms = (
            self.rng.logistic(0, LOGISTIC_SCALE, z.shape) for z in (self.z_levels, self.z_arms)
        )
        log_ratio = self._normal_over_logistic(z_levels, z_arms)
        studies = Studies(self.model, self.settings.working, state.tau, state.mean_effect)
        eta, departure = studies.at(z_levels, z_arms)
        accepted = self._accepts(departure + log_ratio - state.departure - self.log_ratio)
        by_arm = accepted[self.model.study]
        self.z_levels = np.where(accepted, z_levels, self.z_levels)
        self.z_arms = np.where(by_arm, z_arms, self.z_arms)
        self.log_ratio = np.where(accepted, log_ratio, self.log_ratio)
        return state._replace(
            departure=np.where(accepted, departure, state.departure), eta=np.where(by_arm, eta, state.eta)
        )

    def _normal_over_logistic(self, z_levels: Array, z_arms: Array) -> Array:
        """The log of the ratio of those two densities, for each study."""
        of_levels, of_arms = (
            2 * np.log(np.cosh(z / (2 * LOGISTIC_SCALE))) - z**2 / 2 for z in (z_levels, z_arms)
        )
        return np.asarray(of_levels + self.model.by_study(of_arms))
