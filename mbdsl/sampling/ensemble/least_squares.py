"""The linear parameters given all the others, if each arm were one normal observation.

With the study levels integrated out, every two arms of a study are like one independent observation of their
difference (Ruecker 2012, Res Synth Methods 3:312). So this is weighted least squares on the comparisons,
whose design is sparse. It only chooses coordinates and screens proposals.
"""

from functools import lru_cache

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan.equations import Equations
from mbdsl.plan.variables import Draws
from mbdsl.sampling.ensemble.unknowns import Unknowns
from mbdsl.sampling.hierarchy import Hierarchy


class Sums:
    """Adds up the rows of (rows, draws) into (draws, groups), in any order of groups."""

    def __init__(self, group: Array, size: int, draws: int) -> None:
        self.shape, self.place = (draws, size), (group[:, None] + size * np.arange(draws)).ravel()

    def __call__(self, values: Array) -> Array:
        return np.bincount(self.place, values.ravel(), self.shape[0] * self.shape[1]).reshape(self.shape)


class Layout:
    """Where the design is not zero. A row of it stands for all the arms that have one mean effect."""

    def __init__(self, model: Hierarchy, unknowns: Unknowns) -> None:
        plan, arms, size = model.plan, np.arange(len(model.study)), unknowns.linear.size
        self.model, self.unknowns, self.equations = model, unknowns, Equations(plan)
        # No shape may be 0 here, or it could hide a linear parameter.
        somewhere = {v.symbol: np.where(v.typical, v.typical, v.spread / 10)[None] for v in plan.variables}
        probed = self.equations.solved(unknowns.linear.added(somewhere, np.eye(size + 1, size, -1)))
        by_arm, node = np.broadcast_to(probed["mean_effect"], (size + 1, len(arms))), plan.level.effects.node
        _, chosen, row = np.unique(
            np.vstack([node, by_arm]).T, return_index=True, return_inverse=True, axis=0
        )
        self._name = "mean_effect" if plan.level.modifiers else "effect"
        self._chosen: Array = chosen if plan.level.modifiers else node[chosen]
        # Row -1 is all zeros. In a model of the arms' own values, each arm is compared with that.
        self.pairs = np.column_stack([np.full(len(arms), -1), arms]) if plan.absolute else plan.trials.pairs
        self.compared, comparison = np.unique(np.append(row, -1)[self.pairs], axis=0, return_inverse=True)
        self.comparison = comparison.ravel()

        enters = np.pad((by_arm[1:, chosen] != by_arm[0, chosen]).T, ((0, 1), (0, 0)))  # (rows + 1, unknowns)
        # Each probe sets to 1 some unknowns of which no row has more than one, and so shows them all at once.
        probe, taken = np.zeros(size, int), np.zeros((len(enters), size + 1), bool)
        for unknown, own in enumerate(enters.T):
            probe[unknown] = taken[own].any(axis=0).argmin()
            taken[own, probe[unknown]] = True
        self.probes = 1.0 * np.equal.outer(np.arange(-1, probe.max(initial=-1) + 1), probe)

        # An entry is one unknown in one comparison. Then each comparison's residual follows, as a last
        # column.
        within, column = np.nonzero(enters[self.compared].any(axis=1))
        sides = self.compared[within].T
        self.probe, self.sides = probe[column], np.where(enters[sides, column], sides, -1)
        self.within = np.r_[within, np.arange(len(self.compared))]
        column = np.r_[column, np.full(len(self.compared), size)]
        order = np.argsort(self.within, kind="stable")
        earlier = np.arange(len(order)) - np.searchsorted(self.within[order], self.within[order])
        later = np.repeat(np.arange(len(order)), earlier + 1)
        back = np.arange(len(later)) - np.searchsorted(later, later)
        self.products = order[later], order[later - back]  # every two entries of one comparison
        self.cell = column[self.products[0]] * (size + 1) + column[self.products[1]]

    def effects(self, values: Draws, shape: tuple[int, int]) -> Array:
        """(probes, rows + 1, draws), from values whose first axes broadcast to the `shape` (probes,
        draws)."""
        effects = np.zeros((shape[0], len(self._chosen) + 1, shape[1]))
        effects.transpose(0, 2, 1)[..., :-1] = self.equations.solved(values)[self._name][..., self._chosen]
        return effects


