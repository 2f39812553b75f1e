"""Walkers of a time course that is Gaussian given its shapes. Only those need Metropolis steps, and all else
is drawn exactly."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.emit.approximations import class_evidence
from mbdsl.plan import Plan
from mbdsl.plan.vagueness import vagueness
from mbdsl.plan.variables import Draws
from mbdsl.sampling.ensemble.gaussian import Design, Gaussian, is_gaussian, with_bending_predictors
from mbdsl.sampling.ensemble.least_squares import Solution
from mbdsl.sampling.ensemble.moves import Movers, Moves
from mbdsl.sampling.ensemble.panels import Reduced
from mbdsl.sampling.ensemble.unknowns import Unknowns
from mbdsl.sampling.hierarchy import PoorProposals

MOST_SHAPES, MOST_SEEN, MOST_LINEAR = 24, 250, 1500
# Entries for one walker: of its studies' squares, and of a design that changes with the shapes. One that
# does not is worked out only once.
MOST_ENTRIES, MOST_CONSTANT_DESIGN = 300_000, 10_000_000
FEW_SHAPES = 3  # So many can move all at once.


def _design_entries(plan: Plan, unknowns: Unknowns) -> int:
    return len(plan.trials.study) * len(plan.treated) * int(unknowns.linear.size)


def suits(plan: Plan) -> bool:
    if not (plan.parameters and is_gaussian(plan)):
        return False
    unknowns = Unknowns(with_bending_predictors(plan))
    return bool(
        unknowns.shapes <= MOST_SHAPES
        and unknowns.linear.size <= MOST_LINEAR
        and _design_entries(plan, unknowns) <= MOST_CONSTANT_DESIGN
    )


class LinearPrior(NamedTuple):
    """Of the linear parameters, of which the studies see some."""

    precision: Array  # of those that are seen
    # All of them are `carried` times those that are seen, plus `root` times standard normals.
    carried: Array
    root: Array

    @classmethod
    def of(cls, precision: Array, seen: Array) -> "LinearPrior":
        others = np.delete(np.arange(len(precision)), seen)
        covariance = np.linalg.inv(precision[np.ix_(others, others)])
        carried, root = np.eye(len(precision))[:, seen], np.zeros((len(precision), len(others)))
        carried[others] = -covariance @ precision[np.ix_(others, seen)]
        root[others] = np.linalg.cholesky(covariance)
        return cls(precision[seen] @ carried, carried, root)


class ExactWalkers(Movers):
    """`z` holds the shapes alone."""

    def __init__(self, plan: Plan, rng: np.random.Generator, near: Plan | None = None) -> None:
        """`near` has normal rows in place of the plan's."""
        unknowns = Unknowns(with_bending_predictors(plan))
        super().__init__(plan, unknowns, Moves.first(unknowns), unknowns.shapes, rng)
        self.model, self.vagueness, self.weights = Gaussian(near or plan), vagueness(plan), np.zeros(0)
        self.evidence: dict[str, tuple[Array, Array]] = {}  # what the data say of each study's onset
        # Unless a shape enters the mean effects, one design serves every walker at every step.
        design = self.model.design(self._shapes(self.z[:2])[0], unknowns.linear)
        is_constant = len(design.matrices[0]) == 1
        self.constant = self._with_prior(design) if is_constant else None
        entries = sum(len(panel.study) * (panel.cells + 1) ** 2 for panel in self.model.panels)
        if (
            len(design.seen) > MOST_SEEN
            or max(entries, not is_constant and _design_entries(plan, unknowns)) > MOST_ENTRIES
        ):
            raise PoorProposals

    def forget(self) -> None:
        self.weights = np.zeros(0)

    def settle(self) -> None:
        """The last stage of warm-up."""

    def _shapes(self, z: Array) -> tuple[Draws, Array]:
        """Also the log prior density of z, over the standard normal density."""
        bending, (x, log_slope) = self.unknowns.bending, self.settings.shapes(z)
        free, standard, log_prior = self._standardised(x)
        log_prior += bending.log_prior(standard) + log_slope + (z**2).sum(axis=1) / 2
        return bending.added(free, standard), log_prior

    def _standardised(self, x: Array) -> tuple[Draws, Array, Array]:
        """The free parameters, the bending ones in SDs of their priors, and the log of the former's prior
        density and of the Jacobian."""
        free, log_density = self.unknowns.free.at(x)
        standard = x[:, self.unknowns.free.size :].copy()
        for columns, shift, stretch in self._centring(free, standard):
            standard[:, columns] = shift + stretch * standard[:, columns]
            log_density += np.log(stretch).sum(axis=1)
        return free, standard, log_density

    def _centring(self, free: Draws, standard: Array) -> Iterator[tuple[slice, Array, Array]]:
        """Baselines that are drawn from one distribution are centred where the data are strong, and
        non-centred where they are weak."""
        bending = self.unknowns.bending
        for part in (part for part in bending.parts if part.variable.symbol in self.evidence):
            mean, sd = part.given(bending.added(free, standard))
            value, precision = self.evidence[part.variable.symbol]
            share = 1 / (1 + precision * sd**2)
            yield part.columns, share * precision * sd * (value - mean), np.sqrt(share)

    def recentre(self, x: Array) -> None:
        """Fit the centring to these draws of the unwarped coordinates, and change them to the new ones."""
        bending, (free, standard, _) = self.unknowns.bending, self._standardised(x)
        values = bending.added(free, standard)
        for variable in (part.variable for part in bending.parts):
            if variable.exchangeable and self.plan.variable[variable.symbol].role == "baseline":
                self.evidence[variable.symbol] = class_evidence(variable, values)
        for columns, shift, stretch in self._centring(free, standard):
            x[:, self.unknowns.free.size :][:, columns] = (standard[:, columns] - shift) / stretch

    def _with_prior(self, design: Design) -> tuple[Design, LinearPrior]:
        return design, LinearPrior.of(self.unknowns.linear.precision, design.seen)

    def _solved(self, shapes: Draws) -> tuple[list[Reduced], LinearPrior, Solution, Array]:
        model, reduced = self.model, self.model.reduced(shapes, len(self.z))
        design, prior = self.constant or self._with_prior(model.design(shapes, self.unknowns.linear))
        solution, log_likelihood = model.solve(reduced, design, prior.precision)
        # The prior's own constant matters, since a shape may decide which parameters are seen.
        if not self.constant:
            log_likelihood += np.linalg.slogdet(prior.precision)[1] / 2
        return reduced, prior, solution, log_likelihood

    def weight(self, z: Array) -> Array:
        shapes, log_prior = self._shapes(z)
        # A walker that is refused anyway takes the place of one that is not, so that it upsets no algebra.
        sound = np.isfinite(log_prior)
        source = np.where(sound, np.arange(len(z)), sound.argmax())
        weight = log_prior + self._solved({symbol: each[source] for symbol, each in shapes.items()})[-1]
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
        if not self.unknowns.shapes:
            return 1.0
        weights = self.weights if len(self.weights) else self.weight(self.z)
        self.z, self.weights, accepted = self.move_shapes(self.z, weights)
        return accepted

    def noise(self) -> Array:
        return self.rng.standard_normal((len(self.z), self.unknowns.linear.size))

    def parameters(self, noise: Array) -> tuple[list[Reduced], Draws]:
        """What the studies say given the walkers' shapes; and those, with the linear parameters at this
        standard normal noise."""
        shapes, count = self._shapes(self.z)[0], len(self.z)
        reduced, prior, solution, log_likelihood = self._solved(shapes)
        if not (np.isfinite(log_likelihood).all() and self.model.is_exact(shapes, count)):
            raise PoorProposals
        seen, others = np.hsplit(noise, [len(prior.precision)])
        standard = solution.at(seen) @ prior.carried.T + others @ prior.root.T
        return reduced, self.unknowns.linear.added(shapes, standard)

    def columns(self, values: Draws, etas: Draws) -> tuple[Array, Array]:
        parameters = np.hstack([values[variable.symbol] for variable in self.plan.parameters])
        return parameters, np.hstack(list(etas.values()))

    def drawn(self) -> tuple[Array, Array]:
        reduced, values = self.parameters(self.noise())
        return self.columns(values, self.model.predictors(reduced, values, self.rng))

    @property
    def cost(self) -> int:
        return 1 + len(self._blocks(self.unknowns.shapes, self.settings.repeats))
