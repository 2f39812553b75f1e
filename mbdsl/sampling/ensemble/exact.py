"""Walkers of a Gaussian model. Only the shapes need Metropolis steps, and all else is drawn exactly."""

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.vagueness import vagueness
from mbdsl.plan.variables import Draws
from mbdsl.sampling.ensemble.gaussian import Gaussian, Reduced, is_gaussian, with_bending_predictors
from mbdsl.sampling.ensemble.least_squares import Solution
from mbdsl.sampling.ensemble.moves import Movers, Moves
from mbdsl.sampling.ensemble.unknowns import Unknowns
from mbdsl.sampling.hierarchy import PoorProposals

MOST_SHAPES, MOST_LINEAR = 24, 150
MOST_DESIGN = 300_000  # entries for one walker
FEW_SHAPES = 2  # So many can move all at once.


def suits(plan: Plan) -> bool:
    if not (plan.parameters and is_gaussian(plan)):
        return False
    unknowns = Unknowns(with_bending_predictors(plan))
    entries = len(plan.trials.study) * len(plan.treated) * unknowns.linear.size
    return bool(
        unknowns.shapes <= MOST_SHAPES and unknowns.linear.size <= MOST_LINEAR and entries <= MOST_DESIGN
    )


class ExactWalkers(Movers):
    """`z` holds the shapes alone."""

    def __init__(self, plan: Plan, rng: np.random.Generator) -> None:
        unknowns = Unknowns(with_bending_predictors(plan))
        super().__init__(plan, unknowns, Moves.first(unknowns), unknowns.shapes, rng)
        self.model, self.vagueness, self.weights = Gaussian(plan), vagueness(plan), np.zeros(0)
        # Unless a shape enters the mean effects, one design serves every walker at every step.
        shapes = self._shapes(self.z)[0]
        design = self.model.design(shapes, unknowns.linear)
        self.design = design if len(design) == 1 else None

    def forget(self) -> None:
        self.weights = np.zeros(0)

    def _shapes(self, z: Array) -> tuple[Draws, Array]:
        """Also the log prior density of z, over the standard normal density."""
        unknowns, (x, log_slope) = self.unknowns, self.settings.shapes(z)
        shapes, log_prior = unknowns.free.at(x)
        standard = x[:, unknowns.free.size :]
        log_prior += unknowns.bending.log_prior(standard) + log_slope + (z**2).sum(axis=1) / 2
        return unknowns.bending.added(shapes, standard), log_prior

    def _solved(self, shapes: Draws) -> tuple[Reduced, Solution, Array]:
        model, linear = self.model, self.unknowns.linear
        reduced = model.reduced(*model.squares(shapes, len(self.z)), model.spreads(shapes))
        design = model.design(shapes, linear) if self.design is None else self.design
        return reduced, *model.solve(reduced, design, linear.precision)

    def weight(self, z: Array) -> Array:
        shapes, log_prior = self._shapes(z)
        # A walker that is refused anyway takes the place of one that is not, so that it upsets no algebra.
        sound = np.isfinite(log_prior)
        source = np.where(sound, np.arange(len(z)), sound.argmax())
        weight = log_prior + self._solved({symbol: each[source] for symbol, each in shapes.items()})[2]
        if self.vagueness:
            weight += self.vagueness.log_density(shapes)
        return np.where(np.isfinite(weight), weight, -np.inf)

    def _blocks(self, size: int, repeats: int) -> list[Array]:
        if size <= FEW_SHAPES:
            return [np.arange(size)] * (repeats if size else 0)
        return super()._blocks(size, repeats)

    def _is_tuned(self, block: Array, size: int) -> bool:
        return size > FEW_SHAPES and super()._is_tuned(block, size)

    def sweep(self) -> float:
        weights = self.weights if len(self.weights) else self.weight(self.z)
        self.z, self.weights, accepted = self.move_shapes(self.z, weights)
        return accepted

    def drawn(self) -> tuple[Array, Array]:
        shapes = self._shapes(self.z)[0]
        reduced, solution, log_likelihood = self._solved(shapes)
        if not (np.isfinite(log_likelihood).all() and self.model.is_exact(shapes)):
            raise PoorProposals
        linear = self.unknowns.linear
        values = linear.added(shapes, solution.at(self.rng.standard_normal((len(self.z), linear.size))))
        parameters = np.hstack([values[variable.symbol] for variable in self.plan.parameters])
        return parameters, self.model.predictors(reduced, values, self.rng)

    @property
    def cost(self) -> int:
        return 1 + len(self._blocks(self.unknowns.shapes, self.settings.repeats))