def bordered_root(matrix: Array, prior: Array) -> tuple[Array, Array]:
    """Of (draws, unknowns + 1, unknowns + 1) cross products, whose last row is the residual's, with a prior
    precision added. Also the least sum of squares, which is infinite where the products overflowed."""
    diagonal = np.einsum("ijj->ij", matrix)
    sound = np.isfinite(diagonal.sum(axis=1))
    matrix[~sound] = 0
    # These additions keep every matrix positive definite in spite of rounding.
    padding = diagonal[:, -1] + 1
    diagonal[:, -1] += padding
    diagonal *= 1 + 1e-12
    matrix[:, :-1, :-1] += prior
    root = np.linalg.cholesky(matrix)
    return root, np.where(sound, root[:, -1, -1] ** 2 - padding, np.inf)


class Solution:
    """A normal distribution for each draw, from the root of its precision matrix, bordered by the score."""

    def __init__(self, root: Array) -> None:
        self.root, self.log_determinant = root, np.log(np.einsum("ijj->ij", root)[:, :-1]).sum(axis=1)

    def standardised(self, x: Array) -> Array:
        return np.asarray((x[:, None] @ self.root[:, :-1, :-1])[:, 0] - self.root[:, -1, :-1])

    def at(self, z: Array) -> Array:
        """The unknowns at standard normal z, by back substitution."""
        x = self.root[:, -1, :-1] + z
        for j in reversed(range(x.shape[1])):
            x[:, j] /= self.root[:, j, j]
            x[:, :j] -= x[:, j, None] * self.root[:, j, :j]
        return np.asarray(x)


class LeastSquares:
    """For so many `draws` at a time, with observations `y` and variances `v` shaped (arms, 1)."""

    def __init__(self, layout: Layout, draws: int, y: Array, v: Array) -> None:
        self.layout, self.draws, self.y, self.v = layout, draws, y, v
        self.size = layout.unknowns.linear.size + 1
        self.by_comparison = Sums(layout.comparison, len(layout.compared), draws)
        self.by_cell = Sums(layout.cell, self.size**2, draws)
        self.weighed = lru_cache(maxsize=8)(self._weigh)  # Most moves leave tau as it is.

    def _weigh(self, tau: bytes) -> tuple[Array, Array, Array]:
        """The root of each comparison's weight, its observed value, and all else in the log likelihood."""
        model, (first, second) = self.layout.model, self.layout.pairs.T
        weight = 1 / (self.v + model.arm_sds[:, None] ** 2 * np.frombuffer(tau) ** 2)
        rest = np.log(weight).sum(axis=0)
        if model.plan.absolute:
            observed = self.y
        else:
            total, observed = model.by_study(weight), self.y[second] - self.y[first]
            weight = (weight / total[model.study])[first] * weight[second]
            rest -= np.log(total).sum(axis=0)
        weights, sums = self.by_comparison(weight), self.by_comparison(weight * observed)
        rest += (sums**2 / weights).sum(axis=1) - observed[:, 0] ** 2 @ weight
        return np.sqrt(weights).T.copy(), (sums / weights).T.copy(), rest / 2

    def solve(self, shapes: Draws, tau: Array) -> tuple[Solution, Array]:
        """Also the log likelihood, with the linear parameters integrated out."""
        layout, size = self.layout, self.size
        root_weight, observed, rest = self.weighed(tau.tobytes())
        probed = layout.unknowns.linear.added(shapes, layout.probes[:, None])
        effects = layout.effects(probed, (len(layout.probes), self.draws))
        offset, slopes = effects[0], effects[1:] - effects[0]
        residual = observed - offset[layout.compared[:, 1]] + offset[layout.compared[:, 0]]
        entries = slopes[layout.probe, layout.sides[1]] - slopes[layout.probe, layout.sides[0]]
        entries = np.concatenate([entries, residual]) * root_weight[layout.within]
        products = entries[layout.products[0]]
        products *= entries[layout.products[1]]
        root, squares = bordered_root(
            self.by_cell(products).reshape(-1, size, size), layout.unknowns.linear.precision
        )
        solution = Solution(root)
        return solution, rest - solution.log_determinant - squares / 2
