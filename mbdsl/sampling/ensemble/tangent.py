"""Coordinates for the bending parameters, from a straight-line stand-in for the curves.

When the SD of a class shrinks, its members' ED50s must move together to keep the fit. Under the stand-in they
are jointly normal given the SDs, so in coordinates that standardise them they follow an SD's move.
"""

from functools import lru_cache

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan.variables import Draws
from mbdsl.sampling.ensemble.least_squares import LeastSquares, Solution, bordered_root
from mbdsl.sampling.ensemble.unknowns import Normal


class Tangent:
    def __init__(self, least_squares: LeastSquares, values: Draws, tau: Array) -> None:
        """Fitted across some draws of all the parameters."""
        layout = least_squares.layout
        self.unknowns = unknowns = layout.unknowns
        self.both = Normal([*unknowns.linear.sites, *unknowns.bending.sites])
        self.hyper = [
            part.variable for part in unknowns.free.parts if part.variable.symbol in unknowns.parents
        ]
        self._solved = lru_cache(maxsize=8)(self._solve)  # Most moves leave the SDs as they are.

        latent = np.hstack([part.on_normal_scale(values) for part in self.both.parts])
        low, self.centre, high = np.quantile(latent, [0.16, 0.5, 0.84], axis=0)
        steps = np.diag(np.maximum((high - low) / 2, 1e-9))
        around = {symbol: np.median(each, axis=0, keepdims=True) for symbol, each in values.items()}
        points = self.centre + np.vstack([steps, -steps, np.zeros(len(steps))])
        for part in self.both.parts:
            part.store(around, part.from_normal_scale(points[:, part.columns]))
        by_row = layout.effects(around, (1, len(points)))[0].T
        differences = np.diff(by_row[:, layout.compared])[..., 0]
        up, down = np.split(differences[:-1], 2)
        root_weight, observed, _ = least_squares.weighed(
            np.full(least_squares.draws, np.median(tau)).tobytes()
        )
        design = np.vstack([(up - down) / (2 * steps.diagonal()[:, None]), differences[-1] - observed[:, 0]])
        design = np.nan_to_num(design * root_weight[:, 0])
        self.information = design @ design.T

    def given(self, free: Draws, draws: int) -> Solution:
        """The distribution of the bending parameters, with the linear ones integrated out."""
        return self._solved(draws, *(free[variable.symbol].tobytes() for variable in self.hyper))

    def _solve(self, draws: int, *hyper: bytes) -> Solution:
        free = {
            v.symbol: np.frombuffer(own).reshape(draws, -1) for v, own in zip(self.hyper, hyper, strict=True)
        }
        size, draws = self.both.size, draws if hyper else 1
        # How far each unknown moves the parameters from the centre; then where they are with all at 0.
        latent = np.zeros((size + 1, draws, size + 1))
        self.both.added(free, np.eye(size + 1, size)[:, None], latent)
        latent[:-1] -= latent[-1]
        latent[-1] = np.append(self.centre, -1) - latent[-1]
        weighted = (latent.reshape(-1, size + 1) @ self.information).reshape(latent.shape)
        matrix = weighted.transpose(1, 0, 2) @ latent.transpose(1, 2, 0)
        root, _ = bordered_root(matrix, self.both.precision)
        first = self.unknowns.linear.size
        return Solution(root[:, first:, first:])
